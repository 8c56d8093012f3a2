# Draws the value of each sample or unit, in the layout that the design calls for.

# `values` has a row for each of the `points`, and a column for each panel.
plot_units <- function(values, points, label, titles) {
  data <- data.frame(
    panel = factor(colnames(values)[col(values)], colnames(values)),
    score = c(values),
    point = c(row(values))
  )
  plot_points(data, points, label, titles)
}

# `data` has the columns `panel`, `score` and `point`. That is a position in `points`, which has each one's `group` and
# `replicate`, and any `course` from course_layout(). `titles` is named by panel.
plot_points <- function(data, points, label, titles) {
  point <- data$point
  data <- data.frame(data[names(data) != "point"], group = points$group[point], replicate = points$replicate[point])
  plot <- if (is.null(points$course)) plot_by_group(data, length(titles)) else plot_course(data, points$course, point)
  plot +
    ggplot2::facet_wrap("panel", scales = "free_y", labeller = ggplot2::as_labeller(titles)) +
    ggplot2::labs(y = label)
}

# Each replicate's course, and each arm's line or curve with its 95% band.
plot_course <- function(data, course, point) {
  data$position <- course$position[point]
  data$arm <- (course$arm %||% factor(rep("all", length(course$position))))[point]
  basis <- course$basis %||% diag(nlevels(as_labels(course$position)))[as_labels(course$position), , drop = FALSE]
  is_known <- is.finite(data$score)
  of_arm <- function(rows) fitted_course(data[rows, ], basis[point[rows], , drop = FALSE])
  curves <- do.call(rbind, lapply(split(which(is_known), data[is_known, c("panel", "arm")], drop = TRUE), of_arm))
  colours <- group_colours(nlevels(data$arm))
  ggplot2::ggplot(data, ggplot2::aes(.data$position, .data$score, colour = .data$arm, group = .data$arm)) +
    ggplot2::geom_ribbon(
      ggplot2::aes(ymin = .data$low, ymax = .data$high, fill = .data$arm),
      data = curves,
      alpha = 0.15,
      colour = NA,
      na.rm = TRUE
    ) +
    ggplot2::geom_line(
      ggplot2::aes(group = paste(.data$replicate, .data$arm)),
      data = data[is_known & stats::ave(point, data$replicate, data$arm, data$panel, FUN = length) > 1, ],
      alpha = 0.3,
      linewidth = 0.3
    ) +
    ggplot2::geom_point(size = 1.1, alpha = 0.7, na.rm = TRUE) +
    ggplot2::geom_line(data = curves, linewidth = 0.9) +
    ggplot2::scale_colour_manual(NULL, values = colours, aesthetics = c("colour", "fill")) +
    ggplot2::labs(x = course$name) +
    plot_theme() +
    (if (is.null(course$arm)) ggplot2::theme(legend.position = "none"))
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
  data$place <- if (is_continuous) {
    data$group
  } else {
    as.integer(data$group) + 0.3 * (scattered(data$replicate) - 0.5)
  }
  is_joined <- stats::ave(as.double(unclass(data$group)), data$replicate, FUN = function(own) length(unique(own))) > 1
  plot <- ggplot2::ggplot(data, ggplot2::aes(.data$place, .data$score))
  if (is_continuous) {
    plot <- plot + ggplot2::geom_point(colour = group_colours(1), na.rm = TRUE) + ggplot2::labs(x = NULL)
  } else {
    sizes <- tapply(data$replicate, data$group, function(own) length(unique(own)))
    is_crowded <- panels > 1 && sum(nchar(names(sizes))) > 16
    plot <- plot +
      ggplot2::geom_boxplot(
        ggplot2::aes(as.integer(.data$group), group = .data$group),
        outlier.shape = NA,
        width = 0.5,
        colour = "grey60",
        na.rm = TRUE
      ) +
      ggplot2::scale_colour_manual(values = group_colours(length(sizes))) +
      ggplot2::scale_x_continuous(
        NULL,
        breaks = seq_along(sizes),
        labels = sprintf(if (is_crowded) "%s (%d)" else "%s\n(n = %d)", names(sizes), sizes)
      )
  }
  plot +
    ggplot2::geom_line(
      ggplot2::aes(group = .data$replicate),
      data = data[is_joined, ],
      colour = "grey75",
      na.rm = TRUE
    ) +
    (if (!is_continuous) {
      ggplot2::geom_point(ggplot2::aes(colour = .data$group), size = 1.8, show.legend = FALSE, na.rm = TRUE)
    }) +
    plot_theme() +
    (if (!is_continuous && is_crowded) slanted_labels())
}
