#' How far cells and samples are from the reference
#'
#' `abnormality_scores()` compares each sample with the healthy reference of a model from [fit_abnormality()], and
#' tests whether the sample could come from one more healthy donor. `predict()` scores single cells.
#'
#' @details
#' A sample can be abnormal in four ways:
#' * Its cells may be of the usual kinds, but in unusual numbers. `shift` measures that.
#' * A few of its cells may be of a kind that healthy samples lack. `outlying` measures that.
#' * A marker may be higher or lower throughout. `drivers` shows that.
#' * Most of its cells may be unlike any healthy cell. `abnormality`, the score of scQUEST, measures that.
#'
#' The p-value and the first score, `deviation`, combine a test of each. They need at least three reference
#' samples, each from a different donor, and have little power with fewer than about eight. The last test is left
#' out if the model has one network, or was fitted by cellshift 0.3.0. Gate `newdata` in the
#' same way as the reference. A row of the result that holds only a part of a sample, or that pools several samples,
#' gets no p-value. `cellshift_manual("abnormality")` has the equations and the limits.
#'
#' A single cell has two measures. Its *novelty* says how rare cells like it are in the reference. It is on a log10
#' scale, so a novelty of 3 means that healthy cells are about a thousand times sparser around this cell than around
#' a typical one. Its *score* says how badly the model's autoencoders reconstruct it from a compressed summary of
#' its markers.
#'
#' A residual is a marker's value minus its reconstruction, on a scale where the reference cells run from 0 to 1.
#' Each network scores a cell by its mean squared residual, and the cell's score is the mean over the networks. The
#' residuals and reconstructions that `predict()` returns are also means over the networks. With several networks, a
#' cell's score is therefore a little higher than the mean square of those residuals.
#'
#' @param model,object A result of [fit_abnormality()].
#' @param newdata The cells to score, in any form that [fit_abnormality()] takes. Give them on the same scale as the
#'   cells that the model was fitted to, because the model applies its own transformation.
#' @param by How to group the cells into rows of the result: one or more column names, or one value per cell.
#' @param samples The sample that each cell comes from: a column name, or one value per cell. Reference samples are
#'   recognised by their names alone, so that each is compared only with the other reference samples. A new donor
#'   should therefore not have a reference sample's name. The default is the column that was named when fitting.
#'   Without that, `abnormality_scores()` uses a column of `by` that has the name of some reference sample among its
#'   values, or else a column called `sample`. If there is neither, it gives no p-values.
#' @param type What `predict()` returns for each cell: `"score"`, `"residual"`, `"reconstruction"` or `"novelty"`.
#' @param ... Not used.
#' @inheritParams scDist
#' @return `predict()` gives a score or a novelty for each cell, or a cells × markers matrix of residuals or
#' reconstructions. A cell with a missing intensity gets `NA`.
#'
#' `abnormality_scores()` gives a data frame with a row for each group of `by`, which `plot()` draws. Its columns
#' are:
#' * `deviation`: the evidence of all the tests, as the normal quantile of `p.val`. Healthy samples mostly lie
#'   between -1 and 1.5, and a value over 1.64 has `p.val < 0.05`. Use it to rank samples or to compare groups.
#' * `shift`: how far the distribution of the sample's cells lies from that of the reference samples. It is 0 when
#'   the two are alike, and 1 when they do not overlap.
#' * `p.val`: the chance that a new healthy donor would look at least as abnormal. It is not adjusted for the number
#'   of samples tested.
#' * `outlying`: the share of the sample's cells whose novelty is above the 99.9th percentile of the reference
#'   cells. A healthy sample has about 0.001.
#' * `detectable`: the limit of detection in a sample of this size. It is the smallest share of foreign cells that
#'   would give `p.val < 0.05` nine times in ten, if those cells lay far from every healthy cell.
#' * `abnormality`: the median score of the sample's cells.
#' * `n.cells`: the number of cells that have a score.
#' * `drivers`: the three to five markers that most set the sample apart. Each is followed by its mean in the sample
#'   minus its healthy mean, on the transformed scale. The attribute `"differences"` has this difference for every
#'   marker.
#' * `populations`: the population that grew most and the one that shrank most, each with its share of this sample
#'   and of healthy samples. An excess of outlying cells is described too. These populations are regions that the
#'   model found for itself, and each is named by the three markers in which it is furthest from the mean healthy
#'   cell.
#'
#' The attribute `"markers"` has each marker's share of the squared residuals in each row.
#'
#' A model that was fitted by cellshift 0.2.0 gives a smaller table, with no shift and no test. There, `outlying` is
#' the share of cells whose score is above the reference's 99th percentile, and `drivers` gives the markers' shares
#' of the squared residuals.
#' @seealso [plot_scores()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 3, tumours = 3, cells = 300)
#' model <- fit_abnormality(cohort, reference = cohort$group == "healthy", samples = "sample")
#' abnormality_scores(model, cohort, by = c("sample", "group"))
#' head(predict(model, cohort, type = "residual"))
#' @export
abnormality_scores <- function(model, newdata, by, samples = NULL, assay = NULL, layer = NULL, threads = NULL) {
  check_model(model, "cellshift_abnormality", "fit_abnormality")
  with_notices({
    cells <- as_marker_set(newdata, assay, layer, list(by, samples, model$sample_column))
    groups <- group_cells(cells, by)
    keys <- groups$keys
    samples <- find_samples(model, cells, groups, samples)
    request <- list(type = "score", groups = groups$codes, group_count = length(keys[[1]]))
    found <- score_cells(model, cells, samples$of_cells, request, threads)
    summed <- function(...) run_rust(wrap__summarise_scores, ..., threads = threads, task = "Summing up")
    figures <- summed(found$values, groups$codes, request$group_count, model$threshold)
    names(figures) <- c("abnormality", "outlying", "n.cells")
    labels <- lapply(keys, as.character)
    shares <- found$sums$squares / ifelse(figures$n.cells > 0, rowSums(found$sums$squares), NA)
    dimnames(shares) <- list(do.call(paste, c(unname(labels), sep = ":")), model$preprocessing$markers)
    if (is.null(model$reference)) {
      table <- list2DF(c(labels, figures, list(drivers = describe_errors(shares, found$sums$residuals))))
    } else {
      table <- compare_with_reference(model, found$sums, labels, figures, samples_of_rows(groups, samples))
      rownames(attr(table, "differences")) <- rownames(shares)
    }
    structure(table, markers = shares, version = own_version())
  })
}

compare_with_reference <- function(model, sums, labels, figures, rows) {
  references <- length(model$reference$n.cells)
  own <- match(rows$sample, names(model$left_out))
  tests <- c(test_samples(model, sums, own), list(outlying = sums$beyond[, 1] / figures$n.cells))
  tests <- lapply(tests, function(values) ifelse(figures$n.cells > 0, values, NA_real_))
  of_whole <- c("deviation", "p.val", "detectable")
  tests[of_whole] <- lapply(tests[of_whole], replace, !rows$is_whole, NA)
  if (references < fewest_references) {
    tell(
      "There are no p-values: they need {fewest_references} reference samples, and the model has {references}.",
      i = if (is.null(model$left_out)) "Give {.arg samples} to {.fn fit_abnormality}."
    )
  } else if (!rows$are_known) {
    tell(
      "There are no p-values: only whole samples can be tested, and nothing says which sample each cell is from.",
      i = "Give {.arg samples}. It can be the same as {.arg by}."
    )
  } else if (!all(rows$is_whole)) {
    tell(
      "{sum(!rows$is_whole)} row{?s} {?has/have} no p-value, for holding a part of a sample or several samples.",
      i = "The shift of such a row is its distance from whole reference samples."
    )
  }
  words <- describe_differences(model, sums, own)
  columns <- tests[c("deviation", "shift", "p.val", "outlying", "detectable")]
  structure(
    list2DF(c(labels, columns, figures[c("abnormality", "n.cells")], words[c("drivers", "populations")])),
    class = c("cellshift_abnormality_scores", "cellshift_table", "data.frame"),
    differences = nan_as_na(words$differences),
    references = references
  )
}

# Works out which sample each cell is from. Returns the samples `of_cells`, as known_samples() does, and also those
# `of_rows` if one of the keys of `groups` holds them.
find_samples <- function(model, cells, groups, samples) {
  samples <- samples %||% fitted_column(model, cells)
  key <- if (is.null(samples)) Find(function(key) any(levels(key) %in% names(model$left_out)), groups$keys)
  stand_in <- if (!is.null(key)) coded_factor(as.integer(key)[groups$codes], levels(key))
  if (is.null(samples) && is.null(key) && !is.null(model$reference) && has_column(cells, "sample")) {
    samples <- "sample"
  }
  if (rlang::is_string(samples) && groups$are_columns) {
    key <- groups$keys[[samples]]
  }
  list(of_cells = known_samples(model, cells, samples, stand_in), of_rows = key)
}

# For each row of the result, returns the `sample` that its cells come from, and whether the row `is_whole`, which
# means that it holds all of one sample and nothing else. `are_known` says whether there were samples to go by.
samples_of_rows <- function(groups, samples) {
  pairs <- if (!is.null(samples$of_rows)) {
    list(row = seq_along(samples$of_rows), sample = as.character(samples$of_rows))
  } else if (!is.null(samples$of_cells)) {
    first <- which(!duplicated(combine_codes(list(groups$codes, samples$of_cells))) & !is.na(groups$codes))
    list(row = as.integer(groups$codes[first]), sample = as.character(samples$of_cells[first]))
  } else {
    list(row = integer(), sample = character())
  }
  is_single <- tabulate(pairs$row, length(groups$keys[[1]])) == 1
  sample <- replace(pairs$sample[match(seq_along(is_single), pairs$row)], !is_single, NA)
  # A row that holds whole files counts as a whole sample, even if its donor has other files too.
  is_part <- !groups$are_files & sample %in% pairs$sample[duplicated(pairs$sample, incomparables = NA)]
  list(sample = sample, is_whole = !is.na(sample) & !is_part, are_known = !all(is.na(pairs$sample)))
}

#' @export
print.cellshift_abnormality_scores <- function(x, ...) {
  table <- structure(x, class = "data.frame")
  if (!is_abnormality_table(x) || !all(c("p.val", "detectable", "drivers", "populations") %in% names(x))) {
    print(table, ...)
    return(invisible(x))
  }
  flagged <- which(x$p.val < 0.05)
  if (!is.null(attr(x, "references")) && !all(is.na(x$p.val))) {
    heading <- "%d of %d differ from the %d reference samples, at p < 0.05\n\n"
    cat(sprintf(heading, length(flagged), sum(!is.na(x$p.val)), attr(x, "references")))
  }
  table$p.val <- formatC(x$p.val, digits = 2, format = "g")
  table[c("outlying", "detectable")] <- lapply(table[c("outlying", "detectable")], fine_percent)
  print(table[setdiff(names(table), "populations")], digits = 3, row.names = FALSE)
  shown <- utils::head(if (all(is.na(x$p.val))) order(-x$shift) else flagged[order(x$p.val[flagged])], 10)
  if (length(shown) > 0) {
    cat("\nPopulations of the most abnormal, against healthy samples:\n")
    print_fields(stats::setNames(x$populations[shown], row_labels(x)[shown]))
  }
  invisible(x)
}

fine_percent <- function(share) {
  ifelse(is.na(share), "NA", paste0(trimws(formatC(100 * share, digits = 2, format = "fg")), "%"))
}

is_abnormality_table <- function(x) {
  is.data.frame(x) && all(c("abnormality", "outlying", "n.cells") %in% names(x)[-1]) && nrow(x) > 0
}

# The names of the columns that came from `by`, which are those before the first figure.
key_columns <- function(scores) {
  names(scores)[seq_len(max(1, min(match(c("deviation", "shift", "abnormality"), names(scores)), na.rm = TRUE) - 1))]
}

row_labels <- function(scores, keys = key_columns(scores)) {
  do.call(paste, c(unname(as.list(scores)[keys]), sep = ": "))
}

# Groups the cells by `by`. Returns each cell's group number as `codes`, and the groups' labels as `keys`, with one
# vector for each column of `by`. Groups are sorted by their keys. `are_columns` is TRUE if `by` names columns, and
# `are_files` if those are all in the sample sheet.
group_cells <- function(cells, by) {
  are_columns <- is.character(by) && length(by) <= 10 && (length(by) != ncol(cells) || all(by %in% column_names(cells)))
  by <- if (are_columns) rlang::set_names(as.list(by), by) else list(sample = by)
  # Columns of the sample sheet are combined while they have one row for each sample, which is much cheaper than
  # combining them for millions of cells.
  sheet <- private(cells)$samples$table
  is_of_samples <- are_columns && are_in_sheet(cells, names(by))
  read <- function(key) if (is_of_samples) as_labels(read_column(sheet, key, "by")) else cell_labels(cells, key, "by")
  keys <- lapply(by, read)
  groups <- Reduce(function(outer, inner) as_labels((unclass(outer) - 1) * nlevels(inner) + unclass(inner)), keys)
  codes <- if (is_of_samples) spread_over_cells(cells, as.integer(groups)) else groups
  used <- which(tabulate(codes, nlevels(groups)) > 0)
  if (length(used) == 0 || length(used) > 20000) {
    fail("{.arg by} makes {length(used)} groups, and must make between 1 and 20,000.")
  }
  if (length(used) < nlevels(groups)) {
    codes <- match(seq_len(nlevels(groups)), used)[codes]
  }
  keys <- lapply(keys, `[`, match(used, unclass(groups)))
  list(codes = codes, keys = keys, are_columns = are_columns, are_files = is_of_samples)
}
