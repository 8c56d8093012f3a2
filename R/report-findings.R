# The report's sections on shared genes, on cohorts and on outcomes.

#' @export
report_section.cellshift_shared <- function(x, options) {
  caption <- "The clearest genes. Colour is the effect in each column, and size the evidence for its pattern."
  height <- 1.5 + 5 * length(unique(x$contrast))
  effects_section(
    x,
    "Shared and specific changes",
    list(html_figures(html_figure(plot(x), caption, 4 + 0.5 * length(unique(x$cluster)), height)), html_effects(x)),
    c(
      sprintf(
        "We compared changes between the cell types of the same replicates with %s.",
        software(attr(x, "analysis")$version)
      ),
      normalisation_methods(attr(x, "analysis")),
      "A change counted as shared if the types that express the feature showed it together, whichever was left out.",
      "It counted as specific to a type if that type changed, and changed further than the others did.",
      "Each p-value was the largest of those moderated t tests, with Benjamini-Hochberg adjustment in each pattern."
    )
  )
}

#' @export
report_section.cellshift_cohorts <- function(x, options) {
  figure <- function(type, caption) html_figure(plot(x, type), caption, 7, 6)
  pair <- names(x$analysis$cohorts)[1:2]
  has_pair <- anyDuplicated(x$cohorts[x$cohorts$cohort %in% pair, c(x$analysis$keys, "contrast")]) > 0
  list(
    heading = "Replication",
    design = cohort_fields(x),
    body = list(
      htmltools::p(describe_replication(x$effects)),
      html_figures(
        figure("forest", "The effects that replicate best, with 95% intervals."),
        if (has_pair) figure("agreement", "One cohort's effects against another's.")
      ),
      html_table(format_cohorts(x, 100)),
      if (!is.null(x$agreement)) list(htmltools::h3("Correlation, corrected for noise"), html_effects(x$agreement))
    ),
    notes = x$notices,
    methods = c(
      sprintf(
        "We pooled the effects of %s by inverse-variance weights with %s, allowing for their degrees of freedom.",
        count_of(length(x$analysis$cohorts), "cohort"),
        software(x$analysis$version)
      ),
      "Replication was tested by the partial conjunction that two cohorts or more change in the same direction.",
      "P-values were adjusted by the Benjamini-Hochberg method within each contrast."
    )
  )
}

#' @export
report_section.cellshift_outcome <- function(x, options) {
  figure <- function(type, caption) html_figure(plot(x, type), caption, 5, 4)
  list(
    heading = "Prediction",
    topic = "Prediction of an outcome",
    design = outcome_fields(x),
    body = list(
      htmltools::p(paste(describe_performance(x), collapse = " ")),
      html_effects(x$performance),
      html_figures(
        figure("performance", "The performance with its 95% interval, over that of shuffled outcomes."),
        figure("predictions", "Each sample's prediction by the models that did not see its replicate."),
        if (x$performance$p.val[1] < 0.05) figure("features", "The features that carry most of the prediction."),
        if (x$performance$p.val[1] < 0.05 && !is.null(x$types)) figure("types", "The types that carry it.")
      )
    ),
    notes = x$notices,
    methods = c(
      sprintf(
        "We predicted %s from %s with %s, by a sum of five single effects plus an average of ridge regressions.",
        in_quotes(x$analysis$outcome),
        count_of(nrow(x$features), "feature"),
        software(x$analysis$version)
      ),
      sprintf(
        "The %s was measured within the folds of %d five-fold cross-validations that kept each level of %s whole.",
        x$analysis$measure,
        ncol(x$folds),
        in_quotes(x$analysis$replicate_term)
      ),
      sprintf(
        "Its p-value came from repeating that for %s of the outcome.",
        count_of(length(x$shuffled), "permutation")
      )
    )
  )
}
