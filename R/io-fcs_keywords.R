# The keywords that write_fcs() writes.

# The keywords that are the same in every file of a call. `labels` has an element for each added channel: the levels
# that its codes stand for, or NULL if it holds plain numbers.
fcs_keywords <- function(cells, labels) {
  own <- if (holds_intensities(cells)) as.character(private(cells)$feature_data$marker_name) else marker_names(cells)
  # The standard forbids a comma in a channel's name.
  channels <- make.unique(chartr(",", " ", as_utf8(c(channel_names_of(cells), names(labels)))), " #")
  numbered <- function(values, pattern) stats::setNames(values, sprintf(pattern, seq_along(values)))
  known_labels <- (if (holds_intensities(cells)) private(cells)$feature_data[["labels"]]) %||% character(nrow(cells))
  as_json <- function(levels) if (is.null(levels)) "" else as.character(jsonlite::toJSON(as_utf8(levels)))
  is_marker <- is_default_marker(cells) & !marker_names(cells) %in% bookkeeping_columns(cells, list())
  c(
    numbered(channels, "$P%dN"),
    numbered(as_utf8(c(own, names(labels))), "$P%dS"),
    numbered(c(as.character(known_labels), vapply(labels, as_json, "")), "CELLSHIFT_P%d_LABELS"),
    CELLSHIFT_NOT_MARKERS = paste(which(!c(is_marker, logical(length(labels)))), collapse = ","),
    "$ORIGINALITY" = "DataModified",
    stats::setNames(as.character(steps_of(cells)), sprintf("CELLSHIFT_%s", toupper(names(steps_of(cells)))))
  )
}

# The keywords on which the source `parts` of one file's cells agree.
shared_keywords <- function(parts, channels) {
  stated <- function(names) {
    unique(vapply(parts, function(part) as.character(part$keywords[intersect(names, names(part$keywords))])[1], ""))
  }
  agreed <- function(names) if (length(stated(names)) == 1) stated(names) else NA_character_
  has_time <- "time" %in% tolower(channels)
  # Only values that were read with `raw = TRUE` still have a time step. Otherwise time is already in seconds.
  if (has_time && length(stated("$TIMESTEP")) > 1) {
    fail("The files count time in different steps.", i = "Read them without {.code raw = TRUE}.")
  }
  spillover <- c("$SPILLOVER" = agreed(spillover_keywords))
  has_spillover <- all((colnames(stated_spillover(spillover)) %||% NA) %in% channels)
  all_parts <- function(test) all(vapply(parts, function(part) isTRUE(test(part)), TRUE))
  c(
    vapply(run_keywords, agreed, ""),
    "$TIMESTEP" = if (has_time) c(stats::na.omit(stated("$TIMESTEP")), "1")[1],
    if (has_spillover) spillover,
    CELLSHIFT_UNCOMPENSATED = if (has_spillover && all_parts(function(part) part$is_uncompensated)) "TRUE",
    CELLSHIFT_COMPENSATED = if (all_parts(function(part) !is.null(part$unmixing))) "TRUE"
  )
}

# Each feature's largest `$PnR` in the files, so that a subset is written with the range of the whole.
channel_ranges <- function(cells) {
  ranges <- rep(1, nrow(cells))
  for (part in Filter(function(part) !is.null(part$ranges), private(cells)$parts)) {
    ranges <- pmax(ranges, part$ranges[match(seq_along(ranges), part$destination %||% seq_along(ranges))])
  }
  ranges
}
