# Chooses the cells that are held out of training. `labels` and `samples` are factors, and `samples` may be NULL.

# The positions of about `share` of each class's cells. Each class of two or more gives at least one, and keeps one.
hold_out_cells <- function(labels, share) {
  sizes <- tabulate(labels, nlevels(labels))
  draw <- function(size, end) end - size + sample.int(size, max(0, min(max(1, round(share * size)), size - 1)))
  order(unclass(labels))[unlist(Map(draw, sizes, cumsum(sizes)))]
}

# The positions of the cells of about `share` of the samples. A sample is not taken if that would leave some class
# with under a quarter of its cells, so there may be none. Further samples are taken, up to half of them all, if
# they have a class that the held-out samples still lack.
hold_out_samples <- function(labels, samples, share) {
  counts <- class_counts(labels, samples)
  present <- which(rowSums(counts) > 0)
  needed <- pmax(2, colSums(counts) / 4)
  held <- integer()
  for (sample in present[sample.int(length(present))]) {
    taken <- colSums(counts[held, , drop = FALSE])
    is_wanted <- length(held) < max(1, round(share * length(present))) ||
      length(held) < length(present) %/% 2 && any(counts[sample, taken == 0] > 0)
    if (is_wanted && all(colSums(counts) - taken - counts[sample, ] >= needed | counts[sample, ] == 0)) {
      held <- c(held, sample)
    }
  }
  which(as.integer(samples) %in% held)
}

test_cells <- function(labels, samples, share) {
  if (share == 0) {
    return(integer())
  }
  if (is.null(samples)) {
    return(hold_out_cells(labels, share))
  }
  held <- hold_out_samples(labels, samples, share)
  if (length(held) == 0) {
    fail(
      "None of the {nlevels(samples)} sample{?s} can be held out, since each has most of the cells of some class.",
      i = "Leave out {.arg samples} to hold out cells instead."
    )
  }
  held
}

# Holds out whole samples for validation if there are enough to spare, and otherwise single cells.
validation_cells <- function(labels, samples, share) {
  if (share == 0) {
    return(integer())
  }
  held <- if (length(unique(samples)) >= 4) hold_out_samples(labels, samples, share)
  if (length(held) > 0) held else hold_out_cells(labels, share)
}

# Each cell's fold. The cells of each class are spread evenly over the folds. With `samples`, whole samples are
# spread instead, grouped by their commonest class.
assign_folds <- function(labels, samples, folds) {
  deal <- function(strata) {
    shuffled <- sample.int(length(strata))
    replace(integer(length(strata)), shuffled[order(strata[shuffled])], rep_len(seq_len(folds), length(strata)))
  }
  if (is.null(samples)) {
    return(deal(labels))
  }
  if (nlevels(samples) < folds) {
    fail("{.arg folds} is {folds}, but the data have only {nlevels(samples)} sample{?s} to hold out.")
  }
  counts <- class_counts(labels, samples)
  fold <- deal(max.col(counts, "first"))
  by_fold <- rowsum(counts, fold)
  stranded <- levels(labels)[colSums(by_fold) - apply(by_fold, 2, max) < 2]
  if (length(stranded) > 0) {
    fail("The cells of {.val {stranded}} come from too few samples to be held out by sample.")
  }
  fold[samples]
}
