set.seed(1)
cohort <- simulate_cytometry(healthy = 3, tumours = 1, cells = 100)
names(cohort)[4] <- "TCR\u03b3\u03b4 \"{x}\" \\ 5%"
cohort$cell_type[cohort$cell_type == "T cell"] <- "NA"
cohort$cell_type[1] <- NA
models <- list(
  fit_classifier(cohort, "cell_type", samples = "sample", epochs = 5),
  fit_classifier(unname(as.matrix(cohort[-(1:3)])), cohort$cell_type, folds = 2, epochs = 2, cofactor = NULL),
  fit_classifier(cohort, "cell_type", hidden = NULL, test = 0, validation = 0, epochs = 2),
  fit_abnormality(cohort, samples = "sample", epochs = 5)
)

test_that("a model comes back whole from either kind of file", {
  for (model in models) {
    file <- withr::local_tempfile()
    expect_identical(load_model(save_model(model, file)), model)
    saveRDS(model, file)
    expect_identical(readRDS(file), model)
  }
})

test_that("a file of format version 1 still opens and predicts", {
  cells <- cbind(a = c(1, 200, 40), b = c(300, 2, 35), c = 7)
  classifier <- load_model(test_path("fixtures", "classifier-v1.safetensors"))
  expect_identical(as.character(predict(classifier, cells[1:2, ])), c("high b", "high a"))
  expect_output(print(classifier), "Accuracy")
  healthy <- load_model(test_path("fixtures", "abnormality-v1.safetensors"))
  expect_true(all(abnormality_scores(healthy, cells, c("x", "y", "s1"))$abnormality > 0))
})

test_that("a file of format version 3 still opens, and gives the novelties that it gave", {
  cells <- cbind(a = c(1, 200, 40), b = c(300, 2, 35), c = 7)
  classifier <- load_model(test_path("fixtures", "classifier-v3.safetensors"))
  expect_equal(predict(classifier, cells, "novelty"), c(0.0701406, -0.447987, 5.46358), tolerance = 1e-4)
})

test_that("new models are written as version 3, and old ones keep their version", {
  version <- function(model) {
    bytes <- read_bytes(save_model(model, withr::local_tempfile()))
    rawToChar(grepRaw('"version":"[0-9]"', bytes, value = TRUE))
  }
  expect_identical(unique(vapply(models, version, "")), '"version":"3"')
  expect_identical(version(load_model(test_path("fixtures", "classifier-v1.safetensors"))), '"version":"1"')
})

test_that("a damaged or foreign file is an error that names it", {
  file <- save_model(models[[1]], withr::local_tempfile(fileext = ".safetensors"))
  bytes <- readBin(file, "raw", file.size(file))
  expect_refused <- function(bytes, cause) {
    writeBin(bytes, file)
    testthat::expect_error(load_model(file), cause, class = "cellshift_bad_model_file")
  }
  expect_refused(head(bytes, -10), "cut\\s+short")
  expect_refused(replace(bytes, length(bytes) - 5, !bytes[length(bytes) - 5]), "checksum")
  expect_refused(serialize(models[[1]], NULL), "not\\s+a\\s+safetensors")
  expect_refused(raw(), basename(file))
  expect_error(load_model(paste0(file, "2")), "no file")
})

test_that("saving overwrites only when told to, and leaves nothing partial", {
  folder <- withr::local_tempdir()
  file <- save_model(models[[1]], file.path(folder, "model"))
  expect_error(save_model(models[[4]], file), "overwrite")
  expect_identical(load_model(file), models[[1]])
  expect_identical(load_model(save_model(models[[4]], file, overwrite = TRUE)), models[[4]])
  expect_error(save_model(models[[1]], file.path(folder, "absent", "model")), "could not be written")
  expect_identical(list.files(folder), "model")
})
