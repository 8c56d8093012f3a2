# The test behind abundance_effects(). docs/abundances.md gives its equations.

# A type with fewer cells than this in all is not tested.
fewest_cells <- 10
# Each type's variance is averaged with a prior from all the types, which has this many degrees of freedom.
abundance_prior_df <- 3
# The types that did not change share one apparent effect, the "shift". A type whose effect is more than this many
# standard errors from a candidate shift counts as disagreeing with it.
agreement_limit <- 1.5

test_columns <- c("low", "high", "p.val", "se", "df")

# Tests each type. `counts` has a column for each type, and a row for each unit (one replicate in one condition).
# Returns the columns of t_columns(), with `is_reference` and a `note`. `totals` are given if the types do not divide
# the units' cells among them.
abundance_test <- function(rows, counts, needs_reference, totals = NULL) {
  blank <- rep(NA_real_, ncol(counts))
  found <- t_columns(blank, blank, blank)
  found$is_reference <- rep(if (needs_reference) FALSE else NA, ncol(counts))
  found$note <- rep(paste(rows$notes, collapse = "; "), ncol(counts))
  if (is.null(rows$design)) {
    return(found)
  }
  sizes <- totals %||% rowSums(counts)
  cells <- colSums(counts[rows$arms$at, , drop = FALSE])
  is_counted <- cells >= fewest_cells
  found$note[!is_counted] <- sprintf("fewer than %d cells", fewest_cells)
  # A share that is always 100% varies only by rounding, which a test would take for evidence.
  is_alone <- is_counted & (cells == sum(sizes[rows$arms$at]) | needs_reference & sum(is_counted) == 1)
  found$note[is_alone] <- if (is.null(totals)) "no other type to compare it with" else "it holds all of its parent"
  is_counted <- is_counted & !is_alone
  if (!any(is_counted)) {
    return(found)
  }
  logs <- arm_logs(rows, counts[, is_counted, drop = FALSE], sizes)
  counts <- counts[, is_counted, drop = FALSE]
  # A gate often has few siblings or none, and a prior that is made of its own variance adds nothing.
  logs$prior_df <- if (!is.null(totals)) min(abundance_prior_df, ncol(counts) - 1)
  tested <- if (needs_reference) against_reference(rows, counts, logs) else test_logs(rows, logs, logs$values)
  if (!rows$is_testable) {
    tested[test_columns] <- NA_real_
  }
  for (name in names(tested)) {
    found[[name]][is_counted] <- tested[[name]]
  }
  found
}

# Returns the logarithm of each count relative to its unit's total in `sizes`, and the variance that the noise of
# counting gives that logarithm.
#
# Counts are scaled to the `typical` total, and one is added. The logarithm is then corrected for its bias, so that
# rare types do not seem to change when one arm has fewer cells.
log_abundance <- function(counts, sizes, typical = exp(mean(log(sizes)))) {
  scale <- typical / sizes
  scaled <- counts * scale
  mean <- colMeans(scaled)
  shifted <- scaled + 1
  list(
    values = (log(shifted) + scale * scaled / (2 * shifted^2)) *
      rep((mean + 1) / pmax(mean, 1e-3), each = nrow(counts)),
    # Counting gives a type the variance `by_unit * by_type` in a unit.
    by_unit = scale,
    by_type = 1 / pmax(mean, 1e-3),
    mean = pmax(mean, 1e-3)
  )
}

# The logarithms at the typical total of the arm that has the fewest cells.
arm_logs <- function(rows, counts, sizes) {
  log_abundance(counts, sizes, min(typical_sizes(sizes, rows$arms)))
}

# Returns the geometric mean of the units' sizes in each arm.
typical_sizes <- function(sizes, arms) {
  exp(tapply(log(sizes[arms$at]), arms$group, mean))
}

# Fits `values`, which are the `logs` or differences between them.
fit_logs <- function(rows, logs, values, ...) {
  fit_rows(rows, values, logs$by_unit, logs$by_type, logs$prior_df %||% abundance_prior_df, ...)
}

# The fitted scale bends for a rare type, so both sides of the contrast are taken back to counts for its fold change.
test_logs <- function(rows, logs, values) {
  fit <- fit_logs(rows, logs, values, is_shuffled = TRUE)
  weights <- abs(fit$weights) / sum(abs(fit$weights))
  middle <- drop(weights %*% logs$values) - log1p(logs$mean) * (1 + 1 / logs$mean)
  span <- if (rows$has_many_arms) 0 else 2 / sum(abs(fit$weights))
  parts <- cbind(logs$mean, 1, middle, span, sum(weights * logs$by_unit), fit$effect, fit$se, stats::qt(0.975, fit$df))
  utils::modifyList(t_columns(fit$effect, fit$se, fit$df), call_rust(wrap__fold_changes, parts))
}

# Each type's logarithms, less the mean of the other types' under `weights`. No type is part of its own reference.
less_others <- function(values, weights) {
  others <- sum(weights) - weights
  by_type <- function(figures) rep(figures, each = nrow(values))
  values - (drop(values %*% weights) - values * by_type(weights)) / by_type(replace(others, others == 0, Inf))
}

against_reference <- function(rows, counts, logs) {
  # A type that one arm nearly lacks cannot have stood still, however many others it agrees with.
  poorer <- apply(combine_rows(rows$arms, counts / pmax(rowSums(counts), 1)), 2, min)
  votes <- pmin(1, sqrt(ncol(counts) * poorer)) + 1e-6
  # When a large type grows, the shares of the others shrink. A rare type's logarithm follows that only in part,
  # because of the one that was added. So the counts are scaled again, by the total of the types that did not
  # change.
  steady <- drop(counts %*% (find_reference(rows, logs, votes)$weights > 0))
  logs <- arm_logs(rows, counts, pmax(steady, 0.5))
  reference <- find_reference(rows, logs, votes)
  relative_to <- function(weights) test_logs(rows, logs, less_others(logs$values, weights))
  found <- c(relative_to(reference$weights), list(is_reference = reference$weights > 0))
  names <- colnames(counts)[found$is_reference]
  if (length(names) == 1) {
    return(as_ratios(found, names, rows$is_testable))
  }
  # A type may have a little weight in the reference, and yet differ clearly from the rest of it.
  is_steady <- found$is_reference & found$p.val >= 0.05
  is_majority <- mean(is_steady) > 0.5 && sum(votes[is_steady]) > sum(votes) / 2
  if (!rows$is_testable || is.null(reference$rival) && is_majority) {
    return(found)
  }
  # The reference is in doubt, so the intervals and p-values must also hold under a second one. That is the rival
  # group if there is one, and otherwise all the types together.
  weights <- reference$rival %||% votes
  rival <- relative_to(weights)
  found$low <- pmin(found$low, rival$low)
  found$high <- pmax(found$high, rival$high)
  found$p.val <- ifelse(found$estimate * rival$estimate > 0, pmax(found$p.val, rival$p.val), 1)
  caution(
    "The data cannot say which types stood still, since no clear majority of them moved together.",
    i = "The estimates are relative to {.val {names}}.",
    i = "The intervals and p-values allow for {.val {colnames(counts)[weights > 0]}} as the reference too.",
    i = "To test plain shares instead, name all the types in {.arg parent}.",
    class = "cellshift_unclear_reference"
  )
  c(found, list(note = "it is unclear which types stood still"))
}

# If no two types agree, all that can be tested is each one's ratio to one of them, the `reference`.
as_ratios <- function(found, reference, is_testable) {
  if (is_testable) {
    caution(
      "The data cannot say which types stood still, so each type's ratio to {.val {reference}} was tested.",
      i = "A change in a ratio may come from either of its types.",
      class = "cellshift_unclear_reference"
    )
  }
  found[test_columns] <- lapply(found[test_columns], replace, found$is_reference, NA)
  found$estimate[found$is_reference] <- 0
  found$p.val[found$is_reference & is_testable] <- 1
  note <- sprintf("its ratio to %s: the data cannot tell which of the two moved", reference)
  c(found, list(note = ifelse(found$is_reference, "the others are ratios to this type", note)))
}

# Returns each type's weight in a mean over all the types. The weights sum to one, and steadier types get more.
precision_shares <- function(rows, logs) {
  precision <- 1 / fit_logs(rows, logs, logs$values - rowMeans(logs$values))$variance
  precision / sum(precision)
}

# Finds the types that did not change, by their `votes`. Returns each type's weight in the reference as `weights`. If a
# separate group of types fits nearly as well, its weights are returned as `rival`.
find_reference <- function(rows, logs, votes) {
  share <- precision_shares(rows, logs)
  # A type is part of the mean that it is compared with, which shrinks its variance by its share.
  centred <- logs$values - drop(logs$values %*% share)
  fit <- fit_logs(rows, logs, centred / rep(sqrt(1 - share), each = nrow(centred)))
  effect <- fit$effect * sqrt(1 - share)
  precision <- votes / fit$variance
  distance <- function(centre) (effect - centre) / fit$se
  # This is a biweight mean. Types with a small variance count most, and types far from the shift do not count.
  weights_near <- function(centre) {
    for (round in 1:10) {
      weights <- precision * pmax(1 - (distance(centre) / (2 * agreement_limit))^2, 0)^2
      centre <- sum(weights * effect) / sum(weights)
    }
    weights
  }
  cost <- function(centre) sum(votes * pmin(distance(centre)^2, agreement_limit^2))
  costs <- vapply(effect, cost, 0)
  # A type always agrees with itself, which must not decide between types that agree with no other.
  is_alone <- vapply(effect, function(centre) sum(abs(distance(centre)) < agreement_limit) == 1, TRUE)
  costs[is_alone] <- sum(votes) * agreement_limit^2
  # Among those, the one in the middle is the likeliest to have stood still, and then the one with more cells.
  spread <- vapply(effect, function(centre) sum(sqrt(votes) * abs(effect - centre)), 0)
  ranked <- order(round(costs, 6), round(spread / max(spread, 1e-300), 6), -logs$mean)
  if (length(effect) == 2) {
    return(list(weights = as.double(1:2 == order(-votes, -logs$mean)[1])))
  }
  weights <- weights_near(effect[ranked[1]])
  rivals <- ranked[weights[ranked] == 0 & costs[ranked] <= min(costs) + 1]
  rival <- if (length(rivals) > 0) weights_near(effect[rivals[1]])
  list(weights = weights, rival = if (sum(rival > 0) > 1 && !any(rival > 0 & weights > 0)) rival)
}
