#' The effect of the condition on every gene
#'
#' Fits the mixed model of [scDist()] to each gene of each cell type, by REML, with Satterthwaite
#' degrees of freedom. Counts get the `"relative"` normalisation, so an effect of 1 is a change by
#' about the gene's own mean.
#'
#' The model is fitted as given. For paired donors, name the samples too, as in
#' `random.effects = c("donor", "sample")`.
#'
#' @param x Raw counts or normalised values, in anything that [as_cell_set()] takes.
#' @param min_detected A gene whose value is non-zero in fewer of a type's cells gets no p-value.
#'   So few cells are far from normal, and would give tiny p-values by chance.
#' @inheritParams scDist
#' @return A data frame with a row for each gene of each type and contrast that can be estimated:
#' * `cluster`, `gene`, `estimate`, `se`, `df` and `p.val`. They are `NA` for a gene that is constant.
#' * `p.adj`: Benjamini-Hochberg on `p.capped`, over the genes of that type and contrast.
#' * `contrast` and `reference`: a positive estimate is higher than in the `reference` level.
#' * `n.detected`: the type's cells in which the gene is not zero.
#' * `p.capped`: the p-value with `df` capped at the type's samples less its coefficients. Rank genes
#'   by this. Where the variance between samples is fitted as zero, `df` counts cells, as lmerTest's
#'   does, and `p.val` is then too small.
#' @seealso [score_signature()], [gene_set_distances()]
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 100, nn = 5)
#' effects <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' head(effects[order(effects$p.capped), ])
#' @export
gene_effects <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  min.count.per.cell = 20,
  min_detected = 10,
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  check_count(min_detected)
  cells <- as_cell_set(x, if (!missing(meta.data)) meta.data, assay, layer)
  asked <- c(
    design_request(fixed.effects, random.effects, missing(random.effects), clusters, ref_level),
    values_request(normalize, cofactor, features, assay, layer)
  )
  min_cells <- check_count(min.count.per.cell)
  with_study(cells, asked, "genes", threads, function(study) fit_genes(study, min_cells, min_detected, threads))
}

fit_genes <- function(study, min_cells, min_detected, threads) {
  models <- study_models(study, min_cells, "genes")
  report_notes(models)
  fits <- call_by_group(
    wrap__fit_genes,
    study$cells,
    models,
    study$recipe,
    sizes = lengths(study$members),
    threads = threads,
    task = "Fitting genes"
  )
  stack_types(models, fits, function(type, contrast, figure, fit) {
    genes <- study$genes %||% as.character(study$recipe$features %||% seq_along(fit$detected))
    values <- lapply(c(estimate = "estimate", se = "se", df = "df"), figure, length(genes))
    model <- models[[type]]
    is_tested <- fit$detected >= min_detected & model$testable[contrast]
    p_value <- function(df) replace(2 * stats::pt(-abs(values$estimate / values$se), df), !is_tested, NA)
    most_df <- if (is.null(study$design$samples)) Inf else max(1, model$n_samples - ncol(model$fixed))
    capped <- p_value(pmin(values$df, most_df))
    c(
      list(cluster = type, gene = genes),
      values,
      list(p.val = p_value(values$df), p.adj = stats::p.adjust(capped, "BH")),
      list(contrast = study$design$contrasts$label[contrast], reference = study$design$contrasts$reference[contrast]),
      list(n.detected = fit$detected, p.capped = capped)
    )
  })
}

# One table from the columns that `describe` gives for each type and estimable contrast.
# Its `figure(name, count)` is that contrast's part of one of the fit's vectors.
stack_types <- function(models, fits, describe) {
  of_type <- function(type, model, fit) {
    estimable <- which(model$estimable)
    lapply(seq_along(estimable), function(at) {
      figure <- function(name, count) fit[[name]][(at - 1) * count + seq_len(count)]
      columns <- describe(type, estimable[at], figure, fit)
      lapply(columns, rep_len, max(lengths(columns)))
    })
  }
  parts <- unlist(unname(Map(of_type, names(models), models, fits)), recursive = FALSE)
  if (length(parts) == 0) {
    fail("No cell type has an estimate: {unique(unlist(lapply(models, `[[`, 'notes')))}.")
  }
  list2DF(sapply(names(parts[[1]]), function(name) unlist(lapply(parts, `[[`, name)), simplify = FALSE))
}

# For a table that has no row in which to say what a type lacks.
report_notes <- function(models) {
  notes <- vapply(models, function(model) paste(unique(unlist(model$notes)), collapse = "; "), "")
  lines <- paste0(names(notes), ": ", notes)[nzchar(notes)]
  if (length(lines) > 0) {
    tell(c(
      "Some cell types are left out or fitted otherwise.",
      rlang::set_names(sprintf("{lines[%d]}", seq_along(lines)), "*")
    ))
  }
}
