# Each sample's expression, which a result of gene_effects() keeps for its plots.

# For each type, keeps the samples' sums and the unit (one replicate in one condition) that each sample belongs to.
# The sums are shared with the summary, and not copied, unless most genes are zero. Then only the `stored` are kept.
kept_samples <- function(fits, genes) {
  design <- fits$design
  of_type <- function(type) {
    first <- type$observations$first
    stored <- which(type$detected > 0)
    stored <- if (length(stored) < 0.7 * nrow(type$sums)) stored
    list(
      sums = if (is.null(stored)) type$sums else type$sums[stored, , drop = FALSE],
      stored = stored,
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

# The `rows` of a vector or matrix of which only the rows `stored` were kept, since the others are zero.
stored_rows <- function(values, stored, rows) {
  values <- rows_of_variable(values, if (is.null(stored)) rows else match(rows, stored))
  replace(values, is.na(values), 0L)
}

# Returns the `values` of the genes at `places` in one type, as a matrix of units × genes. It also returns each unit's
# name, `group` and `replicate`.
sample_expression <- function(samples, cluster, places) {
  type <- samples$types[[cluster]]
  sums <- t(stored_rows(type$sums, type$stored, samples$rows[places])[, type$unit > 0, drop = FALSE])
  values <- rowsum(sums + 0, type$unit[type$unit > 0]) * (if (samples$are_counts) 1e4 else 1) / type$size
  colnames(values) <- samples$genes[places]
  c(
    list(values = values, are_counts = samples$are_counts),
    type[setdiff(names(type), c("sums", "stored", "unit", "size"))]
  )
}

# For each row of `table` whose gene shares its name with another, returns the gene's place in `genes`, named by the
# row's key.
twin_places <- function(table, genes) {
  rows <- if (anyDuplicated(genes)) which((genes %in% genes[duplicated(genes)])[table$.row]) else integer()
  stats::setNames(table$.row[rows], twin_keys(lapply(table[c("gene", "estimate", "mean")], `[`, rows)))
}

# Rows are known by their contents, because sorting or filtering a table can renumber them.
twin_keys <- function(tests) {
  paste(tests$gene, tests$estimate, tests$mean)
}


# A reading from which cross_check() can repeat the analysis without the cells, or NULL if the sums are not enough. It
# lacks those sums that `samples` from kept_samples() has, since saveRDS() would write them twice, and stores the same
# genes.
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
    own <- samples$types[[name]]
    by_gene <- type[intersect(c("squares", "detected", if (is.null(own)) c("sums", "totals")), names(type))]
    by_gene <- if (is.null(own$stored)) by_gene else lapply(by_gene, `[`, own$stored)
    replace(c(type[c(sample_fields, "column")], by_gene), "of_sample", list(type$members))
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
    own <- c(kept$sums$types[[name]][c("squares", "detected")], samples$types[[name]]["sums"])
    own <- lapply(own, stored_rows, samples$types[[name]]$stored, seq_len(nrow(kept$all_features)))
    kept$sums$types[[name]][c(names(own), "totals")] <- c(own, list(if (samples$are_counts) rowSums(own$sums)))
  }
  kept
}
