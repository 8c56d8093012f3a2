# The report's sections on cytometry models and scores.

#' @export
report_section.cellshift_classifier <- function(x, options) {
  metrics <- x$metrics
  roles <- table(x$split)
  list(
    topic = "Cytometry cohort",
    papers = "martinelli2022",
    heading = "Classifier",
    design = c(
      marker_fields(x$preprocessing),
      Network = describe_network(x),
      Classes = toString(x$classes),
      Cells = toString(paste(with_commas(c(roles)), names(roles))[roles > 0]),
      "Held out" = describe_held_out(x)
    ),
    body = list(
      if (!is.null(metrics)) {
        table <- metrics$by_class[c("class", "n.cells", "precision", "recall", "f1", "auc")]
        list(
          htmltools::p(sprintf("On held-out cells, %s.", describe_metrics(metrics))),
          html_table(stats::setNames(table, c("Class", "Cells", "Precision", "Recall", "F1", "AUC")))
        )
      },
      html_figures(if (!is.null(metrics)) held_out_figures(x), loss_figure(x))
    ),
    notes = x$notices,
    methods = classifier_methods(x),
    unrecorded = if (is.null(x$settings$weighted)) "class weights"
  )
}

held_out_figures <- function(model) {
  classes <- length(model$classes)
  side <- max(4.5, label_room(model$classes) + 0.14 * classes + 2.5)
  curves <- max(4.5, 1.5 * ceiling(sqrt(classes)))
  # With more classes these are too small to read, and the table says the same.
  list(
    if (classes <= 60) html_figure(plot_confusion(model), "Held-out cells, by class.", side + 0.5, side),
    if (classes <= 25 && nrow(model$metrics$roc) > 0) {
      html_figure(plot_roc(model), "Each class against the rest.", curves + 0.5, curves)
    }
  )
}

loss_figure <- function(model) {
  html_figure(plot_loss(model), "The loss in training. A point marks the weights that were kept.", height = 3.5)
}

# A range of cofactors is not enough to repeat an analysis.
marker_fields <- function(preprocessing) {
  cofactors <- preprocessing$cofactor
  c(
    describe_markers(preprocessing),
    Cofactors = if (length(unique(cofactors)) > 1) toString(sprintf("%s (%g)", preprocessing$markers, cofactors))
  )
}

#' @export
report_section.cellshift_abnormality <- function(x, options) {
  list(
    topic = "Cytometry cohort",
    papers = "martinelli2022",
    heading = "Abnormality model",
    design = c(
      marker_fields(x$preprocessing),
      Networks = describe_network(x),
      "Reference cells" = with_commas(x$n_reference),
      "Their samples" = if (length(x$left_out) > 0) toString(names(x$left_out)),
      "Their median" = format_number(x$typical),
      "Outlying above" = format_number(x$threshold)
    ),
    body = html_figures(loss_figure(x)),
    notes = x$notices,
    methods = autoencoder_methods(x)
  )
}

abnormality_section <- function(scores, groups, data) {
  keys <- names(scores)[seq_len(match("abnormality", names(scores)) - 1)]
  shown <- score_parts(scores, "abnormality", keys, groups, data)
  list(
    topic = "Cytometry cohort",
    papers = "martinelli2022",
    heeds = "groups",
    heading = "Abnormality",
    design = c("Scored by" = quoted(keys), Cells = with_commas(sum(scores$n.cells))),
    body = list(
      shown$tags,
      html_aside(paste(
        "Abnormality is the median score of the cells, and outlying is the share above the reference's 99th",
        "percentile. Drivers are the markers with most of the error, higher (+) or lower (-) than reconstructed."
      ))
    ),
    notes = attr(scores, "notices"),
    methods = c(abnormality_methods(scores, keys), shown$methods)
  )
}

#' @export
report_section.cellshift_individuality <- function(x, options) {
  # The heatmap has an entry for each pair of samples.
  heatmap <- if (length(x$scores) <= 1000) {
    side <- label_room(names(x$scores)) + min(3.2 + 0.04 * length(x$scores), 7)
    html_figure(plot_similarity(x), "Where each sample's cells have their neighbours.", side + 1, side)
  }
  shown <- score_parts(as.data.frame(x), "individuality", x$sample_column, options$groups, options$data, heatmap)
  list(
    topic = "Cytometry cohort",
    papers = "martinelli2022",
    heeds = "groups",
    heading = "Individuality",
    design = c(if (!is.null(x$preprocessing)) marker_fields(x$preprocessing), Neighbours = x$method),
    body = list(shown$tags, html_aside("Chance is what a sample would score if all samples were alike.")),
    notes = x$notices,
    methods = c(individuality_methods(x), shown$methods)
  )
}

# The `tags` of a score's plots and table, and the `methods` of any comparison of groups.
score_parts <- function(scores, score, keys, groups, data, more_figures = NULL) {
  ranked <- ranked_figure(do.call(paste, c(unname(as.list(scores[keys])), sep = ": ")), scores[[score]], score)
  if (is.null(groups)) {
    return(list(tags = list(html_figures(ranked, more_figures), html_table(scores))))
  }
  plot <- plot_scores(scores[c(keys[1], score)], groups, data)
  names <- levels(plot$data$group)
  compared <- html_figure(
    plot,
    sprintf("The %s of each sample, by group.", score),
    width = max(5, 1 + length(names) * max(0.7, label_room(names)))
  )
  table <- scores
  if (!any(vapply(keys, identical, TRUE, groups))) {
    table <- list2DF(append(scores, list(group = as.character(sample_groups(scores, groups, data))), length(keys)))
  }
  list(
    tags = list(html_figures(compared, ranked, more_figures), html_table(table)),
    methods = comparison_methods(plot)
  )
}

ranked_figure <- function(labels, values, name) {
  is_named <- length(labels) <= 50
  order <- order(values, na.last = FALSE)
  plot <- ggplot2::ggplot(data.frame(value = values[order]), ggplot2::aes(.data$value, seq_along(.data$value))) +
    ggplot2::geom_point(colour = group_colours(1), na.rm = TRUE) +
    ggplot2::expand_limits(x = 0, y = c(0.7, length(values) + 0.3)) +
    ggplot2::labs(x = name, y = if (!is_named) "Rank") +
    plot_theme()
  caption <- "The rows of the table, in order of score."
  if (!is_named) {
    return(html_figure(plot, caption))
  }
  named <- plot + ggplot2::scale_y_continuous(breaks = seq_along(order), labels = labels[order], expand = c(0, 0.3))
  html_figure(named, caption, max(5, label_room(labels) + 3), 1.2 + 0.16 * length(labels))
}

is_abnormality_table <- function(x) {
  is.data.frame(x) && all(c("abnormality", "outlying", "n.cells") %in% names(x)[-1]) && nrow(x) > 0
}
