#' How far cells and samples are from the reference
#'
#' `predict()` scores each cell, and `abnormality_scores()` sums them up by sample or tissue.
#'
#' Residuals are input minus reconstruction, on the scale where the reference runs from 0 to 1. They
#' and the reconstructions are means over the networks. A score is the mean of the networks' scores,
#' so with several networks it is a little more than the mean square of the residuals.
#'
#' @param model,object A result of [fit_abnormality()].
#' @param newdata Cells in any form that [fit_abnormality()] takes, on the scale that it was given.
#' @param by One or more column names, or one value per cell.
#' @param samples A column name, or one value per cell, so that a reference sample is scored by the
#'   networks that did not see it. The default is the column named when fitting, else `by`.
#' @param type `"score"`, `"residual"` or `"reconstruction"`.
#' @param ... Not used.
#' @inheritParams scDist
#' @return `predict()` gives a score for each cell, or a matrix of cells × markers. A cell with a
#'   missing intensity gets `NA`.
#'
#' `abnormality_scores()` gives a data frame with a row for each group:
#' * `abnormality`: the median score of its cells.
#' * `outlying`: the share of them above the reference's 99th percentile, which shows a sick
#'   minority that the median hides.
#' * `n.cells`: how many have a score.
#' * `drivers`: the three markers with most of its squared error, their shares, and whether they are
#'   on average higher (+) or lower (-) than reconstructed. The attribute `"markers"` has all shares.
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
    of_cell <- function(key) structure(as.integer(key)[groups$codes], levels = levels(key), class = "factor")
    stand_in <- Find(function(key) any(levels(key) %in% names(model$left_out)), keys)
    samples <- known_samples(model, cells, samples, if (!is.null(stand_in)) of_cell(stand_in))
    request <- list(type = "score", groups = groups$codes, group_count = length(keys[[1]]))
    found <- score_cells(model, cells, samples, request, threads)
    figures <- run_rust(
      wrap__summarise_scores,
      found$values,
      groups$codes,
      request$group_count,
      model$threshold,
      threads = threads,
      task = "Summing up"
    )
    figures <- stats::setNames(figures, c("abnormality", "outlying", "n.cells"))
    table <- list2DF(c(lapply(keys, as.character), figures))
    shares <- found$squares / ifelse(table$n.cells > 0, rowSums(found$squares), NA)
    dimnames(shares) <- list(do.call(paste, c(unname(table[names(keys)]), sep = ":")), model$preprocessing$markers)
    table$drivers <- vapply(
      seq_len(nrow(table)),
      function(row) describe_drivers(shares[row, ], found$residuals[row, ]),
      ""
    )
    structure(table, markers = shares, version = own_version())
  })
}

# Each cell's group as `codes`, and each group's labels as `keys`, by which the groups are sorted.
group_cells <- function(cells, by) {
  names_columns <- is.character(by) && (length(by) != ncol(cells) || all(by %in% column_names(cells)))
  by <- if (names_columns && length(by) <= 10) rlang::set_names(as.list(by), by) else list(sample = by)
  # What a sheet says of samples is combined before it is spread over millions of cells.
  sheet <- private(cells)$samples$table
  is_of_samples <- names_columns && are_in_sheet(cells, names(by))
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
  list(codes = codes, keys = lapply(keys, `[`, match(used, unclass(groups))))
}

#' @rdname abnormality_scores
#' @export
predict.cellshift_abnormality <- function(
  object,
  newdata,
  type = c("score", "residual", "reconstruction"),
  samples = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  ...
) {
  rlang::check_dots_empty()
  request <- list(type = check_choice(type, c("score", "residual", "reconstruction")))
  cells <- as_marker_set(newdata, assay, layer, list(samples, object$sample_column))
  score_cells(object, cells, known_samples(object, cells, samples), request, threads)$values
}

# Each cell's sample, as far as it matters and can be told.
known_samples <- function(model, cells, samples, stand_in = NULL) {
  if (is.null(model$left_out) || length(model$networks) == 1) {
    return(NULL)
  }
  samples <- samples %||% if (has_column(cells, model$sample_column)) model$sample_column
  if (is.null(samples) && is.null(stand_in)) {
    tell("Without {.arg samples}, any reference cells here are scored by networks that saw them.")
  }
  if (is.null(samples)) stand_in else cell_labels(cells, samples, "samples")
}

score_cells <- function(model, cells, samples, request, threads) {
  positions <- model_panel(model, cells)$markers
  refuse_other_scale(model$preprocessing, cells, positions)
  request$allowed <- allowed_networks(model, length(model$networks), cells, NULL, samples, positions, threads)
  found <- reconstruct(model, cells, NULL, request, threads)
  warn_of_range(model, found$ranges, share_of_markers = 0.75)
  found
}

reconstruct <- function(model, cells, kept, request, threads) {
  count <- if (is.null(kept)) ncol(cells) else length(kept)
  names <- if (is.null(kept)) colnames(cells)
  markers <- model$preprocessing$markers
  if (request$type == "score") {
    values <- numeric(count)
    names(values) <- names
  } else {
    require_room(count, length(markers))
    values <- matrix(0, count, length(markers), dimnames = list(names, markers))
  }
  panel <- model_panel(model, cells, kept)
  arguments <- function(rows) {
    by_cell <- if (!is.null(rows)) intersect(c("allowed", "groups"), names(request))
    list(model[network_fields], replace(request, by_cell, lapply(request[by_cell], `[`, rows)))
  }
  called <- call_by_range(wrap__reconstruct_cells, cells, panel, arguments, values, threads, "Scoring")
  total <- function(name) Reduce(`+`, lapply(called$found, `[[`, name))
  list(
    values = called$values,
    ranges = merge_ranges(called$found),
    residuals = total("residuals"),
    squares = total("squares")
  )
}

describe_drivers <- function(shares, residuals) {
  if (anyNA(shares)) {
    return(NA_character_)
  }
  top <- utils::head(order(shares, decreasing = TRUE), 3)
  toString(sprintf("%s (%s%.0f%%)", names(shares)[top], ifelse(residuals[top] < 0, "-", "+"), 100 * shares[top]))
}
