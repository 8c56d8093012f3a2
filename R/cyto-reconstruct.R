# The scores of single cells under an abnormality model.

#' @rdname abnormality_scores
#' @export
predict.cellshift_abnormality <- function(
  object,
  newdata,
  type = c("score", "residual", "reconstruction", "novelty"),
  samples = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  ...
) {
  rlang::check_dots_empty()
  request <- list(type = check_choice(type, c("score", "residual", "reconstruction", "novelty")))
  if (request$type == "novelty") {
    check_densities(object)
  }
  cells <- as_marker_set(newdata, assay, layer, list(samples, object$sample_column))
  score_cells(object, cells, known_samples(object, cells, samples), request, threads)$values
}

# Each cell's sample, so that reference cells can be scored by fits that did not see them. Returns NULL if the
# model has no use for the samples, or if neither they nor a `stand_in` for them are available.
known_samples <- function(model, cells, samples, stand_in = NULL) {
  is_ensemble <- length(model$networks) > 1
  if (is.null(model$left_out) || !is_ensemble && is.null(model$reference)) {
    return(NULL)
  }
  samples <- samples %||% fitted_column(model, cells)
  if (is.null(samples) && is.null(stand_in) && is_ensemble) {
    tell("Without {.arg samples}, any reference cells here are scored by networks that saw them.")
  }
  if (is.null(samples)) stand_in else cell_labels(cells, samples, "samples")
}

score_cells <- function(model, cells, samples, request, threads) {
  positions <- model_panel(model, cells)$markers
  check_same_scale(model, cells, positions)
  unseen <- function(left_out, folds) unseen_by(left_out, folds, cells, NULL, samples, positions, threads)
  request$allowed <- unseen(model$left_out, length(model$networks))
  # The densities share the networks' folds, except that a single network's densities have folds of their own.
  request$left_out <- unseen(model$reference$left_out, length(model$densities) - 1)
  found <- reconstruct(model, cells, NULL, request, threads)
  warn_of_range(model, found$ranges, share_of_markers = 0.75)
  found
}

reconstruct <- function(model, cells, kept, request, threads) {
  is_by_marker <- request$type %in% c("residual", "reconstruction")
  values <- blank_values(cells, kept, if (is_by_marker) model$preprocessing$markers)
  request$levels <- model$reference$levels
  called <- call_network(wrap__reconstruct_cells, model, cells, kept, request, values, threads, "Scoring")
  sums <- Reduce(function(all, own) Map(`+`, all, own), lapply(called$found, `[[`, "sums"))
  list(values = called$values, ranges = called$ranges, sums = sums)
}
