# Joins the small regions that local_effects() calls into changed regions, and describes those.

# Two called regions are joined if either is among this many nearest of the other.
joining_neighbours <- 8
markers_per_region <- 10

# By small region, the number of the changed region that it is in, or NA.
join_regions <- function(is_called, direction, nearest) {
  from <- rep(which(is_called), each = min(joining_neighbours + 1, length(nearest)))
  to <- unlist(lapply(nearest[is_called], utils::head, joining_neighbours + 1))
  is_link <- is_called[to] & direction[from] == direction[to]
  ends <- cbind(c(from[is_link], to[is_link]), c(to[is_link], from[is_link]))
  label <- replace(seq_along(nearest), !is_called, NA)
  while (any(label[ends[, 1]] != label[ends[, 2]])) {
    label[is_called] <- tapply(label[ends[, 2]], ends[, 1], min)
  }
  label
}

# A list of the changed regions, the largest first. Each has its `type`, `contrast` and small regions (`parts`).
changed_regions <- function(types, fdr) {
  found <- list()
  for (type in seq_along(types)) {
    own <- types[[type]]
    for (contrast in which(lengths(lapply(own$tests, `[[`, "p")) > 0)) {
      test <- own$tests[[contrast]]
      cells <- tabulate(own$region)
      describe <- function(parts) {
        estimate <- stats::weighted.mean(test$estimate[parts], cells[parts])
        list(type = type, contrast = contrast, parts = parts, n.cells = sum(cells[parts]), estimate = estimate, p.adj = min(test$p.adj[parts]))
      }
      joined <- join_regions(test$p.adj < fdr, sign(test$estimate), own$nearest)
      found <- c(found, lapply(unname(split(seq_along(joined), joined)), describe))
    }
  }
  found[order(-vapply(found, `[[`, 0, "n.cells"))]
}

# For each changed region, the features that differ most from the rest of its type, for their spread.
region_markers <- function(study, types, changed, threads) {
  table <- list(region = integer(), feature = character(), estimate = numeric(), score = numeric())
  wanted <- unique(vapply(changed, `[[`, 0L, "type"))
  if (length(wanted) == 0) {
    return(list2DF(table))
  }
  groups <- lapply(types[wanted], function(own) list(columns = study$columns[own$members], samples = combine_codes(list(own$region))))
  read <- function(study) sum_types(study$cells, study$recipe, groups, threads)
  sums <- if (holds_counts(study)) read(study) else with_normalized(study, threads, read)
  rows <- summary_rows(study)
  names <- study$genes %||% as.character(study$features %||% seq_along(rows))
  of_region <- function(region, number) {
    at <- match(region$type, wanted)
    sizes <- drop(rowsum(sums[[at]]$weight, groups[[at]]$samples))
    is_inside <- unique(types[[region$type]]$region) %in% region$parts
    sides <- cbind(is_inside, !is_inside)
    totals <- (sums[[at]]$sums %*% sides)[rows, , drop = FALSE]
    means <- totals / rep(pmax(colSums(sizes * sides), 1), each = length(rows))
    variance <- sums[[at]]$squares[rows] / sum(sizes) - (rowSums(totals) / sum(sizes))^2
    # The variance of a share of counts is for one count, and a cell has many.
    score <- (means[, 1] - means[, 2]) / sqrt(pmax(variance, 1e-300) * length(groups[[at]]$columns) / sum(sizes))
    half_count <- 0.5 / sum(sizes[is_inside])
    estimate <- if (holds_counts(study)) log2((means[, 1] + half_count) / (means[, 2] + half_count)) else means[, 1] - means[, 2]
    best <- utils::head(order(-abs(score)), markers_per_region)
    list2DF(list(region = rep(number, length(best)), feature = names[best], estimate = unname(estimate[best]), score = unname(score[best])))
  }
  do.call(rbind, Map(of_region, changed, seq_along(changed)))
}
