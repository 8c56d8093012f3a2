# Which reference cells each fold leaves out, so that they can be scored by a fit that did not see them. A fold is
# one network of an abnormality model, or one density of a cross-validation. A set of folds is an integer with a
# bit for each of them.

fold_bit <- function(fold) {
  bitwShiftL(1L, fold - 1L)
}

# Assigns the reference samples to the folds that will leave them out. Returns each sample's set of folds, named by
# sample.
leave_out <- function(samples, folds) {
  if (is.null(samples)) {
    return(NULL)
  }
  names <- levels(as_labels(samples))
  turns <- seq_len(max(folds, length(names))) - 1L
  sample <- sample.int(length(names))[turns %% length(names) + 1L]
  stats::setNames(as.integer(rowsum(fold_bit(turns %% folds + 1L), sample)), names)
}

# Returns, for each cell, the set of folds that did not see it and so may score it. `left_out` is from leave_out().
# NULL means that every fold may score every cell. If the folds left out cells and not samples, a hash of a cell's
# values says which fold left it out, so the cell is recognised in any order or subset.
unseen_by <- function(left_out, folds, cells, kept, samples, positions, threads, is_reference = FALSE) {
  of_sample <- match(levels(samples), names(left_out))
  if (folds == 1 || !is_reference && all(is.na(of_sample))) {
    return(NULL)
  }
  every_fold <- sum(fold_bit(seq_len(folds)))
  if (length(left_out) > 1) {
    unseen <- replace(unname(left_out)[of_sample], is.na(of_sample), every_fold)[samples]
    return(if (anyNA(unseen)) replace(unseen, is.na(unseen), every_fold) else unseen)
  }
  by_values <- fold_bit(fingerprints(cells, kept, positions, threads) %% folds + 1L)
  replace(by_values, is.na(by_values) | if (is_reference) FALSE else is.na(of_sample[samples]), every_fold)
}
