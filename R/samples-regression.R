# Compares a few numbers of each sample, such as scores or the logarithms of counts of cells, between
# conditions. The rows are those of the rule for replicates.

# The observations and contrasts of a design whose `members` each have so many `cells`.
sample_contrasts <- function(design, members, cells) {
  if (!is.null(design$along)) {
    fail(c(
      "{.val {design$along}} differs within samples, so it cannot explain a number that belongs to a whole sample.",
      i = "If it has one value in each sample, name the samples in {.arg random.effects} too."
    ))
  }
  # A lane that is crossed with the replicates is pooled over.
  design$blocks <- design$blocks[setdiff(names(design$blocks), design$varying)]
  design$varying <- intersect(design$varying, names(design$variables))
  observations <- type_observations(design, members, cells, cells, 1 / cells, with_slopes = FALSE)
  contrasts <- type_contrasts(design, contrast_codings(design), observations)
  list(
    observations = observations,
    contrasts = contrasts,
    estimable = lengths(lapply(contrasts, `[[`, "design")) > 0,
    confounders = unlist(lapply(contrasts, `[[`, "confounders"))
  )
}

# Weighted least squares for each column of `values`, which has a row for each unit. `noise` is the variance
# that counting gives a typical column in each unit. Returns each column's `effect` and whitened `residuals`,
# the effect's standard error at a variance of one (`unscaled`), and three figures for each row. `retained` is one
# minus its leverage, `share` is its part of the effect's variance, and `roots` is the square root of its weight.
fit_rows <- function(rows, values, noise = numeric(nrow(values))) {
  noise <- row_variances(rows, noise)
  values <- combine_rows(rows$weights, values)
  kind <- combine_codes(list(rows$kind))
  variances <- rows$between
  for (round in 1:3) {
    roots <- sqrt(mean(variances) / variances)
    decomposition <- qr(rows$design * roots)
    basis <- qr.Q(decomposition)
    retained <- pmax(1 - rowSums(basis^2), 0)
    along <- crossprod(basis * roots, values)
    residuals <- values - (basis / roots) %*% along
    if (round == 3 || sum(retained) < 0.5 || max(kind) == 1 && all(noise == 0)) {
      break
    }
    squares <- crossprod(outer(kind, seq_len(max(kind)), "=="), residuals^2)
    if (all(squares == 0)) {
      break
    }
    # The typical column's variance between samples, for each kind of row. A kind with few rows leans on the others.
    excess <- squares - drop(rowsum(retained * noise, kind))
    sizes <- drop(rowsum(retained * rows$between, kind))
    between <- apply((excess + rep(2 * colSums(excess) / sum(sizes), each = max(kind))) / (sizes + 2), 1, stats::median)
    variances <- noise + rows$between * pmax(between, 0.1 * mean(noise))[kind]
  }
  last <- ncol(basis)
  pivot <- qr.R(decomposition)[last, last]
  list(
    effect = along[last, ] / pivot,
    residuals = residuals * roots,
    unscaled = 1 / abs(pivot),
    retained = retained,
    share = basis[, last]^2,
    roots = roots
  )
}

# What each row's squared residual counts for in a variance, as `weights`, and the `df` of that. Each class
# of rows counts by its share of the effect's variance, as in Welch's test. If there are many columns to
# judge by, classes of one kind can be `pooled`, as far as they are equally noisy.
residual_weights <- function(rows, fit, pooled = FALSE) {
  class <- combine_codes(list(rows$class))
  dfs <- drop(rowsum(fit$retained, class))
  shares <- drop(rowsum(fit$share, class)) * (dfs > 0.2)
  if (pooled) {
    squares <- fit$residuals^2
    sizes <- drop(rowsum(squares %*% (1 / pmax(colSums(squares), 1e-300)), class)) / dfs
    for (own in split(which(dfs > 0.2), rows$kind[first_of_each(class)][dfs > 0.2])) {
      by_chance <- exp(2 / sqrt(min(dfs[own]) * ncol(squares)))
      alike <- min(1, by_chance * min(sizes[own]) / max(sizes[own], 1e-300))
      shares[own] <- alike * sum(shares[own]) * dfs[own] / sum(dfs[own]) + (1 - alike) * shares[own]
    }
  }
  weights <- shares / sum(shares) / pmax(dfs, 0.2)
  list(weights = weights[class], df = 1 / sum(weights * shares / sum(shares)), class = class, class_dfs = dfs)
}

# Returns the geometric mean of the units' sizes in each arm.
typical_sizes <- function(sizes, arms) {
  exp(tapply(log(sizes[arms$at]), arms$group, mean))
}

# The columns of a result, from estimates with their standard errors and degrees of freedom.
t_columns <- function(estimate, se, df) {
  margin <- stats::qt(0.975, df) * se
  list(
    estimate = estimate,
    low = estimate - margin,
    high = estimate + margin,
    p.val = 2 * stats::pt(-abs(estimate / se), df)
  )
}

# Adds `p.adj` after `p.val`, over all rows, once any pairs of levels have been combined by `keys`.
with_adjusted <- function(table, design, keys) {
  if (design$is_overall) {
    table <- overall_rows(table, table[keys])
  }
  list2DF(append(table, list(p.adj = stats::p.adjust(table$p.val, "BH")), match("p.val", names(table))))
}

# The random effects of a table with a row for each sample, when the user named none. `column(name)` gives
# one of the `available` columns. A column of donors is used if any has several samples.
implied_random_effects <- function(sample, available, column, tested) {
  candidates <- setdiff(available[is_donor_name(available)], c(sample, tested))
  donors <- Filter(
    function(name) anyDuplicated(stats::na.omit(column(name))) > 0 && length(unique(column(name))) > 2,
    candidates
  )
  if (length(donors) > 1) {
    fail(
      "{.or {.val {donors}}} could name the donors, so say which in {.arg random.effects}.",
      "cellshift_ignored_samples"
    )
  }
  if (length(donors) == 1) {
    tell("Some samples share a level of {.val {donors}}, so they are not counted as independent.")
  }
  c(donors, sample)
}
