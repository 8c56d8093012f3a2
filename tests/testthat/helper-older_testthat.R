# Debian 12 has testthat 3.1.6, which lacks these two. The suite runs there to try the oldest packages that we support.
if (utils::packageVersion("testthat") < "3.1.9") {
  expect_contains <- function(object, expected) expect_length(setdiff(expected, object), 0)
  local_mocked_bindings <- function(...) {
    package <- asNamespace("cellshift")
    rlang::env_binding_unlock(package, ...names())
    rlang::local_bindings(..., .env = package, .frame = parent.frame())
  }
}
