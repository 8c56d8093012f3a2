set.seed(1)
meta <- two_arms()
counts <- counts_for(meta, 200)
is_stim <- meta$condition == "stim"
counts[1:20, is_stim] <- 3 * counts[1:20, is_stim]
counts[21:40, !is_stim] <- 3 * counts[21:40, !is_stim]
rownames(counts) <- paste0("Ifit", 1:200)
ids <- sprintf("ENSMUSG%011d", 1:200)
cells <- as_cell_set(counts, meta)
private(cells)$feature_data <- data.frame(gene_ids = paste0(ids, ".2"))
design <- ~ condition + (1 | sample)
effects <- gene_effects(cells, design)
sets <- list(raised = rownames(counts)[1:20], other = rownames(counts)[61:90])
columns <- c("gene.set", "n.genes", "estimate", "p.val")
tested <- function(sets) as.data.frame(gene_set_effects(effects, sets))[columns]
expected <- tested(sets)

test_that("gene sets give one result in every form", {
  long <- data.frame(set = rep(names(sets), lengths(sets)), gene = unlist(sets))
  path <- withr::local_tempfile(fileext = ".gmt.gz")
  lines <- paste(names(sets), "5\" end", vapply(sets, paste, "", collapse = "\t"), sep = "\t")
  withr::with_connection(list(file = gzfile(path, "w")), writeLines(lines[c(1, 2, 2)], file))
  forms <- list(
    path,
    long[c(1:50, 3), ],
    data.frame(gs_name = long$set, gene_symbol = long$gene, ensembl_gene = "x"),
    data.frame(source = long$set, target = long$gene, weight = 7),
    list(raised = ids[1:20], other = c(ids[61:90], "Ifit61")),
    lapply(sets, function(set) setNames(rep(0.1, length(set)), set))
  )
  for (form in forms) {
    expect_equal(tested(form), expected)
  }
  expect_message(expect_equal(tested(lapply(sets, toupper)), expected), "letter case")
  expect_identical(suppressMessages(tested(list(a = c(sets$other, "IFIT1"))))$n.genes, expected$n.genes[2])
  expect_identical(tested(c(sets, list(none = NULL)))$n.genes, c(expected$n.genes, 0L))
  expect_identical(gene_set_distances(cells, design, gene_sets = list(a = ids[1:9]))$n.genes, 9L)
})

test_that("gene sets that could be misread are refused", {
  path <- withr::local_tempfile(lines = paste(c("raised", sets$raised), collapse = "\t"))
  expect_error(tested(path), "description")
  expect_error(tested(setNames(sets, c("a", "a"))), "genes differ")
  expect_error(tested(data.frame(set = "a", gene = "Ifit1", weight = c(1, -1))), "more than one weight")
  expect_error(tested(data.frame(set = "a", gene = "Ifit1", weight = NA)), "must be numbers")
  expect_error(tested(data.frame(x = "a", y = "Ifit1")), "needs the columns")
  withr::with_connection(list(file = gzfile(path, "w")), writeLines(rep("a\tb\tIfit1", 99), file))
  writeBin(utils::head(readBin(path, "raw", 1000), -12), path)
  expect_error(tested(path), "damaged")
})

test_that("signed weights give the slope of the changes on them", {
  weights <- c(runif(20, 1, 3), -runif(20, 1, 3))
  regulon <- data.frame(source = "factor", target = rownames(counts)[1:40], mor = weights)
  found <- gene_set_effects(effects, regulon)
  is_tested <- !is.na(effects$p.val)
  all_weights <- c(weights, numeric(160))[is_tested]
  slope <- coef(lm(effects$estimate[is_tested] ~ all_weights))[[2]]
  expect_equal(found$estimate, slope * sum(all_weights^2) / sum(abs(all_weights)), tolerance = 1e-10)
  expect_lt(found$p.val, 1e-3)
  expect_gt(tested(regulon[1:2])$p.val, 0.05)
  flipped <- gene_set_effects(effects, transform(regulon, mor = -100 * mor))
  expect_equal(list(-flipped$statistic, flipped$leading), list(found$statistic, found$leading))
})

test_that("a comparison keeps its other parts when the gene sets cannot be tested", {
  expect_warning(study <- compare_conditions(cells, design, gene_sets = list(a = "unknown")), "gene_sets")
  expect_null(study$gene_sets)
  expect_equal(study$genes$p.val, effects$p.val[!is.na(effects$estimate)])
  expect_output(print(study), "Left out: +gene_sets")
})

test_that("a comparison tests a panel's state markers, or the features that are asked for", {
  folder <- withr::local_tempdir()
  cohort <- simulate_cytometry(3, 3, 100)
  write_fcs(cohort, folder, by = "sample", columns = NULL)
  markers <- names(cohort)[4:9]
  panel <- data.frame(channel = markers, class = rep(c("type", "state"), each = 3))
  events <- read_fcs(folder, unique(cohort[c("sample", "group")]), panel)
  tested <- function(x, ...) unique(compare_conditions(x, ~ group + (1 | sample), ...)$genes$gene)
  expect_identical(tested(events), markers[4:6])
  expect_identical(tested(pseudobulk(events, samples = "sample")), markers[4:6])
  expect_identical(tested(events, features = "type"), markers[1:3])

  flow <- cbind(cohort[c("sample", "group", markers)], "FSC-A" = rnorm(600, 8e4, 1e4))
  expect_identical(tested(flow), markers)
  expect_identical(tested(flow, features = c("FSC-A", "CD3")), c("FSC-A", "CD3"))
})
