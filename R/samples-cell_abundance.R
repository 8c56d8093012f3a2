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
    cells <- described_cells(x, list(types, samples))
    of_cells <- sampled_cells(cells, samples)
    table <- if (is.null(types)) gate_abundance(cells, of_cells) else type_abundance(x, cells, types, of_cells)
    table_of_samples(table, samples)
  })
}

type_abundance <- function(x, cells, types, samples) {
  types <- per_cell(cells, types, "types")
  # A class that was never predicted is still a type.
  known <- levels(as_labels(factor(levels(types), levels(types))))
  types <- known_labels(as_labels(types), "type")
  known <- union(known, levels(types))
  refuse_sketch(cells, types)
  check_row_count(c(types = length(known), samples = nlevels(samples)))
  counts <- matrix(0L, length(known), nlevels(samples))
  in_rows <- if (is.data.frame(x)) cells_in_rows(cbind(x, .sample = samples), types, ".sample")
  counts[match(levels(types), known), ] <- if (is.null(in_rows)) {
    class_counts(samples, types)
  } else {
    tapply(as.integer(in_rows), list(types, samples), sum, default = 0L)
  }
  totals <- rep(colSums(counts), each = length(known))
  data.frame(
    sample = rep(levels(samples), each = length(known)),
    cell_type = factor(known, known),
    proportion = ifelse(totals > 0, c(counts) / totals, NA_real_),
    n.cells = c(counts)
  )
}

# `shape` has the numbers of what a table's rows combine, by name.
check_row_count <- function(shape) {
  if (prod(shape) > 1e7) {
    fail("{paste(shape, names(shape), collapse = ' in ')} would make over ten million rows.")
  }
}

# Makes a result of a table whose first column holds the samples. That is named after the user's column of `samples`.
table_of_samples <- function(table, samples, class = NULL, ...) {
  names(table)[1] <- if (rlang::is_string(samples)) samples else "sample"
  structure(table, class = c(class, "cellshift_table", "data.frame"), ..., version = own_version())
}

is_abundance_table <- function(x) {
  is.data.frame(x) && identical(names(x)[-1], c("cell_type", "proportion", "n.cells")) && nrow(x) > 0
}
