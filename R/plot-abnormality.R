#' @rdname abnormality_scores
#' @param x A result of `abnormality_scores()`.
#' @export
plot.cellshift_abnormality_scores <- function(x, ...) {
  lacking <- setdiff(c("shift", "p.val", "outlying", "detectable"), names(x))
  if (length(lacking) > 0) {
    fail("The table has lost the column{?s} {.val {lacking}}, which the plot needs.")
  }
  panels <- list(x$deviation, x$shift, 100 * x$outlying)
  names(panels) <- c("Deviation, from all tests", "Shift from the reference", "Outlying cells (%)")
  # Rows that were not tested have no deviation.
  panels <- if (all(is.na(x$deviation))) panels[-1] else panels
  place <- order(order(panels[[1]], x$shift, na.last = FALSE))
  points <- data.frame(
    place,
    verdict = verdicts(x$p.val, 0.05, c("p < 0.05", "not significant", "no test")),
    panel = gl(length(panels), nrow(x), labels = names(panels)),
    value = unlist(panels, use.names = FALSE),
    limit = c(rep(NA, (length(panels) - 1) * nrow(x)), 100 * x$detectable)
  )
  caption <- if (!all(is.na(x$detectable))) "A bar marks the sample's limit of detection."
  new_plot(points, mapped("value", "place"), y = "Rank", caption = caption) +
    ggplot2::geom_point(mapped("limit"), shape = "|", size = 3, colour = "grey45", na.rm = TRUE) +
    ggplot2::geom_point(mapped(colour = "verdict", shape = "verdict"), size = 2, na.rm = TRUE) +
    panels_by("panel", 30, nrow = 1, scales = "free_x") +
    verdict_scales(points$verdict) +
    ggplot2::expand_limits(x = 0) +
    (if (nrow(x) <= 60) ggplot2::scale_y_continuous(NULL, breaks = place, labels = row_labels(x), expand = c(0, 0.7)))
}
