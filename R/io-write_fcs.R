#' Save cells with their labels and scores as FCS
#'
#' Writes cells as FCS 3.1 files for FlowJo and other cytometry software. Labels and scores are written as extra
#' channels. The cells are written a block at a time, so they need not fit in memory.
#'
#' An FCS file can hold only numbers, so a column of labels is stored as 1, 2, 3 and so on, with 0 for a missing
#' label. The labels themselves are listed as a JSON array in the keyword `CELLSHIFT_Pn_LABELS`, where `n` is the
#' number of the channel. [read_fcs()] returns that list in [feature_data()], and does not use the extra channels as
#' markers by default.
#'
#' Intensities are written as [read_fcs()] gave them: scaled and perhaps compensated, but without the asinh
#' transformation. If they were read without compensation, their spillover matrix is written too. The date and times
#' of the run are kept when all the cells of a file share them. Each channel has the same range (`$PnR`) in all the
#' files of one call. Any cleaning, gating and alignment are described in the keywords `CELLSHIFT_CLEANED`,
#' `CELLSHIFT_GATED` and `CELLSHIFT_ALIGNED`.
#'
#' @param x The cells, in any form that [fit_classifier()] takes.
#' @param path The file to write, or the folder for the files if `by` is given.
#' @param add Extra columns to write, such as labels or scores: a named list or a data frame, with a value for each
#'   cell.
#' @param columns The names of the columns of [cell_data()] to write. `TRUE` writes all of them, and `NULL` none.
#' @param by A column name, or one value per cell. If it is given, one file is written for each of its values.
#' @param precision `"single"` keeps about seven digits, as instruments do. `"double"` keeps all the digits, but not
#'   every program can read it. The default is single precision, unless that would change a large whole number.
#' @param overwrite Whether to replace files that exist. A file that `x` reads from is never replaced.
#' @inheritParams scDist
#' @return The paths of the files, invisibly.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' model <- fit_classifier(cohort, labels = "cell_type")
#' path <- tempfile(fileext = ".fcs")
#' write_fcs(cohort, path, add = list(predicted = predict(model, cohort)))
#' rownames(read_fcs(path))
#' @export
write_fcs <- function(
  x,
  path,
  add = NULL,
  columns = TRUE,
  by = NULL,
  precision = c("single", "double"),
  overwrite = FALSE,
  assay = NULL,
  layer = NULL
) {
  check_path(path)
  is_precision_free <- identical(precision, c("single", "double"))
  double <- check_choice(precision, c("single", "double")) == "double"
  is_by_cell <- is_plain_table(x) && are_marker_names(rownames(x))
  cells <- if (is_by_cell) as_cell_set(x, assay = assay, layer = layer) else as_marker_set(x, assay, layer, list(by))
  added <- columns_to_write(cells, add, columns, taken = marker_names(cells))
  labels <- lapply(added, function(values) if (!is.numeric(values) && !is.logical(values)) as_labels(values))
  as_channel <- function(values, labels) {
    if (is.null(labels)) as.vector(values) + 0L else replace(as.integer(labels), is.na(labels), 0L)
  }
  added <- Map(as_channel, added, labels)
  keywords <- fcs_keywords(cells, lapply(labels, levels))

  members <- list(NULL)
  if (!is.null(by)) {
    groups <- cell_labels(cells, by, "by")
    if (anyNA(groups)) {
      fail("{sum(is.na(groups))} cell{?s} ha{?s/ve} no value of {.arg by}, and so no file to go to.")
    }
    members <- split(seq_along(groups), groups)
    if (!dir.exists(path) && dir.create(path, showWarnings = FALSE)) {
      folder <- path
      on.exit(if (length(dir(folder, all.files = TRUE, no.. = TRUE)) == 0) unlink(folder, recursive = TRUE))
    }
    path <- file.path(path, file_names(levels(groups), ".fcs"))
  }
  sizes <- part_sizes(cells)
  describe_file <- function(partial, kept) {
    stored <- describe_panel(cells, kept, NULL)$cells
    sources <- private(cells)$parts[if (is.null(stored)) TRUE else unique(block_of(stored, sizes))]
    own <- c(keywords, shared_keywords(sources, channel_names_of(cells)))
    own <- own[!is.na(own) & nzchar(trimws(own))]
    columns <- if (is.null(kept)) added else lapply(added, `[`, kept)
    list(path = partial, cells = stored, added = columns, keywords = names(own), values = as_utf8(unname(own)))
  }
  write <- function(partial) {
    files <- unname(Map(describe_file, partial, members))
    ranges <- c(channel_ranges(cells), rep(1, length(added)))
    attempt <- function(double) {
      call_on_cells(wrap__write_fcs, cells, files, ranges, double, threads = NULL, task = "Writing")
    }
    if (!attempt(double)) {
      if (!is_precision_free) {
        fail("Single precision would change whole numbers over 16,777,216.", i = "Set {.code precision = \"double\"}.")
      }
      tell("Wrote in double precision, since single would change whole numbers over 16,777,216.")
      attempt(TRUE)
    }
  }
  write_whole(path, overwrite, write, source_files(cells, x))
}

# The extra columns to write: the chosen `columns` of the cells' table, and then `add`. `taken` has the names that
# the markers already use.
columns_to_write <- function(cells, add, columns, taken = character()) {
  if (length(add) > 0 && !(is.list(add) && rlang::is_dictionaryish(add))) {
    fail("{.arg add} must be a list or data frame whose columns have distinct names, not {describe(add)}.")
  }
  if (any(names(add) %in% taken)) {
    fail("{.arg add} names {.val {intersect(names(add), taken)}}, which the data have as {?a marker/markers}.")
  }
  if (isTRUE(columns)) {
    columns <- setdiff(column_names(cells), c(taken, names(Filter(Negate(is_plain_vector), private(cells)$cell_data))))
  }
  own <- cell_data(cells, setdiff(columns %||% character(), names(add)))
  c(own, Map(function(values, name) unname(per_cell(cells, values, paste0("add$", name))), add, names(add)))
}

# Turns labels into file names that every system allows, and that cannot lead out of their folder.
file_names <- function(labels, extension) {
  names <- paste0(gsub("^[. ]|[[:cntrl:]/\\\\:*?\"<>|]", "_", labels), extension)
  clashing <- labels[has_twin(tolower(names))]
  if (length(clashing) > 0) {
    fail("{.val {clashing}} would be written to the same file.")
  }
  names
}
