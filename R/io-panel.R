# A panel: the sheet that names a study's channels, and says how to use them.

# Returns a row for each `channel` of the panel, with its `antigen`, `class`, `cofactor` and `is_used`. Each of
# those is NA where the panel does not say.
read_panel <- function(panel) {
  table <- read_sheet(panel, "panel")
  column <- function(...) {
    at <- sheet_column(table, c(...))
    if (is.na(at)) rep(NA_character_, nrow(table)) else as.character(table[[at]])
  }
  antigen <- column("antigen", "markername", "marker", "target", "desc")
  channel <- column("fcscolname", "channel", "channelname", "name", "parameter")
  channel <- ifelse(is.na(channel), antigen, channel)
  if (anyNA(channel)) {
    fail(
      "Each row of {.arg panel} must name a channel, in a column called {.val fcs_colname} or {.val channel}.",
      i = "Its columns are {.val {names(table)}}.",
      i = if (rlang::is_string(panel) && all(is.na(channel))) even_rows_advice
    )
  }
  flags <- function(...) if (!is.na(sheet_column(table, c(...)))) as_flags(column(...))
  is_used <- flags("use", "used", "usechannel", "keep", "include", "included")
  is_ignored <- flags("ignore", "ignored", "exclude", "excluded")
  class <- column("markerclass", "class", "markertype", "type", "category")
  stated <- column("cofactor", "cofactors")
  cofactor <- suppressWarnings(as.numeric(stated))
  is_faulty <- !is.na(stated) & !(is.finite(cofactor) & cofactor > 0)
  if (any(is_faulty)) {
    fail("The cofactors in {.arg panel} must be positive numbers, unlike {.val {unique(stated[is_faulty])}}.")
  }
  data.frame(
    channel,
    antigen,
    class = plain_labels(class),
    cofactor,
    is_used = if (is.null(is_used) && is.null(is_ignored)) NA else (is_used %||% TRUE) & !(is_ignored %||% FALSE)
  )
}

# Reads a column of yes and no. An empty field counts as no, like a box that was not ticked.
as_flags <- function(text) {
  is_set <- tolower(text) %in% c("true", "t", "yes", "y", "1", "x")
  odd <- unique(text[!is_set & !tolower(text) %in% c("false", "f", "no", "n", "0", NA)])
  if (length(odd) > 0) {
    fail("Whether to use a channel must be TRUE or FALSE in {.arg panel}, and not {.val {odd}}.")
  }
  is_set
}

# R's readers turn "CD3(110)Dd" into "CD3.110.Dd", and panels are often made from those.
loose_names <- function(names) {
  tolower(make.names(without_compensation_mark(names)))
}

# For each table of channels in `tables`, the position of the channel that each row of the panel names.
panel_rows <- function(tables, panel) {
  rows <- lapply(tables, function(table) {
    keys <- list(identity, loose_names, bare_antigens)
    found <- match_loosely(panel$channel, table[c("channel_name", "marker_name")], keys)
    twice <- table$channel_name[found[anyDuplicated(found, incomparables = NA)]]
    if (length(twice) > 0) {
      fail("{.arg panel} has more than one row for {.val {twice}}.")
    }
    found
  })
  gappy <- names(Filter(anyNA, rows))
  if (length(gappy) > 0) {
    lacking <- panel$channel[Reduce(`|`, lapply(rows, is.na))]
    channels <- tables[[gappy[1]]]$channel_name
    near <- near_matches(lacking, setdiff(channels, channels[rows[[gappy[1]]]]))
    fail(
      "{.arg panel} names {.val {lacking}}, which {?is/are} missing from {.file {gappy}}.",
      i = if (length(near) > 0) "Did you mean {.val {near}}?",
      class = "cellshift_missing_marker"
    )
  }
  rows
}

apply_panel <- function(table, rows, panel) {
  table$marker_name[rows] <- ifelse(is.na(panel$antigen), table$marker_name[rows], panel$antigen)
  # A channel in the panel is used by default. The exception is one such as DNA or time, which is used only if the
  # panel gives it a class or marks it for use.
  is_other <- is_housekeeping(table$channel_name[rows]) | is_housekeeping(table$marker_name[rows])
  class <- ifelse(is.na(panel$class) & is_other & is.na(panel$is_used), "none", panel$class)
  table$marker_class <- replace(rep("none", nrow(table)), rows, replace(class, panel$is_used %in% FALSE, "none"))
  table$cofactor <- replace(rep(NA_real_, nrow(table)), rows, panel$cofactor)
  table
}
