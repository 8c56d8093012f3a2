# Scores of samples, and the groups that they are compared between.

# Returns the samples' names, from the first column of `scores`. It stops if a name occurs twice in one `panel`.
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
  aligned <- if (inherits(data, "cell_set")) preparation_of(data)$aligned
  is_control <- if (!is.null(aligned$controls)) !is.na(as_labels(sample_groups(scores, aligned$controls, data)))
  if (any(is_control)) {
    tell("Left out the control tubes, which {.val {aligned$controls}} names.")
    scores <- scores[!is_control, ]
  }
  by <- by %||% if ("cell_type" %in% names(scores)[-1] && anyDuplicated(scores[[1]])) "cell_type"
  numeric <- setdiff(names(Filter(is.numeric, scores[-1])), by)
  score <- check_choice(score %||% numeric[1], numeric)
  panel <- if (!is.null(by)) scores[[check_choice(by, names(scores)[-1])]]
  table <- data.frame(sample = sample_names(scores, panel), group = as_labels(sample_groups(scores, groups, data)))
  if (is.null(donors)) {
    others <- c(numeric[!is_donor_name(numeric)], by, if (rlang::is_string(groups)) groups, unlist(aligned))
    columns <- columns_of_samples(scores, data, others)
    condition <- combine_codes(list(table$group[!duplicated(table$sample)]))
    name <- names(scores)[1]
    donors <- setdiff(implied_random_effects(name, columns[names(columns) != name], condition, "donors"), name)
  }
  if (length(donors) > 0) {
    table$donor <- sample_groups(scores, donors, if (!isTRUE(donors[1] %in% names(scores))) data, "donors", "donor")
  }
  table$batch <- if (!is.null(aligned)) sample_groups(scores, aligned$batch, data)
  lacking <- !stats::complete.cases(table) | is.na(scores[[score]])
  lost <- unique(table$sample[lacking])
  if (length(lost) > 0) {
    tell("Left out {length(lost)} sample{?s} with no group or no score: {.val {lost}}.")
  }
  arms <- length(unique(table$group[!lacking]))
  if (arms < 2) {
    fail("The samples fall in {arms} group{?s}, and a comparison needs two.")
  }
  contrasts <- if (arms > 2) "overall" else "reference"
  # The user's own columns may be called `group` or `donor` too.
  own <- stats::setNames(new_name(names(table), c(by, score)), names(table))
  table <- stats::setNames(table[!lacking, ], own)
  scores <- scores[!lacking, ]
  random <- unname(own[names(own) %in% c("sample", "donor")])
  asked <- list(fixed.effects = own[["group"]], random.effects = random, contrasts = contrasts)
  asked$replicates <- utils::tail(random, 1)
  if (!is.null(aligned)) {
    asked$fixed.effects <- with_batch(table, new_request(asked), own[["batch"]], "sample")$fixed.effects
  }
  if (is_abundance_table(scores) && identical(by, "cell_type") && score == "proportion") {
    samples <- unique(table)
    places <- list(as_labels(scores$cell_type), factor(table$sample, samples$sample))
    return(rlang::inject(abundance_effects(tapply(scores$n.cells, places, sum, default = 0L), samples, !!!asked)))
  }
  rlang::inject(score_effects(cbind(table, scores[c(by, score)]), !!!asked, score = score, by = by %||% character()))
}
