# Hands a summary and its rows to Rust, which compares the conditions within each type.

# For each type of a summary, its rows as from type_rows(), with its `n_cells` and `n_samples`.
summary_rows <- function(summary, design, min_cells) {
  of_type <- function(type) {
    cells <- as.integer(sum(type$cells))
    units <- if (is.null(design$replicate_term)) NA_integer_ else length(type$observations$first)
    rows <- blank_model(design, cells, units, min_cells)
    found <- if (cells >= max(min_cells, 2)) type_rows(design, type$observations)
    replace(rows, names(found), found)
  }
  lapply(summary$types, of_type)
}

# Returns the `summary`, the `design`, each type's `rows`, and what was `found`. That has a list for each type, with an
# element for each contrast. It holds the fields of the Rust struct Comparison, or is NULL if there is no estimate. If
# a whole type fails, each of its contrasts holds the failure. `...` is passed to comparison_request(). If each type's
# units are given `groups`, their `profiles` are returned too.
fit_summary <- function(summary, design, min_cells, threads, ..., refuse_confounded = TRUE, groups = list(NULL)) {
  min_cells <- if (summary$is_summed) 0 else min_cells
  rows <- summary_rows(summary, design, min_cells)
  if (refuse_confounded) {
    refuse_confounding(rows, design)
  }
  request <- comparison_request(summary, design$asked, ...)
  if (request$distance || request$effects) {
    check_unmeasured(summary, design)
  }
  contrasts <- lapply(rows, function(own) own$contrasts[own$estimable])
  found <- run_on_types(wrap__compare_types, summary, request, threads, contrasts = contrasts, groups = groups)
  by_contrast <- function(rows, own) {
    own <- if (is_failure(own)) list(list(distance = own, effects = own)) else own$contrasts
    replace(vector("list", length(rows$estimable)), rows$estimable, own)
  }
  fits <- list(summary = summary, design = design, rows = rows, found = Map(by_contrast, rows, found))
  structure(c(fits, list(min_cells = min_cells, profiles = found)), class = "cellshift_fits")
}

# Calls a Rust routine on all the types of a summary that have cells, since each can bear witness to the others'
# ambient RNA. Returns an element for each type.
run_on_types <- function(
  routine,
  summary,
  request,
  threads,
  observations = lapply(summary$types, `[[`, "observations"),
  contrasts = list(list()),
  groups = list(NULL)
) {
  is_used <- lengths(observations) > 0
  witnesses <- lapply(witnesses_of(summary), function(own) which(which(is_used) %in% own))
  is_pooled <- summary$is_finest & is_sizeable(summary)
  of_type <- function(type, own, contrasts, ...) {
    if (length(own) > 0) c(describe_type(type, summary, own, contrasts), ...)
  }
  others <- Map(list, is_pooled = is_pooled, witnesses = witnesses, groups = groups)
  types <- Map(of_type, summary$types, observations, contrasts, others)[is_used]
  require_room(6, max(vapply(types, function(type) length(type$size), 0), 0), length(summary$types[[1]]$squares))
  found <- run_rust(routine, unname(types), request, threads = threads, task = "Comparing samples")
  replace(vector("list", length(is_used)), is_used, found)
}

# The types that have cells enough to say something about other types' counts.
is_sizeable <- function(summary) {
  vapply(summary$types, function(type) sum(type$cells) >= 20, TRUE)
}

# For each type, the others of its annotation that can show its samples' ambient RNA.
witnesses_of <- function(summary) {
  level <- summary$levels %||% rep("", length(summary$types))
  can_witness <- unname(is_sizeable(summary))
  lapply(seq_along(level), function(at) setdiff(which(can_witness & level == level[at]), at))
}

# One type, as the Rust struct SummarisedType.
describe_type <- function(type, summary, observations, contrasts = list()) {
  c(
    type[c("sums", "squares", "detected")],
    observations[c("shared", "cells", "size", "sampling")],
    list(
      are_counts = holds_counts(summary$reading),
      slopes = if (length(observations$slopes) > 0) type$slopes,
      units = length(observations$first),
      unit_of_sample = unit_of_column(type, observations$unit_of_member),
      contrasts = contrasts
    )
  )
}

# A type's samples pooled by other codes than the design's units.
repooled <- function(type, unit, members = type$members) {
  pooled_observations(members, type$weight, type$cells, type$sampling, unit)
}

# `weights` has a weight for each reported gene, and `sets` are positions among those genes.
comparison_request <- function(
  summary,
  asked,
  distance = FALSE,
  effects = FALSE,
  sets = list(),
  weights = NULL,
  centre = NULL
) {
  reading <- summary$reading
  weights <- weights %||% rep(1, gene_count(reading))
  if (distance && all(summed_rows(reading)[weights > 0] %in% mitochondrial_genes(reading, asked))) {
    fail("The chosen genes are all mitochondrial, and those are left out unless {.code mitochondrial = TRUE}.")
  }
  list(
    genes = summed_rows(reading),
    weights = weights,
    set_aside = genes_set_aside(summary, asked),
    ambient = asked$ambient && holds_counts(reading),
    size_factors = TRUE,
    centre = centre,
    distance = distance,
    effects = effects,
    sets = sets
  )
}

# What a result records of the fits that it was made from.
describe_fits <- function(fits) {
  summary <- fits$summary
  c(describe_analysis(fits$design, summary$reading, summary$dropped), list(levels = summary$levels))
}
