#' Which cell types differ between conditions, and by how much
#'
#' For each cell type, estimates the Euclidean distance between the conditions' mean expression. Donors
#' or samples are the replicates, so differences between them are not taken for an effect.
#'
#' @section Methods:
#' * `"calibrated"` estimates the distance over all genes from the replicates, and subtracts what noise
#'   adds to it. Its p-value asks whether expression differs at all, whether a little in many genes or
#'   much in a few. `cellshift_manual("distances")` has its equations and its limits.
#' * `"published"` is the method of Nicol et al. (2024), and reproduces the scDist package. It fits
#'   a mixed model to each of `d` principal components, and shrinks the effects.
#'
#' Under either method, `vals` also holds the principal components and their fits. `d = 0` skips them, which
#' is much faster and does not change the calibrated results.
#'
#' @section Normalisation:
#' `"auto"` follows what [as_cell_set()] found the values to be. Values that were logged or scaled by cell
#' are turned back into counts, except under the published method. If that cannot be done, you are asked to choose.
#' No normalisation makes a sparse matrix dense.
#'
#' | `normalize` | What it is | `"auto"` chooses it for |
#' |---|---|---|
#' | `"relative"` | A gene's change in counts per 10,000, divided by its mean plus 5 | counts, calibrated |
#' | `"pearson"` | See [pearson_residuals()] | counts, published |
#' | `"log"` | `log1p()` of counts per 10,000 | |
#' | `"asinh"` | `asinh(x / cofactor)` | intensities of cytometry |
#' | `"none"` | The values as they are | residuals, and under the published method any normalised values |
#'
#' With `"relative"`, the calibrated method sums each sample's counts and gives it a size factor. It removes
#' any excess of ambient RNA, and takes each gene's mean midway between the conditions. So the distance
#' depends little on how many cells, samples or counts a condition has.
#'
#' `"pearson"` and `"log"` can mistake a difference in sequencing depth for an effect, and warn when
#' the conditions' depths differ by more than a fifth. Cells with no counts are dropped.
#'
#' @param normalized_counts Raw counts or normalised values: a matrix of genes × cells, a Seurat or
#'   SingleCellExperiment object, anything else that [as_cell_set()] takes, or a [pseudobulk()].
#' @param meta.data A data frame with a row for each cell. Leave it out to use the container's, as in
#'   `scDist(object, "condition", "sample")`.
#' @param fixed.effects A formula such as `~ condition + age + (1 | donor)`, which also stands for the next argument,
#'   or column names. The first term is tested, and the rest are adjusted for. A factor gives a row for each level
#'   against the reference, and a number gives the effect of an increase of one. `a * b` and `a:b` test the
#'   interaction, and bring its main effects with them. A formula may have `log()`, `factor()`, `poly()`,
#'   `splines::ns()` and the like, which are worked out on the table of samples. Column names are never read as code.
#' @param random.effects The columns of samples, donors or batches, nested or crossed. `"a:b"` has a
#'   group for each combination of two columns. `"a/b"` means `b` within `a`, such as samples within patients.
#'   A label that occurs in several conditions
#'   pairs them. With `NULL`, cells are the replicates, and the result describes only these cells.
#'   Leaving it out is an error under the calibrated method. See `vignette("designs")`.
#' @param replicates The column that names the donors, or whatever else was given the condition independently. It is
#'   needed only where the labels have two readings, and an error then says so.
#' @param test The term to test, if it is not the first. A main effect beside an interaction is averaged over the other
#'   variable, and `"arm | sex"` tests it at each value of that variable. A term of several columns, such as a spline,
#'   gets one test of any change. So do several terms of one column, such as `c("day", "I(day^2)")`.
#' @param clusters The cell types: a column name, or one value per cell. The default is Seurat's
#'   identities, else one type called `"all"`. Several nested columns, such as `c("lineage", "cell_type")`, give
#'   the results of each from one pass over the cells. The column `level` tells them apart, and p-values are adjusted
#'   within each.
#' @param d The number of principal components. A type gets fewer if its cells span fewer dimensions.
#' @param truncate Whether to floor `D.hat` in `vals` at zero.
#' @param min.count.per.cell The fewest cells that a cell type needs to be analysed. Despite its name, it
#'   counts cells. It does not apply to counts that were summed already, with one column for each type in each sample.
#' @param weights Non-negative gene weights w, for the distance sqrt(sum(w * beta^2)). Named
#'   weights are matched by name, and genes left out weigh zero.
#' @param method `"calibrated"` or `"published"`: see Methods.
#' @param normalize See Normalisation.
#' @param features The genes to use: names, positions or logical values. Counts are normalised on
#'   all genes first.
#' @param cofactor For `normalize = "asinh"`: a number, one per marker, `NULL` for no
#'   transformation, or `"auto"` to choose from the values. A number makes `"auto"` choose `"asinh"`.
#' @param ref_level The level that the others are compared with; by default the one called control,
#'   healthy, vehicle or the like, and otherwise the first. A factor whose levels you have put in an order of
#'   your own keeps its first. For several factors, name each level by its column. A numeric column given a
#'   reference is read as levels.
#' @param assay,layer Which of the container's matrices to use: see [as_cell_set()].
#' @param threads The number of threads. The default is `options(cellshift.threads)`, else every
#'   core that R may use, or two under the limit that `R CMD check` sets.
#'   Results do not depend on it.
#' @param contrasts `"reference"` compares each level with the reference, and `"pairs"` compares every two
#'   levels. `"overall"` tests whether any levels differ. Its result has a column `test` that says so, and the
#'   `contrast` and estimate of the clearest pair. A list gives your own weights on the levels, which must add up to
#'   zero, as in `list(treated = c(A = -1, B = 0.5, C = 0.5))`. The levels of an interaction are written `"A:x"`.
#' @param slope Numbers such as 0, 1, 2 could be groups or amounts. Give `TRUE`, or the columns' names, for a straight
#'   line, and `ref_level` for groups. Otherwise a covariate whose few values are shared by several replicates is fitted
#'   as groups, and other doubtful columns are an error. For an ordered factor, the line is through its ranks.
#' @param ambient Whether to measure and remove each sample's excess of ambient RNA. That needs counts, and
#'   other cell types with genes of their own. The printout says how much was removed.
#' @param mitochondrial Whether mitochondrial genes count. Their share follows the handling of a sample, so by
#'   default they count in neither the depth nor the result, unless `features` names them. If they are not recognised,
#'   give their names here to leave them out.
#'
#' @return A list of class `scDist`, with `results`, `vals`, `design` (the model's formula),
#'   `gene.names`, `analysis` (what the printout reports) and `units` (a compact form of each sample's mean
#'   expression, which [compare_cell_types()] and [plot_sample_map()] use).
#'
#' `results` has a row for each type and contrast, with `NA` where nothing can be said:
#'
#' | Column | Meaning |
#' |---|---|
#' | `Dist.`, `95% CI (low)`, `95% CI (upper)`, `p.val` | By the chosen method |
#' | `p.adj` | Benjamini-Hochberg, over the rows |
#' | `cluster`, `contrast` | The type, and what is compared |
#' | `n.cells`, `n.samples` | Of the type. A replicate counts once in each condition that it has |
#' | `note` | Why a value is missing, or what was dropped from the model |
#' | `relative.dist` | `Dist.` over the standard deviation between samples, in the same space |
#' | `influential.sample`, `influence` | The replicate whose removal changes the distance most, and that change |
#' | `ambient` | The share of counts by which the arms' ambient RNA differed, and which was removed |
#' | `of.others` | The share of the squared effects in genes typical of other types. A high value suggests doublets |
#'
#' `vals` has an element for each row with an estimate:
#'
#' | Field | Meaning |
#' |---|---|
#' | `beta`, `beta_sd`, `dfs` | Each component's effect, standard error and Satterthwaite degrees of freedom |
#' | `criterion` | Each component's REML criterion |
#' | `lambda`, `scores`, `loadings` | The components' standard deviations; cells × d; genes × d |
#' | `data` | The type's model columns, the tested one first |
#' | `beta.hat` | The effect on each gene. Under the published method it is `loadings %*% beta` |
#' | `of.others` | The genes that are typical of other types, and the type of each |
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
  mitochondrial = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- read_request()
  settings <- distance_settings(method, d, truncate, min.count.per.cell)
  with_notices(keep = keep_in_analysis, {
    reading <- new_reading(normalized_counts, asked, threads)
    design <- design_of(reading, asked, may_use_cells = TRUE)
    # Components need the cells of one annotation, and a model whose coefficients are the contrasts.
    if (is.null(reading$cells) || !is.null(reading$parents) || !has_own_coefficients(design)) {
      reason <- "There are no components for a pseudobulk, nested types, pairs or curves"
      settings <- without_components(settings, reason)
    }
    settings$weights <- gene_weights(weights, reading$all_features, reading$features)
    estimate_distances(reading, design, settings, threads)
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

# Any other `d` than the default shows that the user wanted components, which cannot be had for this `reason`.
without_components <- function(settings, reason) {
  if (settings$method == "published" || !settings$components %in% c(0, formals(scDist)$d)) {
    fail("{reason}, so leave {.arg {if (settings$method == 'published') 'method' else 'd'}} out.")
  }
  replace(settings, "components", 0L)
}

# For a function that gives the table of distances alone, which the calibrated method makes without components.
table_settings <- function(method, d, min.count.per.cell) {
  settings <- distance_settings(method, d, FALSE, min.count.per.cell)
  if (settings$method == "published") settings else without_components(settings, "The calibrated method uses all genes")
}
