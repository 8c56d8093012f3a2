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
  analysis <- result_part(x, "cellshift_plan", "analysis", "plan_study")
  data <- as.data.frame(x)[!is.na(x$power), ]
  if (nrow(data) == 0) {
    fail("No type has a power: {unique(x$note)}.")
  }
  clusters <- check_each_choice(clusters %||% utils::head(unique(data$cluster), 24), unique(data$cluster), "clusters")
  data <- data[data$cluster %in% clusters, ]
  data$cluster <- factor(data$cluster, unique(clusters))
  data$fraction <- factor(data$fraction)
  outcomes <- c(distance = "Distance", abundance = "Abundance", genes = "Share of genes found")
  ggplot2::ggplot(data, ggplot2::aes(.data$n, .data$power, colour = .data$outcome)) +
    ggplot2::geom_hline(yintercept = 0.8, colour = "grey45", linetype = "dotted") +
    (if ("low" %in% names(data)) {
      band <- ggplot2::aes(
        ymin = .data$low,
        ymax = .data$high,
        fill = .data$outcome,
        group = paste(.data$outcome, .data$fraction)
      )
      ggplot2::geom_ribbon(band, colour = NA, alpha = 0.15, show.legend = FALSE)
    }) +
    (if (length(unique(data$n)) > 1) ggplot2::geom_line(ggplot2::aes(linetype = .data$fraction))) +
    (if (length(unique(data$n)) < 8) ggplot2::geom_point(size = 1.2)) +
    ggplot2::scale_colour_manual(
      NULL,
      values = stats::setNames(group_colours(3), names(outcomes)),
      breaks = names(outcomes),
      labels = unname(outcomes),
      aesthetics = c("colour", "fill")
    ) +
    ggplot2::scale_linetype_discrete(
      "Cells, relative to the pilot",
      guide = if (nlevels(data$fraction) > 1) "legend" else "none"
    ) +
    ggplot2::scale_y_continuous("Power", limits = c(0, 1), breaks = 0:5 / 5) +
    ggplot2::facet_wrap("cluster", labeller = name_labeller()) +
    ggplot2::labs(x = if (analysis$is_paired) "Pairs" else "Donors in each arm") +
    plot_theme() +
    ggplot2::theme(legend.box = "vertical", legend.spacing.y = ggplot2::unit(0, "pt"))
}
