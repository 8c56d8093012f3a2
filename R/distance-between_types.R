# The distances between conditions as `results`, and those between types as `D`, on one scale.
distances_in_context <- function(study, settings, threads) {
  types <- names(study$members)
  usable <- types[lengths(study$members) >= max(settings$min_cells, 2)]
  if (length(usable) < 2) {
    fail("This needs two cell types with at least {settings$min_cells} cells each, and the data have {length(usable)}.")
  }
  results <- estimate_distances(study, settings, threads)$results

  distances <- matrix(NA_real_, length(types), length(types), dimnames = list(types, types))
  between <- if (settings$method == "calibrated") pairs_from_units else pairs_from_cells
  distances[usable, usable] <- between(study, usable, settings, threads)
  diag(distances) <- 0
  list(D = distances, results = results)
}

# The published method takes its components from each pair's own cells.
pairs_from_cells <- function(study, types, settings, threads) {
  settings$in_detail <- FALSE
  distances <- matrix(0, length(types), length(types))
  for (at in seq_len(length(types) - 1)) {
    meta <- list2DF(c(study$design$random, list(.type = as.double(study$design$types == types[at]))))
    pairs <- replace(study, "design", list(new_design(meta, study$design$types, ".type", names(study$design$random))))
    pairs$members <- lapply(study$members[types[-seq_len(at)]], c, study$members[[types[at]]])
    distances[-seq_len(at), at] <- estimate_distances(pairs, settings, threads)$results$Dist.
  }
  distances + t(distances)
}

# The calibrated method needs only each type's unit means. Two batches of them are held at a time.
pairs_from_units <- function(study, types, settings, threads, batch_bytes = 2^29) {
  models <- lapply(unname(study$members[types]), units_alone, study)
  units <- vapply(models, function(model) length(model$units$samples), 0L)
  check_unit_count(sum(sort(units, decreasing = TRUE)[1:2]), study$design)
  batch <- (cumsum(units) * 8 * gene_count(study)) %/% batch_bytes

  distances <- matrix(0, length(types), length(types))
  pairs <- which(lower.tri(distances), arr.ind = TRUE)
  for (rows in split(seq_len(nrow(pairs)), combine_codes(list(batch[pairs[, 1]], batch[pairs[, 2]])))) {
    own <- pairs[rows, , drop = FALSE]
    held <- unique(as.vector(own))
    squared <- call_on_cells(
      wrap__estimate_pairs,
      study$cells,
      models[held],
      study$recipe,
      Map(pair_design, match(own[, 1], held), match(own[, 2], held), MoreArgs = list(models = models[held])),
      settings$weights,
      threads = threads,
      task = "Comparing cell types"
    )
    distances[own] <- sqrt(pmax(squared, 0))
  }
  distances + t(distances)
}

# A type's units, whatever it is paired with, and the level of each random term `by_unit`.
units_alone <- function(members, study) {
  random <- lapply(unname(study$design$random), `[`, members)
  of_cell <- if (length(random) > 0) combine_codes(random) else pseudo_units(rep(1L, length(members)), 2)$of_cell
  first <- match(seq_len(max(of_cell)), of_cell)
  list(
    columns = study$columns[members],
    fixed = matrix(1, length(members)),
    tested = integer(),
    random = list(),
    units = list(of_cell = of_cell, groups = list(), possible_groups = list(), samples = seq_along(first)),
    by_unit = lapply(random, `[`, first),
    samples = study$design$samples[members[first]]
  )
}

# The random effects of two types, found by taking each unit for a cell and its type for the condition.
pair_design <- function(first, second, models) {
  a <- models[[first]]
  b <- models[[second]]
  units <- list(groups = list(), possible_groups = list())
  if (length(a$by_unit) > 0) {
    type <- rep(1:2, c(length(a$samples), length(b$samples)))
    random <- unique(Map(function(a, b) combine_codes(list(c(a, b))), a$by_unit, b$by_unit))
    is_redundant <- function(codes) max(codes) <= 2 && lies_within(type, codes)
    units <- type_units(random, c(a$samples, b$samples), type, is_redundant)[names(units)]
  }
  c(list(types = c(first, second)), units)
}
