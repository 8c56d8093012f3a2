#' Plot each cell type's distance with its interval
#'
#' @param scd.object,x A result of [scDist()].
#' @param fdr The false discovery rate under which a result is drawn as significant.
#' @param ... Passed on to the function that draws the plot.
#' @return A ggplot, with the largest distance at the top and a panel for each contrast.
#' @examples
#' sim <- simData(nct = 5, N1 = 4, N2 = 4, G = 100, nn = 10)
#' DistPlot(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
DistPlot <- function(scd.object, fdr = 0.05) {
  scd.object <- as_scdist(study_part(scd.object, "distances"))
  results <- scd.object$results
  data <- data.frame(
    cluster = factor(results$cluster, types_by_distance(results)),
    contrast = factor(test_labels(results), unique(test_labels(results))),
    distance = results$Dist.,
    low = results[["95% CI (low)"]],
    high = results[["95% CI (upper)"]],
    verdict = verdicts(results$p.adj, fdr)
  )
  where <- function(column, present) function(data) data[is.na(data[[column]]) != present, ]

  ggplot2::ggplot(data, ggplot2::aes(y = .data$cluster)) +
    ggplot2::geom_linerange(
      ggplot2::aes(xmin = .data$low, xmax = .data$high, colour = .data$verdict),
      data = where("low", TRUE),
      show.legend = FALSE
    ) +
    ggplot2::geom_point(
      ggplot2::aes(x = .data$distance, colour = .data$verdict, shape = .data$verdict),
      data = where("distance", TRUE),
      size = 2
    ) +
    ggplot2::geom_text(
      ggplot2::aes(x = 0, label = "no estimate"),
      data = where("distance", FALSE),
      hjust = 0,
      size = 3,
      colour = "grey45"
    ) +
    (if (!all(is.na(data$distance))) verdict_scales(fdr)) +
    ggplot2::scale_y_discrete(limits = levels(data$cluster)) +
    ggplot2::expand_limits(x = c(0, if (!any(c(data$distance, data$high) > 0, na.rm = TRUE)) 1)) +
    contrast_panels(data$contrast) +
    ggplot2::labs(x = "Distance, with 95% interval", y = NULL) +
    plot_theme()
}

# Returns the numbers of rows and columns of panels. More than four panels in a row leave no room for their axes.
contrast_grid <- function(contrasts) {
  rows <- ceiling(contrasts / 4)
  c(rows, ceiling(contrasts / rows))
}

contrast_panels <- function(contrasts) {
  ggplot2::facet_wrap("contrast", ncol = contrast_grid(length(unique(contrasts)))[2], labeller = name_labeller(26))
}

#' @rdname DistPlot
#' @export
plot.scDist <- function(x, ...) {
  DistPlot(x, ...)
}

#' Plot distance against significance
#'
#' @param scd.object A result of [scDist()].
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
  scd.object <- as_scdist(study_part(scd.object, "distances"))
  untested <- sum(is.na(scd.object$results$p.adj))
  results <- by_distance(scd.object$results[!is.na(scd.object$results$p.adj), ])
  if (nrow(results) == 0) {
    fail("No cell type has a p-value.")
  }
  data <- data.frame(
    cluster = results$cluster,
    contrast = factor(test_labels(results), unique(test_labels(scd.object$results))),
    distance = results$Dist.,
    evidence = -log10(pmax(results$p.adj, 1e-300)),
    significant = results$p.adj < check_number(fdr, most = 1)
  )
  to_name <- function(panel) if (nrow(panel) <= 15) panel else utils::head(panel[panel$significant, ], 12)
  ggplot2::ggplot(data, ggplot2::aes(.data$distance, .data$evidence)) +
    ggplot2::geom_hline(yintercept = -log10(fdr), colour = sig_line_color, linetype = "dashed") +
    ggplot2::geom_point(ggplot2::aes(colour = .data$significant), size = 2, show.legend = FALSE) +
    point_labels("cluster", do.call(rbind, lapply(split(data, data$contrast), to_name))) +
    ggplot2::scale_colour_manual(values = c("TRUE" = sig_color, "FALSE" = nonsig_color)) +
    ggplot2::scale_x_continuous("Distance", expand = ggplot2::expansion(0.12)) +
    ggplot2::scale_y_continuous("-log10 FDR", expand = ggplot2::expansion(0.1)) +
    contrast_panels(data$contrast) +
    ggplot2::labs(
      caption = paste0("The line is at FDR ", fdr, ".", if (untested > 0) sprintf(" Rows with no test: %d.", untested))
    ) +
    plot_theme()
}
