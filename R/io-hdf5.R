# Reads the nodes of HDF5 files, which are groups and datasets. `file` is a result of stamp_file().

# Returns the node's `attributes`, with the `children` of a group or the `shape` and `values` of a dataset. Returns
# NULL if there is no such node.
read_node <- function(file, name, with_values = FALSE) {
  call_rust(wrap__read_node, file, name, with_values)
}

read_vector <- function(file, name) {
  read_node(file, name, with_values = TRUE)$values %||% refuse_file(file, "it lacks the vector {.val {name}}")
}

# The part of a cell_set that reads the matrix `name`. A "line" is what the file stores together: a cell's values, or
# with `by_gene` a gene's.
hdf5_part <- function(file, name, genes, cells, by_gene = FALSE) {
  axes <- as.integer(if (by_gene) c(cells, genes) else c(genes, cells))
  found <- call_rust(wrap__inspect_matrix, file, name, axes[1], axes[2])
  part <- c(new_part(if (by_gene) "by_gene" else "hdf5", cells, file = file, name = name), found)
  part$genes <- as.integer(genes)
  part$entries <- found$bytes_per_line * axes[2] / 12
  if (by_gene) {
    # Reading by cell would need a copy of the file. Reading a few genes, as if they were cells, needs none, and is
    # enough to show whether the values are whole numbers.
    turned <- replace(part, c("kind", "genes", "cells"), list("hdf5", axes[1], axes[2]))
    traits <- sampled_traits(new_cell_set(list(turned), axes[1]))
    part$are_whole <- all(traits$whole == traits$detected & traits$smallest == 0) && any(traits$detected > 0)
  }
  part
}
