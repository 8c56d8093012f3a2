# Whole calls of the cytometry functions, beside PyTorch and faiss, with the same threads for both.
# PEER=0 leaves the peers out.

source("bench/common.R")

peer_seconds <- function(job, ...) {
  if (times_peers) python_peer(paste0("networks.", job), ...)$seconds else NA
}

# A row for one thread and one for all.
beside <- function(job, ours, peer, times = 3, threads = unique(c(1, cores))) {
  extra_mb <- extra_memory(function() ours(cores))
  cellshift <- sapply(threads, function(threads) seconds(function() ours(threads), times))
  peer <- sapply(threads, peer)
  data.frame(job, threads, peer, cellshift, times = peer / cellshift, extra_mb)
}

neighbours <- function(job, x, sample, cofactor = 5, ...) {
  transformed <- if (is.null(cofactor)) x else asinh(x / cofactor)
  beside(
    job,
    function(threads) individuality(x, sample, cofactor = cofactor, cells_per_sample = Inf, threads = threads),
    function(threads) peer_seconds("search", list(x = transformed), k = 100, threads = threads),
    ...
  )
}

timings <- function(found, title, caption, peer) {
  found <- found[found$threads == cores, ]
  table <- with(found, headed(Job = job, Peer = peer, cellshift, "Times faster" = times, "Extra MB" = round(extra_mb)))
  if (times_peers) for_validation(table, "Speed", title, caption, peer) else table
}

run_cases(list(
  training = function() {
    data <- like_marrow(687000, 36, 100)
    # The peer takes as many cells through each epoch as we do, and is timed on its loop alone.
    peer <- function(fit, cells, loss) {
      function(threads) {
        peer_seconds(
          "train",
          list(x = data$x[seq_len(cells), ], labels = as.integer(data$labels)[seq_len(cells)]),
          model = fit(cores, 1),
          loss = loss,
          class_weights = c(1, 1),
          weight_decay = 0,
          epochs = 20,
          batch_size = 256,
          shuffle = TRUE,
          threads = threads
        )
      }
    }
    classifier <- function(threads, epochs = 20) {
      fit_classifier(data$x, data$labels, epochs = epochs, patience = Inf, threads = threads)
    }
    autoencoder <- function(threads, epochs = 20) {
      fit_abnormality(data$x, networks = 1, epochs = epochs, patience = Inf, threads = threads)
    }
    found <- rbind(
      beside("classifier", classifier, peer(classifier, 0.81 * 687000, "cross_entropy")),
      beside("autoencoder", autoencoder, peer(autoencoder, 0.9 * 687000, "squared"))
    )
    caption <- "Seconds for 20 epochs on 687,000 simulated cells of 36 markers. PyTorch is timed on its loop alone."
    timings(found, "Training", caption, "torch")
  },
  # Whole fits under the defaults, and the error on cells that they did not see.
  reference = function() {
    data <- like_marrow(550000, 36, 22)
    is_reference <- data$sample <= 20
    x <- data$x[is_reference, ]
    fit <- function(threads) {
      time <- system.time(model <- fit_abnormality(x, samples = data$sample[is_reference], threads = threads))
      error <- mean(predict(model, data$x[!is_reference, ], samples = data$sample[!is_reference]))
      data.frame(threads, seconds = time[["elapsed"]], cpu = sum(time[1:2]), held_out_error = error)
    }
    by_row(unique(c(1, cores)), fit)
  },
  prediction = function() {
    data <- like_marrow(670000, 36, 100)
    models <- list(
      class = fit_classifier(data$x, data$labels, epochs = 2),
      score = fit_abnormality(data$x, networks = 1, epochs = 2)
    )
    x <- data$x[rep(seq_len(670000), 20), ]
    by_row(names(models), function(type) {
      beside(
        type,
        function(threads) predict(models[[type]], x, threads = threads),
        function(threads) peer_seconds("predict", list(x = x), model = models[[type]], type = type, threads = threads)
      )
    })
  },
  individuality = function() {
    data <- like_marrow(226 * 200, 30, 226)
    blood <- real_cytometry("ddpr_leukemia")
    found <- rbind(
      neighbours("like marrow", data$x, data$sample),
      neighbours("no clusters", matrix(rnorm(length(data$x)), ncol = 30), data$sample, NULL),
      neighbours("ddpr_leukemia", as.matrix(blood[-1]), blood$sample)
    )
    caption <- "Seconds beside faiss's flat search alone. The simulated sets have 45,200 cells of 30 markers."
    timings(found, "Individuality", caption, "faiss-cpu")
  },
  individuality_500000 = function() {
    data <- like_marrow(500000, 30, 226)
    neighbours("like marrow", data$x, data$sample, times = 1, threads = cores)
  }
))
