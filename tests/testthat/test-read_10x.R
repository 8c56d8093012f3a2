set.seed(1)
counts <- counts_for(two_arms(per_arm = 1), 60)
with_barcodes <- function(columns, library = 1) {
  `colnames<-`(counts[, columns], paste0("BC", columns, "-", library))
}
sizes_below <- function(folders, ...) {
  root <- withr::local_tempdir()
  Map(tenx_folder, folders, file.path(root, names(folders)))
  c(table(read_10x(root, ...)$sample))
}

test_that("STARsolo's cells are read once, counted in one way", {
  folders <- list(
    "A_Solo.out/Gene/filtered" = with_barcodes(1:5),
    "A_Solo.out/GeneFull/filtered" = with_barcodes(1:6),
    "A_Solo.out/GeneFull/raw" = with_barcodes(1:30),
    "A_Solo.out/SJ/raw" = with_barcodes(1:30),
    "B/Solo.out/GeneFull/filtered" = with_barcodes(7:9)
  )
  expect_message(expect_identical(sizes_below(folders), c(A = 6L, B = 3L)), "GeneFull")
  expect_error(sizes_below(folders[c(1, 5)]), "has every sample")
})

test_that("a pooled matrix is not read beside its samples", {
  multiplexed <- list(
    "run/outs/multi/count/raw_feature_bc_matrix" = with_barcodes(1:30),
    "run/outs/filtered_feature_bc_matrix" = with_barcodes(1:9),
    "run/outs/per_sample_outs/A/count/sample_filtered_feature_bc_matrix" = with_barcodes(1:5),
    "run/outs/per_sample_outs/B/count/sample_filtered_feature_bc_matrix" = with_barcodes(6:9)
  )
  expect_identical(sizes_below(multiplexed), c(A = 5L, B = 4L))
  joined <- list(
    "A/outs/filtered_feature_bc_matrix" = with_barcodes(1:5),
    "B/outs/filtered_feature_bc_matrix" = with_barcodes(6:9),
    "all/outs/count/filtered_feature_bc_matrix" = cbind(with_barcodes(1:5), with_barcodes(6:9, 2))
  )
  expect_message(expect_identical(sizes_below(joined), c(A = 5L, B = 4L)), "Did not read")
  expect_error(sizes_below(joined[-2]), "and others")
})

test_that("two versions of one sample are refused", {
  versions <- list("A/outs/filtered_feature_bc_matrix" = with_barcodes(1:9), "A/outs/cleaned" = with_barcodes(2:9))
  expect_error(sizes_below(versions), "the same cells")
})

test_that("empty droplets are cells only when that is asked for", {
  empty <- matrix(rbinom(60 * 600, 1, 0.02), 60, dimnames = list(NULL, paste0("E", 1:600)))
  for (name in c("B/raw_feature_bc_matrix", "B")) {
    folders <- setNames(list(with_barcodes(1:5), cbind(counts, empty)), c("A/filtered_feature_bc_matrix", name))
    expect_error(sizes_below(folders), class = "cellshift_empty_droplets")
    expect_identical(sizes_below(folders, min_counts = 20), c(A = 5L, B = 30L))
    expect_identical(sizes_below(folders, min_counts = 0), c(A = 5L, B = 630L))
  }
  expect_error(sizes_below(folders, min_counts = 1e6), "No barcode")
})

test_that("versions of a sample are known by their cells, and not by their names or barcodes alone", {
  versions <- list("A_every_droplet" = with_barcodes(1:30), "A_called" = with_barcodes(1:12))
  expect_error(sizes_below(versions), "the same cells")
  plates <- list(A = with_barcodes(1:30), B = `colnames<-`(counts[, c(16:30, 1:15)], colnames(with_barcodes(1:30))))
  expect_identical(sizes_below(plates), c(A = 30L, B = 30L))
})
