#' Save cells with their labels and scores as h5ad
#'
#' Writes cells as an AnnData file for scanpy. They are written a block at a time, so they need not fit in memory.
#'
#' The matrix `X` is sparse by row (CSR). It is in single precision if that keeps every value exact, and otherwise
#' in double precision. `obs` has the columns of [cell_data()] and of `add`, with labels stored as categoricals.
#' `var` has the columns of [feature_data()].
#'
#' @param x A `cell_set`, anything that [as_cell_set()] takes, or a table of cells × markers.
#' @param path The file to write.
#' @param cells_in For a plain table or matrix, whether its cells are its `"rows"` or its `"columns"`. You can leave
#'   this out if the data show it: names of antigens or metals mark the features, and a table with a column of labels
#'   that repeat has a row for each cell. Otherwise the columns are cells, as in [as_cell_set()]. An error asks instead
#'   if only the columns have names, if a column of text could name genes, or if up to 100 columns hold no counts.
#' @inheritParams write_fcs
#' @return `path`, invisibly.
#' @seealso [read_h5ad()]
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' model <- fit_classifier(cohort, labels = "cell_type")
#' path <- tempfile(fileext = ".h5ad")
#' write_h5ad(cohort, path, add = list(predicted = predict(model, cohort)))
#' read_h5ad(path)
#' @export
write_h5ad <- function(
  x,
  path,
  add = NULL,
  columns = TRUE,
  overwrite = FALSE,
  assay = NULL,
  layer = NULL,
  cells_in = NULL
) {
  check_path(path)
  if (!is.null(cells_in) && !is_plain_table(x)) {
    fail("{.arg cells_in} applies to a plain table or matrix only.")
  }
  cells_in <- if (is_plain_table(x)) cells_in %||% stated_cells_in(x) else "columns"
  is_by_row <- check_choice(cells_in, c("rows", "columns")) == "rows"
  cells <- if (is_by_row) as_marker_set(x, assay, layer) else as_cell_set(x, assay = assay, layer = layer)
  if (is_by_row) {
    cells <- with_channels(cells, !rownames(cells) %in% bookkeeping_columns(cells, list()))
  }
  obs <- columns_to_write(cells, add, columns, taken = if (is_by_row) rownames(cells))
  var <- Filter(is_plain_vector, feature_data(cells))
  children <- list(obs = encode_frame(obs, colnames(cells), ncol(cells)), var = encode_frame(var, marker_names(cells)))
  root <- encoded("anndata", "0.1.0", children = children)
  if (length(steps_of(cells)) > 0) {
    steps <- encode_array(unname(steps_of(cells)))
    root$children$uns <- encoded("dict", "0.1.0", children = list(cellshift_steps = steps))
  }
  write <- function(partial) {
    call_on_cells(wrap__write_anndata, cells, private(cells)$columns, root, partial, threads = NULL, task = "Writing")
  }
  write_whole(path, overwrite, write, source_files(cells, x))
}

# Whether the cells of a plain table or matrix are its "rows" or its "columns". Its shape says nothing of that.
stated_cells_in <- function(x) {
  if (are_marker_names(rownames(x))) {
    return("columns")
  }
  labels <- if (is.data.frame(x)) Filter(Negate(is.numeric), as.list(x))
  # Text that seldom repeats names the rows, which may be genes just as well as cells.
  names_rows <- vapply(labels, function(own) length(unique(own)) > nrow(x) / 2, NA)
  if (are_marker_names(colnames(x)) || length(labels) > 0 && !any(names_rows)) {
    return("rows")
  }
  has_row_names <- if (is.data.frame(x)) is.character(attr(x, "row.names")) else !is.null(rownames(x))
  # The rule of as_cell_set() holds, unless only the columns have names, or they are few enough to be a panel.
  is_expression <- function() ncol(x) > 100 || values_of(as_cell_set(x))$kind %in% c("counts", "normalised")
  if (length(labels) > 0 || !has_row_names && !is.null(colnames(x)) || !is_expression()) {
    fail(
      "The {nrow(x)} row{?s} of {.arg x} could be genes or cells.",
      i = "Set {.code cells_in = \"rows\"} or {.code cells_in = \"columns\"}."
    )
  }
  "columns"
}

# Describes an HDF5 node with the attributes that AnnData expects. An attribute in I() is written as an array.
encoded <- function(type, version, ..., attributes = NULL) {
  list(attributes = c(list("encoding-type" = type, "encoding-version" = version), attributes), ...)
}

# Rows without an `index` are numbered from zero.
encode_frame <- function(columns, index, rows = length(index)) {
  names <- as_utf8(as.character(names(columns)))
  unfit <- names[grepl("/", names, fixed = TRUE) | names %in% c("", ".", "_index") | duplicated(names)]
  if (length(unfit) > 0) {
    fail(
      "An h5ad file cannot have a column called {.val {unfit}}.",
      i = "Rename it, or leave it out of {.arg columns}."
    )
  }
  index <- if (is.null(index)) encoded("string-array", "0.2.0", numbering = rows) else encode_array(as.character(index))
  children <- c(list("_index" = index), stats::setNames(lapply(columns, encode_column), names))
  encoded("dataframe", "0.2.0", children = children, attributes = list("_index" = "_index", "column-order" = I(names)))
}

encode_array <- function(values) {
  is_text <- is.character(values)
  values <- if (is_text) as_utf8(replace(values, is.na(values), "NA")) else as.vector(values)
  encoded(if (is_text) "string-array" else "array", "0.2.0", values = values)
}

encode_column <- function(values) {
  if (!is.numeric(values) && !is.logical(values)) {
    levels <- if (is.factor(values)) setdiff(levels(values), NA) else sort_labels(unique(as.character(values)))
    labels <- factor(as.character(values), levels)
    codes <- replace(as.integer(labels) - 1L, is.na(labels), -1L)
    children <- list(codes = encode_array(codes), categories = encode_array(levels(labels)))
    return(encoded("categorical", "0.2.0", children = children, attributes = list(ordered = +is.ordered(values))))
  }
  if (is.double(values) || !anyNA(values)) {
    return(encode_array(values))
  }
  children <- list(values = encode_array(replace(values, is.na(values), FALSE)), mask = encode_array(is.na(values)))
  encoded(if (is.logical(values)) "nullable-boolean" else "nullable-integer", "0.1.0", children = children)
}
