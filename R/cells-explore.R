#' Look at cells, and take a parent population
#'
#' These functions explore a `cell_set` before any model is fitted. `cells$CD3` gives a marker's value in each cell,
#' `subset()` keeps the cells that meet a condition, and `summary()` describes each marker.
#'
#' Cytometry intensities are on the transformed scale here. [plot_histograms()] and [plot_density()]
#' label their axes on it with `units = "transformed"`, and [gate_cells()] takes the instrument's units.
#'
#' Genes have their stored values. A name is looked
#' up first among the columns of [cell_data()], and then among the markers or genes. If a column is called `kit` and
#' a gene `KIT`, each is found by its own spelling.
#'
#' @param x,object A `cell_set`.
#' @param subset A condition on markers and columns, such as `CD45 > 2 & DNA1 > 4`. Put backticks around a name that
#'   has a hyphen or a space, such as HLA-DR. A cell for which the condition is `NA` is left out.
#' @param ... Not used.
#' @return `subset()` gives a `cell_set`. `summary()` gives a list, in which `cells` and `features` are the numbers
#' of each, and `samples` has the number of cells in each sample. Its `markers` is a table of each marker's
#' quantiles, from up to 50,000 evenly spaced cells. For gene expression, that table has the quantiles of the cells'
#' totals instead. After [clean_cells()] it has `lost`, and after [gate_cells()] it has `gates`, with `checked` for the
#' counts that a workspace stored.
#' @examples
#' folder <- tempfile()
#' write_fcs(
#'   simulate_cytometry(healthy = 2, tumours = 2, cells = 500), folder, by = "sample", columns = NULL
#' )
#' cells <- read_fcs(folder)
#' summary(cells)
#' t_cells <- subset(cells, CD45 > 2 & CD3 > 2)
#' range(t_cells$CD3)
#' @export
subset.cell_set <- function(x, subset, ...) {
  rlang::check_dots_empty()
  condition <- rlang::enquo(subset)
  if (rlang::quo_is_missing(condition)) {
    fail("{.arg subset} must be a condition, such as {.code CD45 > 2}.")
  }
  names <- all.vars(condition)
  values <- Filter(Negate(is.null), lapply(rlang::set_names(names), function(name) x[[name]]))
  is_kept <- tryCatch(rlang::eval_tidy(condition, values), error = identity)
  if (inherits(is_kept, "error")) {
    unknown <- Filter(function(name) !exists(name, rlang::quo_get_env(condition)), setdiff(names, names(values)))
    if (length(unknown) > 0) {
      refuse_unknown_name(x, unknown)
    }
    fail("{.arg subset} could not be worked out: {conditionMessage(is_kept)}.")
  }
  if (!is.logical(is_kept) || length(is_kept) != ncol(x)) {
    fail("{.arg subset} must be TRUE or FALSE for each of the {ncol(x)} cells, not {describe(is_kept)}.")
  }
  if (!any(is_kept, na.rm = TRUE)) {
    ranges <- lapply(Filter(is.numeric, values), function(own) span(signif(own[is.finite(own)], 3)))
    fail(
      "No cell meets the condition {.code {rlang::as_label(condition)}}.",
      i = if (length(ranges) > 0) "Here {paste(names(ranges), 'runs from', ranges)}."
    )
  }
  x[, which(is_kept)]
}

refuse_unknown_name <- function(cells, names) {
  near <- near_matches(names, c(column_names(cells), rownames(cells)))
  fail(
    "The cells have no marker or column called {.or {.val {names}}}.",
    i = if (length(near) > 0) "Did you mean {.or {.val {near}}}?",
    i = "A name with a hyphen or a space needs backticks."
  )
}

# The position of the one feature that `name` stands for, or NULL. The name of a class of markers gives NULL.
feature_position <- function(cells, name) {
  is_class <- !name %in% rownames(cells) && tolower(name) %in% private(cells)$feature_data$marker_class
  found <- if (!is_class) intersect(feature_aliases(cells, name), rownames(cells))
  if (length(found) == 1) find_markers(cells, found)
}

# A marker's transformed values or a gene's stored ones, or NULL if `name` is neither.
feature_column <- function(cells, name) {
  position <- feature_position(cells, name)
  if (!is.null(position)) {
    values <- marker_values(cells, seq_len(ncol(cells)), position)
    c(transform_markers(values, shown_cofactors(cells, position)))
  }
}

shown_cofactors <- function(cells, positions) {
  if (holds_intensities(cells)) choose_cofactor("auto", cells, seq_len(ncol(cells)), positions)$cofactor
}

#' @rdname subset.cell_set
#' @export
summary.cell_set <- function(object, ...) {
  probabilities <- c(0.01, 0.25, 0.5, 0.75, 0.99)
  some <- function(most) evenly_spaced(seq_len(ncol(object)), min(ncol(object), most))
  if (holds_intensities(object) || nrow(object) <= 100) {
    panel <- list(markers = seq_len(nrow(object)), cofactor = shown_cofactors(object, seq_len(nrow(object))))
    cells <- object[, some(50000)]
    all <- one_group(ncol(cells))
    quantiles <- do.call(cbind, lapply(marker_quantiles(cells, panel, all, all, probabilities)$quantiles, c))
    table <- data.frame(marker = marker_names(object))
    table$used <- if (holds_intensities(object)) is_default_marker(object)
    table$cofactor <- panel$cofactor
  } else {
    totals <- survey(object, list(private(object)$columns[some(5000)]), NULL)$depth
    quantiles <- t(stats::quantile(totals, probabilities))
    table <- data.frame(marker = "total of a cell")
  }
  colnames(quantiles) <- paste0(100 * probabilities, "%")
  found <- list(
    cells = ncol(object),
    features = nrow(object),
    samples = if (has_column(object, "sample")) c(table(as_labels(object$sample))),
    markers = cbind(table, quantiles),
    lost = private(object)$cleaning$lost,
    gates = if (!is.null(private(object)$gating)) gate_table(object, samples_or_all(object)),
    checked = private(object)$gating$checked
  )
  structure(found, class = "summary.cell_set")
}

#' @export
print.summary.cell_set <- function(x, ...) {
  cat(sprintf("%s and %s\n", count_of(x$cells, "cell"), count_of(x$features, "feature")))
  if (length(x$samples) > 0) {
    cat(sprintf("%s, of %s\n", count_of(length(x$samples), "sample"), count_of(x$samples, "cell", TRUE)))
  }
  cat(if (is.null(x$markers$cofactor)) "\nQuantiles:\n" else "\nQuantiles of asinh(x / cofactor):\n")
  print(list2DF(lapply(x$markers, function(own) if (is.double(own)) round(own, 2) else own)), row.names = FALSE)
  if (!is.null(x$lost)) {
    cat("\nEvents found by cleaning:\n")
    print(x$lost, row.names = FALSE)
  }
  if (!is.null(x$gates)) {
    cat("\nPercentages of each gate's parent:\n")
    quantiles <- tapply(x$gates$percent, x$gates$gate, stats::quantile, c(0, 0.5, 1), na.rm = TRUE)
    print(`colnames<-`(round(do.call(rbind, quantiles), 2), c("lowest sample", "median", "highest")))
  }
  invisible(x)
}
