# Scores of samples, and the groups that they are compared between.

# Returns the samples' names, from the first column of `scores`. It stops if a name occurs twice in one `panel`.
sample_names <- function(scores, panel = NULL) {
  samples <- as.character(scores[[1]])
  repeated <- anyDuplicated(cbind(samples, panel))
  if (repeated > 0) {
    fail(
      "{.val {samples[repeated]}} has more than one row, and the test needs one for each sample.",
      i = "Keep the rows of one tissue or cell type."
    )
  }
  samples
}

# Returns the group of each row of `scores`. Samples are matched by name, and never by order.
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

# The test that plot_scores() draws.
test_groups <- function(scores, groups, data, score, by, donors) {
  keys <- intersect(c("cell_type", "cluster", "marker"), names(scores)[-1])
  by <- by %||% if (anyDuplicated(scores[[1]])) Filter(function(key) !identical(key, groups), keys)
  by <- if (length(by) > 0) check_each_choice(by, names(scores)[-1], "by")
  numeric <- setdiff(names(Filter(is.numeric, scores[-1])), by)
  score <- check_choice(score %||% numeric[1], numeric)
  aligned <- if (inherits(data, "cell_set")) preparation_of(data)$aligned
  if (!is.null(aligned$controls)) {
    is_control <- !is.na(as_labels(sample_groups(scores, aligned$controls, data, "data", "control")))
    if (any(is_control)) {
      tell("Left out the control tubes, which {.val {aligned$controls}} names.")
    }
    scores <- scores[!is_control, ]
  }
  table <- data.frame(sample = sample_names(scores, variable_codes(scores[by], nrow(scores))))
  table$group <- as_labels(sample_groups(scores, groups, data))
  if (is.null(donors)) {
    without <- c(numeric[!is_donor_name(numeric)], by, if (rlang::is_string(groups)) groups, unlist(aligned))
    columns <- columns_of_samples(scores, data, c(without, names(scores)[1]))
    condition <- combine_codes(list(table$group[!duplicated(table$sample)]))
    donors <- setdiff(implied_random_effects(names(scores)[1], columns, condition, "donors"), names(scores)[1])
  }
  if (length(donors) > 0) {
    table$donor <- sample_groups(scores, donors, if (!isTRUE(donors[1] %in% names(scores))) data, "donors", "donor")
  }
  table$batch <- if (!is.null(aligned$batch)) as_labels(sample_groups(scores, aligned$batch, data, "data", "batch"))
  lacking <- !stats::complete.cases(table) | is.na(scores[[score]])
  lost <- unique(table$sample[lacking])
  if (length(lost) > 0) {
    tell("Left out {length(lost)} sample{?s} with no group or no score: {.val {lost}}.")
  }
  arms <- length(unique(table$group[!lacking]))
  if (arms < 2) {
    fail("The samples fall in {arms} group{?s}, and a comparison needs two.")
  }
  # The user's own columns may be called `group` or `donor` too.
  own <- stats::setNames(new_name(names(table), c(by, score)), names(table))
  table <- stats::setNames(table, own)[!lacking, ]
  scores <- scores[!lacking, ]
  random <- unname(own[intersect(c("sample", "donor"), names(own))])
  asked <- list(fixed.effects = own[["group"]], random.effects = random, replicates = utils::tail(random, 1))
  asked$contrasts <- if (arms > 2) "overall" else "reference"
  if (!is.null(aligned$batch)) {
    asked$fixed.effects <- with_batch(table, new_request(asked), own[["batch"]], "sample")$fixed.effects
  }
  if (is_abundance_table(scores) && identical(by, "cell_type") && score == "proportion") {
    sample <- factor_in_order(table[[1]])
    counts <- tapply(scores$n.cells, list(as_labels(scores$cell_type), sample), sum, default = 0L)
    return(rlang::exec(abundance_effects, counts, unique(table), !!!asked))
  }
  rlang::exec(score_effects, cbind(table, scores[c(by, score)]), score = score, by = as.character(by), !!!asked)
}
