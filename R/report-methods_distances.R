# Writes the methods paragraph for a distance analysis. Each sentence states only what the result records.

distance_methods <- function(x) {
  analysis <- x$analysis
  results <- x$results
  types <- results[!duplicated(results$cluster), ]
  feature <- if (is.null(analysis$transformation)) "gene" else "marker"
  features <- if (is.null(feature_count(x))) paste0("all ", feature, "s") else count_of(feature_count(x), feature)
  c(
    sprintf(
      "We compared conditions in %s (%s) with %s, under the scDist model (Nicol et al., 2024).",
      count_of(nrow(types), "cell type"),
      count_of(sum(types$n.cells), "cell"),
      software(analysis$version)
    ),
    normalisation_methods(analysis),
    if (any(analysis$dropped > 0)) sprintf("Cells were excluded: %s.", describe_dropped(analysis)),
    sprintf(
      "The effect size was the %sEuclidean norm of the effect on mean expression, over %s%s.",
      if (isTRUE(analysis$weighted)) "weighted " else "",
      features,
      if (is.null(analysis$asked$features)) "" else " selected after normalisation"
    ),
    if (!is.null(analysis$cleaning)) "Each gene's difference was divided by its mean between the arms plus 5.",
    design_methods(analysis, results$contrast),
    sprintf("Samples numbered %s.", samples_by_condition(x)),
    if (any(grepl("dropped: ", results$note, fixed = TRUE))) {
      "A covariate that was constant or redundant within a cell type was dropped from that type's model."
    },
    if (analysis$method == "published") published_methods(x) else calibrated_methods(x),
    testing_methods(analysis, results)
  )
}

normalisation_methods <- function(analysis) {
  if (!is.null(analysis$cleaning)) {
    return(c(
      "Counts were summed by replicate, condition and cell type, and scaled to 10,000 with trimmed-mean size factors.",
      analysis$cleaning
    ))
  }
  switch(
    analysis$normalize,
    relative = paste(
      "Counts were scaled to 10,000 per cell, leaving dominant genes out of the total, and each gene's value c",
      "was taken as (c - m) / (m + 5), where m is its mean in the cell type."
    ),
    pearson = paste(
      "Counts were converted to Pearson residuals of a regularised negative binomial regression on log",
      "sequencing depth, as in the first version of sctransform."
    ),
    log = "Counts were scaled to 10,000 per cell, and transformed by log(1 + x).",
    asinh = sprintf("Intensities were transformed by %s.", sub(" [(].*", "", analysis$transformation)),
    none = "Values were used as supplied, without further normalisation."
  )
}

design_methods <- function(analysis, contrasts) {
  terms <- sprintf("%s (%s)", in_quotes(names(analysis$random)), count_of(analysis$random, "level"))
  is_mixed <- is.null(analysis$replicates)
  c(
    unname(analysis$steps),
    if (!is.null(analysis$aligned$controls)) "The control tubes were left out of the tests.",
    paste0(
      sprintf(
        "We tested %s (%s)",
        in_quotes(analysis$tested),
        if (is_overall_test(analysis)) {
          paste0(
            paste(unique(analysis$directions$test), collapse = "; "),
            ", from all pairs combined by Simes's method"
          )
        } else {
          with_quotes(contrasts_in_words(analysis, contrasts))
        }
      ),
      if (length(analysis$covariates) > 0) paste(", adjusting for", in_words(in_quotes(analysis$covariates))),
      if (is_mixed && length(terms) > 0) paste(", with random intercepts for", in_words(terms)),
      "."
    ),
    if (length(terms) == 0) {
      "Cells were the replicates, so the results describe these cells and not a population."
    } else if (!is_mixed) {
      sprintf("The replicates were the levels of %s.", with_quotes(analysis$replicates))
    } else if (length(analysis$paired_by) > 0) {
      sprintf("Levels of %s were shared between conditions.", in_words(in_quotes(analysis$paired_by)))
    }
  )
}

calibrated_methods <- function(x) {
  unit <- x$analysis$unit_words %||% "each replicate"
  unit <- if (length(x$analysis$random) > 0) unit else "random batches of cells"
  c(
    paste(
      "Distances came from cellshift's calibrated estimator, in place of scDist's principal components and",
      sprintf("shrinkage. It takes the mean of %s within each condition, fits variance components by", unit),
      "restricted maximum likelihood pooled over features, and subtracts an unbiased estimate of noise from",
      "the squared distance, which is then floored at zero."
    ),
    if (any(!is.na(x$results$p.val))) {
      paste(
        x$analysis$test_words %||%
          "Each p-value combined a rotation test of all features and Simes's test of single ones by Bonferroni's rule.",
        "The 95% confidence intervals inverted a t test with Satterthwaite degrees of freedom, and reached zero",
        "when p was 0.05 or more."
      )
    }
  )
}

published_methods <- function(x) {
  components <- lengths(lapply(x$vals, `[[`, "beta"))
  c(
    sprintf(
      "As published, each cell type was reduced to %s, and each component was fitted by %s.",
      if (length(components) > 0) count_of(components, "principal component", TRUE) else "principal components",
      if (length(x$analysis$random) > 0) {
        "restricted maximum likelihood with Satterthwaite degrees of freedom"
      } else {
        "least squares"
      }
    ),
    paste(
      "The effects were shrunk adaptively, as by ashr, and the distance was the posterior median of their norm,",
      "with a 95% credible interval. P-values compared the sum of the components' Wald statistics with a sum of",
      "F distributions. Both distributions were computed by numerical convolution, not by simulation."
    )
  )
}

testing_methods <- function(analysis, results) {
  tests <- sum(!is.na(results$p.val))
  unestimated <- sum(is.na(results$Dist.))
  untested <- nrow(results) - tests - unestimated
  lacking <- c(paste(unestimated, "had no estimate"), paste(untested, "had an estimate but no test"))
  c(
    if (isTRUE(analysis$min_cells > 2)) sprintf("A cell type needed %s.", count_of(analysis$min_cells, "cell")),
    if (tests < nrow(results)) {
      sprintf("Of %s, %s.", count_of(nrow(results), "comparison"), in_words(lacking[c(unestimated, untested) > 0]))
    },
    if (tests > 1) sprintf("P-values were adjusted over %s by the Benjamini-Hochberg method.", count_of(tests, "test"))
  )
}
