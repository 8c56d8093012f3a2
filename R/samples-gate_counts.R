# The counts of gates, for cell_abundance() and abundance_effects().

gate_abundance <- function(cells, samples) {
  if (is.null(private(cells)$gating)) {
    fail("Give the cells' {.arg types}, or cells from {.fn gate_cells}.")
  }
  table <- gate_table(cells, samples)
  data.frame(
    sample = table$sample,
    cell_type = table$gate,
    proportion = table$percent / 100,
    table[c("n.cells", "parent", "n.parent")]
  )
}

# As counts_of_reading(), with the `gates` of each parent in the form of abundance_groups(). A sample that lacks a gate
# is left out of that gate's test alone.
counts_of_gates <- function(cells, reading, design, parent) {
  if (!is.null(parent)) {
    fail("Gates have their own parents, so leave {.arg parent} out, or give {.arg clusters}.")
  }
  gating <- private(cells)$gating
  found <- gate_counts(cells, coded_factor(design$sample, seq_along(design$unit)))
  totals <- replace(found$parent, is.na(found$gate), 0)
  counts <- replace(found$gate, is.na(found$gate), 0)
  is_empty <- colSums(totals) == 0
  if (any(is_empty)) {
    tell("Left out {.val {gating$names[is_empty]}}, whose parent{?s} ha{?s/ve} no events.")
  }
  family <- paste(gating$parents, apply(totals > 0, 2, rlang::hash))
  of_family <- function(own) {
    name <- c(stats::na.omit(gating$names[gating$parents[own[1]]]), "all events")[1]
    list(counts = counts[, own, drop = FALSE], parent = name, totals = totals[, own[1]])
  }
  list(
    design = design,
    counts = counts,
    gates = lapply(split(which(!is_empty), family[!is_empty]), of_family),
    cells = sum(!is.na(design$sample)),
    preparation = reading$values
  )
}
