#' Label cells with a classifier
#'
#' Applies a classifier from [fit_classifier()] to new cells. Their markers are matched to the model's by name, and
#' are transformed in the same way as the training cells were.
#'
#' @details
#' A network on its own assigns every cell to some class, however strange the cell is. So each cell also gets a
#' *novelty*, which says how unlike it is to the training cells of its most probable class. Novelty is on a log10
#' scale: a value of 3 means that training cells are about a thousand times sparser around this cell than around a
#' typical one. By default, a cell whose novelty is very high gets `NA` instead of a class, and a message counts
#' such cells. This catches only some of the cells of an unknown type, and fewest when that type resembles a known
#' one. `cellshift_manual("validation")` has the measured rates.
#'
#' The new cells are also checked against the training cells. A warning names each sample whose markers have
#' *drifted*, which means that a marker's median in some class lies outside the range that holds 90% of the training
#' cells of that class. Another warning is given when over 2% of all cells lie far outside a marker's training
#' range, or when every marker lies far below it.
#'
#' @param object A result of [fit_classifier()].
#' @param newdata The cells to label, in any form that [fit_classifier()] takes. Give them on the same scale as the
#'   training cells, because the model applies its own transformation.
#' @param type What to return for each cell: its `"class"`, its probability of each class (`"prob"`), or its
#'   `"novelty"`.
#' @param threshold For `type = "class"`, a cell whose highest probability is under this gets `NA`.
#' @param max_novelty A cell whose novelty is above this gets `NA` for its class and its probabilities. The default
#'   is `object$novelty_limit`, which is 0.5 more than the 99.5th percentile of the training cells' novelty, with
#'   each cell judged by densities that were fitted without it. `Inf` turns this limit off.
#' @param samples The sample that each cell comes from, for the check of drift: a column name, or one value per
#'   cell. The default is the column that was named when fitting, or else a column called `sample` if there is one.
#' @param ... Not used.
#' @inheritParams scDist
#' @return A factor of classes, a cells × classes matrix of probabilities, or a vector of novelties, according to
#' `type`. A cell with a missing intensity gets `NA`.
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' model <- fit_classifier(cohort, labels = "cell_type")
#' table(predict(model, cohort, threshold = 0.99), useNA = "ifany")
#' head(predict(model, cohort, type = "prob"))
#'
#' # A model that never saw myeloid cells does not force them into its classes.
#' partial <- fit_classifier(cohort[cohort$cell_type != "myeloid", ], labels = "cell_type")
#' table(predict(partial, cohort), cohort$cell_type, useNA = "ifany")
#' @export
predict.cellshift_classifier <- function(
  object,
  newdata,
  type = c("class", "prob", "novelty"),
  threshold = 0,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  max_novelty = NULL,
  samples = NULL,
  ...
) {
  rlang::check_dots_empty()
  request <- list(
    type = check_choice(type, c("class", "prob", "novelty")),
    threshold = check_number(threshold, most = 1),
    limit = check_number(max_novelty %||% object$novelty_limit %||% Inf, -Inf, name = "max_novelty")
  )
  if (request$type == "novelty" || request$limit < Inf) {
    check_densities(object)
  }
  cells <- as_marker_set(newdata, assay, layer, list(samples, object$sample_column))
  check_same_scale(object, cells, model_panel(object, cells)$markers)
  found <- classify(object, cells, NULL, request, threads)
  is_out_of_range <- warn_of_range(object, found$ranges, share_of_markers = 0)
  samples <- samples %||% fitted_column(object, cells) %||% if (has_column(cells, "sample")) "sample"
  # If there are no samples to name, a warning of drift would only repeat the warning about the range.
  if (!is.null(object$usual) && !(is_out_of_range && is.null(samples))) {
    warn_of_drift(object, cells, samples, threads)
  }
  if (request$type != "novelty" && found$unknown > 0) {
    tell(
      "{found$unknown} cell{?s} {?is/are} unlike every class, and got NA.",
      i = "That is {fine_percent(found$unknown / ncol(cells))} of the cells.",
      i = "To label them all the same, set {.code max_novelty = Inf}."
    )
  }
  found$values
}

# Applies a classifier to the `kept` cells, or to all if that is NULL. `request` has the `type` of result, and may
# have a `threshold` on the probability and a `limit` on the novelty.
classify <- function(model, cells, kept, request, threads) {
  request <- utils::modifyList(list(threshold = 0, limit = Inf), request)
  if (request$type != "novelty" && request$limit == Inf) {
    model$densities <- NULL
  }
  columns <- if (request$type == "prob") model$classes
  values <- blank_values(cells, kept, columns, classes = if (request$type == "class") model$classes)
  called <- call_network(wrap__classify_cells, model, cells, kept, request, values, threads, "Classifying")
  list(values = called$values, ranges = called$ranges, unknown = sum(vapply(called$found, `[[`, 0, "unknown")))
}

#' @export
print.cellshift_classifier <- function(x, ...) {
  metrics <- x$metrics
  roles <- table(x$split)
  cat(sprintf("A classifier of cells into %d classes\n", length(x$classes)))
  print_fields(c(
    describe_fitted(x$preprocessing),
    Network = describe_network(x),
    Cells = toString(paste(roles, names(roles))[roles > 0]),
    "Held out" = describe_held_out(x),
    Unknown = describe_novelty_limit(x)
  ))
  if (!is.null(metrics)) {
    cat(sprintf("\nAccuracy %.3f, macro F1 %.3f, AUC %.3f\n\n", metrics$accuracy, metrics$macro_f1, metrics$auc))
    print(format(metrics$by_class, digits = 3), row.names = FALSE)
  }
  invisible(x)
}

describe_novelty_limit <- function(model) {
  if (!is.null(model$novelty_limit)) sprintf("a cell whose novelty is above %.1f", model$novelty_limit)
}

describe_held_out <- function(model) {
  samples <- model$held_out_samples
  if (is.null(model$metrics)) {
    "nothing, so there are no figures"
  } else if (!is.null(model$metrics$by_fold)) {
    sprintf("each of %d folds of %s in turn", nrow(model$metrics$by_fold), if (is.null(samples)) "cells" else "samples")
  } else if (is.null(samples)) {
    "cells. Give `samples` to see how it does on a new sample"
  } else {
    paste("whole samples:", toString(samples))
  }
}
