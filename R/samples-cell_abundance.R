#' How many cells of each type each sample has
#'
#' Counts the cells of each type in each sample, and gives their proportions. Every sample gets a row for every
#' type, so a type that a sample lacks counts as zero in a test.
#'
#' Proportions add up to one in each sample. When one type expands, the others therefore shrink,
#' even if their numbers in the tissue are unchanged.
#'
#' @param types The cells' types: a column name, one label per cell (such as a classifier's predictions), or a
#'   result of [cluster_cells()] or [name_clusters()]. Cells whose type is `NA` are left out, and do not count
#'   towards their sample's total. With `NULL`, the types are the gates of [gate_cells()].
#' @inheritParams downsample_cells
#' @return A data frame with the sample, `cell_type`, `proportion` and `n.cells`. For gates, the proportion is
#' that of the `parent` gate, which has `n.parent` cells.
#' @seealso [plot_scores()]
#' @examples
#' cohort <- simulate_cytometry(healthy = 4, tumours = 4, cells = 200)
#' abundance <- cell_abundance(cohort, types = "cell_type", samples = "sample")
#' head(abundance)
#' attr(plot_scores(abundance, "group", data = cohort), "test")
#' @export
cell_abundance <- function(x, types = NULL, samples = "sample") {
  with_notices({
    column <- if (rlang::is_string(samples)) samples else "sample"
    cells <- described_cells(x, list(types, samples))
    samples <- sampled_cells(cells, samples)
    if (is.null(types)) {
      table <- gate_abundance(cells, samples)
      return(structure(as_result(stats::setNames(table, c(column, names(table)[-1]))), version = own_version()))
    }
    types <- per_cell(cells, types, "types")
    # A class that was never predicted is still a type.
    known <- levels(as_labels(factor(levels(types), levels(types))))
    types <- as_labels(types)
    known <- union(known, levels(types))
    if (nlevels(types) == 0) {
      fail("No cell has a type.")
    }
    refuse_sketch(cells, types)
    if (as.double(length(known)) * nlevels(samples) > 1e7) {
      fail("{length(known)} types in {nlevels(samples)} samples would make over ten million rows.")
    }
    if (anyNA(types)) {
      tell("Left out {sum(is.na(types))} cell{?s} with no type.")
    }

    counts <- matrix(0L, length(known), nlevels(samples))
    in_rows <- if (is.data.frame(x)) cells_in_rows(cbind(x, .sample = samples), types, ".sample")
    counts[match(levels(types), known), ] <- if (is.null(in_rows)) {
      class_counts(samples, types)
    } else {
      tapply(as.integer(in_rows), list(types, samples), sum, default = 0L)
    }
    totals <- rep(colSums(counts), each = length(known))
    table <- data.frame(
      sample = rep(levels(samples), each = length(known)),
      cell_type = factor(known, known),
      proportion = ifelse(totals > 0, c(counts) / totals, NA_real_),
      n.cells = c(counts)
    )
    names(table)[1] <- column
    structure(as_result(table), version = own_version())
  })
}

is_abundance_table <- function(x) {
  is.data.frame(x) && identical(names(x)[-1], c("cell_type", "proportion", "n.cells")) && nrow(x) > 0
}
