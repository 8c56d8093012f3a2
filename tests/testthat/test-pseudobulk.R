set.seed(1)
meta <- two_arms(4, cells = 25, types = c("B", "T", "NK"))
meta$cycle <- rnorm(nrow(meta))
counts <- planted(typed_counts(meta), meta$condition == "stim", rep(c(1.5, 0), c(20, 280)))
sums <- pseudobulk(counts, meta, "sample", "type")

test_that("a pseudobulk holds each sample's summed counts, and its metadata", {
  own <- meta$type == "T"
  expected <- t(rowsum(t(as.matrix(counts[, own])), meta$sample[own]))
  expect_equal(as.matrix(sums, cluster = "T")[, colnames(expected)], expected)
  samples <- as.data.frame(sums, cluster = "T")
  expect_identical(samples$condition, meta$condition[match(samples$sample, meta$sample)])
  expect_identical(rownames(as.data.frame(sums)), colnames(as.matrix(sums)))
  expect_output(print(sums), "3 cell types in 8 samples, from 600 cells")
})

test_that("every analysis gives the same from a pseudobulk as from its cells", {
  for (x in list(counts, noise_for(meta))) {
    summed <- pseudobulk(x, meta, "sample", "type")
    for (analysis in list(function(...) scDist(..., d = 0), gene_effects, abundance_effects, check_samples)) {
      expected <- tidy(analysis(x, meta, "condition", "donor", "type"))
      expect_equal(tidy(analysis(summed, fixed.effects = "condition", random.effects = "donor")), expected)
    }
  }
})

test_that("a pseudobulk never reads its cells again", {
  path <- write_h5ad(as_cell_set(counts, meta), withr::local_tempfile(fileext = ".h5ad"))
  from_file <- pseudobulk(path, samples = "sample", clusters = "type")
  unlink(path)
  expect_equal(estimates(scDist(from_file, "condition", "donor")), estimates(scDist(sums, "condition", "donor")))
})

test_that("what needs the cells is refused", {
  expect_error(scDist(sums, c("condition", "cycle"), "sample"), "cycle.*varies within")
  expect_error(scDist(sums, "condition", "sample", method = "published"), "cells themselves")
  expect_error(scDist(sums, "condition", "sample", d = 5), "leave `d` out")
  expect_error(scDist(sums, "condition"), class = "cellshift_ignored_samples")
})

test_that("a study stores only the genes that a type has, and still plots and repeats them all", {
  padded <- rbind(counts, matrix(0, 400, ncol(counts), dimnames = list(paste0("silent", 1:400), NULL)))[
    c(300:600, 1:299),
  ]
  run <- function(x) compare_conditions(x, meta, "condition", "donor", "type")
  study <- run(padded)
  expect_lt(
    object.size(attr(study$genes, "samples")$types),
    1.3 * object.size(attr(run(counts)$genes, "samples")$types)
  )
  type <- study$genes$cluster[1]
  expect_equal(plot_genes(study, type, "g1")$data$score, plot_genes(run(counts), type, "g1")$data$score)
  expect_true(all(plot_genes(study, type, "silent1")$data$score == 0))
  again <- function(...) withr::with_seed(1, cross_check(study, shuffles = 3, edger = FALSE, ...))$shuffles
  expect_equal(again(), again(x = padded, meta.data = meta))
})

test_that("a study in which no gene has an estimate prints, and has a report", {
  thinned <- matrix(rbinom(length(counts), as.vector(counts), 0.001), nrow(counts), dimnames = dimnames(counts))
  study <- suppressMessages(compare_conditions(thinned, meta, "condition", "donor", "type"))
  expect_identical(nrow(study$genes), 0L)
  expect_output(print(study), "Changed genes: +0")
  expect_true(file.exists(report(study, withr::local_tempfile(fileext = ".html"))))
})

test_that("compare_conditions() gives what each function gives alone", {
  sets <- list(raised = paste0("g", 1:20), other = paste0("g", 101:140))
  study <- compare_conditions(counts, meta, "condition", "donor", "type", gene_sets = sets)
  alone <- function(analysis, ...) analysis(counts, meta, "condition", "donor", "type", ...)
  expect_equal(tidy(study$distances), tidy(alone(scDist, d = 0)))
  expect_equal(tidy(study$abundance), tidy(alone(abundance_effects)))
  expect_equal(tidy(study$samples), tidy(alone(check_samples)))
  genes <- tidy(alone(gene_effects))
  expect_equal(tidy(study$genes), genes[!is.na(genes$estimate), ], ignore_attr = "row.names")
  expect_equal(tidy(study$gene_sets), tidy(gene_set_effects(alone(gene_effects), sets)))
  expect_identical(as.data.frame(study)$top.gene.set, rep("raised", 3))
  expect_lt(length(capture.output(print(study))), 25)

  path <- withr::local_tempfile()
  write.csv(tidy(study), path, row.names = FALSE)
  expect_equal(read.csv(path), tidy(study))
  page <- paste(readLines(report(study, withr::local_tempfile())), collapse = " ")
  expect_match(page, "raised")
  expect_no_match(page, "Cytometry|scQUEST")
})

test_that("compare_conditions() tests the markers of a table of cytometry", {
  cohort <- simulate_cytometry(healthy = 4, tumours = 4, cells = 200)
  cohort$CD45 <- cohort$CD45 * ifelse(cohort$group == "healthy", 1, 4)
  study <- suppressMessages(suppressWarnings(compare_conditions(cohort, "group", "sample", "cell_type")))
  expect_gt(min(study$genes$estimate[study$genes$gene == "CD45"], na.rm = TRUE), 0)
  expect_output(print(study), "Changed markers")
})

test_that("a pseudobulk counts the cells that it drops, and says once that it drops samples", {
  counts[, meta$type == "B" & meta$sample == "s1"] <- 0
  meta$age <- replace(as.integer(factor(meta$sample))^2, meta$sample == "s2", NA)
  summed <- pseudobulk(counts, meta, "sample", "type")
  expect_identical(scDist(summed, "condition", "sample")$analysis$dropped, c(missing = 0L, empty = 25L))
  said <- capture_messages(compare_conditions(summed, c("condition", "age"), "sample"))
  expect_length(grep("missing value", said), 1)
})
