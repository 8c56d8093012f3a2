methods <- c("calibrated", "published")

cohort <- function(per_arm = 4, seed = 1) {
  set.seed(seed)
  meta <- two_arms(per_arm, types = c("B", "T"))
  list(meta = meta, x = with_shift(noise_for(meta, 30, c(sample = 0.2)), meta$condition == "stim", 5))
}

fit_cells <- function(data, cells = TRUE, fixed = "condition", random = "sample", ...) {
  scDist(data$x[, cells], data$meta[cells, ], fixed, random, "type", ...)
}

test_that("three conditions give two contrasts per type, against ref_level", {
  data <- cohort(6)
  data$meta$condition[data$meta$sample %in% c("s1", "s2", "s3")] <- "vehicle"
  for (method in methods) {
    out <- fit_cells(data, method = method)
    expect_identical(rownames(out$results), c("B: stim", "B: vehicle", "T: stim", "T: vehicle"))
    expect_named(out$vals, rownames(out$results))
    expect_identical(out$results$Dist. > 3, c(TRUE, FALSE, TRUE, FALSE))
    expect_identical(out$results$p.adj, p.adjust(out$results$p.val, "BH"))

    turned <- fit_cells(data, method = method, ref_level = "stim")
    expect_identical(turned$results$contrast[1:2], c("ctrl vs stim", "vehicle vs stim"))
    expect_equal(estimates(turned)[1, ], estimates(out)[1, ], tolerance = 1e-6)
    expect_equal(turned$vals[[1]]$beta.hat, -out$vals[[1]]$beta.hat, tolerance = 1e-6)
  }
  expect_error(fit_cells(data, ref_level = "Ctrl"), "levels are .*ctrl")
})

test_that("a numeric condition gives distance per unit", {
  data <- cohort()
  data$meta$dose <- 10 * (data$meta$condition == "stim")
  for (method in methods) {
    per_unit <- estimates(fit_cells(data, fixed = "dose", method = method))
    expect_equal(t(t(per_unit) * c(10, 10, 10, 1)), estimates(fit_cells(data, method = method)), tolerance = 1e-6)
  }
  expect_identical(fit_cells(data, fixed = "dose", ref_level = 10)$results$contrast[1], "0 vs 10")
})

test_that("an interaction brings its main effects, and a simple effect says where it is measured", {
  data <- cohort(6)
  data$meta$genotype <- ifelse(data$meta$donor %in% c("d1", "d2", "d3"), "ko", "wt")
  out <- fit_cells(data, fixed = "condition:genotype", method = "published")
  expect_identical(out$results$contrast[1], "stim vs ctrl, by ko vs wt")
  expect_lt(max(out$results$Dist.), 2)
  expect_identical(fit_cells(data, fixed = "condition * genotype", method = "published")$results, out$results)
  direct <- lm(out$vals$B$scores ~ condition * genotype, out$vals$B$data)
  expect_equal(out$vals$B$beta, unname(coef(direct)[4, ]))
  simple <- fit_cells(data, fixed = c("condition", "condition:genotype"), ref_level = c(genotype = "wt"))
  expect_output(print(simple), "stim vs ctrl, at genotype wt")

  holed <- with(data$meta, !(type == "B" & genotype == "wt" & condition == "stim"))
  expect_match(fit_cells(data, holed, "condition:genotype")$results["B", "note"], "combination")
})

test_that("a covariate identical to the condition gives no estimate and names both", {
  data <- cohort()
  data$meta$batch <- ifelse(data$meta$condition == "stim", "one", "two")
  data$meta$day <- 3 + 2 * (data$meta$condition == "stim")
  for (method in methods) {
    expect_error(fit_cells(data, fixed = c("condition", "batch"), method = method), "condition.*batch")
    expect_error(fit_cells(data, fixed = c("condition", "day"), method = method), class = "cellshift_confounded")
    expect_error(fit_cells(data, fixed = c("condition", "sample"), method = method), "condition.*sample")
    as_random <- fit_cells(data, random = c("sample", "batch"), method = method)$results
    expect_identical(is.na(as_random$p.val) & grepl("batch", as_random$note), c(TRUE, TRUE))
  }
  data$meta$batch[data$meta$type == "T" & data$meta$donor == "d1"] <- "one"
  out <- fit_cells(data, fixed = c("condition", "batch"))$results
  expect_identical(is.na(out$Dist.), c(TRUE, FALSE))
  expect_match(out["B", "note"], "condition.*batch")
})

test_that("a constant or redundant covariate is dropped for that type only", {
  data <- cohort()
  data$meta$sex <- ifelse(data$meta$type == "T" & data$meta$donor %in% c("d1", "d2"), "f", "m")
  data$meta$age <- as.integer(factor(data$meta$donor))^2
  data$meta$months <- 12 * data$meta$age
  for (method in methods) {
    fit <- function(..., cells = TRUE) fit_cells(data, cells, c("condition", ...), method = method, slope = TRUE)
    out <- fit("sex")
    expect_identical(out$results$note, c("`sex` dropped: constant in this type", ""))
    expect_equal(estimates(out)[1, ], estimates(fit())[1, ])
    expect_equal(estimates(out)[2, ], estimates(fit("sex", cells = data$meta$type == "T"))[1, ])

    out <- fit("age", "months")
    expect_match(out$results$note, "`months` dropped: redundant with `age`")
    expect_equal(estimates(out), estimates(fit("age")))
  }
})

test_that("labels that recur across conditions are read as paired, and said so", {
  data <- cohort()
  paired <- fit_cells(data, random = "donor")
  expect_output(print(paired), "read as\\s+paired")
  expect_no_match(paste(capture.output(fit_cells(data)), collapse = " "), "paired")
  expect_equal(estimates(paired), estimates(fit_cells(data, random = c("donor", "donor:condition"))))
  expect_identical(paired$results$n.samples, c(8L, 8L))

  expect_warning(fit_cells(data, random = "donor", method = "published"), class = "cellshift_paired_published")
  expect_no_warning(fit_cells(data, random = c("donor", "sample"), method = "published"))
})

test_that("a donor can be both a fixed and a random effect", {
  data <- cohort()
  both <- fit_cells(data, fixed = c("condition", "donor"), random = "donor")
  expect_equal(estimates(both), estimates(fit_cells(data, fixed = c("condition", "donor"))))
})

test_that("a type absent from an arm, or with one sample in it, keeps its row", {
  data <- cohort()
  whole <- estimates(fit_cells(data))
  without <- function(samples, ...) {
    fit_cells(data, !(data$meta$type == "B" & data$meta$sample %in% paste0("s", samples)), ...)
  }
  for (method in methods) {
    for (arm in list(1:4, 5:8)) {
      out <- without(arm, method = method)
      expect_true(all(is.na(estimates(out)[1, ])))
      expect_match(out$results["B", "note"], if (arm[1] == 1) "no cells.*ctrl" else "no cells.*stim")
      expect_named(out$vals, "T")
    }
    expect_identical(is.na(estimates(without(2:7, method = method))[1, ]), c(FALSE, TRUE, TRUE, TRUE))
    expect_match(without(6:8, method = method)$results["B", "note"], "one sample")
  }
  expect_identical(is.na(estimates(without(6:8))[1, ]), c(FALSE, TRUE, TRUE, TRUE))
  expect_identical(estimates(without(5:8))[2, ], whole[2, ])

  two_pairs <- without(c(3, 4, 7, 8), random = "donor")$results
  expect_identical(is.na(two_pairs$p.val), c(TRUE, FALSE))
  expect_match(two_pairs$note[1], "too few samples")
})

test_that("one donor's repeated samples are not an arm's replicates", {
  data <- cohort()
  data$meta$donor <- ifelse(data$meta$condition == "stim", "only", data$meta$donor)
  expect_identical(fit_cells(data, random = "donor/sample")$results$p.val, c(NA_real_, NA_real_))
})

test_that("tal1_chimera's missing types have a reason, and the rest an estimate", {
  data <- real_data("tal1_chimera")
  out <- scDist(data$x, data$meta, "condition", "sample", "cell_type", d = 0)$results
  present <- table(data$meta$cell_type, data$meta$condition)[out$cluster, ]
  expect_true(any(rowSums(present == 0) > 0 & rowSums(present) >= 20))
  expect_identical(is.na(out$Dist.), unname(rowSums(present == 0) > 0 | rowSums(present) < 20))
  expect_true(all(nzchar(out$note[is.na(out$p.val)])))
})

test_that("leaving out random.effects is an error that names any column of samples", {
  data <- cohort()
  fit <- function(meta, ...) scDist(data$x, meta, "condition", clusters = "type", d = 0, ...)
  expect_error(fit(data$meta), "sample", class = "cellshift_ignored_samples")
  bare <- data$meta[c("condition", "type")]
  expect_error(fit(cbind(bare, Patient.ID = as.integer(factor(data$meta$donor)))), "Patient.ID")
  expect_error(fit(bare), class = "cellshift_ignored_samples")
  expect_output(print(fit(data$meta, random.effects = NULL)), "not a population")
  expect_s3_class(scDist(data$x, data$meta, "condition", clusters = "type", method = "published"), "scDist")
})

test_that("missing values, unused levels and other kinds of column give the clean answer", {
  data <- cohort()
  for (method in methods) {
    clean <- fit_cells(data, -(1:4), method = method)$results
    holed <- data
    holed$meta$condition[1] <- NA
    holed$meta$sample[2] <- NA
    holed$meta$type[3:4] <- c(NA, "")
    expect_message(out <- fit_cells(holed, method = method), "Dropped 4 cells")
    expect_identical(out$results, clean)

    condition <- data$meta$condition
    kinds <- list(
      condition == "stim",
      ordered(condition),
      factor(condition, c("unused", "ctrl", "stim")),
      addNA(factor(condition))
    )
    for (kind in kinds) {
      other <- data
      other$meta$condition <- kind
      other$meta$type <- factor(data$meta$type, c("none", "B", "T"))
      other$meta$sample <- as.integer(factor(data$meta$sample)) - 1
      expect_equal(estimates(fit_cells(other, -(1:4), method = method)), unname(as.matrix(clean[1:4])))
    }
  }
})

test_that("named weights are matched by name, and the rest weigh zero", {
  data <- cohort()
  weights <- setNames(runif(30), rownames(data$x))
  for (method in methods) {
    fit <- function(weights) estimates(fit_cells(data, weights = weights, method = method))
    expect_identical(fit(rev(weights)), fit(unname(weights)))
    expect_message(some <- fit(weights[10:1]), "20 of the 30 genes")
    expect_identical(some, fit(c(unname(weights[1:10]), rep(0, 20))))
  }
  expect_error(fit_cells(data, weights = c(ISG15 = 1)), "ISG15")
})

test_that("a date-like covariate, a type that lacks a covariate, and nesting in the condition all work", {
  data <- cohort()
  data$meta$day <- as.integer(factor(data$meta$sample)) %% 3 * 7
  data$meta$date <- 20230101 + data$meta$day
  expect_equal(
    fit_cells(data, fixed = c("condition", "date"), slope = TRUE)$results,
    fit_cells(data, fixed = c("condition", "day"), slope = TRUE)$results
  )
  expect_identical(estimates(fit_cells(data, random = "condition/donor")), estimates(fit_cells(data)))
  data$meta$day[data$meta$type == "B"] <- NA
  expect_message(out <- fit_cells(data, fixed = c("condition", "day"), slope = TRUE), "Dropped 120")
  expect_identical(out$results$n.cells, c(0L, 120L))
})
