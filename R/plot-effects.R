#' Plot abundances between conditions
#'
#' `plot()` draws each type's log2 fold change with its 95% interval. `plot_abundance()` draws each type's
#' percentage in every sample, with a line between the samples of one donor.
#'
#' @param x A result of [abundance_effects()] or [compare_conditions()].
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
  x <- whole_result(x, "abundance", "abundance_effects")
  points <- attr(x, "points")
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
  if (all(is.na(x$estimate))) {
    fail("Nothing has an estimate.")
  }
  data <- tests_to_draw(x, fdr)
  names <- abundance_panels(x, x$cluster, x[["parent"]])
  data$cluster <- stats::reorder(names, x$estimate, function(own) max(mean(own, na.rm = TRUE), -Inf, na.rm = TRUE))
  interval_plot(data, "Log2 fold change, with 95% interval") + contrast_panels(data$contrast)
}

#' @export
plot.cellshift_score_effects <- function(x, ...) {
  points <- attr(whole_result(x, "score_effects", "score_effects"), "points")
  keys <- setdiff(names(x)[seq_len(match("contrast", names(x)) - 1)], "score")
  scores <- unique(x$score)
  named <- c(keys, if (length(scores) > 1 || length(keys) == 0) "score")
  panels <- utils::head(unique(row_labels(x, named)[order(x$p.val)]), 36)
  of_score <- function(score) {
    panel <- factor(row_labels(replace(points$scores, "score", score), named), panels)
    data.frame(sample = points$scores[[1]], panel, score = points$scores[[score]], point = seq_along(points$group))
  }
  data <- stats::na.omit(do.call(rbind, lapply(scores, of_score)))
  plot_points(data, points, if (length(scores) == 1) scores else "Score", test_titles(x, row_labels(x, named), panels))
}

# Returns a title for each panel: its name, with its p-values below. `of_row` is the panel of each row of `tests`.
test_titles <- function(tests, of_row, panels) {
  is_alone <- nrow(tests) == 1 && identical(tests$p.val, tests$p.adj)
  lines <- ifelse(is.na(tests$p.val), "no test", sprintf("%s = %.2g", if (is_alone) "p" else "FDR", tests$p.adj))
  lines <- if (anyDuplicated(of_row)) paste0(test_labels(tests), ": ", lines) else lines
  lines <- paste0(lines, ifelse(nzchar(tests[["note"]] %||% ""), paste0(" (", tests[["note"]], ")"), ""))
  # Of many contrasts, the three clearest are shown.
  is_shown <- stats::ave(tests$p.val, of_row, FUN = function(p) rank(p, ties.method = "first")) <= 3
  title <- function(panel) paste(wrapped(c(panel, lines[of_row == panel & is_shown]), 32), collapse = "\n")
  vapply(panels, title, "")
}

#' @rdname cell_abundance
#' @param ... Not used.
#' @details `plot()` draws the table as stacked bars, or as a heatmap for gates and for over 12 types.
#' @export
plot.cellshift_table <- function(x, ...) {
  if (!all(c("cell_type", "proportion") %in% names(x))) {
    return(NextMethod())
  }
  data <- data.frame(sample = factor_in_order(x[[1]]), type = as_labels(x$cell_type), percent = 100 * x$proportion)
  # Gates overlap, so their shares cannot be stacked.
  if ("parent" %in% names(x) || nlevels(data$type) > 12) {
    title <- if ("parent" %in% names(x)) "Percent of\nthe parent" else "Percent\nof cells"
    return(heatmap_of(data, names(data), gradient(title, c(0, NA), values = (0:8 / 8)^2)))
  }
  new_plot(data, mapped("sample", "percent", fill = "type"), y = "Percent of cells", legend = "right") +
    ggplot2::geom_col(na.rm = TRUE) +
    ggplot2::scale_fill_manual(NULL, values = group_colours(nlevels(data$type))) +
    name_axis(ggplot2::scale_x_discrete, guide = spaced_axis(angle = 90))
}
