# The forms that many results are drawn in, and the way from a result to them.

# Returns the result table of that `kind`, from itself or from a study. Selecting columns drops what its plots need.
whole_result <- function(x, kind, maker) {
  x <- study_part(x, kind)
  if (identical(nrow(x), 0L)) {
    fail("{.arg x} has no rows.")
  }
  if (!inherits(x, paste0("cellshift_", kind)) || is.null(attr(x, "analysis"))) {
    fail("{.arg x} must be a result of {.fn {maker}} with all its columns, not {describe(x)}.")
  }
  x
}

# A table of tests with the shared names, its contrasts in their own order, and each row's `verdict`.
tests_to_draw <- function(x, fdr) {
  data <- with_shared_names(x)
  data[c("contrast", "verdict")] <- list(factor_in_order(test_labels(x)), verdicts(x$p.adj, fdr))
  data
}

# The rows of the `chosen` types, or of the first 24, with `cluster` as a factor in their order.
rows_of_types <- function(data, chosen, argument) {
  types <- unique(as.character(data$cluster))
  data$cluster <- factor(data$cluster, unique(check_each_choice(chosen %||% utils::head(types, 24), types, argument)))
  data[!is.na(data$cluster), ]
}

# Draws each `estimate` with its `low`, `high` and `verdict`, in the row of its level of `cluster`.
interval_plot <- function(data, title, ...) {
  lacking <- data[is.na(data$estimate), ]
  lacking[c("estimate", "text")] <- lapply(list(0, " no estimate"), rep, nrow(lacking))
  size <- if (nlevels(data$cluster) > 60) 1 else 2
  new_plot(data, mapped("estimate", "cluster", colour = "verdict"), title, ...) +
    ggplot2::geom_vline(xintercept = 0, colour = "grey75") +
    ggplot2::geom_linerange(mapped(xmin = "low", xmax = "high"), na.rm = TRUE, show.legend = FALSE) +
    ggplot2::geom_point(mapped(shape = "verdict"), size = size, na.rm = TRUE) +
    ggplot2::geom_text(mapped(label = "text"), lacking, hjust = 0, size = 0.8 + size, colour = "grey45") +
    verdict_scales(data$verdict) +
    name_axis(ggplot2::scale_y_discrete, limits = levels(data$cluster))
}

# Draws a heatmap with its first row at the top. `columns` name those of `data` for x, y and the fill. A column `mark`
# may name one of the shapes `marks`. An entry that is `lacking` is grey and crossed, so that it cannot pass for zero.
heatmap_of <- function(data, columns, scale, ..., marks = NULL, lacking = "no value", angle = 90) {
  data$mark <- data[["mark"]] %||% NA
  marked <- rbind(replace(data, "mark", lacking)[is.na(data[[columns[3]]]), ], data[!is.na(data$mark), ])
  is_fine <- nrow(data) > 3000 || length(unique(data[[columns[1]]])) > 50
  new_plot(data, mapped(columns[1:2], fill = columns[3]), ..., legend = "right") +
    (if (is_fine) ggplot2::geom_raster() else ggplot2::geom_tile(colour = "grey85")) +
    ggplot2::geom_point(mapped(shape = "mark"), marked, fill = "white", size = if (nrow(data) > 500) 1 else 1.7) +
    (if (nrow(marked) > 0) ggplot2::scale_shape_manual(NULL, values = c(marks, stats::setNames(4, lacking)))) +
    scale +
    name_axis(ggplot2::scale_x_discrete, guide = spaced_axis(angle = angle), expand = c(0, 0)) +
    name_axis(ggplot2::scale_y_discrete, limits = rev, expand = c(0, 0))
}
