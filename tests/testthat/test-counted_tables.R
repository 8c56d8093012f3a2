set.seed(1)
samples <- data.frame(sample = 101:108, arm = rep(c("control", "treated"), each = 4))
means <- outer(c(B = 200, CD4 = 900, CD8 = 500, NK = 150, Mono = 400), rep(1, 8))
means["Mono", 5:8] <- 1200
counted <- array(rnbinom(40, mu = means, size = 100), dim(means), list(rownames(means), samples$sample))
effects_of <- function(...) with(abundance_effects(...), setNames(estimate, cluster)[rownames(counted)])
expected <- effects_of(unname(counted) |> `rownames<-`(rownames(counted)), samples["arm"], "arm")

test_that("a table's samples are matched by name, or refused", {
  expect_lt(abs(expected[["Mono"]] - log2(3)), 0.3)
  for (names in list(101:108, paste0("X", 101:108), paste0("g", 101:108))) {
    expect_equal(effects_of(`colnames<-`(counted, names), samples[8:1, ], "arm"), expected)
  }
  named <- data.frame(sample = paste0("s", 1:8), arm = samples$arm)
  prefixed <- `colnames<-`(counted, paste0("blood_", named$sample))
  expect_equal(effects_of(prefixed, named, "arm"), expected)
  expect_error(effects_of(prefixed, named[8:1, ], "arm"), "same names")
  expect_error(effects_of(`colnames<-`(counted, letters[1:8]), named, "arm"), "same names")
  expect_error(effects_of(counted[0, ], samples, "arm"), class = "cellshift_error")
})

test_that("a long table's counts are found, or asked for", {
  long <- data.frame(
    type = rownames(counted),
    samples[rep(1:8, each = 5), ],
    age = rep(41:48, each = 5),
    n = c(counted)
  )
  of_long <- function(long, clusters = "type") effects_of(long, ~ arm + (1 | sample), clusters = clusters)
  expect_equal(of_long(long[sample(40), ]), expected)
  expect_equal(cell_abundance(long, "type")$n.cells, c(counted[sort(rownames(counted)), ]))
  expect_error(of_long(transform(long, doublets = rpois(40, 9))), "\"n\" or \"doublets\"")
  expect_error(of_long(transform(long, n = n / 1000)), "whole counts")
  expect_error(of_long(transform(long, lineage = type == "Mono"), "lineage"), "one row for each type")

  cells <- long[rep(1:40, long$n), 1:3]
  expect_equal(of_long(transform(cells, genes = rpois(nrow(cells), 900))), expected)
})

meta <- two_arms(types = c("B", "T"))
counts <- counts_for(meta, 200)
counts[1:20, meta$condition == "stim"] <- 3 * counts[1:20, meta$condition == "stim"]
design <- ~ condition + (1 | sample)

test_that("counts that were summed already give nearly what their cells give", {
  sums <- t(rowsum(t(counts), paste(meta$type, meta$sample, sep = "_"), reorder = FALSE))
  table <- `rownames<-`(unique(meta[c("type", "sample", "condition")]), NULL)
  from_cells <- gene_effects(counts, meta, design, clusters = "type")
  study <- compare_conditions(sums, table, design, clusters = "type")
  expect_null(study$abundance)
  both <- merge(study$genes, from_cells, by = c("cluster", "gene"))
  expect_lt(median(abs(both$estimate.x - both$estimate.y), na.rm = TRUE), 0.02)
  expect_gte(sum(study$genes$p.adj < 0.05, na.rm = TRUE), 0.9 * sum(from_cells$p.adj < 0.05, na.rm = TRUE))
  expect_lt(max(study$distances$results$p.val), 0.01)
  expect_error(gene_effects(sums, table[16:1, ], design, clusters = "type"), "same names")
  expect_error(abundance_effects(sums, table, design, clusters = "type"), "cannot be counted")
})

test_that("the cells of a sketch are never counted", {
  skip_if_not_installed("SeuratObject", "5.0.0")
  object <- SeuratObject::CreateSeuratObject(methods::as(counts, "CsparseMatrix"), meta.data = meta)
  some <- sort(sample(240, 120, prob = 1 + 4 * (meta$type == "B")))
  object[["few"]] <- SeuratObject::CreateAssay5Object(methods::as(counts[, some], "CsparseMatrix"))
  SeuratObject::DefaultAssay(object) <- "few"
  expect_identical(suppressWarnings(abundance_effects(object, design, clusters = "type"))$n.cells, c(120L, 120L))
  object$type[-some] <- NA
  suppressMessages({
    expect_error(abundance_effects(object, design, clusters = "type"), "sketch")
    expect_error(cell_abundance(object, "type"), "sketch")
    expect_warning(study <- compare_conditions(object, design, clusters = "type"), "sketch")
  })
  expect_named(study$failed, "abundance")
  expect_s3_class(study$genes, "cellshift_genes")
})

test_that("an empty selection is an error of ours", {
  sums <- pseudobulk(counts, meta, "sample", "type")
  expect_error(as.matrix(sums, cluster = character()), class = "cellshift_error")
  expect_error(pseudobulk(counts, meta, character()), class = "cellshift_error")
  expect_error(gene_effects(sums, design, features = character()), class = "cellshift_error")
  expect_error(gene_effects(counts, meta, design, clusters = character()), class = "cellshift_error")
  expect_error(abundance_effects(sums, design, parent = character()), class = "cellshift_error")
})

test_that("64-bit integers are the numbers that they stand for", {
  skip_if_not_installed("bit64")
  in_64_bits <- function(x) list2DF(lapply(as.data.frame(x), bit64::as.integer64)) |> `rownames<-`(rownames(x))
  expect_equal(effects_of(in_64_bits(counted), samples, "arm"), expected)
  expect_equal(as.matrix(as_cell_set(in_64_bits(counts))), counts)
  scores <- data.frame(sample = samples$sample, score = bit64::as.integer64(counted["Mono", ]))
  samples <- setNames(cbind(samples, 1), c(names(samples), NA))
  difference <- diff(tapply(counted["Mono", ], samples$arm, mean))[[1]]
  expect_equal(score_effects(scores, "arm", data = samples)$estimate, difference)
  expect_error(score_effects(scores[0, ], "arm", data = samples), class = "cellshift_error")
})
