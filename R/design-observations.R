# Reduces the cells of one type to a few observations, before the conditions are compared.
#
# A unit is one replicate in one condition. The first observations are the means of the units. If a column of the
# design varies within units, slopes along that column follow. A tested column such as pseudotime gives each unit
# its own slope. A covariate gives "shared" slopes, which are fitted over all units together. The means and slopes
# hold all the information that the cells have about the effects in the design.

# `members` are samples of the design. Each has a `weight` (its total counts, or its number of cells), a number of
# `cells`, and a `sampling` variance relative to that of one cell. They are pooled by the codes `unit`. Returns:
#   unit_of_member    the unit of each member
#   shared            for each unit, the code that it has in all the types
#   first, cells      for each unit, its first sample and its number of cells
#   size, sampling    for each observation, as in the Rust struct Observations
#   unit              the unit of each observation, or NA for a shared slope
pooled_observations <- function(members, weight, cells, sampling, unit) {
  shared <- unique(unit[members])
  unit <- match(unit[members], shared)
  first <- members[first_of_each(unit)]
  totals <- unname(rowsum(cbind(weight, weight^2 * sampling, cells), unit, reorder = FALSE))
  list(
    unit_of_member = unit,
    first = first,
    shared = shared,
    cells = totals[, 3],
    size = totals[, 1],
    sampling = totals[, 2] / totals[, 1]^2,
    unit = seq_along(first)
  )
}

# The observations of a design's units. If `with_slopes` is FALSE, a covariate that varies within a unit is replaced
# by its mean there, and a block is pooled over. Beside the fields above, it returns:
#   columns, block_names   the observations' model matrix, and the blocks of the columns that follow the intercept
#   slopes                 for each slope, the members that it uses (`at`) and the `weight` of each one's sum
#   between                for each shared slope, the multiple of the variance between samples that it contains
type_observations <- function(design, members, weight, cells, sampling, with_slopes = TRUE) {
  found <- pooled_observations(members, weight, cells, sampling, design$unit)
  unit <- found$unit_of_member
  sizes <- found$size
  blocks <- design$blocks[setdiff(names(design$blocks), c(unlist(design$adjusted), if (!with_slopes) design$varying))]
  rows <- if (length(design$varying) == 0) found$first else members
  blocks <- lapply(blocks, block_columns, design, rows)
  found$block_names <- rep(as.character(names(blocks)), vapply(blocks, ncol, 0L))
  model <- design$model[rows, , drop = FALSE]
  # A covariate that only names the replicates is allowed for by their own estimates.
  model[, design$term_of %in% which(!design$terms %in% design$adjusted)] <- 0
  columns <- do.call(cbind, c(list(1), unname(blocks), list(model[, -1, drop = FALSE])))
  if (length(design$varying) == 0) {
    return(c(found, list(columns = columns)))
  }
  unit_means <- function(values) unname(rowsum(weight * values, unit, reorder = FALSE)) / sizes
  found$columns <- without_rounding(unit_means(columns), columns)
  if (!with_slopes) {
    return(found)
  }

  deviations <- function(values) values - unit_means(values)[unit, , drop = FALSE]
  inner <- without_rounding(deviations(columns), columns)
  left <- inner
  slopes <- list()
  if (!is.null(design$along)) {
    # A slope is over two standard deviations, so that it is about as large as the difference between two halves.
    values <- cbind(design$variables[[design$along]][members]) / (2 * stats::sd(design$variables[[design$along]]))
    along <- drop(deviations(values))
    squares <- drop(rowsum(weight * along^2, unit, reorder = FALSE))
    sloped <- which(squares > 1e-12 * sizes)
    along <- ifelse(unit %in% sloped, along, 0)
    share <- along / pmax(squares, 1e-300)[unit]
    left <- left - along * rowsum(weight * share * left, unit, reorder = FALSE)[unit, , drop = FALSE]
    slopes <- lapply(unname(split(seq_along(unit), unit)[sloped]), function(at) list(at = at, weight = share[at]))
    found$unit <- c(found$unit, sloped)
  }
  shared <- orthonormal(sqrt(weight) * without_rounding(left, inner)) / sqrt(weight * mean(sizes))
  found$slopes <- c(slopes, lapply(seq_len(ncol(shared)), function(k) list(at = seq_along(unit), weight = shared[, k])))
  found$unit <- c(found$unit, rep(NA, ncol(shared)))
  sample <- combine_codes(c(list(unit), lapply(design$random, `[`, members)))
  found$between <- colSums(rowsum(weight * shared, sample)^2)
  over_slopes <- function(figure) vapply(found$slopes, function(slope) figure(slope$weight, slope$at), 0)
  found$size <- c(found$size, over_slopes(function(share, at) 1 / sum(share^2 * weight[at])))
  found$sampling <- c(
    found$sampling,
    over_slopes(function(share, at) sum((share * weight[at])^2 * rep_len(sampling, length(unit))[at]))
  )
  of_slope <- function(slope) crossprod(slope$weight * weight[slope$at], inner[slope$at, , drop = FALSE])
  found$columns <- do.call(
    rbind,
    c(list(found$columns), lapply(slopes, of_slope), list(crossprod(weight * shared, inner)))
  )
  found
}

# An orthonormal basis of some columns. With hundreds of lanes, Cholesky's method is far quicker than qr().
orthonormal <- function(columns) {
  columns <- columns[, independent_columns(columns), drop = FALSE]
  if (ncol(columns) == 0) columns else columns %*% backsolve(chol(crossprod(columns)), diag(ncol(columns)))
}

# Sets to zero each column that is only the rounding error of arithmetic on the same column of `before`.
without_rounding <- function(columns, before) {
  columns[, colMeans(columns^2) <= 1e-18 * colMeans(before^2)] <- 0
  columns
}

# A block's indicators in some samples. If each lane (or other block) holds only one condition, the lanes would absorb
# its effect. So their columns are then centred within each condition, and measure only how its lanes differ.
block_columns <- function(codes, design, samples) {
  codes <- combine_codes(list(codes[samples]))
  require_room(3, length(codes), max(codes))
  columns <- outer(codes, seq_len(max(codes)), `==`) + 0
  condition <- combine_codes(list(design$condition[samples]))
  if (!lies_within(codes, condition)) {
    return(columns[, -1, drop = FALSE])
  }
  columns - (rowsum(columns, condition) / tabulate(condition))[condition, , drop = FALSE]
}
