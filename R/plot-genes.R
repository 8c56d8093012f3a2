#' Plot one cell type's effects, by gene or by component
#'
#' `distGenes()` puts every gene's effect (`beta.hat`) in one strip, and names the genes at each end.
#' `plotBetas()` shows the effect on each principal component, with its 95% interval.
#'
#' @param scd.object A result of [scDist()] or [compare_conditions()].
#' @param cluster The cell type, as a row name of `scd.object$results`.
#' @param num_genes How many genes to name at each end.
#' @param add_reference_group Whether to label each end with the condition in which its genes are higher.
#' @return A ggplot.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 200, nn = 10)
#' out <- scDist(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' distGenes(out, "a")
#' plotBetas(out, "a")
#' @export
distGenes <- function(scd.object, cluster, num_genes = 5, add_reference_group = TRUE) {
  scd.object <- study_part(scd.object, "distances")
  row <- result_of(scd.object, cluster)
  effect <- unname(row$vals$beta.hat[, 1])
  genes <- data.frame(gene = scd.object$gene.names %||% seq_along(effect), effect, place = scattered(seq_along(effect)))
  extreme <- function(sign) utils::head(order(-sign * effect)[seq_len(sum(sign * effect > 0))], check_count(num_genes))
  at <- c(extreme(1), extreme(-1))
  genes$place[at] <- 1
  genes$colour <- I(replace(rep("grey70", nrow(genes)), at, way_colours[1 + (effect[at] < 0)]))
  reach <- 1.1 * max(abs(effect))
  ends <- data.frame(place = 0, effect = c(1.1, -1.1) * reach, text = c(row$direction$positive, row$direction$negative))
  new_plot(genes, mapped("place", "effect"), y = "Effect", title = row$cluster, subtitle = row$contrast) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey75") +
    ggplot2::geom_point(mapped(colour = "colour"), size = 1) +
    point_labels("gene", genes[at, ], direction = "y", nudge_x = 0.3, hjust = 0, ylim = c(-reach, reach)) +
    (if (check_flag(add_reference_group)) {
      ggplot2::geom_text(mapped(label = "text"), ends, hjust = 0, fontface = "bold")
    }) +
    ggplot2::scale_x_continuous(breaks = NULL, limits = c(0, 2))
}

#' @rdname distGenes
#' @export
plotBetas <- function(scd.object, cluster) {
  row <- result_of(scd.object, cluster, needs_components = TRUE)
  margin <- stats::qt(0.975, row$vals$dfs) * row$vals$beta_sd
  beta <- row$vals$beta
  data <- data.frame(component = seq_along(margin), beta, low = beta - margin, high = beta + margin)
  new_plot(data, mapped("component", "beta"), y = "Effect, with 95% interval", title = row$cluster) +
    ggplot2::labs(subtitle = row$contrast) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey75") +
    ggplot2::geom_linerange(mapped(ymin = "low", ymax = "high"), colour = group_colours(1), na.rm = TRUE) +
    ggplot2::geom_point(colour = group_colours(1)) +
    ggplot2::scale_x_continuous("Principal component", breaks = unique(pmax(1, round(pretty(data$component)))))
}
