# Measures how much of the variation between samples a batch or a covariate accounts for. check_batches() uses this
# for scores, and check_samples() for expression and composition. The batches and covariates are given as data
# frames with a row for each sample.

# Builds a model matrix. It has an intercept, each numeric column, and an indicator for every level of each factor
# except its first. Numbers are centred, or qr() would take dates such as 20240301 and 20240302 for a constant.
indicators <- function(columns) {
  as_columns <- function(values) {
    if (is.factor(values)) outer(as.integer(values), seq_len(nlevels(values))[-1], "==") else values - mean(values)
  }
  do.call(cbind, c(list(rep(1, nrow(columns))), unname(lapply(columns, as_columns))))
}

# Returns the largest share of any contrast of `b` that `a` accounts for. That is their largest squared canonical
# correlation.
canonical_overlap <- function(a, b) {
  centred_basis <- function(columns) {
    decomposition <- qr(indicators(columns))
    qr.Q(decomposition)[, seq_len(decomposition$rank)[-1], drop = FALSE]
  }
  products <- crossprod(centred_basis(a), centred_basis(b))
  if (length(products) == 0) 0 else round(norm(products, "2")^2, 10)
}

# Returns the `share` of the variance of `values` (samples × coordinates) that the `added` columns explain beyond
# the `given` ones, and its `p.val` by an F test. Both are NA if the added columns only repeat the given ones, or if
# the values do not vary.
variance_added <- function(values, given, added) {
  values <- as.matrix(values)
  fits <- list(before = qr(indicators(given)), after = qr(indicators(cbind(given, added))))
  residuals <- lapply(fits, qr.resid, values)
  left <- vapply(residuals, function(own) sum(own^2), 0)
  total <- sum(sweep(values, 2, colMeans(values))^2)
  gained <- fits$after$rank - fits$before$rank
  spare <- nrow(values) - fits$after$rank
  if (gained == 0 || total <= 1e-24 * sum(values^2)) {
    return(list(share = NA_real_, p.val = NA_real_))
  }
  gain <- max(0, left[["before"]] - left[["after"]])
  # Box's correction: correlated coordinates count as this many independent ones.
  dimensions <- left[["before"]]^2 / sum(crossprod(residuals$before)^2)
  is_testable <- spare > 0 && left[["before"]] > 1e-12 * total
  p <- if (is_testable) {
    stats::pf(gain / gained / (left[["after"]] / spare), gained * dimensions, spare * dimensions, lower.tail = FALSE)
  }
  list(share = gain / total, p.val = p %||% NA_real_)
}
