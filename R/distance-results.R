# From Rust's fits to the object that scDist() returns.

new_scdist <- function(study, models, fits, settings) {
  genes <- study$genes
  contrasts <- seq_len(nrow(study$design$contrasts))
  by_type <- Map(
    function(model, fit) {
      detail <- type_detail(study, model, fit$published, genes)
      lapply(contrasts, function(contrast) {
        parts <- contrast_parts(model, fit, contrast)
        list(
          row = result_row(study, model, parts, settings$method),
          vals = contrast_vals(parts, detail, genes, settings$truncate),
          units = contrast_units(study, model, parts)
        )
      })
    },
    models,
    fits
  )
  entries <- unlist(unname(by_type), recursive = FALSE)
  column <- function(name, type) vapply(entries, function(entry) entry$row[[name]], type)

  types <- rep(names(models), each = length(contrasts))
  labels <- if (length(contrasts) > 1) make.unique(paste0(types, ": ", study$design$contrasts$name)) else types
  results <- list2DF(list(
    "Dist." = column("distance", 0),
    "95% CI (low)" = column("low", 0),
    "95% CI (upper)" = column("high", 0),
    p.val = column("p", 0),
    p.adj = stats::p.adjust(column("p", 0), "BH"),
    cluster = types,
    contrast = rep(study$design$contrasts$label, length(models)),
    n.cells = column("n_cells", 0L),
    n.samples = column("n_samples", 0L),
    note = column("note", ""),
    relative.dist = column("relative", 0),
    influential.sample = column("influential", ""),
    influence = column("influence", 0)
  ))
  rownames(results) <- labels
  by_row <- function(name) Filter(length, stats::setNames(lapply(entries, `[[`, name), labels))
  structure(
    list(
      results = results,
      vals = by_row("vals"),
      design = design_formula(study$design),
      gene.names = genes,
      analysis = describe_analysis(study, settings),
      units = by_row("units")
    ),
    class = "scDist"
  )
}

# One contrast's share of a type's fit. A method that failed leaves its reason instead.
contrast_parts <- function(model, fit, contrast) {
  parts <- list(notes = model$notes[[contrast]], testable = model$testable[contrast])
  if (!model$estimable[contrast]) {
    return(parts)
  }
  at <- sum(model$estimable[seq_len(contrast)])
  parts$failures <- lapply(Filter(is_failure, fit), `[[`, "message")
  parts$published <- if (!is_failure(fit$published)) fit$published$contrasts[[at]]
  parts$calibrated <- if (!is_failure(fit$calibrated)) fit$calibrated$contrasts[[at]]
  if (!is.null(parts$calibrated)) {
    parts$model <- replace(fit$calibrated$model, "tested", fit$calibrated$model$tested[at])
  }
  if (!parts$testable && !is.null(parts$published)) {
    parts$published[c("p_sum", "p_max")] <- NA_real_
    parts$published$posterior[2:3] <- NA
  }
  parts
}

result_row <- function(study, model, parts, method) {
  units <- parts$calibrated
  root <- function(squared) sqrt(max(squared, 0))
  estimate <- if (is.null(parts[[method]])) {
    rep(NA_real_, 4)
  } else if (method == "published") {
    c(parts$published$posterior, parts$published$p_sum)
  } else {
    c(root(units$squared), if (parts$testable) c(units$low, units$high, units$p) else rep(NA, 3))
  }
  failure <- parts$failures[[method]] %||% sprintf("no components in vals: %s", parts$failures$published)
  notes <- c(parts$notes, failure, if (isTRUE(parts$testable)) replicate_note(units, method))
  row <- list(
    distance = estimate[1],
    low = estimate[2],
    high = estimate[3],
    p = estimate[4],
    n_cells = length(model$members),
    n_samples = model$n_samples,
    note = paste(notes, collapse = "; "),
    relative = NA_real_,
    influential = NA_character_,
    influence = NA_real_
  )
  if (!is.null(units) && !is.null(study$design$samples)) {
    row$relative <- estimate[1] / units$spread
    row$influential <- study$design$sample_names[units$influential]
    row$influence <- root(units$squared_without) - root(units$squared)
  }
  row
}

replicate_note <- function(units, method) {
  if (isTRUE(units$single_sample)) {
    paste0("one sample in a condition", if (method == "calibrated") ", so there is no test")
  } else if (method == "calibrated" && isTRUE(is.na(units$p))) {
    "too few samples, or too little variation between them, for a test"
  }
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

# The units' model, with each unit's sample, donor and condition.
contrast_units <- function(study, model, parts) {
  if (is.null(parts$model) || is.null(study$design$samples)) {
    return(NULL)
  }
  first <- model$members[model$units$first]
  condition <- do.call(paste, c(unname(lapply(study$design$variables[study$design$tested], `[`, first)), sep = ":"))
  values <- study$design$variables[[study$design$tested[1]]][first]
  c(
    parts$model,
    list(
      names = study$design$sample_names[study$design$samples[first]],
      donors = study$design$donors[first],
      condition = if (length(study$design$tested) == 1) values else factor(condition)
    )
  )
}

contrast_vals <- function(parts, detail, genes, truncate) {
  fit <- parts$published
  effects <- fit$gene_effects %||% parts$calibrated$gene_effects
  if (length(effects) == 0) {
    return(NULL)
  }
  of_genes <- list(beta.hat = matrix(effects, dimnames = list(genes, NULL)))
  if (is.null(fit)) {
    return(of_genes)
  }
  c(
    fit[c("beta", "beta_sd", "dfs")],
    detail,
    of_genes,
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

describe_analysis <- function(study, settings) {
  recipe <- study$recipe
  list(
    method = settings$method,
    weighted = !is.null(settings$weights),
    min_cells = settings$min_cells,
    version = own_version(),
    tested = term_label(study$design$tested),
    covariates = vapply(study$design$fixed[-length(study$design$fixed)], term_label, ""),
    held_at = held_at(study$design),
    random = vapply(study$design$random, max, 0L),
    paired_by = study$design$paired_by,
    origin = private(study$cells)$origin,
    normalize = recipe$method,
    automatic = isTRUE(recipe$automatic),
    transformation = if (!is.null(recipe$reason)) describe_cofactor(recipe$cofactor, recipe$reason),
    dropped = study$dropped,
    directions = study$design$contrasts,
    asked = study$asked
  )
}
