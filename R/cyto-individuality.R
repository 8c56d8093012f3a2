#' How unlike the other samples each sample is
#'
#' Finds each cell's nearest neighbours, and asks which samples they come from. A sample has a high individuality
#' when the neighbours of its cells are mostly its own cells, and a low one when its cells mix with those of other
#' samples.
#'
#' @details
#' From its neighbours, each cell gets a probability of belonging to each sample, called its posterior. If `K_s` of
#' the neighbours come from sample `s`, which has `N_s` cells, the posterior for `s` is proportional to
#' `prior_s * K_s / N_s`. A sample's individuality is the mean, or the median, of its cells' posteriors for that
#' same sample.
#'
#' The search for neighbours is exact. Cells that are tied for the last places among the neighbours share those
#' places equally, so the order of the cells does not affect the search.
#'
#' scQUEST's method is `prior = "frequency"`. That is not the default, because it gives a sample a higher score just
#' for having more cells.
#'
#' @param samples The sample that each cell comes from: a column name, or one value per cell.
#' @param k The number of neighbours of each cell.
#' @param cells_per_sample The greatest number of cells to use from each sample. They are drawn at random. `Inf`
#'   uses all of them.
#' @param aggregate How to summarise the posteriors of a sample's cells: `"mean"` or `"median"`. With many samples,
#'   most medians are zero.
#' @param prior The prior probability of each sample. `"uniform"` makes them equal, and `"frequency"` makes them
#'   proportional to the numbers of cells used. You can also give a positive weight for each sample, named by
#'   sample.
#' @param metric The distance between cells: `"euclidean"`, or `"cosine"` for one minus the cosine.
#' @param radius If given, a cell's neighbours are all the cells within this distance of it, and `k` is not used.
#'   The distance is measured on the transformed values.
#' @param graph Neighbours that you have already found, to use in place of a search. It is either a cells × cells
#'   matrix, sparse or not, in which a cell's row is non-zero at each of its neighbours, or a cells × k matrix of
#'   the neighbours' positions. Every cell is then used.
#' @inheritParams fit_classifier
#' @return A `cellshift_individuality`, which is a list with these fields:
#' * `scores`: each sample's individuality.
#' * `chance`: what each score would be if all samples were alike. It equals the prior.
#' * `similarity`: a samples × samples matrix. A row has the mean or median posterior of that sample's cells for
#'   every sample, so the diagonal is `scores`.
#' * `cells`: the posteriors themselves, as a sparse cells × samples matrix.
#' * `index`: the positions in `x` of the cells that were used.
#' @seealso [plot_similarity()], [plot_scores()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 3, tumours = 3, cells = 300)
#' individuality(cohort, samples = "sample")
#' @export
individuality <- function(
  x,
  samples,
  markers = NULL,
  cofactor = "auto",
  k = 100,
  cells_per_sample = 200,
  aggregate = c("mean", "median"),
  prior = "uniform",
  metric = c("euclidean", "cosine"),
  radius = NULL,
  graph = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  aggregate <- check_choice(aggregate, c("mean", "median"))
  metric <- check_choice(metric, c("euclidean", "cosine"))
  options <- list(k = check_count(k, least = 1), cosine = metric == "cosine", median = aggregate == "median")
  if (!identical(cells_per_sample, Inf)) {
    check_count(cells_per_sample, least = 1)
  }
  if (!is.null(radius)) {
    # Between unit vectors, the squared Euclidean distance is twice the cosine distance.
    options$radius <- if (options$cosine) sqrt(2 * check_number(radius)) else check_number(radius)
  }

  with_notices({
    roles <- list(samples)
    cells <- as_marker_set(x, assay, layer, roles)
    samples <- sampled_cells(cells, samples)
    if (is.null(graph)) {
      markers <- choose_markers(cells, markers, roles)
      kept <- without_gaps(cells, draw_per_sample(samples, cells_per_sample), markers$positions, threads)
      preprocessing <- fitted_preprocessing(cells, kept, markers, cofactor)
      panel <- describe_panel(cells, kept, markers$positions, preprocessing$cofactor)
    } else {
      kept <- which(!is.na(samples))
      options$graph <- describe_matrix(Matrix::t(adjacency(graph, cells)[kept, kept, drop = FALSE]))
      preprocessing <- NULL
      panel <- describe_panel(cells, kept, 1L)
    }

    options$samples <- as_labels(samples[kept])
    names <- levels(options$samples)
    check_neighbourhood(names, length(kept), if (is.null(radius) && is.null(graph)) k)
    sizes <- tabulate(options$samples)
    chance <- sample_priors(prior, names, sizes)
    options$weights <- unname(chance) / sizes
    require_room(4 * length(names)^2 + if (is.null(radius)) 3 * length(kept) * min(k, length(names)) else 0)
    task <- "Finding neighbours"
    found <- call_on_cells(wrap__sample_posteriors, cells, panel, options, threads = threads, task = task)
    if (found$isolated > 0) {
      caution(
        "{found$isolated} of {length(kept)} cells {cli::qty(found$isolated)}ha{?s/ve} no neighbour, and so no score."
      )
    }

    similarity <- matrix(nan_as_na(found$similarity), length(names), dimnames = list(names, names))
    slots <- list(i = found$rows, p = found$starts, x = found$values)
    posteriors <- new_sparse_matrix(slots, c(length(kept), length(names)), list(colnames(cells)[kept], names))
    searched <- paste0(if (is.null(radius)) paste(k, "nearest") else paste("within", radius), ", ", metric)
    result <- list(
      scores = diag(similarity),
      similarity = similarity,
      cells = posteriors,
      index = kept,
      chance = chance,
      n.cells = stats::setNames(sizes, names),
      preprocessing = preprocessing,
      cells_per_sample = cells_per_sample,
      version = own_version(),
      sample_column = if (rlang::is_string(roles[[1]])) roles[[1]] else "sample",
      method = sprintf("%s, %s over each sample's cells", if (is.null(graph)) searched else "from the graph", aggregate)
    )
    structure(result, class = "cellshift_individuality")
  })
}

check_neighbourhood <- function(samples, cells, k) {
  if (length(samples) < 2 || length(samples) > 20000) {
    fail("Individuality compares from 2 to 20,000 samples, but {.arg samples} gives {length(samples)}.")
  }
  if (isTRUE(k >= cells)) {
    fail(
      "{.arg k} is {k}, but with {cells} cells each one has only {cells - 1} other{?s}.",
      i = "Lower {.arg k}, or raise {.arg cells_per_sample}."
    )
  }
}

sample_priors <- function(prior, names, sizes) {
  if (is.character(prior)) {
    prior <- if (check_choice(prior, c("uniform", "frequency")) == "uniform") rep(1, length(sizes)) else sizes
  }
  prior <- positive_weights(prior, names) %||%
    fail("{.arg prior} must have a positive number for each of the samples {.val {names}}.")
  stats::setNames(prior / sum(prior), names)
}

# Turns the user's `graph` into a sparse cells × cells matrix in the order of the cells, in which
# each row marks one cell's neighbours.
adjacency <- function(graph, cells) {
  count <- ncol(cells)
  if (length(dim(graph)) != 2 || nrow(graph) != count || anyNA(graph)) {
    fail("{.arg graph} must be a matrix with a row for each of the {count} cells, and no NA.")
  }
  if (ncol(graph) != count) {
    if (!is.matrix(graph) || !all(graph %in% seq_len(count))) {
      fail("{.arg graph} is not square, so it must hold positions of cells, from 1 to {count}.")
    }
    return(Matrix::sparseMatrix(c(row(graph)), c(graph), x = 1, dims = c(count, count)))
  }
  graph <- Matrix::drop0(as_sparse(graph))
  by_name <- function(names) {
    order <- match(colnames(cells), names)
    if (length(order) == 0 || anyNA(order) || anyDuplicated(order)) seq_len(count) else order
  }
  graph[by_name(rownames(graph)), by_name(colnames(graph) %||% rownames(graph)), drop = FALSE]
}

#' @export
print.cellshift_individuality <- function(x, ...) {
  cat(sprintf("Individuality of %d samples\n", length(x$scores)))
  print_fields(c(if (!is.null(x$preprocessing)) describe_fitted(x$preprocessing), Neighbours = x$method))
  cat("\n")
  print(format(as.data.frame(x), digits = 3), row.names = FALSE)
  invisible(x)
}

#' @export
as.data.frame.cellshift_individuality <- function(x, row.names = NULL, optional = FALSE, ...) {
  columns <- list(names(x$scores), individuality = x$scores, chance = x$chance, n.cells = x$n.cells)
  names(columns)[1] <- x$sample_column
  list2DF(lapply(columns, unname))
}
