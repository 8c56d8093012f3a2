# The input of cleaning, gating and alignment.

# A plain table becomes a cell_set like that of files. Its markers are then no longer columns too, which would keep
# their old values after an alignment. `roles` are the user's arguments that describe the cells.
as_events <- function(x, roles = list()) {
  cells <- as_marker_set(x, NULL, NULL, roles)
  if (!is_plain_table(x)) {
    return(cells)
  }
  channels <- channel_table(marker_names(cells))
  channels$marker_class[-choose_markers(cells, NULL, roles)$positions] <- "none"
  private(cells)$feature_data <- `rownames<-`(channels, make.unique(marker_names(cells)))
  private(cells)$cell_data[intersect(
    names(private(cells)$cell_data),
    marker_names(cells)[is_default_marker(cells)]
  )] <- NULL
  with_values(cells)
}
