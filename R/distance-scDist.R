#' Which cell types differ between conditions, and by how much
#'
#' For each cell type, estimates the Euclidean distance between the conditions' mean expression.
#' Differences between samples are modelled as random effects, so they are not taken for an effect.
#'
#' @section Methods:
#' * `"calibrated"` estimates the distance over all genes, from the means of independent samples,
#'   and subtracts what noise adds to it. Its intervals and p-values hold their stated levels.
#' * `"published"` is the method of Nicol et al. (2024), and reproduces the scDist package. It fits
#'   a mixed model to each of `d` principal components, and shrinks the effects.
#'
#' `vals` has the published method's detail under either method. `d = 0` skips it, which is much
#' faster and leaves the calibrated results unchanged.
#'
#' @section Normalisation:
#' `"auto"` takes whole, non-negative numbers for counts, and anything else as already normalised.
#' No normalisation makes a sparse matrix dense.
#'
#' | `normalize` | What it is | `"auto"` chooses it for |
#' |---|---|---|
#' | `"relative"` | Within each type, (c - m) / (m + 5), for counts per 10,000 c with mean m | counts, calibrated |
#' | `"pearson"` | See [pearson_residuals()] | counts, published |
#' | `"log"` | `log1p()` of counts per 10,000 | |
#' | `"asinh"` | `asinh(x / cofactor)`, for cytometry | |
#' | `"none"` | The values as they are | the rest |
#'
#' `"pearson"` and `"log"` can mistake a difference in sequencing depth for an effect, and warn when
#' the conditions' depths differ by more than a fifth. Cells with no counts are dropped.
#'
#' @param normalized_counts Raw counts or normalised values: a matrix of genes × cells, a Seurat or
#'   SingleCellExperiment object, or anything else that [as_cell_set()] takes.
#' @param meta.data A data frame with a row for each cell. Leave it out to use the container's.
#' @param fixed.effects Column names. The first is tested, and the rest are adjusted for. A factor
#'   gives a row for each level against the reference, and a number gives distance per unit.
#'   `"a:b"` or `"a*b"` is an interaction, and brings its main effects with it.
#' @param random.effects The columns of samples, donors or batches, nested or crossed. `"a:b"` is
#'   their combinations, and `"a/b"` is `"a"` and `"a:b"`. A label that occurs in several conditions
#'   pairs them. With `NULL`, cells are the replicates, and the result describes only these cells.
#' @param clusters The cell types: a column name, or one value per cell. The default is Seurat's
#'   identities, else one type called `"all"`.
#' @param d The number of principal components. A type gets fewer if its cells span fewer dimensions.
#' @param truncate Whether to floor `D.hat` in `vals` at zero.
#' @param min.count.per.cell The fewest cells that a type needs.
#' @param weights Non-negative gene weights w, for the distance sqrt(sum(w * beta^2)). Named
#'   weights are matched by name, and genes left out weigh zero.
#' @param method `"calibrated"` or `"published"`: see Methods.
#' @param normalize See Normalisation.
#' @param features The genes to use: names, positions or logical values. Counts are normalised on
#'   all genes first.
#' @param cofactor For `normalize = "asinh"`: a number, one per marker, `NULL` for no
#'   transformation, or `"auto"` to choose from the values. A number makes `"auto"` choose `"asinh"`.
#' @param ref_level The level that the others are compared with; by default the first. For several
#'   factors, name each level by its column. A numeric column given a reference is read as levels.
#' @param assay,layer Which of the container's matrices to use: see [as_cell_set()].
#' @param threads The number of threads. The default is `options(cellshift.threads)`, else every
#'   core that R may use. Results do not depend on it.
#'
#' @return A list of class `scDist`, with `results`, `vals`, `design` (the model's formula),
#'   `gene.names`, `analysis` (what the printout reports) and `units` (the samples' means in brief,
#'   for [compare_cell_types()] and [plot_sample_map()]).
#'
#' `results` has a row for each type and contrast, with `NA` where nothing can be said:
#'
#' | Column | Meaning |
#' |---|---|
#' | `Dist.`, `95% CI (low)`, `95% CI (upper)`, `p.val` | By the chosen method |
#' | `p.adj` | Benjamini-Hochberg, over the rows |
#' | `cluster`, `contrast` | The type, and what is compared |
#' | `n.cells`, `n.samples` | Of the type. A paired donor counts once in each condition |
#' | `note` | Why a value is missing, or what was dropped from the model |
#' | `relative.dist` | `Dist.` over the standard deviation between samples, in the same space |
#' | `influential.sample`, `influence` | The sample whose removal changes the distance most, and that change |
#'
#' `vals` has an element for each row with an estimate:
#'
#' | Field | Meaning |
#' |---|---|
#' | `beta`, `beta_sd`, `dfs` | Each component's effect, standard error and Satterthwaite degrees of freedom |
#' | `criterion` | Each component's REML criterion |
#' | `lambda`, `scores`, `loadings` | The components' standard deviations; cells × d; genes × d |
#' | `data` | The type's model columns, the tested one first |
#' | `beta.hat` | The effect on each gene: `loadings %*% beta`, or with `d = 0` from the sample means |
#' | `D.hat`, `D.se` | `sum(beta^2 - beta_sd^2)`, and its standard error |
#' | `W`, `p.sum`, `p.max` | The sum of Wald statistics, its p-value, and that of the largest |
#' | `D.post.med`, `D.post.lb`, `D.post.ub` | The distance's posterior median and 95% bounds |
#'
#' @references Nicol et al. (2024). Robust identification of perturbed cell types in single-cell
#'   RNA-seq data. *Nature Communications*. \doi{10.1038/s41467-024-51649-3}
#' @seealso [DistPlot()], [gene_effects()], [compare_cell_types()], [scDist_tree()], [simData()]
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 4, N1 = 5, N2 = 5, G = 200, nn = 20)
#' out <- scDist(sim$Y, sim$meta.data, "response", "patient", clusters = "clusters")
#' out
#' sim$D.true
#' @export
scDist <- function(
  normalized_counts,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  d = 20,
  truncate = FALSE,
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
  contrasts = c("reference", "pairs", "overall"),
  slope = FALSE,
  ambient = TRUE,
  mitochondrial = FALSE
) {
  asked <- c(
    design_request(
      meta.data,
      fixed.effects,
      random.effects,
      missing(random.effects),
      clusters,
      ref_level,
      slope,
      contrasts
    ),
    values_request(normalize, cofactor, features, assay, layer, ambient, mitochondrial)
  )
  # Components need the cells, and are fitted against one reference level.
  has_components <- !is_pseudobulk(normalized_counts) && asked$contrasts == "reference"
  if (!has_components && !missing(d) && check_count(d) > 0 && !identical(method, "published")) {
    fail("With a pseudobulk, or with other {.arg contrasts}, there are no components, so leave {.arg d} out.")
  }
  settings <- distance_settings(
    method,
    if (has_components || identical(method, "published")) d else 0,
    truncate,
    min.count.per.cell
  )
  meta.data <- given_table(meta.data)
  with_notices(keep = keep_in_analysis, {
    study <- new_study(normalized_counts, meta.data, asked, settings$method, threads)
    settings$weights <- gene_weights(weights, study$all_features, study$features)
    estimate_distances(study, settings, threads)
  })
}

keep_in_analysis <- function(result, notices) {
  result$analysis$notices <- notices
  result
}

distance_settings <- function(method, d, truncate, min.count.per.cell) {
  method <- check_choice(method, c("calibrated", "published"))
  if (check_count(d) == 0 && method == "published") {
    fail("The published method needs components, so {.arg d} must be at least 1.")
  }
  list(
    method = method,
    components = as.integer(d),
    truncate = check_flag(truncate),
    min_cells = check_count(min.count.per.cell)
  )
}

# For a function that gives the table of distances alone, which the calibrated method makes without components.
table_settings <- function(method, d, is_d_given, min.count.per.cell) {
  settings <- distance_settings(method, d, FALSE, min.count.per.cell)
  if (settings$method == "published") {
    return(settings)
  }
  if (is_d_given && d > 0) {
    fail("The calibrated method uses all genes, so leave {.arg d} out, or set {.code method = \"published\"}.")
  }
  replace(settings, "components", 0L)
}
