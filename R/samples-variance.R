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

# Fits `values` (samples × coordinates) on the `given` columns, and returns what variance_added() needs. One fit
# serves any number of added columns.
variance_left <- function(values, given) {
  values <- as.matrix(values)
  decomposition <- qr(indicators(given))
  residuals <- qr.resid(decomposition, values)
  left <- sum(residuals^2)
  total <- sum(sweep(values, 2, colMeans(values))^2)
  list(
    given = given,
    rank = decomposition$rank,
    residuals = residuals,
    left = left,
    total = total,
    is_constant = total <= 1e-24 * sum(values^2),
    # Box's correction: correlated coordinates count as this many independent ones.
    dimensions = left^2 / sum(crossprod(residuals)^2)
  )
}

# Returns the `share` of the variance that the `added` columns explain beyond the fit `before`, and its `p.val` by an
# F test. Both are NA if the added columns only repeat the given ones, or if the values do not vary.
variance_added <- function(before, added) {
  after <- qr(indicators(cbind(before$given, added)))
  gained <- after$rank - before$rank
  spare <- nrow(added) - after$rank
  if (gained == 0 || before$is_constant) {
    return(list(share = NA_real_, p.val = NA_real_))
  }
  left <- sum(qr.resid(after, before$residuals)^2)
  gain <- max(0, before$left - left)
  p <- if (spare > 0 && before$left > 1e-12 * before$total) {
    stats::pf(gain / gained / (left / spare), gained * before$dimensions, spare * before$dimensions, lower.tail = FALSE)
  }
  list(share = gain / before$total, p.val = p %||% NA_real_)
}
