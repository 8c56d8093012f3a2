#' Results as plain tables
#'
#' `tidy()` gives a result as a plain data frame, with column names that stay the same when it is written to a CSV
#' file and read back. The names are the same across results: `cluster` is the cell type, `estimate` is the effect,
#' `low` and `high` are its interval, and `p.val` and `p.adj` are its test.
#'
#' The last columns repeat some of those under the names that the broom package uses, for tools that expect them:
#' `std.error`, `p.value` and `adj.p.value`, and with `conf.int = TRUE` also `conf.low` and `conf.high`.
#'
#' @param x A result of this package.
#' @param type Which of the result's tables to give. They are those that [write_tables()] writes, and the default is
#'   the main one. A result that tested a curve, such as a spline of age, has `"curves"`.
#' @param conf.int Whether to add the interval under broom's names.
#' @param conf.level The level of that interval. It can only be 0.95, because many of the intervals cannot be made
#'   again from a standard error.
#' @param ... Must be empty.
#' @return A data frame. For a result of [compare_conditions()], it holds the tests of all the parts, one below
#'   another. The column `analysis` says which part each row comes from, and `feature` names its gene or gene set.
#'
#'   A table of curves has the fitted change `from` a curve's first point to each later one (`at`), as `estimate`.
#'   `low` and `high` are its 95% band at that point. For an interaction, the curve is the difference between two arms'.
#' @examples
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 100, nn = 10)
#' tidy(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
#' @evalNamespace paste0(
#'   "S3method(tidy,cellshift_",
#'   c("table", "comparison", "sample_check", "pseudobulk", "individuality", "batches", "robustness", "model",
#'     "clusters", "survival", "local", "cohorts", "cross_check", "outcome"),
#'   ",tidy.scDist)"
#' )
tidy.scDist <- function(x, type = NULL, conf.int = FALSE, conf.level = 0.95, ...) {
  rlang::check_dots_empty()
  if (!identical(conf.level, 0.95)) {
    fail("{.arg conf.level} can only be 0.95, the level at which the intervals were made.")
  }
  if (inherits(x, "cellshift_comparison") && is.null(type)) {
    table <- stacked_parts(x, 1)
  } else {
    tables <- result_tables(x)
    type <- check_choice(type %||% names(tables), names(tables), "type")
    table <- tables[[type]]
  }
  broom <- c(se = "std.error", p.val = "p.value", p.adj = "adj.p.value")
  if (check_flag(conf.int)) {
    if (!"low" %in% names(table) || isTRUE(type %in% c("power", "types"))) {
      fail("{.arg conf.int} cannot be TRUE, because this table has no 95% interval.")
    }
    broom <- c(broom, low = "conf.low", high = "conf.high")
  }
  broom <- broom[names(broom) %in% names(table)]
  table[broom] <- table[names(broom)]
  stats::setNames(table, make.names(names(table), unique = TRUE))
}

#' @importFrom generics tidy
#' @export
generics::tidy
