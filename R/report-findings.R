# The report's sections on what follows a study: shared genes, local effects, checks, cohorts, outcomes and plans.

#' @export
report_section.cellshift_shared <- function(x, options) {
  caption <- "The clearest genes. Colour is the effect in each column, and size the evidence for its pattern."
  size <- c(4 + 0.5 * length(unique(x$cluster)), 1.5 + 5 * length(unique(x$contrast)))
  found <- with_commas(table(factor(x$pattern[significant_rows(x)], c("shared", "specific"))))
  section <- list(
    kind = "Shared and specific changes",
    findings = glue("Of the significant changes, {found[1]} are shared by types and {found[2]} are specific to one."),
    figure = function() html_figure(plot(x), caption, size),
    body = html_effects(x),
    methods = say(c("shared", "adjustment"))
  )
  tested_section(x, section)
}

#' @export
report_section.cellshift_local <- function(x, options) {
  size <- panels_size(sum(startsWith(names(x$cells), "estimate")), 4.3)
  can_map <- ncol(x$map$points) <= 2 || rlang::is_installed("uwot")
  cells <- count_of(sum(!is.na(x$cells[[1]])), "cell")
  section <- list(
    kind = "Local effects",
    findings = describe_local(x),
    figure = if (can_map) function() html_figure(plot(x), "The cells that changed, and their regions.", size),
    body = list(if (!can_map) html_text("The map needs the uwot package."), html_tables(x, "regions", "tests")),
    methods = say("local", cells = cells, space = x$analysis$space, drawn = describe_draws(x))
  )
  tested_section(x$tests, section, x$analysis)
}

#' @export
report_section.cellshift_cross_check <- function(x, options) {
  rates <- glue("False positives of {x$shuffles$outcome}, between false arms: {x$shuffles$verdict}.")
  size <- panels_size(min(NROW(x$agreement), 24))
  list(
    kind = "Cross-check",
    is_folded = TRUE,
    doubts = rates[x$shuffles$verdict == "too many"],
    passed = rates,
    figure = function() html_figure(plot(x), "The cross-check.", size),
    body = list(html_text(unlist(explain_cross_check(x))), html_tables(x, "shuffles", "agreement")),
    methods = say("cross_check", splits = count_of(x$analysis$splits, "split"), edger = !is.null(x$edgeR))
  )
}

#' @export
report_section.cellshift_cohorts <- function(x, options) {
  pair <- x$cohorts[x$cohorts$cohort %in% names(x$analysis$cohorts)[1:2], c(x$analysis$keys, "contrast")]
  rows <- utils::head(order(x$effects$replicated.p.val), most_report_rows)
  list(
    kind = "Replication",
    findings = describe_replication(x$effects),
    figure = function() html_figure(plot(x, "forest"), "The effects that replicate best, with 95% intervals.", c(7, 6)),
    body = list(
      html_effects(x$effects, rows, name = "effects", found = x$effects$replicated.p.adj[rows] < 0.05),
      if (anyDuplicated(pair)) html_figure(plot(x, "agreement"), "One cohort's effects against another's.", c(7, 6)),
      if (!is.null(x$agreement)) list(htmltools::h3("Correlation, corrected for noise"), html_tables(x, "agreement"))
    ),
    design = cohort_fields(x),
    methods = say(c("cohorts", "adjustment"), count = length(x$analysis$cohorts))
  )
}

#' @export
report_section.cellshift_outcome <- function(x, options) {
  values <- c(features = count_of(nrow(x$features), "feature"), x$analysis)
  is_found <- x$performance$p.val[1] < 0.05
  list(
    kind = "Prediction",
    findings = describe_performance(x),
    figure = function() html_figure(plot(x), "The performance with its 95% interval, over that of shuffled outcomes."),
    body = list(
      html_tables(x, "performance", "predictions"),
      html_figure(plot(x, "predictions"), "Each sample's prediction by the models that did not see its replicate."),
      if (is_found) html_figure(plot(x, "features"), "The features that carry most of the prediction."),
      if (is_found && !is.null(x$types)) html_figure(plot(x, "types"), "The types that carry it.")
    ),
    design = outcome_fields(x),
    methods = say("outcome", repeats = ncol(x$folds), shuffles = length(x$shuffled), fields = values)
  )
}

#' @export
report_section.cellshift_survival <- function(x, options) {
  list(
    kind = "Survival",
    findings = paste0(sub("\n", ". ", describe_survival(x)), "."),
    figure = function() html_figure(plot(x), "The survival of the patients above and below the median score."),
    body = html_tables(x),
    methods = say("survival", patients = nrow(x$patients))
  )
}

#' @export
report_section.cellshift_plan <- function(x, options) {
  if (!is_whole_plan(x)) {
    fail("{.arg x} holds a part of a result of {.fn plan_study}, and only the whole can be reported.")
  }
  analysis <- attr(x, "analysis")
  size <- panels_size(min(length(unique(x$cluster[!is.na(x$power)])), 24))
  list(
    kind = "The size of the next study",
    findings = glue("The next study is planned for {describe_planned_effect(analysis)}."),
    figure = if (!all(is.na(x$power))) function() html_figure(plot(x), "Power. The dotted line is 80%.", size),
    body = list(html_tables(x, "sizes"), html_text(explain_plan(analysis), "aside")),
    design = plan_fields(x),
    methods = say("plan", level = analysis$wanted$level, effect = describe_planned_effect(analysis))
  )
}
