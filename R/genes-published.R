# The published mixed model, fitted to each gene.

mixed_gene_effects <- function(study, min_cells, min_detected, threads) {
  models <- mixed_models(study, min_cells)
  refuse_confounding(models, study$design)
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
  genes <- gene_labels(study)
  stack_types(models, function(type, contrast) {
    fit <- fits[[type]]
    model <- models[[type]]
    before <- (sum(model$estimable[seq_len(contrast)]) - 1) * length(fit$detected)
    values <- lapply(fit[c("estimate", "se", "df")], `[`, before + seq_along(genes))
    is_tested <- fit$detected >= min_detected & model$testable[contrast]
    p_value <- function(df) replace(2 * stats::pt(-abs(values$estimate / values$se), df), !is_tested, NA)
    most_df <- if (is.null(study$design$samples)) Inf else max(1, model$n_samples - ncol(model$fixed))
    capped <- p_value(pmin(values$df, most_df))
    c(
      list(cluster = names(models)[type], gene = genes),
      values,
      list(p.val = p_value(values$df), p.adj = stats::p.adjust(capped, "BH")),
      list(contrast = study$design$contrasts$label[contrast], reference = study$design$contrasts$reference[contrast]),
      list(n.detected = fit$detected, p.capped = capped)
    )
  })
}
