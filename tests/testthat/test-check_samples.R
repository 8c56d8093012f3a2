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
