#' Plot a score against clinical groups
#'
#' Each sample is one point, and a line joins the samples of one donor. The test is that of
#' [score_effects()], or for the proportions of [cell_abundance()] that of [abundance_effects()]. With three
#' groups or more, it asks whether any of them differ.
#'
#' @param scores A result of [abnormality_scores()], [individuality()] or [cell_abundance()], or any
#'   data frame whose first column names the samples.
#' @param groups A column of `data` or of `scores`, or a vector of groups named by sample.
#' @param data A table of samples or of cells, or a container, that has the samples' column.
#' @param score The column to plot. The default is the first numeric one.
#' @param by A column of `scores`, for a panel and a test for each of its values. The default is
#'   `cell_type`, if there is such a column and the samples have several rows.
#' @param donors The samples' donors, given as `groups` is. The default is a column with a name like `donor` or
#'   `patient`, if it shows that some samples belong together.
#' @return A ggplot. Its attribute `"test"` is the table of tests, with `p.val` and `p.adj`.
#' @examples
#' cohort <- simulate_cytometry(healthy = 4, tumours = 8, cells = 200)
#' plot_scores(individuality(cohort, samples = "sample"), "group", data = cohort)
#' @export
plot_scores <- function(scores, groups, data = NULL, score = NULL, by = NULL, donors = NULL) {
  test <- test_groups(as.data.frame(scores), groups, data, score, by, donors)
  structure(
    if (inherits(test, "cellshift_abundance")) {
      plot_abundance(test, utils::head(unique(test$cluster), 36))
    } else {
      plot(test)
    },
    test = test
  )
}
