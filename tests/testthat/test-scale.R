# The scale of counts: what must not move a distance, and what must.

set.seed(1)
meta <- two_arms(5, cells = 60, types = c("B", "T", "NK"))
is_stim <- meta$condition == "stim"
null <- typed_counts(meta, 600)
change <- replace(numeric(600), head(order(-Matrix::rowMeans(null)), 80)[c(FALSE, TRUE)], c(-1, 1))
counts <- planted(null, is_stim, change)
fit <- function(counts, cells = TRUE, ...) {
  suppressMessages(scDist(counts[, cells], meta[cells, ], "condition", "sample", "type", d = 0, ...))
}
distances <- function(...) fit(...)$results$Dist.

test_that("a gene's effect is its change in counts per 10,000, over its mean between the arms plus five", {
  # So few genes get no size factors, and samples of one depth are weighed alike.
  own <- meta$type == "B"
  few <- vapply(which(own), function(cell) drop(rmultinom(1, 500, 30:1 + 10 * is_stim[cell] * (1:30 < 5))), numeric(30))
  arms <- 1e4 * prop.table(t(rowsum(t(few), is_stim[own])), 2)
  found <- scDist(few, meta[own, ], "condition", "sample", d = 0)$vals$all$beta.hat
  expect_equal(c(found), (arms[, 2] - arms[, 1]) / (rowMeans(arms) + 5), ignore_attr = TRUE)
})

test_that("the distance stays when one arm loses cells, samples or depth", {
  whole <- distances(counts)
  mean_of <- function(change) rowMeans(replicate(6, change()))
  expect_relative(mean_of(function() distances(counts, !is_stim | runif(nrow(meta)) < 0.15)), whole, 0.05)
  expect_relative(mean_of(function() distances(thinned(counts, is_stim, 0.25))), whole, 0.05)
  expect_relative(distances(counts, !meta$sample %in% c("s6", "s7")), whole, 0.05)
})

test_that("ambient RNA in one arm is measured and removed, unless that is turned off", {
  soupy <- with_ambient(null, meta$sample, is_stim, 0.1)
  cleaned <- fit(soupy)
  expect_gt(min(cleaned$results$p.val), 0.01)
  expect_relative(cleaned$results$ambient, rep(0.1, 3), 0.4)
  expect_output(print(cleaned), "Ambient RNA differed")
  expect_lt(max(fit(soupy, ambient = FALSE)$results$p.val), 0.01)
  expect_relative(distances(with_ambient(counts, meta$sample, is_stim, 0.05)), distances(counts), 0.1)
  expect_output(print(fit(soupy, meta$type == "B")), "could not be measured")
})

test_that("a change of composition is not one of expression", {
  soupy <- with_ambient(null, meta$sample, rep(TRUE, nrow(meta)), 0.03)
  expect_gt(min(fit(soupy, !(is_stim & meta$type == "T" & runif(nrow(meta)) < 0.9))$results$p.val), 0.01)
})

test_that("mitochondrial genes count only when they are asked for", {
  stressed <- with_mitochondria(null, meta$sample, 0.05 * (1 + 2 * is_stim))
  expect_equal(distances(stressed), distances(null), tolerance = 0.02)
  expect_gt(min(fit(stressed)$results$p.val), 0.01)
  expect_lt(max(fit(stressed, mitochondrial = TRUE)$results$p.val), 0.01)
  expect_lt(max(fit(stressed, features = c("MT-CO1", "MT-ND1"))$results$p.val), 0.01)
  names <- c("MT-CO1", "mt-Nd1", "GRCh38_MT-CYB", "ND4L", "MT1A", "MTOR")
  expect_identical(find_mitochondrial(as_cell_set(matrix(1, 6, dimnames = list(names, NULL)))), 1:4)

  known <- estimates(fit(stressed))
  own <- grep("^MT-", rownames(stressed))
  rownames(stressed)[own] <- paste0("orf", own)
  expect_output(print(fit(stressed)), "No\\s+mitochondrial\\s+gene")
  expect_equal(estimates(fit(stressed, mitochondrial = paste0("orf", own))), known)
})

test_that("mitochondrial genes are known by their Ensembl identifiers, with or without a version", {
  stressed <- with_mitochondria(null, meta$sample, 0.05 * (1 + 2 * is_stim))[1:604, ]
  by_symbol <- estimates(fit(stressed))
  rownames(stressed)[601:604] <- c("ENSG00000198888.2", "ENSG00000210082", "ENSMUSG00000064339.1", "ENSG00000198804")
  expect_identical(estimates(fit(stressed)), by_symbol)
})

test_that("a distance over genes that are all left out says why it cannot be given", {
  stressed <- with_mitochondria(null, meta$sample, 0.05)
  expect_error(fit(stressed, features = 601:613), "mitochondrial = TRUE")
  expect_error(fit(stressed, weights = c("MT-CO1" = 1)), "mitochondrial = TRUE")
  sets <- list(alone = "MT-CO1", mixed = c("MT-CO1", paste0("g", 1:30)))
  found <- gene_set_distances(stressed, meta, "condition", "sample", "type", gene_sets = sets)
  expect_identical(grepl("mitochondrial", found$note), rep(c(TRUE, FALSE), 3))
})

test_that("genes that one arm's samples were not measured on are left out", {
  joined <- null
  joined[1:100, is_stim] <- 0
  expect_message(out <- scDist(joined, meta, "condition", "sample", "type", d = 0), "not measured")
  expect_gt(min(out$results$p.val), 0.01)
  expect_no_message(scDist(counts, meta, "condition", "sample", "type", d = 0))
})

test_that("genes that a stimulus switches on are not taken for unmeasured ones", {
  data <- real_data("kang16")
  for (size in c(40, 100, 400)) {
    cells <- sample(which(data$meta$cell_type == "CD14 Mono"), size)
    expect_no_message(scDist(data$x[, cells], data$meta[cells, ], "condition", "donor", d = 0))
  }
  resampled <- sample(ncol(data$x), 30000, replace = TRUE)
  drawn <- `colnames<-`(data$x[, resampled], NULL)
  expect_no_message(scDist(drawn, data$meta[resampled, c("condition", "donor")], "condition", "donor", d = 0))
})
