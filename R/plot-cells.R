#' Plot cells as a model sees them
#'
#' * `plot_markers()` shows the distribution of each marker in each class.
#' * `plot_umap()` draws the labelled cells and the predicted cells side by side, on the same UMAP.
#' * `plot_reconstruction()` draws three heatmaps: the values that an abnormality model was given, its
#'   reconstruction of them, and the difference (the residual). In all three, the cells are sorted by group and then
#'   by score.
#'
#' @param model A result of [fit_classifier()], or for `plot_reconstruction()` of [fit_abnormality()].
#' @param x Cells in any form that the model takes.
#' @param labels The cells' classes: a column name, one label per cell, or a clustering of these cells or of a
#'   subsample of them. For `plot_markers()`, the default is the predicted classes. `plot_umap()` shows predictions
#'   for the cells whose label is `NA`, or for all cells if every cell has a label.
#' @param by A column name, or one value per cell, to group the cells by.
#' @param cells The largest number of cells to show from each class, panel or group. They are drawn at random.
#' @inheritParams abnormality_scores
#' @return A ggplot.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' classifier <- fit_classifier(cohort, labels = "cell_type")
#' plot_markers(classifier, cohort)
#' if (requireNamespace("uwot", quietly = TRUE)) {
#'   plot_umap(classifier, cohort, "cell_type", cells = 200)
#' }
#'
#' healthy <- fit_abnormality(cohort, reference = cohort$group == "healthy", samples = "sample")
#' plot_reconstruction(healthy, cohort, by = "group")
#' @export
plot_markers <- function(model, x, labels = NULL, cells = 2000, assay = NULL, layer = NULL) {
  check_model(model, "cellshift_classifier", "fit_classifier")
  data <- as_marker_set(x, assay, layer, list(labels))
  classes <- if (is.null(labels)) stats::predict(model, data) else labels_among(data, labels, "labels")
  shown <- cells_for_model(model, data, classes, cells)
  ridge_plot(shown$values, classes[shown$drawn], cofactor = model$preprocessing$cofactor)
}

#' @rdname plot_markers
#' @export
plot_umap <- function(model, x, labels, cells = 3000, assay = NULL, layer = NULL) {
  if (!inherits(model, "cellshift_model")) {
    fail("{.arg model} must be a classifier, not {describe(model)}.", i = "Without one, use {.fn plot_cell_map}.")
  }
  check_model(model, "cellshift_classifier", "fit_classifier")
  data <- as_marker_set(x, assay, layer, list(labels))
  labels <- labels_among(data, labels, "labels")
  shown <- cells_for_model(model, data, is.na(labels), cells)
  map <- map_cells(shown$values)
  labels <- labels[shown$drawn]
  panel <- function(name, class, is_shown) data.frame(panel = name, class = as.character(class), map)[is_shown, ]
  points <- rbind(
    panel("Labelled", labels, !is.na(labels)),
    panel("Predicted", stats::predict(model, data[, shown$drawn]), is.na(labels) | !anyNA(labels))
  )
  points$class <- factor(points$class, union(model$classes, levels(labels)))
  class_map(points) + ggplot2::facet_wrap("panel")
}

#' @rdname plot_markers
#' @export
plot_reconstruction <- function(model, x, by = NULL, cells = 200, samples = NULL, assay = NULL, layer = NULL) {
  check_model(model, "cellshift_abnormality", "fit_abnormality")
  data <- as_marker_set(x, assay, layer, list(by, samples, model$sample_column))
  groups <- cell_labels(data, by %||% rep("cells", ncol(data)), "by")
  drawn <- drawn_cells(data, model_panel(model, data)$markers, groups, cells)
  samples <- known_samples(model, data, samples)[drawn]
  part <- function(type) suppressWarnings(score_cells(model, data[, drawn], samples, list(type = type), NULL)$values)
  parts <- list(Reconstruction = part("reconstruction"), Residual = part("residual"))
  parts <- c(list(Input = parts$Reconstruction + parts$Residual), parts)
  markers <- model$preprocessing$markers
  cell <- factor(order(order(groups[drawn], part("score"))))
  tiles <- expand.grid(cell = cell, marker = markers, part = names(parts))
  tiles[c("value", "group")] <- list(unlist(parts, use.names = FALSE), groups[drawn])
  scale <- signed_gradient("Scaled\nintensity", 1, breaks = -1:1)
  heatmap_of(tiles, c("cell", "marker", "value"), scale, "Cells, by rising score") +
    ggplot2::facet_grid(part ~ group, scales = "free_x", space = "free_x", labeller = name_labeller(14)) +
    ggplot2::guides(x = ggplot2::guide_none(), y = ggplot2::guide_axis(n.dodge = 1 + (length(markers) > 20))) +
    ggplot2::theme(
      axis.text.y = ggplot2::element_text(size = if (length(markers) > 15) 6 else 9),
      strip.text.x = ggplot2::element_text(angle = if (nlevels(groups) > 6) 90 else 0)
    )
}

# Like shown_cells(), but it uses the model's markers and the model's transformation.
cells_for_model <- function(model, data, groups, cells) {
  positions <- model_panel(model, data)$markers
  drawn <- drawn_cells(data, positions, groups, cells)
  list(drawn = drawn, values = transformed_values(data, drawn, positions, model$preprocessing))
}
