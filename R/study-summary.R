#' Summarise a study, type by type
#'
#' Gives everything that [compare_conditions()] found in each cell type: its change in state and in number, and the
#' genes and gene sets that went up and down. Genes and sets are counted only in the types that pass a test of any
#' change, adjusted over the types.
#'
#' @param object A result of [compare_conditions()].
#' @param x A result of `summary()`.
#' @param n How many of the rows with a finding to print.
#' @inheritParams DistPlot
#' @param ... Not used.
#' @return A data frame with a row for each type and contrast, the largest distance first. It prints as a paragraph for
#'   each row that has a finding. A count of genes is `NA` where no gene was tested.
#' @seealso [plot.cellshift_comparison()]
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 5, N2 = 5, G = 200, nn = 20, tau = 0.1, counts = TRUE)
#' summary(compare_conditions(sim$Y, sim$meta.data, ~ response + (1 | patient), clusters = "clusters"))
#' @export
summary.cellshift_comparison <- function(object, fdr = 0.05, ...) {
  rlang::check_dots_empty()
  check_number(fdr, most = 1)
  results <- by_distance(object$distances$results)
  row_of <- function(table, rows = TRUE) matching_tests(table, results, rows)
  figures <- function(table, name, rows = TRUE) {
    columns <- lapply(table[c(interval_columns(table), "p.adj")], `[`, rows)
    stats::setNames(columns, paste0(name, c("", ".low", ".high", ".p.adj")))
  }
  # The names that went up, or down, in each row of the results, the clearest first.
  changed <- function(table, column) {
    found <- which(is_study_finding(table, fdr))
    found <- found[order(table$p.val[found])]
    of_sign <- function(own) {
      split(as.character(table[[column]][own]), factor(row_of(table, own), seq_len(nrow(results))))
    }
    lapply(list(up = found[table$estimate[found] > 0], down = found[table$estimate[found] < 0]), of_sign)
  }
  leading <- function(names) vapply(names, function(own) toString(utils::head(own, 3)), "", USE.NAMES = FALSE)
  table <- c(results[intersect(c("cluster", "level"), names(results))], list(contrast = test_labels(results)))
  table <- c(table, results[c("n.cells", "n.samples")], figures(results, "distance"))
  if (!is.null(object$abundance)) {
    table <- c(table, figures(object$abundance, "abundance", match(seq_len(nrow(results)), row_of(object$abundance))))
  }
  if (!is.null(object$genes)) {
    genes <- changed(object$genes, "gene")
    table$n.tested <- tabulate(row_of(object$genes, which(!is.na(object$genes$p.val))), nrow(results))
    table[c("n.up", "n.down")] <- lapply(genes, function(own) replace(unname(lengths(own)), table$n.tested == 0, NA))
    table[c("top.up", "top.down")] <- lapply(genes, leading)
  }
  if (!is.null(object$gene_sets)) {
    table[c("top.sets.up", "top.sets.down")] <- lapply(changed(object$gene_sets, "gene.set"), leading)
  }
  analysis <- replace(upgraded(object$distances)$analysis, c("rows", "fdr"), list(nrow(results), fdr))
  doubts <- if (!is.null(object$samples)) toString(sample_findings(object$samples))
  structure(
    list2DF(c(table, results["note"])),
    class = c("summary.cellshift_comparison", "cellshift_table", "data.frame"),
    analysis = analysis,
    features = if (is.null(analysis$transformation)) "Genes" else "Markers",
    fields = c(analysis_fields(analysis, object$distances$results), "Samples to check" = doubts[nzchar(doubts)])
  )
}

#' @rdname summary.cellshift_comparison
#' @export
print.summary.cellshift_comparison <- function(x, n = 25, ...) {
  if (!is_whole_result(x, c("cluster", "contrast", "distance.p.adj", "note"))) {
    return(NextMethod())
  }
  fdr <- attr(x, "analysis")$fdr
  cat(sprintf("Findings by cell type, at a false discovery rate of %s%%\n", format(100 * fdr)))
  print_fields(attr(x, "fields"))
  titles <- if (anyDuplicated(x$cluster)) paste0(x$cluster, " (", x$contrast, ")") else x$cluster
  sizes <- paste(count_of(x$n.cells, "cell"), "in", count_of(x$n.samples, "sample"))
  found <- which(has_finding(x))
  for (row in utils::head(found, n)) {
    writeLines(c("", strwrap(paste0(titles[row], ": ", sizes[row]), 100)))
    print_fields(finding_fields(lapply(x, `[`, row), attr(x, "features"), fdr))
  }
  cat(if (length(found) > n) sprintf("\n... and %d more: raise n, or see as.data.frame().\n", length(found) - n))
  others <- setdiff(x$cluster, x$cluster[found])
  if (length(others) > 0) {
    cat("\n")
    verdict <- ifelse(others %in% x$cluster[!is.na(x$distance.p.adj)], "No change found", "State not tested")
    print_fields(vapply(split(others, verdict), toString, "", width = 500))
  }
  invisible(x)
}

# Whether each row of a study's summary has a significant change of any kind.
has_finding <- function(x) {
  columns <- function(...) as.matrix(as.data.frame(x)[intersect(c(...), names(x))])
  tests <- columns("distance.p.adj", "abundance.p.adj") < attr(x, "analysis")$fdr
  rowSums(cbind(tests, columns("top.up", "top.down", "top.sets.up", "top.sets.down") != ""), na.rm = TRUE) > 0
}

# The lines that describe one `row` of a study's summary.
finding_fields <- function(row, features, fdr) {
  test <- function(name, measure) {
    figures <- format_number(unlist(row[paste0(name, c("", ".low", ".high"))]))
    adjusted <- row[[paste0(name, ".p.adj")]]
    verdict <- if (isTRUE(adjusted < fdr)) "changed" else "no change found"
    text <- sprintf("%s; %s %s (%s to %s), FDR %.2g", verdict, measure, figures[1], figures[2], figures[3], adjusted)
    if (is.na(adjusted)) "not tested" else text
  }
  way <- function(count, word, top) paste0(with_commas(count), word, if (nzchar(top)) paste0(" (", top, ")"), ", ")
  genes <- if (isTRUE(row$n.tested > 0)) {
    paste0(way(row$n.up, " up", row$top.up), way(row$n.down, " down", row$top.down), "of ", with_commas(row$n.tested))
  }
  fields <- c(
    State = test("distance", "distance"),
    Number = if (!is.null(row[["abundance"]])) test("abundance", "log2 fold change"),
    stats::setNames(genes %||% "not tested", features),
    "Sets up" = row$top.sets.up,
    "Sets down" = row$top.sets.down,
    Note = row$note
  )
  stats::setNames(fields, paste0("  ", names(fields)))[nzchar(fields)]
}
