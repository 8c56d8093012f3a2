#' Plot a whole study
#'
#' The overview is one figure of all the cell types, with the largest distance at the top. It shows how far each type
#' changed in state and in number, with 95% intervals, and how many of its genes went up and down. With more than
#' three contrasts it is a grid of types by contrasts, in which colour marks a change in state, and a triangle a change
#' in number.
#'
#' @param x A result of [compare_conditions()].
#' @param type `"overview"`, or the part of the study whose own `plot()` is wanted.
#' @param ... For a part, the arguments of its plot. The overview takes `fdr`, the false discovery rate, and `n`, the
#'   most types to draw. Those with a finding are kept first.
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

# Returns one part of a study. Anything else is returned as it is.
study_part <- function(x, part) {
  if (!inherits(x, "cellshift_comparison")) {
    return(x)
  }
  x[[part]] %||% fail(c("This study has no {.field {part}}.", i = if (part %in% names(x$failed)) "{x$failed[[part]]}"))
}

study_overview <- function(study, fdr = 0.05, n = NULL) {
  table <- summary(study, fdr)
  all <- unique(as.character(table$cluster))
  types <- intersect(
    all,
    utils::head(union(table$cluster[has_finding(table)], all), check_count(n %||% length(all), 1, "n"))
  )
  contrasts <- unique(test_labels(study$distances$results))
  data <- as.data.frame(table)[table$cluster %in% types, ]
  data$cluster <- factor(data$cluster, rev(types))
  data$contrast <- factor(data$contrast, contrasts)
  is_grid <- length(contrasts) > 3
  rows <- fitted_labels(types, length(types) * if (is_grid) 1 else length(contrasts))
  columns <- fitted_labels(contrasts, 1.5 * length(contrasts))
  plot <- if (is_grid) {
    overview_grid(data, fdr) +
      ggplot2::scale_x_discrete(NULL, labels = columns$labels, guide = spaced_axis(90)) +
      ggplot2::theme(axis.text.x = ggplot2::element_text(size = columns$points))
  } else {
    overview_forest(data, fdr, attr(table, "features"))
  }
  size <- if (is_grid) {
    c(max(3, columns$along / 1.5) + 2, 0.6 + columns$across)
  } else {
    c(5.5 + 1.3 * (length(contrasts) > 1), 1.5)
  }
  structure(
    plot +
      ggplot2::scale_y_discrete(NULL, limits = rev(types), labels = rows$labels, guide = spaced_axis()) +
      ggplot2::labs(
        caption = if (length(types) < length(all)) {
          sprintf("The %d leading types of %d.", length(types), length(all))
        }
      ) +
      ggplot2::theme(axis.text.y = ggplot2::element_text(size = rows$points)),
    size = size + c(rows$across, max(rows$along, 1.5 + is_grid))
  )
}

# Lays out the `names` on an axis with `count` places. Returns their wrapped `labels`, their size in `points`, and the
# inches that they need `along` the axis and `across` it.
fitted_labels <- function(names, count) {
  points <- min(max(420 / count, 5), 9)
  labels <- stats::setNames(wrapped_name(names, 340 / points), names)
  lines <- strsplit(labels, "\n", fixed = TRUE)
  along <- count * (max(lengths(lines)) + if (count > 60) 0.2 else 0.8) * points / 72
  list(labels = labels, points = points, along = along, across = max(nchar(unlist(lines))) * points / 130)
}

spaced_axis <- function(angle = 0) {
  ggplot2::guide_axis(angle = if (angle != 0) angle else ggplot2::waiver(), check.overlap = TRUE)
}

overview_forest <- function(data, fdr, features) {
  titles <- c(distance = "State\n(distance)", abundance = "Number\n(log2 fold change)")
  titles <- c(titles, n.up = paste0(features, "\n(", verdict_levels(fdr)[1], ")"))
  titles <- titles[names(titles) %in% names(data)]
  in_panel <- function(name, ...) {
    data.frame(data[c("cluster", "contrast")], panel = factor(titles[[name]], titles), ...)
  }
  of_test <- function(name) {
    own <- stats::setNames(data[paste0(name, c("", ".low", ".high"))], c("estimate", "low", "high"))
    in_panel(name, own, verdict = verdicts(data[[paste0(name, ".p.adj")]], fdr))
  }
  tests <- do.call(rbind, lapply(setdiff(names(titles), "n.up"), of_test))
  genes <- if ("n.up" %in% names(data)) {
    rbind(in_panel("n.up", estimate = data$n.up, way = "up"), in_panel("n.up", estimate = data$n.down, way = "down"))
  }
  labels <- c("cluster", "contrast", "panel", "estimate")
  lacking <- unique(subset(rbind(tests[labels], genes[labels]), is.na(c(tests$estimate, genes$estimate))))
  is_dense <- nrow(data) > 60
  ggplot2::ggplot(tests, ggplot2::aes(.data$estimate, .data$cluster)) +
    ggplot2::geom_vline(xintercept = 0, colour = "grey75") +
    ggplot2::geom_linerange(
      ggplot2::aes(xmin = .data$low, xmax = .data$high, colour = .data$verdict),
      na.rm = TRUE,
      show.legend = FALSE
    ) +
    ggplot2::geom_point(
      ggplot2::aes(colour = .data$verdict, shape = .data$verdict),
      size = if (is_dense) 1 else 2,
      na.rm = TRUE
    ) +
    ggplot2::geom_text(
      ggplot2::aes(0, label = " not tested"),
      lacking,
      hjust = 0,
      size = 2.6 - is_dense,
      colour = "grey45"
    ) +
    (if (!is.null(genes)) {
      list(
        ggplot2::geom_col(ggplot2::aes(fill = .data$way), genes, width = 0.7, orientation = "y", na.rm = TRUE),
        ggplot2::geom_blank(data = in_panel("n.up", estimate = 4)),
        ggplot2::scale_fill_manual(NULL, values = way_colours, limits = names(way_colours))
      )
    }) +
    verdict_scales(fdr) +
    ggplot2::scale_x_continuous(NULL, breaks = function(limits) pretty(limits, 4), guide = spaced_axis()) +
    ggplot2::facet_grid(
      if (nlevels(data$contrast) > 1) ggplot2::vars(.data$contrast),
      ggplot2::vars(.data$panel),
      scales = "free_x",
      labeller = ggplot2::labeller(.rows = function(names) wrapped_name(names, 20))
    ) +
    ggplot2::labs(subtitle = if (nlevels(data$contrast) == 1) wrapped_name(levels(data$contrast), 60)) +
    plot_theme() +
    ggplot2::theme(strip.text.y = ggplot2::element_text(angle = 0))
}

way_colours <- c(up = "#B2182B", down = "#2166AC")

overview_grid <- function(data, fdr) {
  marks <- c("More cells" = 24, "Fewer cells" = 25, "State not tested" = 4)
  moved <- which(data[["abundance.p.adj"]] < fdr)
  untested <- which(is.na(data$distance.p.adj))
  marked <- data[c(moved, untested), ]
  marked$mark <- names(marks)[c(1 + (data[["abundance"]][moved] < 0), rep(3, length(untested)))]
  data$shown <- ifelse(data$distance.p.adj < fdr, data$distance, NA_real_)
  ggplot2::ggplot(data, ggplot2::aes(.data$contrast, .data$cluster)) +
    ggplot2::geom_tile(ggplot2::aes(fill = .data$shown), colour = "grey90") +
    ggplot2::geom_point(ggplot2::aes(shape = .data$mark), marked, fill = "white", size = 2 - (nrow(data) > 600)) +
    ggplot2::scale_fill_gradientn(
      paste0("Distance, where\n", verdict_levels(fdr)[1]),
      colours = grDevices::hcl.colors(9, "OrRd")[7:1],
      limits = c(0, max(data$shown, 1e-6, na.rm = TRUE)),
      na.value = "white"
    ) +
    ggplot2::scale_shape_manual(NULL, values = marks, limits = names(marks)) +
    ggplot2::coord_cartesian(expand = FALSE) +
    plot_theme() +
    ggplot2::theme(legend.position = "right")
}
