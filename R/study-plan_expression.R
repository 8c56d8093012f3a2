# The power of scDist() and gene_effects(). Rust's module `plan` does the work, and docs/planning.md has the equations.

changed_count <- function(wanted, features) {
  wanted$changed %||% min(100, ceiling(features / 10))
}

# Returns two power curves for each type, in the form that new_plan() takes.
expression_curves <- function(pilot, wanted, studies, min_cells, threads) {
  effect <- stated_effect(wanted, pilot$reading)
  design <- pilot$counted$design
  summary <- summary_by_sample(pilot$reading, design, threads)
  fits <- fit_summary(summary, design, min_cells, threads, distance = wanted$is_own)
  planned_contrast <- function(type, found) {
    rows <- pilot_rows(type$contrasts[[1]], pilot)
    trust <- if (wanted$is_own) without_optimism(found[[1]]$distance[["p"]] %||% NA_real_)
    if (!is.null(rows)) list(c(rows, list(trust = trust))) else list()
  }
  contrasts <- Map(planned_contrast, fits$rows, fits$found)
  types <- sum(lengths(contrasts))
  request <- comparison_request(summary, design$asked)
  request$genes <- setdiff(request$genes, request$set_aside)
  levels <- wanted$level / c(distance = types, genes = if (is_panel(pilot$reading)) types else 1)
  request <- c(request, effect, list(levels = levels, studies = studies))
  found <- run_on_types(wrap__plan_expression, summary, request, threads, contrasts = contrasts)
  of_type <- function(cluster, type, contrast, own) {
    if (length(contrast) == 0 || is_failure(own)) {
      note <- c(if (length(contrast) > 0) own$message, type$notes[[1]], "too few samples to measure the noise")[1]
      return(lapply(names(levels), new_curve, cluster, note = note))
    }
    # The distance's two tests respond to the same genes, so the weaker one seldom adds power to the stronger.
    distance <- pmax(f_power(own$noncentrality, own$df, own$df * studies$df, own$level), own$sparse, levels[1])
    list(new_curve("distance", cluster, distance), new_curve("genes", cluster, own$found, "no gene changes"))
  }
  unlist(Map(of_type, names(fits$rows), fits$rows, contrasts, found), recursive = FALSE)
}

# The `sizes` of the changes that the user stated: one for every gene, or one for the number of genes `changed`.
stated_effect <- function(wanted, reading) {
  unknown <- setdiff(names(wanted$effect), reading$genes)
  if (length(unknown) > 0) {
    fail("{.arg effect} names {.val {unknown}}, which the pilot does not have.")
  }
  changed <- changed_count(wanted, gene_count(reading))
  if (changed > gene_count(reading)) {
    fail("{.arg changed} is {changed}, but the pilot has {gene_count(reading)} feature{?s}.")
  }
  if (!rlang::is_named(wanted$effect)) {
    return(list(sizes = abs(as.double(wanted$effect)), changed = as.double(changed)))
  }
  rows <- summed_rows(reading)
  list(sizes = replace(numeric(max(rows)), rows[match(names(wanted$effect), reading$genes)], abs(wanted$effect)))
}

f_power <- function(noncentrality, df1, df2, level) {
  stats::pf(stats::qf(level, df1, df2, lower.tail = FALSE), df1, df2, pmin(noncentrality, 1e4), lower.tail = FALSE)
}
