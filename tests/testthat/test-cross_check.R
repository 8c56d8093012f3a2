# cross_check(): false arms, and the comparison with edgeR.

set.seed(1)
meta <- two_arms(6, cells = 30, types = c("B", "T", "NK"))
meta$site <- ifelse(meta$donor %in% c("d1", "d2"), "north", "south")
is_stim <- meta$condition == "stim"
counts <- planted(typed_counts(meta, 300, sample_noise = 0.25), is_stim, rep(c(2, -2, 0), c(40, 40, 220)))
study <- suppressMessages(compare_conditions(counts, meta, ~ condition + (1 | sample), clusters = "type"))

# Each sample's false arm in each split, as a matrix.
dealt_arms <- function(samples, fixed, random, most = 1000) {
  design <- new_design(samples, new_request(fixed.effects = fixed, random.effects = random))
  dealt <- false_splits(design, most)
  arms <- function(from) falsified(samples, design$asked, design, dealt, from)$meta[[dealt$variable]]
  vapply(dealt$splits, arms, samples[[dealt$variable]])
}

test_that("the splits are those that are unrelated to the real condition, each once and within blocks", {
  samples <- unique(meta[c("sample", "donor", "site", "condition")])
  is_real <- samples$condition == "stim"
  four <- samples$donor %in% paste0("d", 1:4)
  arms <- dealt_arms(samples[four, ], "condition", "sample") == "stim"
  expect_identical(ncol(arms), as.integer(choose(4, 2)^2 / 2))
  expect_true(all(colSums(arms) == 4 & colSums(arms & is_real[four]) == 2))
  expect_false(anyDuplicated(t(arms) == arms[1, ]) > 0)

  pairs <- dealt_arms(samples, "condition", "donor") == "stim"
  expect_identical(ncol(pairs), as.integer(choose(6, 3) / 2))
  expect_true(all(rowsum(pairs + 0, samples$donor) == 1))

  blocked <- dealt_arms(samples, "condition", c("site", "sample")) == "stim"
  expect_true(all(rowsum(blocked + 0, samples$site) == c(2, 4)))
  expect_true(all(colSums(blocked & is_real) == 3))
})

test_that("a sound study with a large real effect looks sound, with or without its cells", {
  set.seed(2)
  check <- cross_check(study, shuffles = 20, edger = FALSE)
  expect_identical(check$shuffles$outcome, c("distances", "genes", "abundance"))
  expect_true(all(check$shuffles$low < 0.05 & check$shuffles$n.splits == 20))
  expect_lt(abs(check$shuffles$false.positives[2] - 0.05), 0.02)
  expect_output(print(check), "20 ways")
  expect_identical(tidy(check), check$shuffles)
  expect_identical(plot(check)$data, check$shuffles)
  expect_match(paste(readLines(report(check, withr::local_tempfile())), collapse = ""), "20 splits")

  again <- function(result, ...) withr::with_seed(3, cross_check(result, 2, ..., edger = FALSE)$shuffles)
  genes <- suppressMessages(gene_effects(counts, meta, "condition", "sample", "type"))
  expect_equal(again(unserialize(serialize(genes, NULL))), again(genes, x = counts, meta.data = meta))
  expect_identical(again(study$abundance)$verdict, "cannot be judged")
})

test_that("a split's rate is that of the analysis run by hand on the false arms", {
  scores <- data.frame(sample = 1:6, arm = rep(c("a", "b"), each = 3), matrix(rnorm(240), 6))
  arms <- dealt_arms(scores[1:2], "arm", "sample")
  by_hand <- function(false) {
    mean(score_effects(cbind(scores, false), c("false", "arm"), "sample")$p.val < 0.05)
  }
  check <- cross_check(score_effects(scores, "arm", "sample"))
  expect_identical(check$shuffles$n.splits, 9L)
  expect_equal(check$shuffles$false.positives, mean(apply(arms, 2, by_hand)))
  expect_output(print(check), "cannot be judged")
})

test_that("it exposes an analysis that took cells for replicates, when told the donors", {
  set.seed(4)
  naive <- suppressWarnings(suppressMessages(scDist(counts, meta, "condition", NULL, "type", d = 0)))
  expect_error(cross_check(naive, x = counts, meta.data = meta), "took cells for replicates")
  expect_error(cross_check(naive, replicates = "sample"), "must read the cells again")
  check <- cross_check(naive, 20, "sample", counts, meta)
  expect_identical(check$shuffles$verdict, "too many")
  expect_gt(check$shuffles$false.positives, 0.5)
})

test_that("it refuses what it cannot repeat", {
  expect_error(cross_check(meta), "must be a result")
  expect_error(cross_check(readRDS(test_path("fixtures", "objects-0.3.0.rds"))$study), "earlier release")
})

test_that("edgeR gets the same sums and design, and each disagreement has a reason", {
  skip_if_not_installed("edgeR")
  paired <- suppressMessages(gene_effects(counts, meta, "condition", "donor", "type"))
  check <- cross_check(paired, shuffles = 1)
  sums <- pseudobulk(counts, meta, "sample", "type")
  design <- model.matrix(~ donor + condition, as.data.frame(sums, cluster = "B"))
  own <- edgeR::DGEList(as.matrix(sums, cluster = "B"))
  own <- edgeR::calcNormFactors(own[edgeR::filterByExpr(own, design), , keep.lib.sizes = FALSE])
  own <- edgeR::glmQLFTest(edgeR::glmQLFit(edgeR::estimateDisp(own, design), design, robust = TRUE))$table
  found <- subset(check$edgeR, cluster == "B" & !is.na(edgeR.p.val))
  expect_identical(found$gene, rownames(own))
  expect_equal(found$edgeR.estimate, own$logFC, tolerance = 1e-3)
  expect_equal(log(found$edgeR.p.val), log(own$PValue), tolerance = 1e-3)
  differs <- with(check$edgeR, (p.adj < 0.05) %in% TRUE != (edgeR.p.adj < 0.05) %in% TRUE)
  expect_identical(!is.na(check$edgeR$reason), differs)
  expect_s3_class(plot(check), "ggplot")
})
