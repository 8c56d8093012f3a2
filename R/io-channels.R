# The channels of cytometry files: their names, their classes, and their alignment across files.

read_panel <- function(panel) {
  table <- read_sheet(panel, "panel", numbers = FALSE)
  column <- function(...) {
    at <- sheet_column(table, c(...))
    if (is.na(at)) rep(NA_character_, nrow(table)) else as.character(table[[at]])
  }
  antigen <- column("antigen", "markername", "marker", "target", "desc")
  channel <- column("fcscolname", "channel", "channelname", "name", "parameter")
  channel <- ifelse(is.na(channel), antigen, channel)
  if (anyNA(channel)) {
    fail(c(
      "Each row of {.arg panel} must name a channel, in a column called {.val fcs_colname} or {.val channel}.",
      i = "Its columns are {.val {names(table)}}."
    ))
  }
  unheeded <- grep("^(cofactor|use|keep|include|ignore|exclude)", names(table), value = TRUE)
  if (length(unheeded) > 0) {
    caution(c(
      "The column{?s} {.val {unheeded}} of {.arg panel} ha{?s/ve} no effect.",
      i = "Give a channel the {.field marker_class} {.val none} to leave it out, and cofactors as {.arg cofactor}."
    ))
  }
  data.frame(channel, antigen, class = tolower(column("markerclass", "class")))
}

# The `channels` that all data sets have, and for each set the `destinations` of its own.
align_channels <- function(sets, panel, name_by) {
  tables <- lapply(sets, function(set) {
    table <- channel_table(make.unique(set$channels, " #"), set$antigens)
    table$marker_name[!nzchar(set$antigens) | !is.na(table$marker_class)] <- NA
    # What write_fcs() noted.
    numbers <- seq_along(set$channels)
    table$marker_class[numbers %in% strsplit(set$keywords["CELLSHIFT_NOT_MARKERS"], ",")[[1]]] <- "none"
    table$labels <- unname(set$keywords[sprintf("CELLSHIFT_P%d_LABELS", numbers)])
    table
  })
  warn_of_other_antigens(tables, if (name_by == "channel") TRUE else panel$channel[!is.na(panel$antigen)])
  if (!is.null(panel)) {
    tables <- with_panel(tables, panel)
  }
  tables <- with_known_antigens(tables)
  names <- channel_names(tables, name_by)
  # Files that differ only in letter case take the first one's spelling.
  spellings <- unique(unlist(names))
  names <- lapply(names, function(own) {
    first <- spellings[match(tolower(own), tolower(spellings))]
    if (anyDuplicated(first)) own else first
  })
  kept <- Reduce(intersect, names)
  report_partial(names, kept, names(sets), "channel")
  channels <- tables[[1]][match(kept, names[[1]]), ]
  rownames(channels) <- kept
  channels$labels <- if (!all(is.na(channels$labels))) channels$labels
  list(channels = channels, destinations = lapply(names, destination_of, kept))
}

# R's readers turn "CD3(110)Dd" into "CD3.110.Dd", and panels are often made from those.
loose_names <- function(names) {
  tolower(make.names(names))
}

with_panel <- function(tables, panel) {
  rows <- lapply(tables, function(table) {
    found <- rep(NA_integer_, nrow(panel))
    for (names in table[c("channel_name", "marker_name")]) {
      loose <- loose_names(names)
      loose[is.na(names) | loose %in% loose[duplicated(loose)]] <- NA
      found <- ifelse(
        is.na(found),
        match(panel$channel, replace(names, names %in% names[duplicated(names)], NA)),
        found
      )
      found <- ifelse(is.na(found), match(loose_names(panel$channel), loose), found)
    }
    found
  })
  gappy <- names(Filter(anyNA, rows))
  if (length(gappy) > 0) {
    lacking <- panel$channel[Reduce(`|`, lapply(rows, is.na))]
    near <- near_matches(lacking, tables[[gappy[1]]]$channel_name[-stats::na.omit(rows[[gappy[1]]])])
    fail(
      c(
        "{.arg panel} names {.val {lacking}}, which {?is/are} missing from {.file {gappy}}.",
        i = if (length(near) > 0) "Did you mean {.val {near}}?"
      ),
      "cellshift_missing_marker"
    )
  }
  apply_panel <- function(table, rows) {
    if (anyDuplicated(rows)) {
      fail("{.arg panel} has more than one row for {.val {table$channel_name[rows[anyDuplicated(rows)]]}}.")
    }
    table$marker_name[rows] <- ifelse(is.na(panel$antigen), table$marker_name[rows], panel$antigen)
    table$marker_class[rows] <- ifelse(is.na(panel$class), table$marker_class[rows], panel$class)
    table$marker_class[-rows] <- "none"
    table
  }
  Map(apply_panel, tables, rows)
}

# Each pair of a channel and its antigen that some file has.
antigen_pairs <- function(tables) {
  pairs <- lapply(c(channel = "channel_name", antigen = "marker_name"), function(name) {
    unlist(lapply(tables, `[[`, name), use.names = FALSE)
  })
  stats::na.omit(list2DF(pairs)[!duplicated(combine_codes(list(pairs$channel, tolower(pairs$antigen)))), ])
}

# `by_channel` are the channels that are aligned whatever their antigens, or TRUE for all.
warn_of_other_antigens <- function(tables, by_channel) {
  pairs <- antigen_pairs(tables)
  mixed <- unique(pairs$channel[duplicated(pairs$channel)])
  mixed <- mixed[isTRUE(by_channel) | loose_names(mixed) %in% loose_names(by_channel)]
  if (length(mixed) > 0) {
    caution(c(
      "The files give {.val {mixed}} different antigens, and are aligned by channel all the same.",
      i = "{.val {mixed[1]}} has {.val {pairs$antigen[pairs$channel == mixed[1]]}}."
    ))
  }
}

# A channel without an antigen takes the one that the other files agree on, or else its own name.
with_known_antigens <- function(tables) {
  pairs <- antigen_pairs(tables)
  pairs <- pairs[!pairs$channel %in% pairs$channel[duplicated(pairs$channel)], ]
  lapply(tables, function(table) {
    known <- pairs$antigen[match(table$channel_name, pairs$channel)]
    known <- ifelse(is.na(known) | known %in% table$marker_name, table$channel_name, known)
    table$marker_name <- ifelse(is.na(table$marker_name), known, table$marker_name)
    table
  })
}

channel_names <- function(tables, name_by) {
  repeated <- unlist(lapply(tables, function(table) table$marker_name[duplicated(table$marker_name)]))
  lapply(tables, function(table) {
    in_full <- sprintf("%s (%s)", table$marker_name, table$channel_name)
    by_antigen <- ifelse(table$marker_name %in% repeated, in_full, table$marker_name)
    make.unique(if (name_by == "channel") table$channel_name else by_antigen, " #")
  })
}
