# The report's sections on the parts of a study: samples, distances, abundances, scores, genes and gene sets.

#' @export
report_section.cellshift_sample_check <- function(x, options) {
  samples <- count_of(nrow(x$samples), "sample")
  across <- list(name = "Component 1", position = x$map$x, arm = x$map$condition)
  map <- list(course = across, replicate = x$map$replicate)
  list(
    kind = "Samples",
    is_folded = TRUE,
    doubts = sample_findings(x),
    passed = c(
      glue("None of the {samples} stands out, and no covariate follows the condition closely."),
      if (length(x$unchecked) > 0) glue("We could not check {in_words(names(x$unchecked))}.")
    ),
    figure = function() html_figure(plot(x), "The samples, by expression and composition over all types.", c(7, 5)),
    body = list(
      html_table(x$samples, "samples", own_points(x$map$y, x$map$sample, map, "Component 2")),
      html_text(glue("Not checked for {unchecked_lines(x)}."), "aside"),
      html_tables(x, "covariates")
    ),
    design = analysis_fields(x$analysis, list(contrast = x$analysis$directions$label)),
    methods = say("samples", samples = samples, flagged = count_of(sum(nzchar(x$samples$flag)), "sample"))
  )
}

# Completes a `section` on a table of `tests` with what its design says.
tested_section <- function(tests, section, analysis = attr(tests, "analysis") %||% report_section.default(tests)) {
  in_order <- function(labels) union(intersect(c(analysis$directions$test, analysis$directions$label), labels), labels)
  design <- c(analysis_fields(analysis, list(contrast = in_order(tests$contrast))), reference_field(tests))
  tested <- few_contrasts(in_order(test_labels(tests)))
  replicates <- if (length(analysis$random) > 0) sub("( levels?[)]).*", "\\1", design[["Replicates"]]) else "cells"
  scope <- glue("We tested `{analysis$tested}` ({tested}), with {replicates} as replicates.")
  section$findings <- c(scope, section$findings)
  is_adjusted <- length(tests[["p.adj"]]) > 1
  section$limits <- c(if (is_adjusted) "Changes are counted at a false discovery rate of 5%.", section$limits)
  section$doubts <- if (length(analysis$random) == 0) paste0("The replicates are ", cells_as_replicates, ".")
  section$title <- "Comparison of conditions"
  section$design <- c(design, section$design)
  section$methods <- c(design_methods(analysis, in_order(tests$contrast)), section$methods)
  section
}

few_contrasts <- function(labels) {
  if (length(labels) > 3) paste(length(labels), "contrasts") else in_words(labels)
}

# Says how many types have one of the rows `found`, and gives the first of their `names`, with the direction.
describe_changes <- function(x, found, what, names = as.character(x$cluster)) {
  is_single <- length(unique(test_labels(x))) == 1
  where <- sort_labels(unique(as.character(test_labels(x)[found])))
  has_way <- is_single && is.null(x[["test"]]) && !is.null(x[["estimate"]])
  names <- paste0(names[found], if (has_way) ifelse(x$estimate[found] > 0, " (up)", " (down)"))
  names <- utils::head(unique(names), if (max(nchar(names, "bytes"), 0) > 30) 2 else 3)
  paste0(
    if (length(found) == 0) "None" else length(unique(x$cluster[found])),
    glue(" of {count_of(length(unique(x$cluster[!is.na(x$p.val)])), 'tested cell type')} {what}"),
    if (!is_single) paste(" in", if (length(found) > 0) few_contrasts(where) else "any contrast"),
    if (length(found) > 0) glue(", led by {in_words(names)}"),
    "."
  )
}

#' @export
report_section.scDist <- function(x, options) {
  results <- by_distance(x$results)
  leading <- utils::head(intersect(rownames(results)[order(is.na(results$p.val))], names(x$vals)), 3)
  untested <- setdiff(results$cluster, results$cluster[!is.na(results$p.val)])
  of_type <- function(cluster) {
    has_samples <- !is.null(result_of(x, cluster)$units)
    list(
      htmltools::h3(cluster),
      html_figure(distGenes(x, cluster), "The effect on each feature."),
      if (has_samples) html_figure(plot_sample_map(x, cluster), "The samples' means. Any line joins a donor's samples.")
    )
  }
  columns <- c("cluster", "test", "contrast", interval_columns(results), "p.val", "p.adj")
  section <- list(
    kind = "Distances",
    heeds = "clusters",
    findings = describe_changes(results, which(results$p.adj < 0.05), "changed in state"),
    limits = if (length(untested) > 0) glue("Changes in state could not be tested in {toString(untested, 80)}."),
    figure = function() html_figure(DistPlot(x), "Each type's distance, with its 95% interval.", forest_size(results)),
    body = list(
      html_effects(results, seq_len(nrow(results)), c(columns, names(results))),
      lapply(as.character(options$clusters %||% leading), of_type)
    ),
    design = c(Method = x$analysis$method, Model = deparse1(x$design)),
    methods = distance_methods(x)
  )
  tested_section(results, section, x$analysis)
}

#' @export
report_section.cellshift_abundance <- function(x, options) {
  rows <- clearest_rows(x, TRUE)
  parent <- x[["parent"]] %||% NA
  caption <- "Each type's change in number, with its 95% interval."
  section <- list(
    kind = "Abundance",
    findings = describe_changes(x, significant_rows(x), "changed in number"),
    figure = if (!all(is.na(x$estimate))) function() html_figure(plot(x), caption, forest_size(x)),
    body = html_effects(x, rows, donors = abundance_donors(x, rows)),
    methods = say(c("abundance", "adjustment"), reference = anyNA(parent), parent = !all(is.na(parent)))
  )
  tested_section(x, section)
}

#' @export
report_section.cellshift_score_effects <- function(x, options) {
  rows <- clearest_rows(x, TRUE)
  found <- sprintf("a difference of %s, with p = %.2g.", format_number(x$estimate), x$p.val)
  found <- if (nrow(x) == 1 && !is.na(x$p.val)) found else describe_discoveries(x)
  caption <- "Each sample's score. Any line joins a donor's samples."
  section <- list(
    kind = "Scores",
    findings = glue("{toString(in_quotes(unique(x$score)), 70)}: {found}"),
    figure = function() html_figure(plot(x), caption, panels_size(min(nrow(x) / length(unique(x$contrast)), 36))),
    body = html_effects(x, rows, donors = score_donors(x, rows)),
    methods = score_methods(x)
  )
  tested_section(x, section)
}

# The findings and the table of genes or of gene sets, whose `names` are of that `noun`.
feature_section <- function(x, noun, names, columns, donors_of = function(x, rows) NULL) {
  rows <- clearest_rows(x)
  is_found <- is_study_finding(x)
  found <- which(is_found)[order(x$p.val[is_found])]
  what <- paste0("had changed ", tolower(noun), if (length(found) > 0) glue(" ({with_commas(length(found))} in all)"))
  rule <- "A row is significant only if its cell type also passes an adjustment over the types."
  rule <- if (!isTRUE(attr(x, "analysis")$is_one_family)) rule
  columns <- c("cluster", "test", "contrast", columns)
  table <- html_effects(x, rows, columns, donors = donors_of(x, rows), found = is_found[rows])
  list(kind = noun, findings = describe_changes(x, found, what, names), body = list(table, html_text(rule, "aside")))
}

#' @export
report_section.cellshift_genes <- function(x, options) {
  analysis <- attr(x, "analysis")
  noun <- if (is.null(analysis$transformation)) "Genes" else "Markers"
  columns <- c("gene", "estimate", "low", "high", "p.val", "p.adj", "mean", "higher.in")
  section <- feature_section(x, noun, x$gene, columns, gene_donors)
  section$body <- list(html_text(glue("Each estimate is a {tolower(effect_name(analysis))}."), "aside"), section$body)
  types <- utils::head(names(discoveries_by_type(x)), max(6 %/% length(unique(test_labels(x))), 1))
  size <- panels_size(length(types) * length(unique(test_labels(x))))
  section$figure <- if (length(types) > 0) function() html_figure(plot(x, types), "The types with most findings.", size)
  values <- c(analysis, counts = !is.null(analysis$cleaning), filtered = analysis$min_cells > 0)
  section$methods <- say(c("genes", "adjustment"), noun = tolower(noun), fields = values)
  tested_section(x, section)
}

#' @export
report_section.cellshift_gene_sets <- function(x, options) {
  columns <- c("gene.set", "n.genes", "estimate", "p.val", "p.adj", "leading")
  section <- feature_section(x, "Gene sets", x$gene.set, columns)
  size <- c(5.5 + 0.3 * length(unique(x$cluster)) * length(unique(x$contrast)), 5.5)
  section$figure <- if (!all(is.na(x$p.val))) function() html_figure(plot(x), "The clearest gene sets.", size)
  section$methods <- say(
    c("sets", "adjustment"),
    count = count_of(length(unique(x$gene.set[!is.na(x$p.val)])), "gene set"),
    source = attr(x, "analysis")[["sets"]] %||% "[name their source and version]",
    smallest = utils::head(sort(x$n.genes[!is.na(x$p.val)]), 1)
  )
  tested_section(x, section)
}
