#' Open FCS files
#'
#' Reads the files' keywords, and leaves their events on disk. Every function then reads what it
#' needs, a block at a time.
#'
#' @section Files:
#' FCS 2.0 to 3.2 in list mode, with integers of any whole number of bytes, floats or doubles.
#' A file that changes or vanishes after this call gives an error when it is next read.
#'
#' @section Sheets:
#' A sheet is a data frame, an Excel file, or a CSV file with any common separator and encoding. Its
#' column names are put in lower case, and can be given to other functions in any case.
#'
#' * `sample_sheet` has one row for each file to read, in any order. Its column `file_name` names them,
#'   with or without the extension. `sample` or `sample_id` names the samples, and any other columns
#'   describe them.
#' * `panel` has a row for each channel to be used, named in `fcs_colname` or `channel`. `antigen`
#'   renames it, `cofactor` sets its scale, and `marker_class` or `type` puts it in a class such as
#'   `"type"` or `"state"`. The class `"none"`, or `FALSE` under `use`, keeps it from being a default
#'   marker.
#'
#' @section Markers:
#' Wherever a function takes `markers` or `features`, give antigens, channels or a class. `"CD3"` also
#' finds `"170Er_CD3"` and `"CD3 FITC"`. The default is the panel's markers. Without a panel it leaves
#' out time, barcodes, DNA, beads, viability, event numbers, embeddings, and channels with no antigen.
#'
#' Files are aligned by name. A marker that some files lack or left unstained is left out, with a
#' warning. Where two channels have one antigen, their names get the channel too, as in
#' `"DNA (Ir191Di)"`.
#'
#' @section Scale:
#' Each marker gets a cofactor for `asinh(x / cofactor)` here, which subsets and models keep. It is 5
#' for ion counts and logarithmic amplifiers, and else the width of the marker's noise around zero. A
#' marker that was transformed already is left as it is.
#'
#' @param files FCS files, or folders whose `.fcs` and `.lmd` files are all read.
#' @param sample_sheet,panel See Sheets.
#' @param raw Whether to give the stored values. By default, logarithmic channels are made linear
#'   (`$PnE`), linear ones are divided by their gain (`$PnG`), and time is in seconds (`$TIMESTEP`).
#' @param compensate `"auto"` applies the spillover that a file states, unless its channels' names or
#'   its values show that this was done. `TRUE` goes by the names alone, and `FALSE` applies none. Or
#'   give a matrix for all files, with a row for each dye and a column for each detector, named by
#'   channel or antigen.
#' @param name_by `"antigen"`, where a channel has one, or `"channel"`.
#' @param dataset Which data sets to read from each file: numbers, or `"all"`. The default is the
#'   first. With several, each is a sample, named as in `"plate#2"`.
#' @return A `cell_set` of channels × cells. [cell_data()] has `sample`, `file_name` and the sample
#'   sheet's columns. [feature_data()] has `channel_name`, `marker_name` and `marker_class`.
#' @seealso [write_fcs()], [as_cell_set()]
#' @examples
#' folder <- tempfile()
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' write_fcs(cohort, folder, by = "sample", columns = NULL)
#' sheet <- unique(cohort[c("sample", "group")])
#'
#' cells <- read_fcs(folder, sheet)
#' cells
#' individuality(cells, samples = "sample")
#' @export
read_fcs <- function(
  files,
  sample_sheet = NULL,
  panel = NULL,
  raw = FALSE,
  compensate = "auto",
  name_by = c("antigen", "channel"),
  dataset = NULL
) {
  name_by <- check_choice(name_by, c("antigen", "channel"))
  if (check_flag(raw) && !isFALSE(compensate) && !identical(compensate, "auto")) {
    fail("Stored values cannot be compensated, so choose one of {.arg raw} and {.arg compensate}.")
  }
  paths <- fcs_paths(files)
  sheet <- if (!is.null(sample_sheet)) read_sheet(sample_sheet, "sample_sheet")
  # A file that the sheet does not list is not opened, unless the sheet lists data sets within files.
  is_by_set <- identical(dataset, "all") || length(dataset) > 1
  sets <- open_data_sets(if (is_by_set) paths else paths[are_listed(paths, sheet)], dataset)
  if (is_by_set) {
    sets <- sets[are_listed(names(sets), sheet)]
  }
  origin <- describe_files(unique(vapply(sets, function(set) set$file$path, "")), "FCS files")
  samples <- sample_table(names(sets), sheet)
  names(sets) <- short_names(names(sets))
  report_event_counts(sets)
  if (!raw) {
    report_scaling(sets)
  }

  aligned <- align_channels(sets, if (!is.null(panel)) read_panel(panel), name_by)
  unmixings <- choose_unmixings(if (raw) FALSE else compensate, sets, aligned$channels, function(at) {
    first_events(sets[[at]])
  })
  is_compensated <- any(lengths(unmixings) > 0)
  parts <- unname(Map(fcs_part, sets, raw, unmixings, aligned$destinations, raw || isFALSE(compensate)))
  origin <- paste0(if (raw) "stored values of ", if (is_compensated) "compensated values of ", origin)
  stated <- aligned$channels$cofactor
  aligned$channels$cofactor <- NULL
  cells <- with_values(file_cell_set(parts, aligned$channels, origin, samples))
  private(cells)$compensated_unasked <- is_compensated && identical(compensate, "auto")
  if (!all(is.na(stated))) {
    private(cells)$values$cofactor <- ifelse(is.na(stated), private(cells)$values$cofactor, stated)
    private(cells)$values$reason <- "from the panel"
  }
  cells
}

# `is_untouched` says that compensation was not considered, so the stated spillover still applies.
fcs_part <- function(set, raw = FALSE, unmixing = NULL, destination = NULL, is_untouched = FALSE) {
  kept <- c(run_keywords, if (raw) "$TIMESTEP", if (is_untouched) spillover_keywords)
  is_uncompensated <- is_untouched && !is_marked_compensated(set) && mixes_channels(stated_spillover(set$keywords))
  new_part(
    "fcs",
    file = set$file,
    base = set$base,
    genes = length(set$channels),
    cells = set$events,
    raw = raw,
    unmixing = unmixing,
    destination = destination,
    ranges = if (raw) set$stored_ranges else set$scaled_ranges,
    is_uncompensated = is_uncompensated,
    is_original = !is_rewritten(set$keywords),
    keywords = set$keywords[intersect(kept, names(set$keywords))]
  )
}

# They say when and on what a sample was measured, and write_fcs() passes them on.
run_keywords <- c("$CYT", "$CYTSN", "$DATE", "$BTIM", "$ETIM")

# Cells × channels, without compensation.
first_events <- function(set) {
  channels <- length(set$channels)
  if (set$events == 0) {
    return(matrix(0, 0, channels))
  }
  count <- as.integer(min(set$events, 2000))
  cells <- new_cell_set(list(replace(fcs_part(set), "cells", count)), channels, NULL, seq_len(count), NULL, NULL, "")
  t(as.matrix(cells))
}

fcs_name <- "\\.(fcs|lmd)$"

fcs_paths <- function(files) {
  expand <- function(path) {
    found <- if (dir.exists(path)) files_in(path, fcs_name) else path
    deeper <- unique(dirname(setdiff(files_in(path, fcs_name, recursive = TRUE), found)))
    if (length(found) == 0) {
      fail(c(
        "The folder {.file {path}} has no .fcs or .lmd file.",
        i = if (length(deeper) > 0) "Name the folders in it that have: {.file {deeper}}."
      ))
    }
    if (length(deeper) > 0) {
      tell("Did not read the files in {.file {deeper}}. Name the folders to include them.")
    }
    found
  }
  paths <- unlist(lapply(existing_paths(files, "files"), expand))
  refuse_repeated(paths)
  paths
}

# Named by path, and by number too where a file gives several.
open_data_sets <- function(paths, dataset) {
  numbers <- if (!identical(dataset, "all")) unique(vapply(dataset %||% 1, check_count, 0L, 1, "dataset"))
  of_file <- function(path) {
    sets <- list()
    file <- stamp_file(path)
    base <- 0
    while (!is.na(base) && length(sets) < (if (is.null(numbers)) Inf else max(numbers))) {
      set <- c(call_rust(wrap__open_fcs, file, base), list(file = file, base = base))
      set$keywords <- stats::setNames(set$values, set$keywords)
      sets <- c(sets, list(set))
      base <- set$next_base
    }
    if (any(numbers > length(sets))) {
      fail("{.file {path}} has {length(sets)} data set{?s}, so there is no number {max(numbers)}.")
    }
    chosen <- numbers %||% seq_along(sets)
    stats::setNames(sets[chosen], if (length(chosen) > 1) paste0(path, "#", chosen) else path)
  }
  sets <- unlist(lapply(paths, of_file), recursive = FALSE)
  longer <- basename(names(Filter(function(set) !is.na(set$next_base), sets)))
  if (is.null(dataset) && length(longer) > 0) {
    tell("Read the first data set of {.file {longer}}. {.arg dataset} chooses others.")
  }
  sets
}

report_event_counts <- function(sets) {
  empty <- names(Filter(function(set) set$events == 0, sets))
  if (length(empty) == length(sets)) {
    fail("There are no events in {.file {empty}}.")
  }
  if (length(empty) > 0) {
    caution("There are no events in {.file {empty}}.", "cellshift_empty_file")
  }
  roomy <- names(Filter(function(set) set$uncounted > 0, sets))
  if (length(roomy) > 0) {
    caution("{.file {roomy}} ha{?s/ve} room for more events than {.code $TOT} counts. Only those counted are read.")
  }
}

report_scaling <- function(sets) {
  doubtful <- names(Filter(function(set) set$has_logarithmic_floats, sets))
  if (length(doubtful) > 0) {
    caution(c(
      "{.file {doubtful}} state{?s/} a logarithmic scale for floating-point values, which FCS 3.1 forbids.",
      i = "They are read as linear, which is right for FlowJo's exports."
    ))
  }
}
