# From Rust's fits to the object that scDist() returns.

# `calibrated` has the summarised `study` and its `fits`. `components` is from fit_components(), or NULL.
new_scdist <- function(calibrated, components, settings, others = genes_of_others(calibrated$study)) {
  study <- calibrated$study
  design <- study$design
  is_published <- settings$method == "published"
  contrasts <- seq_len(nrow(design$contrasts))
  of_type <- function(at) {
    type <- study$types[[at]]
    model <- if (is_published) with_single_samples(components$models[[at]], type$model) else type$model
    detail <- type_detail(study, components$models[[at]], components$fits[[at]], study$genes)
    lapply(contrasts, function(contrast) {
      fit <- calibrated$fits[[at]][[contrast]]
      published <- published_contrast(components$models[[at]], components$fits[[at]], contrast)
      of_genes <- if (!is_published) gene_detail(fit, others[[at]], study$genes, settings$weights)
      list(
        row = c(
          result_row(model, contrast, fit$distance, published, is_published, design),
          list(ambient = fit$ambient %||% NA_real_, of_others = of_genes$share %||% NA_real_)
        ),
        vals = if (model$estimable[contrast]) {
          contrast_vals(published, detail, of_genes$vals, study$genes, settings$truncate)
        },
        units = contrast_units(design, type, contrast, fit$distance)
      )
    })
  }
  entries <- unlist(lapply(seq_along(study$members), of_type), recursive = FALSE)
  column <- function(name, type) vapply(entries, function(entry) entry$row[[name]], type)

  types <- rep(names(study$members), each = length(contrasts))
  results <- list2DF(list(
    "Dist." = column("distance", 0),
    "95% CI (low)" = column("low", 0),
    "95% CI (upper)" = column("high", 0),
    p.val = column("p", 0),
    p.adj = rep(NA_real_, length(types)),
    cluster = types,
    contrast = rep(design$contrasts$label, length(study$members)),
    n.cells = column("n_cells", 0L),
    n.samples = column("n_samples", 0L),
    note = column("note", ""),
    relative.dist = column("relative", 0),
    influential.sample = column("influential", ""),
    influence = column("influence", 0),
    ambient = column("ambient", 0),
    of.others = column("of_others", 0)
  ))
  if (design$is_overall) {
    results <- overall_rows(results, list(types))
    entries <- entries[as.integer(rownames(results))]
  }
  results$p.adj <- stats::p.adjust(results$p.val, "BH")
  has_several <- length(contrasts) > 1 && !design$is_overall
  labels <- if (has_several) make.unique(paste0(types, ": ", design$contrasts$name)) else results$cluster
  rownames(results) <- labels
  by_row <- function(name) Filter(length, stats::setNames(lapply(entries, `[[`, name), labels))
  analysis <- c(
    list(method = settings$method, weighted = !is.null(settings$weights), min_cells = settings$min_cells),
    describe_study(study)
  )
  # The published model is fitted as given, and not by the rule for replicates.
  analysis[c("replicates", "cleaning")] <- if (is_published) {
    list(NULL)
  } else {
    list(analysis$replicates, describe_cleaning(study, calibrated$fits))
  }
  structure(
    list(
      results = results,
      vals = by_row("vals"),
      design = design_formula(design),
      gene.names = study$genes,
      analysis = analysis,
      units = by_row("units")
    ),
    class = "scDist"
  )
}

# The published method tests an arm even if it has only one sample. The `calibrated` model finds such arms, so that
# the result can point them out.
with_single_samples <- function(model, calibrated) {
  for (at in which(vapply(calibrated$notes, is.element, TRUE, el = single_sample_note))) {
    model$notes[[at]] <- c(model$notes[[at]], "one sample in a condition")
  }
  model
}

# Returns one contrast's fit to a type's components, the type's failure, or NULL if there is no estimate.
published_contrast <- function(model, fit, contrast) {
  if (is_failure(fit)) {
    return(fit)
  }
  if (!isTRUE(model$estimable[contrast])) {
    return(NULL)
  }
  found <- fit$contrasts[[sum(model$estimable[seq_len(contrast)])]]
  if (!model$testable[contrast]) {
    found[c("p_sum", "p_max")] <- NA_real_
    found$posterior[2:3] <- NA
  }
  found
}

result_row <- function(model, contrast, calibrated, published, is_published, design) {
  root <- function(squared) sqrt(max(squared, 0))
  chosen <- if (is_published) published else calibrated
  estimate <- if (is.null(chosen) || is_failure(chosen)) {
    rep(NA_real_, 4)
  } else if (is_published) {
    c(chosen$posterior, chosen$p_sum)
  } else {
    c(root(chosen$squared), chosen$low, chosen$high, chosen$p)
  }
  note <- if (is_failure(chosen) && model$estimable[contrast]) {
    chosen$message
  } else if (!is.null(chosen) && is_failure(published) && model$estimable[contrast]) {
    paste("no components in vals:", published$message)
  }
  is_silent <- model$testable[contrast] && is.na(estimate[4]) && !is.na(estimate[1])
  row <- list(
    distance = estimate[1],
    low = estimate[2],
    high = estimate[3],
    p = estimate[4],
    n_cells = model$n_cells,
    n_samples = model$n_samples,
    note = paste(c(model$notes[[contrast]], note, if (is_silent) untested_note), collapse = "; "),
    relative = NA_real_,
    influential = NA_character_,
    influence = NA_real_
  )
  if (!is.null(calibrated) && !is_failure(calibrated) && !is.null(design$replicate_term)) {
    row$relative <- estimate[1] / calibrated$spread
    row$influential <- design$replicate_names[calibrated$influential]
    row$influence <- root(calibrated$squared_without) - root(calibrated$squared)
  }
  row
}

untested_note <- "too few counts, or too little variation between samples, for a test"

# Returns the calibrated effect on each gene as `vals`, and the `share` of the squared effects that comes from genes
# typical of other cell types.
gene_detail <- function(fit, others, genes, weights) {
  effects <- if (!is_failure(fit$distance)) fit$distance$gene_effects
  if (is.null(effects)) {
    return(NULL)
  }
  vals <- list(beta.hat = matrix(effects, dimnames = list(genes, NULL)))
  if (is.null(others)) {
    return(list(vals = vals))
  }
  squares <- effects^2 * (weights %||% 1)
  vals$left.out <- fit$doubtful_names
  vals$of.others <- stats::setNames(others$source, genes[others$at])
  list(vals = vals, share = sum(squares[others$at]) / max(sum(squares), 1e-300))
}

# The observations' profiles and the rows that compare them, with each unit's name, replicate and condition.
contrast_units <- function(design, type, contrast, fit) {
  if (is.null(fit) || is_failure(fit) || is.null(design$replicate_term)) {
    return(NULL)
  }
  first <- type$observations$first
  list(
    profiles = fit$profiles,
    noise = fit$noise,
    rows = type$contrasts[[sum(type$model$estimable[seq_len(contrast)])]][c(
      "weights",
      "design",
      "between",
      "kind",
      "replicate"
    )],
    cells = type$observations$cells,
    names = design$unit_names[design$unit[first]],
    donors = design$replicate[first],
    condition = tested_values(design, first)
  )
}

contrast_vals <- function(fit, detail, of_genes, genes, truncate) {
  if (is.null(fit) || is_failure(fit)) {
    return(of_genes)
  }
  c(
    fit[c("beta", "beta_sd", "dfs")],
    detail,
    of_genes %||% list(beta.hat = matrix(fit$gene_effects, dimnames = list(genes, NULL))),
    list(
      D.hat = if (truncate) max(fit$squared, 0) else fit$squared,
      D.se = fit$squared_se,
      W = fit$wald_sum,
      p.sum = fit$p_sum,
      p.max = fit$p_max,
      D.post.med = fit$posterior[1],
      D.post.lb = fit$posterior[2],
      D.post.ub = fit$posterior[3]
    )
  )
}

# What all of a type's contrasts share.
type_detail <- function(study, model, published, genes) {
  if (is.null(published) || is_failure(published)) {
    return(NULL)
  }
  components <- paste0("PC", seq_along(published$lambda))
  columns <- c(
    study$design$variables,
    study$design$labels[setdiff(names(study$design$labels), names(study$design$variables))]
  )
  cells <- colnames(study$cells)[study$design$kept[model$members]]
  list(
    criterion = published$criterion,
    lambda = published$lambda,
    scores = `dimnames<-`(published$scores, list(cells, components)),
    loadings = `dimnames<-`(published$loadings, list(genes, components)),
    data = list2DF(lapply(columns, `[`, model$members))
  )
}
