#' Cluster cells by their shared neighbours
#'
#' Builds a graph that links each cell to its nearest neighbours, and finds groups of closely linked cells with the
#' Leiden algorithm. As in PhenoGraph, a link is stronger when its two cells have more neighbours in common.
#'
#' @details
#' A cell's neighbourhood is the cell itself and its `k` nearest neighbours. The weight of a link is the Jaccard
#' index of the two cells' neighbourhoods: the number of cells that are in both, divided by the number that are in
#' either. The weight is halved when only one of the two cells has the other as a neighbour. Cells with identical
#' values are one node of the graph, so they always share a cluster.
#'
#' After [set.seed()], the clusters are the same for any number of threads. Another seed gives different clusters,
#' and [cluster_robustness()] measures how different.
#'
#' There may be up to 1,000 markers, and the number of cells times `k` may be up to 500 million. For a large cohort,
#' cluster a subsample from [downsample_cells()], and label the other cells with [fit_classifier()].
#'
#' @param k The number of neighbours of each cell, up to 1,000. More neighbours give fewer and larger clusters.
#' @param resolution The resolution of the modularity, which is the measure that the algorithm maximises. Higher
#'   values give more clusters.
#' @param search Whether the search for neighbours is `"exact"` or `"approximate"`. `"auto"` is exact for up to
#'   20,000 distinct cells. The approximate search tunes itself on about 1,000 of the cells, so as to find 97% of
#'   their exact neighbours.
#' @param keep_graph Whether to return the graph too.
#' @inheritParams fit_classifier
#' @return A `cellshift_clusters`, which is a list with these fields:
#' * `cluster`: a factor with each cell's cluster number, in the order of the cells. Cluster 1 is the largest. A
#'   cell with a missing value gets `NA`.
#' * `n.cells`: the number of cells in each cluster.
#' * `medians`: a clusters × markers matrix of medians, on the transformed scale.
#' * `modularity`: the modularity that was reached, at the given resolution.
#' * `recall`: the share of the exact neighbours that an approximate search found, as measured on the cells that it
#'   was tuned on. It is `NULL` after an exact search.
#' * `graph`: with `keep_graph = TRUE`, the sparse cells × cells matrix of weights. Where cells are identical, the
#'   first of them stands for them all.
#'
#' `as.data.frame()` gives a table with a row for each cluster.
#' @seealso [plot_clusters()], [name_clusters()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' clusters <- cluster_cells(cohort)
#' clusters
#' table(clusters$cluster, cohort$cell_type)
#' @export
cluster_cells <- function(
  x,
  markers = NULL,
  cofactor = "auto",
  k = 30,
  resolution = 1,
  search = c("auto", "exact", "approximate"),
  keep_graph = FALSE,
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  k <- check_count(k, least = 1)
  options <- clustering_options(resolution, search, runs = 1, medians = TRUE, graph = check_flag(keep_graph))
  with_notices({
    input <- clustering_input(x, markers, cofactor, k, assay, layer, threads)
    found <- find_clusters(input, k, options, threads)
    cluster <- as_clusters(found$labels[[1]], input)
    dimnames(found$medians) <- list(levels(cluster), input$preprocessing$markers)
    structure(
      class = "cellshift_clusters",
      list(
        cluster = cluster,
        n.cells = stats::setNames(tabulate(cluster), levels(cluster)),
        medians = found$medians,
        modularity = found$modularity,
        k = k,
        resolution = options$resolution,
        recall = found$recall,
        graph = if (!is.null(found$graph)) as_graph(found$graph, input),
        preprocessing = input$preprocessing,
        is_cofactor_given = !identical(cofactor, "auto"),
        of_cells = which_cells(input$cells),
        places = places_in_files(input$cells),
        version = own_version()
      )
    )
  })
}

clustering_options <- function(resolution, search, runs, medians = FALSE, graph = FALSE) {
  exact_up_to <- c(auto = 20000L, exact = .Machine$integer.max, approximate = 0L)
  list(
    resolution = check_number(resolution, most = 1000),
    exact_up_to = exact_up_to[[check_choice(search, names(exact_up_to))]],
    runs = runs,
    medians = medians,
    graph = graph
  )
}

# Prepares the input of a clustering: the `cells`, the positions of those `kept` for having no missing value, the
# `markers` and their `preprocessing`. `k` is the largest number of neighbours that will be used.
clustering_input <- function(x, markers, cofactor, k, assay, layer, threads) {
  cells <- as_marker_set(x, assay, layer)
  markers <- choose_markers(cells, markers, list())
  check_graph_size(ncol(cells), length(markers$positions), k)
  kept <- without_gaps(cells, seq_len(ncol(cells)), markers$positions, threads)
  if (k >= length(kept)) {
    fail("{.arg k} is {k}, but with {length(kept)} cell{?s} each one has only {length(kept) - 1} other{?s}.")
  }
  preprocessing <- fitted_preprocessing(cells, kept, markers, cofactor)
  list(cells = cells, kept = kept, markers = markers$positions, preprocessing = preprocessing)
}

check_graph_size <- function(cells, markers, k) {
  if (k > 1000) {
    fail("{.arg k} can be at most 1,000, not {k}.")
  }
  if (markers > 1000) {
    fail(
      "Cells can be clustered on up to 1,000 markers, not {markers}.",
      i = "Choose {.arg markers}, or give a matrix of cells by principal components with {.code cofactor = NULL}."
    )
  }
  if (as.double(cells) * k > 5e8) {
    fail(
      "{cells} cells with {k} neighbours each make over 500 million links.",
      i = "Cluster a subsample from {.fn downsample_cells}, and label the rest with {.fn fit_classifier}."
    )
  }
}

input_panel <- function(input, kept = input$kept) {
  describe_panel(input$cells, kept, input$markers, input$preprocessing$cofactor)
}

find_clusters <- function(input, k, options, threads) {
  require_room(length(input$kept), 4 * k + 2 * length(input$markers))
  options <- c(options, list(k = k, seeds = new_seeds(options$runs)))
  found <- call_on_cells(
    wrap__find_clusters,
    input$cells,
    input_panel(input),
    options,
    threads = threads,
    task = "Clustering"
  )
  if (found$distinct <= k) {
    caution(
      "The data have only {found$distinct} distinct cell{?s}, too few for {k} neighbours each.",
      i = "Each set of identical cells is a cluster."
    )
  }
  if (!is.null(found$recall)) {
    tell("For k = {k}, an approximate search found {percent(found$recall)} of the exact neighbours.")
  }
  found
}

as_clusters <- function(labels, input) {
  numbers <- replace(rep(NA_integer_, ncol(input$cells)), input$kept, labels)
  structure(numbers, names = colnames(input$cells), levels = as.character(seq_len(max(labels))), class = "factor")
}

as_graph <- function(edges, input) {
  Matrix::drop0(Matrix::sparseMatrix(
    input$kept[edges$from],
    input$kept[edges$to],
    x = edges$weight,
    dims = rep(ncol(input$cells), 2),
    dimnames = rep(list(colnames(input$cells)), 2),
    symmetric = TRUE
  ))
}

partition_fields <- function(x) {
  c(
    Modularity = sprintf("%.3f at resolution %g", x$modularity, x$resolution),
    "Positive above" = if (length(x$thresholds) > 0) toString(sprintf("%s %.2f", names(x$thresholds), x$thresholds))
  )
}

#' @export
print.cellshift_clusters <- function(x, ...) {
  cat(cli::pluralize("{length(x$n.cells)} cluster{?s} of {sum(x$n.cells)} cells"), "\n", sep = "")
  search <- if (is.null(x$recall)) "exact" else paste("approximate, with a recall of", percent(x$recall))
  print_fields(c(
    describe_fitted(x$preprocessing),
    Neighbours = sprintf("%d nearest, %s", x$k, search),
    partition_fields(x)
  ))
  table <- as.data.frame(x)
  table <- table[seq_len(ncol(table) - ncol(x$medians))]
  table$share <- percent(table$n.cells / sum(table$n.cells))
  excess <- sweep(x$medians, 2, apply(x$medians, 2, min))
  highest <- function(own) toString(utils::head(names(sort(own[own > max(excess) / 4], decreasing = TRUE)), 5))
  table$high <- apply(excess, 1, highest)
  cat("\n")
  print_head(table, 50, right = FALSE, noun = "more cluster")
  invisible(x)
}

#' @export
as.data.frame.cellshift_clusters <- function(x, row.names = NULL, optional = FALSE, ...) {
  columns <- list(cluster = seq_along(x$n.cells), cell_type = unname(x$type_of_cluster), n.cells = unname(x$n.cells))
  data.frame(Filter(Negate(is.null), columns), x$medians, row.names = NULL, check.names = FALSE)
}
