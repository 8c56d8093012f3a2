# The changed regions of local_effects(), and what sets each apart.

markers_per_region <- 10

# Returns a list of the changed regions, the largest first. Each has the number of its `test`, its `cells`, its
# `estimate` and its smallest `p.adj`.
changed_regions <- function(tests, fdr) {
  of_test <- function(test, at) {
    called <- which(test$p.adj < fdr & test$region > 0)
    totals <- tabulate(as.integer(test$unit))
    describe <- function(own) {
      estimate <- call_rust(wrap__local_estimate, test$rows, tabulate(test$unit[own], length(totals)), totals)
      list(test = at, cells = test$members[own], estimate = estimate, p.adj = min(test$p.adj[own]))
    }
    lapply(unname(split(called, as.integer(test$region[called]))), describe)
  }
  found <- do.call(c, Map(of_test, tests, seq_along(tests)))
  found[order(-lengths(lapply(found, `[[`, "cells")))]
}

# For each of the `regions`, finds the features that differ most between it and the rest of its type, relative to
# their standard deviation between cells. `numbers` has each cell's region, as cells × contrasts.
region_markers <- function(reading, members, regions, numbers, threads) {
  if (nrow(regions) == 0) {
    return(data.frame(region = integer(), feature = character(), estimate = numeric(), score = numeric()))
  }
  # Regions of different contrasts overlap, so cells are summed by their combination of regions.
  groups <- lapply(members[unique(regions$cluster)], function(own) {
    samples <- variable_codes(list(numbers[own, , drop = FALSE]), length(own))
    regions <- numbers[own[first_of_each(samples)], , drop = FALSE]
    list(columns = stored_columns(reading, own), samples = samples, regions = regions)
  })
  read <- function(reading, members) sum_types(reading$cells, reading$recipe, groups, threads)
  sums <- if (holds_counts(reading)) read(reading) else with_normalized(reading, NULL, members, threads, read)
  rows <- summed_rows(reading)
  names <- gene_labels(reading)
  of_region <- function(number, at) {
    sizes <- drop(rowsum(sums[[at]]$weight, groups[[at]]$samples))
    is_inside <- rowSums(groups[[at]]$regions == number, na.rm = TRUE) > 0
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
    list(region = number, feature = names[best], estimate = estimate[best], score = score[best])
  }
  stack_columns(Map(of_region, regions$region, match(regions$cluster, names(groups))))
}
