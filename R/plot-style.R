# ggplot2 is slow to build a theme, so it is built once.
plot_theme <- function() {
  rlang::env_cache(
    drawing_cache,
    "theme",
    ggplot2::theme_bw() +
      ggplot2::theme(
        legend.position = "bottom",
        panel.grid.minor = ggplot2::element_blank(),
        strip.background = ggplot2::element_rect(fill = "grey95")
      )
  )
}

drawing_cache <- new.env()

# The first eight are Okabe and Ito's colours, which colour-blind readers can tell apart. Each later one is
# the colour that looks least like those before it and the white page.
group_colours <- function(count) {
  colours <- c("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#F0E442", "#000000")
  if (count > length(colours)) {
    grid <- expand.grid(h = seq(0, 345, 15), c = c(35, 60, 90), l = c(30, 45, 60, 75))
    candidates <- grDevices::hcl(grid$h, grid$c, grid$l)
    look <- function(colours) t(grDevices::convertColor(t(grDevices::col2rgb(colours)) / 255, "sRGB", "Lab"))
    looks <- look(candidates)
    gap_to <- function(colour) colSums((looks - c(look(colour)))^2)
    gaps <- Reduce(pmin, lapply(c(colours, "white", "grey75"), gap_to))
    while (length(colours) < min(count, 100)) {
      colours <- c(colours, candidates[which.max(gaps)])
      gaps <- pmin(gaps, gap_to(colours[length(colours)]))
    }
  }
  rep_len(colours, count)
}

# Breaks names into lines at spaces, underscores and slashes, and never within a word.
wrapped_name <- function(names, width) {
  wrap <- function(pieces) {
    add <- function(text, piece) {
      is_full <- nchar(sub(".*\n", "", text)) + nchar(trimws(piece)) > width
      if (is_full) paste0(trimws(text), "\n", piece) else paste0(text, piece)
    }
    Reduce(add, pieces) %||% ""
  }
  vapply(strsplit(as.character(names), "(?<=[ _/])", perl = TRUE), wrap, "")
}

name_labeller <- function(width = 18) {
  ggplot2::as_labeller(function(names) wrapped_name(names, width))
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

verdicts <- function(adjusted, fdr, levels = verdict_levels(fdr)) {
  factor(ifelse(is.na(adjusted), 3, 2 - (adjusted < fdr)), 1:3, levels)
}

verdict_scales <- function(fdr, levels = verdict_levels(fdr)) {
  list(
    ggplot2::scale_colour_manual(NULL, values = stats::setNames(c(group_colours(2)[2], "grey45", "grey45"), levels)),
    ggplot2::scale_shape_manual(NULL, values = stats::setNames(c(16, 1, 4), levels))
  )
}

# Labels that avoid overlapping each other. The seed is fixed, so that drawing a plot again places them alike.
# Crowded labels never come to rest, and more iterations do not place them better.
point_labels <- function(column, data, size = 2.8, ...) {
  ggrepel::geom_text_repel(
    ggplot2::aes(label = wrapped(.data[[column]], 24)),
    data = data,
    size = size,
    lineheight = 0.8,
    max.overlaps = Inf,
    max.time = 3,
    max.iter = 3000,
    seed = 1,
    segment.colour = "grey60",
    segment.size = 0.3,
    min.segment.length = 0.2,
    force = 3,
    force_pull = 0.3,
    ...
  )
}

# Whether a condition is better shown as an amount, such as age, than as a few groups.
is_amount <- function(values) {
  is.numeric(values) && length(unique(values)) > 6
}

wrapped <- function(text, width) {
  vapply(strwrap(text, width, simplify = FALSE), paste, "", collapse = "\n")
}

# Sorts the types by distance, smallest first, which puts the largest at the top of a vertical axis.
types_by_distance <- function(results) {
  names(sort(tapply(results$Dist., results$cluster, max, -1, na.rm = TRUE)))
}

# Draws a heatmap with its first row at the top. `x`, `y` and `fill` name columns of `data`.
heatmap_of <- function(data, x, y, fill, title, limits, is_square = TRUE) {
  ggplot2::ggplot(data, ggplot2::aes(.data[[x]], .data[[y]], fill = .data[[fill]])) +
    ggplot2::geom_raster() +
    ggplot2::scale_fill_gradientn(title, colours = grDevices::hcl.colors(9), limits = limits) +
    ggplot2::scale_x_discrete(guide = ggplot2::guide_axis(angle = 90, check.overlap = TRUE)) +
    ggplot2::scale_y_discrete(limits = rev, guide = ggplot2::guide_axis(check.overlap = TRUE)) +
    (if (is_square) ggplot2::coord_fixed else ggplot2::coord_cartesian)(expand = FALSE) +
    plot_theme() +
    ggplot2::theme(legend.position = "right")
}
