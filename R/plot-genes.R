#' Plot one cell type's effects, by gene or by component
#'
#' `distGenes()` puts every gene's effect (`beta.hat`) in one strip, and names the genes at each end.
#' `plotBetas()` shows the effect on each principal component, with its 95% interval.
#'
#' @param scd.object A result of [scDist()].
#' @param cluster The name of a row of its `results`.
#' @param num_genes How many genes to name at each end.
#' @param add_reference_group Whether to say which group each end is higher in.
#' @return A ggplot.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 200, nn = 10)
#' out <- scDist(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' distGenes(out, "a")
#' plotBetas(out, "a")
#' @export
distGenes <- function(scd.object, cluster, num_genes = 5, add_reference_group = TRUE) {
  row <- result_of(scd.object, cluster)
  effect <- unname(row$vals$beta.hat[, 1])
  # Multiples of the golden ratio spread the points evenly, without touching the user's seed.
  genes <- data.frame(
    gene = scd.object$gene.names %||% seq_along(effect),
    effect,
    place = (seq_along(effect) * 0.618034) %% 1
  )
  extreme <- function(sign) utils::head(order(-sign * effect)[seq_len(sum(sign * effect > 0))], check_count(num_genes))
  named <- genes[c(extreme(1), extreme(-1)), ]
  named$place <- rep(1, nrow(named))
  genes$place[c(extreme(1), extreme(-1))] <- NA
  reach <- 1.1 * max(abs(effect))
  ends <- data.frame(effect = c(1.1, -1.1) * reach, text = c(row$direction$positive, row$direction$negative))

  ggplot2::ggplot(genes, ggplot2::aes(.data$place, .data$effect)) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey75") +
    ggplot2::geom_point(colour = "grey60", size = 0.8, alpha = 0.6, na.rm = TRUE) +
    ggplot2::geom_point(ggplot2::aes(colour = I(group_colours(2)[1 + (.data$effect > 0)])), data = named) +
    point_labels("gene", named, direction = "y", nudge_x = 0.3, hjust = 0, ylim = c(-reach, reach)) +
    (if (check_flag(add_reference_group)) {
      ggplot2::geom_text(ggplot2::aes(x = 0, label = .data$text), data = ends, hjust = 0, fontface = "bold")
    }) +
    ggplot2::scale_x_continuous(NULL, breaks = NULL, limits = c(0, 2)) +
    ggplot2::labs(y = "Effect", title = row$cluster, subtitle = row$contrast) +
    plot_theme()
}

#' @rdname distGenes
#' @export
plotBetas <- function(scd.object, cluster) {
  row <- result_of(scd.object, cluster, needs_components = TRUE)
  margin <- stats::qt(0.975, row$vals$dfs) * row$vals$beta_sd
  data <- data.frame(component = seq_along(margin), beta = row$vals$beta, margin)
  ggplot2::ggplot(data, ggplot2::aes(.data$component, .data$beta)) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey75") +
    ggplot2::geom_linerange(
      ggplot2::aes(ymin = .data$beta - .data$margin, ymax = .data$beta + .data$margin),
      colour = group_colours(1),
      na.rm = TRUE
    ) +
    ggplot2::geom_point(colour = group_colours(1)) +
    ggplot2::scale_x_continuous("Principal component", breaks = unique(pmax(1, round(pretty(data$component))))) +
    ggplot2::labs(y = "Effect, with 95% interval", title = row$cluster, subtitle = row$contrast) +
    plot_theme()
}

#' Map the samples of one cell type
#'
#' Shows the samples' mean expression on its first two principal components, after any cell-level
#' covariate is removed. A line joins the samples of a paired donor. Look here for a sample that
#' stands apart, or for groups that are not the conditions.
#'
#' @inheritParams distGenes
#' @param label Whether to name the samples. The default does when there are 40 or fewer.
#' @return A ggplot.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 200, nn = 10)
#' plot_sample_map(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"), "a")
#' @export
plot_sample_map <- function(scd.object, cluster, label = NULL) {
  row <- result_of(scd.object, cluster)
  units <- row$units %||% fail("The result has no samples, since {.arg random.effects} named none.")
  axes <- svd(cbind(units$profiles[seq_along(units$cells), , drop = FALSE], 0), nu = 2, nv = 0)
  shares <- sprintf("Component %d (%.0f%%)", 1:2, 100 * axes$d[1:2]^2 / sum(axes$d^2))
  is_continuous <- is.numeric(units$condition) && length(unique(units$condition)) > 6
  samples <- data.frame(
    sample = units$names,
    donor = units$donors,
    cells = units$cells,
    x = axes$u[, 1] * axes$d[1],
    y = axes$u[, 2] * axes$d[2],
    condition = if (is_continuous) units$condition else as_labels(units$condition)
  )
  name <- scd.object$analysis$tested
  ggplot2::ggplot(samples, ggplot2::aes(.data$x, .data$y)) +
    ggplot2::geom_line(
      ggplot2::aes(group = .data$donor),
      data = samples[samples$donor %in% samples$donor[duplicated(samples$donor)], ],
      colour = "grey80"
    ) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$condition, size = .data$cells)) +
    (if (check_flag(label %||% (nrow(samples) <= 40))) point_labels("sample", samples, point.size = 4)) +
    (if (is_continuous) {
      ggplot2::scale_colour_gradientn(name, colours = grDevices::hcl.colors(9))
    } else {
      ggplot2::scale_colour_manual(name, values = group_colours(nlevels(samples$condition)))
    }) +
    ggplot2::scale_x_continuous(expand = ggplot2::expansion(0.15)) +
    ggplot2::scale_y_continuous(expand = ggplot2::expansion(0.15)) +
    ggplot2::scale_size_area("Cells", max_size = 4, breaks = function(limits) unique(round(pretty(limits, 3)))) +
    ggplot2::guides(size = ggplot2::guide_legend(order = 1)) +
    ggplot2::labs(x = shares[1], y = shares[2], title = row$cluster) +
    plot_theme() +
    ggplot2::theme(legend.position = "right")
}
