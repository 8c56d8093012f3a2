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
      "Held out" = describe_held_out(x),
      Unknown = describe_novelty_limit(x)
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

# Describes the markers. If their cofactors differ, each is listed, because a range is not enough to repeat an
# analysis.
marker_fields <- function(preprocessing) {
  cofactors <- preprocessing$cofactor
  c(
    describe_fitted(preprocessing),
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
      Outlying = describe_outlying(x)
    ),
    body = html_figures(loss_figure(x)),
    notes = x$notices,
    methods = autoencoder_methods(x)
  )
}

abnormality_section <- function(scores, groups, data, donors) {
  keys <- key_columns(scores)
  has_shift <- all(c("shift", "p.val", "detectable") %in% names(scores))
  tests <- if (has_shift) {
    height <- if (nrow(scores) <= 60) 1.8 + 0.16 * nrow(scores) else 5
    caption <- "Each row of the table against the reference samples."
    width <- 5 + label_room(row_labels(scores))
    html_figures(html_figure(plot.cellshift_abnormality_scores(scores), caption, width, height))
  }
  shown <- score_parts(
    structure(scores, class = "data.frame"),
    if (has_shift) "shift" else "abnormality",
    keys,
    groups,
    data,
    donors
  )
  list(
    topic = "Cytometry cohort",
    papers = "martinelli2022",
    heeds = "groups",
    heading = "Abnormality",
    design = c("Scored by" = quoted(keys), Cells = with_commas(sum(scores$n.cells))),
    body = list(tests, shown$tags, html_aside(abnormality_legend(has_shift))),
    notes = attr(scores, "notices"),
    methods = c(abnormality_methods(scores, keys, has_shift), shown$methods)
  )
}

abnormality_legend <- function(has_shift) {
  if (!has_shift) {
    return(paste(
      "Abnormality is the median score of the cells, and outlying is the share above the reference's 99th",
      "percentile. Drivers are the markers with most of the error, higher (+) or lower (-) than reconstructed."
    ))
  }
  paste(
    "The shift runs from 0, when the cells are distributed as in the reference, to 1. The p-value is the chance",
    "that a new healthy donor would look as abnormal. Outlying is the share of cells above the reference's 99.9th",
    "percentile of novelty, and detectable is the least share of foreign cells that would be found nine times in",
    "ten. Abnormality is the median reconstruction error. Drivers are differences from the healthy mean, and",
    "each population has its share here and in healthy samples."
  )
}

#' @export
report_section.cellshift_marker_states <- function(x, options) {
  x <- upgraded(x)
  thresholds <- describe_thresholds(x)
  thresholds <- if (length(thresholds) > 0) toString(paste(names(thresholds), thresholds))
  panels <- nlevels(droplevels(x$cluster))
  columns <- min(panels, state_columns(x))
  figure <- function(value, caption) {
    rows <- ceiling(panels / columns) * (0.5 + min(0.11 * length(unique(x[[1]])), 4))
    html_figure(plot(x, value), caption, 2.5 + columns * max(1.5, 0.11 * nlevels(x$marker)), 1.2 + rows)
  }
  list(
    topic = "Cytometry cohort",
    heading = "Marker states",
    design = c(
      marker_fields(attr(x, "preprocessing")),
      "Positive above" = thresholds
    ),
    body = html_figures(
      figure("median", "The median of each marker."),
      if (!all(is.na(x$percent.positive))) figure("percent.positive", "The percentage of positive cells.")
    ),
    notes = attr(x, "notices"),
    methods = c(
      marker_methods(attr(x, "preprocessing")),
      sprintf(
        "With %s, we took the median of each marker and the percentage of cells above its threshold, in %s of %s.",
        software(attr(x, "version")),
        count_of(panels, "population"),
        count_of(length(unique(x[[1]])), "sample")
      ),
      sprintf("The thresholds were %s.", thresholds)
    )
  )
}

#' @export
report_section.cellshift_individuality <- function(x, options) {
  # The heatmap has an entry for each pair of samples.
  heatmap <- if (length(x$scores) <= 1000) {
    side <- label_room(names(x$scores)) + min(3.2 + 0.04 * length(x$scores), 7)
    html_figure(plot_similarity(x), "Where each sample's cells have their neighbours.", side + 1, side)
  }
  shown <- score_parts(
    as.data.frame(x),
    "individuality",
    x$sample_column,
    options$groups,
    options$data,
    options$donors,
    heatmap
  )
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

# Returns the HTML of a score's plots and table as `tags`. If groups were compared, `methods` describes the test.
score_parts <- function(scores, score, keys, groups, data, donors, more_figures = NULL) {
  ranked <- ranked_figure(do.call(paste, c(unname(as.list(scores[keys])), sep = ": ")), scores[[score]], score)
  if (is.null(groups)) {
    return(list(tags = list(html_figures(ranked, more_figures), html_table(scores))))
  }
  test <- test_groups(as.data.frame(scores)[c(keys[1], score)], groups, data, score, NULL, donors)
  table <- scores
  if (!any(vapply(keys, identical, TRUE, groups))) {
    table <- list2DF(append(scores, list(group = as.character(sample_groups(scores, groups, data))), length(keys)))
  }
  list(
    tags = list(html_figures(score_figure(test), ranked, more_figures), html_table(table)),
    methods = c(score_methods(test), design_methods(attr(test, "analysis"), test$contrast))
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
