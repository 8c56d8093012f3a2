# Each sample's expression, which a result of gene_effects() keeps for its plots.

# For each type, keeps the samples' sums and the unit (one replicate in one condition) that each sample belongs to.
# The sums are shared with the study, and not copied.
kept_samples <- function(study, genes) {
  design <- study$design
  of_type <- function(type) {
    first <- type$observations$first
    list(
      sums = type$sums,
      unit = unit_of_sample(type),
      size = type$observations$size[seq_along(first)],
      names = design$unit_names[design$unit[first]] %||% paste("batch", seq_along(first)),
      group = tested_values(design, first),
      replicate = design$replicate[first]
    )
  }
  types <- Filter(function(type) length(type$contrasts) > 0, study$types)
  list(genes = genes, rows = summary_rows(study), are_counts = holds_counts(study), types = lapply(types, of_type))
}

# Returns the `values` of the genes at `places` in one type, as a matrix of units × genes. It also returns each unit's
# name, `group` and `replicate`.
sample_expression <- function(samples, cluster, places) {
  type <- samples$types[[cluster]]
  sums <- t(type$sums[samples$rows[places], type$unit > 0, drop = FALSE])
  values <- rowsum(sums + 0, type$unit[type$unit > 0]) * (if (samples$are_counts) 1e4 else 1) / type$size
  colnames(values) <- samples$genes[places]
  c(list(values = values, are_counts = samples$are_counts), type[c("names", "group", "replicate")])
}

# For each row of `table` whose gene shares its name with another, returns the gene's place in `genes`, named by the
# row's key. `table` lists all of `genes` again and again.
twin_places <- function(table, genes) {
  rows <- if (anyDuplicated(genes)) which(rep_len(genes %in% genes[duplicated(genes)], nrow(table))) else integer()
  stats::setNames((rows - 1L) %% length(genes) + 1L, twin_keys(table[rows, ]))
}

# Rows are known by their contents, because sorting or filtering a table can renumber them.
twin_keys <- function(tests) {
  paste(tests$cluster, tests$contrast, tests$gene, tests$estimate, tests$mean)
}
