# The report's sections on local effects, and on the size of the next study.

#' @export
report_section.cellshift_local <- function(x, options) {
  analysis <- x$analysis
  can_map <- ncol(x$map$points) <= 2 || rlang::is_installed("uwot")
  panels <- sum(startsWith(names(x$cells), "estimate"))
  size <- c(1.5, 0.7) + 4.3 * c(ceiling(sqrt(panels)), round(sqrt(panels)))
  list(
    heading = "Local effects",
    design = local_fields(x),
    body = list(
      htmltools::p(paste(describe_local(x), collapse = " ")),
      if (can_map) {
        html_figures(html_figure(plot(x), "The cells that changed, and their regions.", size[1], size[2]))
      } else {
        html_aside("The map needs the uwot package.")
      },
      if (nrow(x$regions) > 0) {
        html_table(format_effects(x$regions, seq_len(min(nrow(x$regions), 200)), names(x$regions)))
      },
      if (nrow(x$tests) > 1) html_effects(x$tests)
    ),
    notes = x$notices,
    methods = c(
      sprintf(
        "We compared the local density of %s with %s, in neighbourhoods of several sizes that were found from %s.",
        count_of(sum(!is.na(x$cells[[1]])), "cell"),
        software(analysis$version),
        gsub("`", "", analysis$space)
      ),
      sprintf(
        "P-values and false discovery rates came from %s of the condition among the replicates.",
        describe_draws(x)
      ),
      design_methods(analysis, x$tests$contrast)
    )
  )
}

#' @export
report_section.cellshift_plan <- function(x, options) {
  if (!is_whole_plan(x)) {
    fail("{.arg x} holds a part of a result of {.fn plan_study}, and only the whole can be reported.")
  }
  analysis <- attr(x, "analysis")
  types <- unique(x$cluster[!is.na(x$power)])
  size <- panels_size(min(max(length(types), 1), 24), 3)
  table <- format_plan(x)
  list(
    heading = "The size of the next study",
    design = plan_fields(x),
    body = list(
      if (length(types) > 0) {
        html_figures(html_figure(plot(x), "Predicted power. The dotted line is 80%.", size[1], size[2] + 0.5))
      },
      html_table(table, !names(table) %in% c("cluster", "outcome", "more")),
      html_aside(with_quotes(explain_plan(analysis)))
    ),
    notes = attr(x, "notices"),
    is_aside = TRUE,
    methods = sprintf(
      "We predicted power at a level of %s with %s, from the noise in the pilot's donors. The effect was %s.",
      analysis$wanted$level,
      software(analysis$version),
      describe_planned_effect(analysis)
    )
  )
}
