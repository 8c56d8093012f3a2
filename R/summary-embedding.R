# Cells on principal components that all types share.

# Components are found from at most this many cells, and then all cells are placed on them.
most_basis_cells <- 20000

# A matrix of cells × components for each group. `basis` and `groups` are positions of cells.
embed_cells <- function(reading, basis, groups, components, threads) {
  scores <- call_on_cells(
    wrap__embed_cells,
    reading$cells,
    stored_columns(reading, evenly_spaced(sort(basis), most_basis_cells)),
    group_columns(reading, groups),
    reading$recipe,
    check_count(components, least = 1),
    threads = threads,
    task = "Finding components"
  )
  stats::setNames(scores, names(groups))
}
