# Tests of whether a sample could come from one more healthy donor. docs/abnormality.md has the equations.
#
# Throughout, `own` is each tested sample's position among the reference samples, or NA if it is not one of them. A
# reference sample is compared only with the other reference samples.

# Returns the `deviation`, the `shift`, the `p.val` and the `detectable` share for each sample. `sums` has a row for
# each sample, with the sums of its markers' `values`, and its numbers of cells in each of the `regions` and `beyond`
# each level of novelty. It also has the sums of the markers' squared residuals, as `squares`.
test_samples <- function(model, sums, own) {
  reference <- model$reference
  sizes <- rowSums(sums$regions)
  distance <- region_distance(reference, sums$regions, own)
  shift <- sqrt(pmax(0, 1 - (1 - distance$squared) / (1 - distance$noise(sizes))))
  if (length(reference$n.cells) < fewest_references) {
    return(list(deviation = NA_real_, shift = shift, p.val = NA_real_, detectable = NA_real_))
  }
  chances <- lapply(1:2, function(level) {
    healthy_counts(reference$beyond[, level], reference$n.cells, reference$tails[level], own, sizes)
  })
  # The counts above the two levels rise together, so Simes's rule may combine them.
  tail_p_value <- function(lower, upper = lower) {
    each <- list(chances[[1]](lower), chances[[2]](upper))
    pmin(2 * do.call(pmin, each), do.call(pmax, each))
  }
  each <- cbind(
    shift_p_value(reference, distance, sizes, own),
    means_p_value(model, sums$values / sizes, sizes, own),
    error_p_value(reference, rowMeans(sums$squares) / sizes, sizes, own)
  )
  p <- combined_p_value(tail_p_value(sums$beyond[, 1], sums$beyond[, 2]), each)
  list(
    deviation = stats::qnorm(pmax(p, 1e-300), lower.tail = FALSE),
    shift = shift,
    p.val = p,
    detectable = pmin(1, detectable_cells(tail_p_value, sizes, 0.05 / 2) / sizes)
  )
}

# The harmonic mean of the p-value of the `outlying` cells and of the `others`. It follows the smallest, and holds its
# level however the tests are correlated. The first is halved, because a test of a few counted cells uses less than
# half of its level.
combined_p_value <- function(outlying, others) {
  1 / (0.5 / outlying + 0.75 * rowMeans(1 / others))
}

# The `t` and `df` of new samples' `found` values against the reference samples' `values`. Each value is a mean, or
# the like, of cells that have the variance `by_cell`.
prediction_t <- function(found, values, by_cell, reference, sizes, own) {
  others <- moments_of_others(values - mean(values), own)
  # The reference cannot vary less than the drawing of its cells makes it, and a smaller sample varies more.
  drawing <- by_cell * mean(1 / reference$n.cells)
  variance <- pmax(others$variance, drawing) * (1 + 1 / others$count) + pmax(by_cell / sizes - drawing, 0)
  list(t = (found - mean(values) - others$mean) / sqrt(variance + 1e-12), df = others$count - 1)
}

# Tests each marker's mean on both sides, and allows for the choice of the most extreme.
means_p_value <- function(model, means, sizes, own) {
  by_cell <- cell_variances(model)
  of_marker <- function(at) {
    test <- prediction_t(means[, at], model$reference$means[, at], by_cell[at], model$reference, sizes, own)
    2 * stats::pt(-abs(test$t), test$df)
  }
  # Donors' means are often skewed. Counting each marker twice keeps the level in real healthy donors.
  -expm1(2 * ncol(means) * log1p(-do.call(pmin, lapply(seq_len(ncol(means)), of_marker))))
}

# Each marker's variance between reference cells, from the regions' means and covariances.
cell_variances <- function(model) {
  shares <- proportions(colSums(model$reference$regions))
  markers <- seq_len(ncol(model$reference$means))
  density <- model$densities[[1]]
  means <- matrix(density$means, length(markers))
  whiteners <- array(density$whiteners, c(length(density$whiteners) / length(means), dim(means)))
  bands <- split(markers, (markers - 1) %/% nrow(whiteners))
  of_region <- function(region) {
    of_band <- function(band) colSums(backsolve(whiteners[seq_along(band), band, region], diag(length(band)))^2)
    unlist(lapply(bands, of_band), use.names = FALSE)
  }
  within <- matrix(vapply(seq_along(shares), of_region, numeric(length(markers))), length(markers))
  drop((within + (means - drop(means %*% shares))^2) %*% shares)
}

# Tests whether the autoencoders reconstruct a sample worse than they do healthy ones. It is NULL if the model has no
# scores of reference samples from networks that did not see them.
#
# The `errors` are means over cells, and not medians. A reference cell has the score of one network and a new cell the
# mean of all, which raises a median but not a mean.
error_p_value <- function(reference, errors, sizes, own) {
  if (!is.null(reference$errors)) {
    test <- prediction_t(log(errors), log(reference$errors), reference$error_variation^2, reference, sizes, own)
    stats::pt(test$t, test$df, lower.tail = FALSE)
  }
}

# Returns the `squared` Hellinger distance of each row of `counts` from the healthy shares of the regions. Also
# returns the function `noise`, which gives the squared distance expected by chance alone in samples of given sizes.
region_distance <- function(reference, counts, own) {
  healthy <- mean_of_others(reference, reference$regions / reference$n.cells, own)
  list(
    squared = pmax(0, 1 - rowSums(sqrt(healthy * counts / rowSums(counts)))),
    noise = function(sizes) rowSums(healthy * (1 - healthy) * root_shortfall(healthy * sizes))
  )
}

# One minus E[sqrt(X / mean)], for a Poisson X with each of `means`.
root_shortfall <- function(means) {
  grid <- exp(seq(log(1e-4), log(50), length.out = 60))
  exact <- 1 - colSums(sqrt(0:120) * outer(0:120, grid, stats::dpois)) / sqrt(grid)
  small <- exp(stats::approx(log(grid), log(exact), log(means), rule = 2)$y)
  ifelse(means > 50, 1 / (8 * means), small)
}

# A t test of one new value against the reference samples' values. The value is the log of the ratio of a sample's
# squared distance to the one expected of a healthy sample of its size.
shift_p_value <- function(reference, distance, sizes, own) {
  healthy <- region_distance(reference, reference$regions, seq_along(reference$n.cells))
  noise <- healthy$noise(reference$n.cells)
  between_donors <- max(0, mean(healthy$squared - noise))
  log_ratio <- function(squared, noise) log((squared + 1e-9) / (between_donors + noise + 1e-9))
  others <- moments_of_others(log_ratio(healthy$squared, noise), own)
  # The reference cannot show how closely larger samples would agree, so those are given the noise of its median size.
  found <- log_ratio(distance$squared, distance$noise(pmin(sizes, stats::median(reference$n.cells))))
  # The random drawing of cells alone gives the log ratio this much variance, so the estimate may not be lower.
  variance <- pmax(others$variance, 2 / max(1, ncol(reference$regions) - 1))
  stats::pt((found - others$mean) / sqrt(variance * (1 + 1 / others$count)), others$count - 1, lower.tail = FALSE)
}

# Returns a function of a count, which gives the chance that healthy samples of `sizes` cells have at least that
# many cells above a level of novelty. The reference samples have `counts` such cells out of `totals`. The level was
# set so that the share `tail` of all their cells lies above it.
#
# The counts are negative binomial, because each donor has a rate of its own. The mean rate and its coefficient of
# variation between donors are both uncertain, so the chance is averaged over their posterior.
healthy_counts <- function(counts, totals, tail, own, sizes) {
  variations <- stats::qexp(stats::ppoints(12))
  rates <- max(tail, 1 / sum(totals)) * exp(seq(-4, 4, length.out = 161))
  cases <- unique(own)
  given_variation <- function(variation) {
    each <- stats::dnbinom(rep(counts, each = length(rates)), 1 / variation^2, mu = outer(rates, totals), log = TRUE)
    each <- matrix(each, length(rates))
    left_out <- each[, cases, drop = FALSE]
    # The prior of the rate is Jeffreys's, on a grid of its logarithm.
    posterior <- rowSums(each) - replace(left_out, is.na(left_out), 0) + log(rates) / 2
    peak <- apply(posterior, 2, max)
    weights <- exp(sweep(posterior, 2, peak))
    moment <- function(power) colSums(weights * rates^power) / colSums(weights)
    # The mixture over the rates is approximated by one negative binomial with the same mean and variance.
    size <- 1 / ((1 + variation^2) * moment(2) / moment(1)^2 - 1)
    cbind(evidence = peak + log(colSums(weights)), rate = moment(1), size)[match(own, cases), , drop = FALSE]
  }
  fits <- lapply(variations, given_variation)
  part <- function(name) matrix(vapply(fits, function(fit) fit[, name], numeric(length(own))), length(own))
  weights <- exp(part("evidence") - apply(part("evidence"), 1, max))
  weights <- weights / rowSums(weights)
  size <- part("size")
  means <- part("rate") * sizes
  function(found) rowSums(weights * stats::pnbinom(found - 1, size, mu = means, lower.tail = FALSE))
}

# The mean number of clearly foreign cells that a sample must hold for its p-value to be below `level` nine times in
# ten. That number of cells is taken to be Poisson.
detectable_cells <- function(p_value, sizes, level) {
  # Bisects for the smallest count that is significant, which is always above `low` and no higher than `high`.
  low <- 0 * sizes
  high <- sizes + 1
  while (any(high - low > 1 + 0.01 * high)) {
    middle <- ceiling(sqrt((low + 0.5) * (high - 0.5)))
    is_enough <- p_value(middle) < level
    high <- ifelse(is_enough, middle, high)
    low <- ifelse(is_enough, low, middle)
  }
  stats::qgamma(0.9, high)
}
