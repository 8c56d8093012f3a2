# The report's sections on samples, abundances, scores, genes and gene sets.

#' @export
report_section.cellshift_sample_check <- function(x, options) {
  findings <- sample_findings(x)
  present <- function(table) Filter(function(values) !all(is.na(values)), table)
  list(
    heading = "Samples",
    design = c(analysis_fields(x$analysis, list(contrast = x$analysis$directions$label)), Samples = nrow(x$samples)),
    body = list(
      htmltools::p(if (length(findings) == 0) "Nothing is flagged." else "These are flagged:"),
      if (length(findings) > 0) htmltools::tags$ul(each_tag(htmltools::tags$li, findings)),
      html_figures(html_figure(plot_samples(x), "The samples, by expression and composition over all types.", 7, 5)),
      html_table(present(x$samples)),
      html_aside("Distance and composition say how far a sample lies from its group. A typical sample has 1."),
      if (!is.null(x$covariates)) html_table(present(x$covariates))
    ),
    notes = x$notices,
    methods = sprintf(
      "We checked %s for outliers, for swapped conditions and for covariates that follow the condition with %s. %s",
      count_of(nrow(x$samples), "sample"),
      software(x$analysis$version),
      sprintf("The check flagged %s, and removed none.", count_of(sum(nzchar(x$samples$flag)), "sample"))
    )
  )
}

# Builds the section for a result table. The caller gives the `body` and `methods` that are specific to its result,
# and the parts that all such sections share are added here.
effects_section <- function(x, heading, body, methods) {
  analysis <- attr(x, "analysis") %||% report_section.default(x)
  list(
    heading = heading,
    design = c(analysis_fields(analysis, x), reference_field(x)),
    body = list(htmltools::p(describe_discoveries(x)), body),
    notes = attr(x, "notices"),
    methods = c(methods, design_methods(analysis, x$contrast))
  )
}

# Up to `most` of a result's rows, the smallest p-values first.
html_effects <- function(x, columns = names(x), most = 200) {
  rows <- utils::head(order(x$p.val), most)
  columns <- Filter(function(name) any(nzchar(x[[name]][rows]) & !is.na(x[[name]][rows])), columns)
  table <- format_effects(x, rows, columns)
  table[] <- lapply(table, function(values) replace(values, is.na(values), ""))
  list(
    html_table(table, vapply(names(table), function(name) is.numeric(x[[name]]), TRUE)),
    if (nrow(x) > most) html_aside(sprintf("These are the %d clearest of %s rows.", most, with_commas(nrow(x))))
  )
}

# Returns the width and height, in inches, that plot_by_group() needs for these numbers of panels and groups.
panels_size <- function(panels, groups) {
  across <- ceiling(sqrt(panels))
  c(max(5, 1 + across * max(1.8, 0.7 * groups)), max(4, 1 + 1.9 * ceiling(panels / across)))
}

#' @export
report_section.cellshift_abundance <- function(x, options) {
  effects_section(x, "Abundance", abundance_tags(x), abundance_methods(x))
}

abundance_tags <- function(x) {
  types <- unique(x$cluster)
  grid <- contrast_grid(length(unique(x$contrast)))
  size <- panels_size(min(length(types), 24), length(attr(x, "analysis")$arms))
  caption <- sprintf(
    "Each sample's percentages%s. Any line joins a donor's samples.",
    if (length(types) > 24) ", in the 24 types with the smallest p-values" else ""
  )
  list(
    html_figures(
      if (!all(is.na(x$estimate))) {
        html_figure(
          plot(x),
          "Each type's change, with its 95% interval.",
          max(5, label_room(types) + 2.5 * grid[2]),
          1.2 + grid[1] * (0.5 + 0.18 * length(types))
        )
      },
      html_figure(plot_abundance(x), caption, size[1], size[2])
    ),
    html_effects(x)
  )
}

abundance_methods <- function(x) {
  analysis <- attr(x, "analysis")
  c(
    sprintf(
      "We compared the abundance of %s (%s) with %s.",
      count_of(length(unique(x$cluster)), "cell type"),
      count_of(analysis$cells, "cell"),
      software(analysis$version)
    ),
    paste(
      "Log counts were taken relative to",
      if ("parent" %in% names(x)) {
        "each type's parent population,"
      } else {
        "a robustly weighted reference of the types that did not change,"
      },
      "and tested by a moderated t test, with Benjamini-Hochberg adjustment over all types and contrasts."
    )
  )
}

#' @export
report_section.cellshift_score_effects <- function(x, options) {
  effects_section(x, "Scores", list(html_figures(score_figure(x)), html_effects(x)), score_methods(x))
}

score_figure <- function(x) {
  plot <- plot(x)
  size <- panels_size(length(unique(plot$data$panel)), length(attr(x, "analysis")$arms))
  html_figure(plot, "Each sample's score. Any line joins a donor's samples.", size[1], size[2])
}

score_methods <- function(x) {
  analysis <- attr(x, "analysis")
  is_line <- length(analysis$arms) > 2 && any(startsWith(x$contrast, "per unit of "))
  paste0(
    if (is_line) paste("Scores were regressed on", in_quotes(analysis$tested)) else "Scores were compared",
    if (!is_line && length(analysis$arms) <= 8) paste(" between", sized_groups(analysis$arms)),
    if (is_line) ", and the slope was tested",
    " by a t test on the replicates",
    if (!is_line && length(analysis$paired_by) == 0) ", with a variance for each arm",
    if (nrow(x) > 1) {
      ". P-values were adjusted by the Benjamini-Hochberg method"
    } else if (!is.na(x$p.val)) {
      sprintf(" (%sp = %.2g)", if (is_overall_test(analysis)) "combined " else "", x$p.val)
    },
    "."
  )
}

#' @export
report_section.cellshift_genes <- function(x, options) {
  analysis <- attr(x, "analysis")
  found <- discoveries_by_type(x)
  noun <- if (is.null(analysis$transformation)) "Genes" else "Markers"
  of_type <- function(cluster) {
    list(
      htmltools::h3(cluster),
      html_figures(
        html_figure(plot_gene_heatmap(x, cluster), "The top features in each sample, each centred and scaled.", 6, 6),
        html_figure(plot_genes(x, cluster), "The top features. Any line joins a donor's samples.", 6, 5)
      )
    )
  }
  body <- if (length(found) > 0) {
    list(
      html_table(data.frame("Cell type" = names(found), "Adjusted p under 0.05" = unname(found), check.names = FALSE)),
      html_figures(volcano_figure(x, length(found))),
      html_effects(
        x,
        c("cluster", "gene", "contrast", "estimate", "low", "high", "p.val", "p.adj", "mean", "higher.in")
      ),
      lapply(utils::head(names(found), 2), of_type)
    )
  }
  effects_section(
    x,
    noun,
    body,
    c(
      sprintf(
        "We tested %s in %s with %s.",
        tolower(noun),
        count_of(length(found), "cell type"),
        software(analysis$version)
      ),
      normalisation_methods(analysis),
      gene_model_methods(analysis)
    )
  )
}

gene_model_methods <- function(analysis) {
  are_counts <- !is.null(analysis$cleaning)
  c(
    paste0(
      "Each was fitted by weighted least squares on the replicates' values",
      if (are_counts) ", on a logarithmic scale with an offset",
      ", and its variance was moderated by an empirical Bayes prior."
    ),
    if (are_counts) {
      "Where 100 genes or more had enough counts, a robust mean of their effects was subtracted from each."
    },
    sprintf(
      "P-values were adjusted by the Benjamini-Hochberg method %s.",
      if (isTRUE(analysis$is_one_family)) {
        "over all cell types, within each contrast"
      } else {
        paste0("within each cell type", if (!is_overall_test(analysis)) " and contrast")
      }
    )
  )
}

volcano_figure <- function(x, types) {
  plot <- without_hidden(plot_volcano(x), "estimate", "evidence", c("cluster", "contrast"))
  panels <- max(combine_codes(plot$data[c("cluster", "contrast")]))
  shown <- nlevels(plot$data$cluster)
  html_figure(
    plot,
    paste0(
      "Effect against p-value",
      if (shown < types) sprintf(", in the %d types with the most discoveries", shown),
      "."
    ),
    2 + 2.4 * ceiling(sqrt(panels)),
    1.5 + 2.2 * round(sqrt(panels))
  )
}

#' @export
report_section.cellshift_gene_sets <- function(x, options) {
  types <- length(unique(x$cluster)) * length(unique(x$contrast))
  body <- list(
    if (!all(is.na(x$p.val))) {
      html_figures(html_figure(
        plot_gene_sets(x),
        "The clearest gene sets. A dot marks an adjusted p-value under 0.05.",
        5.5 + 0.3 * types,
        5.5
      ))
    },
    html_effects(x, most = 100)
  )
  effects_section(
    x,
    "Gene sets",
    body,
    sprintf(
      "We tested %s against the other genes by a competitive test of the genes' normal scores, which allowed for %s",
      count_of(length(unique(x$gene.set[!is.na(x$p.val)])), "gene set"),
      "each set's correlation between replicates, with Benjamini-Hochberg adjustment in each cell type and contrast."
    )
  )
}

# A whole study has a section for each of its results.
#' @export
report_parts.cellshift_comparison <- function(x) {
  Filter(Negate(is.null), unname(unclass(x)[c("samples", "abundance", "distances", "genes", "gene_sets")]))
}
