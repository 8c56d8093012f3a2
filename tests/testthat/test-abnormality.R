set.seed(1)
cohort <- simulate_cytometry(healthy = 6, tumours = 4, cells = 300)
x <- as.matrix(cohort[-(1:3)])
model <- fit_abnormality(cohort, cohort$group == "healthy", samples = "sample")

# Each network's residuals, in plain R.
residuals_by_hand <- function(model, x) {
  input <- scaled_markers(model, x)
  functions <- list(relu = function(x) pmax(x, 0), linear = identity, sigmoid = plogis)
  lapply(model$networks, function(layers) {
    output <- input
    for (at in seq_along(layers)) {
      output <- functions[[model$architecture$activations[at]]](t(
        t(output %*% layers[[at]]$weight) + layers[[at]]$bias
      ))
    }
    input - output
  })
}

test_that("a patient is scored by all networks, and a reference sample by those that left it out", {
  residuals <- residuals_by_hand(model, x)
  each <- sapply(residuals, function(own) rowMeans(own^2))
  scores <- predict(model, cohort)
  patients <- cohort$group != "healthy"
  expect_equal(scores[patients], rowMeans(each)[patients], tolerance = 1e-5)
  expect_equal(predict(model, cohort, "residual")[patients, ], Reduce(`+`, residuals)[patients, ] / 5, tolerance = 1e-5)
  for (sample in names(model$left_out)) {
    own <- cohort$sample == sample
    expect_equal(scores[own], each[own, log2(model$left_out[[sample]]) + 1], tolerance = 1e-5)
  }
  expect_equal(model$threshold, quantile(scores[!patients], 0.99, names = FALSE))
  expect_identical(predict(model, x, samples = cohort$sample), scores)
  expect_message(predict(model, x), "networks that saw them")
})

test_that("a reference sample really is unseen", {
  odd <- cohort[cohort$group == "healthy", ]
  odd$p53[odd$sample == "H01"] <- 200
  fitted <- fit_abnormality(odd, samples = "sample")
  scores <- abnormality_scores(fitted, odd, "sample")
  expect_gt(scores$abnormality[1], 3 * max(scores$abnormality[-1]))
  expect_match(scores$drivers[1], "^p53 \\(\\+")
})

test_that("with one network, a reference sample's novelty still comes from densities that left it out", {
  is_healthy <- cohort$group == "healthy"
  single <- fit_abnormality(cohort, is_healthy, samples = "sample", networks = 1, epochs = 1)
  novelty <- predict(single, cohort, "novelty")
  scaled <- scaled_markers(single, x)
  centres <- matrix(single$centres, ncol = 12, byrow = TRUE)
  region <- apply(scaled, 1, function(cell) which.min(colSums((t(centres) - cell)^2)))
  folds <- single$reference$left_out
  shifts <- lapply(list(names(folds)[folds == folds[[1]]], "T01"), function(samples) {
    own <- cohort$sample %in% samples
    (novelty - novelty_by_hand(scaled, region, is_healthy & !own, by_share = TRUE))[own]
  })
  expect_lt(sd(unlist(shifts)), 1e-3)

  # Two of 1,800 cells, or one of 300, lie above their own 99.9th percentile.
  expect_equal(sum(300 * abnormality_scores(single, cohort, "sample")$outlying[1:6]), 2)
  expect_identical(load_model(save_model(single, withr::local_tempfile())), single)
  lone <- fit_abnormality(cohort, "H01", samples = "sample", networks = 1, epochs = 1)
  expect_equal(300 * suppressMessages(abnormality_scores(lone, cohort, "sample"))$outlying[1], 1)
})

test_that("with one reference sample, each cell keeps its network however the data are cut", {
  single <- fit_abnormality(cohort, "H01", samples = "sample", epochs = 50)
  each <- sapply(residuals_by_hand(single, x[1:300, ]), function(own) rowMeans(own^2))
  scores <- predict(single, cohort)
  network <- max.col(-abs(each - scores[1:300]))
  expect_equal(scores[1:300], each[cbind(1:300, network)], tolerance = 1e-5)
  expect_true(all(tabulate(network) > 35))
  expect_identical(unname(predict(single, cohort[c(400, 90:3), 15:1])), scores[c(400, 90:3)])
})

test_that("residual, reconstruction and score fit together", {
  original <- fit_abnormality(x, cohort$group == "healthy", networks = 1, bottleneck = "relu", epochs = 20)
  expect_identical(original$architecture$activations, c("relu", "relu", "relu", "sigmoid"))
  residual <- predict(original, x, "residual")
  input <- with(original$preprocessing, t((asinh(t(x) / 5) - low) / (high - low)))
  expect_equal(residual + predict(original, x, "reconstruction"), input, tolerance = 1e-6)
  expect_equal(predict(original, x), rowMeans(residual^2), tolerance = 1e-6)
  shares <- rowsum(residual^2, cohort$sample)
  expect_equal(
    attr(suppressMessages(abnormality_scores(original, x, cohort$sample)), "markers"),
    shares / rowSums(shares),
    tolerance = 1e-5
  )
})

test_that("samples' scores are medians, and outlying shows a sick minority", {
  expect_error(abnormality_scores(model, asinh(x / 5), cohort$sample), class = "cellshift_other_scale")
  expect_true(all(is.na(predict(model, transform(cohort, CD3 = NA)))))
  cohort$CD3[c(1, 500)] <- NA
  cohort$p53[301:360] <- 500
  scores <- predict(model, cohort)
  expect_identical(which(is.na(scores)), c(1L, 500L))
  table <- abnormality_scores(model, cohort, "sample")
  figures <- c("deviation", "shift", "p.val", "outlying", "detectable", "abnormality", "n.cells")
  expect_named(table, c("sample", figures, "drivers", "populations"))
  expect_equal(table$abnormality, as.vector(tapply(scores, cohort$sample, median, na.rm = TRUE)))
  expect_identical(table$n.cells[1:3], c(299L, 299L, 300L))
  expect_lt(table$abnormality[2], 1.5 * table$abnormality[1])
  expect_gt(table$outlying[2], 0.19)
  both <- suppressMessages(abnormality_scores(model, cohort, c("sample", "cell_type")))
  expect_identical(both$n.cells, as.vector(table(as_labels(cohort$cell_type)[-c(1, 500)], cohort$sample[-c(1, 500)])))
})

test_that("a row gets a p-value only if it is known to be one whole sample", {
  expected <- abnormality_scores(model, cohort, "sample")$p.val
  expect_message(pooled <- abnormality_scores(model, cohort, cohort$group), "3 rows have no p-value")
  expect_identical(pooled$p.val, rep(NA_real_, 3))
  expect_identical(abnormality_scores(model, x, cohort$sample)$p.val, expected)

  patients <- cohort[cohort$group != "healthy", ]
  said <- capture_messages(pooled <- abnormality_scores(model, patients[-1], "group"))
  expect_match(said, "no p-values", all = FALSE)
  expect_identical(pooled$p.val, rep(NA_real_, 2))
  expect_identical(abnormality_scores(model, patients[-1], patients$sample, patients$sample)$p.val, expected[7:10])

  # A model that was given its samples as a vector has no column to look for.
  model$sample_column <- NULL
  expect_message(pooled <- abnormality_scores(model, patients, "cell_type"), "4 rows have no p-value")
  expect_identical(pooled$p.val, rep(NA_real_, 4))
  expect_identical(abnormality_scores(model, patients, c("group", "sample"))$p.val, expected[c(7, 9, 8, 10)])
})

test_that("leukaemia scores three times held-out healthy cells, whatever the seed", {
  cells <- real_cytometry("ddpr_leukemia")
  healthy <- grepl("Healthy", cells$sample)
  scores <- sapply(1:5, function(seed) {
    set.seed(seed)
    fitted <- fit_abnormality(cells, healthy, samples = "sample")
    tapply(predict(fitted, cells), healthy, median)
  })
  expect_gte(min(scores["FALSE", ] / scores["TRUE", ]), 3)
  expect_lt(max(apply(scores, 1, sd) / rowMeans(scores)), 0.15)
})

test_that("every infected mouse scores four times every mock one, with either cofactor", {
  cells <- real_cytometry("spectre_wnv")
  for (cofactor in list("auto", 1000)) {
    scores <- sapply(1:10, function(seed) {
      set.seed(seed)
      fitted <- fit_abnormality(cells, cells$condition == "Mock", samples = "sample", cofactor = cofactor)
      abnormality_scores(fitted, cells, "sample")$abnormality
    })
    expect_gte(min(apply(scores[7:12, ], 2, min) / apply(scores[1:6, ], 2, max)), 4)
    expect_lt(max(apply(scores[7:12, ], 1, sd) / rowMeans(scores[7:12, ])), 0.15)
  }
})

test_that("the default schedule reconstructs new cells as well as training to convergence does", {
  set.seed(2)
  cells <- real_cytometry("ddpr_leukemia")[-1]
  is_new <- seq_len(nrow(cells)) %% 5 == 0
  error <- function(...) mean(predict(fit_abnormality(cells, !is_new, networks = 2, ...), cells[is_new, ]))
  expect_lt(error(), 1.02 * error(learning_rate = 1e-3))
})

test_that("errors name the cause", {
  expect_snapshot(error = TRUE, {
    fit_abnormality(cohort, "H1", samples = "sample")
    fit_abnormality(cohort, "H01")
    fit_abnormality(cohort, rep(FALSE, nrow(cohort)))
    fit_abnormality(x[, 1:2])
    fit_abnormality(t(x))
    abnormality_scores(model, cohort, "tissue")
  })
})

test_that("a summary has each network's kept epoch", {
  model <- fit_abnormality(simulate_cytometry(1, 1, 100), networks = 3, epochs = 4)
  history <- as.data.frame(model)
  expect_identical(summary(model)$validation, as.vector(tapply(history$validation, history$network, min)))
  expect_identical(summary(model)$epochs.run, rep(4L, 3))
})
