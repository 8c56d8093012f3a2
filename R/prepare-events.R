# The input of cleaning, gating and alignment.

# A plain table becomes a cell_set like that of files. Its markers are then no longer columns too, which would keep
# their old values after an alignment. `roles` are the user's arguments that describe the cells.
as_events <- function(x, roles = list()) {
  cells <- as_marker_set(x, wanted = roles)
  if (!is_plain_table(x)) {
    return(cells)
  }
  cells <- with_channels(cells, seq_len(nrow(cells)) %in% choose_markers(cells, NULL, roles)$positions)
  private(cells)$cell_data[intersect(column_names(cells), marker_names(cells)[is_default_marker(cells)])] <- NULL
  with_values(cells)
}
