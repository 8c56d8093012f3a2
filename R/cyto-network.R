# What the classifier and the autoencoder share: settings, training and the reading of new data.

# With `epochs = NULL`, training at a constant learning rate stops after about this many steps.
most_steps <- 300000

# An annealed network, whose learning rate rises and then falls to zero, trains for about this many steps.
annealing_steps <- 15000

activations <- c("relu", "tanh", "sigmoid")

training_settings <- function(epochs, patience, batch_size, learning_rate, dropout, weight_decay) {
  list(
    epochs = if (!is.null(epochs)) check_count(epochs, least = 1),
    patience = if (identical(patience, Inf)) Inf else check_count(patience, least = 1),
    batch_size = check_count(batch_size, least = 1),
    learning_rate = check_number(learning_rate, least = 1e-12, most = 1e12),
    dropout = check_number(dropout, most = 0.95),
    weight_decay = check_number(weight_decay, most = 1e6)
  )
}

new_architecture <- function(inputs, hidden, outputs, activations) {
  if (length(hidden) > 0 && !(rlang::is_integerish(hidden, finite = TRUE) && all(hidden >= 1))) {
    fail("{.arg hidden} must be the number of units in each hidden layer, not {describe(hidden)}.")
  }
  widths <- c(inputs, hidden, outputs)
  weights <- sum(as.double(widths[-1]) * widths[-length(widths)])
  if (weights > 1e7) {
    fail("The network would have {format(weights, big.mark = ',')} weights, and the limit is ten million.")
  }
  list(widths = as.integer(widths), activations = activations)
}

# A task describes the training of one network. `training` and `validation` are positions among the
# cells that the model is fitted to.
new_task <- function(training, validation, settings) {
  steps <- ceiling(length(training) / settings$batch_size)
  task <- list(training = training, validation = validation, seed = new_seeds())
  if (isTRUE(settings$anneals)) {
    epochs <- as.integer(min(ceiling(annealing_steps / steps), 1000))
    return(c(task, list(epochs = epochs, patience = epochs)))
  }
  # An epoch of a small set has too few steps to tell a pause in the loss from its end, so the patience is stretched.
  stretch <- if (is.null(settings$epochs)) ceiling(100 / steps) else 1
  if (is.null(settings$epochs) && length(validation) == 0) {
    fail("With no validation cells there is nothing to stop training, so give {.arg epochs}.")
  }
  epochs <- settings$epochs %||% ceiling(most_steps / steps)
  c(task, list(epochs = as.integer(epochs), patience = as.integer(min(settings$patience * stretch, epochs))))
}

# Trains one network for each task. The markers are scaled by their range in the `kept` cells.
train_model <- function(cells, kept, preprocessing, training, threads) {
  panel <- describe_panel(cells, kept, match(preprocessing$markers, marker_names(cells)), preprocessing$cofactor)
  training$batch_size <- min(training$batch_size, length(kept))
  if (!is.null(training$archive)) {
    training$scratch <- enc2utf8(tempfile("modules", tempdir(check = TRUE)))
    dir.create(training$scratch)
    on.exit(unlink(training$scratch, recursive = TRUE), add = TRUE)
  }
  # Each network holds a batch's outputs at every layer, and their gradients.
  require_room(length(training$tasks), 1.5 * training$batch_size, sum(training$architecture$widths))
  trained <- call_on_cells(wrap__train_networks, cells, panel, training, threads = threads, task = "Training")
  history_of <- function(fit, network) {
    epoch <- seq_along(fit$training)
    validation <- nan_as_na(fit$validation)
    data.frame(network, epoch, training = fit$training, validation, best = epoch == fit$best_epoch)
  }
  settings <- training[c("loss", "epochs", "patience", "batch_size", "learning_rate", "dropout", "weight_decay")]
  list(
    preprocessing = c(preprocessing, trained[c("low", "high")]),
    architecture = training$architecture,
    networks = lapply(trained$fits, `[[`, "network"),
    history = do.call(rbind, Map(history_of, trained$fits, seq_along(trained$fits))),
    version = own_version(),
    settings = c(settings, annealed = isTRUE(training$anneals))
  )
}

# Finds the model's markers in new cells by name, and describes them for Rust as describe_panel() does.
model_panel <- function(model, cells, kept = NULL) {
  if (has_module(model)) {
    check_torch()
  }
  preprocessing <- model$preprocessing
  if (!is.null(preprocessing$columns) && preprocessing$columns != nrow(cells)) {
    if (preprocessing$columns == ncol(cells)) {
      refuse_transposed(cells)
    }
    fail("The model was fitted to {preprocessing$columns} unnamed markers, but the data have {nrow(cells)}.")
  }
  describe_panel(cells, kept, find_markers(cells, preprocessing$markers), preprocessing$cofactor)
}

# The column of samples that the model was fitted with, if the cells have it too.
fitted_column <- function(model, cells) {
  if (has_column(cells, model$sample_column)) model$sample_column
}

# Allocates the result that Rust fills in for the `kept` cells. It is a matrix if `columns` are given, a factor if
# `classes` are given, and otherwise a numeric vector.
blank_values <- function(cells, kept, columns = NULL, classes = NULL) {
  count <- if (is.null(kept)) ncol(cells) else length(kept)
  names <- if (is.null(kept)) colnames(cells)
  if (!is.null(columns)) {
    require_room(count, length(columns))
    return(matrix(0, count, length(columns), dimnames = list(names, columns)))
  }
  values <- if (is.null(classes)) numeric(count) else integer(count)
  attributes(values) <- list(names = names, levels = classes, class = if (!is.null(classes)) "factor")
  values
}

# Applies a model to the `kept` cells. Returns the result of call_by_range(), with the `ranges` of the markers in
# all those cells added.
call_network <- function(routine, model, cells, kept, request, values, threads, task) {
  # A worker gets only the fields of the model that Rust needs, and only its own rows of the request's per-cell vectors.
  parts <- model[intersect(c("preprocessing", "architecture", "networks", "densities", "centres"), names(model))]
  arguments <- function(rows) {
    by_cell <- if (!is.null(rows)) intersect(c("allowed", "left_out", "groups"), names(request))
    list(parts, replace(request, by_cell, lapply(request[by_cell], `[`, rows)))
  }
  called <- call_by_range(routine, cells, model_panel(model, cells, kept), arguments, values, threads, task)
  joined <- function(name, join) Reduce(join, lapply(called$found, function(own) own$ranges[[name]]))
  c(called, list(ranges = Map(joined, c("cells", "outside", "highest"), list(`+`, `+`, pmax))))
}

# Warns if new cells lie far outside the training range, or far below it, and returns whether it warned.
# Transforming twice shrinks every marker, and skipping the transformation inflates most of them. The first warning
# needs more than `share_of_markers` of the markers to be outside. That is zero for a classifier. It is high for an
# autoencoder, because a few markers out of range are just what it is meant to find.
warn_of_range <- function(model, ranges, share_of_markers) {
  trained <- model$preprocessing
  outside <- ranges$outside > 0.02 * ranges$cells & ranges$outside >= min(5, ranges$cells)
  highest <- trained$low + ranges$highest * (trained$high - trained$low)
  problem <- if (mean(outside) > share_of_markers) {
    c(
      "The new data lie far outside the training range in {.val {trained$markers[outside]}}.",
      i = "That is how a batch effect or another transformation looks, and the results may be wrong."
    )
  } else if (ranges$cells >= 20 && max(highest) < 0.3 * max(trained$high, 0)) {
    c(
      "The new data lie far below the training range in every marker.",
      i = "The model applies its own transformation, so give it values like those that it was fitted to."
    )
  }
  if (!is.null(problem)) {
    caution(problem, class = "cellshift_out_of_range")
  }
  !is.null(problem)
}

describe_network <- function(model) {
  count <- length(model$networks)
  network <- if (has_module(model)) describe_module(model$architecture) else describe_layers(model$architecture)
  epochs <- paste(if (count > 1) "epochs" else "epoch", toString(model$history$epoch[model$history$best]))
  paste0(if (count > 1) paste(count, "of "), network, ", with the weights of ", epochs)
}

describe_layers <- function(architecture) {
  layers <- paste0(architecture$widths[-1], " (", architecture$activations, ")")
  paste(c(architecture$widths[1], layers), collapse = " - ")
}

check_model <- function(model, class = "cellshift_model", maker = c("fit_classifier", "fit_abnormality")) {
  check_result(model, class, maker)
}
