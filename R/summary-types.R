# Cell types, and coarser annotations that hold them.

# Returns each cell's type as `types`. If `clusters` names several nested columns, those are the finest, and `parents`
# has a row for each of them, with a column for each annotation from the coarsest to the finest.
cell_types <- function(cells, clusters) {
  if (!names_columns(clusters, cells) || length(clusters) <= 1) {
    all <- private(cells)$identities %||% coded_factor(rep(1L, ncol(cells)), "all")
    return(list(types = as_labels(if (is.null(clusters)) all else per_cell(cells, clusters, "clusters"))))
  }
  columns <- lapply(rlang::set_names(unique(clusters)), function(name) as_labels(per_cell(cells, name, "clusters")))
  is_known <- Reduce(`&`, lapply(columns, Negate(is.na)))
  columns <- lapply(columns, function(values) as_labels(replace(values, !is_known, NA)))
  columns <- columns[order(vapply(columns, nlevels, 0L))]
  for (at in seq_along(columns)[-1]) {
    if (!lies_within(combine_codes(list(columns[[at]][is_known])), columns[[at - 1]][is_known])) {
      fail(
        "Several {.arg clusters} must be nested.",
        x = "A type of {.val {names(columns)[at]}} is in more than one of {.val {names(columns)[at - 1]}}.",
        i = "Give each fine type a name of its own, or analyse the columns one by one."
      )
    }
  }
  types <- columns[[length(columns)]]
  first <- match(seq_len(nlevels(types)), as.integer(types))
  list(types = types, parents = list2DF(lapply(columns, function(values) as.character(values[first]))))
}

# The types of every annotation, as the positions of the finest types in each. They are listed from the coarsest, and
# the attribute "levels" has the annotation of each. A name that a finer type has too is followed by its annotation.
nested_types <- function(parents) {
  groups <- levels <- NULL
  for (level in rev(names(parents))) {
    own <- split(seq_len(nrow(parents)), factor_in_order(parents[[level]]))
    names(own) <- ifelse(names(own) %in% names(groups), sprintf("%s (%s)", names(own), level), names(own))
    groups <- c(own, groups)
    levels <- c(rep(level, length(own)), levels)
  }
  levels <- stats::setNames(levels, names(groups))
  structure(groups, levels = levels, is_finest = levels == utils::tail(levels, 1))
}

# Gates nest and may overlap, so the cells' `types` are their patterns of gates. `gates` has the types that each gate
# holds, in the form of nested_types(). The finest gates are those with no events in a child.
gate_types <- function(cells) {
  gating <- private(cells)$gating
  held <- gating$patterns & !is.na(gating$patterns)
  pattern <- combine_codes(lapply(seq_len(ncol(held)), function(gate) held[, gate]))
  types <- as_labels(pattern[gating$codes])
  held <- held[match(levels(types), pattern), , drop = FALSE]
  used <- which(colSums(held) > 0)
  if (length(used) == 0) {
    fail("No event is in any gate.")
  }
  gates <- stats::setNames(lapply(used, function(gate) which(held[, gate])), gating$names[used])
  list(types = types, gates = structure(gates, is_finest = !used %in% gating$parents[used]))
}

# Adds up the sums of several `types`. The column of each type's sample s goes to the new sample `sample[s]`.
merge_types <- function(types, sample) {
  gather <- function(field) unlist(lapply(types, `[[`, field), use.names = FALSE)
  to <- sample[gather("of_sample")]
  column <- combine_codes(list(to))
  sums <- matrix(0, nrow(types[[1]]$sums), max(column, 0))
  for (type in types) {
    at <- match(sample[type$of_sample], unique(to))
    own <- if (anyDuplicated(at)) t(rowsum(t(type$sums + 0), at, reorder = FALSE)) else type$sums
    sums[, unique(at)] <- sums[, unique(at)] + own
  }
  total <- function(values) as.vector(rowsum(values, column, reorder = FALSE))
  squared <- ifelse(gather("weight") > 0, gather("weight")^2 * gather("sampling"), 0)
  by_gene <- intersect(c("squares", "detected", "totals"), names(types[[1]]))
  c(
    sapply(by_gene, function(field) Reduce(`+`, lapply(types, `[[`, field)), simplify = FALSE),
    sapply(c("weight", "cells", "all_cells"), function(field) total(gather(field)), simplify = FALSE),
    list(sums = sums, sampling = total(squared) / total(gather("weight"))^2, of_sample = unique(to))
  )
}

# A type's sums in only some of its samples. The squares of the cells that are left out cannot be taken away exactly.
# Their means' share is, and the rest is taken away in proportion to the cells.
with_samples <- function(type, is_kept) {
  if (all(is_kept)) {
    return(type)
  }
  explained <- function(at) drop(type$sums[, at, drop = FALSE]^2 %*% (1 / type$weight[at]))
  share <- sum(pmax(type$cells[is_kept] - 1, 0)) / max(sum(pmax(type$cells - 1, 0)), 1)
  type$squares <- explained(is_kept & type$weight > 0) + share * (type$squares - explained(type$weight > 0))
  type$detected <- type$detected * sum(type$cells[is_kept]) / max(sum(type$cells), 1)
  type$sums <- type$sums[, is_kept, drop = FALSE]
  type$totals <- if (!is.null(type$totals)) rowSums(type$sums)
  replace(type, sample_fields, lapply(type[sample_fields], `[`, is_kept))
}

sample_fields <- c("of_sample", "weight", "sampling", "cells", "all_cells")
