#' Label cells with a classifier
#'
#' Markers are matched by name, and transformed as they were for training. There is a warning when
#' over 2% of the cells lie more than a tenth of a marker's training range outside it, or when every
#' marker is far below that range. A batch effect and a second transformation look like that.
#'
#' @param object A result of [fit_classifier()].
#' @param newdata Cells in any form that [fit_classifier()] takes, on the scale that it was given.
#' @param type `"class"` or `"prob"`.
#' @param threshold A cell whose highest probability is under this is left unassigned, as `NA`.
#' @param ... Not used.
#' @inheritParams scDist
#' @return A factor, or a matrix of cells × classes. A cell with a missing intensity gets `NA`.
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' model <- fit_classifier(cohort, labels = "cell_type")
#' table(predict(model, cohort, threshold = 0.99), useNA = "ifany")
#' head(predict(model, cohort, type = "prob"))
#' @export
predict.cellshift_classifier <- function(
  object,
  newdata,
  type = c("class", "prob"),
  threshold = 0,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  ...
) {
  rlang::check_dots_empty()
  type <- check_choice(type, c("class", "prob"))
  cells <- as_marker_set(newdata, assay, layer)
  refuse_other_scale(object$preprocessing, cells, model_panel(object, cells)$markers)
  found <- classify(object, cells, NULL, type, check_number(threshold, most = 1), threads)
  warn_of_range(object, found$ranges, share_of_markers = 0)
  found$values
}

classify <- function(model, cells, kept, type, threshold, threads) {
  panel <- model_panel(model, cells, kept)
  count <- if (is.null(kept)) ncol(cells) else length(kept)
  names <- if (is.null(kept)) colnames(cells)
  if (type == "prob") {
    require_room(count, length(model$classes))
    values <- matrix(0, count, length(model$classes), dimnames = list(names, model$classes))
  } else {
    values <- integer(count)
    attributes(values) <- list(names = names, levels = model$classes, class = "factor")
  }
  arguments <- function(rows) list(model[network_fields], threshold)
  called <- call_by_range(wrap__classify_cells, cells, panel, arguments, values, threads, "Classifying")
  list(values = called$values, ranges = merge_ranges(called$found))
}

# What Rust needs of a model, and so all that is sent to a worker.
network_fields <- c("preprocessing", "architecture", "networks")

merge_ranges <- function(found) {
  each <- function(name) lapply(found, function(own) own$ranges[[name]])
  list(
    cells = Reduce(`+`, each("cells")),
    outside = Reduce(`+`, each("outside")),
    highest = Reduce(pmax, each("highest"))
  )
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
    "Held out" = describe_held_out(x)
  ))
  if (!is.null(metrics)) {
    cat(sprintf("\nAccuracy %.3f, macro F1 %.3f, AUC %.3f\n\n", metrics$accuracy, metrics$macro_f1, metrics$auc))
    print(format(metrics$by_class, digits = 3), row.names = FALSE)
  }
  invisible(x)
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
