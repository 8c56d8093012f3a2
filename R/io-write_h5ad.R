#' Save cells with their labels and scores as h5ad
#'
#' Writes an AnnData file for scanpy, a block at a time. `X` is a CSR matrix, in single precision if
#' that keeps every value exact, and else in double. `obs` has [cell_data()] and `add`, with labels as
#' categoricals, and `var` has [feature_data()].
#'
#' @param x A `cell_set`, or anything that [as_cell_set()] takes, so a matrix is genes × cells. A data
#'   frame is cells × markers of cytometry.
#' @param path The file.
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
  is_table <- is.data.frame(x)
  cells <- if (is_table) as_marker_set(x, assay, layer) else as_cell_set(x, assay = assay, layer = layer)
  obs <- columns_to_write(cells, add, columns, taken = if (is_table) rownames(cells))
  var <- if (is_table) channel_table(rownames(cells)) else Filter(is_plain_vector, feature_data(cells))
  root <- encoded("anndata", "0.1.0")
  root$children <- list(
    obs = encode_frame(obs, colnames(cells), ncol(cells)),
    var = encode_frame(var, marker_names(cells))
  )
  write <- function(partial) {
    call_on_cells(wrap__write_anndata, cells, private(cells)$columns, root, partial, threads = NULL, task = "Writing")
  }
  write_whole(path, overwrite, write, source_files(cells))
}

# A node in AnnData's layout. An attribute in I() is an array.
encoded <- function(type, version, ..., attributes = NULL) {
  list(attributes = c(list("encoding-type" = type, "encoding-version" = version), attributes), ...)
}

# Rows without an `index` are numbered from zero.
encode_frame <- function(columns, index, rows = length(index)) {
  names <- enc2utf8(as.character(names(columns)))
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
  values <- if (is_text) enc2utf8(replace(values, is.na(values), "NA")) else as.vector(values)
  encoded(if (is_text) "string-array" else "array", "0.2.0", values = values)
}

encode_column <- function(values) {
  if (!is.numeric(values) && !is.logical(values)) {
    labels <- if (is.factor(values)) factor(values, setdiff(levels(values), NA)) else factor(as.character(values))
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
