#' The distance within each of many gene sets
#'
#' Measures how far each cell type moved between conditions within each gene set. A set's result is what [scDist()]
#' would give by the calibrated method, with a weight of one for the set's genes and zero for the rest. The cells
#' are read only once for all the sets. For values that are not counts, the p-values differ a little from those of
#' [scDist()], because here all genes share information about their variance.
#'
#' The distance is the size of the change within a set, in any direction. Under a broad stimulus, nearly every set
#' changes. To ask which pathways changed more than other genes, use [gene_set_effects()].
#'
#' @param gene_sets The sets, in one of three forms:
#'   * A named list of gene names, or of weights that are named by gene.
#'   * A table with the columns `set`, `gene` and perhaps `weight`. Those of msigdbr, decoupleR, DoRothEA and
#'     clusterProfiler work as they are.
#'   * The path of a GMT file, whose lines have a set's name, a description and its genes, with tabs between them.
#'
#'   Genes may be named by their IDs if the data have those. If most match only in another letter case, as human sets
#'   do on a mouse's genes, case is ignored. Only [gene_set_effects()] uses the weights.
#' @inheritParams gene_effects
#' @inheritParams scDist
#' @return A data frame with a row for each set, in each type and contrast that can be estimated. It has `cluster`,
#'   `gene.set`, `n.genes` (the number of the set's genes that are in the data), and columns as in [scDist()]'s
#'   `results`. A larger set tends to have a larger distance, because the distance sums over genes.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 100, nn = 10)
#' sets <- list(changed = paste0("gene", 1:10), others = paste0("gene", 41:70))
#' gene_set_distances(sim$Y, sim$meta.data, "response", "patient", "clusters", gene_sets = sets)
#' @export
gene_set_distances <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  gene_sets,
  min.count.per.cell = 20,
  normalize = "auto",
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
  reading <- new_reading(x, asked, threads)
  design <- design_of(reading, asked, may_use_cells = TRUE)
  sets <- find_sets(gene_sets, reading$genes, aliases_of(reading))
  summary <- new_summary(reading, design, threads)
  set_distances(fit_summary(summary, design, check_count(min.count.per.cell), threads, sets = unname(sets)), sets)
}

set_distances <- function(fits, sets) {
  models <- fits$rows
  report_notes(models)
  is_set_aside <- summed_rows(fits$summary$reading) %in% genes_set_aside(fits$summary, fits$design$asked)
  is_left_out <- vapply(sets, function(set) all(is_set_aside[set]), TRUE)
  table <- stack_types(models, function(type, contrast) {
    value <- function(name) fits$found[[type]][[contrast]]$sets[[name]] %||% rep(NA_real_, length(sets))
    distance <- sqrt(pmax(value("squared"), 0))
    note <- ifelse(
      is.na(value("p")),
      if (models[[type]]$testable[contrast]) untested_note else "too few samples for a test",
      ""
    )
    note[is.na(distance)] <- "expression does not vary"
    note[is_left_out] <- "its genes are left out, as mitochondrial or not measured in some samples"
    note[lengths(sets) == 0] <- "none of its genes is in the data"
    list(
      cluster = names(models)[type],
      gene.set = names(sets),
      n.genes = unname(lengths(sets)),
      "Dist." = distance,
      "95% CI (low)" = value("low"),
      "95% CI (upper)" = value("high"),
      p.val = value("p"),
      contrast = fits$design$contrasts$label[contrast],
      relative.dist = if (is.null(fits$design$replicate_term)) NA_real_ else distance / value("spread"),
      note = note
    )
  })
  as_result(tested_table(table, describe_fits(fits), c("cluster", "gene.set")))
}
