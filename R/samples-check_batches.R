#' How far samples follow their batches
#'
#' No analysis can tell a batch effect from a biological difference. This function measures how closely the markers,
#' the shares of clusters, and any scores follow the batches. It warns when batch and group cannot be told apart.
#'
#' @details
#' If cells are given, as `scores` or as `data`, each marker is summed up in each sample by its nine deciles, each
#' scaled by its spread over the samples. The markers
#' are tested together and one by one, and so are the shares of `clusters` together. The test is an F test with
#' Box's correction for correlated figures. After [align_batches()], the samples that taught the alignment look more
#' alike than new ones would, so check the others.
#'
#' Each score is fitted by least squares over the samples, on the log scale if all its values are positive. Batch is
#' added to the model after `groups` and `donors`, so it is tested only on the variation that those do not explain.
#'
#' A batch effect can also raise the individuality of all samples at once, because it keeps cells of different
#' batches from being neighbours. The batches then do not differ in their scores, so the fit above misses it.
#' `inflation` measures this from the similarities between samples instead. It finds how much more alike two samples
#' are when they share a batch, after allowing for whether they share a group or a donor. It then converts that into
#' the factor by which the scores are raised.
#'
#' There is a warning when batch accounts for over 80% of some contrast between the groups.
#'
#' @param scores A `cell_set` with a column `sample`. Or scores: a result of [abnormality_scores()] or
#'   [individuality()], a data frame, or a list of these. In a data frame,
#'   the first column names the samples, and the first numeric column after it is the score.
#' @param batches,groups,donors The batch, clinical group and donor of each sample. Each is the name of a column of
#'   `data` or of `scores`, or a vector named by sample. Give `donors` when some donors were measured in several
#'   batches.
#' @param clusters The cells' clusters, as a column name or one label per cell. The default is 15 k-means clusters of
#'   about 50,000 cells, which depend on the seed.
#' @inheritParams plot_scores
#' @return A list of class `cellshift_batches`. Its `overlap` is the largest share of a contrast between `groups`
#'   that batch accounts for. For cells, its `markers` has a row for each marker. Its `table` has a row for
#'   each score, one for all the markers and one for the clusters' shares, with these columns:
#' * `share` is the share of the score's variance between samples that batch alone accounts for. `chance` is the
#'   share to be expected with no batch effect.
#' * `share.beyond` is the share that batch accounts for beyond `groups` and `donors`, and `p.val` is its F test.
#' * `ratio` is the scores of the `highest` batch divided by those of the `lowest`, for the same group and donor.
#' * `inflation` is how many times higher individuality is than it would be with no batch effect.
#'
#' A value is `NA` if the design cannot separate batch from the groups or donors.
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 6, tumours = 6, cells = 200)
#' cohort$batch <- ifelse(cohort$sample %in% c("H01", "H02", "H03", "T01", "T02"), "May", "June")
#' cohort$CD45 <- cohort$CD45 + 20 * (cohort$batch == "June")
#' check_batches(align_batches(cohort, "batch", condition = "group"), "batch", groups = "group")
#' check_batches(individuality(cohort, "sample"), "batch", groups = "group", data = cohort)
#' @export
check_batches <- function(scores, batches = "batch", groups = NULL, donors = NULL, data = NULL, clusters = NULL) {
  with_notices({
    if (inherits(scores, "cell_set")) {
      data <- scores
      scores <- list()
    } else if (is.data.frame(scores) || is.object(scores) || !is.list(scores) || length(scores) == 0) {
      scores <- list(scores)
    }
    factors <- list(batches = batches, groups = groups, donors = donors)
    designs <- lapply(scores, batch_design, factors, data)
    # With scores, the cells are looked at only if they are cytometry.
    has_cells <- inherits(data, "cell_set") &&
      (length(scores) == 0 || holds_intensities(data) && has_column(data, "sample"))
    in_cells <- if (has_cells) batch_effects_in_cells(data, factors, clusters)
    overlap <- if (!is.null(groups)) {
      all <- c(designs, if (has_cells) list(in_cells$design))
      max(vapply(all, function(design) canonical_overlap(design["batches"], design["groups"]), 0))
    }
    if (isTRUE(overlap > 0.8)) {
      warn_of_overlap(overlap)
    }
    table <- do.call(rbind, unname(Map(batch_effect, designs, scores)))
    table$score <- if (length(scores) > 0) ifelse(nzchar(rlang::names2(scores)), rlang::names2(scores), table$score)
    structure(
      class = "cellshift_batches",
      list(
        table = rbind(table, in_cells$table),
        markers = in_cells$markers,
        overlap = overlap,
        given = c("group", "donor")[c(!is.null(groups), !is.null(donors))],
        version = own_version()
      )
    )
  })
}

# Returns a row for each sample that has no missing value. It holds the sample's `score`, and a column for each of
# `factors` that was given.
batch_design <- function(result, factors, data) {
  scores <- if (is.data.frame(result) || inherits(result, "cellshift_individuality")) as.data.frame(result)
  name <- names(Filter(is.numeric, scores[-1]))[1]
  if (is.null(name) || is.na(name)) {
    fail("{.arg scores} must be samples' scores, as from {.fn abnormality_scores}, not {describe(result)}.")
  }
  nouns <- c(batches = "batch", groups = "group", donors = "donor")
  design <- data.frame(sample = sample_names(scores), score = scores[[name]])
  for (argument in union("batches", names(Filter(Negate(is.null), factors)))) {
    design[[argument]] <- as_labels(sample_groups(scores, factors[[argument]], data, argument, nouns[[argument]]))
  }
  lacking <- !stats::complete.cases(design) | !is.finite(design$score)
  if (any(lacking)) {
    tell("Left out {sum(lacking)} sample{?s} with no {name} or an incomplete design: {.val {design$sample[lacking]}}.")
  }
  design <- droplevels(design[!lacking, ])
  if (nlevels(design$batches) < 2 || nlevels(design$batches) == nrow(design)) {
    fail(
      "The {nrow(design)} sample{?s} fall{?s/} in {nlevels(design$batches)} batch{?es}.",
      i = "The check needs two batches or more, and one with several samples."
    )
  }
  structure(design, name = name)
}

warn_of_overlap <- function(overlap) {
  caution(
    if (overlap == 1) {
      "Batch and group cannot be told apart: some groups share no batch with the others."
    } else {
      "Batch and group can hardly be told apart: batch accounts for {percent(overlap)} of a contrast between groups."
    },
    i = "A difference between those groups may be a batch effect. Measure samples of each in the same batches.",
    class = "cellshift_confounded_batches"
  )
}

# A row of the result's table for `values`, which have a row for each sample.
batch_variance <- function(values, design, name) {
  beyond <- variance_added(values, design[intersect(c("groups", "donors"), names(design))], design["batches"])
  data.frame(
    score = name,
    n.samples = nrow(design),
    share = variance_added(values, design[0], design["batches"])$share,
    chance = (nlevels(design$batches) - 1) / (nrow(design) - 1),
    share.beyond = beyond$share,
    p.val = beyond$p.val,
    ratio = NA_real_,
    highest = NA_character_,
    lowest = NA_character_,
    inflation = NA_real_
  )
}

batch_effect <- function(design, result) {
  is_logged <- all(design$score > 0)
  score <- if (is_logged) log(design$score) else design$score
  given <- intersect(c("groups", "donors"), names(design))
  row <- batch_variance(score, design, attr(design, "name"))
  columns <- indicators(design[c(given, "batches")])
  effects <- c(0, unname(last_coefficients(columns, score, nlevels(design$batches) - 1)))
  if (!anyNA(effects)) {
    row$ratio <- if (is_logged) exp(diff(range(effects))) else NA_real_
    row[c("highest", "lowest")] <- levels(design$batches)[c(which.max(effects), which.min(effects))]
  }
  row$inflation <- if (inherits(result, "cellshift_individuality")) inflation(result, design, given) else NA_real_
  row
}

# These only describe the batches. Every test comes from variance_added().
last_coefficients <- function(columns, values, count) {
  utils::tail(qr.coef(qr(columns), values), count)
}

# Estimates the factor by which batch effects raise individuality.
#
# Each row of the similarities sums to one, and a sample's score is its own entry. `gain` is how much more similar
# two samples are for sharing a batch, as a multiple of the prior (`chance`). With no batch effect, the samples of
# other batches would have that gain too. The row would then sum to 1 + gain * elsewhere, where `elsewhere` is the
# total prior of those samples. Rescaling the row to a sum of one would divide the score by that amount.
inflation <- function(result, design, given) {
  elsewhere <- vapply(split(result$chance[design$sample], design$batches), sum, 0)
  elsewhere <- sum(elsewhere) - elsewhere[design$batches]
  some <- design[evenly_spaced(seq_len(nrow(design)), 1000), ]
  relative <- sweep(result$similarity[some$sample, some$sample], 2, result$chance[some$sample], "/")
  is_pair <- row(relative) != col(relative)
  shared <- lapply(some[c(given, "batches")], function(factor) {
    outer(as.integer(factor), as.integer(factor), "==")[is_pair]
  })
  gain <- last_coefficients(cbind(1, do.call(cbind, shared)), relative[is_pair], 1)
  mean(1 + gain * elsewhere)
}

#' @export
as.data.frame.cellshift_batches <- function(x, row.names = NULL, optional = FALSE, ...) {
  x$table
}

#' @export
print.cellshift_batches <- function(x, ...) {
  given <- paste(x$given, collapse = " and ")
  for (row in split(x$table, seq_len(nrow(x$table)))) {
    cat(sprintf("Batches and %s, over %d samples\n", row$score, row$n.samples))
    test <- if (is.na(row$p.val)) "" else sprintf(", p = %.2g", row$p.val)
    share <- function(share) if (is.na(share)) "cannot be estimated" else paste(percent(share), "of the variance")
    alone <- sprintf("%s (%s by chance)", share(row$share), percent(row$chance))
    print_fields(c(
      "Batch alone" = paste0(alone, if (!nzchar(given)) test),
      if (nzchar(given)) stats::setNames(paste0(share(row$share.beyond), test), paste("Beyond", given)),
      Ratio = if (!is.na(row$ratio)) {
        sprintf("%.2f times as high in batch %s as in %s", row$ratio, row$highest, row$lowest)
      },
      Inflation = if (!is.na(row$inflation)) sprintf("%.2f times what it would be if batches were alike", row$inflation)
    ))
    cat("\n")
  }
  if (!is.null(x$markers)) {
    most <- utils::head(x$markers$marker[order(x$markers$p.val, -x$markers$share)], 5)
    found <- sum(x$markers$p.adj < 0.05, na.rm = TRUE)
    cat(sprintf("The markers that follow the batches most are %s.\n", in_words(most)))
    cat(sprintf("Taken one by one, %d of %d have an adjusted p-value under 0.05.\n", found, nrow(x$markers)))
  }
  if (is.null(x$overlap)) {
    cat("Without `groups`, it is not known whether batch can be told from clinical group.\n")
  } else {
    cat(sprintf("Batch accounts for up to %s of a contrast between groups.\n", percent(x$overlap)))
  }
  invisible(x)
}
