#' @rdname abnormality_scores
#' @param x A result of `abnormality_scores()`.
#' @export
plot.cellshift_abnormality_scores <- function(x, ...) {
  lacking <- setdiff(c("shift", "p.val", "outlying", "detectable"), names(x))
  if (length(lacking) > 0) {
    fail("The table has lost the column{?s} {.val {lacking}}, which the plot needs.")
  }
  levels <- c("p < 0.05", "not significant", "no test")
  rows <- data.frame(
    place = rank(x$shift, na.last = FALSE, ties.method = "first"),
    verdict = verdicts(x$p.val, 0.05, levels)
  )
  panels <- factor(1:2, labels = c("Shift from the reference", "Outlying cells (%)"))
  points <- rbind(
    data.frame(rows, panel = panels[1], value = x$shift, limit = NA),
    data.frame(rows, panel = panels[2], value = 100 * x$outlying, limit = 100 * x$detectable)
  )
  is_named <- nrow(x) <= 60
  ggplot2::ggplot(points, ggplot2::aes(.data$value, .data$place)) +
    ggplot2::geom_point(ggplot2::aes(x = .data$limit), shape = "|", size = 3, colour = "grey45", na.rm = TRUE) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$verdict, shape = .data$verdict), size = 2, na.rm = TRUE) +
    ggplot2::facet_wrap("panel", scales = "free_x") +
    verdict_scales(levels = levels) +
    ggplot2::expand_limits(x = 0) +
    (if (is_named) ggplot2::scale_y_continuous(breaks = rows$place, labels = row_labels(x), expand = c(0, 0.7))) +
    ggplot2::labs(
      x = NULL,
      y = if (!is_named) "Rank of the shift",
      caption = if (!all(is.na(x$detectable))) "A bar marks the sample's limit of detection."
    ) +
    plot_theme()
}
