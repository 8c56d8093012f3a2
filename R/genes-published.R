# The published mixed model, fitted to each gene.

mixed_gene_effects <- function(reading, design, members, min_cells, min_detected, threads) {
  models <- mixed_models(reading, design, members, min_cells)
  refuse_confounding(models, design)
  report_notes(models)
  fits <- call_by_group(
    wrap__fit_genes,
    reading$cells,
    models,
    reading$recipe,
    sizes = lengths(members),
    threads = threads,
    task = "Fitting genes"
  )
  genes <- gene_labels(reading)
  table <- stack_types(models, function(type, contrast) {
    fit <- fits[[type]]
    model <- models[[type]]
    before <- (sum(model$estimable[seq_len(contrast)]) - 1) * length(fit$detected)
    values <- lapply(fit[c("estimate", "se", "df")], `[`, before + seq_along(genes))
    is_tested <- fit$detected >= min_detected & model$testable[contrast]
    p_value <- function(df) replace(2 * stats::pt(-abs(values$estimate / values$se), df), !is_tested, NA)
    most_df <- if (is.null(design$finest)) Inf else max(1, model$n_samples - ncol(model$fixed))
    capped <- p_value(pmin(values$df, most_df))
    c(
      list(cluster = names(models)[type], gene = genes),
      values,
      list(p.val = p_value(values$df)),
      list(contrast = design$contrasts$label[contrast], reference = design$contrasts$reference[contrast]),
      list(n.detected = fit$detected, p.capped = capped)
    )
  })
  tested_table(table, NULL, family = c("cluster", "contrast"))
}
