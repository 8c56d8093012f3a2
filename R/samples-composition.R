# The test behind abundance_effects(). docs/samples.md gives its equations.

# A type with fewer cells than this in all is not tested.
fewest_cells <- 10
# Each type's variance is averaged with a prior from all the types, which has this many degrees of freedom.
abundance_prior_df <- 3
# The types that did not change share one apparent effect, the "shift". A type whose effect is more than this many
# standard errors from a candidate shift counts as disagreeing with it.
agreement_limit <- 1.5

# Tests each type. `counts` has a column for each type, and a row for each unit (one replicate in one condition).
# Returns the columns of t_columns(), with `is_reference` and a `note`.
abundance_test <- function(rows, counts, needs_reference) {
  blank <- rep(NA_real_, ncol(counts))
  found <- c(
    t_columns(blank, blank, 1),
    list(
      is_reference = rep(if (needs_reference) FALSE else NA, ncol(counts)),
      note = rep(paste(rows$notes, collapse = "; "), ncol(counts))
    )
  )
  if (is.null(rows$design)) {
    return(found)
  }
  is_counted <- colSums(counts[rows$arms$at, , drop = FALSE]) >= fewest_cells
  found$note[!is_counted] <- sprintf("fewer than %d cells", fewest_cells)
  if (ncol(counts) < 2 || sum(is_counted) < 1 + needs_reference) {
    found$note[is_counted] <- "no other type to compare it with"
    return(found)
  }
  totals <- rowSums(counts)
  counts <- counts[, is_counted, drop = FALSE]
  fit <- fit_composition(rows, counts, totals)
  tested <- if (needs_reference) against_reference(rows, counts, fit) else with_error(fit, fit$effect, fit$residuals)
  if (!rows$is_testable) {
    tested[c("low", "high", "p.val")] <- NA_real_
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
    by_type = 1 / pmax(mean, 1e-3)
  )
}

fit_composition <- function(rows, counts, sizes) {
  typical <- min(typical_sizes(sizes, rows$arms))
  logs <- log_abundance(counts, sizes, typical)
  fit <- fit_rows(rows, logs$values, logs$by_unit * stats::median(logs$by_type))
  fit$weighting <- residual_weights(rows, fit, pooled = TRUE)
  by_row <- row_variances(rows, logs$by_unit)
  fit$counting <- sum(fit$weighting$weights * fit$retained * fit$roots^2 * by_row) * logs$by_type
  fit
}

# Returns each type's variance, averaged with a prior. The prior is the type's own counting noise plus the median
# variance between samples over all types.
moderated_variances <- function(fit, residuals) {
  df <- fit$weighting$df
  if (!isTRUE(df > 0)) {
    return(fit$counting)
  }
  own <- drop(crossprod(residuals^2, fit$weighting$weights))
  between <- max(stats::median(own * df / stats::qchisq(0.5, df) - fit$counting), 0.01)
  (abundance_prior_df * (fit$counting + between) + df * own) / (abundance_prior_df + df)
}

with_error <- function(fit, effect, residuals) {
  se <- fit$unscaled * sqrt(moderated_variances(fit, residuals))
  t_columns(effect / log(2), se / log(2), fit$weighting$df + abundance_prior_df)
}

against_reference <- function(rows, counts, fit) {
  # When a large type grows, the shares of the others shrink. A rare type's logarithm follows that only in part,
  # because of the one that was added. So the counts are scaled again, by the total of the types that did not
  # change.
  steady <- drop(counts %*% (find_reference(fit)$weights > 0))
  fit <- fit_composition(rows, counts, pmax(steady, 0.5))
  reference <- find_reference(fit)
  relative_to <- function(weights) {
    # No type is part of its own reference.
    others <- pmax(sum(weights) - weights, 1e-12 * sum(weights))
    less_others <- function(values) {
      values -
        (drop(values %*% weights) - values * rep(weights, each = nrow(values))) / rep(others, each = nrow(values))
    }
    found <- with_error(fit, drop(less_others(rbind(fit$effect))), less_others(fit$residuals))
    # A type that is the whole reference has not changed, by definition.
    is_alone <- sum(weights) - weights <= 1e-9 * sum(weights)
    Map(replace, found, list(is_alone), c(0, 0, 0, 1))
  }
  found <- c(relative_to(reference$weights), list(is_reference = reference$weights > 0))
  if (!rows$is_testable || is.null(reference$rival) && mean(found$is_reference) > 0.5) {
    return(found)
  }
  # The reference is in doubt, so the intervals and p-values must also hold under a second one. That is the rival
  # group if there is one, and otherwise all the types together.
  weights <- reference$rival %||% rep(1, ncol(counts))
  rival <- relative_to(weights)
  found[c("low", "high", "p.val")] <- list(
    pmin(found$low, rival$low),
    pmax(found$high, rival$high),
    ifelse(found$estimate * rival$estimate > 0, pmax(found$p.val, rival$p.val), 1)
  )
  caution(
    c(
      "The data cannot say which types stood still, since no clear majority of them moved together.",
      i = "The estimates are relative to {.val {colnames(counts)[found$is_reference]}}.",
      i = "The intervals and p-values allow for {.val {colnames(counts)[weights > 0]}} as the reference too.",
      i = "To test plain shares instead, name all the types in {.arg parent}."
    ),
    "cellshift_unclear_reference"
  )
  c(found, list(note = "it is unclear which types stood still"))
}

# Returns each type's weight in a mean over all the types. The weights sum to one, and steadier types get more.
precision_shares <- function(fit) {
  precision <- 1 / moderated_variances(fit, fit$residuals - rowMeans(fit$residuals))
  precision / sum(precision)
}

# Finds the types that did not change, and returns each type's weight in the reference as `weights`. If a separate
# group of types fits nearly as well, its weights are returned as `rival`.
find_reference <- function(fit) {
  residuals <- fit$residuals
  share <- precision_shares(fit)
  precision <- 1 /
    moderated_variances(fit, (residuals - drop(residuals %*% share)) / rep(sqrt(1 - share), each = nrow(residuals)))
  distance <- function(centre) (fit$effect - centre) * sqrt(precision) / fit$unscaled
  # This is a biweight mean. Types with a small variance count most, and types far from the shift do not count.
  weights_near <- function(centre) {
    for (round in 1:10) {
      weights <- precision * pmax(1 - (distance(centre) / (2 * agreement_limit))^2, 0)^2
      centre <- sum(weights * fit$effect) / sum(weights)
    }
    weights
  }
  costs <- vapply(fit$effect, function(centre) sum(pmin(distance(centre)^2, agreement_limit^2)), 0)
  weights <- weights_near(fit$effect[which.min(costs)])
  rivals <- which(weights == 0 & costs <= min(costs) + 1)
  rival <- if (length(rivals) > 0) weights_near(fit$effect[rivals[which.min(costs[rivals])]])
  list(weights = weights, rival = if (any(rival > 0) && !any(rival > 0 & weights > 0)) rival)
}
