# The densities from which a cell's novelty is computed. Each has a component for every class of a classifier, or
# for every region of an abnormality model. docs/cytometry.md has the equations.

# How many cells to fit the densities to: `most`, or fewer if there are so many markers that they
# would take too much memory.
density_cells <- function(model, most) {
  max(2000, min(most, 2^22 %/% length(model$preprocessing$markers)))
}

# Fits densities to the `kept` cells: the first to all of them, and then one for each of the `folds` of a
# cross-validation. `left_out` has an integer for each cell, with a bit set for each fold that leaves the cell out.
# The components are the cells' `classes`. Without those, k-means finds as many components as `regions` asks for,
# and their `centres` are returned too.
fit_densities <- function(model, cells, kept, left_out, folds, classes = NULL, regions = NULL, threads = NULL) {
  options <- list(
    classes = classes,
    components = as.integer(regions %||% nlevels(classes)),
    left_out = left_out,
    folds = as.integer(folds),
    seed = if (!is.null(regions)) new_seeds()
  )
  require_room(2, folds + 1, options$components, length(model$preprocessing$markers), 128)
  panel <- model_panel(model, cells, kept)
  call_on_cells(wrap__fit_densities, cells, panel, model$preprocessing, options, threads = threads, task = "Fitting")
}

# Models of format versions 1 and 2 have no densities.
check_densities <- function(model) {
  if (is.null(model$densities)) {
    fail(
      "This model was fitted by cellshift {model$version %||% '0.2.0 or earlier'}, and cannot measure novelty.",
      i = "Fit it again."
    )
  }
}

# Subtracts `typical`, the median novelty of the training cells, so that the median cell has a novelty of zero.
with_zero_at <- function(densities, typical) {
  lapply(densities, function(density) replace(density, "offsets", list(as_single(density$offsets - typical))))
}

# Rounds to single precision. A model file stores the densities in that, so saving will not change them.
as_single <- function(values) {
  readBin(writeBin(values, raw(), size = 4), "double", length(values), size = 4)
}
