#' View any container as features × cells
#'
#' Every function of the package starts with this call, so you need it only to look at what will
#' be used, or to subset it. Expression is borrowed from the container and not copied.
#'
#' @details
#' What the values are is decided here, printed, and used by every function:
#'
#' * **Counts** may be fractional, as SoupX, CellBender, alevin and kallisto give them.
#' * **Normalised values**, scaled by cell and perhaps logged in any usual base, are turned back into
#'   their counts as they are read. `as.matrix()` still gives the stored values.
#' * **Intensities** of cytometry get a scale for each marker: see [read_fcs()].
#' * Others, such as residuals, are **taken as given**, and sequencing depth is not allowed for.
#'
#' Antibodies, hashtags, guides and peaks are not used as genes. Genes that are named by Ensembl ID
#' get their symbols if the container has them, and still answer to their IDs.
#'
#' Of a container's matrices, the default is the one that holds counts, whatever it is called. Next
#' come normalised values, and then the rest. `assay` and `layer` choose another.
#'
#' * **Seurat 4 and 5.** Split layers such as `counts.1` and `counts.2` are read together, and a
#'   gene that one lacks is left out. When the default assay is an SCT or an integrated one, the counts
#'   it was made from are used, because corrected counts can turn a difference in depth into an effect.
#' * **SingleCellExperiment and SummarizedExperiment.** `assay` can also name an alternative
#'   experiment.
#' * **flowFrame and flowSet** are read as [read_fcs()] reads files, with `pData()` as the sheet.
#' * **DelayedArray**, such as an HDF5-backed assay, and **BPCells** are read a block at a time.
#' * **Paths** are opened by [read_h5ad()], [read_10x()] or [read_fcs()]. `layer` chooses among an
#'   h5ad file's matrices.
#'
#' @param x A base, Matrix or DelayedArray matrix of features × cells; a Seurat,
#'   SingleCellExperiment or SummarizedExperiment object; the paths of files; or a `cell_set`.
#' @param meta.data A data frame with a row for each cell, in place of the container's. If its row
#'   names or one of its columns hold the cells' names, rows are matched by name.
#' @param assay,layer Which of the container's matrices to use.
#' @return A `cell_set`: see [cell_data()].
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' as_cell_set(sim$Y, sim$meta.data)
#' @export
as_cell_set <- function(x, meta.data = NULL, assay = NULL, layer = NULL) {
  cells <- adapt_container(x, assay, layer)
  if (is.null(meta.data)) cells else with_cell_data(cells, meta.data)
}

# Each kind of container has a method in the adapt room.
adapt_container <- function(x, assay, layer) {
  UseMethod("adapt_container")
}

#' @export
adapt_container.cell_set <- function(x, assay, layer) {
  refuse_layers(assay, layer)
  x
}

# As as_cell_set(), but a plain table is cells × markers. `wanted` are arguments that may name one
# of a matrix's columns.
as_marker_set <- function(x, assay, layer, wanted = list()) {
  if (is_plain_table(x) && is.null(assay) && is.null(layer)) {
    return(adapt_table(x, wanted))
  }
  as_cell_set(x, assay = assay, layer = layer)
}

is_plain_table <- function(x) {
  is.data.frame(x) || is.matrix(x) && !isS4(x) || inherits(x, "Matrix")
}

adapt_table <- function(x, wanted) {
  UseMethod("adapt_table")
}

refuse_layers <- function(assay, layer) {
  if (!is.null(assay) || !is.null(layer)) {
    fail(
      "{.arg assay} and {.arg layer} apply to Seurat and SingleCellExperiment objects and the paths of h5ad files only."
    )
  }
}

are_paths <- function(x) {
  is.character(x) && is.null(dim(x))
}
