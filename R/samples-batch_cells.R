# How check_batches() looks at the cells themselves: at each marker, and at the shares of clusters.

# Returns a `table` with a row for the markers together and one for the clusters' shares, in the form of
# batch_effect(). Also returns the `design`, and a table of the `markers` one by one.
batch_effects_in_cells <- function(cells, factors, clusters) {
  samples <- cell_labels(cells, "sample", "sample")
  members <- Filter(function(own) length(own) >= 20, split(seq_along(samples), samples))
  design <- batch_design(data.frame(sample = names(members), markers = rep(0, length(members))), factors, cells)
  markers <- choose_markers(cells, NULL, c(list("sample", clusters), factors))
  some <- lapply(members[design$sample], evenly_spaced, max(50000 / nrow(design), 200))
  some <- without_gaps(cells, unlist(some, use.names = FALSE), markers$positions, NULL)
  sample <- factor(samples[some], design$sample)
  cofactor <- choose_cofactor("auto", cells, some, markers$positions)$cofactor
  panel <- list(markers = markers$positions, cofactor = cofactor)
  found <- marker_quantiles(values_only(cells, some), panel, sample, one_group(length(some)), 1:9 / 10)$quantiles
  # A decile that falls between two populations jumps from sample to sample, and must not drown the others.
  of_marker <- lapply(seq_along(markers$names), function(at) {
    deciles <- vapply(found, `[`, design$score, at, 1, TRUE)
    sweep(deciles, 2, pmax(apply(deciles, 2, stats::sd), 0.01), "/")
  })

  types <- if (is.null(clusters)) {
    k_means(transform_markers(marker_values(cells, some, markers$positions), cofactor), 15)
  } else {
    cell_labels(cells, clusters, "clusters")
  }
  counts <- class_counts(types, if (is.null(clusters)) sample else factor(samples, design$sample))
  # On this scale, counting adds the same noise to a rare cluster as to a common one.
  shares <- asin(sqrt(counts / pmax(rowSums(counts), 1)))
  one_by_one <- do.call(rbind, Map(batch_variance, of_marker, list(design), markers$names))
  list(
    table = rbind(
      batch_variance(do.call(cbind, of_marker), design, "markers"),
      batch_variance(shares, design, "cluster shares")
    ),
    design = design,
    markers = data.frame(
      marker = markers$names,
      one_by_one[c("share", "share.beyond", "p.val")],
      p.adj = stats::p.adjust(one_by_one$p.val, "BH")
    )
  )
}
