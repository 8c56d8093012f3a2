# UMAPs of cells, and the ways to colour them.

# Computes a UMAP, and returns the `x` and `y` of each row of `values`.
map_cells <- function(values) {
  rlang::check_installed("uwot")
  if (nrow(values) < 5) {
    fail("A map needs at least 5 cells, and there {?is/are} {nrow(values)}.")
  }
  map <- uwot::umap(values, n_neighbors = min(15, nrow(values) - 1), min_dist = 0.3)
  data.frame(x = unname(map[, 1]), y = unname(map[, 2]))
}

map_frame <- function(points, axes = paste("UMAP", 1:2), ..., legend = "right") {
  new_plot(points, mapped("x", "y"), axes[1], axes[2], ..., legend = legend) +
    ggplot2::guides(x = ggplot2::guide_none(), y = ggplot2::guide_none()) +
    ggplot2::theme(panel.grid = ggplot2::element_blank())
}

# Draws a map coloured by class. `points` has the columns `x`, `y` and `class`, and may have `panel`.
class_map <- function(points) {
  classes <- levels(points$class)
  # The cells are in order of sample, so they are mixed here. Otherwise the last sample would cover the others.
  points <- points[order(scattered(seq_len(nrow(points)))), ]
  # Colour alone cannot tell many classes apart, so each then has its number on the map too.
  is_numbered <- length(classes) > 8
  are_numbers <- all(grepl("^[0-9]+$", classes))
  numbers <- if (are_numbers) classes else seq_along(classes)
  labels <- if (is_numbered && !are_numbers) paste(numbers, classes) else classes
  label <- function(class) ifelse(is.na(class), "no class", wrapped(labels[match(class, classes)], 40))
  colours <- stats::setNames(group_colours(length(classes)), classes)
  map_frame(points, legend = if (length(classes) > 60) "none" else "right") +
    ggplot2::geom_point(mapped(colour = "class"), size = 0.4) +
    (if (is_numbered) class_numbers(points, numbers)) +
    group_scale(colours, labels = label, na.value = "grey75", ncol = ceiling((length(classes) + 1) / 22)) +
    ggplot2::theme(legend.key.size = ggplot2::unit(12, "pt"))
}

# Labels each class with its number. The label is set to one side and points at a cell in the middle of the class,
# so that it does not hide a small population.
class_numbers <- function(points, numbers) {
  middle <- function(own) own[which.min(abs(own$x - stats::median(own$x)) + abs(own$y - stats::median(own$y))), ]
  groups <- split(points, points[intersect(c("panel", "class"), names(points))], drop = TRUE)
  centres <- do.call(rbind, lapply(groups, middle))
  centres$number <- as.character(numbers[centres$class])
  point_labels("number", centres, size = 3.6, box.padding = 0.6, fontface = "bold", bg.colour = "white", bg.r = 0.18)
}

# Draws a map coloured by the column `value`. The highest values are drawn on top, since they are of most interest.
number_map <- function(points, title) {
  # A few extreme cells would otherwise take the whole scale.
  limits <- stats::quantile(points$value[is.finite(points$value)], c(0.002, 0.998), names = FALSE)
  map_frame(points[order(points$value, na.last = FALSE), ]) +
    ggplot2::geom_point(mapped(colour = "value"), size = 0.4) +
    gradient(title, limits, aesthetics = "colour")
}

# A panel for each column of `values`.
marker_maps <- function(points, values) {
  marker <- factor(rep(colnames(values), each = nrow(values)), colnames(values))
  number_map(data.frame(points, marker, value = c(values)), "Transformed\nintensity") + panels_by("marker")
}
