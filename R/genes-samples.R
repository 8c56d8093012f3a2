# Each sample's expression, which a result of gene_effects() keeps for its plots.

# For each type, keeps the samples' sums and the unit (one replicate in one condition) that each sample belongs to.
# The sums are shared with the summary, and not copied.
kept_samples <- function(fits, genes) {
  design <- fits$design
  of_type <- function(type) {
    first <- type$observations$first
    list(
      sums = type$sums,
      unit = unit_of_column(type),
      size = type$observations$size[seq_along(first)],
      names = design$unit_names[design$unit[first]] %||% paste("batch", seq_along(first)),
      group = tested_values(design, first),
      replicate = design$replicate[first],
      course = course_layout(design, first)
    )
  }
  types <- lapply(fits$summary$types[vapply(fits$rows, function(rows) any(rows$estimable), TRUE)], of_type)
  reading <- fits$summary$reading
  list(
    genes = genes,
    aliases = aliases_of(reading),
    rows = summed_rows(reading),
    are_counts = holds_counts(reading),
    types = types
  )
}

# Returns the `values` of the genes at `places` in one type, as a matrix of units × genes. It also returns each unit's
# name, `group` and `replicate`.
sample_expression <- function(samples, cluster, places) {
  type <- samples$types[[cluster]]
  sums <- t(type$sums[samples$rows[places], type$unit > 0, drop = FALSE])
  values <- rowsum(sums + 0, type$unit[type$unit > 0]) * (if (samples$are_counts) 1e4 else 1) / type$size
  colnames(values) <- samples$genes[places]
  c(list(values = values, are_counts = samples$are_counts), type[setdiff(names(type), c("sums", "unit", "size"))])
}

# For each row of `table` whose gene shares its name with another, returns the gene's place in `genes`, named by the
# row's key. `table` lists all of `genes` again and again.
twin_places <- function(table, genes) {
  rows <- if (anyDuplicated(genes)) which(rep_len(genes %in% genes[duplicated(genes)], nrow(table))) else integer()
  stats::setNames((rows - 1L) %% length(genes) + 1L, twin_keys(lapply(table[c("gene", "estimate", "mean")], `[`, rows)))
}

# Rows are known by their contents, because sorting or filtering a table can renumber them.
twin_keys <- function(tests) {
  paste(tests$gene, tests$estimate, tests$mean)
}


# A reading from which cross_check() can repeat the analysis without the cells, or NULL if the sums are not enough. It
# lacks those sums that `samples` from kept_samples() has, since saveRDS() would write them twice.
kept_reading <- function(fits, samples) {
  reading <- fits$summary$reading
  types <- fits$summary$types[fits$summary$is_finest]
  if (
    length(fits$design$random) == 0 ||
      any(vapply(types, function(type) anyDuplicated(type$column) > 0 && !is.null(type$slopes), TRUE))
  ) {
    return(NULL)
  }
  of_type <- function(type, name) {
    fields <- c(sample_fields, "column", "squares", "detected", "totals", if (!name %in% names(samples$types)) "sums")
    replace(type[intersect(fields, names(type))], "of_sample", list(type$members))
  }
  list(
    sums = list(types = Map(of_type, types, names(types)), dropped = 0L),
    all_features = summed_features(reading),
    features = if (holds_counts(reading) || is.null(reading$cells)) reading$features,
    genes = reading$genes,
    of_mitochondria = reading$of_mitochondria,
    # The design's table has no control tube, and its request has the batch already.
    values = replace(reading$values, "aligned", NULL),
    meta = fits$design$table
  )
}

with_sums <- function(kept, samples) {
  for (name in intersect(names(kept$sums$types), names(samples$types))) {
    kept$sums$types[[name]]$sums <- samples$types[[name]]$sums
  }
  kept
}
