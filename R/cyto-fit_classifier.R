#' Train a classifier of cells
#'
#' Fits a small neural network to labelled cells, and measures its accuracy on cells that it did not see.
#' [predict()][predict.cellshift_classifier] can then label any number of other cells.
#'
#' @details
#' Each marker is transformed by `asinh(x / cofactor)`, and then scaled so that the training cells run from 0 to 1.
#' The model remembers both steps, and applies them to new data.
#'
#' The labelled cells are split three ways. The network learns from the *training* cells, by minimising
#' cross-entropy with the Adam optimiser. After each epoch, which is one pass over the training cells, its loss is
#' measured on the *validation* cells, and the weights of the best epoch are kept. The *test* cells are used only to
#' measure accuracy.
#'
#' By default, training stops when the validation loss has not fallen for `patience` epochs, or after 300,000 steps.
#' An epoch of a small data set has so few steps that the loss may pause by chance, so the patience is then
#' stretched as if each epoch had 100 steps. The published protocol is `epochs = 20`, which stops far too early on a
#' few thousand cells.
#'
#' The model also records what the cells of each class look like, so that it can later notice a cell that belongs to
#' none of them. Give `samples` if you can. The limit for such cells is then set by leaving out whole samples, so it
#' allows for differences between samples.
#'
#' @section A network of your own:
#' To train a PyTorch network in place of the built-in one, save it with `torch.jit.script(network).save(path)`, and
#' give that file as `module`. This needs cellshift to be installed with libtorch:
#' `CELLSHIFT_LIBTORCH=/path/to/libtorch R CMD INSTALL cellshift`.
#'
#' The module receives a float32 tensor of cells × markers, already transformed and scaled. A classifier must return
#' a logit for each class, in the order of the labels' levels. An autoencoder must return a value for each marker.
#' Training starts from the weights in the file, and everything else works as it does for the built-in network.
#'
#' A module is a program, and it can do anything on your computer that you can. Use only one that you trust.
#'
#' @param x Untransformed intensities: a matrix or data frame of cells × markers, a SingleCellExperiment, a Seurat
#'   object, or a `cell_set` such as [read_fcs()] returns.
#' @param labels The class of each cell: a column name, one label per cell, or a result of [name_clusters()]. Cells
#'   whose label is `NA` are left out. With named clusters and no `markers`, the classifier uses the markers that
#'   were clustered, and any cofactors that you gave for the clustering.
#' @param markers The markers to use, as names, positions, or a class of the panel such as `"type"`. The default is
#'   the panel's markers. Without a panel, it is every numeric column except the labels, the samples, and columns
#'   that are not stains, such as time, event length, and the numbers of events, files and rows.
#' @param samples The sample that each cell comes from: a column name, or one value per cell. If it is given, whole
#'   samples are held out for testing, so the accuracy is that on a new patient.
#' @param cofactor The cofactor of `asinh(x / cofactor)`: one number, one for each marker, `NULL` for no
#'   transformation, or `"auto"`. `"auto"` uses 5 for mass cytometry, chooses a cofactor for each marker of
#'   fluorescence data, and leaves values that were already transformed as they are.
#' @param epochs The greatest number of passes over the training cells. With `NULL`, the length of training is
#'   chosen as described under Details.
#' @param patience The number of epochs without improvement after which training stops. `Inf` never stops early.
#' @param hidden The number of neurons in each hidden layer.
#' @param activation The activation function of the hidden layers: `"relu"`, `"tanh"` or `"sigmoid"`.
#' @param class_weights By default every cell counts equally in training. `"balanced"` makes every class count
#'   equally, however rare it is. You can also give a positive weight for each class, named by class.
#' @param folds The number of folds, if you want cross-validation in place of one test set. The accuracy is then
#'   measured on every cell's held-out prediction, and the model that is returned is fitted to all the cells.
#' @param test The share of the cells, or of the samples, that is held out to measure accuracy. You can also give
#'   `TRUE` or `FALSE` for each cell, where `TRUE` holds it out.
#' @param validation The share of the remaining cells or samples that is used to decide when to stop.
#' @param batch_size,learning_rate The number of cells in each step of the optimiser, and the optimiser's learning
#'   rate.
#' @param dropout The share of the hidden neurons that is switched off at random in each step.
#' @param weight_decay The L2 penalty on the weights. It is added to the gradient, as in PyTorch's Adam.
#' @param module The path of a TorchScript file to train in place of the built-in network. The arguments that
#'   describe the built-in network, such as `hidden` and `dropout`, cannot then be given.
#' @param device Where a `module` runs: `"cpu"`, `"cuda"`, `"cuda:1"` and so on, or `"mps"`. Only the CPU has been
#'   tested. Prediction uses the same device if it is available, and otherwise the CPU.
#' @inheritParams scDist
#' @return A `cellshift_classifier`, which is a plain list. Its fields include:
#' * `metrics`: how well the held-out cells were labelled. It has the `accuracy`, the `macro_f1`, the mean `auc` of
#'   the classes, the `confusion` matrix and the `roc` curves. `by_class` has each class's precision, recall, F1 and
#'   AUC against the other classes. After cross-validation, `by_fold` has the figures of each fold.
#' * `history`: the training and validation loss at each epoch.
#' * `novelty_limit`: the novelty above which [predict()][predict.cellshift_classifier] gives a cell no class.
#' * `split`: whether each cell was used for training, validation or testing, or `NA` if it was left out.
#' @seealso [save_model()], [plot_loss()], [plot_markers()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 3, tumours = 3, cells = 300)
#' model <- fit_classifier(cohort, labels = "cell_type", samples = "sample")
#' model
#' table(predict(model, cohort), cohort$cell_type)
#' @export
fit_classifier <- function(
  x,
  labels,
  markers = NULL,
  samples = NULL,
  cofactor = "auto",
  epochs = NULL,
  patience = 10,
  hidden = 20,
  activation = "relu",
  class_weights = NULL,
  folds = NULL,
  test = 0.1,
  validation = 0.1,
  batch_size = 256,
  learning_rate = 1e-3,
  dropout = 0,
  weight_decay = 0,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  module = NULL,
  device = "cpu"
) {
  training <- training_settings(epochs, patience, batch_size, learning_rate, dropout, weight_decay)
  module <- read_module(module, device, changed_shapes(fit_classifier, environment()))
  activation <- check_choice(activation, activations)
  check_number(validation, most = 0.5)
  folds <- if (!is.null(folds)) check_count(folds, least = 2)
  if (!is.null(folds) && !identical(test, formals(fit_classifier)$test)) {
    fail("Give {.arg folds} or {.arg test}, not both: cross-validation holds every cell out in turn.")
  }

  with_notices({
    roles <- list(labels, samples)
    cells <- as_marker_set(x, assay, layer, roles)
    inherited <- inherit_markers(labels, markers, cofactor)
    sample_column <- if (rlang::is_string(samples)) samples
    labels <- cell_labels(cells, labels, "labels")
    samples <- if (!is.null(samples)) cell_labels(cells, samples, "samples")
    markers <- choose_markers(cells, inherited$markers, roles)
    kept <- without_gaps(cells, labelled_cells(labels, samples), markers$positions, threads)
    if (length(kept) < ncol(cells)) {
      labels <- as_labels(labels[kept])
      samples <- if (!is.null(samples)) as_labels(samples[kept])
    }
    check_classes(labels, max(3, if (is.null(samples)) folds))
    preprocessing <- fitted_preprocessing(cells, kept, markers, inherited$cofactor)
    training$loss <- "cross_entropy"
    if (is.null(module)) {
      layers <- c(rep(activation, length(hidden)), "linear")
      training$architecture <- new_architecture(length(markers$names), hidden, nlevels(labels), layers)
    } else {
      training <- c(training, module_training(module, markers$names, levels(labels)))
    }

    fit_without <- function(held) {
      rest <- all_but(length(kept), held)
      validating <- validation_cells(labels[rest], samples[rest], validation)
      task <- new_task(all_but(length(rest), validating), validating, training)
      weights <- weigh_classes(class_weights, labels[rest][task$training])
      job <- c(training, list(tasks = list(task), labels = labels[rest], class_weights = weights))
      model <- c(train_model(cells, kept[rest], preprocessing, job, threads), list(classes = levels(labels)))
      role <- replace(rep(NA_integer_, ncol(cells)), kept[rest], replace(rep(1L, length(rest)), validating, 2L))
      model$split <- coded_factor(replace(role, kept[held], 3L), c("training", "validation", "test"))
      model
    }
    probabilities <- function(model, held) classify(model, cells, kept[held], list(type = "prob"), threads)$values

    if (is.null(folds)) {
      held <- chosen_test_cells(test, cells, kept, labels) %||% sort(test_cells(labels, samples, test))
      model <- fit_without(held)
      model$metrics <- if (length(held) > 0) evaluate_classes(labels[held], probabilities(model, held))
    } else {
      by_fold <- split(seq_along(kept), assign_folds(labels, samples, folds))
      held <- unlist(by_fold, use.names = FALSE)
      predictions <- lapply(by_fold, function(held) probabilities(fit_without(held), held))
      model <- fit_without(integer())
      model$metrics <- cross_validated(labels, by_fold, predictions)
    }
    seen <- all_but(length(kept), if (is.null(folds)) held)
    model <- c(model, describe_known_cells(model, cells, kept[seen], labels[seen], samples[seen], threads))
    model$sample_column <- sample_column
    model$held_out_samples <- if (!is.null(samples) && is.numeric(test)) levels(as_labels(samples[held]))
    model$settings$weighted <- !is.null(class_weights)
    structure(model, class = c("cellshift_classifier", "cellshift_model"))
  })
}

all_but <- function(count, positions) {
  if (length(positions) > 0) seq_len(count)[-positions] else seq_len(count)
}

labelled_cells <- function(labels, samples) {
  if (nlevels(labels) == 0) {
    fail("No cell has a label.")
  }
  unplaced <- if (anyNA(samples)) !is.na(labels) & is.na(samples) else FALSE
  if (any(unplaced)) {
    tell("Left out {sum(unplaced)} labelled cell{?s} with no sample.")
  }
  which(!is.na(labels) & !unplaced)
}

check_classes <- function(labels, fewest) {
  if (nlevels(labels) < 2) {
    fail("A classifier needs two classes or more, but the only label is {.val {levels(labels)}}.")
  }
  rare <- levels(labels)[tabulate(labels, nlevels(labels)) < fewest]
  if (length(rare) > 0) {
    fail(
      "{length(rare)} class{?es} ha{?s/ve} too few cells to split for training and testing: {.val {rare}}.",
      i = "Each needs at least {fewest}. Label more cells, merge classes, or set these labels to NA.",
      class = "cellshift_rare_class"
    )
  }
}

# The positions of the cells that the user marked for testing. NULL if `test` is a share, which is drawn at random.
chosen_test_cells <- function(test, cells, kept, labels) {
  if (!is.logical(test)) {
    check_number(test, most = 0.9)
    return(NULL)
  }
  held <- which(per_cell(cells, test, "test")[kept])
  check_classes(labels[all_but(length(kept), held)], 2)
  held
}

weigh_classes <- function(class_weights, labels) {
  classes <- levels(labels)
  if (is.null(class_weights)) {
    return(rep(1, length(classes)))
  }
  if (identical(class_weights, "balanced")) {
    return(length(labels) / (length(classes) * tabulate(labels, length(classes))))
  }
  weights <- positive_weights(class_weights, classes) %||%
    fail("{.arg class_weights} must be \"balanced\", or a positive number for each of {.val {classes}}.")
  weights / max(weights)
}

# One weight for each of `names`, matched by name or else by position. NULL unless all are positive numbers.
positive_weights <- function(weights, names) {
  weights <- if (is.null(names(weights))) weights else weights[names]
  if (is.numeric(weights) && length(weights) == length(names) && all(is.finite(weights) & weights > 0)) {
    as.double(weights)
  }
}

cross_validated <- function(labels, by_fold, predictions) {
  each <- Map(function(held, found) evaluate_classes(labels[held], found), by_fold, predictions)
  summary <- sapply(c("accuracy", "macro_f1", "auc"), function(name) unname(sapply(each, `[[`, name)), simplify = FALSE)
  pooled <- evaluate_classes(labels[unlist(by_fold)], do.call(rbind, predictions))
  c(pooled, list(by_fold = data.frame(fold = seq_along(each), summary)))
}
