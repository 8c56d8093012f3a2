#' The distance within each of many gene sets
#'
#' Each set's figures are those of [scDist()] with a weight of one for its genes and zero for the
#' rest, by the calibrated method. All of them come from one pass over the cells.
#'
#' @param gene_sets A named list of gene names, or the path of a GMT file in UTF-8. A GMT line is a
#'   set's name, a description and its genes, with tabs between them.
#' @inheritParams gene_effects
#' @inheritParams scDist
#' @return A data frame with a row for each set, in each type and contrast that can be estimated:
#'   `cluster`, `gene.set`, `n.genes` (those found in the data), and columns as in [scDist()]'s
#'   `results`. A larger set has a larger distance, so compare sets by `relative.dist`.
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
  threads = NULL
) {
  cells <- as_cell_set(x, if (!missing(meta.data)) meta.data, assay, layer)
  genes <- rownames(cells)[panel_markers(cells) %||% TRUE]
  sets <- find_sets(if (rlang::is_string(gene_sets)) read_gmt(gene_sets) else gene_sets, genes)
  asked <- c(
    design_request(fixed.effects, random.effects, missing(random.effects), clusters, ref_level),
    values_request(normalize, cofactor, NULL, assay, layer)
  )
  min_cells <- check_count(min.count.per.cell)
  with_study(cells, asked, "calibrated", threads, function(study) set_distances(study, sets, min_cells, threads))
}

set_distances <- function(study, sets, min_cells, threads) {
  models <- study_models(study, min_cells, "calibrated")
  report_notes(models)
  fits <- call_by_group(
    wrap__fit_gene_sets,
    study$cells,
    models,
    study$recipe,
    unname(sets),
    sizes = lengths(study$members),
    threads = threads,
    task = "Estimating distances"
  )
  table <- stack_types(models, fits, function(type, contrast, figure, fit) {
    value <- function(name) figure(name, length(sets))
    tested <- function(name) if (models[[type]]$testable[contrast]) value(name) else NA_real_
    distance <- sqrt(pmax(value("squared"), 0))
    note <- ifelse(is.na(tested("p")), "too few samples, or too little variation between them, for a test", "")
    note[is.na(distance)] <- "expression does not vary"
    note[lengths(sets) == 0] <- "none of its genes is in the data"
    list(
      cluster = type,
      gene.set = names(sets),
      n.genes = unname(lengths(sets)),
      "Dist." = distance,
      "95% CI (low)" = tested("low"),
      "95% CI (upper)" = tested("high"),
      p.val = tested("p"),
      p.adj = NA_real_,
      contrast = study$design$contrasts$label[contrast],
      relative.dist = if (is.null(study$design$samples)) NA_real_ else distance / value("spread"),
      note = note
    )
  })
  table$p.adj <- stats::p.adjust(table$p.val, "BH")
  table
}

# The positions of each set's genes. Every gene of a duplicated name counts.
find_sets <- function(sets, genes) {
  is_names <- function(set) is.character(set) || is.factor(set)
  if (!is.list(sets) || is.data.frame(sets) || !rlang::is_named(sets) || !all(vapply(sets, is_names, TRUE))) {
    fail("{.arg gene_sets} must be a named list of gene names, or the path of a GMT file.")
  }
  if (anyDuplicated(names(sets))) {
    fail("More than one gene set is called {.val {names(sets)[anyDuplicated(names(sets))]}}.")
  }
  sets <- lapply(sets, function(set) unique(as.character(set)))
  wanted <- unlist(sets, use.names = FALSE)
  report_unknown(unique(wanted), genes, "gene_sets")
  distinct <- unique(genes)
  found <- split(seq_along(genes), match(genes, distinct))[match(wanted, distinct)]
  set <- rep(rep(seq_along(sets), lengths(sets)), lengths(found))
  stats::setNames(
    split(unlist(found, use.names = FALSE), structure(set, levels = names(sets), class = "factor")),
    names(sets)
  )
}
