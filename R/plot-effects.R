#' Plot abundances between conditions
#'
#' `plot()` draws each type's log2 fold change with its 95% interval. `plot_abundance()` draws each type's
#' percentage in every sample, with a line between the samples of one donor.
#'
#' @param x A result of [abundance_effects()].
#' @param clusters The types to draw. The default is up to 24, those with the smallest p-values first.
#' @inheritParams DistPlot
#' @return A ggplot.
#' @examples
#' cohort <- simulate_cytometry(healthy = 4, tumours = 6, cells = 200)
#' cohort$tumour <- cohort$group != "healthy"
#' changes <- abundance_effects(
#'   cohort, "tumour", "sample", "cell_type", parent = unique(cohort$cell_type)
#' )
#' plot(changes)
#' plot_abundance(changes)
#' @export
plot_abundance <- function(x, clusters = NULL) {
  points <- result_part(x, "cellshift_abundance", "points", "abundance_effects")
  clusters <- clusters %||% utils::head(unique(x$cluster[order(x$p.val)]), 24)
  clusters <- check_each_choice(clusters, unique(x$cluster), "clusters")
  data <- data.frame(
    panel = factor(rep(clusters, each = nrow(points$percent)), clusters),
    score = c(points$percent[, clusters]),
    group = points$group,
    replicate = points$replicate
  )
  label <- if ("parent" %in% names(x)) "Percent of the parent" else "Percent of cells"
  plot_by_group(data, label, test_titles(x, x$cluster, clusters)) + ggplot2::expand_limits(y = 0)
}

#' @rdname plot_abundance
#' @export
plot.cellshift_abundance <- function(x, fdr = 0.05, ...) {
  data <- data.frame(as.data.frame(x)[c("cluster", "estimate", "low", "high")], verdict = verdicts(x$p.adj, fdr))
  data$contrast <- factor(x$contrast, unique(x$contrast))
  data <- data[!is.na(data$estimate), ]
  if (nrow(data) == 0) {
    fail("Nothing has an estimate.")
  }
  ggplot2::ggplot(
    data,
    ggplot2::aes(.data$estimate, stats::reorder(.data$cluster, .data$estimate), colour = .data$verdict)
  ) +
    ggplot2::geom_vline(xintercept = 0, colour = "grey75") +
    ggplot2::geom_linerange(ggplot2::aes(xmin = .data$low, xmax = .data$high), na.rm = TRUE, show.legend = FALSE) +
    ggplot2::geom_point(ggplot2::aes(shape = .data$verdict), size = 2) +
    verdict_scales(fdr) +
    ggplot2::facet_wrap("contrast", ncol = contrast_grid(length(unique(data$contrast)))[2]) +
    ggplot2::labs(x = "Log2 fold change, with 95% interval", y = NULL) +
    plot_theme()
}

#' @export
plot.cellshift_score_effects <- function(x, ...) {
  points <- result_part(x, "cellshift_score_effects", "points", "score_effects")
  keys <- setdiff(names(x)[seq_len(match("contrast", names(x)) - 1)], "score")
  scores <- unique(x$score)
  label <- function(table, score) {
    do.call(
      paste,
      c(unname(as.list(table[keys])), if (length(scores) > 1 || length(keys) == 0) list(score), sep = ": ")
    )
  }
  panels <- utils::head(unique(label(x, x$score)[order(x$p.val)]), 36)
  of_score <- function(score) {
    data.frame(
      sample = points$scores[[1]],
      panel = factor(label(points$scores, score), panels),
      score = points$scores[[score]],
      group = points$group,
      replicate = points$replicate
    )
  }
  data <- stats::na.omit(do.call(rbind, lapply(scores, of_score)))
  plot_by_group(data, if (length(scores) == 1) scores else "Score", test_titles(x, label(x, x$score), panels))
}

# Returns an attribute of a result table. It stops if the attribute is gone, as it is once columns are selected.
result_part <- function(x, class, part, maker) {
  (if (inherits(x, class)) attr(x, part)) %||%
    fail("{.arg x} must be a result of {.fn {maker}} with all its columns, not {describe(x)}.")
}

# Returns a title for each panel: its name, with its p-values below. `of_row` is the panel of each row of `tests`.
test_titles <- function(tests, of_row, panels) {
  several <- anyDuplicated(of_row) > 0
  lines <- ifelse(
    is.na(tests$p.val),
    "no test",
    if (nrow(tests) == 1 && identical(tests$p.val, tests$p.adj)) {
      sprintf("p = %.2g", tests$p.val)
    } else {
      sprintf("FDR = %.2g", tests$p.adj)
    }
  )
  lines <- if (several) paste0(tests$contrast, ": ", lines) else lines
  title <- function(panel) paste(c(wrapped(panel, 26), utils::head(lines[of_row == panel], 3)), collapse = "\n")
  vapply(panels, title, "")
}

# Draws a point for each sample, by group. `data` has the columns `panel`, `score`, `group` and `replicate`, and
# `titles` is named by panel.
plot_by_group <- function(data, label, titles) {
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
    is_crowded <- length(titles) > 1 && sum(nchar(names(sizes))) > 16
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
    ggplot2::facet_wrap("panel", scales = "free_y", labeller = ggplot2::as_labeller(titles)) +
    ggplot2::labs(y = label) +
    plot_theme() +
    (if (!is_continuous && is_crowded) slanted_labels())
}

#' @export
plot.cellshift_comparison <- function(x, ...) {
  DistPlot(x$distances, ...)
}
