# A cell_set is a view of one or more matrices, laid side by side. `$` and `[[` give the user's columns and markers,
# so the object's own fields are reached through private(). They are:
#   parts                the blocks of cells: see cells-parts.R
#   columns              the positions of the set's cells among those of all the parts
#   features             the number of features, with their `feature_names` and perhaps their `feature_data`
#   cell_names           the names of the cells, or NULL
#   cell_data            the table of cells
#   identities           a Seurat object's active identities
#   origin               where the values come from, in words
#   values               what kind of values they are: see cells-kinds.R
#   samples              for files, a `table` with a row for each file, their `sizes` in cells, and the names of any
#                        columns of that table that the user has `replaced`
#   given_order          how the user's metadata was reordered to match the cells, if it was
#   by_position          whether the features came without names
#   steps                a sentence for each of cleaning, gating and alignment that was done: see cells-steps.R
#   cleaning, gating, alignment  what those steps found. The `codes` of `gating` have an entry for each cell
#   compensated_unasked  whether read_fcs() compensated the values under `compensate = "auto"`
new_cell_set <- function(parts, features, feature_names = NULL, cell_names = NULL, cell_data = NULL, origin = "", ...) {
  columns <- seq_len(sum(vapply(parts, `[[`, 0L, "cells")))
  if (features == 0 || length(columns) == 0) {
    fail("The data have {features} feature{?s} and {length(columns)} cell{?s}.")
  }
  cell_data <- cell_data %||% list2DF(nrow = length(columns))
  fields <- mget(c("parts", "features", "feature_names", "columns", "cell_names", "cell_data", "origin"))
  structure(replace(fields, ...names(), list(...)), class = "cell_set")
}

private <- function(cells) {
  fields <- unclass(cells)
  if (is.null(fields$parts[[1]]$kind)) unclass(upgraded(cells)) else fields
}

`private<-` <- function(cells, value) {
  structure(value, class = "cell_set")
}

matrix_cell_set <- function(x, cell_data = NULL, origin = "the matrix", names = dimnames(x), ...) {
  part <- matrix_part(x)
  new_cell_set(list(part), nrow(part$matrix), names[[1]], names[[2]], cell_data, origin, ...)
}

#' The table of cells, and other parts of a `cell_set`
#'
#' `cell_data()` gives the table that describes the cells, and `feature_data()` the one that describes the genes or
#' markers. `x$name` reads or sets one column of the cells' table. A column of a sample sheet can be named in any
#' case, so setting `x$Group` replaces the sheet's `group`.
#'
#' A `cell_set` also behaves as a matrix of features × cells, with methods for `dim()`, `dimnames()`, `[` and
#' `as.matrix()`. Taking a subset copies no expression values, and reads no file. `rownames<-` renames the features,
#' and `colnames<-` the cells.
#'
#' @param x A `cell_set`. `cell_data()` and `feature_data()` also take anything that [as_cell_set()] takes.
#' @param columns The names of the columns to return. The default is all of them.
#' @param name A column of the cells' table, as in `x$condition`. It can also be a marker or a gene, whose values
#'   are then returned, or a gate: see [subset.cell_set()] and [gate_cells()].
#' @param value For `cell_data<-`, a data frame with a row for each cell. For `$<-`, a value for each cell.
#' @param i,j The features and the cells to keep, as names, positions or logical values.
#' @param ... Not used.
#' @param drop Not used: the result is always a `cell_set`.
#' @return `cell_data()` gives a data frame with a row for each cell, and `feature_data()` gives one with a row for
#' each feature.
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' cells <- as_cell_set(sim$Y, sim$meta.data)
#' head(cell_data(cells))
#' as.matrix(cells[1:3, 1:4])
#' @export
cell_data <- function(x, columns = NULL) {
  cells <- as_cell_set(x)
  if (is.null(columns) && is.null(private(cells)$samples)) {
    return(private(cells)$cell_data)
  }
  if (!is.null(columns) && !is.character(columns)) {
    fail("{.arg columns} must be names, not {describe(columns)}.")
  }
  columns <- rlang::set_names(columns %||% column_names(cells))
  table <- list2DF(lapply(columns, cell_column, cells = cells, argument = "columns"), ncol(cells))
  structure(table, row.names = .row_names_info(private(cells)$cell_data, 0L))
}

#' @rdname cell_data
#' @export
`cell_data<-` <- function(x, value) {
  if (!inherits(x, "cell_set")) {
    fail("{.arg x} must be a cell_set, not {describe(x)}.")
  }
  x <- with_cell_data(x, value)
  private(x)$given_order <- NULL
  x
}

#' @rdname cell_data
#' @export
feature_data <- function(x) {
  cells <- as_cell_set(x)
  private(cells)$feature_data %||% data.frame(row.names = make.unique(marker_names(cells)))
}

#' @rdname cell_data
#' @export
`[.cell_set` <- function(x, i, j, ..., drop = FALSE) {
  if (!missing(i)) {
    i <- if (is.character(i)) feature_aliases(x, i) else i
    kept <- resolve_index(i, nrow(x), rownames(x), "feature")
    if (anyDuplicated(kept)) {
      fail("A feature can be kept only once, but number {kept[anyDuplicated(kept)]} is repeated.")
    }
    private(x)$parts <- lapply(private(x)$parts, function(part) {
      part$destination <- match(part$destination %||% seq_len(nrow(x)), kept)
      part
    })
    private(x)$features <- length(kept)
    private(x)$values$cofactor <- private(x)$values$cofactor[kept]
    private(x)$feature_names <- rownames(x)[kept]
    private(x)$feature_data <- private(x)$feature_data[kept, , drop = FALSE]
  }
  if (!missing(j)) {
    kept <- resolve_index(j, ncol(x), colnames(x), "cell")
    private(x)$columns <- private(x)$columns[kept]
    private(x)$cell_data <- table_rows(private(x)$cell_data, kept, is_of_files = !is.null(private(x)$samples))
    private(x)$gating$codes <- private(x)$gating$codes[kept]
    private(x)[c("cell_names", "identities")] <- list(private(x)$cell_names[kept], private(x)$identities[kept])
  }
  x
}

# The events of files have no names, and row names would take more memory than their columns.
table_rows <- function(table, kept, is_of_files) {
  is_bare <- .row_names_info(table) <= 0 && (length(table) == 0 || is_of_files)
  if (is_bare) list2DF(lapply(table, `[`, kept), length(kept)) else table[kept, , drop = FALSE]
}

#' @rdname cell_data
#' @export
`$.cell_set` <- function(x, name) {
  if (has_column(x, name)) {
    cell_column(x, name, "name")
  } else if (name %in% gate_paths(x)) {
    gate_column(x, name)
  } else {
    feature_column(x, name) %||% gate_column(x, name)
  }
}

#' @export
`[[.cell_set` <- function(x, i, ...) {
  if (is.character(i)) `$.cell_set`(x, i) else NextMethod()
}

#' @export
`[[<-.cell_set` <- function(x, i, ..., value) {
  if (!rlang::is_string(i)) {
    fail("Name the column to set, as in {.code cells[[\"batch\"]] <- values}.")
  }
  `$<-.cell_set`(x, i, value)
}

#' @exportS3Method utils::.DollarNames
.DollarNames.cell_set <- function(x, pattern = "") {
  grep(pattern, column_names(x), value = TRUE)
}

#' @rdname cell_data
#' @export
`$<-.cell_set` <- function(x, name, value) {
  if (!is.null(value)) {
    value <- unname(per_cell(x, if (length(value) == 1) rep(value, ncol(x)) else value, name))
  }
  # A sheet's column may be named in any case, also after it has been replaced by one with a value for each cell.
  of_sheet <- c(names(private(x)$samples$table), private(x)$samples$replaced)
  if (has_column(x, name) && as_column_name(name, column_names(x)) %in% of_sheet) {
    name <- as_column_name(name, column_names(x))
    private(x)$samples$table[[name]] <- NULL
    private(x)$samples$replaced <- union(private(x)$samples$replaced, name)
  }
  private(x)$cell_data[[name]] <- value
  x
}

resolve_index <- function(index, count, names, what) {
  if (is.factor(index)) {
    index <- as.character(index)
  }
  if (!is.atomic(index) || is.numeric(index) && isTRUE(any(index < 0)) && !isTRUE(all(index <= 0))) {
    fail("Choose {what}s by names, logical values, or positions of one sign.")
  }
  if (is.logical(index) && !length(index) %in% c(1, count)) {
    fail("There are {count} {what}s, but {length(index)} logical value{?s} to choose them.")
  }
  positions <- if (is.character(index)) match(index, names) else seq_len(count)[index]
  if (anyNA(positions)) {
    index <- if (is.character(index)) index[is.na(positions)] else setdiff(index, seq_len(count))
    fail("Among the {count} {what}s there is no {.val {utils::head(index)}}.")
  }
  positions
}

#' @export
dim.cell_set <- function(x) {
  c(private(x)$features, length(private(x)$columns))
}

#' @export
dimnames.cell_set <- function(x) {
  list(private(x)$feature_names, private(x)$cell_names)
}

#' @export
`dimnames<-.cell_set` <- function(x, value) {
  value <- lapply(value %||% list(NULL, NULL), function(names) if (!is.null(names)) as.character(names))
  if (length(value) != 2 || !all(lengths(value) == dim(x) | lengths(value) == 0)) {
    fail("There are {nrow(x)} feature{?s} and {ncol(x)} cell{?s}, but {lengths(value)} names for them.")
  }
  if (!identical(value[[1]], rownames(x)) && !is.null(private(x)$feature_data)) {
    rownames(private(x)$feature_data) <- if (!is.null(value[[1]])) make.unique(value[[1]])
  }
  if (!identical(value[[2]], colnames(x)) && .row_names_info(private(x)$cell_data) > 0) {
    rownames(private(x)$cell_data) <- if (!is.null(value[[2]])) make.unique(value[[2]])
  }
  private(x)[c("feature_names", "cell_names")] <- value
  x
}

#' @rdname cell_data
#' @export
as.matrix.cell_set <- function(x, ...) {
  form_matrix(x, list(method = "none"), threads = NULL)
}

form_matrix <- function(cells, recipe, threads) {
  rows <- recipe$features %||% seq_len(nrow(cells))
  require_room(length(rows), ncol(cells))
  formed <- matrix(0, length(rows), ncol(cells), dimnames = list(rownames(cells)[rows], colnames(cells)))
  columns <- private(cells)$columns
  call_on_cells(wrap__fill_matrix, cells, columns, recipe, formed, threads = threads, task = "Forming the matrix")
  formed
}

#' @export
print.cell_set <- function(x, ...) {
  cat(sprintf("A cell_set of %d features and %d cells, from %s\n", nrow(x), ncol(x), private(x)$origin))
  values <- private(x)$values
  is_marker <- if (holds_intensities(x)) is_default_marker(x)
  scale <- if (!is.null(values$cofactor)) describe_cofactor(values$cofactor[is_marker], values$reason)
  markers <- if (is.null(is_marker)) {
    list("Not genes" = utils::head(rownames(x)[!is_gene(x)], 20))
  } else {
    class <- as.character(private(x)$feature_data$marker_class)
    heading <- ifelse(is_marker, ifelse(is.na(class), "Markers", sprintf("Markers (%s)", class)), "Others")
    split(marker_names(x), heading)
  }
  kind <- list(Values = c(if (!is.null(values)) describe_kind(values), scale))
  columns <- list(Gates = private(x)$gating$names, "Cell data" = column_names(x))
  listed <- Filter(length, c(kind, steps_of(x), markers, columns))
  writeLines(strwrap(sprintf("%s: %s", names(listed), vapply(listed, toString, "")), exdent = 2))
  invisible(x)
}
