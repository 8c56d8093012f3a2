# Reduces the cells of one type to a few observations, before the conditions are compared.
#
# A unit is one replicate in one condition. The first observations are the means of the units. If a column of the
# design varies within units, slopes along that column follow. A tested column such as pseudotime gives each unit
# its own slope. A covariate gives "shared" slopes, which are fitted over all units together. The means and slopes
# hold all the information that the cells have about the effects in the design.

# `members` are rows of the design. Each is a cell, or the sum of one sample's cells. Each has a `weight` (its total
# counts, or its number of cells), a number of `cells`, and a `sampling` variance relative to that of one cell. If
# `with_slopes` is FALSE, a covariate that varies within a unit is replaced by its mean there. Returns:
#   unit_of_member    the unit of each member
#   first, cells      for each unit, its first row of the design and its number of cells
#   size, sampling    for each observation, as in the Rust struct Observations
#   unit              the unit of each observation, or NA for a shared slope
#   slopes            for each slope, the members that it uses (`at`) and the `weight` of each one's sum
#   between           for each shared slope, the multiple of the variance between samples that it contains
#   rows, average     average(values) turns values for these `rows` of the design into values for the observations
type_observations <- function(design, members, weight, cells, sampling, with_slopes = TRUE) {
  unit <- combine_codes(list(design$unit[members]))
  first <- members[first_of_each(unit)]
  totals <- unname(rowsum(cbind(weight, weight^2 * sampling, cells), unit, reorder = FALSE))
  found <- list(
    unit_of_member = unit,
    first = first,
    cells = totals[, 3],
    size = totals[, 1],
    sampling = totals[, 2] / totals[, 1]^2,
    unit = seq_along(first),
    rows = first,
    average = identity
  )
  if (length(design$varying) == 0) {
    return(found)
  }
  unit_means <- function(values) unname(rowsum(weight * values, unit, reorder = FALSE)) / totals[, 1]
  found[c("rows", "average")] <- list(members, unit_means)
  if (!with_slopes) {
    return(found)
  }

  deviations <- function(values) values - unit_means(values)[unit, , drop = FALSE]
  columns <- do.call(cbind, model_blocks(model_terms(design, design$variables), members, design))
  left <- deviations(columns)
  slopes <- list()
  if (!is.null(design$along)) {
    values <- cbind(design$variables[[design$along]][members])
    along <- drop(deviations(values))
    squares <- drop(rowsum(weight * along^2, unit, reorder = FALSE))
    sloped <- which(squares > 1e-12 * totals[, 1] * stats::var(drop(values)))
    along <- ifelse(unit %in% sloped, along, 0)
    share <- along / pmax(squares, 1e-300)[unit]
    left <- left - along * rowsum(weight * share * left, unit, reorder = FALSE)[unit, , drop = FALSE]
    slopes <- lapply(unname(split(seq_along(unit), unit)[sloped]), function(at) list(at = at, weight = share[at]))
    found$unit <- c(found$unit, sloped)
  }
  # A column that is constant within units leaves only rounding error here, which must not count as variation.
  varies <- colSums(left^2) > 1e-14 * colSums(sweep(columns, 2, columns[1, ])^2) &
    colSums(left^2) > 1e-26 * colSums(columns^2)
  decomposition <- qr(sqrt(weight) * left[, varies, drop = FALSE])
  shared <- qr.Q(decomposition)[, seq_len(decomposition$rank), drop = FALSE] / sqrt(weight * mean(totals[, 1]))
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
  slopes <- found$slopes
  found$average <- function(values) {
    centred <- weight * deviations(values)
    of_slope <- function(slope) crossprod(slope$weight, centred[slope$at, , drop = FALSE])
    along <- do.call(rbind, c(list(values[0, , drop = FALSE]), lapply(slopes, of_slope)))
    rbind(unit_means(values), along * rep(apply(values, 2, varies_within, unit), each = nrow(along)))
  }
  found
}

# The terms that a calibrated comparison fits: the blocks, the covariates, and last the tested term.
model_terms <- function(design, variables) {
  blocks <- design$blocks[setdiff(names(design$blocks), names(variables))]
  variables <- c(variables, blocks)
  fixed <- c(as.list(names(blocks)), design$adjusted)
  list(
    fixed = fixed,
    tested = design$tested,
    variables = variables,
    coefficients = lapply(fixed, term_levels, variables),
    block_count = length(blocks)
  )
}

# Returns each term's columns of the model matrix, for the given `rows` of the design.
model_blocks <- function(terms, rows, design) {
  variables <- lapply(terms$variables, `[`, rows)
  require_room(3, length(rows), sum(vapply(terms$coefficients, nrow, 0L)))
  blocks <- lapply(terms$coefficients, term_columns, variables)
  for (at in seq_len(terms$block_count)) {
    # If each lane (or other block) holds only one condition, the lanes would absorb the effect of the condition. So
    # their columns are centred within each condition, and measure only how its lanes differ from each other.
    condition <- combine_codes(list(design$condition[rows]))
    if (lies_within(combine_codes(variables[terms$fixed[[at]]]), condition)) {
      blocks[[at]] <- blocks[[at]] - (rowsum(blocks[[at]], condition) / tabulate(condition))[condition, , drop = FALSE]
    }
  }
  blocks
}
