# SingleCellExperiment and SummarizedExperiment objects.

#' @export
adapt_container.SummarizedExperiment <- function(x, assay, layer) {
  rlang::check_installed("SummarizedExperiment")
  cell_data <- plain_columns(SummarizedExperiment::colData(x))
  has_others <- inherits(x, "SingleCellExperiment") && rlang::is_string(assay)
  if (has_others && assay %in% SingleCellExperiment::altExpNames(x)) {
    x <- SingleCellExperiment::altExp(x, assay)
    assay <- NULL
  }
  if (length(SummarizedExperiment::assays(x, withDimnames = FALSE)) == 0) {
    fail("The object has no assay.")
  }
  available <- SummarizedExperiment::assayNames(x)
  chosen <- if (!is.null(layer)) {
    check_choice(layer, available)
  } else if (!is.null(assay)) {
    check_choice(assay, available)
  } else {
    c(intersect(c("counts", "logcounts"), available), available)[1] %||% 1L
  }
  stored <- SummarizedExperiment::assay(x, chosen, withDimnames = FALSE)
  cells <- matrix_cell_set(stored, cell_data, paste("assay", quoted(chosen)), dimnames(x))
  private(cells)$feature_data <- plain_columns(SummarizedExperiment::rowData(x))
  cells
}
