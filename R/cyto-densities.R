# The densities that give a cell its novelty: one for each class or region. See docs/cytometry.md.

# How many cells are enough to estimate a density, and not too many to hold at once.
density_cells <- function(model, most) {
  max(2000, min(most, 2^22 %/% length(model$preprocessing$markers)))
}

# Fits the model's `densities` to the `kept` cells: first one to all, and then one for each of `folds`.
# `left_out` has, by cell, a bit for each fold that leaves it out. The components are the cells' `classes`,
# or else so many `regions`, whose `centres` are returned too.
fit_densities <- function(model, cells, kept, left_out, folds, classes = NULL, regions = NULL, threads = NULL) {
  options <- list(
    classes = classes,
    components = as.integer(regions %||% nlevels(classes)),
    left_out = left_out,
    folds = as.integer(folds),
    seed = if (!is.null(regions)) sample.int(.Machine$integer.max, 1)
  )
  require_room(2, folds + 1, options$components, length(model$preprocessing$markers), 128)
  panel <- model_panel(model, cells, kept)
  call_on_cells(wrap__fit_densities, cells, panel, model$preprocessing, options, threads = threads, task = "Fitting")
}

# Models of format versions 1 and 2 have no densities.
check_densities <- function(model) {
  if (is.null(model$densities)) {
    fail(c(
      "This model was fitted by cellshift {model$version %||% '0.2.0 or earlier'}, and cannot measure novelty.",
      i = "Fit it again."
    ))
  }
}

# Moves the densities' zero to `typical`, so that the median training cell has a novelty of zero.
with_zero_at <- function(densities, typical) {
  lapply(densities, function(density) replace(density, "offsets", list(as_single(density$offsets - typical))))
}

# Rounds to single precision, in which a model file keeps the densities.
as_single <- function(values) {
  readBin(writeBin(values, raw(), size = 4), "double", length(values), size = 4)
}
