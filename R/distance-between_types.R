# Returns the distances between conditions as `results`, and the distances between types as `D`, on one scale.
distances_in_context <- function(reading, design, settings, threads) {
  if (settings$method == "published") {
    members <- type_members(reading, design)
    return(with_normalized(reading, design, members, threads, across_types = TRUE, function(reading, members) {
      results <- estimate_distances(reading, design, settings, threads, members)$results
      in_context(results, settings, function(types) {
        pairs_from_cells(reading, design, members[types], settings, threads)
      })
    }))
  }
  summary <- new_summary(reading, design, threads)
  pool <- summary$pool
  centre <- if (!is.null(pool)) pool * 1e4 / sum(replace(pool, genes_set_aside(summary, design$asked), 0))
  fits <- fit_summary(summary, design, settings$min_cells, threads, TRUE, weights = settings$weights, centre = centre)
  asked <- new_request(design$asked, ambient = FALSE)
  request <- comparison_request(summary, asked, weights = settings$weights, centre = centre)
  request$size_factors <- FALSE
  between <- function(types) pairs_from_summaries(summary, design, types, request, threads)
  in_context(new_scdist(fits, NULL, settings)$results, settings, between)
}

# `between(types)` gives the distances among the types that have enough cells.
in_context <- function(results, settings, between) {
  types <- unique(results$cluster)
  usable <- unique(results$cluster[results$n.cells >= max(settings$min_cells, 2)])
  if (length(usable) < 2) {
    fail("This needs two cell types with at least {settings$min_cells} cells each, and the data have {length(usable)}.")
  }
  distances <- matrix(NA_real_, length(types), length(types), dimnames = list(types, types))
  distances[usable, usable] <- between(usable)
  diag(distances) <- 0
  list(D = distances, results = results)
}

# Distances between types by the published method, which finds new components from the cells of each pair.
pairs_from_cells <- function(reading, design, members, settings, threads) {
  distances <- matrix(0, length(members), length(members))
  random <- lapply(design$random, `[`, design$sample)
  asked <- new_request(fixed.effects = ".type", random.effects = names(random), is_published = TRUE)
  for (at in seq_len(length(members) - 1)) {
    meta <- list2DF(c(random, list(.type = as.double(reading$types == names(members)[at]))))
    pairs <- lapply(members[-seq_len(at)], c, members[[at]])
    fits <- fit_components(reading, suppressMessages(new_design(meta, asked)), pairs, settings, threads)$fits
    distances[-seq_len(at), at] <- vapply(fits, function(fit) fit$contrasts[[1]]$posterior[1] %||% NA_real_, 0)
  }
  distances + t(distances)
}

# Distances between types by the calibrated method. Each replicate's cells of a type are pooled, and two types are
# compared within the replicates that have both. To limit memory, the types are divided into batches of about
# `batch_bytes`, and only two batches are normalised at a time.
pairs_from_summaries <- function(summary, design, types, request, threads, batch_bytes = 2^28) {
  pooled <- lapply(unname(summary$types[types]), repooled, design$replicate)
  replicates <- lapply(pooled, function(own) design$replicate[own$first])
  summaries <- Map(describe_type, unname(summary$types[types]), list(summary), pooled)
  summaries <- lapply(summaries, c, list(is_pooled = FALSE))
  batch <- (cumsum(lengths(replicates)) * 8 * length(summaries[[1]]$squares)) %/% batch_bytes

  distances <- matrix(0, length(types), length(types))
  pairs <- which(lower.tri(distances), arr.ind = TRUE)
  for (rows in split(seq_len(nrow(pairs)), combine_codes(list(batch[pairs[, 1]], batch[pairs[, 2]])))) {
    own <- pairs[rows, , drop = FALSE]
    held <- unique(as.vector(own))
    of_pair <- function(a, b) list(types = match(c(a, b), held), rows = paired_rows(replicates[[a]], replicates[[b]]))
    wanted <- Map(of_pair, own[, 1], own[, 2])
    squared <- run_rust(
      wrap__pair_distances,
      summaries[held],
      wanted,
      request,
      threads = threads,
      task = "Comparing types"
    )
    distances[own] <- sqrt(pmax(squared, 0))
  }
  distances + t(distances)
}

# Builds the regression rows (see docs/designs.md) for comparing two types, with type in the place of the condition.
# It does so directly, because a full design for each of thousands of pairs would be slow. `a` and `b` are the
# replicates that have each type.
paired_rows <- function(a, b) {
  replicate <- combine_codes(list(c(a, b)))
  side <- rep(0:1, c(length(a), length(b)))
  size <- tabulate(replicate)[replicate]
  entries <- c(which(size == 2), if (any(size == 1)) seq_along(side))
  is_change <- seq_along(entries) <= sum(size == 2)
  row <- combine_codes(list(2L - is_change, replicate[entries]))
  weights <- list(group = row, at = entries, weight = ifelse(is_change, 2 * side[entries] - 1, 1 / size[entries]))
  design <- combine_rows(weights, cbind(1, side))
  first <- !duplicated(row)
  list(
    weights = weights,
    design = if (all(is_change)) design[, 2, drop = FALSE] else design,
    between = as.vector(rowsum(weights$weight^2, row)),
    kind = 2L - is_change[first],
    replicate = replicate[entries][first]
  )
}
