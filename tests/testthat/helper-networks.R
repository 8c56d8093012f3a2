# Ten more epochs in batches of 104, in the given order and from the model's weights, here and in
# PyTorch. `skipped` are cells that PyTorch is not given.
train_beside_pytorch <- function(model, x, labels, loss, weight_decay, class_weights = NULL, skipped = NULL) {
  task <- list(
    training = seq_len(nrow(x)),
    validation = integer(),
    epochs = 10L,
    patience = 10L,
    seed = 1L,
    start = model$networks[[1]]
  )
  training <- c(
    training_settings(10, 10, 104, 1e-3, 0, weight_decay),
    list(
      loss = loss,
      architecture = model$architecture,
      archive = if (has_module(model)) task$start,
      tasks = list(task),
      labels = if (!is.null(class_weights)) labels,
      class_weights = class_weights
    )
  )
  ours <- train_model(as_marker_set(x, NULL, NULL), task$training, model$preprocessing, training, NULL)
  given <- all_but(nrow(x), skipped)
  theirs <- python_peer(
    "networks.train",
    list(x = x[given, ], labels = as.integer(labels)[given]),
    model = model,
    loss = loss,
    class_weights = class_weights,
    weight_decay = weight_decay,
    epochs = 10,
    batch_size = 104,
    shuffle = FALSE,
    threads = 1
  )
  list(ours = replace(model, "networks", ours["networks"]), theirs = theirs)
}

# The files of modules of tools/peers/torchscript.py, which last as long as the caller.
local_modules <- function(kind, inputs, outputs, env = parent.frame()) {
  modules <- data.frame(kind, inputs, outputs)
  folder <- withr::local_tempdir(.local_envir = env)
  modules$path <- file.path(folder, paste0(make.unique(modules$kind), ".pt"))
  python_peer("torchscript.write", list(), modules = modules)
  stats::setNames(as.list(modules$path), make.unique(modules$kind))
}

# A model's input, in plain R.
scaled_markers <- function(model, x, floor = -Inf) {
  with(model$preprocessing, t((pmax(asinh(t(x[, markers, drop = FALSE]) / cofactor), floor) - low) / (high - low)))
}

# The novelty of docs/cytometry.md, up to a constant, from the cells that `is_training`.
novelty_by_hand <- function(x, component, is_training, by_share = FALSE, band = ncol(x)) {
  members <- lapply(split(seq_len(nrow(x)), component), function(own) x[own[is_training[own]], , drop = FALSE])
  bands <- (seq_len(ncol(x)) - 1) %/% band
  scatter <- lapply(members, function(own) crossprod(scale(own, scale = FALSE)) * outer(bands, bands, "=="))
  sizes <- vapply(members, nrow, 0)
  weights <- pmin(1, 10 * band / sizes)
  pooled <- Reduce(`+`, Map(`*`, scatter, weights)) / sum(weights * sizes)
  diag(pooled) <- 1.02 * diag(pooled) + 1e-6
  of_component <- function(cells, own, scatter) {
    covariance <- (scatter + 10 * band * pooled) / (nrow(own) + 10 * band)
    squared <- stats::mahalanobis(x[cells, , drop = FALSE], colMeans(own), covariance)
    spread <- c(determinant(covariance)$modulus) / 2 - by_share * log(nrow(own) / sum(is_training))
    ((20 + ncol(x)) / 2 * log1p(squared / 20) + spread) / log(10)
  }
  unsplit(Map(of_component, split(seq_len(nrow(x)), component), members, scatter), component)
}
