# What an abnormality model remembers of its reference samples, besides how to reconstruct their cells.

# Adds the regions' `centres` and `densities` to the model, and the `reference`. That holds a census of each
# reference sample: its marker means, its cells in each region, its cells above each level of novelty, and their
# mean score. `samples` and `allowed` have a value for each of the `kept` cells, or are NULL.
with_census <- function(model, cells, kept, samples, allowed, threads) {
  groups <- if (is.null(samples)) one_group(length(kept)) else as_labels(samples)
  # Each fold of the densities leaves out the same cells as one of the networks. A single network leaves out no
  # cells, so five folds are made for it, because the levels of novelty must come from cells that were not fitted.
  folds <- if (is.null(allowed)) 5 else length(model$networks)
  own_folds <- if (is.null(allowed)) leave_out(samples, folds)
  positions <- model_panel(model, cells)$markers
  left_out <- allowed %||% unseen_by(own_folds, folds, cells, kept, samples, positions, threads, is_reference = TRUE)
  drawn <- draw_per_sample(groups, ceiling(density_cells(model, 40000) / nlevels(groups)))
  regions <- min(32, max(2, length(drawn) %/% 60))
  model <- c(model, fit_densities(model, cells, kept[drawn], left_out[drawn], folds, NULL, regions, threads))

  request <- list(allowed = allowed, left_out = left_out)
  novelty <- reconstruct(model, cells, kept, c(request, type = "novelty"), threads)$values
  # There are two levels of novelty. One donor's odd cells can raise the first so far that it loses power, but
  # clearly foreign cells lie above the second too.
  tails <- c(1e-3, 1e-4)
  levels <- stats::quantile(novelty, c(0.5, 1 - tails), names = FALSE)
  model$densities <- with_zero_at(model$densities, levels[1])
  model$reference <- list(tails = tails, levels = levels[-1] - levels[1])

  request <- c(request, list(type = "score", groups = groups, group_count = nlevels(groups)))
  found <- reconstruct(model, cells, kept, request, threads)
  sizes <- tabulate(groups)
  census <- c(list(n.cells = sizes, means = found$sums$values / sizes), found$sums[c("regions", "beyond")])
  model$reference <- c(model$reference, census)
  # A single network has seen every reference cell, so its scores of them are too low to test new samples against.
  if (!is.null(allowed)) {
    model$reference$errors <- rowMeans(found$sums$squares) / sizes
    model$reference$error_variation <- stats::sd(found$values) / mean(found$values)
  }
  model$threshold <- stats::quantile(found$values, 0.99, names = FALSE)
  model$typical <- stats::median(found$values)
  model$reference$left_out <- own_folds
  # Without samples, no cell can later be recognised as a reference cell, so the folds' densities have no more use.
  if (is.null(samples)) {
    model$densities <- model$densities[1]
  }
  model
}

# With fewer reference samples than this, too little is known about how healthy donors differ to make a test.
fewest_references <- 3

# `rows` has a row for each reference sample. Returns their weighted mean once for each element of `own`, which is
# the position of a reference sample to leave out, or NA to leave out none.
mean_of_others <- function(reference, rows, own) {
  # A sample's weight is its number of cells, capped at the median so that no large sample dominates.
  weights <- pmin(reference$n.cells, stats::median(reference$n.cells))
  is_counted <- !outer(replace(own, is.na(own) | length(weights) == 1, 0), seq_along(weights), "==")
  is_counted %*% (weights * rows) / drop(is_counted %*% weights)
}

# The `mean`, `variance` and `count` of the reference samples' `values`, leaving out each of `own` in turn.
moments_of_others <- function(values, own) {
  without <- function(all) sum(all) - ifelse(is.na(own), 0, all[own])
  count <- without(rep(1, length(values)))
  mean <- without(values) / count
  list(count = count, mean = mean, variance = pmax(without(values^2) - count * mean^2, 0) / (count - 1))
}
