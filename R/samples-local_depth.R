# Cells with few counts are noisier, so they lie in other parts of an embedding than deeply sequenced cells do. The
# code here keeps local_effects() from mistaking a difference in depth for an effect.

# Counts are thinned if the arms' depths differ by more than this factor, and the difference is significant.
unequal_depth <- 1.1

# For each cell in the design, returns the share of its counts to keep so that all arms have the same depth. Returns
# NULL if they already do. Cell types differ in depth, so cells are compared only with similar ones in `space`.
depth_shares <- function(study, space, threads) {
  design <- study$design
  some <- evenly_spaced(sort(unlist(space$members, use.names = FALSE)), 5000)
  depth <- survey(study$cells, list(study$columns[some]), threads)$depth
  some <- some[depth > 0]
  points <- space$points[some, seq_len(min(ncol(space$points), 10)), drop = FALSE]
  count <- min(6, sum(!duplicated(points[, 1])) - 1)
  kind <- if (count > 1) {
    suppressWarnings(stats::kmeans(points, count, iter.max = 20))$cluster
  } else {
    rep(1L, length(some))
  }
  in_arms <- function(values) if (is.factor(values)) values else values > mean(values)
  arm <- combine_codes(lapply(design$variables[design$tested], in_arms))
  unit <- combine_codes(list(design$unit[some], arm[some]))
  arms <- factor(arm[some][first_of_each(unit)])
  if (nlevels(arms) < max(arm, 2) || length(arms) <= nlevels(arms)) {
    return(NULL)
  }
  logs <- log(depth[depth > 0])
  of_unit <- numeric(length(arms))
  for (round in 1:10) {
    of_unit <- as.vector(tapply(logs - stats::ave(logs - of_unit[unit], kind), unit, mean))
  }
  means <- as.vector(tapply(of_unit, arms, mean))
  p <- depth_p_value(of_unit, arms, design$replicate[some][first_of_each(unit)])
  if (diff(range(means)) > log(unequal_depth) && isTRUE(p < 0.05)) exp(min(means) - means)[arm]
}

# Tests whether the units' log `depths` differ between the `arms`. Donors that differ in depth would hide a change that
# each shows between its own samples, so this is the smaller p-value of an unpaired and a paired F test. Neither adjusts
# for covariates, because a difference in depth moves the cells whatever its cause.
depth_p_value <- function(depths, arms, replicate) {
  unpaired <- stats::oneway.test(depths ~ arms, var.equal = TRUE)$p.value
  within <- function(values) values - stats::ave(values, replicate)
  fit <- stats::lm.fit(apply(stats::model.matrix(~arms), 2, within), within(depths))
  left <- length(arms) - length(unique(replicate)) - fit$rank
  if (fit$rank == 0 || left <= 0) {
    return(unpaired)
  }
  ratio <- sum(fit$fitted.values^2) / fit$rank / (sum(fit$residuals^2) / left)
  min(unpaired, stats::pf(ratio, fit$rank, left, lower.tail = FALSE))
}

# Returns the study with its counts thinned. Each molecule is kept at random, with the probability that `shares`
# gives for its cell.
with_thinned_counts <- function(study, shares) {
  counts <- form_sparse_matrix(study$cells[, study$design$kept])
  require_room(4, length(counts@x))
  chance <- rep(shares, diff(counts@p))
  whole <- floor(counts@x)
  counts@x <- stats::rbinom(length(whole), whole, chance) + (counts@x - whole) * (stats::runif(length(whole)) < chance)
  replace(study, c("cells", "columns"), list(matrix_cell_set(counts), seq_len(ncol(counts))))
}

# Returns `space` unchanged if the arms have the same depth. Otherwise it thins the counts until they do, and
# returns their principal components. An embedding that the user chose is kept, with a warning.
with_equal_depth <- function(space, study, is_chosen, settings) {
  shares <- if (holds_counts(study)) depth_shares(study, space, settings$threads)
  if (is.null(shares)) {
    return(space)
  }
  problem <- sprintf("Sequencing depth differs %.1f-fold between the conditions.", 1 / min(shares))
  if (is_chosen) {
    caution(
      c(
        problem,
        x = "Unless the embedding is free of that, it will look like an effect.",
        i = "Leave {.arg embedding} out to correct for it."
      ),
      "cellshift_unequal_depth"
    )
    return(space)
  }
  tell(c(problem, i = "So neighbours were found from principal components of counts that were thinned to equal depth."))
  # Depth itself affected which cells counted as similar, so the first estimate of the difference can be too small.
  # It is therefore measured again after thinning.
  for (round in 1:3) {
    study <- with_thinned_counts(study, shares)
    space <- suppressMessages(own_space(study, settings$components, settings$threads))
    shares <- depth_shares(study, space, settings$threads)
    if (is.null(shares)) {
      break
    }
  }
  replace(space, "described", paste(space$described, "of counts thinned to equal depth"))
}
