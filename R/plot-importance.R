#' The genes behind one component
#'
#' Shows which genes drive one principal component of a result of [scDist()]. A gene's importance is the absolute
#' value of its loading on the component, multiplied by the effect of the condition on that gene. The effect comes
#' from the published method of [gene_effects()], with the same model and normalisation as `scd`.
#'
#' The p-values are those of that mixed model, and can be too small when there are few samples. To test genes, use
#' [gene_effects()]. If `scd` is of the calibrated method and names only paired donors, the model also gets a term for
#' each donor's samples.
#'
#' @param expr,meta.data The expression and the metadata that `scd` was computed from.
#' @param scd A result of [scDist()].
#' @param cluster The cell type, as a row name of `scd$results`.
#' @param component The number of the component.
#' @inheritParams scDist
#' @inheritParams DistPlot
#' @return A list with three elements:
#' * `FI` is each gene's importance.
#' * `plot` is a ggplot of each gene's effect against its loading.
#' * `pval` is each gene's p-value. It is `NA` for a gene that is detected in fewer than ten cells.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 100, nn = 10)
#' out <- scDist(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' importance <- featureImportance(sim$Y, sim$meta.data, out, cluster = "a", component = 1)
#' head(sort(abs(importance$FI), decreasing = TRUE))
#' importance$plot
#' @export
featureImportance <- function(expr, meta.data, scd, cluster, component, threads = NULL, fdr = 0.05) {
  row <- result_of(scd, cluster, needs_components = TRUE)
  check_number(check_count(component), 1, ncol(row$vals$loadings), "component")
  scd <- as_scdist(scd)
  cells <- request_cells(expr, new_request(scd$analysis$asked, meta.data = if (!missing(meta.data)) meta.data))
  effects <- gene_importance(cells, scd, row, component, threads)
  list(
    FI = stats::setNames(effects$importance, effects$gene),
    plot = plot_importance(effects, row, component, fdr),
    pval = stats::setNames(effects$p.val, effects$gene)
  )
}

plot_importance <- function(effects, row, component, fdr) {
  effects$verdict <- verdicts(effects$p.adj, fdr)
  axis <- paste("Loading on component", component)
  new_plot(effects, mapped("loading", "estimate"), axis, "Effect", title = row$cluster, subtitle = row$contrast) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey75") +
    ggplot2::geom_point(mapped(colour = "verdict", shape = "verdict"), size = 1.2, alpha = 0.7) +
    point_labels("gene", effects[utils::head(order(-abs(effects$importance)), 10), ]) +
    verdict_scales(effects$verdict) +
    room_for_labels()
}
