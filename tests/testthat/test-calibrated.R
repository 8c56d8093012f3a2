# The reference statement, on the samples of a dense matrix. With `paired`, its rows are each donor's differences.
by_reference <- function(x, meta, formula, tested = 2, paired = FALSE) {
  unit <- factor(meta$sample)
  samples <- meta[match(levels(unit), unit), , drop = FALSE]
  rows <- rowsum(t(x), unit) / tabulate(unit)
  noise <- sum((t(x) - rows[unit, ])^2) / (ncol(x) - nlevels(unit)) / tabulate(unit)
  statement <- reference("calibrated_distance")$calibrated_distance
  if (!paired) {
    return(statement(rows, noise, model.matrix(formula, samples), tested))
  }
  differences <- rowsum(rows * ifelse(samples$condition == "stim", 1, -1), samples$donor)
  statement(differences, drop(rowsum(noise, samples$donor)), cbind(rep(1, nrow(differences))), 1)
}

# The interval reaches down to zero whenever the test finds nothing.
expect_reference <- function(out, expected, row = 1) {
  found <- estimates(out)[row, ]
  expected[2] <- expected[2] * (found[4] < 0.05)
  testthat::expect_lt(max(abs(found[1:3] - expected) / pmax(expected, 1e-9)), 1e-3)
}

uneven_cohort <- function(per_arm) {
  samples <- unique(two_arms(per_arm))
  samples$cells <- sample(5:60, nrow(samples), replace = TRUE)
  samples$age <- rnorm(nrow(samples))
  samples$site <- sample(rep_len(c("x", "y", "z"), nrow(samples)))
  expand_samples(samples)
}

test_that("the default equals the reference statement on random designs", {
  for (seed in 1:24) {
    set.seed(seed)
    meta <- uneven_cohort(c(4, 5, 7, 70)[seed %% 4 + 1])
    x <- noise_for(meta, c(8, 40, 150)[seed %% 3 + 1], c(sample = 0.4, donor = 0.4, site = 0.2))
    x <- with_shift(x, meta$condition == "stim", c(0, 3)[seed %/% 13 + 1])
    fit <- function(fixed, random) scDist(x, meta, fixed, random, d = 0)
    expected <- function(...) by_reference(x, meta, ...)

    expect_reference(fit("condition", "sample"), expected(~condition))
    expect_reference(fit(c("condition", "age"), "sample"), expected(~ condition + age))
    expect_reference(fit("age", "sample"), expected(~age))
    expect_reference(fit("condition", "donor"), expected(paired = TRUE))
    expect_reference(fit("condition", c("donor", "sample")), expected(paired = TRUE))
    if (nrow(unique(meta[c("site", "condition")])) == 6) {
      expect_reference(fit("condition", "site/sample"), expected(~ condition + site))
    }
  }
})

test_that("hundreds of donors in many batches keep the reference statement's distance, and nearly its interval", {
  set.seed(1)
  meta <- uneven_cohort(200)
  meta$batch <- paste0("b", sample(90, 400, replace = TRUE))[factor(meta$sample)]
  x <- with_shift(noise_for(meta, 300, c(sample = 0.4, batch = 0.6)), meta$condition == "stim", 1)
  for (batch in list(NULL, "batch")) {
    found <- estimates(scDist(x, meta, "condition", c("sample", batch), d = 0))[1, 1:3]
    expected <- by_reference(x, meta, reformulate(c("condition", batch)))
    expect_relative(found[1], expected[1], 1e-3)
    # The noise's shape is read from 200 of the 400 rows, which gives the interval's width an error of 1% or so.
    expect_relative(found[3] - found[2], expected[3] - expected[2], 0.03)
  }
})

test_that("three arms and interactions equal the reference statement", {
  set.seed(1)
  meta <- uneven_cohort(8)
  x <- with_shift(noise_for(meta), meta$site == "y", 4)
  arms <- scDist(x, meta, "site", "sample", d = 0)
  expect_reference(arms, by_reference(x, meta, ~site, tested = 2), row = 1)
  expect_reference(arms, by_reference(x, meta, ~site, tested = 3), row = 2)
  expect_reference(
    scDist(x, meta, "condition:age", "sample", d = 0),
    by_reference(x, meta, ~ condition * age, tested = 4)
  )
})

test_that("on kang16 monocytes and dendritic cells lead, whatever the number of cells", {
  data <- real_data("kang16")
  out <- scDist(data$x, data$meta, "condition", "donor", "cell_type", d = 0)
  top <- head(out$results[order(-out$results$Dist.), ], 3)
  expect_identical(top$cluster, c("CD14 Mono", "DC", "CD16 Mono"))
  expect_relative(top$Dist.[1], 13.9, 0.02)

  set.seed(1)
  monocytes <- which(data$meta$cell_type == "CD14 Mono")
  mean_distance <- function(size) {
    mean(replicate(20, {
      cells <- sample(monocytes, size)
      scDist(data$x[, cells], data$meta[cells, ], "condition", "donor", d = 0)$results$Dist.
    }))
  }
  expect_relative(mean_distance(40), mean_distance(400), 0.1)
})

test_that("d changes vals only, and d = 0 gives the difference of means", {
  set.seed(2)
  meta <- two_arms()
  x <- noise_for(meta)
  quick <- scDist(x, meta, "condition", "sample", d = 0)
  expect_identical(quick$results, scDist(x, meta, "condition", "sample")$results)
  expect_named(quick$vals$all, "beta.hat")
  stim <- meta$condition == "stim"
  expect_equal(quick$vals$all$beta.hat[, 1], rowMeans(x[, stim]) - rowMeans(x[, !stim]))
})

test_that("weights scale genes by their square roots, and features select them", {
  set.seed(3)
  meta <- two_arms()
  x <- with_shift(noise_for(meta), meta$condition == "stim", 5)
  fit <- function(x, ...) estimates(scDist(x, meta, "condition", "sample", d = 0, ...))
  weights <- runif(nrow(x))
  expect_equal(fit(x, weights = weights), fit(sqrt(weights) * x))
  expect_equal(fit(x, features = c("g9", "g2", "g30")), fit(x[c(2, 9, 30), ]))
  counts <- counts_for(meta)
  expect_equal(fit(counts, features = 20:1), fit(counts, weights = seq_len(nrow(counts)) <= 20))
})

test_that("a cell-level covariate's effect is removed exactly", {
  set.seed(4)
  meta <- two_arms()
  meta$cycle <- rnorm(nrow(meta), mean = meta$condition == "stim")
  meta$phase <- sample(c("G1", "S", "G2"), nrow(meta), replace = TRUE)
  x <- with_shift(noise_for(meta), meta$condition == "stim", 5)
  fit <- function(x) estimates(scDist(x, meta, c("condition", "cycle", "phase"), "sample", d = 0))
  expect_equal(fit(with_shift(with_shift(x, meta$cycle, 20), meta$phase == "S", 9)), fit(x), tolerance = 1e-7)
})

test_that("one cell per sample is a cohort of bulk profiles", {
  set.seed(5)
  meta <- two_arms(per_arm = 15, cells = 1)
  x <- with_shift(noise_for(meta), meta$condition == "stim", 5)
  expected <- reference("calibrated_distance")$calibrated_distance(t(x), rep(1, 30), model.matrix(~condition, meta), 2)
  expect_reference(scDist(x, meta, "condition", "sample"), expected)
})

test_that("the influential sample is the one that refitting finds", {
  for (per_arm in c(4, 30)) {
    set.seed(per_arm)
    meta <- two_arms(per_arm)
    x <- with_shift(noise_for(meta), meta$condition == "stim", 3)
    x <- with_shift(x, meta$sample == "s3", 15)
    fit <- function(cells) scDist(x[, cells], meta[cells, ], "condition", "sample", d = 0)$results
    all <- fit(TRUE)
    changes <- vapply(unique(meta$sample), function(sample) fit(meta$sample != sample)$Dist., 0) - all$Dist.
    expect_identical(all$influential.sample, names(which.max(abs(changes))))
    expect_relative(all$influence, changes[[all$influential.sample]], 0.01)
  }
})

test_that("the relative distance is free of scale and of the number of cells", {
  set.seed(6)
  for (cells in c(10, 200)) {
    meta <- two_arms(per_arm = 6, cells = cells)
    x <- with_shift(noise_for(meta, 400), meta$condition == "stim", 20)
    fit <- function(x) scDist(x, meta, "condition", "sample", d = 0, normalize = "none")$results$relative.dist
    expect_relative(fit(x), 20 / (0.5 * sqrt(400)), 0.1)
    expect_equal(fit(1000 * x), fit(x))
  }
})
