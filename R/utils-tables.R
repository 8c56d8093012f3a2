# Tables in a printout.

# Prints the first `n` rows of a table, and says how many more of its `rows` there are.
print_head <- function(table, n, ..., noun = "more row", after = "", rows = nrow(table)) {
  print(utils::head(table, n), row.names = FALSE, ...)
  if (rows > n) {
    cat(sprintf("... and %s%s\n", count_of(rows - n, noun), after))
  }
}

# Prints each of the `notes` once, after the `labels` of the rows that have it.
print_by_note <- function(labels, notes) {
  noted <- split(as.character(labels[nzchar(notes)]), notes[nzchar(notes)])
  cat(sprintf("  %s: %s\n", vapply(noted, function(own) toString(unique(own)), ""), names(noted)), sep = "")
}
