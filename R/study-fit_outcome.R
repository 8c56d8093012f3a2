#' Do the cells predict a patient's outcome?
#'
#' Predicts a class, a score or survival from the numbers of the cell types and from each type's genes or markers,
#' and says how well that works on donors that the model never saw.
#'
#' @details
#' The model is linear: a few strong features, plus a ridge regression of what they leave. It is validated in five
#' folds, drawn 3 to 20 times. A replicate's samples are always in one fold, and every step that sees the outcome is
#' made afresh in each. The p-value comes from repeating all of that with outcomes shuffled between the replicates.
#'
#' Further terms of the design are covariates. They are no part of the model that [predict()] uses. The result also
#' says how well they predict alone, how well they do with the cells, and whether the cells add to them. Batches
#' among the random effects count as covariates. There is a warning if one of them follows the outcome, or if a
#' column called `batch`, `site`, `cohort` or `lane` does.
#'
#' @param x Cells in anything that [as_cell_set()] takes, or a [pseudobulk()]. Without `clusters`, it may be a data
#'   frame with a row for each sample, whose numeric columns outside the design are the features. Or it may be a matrix
#'   of features × samples, in which whole numbers are counts of types, unless `normalize = "none"`.
#' @param meta.data A data frame with a row for each cell, or for each sample of a matrix.
#' @param fixed.effects The outcome and then any covariates, as column names or a formula. The outcome has two
#'   classes, or is a number.
#' @param random.effects The donors, and any samples or batches, as in [abundance_effects()].
#' @param event For survival, the column that is 1 or `TRUE` for an event, and 0 for a censored time. The outcome is
#'   then the time.
#' @param from What to predict from: the `"composition"`, each type's `"expression"`, or both.
#' @param features The names of the genes, markers or columns to use. The default is all, up to the 1,000 that vary
#'   most in each type. Features that were chosen by this outcome make the validation worthless.
#' @param shuffles How many times the outcome is shuffled.
#' @inheritParams gene_effects
#' @return A `cellshift_outcome`, which is a list that [save_model()] can keep. `tidy()` gives its `performance`.
#'
#' * `performance` has the AUC or concordance as `estimate`, with `low`, `high` and `p.val`. One shuffle in 20 reaches
#'   `chance`. With covariates, the row `"added by cells"` has the gain, and tests whether the cells predict what the
#'   covariates leave.
#' * `predictions` has each sample's `outcome`, a number for its `replicate`, and its `estimate` from the models that
#'   did not see that. A higher one means the second class, a higher score or an earlier event.
#' * `features` has each one's `weight` per standard deviation, and its `share` of the prediction's variance.
#'   `stability` is the share of folds in which it was among the ten largest weights, with the same sign.
#' * `types` has each type's `share` through its abundance and its expression, and the `low` and `high` of the central
#'   80% of folds.
#' * `folds` has each sample's fold in each repeat, and `shuffled` the performance under each shuffle.
#' @seealso [predict.cellshift_outcome()], [plot.cellshift_outcome()]
#' @examples
#' set.seed(1)
#' patients <- data.frame(response = rep(c("no", "yes"), 15))
#' counts <- matrix(rnbinom(150, mu = 300, size = 8), 5, dimnames = list(LETTERS[1:5], NULL))
#' counts["B", patients$response == "yes"] <- 2 * counts["B", patients$response == "yes"]
#' model <- fit_outcome(counts, patients, "response", shuffles = 199)
#' model
#' head(predict(model, counts))
#' @export
fit_outcome <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  event = NULL,
  from = c("composition", "expression"),
  features = NULL,
  shuffles = 999,
  normalize = "auto",
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  slope = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- new_request(read_request(), features = NULL)
  check_count(shuffles, least = 19)
  from <- check_each_choice(from, c("composition", "expression"), "from")
  if (!is.null(event) && !rlang::is_string(event)) {
    fail("{.arg event} must name one column, not {describe(event)}.")
  }
  with_notices({
    is_table <- is_sample_table(x, asked)
    if (!is_table && !is_pseudobulk(x) && !names_samples(asked)) {
      refuse_ignored_samples(names(asked$meta.data), FALSE, asked)
    }
    measured <- measure_samples(x, asked, c(effect_columns(asked), event), "composition" %in% from, threads)
    study <- outcome_study(measured, asked, event)
    learned <- learned_features(measured$blocks, study$rows, features, from)
    study$features <- filled(feature_matrix(learned, measured$blocks, study$rows))
    study$sizes <- lapply(learned, function(block) length(block$feature))
    found <- validate_outcome(with_draws(study, shuffles), threads)
    new_outcome(found, study, learned, measured)
  })
}

# Returns the `design`, and the `rows` of the measured samples that it keeps. For each of those it has the `sample` of
# the design, the `replicate`, the `outcome` as given, its `value` as a number, and any `event`.
outcome_study <- function(measured, asked, event) {
  meta <- measured$meta
  name <- new_name("sample", names(meta))
  meta[[name]] <- measured$names
  design <- new_design(meta, with_samples_named(asked, name, meta[!names(meta) %in% event]), noun = "sample")
  events <- if (!is.null(event)) read_column(meta, event, "event")
  rows <- which(!is.na(design$sample))
  rows <- if (is.null(event)) rows else intersect(rows, complete_rows(meta[event], "sample"))
  sample <- design$sample[rows]
  outcome <- design$variables[[design$tested[1]]]
  if (length(design$conditions) > 1 || is.matrix(outcome) || nlevels(outcome) > 2) {
    fail(
      "The outcome {.val {tested_label(design)}} must be one column of two classes or of numbers, in no interaction.",
      i = if (nlevels(outcome) > 2) {
        "Keep two of its {nlevels(outcome)} classes, or set {.arg slope} if they are ordered."
      }
    )
  }
  outcome <- outcome[sample]
  value <- as.double(outcome) - is.factor(outcome)
  if (!is.null(event)) {
    events <- patient_table(value, list(time = outcome, event = events[rows]), NULL)$event + 0
    # At one time, an event comes before a censoring.
    value <- -rank(value, ties.method = "min") + events / 2
  }
  # Groups that each have an outcome of their own are kept whole, as replicates are.
  groups <- c(design$random[design$same_as_condition], stats::setNames(list(design$replicate), design$replicate_term))
  replicate <- combine_codes(list(groups[[1]][sample]))
  classes <- if (length(unique(value)) <= 2) list(value == max(value), value < max(value))
  classes <- if (is.null(event)) classes else list(events > 0)
  if (max(replicate) < 6 || any(vapply(classes, function(own) length(unique(replicate[own])) < 3, TRUE))) {
    fail(
      "Validation needs 6 replicates, and 3 in each class or with an event.",
      x = "The replicates are the {max(replicate)} levels of {.val {names(groups)[1]}}, which fall short of that."
    )
  }
  list(
    design = design,
    rows = rows,
    sample = sample,
    replicate = replicate,
    replicate_term = names(groups)[1],
    outcome = outcome,
    value = value,
    event = events,
    batches = outcome_batches(design, meta[rows, , drop = FALSE], sample, names(groups)[1])
  )
}

# The codes of the random terms that are batches, and of the other columns that are called so.
outcome_batches <- function(design, meta, sample, replicate_term) {
  named <- meta[is_block_name(names(meta)) & !names(meta) %in% c(replicate_term, unlist(design$sources[design$tested]))]
  batches <- c(lapply(design$blocks, `[`, sample), lapply(named, function(own) combine_codes(list(own))))
  Filter(function(codes) length(unique(codes)) > 1, batches[!duplicated(names(batches))])
}

# The tables of what carries the prediction: its `features`, and any `types`. `weights` has a column for each fold, and
# a last one for all the samples.
outcome_shares <- function(weights, values, learned) {
  of_block <- function(block) {
    own <- list(cluster = block$cluster, feature = block$feature, through = "expression")
    if (isTRUE(block$is_composition)) {
      list(cluster = block$feature, feature = "abundance", through = "abundance")
    } else {
      own
    }
  }
  labels <- stack_columns(lapply(learned, of_block))
  whole <- ncol(weights)
  scores <- values %*% weights
  shares <- weights * stats::cov(values, scores) / rep(apply(scores, 2, stats::var), each = nrow(weights))
  is_leading <- apply(-abs(weights), 2, rank, ties.method = "max") <= 10 & weights * weights[, whole] > 0
  features <- data.frame(labels[1:2], weight = weights[, whole], share = shares[, whole])
  features$stability <- rowMeans(is_leading[, -whole, drop = FALSE])
  type <- combine_codes(labels[-2])
  by_type <- unname(rowsum(shares, type))
  limits <- apply(by_type[, -whole, drop = FALSE], 1, stats::quantile, c(0.1, 0.9), na.rm = TRUE, names = FALSE)
  types <- data.frame(labels[first_of_each(type), -2], share = by_type[, whole], low = limits[1, ], high = limits[2, ])
  by_share <- function(table) `rownames<-`(table[order(-table$share), ], NULL)
  list(features = by_share(features), types = if (!anyNA(types$cluster)) by_share(types))
}

new_outcome <- function(found, study, learned, measured) {
  design <- study$design
  is_class <- is.null(study$event) && length(unique(study$value)) == 2
  analysis <- list(
    outcome = tested_label(design),
    classes = levels(study$outcome),
    measure = if (is_class) "AUC" else "concordance",
    events = if (!is.null(study$event)) sum(study$event),
    covariates = found$covariates,
    replicate_term = study$replicate_term,
    replicates = max(study$replicate),
    kind = measured$kind,
    cofactor = measured$cofactor,
    normalize = design$asked$normalize,
    clusters = if (is.character(design$asked$clusters) && length(design$asked$clusters) < 10) design$asked$clusters,
    samples = design$random_terms[[design$sample_term]],
    version = own_version()
  )
  given <- Filter(length, study[c("replicate", "outcome", "event")])
  predictions <- list2DF(c(list(sample = measured$names[study$rows]), given, list(estimate = found$held_out)))
  model <- list(blocks = learned, weights = found$weights[, ncol(found$weights)], intercept = found$intercept)
  shares <- outcome_shares(found$weights, study$features, learned)
  fields <- c(found["performance"], list(predictions = predictions), shares, found[c("folds", "shuffled")])
  structure(c(fields, list(model = model, analysis = analysis)), class = "cellshift_outcome")
}

#' Predict the outcomes of a new cohort
#'
#' Types and features are matched by name, and one that the new cohort lacks counts as average. There is a warning
#' if the new cohort as a whole lies far from the one that the model learned from.
#'
#' @param object A result of [fit_outcome()].
#' @param newdata The new cohort, in the form that the model learned from. Cells and a [pseudobulk()] can stand for
#'   each other.
#' @param meta.data For a matrix of cells, a data frame with a row for each.
#' @param samples,clusters For cells, the columns of samples and of types. The defaults are those of the model.
#' @param rescale Whether to centre and scale each feature by the new cohort's own mean and spread. That removes a
#'   batch effect, but supposes a like mix of patients, and needs 10 samples or more.
#' @param ... Not used.
#' @inheritParams gene_effects
#' @return A data frame with each `sample` and its `estimate`. For a score, that is on its scale. For classes it is
#'   near 0 for the first and near 1 for the second, but is no probability. For survival, higher means earlier.
#' @examples
#' patients <- data.frame(age = runif(40, 20, 80), noise = rnorm(40))
#' patients$marker <- patients$age + rnorm(40, sd = 10)
#' model <- fit_outcome(patients[1:30, ], ~age, shuffles = 99)
#' predict(model, patients[31:40, ])
#' @export
predict.cellshift_outcome <- function(
  object,
  newdata,
  meta.data = NULL,
  samples = NULL,
  clusters = NULL,
  rescale = FALSE,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  ...
) {
  rlang::check_dots_empty()
  analysis <- object$analysis
  asked <- new_request(meta.data = meta.data, clusters = clusters, assay = assay, layer = layer)
  if (!is_pseudobulk(newdata)) {
    asked["clusters"] <- list(clusters %||% analysis$clusters)
    asked[c("normalize", "cofactor")] <- list(analysis$normalize, analysis$cofactor %||% "auto")
    asked$normalize <- if (analysis$kind == "a table of values") "none" else asked$normalize
    asked$fixed.effects <- analysis$outcome
  }
  counts_types <- isTRUE(object$model$blocks[[1]]$is_composition)
  measured <- measure_samples(newdata, asked, samples %||% analysis$samples, counts_types, threads)
  if (measured$kind != analysis$kind) {
    fail("The model learned from {analysis$kind}, but {.arg newdata} was read as {measured$kind}.")
  }
  rows <- seq_along(measured$names)
  if (check_flag(rescale) && length(rows) < 10) {
    fail("{.arg rescale} needs 10 samples or more, and {.arg newdata} has {length(rows)}.")
  }
  values <- feature_matrix(object$model$blocks, measured$blocks, rows)
  check_new_cohort(values, object, rescale)
  values <- if (rescale) feature_matrix(object$model$blocks, measured$blocks, rows, TRUE) else values
  estimate <- object$model$intercept + drop(filled(values) %*% object$model$weights)
  data.frame(sample = measured$names, estimate = replace(estimate, rowSums(!is.na(values)) == 0, NA))
}

check_new_cohort <- function(values, object, rescale) {
  is_lacking <- colSums(!is.na(values)) == 0
  lost <- sum(object$model$weights[is_lacking]^2) / sum(object$model$weights^2)
  if (any(is_lacking)) {
    names <- unique(unlist(lapply(object$model$blocks, `[[`, "feature"))[is_lacking])
    report <- if (lost > 0.5) fail else tell
    report(c(
      "The new cohort lacks {sum(is_lacking)} of the model's features, which hold {percent(lost)} of its weight.",
      i = sprintf("They include {.val {names[1:%d]}}. Types and features are matched by name.", min(length(names), 3))
    ))
  }
  shift <- sqrt(mean(colMeans(values[, !is_lacking, drop = FALSE], na.rm = TRUE)^2))
  # Two samples of one population differ too, and more so if they are small.
  if (!rescale && shift^2 > 0.15 + 3 * (1 / nrow(values) + 1 / object$analysis$replicates)) {
    problem <- "The new cohort lies far from the training one, typically by {signif(shift, 2)} standard deviations."
    remedy <- "If it was measured apart, and has a like mix of patients, set {.code rescale = TRUE}."
    caution(problem, i = "The validated performance need not hold there.", i = remedy, class = "cellshift_far_cohort")
  }
}

outcome_fields <- function(x) {
  analysis <- x$analysis
  sizes <- count_of(c(analysis$replicates, nrow(x$predictions)), c("level", "sample"))
  c(
    Outcome = paste0(
      quoted(analysis$outcome),
      if (!is.null(analysis$classes)) sprintf(": %s vs %s", analysis$classes[2], analysis$classes[1]),
      if (!is.null(analysis$events)) sprintf(": survival, with %s", count_of(analysis$events, "event"))
    ),
    Covariates = if (length(analysis$covariates) > 0) quoted(analysis$covariates),
    Replicates = sprintf("%s (%s), with %s", quoted(analysis$replicate_term), sizes[1], sizes[2]),
    Features = sprintf("%s, from %s", with_commas(nrow(x$features)), analysis$kind),
    Validation = sprintf("5 folds of replicates, %d times; %s", ncol(x$folds), count_of(length(x$shuffled), "shuffle"))
  )
}

describe_performance <- function(x) {
  own <- x$performance
  added <- own$p.val[own$model == "added by cells"]
  figures <- sprintf("%.2f (95%% CI %.2f to %.2f, p = %.2g)", own$estimate, own$low, own$high, own$p.val)[1]
  verdict <- if (own$p.val[1] < 0.05) "is better than chance" else "can be chance"
  c(
    sprintf("The %s on replicates that the model never saw is %s, which %s.", x$analysis$measure, figures, verdict),
    sprintf("With these %d replicates, one shuffled outcome in 20 reaches %.2f.", x$analysis$replicates, own$chance[1]),
    sprintf("The cells %s to the covariates (p = %.2g).", ifelse(added < 0.05, "add", "are not shown to add"), added)
  )
}

#' @export
print.cellshift_outcome <- function(x, n = 5, ...) {
  show <- function(table) {
    print(format_effects(table, TRUE, names(which(colSums(!is.na(table)) > 0))), row.names = FALSE)
  }
  cat("Prediction of an outcome\n")
  print_fields(outcome_fields(x))
  writeLines(c("", strwrap(c(describe_performance(x), x$notices[names(x$notices) == "warning"]), 100), ""))
  if (nrow(x$performance) > 1) {
    show(x$performance)
    cat("\n")
  }
  if (x$performance$p.val[1] < 0.05) {
    show(utils::head(x$features, n))
  } else {
    cat("Its features are not shown, since a model that may be chance has them too.\n")
  }
  invisible(x)
}
