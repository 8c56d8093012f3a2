# A summary is all that a calibrated comparison needs of the cells. Its fields are:
#   reading            where the values came from
#   types              the sums of each type, as from sum_members(). Each also has the design's samples that have
#                      counts as `members`, their `observations`, and the sums of any `slopes`
#   levels, is_finest  with nested annotations, that of each type, and whether it is the finest
#   pool, unmeasured   for counts, each gene's total, and the genes that some samples were not measured on
#   is_summed          whether the "cells" are sums already, so that no filter on their number applies
#   dropped            how many cells were left out, and why
# Samples are pooled into units, unless they are wanted `by_sample`. `members` is for groups of cells other
# than the types.
new_summary <- function(
  reading,
  design,
  threads,
  by_sample = FALSE,
  members = type_members(reading, design)
) {
  if (!is.null(reading$cells) && !holds_counts(reading) && !is_normalized(reading)) {
    summarise <- function(ready, members) {
      summary <- new_summary(ready, design, threads, by_sample, members)
      summary$reading$cells <- reading$cells
      summary
    }
    return(with_normalized(reading, design, members, threads, summarise))
  }
  groups <- reading$gates %||% if (!is.null(reading$parents)) nested_types(reading$parents)
  if (!is.null(groups)) {
    refuse_per_cell(design, "so {.arg clusters} can name only one column")
  }
  types <- if (is.null(reading$sums)) {
    pooled <- if (by_sample || !is.null(groups)) seq_along(design$unit) else design$unit
    check_unit_count(max(vapply(members, function(own) length(unique(design$unit[design$sample[own]])), 0L)))
    sum_members(reading, members, design$sample, pooled, threads)
  } else {
    lapply(reading$sums$types, function(type) with_samples(type, !is.na(design$sample[type$of_sample])))
  }
  summary <- list(
    reading = reading,
    dropped = dropped_cells(reading, design, types),
    is_finest = rep(TRUE, length(types)),
    # No study has just one cell of each type in each sample.
    is_summed = has_whole_samples(design) && all(unlist(lapply(types, `[[`, "all_cells")) == 1)
  )
  if (summary$is_summed && !is.null(reading$cells)) {
    refuse_other_names(reading$cells)
  }
  if (holds_counts(reading)) {
    summary$pool <- Reduce(`+`, lapply(types, `[[`, "totals"))
  }
  if (!is.null(groups)) {
    summary$levels <- attr(groups, "levels")
    summary$is_finest <- attr(groups, "is_finest")
    same <- seq_len(max(length(design$unit), nrow(reading$sums$samples)))
    types <- lapply(groups, function(own) if (length(own) == 1) types[[own]] else merge_types(types[own], same))
  }
  to_design <- if (is.null(reading$sums)) seq_along(design$unit) else design$sample
  summary$types <- with_slopes(lapply(types, with_observations, design, to_design), reading, design, members, threads)
  if (holds_counts(reading)) {
    summary$unmeasured <- find_unmeasured(summary, design)
  }
  structure(summary, class = "cellshift_summary")
}

dropped_cells <- function(reading, design, types) {
  total <- function(types, field) as.integer(sum(unlist(lapply(types, `[[`, field))))
  empty <- total(types, "all_cells") - total(types, "cells")
  if (!is.null(reading$sums)) {
    before <- reading$sums$dropped + total(reading$sums$types, "all_cells")
    return(c(missing = before - total(types, "all_cells"), empty = empty))
  }
  if (empty > 0) {
    tell("Dropped {empty} cell{?s} with no counts.")
  }
  c(missing = sum(is.na(design$sample)), empty = empty + (reading$recipe$empty %||% 0L))
}

# `to_design` gives the design's sample for each of the summed ones. Samples with no counts are dropped.
with_observations <- function(type, design, to_design) {
  type$column <- type$column %||% seq_along(type$of_sample)
  type[c(sample_fields, "column")] <- lapply(type[c(sample_fields, "column")], `[`, type$weight > 0)
  type$members <- to_design[type$of_sample]
  check_unit_count(length(unique(design$unit[type$members])))
  if (length(type$members) > 0) {
    type$observations <- type_observations(design, type$members, type$weight, type$cells, type$sampling)
  }
  type
}

# Slopes within units come from the samples' sums. If those were pooled, the slopes need a pass of their own.
with_slopes <- function(types, reading, design, members, threads) {
  sloped <- which(vapply(types, function(type) length(type$observations$slopes) > 0, TRUE))
  is_pooled <- vapply(types[sloped], function(type) anyDuplicated(type$column) > 0, TRUE)
  for (at in sloped[!is_pooled]) {
    of_slope <- function(slope) replace(numeric(ncol(types[[at]]$sums)), types[[at]]$column[slope$at], slope$weight)
    types[[at]]$slopes <- c(types[[at]]$sums %*% do.call(cbind, lapply(types[[at]]$observations$slopes, of_slope)))
  }
  sloped <- sloped[is_pooled]
  if (length(sloped) == 0) {
    return(types)
  }
  of_cells <- function(type, own) {
    member <- match(design$sample[own], type$members)
    by_member <- order(member, na.last = NA)
    sizes <- tabulate(member)
    of_slope <- function(slope) {
      counts <- sizes[slope$at]
      list(at = by_member[sequence(counts, before[slope$at] + 1L)], weight = rep(slope$weight, counts))
    }
    before <- cumsum(sizes) - sizes
    list(columns = stored_columns(reading, own), sums = lapply(type$observations$slopes, of_slope))
  }
  wanted <- unname(Map(of_cells, types[sloped], members[sloped]))
  columns <- lapply(wanted, `[[`, "columns")
  recipe <- if (holds_counts(reading)) list(method = "none") else reading$recipe
  require_room(2, nrow(reading$cells), sum(lengths(lapply(wanted, `[[`, "sums"))))
  read <- function(cells) {
    task <- "Reading slopes"
    call_by_group(wrap__sum_weighted, cells, wanted, recipe, sizes = lengths(columns), threads = threads, task = task)
  }
  slopes <- if (holds_counts(reading)) with_regrouped(reading$cells, columns, threads, read) else read(reading$cells)
  replace(types, sloped, Map(function(type, own) c(type, list(slopes = own)), types[sloped], slopes))
}

find_unmeasured <- function(summary, design) {
  types <- summary$types[summary$is_finest]
  by_unit <- function(type) list(sums = type$sums, unit = unit_of_column(type, design$unit[type$members]))
  found <- unmeasured_genes(lapply(types, by_unit), summary$pool, Reduce(`+`, lapply(types, `[[`, "detected")))
  # Genes that the user named are tested as they are.
  named <- if (is.character(design$asked$features)) summary$reading$features %||% found
  found <- setdiff(found, named)
  if (length(found) > 0) {
    tell(paste(
      "Left out {length(found)} gene{?s} that some samples were not measured on,",
      "such as {.val {marker_names(summary$reading$all_features)[utils::head(found, 3)]}}."
    ))
  }
  found
}

# The unit that each column of a type's sums belongs to, or zero if the column is not used.
unit_of_column <- function(type, unit_of_member = type$observations$unit_of_member) {
  replace(integer(ncol(type$sums)), type$column, unit_of_member)
}

# A variable such as pseudotime makes nearly every cell a sample of the design.
has_whole_samples <- function(design) {
  length(design$per_cell) == 0 || length(design$unit) <= length(design$sample) / 2
}
