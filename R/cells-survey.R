# Reads the stored values of `groups` of cells once, for their range, each cell's total, and whether they are whole.

survey <- function(cells, groups, threads) {
  found <- call_by_group(wrap__survey_cells, cells, groups, threads = threads, task = "Reading counts")
  gather <- function(field) unlist(lapply(found, `[[`, field))
  list(
    whole_numbers = all(gather("whole_numbers")),
    smallest = min(gather("smallest")),
    largest = max(gather("largest")),
    depth = gather("depth"),
    ordinary_depth = gather("ordinary_depth")
  )
}
