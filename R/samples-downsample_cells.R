#' Draw a subsample of each sample's cells
#'
#' Cells are drawn at random without replacement, and keep their original order. If `x` is a `cell_set` whose values
#' are in files, those files are not read.
#'
#' @param x A matrix or data frame of cells × markers, or a SingleCellExperiment, a Seurat object or
#'   a `cell_set`.
#' @param samples A column name, or one value per cell. Cells with `NA` are left out.
#' @param cells_per_sample How many cells to draw from each sample.
#' @param method What to do about samples of unequal sizes:
#' * `"capped"`: a sample with fewer than `cells_per_sample` cells gives all of them.
#' * `"equal"`: every sample gives the same number, which is at most the size of the smallest sample.
#' * `"proportional"`: every sample gives the same share of its cells, so that the average is `cells_per_sample`.
#' @param index Whether to give the positions of the cells drawn, in place of the cells.
#' @return `x` with only the cells drawn, or their positions.
#' @seealso [cluster_cells()]
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 1, cells = 300)[-(1:250), ]
#' table(downsample_cells(cohort, "sample", 100)$sample)
#' table(downsample_cells(cohort, "sample", 100, "proportional")$sample)
#' @export
downsample_cells <- function(
  x,
  samples = "sample",
  cells_per_sample = 1000,
  method = c("capped", "equal", "proportional"),
  index = FALSE
) {
  method <- check_choice(method, c("capped", "equal", "proportional"))
  if (!identical(cells_per_sample, Inf)) {
    check_count(cells_per_sample, least = 1)
  }
  check_flag(index)
  if (are_paths(x)) {
    x <- as_cell_set(x)
  }
  samples <- sampled_cells(described_cells(x, list(samples)), samples)
  sizes <- stats::setNames(tabulate(samples, nlevels(samples)), levels(samples))
  wanted <- switch(
    method,
    capped = cells_per_sample,
    equal = equal_share(sizes, cells_per_sample),
    proportional = proportional_shares(sizes, cells_per_sample)
  )
  drawn <- draw_per_sample(samples, wanted)
  if (index) {
    drawn
  } else if (is_plain_table(x)) {
    x[drawn, , drop = FALSE]
  } else {
    x[, drawn]
  }
}

# Like as_marker_set(), but for callers that need only the cells' metadata. It therefore accepts a data frame that
# has no numeric column.
described_cells <- function(x, wanted) {
  if (is.data.frame(x) && !any(vapply(x, is.numeric, TRUE))) {
    x <- data.frame(x, .row = seq_len(nrow(x)), check.names = FALSE)
  }
  as_marker_set(x, NULL, NULL, wanted)
}

# Returns each cell's sample as a factor, and reports the cells that have none.
sampled_cells <- function(cells, samples) {
  known_labels(cell_labels(cells, samples, "samples"), "sample")
}

known_labels <- function(labels, noun) {
  if (nlevels(labels) == 0) {
    fail("No cell has a {noun}.")
  }
  if (anyNA(labels)) {
    tell("Left out {sum(is.na(labels))} cell{?s} with no {noun}.")
  }
  labels
}

# Draws up to `most` cells from each sample, and returns their positions. `most` is one number, or one per sample.
draw_per_sample <- function(samples, most) {
  draw <- function(members, most) if (length(members) <= most) members else members[sample.int(length(members), most)]
  members <- split(seq_along(samples), samples)
  sort(unlist(Map(draw, members, rep_len(most, length(members))), use.names = FALSE))
}

equal_share <- function(sizes, wanted) {
  if (min(sizes) < wanted && is.finite(wanted)) {
    caution(
      "{.val {names(which.min(sizes))}} has only {min(sizes)} cell{?s}, so every sample gives that many.",
      i = "Leave out the smallest samples, or use {.code method = \"capped\"}."
    )
  }
  min(sizes, wanted)
}

# Returns how many cells each sample gives. The numbers are rounded down, and the cells left over go to the samples
# with the largest remainders, so that the total is exact.
proportional_shares <- function(sizes, mean) {
  total <- min(sum(sizes), as.double(mean) * length(sizes))
  exact <- sizes * total / sum(sizes)
  shares <- floor(exact) + (rank(floor(exact) - exact, ties.method = "first") <= total - sum(floor(exact)))
  if (any(shares == 0)) {
    caution("{.val {names(sizes)[shares == 0]}} {?is/are} too small to give a single cell.")
  }
  shares
}
