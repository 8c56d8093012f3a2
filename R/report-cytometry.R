# The report's sections on cytometry: the preparation of events, models, scores, clusters and batches.

#' @export
report_section.cell_set <- function(x, options) {
  steps <- steps_of(x)
  if (length(steps) == 0) {
    return(NextMethod())
  }
  figure <- function(type, caption) {
    # A sample may have no cut or gate that can be drawn.
    drawn <- tryCatch(plot(x, type), cellshift_error = function(cause) NULL)
    if (!is.null(drawn)) html_figure(drawn, caption, c(10, 1 + 2.4 * ceiling(max(nlevels(drawn$data$panel), 1) / 5)))
  }
  found <- summary(x)
  body <- list(
    if (!is.null(found$lost)) list(figure("cleaning", "The cuts in the first sample."), html_tables(found, "lost")),
    if (!is.null(found$gates)) list(figure("gates", "The gates of the first sample."), html_tables(found, "gates")),
    if ("Aligned" %in% names(steps)) figure("alignment", "The markers that moved most.")
  )
  list(kind = "Preparation of the events", findings = steps, body = body, methods = unname(steps))
}

# If the markers' cofactors differ, each is listed, because a range is not enough to repeat an analysis.
marker_fields <- function(preprocessing) {
  each <- sprintf("%s (%g)", preprocessing$markers, preprocessing$cofactor)
  c(describe_fitted(preprocessing), Cofactors = if (length(unique(preprocessing$cofactor)) > 1) toString(each))
}

loss_figure <- function(model) {
  html_figure(plot_loss(model), "The loss in training. A point marks the weights that were kept.")
}

#' @export
report_section.cellshift_classifier <- function(x, options) {
  classes <- length(x$classes)
  side <- max(4.5, label_room(x$classes) + 0.14 * classes + 2.5)
  confusion <- function() html_figure(plot_confusion(x), "Held-out cells, by class.", side + c(0.5, 0))
  has_curves <- classes <= 25 && NROW(x$metrics$roc) > 0
  list(
    kind = "Classifier",
    findings = paste(glue("The classifier assigns cells to {classes} classes."), describe_accuracy(x)),
    # With more classes the plots are too small to read, and the table says the same.
    figure = if (!is.null(x$metrics) && classes <= 60) confusion,
    body = list(
      html_tables(x, "classes"),
      if (has_curves) html_figure(plot_roc(x), "Each class against the rest.", panels_size(classes, 1.5)),
      loss_figure(x)
    ),
    design = c(marker_fields(x$preprocessing), "Held out" = describe_held_out(x), Unknown = describe_novelty_limit(x)),
    methods = classifier_methods(x)
  )
}

#' @export
report_section.cellshift_abnormality <- function(x, options) {
  samples <- if (length(x$left_out) > 0) toString(names(x$left_out))
  design <- c(marker_fields(x$preprocessing), "Reference samples" = samples, Outlying = describe_outlying(x))
  list(kind = "Abnormality model", body = loss_figure(x), design = design, methods = autoencoder_methods(x))
}

# Completes a `section` on a table of `scores` with the test of one `score` between the groups, if any were given.
grouped_section <- function(section, scores, score, options, by = NULL) {
  if (!is.null(options$groups)) {
    test <- report_section(test_groups(as.data.frame(scores), options$groups, options$data, score, by, options$donors))
    section$findings <- c(section$findings, test$findings)
    section$body <- list(section$body, htmltools::h3("Between the groups"), test$body)
    section$methods <- c(section$methods, test$methods)
  }
  c(section, heeds = "groups")
}

# A table of scores, beside a plot of one `score` by rank.
html_scores <- function(scores, name, score, labels) {
  ranks <- list(course = list(name = "Rank", position = rank(scores[[score]], ties.method = "first")))
  html_table(scores, name, own_points(scores[[score]], labels, ranks, score))
}

abnormality_section <- function(x, options) {
  has_shift <- all(c("shift", "p.val", "detectable") %in% names(x))
  score <- c(if (!anyNA(x[["deviation"]] %||% NA)) "deviation", if (has_shift) "shift", "abnormality")[1]
  topics <- c("abnormality", if (has_shift && !all(is.na(x$p.val))) "abnormality_tests")
  counts <- list(cells = count_of(sum(x$n.cells), "cell"), keys = quoted(key_columns(x)), rows = nrow(x))
  labels <- row_labels(x)
  size <- c(7 + label_room(labels), if (nrow(x) <= 60) 1.8 + 0.16 * nrow(x) else 5)
  caption <- "Each row of the table against the reference samples."
  section <- list(
    kind = "Abnormality",
    findings = c(
      if (!all(is.na(x[["p.val"]]))) glue("{sum(x$p.val < 0.05, na.rm = TRUE)} of {nrow(x)} are abnormal at p < 0.05."),
      glue("Against the healthy reference, {labels[which.max(x[[score]])]} has the highest {score}.")
    ),
    figure = if (has_shift) function() html_figure(plot.cellshift_abnormality_scores(x), caption, size),
    body = html_scores(x, "abnormality_scores", score, labels),
    methods = say(topics, shift = has_shift, harmonic = !is.null(x[["deviation"]]), fields = counts)
  )
  grouped_section(section, as.data.frame(x)[c(names(x)[1], score)], score, options)
}

#' @export
report_section.cellshift_individuality <- function(x, options) {
  size <- label_room(names(x$scores)) + min(3.2 + 0.04 * length(x$scores), 7) + c(1, 0)
  heatmap <- function() html_figure(plot_similarity(x), "Where each sample's cells have their neighbours.", size)
  section <- list(
    kind = "Individuality",
    findings = glue("The individuality of {length(x$scores)} samples is {span(signif(x$scores, 2))}."),
    # The heatmap has an entry for each pair of samples.
    figure = if (length(x$scores) <= 1000) heatmap,
    body = html_scores(as.data.frame(x), "individuality", "individuality", names(x$scores)),
    design = c(if (!is.null(x$preprocessing)) marker_fields(x$preprocessing), Neighbours = x$method),
    methods = individuality_methods(x)
  )
  grouped_section(section, x, "individuality", options)
}

proportions_section <- function(x, options) {
  methods <- say("proportions", types = count_of(length(unique(x$cell_type)), "cell type"))
  grouped_section(list(kind = "Abundance", body = html_tables(x), methods = methods), x, NULL, options, "cell_type")
}

#' @export
report_section.cellshift_marker_states <- function(x, options) {
  thresholds <- toString(paste(names(describe_thresholds(x)), describe_thresholds(x)))
  panels <- nlevels(droplevels(x$cluster))
  columns <- min(panels, state_columns(x))
  height <- 1.2 + ceiling(panels / columns) * (0.5 + min(0.11 * length(unique(x[[1]])), 4))
  size <- c(2.5 + columns * max(1.5, 0.11 * nlevels(x$marker)), height)
  said <- say("states", types = count_of(panels, "population"), n = length(unique(x[[1]])), thresholds = thresholds)
  has_shares <- !all(is.na(x$percent.positive))
  list(
    kind = "Marker states",
    figure = function() html_figure(plot(x, "median"), "The median of each marker.", size),
    body = list(html_tables(x), if (has_shares) html_figure(plot(x, "percent.positive"), "Positive cells.", size)),
    design = marker_fields(attr(x, "preprocessing")),
    methods = c(marker_methods(attr(x, "preprocessing")), said)
  )
}

#' @export
report_section.cellshift_clusters <- function(x, options) {
  markers <- colnames(x$medians)
  size <- c(3 + 0.18 * length(markers), 1.5 + label_room(markers) + 0.18 * length(x$n.cells))
  counts <- list(cells = with_commas(sum(x$n.cells)), count = count_of(length(x$n.cells), "cluster"))
  types <- if (!is.null(x$cell_type)) count_of(nlevels(x$cell_type), "cell type")
  said <- say("clusters", recall = percent(x$recall), types = types, fields = c(counts, x[c("k", "resolution")]))
  list(
    kind = "Clusters",
    findings = glue("The {counts$cells} cells formed {counts$count}."),
    figure = function() html_figure(plot_clusters(x), "Each cluster's median of each marker.", size),
    body = html_tables(x),
    design = c(marker_fields(x$preprocessing), partition_fields(x)),
    methods = c(marker_methods(x$preprocessing), said)
  )
}

#' @export
report_section.cellshift_robustness <- function(x, options) {
  figure <- function() html_figure(plot(x), "The agreement between the runs.", c(7, 6))
  said <- c(marker_methods(x$preprocessing), say("robustness", runs = nrow(x$runs)))
  list(kind = "Robustness", is_folded = TRUE, figure = figure, body = html_tables(x), methods = said)
}

#' @export
report_section.cellshift_batches <- function(x, options) {
  list(
    kind = "Batches",
    is_folded = TRUE,
    doubts = glue("The batches differ in {x$table$score[which(x$table$p.val < 0.05)]}."),
    body = html_tables(x),
    design = c("Overlap with groups" = if (is.null(x$overlap)) "not known" else percent(x$overlap)),
    methods = say("batches", given = in_words(x$given))
  )
}
