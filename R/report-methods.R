# Fills in the sentences of inst/report/methods.tsv, which state only what a result records.

report_table <- function(name) {
  rlang::env_cache(report_cache, name, utils::read.delim(report_file(name), quote = "", encoding = "UTF-8"))
}

report_cache <- new.env()

# Returns a passage on each of the `topics`, with the values in `...`, or else the `fields` of a result, in place of the
# names in braces. A sentence is left out if one of its values is empty, or if its column `when` names a value that is
# not TRUE. With "!" before that name, it is left out if the value is TRUE.
say <- function(topics, ..., fields = NULL) {
  values <- c(list(...), fields)
  rows <- report_table("methods.tsv")
  holds <- vapply(sub("!", "", rows$when), function(name) name == "" || isTRUE(values[[name]]), TRUE)
  value <- function(name, envir) setdiff(values[[name]], "")
  rows <- rows[holds != startsWith(rows$when, "!"), ]
  sentences <- function(topic) unlist(lapply(rows$sentence[rows$topic == topic], glue, .transformer = value))
  setdiff(vapply(topics, function(topic) paste(sentences(topic), collapse = " "), ""), "")
}

design_methods <- function(analysis, contrasts) {
  count <- if (is_overall_test(analysis)) 1 else length(unique(contrasts))
  values <- if (is.null(analysis$cleaning)) analysis$normalize else "sums"
  said <- say(
    c("design", "exclusions", "filter", values),
    controls = !is.null(analysis$aligned$controls),
    excluded = describe_dropped(analysis),
    contrasts = if (count > 6) paste(count, "contrasts") else contrasts_in_words(analysis, contrasts),
    adjusted = in_words(in_quotes(analysis$covariates)),
    overall = is_overall_test(analysis),
    has_terms = length(analysis$random) > 0,
    mixed = is.null(analysis$replicates),
    terms = in_words(glue("`{names(analysis$random)}` ({analysis$random} levels)")),
    paired = in_words(in_quotes(analysis$paired_by)),
    filtered = analysis$min_cells > 2,
    asinh = sub(" [(].*", "", analysis$transformation),
    fields = analysis
  )
  c(unname(analysis$steps), said)
}

distance_methods <- function(x) {
  analysis <- x$analysis
  count <- if (length(x$vals) > 0) nrow(x$vals[[1]]$beta.hat) else length(x$gene.names)
  components <- lengths(lapply(x$vals, `[[`, "beta"))
  tests <- sum(!is.na(x$results$p.val))
  say(
    c("distances", analysis$method, "tests", if (tests > 1) "adjustment"),
    features = count_of(count, if (is.null(analysis$transformation)) "gene" else "marker"),
    selected = !is.null(analysis$asked$features),
    unrecorded = is.null(analysis$weighted),
    counts = !is.null(analysis$cleaning),
    reduced = any(grepl("dropped: ", x$results$note, fixed = TRUE)),
    unit = if (length(analysis$random) > 0) analysis$unit_words %||% "each replicate" else "random batches of cells",
    has_terms = length(analysis$random) > 0,
    has_tests = tests > 0,
    usual_test = tests > 0 && is.null(analysis$test_words),
    components = if (length(components) > 0) count_of(components, "principal component", TRUE),
    distances = count_of(nrow(x$results), "distance"),
    tests = with_commas(tests),
    several = tests > 1,
    fields = analysis
  )
}

score_methods <- function(x) {
  analysis <- attr(x, "analysis")
  is_line <- length(analysis$arms) > 2 && any(startsWith(x$contrast, "per unit of "))
  say(
    c("scores", if (nrow(x) > 1) "adjustment"),
    line = is_line,
    groups = if (length(analysis$arms) <= 8) sized_groups(analysis$arms) else "the conditions",
    welch = !is_line && length(analysis$paired_by) == 0,
    p = if (nrow(x) == 1 && !is.na(x$p.val)) sprintf("%.2g", x$p.val),
    fields = analysis
  )
}

# `scaled_on` describes, in words, the cells over which each marker was scaled from 0 to 1.
marker_methods <- function(preprocessing, scaled_on = NULL) {
  markers <- preprocessing$markers
  cofactors <- unique(stats::na.omit(preprocessing$cofactor))
  said <- say(
    c("markers", "scaling"),
    markers = paste0(count_of(length(markers), "marker"), if (length(markers) <= 60) glue(" ({toString(markers)})")),
    one_cofactor = length(cofactors) == 1,
    many_cofactors = length(cofactors) > 1,
    cofactors = if (length(cofactors) > 0) span(cofactors),
    given = toString(markers[is.na(preprocessing$cofactor)]),
    scaled_on = scaled_on
  )
  c(unname(preprocessing$steps), said)
}

classifier_methods <- function(model) {
  cells <- table(model$split)
  said <- say(
    "classifier",
    classes = length(model$classes),
    training = with_commas(cells[["training"]]),
    validation = if (cells[["validation"]] > 0) with_commas(cells[["validation"]]),
    unrecorded = is.null(model$settings$weighted),
    novelty = !is.null(model$densities)
  )
  c(said, network_methods(model, "the labelled cells that were not held out"), describe_accuracy(model))
}

describe_accuracy <- function(model) {
  metrics <- model$metrics
  samples <- length(model$held_out_samples)
  held_out <- if (is.null(metrics$by_fold)) {
    cells <- count_of(table(model$split)[["test"]], "held-out cell")
    paste0("On ", cells, if (samples > 0) paste(" of", count_of(samples, "whole sample")))
  } else {
    paste0("In ", nrow(metrics$by_fold), "-fold cross-validation over ", if (samples > 0) "whole samples" else "cells")
  }
  figures <- c(accuracy = metrics$accuracy, "macro F1" = metrics$macro_f1, "mean AUC" = metrics$auc)
  figures <- in_words(sprintf("%s was %.3f", names(figures), figures)[!is.na(figures)])
  say("accuracy", measured = !is.null(metrics), held_out = held_out, figures = figures)
}

autoencoder_methods <- function(model) {
  said <- say(
    "autoencoder",
    networks = count_of(length(model$networks), "autoencoder"),
    cells = count_of(model$n_reference, "reference cell"),
    samples = if (length(model$left_out) > 1) length(model$left_out),
    several = length(model$networks) > 1,
    left_out = if (length(model$left_out) > 1) "samples" else "cells"
  )
  c(said, network_methods(model, "the reference cells"))
}

network_methods <- function(model, scaled_on) {
  settings <- model$settings
  hidden <- utils::head(model$architecture$widths[-1], -1)
  activations <- sub("relu", "ReLU", model$architecture$activations)
  units <- in_words(sprintf("%s (%s)", count_of(hidden, "unit"), activations[seq_along(hidden)]))
  options <- unlist(settings[c("learning_rate", "batch_size", "dropout", "weight_decay")])
  said <- say(
    "network",
    subject = if (length(model$networks) > 1) "Each network" else "The network",
    custom = !is.null(model$architecture$module),
    weights = with_commas(model$architecture$weights),
    layers = if (length(hidden) > 0) {
      paste(count_of(length(hidden), "hidden layer"), "of", units)
    } else {
      "no hidden layer"
    },
    output = if (settings$loss == "cross_entropy") "softmax" else utils::tail(activations, 1),
    loss = if (settings$loss == "cross_entropy") "cross-entropy" else paste(settings$loss, "error"),
    options = toString(sprintf("%s %g", chartr("_", " ", names(options)), options)[options > 0]),
    epochs = count_of(tabulate(model$history$network), "epoch", TRUE),
    validated = !all(is.na(model$history$validation)),
    fields = settings
  )
  c(marker_methods(model$preprocessing, scaled_on), said)
}

individuality_methods <- function(x) {
  is_searched <- !is.null(x$preprocessing)
  # individuality() records its method as parts joined by commas: which neighbours were used, the metric (if it
  # searched for them), and how the cells were aggregated.
  method <- strsplit(x$method, ", ", fixed = TRUE)[[1]]
  is_prior <- function(weights) isTRUE(all.equal(unname(x$chance), unname(weights / sum(weights))))
  priors <- c(uniform = is_prior(rep(1, length(x$chance))), proportional = is_prior(x$n.cells), supplied = TRUE)
  said <- say(
    "individuality",
    samples = with_commas(length(x$scores)),
    cells = count_of(x$n.cells, "cell", TRUE),
    drawn = is_searched && isTRUE(x$cells_per_sample < Inf),
    neighbours = if (is_searched) sub("^(\\d.*)", "its \\1 neighbours", sub("^within", "the cells within", method[1])),
    metric = sub("euclidean", "Euclidean", method[2]),
    graph = !is_searched,
    average = sub(" .*", "", method[length(method)]),
    fields = as.list(priors[which.max(priors)])
  )
  c(if (is_searched) marker_methods(x$preprocessing), said)
}
