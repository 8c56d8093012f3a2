#' Plot how alike the samples are
#'
#' @param x A result of [individuality()].
#' @param cluster Whether to put similar samples together.
#' @param ... Passed on to `plot_similarity()`.
#' @return A ggplot with a heatmap of `x$similarity`. Each row is one sample, and shows which samples the neighbours
#'   of its cells come from.
#' @examples
#' cohort <- simulate_cytometry(healthy = 3, tumours = 5, cells = 200)
#' plot_similarity(individuality(cohort, samples = "sample"))
#' @export
plot_similarity <- function(x, cluster = TRUE) {
  check_result(x, "cellshift_individuality", "individuality")
  similarity <- x$similarity
  known <- replace(similarity, is.na(similarity), 0)
  order <- if (check_flag(cluster)) stats::hclust(stats::dist(sqrt(known)), "average")$order else TRUE
  data <- long_form(similarity[order, order], c("sample", "neighbour", "similarity"))
  scale <- gradient("Posterior", c(0, NA))
  heatmap_of(data, c("neighbour", "sample", "similarity"), scale, "Neighbours' sample", "Cells' sample") +
    ggplot2::theme(aspect.ratio = 1)
}

#' @rdname plot_similarity
#' @export
plot.cellshift_individuality <- function(x, ...) {
  plot_similarity(x, ...)
}
