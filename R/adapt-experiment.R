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
  feature_data <- plain_columns(SummarizedExperiment::rowData(x))
  open <- function(name) {
    stored <- SummarizedExperiment::assay(x, name, withDimnames = FALSE)
    cells <- matrix_cell_set(stored, cell_data, paste("assay", quoted(name)), dimnames(x))
    private(cells)$feature_data <- feature_data
    with_values(with_symbols(cells))
  }
  if (!is.null(layer)) {
    open(check_choice(layer, available))
  } else if (!is.null(assay)) {
    open(check_choice(assay, available))
  } else if (length(available) == 0 || !all(nzchar(available))) {
    open(1L)
  } else {
    choose_matrix(available, c(intersect(c("counts", "logcounts"), available), available)[1], open)
  }
}
