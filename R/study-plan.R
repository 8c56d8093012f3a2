#' How many donors the next study needs
#'
#' Uses a pilot study to predict the power of [scDist()], [abundance_effects()] and [gene_effects()] in each cell
#' type, for a study with `n` donors in each arm. Power is the chance that a test finds an effect that is really
#' there.
#'
#' @details
#' The pilot shows how much donors differ, and how much noise comes from having few cells. The planned study has two
#' arms (conditions) with `n` donors in each, who are like the pilot's donors. If most of the pilot's donors are in
#' both conditions, it has `n` pairs instead. Covariates are adjusted for as in the pilot. If the pilot has more
#' than two conditions, the plan is for the first contrast, and `ref_level` chooses its reference.
#'
#' You can state the effect to plan for: `effect` is a change in expression, and `abundance` is a change in the
#' number of cells. If you state neither, the plan uses the effect seen in the pilot, reduced by the part that noise
#' would explain.
#'
#' A small pilot says much more about the noise than about the effect. So, if you can, state the smallest effect
#' that would matter. A pilot of controls alone is then enough, and you can leave `fixed.effects` out.
#'
#' @param pilot The pilot's cells, in anything that [as_cell_set()] takes, or a [pseudobulk()]. To plan for
#'   abundance alone, it may be a matrix of cell counts, with a row for each type and a column for each sample.
#' @param meta.data A data frame with a row for each cell, or for each sample if `pilot` is a matrix of cell counts.
#'   Leave it out to use the metadata stored in `pilot`.
#' @param fixed.effects Column names. The first holds the conditions, and the rest are adjusted for.
#' @param n The numbers of donors in each arm, or of pairs.
#' @param fraction How many cells each donor will give, as multiples of the number in the pilot. For example,
#'   `c(0.5, 2)` plans for half as many and for twice as many.
#' @param effect The size of the change in each changed gene, up or down. It is a log2 fold change for counts, and a
#'   difference for other values. A vector named by gene gives each of those genes its own change.
#' @param changed How many genes change by `effect`. They are taken to be a random choice among the genes with a
#'   mean of at least 0.05 counts per cell. The default is 100, or a tenth of the features if that is fewer.
#' @param abundance The log2 fold change in the number of cells of one type, while the other types do not change.
#' @param level The false discovery rate at which results will be read. The plan allows for the adjustment that each
#'   result applies, in a study in which only that one type changes.
#' @inheritParams scDist
#' @return A data frame with a row for each `cluster`, `outcome`, `fraction` and `n`. For the outcomes
#'   `"distance"` and `"abundance"`, `power` is the chance of a `p.adj` under `level`. For `"genes"`, it is the
#'   expected share of the changed genes that are found. `low` and `high` are the powers
#'   at the ends of an 80% range for the noise, which a small pilot measures poorly. `note` says why a power is missing.
#'
#' `summary()` gives the table that is printed. Its `n` is the smallest of the given sizes that reaches 80% power,
#' and `n.low` and `n.high` are that size at the ends of the range.
#' `power` is the power at the pilot's size, `twice.donors` the power with twice as many donors, and `twice.cells`
#' the power with twice as many cells. `more` says whether more cells or only more donors would help.
#' @seealso [plot.cellshift_plan()]
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 200, nn = 20)
#' plan <- plan_study(
#'   sim$Y, sim$meta.data, "response", "patient", "clusters", ref_level = 0, effect = 0.5, changed = 20
#' )
#' plan
#' subset(plan, n == 10)
#' @export
plan_study <- function(
  pilot,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  n = 3:30,
  fraction = 1,
  effect = NULL,
  changed = NULL,
  abundance = NULL,
  level = 0.05,
  min.count.per.cell = 20,
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  ambient = TRUE,
  mitochondrial = FALSE,
  replicates = NULL,
  test = NULL,
  contrasts = "reference",
  slope = FALSE
) {
  asked <- read_request(fixed.effects = character())
  wanted <- plan_request(n, fraction, effect, changed, abundance, level)
  min_cells <- check_count(min.count.per.cell)
  with_notices({
    pilot <- read_pilot(pilot, asked, wanted, threads)
    studies <- planned_studies(wanted, pilot)
    has_expression <- !is.null(pilot$reading) && (wanted$is_own || !is.null(effect))
    curves <- c(
      if (has_expression) expression_curves(pilot, wanted, studies, min_cells, threads),
      if (wanted$is_own || !is.null(abundance)) abundance_curves(pilot, wanted, studies)
    )
    new_plan(curves, studies, pilot, wanted)
  })
}

plan_request <- function(n, fraction, effect, changed, abundance, level) {
  check_each <- function(values, check, name, ...) {
    if (!is.numeric(values) || length(values) == 0) {
      fail("{.arg {name}} must be one or more numbers, not {describe(values)}.")
    }
    unlist(lapply(values, check, ..., name = name))
  }
  if (length(effect) > 1 && (!rlang::is_named(effect) || anyDuplicated(names(effect)))) {
    fail("{.arg effect} must be one number, or numbers that are each named by a different gene.")
  }
  if (!is.null(changed) && (is.null(effect) || rlang::is_named(effect))) {
    fail("{.arg changed} is the number of genes that change by {.arg effect}, so that must be one unnamed number.")
  }
  list(
    n = sort(unique(check_each(n, check_count, "n", least = 3))),
    fraction = sort(unique(check_each(fraction, check_number, "fraction", 0.001, 1000))),
    effect = if (!is.null(effect)) {
      stats::setNames(check_each(effect, check_number, "effect", -1e6, 1e6), names(effect))
    },
    changed = if (!is.null(changed)) check_count(changed, least = 1),
    abundance = if (!is.null(abundance)) check_number(abundance, -20, 20),
    level = check_number(level, 1e-10, 0.25),
    is_own = is.null(effect) && is.null(abundance)
  )
}

# The studies whose power is wanted, with the fields of the Rust struct Study. Each one's `role` names the column that
# its power will fill. The pilot's variances may be too high or too low, so the curves are found at three risks.
planned_studies <- function(wanted, pilot) {
  of_role <- function(role, n, risk = 0.5, cells = 1) {
    c(list(role = role, risk = risk), expand.grid(n = n, fraction = cells * wanted$fraction))
  }
  studies <- stack_columns(list(
    of_role("power", wanted$n),
    of_role("low", wanted$n, 0.1),
    of_role("high", wanted$n, 0.9),
    of_role("now", pilot$size),
    of_role("twice.donors", 2L * pilot$size),
    of_role("twice.cells", pilot$size, cells = 2)
  ))
  arms <- if (pilot$is_paired) 1 else 2
  cbind(studies, rows = arms * studies$n, df = arms * (studies$n - 1), share = arms / studies$n)
}

# The `power` in each of the studies. The `note` says why it is missing, if it is.
new_curve <- function(outcome, cluster, power = NA, note = "") {
  list(outcome = outcome, cluster = cluster, power = replace(power, is.na(power), NA_real_), note = note)
}

new_plan <- function(curves, studies, pilot, wanted) {
  field <- function(name) vapply(curves, `[[`, "", name)
  outcome <- match(field("outcome"), c("distance", "abundance", "genes"))
  curves <- curves[order(match(field("cluster"), colnames(pilot$counted$counts)), outcome)]
  # `roles` are named by the columns that they fill.
  table_of <- function(columns, roles) {
    described <- studies[studies$role == roles[1], columns, drop = FALSE]
    of_curve <- function(curve) {
      by_role <- split(rep_len(curve$power, nrow(studies)), studies$role)
      c(curve[c("cluster", "outcome")], described, stats::setNames(by_role[roles], names(roles)))
    }
    stack_columns(lapply(curves, of_curve))
  }
  table <- table_of(c("n", "fraction"), c(power = "power", low = "low", high = "high"))
  table$note <- ifelse(is.na(table$power), rep(field("note"), each = nrow(table) / length(curves)), "")
  structure(
    table,
    class = c("cellshift_plan", "cellshift_table", "data.frame"),
    analysis = c(pilot$analysis, pilot[c("size", "is_paired")], list(wanted = wanted, rows = nrow(table))),
    doubled = table_of("fraction", c(power = "now", twice.donors = "twice.donors", twice.cells = "twice.cells"))
  )
}

#' @export
summary.cellshift_plan <- function(object, ...) {
  if (!is_whole_plan(object)) {
    return(summary(as.data.frame(object), ...))
  }
  table <- attr(object, "doubled")
  n <- attr(object, "analysis")$wanted$n
  fewest <- function(name) {
    apply(matrix(object[[name]] >= 0.8, length(n)), 2, function(is_enough) n[which(is_enough)[1]])
  }
  by_cells <- table$twice.cells - table$power
  by_donors <- table$twice.donors - table$power
  # When the sampling of cells causes half of the noise, doubling the cells gains a third as much as doubling the
  # donors. That is enough to recommend it, because cells cost less.
  helps <- ifelse(by_cells >= by_donors / 3, "cells or donors", "donors")
  helps[which(by_donors < 0.02)] <- "neither"
  helps[which(table$power >= 0.8)] <- "not needed"
  found <- data.frame(table[1:3], n = fewest("power"), table[-(1:3)], more = helps)
  if ("low" %in% names(object)) cbind(found, n.low = fewest("high"), n.high = fewest("low")) else found
}

is_whole_plan <- function(x) {
  is_whole_result(x, c("cluster", "outcome", "n", "fraction", "power", "note")) && !is.null(attr(x, "doubled"))
}

plan_fields <- function(x) {
  analysis <- attr(upgraded(x), "analysis")
  wanted <- analysis$wanted
  fields <- analysis_fields(analysis, list(contrast = analysis$directions$label[1]))
  c(
    if (analysis$has_arms) fields else c(Pilot = "one condition", fields[names(fields) != "Tested"]),
    Effect = describe_planned_effect(analysis),
    Power = sprintf(
      "the chance of %2$s < %1$s, or the share of changed genes found at a false discovery rate of %1$s",
      wanted$level,
      if ("low" %in% names(x)) "p.adj" else "p"
    )
  )
}

describe_planned_effect <- function(analysis) {
  wanted <- analysis$wanted
  if (wanted$is_own) {
    return("the pilot's own, less what noise adds to it")
  }
  size <- if (identical(analysis$normalize, "relative")) "a log2 fold change of" else "a difference of"
  in_words(c(
    if (rlang::is_named(wanted$effect)) {
      paste("the stated changes in", count_of(length(wanted$effect), "feature"))
    } else if (!is.null(wanted$effect)) {
      paste(size, signif(wanted$effect, 3), "in", count_of(changed_count(wanted, analysis$features), "feature"))
    },
    if (!is.null(wanted$abundance)) paste("a log2 fold change of", signif(wanted$abundance, 3), "in a type's cells")
  ))
}

# Formats the table of summary() as text.
format_plan <- function(x) {
  table <- summary(x)
  as_text <- function(n) ifelse(is.na(n), ifelse(is.na(table$power), "", paste(">", max(x$n))), n)
  low <- table[["n.low"]] %||% NA
  range <- ifelse(is.na(low), "", sprintf(" (%s to %s)", low, as_text(table[["n.high"]])))
  table[c("n", "n.low", "n.high")] <- list(paste0(as_text(table$n), range), NULL, NULL)
  table$more[is.na(table$more)] <- ""
  shares <- c("power", "twice.donors", "twice.cells")
  table[shares] <- lapply(table[shares], function(values) sprintf("%.2f", values))
  if (all(table$fraction == 1)) table[names(table) != "fraction"] else table
}

explain_plan <- function(analysis) {
  text <- "`n` is the fewest %1$s for 80%% power. `power` is at %2$d %1$s, and `more` says what would raise it."
  sprintf(text, if (analysis$is_paired) "pairs" else "donors an arm", analysis$size)
}

#' @export
print.cellshift_plan <- function(x, n = 45, ...) {
  if (!is_whole_plan(x)) {
    print(as.data.frame(x), ...)
    return(invisible(x))
  }
  cat("The size of the next study\n")
  print_fields(plan_fields(x))
  cat("\n")
  print_head(format_plan(x), n, after = ", which summary() gives")
  writeLines(c("", strwrap(explain_plan(attr(x, "analysis")), 100)))
  print_by_note(x$cluster, x$note)
  invisible(x)
}
