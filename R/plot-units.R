# Draws the value of each sample or unit, in the layout that the design calls for.

# `values` has a row for each of the `points`, and a column for each panel.
plot_units <- function(values, points, label, titles) {
  data <- data.frame(panel = factor_in_order(colnames(values))[col(values)], score = c(values), point = c(row(values)))
  plot_points(data, points, label, titles)
}

# `data` has the columns `panel`, `score` and `point`. That is a position in `points`, which has each one's `group` and
# `replicate`, and any `course` from course_layout(). `titles` is named by panel.
plot_points <- function(data, points, label, titles) {
  point <- data$point
  data <- data.frame(data[names(data) != "point"], group = points$group[point], replicate = points$replicate[point])
  plot <- if (is.null(points$course)) plot_by_group(data, length(titles)) else plot_course(data, points$course, point)
  plot + ggplot2::facet_wrap("panel", scales = "free_y", labeller = ggplot2::as_labeller(titles)) + ggplot2::ylab(label)
}

# Each replicate's course, and each arm's line or curve with its 95% band.
plot_course <- function(data, course, point) {
  data$position <- course$position[point]
  data$arm <- (course$arm %||% factor(rep("all", length(course$position))))[point]
  basis <- course$basis %||% diag(nlevels(as_labels(course$position)))[as_labels(course$position), , drop = FALSE]
  is_known <- is.finite(data$score)
  of_arm <- function(rows) fitted_course(data[rows, ], basis[point[rows], , drop = FALSE])
  curves <- do.call(rbind, lapply(split(which(is_known), data[is_known, c("panel", "arm")], drop = TRUE), of_arm))
  data$line <- paste(data$replicate, data$arm)
  joined <- data[is_known & stats::ave(point, data$line, data$panel, FUN = length) > 1, ]
  band <- mapped(ymin = "low", ymax = "high", fill = "arm")
  look <- mapped("position", "score", colour = "arm", group = "arm")
  new_plot(data, look, course$name, legend = if (is.null(course$arm)) "none" else "bottom") +
    ggplot2::geom_ribbon(band, curves, alpha = 0.15, colour = NA, na.rm = TRUE) +
    ggplot2::geom_line(mapped(group = "line"), joined, alpha = 0.3, linewidth = 0.3) +
    ggplot2::geom_point(size = 1.1, alpha = 0.7, na.rm = TRUE) +
    ggplot2::geom_line(data = curves, linewidth = 0.9) +
    filled_groups(group_colours(nlevels(data$arm)))
}

# The least squares fit of the drawn values. Its band counts replicates, by the sandwich estimate of the variance.
fitted_course <- function(data, basis) {
  decomposition <- qr(basis)
  axes <- qr.Q(decomposition)[, seq_len(decomposition$rank), drop = FALSE]
  residuals <- qr.resid(decomposition, data$score) / sqrt(pmax(1 - rowSums(axes^2), 1e-8))
  by_replicate <- rowsum(axes * residuals, data$replicate)
  error <- if (nrow(by_replicate) > 2 && nrow(axes) > ncol(axes)) {
    sqrt(rowSums((axes %*% crossprod(by_replicate)) * axes))
  }
  data$score <- qr.fitted(decomposition, data$score)
  margin <- stats::qt(0.975, max(nrow(by_replicate) - 1, 1)) * (error %||% NA)
  data.frame(data, low = data$score - margin, high = data$score + margin)[!duplicated(data$position), ]
}

# A box and a point for each sample in each group, with a line between the samples of one replicate.
plot_by_group <- function(data, panels) {
  is_continuous <- is_amount(data$group)
  data$group <- if (is_continuous) data$group else as_labels(data$group)
  # All the points of one donor get the same offset sideways.
  data$place <- if (is_continuous) data$group else as.integer(data$group) + 0.3 * (scattered(data$replicate) - 0.5)
  is_joined <- stats::ave(as.double(unclass(data$group)), data$replicate, FUN = function(own) length(unique(own))) > 1
  plot <- new_plot(data, mapped("place", "score"), legend = "none")
  lines <- ggplot2::geom_line(mapped(group = "replicate"), data[is_joined, ], colour = "grey75", na.rm = TRUE)
  if (is_continuous) {
    return(plot + lines + ggplot2::geom_point(colour = group_colours(1), na.rm = TRUE))
  }
  sizes <- tapply(data$replicate, data$group, function(own) length(unique(own)))
  is_crowded <- panels > 1 && sum(nchar(names(sizes))) > 16
  labels <- sprintf(if (is_crowded) "%s (%d)" else "%s\n(n = %d)", wrapped(names(sizes), 24), sizes)
  box <- ggplot2::aes(as.integer(.data$group), group = .data$group)
  plot +
    ggplot2::geom_boxplot(box, outlier.shape = NA, width = 0.5, colour = "grey60", na.rm = TRUE) +
    lines +
    ggplot2::geom_point(mapped(colour = "group"), size = 1.8, na.rm = TRUE) +
    group_scale(group_colours(length(sizes))) +
    ggplot2::scale_x_continuous(breaks = seq_along(sizes), labels = labels) +
    (if (is_crowded) ggplot2::guides(x = ggplot2::guide_axis(angle = 45)))
}
