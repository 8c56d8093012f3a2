plot_theme <- function() {
  ggplot2::theme_bw() +
    ggplot2::theme(
      legend.position = "bottom",
      panel.grid.minor = ggplot2::element_blank(),
      strip.background = ggplot2::element_rect(fill = "grey95")
    )
}

# Okabe and Ito's colours, which colour-blind readers can tell apart. Past eight, viridis.
group_colours <- function(count) {
  okabe_ito <- c("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#F0E442", "#000000")
  if (count <= length(okabe_ito)) okabe_ito[seq_len(count)] else grDevices::hcl.colors(count, "viridis")
}

slanted_labels <- function() {
  ggplot2::theme(axis.text.x = ggplot2::element_text(angle = 45, hjust = 1))
}

# A row for each entry of a matrix, with its row and column as factors.
long_form <- function(values, names) {
  stats::setNames(as.data.frame(as.table(values)), names)
}

verdict_levels <- function(fdr) {
  c(paste("FDR <", format(check_number(fdr, most = 1))), "not significant", "no test")
}

verdicts <- function(adjusted, fdr) {
  factor(ifelse(is.na(adjusted), 3, 2 - (adjusted < fdr)), 1:3, verdict_levels(fdr))
}

verdict_scales <- function(fdr) {
  list(
    ggplot2::scale_colour_manual(
      NULL,
      values = stats::setNames(c(rev(group_colours(2)), "grey45"), verdict_levels(fdr))
    ),
    ggplot2::scale_shape_manual(NULL, values = stats::setNames(c(16, 1, 4), verdict_levels(fdr)))
  )
}

# Labels that move out of each other's way, alike on every drawing.
point_labels <- function(column, data, ...) {
  ggrepel::geom_text_repel(
    ggplot2::aes(label = wrapped(.data[[column]], 24)),
    data = data,
    size = 2.8,
    lineheight = 0.8,
    max.overlaps = Inf,
    max.time = 3,
    max.iter = 30000,
    seed = 1,
    segment.colour = "grey60",
    segment.size = 0.3,
    min.segment.length = 0.2,
    force = 3,
    force_pull = 0.3,
    ...
  )
}

wrapped <- function(text, width) {
  vapply(strwrap(text, width, simplify = FALSE), paste, "", collapse = "\n")
}

# Smallest first, which puts the largest at the top of a vertical axis.
types_by_distance <- function(results) {
  names(sort(tapply(results$Dist., results$cluster, max, -1, na.rm = TRUE)))
}

# Square tiles, with the first row at the top. `x`, `y` and `fill` are columns of `data`.
heatmap_of <- function(data, x, y, fill, title, limits) {
  ggplot2::ggplot(data, ggplot2::aes(.data[[x]], .data[[y]], fill = .data[[fill]])) +
    ggplot2::geom_raster() +
    ggplot2::scale_fill_gradientn(title, colours = grDevices::hcl.colors(9), limits = limits) +
    ggplot2::scale_x_discrete(guide = ggplot2::guide_axis(angle = 90, check.overlap = TRUE)) +
    ggplot2::scale_y_discrete(limits = rev, guide = ggplot2::guide_axis(check.overlap = TRUE)) +
    ggplot2::coord_fixed(expand = FALSE) +
    plot_theme() +
    ggplot2::theme(legend.position = "right")
}
