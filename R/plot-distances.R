#' Plot each cell type's distance with its interval
#'
#' @param scd.object,x A result of [scDist()] or [compare_conditions()].
#' @param fdr The false discovery rate under which a result is drawn as significant.
#' @param ... Passed on to the function that draws the plot.
#' @return A ggplot, with the largest distance at the top and a panel for each contrast.
#' @examples
#' sim <- simData(nct = 5, N1 = 4, N2 = 4, G = 100, nn = 10)
#' DistPlot(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
DistPlot <- function(scd.object, fdr = 0.05) {
  results <- as_scdist(scd.object)$results
  data <- tests_to_draw(results, fdr)
  data$cluster <- factor(data$cluster, types_by_distance(results))
  interval_plot(data, "Distance, with 95% interval") +
    ggplot2::expand_limits(x = if (!any(c(data$estimate, data$high) > 0, na.rm = TRUE)) 1 else 0) +
    contrast_panels(data$contrast)
}

# Returns the numbers of rows and columns of panels. More than four panels in a row leave no room for their axes.
contrast_grid <- function(contrasts) {
  rows <- ceiling(contrasts / 4)
  c(rows, ceiling(contrasts / rows))
}

contrast_panels <- function(contrasts) {
  panels_by("contrast", 26, ncol = contrast_grid(length(unique(contrasts)))[2])
}

# A column of panels for each value of `column`, and a row for each of several contrasts.
panel_columns <- function(data, column, ...) {
  rows <- if (!is.null(if_contrasts(data))) ggplot2::vars(.data$contrast)
  list(
    ggplot2::facet_grid(rows, ggplot2::vars(.data[[column]]), scales = "free_x", labeller = name_labeller(20), ...),
    ggplot2::theme(strip.text.y = ggplot2::element_text(angle = 0, size = 7))
  )
}

#' @rdname DistPlot
#' @export
plot.scDist <- function(x, ...) {
  DistPlot(x, ...)
}

#' Plot distance against significance
#'
#' @param scd.object A result of [scDist()] or [compare_conditions()].
#' @param sig_color,nonsig_color The colours of types with an adjusted p-value under `fdr`, and of
#'   the rest.
#' @param sig_line_color The colour of the line at `fdr`.
#' @inheritParams DistPlot
#' @return A ggplot with a panel for each contrast. If a panel has 15 types or fewer, all are named. Otherwise the
#'   significant types are named, up to the 12 with the largest distances. The caption counts the rows that have no
#'   test.
#' @examples
#' sim <- simData(nct = 6, N1 = 4, N2 = 4, G = 100, nn = 10)
#' FDRDistPlot(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
FDRDistPlot <- function(scd.object, sig_color = "orange", nonsig_color = "grey", sig_line_color = "blue", fdr = 0.05) {
  data <- tests_to_draw(as_scdist(scd.object)$results, fdr)
  untested <- sum(is.na(data$p.adj))
  if (untested == nrow(data)) {
    fail("No cell type has a p-value.")
  }
  data <- data[order(-data$estimate, data$p.adj, na.last = NA), ]
  data$evidence <- -log10(pmax(data$p.adj, 1e-300))
  to_name <- function(panel) if (nrow(panel) <= 15) panel else utils::head(panel[panel$p.adj < fdr, ], 12)
  caption <- paste0("The line is at FDR ", fdr, ".", if (untested > 0) sprintf(" Rows with no test: %d.", untested))
  new_plot(data, mapped("estimate", "evidence"), "Distance", "-log10 FDR", caption = caption, legend = "none") +
    ggplot2::geom_hline(yintercept = -log10(fdr), colour = sig_line_color, linetype = "dashed") +
    ggplot2::geom_point(mapped(colour = "verdict"), size = 2) +
    point_labels("cluster", do.call(rbind, lapply(split(data, data$contrast), to_name))) +
    group_scale(stats::setNames(c(sig_color, nonsig_color), levels(data$verdict)[1:2])) +
    room_for_labels() +
    contrast_panels(data$contrast)
}
