# What a cell_set knows about its cytometry channels.
#
# A cell_set is marked as holding intensities by three columns of its feature_data, the same as CATALYST uses.

channel_columns <- c("channel_name", "marker_name", "marker_class")

holds_intensities <- function(cells) {
  all(channel_columns %in% names(private(cells)$feature_data))
}

# The feature_data that marks cells as intensities.
channel_table <- function(channels, antigens = channels) {
  classes <- ifelse(is_marker_by_name(channels, antigens), NA_character_, "none")
  list2DF(list(channel_name = channels, marker_name = antigens, marker_class = classes))
}

# Marks cells as intensities, and keeps what else is known of their features. `is_marker` may rule out more channels.
with_channels <- function(cells, is_marker = TRUE) {
  channels <- channel_table(marker_names(cells))
  channels$marker_class[!is_marker] <- "none"
  others <- private(cells)$feature_data
  channels[setdiff(names(others), names(channels))] <- others[setdiff(names(others), names(channels))]
  private(cells)$feature_data <- `rownames<-`(channels, make.unique(marker_names(cells)))
  cells
}

is_default_marker <- function(cells) {
  if (!holds_intensities(cells)) {
    return(if (nrow(cells) > 1000) is_gene(cells) else is_marker_by_name(marker_names(cells)))
  }
  table <- private(cells)$feature_data
  is_marker <- !table$marker_class %in% "none"
  # CATALYST gives every channel the class "none" when it has no panel.
  if (any(is_marker)) is_marker else is_marker_by_name(as.character(table$channel_name), marker_names(cells))
}

channel_names_of <- function(cells) {
  if (holds_intensities(cells)) as.character(private(cells)$feature_data$channel_name) else marker_names(cells)
}

# Translates channels, antigens, marker classes and gene IDs into the row names of the cell_set. A name that matches
# nothing is returned as it is.
feature_aliases <- function(cells, names) {
  if (is.null(rownames(cells)) || all(names %in% rownames(cells))) {
    return(names)
  }
  if (!holds_intensities(cells) && (nrow(cells) > 1000 || length(private(cells)$feature_data) > 0)) {
    return(gene_aliases(cells, names))
  }
  own <- rownames(cells)
  table <- private(cells)$feature_data
  known <- c(list(own), if (holds_intensities(cells)) table[c("channel_name", "marker_name")])
  known <- lapply(known, function(names) as_utf8(as.character(names)))
  bare <- bare_antigens(known[[length(known)]])
  resolve <- function(name) {
    spelled <- as_utf8(name)
    matches <- c(
      lapply(known, `%in%`, spelled),
      list(table$marker_class %in% tolower(name), nzchar(bare) & bare %in% bare_antigens(spelled))
    )
    found <- own[Find(any, matches)]
    if (length(found) > 1 && !identical(Find(any, matches), matches[[length(known) + 1]])) {
      fail("{.val {name}} could mean {.or {.val {found}}}.")
    }
    if (length(found) > 0) found else name
  }
  unlist(lapply(names, function(name) if (name %in% own) name else resolve(name)))
}
