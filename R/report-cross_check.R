# The report's section on a cross-check.

#' @export
report_section.cellshift_cross_check <- function(x, options) {
  text <- lapply(explain_cross_check(x), function(own) if (!is.null(own)) with_quotes(own))
  rates <- format_false_rates(x$shuffles)
  size <- panels_size(min(max(NROW(x$agreement), 1), 24), 3)
  list(
    heading = "Cross-check",
    is_aside = TRUE,
    body = c(
      list(htmltools::p(text$shuffles), html_table(rates, !names(rates) %in% c("outcome", "verdict"))),
      if (!is.null(x$edgeR)) {
        list(
          htmltools::p(text$edger),
          html_figures(html_figure(plot(x), "Each gene's estimate in both tools.", size[1], size[2] + 0.5))
        )
      }
    ),
    methods = sprintf(
      "We checked the rate of false positives on %s of the replicates into false arms%s.",
      count_of(x$analysis$splits, "split"),
      if (is.null(x$edgeR)) "" else ", and compared the genes with edgeR's quasi-likelihood test of the same sums"
    )
  )
}
