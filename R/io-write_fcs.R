#' Save cells with their labels and scores as FCS
#'
#' Writes FCS 3.1, a block at a time, for FlowJo and other cytometry software. Labels and scores
#' become further channels.
#'
#' FCS holds numbers only, so a column of labels is stored as 1, 2, 3 and so on, with 0 for a missing
#' label. The keyword `CELLSHIFT_Pn_LABELS` of channel `n` lists the labels as a JSON array.
#' [read_fcs()] gives that in [feature_data()], and does not take the further channels for markers.
#'
#' Intensities are written as [read_fcs()] gave them, scaled and perhaps compensated. If they were
#' not compensated, a spillover matrix that their files share is kept.
#'
#' @param x Cells in any form that [fit_classifier()] takes.
#' @param path The file, or with `by` the folder.
#' @param add A named list or data frame of further columns, with a value for each cell.
#' @param columns Which columns of [cell_data()] to write. `TRUE` is all of them, and `NULL` none.
#' @param by A column name, or one value per cell, to write a file for each of its labels.
#' @param precision `"single"` keeps seven digits, as instruments do. `"double"` keeps all, but not
#'   every program reads it.
#' @param overwrite Whether to replace files that exist. One that `x` reads is never replaced.
#' @inheritParams scDist
#' @return The paths written, invisibly.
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
  double <- check_choice(precision, c("single", "double")) == "double"
  cells <- as_marker_set(x, assay, layer, list(by))
  added <- columns_to_write(cells, add, columns, taken = marker_names(cells))
  labels <- lapply(added, function(values) if (!is.numeric(values) && !is.logical(values)) as_labels(values))
  as_channel <- function(values, labels) {
    if (is.null(labels)) values + 0L else replace(as.integer(labels), is.na(labels), 0L)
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
  write_one <- function(partial, kept) {
    contents <- list(
      path = partial,
      added = if (is.null(kept)) added else lapply(added, `[`, kept),
      keywords = names(keywords),
      values = enc2utf8(unname(keywords)),
      double = double
    )
    panel <- describe_panel(cells, kept, seq_len(nrow(cells)))
    call_on_cells(wrap__write_fcs, cells, panel, contents, threads = NULL, task = "Writing")
  }
  write_whole(path, overwrite, function(partial) Map(write_one, partial, members), source_files(cells))
}

# The chosen columns of the cells' table, and then `add`. `taken` are the names of other channels.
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

# Labels as names that every system allows, and that stay within their folder.
file_names <- function(labels, extension) {
  names <- paste0(gsub("^[. ]|[[:cntrl:]/\\\\:*?\"<>|]", "_", labels), extension)
  clashing <- labels[has_twin_in_any_case(names)]
  if (length(clashing) > 0) {
    fail("{.val {clashing}} would be written to the same file.")
  }
  names
}

# `labels` has an element for each added channel, which is NULL if it holds numbers.
fcs_keywords <- function(cells, labels) {
  own <- if (holds_intensities(cells)) {
    lapply(private(cells)$feature_data[c("channel_name", "marker_name")], as.character)
  } else {
    rep(list(marker_names(cells)), 2)
  }
  antigens <- c(own[[2]], names(labels))
  # The standard forbids a comma in a channel's name.
  channels <- make.unique(chartr(",", " ", c(own[[1]], names(labels))), " #")
  numbered <- function(values, pattern) stats::setNames(values, sprintf(pattern, seq_along(values)))
  known_labels <- (if (holds_intensities(cells)) private(cells)$feature_data[["labels"]]) %||% character(nrow(cells))
  as_json <- function(levels) if (is.null(levels)) "" else as.character(jsonlite::toJSON(levels))

  shared <- unique(lapply(private(cells)$parts, `[[`, "keywords"))
  shared <- if (length(shared) == 1) shared[[1]]
  spillover <- shared[intersect(spillover_keywords, names(shared))][1]
  mixed <- colnames(stated_spillover(shared)) %||% NA
  keywords <- c(
    numbered(channels, "$P%dN"),
    numbered(antigens, "$P%dS"),
    numbered(c(as.character(known_labels), vapply(labels, as_json, "")), "CELLSHIFT_P%d_LABELS"),
    CELLSHIFT_NOT_MARKERS = paste(which(!c(is_default_marker(cells), logical(length(labels)))), collapse = ","),
    "$CYT" = unname(shared["$CYT"]),
    "$SPILLOVER" = if (all(mixed %in% channels)) unname(spillover),
    "$TIMESTEP" = if ("time" %in% tolower(channels)) "1",
    "$ORIGINALITY" = "DataModified"
  )
  keywords[!is.na(keywords) & nzchar(trimws(keywords))]
}
