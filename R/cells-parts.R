# A cell_set is made of parts, laid side by side. A part is a block of cells that is stored in one way, such as one
# matrix or one file. It has an S3 class for its kind, and one for its family:
#
#   Family          Kinds
#   memory_part     matrix (genes by cells), by_marker (cells by markers)
#   foreign_part    reader (a matrix that only R can read, such as a DelayedArray)
#   file_part       fcs, hdf5, packed (a temporary copy), absent (an h5ad file without its matrix)
#   unordered_part  by_gene, text (files that must be copied before they can be read by cell)
#
# Every part has its number of `cells`. Its `destination` gives the position of each of its features in the
# cell_set, and is NULL when the two have the same features in the same order. A part may also have a `change`, such
# as the recovery of counts, which is applied to its cells as they are read. Before that comes its `alignment`, which
# has the `curves` of its batches.

part_families <- list(
  matrix = "memory_part",
  by_marker = "memory_part",
  reader = "foreign_part",
  fcs = "file_part",
  hdf5 = "file_part",
  packed = "file_part",
  absent = "file_part",
  by_gene = c("unordered_part", "file_part"),
  text = c("unordered_part", "file_part")
)

new_part <- function(kind, cells, ...) {
  classes <- c(paste0(kind, "_part"), part_families[[kind]], "cellshift_part")
  structure(list(kind = kind, cells = cells, ...), class = classes)
}

matrix_part <- function(x, destination = NULL) {
  stored <- as_storage(x)
  new_part(if (is_borrowable(stored)) "matrix" else "reader", ncol(stored), matrix = stored, destination = destination)
}

# The same part as another kind, with some fields added or replaced.
recast_part <- function(part, kind, ...) {
  fields <- unclass(part)
  fields[c("kind", ...names())] <- list(kind, ...)
  do.call(new_part, fields, quote = TRUE)
}

part_sizes <- function(cells) {
  vapply(private(cells)$parts, `[[`, 0L, "cells")
}

is_in_memory <- function(part) {
  inherits(part, "memory_part")
}

is_in_file <- function(part) {
  inherits(part, "file_part")
}

# What Rust needs in order to read the part. No values are copied.
describe_part <- function(part) {
  UseMethod("describe_part")
}

#' @export
describe_part.cellshift_part <- function(part) {
  unclass(part)
}

#' @export
describe_part.matrix_part <- function(part) {
  c(kind = "matrix", describe_matrix(part$matrix), list(destination = part$destination))
}

#' @export
describe_part.absent_part <- function(part) {
  refuse_file(part$file, "it has no {.field X}{if (length(part$others) > 0) '. Choose a `layer`' else ''}")
}

# Rust asks for a block of cells at a time.
#' @export
describe_part.reader_part <- function(part) {
  stored <- part$matrix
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
    kind = "reader",
    genes = nrow(stored),
    cells = ncol(stored),
    bytes_per_cell = as.integer(12 * values_per_cell),
    block = as.integer(ceiling(block_values / nrow(stored))),
    destination = part$destination,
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

# The files that the part reads.
part_files <- function(part) {
  UseMethod("part_files")
}

#' @export
part_files.cellshift_part <- function(part) {
  character()
}

#' @export
part_files.reader_part <- function(part) {
  backing_files(part$matrix)
}

# The files and folders that an object's matrices read from. DelayedArray and BPCells keep them in slots called
# `filepath`, `path` or `dir`.
backing_files <- function(object) {
  if (is.data.frame(object) || !isS4(object) && !is.list(object) || is.environment(object)) {
    return(character())
  }
  inner <- if (isS4(object)) attributes(object) else unclass(object)
  own <- if (isS4(object)) Filter(is.character, inner[intersect(c("filepath", "path", "dir"), names(inner))])
  unlist(c(own, lapply(inner, backing_files)), use.names = FALSE)
}

#' @export
part_files.file_part <- function(part) {
  part$file$path
}
