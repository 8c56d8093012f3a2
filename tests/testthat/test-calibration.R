# A quick version of bench/calibration.R. Each replicate is one cell type.

replicate_study <- function(samples, fixed, random, sizes, distance, along, prepare = identity) {
  meta <- prepare(expand_samples(merge(samples, data.frame(type = seq_len(300)))))
  meta$own <- paste(meta$type, meta$sample)
  meta$shared <- paste(meta$type, meta$donor)
  x <- with_shift(noise_for(meta, 50, sizes), along(meta), distance)
  scDist(x, meta, fixed, random, "type", d = 0)$results
}

# The bounds are the benchmark's, plus two standard errors at this many replicates.
expect_calibrated <- function(..., along = function(meta) meta$condition == "stim") {
  null <- replicate_study(..., distance = 0, along = along)
  testthat::expect_lt(mean(null$p.val < 0.05), 0.065 + 0.025)
  shifted <- replicate_study(..., distance = 4, along = along)
  testthat::expect_gt(mean(shifted[[2]] <= 4 & shifted[[3]] >= 4), 0.92 - 0.025)
  testthat::expect_gt(mean(shifted$p.val < 0.05), 0.5)
}

samples_of <- function(per_arm) {
  cbind(unique(two_arms(per_arm)), cells = sample(4:20, 2 * per_arm, replace = TRUE))
}

test_that("unpaired and paired designs are calibrated", {
  set.seed(1)
  expect_calibrated(samples_of(3), "condition", "sample", c(own = 0.4))
  expect_calibrated(samples_of(8)[-(1:4), ], "condition", "sample", c(own = 0.4))
  expect_calibrated(samples_of(4), "condition", "donor", c(own = 0.4, shared = 1))
})

test_that("labels reused in both arms of an unpaired design are calibrated", {
  set.seed(2)
  expect_calibrated(samples_of(3), "condition", "donor", c(own = 0.4))
})

test_that("dose and an interaction are calibrated", {
  set.seed(3)
  samples <- cbind(samples_of(6), dose = c(0, 0.5, 1), genotype = c("ko", "wt"))
  expect_calibrated(samples, "dose", "sample", c(own = 0.4), along = function(meta) meta$dose)
  both <- function(meta) meta$condition == "stim" & meta$genotype == "wt"
  expect_calibrated(samples, "condition:genotype", "sample", c(own = 0.3), along = both)
})

test_that("a cell-level covariate that differs between the arms is calibrated", {
  set.seed(4)
  add_cycle <- function(meta) cbind(meta, cycle = rnorm(nrow(meta), 2 * (meta$condition == "stim")))
  expect_calibrated(samples_of(4), c("condition", "cycle"), "sample", c(own = 0.2), prepare = add_cycle)
})

test_that("with cells as replicates, pseudo-batches are calibrated", {
  set.seed(5)
  expect_calibrated(samples_of(4), "condition", NULL, c())
})

test_that("halving one arm's depth in a real null gives no excess of false positives", {
  data <- real_data("kang_ctrl8")
  set.seed(6)
  p <- replicate(25, {
    data$meta$condition <- data$meta$donor %in% sample(unique(data$meta$donor), 4)
    counts <- thinned(data$x, data$meta$condition)
    suppressMessages(scDist(counts, data$meta, "condition", "donor", "cell_type", d = 0))$results$p.val
  })
  expect_lt(mean(p < 0.05, na.rm = TRUE), 0.065 + 0.03)
})

test_that("paired donors stay the replicates when their libraries or lanes are named too", {
  set.seed(7)
  add_lanes <- function(meta) cbind(meta, lane = rep_len(1:4, nrow(meta)))
  samples <- cbind(unique(two_arms(3)), cells = 16)
  for (random in list(c("donor", "lane"), "donor/lane")) {
    expect_calibrated(samples, "condition", random, c(own = 0.4), prepare = add_lanes)
  }
})

test_that("a skewed variable, or a few donors against many, keeps the level of scores", {
  set.seed(8)
  level <- function(draw) {
    one_study <- function() {
      score_effects(data.frame(sample = 1:34, v = draw(), matrix(rlnorm(34 * 25, 0, 1.5), 34)), "v", "sample")$p.val
    }
    mean(replicate(20, one_study()) < 0.05)
  }
  expect_lt(level(function() rlnorm(34, 0, 1.5)), 0.075)
  expect_lt(level(function() 1:34 <= 4), 0.075)
})
