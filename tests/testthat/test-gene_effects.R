# The moderated model of genes, and the test of gene sets that follows it.

set.seed(1)
meta <- two_arms(4, cells = 80, types = c("B", "T"))
is_stim <- meta$condition == "stim"
null <- typed_counts(meta, 1200, sample_noise = 0.15)
change <- rep(c(2, -1, 0), c(60, 60, 1080))
counts <- planted(null, is_stim, change)
effects_of <- function(counts, random = "sample", cells = TRUE, ...) {
  suppressMessages(gene_effects(counts[, cells], meta[cells, ], "condition", random, "type", ...))
}
effects <- effects_of(counts)

test_that("planted fold changes are found, estimated and covered, with few false genes", {
  for (found in list(effects, effects_of(counts, "donor"))) {
    truth <- rep(change, 2)
    is_called <- found$p.adj < 0.05
    expect_gt(mean(is_called[truth != 0], na.rm = TRUE), 0.7)
    expect_lt(mean(truth[which(is_called)] == 0), 0.08)
    expect_gt(mean(found$low <= truth & found$high >= truth, na.rm = TRUE), 0.92)
    expect_equal(median(found$estimate[truth == 2], na.rm = TRUE), 2, tolerance = 0.05)
    expect_lt(abs(median(found$estimate[truth == 0], na.rm = TRUE)), 0.03)
  }
  expect_identical(effects$p.adj[1:1200], p.adjust(effects$p.val[1:1200], "BH"))
})

test_that("the moderated model equals its plain statement, for unequal arms and for pairs", {
  is_used <- meta$type == "B" & runif(nrow(meta)) < ifelse(meta$sample %in% c("s2", "s7"), 0.3, 1)
  x <- as.matrix(noisier(counts, meta$sample, is_stim, 0.2)[, is_used])
  unit <- as.integer(factor(meta$sample[is_used]))
  treated <- rep(c(FALSE, TRUE), each = 4)
  differences <- cbind(-diag(4), diag(4))
  models <- list(
    sample = list(diag(8), cbind(1, treated), treated),
    donor = list(differences, matrix(1, 4), rep(1, 4))
  )
  for (random in names(models)) {
    found <- gene_effects(x, meta[is_used, ], "condition", random, min_detected = 0)
    state <- function(widening) {
      do.call(reference("moderated_genes")$moderated_genes, c(list(x, unit, treated), models[[random]], list(widening)))
    }
    # The shuffles multiply all the variances of a stratum by one number, which is read from the result.
    widening <- rep(1, 3)
    for (round in 1:3) {
      stated <- state(widening)
      ratios <- (qt(stated$p.val / 2, stated$df) / qt(found$p.val[stated$gene] / 2, stated$df))^2
      widening <- widening[seq_len(max(stated$stratum))] * tapply(ratios, stated$stratum, median)
    }
    expect_true(all(widening > 1 - 1e-4 & widening < 1.2))
    expect_identical(which(!is.na(found$p.val)), stated$gene)
    expect_lt(max(abs(na.omit(found$estimate) - stated$estimate)), 1e-5)
    expect_relative(c(na.omit(found$df)), stated$df, 1e-4)
    expect_relative(c(na.omit(found$p.val)), stated$p.val, 1e-3)
  }
})

test_that("well-counted genes of kang16 have the fold changes of a Poisson regression", {
  data <- real_data("kang16")
  found <- suppressMessages(gene_effects(data$x, data$meta, "condition", "donor", "cell_type"))
  found <- found[found$cluster == "CD14 Mono", ]
  own <- data$meta$cell_type == "CD14 Mono"
  arms <- as.matrix(data$x[, own] %*% Matrix::t(Matrix::fac2sparse(data$meta$condition[own])))
  # With one factor, that regression's coefficient is the ratio of the arms' totals.
  counted <- which(pmin(arms[, 1], arms[, 2]) >= 50 & !is.na(found$estimate))
  line <- lm(found$estimate[counted] ~ log2(arms[counted, 2] / arms[counted, 1]))
  expect_gt(summary(line)$r.squared, 0.96)
  expect_equal(coef(line)[[2]], 1, tolerance = 0.1)
  expect_gt(found$low[found$gene == "ISG15"], 6)
})

test_that("a shallow, small, soupy or noisy arm brings no genes", {
  nulls <- list(
    effects_of(thinned(null, is_stim, 0.25)),
    effects_of(null, cells = !is_stim | runif(nrow(meta)) < 0.15),
    effects_of(with_ambient(null, meta$sample, is_stim, 0.05)),
    effects_of(noisier(null, meta$sample, is_stim, 0.3))
  )
  for (found in nulls) {
    expect_lt(mean(found$p.val < 0.05, na.rm = TRUE), 0.07)
    expect_lte(sum(found$p.adj < 0.05, na.rm = TRUE), 2)
  }
})

test_that("markers get differences of sample means, and a gene says why it has no test", {
  x <- noise_for(meta, 12)
  found <- effects_of(x)
  own <- meta$type == "B"
  expect_equal(found$estimate[1:12], unname(rowMeans(x[, own & is_stim]) - rowMeans(x[, own & !is_stim])))
  expect_identical(is.na(effects$p.val), nzchar(effects$note))
  expect_identical(unique(na.omit(effects$higher.in[effects$cluster == "B"])), "T")
})

test_that("a set that moved leads, with its sign, and random sets do not stand out", {
  random <- replicate(300, sample(rownames(null), 40), simplify = FALSE)
  sets <- c(list(up = paste0("g", 1:40), down = paste0("g", 61:100)), setNames(random, 1:300))
  found <- gene_set_effects(effects[effects$cluster == "B", ], sets)
  expect_identical(sign(found$statistic[1:2]), c(1, -1))
  expect_lt(max(found$p.adj[1:2]), 0.01)
  expect_true(all(strsplit(found$leading[1], ", ")[[1]] %in% sets$up))
  expect_lt(mean(found$p.val[-(1:2)] < 0.05), 0.08)
  expect_error(gene_set_effects(effects[which(effects$p.adj < 0.05), ], sets), "lost genes")
})

test_that("genes that rise and fall together between samples are not a changed pathway", {
  meta <- two_arms(4, cells = 5, types = 1:100)
  x <- noise_for(meta, 200, NULL)
  x[1:30, ] <- x[1:30, ] + rep(rnorm(800, sd = 0.5)[interaction(meta$sample, meta$type)], each = 30)
  found <- gene_set_effects(gene_effects(x, meta, "condition", "sample", "type"), list(together = paste0("g", 1:30)))
  expect_lt(mean(found$p.val < 0.05), 0.065 + 0.05)
})

test_that("the plots of genes draw what the table holds", {
  volcano <- plot_volcano(effects, "B")
  expect_identical(nrow(volcano$data), sum(!is.na(effects$p.val[effects$cluster == "B"])))
  sets <- gene_set_effects(effects, list(up = paste0("g", 1:40), none = paste0("g", 201:240)))
  for (plot in list(
    volcano,
    plot_genes(effects, "B", c("g3", "g4")),
    plot_gene_heatmap(effects, "B"),
    plot_gene_sets(sets)
  )) {
    expect_no_warning(ggplot2::ggplot_build(plot))
  }
})

test_that("of two features with one name, the plots draw the one that changed", {
  set.seed(1)
  meta <- data.frame(sample = rep(1:8, each = 40), condition = rep(c("control", "treated"), each = 160))
  counts <- matrix(rpois(60 * 320, 4), 60, dimnames = list(replace(paste0("g", 1:60), c(2, 50), "twin"), NULL))
  counts[50, 161:320] <- rpois(160, 12)
  effects <- gene_effects(counts, meta, "condition", "sample")
  expected <- 1e4 * rowsum(counts[50, ], meta$sample) / rowsum(colSums(counts), meta$sample)
  for (table in list(effects, effects[order(effects$p.val), ])) {
    expect_equal(plot_genes(table, n = 1)$data$score, c(expected))
  }
})

test_that("plots draw the right one of the features that share a name, in any order or subset of the rows", {
  withr::local_seed(1)
  meta <- data.frame(patient = rep(1:12, each = 40), arm = rep(c("x", "y", "z"), each = 160), type = c("a", "b"))
  values <- matrix(rnorm(6 * 480), 6, dimnames = list(c("twin", "twin", "c", "d", "twin", "f"), NULL))
  values[2, ] <- values[2, ] + 40 + 3 * (meta$arm == "y")
  own <- meta$type == "b"
  means <- as.vector(tapply(values[2, own], meta$patient[own], mean))
  renumbered <- function(table) `rownames<-`(table, NULL)
  for (contrasts in c("reference", "overall")) {
    effects <- suppressMessages(
      gene_effects(values, meta, "arm", "patient", "type", contrasts = contrasts, normalize = "none")
    )
    sorted <- renumbered(effects[order(effects$p.val), ])
    for (table in list(effects, sorted, renumbered(sorted[sorted$cluster == "b", ][1, ]))) {
      expect_equal(sort(plot_genes(table, "b", "twin")$data$score), sort(means))
    }
  }
  effects$estimate <- round(effects$estimate)
  expect_error(plot_genes(effects, "b", "twin"), "More than one feature")
})

test_that("subset() gives what choosing the rows gives", {
  set.seed(1)
  meta <- two_arms(cells = 30)
  effects <- gene_effects(counts_for(meta, 40), meta, "condition", "sample")
  expect_identical(subset(effects, estimate > 0), effects[which(effects$estimate > 0), ])
  expect_s3_class(plot_volcano(subset(effects, estimate > 0)), "ggplot")
})

test_that("a gene that one arm lacks has an infinite far bound, and its error still gives its p-value", {
  lacking <- planted(null, is_stim, replace(numeric(1200), order(-Matrix::rowSums(null))[301:305], -30))
  found <- subset(effects_of(lacking), !is.na(p.val))
  absent <- found[found$gene %in% rownames(null)[Matrix::rowSums(lacking[, is_stim]) == 0], ]
  expect_gte(nrow(absent), 5)
  expect_true(all(absent$low == -Inf & absent$high < -2))
  expect_equal(log(2 * pt(-abs(absent$estimate / absent$se), absent$df)), log(absent$p.val), tolerance = 0.01)
})

test_that("markers are adjusted over all the types", {
  markers <- matrix(rnorm(8 * nrow(meta)), 8, dimnames = list(paste0("CD", 1:8), NULL))
  found <- effects_of(markers)
  expect_identical(found$p.adj, p.adjust(found$p.val, "BH"))
})


test_that("a few genes that one arm lacks altogether are a question, and are tested once they are named", {
  deleted <- order(-Matrix::rowSums(null))[101:130]
  lacking <- planted(null, is_stim, replace(numeric(1200), deleted, -30))
  expect_error(effects_of(lacking), class = "cellshift_unmeasured_genes")
  found <- effects_of(lacking, features = rownames(null))
  expect_gt(mean(found$p.adj[found$gene %in% rownames(null)[deleted]] < 0.05, na.rm = TRUE), 0.95)
})
