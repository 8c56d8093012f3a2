# Describes in words how each sample differs from the reference.

# Returns the `drivers` and `populations` of each row of the result, and the `differences` of its markers' means
# from the healthy means. `sums` are the sums over each row's cells. `own` is each row's position among the
# reference samples, or NA.
describe_differences <- function(model, sums, own) {
  reference <- model$reference
  markers <- model$preprocessing$markers
  sizes <- rowSums(sums$regions)
  shares <- sums$regions / sizes
  healthy_shares <- mean_of_others(reference, reference$regions / reference$n.cells, own)
  scaled <- sums$values / sizes - mean_of_others(reference, reference$means, own)
  ranges <- model$preprocessing$high - model$preprocessing$low
  differences <- sweep(scaled, 2, ifelse(ranges > 1e-20, ranges, 1), "*")
  colnames(differences) <- markers

  # Markers are ranked by their difference relative to the spread between healthy samples. A few samples give a poor
  # estimate of that spread, so a share of the spread between cells is added, which shrinks with more samples.
  centres <- matrix(model$centres, ncol = length(markers), byrow = TRUE)
  overall <- colSums(reference$regions) / sum(reference$regions)
  middle <- colSums(overall * centres)
  between_cells <- colSums(overall * sweep(centres, 2, middle)^2) + 0.05^2
  between_samples <- if (nrow(reference$means) > 1) apply(reference$means, 2, stats::var) else 0
  standard <- sweep(scaled, 2, sqrt(between_samples + 0.1 * between_cells / nrow(reference$means)), "/")
  name_of <- function(centre) name_population((centre - middle) / between_cells^0.25, markers)
  # Regions with the same name make one population.
  names <- apply(centres, 1, name_of)
  shares <- t(rowsum(t(shares), names, reorder = FALSE))
  healthy_shares <- t(rowsum(t(healthy_shares), names, reorder = FALSE))
  names <- unique(names)

  drivers <- function(row) {
    top <- utils::head(order(-abs(standard[row, ])), max(3, min(5, sum(abs(standard[row, ]) > 2))))
    toString(sprintf("%s (%+.2f)", markers[top], differences[row, top]))
  }
  populations <- function(row) {
    change <- sqrt(shares[row, ]) - sqrt(healthy_shares[row, ])
    top <- unique(c(which.max(change), which.min(change)))
    top <- top[order(-abs(change[top]))]
    words <- sprintf("%s (%s vs %s)", names[top], percent(shares[row, top]), percent(healthy_shares[row, top]))
    outlying <- sums$beyond[row, 1]
    if (outlying >= max(5, 3 * reference$tails[1] * sizes[row])) {
      name <- name_of(sums$outlying_values[row, ] / outlying)
      words <- c(sprintf("outlying cells with %s (%s)", name, percent(outlying / sizes[row])), words)
    }
    paste(words, collapse = "; ")
  }
  each <- function(describe_row) {
    vapply(seq_along(sizes), function(row) if (sizes[row] > 0) describe_row(row) else NA_character_, "")
  }
  list(drivers = each(drivers), populations = each(populations), differences = differences)
}

# A population is named by the three markers in which it is furthest from the mean reference cell.
name_population <- function(deviations, markers) {
  top <- sort(utils::head(order(-abs(deviations)), 3))
  toString(paste(markers[top], ifelse(deviations[top] > 0, "high", "low")))
}

# The drivers for a model of format version 1 or 2, which does not store the healthy means. They are the markers
# with the largest shares of the squared residuals.
describe_errors <- function(shares, residuals) {
  of_row <- function(row) {
    top <- utils::head(order(shares[row, ], decreasing = TRUE), 3)
    signs <- ifelse(residuals[row, top] < 0, "-", "+")
    toString(sprintf("%s (%s%.0f%%)", colnames(shares)[top], signs, 100 * shares[row, top]))
  }
  ifelse(stats::complete.cases(shares), vapply(seq_len(nrow(shares)), of_row, ""), NA_character_)
}
