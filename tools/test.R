# Runs the testthat files that match FILTER, or all of them, against the installed package.

Sys.setenv(NOT_CRAN = "true", TESTTHAT_PARALLEL = "true")
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  package = "cellshift",
  load_package = "installed",
  filter = Sys.getenv("FILTER"),
  reporter = testthat::SummaryReporter$new(max_reports = 100L),
  stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error
passed <- !failed & !results$skipped
reasons <- table(vapply(results$result[results$skipped], function(own) own[[length(own)]]$message, ""))
cat(sprintf("Skipped %d: %s\n", reasons, sub("^Reason: ", "", names(reasons))), sep = "")
cat(sprintf("testthat: %d passed, %d failed, %d skipped\n", sum(passed), sum(failed), sum(results$skipped)))
quit(status = as.integer(any(failed)))
