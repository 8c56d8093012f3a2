#' Bring a `cell_set` into memory as a table or an experiment
#'
#' Converts a `cell_set` to a data frame or a SingleCellExperiment, for use with other packages. Both functions read
#' every value into memory, so take a subset of a large set first. The values are those of `as.matrix()`, with no
#' normalisation or asinh transformation.
#'
#' @param x A `cell_set`. `as_single_cell_experiment()` also takes anything that [as_cell_set()] takes.
#' @param assay_name The name of the assay that will hold the values.
#' @param row.names,optional,... Not used.
#' @return `as.data.frame()` gives a row for each cell, with the columns of [cell_data()] and then a column for each
#' feature. `as_single_cell_experiment()` gives a SingleCellExperiment, whose assay is sparse if most values are
#' zero.
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' cells <- as_cell_set(sim$Y, sim$meta.data)
#' as.data.frame(cells[1:3, 1:4])
#' if (requireNamespace("SingleCellExperiment", quietly = TRUE)) {
#'   as_single_cell_experiment(cells, "logcounts")
#' }
#' @export
as_single_cell_experiment <- function(x, assay_name = "counts") {
  rlang::check_installed("SingleCellExperiment")
  cells <- as_cell_set(x)
  is_sparse <- mean(as.matrix(cells[, evenly_spaced(seq_len(ncol(cells)), 100)]) == 0, na.rm = TRUE) > 0.5
  values <- if (is_sparse) form_sparse_matrix(cells) else as.matrix(cells)
  as_table <- function(table, names) S4Vectors::DataFrame(table, row.names = names, check.names = FALSE)
  SingleCellExperiment::SingleCellExperiment(
    stats::setNames(list(values), assay_name),
    colData = as_table(cell_data(cells), colnames(cells)),
    rowData = as_table(feature_data(cells), rownames(cells))
  )
}

#' @rdname as_single_cell_experiment
#' @export
as.data.frame.cell_set <- function(x, row.names = NULL, optional = FALSE, ...) {
  values <- t(as.matrix(x))
  table <- cell_data(x)
  columns <- c(table, lapply(seq_len(nrow(x)), function(feature) unname(values[, feature])))
  # If a feature and a column of the cells' table have the same name, the feature keeps it.
  names <- make.unique(c(marker_names(x), names(table)))
  names(columns) <- c(names[-seq_len(nrow(x))], names[seq_len(nrow(x))])
  `rownames<-`(list2DF(columns), if (!is.null(colnames(x))) make.unique(colnames(x)))
}

form_sparse_matrix <- function(cells) {
  read <- function(routine, ...) {
    call_on_cells(routine, cells, private(cells)$columns, ..., threads = NULL, task = "Reading")
  }
  starts <- cumsum(c(0, read(wrap__count_entries)))
  entries <- starts[length(starts)]
  if (entries > .Machine$integer.max) {
    fail(
      "The cells have {with_commas(entries)} values, and a sparse matrix in R holds 2^31.",
      i = "Keep fewer cells or genes. The functions of this package need no such matrix."
    )
  }
  require_room(1.5, entries)
  slots <- list(i = integer(entries), p = as.integer(starts), x = numeric(entries))
  read(wrap__fill_entries, slots$i, slots$x)
  new_sparse_matrix(slots, dim(cells), dimnames(cells))
}
