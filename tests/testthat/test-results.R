# What all results share: their adjustment, their nested annotations, and their use after the user has edited them.

set.seed(1)
meta <- two_arms(5, cells = 22, types = c("B", "CD4", "CD8", "Mono", "DC"))
meta <- meta[runif(nrow(meta)) < 0.8, ]
meta$lineage <- c(B = "B", CD4 = "T", CD8 = "T", Mono = "Myeloid", DC = "Myeloid")[meta$type]
meta$dose <- c("a", "b", "c")[as.integer(factor(meta$sample)) %% 3 + 1]
x <- planted(typed_counts(meta, 150), meta$condition == "stim", rep(c(1, 0), c(15, 135)))
sets <- list(up = paste0("g", 1:15), one = paste0("g", 21:50), two = paste0("g", 51:90))
run <- function(analysis, fixed = "condition", clusters = "type", ...) {
  suppressMessages(suppressWarnings(analysis(
    x,
    meta.data = meta,
    fixed.effects = fixed,
    random.effects = "sample",
    clusters = clusters,
    ...
  )))
}
study <- run(compare_conditions, gene_sets = sets)

test_that("every result adjusts its p-values over its stated family", {
  expect_adjusted <- function(table, ..., p = table$p.val) {
    expect_equal(table$p.adj, ave(p, ..., FUN = function(p) p.adjust(p, "BH")))
    expect_gt(max(table$p.adj - p, na.rm = TRUE), 1e-6)
  }
  for (contrasts in c("pairs", "overall")) {
    found <- run(compare_conditions, "dose", gene_sets = sets, contrasts = contrasts)
    expect_adjusted(found$abundance)
    expect_adjusted(found$distances$results)
    for (part in found[c("genes", "gene_sets")]) {
      expect_adjusted(part, part$cluster, part[["test"]] %||% part$contrast)
    }
  }
  published <- run(gene_effects, method = "published")
  expect_adjusted(published, published$cluster, p = published$p.capped)
  expect_adjusted(run(gene_set_distances, gene_sets = sets))
  expect_adjusted(run(scDist_tree, "dose")$data)
  expect_adjusted(compare_cell_types(study$distances, "B"))
  expect_adjusted(run(local_effects, draws = 99, d = 3)$tests)
  scores <- data.frame(unique(meta[c("sample", "condition")]), matrix(rnorm(40), 10))
  expect_adjusted(score_effects(scores, "condition"))
})

test_that("nested annotations give what each gives alone, and abundances within parents", {
  both <- run(compare_conditions, clusters = c("type", "lineage"), gene_sets = sets)
  alone <- list(type = study, lineage = run(compare_conditions, clusters = "lineage", gene_sets = sets))
  table <- tidy(both)
  expect_identical(sort(unique(table$cluster[table$level == "lineage"])), c("B (lineage)", "Myeloid", "T"))
  for (level in names(alone)) {
    own <- table[table$level == level & is.na(table$parent), ]
    expected <- tidy(alone[[level]])
    in_order <- function(table) table[order(table$analysis, table$cluster), c("estimate", "low", "p.val")]
    expect_equal(in_order(own), in_order(expected), ignore_attr = TRUE)
  }
  within <- both$abundance[which(both$abundance$parent == "T"), c("cluster", "estimate", "p.val")]
  expect_equal(within, run(abundance_effects, parent = c("CD4", "CD8"))[names(within)], ignore_attr = TRUE)
  expect_true("CD4, of T" %in% plot_abundance(both$abundance)$data$panel)
  expect_error(run(scDist, clusters = c("type", "dose")), "must be nested")
})

test_that("a pseudobulk is regrouped and subset without its cells", {
  sums <- function(cells = TRUE, ...) pseudobulk(x[, cells], meta[cells, ], ...)
  fine <- sums(samples = "sample", clusters = c("lineage", "type"))
  genes <- function(sums, fixed = "condition", random = "sample") {
    table <- tidy(suppressMessages(gene_effects(sums, fixed, random)))
    table[order(table$cluster), c("cluster", "estimate", "p.val")]
  }
  coarse <- genes(sums(samples = "sample", clusters = "lineage"))
  expect_equal(genes(pseudobulk(fine, clusters = "lineage")), coarse, ignore_attr = TRUE)
  renamed <- pseudobulk(fine, clusters = c(CD4 = "T", CD8 = "T", Mono = "Myeloid", DC = "Myeloid"))
  expect_equal(genes(renamed), coarse, ignore_attr = TRUE)
  by_donor <- as.matrix(pseudobulk(fine, samples = "donor"))
  expect_equal(by_donor, as.matrix(sums(samples = "donor", clusters = "type"))[, colnames(by_donor)])

  is_kept <- meta$donor != "d1" & meta$type != "DC"
  part <- subset(fine, donor != "d1", cluster = c("B", "CD4", "CD8", "Mono"))
  exact <- sums(is_kept, samples = "sample", clusters = c("lineage", "type"))
  expect_equal(as.matrix(part), as.matrix(exact))
  expect_gt(cor(log(genes(part)$p.val), log(genes(exact)$p.val), use = "complete.obs"), 0.99)
  expect_error(subset(fine, donor == "none"), "no cells")
})

test_that("a result that was filtered, sorted or relabelled works in the next function", {
  edit <- function(table) {
    table <- table[rev(which(table$cluster != "DC")), ]
    table$cluster <- chartr("48", "84", table$cluster)
    table$contrast <- "treatment"
    `rownames<-`(table, NULL)
  }
  genes <- edit(study$genes)
  genes$gene <- toupper(genes$gene)
  found <- gene_set_effects(genes, lapply(sets, toupper))
  expect_identical(unique(found$contrast), "treatment")
  expect_identical(found$p.val[found$cluster == "CD8"], study$gene_sets$p.val[study$gene_sets$cluster == "CD4"])
  expect_identical(plot_genes(genes, "CD8", "G1")$data$score, plot_genes(study$genes, "CD4", "g1")$data$score)
  expect_identical(
    plot_abundance(edit(study$abundance), "CD8")$data$score,
    plot_abundance(study$abundance, "CD4")$data$score
  )
  distances <- study$distances
  distances$results <- replace(distances$results[5:2, ], "contrast", "treatment")
  expect_identical(compare_cell_types(distances, "CD4", "CD8"), compare_cell_types(study$distances, "CD4", "CD8"))
})

test_that("an overall test combines its pairs by Simes's rule, and widens the interval of the one that it shows", {
  set.seed(5)
  scores <- data.frame(sample = 1:18, arm = c("a", "b", "c"), score = rnorm(18, c(0, 1, 1.5)))
  pairs <- score_effects(scores, "arm", contrasts = "pairs")
  overall <- score_effects(scores, "arm", contrasts = "overall")
  expect_equal(overall$p.val, min(sort(pairs$p.val) * 3 / 1:3))
  shown <- pairs[which.min(pairs$p.val), ]
  expect_equal((overall$high - overall$low) / (shown$high - shown$low), qnorm(0.025 / 3) / qnorm(0.025))
})

test_that("a study counts a type's genes only if its best one passes an adjustment over the types", {
  effects <- data.frame(cluster = rep(letters[1:5], each = 2), contrast = "x", p.adj = c(1e-6, 0.04, 0.04, rep(0.9, 7)))
  expect_identical(which(is_study_finding(effects)), 1:2)
})

test_that("only a whole conventional name settles the replicates", {
  nested <- expand.grid(part = 1:2, condition = c("a", "b"), group = 1:6)
  nested <- transform(nested, sample = seq_along(part), score = sin(seq_along(part)))
  named <- function(name) {
    scores <- setNames(nested[c("sample", "group", "condition", "score")], c("sample", name, "condition", "score"))
    score_effects(scores, "condition", c(name, "sample"))
  }
  expect_match(attr(named("Donor_ID"), "analysis")$replicates, "Donor_ID")
  for (name in c("study_id", "first_donor")) {
    expect_error(named(name), class = "cellshift_unclear_replicates")
  }
})
