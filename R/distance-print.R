#' Print, summarise or tabulate distances
#'
#' `print()` says what was tested and how, and lists the largest distances. `summary()` lists every row, and adds
#' two columns. `relative` is the distance divided by the standard deviation between samples. `influential` names
#' the replicate whose removal changes the distance most, and gives that change.
#'
#' @param x,object A result of [scDist()].
#' @param n The largest number of rows to print.
#' @param row.names,optional,... Not used.
#' @return `as.data.frame()` gives `x$results`. `summary()` gives an object to print, whose
#'   `results` are sorted by distance.
#' @examples
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 100, nn = 10)
#' out <- scDist(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' summary(out)
#' as.data.frame(out)
#' @export
print.scDist <- function(x, n = 25, ...) {
  results <- by_distance(x$results)
  print_analysis(upgraded(x)$analysis, results)
  shown <- utils::head(results, n)
  print(format_results(shown))
  if (nrow(results) > nrow(shown)) {
    cat(sprintf("... and %d more rows: see summary()\n", nrow(results) - nrow(shown)))
  }
  print_notes(shown)
  invisible(x)
}

#' @rdname print.scDist
#' @export
summary.scDist <- function(object, ...) {
  structure(list(results = by_distance(object$results), analysis = upgraded(object)$analysis), class = "summary.scDist")
}

#' @export
print.summary.scDist <- function(x, ...) {
  results <- x$results
  print_analysis(x$analysis, results)
  print(format_results(results, in_full = TRUE))
  print_notes(results)
  cat("\n", describe_discoveries(results), "\n", sep = "")
  invisible(x)
}

#' @rdname print.scDist
#' @export
as.data.frame.scDist <- function(x, row.names = NULL, optional = FALSE, ...) {
  x$results
}

by_distance <- function(results) {
  results[order(results$Dist., decreasing = TRUE), , drop = FALSE]
}

print_analysis <- function(analysis, results) {
  cat(sprintf("scDist, %s method: %s\n", analysis$method, count_of(length(unique(results$cluster)), "cell type")))
  print_fields(analysis_fields(analysis, results))
  cat("\n")
}

format_results <- function(results, in_full = FALSE) {
  p_value <- function(p) sprintf("%.2g", p)
  interval <- paste(format_number(results[["95% CI (low)"]]), "to", format_number(results[["95% CI (upper)"]]))
  table <- data.frame(
    "Dist." = format_number(results$Dist.),
    "95% CI" = ifelse(is.na(results$p.val), "NA", interval),
    p.val = p_value(results$p.val),
    p.adj = p_value(results$p.adj),
    cells = results$n.cells,
    samples = results$n.samples,
    row.names = rownames(results),
    check.names = FALSE
  )
  if (in_full) {
    influence <- sprintf("%s (%+.2g)", results$influential.sample, results$influence)
    table$relative <- format_number(results$relative.dist)
    table$influential <- ifelse(results$influence %in% c(NA, 0), "", influence)
  }
  table
}

print_notes <- function(results) {
  noted <- nzchar(results$note)
  if (any(noted)) {
    cat("\nNotes:\n", sprintf("  %s: %s\n", rownames(results)[noted], results$note[noted]), sep = "")
  }
  is_sparse <- which(results$p.adj < 0.05 & results[["95% CI (low)"]] == 0)
  if (length(is_sparse) > 0) {
    text <- paste(
      "the interval starts at zero, but the test is sure of a change.",
      "It also detects a large change in a few genes, which adds little to a distance over all of them."
    )
    writeLines(c("", strwrap(paste0(toString(rownames(results)[is_sparse]), ": ", text), 100)))
  }
}

as_scdist <- function(x) {
  x <- if (inherits(x, "cellshift_comparison")) x$distances else x
  if (!inherits(x, "scDist")) {
    fail("This needs a result of {.fn scDist}, not {describe(x)}.")
  }
  upgraded(x)
}

# Gathers everything that a result holds about one row of its table. `cluster` is the row's name, as the user gave
# it.
result_of <- function(x, cluster, needs_components = FALSE) {
  x <- as_scdist(x)
  name <- check_choice(if (is.atomic(cluster)) as.character(cluster) else cluster, rownames(x$results), "cluster")
  row <- as.list(x$results[match(name, rownames(x$results)), ])
  row$vals <- x$vals[[name]] %||% fail("{.val {name}} has no estimate: {row$note}.")
  if (needs_components && is.null(row$vals[["beta"]])) {
    fail("{.val {name}} has no components. Run {.fn scDist} with {.arg d} above zero.")
  }
  row$name <- name
  row$units <- x$units[[name]]
  directions <- x$analysis$directions
  # The user may have reworded the contrast. The row's name still ends in its short name.
  at <- c(which(directions$label == row$contrast), which(endsWith(name, paste(":", directions$name))), 1)[1]
  row$direction <- directions[at, ]
  row
}
