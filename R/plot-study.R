#' Plot a whole study
#'
#' The overview is one figure of all the cell types, with the largest distance at the top. It shows how far each type
#' changed in state and in number, with 95% intervals, and how many of its genes went up and down. With more than
#' three contrasts, or with several and over 60 rows, it is a grid of types by contrasts. There colour marks a change in
#' state, and a triangle a change in number.
#'
#' @param x A result of [compare_conditions()].
#' @param type `"overview"`, or the part of the study whose own `plot()` is wanted.
#' @param ... For a part, the arguments of its plot. The overview takes `fdr`, the false discovery rate, and `n`, the
#'   most types to draw, which is 40 by default and may be `Inf`. Those with the clearest findings are kept.
#' @return A ggplot. The overview's attribute `"size"` is a width and a height, in inches, at which every label fits.
#' @seealso [summary.cellshift_comparison()] has the overview's numbers.
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 5, N1 = 5, N2 = 5, G = 200, nn = 20, tau = 0.1, counts = TRUE)
#' study <- compare_conditions(sim$Y, sim$meta.data, ~ response + (1 | patient), clusters = "clusters")
#' plot(study)
#' plot(study, "genes", cluster = "a")
#' @export
plot.cellshift_comparison <- function(
  x,
  type = c("overview", "distances", "abundance", "genes", "gene_sets", "samples"),
  ...
) {
  type <- check_choice(type, eval(formals()$type))
  if (type == "overview") study_overview(x, ...) else plot(study_part(x, type), ...)
}

study_overview <- function(study, fdr = 0.05, n = 40) {
  table <- summary(study, fdr)
  all <- unique(as.character(table$cluster))
  clearest <- order(!has_finding(table), do.call(pmin, c(table[endsWith(names(table), "p.adj")], na.rm = TRUE)))
  types <- intersect(all, utils::head(unique(table$cluster[clearest]), check_number(n, 1)))
  contrasts <- unique(test_labels(study$distances$results))
  data <- as.data.frame(table)[table$cluster %in% types, ]
  data$contrast <- factor(data$contrast, contrasts)
  is_grid <- length(contrasts) > 3 || length(contrasts) > 1 && nrow(data) > 60
  data$cluster <- factor(data$cluster, if (is_grid) types else rev(types))
  rows <- axis_room(types, if (is_grid) length(types) else nrow(data))
  columns <- axis_room(contrasts, length(contrasts))
  plot <- if (is_grid) overview_grid(data, fdr, columns$points) else overview_forest(data, fdr, attr(table, "features"))
  size <- if (is_grid) {
    c(max(2, columns$along) + 2, 0.6 + columns$across)
  } else {
    c(5.8 + 1.5 * (length(contrasts) > 1), 1.6)
  }
  caption <- if (length(types) < length(all)) sprintf("The %d clearest types of %d.", length(types), length(all))
  plot <- plot +
    ggplot2::labs(caption = caption) +
    ggplot2::theme(axis.text.y = ggplot2::element_text(size = rows$points))
  structure(plot, size = size + c(rows$across, max(rows$along, 1.5 + is_grid)))
}

# For `names` on an axis with `count` places: their size in `points`, and the inches they need `along` and `across` it.
axis_room <- function(names, count) {
  points <- min(max(300 / count, 6), if (max(nchar(names)) > 25) 7 else 9)
  lines <- strsplit(wrapped(names, 40), "\n", fixed = TRUE)
  along <- count * (max(lengths(lines)) + if (count > 30) 0.3 else 0.8) * points / 72
  list(points = points, along = along, across = max(nchar(unlist(lines))) * points / 120)
}

overview_forest <- function(data, fdr, features) {
  titles <- c(distance = "State\n(distance)", abundance = "Number\n(log2 fold change)")
  titles[["n.up"]] <- sprintf("%s\n(%s)", features, verdict_levels(fdr)[1])
  in_panel <- function(name, ...) {
    data.frame(data[c("cluster", "contrast")], panel = factor(titles[[name]], titles), ...)
  }
  of_test <- function(name) {
    own <- stats::setNames(data[paste0(name, c("", ".low", ".high"))], c("estimate", "low", "high"))
    in_panel(name, own, verdict = verdicts(data[[paste0(name, ".p.adj")]], fdr))
  }
  tests <- do.call(rbind, lapply(intersect(c("distance", "abundance"), names(data)), of_test))
  bars <- if ("n.up" %in% names(data)) {
    of_way <- function(way) in_panel("n.up", way, estimate = data[[paste0("n.", way)]])
    genes <- stats::na.omit(rbind(of_way("up"), of_way("down")))
    tests <- rbind(tests, in_panel("n.up", estimate = NA, low = NA, high = NA, verdict = "no test")[is.na(data$n.up), ])
    list(
      ggplot2::geom_col(mapped(fill = "way"), genes, colour = NA, width = 0.7, orientation = "y"),
      ggplot2::geom_blank(mapped("estimate"), in_panel("n.up", estimate = 4), inherit.aes = FALSE),
      ggplot2::scale_fill_manual(NULL, values = way_colours, limits = names(way_colours))
    )
  }
  interval_plot(tests, NULL, subtitle = if (nlevels(data$contrast) == 1) wrapped(levels(data$contrast), 60)) +
    bars +
    ggplot2::scale_x_continuous(breaks = function(limits) pretty(limits, 4), guide = spaced_axis()) +
    panel_columns(data, "panel")
}

overview_grid <- function(data, fdr, points) {
  marks <- c("more cells" = 24, "fewer cells" = 25)
  moved <- which(data[["abundance.p.adj"]] < fdr)
  data$mark <- replace(rep(NA, nrow(data)), moved, names(marks)[1 + (data[["abundance"]][moved] < 0)])
  data$shown <- data$distance * (data$distance.p.adj < fdr)
  title <- paste0("Distance, where\n", verdict_levels(fdr)[1])
  scale <- gradient(title, c(0, max(data$shown, 0.1, na.rm = TRUE)), c("white", grDevices::hcl.colors(9, "OrRd")[7:1]))
  heatmap_of(data, c("contrast", "cluster", "shown"), scale, marks = marks, lacking = "state not tested") +
    ggplot2::theme(axis.text.x = ggplot2::element_text(size = points))
}
