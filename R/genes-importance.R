# Returns each gene's effect and its loading on one component, for one `row` of a result of scDist().
gene_importance <- function(cells, scd, row, component, threads) {
  asked <- new_request(scd$analysis$asked, assay = NULL, layer = NULL)
  asked <- new_request(asked, normalize = scd$analysis$normalize, is_published = TRUE)
  fit <- function(reading, members) {
    members <- members[c(intersect(c(row$name, row$cluster), names(members)), "")[1]]
    same_names <- setequal(colnames(cells)[members[[1]]], rownames(row$vals$scores))
    if (!identical(reading$genes, scd$gene.names) || length(members[[1]]) != row$n.cells || !same_names) {
      fail("{.arg expr} and {.arg meta.data} do not hold the genes and cells that {.arg scd} was computed from.")
    }
    mixed_gene_effects(reading, design, members, 0, 10, threads)
  }
  # Messages and warnings are silenced, since they repeat those given when `scd` was made.
  effects <- suppressMessages(suppressWarnings({
    reading <- new_reading(cells, asked, threads)
    design <- design_after_alignment(reading$meta, scd$analysis$asked, reading$types, "cell", reading$values$aligned)
    # The calibrated method allows for noise between one donor's samples. A mixed model needs a term for that.
    if (scd$analysis$method == "calibrated" && lacks_sample_term(design)) {
      design$random$samples <- combine_codes(list(design$finest, design$condition))
    }
    with_normalized(reading, design, type_members(reading, design), threads, fit)
  }))
  effects <- effects[effects$contrast == row$direction$label, ]
  effects$estimate[is.na(effects$estimate)] <- 0
  effects$loading <- unname(row$vals$loadings[, component])
  effects$importance <- abs(effects$loading) * effects$estimate
  effects
}
