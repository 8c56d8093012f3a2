# Many levels or units take routes of their own, which must give the same numbers.

set.seed(1)
many_pairs <- function(donors, types = NULL) {
  meta <- two_arms(donors, cells = 6, types = types)
  meta <- meta[runif(nrow(meta)) < 0.7, ]
  meta$pool <- sample(90, nrow(meta), replace = TRUE)
  meta$site <- sample(4, nrow(meta), replace = TRUE)
  meta$cycle <- rnorm(nrow(meta))
  meta
}

for (random in list(c("sample", "pool"), c("sample", "donor"), c("sample", "pool", "site"))) {
  test_that(paste("genes agree with lmerTest on many levels of", toString(random)), {
    skip_if_not_installed("lmerTest")
    meta <- many_pairs(90)
    # The last genes have no variance between levels, so some fits end on the boundary.
    x <- rbind(noise_for(meta, 3, c(sample = 0.4, pool = 0.6, donor = 0.5, site = 0.3)), noise_for(meta, 3, NULL))
    found <- gene_effects(unname(x), meta, c("condition", "cycle"), random, method = "published")
    formula <- reformulate(c("condition", "cycle", sprintf("(1 | %s)", random)), "y")
    for (gene in 1:6) {
      theirs <- tight_lmer(formula, list(data = meta, scores = t(x)), gene)
      expect_relative(unlist(found[gene, c("estimate", "se", "df")]), coef(summary(theirs))[2, 1:3], 1e-3)
    }
  })
}

test_that("results on many levels do not depend on the number of threads", {
  meta <- many_pairs(90)
  x <- noise_for(meta, 70, c(sample = 0.4, pool = 0.6))
  run <- function(threads) {
    list(
      gene_effects(x, meta, "condition", c("sample", "pool"), threads = threads, method = "published"),
      gene_effects(x, meta, "condition", c("donor", "site"), threads = threads),
      scDist(x, meta, "condition", c("sample", "donor"), d = 3, threads = threads)[c("results", "vals")]
    )
  }
  expect_identical(run(1), run(2))
})

test_that("pairs of types from unit means equal scDist() on their cells", {
  meta <- many_pairs(8, types = c("A", "B", "C"))
  meta <- meta[!(meta$type == "B" & meta$donor == "d1"), ]
  x <- noise_for(meta, 60, c(sample = 0.4, donor = 0.6, site = 0.3, type = 0.5))
  weights <- c(0, runif(59))
  for (random in list("donor", c("sample", "donor"), c("sample", "site"))) {
    found <- condition_v_celltype_distance(x, meta, "condition", random, "type", weights = weights)$D
    cells <- meta$type != "A"
    alone <- scDist(x[, cells], meta[cells, ], "type", setdiff(random, "site"), weights = weights, d = 0)
    # A replicate's cells are pooled over sites. Each type has its own variance between cells, which scDist() pools.
    expect_equal(found["B", "C"], alone$results$Dist., tolerance = 1e-4)
  }
  # With no samples, cells are the replicates, and the distance is that of the types' means less noise.
  found <- condition_v_celltype_distance(x, meta, "condition", NULL, "type")$D
  expect_equal(found["B", "C"], scDist(x[, cells], meta[cells, ], "type", NULL, d = 0)$results$Dist., tolerance = 0.02)
})

test_that("a small arm that varies more along a few programs is not called, and a change in it is found", {
  set.seed(1)
  meta <- expand.grid(donor = 1:64, type = 1:150)
  meta$arm <- ifelse(meta$donor <= 54, "control", "patient")
  scores <- matrix(rnorm(20 * nrow(meta)), 20) * rep(ifelse(meta$arm == "patient", 2, 1), each = 20)
  x <- matrix(rnorm(200 * 20), 200) %*% (0.6 * scores / sqrt(1:20)) + rnorm(200 * nrow(meta))
  called <- function(x) mean(scDist(x, meta, "arm", "donor", "type", d = 0, normalize = "none")$results$p.val < 0.05)
  expect_lt(called(x), 0.07)
  expect_gt(called(x + outer(rnorm(200, sd = 0.5), meta$arm == "patient")), 0.9)
})
