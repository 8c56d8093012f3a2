#' Plot a cross-check
#'
#' @param x A result of [cross_check()].
#' @param type `"edgeR"` draws each gene's estimate against edgeR's, and colours a disagreement by its reason.
#'   `"shuffles"` draws each outcome's rate of false positives, with its interval. The default is the first that `x`
#'   has.
#' @param cluster The types to draw for `"edgeR"`. The default is the first 24.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 6, N2 = 6, G = 200, nn = 20, tau = 0.1, counts = TRUE)
#' genes <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' plot(cross_check(genes, shuffles = 20, edger = FALSE))
#' @export
plot.cellshift_cross_check <- function(x, type = NULL, cluster = NULL, ...) {
  types <- c(if (!is.null(x$edgeR)) "edgeR", "shuffles")
  if (check_choice(type %||% types, types, "type") == "edgeR") {
    return(plot_beside_edger(x$edgeR, cluster))
  }
  subtitle <- paste(count_of(x$analysis$splits, "split"), "into false arms")
  new_plot(x$shuffles, mapped("false.positives", "outcome"), "Tests with p < 0.05", subtitle = subtitle) +
    ggplot2::geom_vline(xintercept = 0.05, colour = "grey45", linetype = "dotted") +
    ggplot2::geom_pointrange(mapped(xmin = "low", xmax = "high"), na.rm = TRUE) +
    ggplot2::scale_x_continuous(limits = c(0, NA), labels = function(at) paste0(100 * at, "%"))
}

plot_beside_edger <- function(genes, cluster) {
  genes <- rows_of_types(genes[!is.na(genes$estimate + genes$edgeR.estimate), ], cluster, "cluster")
  reasons <- c("size factors", "ambient RNA", "one donor", "threshold", "unexplained")
  new_plot(genes, mapped("edgeR.estimate", "estimate"), "Log2 fold change in edgeR", "Log2 fold change in cellshift") +
    ggplot2::geom_abline(colour = "grey45", linetype = "dotted") +
    ggplot2::geom_point(data = genes[is.na(genes$reason), ], colour = "grey75", size = 0.4) +
    ggplot2::geom_point(mapped(colour = "reason"), genes[genes$reason %in% reasons, ], size = 0.7) +
    group_scale(stats::setNames(group_colours(5), reasons), "Found by only one", ncol = 3) +
    panels_by(c("cluster", if_contrasts(genes)))
}
