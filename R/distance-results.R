# From Rust's fits to the object that scDist() returns.

# `fits` is from fit_summary(). `components` is from fit_components(), or NULL.
new_scdist <- function(fits, components, settings, others = genes_of_others(fits$summary)) {
  design <- fits$design
  is_published <- settings$method == "published"
  reading <- if (is_published) components$reading else fits$summary$reading
  types <- names(fits$rows %||% components$models)
  of_type <- function(at) {
    rows <- fits$rows[[at]]
    model <- if (is_published) with_single_samples(components$models[[at]], rows) else rows
    detail <- type_detail(reading, design, components$models[[at]], components$fits[[at]])
    lapply(seq_len(nrow(design$contrasts)), function(contrast) {
      fit <- fits$found[[at]][[contrast]]
      published <- published_contrast(components$models[[at]], components$fits[[at]], contrast)
      of_genes <- if (!is_published) gene_detail(fit, others[[at]], reading$genes, settings$weights)
      list(
        row = c(
          result_row(model, contrast, fit$distance, published, is_published, design, types[at]),
          list(ambient = fit$ambient %||% NA_real_, of.others = of_genes$share %||% NA_real_)
        ),
        vals = if (model$estimable[contrast]) {
          contrast_vals(published, detail, of_genes$vals, reading$genes, settings$truncate)
        },
        units = contrast_units(design, rows, contrast, fit$distance)
      )
    })
  }
  entries <- unlist(lapply(seq_along(types), of_type), recursive = FALSE)
  min_cells <- if (is_published) settings$min_cells else fits$min_cells
  analysis <- c(
    list(method = settings$method, weighted = !is.null(settings$weights), min_cells = min_cells),
    # The calibrated test has no use for components.
    list(settings = if (is_published) settings else replace(settings, "components", 0L)),
    if (is_published) {
      # The published model is fitted as given, and not by the rule for replicates.
      dropped <- c(missing = sum(is.na(design$sample)), empty = reading$recipe$empty %||% 0L)
      replace(describe_analysis(design, reading, dropped), "replicates", list(NULL))
    } else {
      c(describe_fits(fits), list(cleaning = describe_cleaning(fits)))
    }
  )
  table <- stack_columns(lapply(entries, `[[`, "row"))
  results <- tested_table(c(table, list(entry = seq_along(entries))), analysis)
  entries <- entries[results$entry]
  results$entry <- NULL
  names <- results[["test"]] %||% design$contrasts$name[match(results$contrast, design$contrasts$label)]
  labels <- if (nrow(results) > length(types)) make.unique(paste0(results$cluster, ": ", names)) else results$cluster
  rownames(results) <- labels
  by_row <- function(name) Filter(length, stats::setNames(lapply(entries, `[[`, name), labels))
  structure(
    list(
      results = results,
      vals = by_row("vals"),
      design = design_formula(design),
      gene.names = reading$genes,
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

result_row <- function(model, contrast, calibrated, published, is_published, design, type) {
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
  row <- c(
    stats::setNames(as.list(estimate), c("Dist.", "95% CI (low)", "95% CI (upper)", "p.val")),
    list(
      cluster = type,
      contrast = design$contrasts$label[contrast],
      n.cells = model$n_cells,
      n.samples = model$n_samples
    ),
    list(note = paste(c(model$notes[[contrast]], note, if (is_silent) untested_note), collapse = "; ")),
    list(relative.dist = NA_real_, influential.sample = NA_character_, influence = NA_real_)
  )
  if (!is.null(calibrated) && !is_failure(calibrated) && !is.null(design$replicate_term)) {
    row$relative.dist <- estimate[1] / calibrated$spread
    row$influential.sample <- design$replicate_names[calibrated$influential]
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
  vals$of.others <- stats::setNames(others$source, genes[others$at])
  list(vals = vals, share = sum(squares[others$at]) / max(sum(squares), 1e-300))
}

# The observations' profiles and the rows that compare them, with each unit's name, replicate and condition.
contrast_units <- function(design, rows, contrast, fit) {
  if (is.null(fit) || is_failure(fit) || is.null(design$replicate_term)) {
    return(NULL)
  }
  first <- rows$observations$first
  units <- list(
    rows = rows$contrasts[[contrast]][c("weights", "design", "between", "kind", "replicate")],
    cells = rows$observations$cells,
    names = design$unit_names[design$unit[first]],
    donors = design$replicate[first],
    condition = tested_values(design, first)
  )
  c(fit$units, units)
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
type_detail <- function(reading, design, model, published) {
  if (is.null(published) || is_failure(published)) {
    return(NULL)
  }
  components <- paste0("PC", seq_along(published$lambda))
  labels <- lapply(design$table[setdiff(unlist(design$random_terms), names(design$variables))], as_labels)
  columns <- lapply(
    c(design$variables[union(design$tested, names(design$variables))], labels),
    rows_of_variable,
    design$sample[model$members]
  )
  cells <- colnames(reading$cells)[model$members]
  list(
    criterion = published$criterion,
    lambda = published$lambda,
    scores = `dimnames<-`(published$scores, list(cells, components)),
    loadings = `dimnames<-`(published$loadings, list(reading$genes, components)),
    data = structure(columns, class = "data.frame", row.names = .set_row_names(length(model$members)))
  )
}
