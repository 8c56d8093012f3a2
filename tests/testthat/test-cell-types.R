test_that("compare_cell_types() correlates the errors by refitting without each donor", {
  set.seed(1)
  meta <- two_arms(6, types = c("B", "T"))
  x <- with_shift(noise_for(meta), (meta$condition == "stim") * (1 + (meta$type == "T")), 4)
  fit <- function(cells) scDist(x[, cells], meta[cells, ], "condition", c("donor", "sample"), "type", d = 0)
  without <- vapply(unique(meta$donor), function(donor) fit(meta$donor != donor)$results$Dist.^2, c(0, 0))
  found <- compare_cell_types(fit(TRUE), "T")
  expect_equal(found$difference, diff(fit(TRUE)$results$Dist.))
  expect_lt(abs(found$correlation - cor(without[1, ], without[2, ]) * 3 / 9), 0.01)
  expect_identical(found$n.donors, 6L)
  expect_lt(found$p.val, 0.05)
  expect_equal(compare_cell_types(fit(TRUE), "B", "T")[["95% CI (low)"]], -found[["95% CI (upper)"]])
  expect_error(compare_cell_types(scDist(x, meta, "condition", NULL, "type"), "B"), "random.effects")
})

test_that("types with equal distances are seldom told apart", {
  set.seed(2)
  sim <- simData(nct = 2400, J = 6, N1 = 5, N2 = 5, G = 60, D = 4)
  out <- scDist(sim$Y, sim$meta.data, "response", "patient", "clusters", d = 0, min.count.per.cell = 1)
  pairs <- matrix(names(sim$D.true), 2)
  expect_lte(mean(apply(pairs, 2, function(pair) compare_cell_types(out, pair[1], pair[2])$p.val) < 0.05), 0.065)
})

test_that("distances between types are scDist()'s with type as the effect, on one scale", {
  set.seed(3)
  meta <- two_arms(types = c("A", "B", "C"))
  counts <- counts_for(meta)
  counts[1:30, meta$type == "B"] <- 3 * counts[1:30, meta$type == "B"]
  meta$type[1:3] <- "rare"
  relative <- reference("relative_expression")$relative_expression(counts)
  found <- condition_v_celltype_distance(relative, meta, "condition", "sample", "type", normalize = "none")
  # From counts, cells are summed before they are scaled, which weighs them by their depth.
  expect_relative(
    condition_v_celltype_distance(counts, meta, "condition", "sample", "type")$D["A", "B"],
    found$D["A", "B"],
    0.05
  )
  between <- function(pair, ...) {
    cells <- meta$type %in% pair
    suppressWarnings(scDist(relative[, cells], meta[cells, ], "type", "sample", normalize = "none", ...))$results$Dist.
  }
  expect_identical(found$D, t(found$D))
  expect_equal(
    found$D["A", ],
    c(A = 0, B = between(c("A", "B")), C = between(c("A", "C")), rare = NA),
    # Here each type has its own variance between cells, which scDist() pools over the pair.
    tolerance = 1e-3
  )
  expect_equal(
    found$results$Dist.,
    scDist(relative, meta, "condition", "sample", "type", normalize = "none")$results$Dist.
  )
  published <- condition_v_celltype_distance(relative, meta, "condition", "sample", "type", method = "published")
  expect_equal(published$D["C", "B"], between(c("B", "C"), method = "published"), tolerance = 1e-5)
})

# Type a is cut in two along its own effect, as a clustering of both conditions might cut it.
over_clustered <- function() {
  set.seed(4)
  sim <- simData(J = 40, N1 = 5, N2 = 5, G = 80, D = c(4, 0, 3), tau = 0.1, separation = 25)
  along <- drop(attr(sim, "beta")[, "a"] %*% sim$Y)
  is_a <- sim$meta.data$clusters == "a"
  sim$meta.data$split <- ifelse(is_a, paste0("a", 1 + (along > median(along[is_a]))), sim$meta.data$clusters)
  sim
}

test_that("the tree runs scDist() under every node, and flags an over-clustered type", {
  sim <- over_clustered()
  counts <- array(rpois(length(sim$Y), exp(sim$Y / 3)), dim(sim$Y))
  for (x in list(counts, sim$Y)) {
    tree <- scDist_tree(x, "response", "patient", "split", meta.data = sim$meta.data)$data
    expect_identical(c(nrow(tree), sum(tree$is.leaf)), c(7L, 4L))
    under <- function(types) {
      cells <- sim$meta.data$split %in% types
      scDist(x[, cells], sim$meta.data[cells, ], "response", "patient", d = 0)$results$Dist.
    }
    expect_equal(tree$Dist., vapply(strsplit(tree$types, ", "), under, 0))
  }
  expect_identical(tree$types[tree$flagged], "a1, a2")
  expect_identical(tree$node[tree$parent %in% tree$node[tree$flagged]], c("a1", "a2"))
})

test_that("assigning types from one condition gives the others their nearest centroid", {
  sim <- over_clustered()
  meta <- sim$meta.data
  given <- assign_cell_types(sim$Y, meta, "response", reference = 1, clusters = "split", d = 5)
  own <- meta$response == 1
  expect_identical(as.character(given[own]), meta$split[own])
  scores <- predict(prcomp(t(sim$Y[, own]), rank. = 5), t(sim$Y))
  centroids <- rowsum(scores[own, ], meta$split[own]) / as.vector(table(meta$split[own]))
  nearest <- apply(scores[!own, ], 1, function(cell) which.min(colSums((t(centroids) - cell)^2)))
  expect_identical(as.integer(given[!own]), unname(nearest))

  found <- assign_cell_types(sim$Y, meta, "response", k = 3)
  expect_identical(sum(table(found, meta$clusters) > 0), 3L)
  expect_error(assign_cell_types(sim$Y, meta, "response"), "either")
  expect_error(assign_cell_types(sim$Y[, own], meta[own, ], "response", k = 3), "`condition` must have a reference")
})

test_that("the sample map is the PCA of the samples' means", {
  sim <- over_clustered()
  map <- plot_sample_map(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters", d = 0), "c")$data
  cells <- sim$meta.data$clusters == "c"
  means <- rowsum(t(sim$Y[, cells]), sim$meta.data$patient[cells]) / map$cells
  expect_equal(abs(cbind(map$x, map$y)), abs(unname(prcomp(means)$x[, 1:2])))
  expect_identical(as.character(map$condition), rep(c("1", "0"), each = 5))
})

test_that("types are assigned in a table of markers and labels as in its matrix of markers", {
  withr::local_seed(1)
  meta <- data.frame(arm = rep(0:1, 200), type = rep(1:2, each = 200), tissue = "blood")
  markers <- matrix(rexp(1200) * 40, 400, dimnames = list(NULL, c("CD3", "CD4", "CD8")))
  assign <- function(...) unname(suppressMessages(assign_cell_types(..., condition = "arm", clusters = "type")))
  expect_identical(assign(cbind(meta, markers)), assign(t(markers), meta))
})
