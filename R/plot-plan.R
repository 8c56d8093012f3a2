#' Plot power against the number of donors
#'
#' Draws a panel for each cell type, with a curve for each outcome and each `fraction` of cells in the plan. The
#' dotted line marks 80% power.
#'
#' @param x A result of [plan_study()].
#' @param clusters The types to draw. The default is the first 24 whose power could be predicted.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 200, nn = 20)
#' cells <- as_cell_set(sim$Y, sim$meta.data)
#' plot(plan_study(cells, "response", "patient", "clusters", ref_level = 0, fraction = c(1, 4)))
#' @export
plot.cellshift_plan <- function(x, clusters = NULL, ...) {
  is_paired <- attr(whole_result(x, "plan", "plan_study"), "analysis")$is_paired
  data <- as.data.frame(x)[!is.na(x$power), ]
  if (nrow(data) == 0) {
    fail("No type has a power: {unique(x$note)}.")
  }
  data <- rows_of_types(data, clusters, "clusters")
  data$fraction <- factor(data$fraction)
  data$curve <- paste(data$outcome, data$fraction)
  outcomes <- c(distance = "Distance", abundance = "Abundance", genes = "Share of genes found")
  data$outcome <- factor(data$outcome, names(outcomes), outcomes)
  lines <- if (nlevels(data$fraction) > 1) ggplot2::guide_legend("Cells, relative to the pilot") else "none"
  band <- mapped(ymin = "low", ymax = "high", fill = "outcome", group = "curve")
  new_plot(data, mapped("n", "power", colour = "outcome"), if (is_paired) "Pairs" else "Donors in each arm", "Power") +
    ggplot2::geom_hline(yintercept = 0.8, colour = "grey45", linetype = "dotted") +
    (if ("low" %in% names(data)) ggplot2::geom_ribbon(band, colour = NA, alpha = 0.15, show.legend = FALSE)) +
    (if (length(unique(data$n)) > 1) ggplot2::geom_line(mapped(linetype = "fraction"))) +
    (if (length(unique(data$n)) < 8) ggplot2::geom_point(size = 1.2)) +
    filled_groups(stats::setNames(group_colours(3), outcomes)) +
    ggplot2::guides(linetype = lines) +
    ggplot2::scale_y_continuous(limits = c(0, 1), breaks = 0:5 / 5) +
    panels_by("cluster") +
    ggplot2::theme(legend.box = "vertical", legend.spacing.y = ggplot2::unit(0, "pt"))
}
