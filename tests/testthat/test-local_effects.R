# Three coordinates. A state lies far out on the third, in a share of each sample's cells that `share(meta)` gives.
with_state <- function(meta, share = function(meta) ifelse(meta$condition == "stim", 0.2, 0.04)) {
  x <- matrix(rnorm(3 * nrow(meta)), ncol = 3, dimnames = list(rownames(meta), c("a", "b", "c")))
  in_state <- runif(nrow(meta)) < share(meta)
  x[in_state, "c"] <- x[in_state, "c"] + 10
  list(x = x, meta = meta, in_state = in_state)
}

local_of <- function(study, fixed = "condition", random = "sample", ...) {
  local_effects(study$x, study$meta, fixed, random, draws = 199, centres = 40, ...)
}

expect_state_found <- function(found, in_state, suffix = "") {
  raised <- found$cells[[paste0("p.adj", suffix)]] < 0.05 & found$cells[[paste0("estimate", suffix)]] > 0
  expect_lt(found$p.val, 0.05)
  expect_gt(mean(raised[in_state]), 0.7)
  expect_gt(mean(in_state[raised]), 0.7)
}

test_that("a planted state is found, measured and named", {
  set.seed(1)
  study <- with_state(two_arms(8, 200))
  found <- local_of(study)
  expect_state_found(found, study$in_state)
  expect_identical(rownames(found$cells), rownames(study$meta))
  state <- found$regions[found$regions$estimate > 0, ][1, ]
  shares <- tapply(found$cells$region %in% state$region, study$meta$condition, mean)
  expect_equal(state$estimate, log2(shares[["stim"]] / shares[["ctrl"]]), tolerance = 0.01)
  marker <- found$markers[found$markers$region == state$region, ][1, ]
  inside <- found$cells$region %in% state$region
  expect_identical(marker$feature, "c")
  expect_equal(marker$estimate, mean(study$x[inside, "c"]) - mean(study$x[!inside, "c"]))
  expect_identical(as.data.frame(found), found$cells)
  expect_identical(tidy(found)[names(found$regions)], found$regions)
  expect_output(print(found), paste0("Any difference at all: p = ", found$p.val, ", from 199 shuffles"))
})

test_that("the p-value holds its level, also when one arm has few cells", {
  set.seed(2)
  p <- replicate(60, {
    meta <- expand_samples(data.frame(sample = 1:12, condition = c("ctrl", "stim"), cells = c(120, 15)))
    local_of(with_state(meta, function(meta) runif(12, 0, 0.3)[meta$sample]))$p.val
  })
  expect_lte(sum(p < 0.05), qbinom(0.99, 60, 0.05))
  expect_gt(suppressWarnings(ks.test(p, "punif", alternative = "greater"))$p.value, 0.01)
})

test_that("pairs remove what donors differ in, and a covariate removes what it explains", {
  set.seed(3)
  by_donor <- function(meta) 0.03 * as.integer(factor(meta$donor)) * ifelse(meta$condition == "stim", 2.5, 1)
  study <- with_state(two_arms(10, 200), by_donor)
  expect_state_found(local_of(study, random = "donor"), study$in_state)

  samples <- data.frame(sample = 1:24, condition = rep(c("ctrl", "stim"), each = 12), cells = 100)
  samples$site <- rep(c("a", "b", "a", "b"), c(11, 1, 1, 11))
  study <- function() with_state(expand_samples(samples), function(meta) ifelse(meta$site == "b", 0.3, 0.03))
  expect_lt(local_of(study())$p.val, 0.05)
  expect_lte(sum(replicate(20, local_of(study(), c("condition", "site"))$p.val) < 0.05), qbinom(0.99, 20, 0.05))
})

test_that("several levels, a dose and a pseudotime each find the state", {
  set.seed(4)
  meta <- expand_samples(data.frame(sample = 1:24, arm = c("a", "b", "c"), dose = sqrt(1:24), cells = 150))
  study <- with_state(meta, function(meta) ifelse(meta$arm == "c", 0.25, 0.04))
  found <- local_of(study, "arm")
  expect_state_found(found, study$in_state, ".c")
  expect_lt(mean(found$cells$p.adj.b < 0.05), 0.01)
  expect_s3_class(ggplot2::ggplot_build(plot(found, map = study$x[, 2:3])), "ggplot_built")
  expect_state_found(local_of(study, "arm", contrasts = "overall"), study$in_state)

  study <- with_state(meta, function(meta) meta$dose^2 / 100)
  expect_state_found(local_of(study, "dose"), study$in_state)
  meta$time <- runif(nrow(meta))
  study <- with_state(meta, function(meta) 0.3 * meta$time^2)
  expect_state_found(local_of(study, "time"), study$in_state)
})

test_that("with clusters, a type's own number is no effect, and cells keep their places", {
  set.seed(5)
  samples <- merge(data.frame(sample = 1:16, condition = c("ctrl", "stim")), data.frame(type = c("B", "T", "rare")))
  samples$cells <- with(samples, ifelse(type == "rare", 1, ifelse(type == "B" & condition == "stim", 300, 100)))
  meta <- expand_samples(samples)
  meta <- meta[sample(nrow(meta)), ]
  study <- with_state(meta, function(meta) ifelse(meta$type == "T" & meta$condition == "stim", 0.3, 0.05))
  study$meta$sample[1] <- NA
  expect_message(found <- local_of(study, clusters = "type"), "Dropped 1 cell")
  expect_identical(is.na(found$cells$p.adj), meta$type == "rare" | seq_len(nrow(meta)) == 1)
  expect_identical(unique(found$regions$cluster), "T")
  expect_gt(mean(found$cells$p.adj[meta$type == "T" & study$in_state] < 0.05, na.rm = TRUE), 0.7)
  expect_match(found$tests$note[found$tests$cluster == "rare"], "too few cells")
})

test_that("counts give components and genes, and unequal depth is no effect", {
  set.seed(6)
  meta <- two_arms(8, 100)
  meta$type <- ifelse(runif(nrow(meta)) < ifelse(meta$condition == "stim", 0.3, 0.05), "active", "resting")
  found <- local_of(list(x = typed_counts(meta, 100), meta = meta))
  expect_state_found(found, meta$type == "active")
  raised <- with(found$markers, feature[region == which(found$regions$estimate > 0)[1] & estimate > 0])
  expect_identical(unique(as.integer(sub("g", "", raised)) %% 4L), 1L)

  meta$type <- sample(meta$type)
  study <- list(x = thinned(typed_counts(meta, 100), meta$condition == "stim", 0.25), meta = meta)
  expect_message(found <- local_of(study), "thinned to equal depth")
  expect_gt(found$p.val, 0.05)
  expect_warning(local_of(study, embedding = cbind(rnorm(nrow(meta)))), class = "cellshift_unequal_depth")
})

test_that("a change in depth within paired donors is corrected, however much the donors differ in depth", {
  set.seed(7)
  meta <- two_arms(6, 100)
  meta$type <- sample(c("active", "resting"), nrow(meta), TRUE)
  counts <- typed_counts(meta, 200)
  for (at in 2:6) {
    counts <- thinned(counts, meta$donor == paste0("d", at), 0.65^(at - 1))
  }
  study <- list(x = thinned(counts, meta$condition == "stim", 0.7), meta = meta)
  expect_message(local_of(study, random = "donor"), "thinned to equal depth")
})

test_that("a Seurat object gives its embedding and map, and takes the result", {
  skip_if_not_installed("SeuratObject")
  set.seed(7)
  study <- with_state(two_arms(8, 100))
  object <- SeuratObject::CreateSeuratObject(as_sparse(counts_for(study$meta, 30)), meta.data = study$meta)
  reduction <- function(x, key) {
    SeuratObject::CreateDimReducObject(`colnames<-`(x, paste0(key, seq_len(ncol(x)))), key = key, assay = "RNA")
  }
  object[["umap"]] <- reduction(study$x[, 1:2], "umap_")
  object[["pca"]] <- reduction(study$x, "PC_")
  found <- local_effects(object, "condition", "sample", draws = 199)
  expect_state_found(found, study$in_state)
  expect_equal(unname(found$map$points), unname(study$x[, 1:2]))
  expect_identical(unname(SeuratObject::AddMetaData(object, found$cells)$estimate), found$cells$estimate)
  expect_error(local_effects(object, "condition", "sample", embedding = "harmony"), "umap")
  page <- report(found, withr::local_tempfile(fileext = ".html"))
  expect_match(paste(readLines(page), collapse = ""), "199 shuffles of the condition")
})

test_that("an embedding is matched by name, and threads change nothing", {
  set.seed(8)
  study <- with_state(two_arms(5, 60))
  run <- function(...) withr::with_seed(1, local_of(study, ...))$cells
  expect_identical(run(threads = 1), run(threads = 3))
  shuffled <- study$x[sample(nrow(study$x)), ]
  expect_identical(run(embedding = shuffled), run())
})

test_that("the least p-value counts the arrangements of the labels, unless rotations refine it", {
  scheme <- function(design) shuffling_scheme(list(design = design, kind = rep(1L, nrow(design))))
  arms <- function(...) scheme(cbind(1, rep(0:1, c(...))))
  expect_equal(arms(6, 6)$least_p, 2 / choose(12, 6))
  expect_equal(arms(2, 7)$least_p, 1 / choose(9, 2))
  expect_equal(scheme(cbind(rep(1, 10)))$least_p, 2 / 2^10)
  rotated <- list(arms(3, 3), arms(3, 5), arms(5, 5), scheme(cbind(rep(1, 4))))
  shuffled <- list(arms(2, 2), arms(2, 3), arms(1, 9), scheme(cbind(rep(1, 3))))
  expect_identical(
    vapply(c(rotated, shuffled), function(own) length(own$rotated) > 0, NA),
    rep(c(TRUE, FALSE), each = 4)
  )
})

test_that("a new state is found in three and three real patients, and seldom where there is none", {
  table <- read.csv(shared_path("data", "embedding", "melanoma_pcs.csv.gz"))
  table <- table[startsWith(table$sample, "Pre"), ]
  study <- function(share) {
    chosen <- sample(unique(table$donor), 6)
    cells <- table[table$donor %in% chosen, ]
    cells$is_case <- cells$donor %in% chosen[1:3]
    is_new <- cells$is_case & runif(nrow(cells)) < share
    x <- unname(as.matrix(cells[1:10]))
    x[is_new, 10] <- x[is_new, 10] + 10 * sd(x[, 1])
    found <- local_effects(x, cells[c("donor", "is_case")], "is_case", "donor", draws = 399, centres = 60, fdr = 0.1)
    c(p = found$p.val, called = mean(found$cells$p.adj[is_new] < 0.1))
  }
  set.seed(11)
  planted <- replicate(10, study(0.1))
  expect_gte(mean(planted["p", ] < 0.05), 0.7)
  expect_gte(mean(planted["called", ] > 0.5), 0.6)
  expect_lte(sum(replicate(40, study(0)[["p"]]) < 0.05), qbinom(0.99, 40, 0.05))
})

test_that("bad input is named", {
  set.seed(9)
  expect_error(local_of(with_state(two_arms(2, 30))), "too few replicates for any p-value below 0.05")
  expect_error(local_of(with_state(two_arms(1, 30))), class = "cellshift_too_few_replicates")
  expect_error(local_of(with_state(two_arms(3, 30)), random = "donor"), class = "cellshift_too_few_replicates")
  study <- with_state(two_arms(5, 30))
  expect_error(local_of(study, embedding = unname(study$x[-1, ])), "other cells")
  expect_error(local_of(study, embedding = `rownames<-`(study$x, paste0("x", 1:300))), "other cells")
  expect_error(local_of(study, embedding = replace(study$x, 5, NA)), "missing or infinite value for cell 5")
  expect_error(local_of(study, embedding = "pca"), "holds no embedding")
  expect_error(local_of(study, embedding = study$x * 0), "one point")
  expect_error(local_of(replace(study, "x", list(replace(study$x, 5, NA)))), class = "cellshift_not_finite")
  expect_error(local_effects(study$x, study$meta, "condition"), class = "cellshift_ignored_samples")
})

test_that("response is found in melanoma, with patients as the replicates", {
  table <- read.csv(shared_path("data", "embedding", "melanoma_pcs.csv.gz"))
  set.seed(10)
  found <- local_effects(table, "condition", c("donor", "sample"), fdr = 0.1)
  expect_lt(found$p.val, 0.01)
  expect_gt(sum(found$cells$p.adj < 0.1), 2000)
})
