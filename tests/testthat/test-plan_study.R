plan_of <- function(x, meta, ...) plan_study(x, meta, "condition", "sample", "type", ...)

power_of <- function(plan, outcome, cluster = plan$cluster[1]) {
  plan$power[plan$outcome == outcome & plan$cluster == cluster]
}

# Counts of eight types in each of 2 * n samples. The first type is `fold` times as common in the second arm.
type_table <- function(n, fold = 1, cells = 300) {
  meta <- data.frame(sample = seq_len(2 * n), donor = seq_len(n), condition = rep(c("ctrl", "stim"), each = n))
  means <- matrix(cells * rlnorm(16 * n, 0, 0.4), 8) * rbind(fold^(meta$condition == "stim"), matrix(1, 7, 2 * n))
  list(x = matrix(rpois(16 * n, means), 8, dimnames = list(letters[1:8], NULL)), meta = meta)
}

test_that("the power of a t test agrees with its exact value", {
  exact <- power.t.test(c(6, 12, 30), delta = 1, strict = TRUE)$power
  expect_equal(call_rust(wrap__t_power, sqrt(c(6, 12, 30) / 2), c(10, 22, 58), 0.05), exact, tolerance = 0.01)
})

test_that("the predicted power for abundance is what the test reaches", {
  set.seed(1)
  is_found <- function(study) {
    suppressWarnings(abundance_effects(study$x, study$meta, "condition", "sample"))$p.adj[1] < 0.05
  }
  reached <- mean(replicate(150, is_found(type_table(12, 1.5))))
  predict <- function(pilot) plan_study(pilot$x, pilot$meta, "condition", "sample", n = 12, abundance = log2(1.5))$power
  expect_lt(abs(mean(replicate(10, predict(type_table(4)))) - reached), 0.1)
})

test_that("the predicted power for expression is what the tests reach", {
  set.seed(2)
  draw <- function(n, size) {
    meta <- two_arms(n, 10, types = "T")
    list(x = noise_for(meta, 100, c(sample = 0.3)) + outer(1:100 <= 20, meta$condition == "stim") * size, meta = meta)
  }
  predicted <- function(size, outcome) {
    mean(replicate(5, with(draw(4, 0), power_of(plan_of(x, meta, n = 10, effect = size, changed = 20), outcome))))
  }
  p <- replicate(80, with(draw(10, 0.27), scDist(x, meta, "condition", "sample", d = 0)$results$p.val))
  expect_lt(abs(predicted(0.27, "distance") - mean(p < 0.05)), 0.15)
  shares <- replicate(20, with(draw(10, 0.6), mean(gene_effects(x, meta, "condition", "sample")$p.adj[1:20] < 0.05)))
  expect_lt(abs(predicted(0.6, "genes") - mean(shares)), 0.1)
})

test_that("the predicted share of genes is what the test reaches on real counts", {
  set.seed(7)
  data <- real_data("onek1k")
  is_used <- data$meta$cell_type == "cd4nc"
  draw <- function(n) {
    donors <- sample(unique(data$meta$donor), 2 * n)
    meta <- data$meta[is_used & data$meta$donor %in% donors, ]
    meta <- data.frame(sample = meta$donor, condition = meta$donor %in% donors[1:n], type = "T")
    list(x = data$x[, is_used & data$meta$donor %in% donors], meta = meta)
  }
  found_share <- function(study) {
    change <- replace(numeric(1000), sample(which(Matrix::rowMeans(study$x) >= 0.05), 100), c(0.5, -0.5))
    found <- gene_effects(planted(study$x, study$meta$condition, change), study$meta, "condition", "sample")
    sum(found$p.adj[change != 0] < 0.05, na.rm = TRUE) / 100
  }
  predict <- function(pilot) power_of(plan_of(pilot$x, pilot$meta, n = 15, effect = 0.5, changed = 100), "genes")
  reached <- mean(replicate(8, found_share(draw(15))))
  expect_gt(reached, 0.15)
  expect_lt(abs(mean(replicate(8, predict(draw(6)))) - reached), 0.06)
})

test_that("more cells help where counting is the noise, and pairs help where donors are", {
  set.seed(3)
  # A large pilot, so that each type's own variance is well measured.
  advice <- function(cells) {
    summary(with(type_table(40, cells = cells), plan_study(x, meta, "condition", "sample", abundance = 0.3)))$more
  }
  expect_gt(mean(advice(1.5) == "cells or donors"), 0.5)
  expect_identical(unique(advice(3000)), "donors")

  meta <- two_arms(5, 20, types = "T")
  x <- noise_for(meta, 60, c(donor = 1, sample = 0.1))
  plan <- function(random) {
    power_of(plan_study(x, meta, "condition", random, n = 10, effect = 0.5, changed = 10), "genes")
  }
  expect_gt(plan("donor"), 0.8)
  expect_lt(plan("sample"), 0.1)
})

test_that("a pilot's own effect is believed only where it stands out from the noise", {
  set.seed(4)
  meta <- two_arms(4, 20, types = c("changed", paste0("still", 1:6)))
  x <- with_shift(noise_for(meta, 100, c(sample = 0.1)), meta$condition == "stim" & meta$type == "changed", 3)
  plan <- plan_of(x, meta, n = 10)
  expect_gt(power_of(plan, "distance", "changed"), 0.95)
  expect_lt(median(plan$power[plan$outcome == "distance" & plan$cluster != "changed"]), 0.2)
})

test_that("controls alone will do, as cells or as a pseudobulk", {
  set.seed(5)
  meta <- two_arms(3, 30, types = c("B", "T", "NK"))
  x <- typed_counts(meta, 200)
  settings <- list(random.effects = "sample", effect = 0.4, abundance = 0.3, fraction = c(0.5, 1))
  plan <- do.call(plan_study, c(list(x, meta, clusters = "type"), settings))
  expect_identical(nrow(plan), 3L * 3L * 2L * 28L)
  expect_equal(do.call(plan_study, c(list(pseudobulk(x, meta, "sample", "type")), settings))$power, plan$power)
  meta$condition <- "ctrl"
  expect_equal(do.call(plan_study, c(list(x, meta, "condition", clusters = "type"), settings))$power, plan$power)
  expect_error(plan_of(x, meta), "state one")

  genes <- matrix(power_of(plan, "genes"), 28)
  expect_true(all(diff(genes) > 0) && all(genes[, 2] > genes[, 1]))
  needed <- subset(summary(plan), cluster == "B" & outcome == "distance" & fraction == 1)$n
  expect_identical(needed, min(subset(plan, cluster == "B" & outcome == "distance" & fraction == 1 & power >= 0.8)$n))
  expect_output(print(plan), "fewest donors an arm for 80% power")
  expect_identical(class(tidy(plan)), "data.frame")
  page <- report(plan, withr::local_tempfile(fileext = ".html"))
  expect_match(paste(readLines(page), collapse = ""), "We predicted power")

  named <- function(size) power_of(plan_of(x, meta, n = 10, effect = c(g4 = size, g5 = -size, g10 = size)), "genes")
  expect_gt(named(2), named(0.2) + 0.5)
})

test_that("lanes that every donor is spread over are pooled, as they are in the test of abundance", {
  set.seed(7)
  meta <- two_arms(5, 300)
  meta$type <- sample(letters[1:5], 3000, TRUE)
  meta$lane <- sample(paste0("L", 1:6), 3000, TRUE)
  x <- counts_for(meta, 20)
  power <- function(random) plan_study(x, meta, "condition", random, "type", n = 6, abundance = 0.3)$power
  expect_equal(power(c("sample", "lane")), power("sample"))
})

test_that("bad input is named", {
  set.seed(6)
  meta <- two_arms(3, 10, types = "T")
  x <- noise_for(meta)
  expect_error(plan_of(x[, meta$sample == "s1"], meta[meta$sample == "s1", ], effect = 1), "has one donor")
  is_one <- meta$donor == "d1"
  expect_error(plan_study(x[, is_one], meta[is_one, ], "condition", c("donor", "sample")), "has one donor")
  expect_error(plan_study(counts_for(meta), meta, "condition"), class = "cellshift_ignored_samples")
  expect_error(plan_of(x, meta, n = 1), "at least 3")
  expect_error(plan_of(x, meta, fraction = 0), "fraction")
  expect_error(plan_of(x, meta, effect = c(nothing = 1)), "does not have")
  expect_error(plan_of(x, meta, effect = 1:2), "named")
  expect_error(plan_of(x, meta, effect = 1, changed = 1000), "60 features")
  expect_error(plan_of(x, meta, abundance = 1), "two cell types")
  meta$age <- sqrt(as.integer(factor(meta$sample)))
  expect_error(plan_study(x, meta, "age", "sample"), "two arms")
})
