#' Plot a score against clinical groups
#'
#' Draws each sample's score as a point in its group, with a line between the samples of one donor, and tests
#' whether the groups differ. Scores are tested by [score_effects()], and the proportions from [cell_abundance()] by
#' [abundance_effects()]. With three groups or more, the test asks whether any of them differ.
#'
#' If `data` are cells from [align_batches()], the control tubes are left out, and the test is adjusted for the batch.
#' For other covariates, plot a result of [score_effects()].
#'
#' @param scores A result of [abnormality_scores()], [individuality()], [cell_abundance()] or [marker_states()], or any
#'   data frame whose first column names the samples.
#' @param groups A column of `data` or of `scores`, or a vector of groups named by sample.
#' @param data Where to find columns that `scores` lacks: a table of samples or of cells, or an object such as a
#'   Seurat object or a `cell_set`. It must also have the column that names the samples.
#' @param score The column to plot. The default is the first numeric one.
#' @param by Columns of `scores`. Each combination of their values gets its own panel and its own test. If a sample has
#'   several rows, the default is whichever of `cell_type`, `cluster` and `marker` there are.
#' @param donors The donor of each sample, in the same form as `groups`. The default is a column called
#'   `donor`, `patient` or the like. If another column could name donors, that is an error until you choose. Give the
#'   column of samples if each is from a donor of its own.
#' @return A ggplot. Its attribute `"test"` is the table of tests, with `p.val` and `p.adj`.
#' @examples
#' cohort <- simulate_cytometry(healthy = 4, tumours = 8, cells = 200)
#' plot_scores(individuality(cohort, samples = "sample"), "group", data = cohort)
#' @export
plot_scores <- function(scores, groups, data = NULL, score = NULL, by = NULL, donors = NULL) {
  test <- test_groups(as.data.frame(scores), groups, data, score, by, donors)
  is_abundance <- inherits(test, "cellshift_abundance")
  structure(if (is_abundance) plot_abundance(test, utils::head(unique(test$cluster), 36)) else plot(test), test = test)
}
