#' Look at cells before modelling them
#'
#' * `plot_histograms()` shows each marker's distribution in each sample or batch. Use it to spot drift and failed
#'   stains.
#' * `plot_density()` plots two markers against each other. Use it to choose a parent population.
#' * `plot_cell_map()` draws a UMAP of the cells.
#'
#' All three show transformed intensities. The axes of the first two are labelled in the instrument's units, which
#' [gate_cells()] takes. Their limits follow the bulk of the cells, so a stray event cannot stretch them.
#'
#' @param markers The markers to use, as names, positions or a marker class from the panel. `plot_density()` takes
#'   two. `plot_cell_map()` computes the UMAP from them. If its `colour` is a clustering, the default is the markers
#'   on which the clusters were found.
#' @param by A column name, or one value per cell. Each group gets a histogram or a panel.
#' @param colour What to colour by. For `plot_histograms()`, it is a column name or one value per cell, and must be
#'   the same for all cells of a group, as a batch would be. For `plot_cell_map()`, it may also be the names of
#'   markers, a number for each cell (such as a score from `predict()`), or a result of [cluster_cells()] or
#'   [name_clusters()] for these cells or a subsample of them.
#' @param cells The largest number of cells to show from each group, or in total for `plot_cell_map()`. They are
#'   drawn at random, so call [set.seed()] first to get the same map again in other colours.
#' @param units Whether to label the axes in the `"instrument"`'s units, or on the `"transformed"` scale that
#'   [subset()][subset.cell_set] uses.
#' @inheritParams fit_classifier
#' @return A ggplot.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' plot_histograms(cohort, by = "sample", colour = "group")
#' plot_density(cohort, c("CD45", "EpCAM"), by = "group")
#' if (requireNamespace("uwot", quietly = TRUE)) {
#'   plot_cell_map(cohort, colour = c("CD3", "Ki67"), cells = 300)
#' }
#' @export
plot_histograms <- function(
  x,
  by = "sample",
  markers = NULL,
  colour = NULL,
  cells = 2000,
  cofactor = "auto",
  assay = NULL,
  layer = NULL,
  units = c("instrument", "transformed")
) {
  data <- as_marker_set(x, assay, layer, list(by, colour))
  groups <- groups_to_draw(data, if (!identical(by, "sample") || has_column(data, by)) by)
  shown <- shown_cells(data, choose_markers(data, markers, list(by, colour)), groups, cells, cofactor)
  groups <- groups[shown$drawn]
  cofactor <- labelling_cofactor(shown, units)
  if (is.null(colour)) {
    return(ridge_plot(shown$values, groups, cofactor = cofactor))
  }
  fills <- cell_labels(data, colour, "colour")[shown$drawn]
  if (!lies_within(combine_codes(list(groups)), fills)) {
    fail("{.arg colour} must be the same for all the cells of a group in {.arg by}.")
  }
  ridge_plot(shown$values, factor(groups, unique(groups[order(fills, groups)])), fills, cofactor)
}

#' @rdname plot_histograms
#' @export
plot_density <- function(
  x,
  markers,
  by = NULL,
  cells = 50000,
  cofactor = "auto",
  assay = NULL,
  layer = NULL,
  units = c("instrument", "transformed")
) {
  data <- as_marker_set(x, assay, layer, list(by))
  markers <- choose_markers(data, markers, list(by))
  if (length(markers$names) != 2) {
    fail("{.arg markers} must be two markers, not {length(markers$names)}.")
  }
  groups <- groups_to_draw(data, by)
  shown <- shown_cells(data, markers, groups, cells, cofactor)
  limits <- apply(shown$values, 2, bulk_limits, simplify = FALSE)
  points <- data.frame(x = piled(shown$values[, 1], limits[[1]]), y = piled(shown$values[, 2], limits[[2]]))
  points$group <- groups[shown$drawn]
  ticks <- Map(intensity_ticks, lapply(labelling_cofactor(shown, units) %||% c(NA, NA), asinh_display), limits)
  # Fewer cells need larger bins, or no bin would hold more than one.
  bins <- min(150, max(30, round(sqrt(nrow(points) / nlevels(groups)))))
  new_plot(points, mapped("x", "y"), markers$names[1], markers$names[2]) +
    ggplot2::geom_bin_2d(ggplot2::aes(fill = ggplot2::after_stat(sqrt(.data$ncount))), bins = bins) +
    (if (!is.null(by)) panels_by("group")) +
    gradient("Density", 0:1, breaks = 0:1, labels = c("low", "high")) +
    tick_axes(ticks[[1]], ticks[[2]]) +
    ggplot2::coord_cartesian(limits[[1]], limits[[2]]) +
    ggplot2::theme(aspect.ratio = 1)
}

#' @rdname plot_histograms
#' @export
plot_cell_map <- function(
  x,
  colour = NULL,
  markers = NULL,
  cells = 5000,
  cofactor = "auto",
  assay = NULL,
  layer = NULL
) {
  data <- as_marker_set(x, assay, layer, list(colour))
  is_marker <- function(name) !is.null(feature_position(data, name))
  is_by_marker <- is.character(colour) && length(colour) %in% 1:200 && all(vapply(colour, is_marker, NA))
  # In a data frame, a column can be a marker or metadata. It counts as a marker if it would be one by default.
  if (is_by_marker && has_column(data, colour[1])) {
    is_by_marker <- all(colour %in% choose_markers(data, NULL, list())$names)
  }
  eligible <- one_group(ncol(data))
  title <- if (rlang::is_string(colour)) colour
  if (inherits(colour, "cellshift_clusters")) {
    inherited <- inherit_markers(colour, markers, cofactor)
    markers <- inherited$markers
    cofactor <- inherited$cofactor
    colour <- labels_among(data, colour, "colour")
    eligible[is.na(colour)] <- NA
  }
  shown <- shown_cells(data, choose_markers(data, markers, if (!is_by_marker) list(colour)), eligible, cells, cofactor)
  points <- map_cells(shown$values)
  if (is_by_marker) {
    markers <- choose_markers(data, colour, list())
    # An unnamed vector of cofactors belongs to the markers of the map, and the markers to colour by may be others.
    own <- if (length(cofactor) > 1 && is.null(names(cofactor))) "auto" else cofactor
    values <- transformed_values(data, shown$drawn, markers$positions, markers_scale(data, markers, own))
    return(marker_maps(points, values))
  }
  values <- if (!is.null(colour)) per_cell(data, colour, "colour")[shown$drawn]
  if (is.null(colour)) {
    map_frame(points) + ggplot2::geom_point(size = 0.4, colour = "grey35")
  } else if (is.double(values) && !is.object(values) || is.integer(values) && length(unique(values)) > 30) {
    number_map(cbind(points, value = values), title %||% "Value")
  } else {
    class_map(cbind(points, class = as_labels(values)))
  }
}

labelling_cofactor <- function(shown, units) {
  if (check_choice(units, c("instrument", "transformed")) == "instrument") shown$cofactor
}

groups_to_draw <- function(data, by) {
  groups <- if (is.null(by)) one_group(ncol(data)) else cell_labels(data, by, "by")
  if (!nlevels(groups) %in% 1:500) {
    fail("{.arg by} makes {nlevels(groups)} groups, and a plot can show between 1 and 500.")
  }
  groups
}

markers_scale <- function(data, markers, cofactor) {
  new_preprocessing(data, seq_len(ncol(data)), markers, cofactor)
}

# Draws cells at random from each group. Returns their positions as `drawn`, their transformed `values`, and the
# `cofactor`.
shown_cells <- function(data, markers, groups, cells, cofactor) {
  if (length(markers$names) > 200) {
    fail("A plot can show up to 200 markers, and not {length(markers$names)}. Choose some with {.arg markers}.")
  }
  drawn <- drawn_cells(data, markers$positions, groups, cells)
  scale <- markers_scale(data, markers, cofactor)
  list(drawn = drawn, values = transformed_values(data, drawn, markers$positions, scale), cofactor = scale$cofactor)
}

drawn_cells <- function(data, positions, groups, cells) {
  check_count(cells, least = 2)
  without_gaps(data, draw_per_sample(groups, cells), positions, NULL)
}

transformed_values <- function(data, drawn, positions, preprocessing) {
  values <- marker_values(data, drawn, positions)
  colnames(values) <- preprocessing$markers
  transform_markers(values, preprocessing$cofactor)
}

# A panel for each column of `values`, with a smoothed histogram for each group. `fills` colour the groups. With
# the `cofactor` that transformed the values, the axes are labelled in the instrument's units.
ridge_plot <- function(values, groups, fills = NULL, cofactor = NULL) {
  members <- split(seq_along(groups), groups, drop = TRUE)
  limits <- apply(values, 2, function(own) range(vapply(members, function(at) bulk_limits(own[at], 0.005, 0), c(0, 0))))
  shifts <- cumsum(2 * (limits[2, ] - limits[1, ]) + 2) - limits[2, ]
  ridge <- function(column, row) {
    width <- max(diff(limits[, column]), 1e-6)
    ends <- limits[, column] + c(-0.04, 0.04) * width
    own <- values[members[[row]], column]
    curve <- stats::density(own, bw = width / 40, n = 96, from = ends[1], to = ends[2], na.rm = TRUE)
    list(column = column, row = row, value = curve$x, base = -row, top = 0.95 * curve$y / max(curve$y) - row)
  }
  ridges <- stack_columns(Map(ridge, seq_len(ncol(values)), rep(seq_along(members), each = ncol(values))))
  ridges$marker <- factor_in_order(colnames(values))[ridges$column]
  ridges$class <- factor_in_order(names(members))[ridges$row]
  ridges$fill <- (fills %||% groups)[vapply(members, `[`, 0L, 1)][ridges$row]
  ridges$shift <- shifts[ridges$column]
  ticks <- Map(intensity_ticks, lapply(cofactor %||% NA, asinh_display), asplit(limits, 2))
  look <- ggplot2::aes(.data$value + .data$shift, ymin = .data$base, ymax = .data$top, group = .data$class)
  rows <- ceiling(ncol(values) / min(15, max(6, length(members) %/% 1.4)))
  new_plot(ridges, look, if (is.null(cofactor)) "Transformed intensity" else "Intensity") +
    ggplot2::geom_ribbon(mapped(fill = "fill"), show.legend = !is.null(fills)) +
    panels_by("marker", 10, scales = "free_x", nrow = rows) +
    ggplot2::scale_fill_manual(NULL, values = group_colours(length(unique(ridges$fill)))) +
    tick_axes(shifted_ticks(ticks, shifts), list(at = -seq_along(members), labels = names(members)), c(0.02, 0)) +
    ggplot2::theme(
      axis.text = ggplot2::element_text(size = 7),
      strip.text = ggplot2::element_text(size = 7, margin = ggplot2::margin(2, 0, 2, 0)),
      panel.spacing = ggplot2::unit(3, "pt")
    )
}
