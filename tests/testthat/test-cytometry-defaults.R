test_that("writing out the defaults of the cytometry functions changes nothing", {
  cohort <- withr::with_seed(1, simulate_cytometry(3, 1, 60))
  both_ways <- function(f, ..., written) {
    defaults <- lapply(formals(f)[written], eval)
    lapply(list(list(), defaults), function(more) withr::with_seed(1, do.call(f, c(list(...), more))))
  }
  models <- both_ways(fit_abnormality, cohort, networks = 1, written = c("patience", "epochs", "learning_rate"))
  expect_true(models[[2]]$settings$annealed)
  expect_identical(models[[2]], models[[1]])
  models <- both_ways(fit_classifier, cohort, "cell_type", folds = 2, epochs = 2, written = "test")
  expect_identical(models[[2]], models[[1]])
  plots <- both_ways(plot_histograms, cohort[c("CD3", "CD45")], written = "by")
  expect_identical(plots[[2]]$data, plots[[1]]$data)

  path <- withr::local_tempfile(fileext = ".fcs")
  large <- data.frame(CD3 = c(1, 2^24 + 1), CD4 = c(2, 3))
  expect_message(write_fcs(large, path, precision = c("single", "double")), "double precision")

  frame <- list2env(list(hidden = 20L, activation = "relu", dropout = 0.5))
  expect_identical(changed_shapes(fit_classifier, frame), "dropout")
})

test_that("a clustering's cofactors are inherited by a field, and an older one's by its words", {
  cohort <- withr::with_seed(1, simulate_cytometry(1, 1, 60))
  given <- cluster_cells(cohort, cofactor = 7)
  older <- replace(given, "is_cofactor_given", NULL)
  given$preprocessing$reason <- "in other words"
  expect_setequal(inherit_markers(given, NULL, "auto")$cofactor, 7)
  expect_setequal(inherit_markers(older, NULL, "auto")$cofactor, 7)
  expect_identical(inherit_markers(cluster_cells(cohort), NULL, "auto")$cofactor, "auto")
})
