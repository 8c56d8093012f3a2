# The report's section on the cleaning, gating and alignment of a cell_set.

#' @export
report_section.cell_set <- function(x, options) {
  steps <- steps_of(x)
  if (length(steps) == 0) {
    return(NextMethod())
  }
  figure <- function(type, caption) {
    # A sample may have no cut or gate that can be drawn.
    drawn <- tryCatch(plot(x, type), cellshift_error = function(cause) NULL)
    if (!is.null(drawn)) html_figure(drawn, caption, 10, 1 + 2.4 * ceiling(max(nlevels(drawn$data$panel), 1) / 5))
  }
  found <- summary(x)
  list(
    is_aside = TRUE,
    heading = "Preparation of the events",
    design = steps,
    body = list(
      if (!is.null(found$lost)) list(figure("cleaning", "The cuts in the first sample."), html_table(found$lost)),
      if (!is.null(found$gates)) list(figure("gates", "The gates of the first sample."), html_table(found$gates)),
      if ("Aligned" %in% names(steps)) figure("alignment", "The markers that moved most.")
    ),
    methods = unname(steps)
  )
}
