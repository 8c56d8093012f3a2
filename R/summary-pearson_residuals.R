#' Regularised negative binomial Pearson residuals
#'
#' The normalisation of the scDist paper (Hafemeister and Satija, 2019). Each gene's counts are
#' regressed on log sequencing depth, the coefficients and dispersions are smoothed across genes of
#' like abundance, and the residuals are clipped to plus or minus the square root of the number of
#' cells.
#'
#' The result is dense: 8 bytes for every gene in every cell. `scDist(normalize = "pearson")` uses
#' the same residuals without forming them.
#'
#' @param x Raw counts, in anything that [as_cell_set()] takes.
#' @param features Genes to return. The model is always fitted to all of them.
#' @inheritParams scDist
#' @return A matrix of genes × cells. Residuals are zero for a gene seen in fewer than five cells,
#'   and for a cell with no counts. The attribute `"model"` has each gene's `intercept`, `slope`
#'   (on natural log depth) and `theta`.
#' @examples
#' counts <- matrix(rpois(200 * 100, rexp(200)), nrow = 200)
#' residuals <- pearson_residuals(counts)
#' head(attr(residuals, "model"))
#' @export
pearson_residuals <- function(x, features = NULL, assay = NULL, layer = NULL, threads = NULL) {
  values <- choose_values(
    as_cell_set(x, assay = assay, layer = layer),
    list(normalize = "pearson", features = features),
    "pearson",
    threads
  )
  cells <- values$cells
  features <- values$recipe$features
  # The fit reads cells in order of depth, which a compressed file serves badly.
  with_regrouped(cells, list(private(cells)$columns), threads, function(cells) form_residuals(cells, features, threads))
}

form_residuals <- function(cells, features, threads) {
  found <- survey(cells, split(private(cells)$columns, seq_len(ncol(cells)) %/% 4096), threads)
  check_counts(found, "pearson")
  depth <- by_column(found$depth, private(cells)$columns)
  model <- fit_pearson(cells, private(cells)$columns[found$depth > 0], depth, threads)
  recipe <- list(method = "pearson", model = model, depth = depth, features = features)
  residuals <- form_matrix(cells, recipe, threads)
  parameters <- do.call(cbind, model[c("intercept", "slope", "theta")])
  rownames(parameters) <- rownames(cells)
  attr(residuals, "model") <- parameters[features %||% TRUE, , drop = FALSE]
  residuals
}

fit_pearson <- function(cells, columns, depth, threads) {
  call_on_cells(wrap__fit_pearson, cells, columns, depth, threads = threads, task = "Fitting depth")
}
