#' Each marker's state in each population of each sample
#'
#' For every population in every sample, gives the median of each marker and the percentage of cells that are
#' positive for it.
#'
#' @details
#' A cell is positive for a marker when its value is above the marker's threshold. That is the first of these that
#' there is, and the printout says which:
#'
#' 1. **A number or a gate** in `thresholds`. A gate of [gate_cells()] gives its lower bound on that marker, which may
#'    differ between samples.
#' 2. **Controls**, such as unstained, unstimulated or fluorescence-minus-one tubes. The threshold is their 99.5th
#'    percentile: in the same population if they have 200 of its cells, and otherwise in all their cells. Controls
#'    that are given for all the markers at once are not used for one in which they have a valley themselves.
#' 3. **A clear valley** in all the cells together. It must lie between two peaks that differ sevenfold, and be under
#'    half as high as either.
#'
#' A marker with none of these has no percentage.
#'
#' @param clusters The population of each cell: a column name, one label per cell, or a result of [cluster_cells()]
#'   or [name_clusters()]. Cells whose label is `NA` are left out. With `NULL`, each sample is one population.
#' @param samples The sample that each cell comes from: a column name, or one value per cell.
#' @param thresholds A vector or list, named by marker, of numbers on the transformed scale or names of gates.
#' @param controls The control cells: the names of samples, the name of a logical column, or `TRUE` or `FALSE` for each
#'   cell. A list of these, named by marker, gives each marker its own.
#' @inheritParams fit_classifier
#' @return A data frame with a row for each combination of sample, `cluster` and `marker`. It has the columns
#' `median`, `percent.positive` and `n.cells`, then `intensity` and `threshold`, which are the median and the threshold
#' in the instrument's units. Where a sample lacks a population, the median and the percentage are `NA`. The attribute
#' `"thresholds"` has each marker's threshold on the transformed scale, if it has just one. `plot()` draws a heatmap.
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
  threads = NULL,
  controls = NULL
) {
  with_notices({
    roles <- list(clusters, samples, controls)
    cells <- as_marker_set(x, assay, layer, roles)
    column <- samples
    samples <- sampled_cells(cells, samples)
    clusters <- if (is.null(clusters)) one_group(ncol(cells)) else cell_labels(cells, clusters, "clusters")
    known_labels(clusters, "cluster")
    markers <- choose_markers(cells, markers, roles)
    shape <- c(markers = length(markers$names), clusters = nlevels(clusters), samples = nlevels(samples))
    check_row_count(shape)
    preprocessing <- new_preprocessing(cells, seq_len(ncol(cells)), markers, cofactor)
    preprocessing$steps <- steps_of(cells)
    panel <- list(markers = markers$positions, cofactor = preprocessing$cofactor)
    chosen <- state_thresholds(thresholds, controls, cells, panel, samples, clusters, threads)
    found <- marker_quantiles(cells, panel, samples, clusters, 0.5, chosen$cuts, threads)
    in_units <- function(values) {
      cofactor <- rep_len(preprocessing$cofactor %||% NA, prod(shape))
      array(ifelse(is.na(cofactor), values, cofactor * sinh(c(values))), shape)
    }
    above <- replace(found$above, is.na(rep_len(chosen$cuts, prod(shape))), NA)
    bounds <- in_units(chosen$cuts)
    for (at in which(lengths(chosen$gates) > 0)) {
      gated <- above_gate(cells, chosen$gates[[at]], markers$positions[at], samples, threads)
      above[at, , ] <- tapply(gated$above, list(clusters, samples), mean)
      bounds[at, , ] <- rep(gated$bound, each = shape[2])
    }
    if (anyNA(chosen$from)) {
      tell(
        "No percentage for {.val {markers$names[is.na(chosen$from)]}}, which ha{?s/ve} no clear valley.",
        i = "Give {.arg thresholds} or {.arg controls}."
      )
    }
    table <- data.frame(
      sample = rep(levels(samples), each = shape[1] * shape[2]),
      cluster = rep(factor(levels(clusters), levels(clusters)), each = shape[1]),
      marker = factor(markers$names, markers$names),
      median = c(found$quantiles[[1]]),
      percent.positive = 100 * c(above),
      n.cells = rep(c(class_counts(samples, clusters)), each = shape[1]),
      intensity = c(in_units(found$quantiles[[1]])),
      threshold = c(bounds)
    )
    only_cut <- apply(chosen$cuts, 1, function(own) if (length(unique(own)) == 1) own[1] else NA)
    table_of_samples(
      table,
      column,
      "cellshift_marker_states",
      thresholds = stats::setNames(only_cut, markers$names),
      threshold.from = chosen$from,
      preprocessing = preprocessing
    )
  })
}

#' @export
print.cellshift_marker_states <- function(x, ...) {
  NextMethod()
  thresholds <- describe_thresholds(upgraded(x))
  if (length(thresholds) > 0) {
    cat("\nPositive above, in the instrument's units:\n")
    print_fields(thresholds)
  }
  invisible(x)
}
