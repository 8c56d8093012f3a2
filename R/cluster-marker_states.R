#' Each marker's state in each population of each sample
#'
#' For every population in every sample, gives the median of each marker and the percentage of cells that are
#' positive for it.
#'
#' @details
#' A cell is positive for a marker when its transformed value is above the marker's threshold.
#'
#' The default threshold follows the rule of [name_clusters()]. It starts from the marker's median in each
#' population of each sample. The threshold lies halfway between the lowest and the highest of those medians, and is
#' at least 1 on the asinh scale. If even the lowest median is above 2, the threshold is 2. Medians of fewer than 20
#' cells are ignored, unless no population has that many.
#'
#' This rule is no substitute for a control. Check the thresholds with [plot_histograms()], and give `thresholds`
#' where you know better.
#'
#' @param clusters The population of each cell: a column name, one label per cell, or a result of [cluster_cells()]
#'   or [name_clusters()]. Cells whose label is `NA` are left out. With `NULL`, each sample is one population.
#' @param samples The sample that each cell comes from: a column name, or one value per cell.
#' @param thresholds Thresholds on the transformed scale, named by marker. The other markers get the default.
#' @inheritParams fit_classifier
#' @return A data frame with a row for each combination of sample, `cluster` and `marker`. It has the columns
#' `median`, `percent.positive` and `n.cells`. Where a sample lacks a population, the median and the percentage are
#' `NA`. The attribute `"thresholds"` has the thresholds that were used. `plot()` draws the table as a heatmap.
#' @seealso `gene_effects()` tests whether the markers differ between conditions.
#' @examples
#' cohort <- simulate_cytometry(healthy = 3, tumours = 3, cells = 300)
#' states <- marker_states(
#'   cohort, "cell_type", markers = c("Ki67", "HER2"), thresholds = c(Ki67 = 1.5)
#' )
#' states[states$cluster == "epithelial" & states$marker == "Ki67", ]
#' plot(states, "percent.positive")
#' @export
marker_states <- function(
  x,
  clusters = NULL,
  samples = "sample",
  markers = NULL,
  thresholds = NULL,
  cofactor = "auto",
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  with_notices({
    roles <- list(clusters, samples)
    cells <- as_marker_set(x, assay, layer, roles)
    column <- if (rlang::is_string(samples)) samples else "sample"
    samples <- sampled_cells(cells, samples)
    clusters <- if (is.null(clusters)) one_group(ncol(cells)) else cell_labels(cells, clusters, "clusters")
    if (nlevels(clusters) == 0) {
      fail("No cell has a cluster.")
    }
    if (anyNA(clusters)) {
      tell("Left out {sum(is.na(clusters))} cell{?s} with no cluster.")
    }
    markers <- choose_markers(cells, markers, roles)
    shape <- c(length(markers$names), nlevels(clusters), nlevels(samples))
    if (prod(shape) > 1e7) {
      fail("{shape[1]} markers in {shape[2]} clusters of {shape[3]} samples would make over ten million rows.")
    }
    preprocessing <- new_preprocessing(cells, seq_len(ncol(cells)), markers, cofactor)
    panel <- list(markers = markers$positions, cofactor = preprocessing$cofactor)
    sizes <- c(class_counts(samples, clusters))
    summarise <- function(thresholds) marker_quantiles(cells, panel, samples, clusters, 0.5, thresholds, threads)
    medians <- function() {
      found <- t(matrix(summarise(NA)$quantiles[[1]], shape[1], dimnames = list(markers$names, NULL)))
      found[sizes >= min(20, max(sizes)), , drop = FALSE]
    }
    thresholds <- state_thresholds(thresholds, cells, preprocessing, medians)
    found <- summarise(thresholds)
    table <- data.frame(
      sample = rep(levels(samples), each = shape[1] * shape[2]),
      cluster = rep(factor(levels(clusters), levels(clusters)), each = shape[1]),
      marker = factor(markers$names, markers$names),
      median = c(found$quantiles[[1]]),
      percent.positive = replace(100 * c(found$above), is.na(thresholds), NA),
      n.cells = rep(sizes, each = shape[1])
    )
    names(table)[1] <- column
    structure(
      table,
      class = c("cellshift_marker_states", "cellshift_table", "data.frame"),
      thresholds = thresholds,
      preprocessing = preprocessing,
      version = own_version()
    )
  })
}

# Returns a threshold for each marker, or NA where there is no default. `medians` is a function that reads every
# cell, so it is called only if some marker needs a default.
state_thresholds <- function(given, cells, preprocessing, medians) {
  check_thresholds(given)
  markers <- preprocessing$markers
  thresholds <- stats::setNames(rep(NA_real_, length(markers)), markers)
  if (!is.null(given)) {
    named <- marker_names(cells)[find_markers(cells, names(given))]
    if (!all(named %in% markers)) {
      fail("{.arg thresholds} has {.val {setdiff(named, markers)}}, which {?is/are} not among {.arg markers}.")
    }
    thresholds[named] <- given
  }
  automatic <- is.na(thresholds)
  if (any(automatic)) {
    medians <- medians()
    if (looks_like_asinh(medians, preprocessing)) {
      thresholds[automatic] <- apply(medians[, automatic, drop = FALSE], 2, default_threshold)
    } else {
      tell("The values do not look like asinh intensities, so give {.arg thresholds} to get percentages.")
    }
  }
  thresholds
}
