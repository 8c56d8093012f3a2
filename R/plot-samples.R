#' Map the samples over all cell types
#'
#' Draws each sample as a point, placed by its expression in every cell type together with its proportions of the
#' types. A sample with few cells is moved towards the middle, because little is known about it. A line joins the
#' samples of one donor, and flagged samples are named.
#'
#' @param x A result of [check_samples()] or [compare_conditions()].
#' @param colour The column to colour by, from the samples' metadata or from `x$samples`.
#' @param label Whether to name every sample. By default they are all named if there are 24 or fewer.
#' @param ... Passed on to `plot_samples()`.
#' @return A ggplot.
#' @examples
#' sim <- simData(nct = 3, N1 = 5, N2 = 5, G = 100, nn = 20)
#' checked <- check_samples(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' plot_samples(checked, colour = "distance")
#' @export
plot_samples <- function(x, colour = "condition", label = NULL) {
  x <- check_result(study_part(x, "samples"), "cellshift_sample_check", "check_samples", "x")
  map <- x$map
  values <- map[[check_choice(colour, setdiff(names(map), c("x", "y", "replicate")))]]
  is_flagged <- nzchar(map$flag)
  points <- data.frame(map[c("x", "y")], donor = map$replicate, cells = map$n.cells, condition = values)
  points$sample <- ifelse(is_flagged, paste0(map$sample, ": ", map$flag), map$sample)
  named <- if (check_flag(label %||% (nrow(points) <= 24))) points else utils::head(points[is_flagged, ], 20)
  draw_samples(points, named, if (colour == "condition") x$analysis$tested else colour, attr(map, "shares")) +
    ggplot2::geom_point(data = points[is_flagged, ], shape = 1, size = 6)
}

#' @rdname plot_samples
#' @export
plot.cellshift_sample_check <- function(x, ...) {
  plot_samples(x, ...)
}

# Draws a map of samples. `samples` has the columns `x`, `y`, `donor`, `cells`, `sample` and `condition`, which sets
# the colour. `named` holds the rows to label, and `shares` the share of the variance on each axis.
draw_samples <- function(samples, named, title, shares) {
  is_continuous <- is_amount(samples$condition)
  samples$condition <- if (is_continuous) samples$condition else as_labels(samples$condition)
  axes <- sprintf("Component %d (%.0f%%)", 1:2, 100 * shares[1:2])
  joined <- samples[samples$donor %in% samples$donor[duplicated(samples$donor)], ]
  groups <- group_scale(group_colours(nlevels(samples$condition)), title, labels = function(names) wrapped(names, 24))
  new_plot(samples, mapped("x", "y"), axes[1], axes[2], legend = "right") +
    ggplot2::geom_line(mapped(group = "donor"), joined, colour = "grey80") +
    ggplot2::geom_point(mapped(colour = "condition", size = "cells")) +
    (if (nrow(named) > 0) point_labels("sample", named, point.size = 4)) +
    (if (is_continuous) gradient(title, aesthetics = "colour") else groups) +
    room_for_labels() +
    ggplot2::scale_size_area("Cells", max_size = 4, breaks = function(limits) unique(round(pretty(limits, 3)))) +
    ggplot2::guides(size = ggplot2::guide_legend(order = 1))
}

#' Map the samples of one cell type
#'
#' Shows the samples' mean expression on its first two principal components.
#' A line joins the samples of a paired donor. Look here for a sample that
#' stands apart, or for groups that are not the conditions.
#'
#' @inheritParams distGenes
#' @param label Whether to name the samples. By default they are named if there are 40 or fewer.
#' @return A ggplot.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 200, nn = 10)
#' plot_sample_map(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"), "a")
#' @export
plot_sample_map <- function(scd.object, cluster, label = NULL) {
  scd.object <- study_part(scd.object, "distances")
  row <- result_of(scd.object, cluster)
  units <- row$units %||% fail("The result has no samples, since {.arg random.effects} named none.")
  profiles <- units$profiles[seq_along(units$cells), , drop = FALSE]
  axes <- svd(cbind(profiles[, seq_len(units$exact %||% ncol(profiles))], 0), nu = 2, nv = 0)
  samples <- data.frame(
    sample = units$names,
    donor = units$donors,
    cells = units$cells,
    x = axes$u[, 1] * axes$d[1],
    y = axes$u[, 2] * axes$d[2],
    condition = units$condition
  )
  named <- samples[rep(check_flag(label %||% (nrow(samples) <= 40)), nrow(samples)), ]
  draw_samples(samples, named, scd.object$analysis$tested, axes$d^2 / sum(profiles^2)) +
    ggplot2::labs(title = row$cluster)
}
