#' Does a signature's score go with survival?
#'
#' Splits the patients at the median score, and compares the halves by the log-rank test and a Cox
#' model, through the survival package.
#'
#' @param scores A score for each patient, as from [score_signature()].
#' @param time,event Each patient's follow-up time, and 1 or `TRUE` if it ended in the event. Each
#'   is a column of `data`, or a vector.
#' @param response Optionally, each patient's response group, as a column of `data` or a vector.
#' @param data A table of patients. Named scores are matched to its row names or to a column of names.
#' @return A list of class `cellshift_survival`, which can be printed and plotted:
#' * `test` is the log-rank test from [survival::survdiff()], and `p.val` is its p-value.
#' * `hazard_ratio` compares the high scores with the low ones, and has a 95% interval.
#' * `curves` holds the survival curves from [survival::survfit()], and `plot` is a ggplot of them with the numbers
#'   at risk.
#' * `response_plot`, if `response` was given, is a ggplot of the scores in each response group. It shows a Wilcoxon
#'   test for two groups, or a Kruskal-Wallis test for more.
#' * `patients` is the table of the patients who were used. A score at the median counts as low.
#' @examplesIf requireNamespace("survival", quietly = TRUE)
#' scores <- rnorm(100)
#' out <- signature_survival(scores, time = rexp(100, exp(scores / 2)), event = runif(100) < 0.8)
#' out
#' plot(out)
#' @export
signature_survival <- function(scores, time, event, response = NULL, data = NULL) {
  rlang::check_installed("survival")
  patients <- patient_table(scores, list(time = time, event = event, response = response), data)
  out <- survival_by_half(patients)
  out$plot <- plot_survival(out, if (rlang::is_string(time)) time else "Time")
  if (nlevels(as_labels(patients[["response"]] %||% NA)) > 1) {
    out$response_plot <- plot_responses(patients)
  }
  structure(out, class = "cellshift_survival")
}

plot_survival <- function(x, time_name) {
  halves <- levels(x$patients$half)
  steps <- data.frame(
    half = factor(c(halves, rep(halves, x$curves$strata)), halves),
    time = c(0, 0, x$curves$time),
    survival = c(1, 1, x$curves$surv),
    censored = c(FALSE, FALSE, x$curves$n.censor > 0)
  )
  ticks <- Filter(function(time) time <= max(steps$time), pretty(c(0, steps$time)))
  at_risk <- expand.grid(time = ticks, half = halves)
  at_risk$count <- c(t(rowsum(outer(x$patients$time, ticks, ">=") + 0, x$patients$half)))
  rows <- c(-0.1, -0.17)
  at_risk$survival <- rows[at_risk$half]
  look <- mapped("time", "survival", colour = "half", linetype = "half")
  new_plot(steps, look, time_name, "Survival", colour = "Score", linetype = "Score", subtitle = describe_survival(x)) +
    ggplot2::annotate("rect", xmin = -Inf, xmax = Inf, ymin = -Inf, ymax = -0.04, fill = "grey95") +
    ggplot2::geom_step() +
    ggplot2::geom_point(data = steps[steps$censored, ], shape = 3, size = 1, show.legend = FALSE) +
    ggplot2::geom_text(mapped(label = "count"), at_risk, size = 3, show.legend = FALSE) +
    ggplot2::scale_colour_manual(values = group_colours(2)) +
    ggplot2::scale_x_continuous(breaks = ticks) +
    ggplot2::scale_y_continuous(breaks = c(rows, 0:4 / 4), labels = c(paste("At risk,", halves), 0:4 / 4))
}

#' @export
plot.cellshift_survival <- function(x, ...) {
  x$plot
}

# The attribute "test" of the plot is its rank test.
plot_responses <- function(patients) {
  known <- which(!is.na(patients$score) & !is.na(as_labels(patients$response)))
  if (length(known) < nrow(patients)) {
    tell("The test of response leaves out {nrow(patients) - length(known)} patient{?s} with no group or no score.")
  }
  points <- data.frame(score = patients$score[known], group = as_labels(patients$response[known]), replicate = known)
  test <- response_test(points)
  title <- c(all = sprintf("%s: p = %.2g", test$method, test$p.value))
  structure(plot_units(cbind(all = points$score), points, "score", title), test = test)
}
