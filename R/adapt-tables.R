# Plain matrices and data frames of genes by cells, and tables that count cells.

#' @export
adapt_container.default <- function(x, assay, layer, ...) {
  refuse_layers(assay, layer)
  if (length(dim(x)) != 2 || inherits(x, c("Assay", "StdAssay"))) {
    fail(
      "Expression cannot be read from {describe(x)}.",
      i = "Give a matrix of genes by cells, or a Seurat or SingleCellExperiment object."
    )
  }
  if (is.data.frame(x)) {
    text <- names(x)[!vapply(x, is.numeric, TRUE)]
    if (length(text) > 0) {
      fail("Expression must be numbers, unlike the column{?s} {.val {text}}.")
    }
    x <- as.matrix(plain_columns(x))
  }
  with_values(matrix_cell_set(x))
}

# The number of cells that each row of a data frame stands for, or NULL if each row is a cell. `roles` names the
# columns of the design. No study has just one cell of each type in each sample, so a table in which they
# never repeat is one of counts.
cells_in_rows <- function(table, types, roles) {
  table <- c(list(types), Filter(is_plain_vector, as.list(plain_columns(table))))
  is_role <- c(TRUE, names(table)[-1] %in% roles)
  are_distinct <- function(columns) !anyDuplicated(combine_codes(lapply(columns, as_labels)))
  recurs <- function(values) !is.numeric(values) && length(unique(values)) <= length(values) / 2
  is_label <- is_role | vapply(table, recurs, TRUE)
  is_count <- function(values) is.numeric(values) && isTRUE(all(values >= 0 & values == trunc(values)))
  # A number that describes a sample or a type, such as age, follows from one of the labels.
  follows <- function(values, labels) !varies_within(values, combine_codes(list(as_labels(labels))))
  is_free <- function(values) !any(vapply(table[is_label], follows, TRUE, values = values))
  if (!are_distinct(table[is_label])) {
    return(NULL)
  }
  counts <- Filter(is_free, Filter(is_count, table[!is_label]))
  is_long <- are_distinct(table[is_role])
  if (is_long && length(counts) == 1) {
    return(counts[[1]])
  }
  if (is_long || length(counts) > 0) {
    fail(
      "No two rows of {.arg x} have the same labels, so it seems to hold counts of cells and not cells.",
      i = "If so, give one row for each type in each sample, with one column of whole counts and none missing.",
      i = if (length(counts) > 0) "Its counts could be {.or {.val {names(counts)}}}.",
      i = if (!is_long) "If its rows are cells, keep only the columns that the design and {.arg clusters} name."
    )
  }
}
