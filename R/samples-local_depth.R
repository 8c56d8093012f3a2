# Shallow cells are noisier, so they lie elsewhere in any embedding. local_effects() must not take that for a change.

# Arms whose depths differ by more than this factor, and by more than their samples do, are thinned.
unequal_depth <- 1.1

# The share of its counts that each row of the design must keep for the arms to be equally deep, or NULL if
# they are. Cells are compared with those near them in `space`, since types differ in depth.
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
  p <- stats::oneway.test(of_unit ~ arms, var.equal = TRUE)$p.value
  if (diff(range(means)) > log(unequal_depth) && isTRUE(p < 0.05)) exp(min(means) - means)[arm]
}

# The study with each count kept by its cell's chance in `shares`.
with_thinned_counts <- function(study, shares) {
  counts <- form_sparse_matrix(study$cells[, study$design$kept])
  require_room(4, length(counts@x))
  chance <- rep(shares, diff(counts@p))
  whole <- floor(counts@x)
  counts@x <- stats::rbinom(length(whole), whole, chance) + (counts@x - whole) * (stats::runif(length(whole)) < chance)
  replace(study, c("cells", "columns"), list(matrix_cell_set(counts), seq_len(ncol(counts))))
}

# `space`, or if the arms differ in depth, components of counts that were thinned until they do not. An embedding
# that the user chose is kept.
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
  # Depth had a part in which cells were alike, so the first measure of it can fall short.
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
