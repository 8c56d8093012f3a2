#' Learn what healthy samples look like
#'
#' Fits a model to a reference of healthy cells, so that [abnormality_scores()] can say how far any sample lies from
#' that reference.
#'
#' @details
#' The model has two parts. The first is a set of autoencoders. An autoencoder is a neural network that squeezes a
#' cell's markers through a narrow layer, called the bottleneck, and learns to reconstruct them from it. It learns
#' only from reference cells, so it reconstructs other kinds of cell badly. A cell's score is the mean squared error
#' of its reconstruction.
#'
#' The second part divides the reference cells into up to 32 regions by k-means. It records the shape of each
#' region, and how many cells each reference sample has there. The shift, the novelty and the p-value of
#' [abnormality_scores()] come from this part.
#'
#' Markers are transformed and scaled as in [fit_classifier()]. When there are several networks, each is trained
#' without some of the reference samples, and a reference sample is scored only by networks that did not see it. Its
#' score can therefore be compared with a patient's. If there is only one reference sample, or `samples` is not
#' given, each network leaves out a share of the cells instead. Without `samples`, the model cannot recognise the
#' reference cells when it is given them again, so they then look a little more normal than new healthy cells.
#'
#' By default, each network trains for about 15,000 steps, during which the learning rate rises to 0.03 and then
#' falls to zero. If you give `epochs`, `patience`, `learning_rate` or `module`, the networks are trained as a
#' classifier is, at a constant rate. That rate is 0.001 unless you give another.
#'
#' For the network of scQUEST, set `networks = 1, bottleneck = "relu"`. That is not the default because a ReLU in
#' the bottleneck often gets stuck at zero during training, and the scores then depend on the seed.
#'
#' @inheritSection fit_classifier A network of your own
#' @param reference Which cells are healthy: `TRUE` or `FALSE` for each cell, the name of a logical column, or the
#'   names of the healthy samples. The default is every cell.
#' @param samples The sample that each cell comes from: a column name, or one value per cell. The p-values assume
#'   that the reference samples are independent, so name the donors here if some of them gave several samples.
#' @param networks The number of autoencoders whose scores are averaged, from 1 to 30.
#' @param hidden The number of neurons in each hidden layer. The narrowest layer is the bottleneck, and must have
#'   fewer neurons than there are markers.
#' @param bottleneck The activation function of the bottleneck: `"linear"`, or any that `activation` takes.
#' @param loss The error that training minimises: `"squared"` or `"absolute"`. Scores always use the squared error.
#' @param patience The number of epochs without improvement after which training at a constant rate stops. It is 10
#'   unless you give another, and `Inf` never stops early.
#' @param validation The share of each network's cells that is kept out of training, to choose the best epoch and to
#'   decide when to stop.
#' @inheritParams fit_classifier
#' @return A `cellshift_abnormality`, which is a plain list. Among its fields, `history` has the losses at each
#' epoch, and `typical` and `threshold` are the median and the 99th percentile of the reference cells' scores.
#' @seealso [save_model()], [plot_reconstruction()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 3, tumours = 3, cells = 300)
#' model <- fit_abnormality(cohort, reference = cohort$group == "healthy", samples = "sample")
#' abnormality_scores(model, cohort, by = "sample")
#' @export
fit_abnormality <- function(
  x,
  reference = NULL,
  markers = NULL,
  samples = NULL,
  cofactor = "auto",
  networks = 5,
  hidden = c(10, 2, 10),
  activation = "relu",
  bottleneck = "linear",
  loss = c("squared", "absolute"),
  epochs = NULL,
  patience = NULL,
  validation = 0.1,
  batch_size = 256,
  learning_rate = NULL,
  dropout = 0,
  weight_decay = 0,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  module = NULL,
  device = "cpu"
) {
  anneals <- is.null(epochs) && is.null(learning_rate) && is.null(module) && is.null(patience)
  learning_rate <- learning_rate %||% if (anneals) 0.03 else 1e-3
  training <- training_settings(epochs, patience %||% 10, batch_size, learning_rate, dropout, weight_decay)
  training$anneals <- anneals
  module <- read_module(module, device, changed_shapes(fit_abnormality, environment()))
  training$loss <- check_choice(loss, c("squared", "absolute"))
  networks <- as.integer(check_number(check_count(networks), 1, 30, "networks"))
  check_number(validation, most = 0.5)

  with_notices({
    roles <- list(samples, reference)
    cells <- as_marker_set(x, assay, layer, roles)
    sample_column <- if (rlang::is_string(samples)) samples
    samples <- if (!is.null(samples)) cell_labels(cells, samples, "samples")
    markers <- choose_markers(cells, markers, roles)
    if (is.null(module)) {
      training$architecture <- autoencoder_architecture(length(markers$names), hidden, activation, bottleneck)
    } else {
      training <- c(training, module_training(module, markers$names))
    }

    kept <- without_gaps(cells, reference_cells(cells, reference, samples), markers$positions, threads)
    if (length(kept) < 20) {
      fail("The reference has {length(kept)} cell{?s}, and needs at least 20.")
    }
    samples <- samples[kept]
    left_out <- leave_out(samples, networks)
    allowed <- unseen_by(left_out, networks, cells, kept, samples, markers$positions, threads, is_reference = TRUE)
    training$tasks <- lapply(seq_len(networks), function(network) {
      own <- if (networks == 1) seq_along(kept) else which(bitwAnd(allowed, fold_bit(network)) == 0)
      validating <- if (validation > 0) sample.int(length(own), ceiling(validation * length(own)))
      new_task(own[all_but(length(own), validating)], own[validating], training)
    })
    model <- c(
      train_model(cells, kept, fitted_preprocessing(cells, kept, markers, cofactor), training, threads),
      list(sample_column = sample_column, left_out = left_out, n_reference = length(kept))
    )
    model <- with_census(model, cells, kept, samples, allowed, threads)
    structure(model, class = c("cellshift_abnormality", "cellshift_model"))
  })
}

autoencoder_architecture <- function(width, hidden, activation, bottleneck) {
  layers <- c(rep(check_choice(activation, activations), length(hidden)), "sigmoid")
  architecture <- new_architecture(width, hidden, width, layers)
  architecture$activations[which.min(hidden)] <- check_choice(bottleneck, c("linear", activations))
  if (min(hidden, Inf) >= width) {
    fail(
      "The narrowest of {.arg hidden} must have fewer units than the {width} marker{?s}.",
      i = "Otherwise the network can copy any cell, healthy or not."
    )
  }
  architecture
}

reference_cells <- function(cells, reference, samples) {
  is_column <- rlang::is_string(reference) && !reference %in% levels(samples) && has_column(cells, reference)
  if (is.null(reference)) {
    is_reference <- rep(TRUE, ncol(cells))
  } else if (is.logical(reference) || is_column) {
    is_reference <- per_cell(cells, reference, "reference")
    if (!is.logical(is_reference)) {
      fail("The column {.val {reference}} must be TRUE for reference cells and FALSE for the others.")
    }
  } else {
    if (length(reference) == ncol(cells)) {
      fail("With one value for each cell, {.arg reference} must be TRUE or FALSE.")
    }
    unknown <- setdiff(as.character(reference), levels(samples))
    if (is.null(samples)) {
      fail("{.arg reference} names samples, so {.arg samples} must say which sample each cell is from.")
    }
    if (length(unknown) > 0) {
      fail("No sample is called {.val {unknown}}.", i = "The samples are {.val {levels(samples)}}.")
    }
    is_reference <- samples %in% as.character(reference)
  }
  kept <- which(if (is.null(samples)) is_reference else is_reference & !is.na(samples))
  if (length(kept) == 0) {
    fail("{.arg reference} selects no cell.")
  }
  kept
}

#' @export
print.cellshift_abnormality <- function(x, ...) {
  samples <- names(x$left_out)
  cat("A model of abnormality\n")
  print_fields(c(
    describe_fitted(x$preprocessing),
    Networks = describe_network(x),
    Reference = paste(x$n_reference, "cells", if (length(samples) > 0) paste("of", toString(samples))),
    Regions = if (!is.null(x$reference)) ncol(x$reference$regions),
    Scores = sprintf("the reference's median is %.3g", x$typical),
    Outlying = describe_outlying(x)
  ))
  invisible(x)
}

describe_outlying <- function(model) {
  if (is.null(model$reference)) {
    sprintf("a cell whose score is above %.3g", model$threshold)
  } else {
    sprintf("a cell whose novelty is above %.1f", model$reference$levels[1])
  }
}
