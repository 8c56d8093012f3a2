#' Label cells with a classifier
#'
#' Markers are matched by name, and transformed as they were for training.
#'
#' @details
#' A network gives every cell to some class, however strange the cell is. So each cell also gets a
#' novelty, which says how unlike the training cells of that class it is. A novelty of 3 means that they
#' are about a thousand times sparser around this cell than around a typical one. By default a cell that is
#' plainly none of the classes gets `NA`, and a message counts such cells.
#'
#' A warning names each sample whose markers have drifted. That is a sample in which the median of a
#' class lies outside the range that holds 90% of its training cells. There is also a warning when over
#' 2% of all cells lie far outside a marker's training range, or when every marker is far below it.
#'
#' @param object A result of [fit_classifier()].
#' @param newdata Cells in any form that [fit_classifier()] takes, on the scale that it was given.
#' @param type `"class"`, `"prob"` or `"novelty"`.
#' @param threshold A cell whose highest probability is under this is left unassigned, as `NA`.
#' @param max_novelty A cell whose novelty is above this gets `NA`. The default, `object$novelty_limit`,
#'   is 0.5 more than the 99.5th percentile of held-out training cells. `Inf` labels every cell.
#' @param samples A column name, or one value per cell, to check for drift by. The default is the column
#'   named when fitting, else the column `sample` if there is one.
#' @param ... Not used.
#' @inheritParams scDist
#' @return A factor, a matrix of cells × classes, or a novelty for each cell. A cell with a missing
#'   intensity gets `NA`.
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
  refuse_other_scale(object$preprocessing, cells, model_panel(object, cells)$markers)
  found <- classify(object, cells, NULL, request, threads)
  is_out_of_range <- warn_of_range(object, found$ranges, share_of_markers = 0)
  samples <- samples %||% fitted_column(object, cells) %||% if (has_column(cells, "sample")) "sample"
  # Without samples to name, a warning of drift would only repeat that of the range.
  if (!is.null(object$usual) && !(is_out_of_range && is.null(samples))) {
    warn_of_drift(object, cells, samples, threads)
  }
  if (request$type != "novelty" && found$unknown > 0) {
    tell(c(
      "{found$unknown} cell{?s} {?is/are} unlike every class, and got NA.",
      i = "That is {fine_percent(found$unknown / ncol(cells))} of the cells.",
      i = "To label them all the same, set {.code max_novelty = Inf}."
    ))
  }
  found$values
}

# `request` has a `type`, and may have a `threshold` of probability and a `limit` of novelty.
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
    describe_markers(x$preprocessing),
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
