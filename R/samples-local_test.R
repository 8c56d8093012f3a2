# The test behind local_effects(). docs/local_effects.md gives its equations. A "unit" is one replicate in one
# condition.

# If the arms' numbers of cells differ by more than this factor, cells are dropped until they match.
unequal_cells <- 1.25

# Returns the share of all cells that each of a centre's neighbourhoods holds, given the number of `cells`. Many
# cells allow one more, smaller neighbourhood. Few cells need wider ones.
neighbourhood_shares <- function(cells) {
  c(if (cells >= 25000) 0.005, c(0.015, 0.04, 0.1, 0.25) * min(max(1000 / cells, 1), 3))
}

# Places neighbourhoods among the `members` of one type, and gives the `tests` of each contrast. `points` has a
# row for each cell.
local_type <- function(design, members, points, settings) {
  if (length(members) < max(settings$min_cells, 2)) {
    notes <- blank_model(design, length(members), NA, settings$min_cells)$notes
    return(list(members = members, tests = lapply(notes, function(note) list(note = note))))
  }
  found <- sample_contrasts(design, design$sample[members], rep(1, length(members)))
  space <- list(points = points, members = members)
  centres <- settings$centres %||% if (length(members) >= 1e5) 600L else min(max(length(members) %/% 10L, 2L), 300L)
  placed <- run_rust(
    wrap__place_neighbourhoods,
    space,
    min(centres, length(members)),
    neighbourhood_shares(length(members)),
    sample.int(.Machine$integer.max, 1),
    threads = settings$threads,
    task = "Placing neighbourhoods"
  )
  space <- c(space, placed, list(unit = found$observations$unit_of_member))
  list(
    members = members,
    unit = space$unit,
    tests = lapply(unname(found$contrasts), local_test, space, settings),
    estimable = found$estimable,
    confounders = found$confounders
  )
}

# Tests one contrast. The result always has a `note`. If a test was possible, it also has its `rows`, its p-value
# `p`, and the fields of the Rust struct CellCall.
local_test <- function(rows, space, settings) {
  if (!isTRUE(rows$is_testable)) {
    return(list(note = paste(rows$notes, collapse = "; "), is_too_small = !is.null(rows$design)))
  }
  scheme <- shuffling_scheme(rows)
  if (scheme$least_p >= 0.05 - 1e-9) {
    note <- sprintf("too few replicates: no p-value could be under %.2g", scheme$least_p)
    return(list(note = note, is_too_small = TRUE))
  }
  if (space$centres < 2) {
    return(list(note = "all its cells lie at one point"))
  }
  score <- function(units) {
    run_rust(wrap__score_neighbourhoods, space, units, threads = settings$threads, task = "Counting cells")
  }
  units <- unname(split(seq_along(space$unit), space$unit))
  matched <- with_equal_arms(units, rows$arms)
  whole <- score(units)
  scored <- if (identical(matched, units)) whole else score(matched)
  # Counting is assumed to cause half of a typical unit's variance, so that units with few cells get less weight.
  some <- scored$scores[, evenly_spaced(seq_len(ncol(scored$scores)), 200), drop = FALSE]
  roots <- fit_rows(rows, some, 0.5 * stats::median(scored$totals) / scored$totals)$roots
  covariates <- qr(rows$design[, -ncol(rows$design), drop = FALSE] * roots)
  drawn <- lapply(drawn_columns(scheme, settings$draws, roots), qr.resid, qr = covariates)
  tested <- drawn$tested
  of_length_one <- function(columns) {
    columns / rep(pmax(sqrt(colSums(columns^2)), 1e-8 * sqrt(sum(tested[, 1]^2))), each = nrow(columns))
  }
  by_unit <- tapply(
    rows$weights$weight * (tested[, 1] * roots)[rows$weights$group],
    factor(rows$weights$at, seq_along(units)),
    sum,
    default = 0
  )
  test <- list(
    residuals = qr.resid(covariates, combine_rows(rows$weights, scored$scores) * roots),
    tested = of_length_one(tested),
    arrangements = of_length_one(drawn$arrangements),
    df = as.double(nrow(rows$design) - ncol(rows$design)),
    weights = as.vector(by_unit / whole$totals)[space$unit],
    estimates = local_estimates(rows, whole$counts, whole$totals, settings$are_levels)
  )
  found <- run_rust(wrap__test_neighbourhoods, space, test, threads = settings$threads, task = "Shuffling replicates")
  found$p <- max(found$p, scheme$least_p)
  c(found, list(note = paste(rows$notes, collapse = "; "), rows = rows, is_rotated = any(scheme$rotated)))
}

# An arm with fewer cells has more empty neighbourhoods, which the scores would mistake for a loss. So cells are dropped
# at random from the `units` of the other arms, until their typical size is the same.
with_equal_arms <- function(units, arms) {
  typical <- typical_sizes(lengths(units), arms)
  if (max(typical) <= unequal_cells * min(typical)) {
    return(units)
  }
  thin <- function(cells, share) cells[sample.int(length(cells), max(round(share * length(cells)), 1))]
  replace(units, arms$at, Map(thin, units[arms$at], (min(typical) / typical)[arms$group]))
}

# For each column of `counts`, which has a row for each unit, returns the log2 fold change in its share of the
# cells. If the contrast is not between two levels, this is approximated by the slope of the share divided by its
# mean.
local_estimates <- function(rows, counts, totals, are_levels) {
  shares <- counts / totals
  middle <- colMeans(combine_rows(rows$arms, shares))
  effect <- fit_rows(rows, shares, stats::median(middle) / totals)$effect
  # Adding half a cell to each arm keeps the ratio finite when one arm has none.
  least <- 0.5 / min(rowsum(totals[rows$arms$at], rows$arms$group))
  if (!are_levels) {
    return(effect / (middle + least) / log(2))
  }
  log2((pmax(middle + effect / 2, 0) + least) / (pmax(middle - effect / 2, 0) + least))
}
