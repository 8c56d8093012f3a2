#' @rdname abnormality_scores
#' @param x A result of `abnormality_scores()`.
#' @export
plot.cellshift_abnormality_scores <- function(x, ...) {
  lacking <- setdiff(c("shift", "p.val", "outlying", "detectable"), names(x))
  if (length(lacking) > 0) {
    fail("The table has lost the column{?s} {.val {lacking}}, which the plot needs.")
  }
  levels <- c("p < 0.05", "not significant", "no test")
  panels <- list(
    "Deviation, from all tests" = x$deviation,
    "Shift from the reference" = x$shift,
    "Outlying cells (%)" = 100 * x$outlying
  )
  # Rows that were not tested have no deviation.
  panels <- panels[c(!all(is.na(x$deviation)), TRUE, TRUE)]
  rows <- data.frame(
    place = order(order(panels[[1]], x$shift, na.last = FALSE)),
    verdict = verdicts(x$p.val, 0.05, levels)
  )
  points <- data.frame(
    rows,
    panel = gl(length(panels), nrow(x), labels = names(panels)),
    value = unlist(panels, use.names = FALSE),
    limit = c(rep(NA, (length(panels) - 1) * nrow(x)), 100 * x$detectable),
    row.names = NULL
  )
  is_named <- nrow(x) <= 60
  ggplot2::ggplot(points, ggplot2::aes(.data$value, .data$place)) +
    ggplot2::geom_point(ggplot2::aes(x = .data$limit), shape = "|", size = 3, colour = "grey45", na.rm = TRUE) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$verdict, shape = .data$verdict), size = 2, na.rm = TRUE) +
    ggplot2::facet_wrap("panel", nrow = 1, scales = "free_x") +
    verdict_scales(levels = levels) +
    ggplot2::expand_limits(x = 0) +
    (if (is_named) ggplot2::scale_y_continuous(breaks = rows$place, labels = row_labels(x), expand = c(0, 0.7))) +
    ggplot2::labs(
      x = NULL,
      y = if (!is_named) "Rank",
      caption = if (!all(is.na(x$detectable))) "A bar marks the sample's limit of detection."
    ) +
    plot_theme()
}
