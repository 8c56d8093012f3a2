# Scores of samples, and the groups that they are compared between.

# The first column of `scores`, which names each sample once in each panel.
sample_names <- function(scores, panel = NULL) {
  samples <- as.character(scores[[1]])
  repeated <- anyDuplicated(cbind(samples, panel))
  if (repeated > 0) {
    fail(c(
      "{.val {samples[repeated]}} has more than one row, and the test needs one for each sample.",
      i = "Keep the rows of one tissue or cell type."
    ))
  }
  samples
}

# The group of each row of `scores`, matched by name and never by order.
sample_groups <- function(scores, groups, data, argument = "groups", noun = "group") {
  if (rlang::is_string(groups) && is.null(names(groups))) {
    table <- if (is.null(data)) {
      scores
    } else if (is.data.frame(data)) {
      data
    } else {
      samples_table(as_cell_set(data), c(names(scores)[1], groups))
    }
    samples <- read_column(table, names(scores)[1], "scores")
    groups <- read_column(table, groups, argument)
  } else {
    samples <- names(groups) %||% fail("{.arg {argument}} must be a column's name, or be named by sample.")
  }
  distinct <- !duplicated(combine_codes(list(samples, groups))) & !is.na(groups)
  samples <- as.character(samples[distinct])
  if (anyDuplicated(samples)) {
    fail("The sample {.val {samples[anyDuplicated(samples)]}} is in more than one {noun}.")
  }
  groups[distinct][match(as.character(scores[[1]]), samples)]
}

rank_test <- function(points) {
  if (nlevels(points$group) == 2) {
    stats::wilcox.test(score ~ group, points, exact = if (anyDuplicated(points$score)) FALSE)
  } else {
    stats::kruskal.test(score ~ group, points)
  }
}
