# Cells on principal components that all types share.

# Components are found from at most this many cells, and then all cells are placed on them.
most_basis_cells <- 20000

# A matrix of cells × components for each group. `basis` and `groups` are positions in the study.
embed_cells <- function(study, basis, groups, components, threads) {
  columns <- function(members) study$columns[members]
  scores <- call_on_cells(
    wrap__embed_cells,
    study$cells,
    columns(evenly_spaced(sort(basis), most_basis_cells)),
    unname(lapply(groups, columns)),
    study$recipe,
    check_count(components, least = 1),
    threads = threads,
    task = "Finding components"
  )
  stats::setNames(scores, names(groups))
}

# Each row's nearest row of `centroids`.
nearest_centroid <- function(scores, centroids) {
  max.col(tcrossprod(scores, centroids) - rep(rowSums(centroids^2) / 2, each = nrow(scores)), "first")
}
