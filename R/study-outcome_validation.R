# Folds, shuffles, and the performance that they measure. Rust fits the models, in its module `outcome`.

# Adds the `folds` (samples × repeats) and the `shuffles`, whose first column leaves every sample its own outcome. The
# folds ignore the outcome, so that they serve every shuffle and the test is exact. Small studies get more repeats.
with_draws <- function(study, shuffles) {
  # Samples take their draws in an order that comes from their data, so that no name or order matters.
  rank <- order(order(rowSums(study$features^2)))
  replicate <- as.integer(factor(stats::ave(rank, study$replicate, FUN = min)))
  count <- max(replicate)
  study$folds <- replicate(min(max(round(400 / count), 3), 20), sample(rep_len(1:5, count))[replicate])
  sizes <- tabulate(replicate)[replicate]
  study$shuffle <- function(values) {
    is_steady <- !any(vapply(as.data.frame(values), function(own) varies_within(signif(own, 10), replicate), TRUE))
    first <- first_of_each(replicate)
    places <- order(sizes, replicate, rank)
    # Replicates swap outcomes whole. If outcomes vary within them, those with as many samples swap, in any order.
    draw <- function() {
      if (is_steady) {
        return(first[sample.int(count)][replicate])
      }
      replace(rank, places, order(sizes, sample.int(count)[replicate], stats::runif(length(rank))[rank]))
    }
    cbind(seq_along(rank), replicate(shuffles, draw()))
  }
  study
}

# Returns the `performance`, what the cells' model gives for the `held_out` samples and under the `shuffled` outcomes,
# and its `weights` in each fold and last in all samples.
validate_outcome <- function(study, threads) {
  held_out <- unlist(apply(study$folds, 2, split, x = seq_along(study$value), simplify = FALSE), FALSE, FALSE)
  shuffled <- function(values, shuffles) if (!is.null(values)) matrix(values[shuffles], length(values))
  shuffles <- study$shuffle(cbind(study$value, study$event))
  require_room(3, dim(study$features))
  outcomes <- list(outcomes = shuffled(study$value, shuffles), events = shuffled(study$event, shuffles))
  validate <- function(features, sizes, targets = outcomes) {
    given <- c(list(features = features, sizes = sizes, replicate = study$replicate), targets)
    run_rust(wrap__cross_validate, given, c(held_out, list(integer())), threads = threads, task = "Validating")
  }
  folds <- validate(study$features, study$sizes)
  rows <- list(performance_row("cells", concordances(folds)))
  covariates <- outcome_covariates(study)
  if (length(covariates$names) > 0) {
    given <- covariates$values
    alone <- performance_row("covariates", concordances(validate(given, list(ncol(given)))))
    both <- validate(cbind(study$features, given), c(study$sizes, ncol(given)))
    both <- performance_row("cells and covariates", concordances(both))
    # Shuffling the outcome itself would part it from the covariates too. So the test is of what they leave of both.
    left <- function(values) qr.resid(qr(cbind(1, given)), values)
    residual <- left(outcome_target(study))
    added <- list(model = "added by cells", estimate = both$estimate - alone$estimate)
    added[c("low", "high", "p.val", "chance")] <- NA_real_
    features <- left(study$features)
    if (stats::sd(residual) > 1e-8 * stats::sd(study$value) && any(abs(features) > 1e-8)) {
      features[, colMeans(features^2) < 1e-16] <- NA
      targets <- list(outcomes = signif(left(shuffled(residual, study$shuffle(residual))), 10), events = NULL)
      found <- concordances(validate(filled(standardised(features)), study$sizes, targets))
      added$p.val <- mean(found >= found[1])
    }
    rows <- c(rows, list(alone, both, added))
  }
  warn_of_batches(study)
  list(
    performance = stack_columns(rows),
    covariates = covariates$names,
    held_out = as.vector(rowsum(unlist(lapply(folds, `[[`, "scores")), unlist(held_out))) / ncol(study$folds),
    shuffled = concordances(folds)[-1],
    weights = do.call(cbind, lapply(folds, `[[`, "weights")),
    intercept = folds[[length(folds)]]$intercept,
    folds = study$folds
  )
}

# For each outcome, the share of pairs within folds that the scores put in its order. For two classes that is the AUC.
concordances <- function(folds) {
  total <- function(field) Reduce(`+`, lapply(folds[-length(folds)], `[[`, field))
  ifelse(total("pairs") > 0, total("agreeing") / total("pairs"), 0.5)
}

# DeLong's interval forgets that the folds' models vary too. The shuffles include that, so they give an effective
# number of trials, for Wilson's interval.
performance_row <- function(model, found) {
  own <- found[1]
  k <- stats::qnorm(0.975)^2 * mean((found[-1] - 0.5)^2) / 0.25
  limits <- (own + k / 2 + c(-1, 1) * sqrt(k * own * (1 - own) + k^2 / 4)) / (1 + k)
  chance <- stats::quantile(found[-1], 0.95, names = FALSE)
  list(model = model, estimate = own, low = limits[1], high = limits[2], p.val = mean(found >= own), chance = chance)
}

# The outcome as a regression takes it. For survival, that is the event less the hazard up to its time.
outcome_target <- function(study) {
  if (is.null(study$event)) {
    return(study$value)
  }
  at_risk <- rank(study$value, ties.method = "max")
  study$event - drop(outer(study$value, study$value, "<=") %*% (study$event / at_risk))
}

# The `names` of the covariates and of the batches in the design, and their standardised `values`. Every level of a
# factor has a column, so that none is special.
outcome_covariates <- function(study) {
  design <- study$design
  terms <- setdiff(design$adjusted, design$tested_terms)
  variables <- c(design$variables, lapply(design$blocks, factor))
  as_columns <- function(values) {
    if (is.factor(values)) diag(nlevels(values))[values, , drop = FALSE] else cbind(centred(values))
  }
  products <- function(a, b) {
    a[, rep(seq_len(ncol(a)), ncol(b)), drop = FALSE] * b[, rep(seq_len(ncol(b)), each = ncol(a))]
  }
  terms <- unique(c(terms, as.list(names(design$blocks))))
  if (length(terms) == 0) {
    return(list(names = character()))
  }
  values <- do.call(cbind, lapply(terms, function(term) Reduce(products, lapply(variables[term], as_columns))))
  list(names = vapply(terms, term_label, ""), values = filled(standardised(values[study$sample, , drop = FALSE])))
}

warn_of_batches <- function(study) {
  for (name in names(study$batches)) {
    batch <- data.frame(factor(study$batches[[name]]))
    found <- variance_added(outcome_target(study), batch[0], batch, study$replicate)
    if (isTRUE(found$p.val < 0.05 || found$share > 1 - 1e-8 && max(study$batches[[name]]) < max(study$replicate))) {
      problem <- "{.val {name}} predicts the outcome too: it explains {percent(found$share)} of its variance."
      remedy <- if (!name %in% names(study$design$random)) "To see what the cells add to it, put it in the design."
      caution(problem, i = "The model may have learned the batch.", i = remedy, class = "cellshift_batch_predicts")
    }
  }
}
