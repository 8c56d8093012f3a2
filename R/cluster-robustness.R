#' How much clusters depend on the seed and on `k`
#'
#' Clusters the cells several times for each value of `k`, each time from a different seed, and compares every run
#' with every other.
#'
#' @details
#' Two runs are compared by the adjusted Rand index (ARI) and the adjusted mutual information (AMI). Both are 1 for
#' identical clusters, and about 0 for unrelated ones. The ARI depends most on the largest clusters.
#'
#' Each run also gets a mean silhouette, which runs from -1 to 1. It is high when cells lie much nearer to the cells
#' of their own cluster than to those of the next nearest. It is `NA` when there is only one cluster. All three
#' measures are defined as in scikit-learn.
#'
#' @param k The numbers of neighbours to try.
#' @param seeds The number of runs for each `k`. One call of [set.seed()] makes them all reproducible.
#' @param silhouette_cells The greatest number of cells to use for the silhouette, whose time grows with the square
#'   of that number. They are drawn at random, and are the same for every run. `Inf` uses all cells.
#' @param x Untransformed intensities, in any form that [cluster_cells()] takes. For `plot()`, a result of
#'   `cluster_robustness()`.
#' @param ... Not used.
#' @inheritParams cluster_cells
#' @return A `cellshift_robustness`, which is a list with these fields:
#' * `runs`: a data frame with each run's `k`, `seed`, `n.clusters`, `modularity` and `silhouette`. `seed` numbers
#'   the runs of each `k` from one.
#' * `ari` and `ami`: runs × runs matrices of the two indices.
#' * `clusters`: a cells × runs matrix of cluster numbers.
#'
#' `as.data.frame()` gives the means for each `k`, and `plot()` draws a heatmap of both indices.
#' @seealso [compare_clusters()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' robustness <- cluster_robustness(cohort, k = c(15, 30), seeds = 3)
#' robustness
#' plot(robustness)
#' @export
cluster_robustness <- function(
  x,
  markers = NULL,
  cofactor = "auto",
  k = c(15, 30, 60),
  resolution = 1,
  seeds = 5,
  silhouette_cells = 5000,
  search = c("auto", "exact", "approximate"),
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  k <- sort(unique(vapply(k, check_count, 0L, least = 1, name = "k")))
  seeds <- check_count(seeds, least = 1)
  count <- as.double(seeds) * length(k)
  if (count < 2 || count > 200) {
    fail("From 2 to 200 runs can be compared, but {.arg k} and {.arg seeds} make {count}.")
  }
  if (!identical(silhouette_cells, Inf)) {
    check_count(silhouette_cells, least = 3)
  }
  options <- clustering_options(resolution, search, runs = seeds)
  with_notices({
    input <- clustering_input(x, markers, cofactor, max(k), assay, layer, threads)
    found <- lapply(cli::cli_progress_along(k, "Values of k"), function(at) {
      find_clusters(input, k[at], options, threads)
    })
    labels <- unlist(lapply(found, `[[`, "labels"), recursive = FALSE)
    runs <- data.frame(
      k = rep(k, each = seeds),
      seed = seq_len(seeds),
      n.clusters = vapply(labels, max, 0L),
      modularity = unlist(lapply(found, `[[`, "modularity")),
      silhouette = silhouettes(input, labels, silhouette_cells, threads)
    )
    names(labels) <- sprintf("k = %d, seed %d", runs$k, runs$seed)
    clusters <- matrix(NA_integer_, ncol(input$cells), count, dimnames = list(colnames(input$cells), names(labels)))
    clusters[input$kept, ] <- unlist(labels, use.names = FALSE)
    structure(
      class = "cellshift_robustness",
      c(
        list(runs = runs),
        agreement(labels, threads),
        list(clusters = clusters, preprocessing = input$preprocessing, version = own_version())
      )
    )
  })
}

#' How far two labellings of the same cells agree
#'
#' Compares two ways of grouping the same cells, such as clusters and manual gates, by the adjusted Rand index and
#' the adjusted mutual information. Both are 1 when the groups are identical, whatever they are called, and about 0
#' when they are unrelated. They are defined as in scikit-learn.
#'
#' @param a,b The two labellings. Each is one label per cell, or a result of [cluster_cells()], whose cluster
#'   numbers are used even if the clusters have been named. If both have the names of the same cells, they are
#'   matched by name, and otherwise by position. It is an error if their names or files show that they are of
#'   different cells. Cells that have `NA` in either are left out.
#' @inheritParams scDist
#' @return A named vector with the adjusted Rand index `ari` and the adjusted mutual information `ami`.
#' @seealso [cluster_robustness()]
#' @examples
#' cohort <- simulate_cytometry(healthy = 3, tumours = 0, cells = 200)
#' compare_clusters(cluster_cells(cohort), cohort$cell_type)
#' @export
compare_clusters <- function(a, b, threads = NULL) {
  labels <- lapply(list(a, b), function(labels) if (inherits(labels, "cellshift_clusters")) labels$cluster else labels)
  if (!all(vapply(labels, is_plain_vector, TRUE)) || length(labels[[1]]) != length(labels[[2]])) {
    fail(
      "{.arg a} and {.arg b} must each have one label per cell.",
      i = "They are {describe(labels[[1]])} and {describe(labels[[2]])}."
    )
  }
  labels[[2]] <- in_order_of(labels[[1]], labels[[2]], lapply(Filter(is.list, list(a, b)), `[[`, "of_cells"))
  labels <- lapply(labels, function(labels) as.integer(as_labels(labels)))
  is_known <- !is.na(labels[[1]]) & !is.na(labels[[2]])
  if (!any(is_known)) {
    fail("No cell has a label in both {.arg a} and {.arg b}.")
  }
  if (!all(is_known)) {
    tell("Left out {sum(!is_known)} cell{?s} with no label.")
  }
  vapply(agreement(lapply(labels, `[`, is_known), threads), `[`, 0, 2)
}

# Puts the labels `second` in the order of the cells of `first`, and stops if they are labels of other cells. Cells
# of files have no names, so a clustering of them has a hash instead, from which_cells().
in_order_of <- function(first, second, hashes) {
  are_named <- rlang::is_dictionaryish(first) && rlang::is_dictionaryish(second)
  order <- if (are_named) match(names(first), names(second))
  if (are_named && !anyNA(order)) {
    return(second[order])
  }
  if (any(order != seq_along(order), na.rm = TRUE) || length(unique(unlist(hashes))) > 1) {
    fail("{.arg a} and {.arg b} are labels of different cells.", i = "Draw one subsample, and cluster it twice.")
  }
  second
}

# Compares every pair of the labellings in `labels`. Returns a symmetric matrix for each of the two indices.
agreement <- function(labels, threads) {
  found <- run_rust(wrap__cluster_agreement, labels, threads = threads, task = "Comparing")
  lapply(found, `dimnames<-`, list(names(labels), names(labels)))
}

silhouettes <- function(input, labels, most, threads) {
  drawn <- draw_per_sample(rep(1L, length(input$kept)), most)
  panel <- input_panel(input, input$kept[drawn])
  labels <- lapply(labels, `[`, drawn)
  found <- call_on_cells(wrap__cluster_silhouettes, input$cells, panel, labels, threads = threads, task = "Silhouettes")
  replace(found, is.nan(found), NA)
}

#' @export
as.data.frame.cellshift_robustness <- function(x, row.names = NULL, optional = FALSE, ...) {
  average <- function(values) if (length(values) > 0) mean(values) else NA_real_
  of_one <- function(k) {
    own <- x$runs$k == k
    across_seeds <- function(index) average(index[own, own][upper.tri(diag(sum(own)))])
    data.frame(
      k,
      lapply(x$runs[own, c("n.clusters", "silhouette")], mean),
      ari.seeds = across_seeds(x$ari),
      ami.seeds = across_seeds(x$ami),
      ari.other.k = average(x$ari[own, !own]),
      ami.other.k = average(x$ami[own, !own])
    )
  }
  do.call(rbind, lapply(unique(x$runs$k), of_one))
}

#' @export
print.cellshift_robustness <- function(x, ...) {
  cat(sprintf("Robustness of clusters over %d runs\n", nrow(x$runs)))
  print_fields(describe_fitted(x$preprocessing))
  cat("\nMeans, and agreement with the other seeds and with the other values of k:\n")
  print(format(as.data.frame(x), digits = 3), row.names = FALSE)
  invisible(x)
}
