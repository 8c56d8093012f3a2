#' Plot genes and pathways
#'
#' * `plot_volcano()`, which is also `plot()`, draws each gene's effect against its p-value. Significant genes are
#'   red if they rose, and blue if they fell.
#' * `plot_genes()` draws chosen genes or markers in each sample, with a line between the samples of one donor.
#' * `plot_gene_heatmap()` draws the top genes by sample, each centred and scaled.
#' * `plot_gene_sets()` draws the top pathways by cell type. A set that was not tested in a type is grey and crossed.
#'
#' For counts, the value drawn for a sample is its counts per 10,000, before size factors and the correction for
#' ambient RNA. For other values, it is the mean over the sample's cells.
#'
#' @param x A result of [gene_effects()] by the moderated method, or for `plot_gene_sets()` one of
#'   [gene_set_effects()]. A result of [compare_conditions()] has both.
#' @param cluster The cell type to draw. The default is the type with the most significant genes. `plot_volcano()`
#'   takes several types, and by default draws up to 12.
#' @param genes The genes to draw. The default is the `n` with the smallest p-values. A name that several features
#'   share stands for the one with the smallest p-value. A volcano rings and names these genes, significant or not.
#' @param n How many genes to name or draw, or how many gene sets to draw. A volcano names 8 by default, or 4
#'   if it has over four panels, or none beyond any `genes`.
#' @inheritParams DistPlot
#' @return A ggplot.
#' @examples
#' sim <- simData(N1 = 5, N2 = 5, G = 200, nn = 20, D = c(6, 1), sparse = TRUE)
#' effects <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' plot_volcano(effects)
#' plot_volcano(effects, "a", genes = c("gene1", "gene2"))
#' plot_genes(effects, "a", c("gene1", "gene2"))
#' plot_gene_heatmap(effects, "a")
#' plot_gene_sets(
#'   gene_set_effects(effects, split(paste0("gene", 1:200), rep(LETTERS[1:10], each = 20)))
#' )
#' @export
plot_volcano <- function(x, cluster = NULL, n = NULL, fdr = 0.05, genes = NULL) {
  x <- whole_result(x, "genes", "gene_effects")
  # With many contrasts, fewer types are drawn, so that the panels stay large enough to read.
  clusters <- chosen_clusters(x, cluster, piled(24 %/% length(unique(test_labels(x))), c(1, 12)), fdr)
  data <- tests_to_draw(x[x$cluster %in% clusters & !is.na(x$p.val), ], fdr)
  data <- data[order(data$p.val, decreasing = TRUE), c("cluster", "contrast", "gene", "estimate", "p.val", "p.adj")]
  data$evidence <- -log10(pmax(data$p.val, 1e-300))
  ways <- c(paste0(names(way_colours), ", ", verdict_levels(fdr)[1]), "not significant")
  data$verdict <- factor(ifelse(data$p.adj < fdr, 1 + (data$estimate < 0), 3), 1:3, ways)
  data$cluster <- factor(data$cluster, unique(clusters))
  panel <- combine_codes(data[c("cluster", "contrast")])
  usual <- if (max(panel, 0) > 4) 4 else 8
  most <- check_count(n %||% if (is.null(genes)) usual else 0, name = "n")
  untested <- if (!is.null(genes)) setdiff(known_genes(x, genes), data$gene)
  if (length(untested) > 0) {
    tell("{.val {untested}} {?was/were} not tested in the types that are drawn.")
  }
  is_named <- data$gene %in% genes | rev(data.table::rowid(rev(panel))) <= most & data$p.adj < fdr
  title <- toString(c(effect_name(attr(x, "analysis")), if (nlevels(data$contrast) == 1) levels(data$contrast)))
  new_plot(data, mapped("estimate", "evidence"), wrapped(title, 70), "-log10 p") +
    ggplot2::geom_vline(xintercept = 0, colour = "grey85") +
    ggplot2::geom_point(mapped(colour = "verdict"), size = 0.7, alpha = 0.6) +
    point_labels("gene", data[is_named, ], bg.colour = "white") +
    ggplot2::geom_point(data = data[data$gene %in% genes, ], shape = 1, size = 1.8) +
    group_scale(stats::setNames(c(way_colours, "grey65"), ways)) +
    ggplot2::scale_y_continuous(expand = ggplot2::expansion(c(0.02, 0.15))) +
    panels_by(c("cluster", if_contrasts(data)), 26, scales = "free_y")
}

#' @rdname plot_volcano
#' @export
plot.cellshift_genes <- function(x, ...) {
  plot_volcano(x, ...)
}

effect_name <- function(analysis) {
  if (analysis$normalize == "relative") "Log2 fold change" else "Difference"
}

# Returns the types that the user named. By default, it returns up to `most` types, those with the most significant
# genes first.
chosen_clusters <- function(x, cluster, most, fdr = 0.05) {
  if (all(is.na(x$p.adj))) {
    fail("No gene was tested.")
  }
  cluster <- cluster %||% utils::head(names(discoveries_by_type(x, fdr)), most)
  check_each_choice(as.character(cluster), unique(x$cluster), "cluster")
}

# Returns the distinct `genes`, after checking that the data had them.
known_genes <- function(x, genes, all = current_labels(x, "gene", attr(x, "samples")$genes)) {
  if (length(genes) == 0) {
    fail("{.arg genes} chooses nothing.")
  }
  unknown <- setdiff(genes, all)
  if (length(unknown) > 0) {
    near <- near_matches(unknown, all)
    fail("There is no gene {.val {unknown}}.", i = if (length(near) > 0) "Did you mean {.val {utils::head(near)}}?")
  }
  unique(as.character(genes))
}

# Returns the `tests` of the chosen genes in one type, and their `values` in each sample from sample_expression().
chosen_genes <- function(x, cluster, genes, n) {
  x <- whole_result(x, "genes", "gene_effects")
  if (length(cluster) > 1) {
    fail("{.arg cluster} must be one cell type, not {length(cluster)}.")
  }
  samples <- attr(x, "samples")
  names(samples$types) <- current_labels(x, "cluster", names(samples$types))
  samples$genes <- current_labels(x, "gene", samples$genes)
  cluster <- chosen_clusters(x, cluster, 1)
  tests <- as.data.frame(x)[x$cluster == cluster, ]
  genes <- genes %||% utils::head(unique(tests$gene[order(tests$p.val, na.last = NA)]), check_count(n, 1))
  genes <- known_genes(x, genes, samples$genes)
  tests <- tests[tests$gene %in% genes, ]
  places <- gene_places(tests, samples)
  # A name that several features share stands for the one with the smallest p-value.
  ranked <- order(tests$p.val)
  chosen <- places[ranked][match(genes, tests$gene[ranked])]
  chosen[is.na(chosen)] <- match(genes[is.na(chosen)], samples$genes)
  tests <- tests[places %in% chosen, ]
  c(list(cluster = cluster, genes = genes, tests = tests), sample_expression(samples, cluster, chosen))
}

# The place among the `samples`' genes of the gene that each row of `tests` is about.
gene_places <- function(tests, samples) {
  is_shared <- tests$gene %in% samples$genes[samples$twins]
  places <- ifelse(is_shared, samples$twins[twin_keys(tests)], match(tests$gene, samples$genes))
  if (anyNA(places)) {
    fail(
      "More than one feature is called {.val {unique(tests$gene[is.na(places)])}}, and the table was edited.",
      i = "Plot the result of {.fn gene_effects} with its values as they were returned."
    )
  }
  places
}

#' @rdname plot_volcano
#' @export
plot_genes <- function(x, cluster = NULL, genes = NULL, n = 6) {
  chosen <- chosen_genes(x, cluster, genes, n)
  label <- if (chosen$are_counts) "Counts per 10,000" else "Mean"
  plot_units(chosen$values, chosen, label, test_titles(chosen$tests, chosen$tests$gene, chosen$genes)) +
    ggplot2::labs(title = chosen$cluster)
}

#' @rdname plot_volcano
#' @export
plot_gene_heatmap <- function(x, cluster = NULL, genes = NULL, n = 30) {
  chosen <- chosen_genes(x, cluster, genes, n)
  values <- scale(if (chosen$are_counts) log1p(chosen$values) else chosen$values)
  rownames(values) <- make.unique(chosen$names)
  falling <- order(-chosen$tests$estimate[match(chosen$genes, chosen$tests$gene)])
  data <- long_form(values[order(chosen$group), falling, drop = FALSE], c("sample", "gene", "value"))
  data$group <- if (is_amount(chosen$group)) "In order of the condition" else as_labels(sort(chosen$group))
  scale <- signed_gradient("Standard\ndeviations", 2.5)
  heatmap_of(data, names(data), scale, title = chosen$cluster, lacking = "no variation") +
    panel_columns(data, "group", space = "free_x")
}

#' @rdname plot_volcano
#' @export
plot_gene_sets <- function(x, n = 15, fdr = 0.05) {
  x <- whole_result(x, "gene_sets", "gene_set_effects")
  if (all(is.na(x$p.val))) {
    hint <- "The largest has {max(x$n.genes)} tested gene{?s}. See {.arg min_genes} in {.fn gene_set_effects}."
    fail("No gene set was tested.", i = hint)
  }
  top <- utils::head(unique(x$gene.set[order(x$p.val, na.last = NA)]), check_count(n, 1))
  tests <- tests_to_draw(x, fdr)
  entries <- expand.grid(cluster = unique(x$cluster), gene.set = top, contrast = levels(tests$contrast))
  data <- merge(entries, tests, all.x = TRUE)
  data$gene.set <- factor(data$gene.set, top, make.unique(chartr("_", " ", top)))
  marks <- stats::setNames(21, verdict_levels(fdr)[1])
  data$mark <- ifelse(data$p.adj < fdr, names(marks), NA)
  scale <- signed_gradient("Statistic", max(abs(data$statistic), na.rm = TRUE))
  heatmap_of(data, c("cluster", "gene.set", "statistic"), scale, marks = marks, lacking = "not tested", angle = 45) +
    contrast_panels(data$contrast)
}

#' @rdname plot_volcano
#' @export
plot.cellshift_gene_sets <- function(x, ...) {
  plot_gene_sets(x, ...)
}
