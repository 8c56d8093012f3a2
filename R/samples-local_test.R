# The test behind local_effects(). docs/local_effects.md gives its equations. A "unit" is one replicate in one
# condition.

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
    return(list(tests = lapply(notes, function(note) list(note = note))))
  }
  found <- sample_contrasts(design, design$sample[members], rep(1, length(members)))
  space <- list(points = points, members = members)
  centres <- settings$centres %||% if (length(members) >= 1e5) 600L else min(max(length(members) %/% 10L, 2L), 300L)
  placed <- run_rust(
    wrap__place_neighbourhoods,
    space,
    min(centres, length(members)),
    neighbourhood_shares(length(members)),
    new_seeds(),
    threads = settings$threads,
    task = "Placing neighbourhoods"
  )
  unit <- found$observations$unit_of_member
  space <- c(space, placed, list(unit = unit, units = split(seq_along(unit), unit)))
  c(found[c("estimable", "confounders")], list(tests = lapply(unname(found$contrasts), local_test, space, settings)))
}

# Tests one contrast. The result always has a `note`. If a test was possible, it also has its `rows`, its p-value
# `p`, the `members` with their `unit`, and the fields of the Rust struct CellCall.
local_test <- function(rows, space, settings) {
  note <- paste(rows$notes, collapse = "; ")
  if (!isTRUE(rows$is_testable)) {
    return(list(note = note, is_too_small = !is.null(rows$design)))
  }
  scheme <- shuffling_scheme(rows)
  if (scheme$least_p >= 0.05 - 1e-9) {
    note <- sprintf("too few replicates: no p-value could be under %.2g", scheme$least_p)
    return(list(note = note, is_too_small = TRUE))
  }
  if (space$centres < 2) {
    return(list(note = "all its cells lie at one point"))
  }
  rows$are_levels <- settings$are_levels
  found <- run_rust(
    wrap__test_neighbourhoods,
    space,
    rows,
    scheme,
    settings$draws,
    new_seeds(),
    threads = settings$threads,
    task = "Shuffling replicates"
  )
  found$p <- max(found$p, scheme$least_p)
  c(found, space[c("members", "unit")], list(note = note, rows = rows, is_rotated = length(scheme$rotated) > 0))
}
