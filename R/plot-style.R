# ggplot2 is slow to build a theme, so it is built once.
plot_theme <- function() {
  if (is.null(drawing_cache$theme)) {
    drawing_cache$theme <- ggplot2::theme_bw() +
      ggplot2::theme(legend.position = "bottom", panel.grid.minor = ggplot2::element_blank()) +
      ggplot2::theme(strip.background = ggplot2::element_rect(fill = "grey95"), strip.clip = "off")
  }
  drawing_cache$theme
}

drawing_cache <- new.env()

# An empty plot in the package's theme. `x`, `y` and `...` are its titles, as labs() takes them.
new_plot <- function(data, mapping, x = NULL, y = NULL, ..., legend = "bottom") {
  ggplot2::ggplot(data, mapping) +
    ggplot2::labs(x = x, y = y, ...) +
    plot_theme() +
    ggplot2::theme(legend.position = legend)
}

# As aes(), from the names of columns.
mapped <- function(...) {
  do.call(ggplot2::aes, rlang::data_syms(as.list(c(...))))
}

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

# Breaks text into lines at spaces, underscores and slashes. Only a word of over 25 letters can be broken within.
wrapped <- function(text, width) {
  line <- sprintf("(?m)(.{1,%d}([ _/]|$)|[^ _/\n]{1,%d}[ _/]?)", width, max(width, 25))
  sub("\n$", "", gsub(" *\n+", "\n", gsub(line, "\\1\n", text, perl = TRUE)))
}

name_labeller <- function(width = 18) {
  ggplot2::as_labeller(function(names) wrapped(names, width))
}

panels_by <- function(columns, width = 18, ...) {
  ggplot2::facet_wrap(columns, labeller = name_labeller(width), ...)
}

# The name of the column of contrasts, if there are several to tell apart.
if_contrasts <- function(data) {
  if (length(unique(data$contrast)) > 1) "contrast"
}

spaced_axis <- function(...) {
  ggplot2::guide_axis(..., check.overlap = TRUE)
}

name_axis <- function(scale, ..., guide = spaced_axis()) {
  scale(labels = function(names) wrapped(names, 40), guide = guide, ...)
}

# A colour scale for amounts. Those beyond the `limits` get the colours of its ends.
gradient <- function(title, limits = NULL, colours = grDevices::hcl.colors(9), ...) {
  ggplot2::scale_fill_gradientn(title, colours = colours, limits = limits, oob = piled, na.value = "grey70", ...)
}

signed_gradient <- function(title, reach, ...) {
  gradient(title, c(-reach, reach), grDevices::hcl.colors(9, "Blue-Red 3"), ...)
}

way_colours <- c(up = "#B2182B", down = "#2166AC")

# A colour scale for groups, whose keys are large enough to tell apart however small the points are.
group_scale <- function(colours, title = NULL, ..., ncol = NULL) {
  guide <- ggplot2::guide_legend(override.aes = list(size = 2.5, alpha = 1), ncol = ncol)
  ggplot2::scale_colour_manual(title, values = colours, guide = guide, ...)
}

# One scale for the lines and the fills of groups.
filled_groups <- function(colours) {
  ggplot2::scale_colour_manual(NULL, values = colours, aesthetics = c("colour", "fill"))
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

verdict_scales <- function(verdicts) {
  named <- function(...) stats::setNames(c(...), levels(verdicts))
  colours <- ggplot2::scale_colour_manual(NULL, values = named(group_colours(2)[2], "grey45", "grey45"))
  list(colours, ggplot2::scale_shape_manual(NULL, values = named(16, 1, 4)))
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

room_for_labels <- function() {
  list(ggplot2::scale_x_continuous(expand = c(0.13, 0)), ggplot2::scale_y_continuous(expand = c(0.13, 0)))
}

# Whether a condition is better shown as an amount, such as age, than as a few groups.
is_amount <- function(values) {
  is.numeric(values) && length(unique(values)) > 6
}

# Sorts the types by distance, smallest first, which puts the largest at the top of a vertical axis.
types_by_distance <- function(results) {
  names(sort(tapply(results$Dist., results$cluster, max, -1, na.rm = TRUE)))
}
