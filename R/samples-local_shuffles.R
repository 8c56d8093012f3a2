# The shuffles of the condition against which local_effects() tests.

# Decides how to shuffle the condition among the regression rows (see docs/designs.md).
#
# Rows that are a replicate's own estimate of the contrast are shuffled by changing their signs, and the others swap
# places within strata. Returns the fields of the Rust struct Scheme, and the smallest p-value that
# the shuffles can give as `least_p`. Where that is too coarse, the rows are rotated too.
shuffling_scheme <- function(rows) {
  # Columns are rounded on a scale of their own, so that their unit cannot matter.
  rounded <- round(sweep(rows$design, 2, apply(abs(rows$design), 2, max), "/"), 8)
  given <- rounded[, ncol(rounded)]
  covariates <- qr(rows$design[, -ncol(rows$design), drop = FALSE])
  column <- qr.resid(covariates, rows$design[, ncol(rows$design)])
  takes_part <- abs(column) > 1e-8 * max(abs(column))
  kind <- combine_codes(list(rows$kind, takes_part))
  is_constant <- stats::ave(given, kind, FUN = function(own) length(unique(own))) == 1
  flipped <- takes_part & (is_constant | isTRUE(rows$is_own_effect) & rows$kind == 1)
  least_p <- function(stratum) {
    strata <- split(given[takes_part & !flipped], stratum[takes_part & !flipped])
    orders <- vapply(strata, function(own) lfactorial(length(own)) - sum(lfactorial(table(own))), 0)
    # If the arms can be swapped entirely, the swapped labels are exactly as extreme as the real ones. That doubles
    # the smallest p-value.
    is_mirrored <- vapply(strata, function(own) stats::sd(c(sort(own) + rev(sort(own)), sum(range(own)))) < 1e-6, TRUE)
    exp(-sum(orders) - (sum(flipped) - all(is_mirrored)) * log(2))
  }
  # Shuffling within the levels of discrete covariates, such as site or sex, gives an exact test. It is used if it
  # leaves enough arrangements.
  levels <- Filter(function(values) length(unique(values)) == 2, asplit(rounded[, -ncol(rounded), drop = FALSE], 2))
  stratum <- combine_codes(c(list(kind), lapply(levels, as.vector)))
  if (least_p(stratum) > 1e-3) {
    stratum <- kind
  }
  least <- least_p(stratum)
  # Rotations assume normal scores. That is safe only if no row carries much of the contrast, since many states are
  # one donor's alone.
  spread <- (given - mean(given[takes_part & !flipped]))[takes_part & !flipped]
  rotates <- least > 0.005 && least <= 1 / 8 + 1e-9 && all(spread^2 <= sum(spread^2) / 4 + 1e-9)
  list(
    column = column,
    covariates = qr.Q(covariates),
    flipped = which(flipped),
    strata = split(which(!flipped), stratum[!flipped]),
    rotated = which(takes_part & rotates),
    least_p = if (rotates) 0 else least
  )
}
