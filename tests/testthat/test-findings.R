# shared_effects() and combine_cohorts(). bench/findings.R measures their error rates over many splits.

# Real donors in two random arms. 60 genes double or halve in every type, and 60 in the largest alone.
planted_types <- function(seed = 1) {
  set.seed(seed)
  data <- real_data("kang_ctrl8")
  data$meta$treated <- data$meta$donor %in% sample(unique(data$meta$donor), 4)
  data$largest <- names(which.max(table(data$meta$cell_type)))
  genes <- sample(order(-Matrix::rowSums(data$x))[1:500], 120)
  change <- function(at) replace(numeric(nrow(data$x)), genes[at], c(-1, 1))
  data$x <- planted(data$x, data$meta$treated, change(1:60))
  data$x <- planted(data$x, data$meta$treated, change(61:120), data$meta$cell_type == data$largest)
  c(data, split(rownames(data$x)[genes], rep(c("shared", "specific"), each = 60)))
}

# Paired donors with four types in two lineages. The types differ fivefold in depth.
paired_types <- function(fold) {
  samples <- expand.grid(donor = paste0("d", 1:6), arm = c("ctrl", "stim"), type = c("CD4", "CD8", "cMono", "ncMono"))
  meta <- expand_samples(cbind(samples, cells = 25, lineage = ifelse(grepl("CD", samples$type), "T", "Mono")))
  means <- outer(rep(c(0.5, 2), 75), ifelse(meta$type == "CD4", 5, 1))
  means <- means * matrix(rlnorm(150 * 6, 0, 0.3), 150)[, meta$donor] * fold(matrix(1, 150, nrow(meta)), meta)
  list(x = matrix(rpois(length(means), means), 150, dimnames = list(paste0("g", 1:150), NULL)), meta = meta)
}

calls <- function(result, pattern, cluster = result$cluster) {
  result$gene[result$p.adj < 0.05 & result$pattern == pattern & result$cluster == cluster]
}

test_that("shared and specific genes are told apart in real donors, also when a type grows", {
  data <- planted_types()
  kept <- data$meta$treated | data$meta$cell_type != data$largest | runif(ncol(data$x)) < 0.5
  found <- suppressMessages(shared_effects(data$x[, kept], data$meta[kept, ], "treated", "donor", "cell_type"))
  expect_gt(mean(data$shared %in% calls(found, "shared")), 0.8)
  expect_gt(mean(data$specific %in% calls(found, "specific", data$largest)), 0.55)
  expect_lt(mean(!calls(found, "shared") %in% data$shared), 0.1)
  expect_lt(mean(!calls(found, "specific") %in% data$specific), 0.1)
  expect_equal(median(abs(found$estimate[found$pattern == "shared" & found$gene %in% data$shared])), 1, tolerance = 0.1)

  rising <- lapply(data[c("shared", "specific")], function(genes) genes[c(FALSE, TRUE)])
  sets <- subset(gene_set_effects(found, rising), p.adj < 0.01)
  expect_setequal(paste(sets$cluster, sets$gene.set), c("all types shared", paste(data$largest, "specific")))
})

test_that("lineages have their own answers, and neither depth nor absence makes a gene specific", {
  set.seed(1)
  study <- paired_types(function(fold, meta) {
    stim <- meta$arm == "stim"
    fold[1:4, !stim] <- 1 / 20
    fold[5, stim & meta$lineage == "T"] <- 3
    fold[6, stim & meta$type == "CD8"] <- 3
    fold[7, ] <- (meta$type == "cMono") * (1 + 3 * stim)
    fold
  })
  found <- shared_effects(study$x, study$meta, "arm", "donor", c("lineage", "type"))
  expect_setequal(calls(found, "shared", "all types"), paste0("g", 1:4))
  expect_setequal(calls(found, "shared", "all of T"), paste0("g", 1:5))
  expect_contains(calls(found, "specific", "T"), "g5")
  expect_identical(calls(found, "specific", "CD8"), "g6")
  expect_setequal(calls(found, "specific"), c("g5", "g6"))
  expect_false("g7" %in% found$gene)
  expect_output(print(found), "Specific to: .*CD8 1")
  expect_s3_class(ggplot2::ggplot_build(plot(found)), "ggplot_built")
  expect_identical(class(tidy(found)), "data.frame")
  expect_match(toString(report_section(found, list())$methods), "whichever was left out")
  expect_error(shared_effects(study$x, study$meta, "arm", "donor"), "two cell types", class = "cellshift_error")
})

test_that("for markers, a specific effect is the donors' own difference of differences", {
  set.seed(2)
  study <- paired_types(function(fold, meta) fold * ifelse(meta$arm == "stim" & meta$lineage == "T", 1.5, 1))
  values <- log1p(study$x[1:6 * 2, ])
  found <- shared_effects(values, study$meta, "arm", "donor", "lineage", normalize = "none")
  plain <- apply(values, 1, function(own) coef(lm(own ~ arm * lineage, study$meta))[[4]])
  expect_equal(found$estimate[found$cluster == "T"], unname(plain), tolerance = 1e-6)
})

test_that("compare_cell_types() takes a whole study", {
  set.seed(1)
  sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 50, nn = 10)
  study <- suppressWarnings(compare_conditions(sim$Y, sim$meta.data, "response", "patient", "clusters"))
  expect_identical(compare_cell_types(study, "a"), compare_cell_types(study$distances, "a"))
})

# Disjoint halves of real donors. Genes 1 to 100 change in both, and 101 to 200 in the first alone.
real_cohorts <- function() {
  set.seed(1)
  data <- real_data("onek1k")
  donor <- match(data$meta$donor, sample(unique(data$meta$donor)))
  data$meta$arm <- ifelse(donor %% 2 == 0, "case", "ctrl")
  genes <- sample(order(-Matrix::rowSums(data$x))[1:500], 200)
  cohort <- function(kept, changed, ...) {
    x <- planted(data$x[, kept], data$meta$arm[kept] == "case", replace(numeric(1000), genes[changed], c(-1, 1)))
    suppressMessages(gene_effects(x, data$meta[kept, ], "arm", "donor", "cell_type", ...))
  }
  list(a = cohort(donor <= 20, 1:200), b = cohort(donor > 20, 1:100, ref_level = "case"), rownames(data$x)[genes])
}

test_that("cohorts are matched, turned and pooled, and one cohort cannot make a gene replicate", {
  cohorts <- real_cohorts()
  genes <- cohorts[[3]]
  expect_message(found <- combine_cohorts(cohorts[1:2]), "no match")
  effects <- tidy(found)
  expect_identical(unique(effects$contrast), "case vs ctrl")
  both <- merge(as.data.frame(cohorts$a), as.data.frame(cohorts$b), c("cluster", "gene"))
  both <- merge(both, effects, c("cluster", "gene"))
  plain <- with(both, (estimate.x / se.x^2 - estimate.y / se.y^2) / (1 / se.x^2 + 1 / se.y^2))
  expect_equal(both$estimate, plain, tolerance = 1e-12)

  replicated <- effects$gene[effects$replicated.p.adj < 0.05]
  expect_gt(mean(genes[1:100] %in% replicated), 0.4)
  expect_lt(mean(!replicated %in% genes[1:100]), 0.05)
  expect_gt(mean(!effects$gene[effects$p.adj < 0.05] %in% genes[1:100]), 0.15)
  largest <- subset(found$agreement, cluster == "cd4nc")
  expect_true(largest$low < sqrt(0.5) && largest$high > sqrt(0.5) && largest$high - largest$low < 0.5)

  # The second cohort is sorted, and calls a type otherwise.
  cohorts$b <- cohorts$b[order(cohorts$b$p.val), ]
  cohorts$b$cluster[cohorts$b$cluster == "cd4nc"] <- "CD4 {naive}"
  expect_message(combine_cohorts(cohorts[1:2]), "CD4 {naive}", fixed = TRUE)
  for (types in list(c("CD4 {naive}" = "cd4nc"), data.frame(a = "cd4nc", b = "CD4 {naive}"))) {
    again <- suppressMessages(combine_cohorts(cohorts[1:2], types))
    expect_equal(again[c("effects", "agreement")], found[c("effects", "agreement")], ignore_attr = TRUE)
  }
  expect_output(print(found), "replicate, at a false discovery rate")
  expect_s3_class(ggplot2::ggplot_build(plot(found, features = genes[1])), "ggplot_built")
  expect_match(toString(report_section(found, list())$methods), "partial conjunction")

  sets <- list(both = genes[1:50 * 2], one = genes[51:100 * 2])
  sets <- tidy(combine_cohorts(lapply(cohorts[1:2], gene_set_effects, sets), types))
  expect_setequal(sets$gene.set[sets$replicated.p.adj < 0.05], "both")

  expect_error(combine_cohorts(unname(cohorts[1:2])), "name of its own", class = "cellshift_error")
  expect_error(combine_cohorts(list(a = cohorts$a, b = cohorts$a)), "no other cohort", class = "cellshift_error")
  expect_error(combine_cohorts(cohorts[1:2], c(nope = "bmem")), "nope", class = "cellshift_error")
})

test_that("pooling respects few degrees of freedom, and heterogeneity is Welch's test", {
  set.seed(1)
  rows <- data.frame(test = rep(1:50000, 2), estimate = rnorm(1e5), se = sqrt(rchisq(1e5, 4) / 4), df = 4)
  expect_lt(mean(pooled_effects(rows)$p.val < 0.001), 0.0014)
  # The interval has the pooled t test's level. The p-value must pass Stouffer's test too, so it is more cautious.
  expect_gt(with(pooled_effects(rows), mean(low * high > 0)), 0.035)
  expect_gt(mean(pooled_effects(rows)$p.val < 0.05), 0.02)

  values <- list(rnorm(5), rnorm(8, 1, 2), rnorm(4, 0, 3))
  rows <- data.frame(test = 1L, estimate = sapply(values, mean), df = lengths(values) - 1)
  rows$se <- sapply(values, sd) / sqrt(lengths(values))
  welch <- oneway.test(unlist(values) ~ rep(1:3, lengths(values)))
  expect_equal(pooled_effects(rows)$heterogeneity.p.val, welch$p.value, tolerance = 1e-10)
  expect_equal(replicated_p(list(test = rep(1L, 3), estimate = c(1, -1, 1), p.val = c(1e-9, 1e-9, 0.01))), 0.02)
})

test_that("abundances and scores of real donors are combined", {
  samples <- read.csv(shared_path("data", "abundance", "gong_samples.csv"))
  counts <- t(read.csv(shared_path("data", "abundance", "gong_fine.csv"), row.names = 1))
  halves <- split(which(!duplicated(samples$donor)), c("a", "b"))
  found <- combine_cohorts(lapply(halves, function(at) abundance_effects(counts[, at], samples[at, ], "cmv", "donor")))
  expect_contains(with(tidy(found), cluster[replicated.p.adj < 0.05]), "Adaptive_NK_cell")
  expect_s3_class(ggplot2::ggplot_build(plot(found, "agreement")), "ggplot_built")
  samples$adaptive <- log1p(counts["Adaptive_NK_cell", ])
  found <- combine_cohorts(lapply(halves, function(at) score_effects(samples[at, ], "cmv", "donor")))
  expect_lt(tidy(found)$replicated.p.val, 0.01)
})


test_that("one small cohort's fluke does not carry the pool", {
  rows <- data.frame(test = 1L, estimate = c(2, 0), se = c(0.2, 1), df = 10)
  expect_equal(pooled_effects(rows)$p.val, 2 * pnorm(qnorm(pt(-10, 10)) / sqrt(2)))
})
