# Writes the methods paragraph for cytometry models and scores. Each sentence states only what the result records.

classifier_methods <- function(model) {
  roles <- table(model$split)
  samples <- length(model$held_out_samples)
  folds <- nrow(model$metrics$by_fold)
  held_out <- if (!is.null(folds)) {
    sprintf("In %d-fold cross-validation over %s", folds, if (samples > 0) "whole samples" else "cells")
  } else if (samples > 0) {
    sprintf("On %s of %s", count_of(roles[["test"]], "cell"), count_of(samples, "held-out sample"))
  } else {
    paste("On", count_of(roles[["test"]], "held-out cell"))
  }
  c(
    sprintf(
      "We trained a neural network to assign cells to %d classes with %s, following scQUEST (Martinelli et al., 2022).",
      length(model$classes),
      software(model$version)
    ),
    marker_methods(model$preprocessing, "the labelled cells that were not held out"),
    network_methods(model),
    sprintf(
      "It was fitted to %s%s.",
      count_of(roles[["training"]], "labelled cell"),
      if (roles[["validation"]] > 0) paste(", and validated on another", with_commas(roles[["validation"]])) else ""
    ),
    if (is.null(model$metrics)) {
      "No cells were held out to measure its accuracy."
    } else {
      sprintf("%s, %s.", held_out, describe_metrics(model$metrics))
    },
    if (!is.null(model$densities)) {
      "To recognise cells of no known class, a multivariate t distribution was fitted to each class."
    }
  )
}

describe_metrics <- function(metrics) {
  figures <- c(accuracy = metrics$accuracy, "macro F1" = metrics$macro_f1, "mean AUC" = metrics$auc)
  in_words(sprintf("%s was %.3f", names(figures), figures)[!is.na(figures)])
}

autoencoder_methods <- function(model) {
  networks <- length(model$networks)
  samples <- length(model$left_out)
  left_out <- if (samples > 1) "samples" else "cells"
  c(
    sprintf(
      "We trained %s on %s%s with %s, following scQUEST (Martinelli et al., 2022).",
      count_of(networks, "autoencoder"),
      count_of(model$n_reference, "reference cell"),
      if (samples > 0) paste(" of", count_of(samples, "sample")) else "",
      software(model$version)
    ),
    marker_methods(model$preprocessing, "the reference cells"),
    network_methods(model),
    if (networks > 1) {
      sprintf("Each network left out a share of the reference %s, so that it could score them unseen.", left_out)
    },
    sprintf(
      "A cell's abnormality was its mean squared reconstruction error%s.",
      if (networks > 1) ", averaged over the networks" else ""
    )
  )
}

# `scaled_on` describes, in words, the cells over which each marker was scaled from 0 to 1.
marker_methods <- function(preprocessing, scaled_on = NULL) {
  is_given <- is.na(preprocessing$cofactor)
  cofactors <- preprocessing$cofactor[!is_given]
  transformed <- if (is.null(cofactors)) {
    "used without an asinh transformation"
  } else if (length(unique(cofactors)) == 1) {
    sprintf("transformed by asinh(x / %g)", cofactors[1])
  } else {
    sprintf("transformed by asinh(x / c), with a cofactor c for each marker from %s", span(cofactors))
  }
  if (any(is_given)) {
    transformed <- sprintf("%s (but not %s)", transformed, toString(preprocessing$markers[is_given]))
  }
  sentence <- sprintf(
    "Intensities of %s%s were %s%s.",
    count_of(length(preprocessing$markers), "marker"),
    if (length(preprocessing$markers) <= 60) sprintf(" (%s)", toString(preprocessing$markers)) else "",
    transformed,
    if (is.null(scaled_on)) "" else paste(", and scaled from 0 to 1 over", scaled_on)
  )
  c(unname(preprocessing$steps), sentence)
}

network_methods <- function(model) {
  settings <- model$settings
  history <- model$history
  loss <- c(cross_entropy = "cross-entropy", squared = "squared error", absolute = "absolute error")[[settings$loss]]
  options <- c(
    "learning rate" = if (!isTRUE(settings$annealed)) settings$learning_rate,
    "a learning rate that rose and then fell linearly, with a peak of" = if (isTRUE(settings$annealed)) {
      settings$learning_rate
    },
    "batch size" = settings$batch_size,
    dropout = settings$dropout,
    "L2 weight decay" = settings$weight_decay
  )
  c(
    paste(if (length(model$networks) > 1) "Each network" else "The network", architecture_methods(model)),
    sprintf(
      "Training minimised %s%s with Adam (%s) for %s, and kept the %s.",
      if (isTRUE(settings$weighted)) "class-weighted " else "",
      loss,
      toString(sprintf("%s %g", names(options), options)[options > 0]),
      count_of(tabulate(history$network), "epoch", TRUE),
      if (all(is.na(history$validation))) "last weights" else "weights with the lowest validation loss"
    )
  )
}

architecture_methods <- function(model) {
  architecture <- model$architecture
  if (!is.null(architecture$module)) {
    return(sprintf("was a custom TorchScript module with %s.", count_of(architecture$weights, "weight")))
  }
  hidden <- utils::head(architecture$widths[-1], -1)
  activations <- sub("relu", "ReLU", architecture$activations)
  layers <- in_words(sprintf("%s (%s)", count_of(hidden, "unit"), activations[seq_along(hidden)]))
  sprintf(
    "had %s, and a %s output.",
    switch(
      min(length(hidden), 2) + 1,
      "no hidden layer",
      paste("a hidden layer of", layers),
      paste("hidden layers of", layers)
    ),
    if (model$settings$loss == "cross_entropy") "softmax" else activations[length(activations)]
  )
}

abnormality_methods <- function(scores, keys, has_shift) {
  c(
    sprintf(
      "We scored %s against a healthy reference with %s, and summarised them by %s (n = %d).",
      count_of(sum(scores$n.cells), "cell"),
      software(attr(scores, "version")),
      in_words(in_quotes(keys)),
      nrow(scores)
    ),
    if (has_shift) {
      paste(
        "The shift was the Hellinger distance from the reference samples' mean shares of k-means regions, corrected",
        "for the number of cells. The outlying share was the fraction of cells whose novelty, under a multivariate t",
        "distribution for each region, was above the 99.9th percentile of held-out reference cells."
      )
    } else {
      "The outlying share was the fraction of cells above the 99th percentile of the reference cells' scores."
    },
    if (has_shift && !all(is.na(scores$p.val))) {
      paste(
        "The cells above the 99.9th and the 99.99th percentiles were tested by negative binomial prediction tests,",
        "combined by Simes's rule. Each p-value combined that with a t prediction test of the shift by Bonferroni's",
        "rule, and was not adjusted for the number of samples."
      )
    },
    "Abnormality was the median of the cells' autoencoder reconstruction errors (Martinelli et al., 2022)."
  )
}

individuality_methods <- function(x) {
  is_searched <- !is.null(x$preprocessing)
  # individuality() records its method as parts joined by commas: which neighbours were used, the metric (if it
  # searched for them), and how the cells were aggregated.
  method <- strsplit(x$method, ", ", fixed = TRUE)[[1]]
  metric <- sub("euclidean", "Euclidean", method[2])
  neighbours <- if (!is_searched) {
    "its neighbours in a supplied graph"
  } else if (startsWith(method[1], "within")) {
    sprintf("the other cells within a %s distance of %s", metric, sub("within ", "", method[1]))
  } else {
    sprintf("its %s neighbours by %s distance", method[1], metric)
  }
  is_prior <- function(weights) isTRUE(all.equal(unname(x$chance), unname(weights / sum(weights))))
  prior <- if (is_prior(rep(1, length(x$chance)))) {
    "a uniform prior"
  } else if (is_prior(x$n.cells)) {
    "a prior proportional to the samples' numbers of cells"
  } else {
    "a supplied prior"
  }
  c(
    sprintf(
      "We measured the individuality of %s with %s, following scQUEST (Martinelli et al., 2022), on %s per sample%s.",
      count_of(length(x$scores), "sample"),
      software(x$version),
      count_of(x$n.cells, "cell", TRUE),
      if (is_searched && isTRUE(x$cells_per_sample < Inf)) ", drawn at random where a sample had more" else ""
    ),
    if (is_searched) marker_methods(x$preprocessing),
    sprintf("Each cell's posterior probability for each sample came from %s, under %s.", neighbours, prior),
    sprintf(
      "A sample's individuality was the %s of its cells' posteriors for that sample.",
      sub(" .*", "", method[length(method)])
    )
  )
}
