set.seed(1)
cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 250)
x <- as.matrix(cohort[-(1:3)])
labels <- factor(cohort$cell_type)

train_on <- function(model, loss, weight_decay, class_weights = NULL) {
  found <- train_beside_pytorch(model, x, labels, loss, weight_decay, class_weights)
  testthat::expect_gt(max(abs(unlist(found$ours$networks) - unlist(model$networks))), 0.05)
  testthat::expect_lt(max(abs(unlist(found$ours$networks) - found$theirs$weights)), 1e-4)
}

test_that("100 Adam steps of the classifier match PyTorch", {
  start <- function(...) fit_classifier(x, labels, epochs = 1, test = 0, ...)
  train_on(start(), "cross_entropy", 0, rep(1, 4))
  train_on(start(hidden = c(9, 5), activation = "tanh"), "cross_entropy", 0.01, c(1, 3, 0.5, 2))
})

test_that("100 Adam steps of the autoencoder match PyTorch", {
  start <- function(...) fit_abnormality(x, networks = 1, epochs = 1, ...)
  train_on(start(), "squared", 0)
  train_on(start(activation = "sigmoid", bottleneck = "tanh"), "absolute", 1e-3)
})

test_that("PyTorch reads a saved model and predicts the same", {
  classifier <- fit_classifier(x, labels, epochs = 30)
  theirs <- python_peer("networks.predict", list(x = x), model = classifier, type = "prob", threads = 1)$first
  expect_lt(max(abs(predict(classifier, x, type = "prob", max_novelty = Inf) - theirs)), 1e-5)
  autoencoder <- fit_abnormality(x, networks = 1, epochs = 30)
  theirs <- python_peer("networks.predict", list(x = x), model = autoencoder, type = "score", threads = 1)$first
  expect_relative(predict(autoencoder, x), theirs, 1e-4)
})

test_that("early stopping keeps the weights of the best epoch", {
  noise <- sample(labels)
  model <- fit_classifier(x, noise, epochs = 5000, patience = 7, learning_rate = 0.02)
  history <- model$history
  expect_identical(which(history$best), which.min(history$validation))
  expect_lte(nrow(history), which(history$best) + 7)
  held <- which(model$split == "validation")
  probabilities <- predict(model, x[held, ], type = "prob")
  expect_equal(
    -mean(log(probabilities[cbind(seq_along(held), noise[held])])),
    min(history$validation),
    tolerance = 1e-5
  )
  expect_identical(nrow(fit_classifier(x, noise, epochs = 40, patience = Inf)$history), 40L)
})

test_that("dropout acts in training only, and weight decay shrinks the weights", {
  fit <- function(...) withr::with_seed(1, fit_classifier(x, labels, epochs = 300, ...))
  plain <- fit()
  dropped <- fit(dropout = 0.5)
  expect_gt(tail(dropped$history$training, 1), 1.5 * tail(dropped$history$validation, 1))
  expect_gt(dropped$metrics$accuracy, 0.98)
  expect_lt(sum(unlist(fit(weight_decay = 0.05)$networks)^2), sum(unlist(plain$networks)^2) / 2)
})

test_that("a run that diverges is an error", {
  for (rate in c(30, 1e6)) {
    expect_error(fit_classifier(x, labels, learning_rate = rate), class = "cellshift_diverged")
    expect_error(fit_abnormality(x, learning_rate = rate), class = "cellshift_diverged")
  }
})

test_that("a seed fixes models and scores, for any number of threads", {
  large <- simulate_cytometry(healthy = 3, tumours = 1, cells = 4000)
  everything <- function(threads) {
    set.seed(1)
    classifier <- fit_classifier(large, "cell_type", epochs = 3, dropout = 0.1, threads = threads)
    healthy <- fit_abnormality(large, samples = "sample", epochs = 3, threads = threads)
    list(
      classifier,
      suppressMessages(predict(classifier, large, "prob", threads = threads)),
      healthy,
      suppressMessages(abnormality_scores(healthy, large, "cell_type", threads = threads)),
      individuality(large, "sample", cells_per_sample = 1000, threads = threads)
    )
  }
  serial <- everything(1)
  expect_identical(everything(2), serial)
  expect_identical(everything(8), serial)
})
