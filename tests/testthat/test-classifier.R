set.seed(1)
cohort <- simulate_cytometry(healthy = 4, tumours = 4, cells = 200)
x <- as.matrix(cohort[-(1:3)])
model <- fit_classifier(cohort, "cell_type")

test_that("default accuracy on real data is that of a converged scikit-learn network", {
  # Its usual figures, less a margin. bench/cytometry_accuracy.R runs both on the same splits.
  spectre <- real_cytometry("spectre_wnv")
  levine <- real_cytometry("levine32")
  figures <- function(...) {
    rowMeans(sapply(1:10, function(seed) unlist(withr::with_seed(seed, fit_classifier(...))$metrics[1:2])))
  }
  expect_true(all(figures(spectre, "cell_type", cofactor = 1000) >= c(0.976, 0.967) - 0.01))
  expect_true(all(figures(levine, "cell_type", markers = names(levine)[7:38]) >= c(0.87, 0.86) - 0.02))
})

test_that("the held-out figures equal scikit-learn's", {
  levine <- real_cytometry("levine32")
  set.seed(1)
  weak <- fit_classifier(levine, "cell_type", epochs = 150, test = 0.3)
  held <- levine[weak$split == "test", ]
  truth <- factor(held$cell_type, weak$classes)
  theirs <- python_peer(
    "networks.metrics",
    list(labels = as.integer(truth), probabilities = predict(weak, held, "prob", max_novelty = Inf))
  )
  expect_equal(as.list(weak$metrics$by_class[names(theirs)]), theirs)
  expect_equal(weak$metrics$accuracy, mean(predict(weak, held, max_novelty = Inf) == truth))
  expect_equal(weak$metrics$confusion, unclass(table(truth, predicted = predict(weak, held, max_novelty = Inf))))
  expect_identical(
    weak$preprocessing$left_out,
    c("Time", "Cell_length", "DNA1", "DNA2", "Viability", "file_number", "event_number")
  )
})

test_that("the split is stratified, and the scaling comes from training cells alone", {
  counts <- table(model$split, cohort$cell_type)
  expect_equal(counts["test", ], round(0.1 * colSums(counts)))
  expect_equal(counts["validation", ], round(0.1 * colSums(counts[1:2, ])))
  seen <- asinh(x[model$split != "test", ] / 5)
  expect_equal(model$preprocessing$high, unname(apply(seen, 2, max)), tolerance = 1e-6)
  given <- seq_len(nrow(x)) %% 4 == 0
  expect_identical(fit_classifier(x, cohort$cell_type, test = given, epochs = 1)$split == "test", given)
})

test_that("whole samples are held out when they are given", {
  by_sample <- fit_classifier(cohort, "cell_type", samples = "sample", epochs = 2)
  expect_true(all(rowSums(table(cohort$sample, by_sample$split) > 0) == 1))
  expect_identical(by_sample$held_out_samples, unique(cohort$sample[by_sample$split == "test"]))

  # Labels that only say which sample a cell is from can be learnt, but not for a new sample.
  marked <- cbind(x, diag(8)[factor(cohort$sample), ] * 100)
  colnames(marked)[13:20] <- letters[1:8]
  arbitrary <- as.integer(factor(cohort$sample)) %% 2
  expect_gt(fit_classifier(marked, arbitrary, markers = 1:20, folds = 4)$metrics$accuracy, 0.99)
  across <- fit_classifier(marked, arbitrary, markers = 1:20, samples = cohort$sample, folds = 4)
  expect_lt(across$metrics$accuracy, 0.85)
  expect_identical(c(sum(across$metrics$confusion), nrow(across$metrics$by_fold)), c(nrow(x), 4L))
  expect_error(fit_classifier(x, cohort$sample, samples = cohort$sample), "can be held out")
})

test_that("class weights trade precision for recall", {
  set.seed(2)
  rare <- runif(6000) < 0.05
  overlapping <- cbind(a = rnorm(6000, rare), b = rnorm(6000))
  recall <- function(weights) {
    fit_classifier(overlapping, rare, class_weights = weights, test = 0.3)$metrics$by_class$recall[2]
  }
  expect_lt(recall(NULL), 0.2)
  expect_gt(recall("balanced"), 0.5)
  expect_gt(recall(c("TRUE" = 200, "FALSE" = 1)), 0.9)
  expect_error(recall(c(yes = 1, no = 2)), "FALSE.*TRUE")
})

test_that("predictions are classes, probabilities or unassigned", {
  predict <- function(...) stats::predict(..., max_novelty = Inf)
  probabilities <- predict(model, cohort, type = "prob")
  expect_equal(rowSums(probabilities), rep(1, nrow(x)), tolerance = 1e-6)
  expect_identical(predict(model, cohort), factor(model$classes[max.col(probabilities, "first")], model$classes))
  threshold <- median(apply(probabilities, 1, max))
  expect_equal(mean(is.na(predict(model, cohort, threshold = threshold))), 0.5, tolerance = 0.05)
  expect_identical(predict(model, cohort[7, ], "prob")[1, ], probabilities[7, ])
})

test_that("markers are matched by name in every kind of table", {
  predict <- function(...) suppressMessages(stats::predict(...))
  expected <- predict(model, x, "prob")
  expect_identical(predict(model, x[, 12:1], "prob"), expected)
  expect_identical(predict(model, cbind(extra = 1, rev(cohort)), "prob"), expected)
  expect_identical(predict(model, as_cell_set(t(x))[12:1, ], "prob"), expected)
  expect_identical(predict(model, as_cell_set(methods::as(t(x), "CsparseMatrix")), "prob"), expected)
  integers <- array(as.integer(x), dim(x), dimnames(x))
  expect_identical(predict(model, integers, "prob"), predict(model, trunc(x), "prob"))
})

test_that("labels, samples, text and housekeeping are never markers", {
  table <- cbind(
    cohort,
    code = as.integer(factor(cohort$cell_type)),
    mouse = as.integer(factor(cohort$sample)),
    Time = 1,
    X = seq_len(nrow(cohort)),
    patient_id = 7,
    blank = NA
  )
  markers <- function(...) fit_classifier(..., epochs = 1)$preprocessing$markers
  expect_identical(markers(table, "code", samples = "mouse"), colnames(x))
  expect_identical(markers(table, table$code, samples = factor(table$mouse)), colnames(x))
  expect_identical(markers(as.matrix(table[-(1:3)]), "code", samples = "mouse"), colnames(x))
})

test_that("missing labels, missing intensities and constant markers do no harm", {
  gappy <- cbind(cohort, flat = 3)
  gappy$cell_type[1:100] <- NA
  gappy$CD3[c(5, 200)] <- c(Inf, NA)
  expect_message(fitted <- fit_classifier(gappy, "cell_type", epochs = 20), "Left out 1 cell")
  expect_identical(which(is.na(fitted$split)), c(1:100, 200L))
  expect_identical(which(is.na(predict(fitted, gappy, max_novelty = Inf))), c(5L, 200L))
  probabilities <- predict(fitted, gappy, "prob", max_novelty = Inf)
  expect_identical(which(!complete.cases(probabilities)), c(5L, 200L))
  expect_false(any(is.nan(probabilities)))
})

test_that("data far from the training range get a warning, and others do not", {
  predict <- function(...) suppressMessages(stats::predict(...))
  expect_no_warning(predict(model, simulate_cytometry(healthy = 3, tumours = 0)))
  expect_no_warning(predict(model, cohort[cohort$cell_type == "T cell", ]))
  expect_warning(predict(model, transform(cohort[-1], CD45 = 10 * CD45)), "CD45", class = "cellshift_out_of_range")
  expect_error(predict(model, asinh(x / 5)), class = "cellshift_other_scale")
  expect_error(predict(fit_classifier(asinh(x / 5), cohort$cell_type, epochs = 1), x), class = "cellshift_other_scale")
})

test_that("the automatic cofactor tells the instruments apart", {
  cofactor <- function(x) fit_classifier(x, rep(1:2, length.out = nrow(x)), epochs = 1)$preprocessing$cofactor
  expect_setequal(cofactor(real_cytometry("levine32")), 5)
  expect_setequal(cofactor(real_cytometry("ddpr_leukemia")), 5)
  expect_true(all(cofactor(real_cytometry("spectre_wnv")) >= 100))
  expect_setequal(cofactor(100 * x + 50), 150)
  expect_null(cofactor(asinh(x / 5)))
})

test_that("errors name the cause", {
  renamed <- setNames(cohort, sub("EpCAM", "epcam", sub("CD68", "other", names(cohort))))
  expect_snapshot(error = TRUE, {
    predict(model, renamed)
    predict(model, t(x))
    predict(model, unname(x))
    predict(model, cbind(x, CD3 = 0))
    fit_classifier(t(x), cohort$cell_type)
    fit_classifier(x, replace(cohort$cell_type, 1:2, "mast"))
    fit_classifier(x, rep("all", nrow(x)))
    fit_classifier(cohort, "celltype")
  })
})
