#' Distances between conditions, beside those between cell types
#'
#' Puts a distance in context: is a cell type further from itself in the other condition than it is from other
#' types? Each pair of types is compared by the model of [scDist()], with cell type as the only fixed effect.
#'
#' Counts are normalised over all types together, so that every distance is on one scale. [scDist()] normalises each
#' type separately, so under the `"relative"` normalisation its distances between conditions differ from these.
#'
#' @param d The number of principal components, for the published method.
#' @inheritParams scDist
#' @return A list with three elements:
#' * `D` is the symmetric matrix of distances between types.
#' * `plot` is a ggplot. For each type, a box shows its distances to the other types, and a point shows its distance
#'   between conditions.
#' * `results` is the table of distances between conditions.
#' @examples
#' sim <- simData(nct = 4, N1 = 4, N2 = 4, G = 100, nn = 10, separation = 20)
#' out <- condition_v_celltype_distance(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' out$D
#' out$plot
#' @export
condition_v_celltype_distance <- function(
  normalized_counts,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  d = 20,
  min.count.per.cell = 20,
  weights = NULL,
  method = c("calibrated", "published"),
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  slope = FALSE,
  ambient = TRUE,
  mitochondrial = FALSE,
  replicates = NULL,
  test = NULL,
  contrasts = c("reference", "pairs", "overall")
) {
  asked <- read_request()
  settings <- table_settings(method, d, min.count.per.cell)
  reading <- finest_only(new_reading(normalized_counts, asked, threads))
  settings$weights <- gene_weights(weights, reading$all_features, reading$features)
  found <- distances_in_context(reading, design_of(reading, asked, may_use_cells = TRUE), settings, threads)
  list(D = found$D, plot = plot_in_context(found$D, found$results), results = found$results)
}

plot_in_context <- function(distances, results) {
  diag(distances) <- NA
  between <- stats::na.omit(long_form(distances, c("cluster", "other", "distance")))
  within <- tests_to_draw(results, 0.05)
  new_plot(between, mapped("distance", "cluster"), "Distance") +
    ggplot2::geom_boxplot(ggplot2::aes(fill = "To other cell types"), colour = "grey45", outlier.size = 0.6) +
    ggplot2::geom_point(mapped("estimate", colour = "contrast"), within, shape = 18, size = 3, na.rm = TRUE) +
    ggplot2::scale_fill_manual(NULL, values = "grey90") +
    group_scale(group_colours(nlevels(within$contrast) + 1)[-1]) +
    name_axis(ggplot2::scale_y_discrete, limits = types_by_distance(results)) +
    ggplot2::expand_limits(x = 0)
}
