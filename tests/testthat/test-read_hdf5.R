set.seed(1)
h5_file <- function(name) shared_path("data", "h5ad", name)

test_that("every h5ad and 10x file has its expected shape, sums and columns", {
  expected <- read.csv(h5_file("expected.csv"), colClasses = c(first_obs = "character"))
  for (row in split(expected, seq_len(nrow(expected)))) {
    path <- h5_file(row$file)
    cells <- if (row$group == "") {
      read_h5ad(path, "X")
    } else {
      read_10x(path, genome = if (row$group != "matrix") row$group)
    }
    expect_identical(list(dim(cells), colnames(cells)[1]), list(c(row$n_var, row$n_obs), row$first_obs))
    if (row$x_storage == "absent") {
      expect_error(as.matrix(cells), "has no")
      next
    }
    values <- as.matrix(cells)
    expect_relative(c(sum(values), sum(values[, 1])), c(row$sum_X, row$sum_first_obs), 1e-12)
    if (row$group == "") {
      columns <- strsplit(strsplit(row$obs_columns, ";")[[1]], ":")
      expect_identical(
        vapply(cell_data(cells), is.factor, TRUE),
        setNames(sapply(columns, `[`, 2) == "category", sapply(columns, `[`, 1))
      )
    }
  }
})

test_that("layers, raw and old tables are what anndata reads", {
  cases <- list(c("legacy_pbmc68k_reduced", "raw"), c("anndata_v0.7.0", "raw"), c("anndataR_example", "csc_counts"))
  for (case in cases) {
    path <- h5_file(paste0(case[1], ".h5ad"))
    theirs <- suppressWarnings(python_peer("files.read_h5ad", list(), path = path, layer = case[2]))
    cells <- read_h5ad(path, case[2])
    expect_identical(c(as.matrix(cells)), as.numeric(theirs$values))
    expect_identical(dimnames(cells), unname(theirs[c("genes", "cells")]))
    expect_equal(lapply(cell_data(cells), as.vector), theirs$obs, tolerance = 1e-15)
  }
})

test_that("every storage and compression that anndata writes gives the same matrix", {
  counts <- unname(counts_for(two_arms(cells = 5), 23) %% 200)
  counts[, 3] <- 0
  for (compression in list(NULL, list(compression = "gzip"), list(compression = "lzf"))) {
    path <- withr::local_tempfile()
    made <- do.call(python_peer, c(list("files.write_h5ad", list(x = t(counts)), path = path), compression))
    some <- c(40, 3, 3, 7:12)
    for (layer in c("X", made$layers)) {
      expect_identical(unname(as.matrix(read_h5ad(path, layer)[, some])), counts[, some])
    }
    expected <- data.frame(
      text = c(NA, "\u00e9 1"),
      label = ordered(c(NA, "b"), c("b", "a")),
      donor = factor(c("0", "100000")),
      whole = c(NA, 1L),
      id = c("1152921504606846976", "1152921504606846977"),
      large = 2^40 + 0:1
    )
    expect_identical(cell_data(read_h5ad(path))[1:2, ], expected)
  }
})

test_that("a path gives the results of the matrix in memory, from counts by default", {
  data <- real_data("kang_muscat")
  fit <- function(x, ...) scDist(x, ..., fixed.effects = "condition", random.effects = "sample", clusters = "cell_type")
  for (method in c("calibrated", "published")) {
    expected <- fit(data$x, data$meta, method = method)
    for (name in c("made_kang_csc_gzip.h5ad", "made_kang_csr_lzf.h5ad")) {
      expect_equal(fit(h5_file(name), method = method)$results, expected$results, tolerance = 1e-6)
    }
  }
  expect_match(private(as_cell_set(h5_file("anndataR_example.h5ad")))$origin, "`counts`")
  expect_match(private(read_h5ad(h5_file("anndataR_example.h5ad")))$origin, "`counts`")
  expect_error(read_h5ad(h5_file("anndataR_example.h5ad"), "count"), "The choices are")
})

test_that("a truncated, damaged or changed h5ad file is an error with its name", {
  bytes <- readBin(h5_file("made_kang_csc_gzip.h5ad"), "raw", 1e7)
  path <- withr::local_tempfile(pattern = "broken")
  for (length in c(0, 500, length(bytes) - 100)) {
    writeBin(bytes[seq_len(length)], path)
    expect_error(read_h5ad(path), "broken", class = "cellshift_bad_file")
  }
  writeBin(replace(bytes, 300000:301000, as.raw(255)), path)
  expect_error(as.matrix(read_h5ad(path)), "broken", class = "cellshift_bad_file")
  writeBin(bytes, path)
  cells <- read_h5ad(path)
  expect_identical(sum(as.matrix(cells)), 2338396)
  Sys.setFileTime(path, Sys.time() + 1)
  expect_error(as.matrix(cells), "has changed")
  expect_error(read_h5ad(h5_file("tenx_v3.h5")), "read_10x")
  expect_error(read_10x(h5_file("tenx_v2_multiple_genomes.h5")), "Choose one")
})

test_that("10x folders are aligned by gene and matched to their sheet", {
  meta <- two_arms(per_arm = 1)
  counts <- counts_for(meta, 30)
  root <- withr::local_tempdir()
  run <- function(name) file.path(root, name, "outs", "filtered_feature_bc_matrix")
  types <- rep(c("Gene Expression", "Antibody Capture"), c(28, 2))
  tenx_folder(counts[, 1:15], run("A"), types)
  tenx_folder(counts[30:2, 16:30], run("B"), types[30:2])
  sheet <- data.frame(sample = c("B", "A"), condition = c("stim", "ctrl"))
  expect_warning(expect_message(cells <- read_10x(root, sheet), "Antibody"), "\"IDg1\" is not in 'B'")
  expect_identical(unname(as.matrix(cells)), unname(counts[2:28, ]))
  expect_identical(dimnames(cells), list(paste0("g", 2:28), paste0(rep(c("A_", "B_"), each = 15), colnames(counts))))
  expect_identical(as.character(cell_data(cells)$condition), meta$condition)
  expect_identical(as.matrix(read_10x(run("A"), feature_type = NULL)), counts[, 1:15])

  flat <- withr::local_tempdir()
  tenx_folder(counts[, 1:15], flat, prefix = "GSM1_")
  tenx_folder(counts[, 16:30], flat, prefix = "GSM2_")
  expect_identical(levels(cell_data(flat)$sample), c("GSM1", "GSM2"))
})

test_that("a damaged Matrix Market folder is an error with its name", {
  folder <- tenx_folder(counts_for(two_arms(per_arm = 1), 30), withr::local_tempdir())
  lines <- readLines(file.path(folder, "matrix.mtx.gz"))
  unlink(file.path(folder, "matrix.mtx.gz"))
  withr::local_options(cli.condition_width = Inf)
  refuses <- function(lines, problem) {
    writeLines(lines, file.path(folder, "matrix.mtx"))
    expect_error(as.matrix(read_10x(folder)), paste0("matrix.mtx.*", problem))
  }
  refuses(lines[-10], "claims")
  refuses(replace(lines, 10, "31 1 1"), "line 10 lies outside")
  refuses(replace(lines, 10, "3 1 x"), "line 10 is not")
  refuses(replace(lines, 3, "30 30 99999999999"), "no room")
  refuses(replace(lines, 3, "31 30 1"), "comes with 30 genes")
})

test_that("each sample below a folder is read once, from its filtered counts", {
  counts <- counts_for(two_arms(per_arm = 1), 10)
  root <- withr::local_tempdir()
  filtered <- c(
    "A/outs/filtered_gene_bc_matrices/hg19",
    "B/B",
    "C/filtered",
    "D/count/sample_filtered_feature_bc_matrix"
  )
  raw <- c(
    "A/outs/raw_gene_bc_matrices/hg19",
    "C/raw",
    "D/count/sample_raw_feature_bc_matrix",
    "E/raw_feature_bc_matrix"
  )
  lapply(file.path(root, filtered), tenx_folder, counts = counts[, 1:5])
  lapply(file.path(root, raw), tenx_folder, counts = counts)
  expect_identical(c(table(read_10x(root)$sample)), c(A = 5L, B = 5L, C = 5L, D = 5L, E = 30L))
  expect_identical(ncol(read_10x(file.path(root, "C/raw"))), 30L)
  tenx_folder(counts[, 1:7], file.path(root, "A/outs/filtered_gene_bc_matrices/mm10"))
  expect_error(read_10x(file.path(root, "A")), "Choose one")
  expect_identical(ncol(read_10x(file.path(root, "A"), genome = "mm10")), 7L)
})

test_that("the strings of anndata 0.6's compound tables are read", {
  cells <- read_h5ad(shared_path("data", "odd", "anndata_v0.6.22.h5ad"))
  expect_identical(dimnames(cells), list(as.character(0:4), as.character(0:2)))
  expect_identical(sum(as.matrix(cells)), 15)
})

test_that("16-bit floats and enumerations are read, and big-endian 16-bit floats are refused", {
  # h5py wrote this file. `X` is "<f2" and the layer is ">f2". `dose` is the enumeration {low: 2, high: 5},
  # and `arm` is {ctrl: 0, stim: 1}. `uns/records` is a compound table of two integers above 2^53.
  path <- test_path("fixtures", "rare-types.h5ad")
  cells <- read_h5ad(path, "X")
  expect_identical(c(as.matrix(cells)), c(0, 1.5, -2, 65504, 2^-24, 1000))
  expect_equal(cell_data(cells), data.frame(half = c(0.25, -3), flag = c(TRUE, FALSE), dose = c(5, 2), arm = 0:1))
  expect_identical(
    read_node(stamp_file(path), "uns/records", TRUE)$values$id,
    c("9007199254740992", "9007199254740993")
  )
  expect_error(read_h5ad(path, "big_endian"), "2-byte", class = "cellshift_bad_file")
})

test_that("all the genes are read from `raw`, if it has the counts that were cut to the variable ones", {
  counts <- withr::with_seed(1, counts_for(two_arms(per_arm = 1), 200))
  cut <- function(factor) {
    path <- write_h5ad(as_cell_set(counts), tempfile(fileext = ".h5ad"))
    python_peer("files.cut_to_variable", list(), path = path, genes = 120, factor = factor)
    path
  }
  cells <- read_h5ad(cut(1))
  expect_identical(as.matrix(as_counts(cells, values_of(cells))), counts)
  corrected <- cut(2)
  expect_error(read_h5ad(corrected), "other counts of 200")
  expect_identical(nrow(read_h5ad(corrected, "counts")), 120L)
})
