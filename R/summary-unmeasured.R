# Genes that some samples were not measured on. Joining studies with different gene lists fills them with
# zeros, which would pass for the strongest of effects.
#
# A gene that a sample really lacks still gets a few counts from ambient RNA and doublets. So the sign of a
# join is many abundant genes at exactly zero in every cell of a sample, and next to none just above zero.

# The positions of such genes. `types` has each type's `sums`, and the `unit` of each of their columns.
# `pool` has each gene's counts, and `detected` its cells.
unmeasured_genes <- function(types, pool, detected) {
  # A cell's counts of a gene come together, so the evidence is counted in cells.
  per_cell <- pmax(pool, 1e-300) / pmax(detected, 1)
  units <- max(unlist(lapply(types, `[[`, "unit")), 0)
  totals_of <- function(genes) {
    totals <- matrix(0, length(genes), units)
    for (type in Filter(function(type) any(type$unit > 0), types)) {
      sums <- type$sums[genes, type$unit > 0, drop = FALSE]
      unit <- type$unit[type$unit > 0]
      totals[, unique(unit)] <- totals[, unique(unit)] +
        if (anyDuplicated(unit)) t(rowsum(t(sums + 0), unit, reorder = FALSE)) else sums
    }
    totals / per_cell[genes]
  }
  # A few hundred genes that many cells have show whether to look at the rest.
  abundant <- evenly_spaced(which(detected >= max(25 * units, 0.1 * max(detected))), 500)
  if (length(abundant) < 50 || units < 2) {
    return(integer())
  }
  # A unit that lacks genes lacks them in each type, so one or two types usually clear every unit.
  suspects <- seq_len(units)
  for (type in types[order(-vapply(types, function(type) sum(type$unit > 0), 0L))]) {
    columns <- which(type$unit %in% suspects)
    suspects <- setdiff(suspects, type$unit[columns][colSums(type$sums[abundant, columns, drop = FALSE] == 0) < 5])
  }
  if (length(suspects) == 0) {
    return(integer())
  }
  totals <- totals_of(abundant)
  depths <- colSums(totals)
  expected <- outer(rowSums(totals), depths / sum(depths))
  is_absent <- totals == 0 & expected >= 20
  nearly <- colSums(totals > 0 & totals < 0.05 * expected)
  joined <- which(colSums(is_absent) >= 5 + 3 * nearly)
  if (length(joined) == 0) {
    return(integer())
  }
  # Samples that lack the same genes came from one source, and together show which rarer genes it lacks.
  source <- vapply(
    joined,
    function(unit) {
      joined[which(colSums(totals[is_absent[, unit], joined, drop = FALSE] == 0) >= 0.9 * sum(is_absent[, unit]))[1]]
    },
    0L
  )
  totals <- totals_of(seq_along(pool))
  lacked_by <- function(own) {
    seen <- rowSums(totals[, own, drop = FALSE])
    expected <- (detected - seen) * sum(depths[own]) / max(sum(depths[-own]), 1)
    # A stimulus that switches some genes fully on raises many more by a smaller factor.
    lowered <- sum(expected >= 10 & seen > 0 & seen < expected / 4)
    if (sum(expected >= 20 & seen == 0) >= 5 + 2 * lowered) which(seen == 0 & expected >= 3) else integer()
  }
  sort(unique(unlist(lapply(split(joined, source), lacked_by))))
}
