#' Is one cell type's distance larger than another's?
#'
#' Tests whether two cell types moved by different distances. Checking whether their intervals overlap does not
#' answer this, because both distances come from the same donors, and so their errors are correlated.
#'
#' The correlation is measured by a jackknife, which leaves out one donor at a time from both types and sees how the
#' two distances change. The two intervals are then combined, allowing for that correlation. Their lower and upper
#' sides are combined separately, because the interval of a distance near zero is not symmetric.
#'
#' "Donors" here means the replicates that [scDist()] used. In a type with over 100 of them, the jackknife saves
#' time by using formulas in place of refitting. It still refits for a donor that weighs heavily in the fit (one of
#' high leverage).
#'
#' @param scd.object A result of [scDist()] by the calibrated method, or of [compare_conditions()].
#' @param a,b The cell types to compare, as row names of `scd.object$results`. `a` is one type, and `b` is one or
#'   more. The default for `b` is every other row that has a p-value.
#' @inheritParams scDist
#' @return A data frame with a row for each type in `b`. `difference` is the distance of `a` minus the distance of
#'   `b`. It is followed by its 95% interval, the two-sided `p.val` and `p.adj`, the `correlation` that was used,
#'   and the number of donors (`n.donors`).
#' @examples
#' sim <- simData(nct = 3, N1 = 5, N2 = 5, G = 100, nn = 10)
#' compare_cell_types(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"), "a")
#' sim$D.true
#' @export
compare_cell_types <- function(scd.object, a, b = NULL, threads = NULL) {
  scd.object <- as_scdist(scd.object)
  if (scd.object$analysis$method != "calibrated" || length(scd.object$units) == 0) {
    fail("Types can be compared only under the calibrated method, with samples in {.arg random.effects}.")
  }
  tested <- rownames(scd.object$results)[!is.na(scd.object$results$p.val)]
  b <- as.character(b %||% setdiff(tested, a))
  if (length(b) == 0 || length(a) != 1 || a %in% b) {
    fail("{.arg a} must be one cell type, and {.arg b} one or more others that have a test.")
  }
  first <- leave_donors_out(scd.object, a, threads)
  rows <- lapply(b, function(name) compare_two(first, leave_donors_out(scd.object, name, threads)))
  table <- data.frame(a = as.character(a), b, do.call(rbind, rows), check.names = FALSE)
  table$n.donors <- as.integer(table$n.donors)
  as_result(tested_table(table, NULL))
}

leave_donors_out <- function(x, name, threads) {
  row <- result_of(x, name)
  if (is.na(row$p.val)) {
    fail("{.val {name}} has no test of its own, so it cannot be compared: {row$note}.")
  }
  donors <- setdiff(row$units$rows$replicate, 0L)
  changes <- run_rust(wrap__changes_without, row$units, donors, threads = threads, task = "Leaving out donors")
  list(
    distance = row$Dist.,
    below = row$Dist. - row[["95% CI (low)"]],
    above = row[["95% CI (upper)"]] - row$Dist.,
    donors = donors,
    changes = changes
  )
}

compare_two <- function(a, b) {
  donors <- union(a$donors, b$donors)
  changes <- vapply(list(a, b), function(type) type$changes[match(donors, type$donors)], numeric(length(donors)))
  changes <- scale(replace(changes, is.na(changes), 0), scale = FALSE)
  # A few donors can show a high correlation by chance, so it is shrunk towards zero.
  shrinkage <- max(length(donors) - 3, 0) / (length(donors) + 3)
  correlation <- shrinkage * sum(changes[, 1] * changes[, 2]) / max(sqrt(prod(colSums(changes^2))), 1e-300)
  margin <- function(first, second) sqrt(first^2 + second^2 - 2 * correlation * first * second)
  difference <- a$distance - b$distance
  margins <- c(margin(a$below, b$above), margin(a$above, b$below))
  df <- max(1, length(donors) - 2)
  statistic <- if (difference == 0) 0 else stats::qt(0.975, df) * abs(difference) / margins[1 + (difference < 0)]
  c(
    difference = difference,
    "95% CI (low)" = difference - margins[1],
    "95% CI (upper)" = difference + margins[2],
    p.val = 2 * stats::pt(-statistic, df),
    correlation = correlation,
    n.donors = length(donors)
  )
}
