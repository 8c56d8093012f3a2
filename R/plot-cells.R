#' Plot cells as a model sees them
#'
#' `plot_markers()` shows each marker's density in each class. `plot_umap()` puts labelled and
#' predicted cells in one map. `plot_reconstruction()` has heatmaps of an autoencoder's input,
#' reconstruction and residual, with the cells in one order: by group, then by score.
#'
#' @param model A result of [fit_classifier()], or for `plot_reconstruction()` of [fit_abnormality()].
#' @param x Cells in any form that the model takes.
#' @param labels A column name, or one label per cell. For `plot_markers()` the default is the
#'   predicted classes. `plot_umap()` predicts the cells whose label is `NA`, or all if none is.
#' @param by A column name, or one value per cell, to group the cells by.
#' @param cells The most cells to draw at random, from each class, panel or group.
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
  classes <- if (is.null(labels)) stats::predict(model, data) else cell_labels(data, labels, "labels")
  drawn <- drawn_cells(model, data, classes, cells)
  values <- transformed_values(model, data, drawn)
  members <- split(seq_along(drawn), classes[drawn], drop = TRUE)
  ridge <- function(marker, at) {
    limits <- range(values[, marker])
    curve <- stats::density(
      values[members[[at]], marker],
      bw = max(diff(limits), 1e-6) / 35,
      n = 96,
      from = limits[1],
      to = limits[2]
    )
    data.frame(
      marker,
      class = names(members)[at],
      value = curve$x,
      base = -at,
      top = -at + 0.9 * curve$y / max(curve$y)
    )
  }
  grid <- expand.grid(marker = colnames(values), at = seq_along(members), stringsAsFactors = FALSE)
  ridges <- do.call(rbind, unname(Map(ridge, grid$marker, grid$at)))
  ridges$marker <- factor(ridges$marker, colnames(values))
  ridges$class <- factor(ridges$class, names(members))
  ggplot2::ggplot(ridges, ggplot2::aes(.data$value, ymin = .data$base, ymax = .data$top, fill = .data$class)) +
    ggplot2::geom_ribbon(show.legend = FALSE) +
    ggplot2::facet_wrap("marker", scales = "free_x", nrow = ceiling(ncol(values) / max(6, length(members) %/% 1.3))) +
    ggplot2::scale_fill_manual(values = group_colours(length(members))) +
    ggplot2::scale_y_continuous(NULL, breaks = -seq_along(members), labels = names(members)) +
    ggplot2::scale_x_continuous("Transformed intensity", n.breaks = 3, labels = as.character) +
    plot_theme() +
    ggplot2::theme(axis.text = ggplot2::element_text(size = 7))
}

#' @rdname plot_markers
#' @export
plot_umap <- function(model, x, labels, cells = 3000, assay = NULL, layer = NULL) {
  check_model(model, "cellshift_classifier", "fit_classifier")
  rlang::check_installed("uwot")
  data <- as_marker_set(x, assay, layer, list(labels))
  labels <- cell_labels(data, labels, "labels")
  drawn <- drawn_cells(model, data, is.na(labels), cells)
  values <- transformed_values(model, data, drawn)
  map <- uwot::umap(values, n_neighbors = min(15, length(drawn) - 1), min_dist = 0.3)
  is_labelled <- !is.na(labels[drawn])
  panel <- function(name, class, shown) {
    data.frame(panel = name, class = as.character(class), x = map[, 1], y = map[, 2])[shown, ]
  }
  points <- rbind(
    panel("Labelled", labels[drawn], is_labelled),
    panel("Predicted", stats::predict(model, data[, drawn]), !is_labelled | all(is_labelled))
  )
  points$class <- factor(points$class, union(model$classes, levels(labels)))
  # Colour alone cannot tell many classes apart, so each has its number on the map.
  centres <- stats::aggregate(points[c("x", "y")], points[c("panel", "class")], stats::median)
  ggplot2::ggplot(points, ggplot2::aes(.data$x, .data$y)) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$class), size = 0.4) +
    ggplot2::geom_label(ggplot2::aes(label = as.integer(.data$class)), data = centres, size = 2.8, alpha = 0.7) +
    ggplot2::facet_wrap("panel") +
    ggplot2::scale_colour_manual(
      NULL,
      values = stats::setNames(group_colours(nlevels(points$class)), levels(points$class)),
      labels = function(class) paste(match(class, levels(points$class)), class),
      guide = ggplot2::guide_legend(override.aes = list(size = 3), ncol = 4, byrow = TRUE)
    ) +
    ggplot2::labs(x = "UMAP 1", y = "UMAP 2") +
    plot_theme()
}

#' @rdname plot_markers
#' @export
plot_reconstruction <- function(model, x, by = NULL, cells = 200, samples = NULL, assay = NULL, layer = NULL) {
  check_model(model, "cellshift_abnormality", "fit_abnormality")
  data <- as_marker_set(x, assay, layer, list(by, samples, model$sample_column))
  groups <- cell_labels(data, by %||% rep("cells", ncol(data)), "by")
  drawn <- drawn_cells(model, data, groups, cells)
  samples <- known_samples(model, data, samples)[drawn]
  part <- function(type) suppressWarnings(score_cells(model, data[, drawn], samples, list(type = type), NULL)$values)
  parts <- list(Reconstruction = part("reconstruction"), Residual = part("residual"))
  parts <- c(list(Input = parts$Reconstruction + parts$Residual), parts)
  place <- order(order(groups[drawn], part("score")))
  markers <- model$preprocessing$markers
  tiles <- do.call(
    rbind,
    lapply(names(parts), function(name) {
      marker <- factor(rep(markers, each = length(drawn)), rev(markers))
      data.frame(part = name, group = groups[drawn], cell = place, marker, value = c(parts[[name]]))
    })
  )
  ggplot2::ggplot(tiles, ggplot2::aes(.data$cell, .data$marker, fill = pmax(pmin(.data$value, 1), -1))) +
    ggplot2::geom_raster() +
    ggplot2::facet_grid(ggplot2::vars(.data$part), ggplot2::vars(.data$group), scales = "free_x", space = "free_x") +
    ggplot2::scale_fill_gradient2(
      "Scaled intensity",
      low = "#2166AC",
      high = "#B2182B",
      limits = c(-1, 1),
      breaks = -1:1
    ) +
    ggplot2::scale_x_continuous("Cells, by rising score", breaks = NULL, expand = c(0, 0)) +
    ggplot2::labs(y = NULL) +
    plot_theme() +
    ggplot2::theme(panel.grid = ggplot2::element_blank())
}

drawn_cells <- function(model, data, groups, cells) {
  check_count(cells, least = 2)
  without_gaps(data, draw_per_sample(groups, cells), model_panel(model, data)$markers, NULL)
}

transformed_values <- function(model, data, drawn) {
  values <- marker_values(data, drawn, model_panel(model, data)$markers)
  colnames(values) <- model$preprocessing$markers
  transform_markers(values, model$preprocessing$cofactor)
}
