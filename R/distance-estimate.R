# Fits each type's distance, by either method.

# `settings` is from distance_settings(), with any `weights`. `members` is as in new_summary(). Unless it
# is given, it is an error that confounding leaves no type with an estimate.
estimate_distances <- function(reading, design, settings, threads, members = NULL) {
  is_strict <- is.null(members)
  members <- members %||% if (is.null(reading$sums)) type_members(reading, design)
  is_calibrated <- settings$method == "calibrated"
  calibrate <- function(reading, members) {
    fits <- calibrated_fits(reading, design, settings, threads, members)
    if (is_strict) {
      refuse_confounding(fits$rows, design)
    }
    fits
  }
  if (is_calibrated && (settings$components == 0 || holds_counts(reading))) {
    fits <- calibrate(reading, members)
    fit <- function(reading, members) fit_components(reading, design, members, settings, threads)
    # The cells that were dropped have been counted already.
    components <- if (settings$components > 0) suppressMessages(with_normalized(reading, design, members, threads, fit))
    return(new_scdist(fits, components, settings))
  }
  with_normalized(reading, design, members, threads, function(reading, members) {
    fits <- if (is_calibrated) calibrate(reading, members)
    components <- fit_components(reading, design, members, settings, threads, is_strict && !is_calibrated)
    new_scdist(fits %||% within_components(design, components, threads), components, settings)
  })
}

calibrated_fits <- function(reading, design, settings, threads, members) {
  fit <- function(reading, members) {
    summary <- new_summary(reading, design, threads, members = members)
    min_cells <- settings$min_cells
    fit_summary(
      summary,
      design,
      min_cells,
      threads,
      distance = TRUE,
      weights = settings$weights,
      refuse_confounded = FALSE
    )
  }
  if (is.null(reading$cells) || holds_counts(reading) || !is.null(reading$parents)) {
    return(fit(reading, members))
  }
  # Other values need nothing from the other types, so a few types are summed at a time, and their sums let go.
  with_normalized(reading, design, members, threads, function(reading, members) {
    bytes <- 8 * gene_count(reading) * pmin(lengths(members), max(design$unit))
    of_batch <- function(members) {
      fits <- fit(reading, members)
      fits$summary$types <- NULL
      fits
    }
    batches <- lapply(unname(split(members, cumsum(bytes) %/% 2^28)), of_batch)
    joined <- lapply(c("rows", "found"), function(field) do.call(c, lapply(batches, `[[`, field)))
    replace(batches[[1]], c("rows", "found"), joined)
  })
}

# Each group's mixed model, with where its cells are stored.
mixed_models <- function(reading, design, members, min_cells) {
  lapply(members, function(own) c(mixed_model(own, design, min_cells), list(columns = stored_columns(reading, own))))
}

# The published method: each type's mixed `models` and their `fits`, with the `reading` that they came from.
fit_components <- function(reading, design, members, settings, threads, refuse_confounded = FALSE) {
  models <- mixed_models(reading, design, members, settings$min_cells)
  if (refuse_confounded) {
    refuse_confounding(models, design)
  }
  genes <- as.double(gene_count(reading))
  cells <- lengths(members)
  doubles <- pmin(settings$components, cells, genes) * (cells + genes)
  # Roughly what the results take, in Rust and then in R, and the work on the most demanding type.
  require_room(2 * sum(doubles) + 6 * max(doubles))
  fits <- call_by_group(
    wrap__fit_components,
    reading$cells,
    models,
    reading$recipe,
    settings$components,
    settings$weights,
    sizes = cells,
    threads = threads,
    task = "Fitting components"
  )
  list(models = models, fits = fits, reading = reading)
}

# Runs the calibrated method on the components' scores. That gives the spread between samples and each sample's
# influence, in the same space as the published distance.
within_components <- function(design, components, threads) {
  members <- lapply(components$models, `[[`, "members")
  is_fitted <- !vapply(components$fits, function(fit) is.null(fit) || is_failure(fit), TRUE) &
    vapply(members, function(own) length(unique(design$unit[design$sample[own]])), 0L) <= most_units
  if (is.null(design$replicate_term) || !any(is_fitted)) {
    return(list(design = design))
  }
  scores <- matrix(
    0,
    max(vapply(components$fits[is_fitted], function(fit) ncol(fit$scores), 0L)),
    length(design$sample)
  )
  for (at in which(is_fitted)) {
    scores[seq_len(ncol(components$fits[[at]]$scores)), members[[at]]] <- t(components$fits[[at]]$scores)
  }
  reading <- reading_of_cells(matrix_cell_set(scores), list(method = "none"), NULL)
  summary <- new_summary(reading, design, threads, members = replace(members, !is_fitted, list(integer())))
  fit_summary(summary, design, 2, threads, distance = TRUE, refuse_confounded = FALSE)
}
