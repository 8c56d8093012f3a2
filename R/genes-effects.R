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
#' | `se`, `df` | The interval's standard error and degrees of freedom |
#' | `p.val`, `p.adj` | `p.adj` is Benjamini and Hochberg's, over the genes of that type and contrast |
#' | `mean` | Midway between the arms, in counts per 10,000 or on the scale of the values |
#' | `higher.in` | A type with over ten times as much, or `"blood"`. Ambient RNA or doublets may be the cause |
#' | `n.detected` | The type's cells in which the gene is not zero |
#' | `p.capped` | The same as `p.val`, except under the published method |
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
  mitochondrial = FALSE
) {
  check_count(min_detected)
  min_cells <- check_count(min.count.per.cell)
  asked <- c(
    design_request(
      meta.data,
      fixed.effects,
      random.effects,
      missing(random.effects),
      clusters,
      ref_level,
      slope,
      contrasts
    ),
    values_request(normalize, cofactor, features, assay, layer, ambient, mitochondrial)
  )
  meta.data <- given_table(meta.data)
  if (check_choice(method, c("moderated", "published")) == "published") {
    study <- new_study(x, meta.data, asked, "genes", threads)
    return(with_normalized(study, threads, function(study) {
      as_result(mixed_gene_effects(study, min_cells, min_detected, threads))
    }))
  }
  with_notices({
    study <- summarise_study(new_study(x, meta.data, asked, "calibrated", threads), min_cells, threads)
    report_notes(lapply(study$types, `[[`, "model"))
    moderated_table(study, compare_summaries(study, threads, "Fitting genes", effects = TRUE), min_detected)
  })
}

# `fits` is from compare_summaries(). The attribute "residuals" keeps what gene_set_effects() needs, and
# "samples" what the plots do.
moderated_table <- function(study, fits, min_detected, others = genes_of_others(study)) {
  models <- lapply(study$types, `[[`, "model")
  rows <- summary_rows(study)
  genes <- gene_labels(study)
  contrasts <- study$design$contrasts
  place_of_row <- replace(integer(max(rows)), rows, seq_along(rows))
  parts <- which(do.call(cbind, lapply(unname(models), `[[`, "estimable")), arr.ind = TRUE)
  table <- stack_types(models, function(type, contrast) {
    list(cluster = names(models)[type], contrast = contrasts$label[contrast], reference = contrasts$reference[contrast])
  })
  table <- list2DF(c(lapply(table, rep.int, rep(length(genes), nrow(table))), list(gene = rep.int(genes, nrow(table)))))

  usual <- rep(if (holds_counts(study)) "too few counts" else "constant, or seen in too few cells", length(genes))
  usual[rows %in% mitochondrial_genes(study)] <- "mitochondrial"
  usual[rows %in% study$unmeasured] <- "not measured in some samples"
  note <- rep.int(usual, nrow(parts))
  higher_in <- rep(NA_character_, nrow(table))
  figures <- sapply(
    c("estimate", "low", "high", "se", "df", "p", "adjusted"),
    function(name) rep(NA_real_, nrow(table)),
    simplify = FALSE
  )
  means <- detected <- residuals <- vector("list", nrow(parts))
  for (part in seq_len(nrow(parts))) {
    type <- parts[part, 2]
    fit <- fits[[type]][[parts[part, 1]]]
    before <- (part - 1L) * length(genes)
    detected[[part]] <- as.integer(study$types[[type]]$detected[rows])
    means[[part]] <- fit$means %||% rep(NA_real_, length(genes))
    higher_in[before + others[[type]]$at] <- others[[type]]$source %||% character()
    note[before + place_of_row[fit$doubtful]] <- "ambient RNA differs too much between the arms"
    if (is_failure(fit$effects)) {
      note[before + seq_along(genes)] <- fit$effects$message
      next
    }
    places <- place_of_row[fit$effects$genes]
    is_tested <- detected[[part]][places] >= min_detected
    at <- before + places[is_tested]
    tested <- lapply(fit$effects[c("estimate", "low", "high", "se", "statistic", "df", "p")], `[`, is_tested)
    tested$adjusted <- stats::p.adjust(tested$p, "BH")
    for (name in names(figures)) {
      figures[[name]][at] <- tested[[name]]
    }
    note[at] <- ""
    axes <- if (all(is_tested)) fit$effects$residuals else fit$effects$residuals[is_tested, , drop = FALSE]
    residuals[[part]] <- list(
      cluster = names(models)[type],
      contrast = contrasts$label[parts[part, 1]],
      genes = at - before,
      estimate = tested$estimate,
      statistic = tested$statistic,
      p = tested$p,
      axes = axes
    )
  }

  table <- list2DF(c(
    table[c("cluster", "gene")],
    figures[c("estimate", "se", "df")],
    list(p.val = figures$p, p.adj = figures$adjusted),
    table[c("contrast", "reference")],
    list(
      n.detected = unlist(detected),
      p.capped = figures$p,
      low = figures$low,
      high = figures$high,
      mean = unlist(means),
      higher.in = higher_in,
      note = note
    )
  ))
  if (study$design$is_overall) {
    table <- `rownames<-`(overall_rows(table, list(table$cluster, rep_len(seq_along(genes), nrow(table)))), NULL)
    table$p.capped <- table$p.val
    table$p.adj <- stats::ave(table$p.val, table$cluster, FUN = function(p) stats::p.adjust(p, "BH"))
  }
  analysis <- c(describe_study(study), list(cleaning = describe_cleaning(study, fits)))
  result_table(
    table,
    "cellshift_genes",
    analysis,
    residuals = if (!study$design$is_overall) Filter(length, residuals),
    samples = c(kept_samples(study, genes), list(twins = twin_places(table, genes)))
  )
}

# The number of genes under `fdr` in each type that has a test, the most first.
discoveries_by_type <- function(effects, fdr = 0.05) {
  tested <- which(!is.na(effects$p.adj))
  types <- factor(effects$cluster[tested], unique(effects$cluster[tested]))
  sort(stats::setNames(tabulate(types[effects$p.adj[tested] < fdr], nlevels(types)), levels(types)), decreasing = TRUE)
}

#' @export
print.cellshift_genes <- function(x, n = 15, ...) {
  title <- if (identical(attr(x, "analysis")$normalize, "relative")) {
    "Log2 fold changes of genes"
  } else {
    "Differences in genes or markers"
  }
  columns <- c("cluster", "gene", "contrast", "estimate", "low", "high", "p.val", "p.adj", "mean")
  print_effects(x, title, columns, n, ...)
  if (is_whole_result(x, columns)) {
    found <- discoveries_by_type(x)
    writeLines(strwrap(paste("By type:", toString(paste(names(found), with_commas(found)))), exdent = 2))
  }
  invisible(x)
}
