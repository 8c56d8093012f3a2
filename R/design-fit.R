# The one fit of rows, for numbers that R holds. Rust does the work, in its module `rows`.

# Fits each column of `values`, which has a row for each observation. Counting gives a column the variance
# `by_column * by_unit` in a unit. With a `prior_df` of zero, each column gets Welch's test. A fit whose p-values are
# reported `is_shuffled`, which calibrates them. Returns the fields of the Rust struct ColumnFits, and each effect's
# `se`.
fit_rows <- function(rows, values, by_unit = 0, by_column = 1, prior_df = 0, is_shuffled = FALSE) {
  noise <- list(
    by_unit = rep_len(as.double(by_unit), nrow(values)),
    by_column = rep_len(as.double(by_column), ncol(values))
  )
  fit <- call_rust(wrap__fit_columns, rows, values + 0, noise, as.double(prior_df), is_shuffled)
  c(fit, list(se = fit$unscaled * sqrt(fit$variance)))
}

# The columns of a result, from estimates with their standard errors and degrees of freedom.
t_columns <- function(estimate, se, df) {
  margin <- stats::qt(0.975, df) * se
  list(
    estimate = estimate,
    low = estimate - margin,
    high = estimate + margin,
    p.val = 2 * stats::pt(-abs(estimate / se), df),
    se = se,
    df = df
  )
}

# Returns the `share` of the variance in `values` (samples × coordinates) that the data frame `added` explains beyond
# the data frame `given`, and its `p.val`. The test counts the levels of `replicate`, and not their samples.
variance_added <- function(values, given, added, replicate = seq_len(nrow(added))) {
  codes <- combine_codes(list(replicate))
  found <- call_rust(wrap__added_variance, as.matrix(values) + 0, indicators(given), indicators(added), codes)
  list(share = found$share, p.val = found$p)
}

# A model matrix of the columns of a data frame, with an intercept.
indicators <- function(columns) {
  check_width(vapply(columns, width_of, 0), nrow(columns))
  of_column <- function(values) {
    if (is.factor(values)) diag(nlevels(values))[values, -1, drop = FALSE] else centred(values)
  }
  do.call(cbind, c(list(matrix(1, nrow(columns))), lapply(unname(columns), of_column)))
}

# The largest share of any contrast of `b` that `a` accounts for, which is their largest squared canonical correlation.
canonical_overlap <- function(a, b) {
  centred_basis <- function(columns) {
    decomposition <- qr(indicators(columns))
    qr.Q(decomposition)[, seq_len(decomposition$rank)[-1], drop = FALSE]
  }
  products <- crossprod(centred_basis(a), centred_basis(b))
  if (length(products) == 0) 0 else round(norm(products, "2")^2, 10)
}
