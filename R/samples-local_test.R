# The test behind local_effects(). docs/local_effects.md gives its equations.

# The sizes of a region's neighbourhoods, as shares of all regions.
neighbourhood_shares <- c(0.01, 0.025, 0.06, 0.15)
# A region takes the evidence of a wide neighbourhood only if each narrower one shows this share of its change.
local_agreement <- 0.5
# Arms whose numbers of cells differ by more than this factor are made alike.
unequal_cells <- 1.25

# Divides the `members` of one type into regions, and tests each contrast. `points` has a row for each row
# of the design. Returns each member's `region`, each region's `nearest` ones, and the `tests`.
local_type <- function(design, members, points, settings) {
  model <- blank_model(design, length(members), NA, settings$min_cells)
  if (length(members) < max(settings$min_cells, 2)) {
    return(list(members = members, tests = lapply(model$notes, function(note) list(note = note))))
  }
  found <- sample_contrasts(design, members, rep(1, length(members)))
  regions <- settings$regions %||% min(max(length(members) %/% 20L, 2L), 300L)
  division <- run_rust(
    wrap__divide_cells,
    points,
    members,
    min(regions, length(members)),
    sample.int(.Machine$integer.max, 1),
    threads = settings$threads,
    task = "Dividing cells into regions"
  )
  counts <- class_counts(as_labels(division$region), as_labels(found$observations$unit_of_member)) + 0
  list(
    members = members,
    region = division$region,
    nearest = division$nearest,
    tests = lapply(unname(found$contrasts), local_test, counts, division$nearest, settings),
    estimable = lengths(lapply(found$contrasts, `[[`, "design")) > 0,
    confounders = unlist(lapply(found$contrasts, `[[`, "confounders"))
  )
}

# `counts` is units × regions. Returns a `note`, and if there is a test, its `p`, and each
# region's `estimate` and `false_share`.
local_test <- function(rows, counts, nearest, settings) {
  if (!isTRUE(rows$is_testable)) {
    return(list(note = paste(rows$notes, collapse = "; "), is_too_small = !is.null(rows$design)))
  }
  scheme <- shuffling_scheme(rows)
  if (scheme$least_p >= 0.05) {
    note <- sprintf("too few replicates: no p-value could be under %.2g", scheme$least_p)
    return(list(note = note, is_too_small = TRUE))
  }
  if (ncol(counts) < 2) {
    return(list(note = "all its cells lie at one point"))
  }
  sizes <- unique(as.integer(ceiling(neighbourhood_shares * ncol(counts))))
  pool <- function(counts) {
    totals <- pmax(rowSums(counts), 1)
    task <- "Scoring neighbourhoods"
    c(run_rust(wrap__score_neighbourhoods, counts, totals, nearest, sizes, threads = settings$threads, task = task), list(totals = totals))
  }
  matched <- with_equal_arms(counts, rows$arms)
  pooled <- pool(matched)
  # Half of a typical unit's variance is taken to come from counting, so that small units weigh less.
  roots <- fit_rows(rows, pooled$scores, 0.5 * stats::median(pooled$totals) / pooled$totals)$roots
  covariates <- qr(rows$design[, -ncol(rows$design), drop = FALSE] * roots)
  tested <- qr.resid(covariates, shuffled_columns(scheme, settings$draws) * roots)
  shuffles <- list(
    residuals = qr.resid(covariates, combine_rows(rows$weights, pooled$scores) * roots),
    tested = tested / rep(pmax(sqrt(colSums(tested^2)), 1e-8 * sqrt(sum(tested[, 1]^2))), each = nrow(tested)),
    df = as.double(nrow(rows$design) - ncol(rows$design)),
    sizes = sizes,
    cells = colSums(counts),
    agreement = local_agreement
  )
  found <- run_rust(wrap__test_neighbourhoods, shuffles, threads = settings$threads, task = "Shuffling replicates")
  whole <- if (identical(matched, counts)) pooled else pool(counts)
  list(
    note = paste(rows$notes, collapse = "; "),
    p = max(found$p, scheme$least_p),
    estimate = local_estimates(rows, whole$counts[, found$best, drop = FALSE], whole$totals, settings$are_levels),
    false_share = found$false_share
  )
}

# An arm with fewer cells has more empty neighbourhoods, which ranks would take for a loss. So the other
# arms lose cells at random until they are as small.
with_equal_arms <- function(counts, arms) {
  typical <- exp(tapply(log(rowSums(counts))[arms$at], arms$group, mean))
  if (max(typical) <= unequal_cells * min(typical)) {
    return(counts)
  }
  kept <- replace(rep(1, nrow(counts)), arms$at, (min(typical) / typical)[arms$group])
  replace(counts, TRUE, stats::rbinom(length(counts), counts, kept))
}

# The log2 fold change in the share of cells of each column of `counts`. Unless the contrast is between two
# levels, it is the slope of the share over its mean.
local_estimates <- function(rows, counts, totals, are_levels) {
  typical <- exp(min(tapply(log(totals[rows$arms$at]), rows$arms$group, mean)))
  shares <- counts / totals
  fit <- fit_rows(rows, shares, stats::median(colMeans(shares)) / totals)
  arm_means <- combine_rows(rows$arms, shares)
  middle <- colMeans(arm_means)
  # Half a cell in the whole arm keeps the ratio finite where one arm has none.
  least <- 0.5 / (typical * min(tabulate(rows$arms$group)))
  if (!are_levels) {
    return(fit$effect / (middle + least) / log(2))
  }
  log2((pmax(middle + fit$effect / 2, 0) + least) / (pmax(middle - fit$effect / 2, 0) + least))
}

# How the condition could have fallen otherwise. Rows that all have the same tested value are the
# replicates' own differences, whose signs are `flipped`. The other rows trade places within their `stratum`.
shuffling_scheme <- function(rows) {
  given <- round(rows$design[, ncol(rows$design)], 8)
  covariates <- rows$design[, -ncol(rows$design), drop = FALSE]
  column <- qr.resid(qr(covariates), rows$design[, ncol(rows$design)])
  takes_part <- abs(column) > 1e-8 * max(abs(column))
  kind <- combine_codes(list(rows$kind, takes_part))
  flipped <- takes_part & stats::ave(given, kind, FUN = function(own) length(unique(own))) == 1
  least_p <- function(stratum) {
    strata <- split(given[takes_part & !flipped], stratum[takes_part & !flipped])
    orders <- vapply(strata, function(own) lfactorial(length(own)) - sum(lfactorial(table(own))), 0)
    # Where the arms can swap outright, the mirror image of the real labels is as extreme as they are.
    is_mirrored <- vapply(strata, function(own) stats::sd(c(sort(own) + rev(sort(own)), sum(range(own)))) < 1e-6, TRUE)
    exp(-sum(orders) - (sum(flipped) - all(is_mirrored)) * log(2))
  }
  # Shuffling within sites or sexes is exact, and is used if that leaves enough arrangements.
  levels <- Filter(function(values) length(unique(values)) == 2, asplit(round(covariates, 8), 2))
  stratum <- combine_codes(c(list(kind), lapply(levels, as.vector)))
  if (least_p(stratum) > 1e-3) {
    stratum <- kind
  }
  list(column = column, flipped = flipped, stratum = stratum, least_p = least_p(stratum))
}

# Rows × draws: the real tested column, and then its shuffles.
shuffled_columns <- function(scheme, draws) {
  count <- length(scheme$column)
  require_room(6, count, draws)
  stratum <- replace(scheme$stratum, scheme$flipped, max(scheme$stratum) + seq_len(sum(scheme$flipped)))
  draw <- rep(seq_len(draws), each = count)
  shuffled <- matrix(0, count, draws)
  shuffled[order(stratum), ] <- rep(scheme$column, draws)[order(draw, rep(stratum, draws), stats::runif(count * draws))]
  signs <- sample(c(-1, 1), sum(scheme$flipped) * draws, replace = TRUE)
  shuffled[scheme$flipped, ] <- shuffled[scheme$flipped, ] * signs
  cbind(scheme$column, shuffled, deparse.level = 0)
}
