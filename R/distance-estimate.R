# Fits each type's distance, by either method.

# `settings` is from distance_settings(), with any `weights`. `refuse_confounded` says whether it is an
# error that no type has an estimate.
estimate_distances <- function(study, settings, threads, refuse_confounded = TRUE) {
  calibrate <- function(study) calibrated_fits(study, settings, threads, refuse_confounded)
  if (settings$components == 0) {
    return(new_scdist(calibrate(study), NULL, settings))
  }
  if (settings$method == "calibrated" && holds_counts(study)) {
    calibrated <- calibrate(study)
    # The cells that were dropped have been counted already.
    components <- suppressMessages(with_normalized(study, threads, function(study) {
      fit_components(study, settings, threads)
    }))
    return(new_scdist(calibrated, components, settings))
  }
  fit_both <- function(study) {
    calibrated <- if (settings$method == "calibrated") calibrate(study)
    components <- fit_components(study, settings, threads, refuse_confounded && is.null(calibrated))
    new_scdist(calibrated %||% within_components(study, components, threads), components, settings)
  }
  with_normalized(study, threads, fit_both)
}

# The summarised `study`, and its `fits`.
calibrated_fits <- function(study, settings, threads, refuse_confounded) {
  compare <- function(study) {
    compare_summaries(study, threads, "Estimating distances", distance = TRUE, weights = settings$weights)
  }
  if (is.null(study$cells) || holds_counts(study)) {
    study <- summarise_study(study, settings$min_cells, threads, refuse_confounded)
    return(list(study = study, fits = compare(study)))
  }
  # Other values need nothing from the other types, so a few types are summed at a time.
  in_batches <- function(study) {
    of_batch <- function(members) {
      batch <- summarise_study(replace(study, "members", list(members)), settings$min_cells, threads, FALSE)
      list(types = lapply(batch$types, `[[<-`, "sums", NULL), fits = compare(batch))
    }
    bytes <- 8 * gene_count(study) * pmin(lengths(study$members), max(study$design$unit))
    batches <- lapply(unname(split(study$members, cumsum(bytes) %/% 2^28)), of_batch)
    study$types <- do.call(c, lapply(batches, `[[`, "types"))
    if (refuse_confounded) {
      refuse_confounding(lapply(study$types, `[[`, "model"), study$design)
    }
    list(study = study, fits = do.call(c, lapply(batches, `[[`, "fits")))
  }
  with_normalized(study, threads, in_batches)
}

# The published method: each type's mixed `models`, and their `fits`.
fit_components <- function(study, settings, threads, refuse_confounded = FALSE) {
  models <- mixed_models(study, settings$min_cells)
  if (refuse_confounded) {
    refuse_confounding(models, study$design)
  }
  genes <- as.double(gene_count(study))
  cells <- lengths(study$members)
  doubles <- pmin(settings$components, cells, genes) * (cells + genes)
  # Roughly what the results take, in Rust and then in R, and the work on the most demanding type.
  require_room(2 * sum(doubles) + 6 * max(doubles))
  fits <- call_by_group(
    wrap__fit_components,
    study$cells,
    models,
    study$recipe,
    settings$components,
    settings$weights,
    sizes = cells,
    threads = threads,
    task = "Fitting components"
  )
  list(models = models, fits = fits)
}

# Runs the calibrated method on the components' scores. That gives the spread between samples and each sample's
# influence, in the same space as the published distance.
within_components <- function(study, components, threads) {
  design <- study$design
  count_units <- function(members) length(unique(design$unit[members]))
  is_fitted <- !vapply(components$fits, function(fit) is.null(fit) || is_failure(fit), TRUE)
  is_fitted <- is_fitted & vapply(study$members, count_units, 0L) <= most_units
  if (is.null(design$replicate_term) || !any(is_fitted)) {
    return(list(study = study))
  }
  scores <- matrix(0, max(vapply(components$fits[is_fitted], function(fit) ncol(fit$scores), 0L)), length(design$kept))
  for (at in which(is_fitted)) {
    own <- components$fits[[at]]$scores
    scores[seq_len(ncol(own)), study$members[[at]]] <- t(own)
  }
  cells <- matrix_cell_set(scores)
  members <- replace(study$members, !is_fitted, list(integer()))
  on_scores <- list(
    design = design,
    members = members,
    all_features = cells,
    cells = cells,
    columns = seq_len(ncol(cells)),
    values = list(normalize = "none"),
    recipe = list(method = "none")
  )
  on_scores <- summarise_study(on_scores, 2, threads, refuse_confounded = FALSE)
  list(
    study = c(study, on_scores["types"]),
    fits = compare_summaries(on_scores, threads, "Measuring influence", distance = TRUE)
  )
}
