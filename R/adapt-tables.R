# Plain matrices and data frames. They are genes by cells for RNA, and cells by markers for cytometry.

#' @export
adapt_container.default <- function(x, assay, layer, ...) {
  refuse_layers(assay, layer)
  if (length(dim(x)) != 2 || inherits(x, c("Assay", "StdAssay"))) {
    fail(c(
      "Expression cannot be read from {describe(x)}.",
      i = "Give a matrix of genes by cells, or a Seurat or SingleCellExperiment object."
    ))
  }
  if (is.data.frame(x)) {
    text <- names(x)[!vapply(x, is.numeric, TRUE)]
    if (length(text) > 0) {
      fail("Expression must be numbers, unlike the column{?s} {.val {text}}.")
    }
    x <- as.matrix(x)
  }
  with_values(matrix_cell_set(x))
}

#' @export
adapt_table.data.frame <- function(x, wanted) {
  table <- plain_columns(x)
  # A column with nothing in it is read from a file as logical.
  is_blank <- function(column) is.logical(column) && is.na(column[1]) && all(is.na(column))
  stored <- lapply(table, function(column) if (is_blank(column)) as.integer(column) else column)
  stored <- Filter(function(column) is.numeric(column) && is_plain_vector(column), stored)
  marker_cell_set(stored, names(stored), if (.row_names_info(table) > 0) rownames(table), table, FALSE)
}

#' @export
adapt_table.default <- function(x, wanted) {
  x <- as.matrix(x)
  markers <- colnames(x) %||% paste0("V", seq_len(ncol(x)))
  named <- unlist(Filter(function(value) is.character(value) && length(value) < nrow(x), wanted))
  columns <- sapply(intersect(named, markers), function(name) x[, match(name, markers)], simplify = FALSE)
  marker_cell_set(as_storage(x), markers, rownames(x), list2DF(columns, nrow(x)), is.null(colnames(x)))
}

marker_cell_set <- function(stored, markers, cell_names, table, by_position) {
  part <- new_part("by_marker", nrow(table), by_marker = stored)
  cells <- new_cell_set(list(part), length(markers), markers, seq_len(nrow(table)), cell_names, table, "the table")
  private(cells)$by_position <- by_position
  cells
}
