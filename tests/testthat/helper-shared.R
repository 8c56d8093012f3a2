# Public data live outside the project: see docs/architecture.md.

# Outside CI, what is missing skips a test. In CI it fails, so that nothing is skipped unseen.
skip_or_fail <- function(reason) {
  if (nzchar(Sys.getenv("CI"))) stop(reason, call. = FALSE) else testthat::skip(reason)
}

shared_path <- function(...) {
  data <- Sys.getenv("CELLSHIFT_DATA", testthat::test_path("..", "..", "..", "shared", "data"))
  if (!dir.exists(data)) {
    skip_or_fail("the public data were not found: set CELLSHIFT_DATA")
  }
  file.path(dirname(normalizePath(data)), ...)
}

# The functions of one file of reference/, which states a method plainly in R.
reference <- function(name) {
  reference_in(testthat::test_path("reference"), name)
}

reference_in <- function(folder, name) {
  functions <- new.env(parent = asNamespace("Matrix"))
  sys.source(file.path(folder, paste0(name, ".R")), functions)
  functions
}

real_data <- local({
  cache <- list()
  function(name) {
    if (is.null(cache[[name]])) {
      cache[[name]] <<- reference("read_rna")$read_rna(shared_path("data", "rna", name))
    }
    cache[[name]]
  }
})

# lmerTest on one component. lme4's default stopping rule is too loose for three digits.
tight_lmer <- function(design, vals, component) {
  control <- lme4::lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
  data <- cbind(vals$data, y = vals$scores[, component])
  suppressMessages(suppressWarnings(lmerTest::lmer(design, data, control = control)))
}

real_cytometry <- function(name) {
  read.csv(shared_path("data", "cyto", name, "cells.csv.gz"), check.names = FALSE)
}
