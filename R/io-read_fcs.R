#' Open FCS files
#'
#' Opens a set of flow or mass cytometry files as one `cell_set`. The events stay on disk, and the functions of this
#' package read what they need a block at a time, so the files need not fit in memory.
#'
#' @section Files:
#' The files must be FCS 2.0 to 3.2 in list mode. Their values may be integers of any whole number of bytes, floats
#' or doubles. If a file changes or is removed after this call, there is an error when it is next read.
#'
#' @section Sheets:
#' Two optional tables describe the study. Each may be a data frame, an Excel file, or a CSV file with any common
#' separator and encoding. Their column names are put in lower case, but you can write them in any case when you
#' name them to other functions.
#'
#' * `sample_sheet` has one row for each file to read, in any order. The column `file_name` names the files, with or
#'   without their extension. The column `sample` or `sample_id` names the samples. Any other columns describe the
#'   samples, such as their condition or donor.
#' * `panel` has one row for each channel to use, which it names in the column `fcs_colname` or `channel`. Its other
#'   columns are optional. `antigen` renames the channel, and `cofactor` sets its transformation. `marker_class` or
#'   `type` puts it in a class, such as `"type"` or `"state"`. A channel is not used by default if its class is
#'   `"none"`, or if it has `FALSE` in a column called `use`.
#'
#' @section Markers:
#' Wherever a function takes `markers` or `features`, you can give antigens, channels or a class of the panel.
#' Metals and dyes in a name are ignored, so `"CD3"` also finds `"170Er_CD3"` and `"CD3 FITC"`.
#'
#' By default, functions use the markers of the panel. Without a panel, they use every channel except time,
#' barcodes, DNA, beads, viability, columns that software added, and channels that have no antigen. The printout lists
#' them. Time is in seconds, and is never transformed.
#'
#' The channels of different files are matched by name. A marker that some files lack, or left unstained, is left
#' out with a warning. If two channels have the same antigen, the channel is added to each name, as in
#' `"DNA (Ir191Di)"`.
#'
#' @section Scale:
#' Analyses transform each marker by `asinh(x / cofactor)`. The cofactors are chosen when the files are opened, and
#' subsets and models keep them. The cofactor is 5 for ion counts and for data from logarithmic amplifiers. For
#' other fluorescence it is the width of the marker's noise around zero, and for scatter it is about half the
#' median. A marker that was already transformed is left as it is.
#'
#' @param files The paths of FCS files, or of folders. All the `.fcs` and `.lmd` files in a folder are read.
#' @param sample_sheet,panel Tables that describe the samples and the channels: see Sheets.
#' @param raw Whether to give the values exactly as they are stored. By default, logarithmic channels are made
#'   linear (`$PnE`), linear channels are divided by their gain (`$PnG`), and time is converted to seconds
#'   (`$TIMESTEP`).
#' @param compensate Whether to correct for spillover between detectors. `"auto"` applies the spillover matrix that
#'   an instrument's file states. A file that software rewrote states it whether or not it was applied, so unless the
#'   channel names or the stored numbers prove which, you are asked. `TRUE` applies it to all but channels with names
#'   such as `Comp-PE-A`, and `FALSE` never applies it. You can also give one matrix or data frame for all the files,
#'   with a row for each dye and a column for each detector, named by channel or antigen.
#' @param name_by Whether to name each marker by its `"antigen"`, where it has one, or by its `"channel"`.
#' @param dataset Which data sets to read from a file that holds several: their numbers, or `"all"`. The default is
#'   the first. When several are read, each becomes a sample, with a name such as `"plate#2"`.
#' @return A `cell_set` of channels × cells. Its [cell_data()] has `sample`, `file_name` and the columns of the
#' sample sheet. Its [feature_data()] has `channel_name`, `marker_name` and `marker_class`.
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
  report_oddities(sets, raw)

  aligned <- align_channels(sets, if (!is.null(panel)) read_panel(panel), name_by)
  unmixings <- choose_unmixings(if (raw) FALSE else compensate, sets, aligned$channels)
  parts <- unname(Map(fcs_part, sets, raw, unmixings, aligned$destinations, raw || isFALSE(compensate)))
  origin <- paste0(if (raw) "stored values of ", origin)
  cytometry_cell_set(parts, aligned$channels, origin, samples, unmixings, compensate)
}

# Joins the parts of some data sets, and records how they were compensated and any cofactors that a panel gave.
cytometry_cell_set <- function(parts, channels, origin, samples, unmixings, compensate) {
  is_compensated <- any(lengths(unmixings) > 0)
  origin <- paste0(if (is_compensated) "compensated values of ", origin)
  cells <- with_values(file_cell_set(parts, channels[names(channels) != "cofactor"], origin, samples))
  private(cells)$compensated_unasked <- is_compensated && identical(compensate, "auto")
  with_stated_cofactors(cells, channels$cofactor, "the panel")
}

# Makes the part of a cell_set that reads one data set. `is_untouched` means that the user turned compensation off,
# so the spillover that the file states is kept for write_fcs().
fcs_part <- function(set, raw = FALSE, unmixing = NULL, destination = NULL, is_untouched = FALSE) {
  kept <- c(run_keywords, if (raw) "$TIMESTEP", if (is_untouched) spillover_keywords)
  spillover <- if (is_untouched && !is_marked_compensated(set)) stated_spillover(set$keywords)
  is_uncompensated <- mixes_channels(spillover) &&
    (!is_rewritten(set$keywords) || isTRUE(shows_spillover(set, spillover, NULL)))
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
    keywords = set$keywords[intersect(kept, names(set$keywords))]
  )
}

# These keywords say when and on which instrument a sample was measured. write_fcs() passes them on.
run_keywords <- c("$CYT", "$CYTSN", "$DATE", "$BTIM", "$ETIM")

# Up to the first 2,000 events of a data set, as a cells × channels matrix without compensation.
first_events <- function(set) {
  part <- replace(fcs_part(set), "cells", as.integer(min(set$events, 2000)))
  t(as.matrix(new_cell_set(list(part), part$genes)))
}

fcs_name <- "\\.(fcs|lmd)$"

fcs_paths <- function(files) {
  expand <- function(path) {
    found <- if (dir.exists(path)) files_in(path, fcs_name) else path
    deeper <- unique(dirname(setdiff(files_in(path, fcs_name, recursive = TRUE), found)))
    if (length(found) == 0) {
      fail(
        "The folder {.file {path}} has no .fcs or .lmd file.",
        i = if (length(deeper) > 0) "Name the folders in it that have: {.file {deeper}}."
      )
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

# `base` is the place in the file at which the data set begins.
open_data_set <- function(file, base) {
  set <- c(call_rust(wrap__open_fcs, file, base), list(file = file, base = base))
  replace(set, "keywords", list(stats::setNames(set$values, set$keywords)))
}

# Reads the keywords of the chosen data sets. Each is named by its path, with "#" and its number added if several
# are read from one file.
open_data_sets <- function(paths, dataset) {
  numbers <- if (!identical(dataset, "all")) {
    unique(vapply(if (length(dataset) > 0) dataset else 1, check_count, 0L, 1, "dataset"))
  }
  of_file <- function(path) {
    sets <- list()
    file <- stamp_file(path)
    base <- 0
    while (!is.na(base) && length(sets) < (if (is.null(numbers)) Inf else max(numbers))) {
      sets <- c(sets, list(open_data_set(file, base)))
      base <- sets[[length(sets)]]$next_base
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

report_oddities <- function(sets, raw) {
  empty <- names(Filter(function(set) set$events == 0, sets))
  if (length(empty) == length(sets)) {
    fail("There are no events in {.file {empty}}.")
  }
  if (length(empty) > 0) {
    caution("There are no events in {.file {empty}}.", class = "cellshift_empty_file")
  }
  roomy <- names(Filter(function(set) set$uncounted > 0, sets))
  if (length(roomy) > 0) {
    caution("{.file {roomy}} ha{?s/ve} room for more events than {.code $TOT} counts. Only those counted are read.")
  }
  doubtful <- names(Filter(function(set) set$has_logarithmic_floats && !raw, sets))
  if (length(doubtful) > 0) {
    caution(
      "{.file {doubtful}} state{?s/} a logarithmic scale for floating-point values, which FCS 3.1 forbids.",
      i = "They are read as linear, which is right for FlowJo's exports."
    )
  }
}
