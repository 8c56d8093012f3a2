# Returns each gene's effect and its loading on one component, for one `row` of a result of scDist().
gene_importance <- function(cells, scd, row, component, threads) {
  asked <- replace(scd$analysis$asked, c("normalize", "slope"), list(scd$analysis$normalize, TRUE))
  asked$ref_level <- asked$ref_level %||%
    if (!grepl(":", scd$analysis$tested) && row$direction$reference %in% cell_data(cells)[[scd$analysis$tested]]) {
      row$direction$reference
    }
  asked[c("assay", "layer")] <- NULL
  fit <- function(study) {
    study$members <- study$members[row$cluster]
    own <- study$design$kept[study$members[[1]]]
    same_names <- setequal(colnames(cells)[own], rownames(row$vals$scores))
    if (!identical(study$genes, scd$gene.names) || length(own) != row$n.cells || !same_names) {
      fail("{.arg expr} and {.arg meta.data} do not hold the genes and cells that {.arg scd} was computed from.")
    }
    mixed_gene_effects(study, 0, 10, threads)
  }
  # Messages and warnings are silenced, since they repeat those given when `scd` was made.
  effects <- suppressMessages(suppressWarnings({
    study <- new_study(cells, NULL, asked, "published", threads)
    # The calibrated method allows for noise between one donor's samples. A mixed model needs a term for that.
    if (scd$analysis$method == "calibrated" && lacks_sample_term(study$design)) {
      asked$random.effects <- c(asked$random.effects, sample_term_for(study$design))
      study$design <- cells_design(study$cells, asked)
    }
    with_normalized(study, threads, fit)
  }))
  effects <- effects[effects$contrast == row$contrast, ]
  effects$estimate[is.na(effects$estimate)] <- 0
  effects$loading <- unname(row$vals$loadings[, component])
  effects$importance <- abs(effects$loading) * effects$estimate
  effects
}
