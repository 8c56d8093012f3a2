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
  x <- study_part(x, "abundance")
  points <- result_part(x, "cellshift_abundance", "points", "abundance_effects")
  is_default <- is.null(clusters)
  clusters <- check_each_choice(clusters %||% unique(x$cluster[order(x$p.val)]), unique(x$cluster), "clusters")
  of_row <- abundance_panels(x, x$cluster, x[["parent"]])
  panels <- unique(of_row[order(match(x$cluster, clusters), na.last = NA)])
  panels <- if (is_default) utils::head(panels, 24) else panels
  of_column <- abundance_panels(x, current_labels(x, "cluster", colnames(points$percent)), points$parent)
  values <- `colnames<-`(points$percent[, match(panels, of_column), drop = FALSE], panels)
  label <- if (all(!is.na(x[["parent"]] %||% NA))) "Percent of the parent" else "Percent of cells"
  plot_units(values, points, label, test_titles(x, of_row, panels)) + ggplot2::expand_limits(y = 0)
}

# With nested annotations, a type is tested among all cells and again within its parent.
abundance_panels <- function(x, cluster, parent) {
  if ("level" %in% names(x)) ifelse(is.na(parent), cluster, paste0(cluster, ", of ", parent)) else as.character(cluster)
}

#' @rdname plot_abundance
#' @export
plot.cellshift_abundance <- function(x, fdr = 0.05, ...) {
  data <- data.frame(as.data.frame(x)[c("cluster", "estimate", "low", "high")], verdict = verdicts(x$p.adj, fdr))
  data$cluster <- abundance_panels(x, x$cluster, x[["parent"]])
  data$contrast <- factor(test_labels(x), unique(test_labels(x)))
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
    contrast_panels(data$contrast) +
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
      point = seq_along(points$group)
    )
  }
  data <- stats::na.omit(do.call(rbind, lapply(scores, of_score)))
  plot_points(data, points, if (length(scores) == 1) scores else "Score", test_titles(x, label(x, x$score), panels))
}

# Returns an attribute of a result table. It stops if the attribute is gone, as it is once columns are selected.
result_part <- function(x, class, part, maker) {
  if (identical(nrow(x), 0L)) {
    fail("{.arg x} has no rows.")
  }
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
  lines <- if (several) paste0(test_labels(tests), ": ", lines) else lines
  lines <- paste0(lines, ifelse(nzchar(tests[["note"]] %||% ""), paste0(" (", tests[["note"]], ")"), ""))
  # Of many contrasts, the three clearest are shown.
  is_shown <- stats::ave(tests$p.val, of_row, FUN = function(p) rank(p, ties.method = "first")) <= 3
  title <- function(panel) paste(wrapped(c(panel, lines[of_row == panel & is_shown]), 32), collapse = "\n")
  vapply(panels, title, "")
}
