#' Check whether the clustering hides an effect
#'
#' Builds a tree of the cell types, and runs [scDist()] on the pooled cells under each node. This shows whether the
#' clustering has put the two conditions of one cell type in separate clusters. The tree is made by splitting the
#' types in two again and again, by k-means on their centroids in 50 principal components.
#'
#' Pooling cells averages their effects, so a node's distance is normally no larger than that of its furthest child.
#' When a clustering separates the conditions, however, the node shows a difference that its children lack. A node
#' is therefore flagged when both of these hold:
#'
#' * Its adjusted p-value is under `fdr`.
#' * Each child either has no distance, or has one that is below the node's interval and below three quarters of the
#'   node's distance.
#'
#' A change in the proportions of two truly different types looks the same, so check the markers of a flagged node.
#'
#' @param sco The cells, in anything that [as_cell_set()] takes.
#' @param d The number of principal components, for the published method.
#' @inheritParams scDist
#' @inheritParams DistPlot
#' @return A ggplot of the tree. Its `data` has a row for each node and contrast: `node`, `parent`,
#'   `types`, `is.leaf`, the columns of [scDist()]'s `results`, and `flagged`. A leaf is named by its
#'   type. `p.adj` is over all rows.
#' @examples
#' sim <- simData(nct = 5, N1 = 4, N2 = 4, G = 100, nn = 10, separation = 20)
#' tree <- scDist_tree(sim$Y, "response", "patient", "clusters", meta.data = sim$meta.data)
#' tree
#' tree$data[c("node", "types", "Dist.", "flagged")]
#' @export
scDist_tree <- function(
  sco,
  fixed.effects = "condition",
  random.effects = "patient",
  clusters = "cellType",
  meta.data = NULL,
  d = 20,
  min.count.per.cell = 20,
  weights = NULL,
  method = c("calibrated", "published"),
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  slope = FALSE,
  ambient = TRUE,
  mitochondrial = FALSE,
  fdr = 0.05,
  replicates = NULL,
  test = NULL,
  contrasts = c("reference", "pairs", "overall")
) {
  asked <- read_request(fixed.effects = fixed.effects, random.effects = random.effects, clusters = clusters)
  settings <- table_settings(method, d, min.count.per.cell)
  reading <- finest_only(new_reading(sco, asked, threads))
  settings$weights <- gene_weights(weights, reading$all_features, reading$features)
  design <- design_of(reading, asked, may_use_cells = TRUE)
  plot_tree(tree_distances(reading, design, settings, check_number(fdr, most = 1), threads), fdr)
}

plot_tree <- function(table, fdr) {
  above <- match(paste(table$parent, table$contrast), paste(table$node, table$contrast))
  branches <- data.frame(table, x.above = table$x[above], y.above = table$y[above])[!is.na(table$parent), ]
  leaves <- unique(table[table$is.leaf, c("node", "y")])
  marks <- stats::setNames(c("#F7D9C4", "white", "grey85", "#56B4E9"), c(verdict_levels(fdr), "over-clustered?"))
  nodes <- data.frame(table, label = format_number(table$Dist.), face = ifelse(table$flagged, "bold", "plain"))
  nodes$mark <- ifelse(table$flagged, names(marks)[4], as.character(verdicts(table$p.adj, fdr)))
  look <- mapped(label = "label", fontface = "face", fill = "mark")
  size <- if (nrow(leaves) > 30) 2.2 else 3
  new_plot(table, mapped("x", "y"), "Each node shows the distance of the cells under it") +
    ggplot2::geom_segment(mapped("x.above", xend = "x.above", yend = "y.above"), branches, colour = "grey60") +
    ggplot2::geom_segment(mapped(xend = "x.above", yend = "y"), branches, colour = "grey60") +
    ggplot2::geom_label(look, nodes, size = size, label.padding = ggplot2::unit(0.12, "lines"), key_glyph = "polygon") +
    ggplot2::scale_fill_manual(NULL, values = marks) +
    ggplot2::guides(fill = ggplot2::guide_legend(override.aes = list(colour = "grey45"))) +
    ggplot2::scale_y_continuous(breaks = leaves$y, labels = leaves$node, position = "right", expand = c(0, 0.7)) +
    ggplot2::scale_x_continuous(breaks = NULL, expand = c(0.04, 0.2)) +
    panels_by("contrast", 40, nrow = 1) +
    ggplot2::theme(panel.grid = ggplot2::element_blank())
}
