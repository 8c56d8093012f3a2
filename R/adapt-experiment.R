# SingleCellExperiment and SummarizedExperiment objects.

#' @export
adapt_container.SummarizedExperiment <- function(x, assay, layer, ...) {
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
  open <- function(name, stored = SummarizedExperiment::assay(x, name, withDimnames = FALSE)) {
    cells <- matrix_cell_set(stored, cell_data, paste("assay", quoted(name)), dimnames(x), feature_data = feature_data)
    with_values(with_symbols(cells))
  }
  chosen <- if (!is.null(layer)) {
    check_choice(layer, available)
  } else if (!is.null(assay)) {
    check_choice(assay, available)
  }
  if (all(channel_columns %in% names(feature_data)) && "exprs" %in% available) {
    catalyst_cell_set(x, chosen %||% "exprs", open)
  } else if (!is.null(chosen)) {
    open(chosen)
  } else if (length(available) == 0 || !all(nzchar(available))) {
    open(1L)
  } else {
    choose_matrix(available, c(intersect(c("counts", "logcounts"), available), available)[1], open)
  }
}

# CATALYST keeps asinh(x / cofactor) in `exprs`, and corrections for batches change only that assay. The transformation
# is undone, so that the values are on the scale of FCS files, as gates and models expect.
catalyst_cell_set <- function(x, name, open) {
  stated <- (if (inherits(x, "SingleCellExperiment")) x@int_metadata$cofactor) %||% x@metadata$cofactor
  channels <- as.character(SummarizedExperiment::rowData(x)$channel_name)
  cofactor <- if (length(stated) == 1) rep(unname(stated), nrow(x)) else unname(stated[channels])
  if (!is.numeric(cofactor) || anyNA(cofactor) || !grepl("^(comp|norm)?(counts|exprs)$", name)) {
    return(open(name))
  }
  stored <- SummarizedExperiment::assay(x, name, withDimnames = FALSE)
  cells <- open(name, if (endsWith(name, "exprs")) sinh(stored) * cofactor else stored)
  with_stated_cofactors(cells, cofactor, "CATALYST")
}
