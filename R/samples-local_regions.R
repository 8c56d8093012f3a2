# The changed regions of local_effects(), and what sets each apart.

markers_per_region <- 10

# Returns a list of the changed regions, the largest first. Each has its `type` and `contrast`, and the positions of
# its `cells` among the cells of that type.
changed_regions <- function(types, fdr, are_levels) {
  of_test <- function(test, contrast, type) {
    called <- which(test$p.adj < fdr & test$region > 0)
    totals <- if (length(called) > 0) tabulate(types[[type]]$unit)
    describe <- function(cells) {
      counts <- cbind(tabulate(types[[type]]$unit[cells], length(totals)))
      list(
        type = type,
        contrast = contrast,
        cells = cells,
        n.cells = length(cells),
        estimate = local_estimates(test$rows, counts, totals, are_levels),
        p.adj = min(test$p.adj[cells])
      )
    }
    if (length(called) > 0) lapply(unname(split(called, test$region[called])), describe)
  }
  of_type <- function(type) do.call(c, Map(of_test, types[[type]]$tests, seq_along(types[[type]]$tests), type))
  found <- as.list(do.call(c, lapply(seq_along(types), of_type)))
  found[order(-vapply(found, `[[`, 0, "n.cells"))]
}

# For each cell of one type, returns the number of its changed region in one contrast, or NA.
region_numbers <- function(types, changed, type, contrast) {
  numbers <- rep(NA_integer_, length(types[[type]]$members))
  for (number in which(vapply(changed, function(own) own$type == type && own$contrast == contrast, TRUE))) {
    numbers[changed[[number]]$cells] <- number
  }
  numbers
}

# For each changed region, finds the features that differ most between it and the rest of its type, relative to
# their standard deviation between cells.
region_markers <- function(reading, types, changed, threads) {
  table <- list(region = integer(), feature = character(), estimate = numeric(), score = numeric())
  wanted <- unique(vapply(changed, `[[`, 0L, "type"))
  if (length(wanted) == 0) {
    return(list2DF(table))
  }
  # Regions of different contrasts overlap, so cells are summed by their combination of regions.
  groups <- lapply(wanted, function(type) {
    numbers <- lapply(seq_along(types[[type]]$tests), region_numbers, types = types, changed = changed, type = type)
    list(columns = stored_columns(reading, types[[type]]$members), samples = combine_codes(numbers))
  })
  read <- function(reading, members) sum_types(reading$cells, reading$recipe, groups, threads)
  members <- lapply(types, `[[`, "members")
  sums <- if (holds_counts(reading)) read(reading) else with_normalized(reading, NULL, members, threads, read)
  rows <- summed_rows(reading)
  names <- gene_labels(reading)
  of_region <- function(region, number) {
    at <- match(region$type, wanted)
    sizes <- drop(rowsum(sums[[at]]$weight, groups[[at]]$samples))
    is_inside <- seq_along(sizes) %in% groups[[at]]$samples[region$cells]
    sides <- cbind(is_inside, !is_inside)
    totals <- (sums[[at]]$sums %*% sides)[rows, , drop = FALSE]
    means <- totals / rep(pmax(colSums(sizes * sides), 1), each = length(rows))
    variance <- sums[[at]]$squares[rows] / sum(sizes) - (rowSums(totals) / sum(sizes))^2
    # For counts, `variance` is that of a single count. Dividing by the mean counts per cell gives that of a cell.
    score <- (means[, 1] - means[, 2]) / sqrt(pmax(variance, 1e-300) * length(groups[[at]]$columns) / sum(sizes))
    half_count <- 0.5 / sum(sizes[is_inside])
    estimate <- if (holds_counts(reading)) {
      log2((means[, 1] + half_count) / (means[, 2] + half_count))
    } else {
      means[, 1] - means[, 2]
    }
    best <- utils::head(order(-abs(score)), markers_per_region)
    list2DF(list(
      region = rep(number, length(best)),
      feature = names[best],
      estimate = unname(estimate[best]),
      score = unname(score[best])
    ))
  }
  do.call(rbind, Map(of_region, changed, seq_along(changed)))
}
