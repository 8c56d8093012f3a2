#' Plot each cluster's markers
#'
#' Draws a heatmap of the median of each transformed marker in each cluster. Each row is labelled with the cluster's
#' number, its name if it has one, and its share of the cells. If the clusters were named by rules, a dot shows
#' where a cluster counted as positive for a marker that the rules use.
#'
#' @param x A result of [cluster_cells()] or [name_clusters()].
#' @param scale Whether to rescale each marker to run from 0 in its lowest cluster to 1 in its highest. This makes
#'   dim markers visible, but a marker that no cell expresses will also look bright in some cluster.
#' @param cluster Whether to sort the rows and columns so that similar clusters and similar markers are together.
#' @param ... Passed on to `plot_clusters()`.
#' @return A ggplot.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' plot_clusters(cluster_cells(cohort))
#' @export
plot_clusters <- function(x, scale = FALSE, cluster = TRUE) {
  check_result(x, "cellshift_clusters", "cluster_cells")
  values <- x$medians
  if (check_flag(scale)) {
    values <- sweep(values, 2, apply(values, 2, min))
    values <- sweep(values, 2, pmax(apply(values, 2, max), 1e-12), "/")
  }
  check_flag(cluster)
  in_order <- function(values) {
    is_sorted <- cluster && nrow(values) > 2 && nrow(values) <= 2000
    if (is_sorted) stats::hclust(stats::dist(values), "average")$order else seq_len(nrow(values))
  }
  rows <- in_order(values)
  if (cluster && !is.null(x$type_of_cluster)) {
    rows <- rows[order(x$type_of_cluster[rows])]
  }
  columns <- in_order(t(values))
  names <- if (is.null(x$type_of_cluster)) "" else ifelse(is.na(x$type_of_cluster), "", paste0(x$type_of_cluster, ", "))
  rownames(values) <- sprintf("%s%s (%s)", names, rownames(values), percent(x$n.cells / sum(x$n.cells)))

  data <- long_form(values[rows, columns, drop = FALSE], c("cluster", "marker", "median"))
  thresholds <- if (is.null(x$thresholds)) NA else x$thresholds[as.character(data$marker)]
  data$mark <- ifelse(c(x$medians[rows, columns]) > thresholds, "positive", NA)
  fill <- gradient(if (scale) "Scaled\nmedian" else "Median")
  heatmap_of(data, c("marker", "cluster", "median"), fill, y = "Cluster", marks = c(positive = 21))
}

#' @rdname plot_clusters
#' @export
plot.cellshift_clusters <- function(x, ...) {
  plot_clusters(x, ...)
}

#' @rdname cluster_robustness
#' @export
plot.cellshift_robustness <- function(x, ...) {
  tiles <- function(values, index) cbind(long_form(values, c("run", "other", "agreement")), index)
  data <- rbind(tiles(x$ari, "Adjusted Rand index"), tiles(x$ami, "Adjusted mutual information"))
  data$index <- factor_in_order(data$index)
  heatmap_of(data, c("other", "run", "agreement"), gradient("Agreement", c(min(data$agreement, 0), 1))) +
    panels_by("index", 30) +
    ggplot2::theme(aspect.ratio = 1)
}

#' @rdname marker_states
#' @param value What `plot()` draws: `"median"` or `"percent.positive"`.
#' @param ... Not used.
#' @export
plot.cellshift_marker_states <- function(x, value = c("median", "percent.positive"), ...) {
  value <- check_choice(value, c("median", "percent.positive"))
  if (all(is.na(x[[value]]))) {
    fail("No marker has a {.field {value}}.", i = "A percentage needs {.arg thresholds} or {.arg controls}.")
  }
  data <- data.frame(marker = x$marker, sample = factor_in_order(x[[1]]), x[c(value, "cluster")])
  lacking <- setdiff(data$marker, data$marker[!is.na(x[[value]])])
  caption <- if (length(lacking) > 0) wrapped(paste0("No value for ", toString(lacking), "."), 70)
  scale <- if (value == "median") gradient("Median") else gradient("Percent\npositive", c(0, 100))
  heatmap_of(data[!data$marker %in% lacking, ], names(data), scale, caption = caption) +
    panels_by("cluster", 24, ncol = state_columns(x)) +
    ggplot2::theme(axis.text = ggplot2::element_text(size = 7))
}

# The number of heatmaps of marker states that fit side by side.
state_columns <- function(states) {
  max(1, min(5, 100 %/% nlevels(states$marker)))
}
