set.seed(1)
meta <- two_arms(6, cells = 30, types = c("B", "T", "NK"))
counts <- planted(typed_counts(meta), meta$condition == "stim", rep(c(2, -2, 0), c(30, 30, 240)))
flags <- function(counts, meta) {
  samples <- check_samples(counts, meta, "condition", "sample", "type")$samples
  Filter(nzchar, setNames(samples$flag, samples$sample))
}

test_that("clean samples are described and not flagged", {
  checked <- check_samples(with_mitochondria(counts, meta$sample, 0.1), meta, "condition", "sample", "type")
  expect_output(print(checked), "Nothing is flagged")
  expect_equal(mean(checked$samples$mitochondrial), 0.1 / 1.1, tolerance = 0.2)
  depths <- check_samples(counts, meta, "condition", "sample", "type")$samples
  expect_equal(depths$depth, as.vector(tapply(Matrix::colSums(counts), meta$sample, mean)[depths$sample]))
  expect_no_warning(ggplot2::ggplot_build(plot_samples(checked, "depth")))
})

test_that("a swapped pair, a foreign sample and a wrong sex are named", {
  swapped <- transform(meta, condition = ifelse(xor(condition == "stim", donor == "d1"), "stim", "ctrl"))
  expect_mapequal(flags(counts, swapped), c(s1 = "looks like ctrl", s7 = "looks like stim"))

  foreign <- counts
  foreign[, meta$sample == "s3"] <- counts[sample(300), meta$sample == "s3"]
  expect_identical(flags(foreign, meta), c(s3 = "outlier"))

  is_female <- meta$donor %in% c("d1", "d2", "d3")
  sexed <- rbind(counts, XIST = rpois(nrow(meta), is_female), RPS4Y1 = rpois(nrow(meta), !is_female))
  stated <- cbind(meta, Sex = ifelse(is_female & meta$sample != "s2", "F", "M"))
  expect_identical(flags(sexed, stated), c(s2 = "stated male, but its genes say otherwise"))
})

test_that("a batch that follows the condition is flagged, and one that does not is not", {
  meta$run <- ifelse(meta$condition == "stim", 2, 1)
  meta$site <- meta$donor %in% c("d1", "d2", "d3")
  covariates <- check_samples(counts, meta, "condition", "sample", "type")$covariates
  expect_identical(covariates$flag[match(c("run", "site"), covariates$column)], c("follows the condition", ""))
})

test_that("blanks, infinite values and large numbers do not hide a column that follows the condition", {
  is_first <- meta$sample == "s1"
  meta$kit <- ifelse(is_first, "", paste("kit", meta$condition))
  meta$log_dose <- ifelse(is_first, -Inf, meta$condition == "stim")
  meta$thawed <- 20240301 + (meta$condition == "stim")
  covariates <- check_samples(counts, meta, "condition", "sample", "type")$covariates
  expect_identical(covariates$overlap[match(c("kit", "log_dose", "thawed"), covariates$column)], c(1, 1, 1))
})

test_that("a small condition with a large effect is not taken for outliers", {
  set.seed(2)
  meta <- two_arms(4, cells = 30, types = c("B", "T", "NK"))
  meta$condition <- rep(c("ctrl", "a", "b"), c(3, 3, 2))[match(meta$sample, paste0("s", 1:8))]
  expect_length(flags(planted(typed_counts(meta), meta$condition == "b", rep(c(2, -2, 0), c(30, 30, 240))), meta), 0)
})

test_that("donors that are spread over too many lanes are checked whole", {
  set.seed(3)
  meta <- expand.grid(donor = 1:60, lane = 1:45, type = c("B", "T"))
  meta$condition <- c("ctrl", "stim")[1 + meta$donor %% 2]
  x <- matrix(rpois(20 * nrow(meta), 3), 20)
  expect_message(study <- compare_conditions(x, meta, "condition", c("donor", "lane"), "type"), "pooled")
  parts <- c("samples", "covariates", "map")
  expect_equal(study$samples[parts], check_samples(x, meta, "condition", "donor", "type")[parts])

  # Sets are adjusted within each type, so the smallest p-value need not be a significant one.
  study$gene_sets <- data.frame(
    cluster = c("B", "T"),
    contrast = "stim vs ctrl",
    gene.set = c("chance", "real"),
    p.val = c(0.001, 0.002),
    p.adj = c(0.2, 0.01)
  )
  expect_output(print(study), "Leading gene sets\\W+real\n")
})

test_that("a sample of three cells is neither flagged nor far out on the map", {
  kept <- meta$sample != "s1" | !duplicated(meta[c("sample", "type")])
  checked <- check_samples(counts[, kept], meta[kept, ], "condition", "sample", "type")
  expect_identical(unique(checked$samples$flag), "")
  expect_false(checked$map$sample[which.max(checked$map$x^2 + checked$map$y^2)] == "s1")
})

test_that("a swapped donor of kang16 is named, and nobody else", {
  data <- real_data("kang16")
  own <- data$meta$donor == data$meta$donor[1]
  data$meta$condition <- ifelse(xor(data$meta$condition == "stim", own), "stim", "ctrl")
  samples <- suppressMessages(check_samples(data$x, data$meta, "condition", c("donor", "sample"), "cell_type"))$samples
  expect_setequal(samples$sample[nzchar(samples$flag)], data$meta$sample[own])
})

test_that("the sex check reads Ensembl IDs, and says when it could not be made", {
  set.seed(4)
  is_female <- meta$donor %in% c("d1", "d2", "d3")
  stated <- cbind(meta, sex = ifelse(is_female & meta$sample != "s2", "F", "M"))
  sexed <- rbind(counts, rpois(nrow(meta), is_female), rpois(nrow(meta), !is_female))
  named <- function(names) `rownames<-`(sexed, c(rownames(counts), names))
  for (names in list(c("ENSG00000229807.13", "ENSG00000129824.16"), c("ENSMUSG00000086503", "ENSMUSG00000069045"))) {
    expect_identical(flags(named(names), stated), c(s2 = "stated male, but its genes say otherwise"))
  }
  why <- function(x, meta) check_samples(x, meta, "condition", "sample", "type")$unchecked["sex"]
  sexed <- named(c("Xist", "Ddx3y"))
  expect_true(is.na(why(sexed, stated)))
  expect_match(why(counts, stated), "neither XIST nor a Y gene")
  expect_match(why(sexed, meta), "no column")
  expect_match(why(sexed, transform(stated, sex = ifelse(sample == "s1", "2", sex))), "in 1 sample, `sex` says neither")
})

test_that("the printout names the checks that were not made", {
  set.seed(5)
  markers <- matrix(rnorm(3 * nrow(meta)), 3, dimnames = list(c("a", "b", "c"), NULL))
  checked <- check_samples(markers, meta, "condition", "sample")
  expect_output(print(checked), "Not checked:\n  composition: .*\n  swapped conditions: .*\n  sex, depth, ")
  made <- c("expression", "composition", "swapped conditions", "depth")
  expect_false(any(made %in% names(check_samples(counts, meta, "condition", "sample", "type")$unchecked)))
})

test_that("a sort of T cells is flagged among real bloods, and a large or a small sample is not", {
  set.seed(6)
  whole <- as.matrix(read.csv(shared_path("data", "abundance", "gong_medium.csv"), row.names = 1))
  is_t_cell <- grepl("T_cell|gdT|MAIT|Treg|CD8aa", colnames(whole))
  flagged <- function(sizes, kept = 1) {
    shares <- whole[sample(nrow(whole), 12), ]
    shares[1, !is_t_cell] <- kept * shares[1, !is_t_cell]
    counts <- t(vapply(1:12, function(at) drop(rmultinom(1, sizes[at], shares[at, ])), whole[1, ]))
    nzchar(judge_samples(composition_profiles(counts), gl(2, 6), may_swap = FALSE)$flag)
  }
  sorted <- replicate(30, flagged(rep(2000, 12), kept = 0.01))
  expect_gte(mean(sorted[1, ]), 0.8)
  expect_lte(mean(sorted[-1, ]), 0.02)
  expect_lte(mean(replicate(20, flagged(c(20000, rep(200, 11)))[1])), 0.1)
  expect_lte(mean(replicate(20, flagged(c(20, rep(2000, 11)))[1])), 0.1)
})

test_that("leukaemias are not flagged for being more varied than normal samples", {
  checked <- suppressMessages(check_samples(read_cohort("aml"), "condition", "sample"))
  expect_lte(sum(nzchar(checked$samples$flag)), 1)
})

test_that("a varied condition is not flagged whole, and an outlier in the other still is", {
  set.seed(7)
  profiles <- matrix(rnorm(24 * 200), 24) * rep(c(1, 2.5), c(18, 6))
  judged <- function(profiles) {
    type <- list(profiles = profiles, noise = rep(1, 24), samples = 1:24, cells = rep(1000, 24))
    which(nzchar(judge_samples(list(type), factor(1:24 > 18))$flag))
  }
  expect_identical(judged(profiles), integer())
  expect_identical(judged(profiles * c(2.5, rep(1, 23))), 1L)
})
