# Reads the arguments `features` and `weights`, which say which genes an analysis uses and how much each counts.

# Returns the positions of the chosen features, or NULL for all of them.
choose_features <- function(features, cells, argument = "features") {
  if (is.null(features)) {
    features <- if (holds_intensities(cells)) is_default_marker(cells) else is_gene(cells)
    if (all(features) && !holds_intensities(cells)) {
      return(NULL)
    }
  }
  if (is_text(features) && length(features) > 0) {
    features <- feature_aliases(cells, as.character(features))
    report_unknown(features, rownames(cells), argument)
    # Every gene of a duplicated name is kept.
    rank <- match(rownames(cells), features)
    return(order(rank)[seq_len(sum(!is.na(rank)))])
  }
  positions <- if (length(features) > 0) unique(resolve_index(features, nrow(cells), NULL, "feature"))
  if (length(positions) == 0) {
    fail("{.arg {argument}} selects no gene.")
  }
  positions
}

# A study tests the markers of its `usual_class`. Without those it leaves out scatter, which follows the instrument's
# settings and has several channels for one property.
asked_features <- function(asked, cells) {
  if (!is.null(asked$features) || is.null(asked$usual_class)) {
    return(asked$features)
  }
  of_class <- which(private(cells)$feature_data[["marker_class"]] %in% asked$usual_class)
  is_cytometry <- length(of_class) == 0 && values_of(cells)$kind == "intensities"
  stains <- if (is_cytometry) which(is_default_marker(cells) & !is_scatter(channel_names_of(cells)))
  Find(length, list(of_class, stains))
}

# One weight for each chosen gene, or NULL.
gene_weights <- function(weights, cells, features) {
  if (is.null(weights)) {
    return(NULL)
  }
  weights <- drop(weights)
  if (!(is.numeric(weights) || is.logical(weights)) || !all(is.finite(weights))) {
    fail("{.arg weights} must be numbers, with none missing or infinite.")
  }
  if (any(weights < 0)) {
    fail("{.arg weights} must not be negative, but the smallest is {min(weights)}.")
  }
  chosen <- features %||% seq_len(nrow(cells))
  weights <- if (!is.null(names(weights)) && !identical(names(weights), rownames(cells))) {
    names(weights) <- gene_aliases(cells, names(weights))
    weights_by_name(weights, rownames(cells)[chosen])
  } else if (length(weights) == nrow(cells)) {
    weights[chosen]
  } else if (length(weights) == length(chosen)) {
    weights
  } else {
    fail(
      "{.arg weights} has {length(weights)} value{?s}, but there are {length(chosen)} genes.",
      i = "Name the weights to give them for only some genes."
    )
  }
  if (all(weights == 0)) {
    fail("Every gene has a weight of zero.")
  }
  as.double(weights)
}

weights_by_name <- function(weights, genes) {
  matched <- by_gene(weights, genes, "weights")
  if (anyNA(matched)) {
    tell("{sum(is.na(matched))} of the {length(genes)} genes are not in {.arg weights}, so they weigh zero.")
  }
  replace(matched, is.na(matched), 0)
}

# Named values in the order of `genes`, with NA for a gene that has none.
by_gene <- function(values, genes, argument) {
  repeated <- intersect(names(values)[duplicated(names(values))], genes)
  if (length(repeated) > 0) {
    fail("{.arg {argument}} names {.val {utils::head(repeated)}} more than once.")
  }
  report_unknown(names(values), genes, argument)
  values[match(genes, names(values))]
}

report_unknown <- function(names, genes, argument) {
  if (length(names) == 0) {
    fail("{.arg {argument}} names no gene.")
  }
  is_known <- names %in% genes
  unknown <- unique(names[!is_known])
  if (!any(is_known)) {
    fail(
      "None of the names in {.arg {argument}} is a gene of the data.",
      i = "{.arg {argument}} has {.val {utils::head(names, 3)}}.",
      i = if (is.null(genes)) "The genes have no names." else "The data have {.val {utils::head(genes, 3)}}."
    )
  }
  if (length(unknown) > 0) {
    example <- encodeString(unknown[1], quote = "\"")
    count <- count_of(length(unknown), "name")
    tell_text(sprintf("Ignored %s in %s that the data lack, such as %s.", count, quoted(argument), example))
  }
}
