# Who the replicates are, and the ways of writing a design.

set.seed(1)
meta <- two_arms(5, cells = 24, types = c("B", "T"))
meta$library <- paste(meta$sample, rep_len(1:3, nrow(meta)))
x <- with_shift(noise_for(meta, 40, c(sample = 0.4, donor = 0.6)), meta$condition == "stim", 4)
fit <- function(fixed = "condition", random = "donor", ..., data = meta, values = x) {
  scDist(values, data, fixed, random, "type", d = 0, ...)
}

test_that("naming the finer groups of a donor's cells changes nothing", {
  expected <- estimates(fit())
  for (random in list(c("donor", "sample"), c("library", "donor"), "donor/library", c("donor", "sample", "library"))) {
    expect_equal(estimates(fit(random = random)), expected)
  }
  expect_equal(estimates(fit(random = c("sample", "library"))), estimates(fit(random = "sample")))
})

test_that("the effect of a lane that is crossed with donors is removed", {
  meta$lane <- sample(4, nrow(meta), replace = TRUE)
  shifted <- with_shift(x, meta$lane == 2, 30)
  by_lane <- function(values) estimates(fit(random = c("donor", "lane"), data = meta, values = values))
  expect_equal(by_lane(shifted), by_lane(x), tolerance = 1e-6)
  expect_output(print(fit(random = c("donor", "lane"), data = meta)), "`donor` \\(5 levels\\)")
})

test_that("a column that varies from cell to cell gives one slope for each donor", {
  meta$time <- runif(nrow(meta))
  drifting <- x + matrix(rnorm(40 * 5), 40)[, factor(meta$donor)] * rep(meta$time, each = 40)
  out <- fit("time", data = meta, values = drifting)
  expect_identical(out$results$n.samples, c(5L, 5L))
  expect_gt(min(out$results$p.val), 0.01)
  rising <- fit("time", data = meta, values = with_shift(x, meta$time, 10))$results
  expect_relative(rising$Dist., c(10, 10), 0.15)
  expect_lt(max(rising$p.val), 0.01)
})

test_that("a partly paired study uses its lone samples", {
  meta$donor[meta$sample %in% c("s9", "s10")] <- meta$sample[meta$sample %in% c("s9", "s10")]
  moved <- with_shift(x, meta$sample == "s10", 3)
  whole <- fit(data = meta)
  expect_identical(whole$results$n.samples, c(10L, 10L))
  expect_gt(min(abs(fit(data = meta, values = moved)$results$Dist. - whole$results$Dist.)), 1e-4)
})

test_that("a formula, and arguments by position, mean the same as the named arguments", {
  meta$age <- as.integer(factor(meta$sample))^2
  cells <- as_cell_set(x, meta)
  expected <- fit(c("condition", "age"), "donor/library", data = meta)$results
  expect_identical(
    scDist(x, meta, ~ condition + age + (1 | donor / library), clusters = "type", d = 0)$results,
    expected
  )
  expect_identical(scDist(cells, ~ condition + age + (1 | donor / library), clusters = "type", d = 0)$results, expected)
  expect_identical(scDist(cells, "condition", "donor", "type", d = 0)$results, fit()$results)
  expect_error(scDist(cells, ~ condition + log(age) + (1 | donor)), "log\\(age\\)")
  expect_error(scDist(cells, ~ condition + (condition | donor)), "cannot have")
})

test_that("consecutive numbers must be declared as groups or as amounts", {
  meta$group <- ifelse(meta$condition == "stim", 2, ifelse(meta$donor %in% c("d1", "d2"), 1, 3))
  expect_error(fit("group", "sample", data = meta), class = "cellshift_numbered_groups")
  expect_identical(fit("group", "sample", data = meta, ref_level = 1)$results$contrast[1:2], c("2 vs 1", "3 vs 1"))
  expect_identical(fit("group", "sample", data = meta, slope = TRUE)$results$contrast[1], "per unit of group")
})

test_that("the default reference is the level that is called a control", {
  contrast <- function(levels) {
    meta$condition <- levels[1 + (meta$condition == "stim")]
    fit(data = meta)$results$contrast[1]
  }
  expect_identical(contrast(c("Healthy", "COVID")), "COVID vs Healthy")
  expect_identical(contrast(c("vehicle", "drug")), "drug vs vehicle")
  expect_identical(contrast(c("pre", "post")), "post vs pre")
  expect_identical(contrast(c("b", "A")), "b vs A")
  expect_identical(contrast(factor(c("treated", "control"), c("treated", "control"))), "control vs treated")
})

test_that("all pairs of arms equal the contrasts against each reference, and combine into one test", {
  meta$arm <- c("a", "b", "c")[as.integer(factor(meta$sample)) %% 3 + 1]
  by_arm <- function(...) scDist(x, meta, "arm", "sample", "type", d = 0, ...)$results
  pairs <- by_arm(contrasts = "pairs")
  expect_identical(pairs$contrast[1:3], c("b vs a", "c vs a", "c vs b"))
  expect_equal(pairs[1:2, 1:4], by_arm()[1:2, 1:4], ignore_attr = TRUE)
  expect_equal(pairs[3, 1:4], by_arm(ref_level = "b")[2, 1:4], ignore_attr = TRUE)
  simes <- tapply(pairs$p.val, pairs$cluster, function(p) min(p.adjust(p, "BH")))
  expect_equal(by_arm(contrasts = "overall")$p.val, as.vector(simes))
})

test_that("only a column that names donors is taken for them", {
  expect_true(all(is_donor_name(c("donor", "Patient.ID", "mouse_no", "orig_subject", "ind"))))
  expect_false(any(is_donor_name(c("individuality", "patient_age", "donor_sex", "index"))))
  expect_true(all(is_donor_name(c("study_subject_id", "platelet_donor", "site_patient"))))
  expect_true(all(is_batch_name(c("donor_pool", "seqBatch", "Site.ID", "plate_well"))))
  expect_false(any(is_batch_name(c("study_subject_id", "platelet_count", "parasite_load"))))
})
