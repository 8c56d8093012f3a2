both_methods <- function(x, meta, ...) {
  lapply(c("calibrated", "published"), function(method) {
    estimates(scDist(x, meta, "condition", "sample", method = method, ...))
  })
}

test_that("relative and log equal their dense statements", {
  set.seed(1)
  meta <- two_arms()
  counts <- counts_for(meta)
  counts[1, ] <- counts[1, ] + 300 * (meta$condition == "stim")
  relative <- reference("relative_expression")$relative_expression(counts)
  logged <- log1p(t(t(counts) / colSums(counts)) * 1e4)
  for (stored in list(counts, methods::as(counts, "CsparseMatrix"))) {
    # The calibrated method scales the samples' sums, which test-scale.R checks.
    expect_equal(
      both_methods(stored, meta, normalize = "relative")[[2]],
      both_methods(relative, meta, normalize = "none")[[2]],
      tolerance = 1e-6
    )
    expect_equal(
      suppressWarnings(both_methods(stored, meta, normalize = "log")),
      both_methods(logged, meta, normalize = "none"),
      tolerance = 1e-6
    )
  }
})

test_that("auto tells counts from normalised values, and the printout says which", {
  set.seed(2)
  meta <- two_arms()
  counts <- counts_for(meta)
  chosen <- function(x, ...) scDist(x, meta, "condition", "sample", ...)$analysis$normalize
  expect_identical(chosen(counts), "relative")
  expect_identical(chosen(counts, method = "published"), "pearson")
  expect_identical(chosen(replace(counts, 2 * nrow(counts), 0.5)), "relative")
  expect_identical(chosen(counts * runif(length(counts), 0.9, 1), method = "published"), "relative")
  expect_identical(chosen(log1p(counts)), "relative")
  expect_identical(chosen(log1p(counts), method = "published"), "none")
  expect_identical(chosen(noise_for(meta, 20)), "none")
  expect_error(chosen(replace(counts, 2 * nrow(counts), -1)), class = "cellshift_unclear_values")
  expect_output(print(scDist(counts, meta, "condition", "sample")), "raw counts with the \"relative\"")
})

test_that("asinh takes one cofactor, or one per marker by name", {
  set.seed(3)
  meta <- two_arms()
  x <- 50 * exp(noise_for(meta, 3))
  expect_equal(both_methods(x, meta, normalize = "asinh", cofactor = 5), both_methods(asinh(x / 5), meta))
  expect_equal(
    both_methods(x, meta, normalize = "asinh", cofactor = c(g3 = 9, g1 = 1, g2 = 4)),
    both_methods(asinh(x / c(1, 4, 9)), meta)
  )
})

test_that("zero genes, empty cells and duplicated names give no NaN", {
  set.seed(4)
  meta <- two_arms()
  counts <- counts_for(meta)
  counts[1:5, ] <- 0
  counts[, c(3, 70)] <- 0
  rownames(counts)[7:9] <- "twin"
  for (normalize in c("relative", "pearson", "log")) {
    for (method in c("calibrated", "published")) {
      fit <- function(cells) {
        scDist(counts[, cells], meta[cells, ], "condition", "sample", method = method, normalize = normalize)
      }
      expect_message(out <- fit(TRUE), "Dropped 2 cells with no counts")
      expect_false(anyNA(out$results[1:13]) || anyNA(out$vals, recursive = TRUE))
      expect_equal(out$results, fit(-c(3, 70))$results)
    }
  }
  expect_false(anyNA(pearson_residuals(counts)))
})

test_that("pearson and log warn of unequal depth, and relative does not", {
  set.seed(5)
  meta <- two_arms()
  counts <- thinned(methods::as(counts_for(meta), "CsparseMatrix"), meta$condition == "stim")
  for (normalize in c("pearson", "log")) {
    expect_warning(
      scDist(counts, meta, "condition", "sample", normalize = normalize),
      class = "cellshift_unequal_depth"
    )
  }
  expect_no_warning(scDist(counts, meta, "condition", "sample"))
})

test_that("Pearson residuals follow their formula, with clipping", {
  set.seed(6)
  counts <- counts_for(two_arms())
  counts[9, 9] <- 500
  residuals <- pearson_residuals(counts)
  model <- attr(residuals, "model")
  mean <- exp(model[, "intercept"] + outer(model[, "slope"], log(colSums(counts))))
  limit <- sqrt(ncol(counts))
  expected <- pmin(pmax((counts - mean) / sqrt(mean + mean^2 / model[, "theta"]), -limit), limit)
  expect_lt(max(abs(residuals - replace(expected, is.na(expected), 0))), 1e-5)
  expect_equal(max(residuals), limit, tolerance = 1e-6)
  expect_equal(pearson_residuals(counts, features = c("g9", "g2"))[1:2, ], residuals[c(9, 2), ])
})

for (name in c("kang16", "kang_ctrl8")) {
  test_that(paste("Pearson residuals agree with sctransform on", name), {
    skip_if_not_installed("sctransform")
    counts <- real_data(name)$x
    set.seed(7)
    theirs <- suppressWarnings(sctransform::vst(counts, verbosity = 0))$y
    ours <- pearson_residuals(counts, features = rownames(theirs))
    agreement <- vapply(seq_len(nrow(ours)), function(gene) cor(ours[gene, ], theirs[gene, ]), 0)
    expect_gte(mean(agreement >= 0.99), 0.95)
    expect_relative(sd(ours), sd(theirs), 0.03)
  })

  test_that(paste("implicit residuals give the formed matrix's distances on", name), {
    data <- real_data(name)
    data$meta$condition <- data$meta$donor %in% unique(data$meta$donor)[1:4]
    fit <- function(x, normalize) {
      found <- suppressWarnings(both_methods(x, data$meta, clusters = "cell_type", normalize = normalize))
      # The calibrated test allows for genes that few cells have, which formed residuals no longer show.
      c(found[[1]][, c(1, 3)], found[[2]])
    }
    implicit <- fit(data$x, "pearson")
    formed <- fit(pearson_residuals(data$x), "none")
    expect_identical(is.na(implicit), is.na(formed))
    expect_relative(na.omit(implicit), na.omit(formed), 1e-3)
  })
}
