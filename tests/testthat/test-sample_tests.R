set.seed(1)
cohort <- simulate_cytometry(healthy = 8, tumours = 2, cells = 500)
is_reference <- cohort$sample %in% sprintf("H%02d", 1:6)
model <- fit_abnormality(cohort, is_reference, samples = "sample", epochs = 1)
scores <- abnormality_scores(model, cohort, "sample")

test_that("the shift, the outlying share and the drivers are what the cells give in plain R", {
  scaled <- scaled_markers(model, cohort)
  centres <- matrix(model$centres, ncol = 12, byrow = TRUE)
  region <- apply(scaled, 1, function(cell) which.min(colSums((t(centres) - cell)^2)))
  shares <- unclass(proportions(table(cohort$sample, factor(region, seq_len(nrow(centres)))), 1))
  means <- rowsum(asinh(cohort[-(1:3)] / 5), cohort$sample) / 500
  for (row in c(2, 7, 10)) {
    others <- setdiff(1:6, row)
    healthy <- colMeans(shares[others, ])
    by_chance <- mean(colSums(sqrt(healthy * rmultinom(20000, 500, healthy) / 500)))
    expect_equal(1 - scores$shift[row]^2, min(1, sum(sqrt(healthy * shares[row, ])) / by_chance), tolerance = 3e-4)
    expected <- unlist(means[row, ]) - colMeans(means[others, ])
    expect_equal(attr(scores, "differences")[row, ], expected, tolerance = 1e-4)
  }
  novelty <- predict(model, cohort, "novelty")
  level <- quantile(novelty[is_reference], 0.999)
  expect_equal(scores$outlying, as.vector(tapply(novelty > level, cohort$sample, mean)))
  expect_equal(median(novelty[is_reference]), 0, tolerance = 1e-4)

  # A reference sample's novelty comes from the samples that its fold keeps.
  samples <- as.integer(factor(cohort$sample))
  folds <- list(7:10, which(model$left_out == model$left_out[[2]]))
  found <- unlist(lapply(folds, function(own) novelty[samples %in% own]))
  expected <- unlist(lapply(folds, function(own) {
    novelty_by_hand(scaled, region, is_reference & !samples %in% own, by_share = TRUE)[samples %in% own]
  }))
  expect_lt(sd(found - expected), 1e-3)
})

test_that("the shift does not grow as cells get fewer", {
  set.seed(2)
  tumour <- cohort[cohort$sample == "T01", ]
  mixed <- rbind(tumour[1:150, ], cohort[cohort$sample == "H07", ])[-1]
  shift <- function(cells) {
    names <- rep(1:60, each = cells)
    mean(abnormality_scores(model, mixed[sample(650, 60 * cells, TRUE), ], names, names)$shift)
  }
  expect_equal(shift(100), shift(2000), tolerance = 0.2)
})

test_that("the count of outlying cells has the tail that a simulation of its model gives", {
  set.seed(3)
  counts <- c(0, 2, 1, 0, 4, 1)
  draws <- data.frame(variation = rexp(4e5), rate = runif(4e5, 0, 0.2)^2)
  fit <- Reduce(`*`, lapply(counts, dnbinom, size = 1 / draws$variation^2, mu = 1000 * draws$rate))
  simulated <- sapply(c(2, 5, 9), function(found) {
    weighted.mean(pnbinom(found - 1, 1 / draws$variation^2, mu = 1000 * draws$rate, lower.tail = FALSE), fit)
  })
  healthy <- healthy_counts(counts, rep(1000, 6), 1e-3, rep(NA_integer_, 3), rep(1000, 3))
  expect_equal(healthy(c(2, 5, 9)) / simulated, rep(1, 3), tolerance = 0.15)
  without_fifth <- healthy_counts(counts[-5], rep(1000, 5), 1e-3, NA_integer_, 1000)
  expect_equal(healthy_counts(counts, rep(1000, 6), 1e-3, 5L, 1000)(4), without_fifth(4))
})

test_that("the test of a mean is the prediction test of a linear model, and allows for a small sample", {
  set.seed(6)
  values <- rnorm(7, 100)
  reference <- list(n.cells = rep(500, 7))
  test <- prediction_t(c(103, values[2]), values, 1, reference, c(500, 500), c(NA, 2))
  by_lm <- function(new, others) summary(lm(c(new, others) ~ c(1, 0 * others)))$coefficients[2, 3]
  expect_equal(test$t, c(by_lm(103, values), by_lm(values[2], values[-2])))
  expect_equal(test$df, c(6, 5))
  expect_equal(
    cell_variances(model),
    unname(apply(scaled_markers(model, cohort)[is_reference, ], 2, var)),
    tolerance = 0.05
  )

  small <- cohort[sample(which(cohort$sample %in% c("H07", "H08"))), -1]
  names <- rep(1:50, each = 20)
  expect_lte(mean(abnormality_scores(model, small, names, names)$p.val < 0.05), 0.1)
})

test_that("one raised marker is found, and so are markers that have lost their correlation", {
  set.seed(7)
  sample <- rep(1:18, each = 400)
  x <- outer(rnorm(7200), rep(1, 6)) + rnorm(6 * 7200, sd = 0.2) + matrix(rnorm(18 * 6, sd = 0.03), 18)[sample, ]
  x <- cbind(x, rnorm(7200, sd = 0.2))
  colnames(x) <- paste0("CD", 1:7)
  healthy <- fit_abnormality(x, sample <= 10, samples = sample, epochs = 20, learning_rate = 0.01, cofactor = NULL)
  x[sample %in% 15:16, 7] <- x[sample %in% 15:16, 7] + 0.1
  x[sample > 16, 1:6] <- x[sample > 16, 1:6] + rnorm(6 * 800, sd = 0.12)
  p <- abnormality_scores(healthy, x, sample, sample)$p.val
  expect_lt(max(p[15:18]), 0.05)
  expect_lte(sum(p[1:14] < 0.05), 2)

  # Models of release 0.3.0 lack the reference samples' errors, and are tested without them.
  healthy$reference[c("errors", "error_variation")] <- NULL
  without <- abnormality_scores(healthy, x, sample, sample)$p.val
  expect_lt(max(without[15:16]), 0.05)
  expect_gt(min(without[17:18] / p[17:18]), 2)
})

test_that("a lost population is found and named, though every cell looks healthy", {
  lacking <- cohort[cohort$sample == "H08" & cohort$cell_type != "T cell", ]
  found <- abnormality_scores(model, lacking, "sample")
  expect_lt(found$p.val, 0.05)
  expect_lt(found$outlying, 0.01)
  expect_match(found$drivers, "CD3 \\(-")
  expect_match(found$populations, "CD3 high[^;]*\\(0.0% vs")
})

test_that("foreign cells at the limit of detection are found nine times in ten", {
  set.seed(4)
  many <- simulate_cytometry(healthy = 100, tumours = 0, cells = 500)
  many$sample <- paste("new", many$sample)
  healthy <- abnormality_scores(model, many, "sample")
  expect_lte(mean(healthy$p.val < 0.05), 0.065)
  is_foreign <- runif(nrow(many)) < healthy$detectable[1]
  many[is_foreign, c("CD3", "SMA", "p53")] <- 400
  planted <- abnormality_scores(model, many, "sample")
  expect_gte(mean(planted$p.val < 0.05), 0.85)
  expect_match(planted$populations[which.max(planted$outlying)], "^outlying cells with CD3 high, SMA high, p53 high")
  expect_gt(abnormality_scores(model, many[1:100, ], "sample")$detectable, 2 * healthy$detectable[1])
})

test_that("only whole samples are tested, and only against three or more", {
  expect_message(parts <- abnormality_scores(model, cohort, c("sample", "cell_type")), "40 rows have no p-value")
  expect_message(pooled <- abnormality_scores(model, cohort, "group"), "1 row has no p-value")
  expect_identical(is.na(pooled$p.val), pooled$group == "healthy")
  expect_true(all(is.na(parts$p.val)))
  expect_identical(abnormality_scores(model, cohort, c("group", "sample"))$p.val[1:8], scores$p.val[1:8])

  few <- fit_abnormality(cohort, c("H01", "H02"), samples = "sample", epochs = 1)
  expect_message(found <- abnormality_scores(few, cohort, "sample"), "need 3 reference samples")
  expect_identical(found$p.val, rep(NA_real_, 10))
  expect_gt(min(found$shift[9:10]), max(found$shift[1:8]))

  cohort$CD3[cohort$sample == "H07"] <- NA
  empty <- abnormality_scores(model, cohort, "sample")
  expect_true(all(is.na(empty[7, c("shift", "p.val", "outlying", "detectable", "drivers", "populations")])))
  expect_identical(empty$p.val[-7], scores$p.val[-7])
})

test_that("the printout and the plot lead with the deviation and the test", {
  expect_output(print(scores), "^2 of 10 differ from the 6 reference samples.*T02: ")
  expect_output(print(scores[c("sample", "shift")]), "sample +shift")
  expect_identical(plot(scores)$data$value, c(scores$deviation, scores$shift, 100 * scores$outlying))
  expect_identical(plot(scores[names(scores) != "deviation"])$data$value, c(scores$shift, 100 * scores$outlying))
  expect_equal(pnorm(-scores$deviation), scores$p.val)
})

test_that("leukaemias stand apart from normal samples on every seed, through a low CD15", {
  for (seed in 1:5) {
    # The shift does not depend on how long the autoencoders train.
    found <- withr::with_seed(seed, score_leukaemias(epochs = 1))
    is_sick <- found$condition == "aml"
    expect_gte(area_under_curve(found$shift, is_sick), 0.98)
    expect_gte(area_under_curve(found$deviation, is_sick), 0.98)
    expect_match(found$drivers[is_sick], "CD15[^ ]* \\(-")
  }
})

test_that("new cord bloods pass for healthy, unless 1% of their cells are foreign", {
  set.seed(5)
  data <- cord_bloods("activated")
  found <- do.call(rbind, replicate(24, held_out_p_values(data, 8), simplify = FALSE))
  expect_lte(mean(found$healthy < 0.05), 0.065)
  expect_gte(mean(found$planted < 0.05), 0.9)
})
