# Types × samples, with noise between samples. The second half of the samples is treated.
drawn_counts <- function(fold, per_arm = 6, cells = 3000) {
  shares <- c(A = 30, B = 20, C = 15, D = 10, E = 10, F = 6, G = 4, H = 3, I = 1, J = 1)
  draw <- function(is_treated) drop(rmultinom(1, cells, shares * fold^is_treated * rlnorm(10, 0, 0.2)))
  vapply(rep(0:1, each = per_arm), draw, shares)
}
samples <- data.frame(sample = paste0("s", 1:12), condition = rep(c("ctrl", "stim"), each = 6))

test_that("when the largest type grows, the others are not called", {
  set.seed(1)
  fold <- c(4, rep(1, 9))
  runs <- replicate(
    100,
    suppressWarnings(abundance_effects(drawn_counts(fold), samples, "condition")),
    simplify = FALSE
  )
  column <- function(name) vapply(runs, `[[`, fold, name)
  expect_true(all(column("p.adj")[1, ] < 0.05))
  expect_lt(mean(column("p.val")[-1, ] < 0.05), 0.075)
  expect_gt(mean(column("low") <= log2(fold) & column("high") >= log2(fold)), 0.92)
  expect_equal(mean(column("estimate")[1, ]), 2, tolerance = 0.05)
})

test_that("cells, their table of counts and their percentages agree", {
  set.seed(2)
  counts <- drawn_counts(c(1, 3, rep(1, 8)), cells = 300)
  cells <- cbind(samples[rep(col(counts), counts), ], type = rownames(counts)[rep(row(counts), counts)])
  found <- abundance_effects(cells, "condition", "sample", "type")
  expect_equal(tidy(found), tidy(abundance_effects(counts, samples, "condition")))
  expect_equal(found$percent, unname(rowMeans(counts[, 7:12])) / 3)
  expect_no_warning(ggplot2::ggplot_build(plot_abundance(found)))
  expect_error(abundance_effects(prop.table(counts, 2), samples, "condition"), "Proportions")
  expect_error(abundance_effects(replace(counts, 1, Inf), samples, "condition"), "whole counts")
  expect_error(abundance_effects(t(counts), samples, "condition"), "transpose")
  expect_error(abundance_effects(cells, "condition", clusters = "type"), class = "cellshift_ignored_samples")

  shares <- abundance_effects(counts, samples, "condition", parent = c("A", "B"))
  of_parent <- log2(prop.table(counts[1:2, ], 2))
  expect_equal(shares$estimate, unname(rowMeans(of_parent[, 7:12] - of_parent[, 1:6])), tolerance = 0.05)
})

test_that("aliquots of one donor count once", {
  set.seed(3)
  counts <- drawn_counts(1)
  aliquots <- cbind(samples, donor = rep(c("a", "b", "c", "d", "e", "f"), each = 2))
  expect_message(found <- abundance_effects(counts, aliquots, "condition"), "donor")
  pooled <- abundance_effects(
    `colnames<-`(t(rowsum(t(counts), aliquots$donor)), NULL),
    samples[c(1:3, 7:9), ],
    "condition"
  )
  expect_equal(tidy(found), tidy(pooled))
  aliquots$donor[1:6] <- "only"
  expect_true(all(is.na(abundance_effects(counts, aliquots, "condition", "donor")$p.val)))
})

test_that("it says so when the data cannot tell which types stood still", {
  set.seed(4)
  expect_warning(
    abundance_effects(drawn_counts(rep(c(1, 6), 5)), samples, "condition"),
    class = "cellshift_unclear_reference"
  )
})

test_that("scores get Welch's test, the paired t test, and a regression's slope", {
  set.seed(5)
  scores <- cbind(samples[c("sample", "condition")], pair = rep(1:6, 2), score = rnorm(12, sd = rep(c(1, 3), each = 6)))
  same_as <- function(found, test) {
    expect_equal(unlist(found[c("low", "high", "p.val")]), c(test$conf.int, test$p.value), ignore_attr = TRUE)
  }
  same_as(
    score_effects(scores[-1, ], "condition", "sample", score = "score"),
    t.test(scores$score[7:12], scores$score[2:6])
  )
  same_as(score_effects(scores, "condition", "pair"), t.test(scores$score[7:12], scores$score[1:6], paired = TRUE))
  scores$age <- runif(12, 20, 80)
  line <- lm(score ~ age, scores)
  same_as(
    score_effects(scores, "age", "sample", score = "score"),
    list(conf.int = confint(line)[2, ], p.value = anova(line)[1, 5])
  )

  repeated <- transform(scores[rep(1:12, 3), ], donor = sample, sample = 1:36)
  expect_equal(
    suppressMessages(score_effects(repeated, "condition", score = "score"))$p.val,
    score_effects(scores, "condition", "sample", score = "score")$p.val
  )
  names(repeated)[names(repeated) == "donor"] <- "case"
  expect_error(score_effects(repeated, "condition", score = "score"), "case", class = "cellshift_unclear_replicates")
})

test_that("Salmonella's enterocytes lead in the mouse gut", {
  mice <- read.csv(shared_path("data", "abundance", "haber_gut.csv"))
  found <- suppressWarnings(abundance_effects(t(mice[-(1:2)]), mice[1:2], "condition"))
  found <- found[startsWith(found$contrast, "Salm"), ]
  expect_identical(found$cluster[which.min(found$p.val)], "Enterocyte")
  expect_gt(found$low[found$cluster == "Enterocyte"], 0)
})

test_that("real cytometry: paired B cells are found, and one adult's aliquots are one donor", {
  set.seed(6)
  open <- function(name) {
    path <- function(...) shared_path("data", "cyto", name, ...)
    suppressMessages(read_fcs(path(), path("samples.csv"), path("panel.csv")))
  }
  blood <- open("bodenmiller_bcrxl")
  types <- ifelse(blood$CD20 > 3, "B", ifelse(blood$CD3 > 2, ifelse(blood$CD4 > 2, "CD4", "CD8"), "other"))
  # Here every type moves, so there is no reference, and no p-value may be small unless its interval excludes zero.
  expect_warning(found <- abundance_effects(blood, "condition", "donor", types), class = "cellshift_unclear_reference")
  expect_identical(found$p.val < 0.05, found$low * found$high > 0)
  found <- abundance_effects(blood, "condition", "donor", types, parent = unique(types))
  expect_lt(found$p.adj[found$cluster == "B"], 0.05)
  expect_lt(found$high[found$cluster == "B"], 0)

  cords <- open("aurora")
  found <- abundance_effects(cords, "age", c("donor", "sample"), sample(4, ncol(cords), replace = TRUE))
  expect_match(found$note, "one sample")
  expect_true(all(is.na(found$p.val)))
})

test_that("a type that one arm lacks has an infinite far bound, and cannot be the reference", {
  set.seed(7)
  counts <- drawn_counts(rep(1, 10))
  counts[1:4, 7:12] <- 0
  found <- suppressWarnings(abundance_effects(counts, samples, "condition"))
  expect_identical(found$low[1:4], rep(-Inf, 4))
  expect_true(all(found$p.adj[1:4] < 0.05) && all(found$p.adj[-(1:4)] > 0.05))
  expect_false(any(found$is.reference[1:4]))
  expect_equal(2 * pt(-abs(found$estimate / found$se), found$df)[1:4], found$p.val[1:4], tolerance = 1e-4)
})

test_that("with two types, their ratio is tested, and the result says that either may have moved", {
  set.seed(8)
  counts <- drawn_counts(c(1, 8, rep(1, 8)))[1:2, ]
  expect_warning(found <- abundance_effects(counts, samples, "condition"), "may come from either")
  expect_lt(min(found$p.adj), 0.001)
  expect_lt(abs(diff(found$estimate) - 3), 0.6)
})
