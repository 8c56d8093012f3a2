#' Save cells with their labels and scores as h5ad
#'
#' Writes cells as an AnnData file for scanpy. They are written a block at a time, so they need not fit in memory.
#'
#' The matrix `X` is sparse by row (CSR). It is in single precision if that keeps every value exact, and otherwise
#' in double precision. `obs` has the columns of [cell_data()] and of `add`, with labels stored as categoricals.
#' `var` has the columns of [feature_data()].
#'
#' @param x A `cell_set`, or anything that [as_cell_set()] takes. A plain table or matrix is read as genes × cells,
#'   unless it looks like cytometry. It is read as cells × markers if it has columns of labels, columns that are
#'   named like antigens, or many unnamed rows under named columns.
#' @param path The file to write.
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
write_h5ad <- function(x, path, add = NULL, columns = TRUE, overwrite = FALSE, assay = NULL, layer = NULL) {
  check_path(path)
  cells <- cells_to_write(x, assay, layer)
  is_table <- identical(private(cells)$origin, "the table")
  obs <- columns_to_write(cells, add, columns, taken = if (is_table) rownames(cells))
  var <- if (is_table) table_channels(cells) else Filter(is_plain_vector, feature_data(cells))
  root <- encoded("anndata", "0.1.0")
  root$children <- list(
    obs = encode_frame(obs, colnames(cells), ncol(cells)),
    var = encode_frame(var, marker_names(cells))
  )
  if (length(steps_of(cells)) > 0) {
    steps <- encode_array(unname(steps_of(cells)))
    root$children$uns <- encoded("dict", "0.1.0", children = list(cellshift_steps = steps))
  }
  write <- function(partial) {
    call_on_cells(wrap__write_anndata, cells, private(cells)$columns, root, partial, threads = NULL, task = "Writing")
  }
  write_whole(path, overwrite, write, source_files(cells, x))
}

# A plain data frame or matrix is read as genes × cells, unless it looks like cytometry's cells × markers.
cells_to_write <- function(x, assay, layer) {
  if (!is_plain_table(x) || are_marker_names(rownames(x))) {
    return(as_cell_set(x, assay = assay, layer = layer))
  }
  has_labels <- is.data.frame(x) && !all(vapply(x, is.numeric, TRUE))
  names_rows <- if (is.data.frame(x)) .row_names_info(x) > 0 else !is.null(rownames(x))
  if (has_labels || are_marker_names(colnames(x)) || !names_rows && !is.null(colnames(x)) && nrow(x) > ncol(x)) {
    return(as_marker_set(x, assay, layer))
  }
  cells <- as_cell_set(x, assay = assay, layer = layer)
  if (ncol(x) <= 100 && nrow(x) > 10 * ncol(x) && !values_of(cells)$kind %in% c("counts", "normalised")) {
    fail(c(
      "The {nrow(x)} rows of {.arg x} could be genes or cells.",
      i = "Give {.code as_cell_set(x)} if they are genes, and {.code as_cell_set(t(x))} if they are cells."
    ))
  }
  cells
}

table_channels <- function(cells) {
  channels <- channel_table(rownames(cells))
  channels$marker_class[rownames(cells) %in% bookkeeping_columns(cells, list())] <- "none"
  channels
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
    fail(c(
      "An h5ad file cannot have a column called {.val {unfit}}.",
      i = "Rename it, or leave it out of {.arg columns}."
    ))
  }
  index <- if (is.null(index)) encoded("string-array", "0.2.0", numbering = rows) else encode_array(as.character(index))
  children <- c(
    list("_index" = index),
    stats::setNames(lapply(columns, encode_column), names)
  )
  encoded("dataframe", "0.2.0", children = children, attributes = list("_index" = "_index", "column-order" = I(names)))
}

encode_array <- function(values) {
  is_text <- is.character(values)
  values <- if (is_text) as_utf8(replace(values, is.na(values), "NA")) else as.vector(values)
  encoded(if (is_text) "string-array" else "array", "0.2.0", values = values)
}

encode_column <- function(values) {
  if (!is.numeric(values) && !is.logical(values)) {
    labels <- if (is.factor(values)) {
      factor(values, setdiff(levels(values), NA))
    } else {
      factor(as.character(values), sort_labels(unique(as.character(values))))
    }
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
