# The report's sections on clusters, abundances and batches.

#' @export
report_section.cellshift_clusters <- function(x, options) {
  table <- as.data.frame(x)
  markers <- colnames(x$medians)
  search <- if (is.null(x$recall)) "exact" else sprintf("approximate (recall %s)", percent(x$recall))
  size <- c(3 + 0.18 * length(markers), 1.5 + label_room(markers) + 0.18 * nrow(table))
  list(
    topic = "Cytometry cohort",
    papers = "martinelli2022",
    heading = "Clusters",
    design = c(
      marker_fields(x$preprocessing),
      Neighbours = sprintf("%d nearest, %s", x$k, search),
      partition_fields(x)
    ),
    body = list(
      html_figures(html_figure(plot_clusters(x), "Each cluster's median of each marker.", max(size[1], 5), size[2])),
      html_table(table[seq_len(ncol(table) - length(markers))])
    ),
    notes = x$notices,
    methods = c(
      sprintf("We clustered %s with %s.", count_of(sum(x$n.cells), "cell"), software(x$version)),
      marker_methods(x$preprocessing),
      sprintf(
        paste(
          "Each cell was linked to its %d nearest neighbours by Euclidean distance, in an %s search, with Jaccard",
          "weights. Leiden community detection at resolution %g gave %s."
        ),
        x$k,
        search,
        x$resolution,
        count_of(nrow(table), "cluster")
      ),
      if (!is.null(x$cell_type)) sprintf("They were named as %s.", count_of(nlevels(x$cell_type), "cell type"))
    )
  )
}

abundance_section <- function(abundance, groups, data, donors) {
  types <- length(unique(abundance$cell_type))
  test <- if (!is.null(groups)) test_groups(as.data.frame(abundance), groups, data, NULL, "cell_type", donors)
  list(
    heading = "Abundance",
    is_aside = TRUE,
    heeds = "groups",
    design = c(
      Samples = length(unique(abundance[[1]])),
      "Cell types" = types,
      Cells = with_commas(sum(abundance$n.cells))
    ),
    body = list(if (!is.null(test)) abundance_tags(test), html_table(abundance)),
    notes = attr(abundance, "notices"),
    methods = c(
      sprintf("We took each of %s as a proportion of each sample's labelled cells.", count_of(types, "cell type")),
      if (!is.null(test)) c(abundance_methods(test), design_methods(attr(test, "analysis"), test$contrast))
    )
  )
}

#' @export
report_section.cellshift_batches <- function(x, options) {
  given <- if (length(x$given) > 0) paste(", alone and after", in_words(x$given)) else ""
  list(
    is_aside = TRUE,
    heading = "Batches",
    design = c(
      Scores = toString(x$table$score),
      "Overlap with groups" = if (is.null(x$overlap)) "not known" else percent(x$overlap)
    ),
    body = list(
      html_table(x$table),
      html_aside("Share is the part of a score's variance that batch accounts for."),
      if (!is.null(x$markers)) html_table(x$markers)
    ),
    notes = x$notices,
    methods = sprintf(
      "We measured the share of each score's variance between samples that batch accounts for, by least squares%s.",
      given
    )
  )
}
