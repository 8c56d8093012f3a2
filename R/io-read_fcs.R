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
#' A sheet is a data frame, or a CSV file with any common separator. Its column names are put in
#' lower case, and can be given to other functions in any case.
#'
#' * `sample_sheet` has one row for each file, in any order. Its column `file_name` names them, with
#'   or without the extension. `sample` or `sample_id` names the samples, and any other columns
#'   describe them.
#' * `panel` has a row for each channel to be used, named in `fcs_colname` or `channel`. `antigen`
#'   renames it, and `marker_class` puts it in a class such as `"type"` or `"state"`. The class
#'   `"none"` keeps it from being a default marker.
#'
#' @section Markers:
#' Wherever a function takes `markers` or `features`, give antigens, channels or a class. The default
#' is the panel's markers. Without a panel it is every channel but time, event length and the like.
#'
#' Files are aligned by name. A marker that some files lack is left out, with a warning. Where two
#' channels have one antigen, their names get the channel too, as in `"DNA (Ir191Di)"`.
#'
#' @param files FCS files, or folders whose `.fcs` and `.lmd` files are all read.
#' @param sample_sheet,panel See Sheets.
#' @param raw Whether to give the stored values. By default, logarithmic channels are made linear
#'   (`$PnE`), linear ones are divided by their gain (`$PnG`), and time is in seconds (`$TIMESTEP`).
#' @param compensate `TRUE` applies each file's own spillover matrix. Or give one for all files, with
#'   a row for each dye and a column for each detector, named by channel or antigen.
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
  compensate = FALSE,
  name_by = c("antigen", "channel"),
  dataset = NULL
) {
  name_by <- check_choice(name_by, c("antigen", "channel"))
  if (check_flag(raw) && !isFALSE(compensate)) {
    fail("Stored values cannot be compensated, so choose one of {.arg raw} and {.arg compensate}.")
  }
  paths <- fcs_paths(files)
  sets <- open_data_sets(paths, dataset)
  samples <- sample_table(names(sets), sample_sheet)
  names(sets) <- short_names(names(sets))
  report_event_counts(sets)
  if (!raw) {
    report_scaling(sets, may_compensate = missing(compensate))
  }

  aligned <- align_channels(sets, if (!is.null(panel)) read_panel(panel), name_by)
  fcs_part <- function(set, name, destination) {
    new_part(
      "fcs",
      file = set$file,
      base = set$base,
      genes = length(set$channels),
      cells = set$events,
      raw = raw,
      unmixing = unmixing(compensate, set, name, aligned$channels),
      destination = destination,
      keywords = set$keywords[intersect(c("$CYT", if (isFALSE(compensate)) spillover_keywords), names(set$keywords))]
    )
  }
  parts <- unname(Map(fcs_part, sets, names(sets), aligned$destinations))
  how <- if (raw) {
    "stored values of "
  } else if (!isFALSE(compensate)) {
    "compensated values of "
  }
  file_cell_set(parts, aligned$channels, paste0(how, describe_files(paths, "FCS files")), samples)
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

report_scaling <- function(sets, may_compensate) {
  doubtful <- names(Filter(function(set) set$has_logarithmic_floats, sets))
  if (length(doubtful) > 0) {
    caution(c(
      "{.file {doubtful}} state{?s/} a logarithmic scale for floating-point values, which FCS 3.1 forbids.",
      i = "They are read as linear, which is right for FlowJo's exports."
    ))
  }
  spills <- function(set) {
    spillover <- stated_spillover(set$keywords)
    !is.null(spillover) && any(spillover[row(spillover) != col(spillover)] != 0)
  }
  if (may_compensate && any(vapply(sets, spills, TRUE))) {
    tell("The values are not compensated. {.code compensate = TRUE} applies the spillover that the files state.")
  }
}
