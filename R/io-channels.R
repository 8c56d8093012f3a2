# The channels of cytometry files: their names, their classes, and their alignment across files.

# Matches channels across `sets`, which are the data sets of FCS files. Returns a table of the `channels` that all
# of them have. Also returns `destinations`, which say for each set which row of that table each of its channels is.
align_channels <- function(sets, panel, name_by) {
  # A study's files nearly always name their channels alike, so each way of naming them is read once.
  namings <- lapply(sets, function(set) {
    types <- tolower(chartr("_", " ", set$keywords[sprintf("$P%dTYPE", seq_along(set$channels))]))
    notes <- set$keywords[startsWith(names(set$keywords), "CELLSHIFT_")]
    c(set[c("channels", "antigens")], list(types = types, notes = notes))
  })
  naming <- combine_codes(list(vapply(namings, rlang::hash, "")))
  tables <- lapply(namings[!duplicated(naming)], named_channels)
  rows <- if (!is.null(panel)) panel_rows(tables, panel)
  tables <- with_known_antigens(tables)
  disputed <- disputed_channels(tables)
  if (!is.null(panel)) {
    renamed <- tables[[1]]$channel_name[rows[[1]][!is.na(panel$antigen)]]
    if (name_by == "antigen" && any(renamed %in% names(disputed))) {
      refuse_disputed(disputed[names(disputed) %in% renamed])
    }
    tables <- Map(apply_panel, tables, rows, list(panel))
  } else if (name_by == "channel" && length(disputed) > 0) {
    tell("The files give {.val {names(disputed)}} different antigens, so {?it is/they are} no default marker{?s}.")
    tables[[1]]$marker_class[tables[[1]]$channel_name %in% names(disputed)] <- "none"
  }
  tables <- lapply(tables, function(table) replace(table, "marker_name", list(antigens_or_channels(table))))
  names <- channel_names(tables, name_by)
  # Names that differ between files only in case, or in a prefix such as "Comp-", take the first file's spelling.
  spellings <- unique(unlist(names))
  key <- function(names) tolower(without_compensation_mark(names))
  names <- lapply(names, function(own) {
    first <- spellings[match(key(own), key(spellings))]
    if (anyDuplicated(first)) own else first
  })
  kept <- Reduce(intersect, names)
  report_partial(names[naming], kept, names(sets), "channel")
  channels <- tables[[1]][match(kept, names[[1]]), ]
  rownames(channels) <- kept
  channels$labels <- if (!all(is.na(channels$labels))) channels$labels
  list(channels = channels, destinations = lapply(names, destination_of, kept)[naming])
}

# The table of one data set's channels. A channel that has no antigen gets NA as its `marker_name`.
named_channels <- function(set) {
  channels <- make.unique(set$channels, " #")
  table <- channel_table(channels, ifelse(nzchar(set$antigens), set$antigens, channels))
  # Time and the like keep their channel's name, whatever description they come with.
  is_timing <- is_housekeeping(channels) & table$marker_class %in% "none"
  table$marker_name[!nzchar(set$antigens) | is_timing] <- NA
  # FCS 3.2 states what each channel is. Beside unmixed markers, the raw detectors are only what those were made from.
  others <- c("time", "index", "classification", if ("unmixed fluorescence" %in% set$types) "raw fluorescence")
  table$marker_class[set$types %in% others] <- "none"
  # These keywords are written by write_fcs(), to mark the channels that it added and to list their labels.
  numbers <- seq_along(channels)
  table$marker_class[numbers %in% strsplit(set$notes["CELLSHIFT_NOT_MARKERS"], ",")[[1]]] <- "none"
  table$labels <- unname(set$notes[sprintf("CELLSHIFT_P%d_LABELS", numbers)])
  table
}

antigens_or_channels <- function(table) {
  ifelse(is.na(table$marker_name), table$channel_name, table$marker_name)
}

names_stains <- function(table) {
  any(!is_unnamed(table$marker_name) & is.na(table$marker_class) & !is_scatter(table$channel_name))
}

# Fills in missing antigens from the other files, where those agree. This is done for every channel of a file that
# names no antigens at all. In a file that names some, a channel without one was not stained, so only channels that
# need no stain, such as scatter, are filled in.
with_known_antigens <- function(tables) {
  pairs <- stats::na.omit(do.call(rbind, lapply(unname(tables), `[`, c("channel_name", "marker_name"))))
  pairs <- pairs[!duplicated(combine_codes(list(pairs$channel_name, tolower(pairs$marker_name)))), ]
  pairs <- pairs[!has_twin(pairs$channel_name), ]
  lapply(tables, function(table) {
    known <- pairs$marker_name[match(table$channel_name, pairs$channel_name)]
    is_filled <- is.na(table$marker_name) &
      !is.na(known) &
      !known %in% table$marker_name &
      (!names_stains(table) | is_scatter(table$channel_name) | is_unnamed(known) | is_housekeeping(known))
    if (any(is_filled)) {
      table$marker_name[is_filled] <- known[is_filled]
      table$marker_class[!is_marker_by_name(table$channel_name, antigens_or_channels(table))] <- "none"
    }
    table
  })
}

# Finds the channels that have different antigens in different files, and returns those antigens by channel. "CD8"
# and "CD8a" count as two spellings of the same antigen.
disputed_channels <- function(tables) {
  stained <- Filter(names_stains, tables)
  if (length(stained) < 2) {
    return(list())
  }
  all <- do.call(rbind, unname(stained))
  all <- all[!is_scatter(all$channel_name) & !is_housekeeping(all$channel_name), ]
  by_channel <- split(replace(all$marker_name, is_unnamed(all$marker_name), "no antigen"), all$channel_name)
  spelled <- function(own) unique(sub("([0-9])[ae]$", "\\1", gsub("[^a-z0-9]", "", tolower(bare_antigens(own)))))
  lapply(Filter(function(own) length(spelled(own)) > 1, by_channel), unique)
}

refuse_disputed <- function(disputed) {
  fail(
    "The files give {.val {names(disputed)}} different antigens, and {.arg panel} would merge them.",
    i = "{.val {names(disputed)[1]}} has {.val {disputed[[1]]}}.",
    i = "Take it out of the panel. If the stain was the same, set {.code name_by = \"channel\"}."
  )
}

channel_names <- function(tables, name_by) {
  repeated <- unlist(lapply(tables, function(table) table$marker_name[duplicated(table$marker_name)]))
  lapply(tables, function(table) {
    in_full <- sprintf("%s (%s)", table$marker_name, table$channel_name)
    by_antigen <- ifelse(table$marker_name %in% repeated, in_full, table$marker_name)
    make.unique(if (name_by == "channel") table$channel_name else by_antigen, " #")
  })
}
