#' Which genes differ between conditions
#'
#' Tests every gene, or every marker, in each cell type. It takes any design that [scDist()] takes, and
#' has the same replicates, size factors and allowance for ambient RNA.
#'
#' @section Methods:
#' * `"moderated"` fits the samples' summed counts, and weighs each sample by its precision. A gene's
#'   variance has two parts. The part that comes from sampling cells is measured on the cells. The part
#'   between samples borrows information from the other genes. Each arm may be noisier than the other.
#'   A gene is tested if it has about 16 counts in each arm.
#' * `"published"` fits the mixed model of Nicol et al. (2024) to each gene, as lmerTest would. Counts get
#'   the `"relative"` normalisation, so an effect of 1 is a change by about the gene's own mean. The model
#'   is fitted as given: for paired donors, name the samples too, as in `c("donor", "sample")`.
#'
#' @param x Counts or other values, in anything that [as_cell_set()] takes, or a [pseudobulk()].
#' @param min_detected The fewest cells of a type in which a gene must be detected to get a p-value. With fewer,
#'   tiny p-values arise by chance.
#' @param method `"moderated"` or `"published"`: see Methods.
#' @inheritParams scDist
#' @return A data frame with a row for each gene, in each type and contrast that can be estimated. The
#'   figures are `NA` for a gene that was not tested, and `note` says why.
#'
#' | Column | Meaning |
#' |---|---|
#' | `cluster`, `gene`, `contrast`, `reference` | A positive estimate is higher than in the `reference` level |
#' | `estimate`, `low`, `high` | The log2 fold change, or for other values the difference, with its 95% interval |
#' | `se`, `df` | The standard error and degrees of freedom that give the test, for meta-analyses |
#' | `p.val`, `p.adj` | `p.adj` is Benjamini and Hochberg's, over the genes of that type and contrast |
#' | `mean` | Midway between the arms, in counts per 10,000 or on the scale of the values |
#' | `higher.in` | A type with over ten times as much, or `"blood"`. Ambient RNA or doublets may be the cause |
#' | `n.detected` | The type's cells in which the gene is not zero |
#' | `p.capped` | The same as `p.val`, except under the published method |
#'
#' A bound is infinite if an arm may have no counts. Markers are adjusted over all the types together.
#'
#' The published method has no `low`, `high`, `mean`, `higher.in` or `note`. When it estimates no variance
#' between samples, it treats cells as replicates, and `p.val` is too small. Its `p.adj` therefore comes from
#' `p.capped`, whose degrees of freedom are at most the samples less the coefficients.
#' @seealso [gene_set_effects()], [plot_volcano()], [score_signature()]
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 100, nn = 5)
#' effects <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' effects
#' head(effects[order(effects$p.val), 1:7])
#' @export
gene_effects <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  min.count.per.cell = 20,
  min_detected = 10,
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  method = c("moderated", "published"),
  contrasts = c("reference", "pairs", "overall"),
  slope = FALSE,
  ambient = TRUE,
  mitochondrial = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- read_request()
  check_count(min_detected)
  check_choice(method, c("moderated", "published"))
  min_cells <- check_count(min.count.per.cell)
  if (asked$is_published) {
    reading <- finest_only(new_reading(x, asked, threads, "relative"))
    design <- design_of(reading, asked, may_use_cells = !asked$random_left_out)
    fit <- function(reading, members) mixed_gene_effects(reading, design, members, min_cells, min_detected, threads)
    return(as_result(with_normalized(reading, design, type_members(reading, design), threads, fit)))
  }
  with_notices({
    reading <- new_reading(x, asked, threads)
    design <- design_of(reading, asked, may_use_cells = TRUE)
    fits <- fit_summary(new_summary(reading, design, threads), design, min_cells, threads, effects = TRUE)
    report_notes(fits$rows)
    moderated_table(fits, min_detected)
  })
}

# `fits` is from fit_summary(). The attribute "residuals" keeps what gene_set_effects() needs, and "samples" what the
# plots do. Unless the table `is_whole`, it has no row for a gene that has no estimate.
moderated_table <- function(fits, min_detected, others = genes_of_others(fits$summary), is_whole = TRUE) {
  reading <- fits$summary$reading
  rows <- summed_rows(reading)
  genes <- gene_labels(reading)
  contrasts <- fits$design$contrasts
  place_of_row <- replace(integer(max(rows)), rows, seq_along(rows))
  usual <- rep(if (holds_counts(reading)) "too few counts" else "constant, or seen in too few cells", length(genes))
  usual[rows %in% mitochondrial_genes(reading, fits$design$asked)] <- "mitochondrial"
  usual[rows %in% fits$summary$unmeasured] <- "not measured in some samples"
  residuals <- list()
  table <- stack_types(fits$rows, function(type, contrast) {
    fit <- fits$found[[type]][[contrast]]
    labels <- list(cluster = names(fits$rows)[type], contrast = contrasts$label[contrast])
    detected <- fits$summary$types[[type]]$detected
    effects <- if (is_failure(fit$effects)) list(genes = integer()) else fit$effects
    is_seen <- round(detected[effects$genes]) >= min_detected | fits$summary$is_summed
    if (!all(is_seen)) {
      effects <- lapply(effects, rows_of_variable, is_seen)
    }
    at <- place_of_row[effects$genes]
    shown <- if (is_whole) seq_along(genes) else at
    is_tested <- fits$rows[[type]]$testable[contrast] && !is_failure(fit$effects)
    figure <- function(name) {
      values <- if (is_tested || name == "estimate") as.double(effects[[name]]) else rep(NA_real_, length(at))
      if (is_whole) replace(rep(NA_real_, length(genes)), at, values) else values
    }
    if (is_tested && length(at) > 0) {
      tests <- c(list(genes = at), effects[c("estimate", "statistic", "p")], list(axes = effects$residuals))
      residuals[[length(residuals) + 1]] <<- c(labels, tests)
    }
    why <- if (is_tested) "" else utils::tail(c("", fits$rows[[type]]$notes[[contrast]]), 1)
    list(
      cluster = labels$cluster,
      gene = shown,
      estimate = figure("estimate"),
      se = figure("se"),
      df = figure("df"),
      p.val = figure("p"),
      contrast = labels$contrast,
      reference = contrasts$reference[contrast],
      n.detected = as.integer(round(detected[rows[shown]])),
      low = figure("low"),
      high = figure("high"),
      mean = fit$means[shown] %||% NA_real_,
      higher.in = if (length(others[[type]]$at) > 0) {
        others[[type]]$source[match(shown, others[[type]]$at)]
      } else {
        NA_character_
      },
      note = if (is_failure(fit$effects)) {
        fit$effects$message
      } else if (is_whole) {
        replace(usual, at, why)
      } else {
        why
      }
    )
  })
  table <- append(table, list(p.capped = table$p.val), match("n.detected", names(table)))
  table[c(".row", "gene")] <- list(table$gene, genes[table$gene])
  samples <- c(kept_samples(fits, genes), list(twins = twin_places(table, genes)))
  limits <- list(min_cells = fits$min_cells, min_detected = min_detected)
  new_result(
    table,
    "cellshift_genes",
    c(describe_fits(fits), list(cleaning = describe_cleaning(fits), is_one_family = is_panel(reading)), limits),
    residuals = residuals,
    samples = samples,
    kept = kept_reading(fits, samples),
    keys = c("cluster", ".row"),
    family = c(if (!is_panel(reading)) "cluster", "contrast")
  )
}

# Markers are few, so their p-values are adjusted over all the types together. Genes are adjusted within each type,
# because one type with thousands of changes would loosen the others.
is_panel <- function(reading) {
  !holds_counts(reading) && (!is.null(reading$values$transformation) || gene_count(reading) <= 100)
}

# Whether each row is a finding of the whole study. Each of many types has its own chance of a false gene. So a type's
# genes count only if its smallest adjusted p-value, which tests whether any differ, passes an adjustment over the
# types.
is_study_finding <- function(effects, fdr = 0.05) {
  found <- which(effects$p.adj < fdr)
  if (!isTRUE(attr(effects, "analysis")$is_one_family) && length(found) > 0) {
    tested <- which(!is.na(effects$p.adj))
    part <- combine_codes(list(effects$cluster[tested], test_labels(effects)[tested]))
    passes <- stats::p.adjust(vapply(split(effects$p.adj[tested], part), min, 0), "BH") < fdr
    found <- intersect(found, tested[passes[part]])
  }
  replace(logical(nrow(effects)), found, TRUE)
}

# The number of genes under `fdr` in each type that has a test, the most first.
discoveries_by_type <- function(effects, fdr = 0.05) {
  tested <- which(!is.na(effects$p.adj))
  types <- factor_in_order(effects$cluster[tested])
  sort(stats::setNames(tabulate(types[effects$p.adj[tested] < fdr], nlevels(types)), levels(types)), decreasing = TRUE)
}

#' @export
print.cellshift_genes <- function(x, n = 15, ...) {
  title <- if (identical(attr(x, "analysis")$normalize, "relative")) {
    "Log2 fold changes of genes"
  } else {
    "Differences in genes or markers"
  }
  labels <- c("cluster", "gene", intersect("test", names(x)), "contrast")
  columns <- c(labels, "estimate", "low", "high", "p.val", "p.adj", "mean")
  print_effects(x, title, columns, n, ...)
  if (is_whole_result(x, columns)) {
    found <- discoveries_by_type(x)
    writeLines(strwrap(paste("By type:", toString(paste(names(found), with_commas(found)))), exdent = 2))
    weak <- setdiff(names(found)[found > 0], x$cluster[is_study_finding(x)])
    if (length(weak) > 0) {
      writeLines(strwrap(paste("Among so many types, those of these could be chance:", toString(weak)), exdent = 2))
    }
  }
  invisible(x)
}
