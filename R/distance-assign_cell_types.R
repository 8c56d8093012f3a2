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
  asked <- read_request(fixed.effects = if (rlang::is_string(condition)) condition else character())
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
  scores <- do.call(rbind, embed_cells(reading, used[defines], split(used, seq_along(used) %/% 8192), d, threads))
  types <- if (is.null(given)) {
    k_means(scores[defines, , drop = FALSE], check_number(check_count(k), 1, sum(defines) - 1, "k"), threads)
  } else {
    as_labels(given[used][defines])
  }
  if (isTRUE(nlevels(types) < k)) {
    caution("{.arg k} is {k}, but the cells of {.val {reference}} fell into only {nlevels(types)} type{?s}.")
  }
  codes <- nearest_centres(scores, list(groups = split(which(defines), types)), threads)
  codes[defines] <- as.integer(types)
  codes <- replace(rep(NA_integer_, ncol(reading$cells)), used, codes)
  stats::setNames(coded_factor(codes, levels(types)), colnames(reading$cells))
}

# The rows of `points` in up to `k` clusters, as a factor that numbers them from the largest to the smallest.
k_means <- function(points, k, threads = NULL) {
  nearest <- nearest_centres(points, list(k = as.integer(k), seed = new_seeds()), threads)
  as_labels(match(nearest, order(-tabulate(nearest))))
}

nearest_centres <- function(points, centres, threads) {
  run_rust(wrap__nearest_centres, points, centres, threads = threads, task = "Grouping cells")
}
