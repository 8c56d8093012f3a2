# The power of scDist() and gene_effects(). docs/planning.md gives the equations.
#
# Counts are measured relative to each gene's mean, and other values relative to their standard deviation between
# cells. A "row" is one donor's mean or one pair's difference.

# A stated effect applies only to genes with at least this mean count per cell.
least_changed_count <- 0.05
# The other genes add about so many degrees of freedom to a gene's variance. The tests' own constants come from Rust.
lent_df <- 8
# These two constants were fitted on real donors. Tests of counts reach the share `count_efficiency` of the
# precision that a pilot suggests. With `damping_df` residual degrees of freedom, the distance's test removes half
# of the noise that correlation between genes adds.
count_efficiency <- 0.75
damping_df <- 20

changed_count <- function(wanted, features) {
  wanted$changed %||% min(100, ceiling(features / 10))
}

# Returns a power curve for each type, in the form that new_plan() takes.
expression_curves <- function(pilot, wanted, min_cells, threads) {
  reading <- pilot$reading
  unknown <- setdiff(names(wanted$effect), reading$genes)
  if (length(unknown) > 0) {
    fail("{.arg effect} names {.val {unknown}}, which the pilot does not have.")
  }
  if (changed_count(wanted, gene_count(reading)) > gene_count(reading)) {
    fail("{.arg changed} is {wanted$changed}, but the pilot has {gene_count(reading)} feature{?s}.")
  }
  design <- pilot$counted$design
  summary <- summary_by_sample(reading, design, threads)
  fits <- fit_summary(summary, design, min_cells, threads, distance = wanted$is_own)
  rows <- lapply(fits$rows, function(own) pilot_rows(own$contrasts[[1]], pilot))
  request <- comparison_request(summary, design$asked)
  rates <- run_on_types(wrap__unit_rates, summary, request, threads)
  of_type <- function(at) {
    type <- fits$rows[[at]]
    own <- if (!is.null(rows[[at]])) rates[[at]]
    if (is.null(own) || is_failure(own)) {
      return(list(note = c(own$message, type$notes[[1]], "too few samples to measure the noise")[1]))
    }
    own$cells <- type$observations$cells
    genes <- gene_noise(own, rows[[at]], setdiff(request$genes, request$set_aside), holds_counts(reading))
    p <- fits$found[[at]][[1]]$distance[["p"]]
    if (length(genes$position) == 0 || wanted$is_own && !isTRUE(p >= 0)) {
      return(list(note = "the pilot has no test of it"))
    }
    change <- if (wanted$is_own) own_changes(genes, p) else stated_changes(genes, wanted, reading)
    types <- sum(lengths(rows) > 0)
    levels <- wanted$level / c(distance = types, genes = if (is_panel(reading)) types else 1)
    # Genes that move together show the variance between samples no better than one does.
    df <- (nrow(rows[[at]]$design) - ncol(rows[[at]]$design)) * max(length(genes$position) / genes$inflation, 1)
    list(power = expression_power(genes, change, pilot$is_paired, levels), df = df)
  }
  lapply(seq_along(rows), function(at) {
    c(list(cluster = names(rows)[at], outcomes = c("distance", "genes")), of_type(at))
  })
}

# Measures the noise of those of the `genes` that vary in one type. For each, it returns its `position`, the scale
# on which it is measured (`unit`), its mean count `per_cell`, and the pilot's `effect` with its standard `error`.
# The other fields give the gene's variance in a row of the planned study. That is `counting` times the row's own
# `counting`, plus `within` times the row's `sampling`, plus `between`.
gene_noise <- function(rates, rows, genes, are_counts) {
  unit <- if (are_counts) rates$mean else sqrt(rates$within)
  genes <- genes[unit[genes] > 0 & (rates$detected[genes] > 0 | !are_counts)]
  if (length(genes) == 0) {
    return(NULL)
  }
  found <- list(position = genes, unit = unit[genes], are_counts = are_counts, detected = rates$detected[genes])
  found$counting <- if (are_counts) 1 / found$unit else numeric(length(genes))
  found$within <- if (are_counts) rates$within[genes] else rep(1, length(genes))
  found$per_cell <- if (are_counts) found$unit * sum(1 / rates$counting) / sum(rates$cells)
  by_row <- lapply(rates[c("counting", "sampling")], row_variances, rows = rows)
  typical <- stats::quantile(found$counting, 0.1) * rates$counting + stats::median(found$within) * rates$sampling
  fit <- fit_rows(rows, rates$values[, genes, drop = FALSE] / rep(found$unit, each = nrow(rates$values)), typical)

  df <- sum(fit$retained)
  in_residuals <- function(variances) sum(fit$retained * fit$roots^2 * variances) / df
  noise <- found$counting * in_residuals(by_row$counting) + found$within * in_residuals(by_row$sampling)
  # Genes that vary more between cells vary more between samples too.
  test <- call_rust(wrap__gene_test_constants)
  candidates <- outer((found$within + test$burst_floor)^test$burst_power, c(0, 2^seq(-10, 6)))
  expected <- noise + candidates * in_residuals(rows$between)
  between <- candidates[posterior_draws(-df / 2 * (log(expected) + colSums(fit$residuals^2) / df / expected))]
  found$efficiency <- if (are_counts) count_efficiency else 1
  found$effect <- fit$effect
  found$error <- fit$unscaled * sqrt(noise + between * in_residuals(rows$between))
  found$between <- between * mean(rows$between[rows$is_like_plan])
  found$rows <- lapply(by_row, function(own) {
    own[rows$is_like_plan][evenly_spaced(order(by_row$sampling[rows$is_like_plan]), 20)]
  })
  found$inflation <- variance_inflation(
    fit$residuals / rep(found$error / fit$unscaled, each = nrow(fit$residuals)),
    df,
    test$prior_df
  )
  found
}

# Returns the factor by which correlation between genes raises the variance of a sum of squares over genes. It is
# estimated from the standardised `residuals`: the more correlated the genes, the more unequal are the variances of
# their principal components.
variance_inflation <- function(residuals, df, prior_df) {
  df <- round(df)
  residuals <- residuals * rep(sqrt((df + prior_df) / (prior_df + colSums(residuals^2))), each = nrow(residuals))
  products <- tcrossprod(residuals)
  unevenness <- sum(products^2) / (sum(diag(products)) / df)^2 - df
  max(ncol(residuals) * unevenness / ((df - 1) * (df + 2)), 1, na.rm = TRUE)
}

# Chooses one of several candidate values for each gene. `logs` holds the log likelihoods, as genes × candidates,
# and the result is a two-column index into that matrix.
#
# A prior over the candidates is fitted to all the genes by EM, with `first_weight` as extra weight for the first
# candidate. Each gene then takes one quantile of its posterior. The quantiles are spread evenly over the genes, so
# the chosen values vary about as much as the true ones do, and less than the raw estimates.
posterior_draws <- function(logs, first_weight = 0) {
  genes <- seq_len(nrow(logs))
  likelihoods <- exp(logs - logs[cbind(genes, max.col(logs, "first"))])
  some <- likelihoods[evenly_spaced(genes, 3000), , drop = FALSE]
  prior <- rep(1, ncol(logs))
  for (round in 1:60) {
    prior <- prior *
      drop(crossprod(some, 1 / (some %*% prior))) +
      c(first_weight * nrow(some), rep(1e-3, ncol(logs) - 1))
  }
  below <- likelihoods %*% (prior * upper.tri(diag(ncol(logs)), diag = TRUE))
  cbind(genes, 1L + rowSums(below < below[, ncol(logs)] * scattered(genes)))
}

# Describes the effect that the user stated. For each gene it returns the `size` of its change, its `chance` of
# being one of the changed genes, and the factor by which the change multiplies its mean `counts`. `total` is the
# expected number of changed genes.
stated_changes <- function(genes, wanted, reading) {
  if (rlang::is_named(wanted$effect)) {
    size <- abs(wanted$effect[reading$genes[match(genes$position, summed_rows(reading))]])
    size <- unname(replace(size, is.na(size), 0))
    chance <- as.double(size > 0)
    total <- sum(wanted$effect != 0)
  } else {
    size <- rep(abs(wanted$effect), length(genes$position))
    is_candidate <- if (genes$are_counts) genes$per_cell >= least_changed_count else size >= 0
    chance <- is_candidate * min(changed_count(wanted, gene_count(reading)) / sum(is_candidate), 1) * (size > 0)
    total <- sum(chance)
  }
  # The pilot is assumed to be the arm in which a gene is higher. This errs towards predicting less power.
  list(
    size = if (genes$are_counts) 2 * tanh(size * log(2) / 2) else size / genes$unit,
    chance = chance,
    counts = if (genes$are_counts) (1 + 2^-size) / 2 else 1,
    total = total
  )
}

# Like stated_changes(), but for the effect seen in the pilot. `p` is the p-value of the pilot's distance.
own_changes <- function(genes, p) {
  sizes <- c(0, exp(seq(log(0.1), log(max(abs(genes$effect), 0.2)), length.out = 12)))
  ratios <- outer(1 / genes$error, sizes)
  observed <- abs(genes$effect) / genes$error
  logs <- -(observed - ratios)^2 / 2 + log1p(exp(-2 * observed * ratios))
  size <- sizes[posterior_draws(logs, first_weight = 0.05)[, 2]] * without_optimism(p)
  list(size = size, chance = as.double(size > 0), counts = 1, total = sum(size > 0))
}

# To save time, picks a few hundred genes to represent all those with a positive `weight`. Returns their positions
# (`at`), and the total `weight` of the genes that each represents. The hundred genes with the highest `key`
# represent only themselves.
representatives <- function(key, weight) {
  at <- which(weight > 0)
  at <- at[order(-key[at])]
  group <- pmin(seq_along(at), 100 + ceiling((seq_along(at) - 100) * 150 / max(length(at) - 100, 1)))
  group <- replace(group, seq_along(at) <= 100, seq_len(min(length(at), 100)))
  sizes <- rle(group)$lengths
  list(at = at[cumsum(sizes) - sizes %/% 2], weight = drop(rowsum(weight[at], group)))
}

# Returns the chance that at least one changed gene passes its test, at each study size. `chances` has a row for
# each representative gene and a column for each size. `weight` is how many changed genes each row represents.
chance_of_any <- function(chances, weight, change) {
  if (all(change$chance %in% 0:1)) {
    1 - exp(colSums(weight * log1p(-pmin(chances, 1))))
  } else {
    1 - (1 - pmin(colSums(weight * chances) / change$total, 1))^change$total
  }
}

# Returns a function of `n` and `fraction`. Its result has a row for each `n`, and two columns: the power of the
# distance, and the share of the changed genes that are found.
expression_power <- function(genes, change, is_paired, levels) {
  level <- levels[["genes"]]
  test <- call_rust(wrap__gene_test_constants)
  variance_of <- function(at, counts, fraction, between = 1) {
    noise <- outer(genes$counting[at] / counts, genes$rows$counting) + outer(genes$within[at], genes$rows$sampling)
    1 / genes$efficiency / rowMeans(1 / (noise / fraction + between * genes$between[at]))
  }
  all <- seq_along(genes$position)
  counts <- rep_len(change$counts, length(all))
  # A gene's information decides whether it would be tested. For counts, it is one over the variance that counting
  # alone gives a row. Other values only need to be above zero in enough cells.
  information <- if (genes$are_counts) {
    mean(1 / genes$rows$counting) / genes$counting
  } else {
    ifelse(genes$detected > 0.5, 1e100, genes$detected * mean(1 / genes$rows$sampling))
  }
  everyone <- representatives(information, rep(1, length(all)))
  changed <- representatives(change$size^2 / variance_of(all, counts, 1), change$chance)

  function(n, fraction, noise = 1) {
    planned <- planned_design(n, is_paired)
    by_n <- function(values) rep(values, each = length(changed$at))
    of_all <- outer(information[everyone$at], fraction / planned$share)
    of_changed <- outer((information * counts)[changed$at], fraction / planned$share)
    ratio <- change$size[changed$at] /
      sqrt(outer(variance_of(changed$at, counts[changed$at], fraction, noise), planned$share))
    tested <- pmax(colSums(everyone$weight * (of_all >= test$well_counted)), 1)
    is_tested <- of_changed >= test$well_counted
    passing <- function(levels) is_tested * t_power(ratio, planned$df + lent_df, levels)
    # The Benjamini-Hochberg threshold depends on the number of discoveries, which in turn depends on the threshold.
    # So it is found by iteration.
    threshold <- rep(level, length(n))
    for (round in 1:8) {
      found <- colSums(changed$weight * passing(threshold))
      threshold <- pmin(level * (found + pmax(1 - found / change$total, 0) + threshold * tested) / tested, level)
    }

    each_level <- stats::pnorm(stats::qt(levels[["distance"]] / 2, test$tail_df))
    sparse <- chance_of_any(passing(each_level / tested), changed$weight, change)
    weight_of <- function(information) (information >= test$barely_counted) / (1 + test$well_counted / information)
    weights <- weight_of(of_all)
    excess <- weight_of(of_changed) * ratio^2 / (1 + ratio^2 / by_n(planned$rows + test$prior_df))
    total <- pmax(colSums(everyone$weight * weights), 1e-10)
    inflation <- 1 + (genes$inflation - 1) * damping_df / (damping_df + planned$df)
    df <- pmax(total^2 / pmax(colSums(everyone$weight * weights^2), 1e-20) / inflation, 1)
    limit <- stats::qf(each_level, df, df * planned$df, lower.tail = FALSE)
    dense <- stats::pf(
      limit,
      df,
      df * planned$df,
      pmin(df * colSums(changed$weight * excess) / total, 1e4),
      lower.tail = FALSE
    )
    # The two tests respond to the same genes, so the weaker one seldom adds power to the stronger.
    cbind(pmax(dense, sparse, levels[["distance"]]), if (change$total > 0) found / change$total else NA_real_)
  }
}
