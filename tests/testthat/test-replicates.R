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
  expect_identical(contrast(c("non-diabetic", "pre-diabetic")), "pre-diabetic vs non-diabetic")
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

test_that("where the labels have two readings, a conventional name or the user decides", {
  renamed <- function(name) stats::setNames(meta, replace(names(meta), names(meta) == "donor", name))
  by_name <- function(name, ...) estimates(fit(random = c(name, "library"), data = renamed(name), ...))
  as_donors <- estimates(fit())
  expect_equal(by_name("Patient.ID"), as_donors)
  expect_equal(by_name("study_id", replicates = "study_id"), as_donors)
  expect_equal(estimates(fit(random = c("study_id", "sample"), data = renamed("study_id"))), as_donors)
  expect_equal(
    estimates(scDist(x, renamed("x"), ~ condition + (condition | x) + (1 | library), clusters = "type")),
    as_donors
  )
  expect_equal(estimates(scDist(x, meta, "condition", clusters = "type", replicates = "donor")), as_donors)
  expect_equal(by_name("site"), by_name("study_id", replicates = "library"))
  expect_gt(max(abs(by_name("site") - as_donors)), 0.01)
  for (name in c("study_id", "patient_age", "donor_pool", "seqBatch")) {
    expect_error(by_name(name), paste0(name, '".*replicates = "library"'), class = "cellshift_unclear_replicates")
  }
  meta$mouse <- meta$library
  expect_error(fit(random = c("donor", "mouse"), data = meta), class = "cellshift_unclear_replicates")
})

test_that("no name overrules the structure", {
  meta[c("cage", "mouse")] <- meta[c("sample", "library")]
  expect_equal(estimates(fit(random = c("cage", "mouse"), data = meta)), estimates(fit(random = "sample")))
  expect_error(fit(random = c("cage", "mouse"), data = meta, replicates = "mouse"), "cage")
})

test_that("a covariate of shared numbers is fitted as groups, or asked about, and is a line only when stated", {
  meta$run <- c(2, 3, 7)[as.integer(factor(meta$sample)) %% 3 + 1]
  by_run <- function(fixed, ..., cells = TRUE) {
    estimates(scDist(x[, cells], meta[cells, ], fixed, "sample", "type", d = 0, ...))
  }
  expect_message(found <- by_run(~ condition + run), "fitted as groups")
  expect_equal(found, by_run(~ condition + factor(run)))
  expect_equal(by_run(~ condition + I(run)), by_run(~ condition + run, slope = TRUE))
  expect_gt(max(abs(by_run(~ condition + I(run)) - found)), 0.01)
  few <- meta$sample %in% c("s1", "s2", "s3", "s4", "s6", "s7", "s8")
  expect_error(by_run(~ condition + run, cells = few), class = "cellshift_numbered_groups")
})

test_that("a named argument keeps its role, whatever comes by position", {
  cells <- as_cell_set(x, meta)
  expected <- fit()$results
  expect_identical(scDist(cells, "condition", random.effects = "donor", "type", d = 0)$results, expected)
  expect_identical(scDist(cells, "condition", clust = "type", "donor", d = 0)$results, expected)
  expect_identical(lapply(list(cells), scDist, "condition", random = "donor", "type", d = 0)[[1]]$results, expected)
  expect_error(scDist(cells, "donor", fixed.effects = "condition"), "must be a data frame")
})
