# The report's section on a result of scDist().

#' @export
report_section.scDist <- function(x, options) {
  results <- by_distance(x$results)
  notes <- row_notes(results)
  list(
    topic = "Distances between conditions",
    papers = "nicol2024",
    heeds = "clusters",
    heading = "Distances",
    design = c(
      Method = x$analysis$method,
      analysis_fields(x$analysis, x$results),
      Model = deparse1(x$design),
      Samples = samples_by_condition(x),
      Features = if (!is.null(feature_count(x))) with_commas(feature_count(x))
    ),
    body = list(
      htmltools::p(describe_discoveries(results)),
      distance_figures(x),
      htmltools::h3("Table"),
      distance_table(results),
      lapply(as.character(options$clusters %||% leading_rows(x, results)), type_figures, x = x)
    ),
    notes = c(x$analysis$notices, notes),
    methods = distance_methods(x),
    unrecorded = if (is.null(x$analysis$weighted)) "gene weights"
  )
}

# Rows with the same note share a line.
row_notes <- function(results) {
  noted <- nzchar(results$note)
  rows <- split(rownames(results)[noted], results$note[noted])
  stats::setNames(sprintf("%s: %s.", vapply(rows, toString, ""), names(rows)), rep("message", length(rows)))
}

feature_count <- function(x) {
  if (!is.null(x$gene.names)) {
    length(x$gene.names)
  } else if (length(x$vals) > 0) {
    nrow(x$vals[[1]]$beta.hat)
  }
}

# Says how many samples each condition has. A sample counts if it has cells in some type that has an estimate.
samples_by_condition <- function(x) {
  if (length(x$units) == 0) {
    return(NULL)
  }
  units <- lapply(unname(x$units), function(units) list2DF(units[c("names", "condition")]))
  condition <- unique(do.call(rbind, units))$condition
  if (is_amount(condition)) {
    return(sprintf("%d, with %s from %s", length(condition), in_quotes(x$analysis$tested), span(signif(condition, 3))))
  }
  sizes <- table(as_labels(condition))
  sprintf("%d, by %s: %s", sum(sizes), in_quotes(x$analysis$tested), sized_groups(sizes))
}

leading_rows <- function(x, results) {
  rows <- rownames(results)[order(is.na(results$p.val))]
  utils::head(intersect(rows, names(x$vals)), 3)
}

distance_figures <- function(x) {
  types <- unique(x$results$cluster)
  contrasts <- unique(x$results$contrast)
  grid <- contrast_grid(length(contrasts))
  panels <- grid[2] * max(2.2, label_room(contrasts))
  html_figures(
    html_figure(
      DistPlot(x),
      "Each cell type's distance, with its 95% interval where there is a test.",
      width = max(5, label_room(types) + panels + 0.5),
      height = 1.2 + grid[1] * (0.5 + 0.18 * length(types))
    ),
    if (sum(!is.na(x$results$p.adj)) > 1) {
      html_figure(
        FDRDistPlot(x, group_colours(2)[2], group_colours(1), "grey60"),
        "Distance against the adjusted p-value.",
        width = max(5, panels + 0.5),
        height = 1 + 3 * grid[1]
      )
    }
  )
}

distance_table <- function(results) {
  figures <- format_results(results, in_full = TRUE)
  names(figures) <- c("Distance", "95% interval", "p", "Adjusted p", "Cells", "Samples", "Relative", "Influential")
  labels <- list("Cell type" = results$cluster, Contrast = results$contrast)
  labels <- labels[c(TRUE, length(unique(results$contrast)) > 1)]
  table <- list2DF(c(labels, figures, if (any(nzchar(results$note))) list(Note = results$note)))
  list(
    html_table(table, names(table) %in% setdiff(names(figures), "Influential")),
    html_aside(paste(
      "Relative is the distance over the standard deviation between samples.",
      "Influential is the sample whose removal changes the distance most, with that change."
    ))
  )
}

type_figures <- function(cluster, x) {
  row <- result_of(x, cluster)
  is_direct <- is.null(row$vals[["beta"]]) || !is.null(x$analysis$replicates)
  source <- if (is_direct) "the means" else count_of(length(row$vals$beta), "principal component")
  list(
    htmltools::h3(cluster),
    html_figures(
      html_figure(
        without_hidden(distGenes(x, cluster), "place", "effect"),
        sprintf("The effect on each feature, from %s.", source)
      ),
      if (!is.null(row$units)) {
        html_figure(plot_sample_map(x, cluster), "The samples' means. Any line joins a donor's samples.")
      }
    )
  )
}
