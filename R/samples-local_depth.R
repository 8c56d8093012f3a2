# Cells with few counts are noisier, so they lie in other parts of an embedding than deeply sequenced cells do. The
# code here keeps local_effects() from mistaking a difference in depth for an effect.

# Counts are thinned if the arms' depths differ by more than this factor, and the difference is significant.
unequal_depth <- 1.1

# For each of the design's samples, returns the share of its counts to keep so that all arms have the same depth, or
# NULL if they already do. Cell types differ in depth, so cells are compared only with similar ones in `space`.
depth_shares <- function(reading, design, space, threads) {
  some <- evenly_spaced(members_in_order(space$members), 5000)
  depth <- survey(reading$cells, list(stored_columns(reading, some)), threads)$depth
  some <- some[depth > 0]
  kind <- k_means(space$points[some, seq_len(min(ncol(space$points), 10)), drop = FALSE], 6, threads)
  arm <- tested_arms(design)
  found <- sample_contrasts(design, design$sample[some], rep(1, length(some)))
  unit <- found$observations$unit_of_member
  arms <- factor(arm[found$observations$first])
  if (nlevels(arms) < max(arm, 2) || length(arms) <= nlevels(arms)) {
    return(NULL)
  }
  logs <- log(depth[depth > 0])
  of_unit <- numeric(length(arms))
  for (round in 1:10) {
    of_unit <- as.vector(tapply(logs - stats::ave(logs - of_unit[unit], kind), unit, mean))
  }
  means <- as.vector(tapply(of_unit, arms, mean))
  p_value <- function(rows) {
    fit <- fit_rows(rows, cbind(of_unit))
    t_columns(fit$effect, fit$se, fit$df)$p.val
  }
  is_clear <- any(vapply(found$contrasts[found$testable], p_value, 0) < 0.05, na.rm = TRUE)
  if (diff(range(means)) > log(unequal_depth) && is_clear) exp(min(means) - means)[arm]
}

# Returns a reading of thinned counts. Each molecule is kept at random, with the probability that `shares` gives for
# its cell.
with_thinned_counts <- function(reading, shares, threads) {
  counts <- form_sparse_matrix(reading$cells)
  require_room(length(counts@x))
  chances <- replace(shares, is.na(shares), 0)
  seed <- new_seeds()
  counts@x <- run_rust(wrap__thin_counts, counts@x, diff(counts@p), chances, seed, threads = threads, task = "Thinning")
  reading_of_cells(matrix_cell_set(counts, names = dimnames(reading$cells)), reading$recipe, NULL)
}

# Returns `space` unchanged if the arms have the same depth. Otherwise it thins the counts until they do, and
# returns their principal components. An embedding that the user chose is kept, with a warning.
with_equal_depth <- function(space, reading, design, is_chosen, settings) {
  shares <- if (holds_counts(reading)) depth_shares(reading, design, space, settings$threads)
  if (is.null(shares)) {
    return(space)
  }
  problem <- sprintf("Sequencing depth differs %.1f-fold between the conditions.", 1 / min(shares))
  if (is_chosen) {
    caution(
      problem,
      x = "Unless the embedding is free of that, it will look like an effect.",
      i = "Leave {.arg embedding} out to correct for it.",
      class = "cellshift_unequal_depth"
    )
    return(space)
  }
  tell(problem, i = "So neighbours were found from principal components of counts that were thinned to equal depth.")
  # Depth itself affected which cells counted as similar, so the first estimate of the difference can be too small.
  # It is therefore measured again after thinning.
  for (round in 1:3) {
    reading <- with_thinned_counts(reading, shares[design$sample], settings$threads)
    space <- suppressMessages(own_space(reading, space$members, settings))
    shares <- depth_shares(reading, design, space, settings$threads)
    if (is.null(shares)) {
      break
    }
  }
  replace(space, "described", paste(space$described, "of counts thinned to equal depth"))
}
