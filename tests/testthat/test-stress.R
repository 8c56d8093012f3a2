calls <- export_calls(withr::local_tempdir())
expected <- withr::with_options(list(cellshift.threads = 1), lapply(calls, seeded))

test_that("every function gives identical results for 1, 2 and 8 threads", {
  for (threads in c(2, 8)) {
    expect_identical(withr::with_options(list(cellshift.threads = threads), lapply(calls, seeded)), expected)
  }
})

test_that("every function works in a forked child after its parent has used it", {
  skip_on_os("windows")
  expect_identical(parallel::mclapply(calls, seeded, mc.cores = 2), expected)
})

# Runs `code` in a new R, under a shell's `limit`, and gives what it prints.
in_new_r <- function(code, limit = "true") {
  script <- withr::local_tempfile(lines = c("library(cellshift)", deparse(substitute(code))))
  command <- paste(limit, "&& OPENBLAS_NUM_THREADS=1", shQuote(file.path(R.home("bin"), "Rscript")), shQuote(script))
  system(command, intern = TRUE)
}

test_that("what cannot fit in memory is an error, and the next call works", {
  skip_on_os(c("windows", "mac", "solaris"))
  said <- in_new_r(limit = "ulimit -v 2500000", {
    options(cellshift.threads = 2)
    attempt <- function(code) cat(tryCatch(class(code)[1], error = function(cause) class(cause)[1]), "\n", sep = "")
    cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 50000)
    attempt(cluster_cells(cohort, k = 1000))
    attempt(fit_classifier(cohort, "cell_type", hidden = 20000, batch_size = 1e6))
    attempt(individuality(cohort, rep(1:20000, 10)))
    # Nothing foresees this one, which grows until an allocation fails.
    attempt(individuality(cohort[1:50000, ], rep(1:5000, 10), radius = 100))
    wide <- Matrix::sparseMatrix(1:2000, 1:2000, x = 1, dims = c(1e6, 2000))
    attempt(as.matrix(as_cell_set(wide)))
    attempt(scDist(wide, data.frame(arm = 1:2, sample = rep(1:1000, 2)), "arm", "sample"))
    attempt(individuality(cohort, "sample"))
  })
  expect_identical(said, c(rep("cellshift_out_of_memory", 6), "cellshift_individuality"))
})

test_that("under a cap of 400 MB, which leaves next to nothing beside R itself, a call is an error and R goes on", {
  skip_on_os(c("windows", "mac", "solaris"))
  said <- in_new_r(limit = "ulimit -v 400000", {
    options(cellshift.threads = 2)
    attempt <- function(code) cat(tryCatch(class(code)[1], error = function(cause) class(cause)[1]), "\n", sep = "")
    set.seed(1)
    cells <- matrix(runif(40000 * 5), ncol = 5, dimnames = list(NULL, paste0("CD", 1:5)))
    attempt(individuality(cells, rep(1:2000, 20), radius = 100, cofactor = NULL))
    attempt(cluster_cells(cells, k = 500, cofactor = NULL))
    attempt(sum(cells))
  })
  expect_identical(said, c(rep("cellshift_out_of_memory", 2), "numeric"))
})

test_that("an interrupt ends a call that would not end by itself, and the next call works", {
  skip_on_os("windows")
  # A shell's background job ignores interrupts, and so does every process that it starts. Bit 2 of the mask says so.
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status")
  skip_if(any(grepl("^SigIgn:.*[2367abef]$", status)), "this process ignores interrupts")
  said <- in_new_r({
    cohort <- simulate_cytometry(healthy = 1, tumours = 1, cells = 500)
    system(sprintf("(sleep 1; kill -INT %d) &", Sys.getpid()))
    endless <- function() fit_abnormality(cohort, epochs = 2e9, patience = Inf)
    cat(tryCatch(endless(), interrupt = function(condition) "stopped\n"))
    cat(class(fit_abnormality(cohort, epochs = 1))[1], "\n", sep = "")
  })
  expect_identical(said, c("stopped", "cellshift_abnormality"))
})
