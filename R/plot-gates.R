#' Draw the cuts, gates and alignment of cells
#'
#' * `"cleaning"` draws each cut of [clean_cells()] in one sample, among the events that the earlier cuts left.
#' * `"gates"` draws the gates of [gate_cells()] in one sample, in the order of their hierarchy. Each panel has the
#'   events of a parent, and its gates with their percentages of it. A gate that only joins other gates is not drawn.
#' * `"alignment"` draws markers in each batch before and after [align_batches()]. It draws the controls, if any.
#'
#' The axes are in the instrument's units. Their limits follow the bulk of the events, and the rest lie on the edge.
#'
#' @param x A `cell_set`.
#' @param type What to draw. The default is the last of those steps that was done.
#' @param sample The sample to draw. The default is the first.
#' @param gates The gates to draw. The default is all of them.
#' @param markers The markers whose alignment to draw. The default is the six that moved most.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' set.seed(1)
#' raw <- simulate_cytometry(healthy = 2, tumours = 0, cells = 1000, raw = TRUE)
#' cells <- gate_cells(clean_cells(raw, "Viability"), list(T = ~ CD45 > 20 & CD3 > 20))
#' plot(cells, "cleaning", sample = "H02")
#' plot(cells, "gates")
#' @export
plot.cell_set <- function(x, type = NULL, sample = NULL, gates = NULL, markers = NULL, ...) {
  rlang::check_dots_empty()
  done <- unname(c(Cleaned = "cleaning", Gated = "gates", Aligned = "alignment")[names(steps_of(x))])
  if (length(done) == 0) {
    fail("These cells have not been cleaned, gated or aligned. Draw them with {.fn plot_histograms} instead.")
  }
  switch(
    check_choice(type %||% done[length(done)], done, "type"),
    cleaning = cleaning_plot(x, sample),
    gates = gates_plot(x, sample, gates),
    alignment = alignment_plot(x, markers)
  )
}

cleaning_plot <- function(cells, sample) {
  cleaning <- private(cells)$cleaning
  at <- match(check_choice(sample %||% cleaning$lost$sample, cleaning$lost$sample, "sample"), cleaning$lost$sample)
  shown <- cleaning$shown[[at]]
  events <- if (cleaning$was_aligned) cells else without_alignment(cells)
  private(events)$columns <- shown$columns
  beside <- c(cleaning$roles$side, cleaning$roles$dna, cleaning$roles$pulse, cleaning$roles$stains)
  of_rule <- function(region, reason) {
    axes <- region_axes(region)
    others <- if (length(axes) == 1) lapply(setdiff(c(region$worst, beside), axes[[1]]$markers), new_axis) else axes[-1]
    left <- which(shown$labels == 1 | shown$labels > match(reason, junk_reasons))
    label <- percent(cleaning$lost[at, reason] / cleaning$lost$events[at])
    # A doublet of mass cytometry may show in either of two measures of its pulse.
    others <- utils::head(others, if (reason == "doublet") 2 else 1)
    pairs <- if (length(others) > 0) lapply(others, function(other) list(axes[[1]], other)) else list(axes)
    lapply(pairs, function(pair) gate_panel(events, left, reason, pair, stats::setNames(list(region), label)))
  }
  if (length(cleaning$rules[[at]]) == 0) {
    fail("Cleaning made no cut in {.val {cleaning$lost$sample[at]}}.")
  }
  panels <- do.call(c, Map(of_rule, cleaning$rules[[at]], names(cleaning$rules[[at]])))
  panels_plot(panels, sprintf("Junk in %s, as shares of all its events", cleaning$lost$sample[at]))
}

gates_plot <- function(cells, sample, chosen) {
  samples <- samples_or_all(cells)
  sample <- check_choice(sample %||% levels(samples), levels(samples), "sample")
  cells <- cells[, which(samples == sample)]
  gating <- private(cells)$gating
  table <- gate_table(cells, one_group(ncol(cells)))
  events <- cells
  scheme <- gating$schemes[[1]]
  if (!is.null(gating$parts)) {
    part <- used_parts(cells)
    if (length(part) > 1) {
      fail("The events of {.val {sample}} come from several files, each of which has its own gates.")
    }
    scheme <- gating$schemes[[match(part, gating$parts)]]
    events <- whole_data_set(private(cells)$parts[[part]])$cells
    private(events)$columns <- private(cells)$columns - sum(part_sizes(cells)[seq_len(part - 1)])
  }
  paths <- gate_paths(cells)
  wanted <- if (is.null(chosen)) paths else paths[vapply(chosen, find_gate, 0L, paths = paths, TRUE)]
  scheme <- Filter(function(gate) gate$path %in% wanted && length(region_axes(gate$region)) > 0, scheme)
  if (length(scheme) == 0) {
    fail("{.val {sample}} has no gate to draw.")
  }
  keys <- vapply(scheme, function(gate) rlang::hash(list(gate$parent, utils::head(region_axes(gate$region), 2))), "")
  of_gates <- function(gates) {
    parent <- gates[[1]]$parent
    at <- match(vapply(gates, `[[`, "", "path"), paths)
    shares <- table$percent[at] / 100
    labels <- paste(vapply(gates, `[[`, "", "name"), ifelse(is.na(shares), "", percent(shares)))
    inside <- if (is.na(parent)) seq_len(ncol(cells)) else which(gate_column(cells, parent))
    title <- if (is.na(parent)) "All events" else table$parent[at[1]]
    regions <- stats::setNames(lapply(gates, `[[`, "region"), labels)
    gate_panel(events, inside, title, utils::head(region_axes(regions[[1]]), 2), regions, cells)
  }
  panels_plot(lapply(split(scheme, factor_in_order(keys)), of_gates), paste("Gates in", sample))
}

region_axes <- function(region) {
  unique(do.call(c, lapply(leaves_of(region), `[[`, "axes")))
}

# An axis is drawn on its own scale. Without one, stains are drawn as analyses transform them.
axis_display <- function(axis, study) {
  if (!is.null(axis$scale) && !axis$scale$kind %in% c("linear", "flin")) {
    return(list(to = function(x) rescaled(axis$scale, x), from = function(y) unscaled(axis$scale, y)))
  }
  name <- axis$channel %||% axis$markers[1]
  is_linear <- !is.null(axis$scale) || !is.null(axis$over) || is_scatter(name) || tolower(name) == "time"
  at <- if (!is_linear) feature_position(study, name)
  asinh_display(c(if (!is.null(at)) choose_cofactor("auto", study, NULL, at)$cofactor, NA)[1])
}

# The outlines of a region on two axes, as lists of `x` and `y` in intensities. The sides of a range may be infinite.
outlines_of <- function(region, axes) {
  place <- function(axis) Position(function(own) identical(own, axis), axes, nomatch = 0L)
  pieces <- and_parts(region)
  ends <- list(c(-Inf, Inf), c(-Inf, Inf))
  ranges <- Filter(function(piece) piece$kind == "range" && place(piece$axes[[1]]) > 0, pieces)
  for (piece in ranges) {
    at <- place(piece$axes[[1]])
    ends[[at]] <- c(max(ends[[at]][1], piece$low), min(ends[[at]][2], piece$high))
  }
  curved <- function(piece) {
    points <- if (piece$kind == "polygon") {
      # A straight edge bends on another scale. The steps are finest at the vertices, since an edge may reach very far.
      steps <- stats::plogis(seq(-24, 24, 0.25))
      lapply(piece[c("x", "y")], function(own) c(outer(1 - steps, own) + outer(steps, c(own[-1], own[1]))))
    } else {
      turn <- seq(0, 2 * pi, length.out = 100)
      asplit(piece$centre + crossprod(chol(solve(piece$precision)), rbind(cos(turn), sin(turn))), 1)
    }
    stats::setNames(Map(function(own, axis) unscaled(axis$scale, c(own)), points, piece$axes), c("x", "y"))
  }
  is_drawn <- function(piece) length(piece$axes) == 2 && identical(vapply(piece$axes, place, 0L), 1:2)
  inner <- lapply(do.call(c, lapply(pieces, `[[`, "parts")), outlines_of, axes)
  # A shape that also narrows the ranges is drawn within them.
  within <- function(outline) list(x = piled(outline$x, ends[[1]]), y = piled(outline$y, ends[[2]]))
  shapes <- lapply(c(lapply(Filter(is_drawn, pieces), curved), do.call(c, inner)), within)
  box <- list(x = ends[[1]][c(1, 2, 2, 1)], y = ends[[2]][c(1, 1, 2, 2)])
  if (length(shapes) > 0 || length(ranges) == 0) shapes else list(box)
}

# One panel's `points`, `outlines`, `labels` and `ticks`, on axes that run from 0 to 1. With one axis it is a histogram.
gate_panel <- function(events, kept, title, axes, regions, study = events) {
  markers <- unique(unlist(lapply(axes, function(axis) c(axis$markers, axis$over$markers))))
  values <- if (length(kept) > 0) named_values(events, evenly_spaced(kept, 10000), markers)
  frames <- lapply(axes, function(axis) {
    display <- axis_display(axis, study)
    shown <- if (length(kept) > 0) display$to(axis_values(axis, values)) else numeric()
    limits <- bulk_limits(shown)
    place <- function(shown) (piled(shown, limits) - limits[1]) / diff(limits)
    ticks <- intensity_ticks(display, limits)
    ticks$at <- place(ticks$at)
    list(points = place(shown), place = function(x) place(display$to(x)), ticks = ticks)
  })
  x <- frames[[1]]
  y <- frames[2][[1]] %||% list(place = function(y) piled(y, 0:1))
  bin <- function(own, bins) pmin(floor(own * bins), bins - 1)
  placed <- function(outline) data.frame(x = x$place(outline$x), y = y$place(outline$y))
  outlines <- Filter(length, lapply(regions, function(region) lapply(outlines_of(region, axes), placed)))
  label <- function(own, name) data.frame(x = mean(range(own[[1]]$x)), y = max(own[[1]]$y), label = name)
  bars <- if (length(axes) == 1) tabulate(bin(x$points, 60) + 1, 60)
  square <- bin(x$points, 40) + 40 * bin(y$points, 40) + 1
  crowd <- sqrt(tabulate(square, 1600))
  points <- if (length(square) > 0) data.frame(x = x$points, y = y$points, crowd = crowd[square] / max(crowd))
  list(
    title = paste0(title, "\n", paste(rev(vapply(axes, `[[`, "", "label")), collapse = " against ")),
    points = stats::na.omit(points),
    bars = if (!is.null(bars)) data.frame(x = (1:60 - 0.5) / 60, y = 0.85 * bars / max(bars, 1)),
    outlines = data.table::rbindlist(do.call(c, unname(outlines)), idcol = "group"),
    labels = data.table::rbindlist(Map(label, outlines, names(outlines))),
    ticks = list(x = x$ticks, y = y$ticks)
  )
}

panels_plot <- function(panels, title) {
  shifts <- 2 * seq_along(panels)
  moved <- function(data) {
    data$base <- shifts[data$panel]
    data[c("x", "y", "panel")] <- list(data$x + data$base, data$y + data$base, factor(data$panel, seq_along(panels)))
    data
  }
  layer <- function(name, geom, mapping, ...) {
    data <- as.data.frame(data.table::rbindlist(lapply(unname(panels), `[[`, name), idcol = "panel"))
    if (nrow(data) > 0) geom(mapping, moved(data), ...)
  }
  ticks <- function(side) shifted_ticks(lapply(panels, function(panel) panel$ticks[[side]]), shifts)
  titles <- ggplot2::as_labeller(function(panel) wrapped(vapply(panels, `[[`, "", "title"), 24)[as.integer(panel)])
  tags <- function(...) {
    ggrepel::geom_label_repel(..., point.size = NA, fill = "#FFFFFFD0", max.overlaps = Inf, seed = 1)
  }
  corners <- moved(data.frame(x = 0:1, y = 0:1, panel = rep(seq_along(panels), each = 2)))
  new_plot(corners, mapped("x", "y"), title = title, legend = "none") +
    ggplot2::geom_blank() +
    layer("points", ggplot2::geom_point, mapped(colour = "crowd"), size = 0.45, stroke = 0) +
    layer("bars", ggplot2::geom_ribbon, mapped(ymin = "base", ymax = "y"), fill = group_colours(1)) +
    layer("outlines", ggplot2::geom_polygon, mapped(group = "group"), fill = NA, colour = group_colours(2)[2]) +
    layer("labels", tags, mapped(label = "label"), size = 2.6, label.padding = 0.12, box.padding = 0.05) +
    ggplot2::facet_wrap("panel", scales = "free", ncol = min(length(panels), 5), labeller = titles) +
    ggplot2::scale_colour_viridis_c(end = 0.95) +
    tick_axes(ticks("x"), ticks("y"), c(0.01, 0)) +
    ggplot2::theme(aspect.ratio = 1, panel.grid = ggplot2::element_blank(), axis.text = ggplot2::element_text(size = 7))
}

alignment_plot <- function(cells, markers) {
  alignment <- private(cells)$alignment
  is_control <- if (!is.null(alignment$controls)) !is.na(cell_labels(cells, alignment$controls, "controls"))
  cells <- if (any(is_control)) cells[, which(is_control)] else cells
  batches <- cell_labels(cells, alignment$batch, "batch")
  some <- unlist(lapply(split(seq_along(batches), batches), evenly_spaced, 2000), use.names = FALSE)
  chosen <- choose_markers(cells, markers %||% intersect(alignment$common_scale$markers, marker_names(cells)), list())
  scale <- markers_scale(cells, chosen, "auto")
  values <- lapply(list(without_alignment(cells), cells), transformed_values, some, chosen$positions, scale)
  moved <- colMeans(abs(values[[2]] - values[[1]]), na.rm = TRUE)
  shown <- if (is.null(markers)) utils::head(order(moved, decreasing = TRUE), 6) else seq_along(moved)
  stage <- factor(rep(1:2, each = length(some)), labels = c("before", "after"))
  rows <- interaction(rep(batches[some], 2), stage, sep = ", ")
  ridge_plot(do.call(rbind, values)[, shown, drop = FALSE], rows, stage, scale$cofactor[shown])
}
