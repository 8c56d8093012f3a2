#' Plot genes and pathways
#'
#' * `plot_volcano()`, which is also `plot()`, draws each gene's effect against its p-value.
#' * `plot_genes()` draws chosen genes or markers in each sample, with a line between the samples of one donor.
#' * `plot_gene_heatmap()` draws the top genes by sample, each centred and scaled.
#' * `plot_gene_sets()` draws the top pathways by cell type.
#'
#' For counts, the value drawn for a sample is its counts per 10,000, before size factors and the correction for
#' ambient RNA. For other values, it is the mean over the sample's cells.
#'
#' @param x A result of [gene_effects()] by the moderated method, or for `plot_gene_sets()` one of
#'   [gene_set_effects()].
#' @param cluster The cell type to draw. The default is the type with the most significant genes. `plot_volcano()`
#'   takes several types, and by default draws up to 12.
#' @param genes The genes to draw. The default is the `n` with the smallest p-values. A name that several features
#'   share stands for the one with the smallest p-value.
#' @param n How many genes to name or draw, or how many gene sets to draw. A volcano names 8 by default, or 4
#'   if it has over four panels.
#' @inheritParams DistPlot
#' @return A ggplot.
#' @examples
#' sim <- simData(N1 = 5, N2 = 5, G = 200, nn = 20, D = c(6, 1), sparse = TRUE)
#' effects <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' plot_volcano(effects)
#' plot_genes(effects, "a", c("gene1", "gene2"))
#' plot_gene_heatmap(effects, "a")
#' plot_gene_sets(
#'   gene_set_effects(effects, split(paste0("gene", 1:200), rep(LETTERS[1:10], each = 20)))
#' )
#' @export
plot_volcano <- function(x, cluster = NULL, n = NULL, fdr = 0.05) {
  x <- study_part(x, "genes")
  analysis <- result_part(x, "cellshift_genes", "analysis", "gene_effects")
  x$contrast <- test_labels(x)
  # With many contrasts, fewer types are drawn, so that the panels stay large enough to read.
  clusters <- chosen_clusters(x, cluster, 12, fdr)
  clusters <- if (is.null(cluster)) utils::head(clusters, max(24 %/% length(unique(x$contrast)), 1)) else clusters
  data <- as.data.frame(x)[
    x$cluster %in% clusters & !is.na(x$p.val),
    c("cluster", "contrast", "gene", "estimate", "p.val", "p.adj")
  ]
  data <- data[order(data$p.val, decreasing = TRUE), ]
  data$evidence <- -log10(pmax(data$p.val, 1e-300))
  data$verdict <- verdicts(data$p.adj, fdr)
  data$cluster <- factor(data$cluster, clusters)
  data$contrast <- factor(data$contrast, unique(x$contrast))
  panel <- combine_codes(data[c("cluster", "contrast")])
  most <- check_count(n %||% if (max(panel) > 4) 4 else 8, name = "n")
  rank <- rev(data.table::rowid(rev(panel)))
  named <- data[rank <= most & data$p.adj < fdr, ]
  ggplot2::ggplot(data, ggplot2::aes(.data$estimate, .data$evidence)) +
    ggplot2::geom_vline(xintercept = 0, colour = "grey85") +
    ggplot2::geom_point(ggplot2::aes(colour = .data$verdict), size = 0.7, alpha = 0.6) +
    point_labels("gene", named) +
    ggplot2::scale_colour_manual(
      NULL,
      values = stats::setNames(c(group_colours(2)[2], "grey60"), levels(data$verdict)[1:2]),
      guide = ggplot2::guide_legend(override.aes = list(size = 2))
    ) +
    ggplot2::scale_y_continuous("-log10 p", expand = ggplot2::expansion(c(0.02, 0.15))) +
    ggplot2::facet_wrap(
      c("cluster", if (length(unique(data$contrast)) > 1) "contrast"),
      scales = "free_y",
      labeller = name_labeller(26)
    ) +
    ggplot2::labs(
      x = paste0(effect_name(analysis), if (length(unique(data$contrast)) == 1) paste(",", data$contrast[1]))
    ) +
    plot_theme()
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
  if (most == 1 && length(cluster) > 1) {
    fail("{.arg cluster} must be one cell type, not {length(cluster)}.")
  }
  cluster <- cluster %||% utils::head(names(discoveries_by_type(x, fdr)), most)
  check_each_choice(as.character(cluster), unique(x$cluster), "cluster")
}

# Returns the `tests` of the chosen genes in one type, and their `values` in each sample from sample_expression().
chosen_genes <- function(x, cluster, genes, n) {
  x <- study_part(x, "genes")
  samples <- result_part(x, "cellshift_genes", "samples", "gene_effects")
  names(samples$types) <- current_labels(x, "cluster", names(samples$types))
  samples$genes <- current_labels(x, "gene", samples$genes)
  cluster <- chosen_clusters(x, cluster, 1)
  tests <- as.data.frame(x)[x$cluster == cluster, ]
  genes <- unique(genes %||% utils::head(unique(tests$gene[order(tests$p.val, na.last = NA)]), check_count(n, 1)))
  if (length(genes) == 0) {
    fail("{.arg genes} chooses nothing.")
  }
  unknown <- setdiff(genes, samples$genes)
  if (length(unknown) > 0) {
    near <- near_matches(unknown, samples$genes)
    fail(c("There is no gene {.val {unknown}}.", i = if (length(near) > 0) "Did you mean {.val {utils::head(near)}}?"))
  }
  tests <- tests[tests$gene %in% genes, ]
  places <- gene_places(tests, samples)
  # A name that several features share stands for the one with the smallest p-value.
  ranked <- order(tests$p.val)
  chosen <- places[ranked][match(genes, tests$gene[ranked])]
  chosen[is.na(chosen)] <- match(genes[is.na(chosen)], samples$genes)
  c(
    list(cluster = cluster, genes = genes, tests = tests[places %in% chosen, ]),
    sample_expression(samples, cluster, chosen)
  )
}

# The place among the `samples`' genes of the gene that each row of `tests` is about.
gene_places <- function(tests, samples) {
  is_shared <- tests$gene %in% samples$genes[samples$twins]
  places <- ifelse(is_shared, samples$twins[twin_keys(tests)], match(tests$gene, samples$genes))
  if (anyNA(places)) {
    fail(c(
      "More than one feature is called {.val {unique(tests$gene[is.na(places)])}}, and the table was edited.",
      i = "Plot the result of {.fn gene_effects} with its values as they were returned."
    ))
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
  values <- values[
    order(chosen$group),
    order(chosen$tests$estimate[match(chosen$genes, chosen$tests$gene)]),
    drop = FALSE
  ]
  data <- long_form(pmin(pmax(values, -2.5), 2.5), c("sample", "gene", "value"))
  data$group <- if (is_amount(chosen$group)) "In order of the condition" else as_labels(sort(chosen$group))
  ggplot2::ggplot(data, ggplot2::aes(.data$sample, .data$gene, fill = .data$value)) +
    ggplot2::geom_tile() +
    signed_fill("Standard\ndeviations", 2.5) +
    ggplot2::scale_x_discrete(NULL, guide = ggplot2::guide_axis(angle = 90, check.overlap = TRUE), expand = c(0, 0)) +
    ggplot2::scale_y_discrete(NULL, expand = c(0, 0)) +
    ggplot2::facet_grid(cols = ggplot2::vars(.data$group), scales = "free_x", space = "free_x") +
    ggplot2::labs(title = chosen$cluster) +
    plot_theme() +
    ggplot2::theme(legend.position = "right")
}

signed_fill <- function(title, reach) {
  ggplot2::scale_fill_gradientn(
    title,
    colours = grDevices::hcl.colors(9, "Blue-Red 3"),
    limits = c(-reach, reach),
    na.value = "grey90"
  )
}

#' @rdname plot_volcano
#' @export
plot_gene_sets <- function(x, n = 15, fdr = 0.05) {
  x <- study_part(x, "gene_sets")
  result_part(x, "cellshift_gene_sets", "analysis", "gene_set_effects")
  data <- as.data.frame(x)[!is.na(x$p.val), ]
  if (nrow(data) == 0) {
    fail(c(
      "No gene set was tested.",
      i = if (nrow(x) > 0) {
        "The largest has {max(x$n.genes)} tested gene{?s}. See {.arg min_genes} in {.fn gene_set_effects}."
      }
    ))
  }
  top <- utils::head(unique(data$gene.set[order(data$p.val)]), check_count(n, 1))
  data <- data[data$gene.set %in% top, ]
  data$gene.set <- factor(data$gene.set, rev(top))
  data$contrast <- factor(test_labels(data), unique(test_labels(x)))
  data$verdict <- verdicts(data$p.adj, fdr)
  ggplot2::ggplot(data, ggplot2::aes(.data$cluster, .data$gene.set)) +
    ggplot2::geom_tile(ggplot2::aes(fill = .data$statistic), colour = "white") +
    ggplot2::geom_point(
      ggplot2::aes(shape = .data$verdict),
      data = data[data$p.adj < fdr, ],
      fill = "white",
      size = 1.6
    ) +
    signed_fill("Statistic", max(abs(data$statistic))) +
    (if (any(data$p.adj < fdr)) ggplot2::scale_shape_manual(NULL, values = 21)) +
    ggplot2::scale_y_discrete(NULL, labels = function(names) wrapped(chartr("_", " ", names), 45)) +
    contrast_panels(data$contrast) +
    ggplot2::labs(x = NULL) +
    plot_theme() +
    slanted_labels() +
    ggplot2::theme(legend.position = "right", panel.grid = ggplot2::element_blank())
}

#' @rdname plot_volcano
#' @export
plot.cellshift_gene_sets <- function(x, ...) {
  plot_gene_sets(x, ...)
}
