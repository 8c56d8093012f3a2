# A cell_set is made of parts, laid side by side. A part is a block of cells that is stored in one way, such as one
# matrix or one file. Its `kind` is one of these:
#
#   matrix, by_marker  genes by cells, or cells by markers, in memory
#   reader             a matrix that only R can read, such as a DelayedArray
#   fcs, hdf5, packed  a file, or a temporary copy of one
#   by_gene, text      a file that must be copied before it can be read by cell
#   absent             an h5ad file without its matrix
#
# Every part has its number of `cells`. Its `destination` gives the position of each of its features in the
# cell_set, and is NULL when the two have the same features in the same order. A part may also have a `change`, such
# as the recovery of counts, which is applied to its cells as they are read. Before that comes its `alignment`, which
# has the `curves` of its batches.

new_part <- function(kind, cells, ...) {
  list(kind = kind, cells = cells, ...)
}

matrix_part <- function(x, destination = NULL) {
  stored <- as_storage(x)
  new_part(if (is_borrowable(stored)) "matrix" else "reader", ncol(stored), matrix = stored, destination = destination)
}

part_sizes <- function(cells) {
  vapply(private(cells)$parts, `[[`, 0L, "cells")
}

part_kinds <- function(cells) {
  vapply(private(cells)$parts, `[[`, "", "kind")
}

is_in_memory <- function(cells) {
  all(part_kinds(cells) %in% c("matrix", "by_marker"))
}

# What Rust needs in order to read the part. No values are copied.
describe_part <- function(part) {
  described <- switch(
    part$kind,
    matrix = describe_matrix(part$matrix),
    reader = describe_reader(part$matrix),
    absent = refuse_file(part$file, "it has no {.field X}{if (length(part$others) > 0) '. Choose a `layer`' else ''}")
  )
  replace(part, names(described), described)
}

# Rust asks for a block of cells at a time.
describe_reader <- function(stored) {
  block_values <- 2^24
  is_delayed <- inherits(stored, "DelayedArray")
  sparse <- if (is_delayed) DelayedArray::is_sparse(stored) else isS4(stored) && methods::canCoerce(stored, "dgCMatrix")
  read <- function(columns) {
    block <- stored[, columns, drop = FALSE]
    describe_matrix(as_storage(
      if (sparse) methods::as(block, if (is_delayed) "sparseMatrix" else "dgCMatrix") else as.matrix(block)
    ))
  }
  first <- seq_len(min(ncol(stored), 32))
  values_per_cell <- sum(read(first)$values != 0, na.rm = TRUE) / length(first)
  list(
    genes = nrow(stored),
    bytes_per_cell = as.integer(12 * values_per_cell),
    block = as.integer(ceiling(block_values / nrow(stored))),
    read = function(columns) tryCatch(read(columns), error = conditionMessage)
  )
}

describe_matrix <- function(stored) {
  if (isS4(stored)) {
    list(genes = nrow(stored), starts = stored@p, rows = stored@i, values = stored@x)
  } else {
    list(genes = nrow(stored), cells = ncol(stored), values = stored)
  }
}
