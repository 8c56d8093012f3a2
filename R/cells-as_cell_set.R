#' View any container as features × cells
#'
#' A `cell_set` is this package's view of single-cell data: a matrix of features (genes or markers) × cells, with a
#' table that describes the cells. `as_cell_set()` makes one from a matrix, a Seurat or Bioconductor object, or a
#' file, without copying the expression values. The other functions do this for you, so you need it only to see what
#' they will use, or to take a subset.
#'
#' @section What the values are:
#' When a `cell_set` is made, some of its cells are examined to find out what kind of values it holds. The printout
#' shows the answer, and every analysis follows it.
#'
#' * **Counts** are used as counts. They may be fractional, as those from SoupX, CellBender, alevin and kallisto
#'   are.
#' * **Normalised values** are counts that were scaled for each cell, and perhaps logged to base e, 2 or 10.
#'   Analyses turn them back into counts as they read them. `as.matrix()` still gives the stored values.
#' * **Intensities** from cytometry get an asinh transformation for each marker: see [read_fcs()].
#' * Values with no trace of counts, such as residuals, are **taken as given**.
#' * Values that were made from counts which cannot be recovered, such as logged TPM or scaled data, still depend on
#'   sequencing depth. An analysis stops, unless you set `normalize = "none"` or use the published method.
#'
#' Antibodies, hashtags, guides, peaks, control probes and an aligner's summary rows are not used as genes. Genes that
#' are named by Ensembl ID are renamed to their symbols if the container has them, and you can still refer to them by
#' ID.
#'
#' @section Containers:
#' If a container has several matrices, the one that holds counts is used, whatever it is called. If none does,
#' normalised values are preferred to the rest. Use `assay` and `layer` to choose another.
#'
#' * **Seurat 4 and 5.** Split layers such as `counts.1` and `counts.2` are read together, and a gene that one of
#'   them lacks is left out. If the default assay is an SCT or an integrated one, the counts that it was made from
#'   are used instead, because corrected counts can turn a difference in depth into an apparent effect. A sketch
#'   oversamples rare cells, so the assay with all the cells is used in its place.
#' * **SingleCellExperiment and SummarizedExperiment.** `assay` names an assay, or an alternative experiment.
#' * **CATALYST's** objects are analysed on `exprs`, which holds any correction, with the cofactor that they state.
#'   `as.matrix()` gives those values with the transformation undone.
#' * **flowFrame and flowSet** objects are read as [read_fcs()] reads files, with `pData()` as the sample sheet. If
#'   they state a spillover, you must set `compensate`.
#' * **DelayedArray** matrices, such as HDF5-backed assays, and **BPCells** matrices are read a block at a time.
#' * **Paths** are opened by [read_h5ad()], [read_10x()] or [read_fcs()]. `layer` chooses among the matrices of an
#'   h5ad file.
#'
#' @param x A base, Matrix or DelayedArray matrix of features × cells; a Seurat, SingleCellExperiment or
#'   SummarizedExperiment object; the paths of files; or a `cell_set`.
#' @param meta.data A data frame with a row for each cell, to use in place of the container's own. If its row names
#'   or one of its columns hold the cells' names, rows are matched to cells by name. Otherwise they are matched by
#'   position.
#' @param assay,layer Which of the container's matrices to use.
#' @param compensate For a flowFrame or flowSet: `TRUE` to apply the spillover that it states, `FALSE` if that was done
#'   already, or a matrix as in [read_fcs()].
#' @return A `cell_set`. See [cell_data()] for how to look at it and subset it.
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' as_cell_set(sim$Y, sim$meta.data)
#' @export
as_cell_set <- function(x, meta.data = NULL, assay = NULL, layer = NULL, compensate = "auto") {
  refuse_external_events(x)
  if (!identical(compensate, "auto") && !inherits(x, c("flowFrame", "flowSet"))) {
    fail("{.arg compensate} applies to a flowFrame or a flowSet. For FCS files, give it to {.fn read_fcs}.")
  }
  cells <- adapt_container(x, assay, layer, compensate)
  if (is.null(meta.data)) cells else with_cell_data(cells, meta.data)
}

# Turns a container into a cell_set. The methods for each kind of container are in the files adapt-*.R.
adapt_container <- function(x, assay, layer, ...) {
  UseMethod("adapt_container")
}

#' @export
adapt_container.cell_set <- function(x, assay, layer, ...) {
  refuse_layers(assay, layer)
  x
}

# These classes keep their events outside R, though some of them extend flowCore's.
refuse_external_events <- function(x) {
  conversions <- c(
    cytoframe = "flowWorkspace::cytoframe_to_flowFrame(x)",
    cytoset = "flowWorkspace::cytoset_to_flowSet(x)",
    GatingSet = "flowWorkspace::cytoset_to_flowSet(flowWorkspace::gs_pop_get_data(x, \"root\"))",
    ncdfFlowSet = "ncdfFlow::as.flowSet(x)"
  )
  found <- conversions[inherits(x, names(conversions), which = TRUE) > 0]
  if (length(found) > 0) {
    fail("A {.cls {names(found)[1]}} cannot be read as it is.", i = "Convert it with {.code {found[1]}}.")
  }
}

refuse_layers <- function(assay, layer) {
  if (!is.null(assay) || !is.null(layer)) {
    fail("{.arg assay} and {.arg layer} apply to Seurat and SingleCellExperiment objects and h5ad files only.")
  }
}

are_paths <- function(x) {
  is.character(x) && is.null(dim(x))
}
