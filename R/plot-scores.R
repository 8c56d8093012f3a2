#' Plot a score against clinical groups
#'
#' Each sample is one point. Two groups get Wilcoxon's rank-sum test, and more get Kruskal and
#' Wallis's. Both take the samples for independent.
#'
#' @param scores A result of [abnormality_scores()], [individuality()] or [cell_abundance()], or any
#'   data frame whose first column names the samples.
#' @param groups A column of `data` or of `scores`, or a vector of groups named by sample.
#' @param data A table of samples or of cells, or a container, that has the samples' column.
#' @param score The column to plot. The default is the first numeric one.
#' @param by A column of `scores`, for a panel and a test for each of its values. The default is
#'   `cell_type`, if there is such a column and the samples have several rows.
#' @return A ggplot, whose attribute `"test"` is the test. With panels it is a data frame with each
#'   one's `p.val`, and `p.adj` by Benjamini and Hochberg's method.
#' @examples
#' cohort <- simulate_cytometry(healthy = 4, tumours = 8, cells = 200)
#' plot_scores(individuality(cohort, samples = "sample"), "group", data = cohort)
#' plot_scores(cell_abundance(cohort, "cell_type"), "group", data = cohort)
#' @export
plot_scores <- function(scores, groups, data = NULL, score = NULL, by = NULL) {
  scores <- as.data.frame(scores)
  by <- by %||% if ("cell_type" %in% names(scores)[-1] && anyDuplicated(scores[[1]])) "cell_type"
  panel <- if (is.null(by)) rep(1L, nrow(scores)) else scores[[check_choice(by, names(scores)[-1])]]
  numeric <- setdiff(names(Filter(is.numeric, scores[-1])), by)
  score <- check_choice(score %||% numeric[1], numeric)
  points <- data.frame(
    sample = sample_names(scores, panel),
    group = as_labels(sample_groups(scores, groups, data)),
    score = scores[[score]],
    panel = as_labels(panel)
  )
  lacking <- !stats::complete.cases(points)
  lost <- unique(points$sample[lacking])
  if (length(lost) > 0) {
    tell("Left out {length(lost)} sample{?s} with no group or no score: {.val {lost}}.")
  }
  points <- droplevels(points[!lacking, ])
  if (nlevels(points$group) < 2) {
    fail("The samples fall in {nlevels(points$group)} group{?s}, and a comparison needs two.")
  }
  sizes <- table(points$group[!duplicated(points$sample)])
  plot <- ggplot2::ggplot(points, ggplot2::aes(.data$group, .data$score)) +
    ggplot2::geom_boxplot(outlier.shape = NA, width = 0.5, colour = "grey55") +
    ggplot2::geom_point(
      ggplot2::aes(colour = .data$group),
      position = ggplot2::position_jitter(width = 0.15, height = 0, seed = 1),
      size = 2,
      show.legend = FALSE
    ) +
    ggplot2::scale_colour_manual(values = group_colours(length(sizes))) +
    ggplot2::scale_x_discrete(labels = sprintf("%s\n(n = %d)", names(sizes), sizes)) +
    ggplot2::labs(x = NULL, y = score) +
    plot_theme()
  if (!is.null(by)) {
    return(with_tested_panels(plot, points, by))
  }
  test <- rank_test(points)
  structure(plot + ggplot2::labs(subtitle = sprintf("%s: p = %.2g", test$method, test$p.value)), test = test)
}

with_tested_panels <- function(plot, points, by) {
  p_value <- function(own) {
    own <- droplevels(own)
    if (nlevels(own$group) < 2 || all(own$score == own$score[1])) NA_real_ else rank_test(own)$p.value
  }
  p_values <- vapply(split(points, points$panel), p_value, 0)
  test <- data.frame(names(p_values), p.val = p_values, p.adj = stats::p.adjust(p_values, "BH"), row.names = NULL)
  names(test)[1] <- by
  verdicts <- ifelse(is.na(p_values), "no test", sprintf("p = %.2g, FDR = %.2g", test$p.val, test$p.adj))
  titles <- stats::setNames(paste0(wrapped(names(p_values), 30), "\n", verdicts), names(p_values))
  method <- if (nlevels(points$group) == 2) "Wilcoxon" else "Kruskal-Wallis"
  plot <- plot +
    ggplot2::facet_wrap("panel", scales = "free_y", labeller = ggplot2::as_labeller(titles)) +
    ggplot2::labs(subtitle = paste(method, "rank sum tests"))
  structure(plot, test = test)
}
