# What a classifier remembers of its training cells, to notice cells and samples that are unlike them.

# Returns the classes' `densities`, the `novelty_limit`, and the `usual` range of each marker in each class, which
# is from its 5th to its 95th percentile. `labels` and `samples` have a value for each of the `kept` cells.
describe_known_cells <- function(model, cells, kept, labels, samples, threads) {
  folds <- 5
  most <- density_cells(model, 10000)
  # The limit needs the classes in their true proportions, so it is set on the random sample `fair`. The densities
  # need enough cells of every class, so `drawn` adds more cells of the rare classes.
  fair <- if (length(kept) > most) sort(sample.int(length(kept), most)) else seq_along(kept)
  is_rare <- tabulate(labels[fair], nlevels(labels)) < pmin(tabulate(labels, nlevels(labels)), most / 20)
  rare <- if (any(is_rare)) which(is_rare[labels])
  drawn <- sort(union(fair, if (any(is_rare)) rare[draw_per_sample(as_labels(labels[rare]), most / 20)]))
  labels <- labels[drawn]
  left_out <- fold_bit(calibration_folds(labels, samples[drawn], folds))
  model$densities <- fit_densities(model, cells, kept[drawn], left_out, folds, labels, threads = threads)$densities

  request <- list(type = "novelty", left_out = left_out[match(fair, drawn)])
  novelty <- classify(model, cells, kept[fair], request, threads)$values
  typical <- stats::median(novelty)
  panel <- model_panel(model, cells)
  # The check of drift groups new cells by their predicted classes, so the training cells are grouped that way too.
  classes <- classify(model, cells, kept[drawn], list(type = "class"), threads)$values
  usual <- marker_quantiles(cells[, kept[drawn]], panel, one_group(length(drawn)), classes, c(0.05, 0.95), NA, threads)
  list(
    densities = with_zero_at(model$densities[1], typical),
    # Adding 0.5, a factor of about three in density, keeps the cells that are merely at the edge of their class.
    novelty_limit = stats::quantile(novelty, 0.995, names = FALSE) - typical + 0.5,
    usual = stats::setNames(lapply(usual$quantiles, matrix, ncol = nlevels(labels)), c("low", "high"))
  )
}

# Each cell's fold, for setting the limit on novelty. Whole samples are left out together, so that the limit suits a
# new sample. If a class would then lie mostly in one fold, its cells are assigned one by one instead, because the
# other folds would have too few of them to learn from.
calibration_folds <- function(labels, samples, folds) {
  singly <- assign_folds(labels, NULL, folds)
  if (is.null(samples)) {
    return(singly)
  }
  by_sample <- (sample.int(nlevels(samples)) %% folds + 1)[samples]
  counts <- class_counts(labels, factor(by_sample, seq_len(folds)))
  ifelse((apply(counts, 2, max) > 0.9 * colSums(counts))[labels], singly, by_sample)
}

# Warns of the samples in which a class's median lies outside the range of 90% of its training cells.
# `samples` is NULL, a column's name, or one value for each cell.
warn_of_drift <- function(model, cells, samples, threads) {
  fewest_cells <- 30
  # A subset of the cells is enough for medians, and saves reading a large cohort a second time.
  enough <- max(density_cells(model, 50000), 200 * length(private(cells)$parts))
  some <- evenly_spaced(seq_len(ncol(cells)), min(ncol(cells), enough))
  is_by_cell <- !is.null(samples) && !rlang::is_string(samples)
  groups <- if (is_by_cell) cell_labels(cells, samples, "samples")[some]
  cells <- cells[, some]
  groups <- groups %||% if (is.null(samples)) one_group(length(some)) else cell_labels(cells, samples, "samples")
  classes <- classify(model, cells, NULL, list(type = "class"), threads)$values
  counts <- t(class_counts(classes, groups))
  is_judged <- counts >= fewest_cells & counts >= 0.05 * rep(colSums(counts), each = nrow(counts))
  groups[colSums(is_judged)[groups] == 0] <- NA
  groups <- as_labels(groups)
  if (nlevels(groups) == 0) {
    return(invisible())
  }
  medians <- marker_quantiles(cells, model_panel(model, cells), groups, classes, 0.5, NA, threads)$quantiles[[1]]
  # Without a margin, a marker that is the same in nearly all cells of a class would drift at the slightest change.
  margin <- 0.03 * (model$preprocessing$high - model$preprocessing$low)
  excess <- (pmax(medians - c(model$usual$high), 0) + pmin(medians - c(model$usual$low), 0)) / pmax(margin, 1e-6)
  excess[is.na(excess) | !rep(is_judged[, colSums(is_judged) > 0], each = length(margin))] <- 0
  drifted <- which(apply(abs(excess) > 1, 3, any))
  if (length(drifted) > 0) {
    moves <- vapply(asplit(excess, 3)[drifted], describe_drift, "", model)
    moves <- if (is.null(samples)) moves else sprintf("%s (%s)", levels(groups)[drifted], moves)
    where <- if (!is.null(samples)) " in {length(moves)} sample{?s}"
    caution(
      paste0("Markers have drifted from the training cells", where, ": {moves}."),
      i = "A batch effect looks like this, and so does a large population that is new. Check the labels there.",
      class = "cellshift_drift"
    )
  }
}

# Names up to three markers that have drifted in one sample. `excess` is markers × classes, and is above 1 or below
# -1 where a median has drifted.
describe_drift <- function(excess, model) {
  worst <- excess[cbind(seq_len(nrow(excess)), max.col(abs(excess), "first"))]
  top <- utils::head(order(-abs(worst)), min(3, sum(abs(worst) > 1)))
  toString(paste(model$preprocessing$markers[top], ifelse(worst[top] > 0, "high", "low")))
}
