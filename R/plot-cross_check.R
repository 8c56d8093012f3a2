#' Plot a cross-check
#'
#' @param x A result of [cross_check()].
#' @param type `"edgeR"` draws each gene's estimate against edgeR's, and colours a disagreement by its reason.
#'   `"shuffles"` draws each outcome's rate of false positives, with its interval. The default is the first that `x`
#'   has.
#' @param clusters The types to draw for `"edgeR"`. The default is the first 24.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 6, N2 = 6, G = 200, nn = 20, tau = 0.1, counts = TRUE)
#' genes <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' plot(cross_check(genes, shuffles = 20, edger = FALSE))
#' @export
plot.cellshift_cross_check <- function(x, type = NULL, clusters = NULL, ...) {
  if (
    check_choice(type %||% if (is.null(x$edgeR)) "shuffles" else "edgeR", c("edgeR", "shuffles"), "type") == "edgeR"
  ) {
    return(plot_beside_edger(x$edgeR %||% fail("This check has no comparison with edgeR."), clusters))
  }
  rates <- ggplot2::aes(.data$false.positives, .data$outcome, xmin = .data$low, xmax = .data$high)
  ggplot2::ggplot(x$shuffles, rates) +
    ggplot2::geom_vline(xintercept = 0.05, colour = "grey45", linetype = "dotted") +
    ggplot2::geom_pointrange(na.rm = TRUE) +
    ggplot2::scale_x_continuous("Tests with p < 0.05", limits = c(0, NA), labels = function(at) paste0(100 * at, "%")) +
    ggplot2::labs(y = NULL, subtitle = paste(count_of(x$analysis$splits, "split"), "into false arms")) +
    plot_theme()
}

plot_beside_edger <- function(genes, clusters) {
  types <- unique(genes$cluster)
  clusters <- check_each_choice(clusters %||% utils::head(types, 24), types, "clusters")
  genes <- genes[genes$cluster %in% clusters & !is.na(genes$estimate + genes$edgeR.estimate), ]
  reasons <- c("size factors", "ambient RNA", "one donor", "threshold", "unexplained")
  ggplot2::ggplot(genes, ggplot2::aes(.data$edgeR.estimate, .data$estimate)) +
    ggplot2::geom_abline(colour = "grey45", linetype = "dotted") +
    ggplot2::geom_point(data = genes[is.na(genes$reason), ], colour = "grey75", size = 0.4) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$reason), genes[genes$reason %in% reasons, ], size = 0.7) +
    ggplot2::scale_colour_manual("Found by only one", values = stats::setNames(group_colours(5), reasons)) +
    ggplot2::guides(colour = ggplot2::guide_legend(override.aes = list(size = 2), nrow = 2)) +
    ggplot2::facet_wrap(c("cluster", if (length(unique(genes$contrast)) > 1) "contrast"), labeller = name_labeller()) +
    ggplot2::labs(x = "Log2 fold change in edgeR", y = "Log2 fold change in cellshift") +
    plot_theme()
}
