# A tiny memory budget makes small files take the routes of an atlas.
set.seed(1)
meta <- two_arms(cells = 40, types = c("B", "T", "T", "T", "NK"))
meta <- meta[sample(nrow(meta)), ]
meta$age <- rnorm(nrow(meta))
counts <- methods::as(counts_for(meta, 300), "CsparseMatrix")
path <- write_h5ad(as_cell_set(counts, meta), withr::local_tempfile())

analyses <- function(x) {
  design <- list(x, fixed.effects = c("condition", "age"), random.effects = "sample", clusters = "type")
  run <- function(analysis, ...) withr::with_seed(1, do.call(analysis, c(design, list(...))))
  numbers <- function(out) out[c("results", "vals")]
  list(
    numbers(run(scDist)),
    numbers(run(scDist, method = "published")),
    numbers(run(scDist, normalize = "log", features = 200:5, d = 0)),
    tidy(run(gene_effects)),
    run(gene_set_distances, gene_sets = list(some = paste0("g", 10:40))),
    run(condition_v_celltype_distance)$D,
    run(scDist_tree)$data,
    assign_cell_types(x, condition = "condition", clusters = "type")
  )
}
in_memory <- analyses(as_cell_set(counts, meta))

test_that("regrouped and streamed cells give the results of memory, and leave no file", {
  scratch <- withr::local_tempdir()
  for (budget in c(1, 1e-3, 1e-4)) {
    withr::local_options(cellshift.memory = budget, cellshift.scratch = scratch)
    expect_equal(analyses(read_h5ad(path)), in_memory, tolerance = 1e-6)
  }
  expect_length(dir(scratch, recursive = TRUE), 0)
  expect_length(dir(scratch), 1)
})

test_that("the budget and the threads change no bit", {
  cells <- read_h5ad(path)[300:2, -(1:5)]
  fit <- function(...) scDist(cells, fixed.effects = "condition", random.effects = "sample", clusters = "type", ...)
  expected <- fit(threads = 1)
  withr::local_options(cellshift.memory = 1e-4)
  expect_identical(fit(threads = 8), expected)
})

test_that("a matrix stored by gene is transposed in many pieces", {
  withr::local_options(cellshift.memory = 1e-3)
  copy <- withr::local_tempfile()
  file.copy(shared_path("data", "h5ad", "made_kang_csc_gzip.h5ad"), copy)
  expect_identical(unname(as.matrix(read_h5ad(copy))), unname(as.matrix(real_data("kang_muscat")$x)))
})

test_that("a missing value in a streamed type is named", {
  values <- as.matrix(counts) + 0.5
  values["g7", 900] <- NaN
  gappy <- write_h5ad(as_cell_set(values, meta), withr::local_tempfile())
  withr::local_options(cellshift.memory = 1e-4)
  expect_error(
    scDist(gappy, fixed.effects = "condition", random.effects = "sample", normalize = "none"),
    paste0("\"g7\" in cell \"", colnames(values)[900])
  )
})

test_that("results are identical under any plan, and come from its workers", {
  skip_if_not_installed("future")
  withr::local_options(cellshift.memory = 1e-3)
  withr::defer(future::plan("sequential"))
  cohort <- simulate_cytometry(healthy = 3, tumours = 2, cells = 333)
  files <- write_fcs(cohort, withr::local_tempfile(), by = "sample", columns = NULL)
  cells <- read_fcs(files)
  classifier <- fit_classifier(cells, cohort$cell_type, epochs = 200)
  autoencoder <- fit_abnormality(cells, c("H01", "H02"), samples = "sample", epochs = 3)
  everything <- function() {
    list(
      analyses(read_h5ad(path)),
      suppressMessages(predict(classifier, cells)),
      suppressMessages(predict(classifier, cells[, 1500:2], "prob")),
      predict(autoencoder, cells, "residual"),
      suppressMessages(abnormality_scores(autoencoder, cells, by = cohort$cell_type))
    )
  }
  expected <- everything()
  for (strategy in c("multisession", if (future::supportsMulticore()) "multicore")) {
    future::plan(strategy, workers = 2)
    expect_identical(everything(), expected)
    local({
      local_mocked_bindings(on_workers = function(...) stop("sent to the workers"))
      expect_error(predict(classifier, cells), "sent to the workers")
    })
  }
  unlink(files[5])
  expect_error(predict(classifier, cells), "T02.fcs", class = "cellshift_bad_file")
})
