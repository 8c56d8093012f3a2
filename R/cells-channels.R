# What a cell_set knows of its channels.
#
# It holds intensities when its feature_data has the columns that CATALYST's does: channel_name,
# marker_name and marker_class.

holds_intensities <- function(cells) {
  all(c("channel_name", "marker_name", "marker_class") %in% names(private(cells)$feature_data))
}

# The feature_data that marks cells as intensities.
channel_table <- function(channels, antigens = channels) {
  is_other <- is_housekeeping_channel(channels) | is_housekeeping_channel(antigens)
  list2DF(list(channel_name = channels, marker_name = antigens, marker_class = ifelse(is_other, "none", NA_character_)))
}

# Whether each feature is a default marker, or NULL when the data do not say.
panel_markers <- function(cells) {
  if (holds_intensities(cells)) {
    is_marker <- !private(cells)$feature_data$marker_class %in% "none"
    if (any(is_marker)) is_marker
  }
}

# Turns channels, antigens and classes into the features' own names. Others stay as they are.
feature_aliases <- function(cells, names) {
  if (!holds_intensities(cells) || all(names %in% rownames(cells))) {
    return(names)
  }
  resolve <- function(name) {
    for (aliases in c(list(rownames(cells)), private(cells)$feature_data[c("channel_name", "marker_name")])) {
      found <- rownames(cells)[aliases %in% name]
      if (length(found) > 1) {
        fail("{.val {name}} could mean {.or {.val {found}}}.")
      }
      if (length(found) == 1) {
        return(found)
      }
    }
    in_class <- rownames(cells)[private(cells)$feature_data$marker_class %in% tolower(name)]
    if (length(in_class) > 0) in_class else name
  }
  unlist(lapply(names, resolve))
}

# "mass" or "fluorescence", where the channels' names tell.
instrument <- function(cells) {
  channels <- if (holds_intensities(cells)) private(cells)$feature_data$channel_name
  if (any(grepl("[0-9]\\)?D[id]$", channels))) {
    "mass"
  } else if (any(grepl("^(FSC|SSC|[FS]S |FL ?[0-9])|-[AH]$", channels))) {
    "fluorescence"
  }
}

is_housekeeping_channel <- function(names) {
  is_housekeeping(names) | grepl("(^|[^a-z])time($|[^a-z])|^hdr-|pulse.?width|event.?count|beaddist", tolower(names))
}
