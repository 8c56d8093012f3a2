#' Compare conditions in every way, in one call
#'
#' Checks the samples, and then tests the abundance, the distance and the genes of every cell type, and any
#' gene sets. For cytometry it tests markers in place of genes. The cells are read once, and all the results
#' have the same replicates. [report()] makes one page of it, with a methods paragraph.
#'
#' Each part equals the result of its own function, which has more options: [check_samples()],
#' [abundance_effects()], [scDist()] with `d = 0`, [gene_effects()] and [gene_set_effects()]. But `genes` has
#' no row for a gene without an estimate. For a column that differs from cell to cell, such as pseudotime, use those
#' functions.
#'
#' For cells from [gate_cells()], leave `clusters` out. Every gate is then a type, with all the events that it holds.
#' Its abundance is its share of its parent, and the samples are checked in the gates that have no children. A
#' parent's state also changes when its children change in number.
#'
#' @param features The genes or markers to test. If a panel has the class `"state"`, the default is those markers,
#'   because the others defined the cell types. Otherwise it is the default markers without scatter.
#' @inheritParams gene_effects
#' @inheritParams gene_set_distances
#' @inheritParams scDist
#' @return A `cellshift_comparison`: a list of `samples`, `abundance`, `distances`, `genes` and `gene_sets`.
#'   `abundance` is `NULL` with one cell type, and `gene_sets` is `NULL` unless sets are given. A part that
#'   cannot be made is `NULL` too, with a warning, and `failed` says why.
#'   `as.data.frame()` has a row for each type and contrast, with its main findings. Genes and sets are counted
#'   only in the types that pass a test of any change, adjusted over the types.
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 5, N1 = 5, N2 = 5, G = 200, nn = 20, tau = 0.1, counts = TRUE)
#' study <- compare_conditions(sim$Y, sim$meta.data, ~ response + (1 | patient), clusters = "clusters")
#' study
#' plot(study$genes)
#' @export
compare_conditions <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  gene_sets = NULL,
  min.count.per.cell = 20,
  normalize = "auto",
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  contrasts = c("reference", "pairs", "overall"),
  slope = FALSE,
  ambient = TRUE,
  mitochondrial = FALSE,
  replicates = NULL,
  test = NULL,
  features = NULL
) {
  asked <- read_request(usual_class = "state", by_gates = TRUE)
  settings <- distance_settings("calibrated", 0, FALSE, min.count.per.cell)
  gene_sets <- if (!is.null(gene_sets)) read_gene_sets(gene_sets)
  fits <- with_notices({
    reading <- new_reading(x, asked, threads)
    design <- design_of(reading, asked)
    summary <- summary_by_sample(reading, design, threads)
    checked <- samples_to_check(summary, design)
    groups <- if (are_units(summary, design, checked)) checked$groups
    fit_summary(summary, design, settings$min_cells, threads, TRUE, effects = TRUE, groups = groups %||% list(NULL))
  })
  others <- genes_of_others(summary)
  failed <- NULL
  attempt <- function(part, code) {
    tryCatch(code, cellshift_error = function(cause) {
      failed[[part]] <<- cli::ansi_strip(gsub("\\s+", " ", conditionMessage(cause)))
      caution("The part {.field {part}} is left out. {failed[[part]]}")
      NULL
    })
  }
  genes <- attempt("genes", moderated_table(fits, formals(gene_effects)$min_detected, others, is_whole = FALSE))
  parts <- list(
    samples = if (length(design$unit) >= 3 || NROW(reading$sums$samples) >= 3) {
      attempt(
        "samples",
        with_notices(checked_samples(summary, design, checked, threads, if (!is.null(groups)) fits$profiles))
      )
    },
    abundance = if ((sum(summary$is_finest) > 1 || !is.null(reading$gates)) && !summary$is_summed) {
      attempt("abundance", with_notices(abundance_table(counts_of_reading(reading, design))))
    },
    distances = keep_in_analysis(new_scdist(fits, NULL, settings, others), fits$notices),
    genes = genes,
    gene_sets = if (!is.null(gene_sets) && !is.null(genes)) attempt("gene_sets", gene_set_effects(genes, gene_sets))
  )
  parts$failed <- unlist(failed)
  structure(parts, class = "cellshift_comparison")
}

# Returns one part of a study. Anything else is returned as it is.
study_part <- function(x, part) {
  if (!inherits(x, "cellshift_comparison")) {
    return(x)
  }
  x[[part]] %||% fail("This study has no {.field {part}}.", i = if (part %in% names(x$failed)) "{x$failed[[part]]}")
}

# The rows of a table that are significant, with the smallest p-value first.
significant_rows <- function(table) {
  found <- which(table$p.adj < 0.05)
  found[order(as.double(table$p.val[found]))]
}

#' @export
as.data.frame.cellshift_comparison <- function(x, row.names = NULL, optional = FALSE, ...) {
  results <- x$distances$results
  row_of <- function(table, rows = TRUE) matching_tests(table, results, rows)
  # The significant `names` of each row of the results.
  discoveries <- function(table, names) {
    found <- if (is.null(table)) integer() else intersect(significant_rows(table), which(is_study_finding(table)))
    unname(split(names[found], factor(row_of(table, found), seq_len(nrow(results)))))
  }
  abundance <- match(seq_len(nrow(results)), row_of(x$abundance))
  genes <- discoveries(x$genes, as.character(x$genes$gene))
  columns <- list(
    cluster = results$cluster,
    level = results[["level"]],
    contrast = test_labels(results),
    n.cells = results$n.cells,
    abundance = x$abundance$estimate[abundance],
    abundance.p.adj = x$abundance$p.adj[abundance],
    distance = results$Dist.,
    distance.p.adj = results$p.adj,
    n.genes = if (is.null(x$genes)) rep(NA_integer_, length(genes)) else lengths(genes),
    top.genes = vapply(genes, function(own) toString(utils::head(own, 3)), ""),
    top.gene.set = if (!is.null(x$gene_sets)) {
      vapply(discoveries(x$gene_sets, x$gene_sets$gene.set), function(own) c(own, "")[1], "")
    }
  )
  list2DF(Filter(Negate(is.null), columns))
}

#' @export
print.cellshift_comparison <- function(x, n = 10, ...) {
  table <- as.data.frame(x)
  analysis <- upgraded(x$distances)$analysis
  noun <- if (is.null(analysis$transformation)) "genes" else "markers"
  types <- function(is_found) {
    count <- function(rows) length(unique(table$cluster[rows]))
    untested <- count(TRUE) - count(!is.na(is_found))
    others <- if (untested > 0) sprintf(", and %d could not be tested", untested)
    paste0(count(which(is_found)), " of ", count(!is.na(is_found)), " cell types", others)
  }
  genes <- function() with_commas(length(unique(x$genes$gene[which(is_study_finding(x$genes))])))
  has_genes <- replace(table$n.genes > 0, is.na(table$distance.p.adj) & table$n.genes %in% 0, NA)
  sets <- utils::head(unique(x$gene_sets$gene.set[significant_rows(x$gene_sets)]), 2)
  cat(sprintf("%s: %s, at a false discovery rate of 5%%\n", analysis$tested, toString(unique(table$contrast), 70)))
  print_fields(c(
    "Changed in state" = types(table$distance.p.adj < 0.05),
    "Changed in number" = if (!is.null(x$abundance)) types(table$abundance.p.adj < 0.05),
    if (!is.null(x$genes)) stats::setNames(paste0(genes(), ", in ", types(has_genes)), paste("Changed", noun)),
    "Leading gene sets" = if (!is.null(x$gene_sets)) toString(if (length(sets) > 0) sets else "none"),
    "Samples to check" = samples_in_doubt(x),
    "Left out" = if (!is.null(x$failed)) paste(names(x$failed), x$failed, sep = ": ", collapse = " ")
  ))
  cat("\n")
  print_leading_rows(table, n, noun)
  print_fields(c(analysis_fields(analysis, table)[-1], if (!is.null(x$abundance)) reference_field(x$abundance)))
  invisible(x)
}

samples_in_doubt <- function(study) {
  if (is.null(study$samples)) {
    return(paste0("not checked", if (!"samples" %in% names(study$failed)) ", which needs three samples"))
  }
  findings <- sample_findings(study$samples)
  shown <- c(utils::head(findings, 3), if (length(findings) > 3) "and more in $samples")
  if (length(shown) > 0) paste(shown, collapse = "; ") else "none"
}

# The rows that have a finding of any kind come first, and then those with the largest distances.
print_leading_rows <- function(table, n, noun) {
  is_found <- cbind(table$distance.p.adj < 0.05, table$abundance.p.adj < 0.05, table$n.genes > 0)
  rows <- utils::head(order(rowSums(is_found, na.rm = TRUE) == 0, -table$distance), n)
  starred <- function(values, p) if (!is.null(values)) sprintf("%.2f%s", values, ifelse((p < 0.05) %in% TRUE, "*", " "))
  shown <- cbind(
    contrast = if (anyDuplicated(table$cluster)) table$contrast,
    distance = starred(table$distance, table$distance.p.adj),
    "log2 abundance" = starred(table[["abundance"]], table$abundance.p.adj),
    `colnames<-`(cbind(table$n.genes, table$top.genes), c(noun, paste("top", noun)))
  )
  print(`rownames<-`(shown, table$cluster)[rows, , drop = FALSE], quote = FALSE, right = TRUE)
  cat(if (nrow(table) > n) sprintf("... and %d more in as.data.frame(). ", nrow(table) - n))
  cat("A star marks a significant change.\n\n")
}
