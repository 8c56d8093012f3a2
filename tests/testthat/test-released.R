# Objects that release 0.2.0 made and saveRDS() kept, with what that release gave for them.
released <- readRDS(test_path("fixtures", "objects-0.2.0.rds"))

test_that("saved cell_sets open whole", {
  for (cells in released[c("dense", "sparse")]) {
    expect_identical(as.matrix(cells), released$values)
    expect_identical(as.matrix(cells[2:3, 5:4]), released$values[2:3, 5:4])
    expect_identical(cells$condition, released$meta$condition)
    expect_output(print(cells), "12 features")
  }
})

test_that("saved cell_sets of files open whole", {
  for (kind in names(released$files)) {
    saved <- released$files[[kind]]
    path <- withr::local_tempfile()
    writeBin(saved$bytes, path)
    fields <- unclass(saved$cells)
    fields$parts[[1]]$file <- stamp_file(path)
    expect_identical(as.matrix(structure(fields, class = "cell_set")), saved$values)
  }
})

test_that("saved results print, plot, compare and report", {
  expect_identical(capture.output(print(released$distances)), released$printed)
  # The difference is read from the saved result. Its interval comes from today's jackknife.
  compared <- compare_cell_types(released$distances, "B", "T")
  expect_equal(compared$difference, released$compared$difference)
  expect_lt(max(abs(compared[4:8] - released$compared[4:8])), 0.01)
  expect_equal(plot_sample_map(released$distances, "B")$data, released$map, tolerance = 1e-6)
  importance <- featureImportance(released$dense, scd = released$distances, cluster = "B", component = 1)
  expect_equal(importance$FI, released$importance, tolerance = 1e-6)
  page <- report(released[c("distances", "scores", "abundance", "alike")], withr::local_tempfile())
  expect_match(paste(readLines(page), collapse = ""), "stim vs ctrl")
})

test_that("saved models give the scores that they gave, and say that they know no novelty", {
  old <- readRDS(test_path("fixtures", "models-0.2.0.rds"))
  old$files$classifier <- load_model(test_path("fixtures", "classifier-v1.safetensors"))
  old$files$healthy <- load_model(test_path("fixtures", "abnormality-v1.safetensors"))
  old$files$by <- rep(c("x", "y", "s1"), 2)
  for (case in old) {
    expect_equal(suppressWarnings(predict(case$classifier, case$cells, "prob")), case$prob, tolerance = 1e-6)
    scores <- suppressWarnings(abnormality_scores(case$healthy, case$cells, case$by %||% "sample"))
    expect_equal(scores, case$scores, tolerance = 1e-6, ignore_attr = c("version", "notices"))
    expect_error(predict(case$classifier, case$cells, "novelty"), "Fit it again")
    expect_error(predict(case$healthy, case$cells, "novelty"), "Fit it again")
    expect_output(print(case$healthy), "score is above")
  }
})

saved <- readRDS(test_path("fixtures", "objects-0.3.0.rds"))

test_that("the objects of release 0.3.0 print as they did, and go on to the next function", {
  for (name in setdiff(names(saved$printed), "study")) {
    # A printout may have gained lines at its end, but none of the old ones may change.
    expect_identical(head(capture.output(print(saved[[name]])), length(saved$printed[[name]])), saved$printed[[name]])
  }
  # A study's printout puts its findings first, so its lines are in another order.
  squeezed <- function(lines) gsub(" +", " ", paste(lines, collapse = " "))
  for (line in saved$printed$study) {
    expect_match(squeezed(capture.output(print(saved$study))), trimws(squeezed(line)), fixed = TRUE)
  }
  expect_equal(compare_cell_types(saved$distances, "B", "T"), saved$compared, tolerance = 1e-6)
  importance <- featureImportance(saved$cells, scd = saved$distances, cluster = "B", component = 1)
  expect_equal(importance$FI, saved$importance, tolerance = 1e-6)
  sets <- tidy(saved$study$gene_sets)
  expect_equal(tidy(gene_set_effects(saved$study$genes, saved$sets))[names(sets)], sets)
  expect_equal(plot_genes(saved$study$genes, "B", "g1")$data, saved$gene_values)
  page <- report(saved[c("study", "scores", "plan", "local")], withr::local_tempfile())
  expect_match(paste(readLines(page), collapse = ""), "stim vs ctrl")
})

test_that("a pseudobulk of release 0.3.0 gives what its cells give", {
  study <- function(x, ...) tidy(suppressWarnings(compare_conditions(x, "condition", "donor", ...)))
  expect_equal(study(saved$sums), study(saved$cells, "type"))
  expect_identical(sum(as.matrix(pseudobulk(saved$sums, samples = "donor"))), sum(as.matrix(saved$cells)) + 0)
})
