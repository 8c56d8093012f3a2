set.seed(1)
cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 250)
x <- as.matrix(cohort[-(1:3)])
labels <- factor(cohort$cell_type)
fixture <- test_path("fixtures", "module-v2.safetensors")
fixture_cells <- cbind(a = c(1, 200), b = c(300, 2), c = 7)

test_that("a model file that holds a module opens only when it is trusted", {
  expect_error(load_model(fixture), "trust = TRUE", class = "cellshift_untrusted_model")
  model <- load_model(fixture, trust = TRUE)
  expect_output(print(model), "TorchScript")
  expect_identical(load_model(save_model(model, withr::local_tempfile()), trust = TRUE), model)
})

test_that("a device needs a module and a known name", {
  expect_error(fit_classifier(x, labels, device = "cuda"), "built-in")
  expect_error(fit_abnormality(x, device = "gpu"), "gpu")
})

test_that("without libtorch, a module gets the install command", {
  skip_if(has_torch(), "built with libtorch")
  command <- "CELLSHIFT_LIBTORCH=\\S+\\s+R\\s+CMD\\s+INSTALL"
  expect_error(fit_classifier(x, labels, module = "own.pt"), command, class = "cellshift_no_torch")
  expect_error(fit_abnormality(x, module = "own.pt", device = "cuda"), command, class = "cellshift_no_torch")
  expect_error(predict(load_model(fixture, trust = TRUE), fixture_cells), command, class = "cellshift_no_torch")
})

# `make test-torch` sets this, so that a build which lost the feature fails and is not skipped.
skip_if_not(has_torch() || nzchar(Sys.getenv("CELLSHIFT_LIBTORCH")), "built without libtorch")

flawed <- c("batch_statistics", "softmax", "flat", "pair", "frozen", "double", "root", "nan", "untrainable")
classifiers <- local_modules(c("default", "normalised", flawed), 12, 4)
autoencoders <- local_modules(c("autoencoder", "remembering"), 12, 12)
write_module <- function(model) {
  file <- withr::local_tempfile(.local_envir = parent.frame())
  writeBin(model$networks[[1]], file)
  file
}
contents <- function(model) python_peer("torchscript.contents", list(), model = model)

test_that("a file of format version 2 still opens and predicts", {
  expect_identical(as.character(predict(load_model(fixture, trust = TRUE), fixture_cells)), c("high b", "high a"))
})

test_that("a copy of the default network gets the same cells, and is as accurate on real ones", {
  cells <- real_cytometry("levine32")
  built_in <- function(seed, ...) withr::with_seed(seed, fit_classifier(cells, "cell_type", test = 0.3, ...))
  ours <- lapply(1:3, built_in)
  widths <- ours[[1]]$architecture$widths
  copies <- Map(built_in, 1:3, module = local_modules(rep("default", 3), widths[1], widths[3]))
  for (part in c("split", "preprocessing", "classes")) {
    expect_identical(lapply(copies, `[[`, part), lapply(ours, `[[`, part))
  }
  accuracy <- function(models) mean(vapply(models, function(model) model$metrics$accuracy, 0))
  expect_lt(abs(accuracy(copies) - accuracy(ours)), 0.02)
})

# The weights and buffers after ten epochs must be PyTorch's.
expect_pytorch_steps <- function(model, x, ...) {
  found <- train_beside_pytorch(model, x, labels[seq_len(nrow(x))], ...)
  ours <- contents(found$ours)
  testthat::expect_lt(max(abs(unlist(ours) - unlist(found$theirs[names(ours)]))), 1e-4)
  testthat::expect_gt(max(abs(ours$weights - contents(model)$weights)), 0.05)
}

test_that("weights and running statistics follow PyTorch's, in batches that fill no whole block", {
  model <- fit_classifier(x, labels, epochs = 1, test = 0, module = classifiers$normalised)
  expect_pytorch_steps(model, x, "cross_entropy", 0.01, c(1, 3, 0.5, 2))
  expect_pytorch_steps(fit_abnormality(x, networks = 1, epochs = 1, module = autoencoders$autoencoder), x, "squared", 0)
})

test_that("a last batch of one cell is skipped", {
  some <- seq_len(9 * 104 + 1)
  model <- fit_classifier(x[some, ], labels[some], epochs = 1, test = 0, module = classifiers$normalised)
  expect_pytorch_steps(model, x[some, ], "cross_entropy", 0, rep(1, 4), skipped = length(some))
  singly <- fit_classifier(x, labels, epochs = 3, batch_size = 1, module = classifiers$default)
  expect_gt(singly$metrics$accuracy, 0.95)
})

test_that("batch normalisation predicts in evaluation mode, as PyTorch does", {
  model <- fit_classifier(x, labels, epochs = 100, module = classifiers$normalised)
  expect_gt(model$metrics$accuracy, 0.98)
  ours <- predict(model, x, type = "prob", max_novelty = Inf)
  theirs <- python_peer("networks.predict", list(x = x), model = model, type = "prob", threads = 1)$first
  expect_lt(max(abs(ours - theirs)), 1e-5)
  expect_lt(max(abs(predict(model, x[7, , drop = FALSE], type = "prob", max_novelty = Inf) - ours[7, ])), 1e-5)
  many <- x[rep(seq_len(nrow(x)), 13), ]
  many[2, 1] <- NA
  found <- predict(model, many, type = "prob", max_novelty = Inf)
  expect_identical(which(is.na(found[, 1])), 2L)
  expect_lt(max(abs(found - theirs[rep(seq_len(nrow(x)), 13), ]), na.rm = TRUE), 1e-5)
})

test_that("the best epoch's running statistics come back with its weights", {
  noise <- sample(labels)
  fit <- function(epochs) {
    withr::with_seed(1, {
      fit_classifier(x, noise, epochs = epochs, patience = Inf, learning_rate = 0.02, module = classifiers$normalised)
    })
  }
  model <- fit(60)
  best <- which(model$history$best)
  expect_lt(best, 50)
  expect_identical(contents(model), contents(fit(best)))
  held <- which(model$split == "validation")
  probabilities <- predict(model, x[held, ], type = "prob", max_novelty = Inf)
  loss <- -mean(log(probabilities[cbind(seq_along(held), noise[held])]))
  expect_equal(loss, min(model$history$validation), tolerance = 1e-5)
})

test_that("an ensemble of modules scores cells as PyTorch does, and finds the tumours", {
  healthy <- cohort$group == "healthy"
  model <- fit_abnormality(cohort, healthy, samples = "sample", networks = 2, epochs = 300, module = autoencoders[[1]])
  each <- vapply(
    model$networks,
    function(network) {
      alone <- replace(model, "networks", list(list(network)))
      python_peer("networks.predict", list(x = x), model = alone, type = "score", threads = 1)$first
    },
    numeric(nrow(x))
  )
  unseen <- c(model$left_out, T01 = 3, T02 = 3)[cohort$sample]
  expect_relative(
    unname(predict(model, cohort)),
    rowSums(each * cbind(unseen != 2, unseen != 1)) / (1 + !healthy),
    1e-4
  )
  scores <- abnormality_scores(model, cohort, "sample")
  expect_gt(min(scores$outlying[3:4]), max(scores$outlying[1:2]))
})

test_that("tied weights get one step", {
  model <- fit_abnormality(x, networks = 1, epochs = 1, module = autoencoders$remembering)
  step <- fit_abnormality(x, networks = 1, epochs = 1, batch_size = 1000, module = write_module(model))
  # Adam's first step moves every weight by the learning rate.
  expect_equal(max(abs(contents(step)$weights - contents(model)$weights)), 1e-3, tolerance = 1e-3)
})

test_that("a trained module can be trained further, cross-validated, saved and read", {
  trained <- fit_classifier(x, labels, epochs = 400, learning_rate = 0.02, module = classifiers$normalised)
  model <- fit_classifier(x, labels, epochs = 2, folds = 2, batch_size = 4, module = write_module(trained))
  expect_gt(min(model$metrics$by_fold$accuracy), 0.98)
  file <- withr::local_tempfile()
  expect_identical(predict(load_model(save_model(model, file), trust = TRUE), x, "prob"), predict(model, x, "prob"))
  saveRDS(model, file)
  expect_identical(readRDS(file), model)
  expect_s3_class(plot_loss(model), "ggplot")
})

test_that("a seed fixes a module's dropout for any number of threads, and in a forked child", {
  large <- simulate_cytometry(healthy = 3, tumours = 1, cells = 4000)
  everything <- function(threads, seed = 1) {
    set.seed(seed)
    model <- fit_abnormality(
      large,
      samples = "sample",
      epochs = 2,
      threads = threads,
      module = autoencoders$remembering
    )
    list(model, predict(model, large, "residual", threads = threads))
  }
  serial <- everything(1)
  expect_identical(everything(2), serial)
  expect_identical(everything(8), serial)
  expect_false(identical(everything(1, seed = 2), serial))
  expect_identical(parallel::mclapply(1:2, everything, mc.cores = 2), list(serial, serial))
})

expect_flaw <- function(fit, pattern) {
  testthat::expect_error(fit, gsub(" ", "\\\\s+", pattern), class = "cellshift_bad_module")
}

test_that("a wrong width is an error that says which", {
  expect_flaw(fit_classifier(x[, -1], labels, module = classifiers$default), "input width is 12, .* 11 markers")
  expect_flaw(fit_abnormality(x[, 1:5], module = autoencoders$autoencoder), "input width is 12, .* 5 markers")
  expect_flaw(fit_classifier(x, cohort$group, module = classifiers$default), "output width is 4, .* 3 classes")
  expect_flaw(fit_abnormality(x, module = classifiers$default), "output width is 4, .* 12 markers")
})

test_that("other flaws of a module are named", {
  fit <- function(module, ...) fit_classifier(x, labels, epochs = 2, module = module, ...)
  expect_flaw(fit(classifiers$batch_statistics), "other cells")
  expect_flaw(fit(classifiers$softmax), "logits")
  expect_flaw(fit(classifiers$flat), "a row for each cell")
  expect_flaw(fit(classifiers$pair), "did not return a tensor")
  expect_flaw(fit(classifiers$frozen), "no weights")
  expect_flaw(fit(classifiers$double), "same dtype")
  expect_flaw(fit(classifiers$nan), "NaN")
  expect_flaw(fit(classifiers$default, device = "cuda:99"), "no such device")
  for (bytes in list(raw(), charToRaw("not a module"), head(read_bytes(classifiers$default), -100))) {
    file <- withr::local_tempfile()
    writeBin(bytes, file)
    expect_flaw(fit(file), "cannot be loaded as TorchScript")
  }
  expect_error(fit(classifiers$untrainable), "100%\\s+\\{broken\\}", class = "cellshift_error")
  expect_error(fit(classifiers$normalised, batch_size = 1), "more\\s+than\\s+1\\s+value", class = "cellshift_error")
  expect_error(predict(fit(classifiers$root), -100 * x), "NaN", class = "cellshift_error")
  expect_error(fit(classifiers$default, learning_rate = 1e6), class = "cellshift_diverged")
  expect_error(fit(classifiers$default, hidden = 5), "hidden")
  expect_error(fit("absent.pt"), "no\\s+file")
  expect_error(fit(1), "TorchScript")
})
