#' Give cells of one condition the types of another
#'
#' Clustering all cells together can put the conditions in separate clusters, which hides the difference between
#' them. This function avoids that by defining the cell types in one condition only, the reference. Every other cell
#' is given the type whose centroid (its mean position) is nearest, measured on the principal components of the
#' reference's cells.
#'
#' @param x Raw counts or normalised values, in anything that [as_cell_set()] takes.
#' @param condition The name of the column that holds the conditions.
#' @param reference The condition that defines the types. The default is chosen as for `ref_level` in [scDist()].
#' @param clusters The types of the reference's cells, as a column name or one value per cell. The labels of cells
#'   in other conditions are ignored. A reference cell whose label is `NA` is assigned a type like any other cell.
#' @param k The number of types to find in the reference by k-means. Give either `k` or `clusters`.
#' @param d The number of principal components.
#' @inheritParams scDist
#' @return A factor with a type for each cell, which can be given to [scDist()] as `clusters`. Types found by
#'   k-means are numbered from the largest to the smallest. A cell with no condition or no counts gets `NA`.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 100, D = c(4, 4), separation = 20)
#' types <- assign_cell_types(sim$Y, sim$meta.data, "response", reference = 0, k = 2)
#' table(types, sim$meta.data$clusters)
#' @export
assign_cell_types <- function(
  x,
  meta.data,
  condition,
  reference = NULL,
  clusters = NULL,
  k = NULL,
  d = 50,
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  if (is.null(clusters) == is.null(k)) {
    fail("Give either the reference's types as {.arg clusters}, or their number as {.arg k}.")
  }
  asked <- new_request(
    meta.data = if (!missing(meta.data)) meta.data,
    fixed.effects = if (rlang::is_string(condition)) condition,
    clusters = clusters,
    normalize = normalize,
    features = features,
    cofactor = cofactor,
    assay = assay,
    layer = layer
  )
  values <- choose_values(request_cells(x, asked), asked, "relative", threads)
  cells <- values$cells
  conditions <- as_labels(per_cell(cells, condition, "condition"))
  if (nlevels(conditions) < 2) {
    fail(
      "{.arg condition} must have a reference and at least one other level, but it has {nlevels(conditions)} in all."
    )
  }
  reference <- check_choice(
    as.character(reference %||% default_reference(levels(conditions))),
    levels(conditions),
    "reference"
  )
  given <- if (!is.null(clusters)) {
    as_labels(replace(per_cell(cells, clusters, "clusters"), !conditions %in% reference, NA))
  }
  members <- list(complete_rows(list(condition = conditions)))
  assign <- function(reading, members) nearest_types(reading, members[[1]], conditions, reference, given, k, d, threads)
  with_normalized(reading_of_cells(cells, values$recipe, NULL), NULL, members, threads, assign, across_types = TRUE)
}

# `given` has the types of the reference's cells, or is NULL for `k` types by k-means.
nearest_types <- function(reading, used, conditions, reference, given, k, d, threads) {
  defines <- if (is.null(given)) conditions[used] == reference else !is.na(given[used])
  if (sum(defines) < 2) {
    fail("The condition {.val {reference}} has {sum(defines)} cell{?s} from which to define types.")
  }
  blocks <- split(used, seq_along(used) %/% 8192)
  scores <- do.call(rbind, embed_cells(reading, used[defines], blocks, d, threads))
  own <- scores[defines, , drop = FALSE]
  types <- if (is.null(given)) k_means(own, k) else as_labels(given[used][defines])

  codes <- nearest_centroid(scores, rowsum(own, types) / tabulate(types))
  codes[defines] <- as.integer(types)
  structure(
    replace(rep(NA_integer_, ncol(reading$cells)), used, codes),
    levels = levels(types),
    names = colnames(reading$cells),
    class = "factor"
  )
}

k_means <- function(scores, k) {
  some <- scores[evenly_spaced(seq_len(nrow(scores)), most_basis_cells), , drop = FALSE]
  check_number(check_count(k), 1, min(nrow(unique(some)), nrow(some) - 1), "k")
  # kmeans() warns about starts that did not converge. That matters little, since only the best start is kept.
  centroids <- suppressWarnings(stats::kmeans(some, k, nstart = 10, iter.max = 50))$centers
  nearest <- nearest_centroid(scores, centroids)
  as_labels(match(nearest, order(-tabulate(nearest, k))))
}
