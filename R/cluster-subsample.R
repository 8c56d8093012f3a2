# What later steps take over from a clustering, which is often of a subsample.

# Returns the `markers` and `cofactor` to use with `labels`. If the labels are clusters and the user chose no
# markers, the clustering's markers are used, and so is a cofactor that the user gave for the clustering.
inherit_markers <- function(labels, markers, cofactor) {
  if (!inherits(labels, "cellshift_clusters") || !is.null(markers)) {
    return(list(markers = markers, cofactor = cofactor))
  }
  preprocessing <- labels$preprocessing
  is_inherited <- identical(cofactor, "auto") && upgraded(labels)$is_cofactor_given
  list(markers = preprocessing$markers, cofactor = if (is_inherited) preprocessing$cofactor else cofactor)
}

# The positions of the cells in their files. Such cells have no names, so this is how a subsample is found again.
places_in_files <- function(cells) {
  sizes <- private(cells)$samples$sizes
  if (!is.null(sizes)) {
    list(
      files = rlang::hash(list(sizes, as.character(private(cells)$samples$table$sample))),
      cells = private(cells)$columns
    )
  }
}

# As cell_labels(), but `labels` may be clusters of some of the cells. The other cells get NA.
labels_among <- function(cells, labels, argument) {
  if (!inherits(labels, "cellshift_clusters") || length(labels$cluster) >= ncol(cells)) {
    return(cell_labels(cells, labels, argument))
  }
  places <- places_in_files(cells)
  names <- names(labels$cluster)
  found <- if (!is.null(places)) {
    if (identical(places$files, labels$places$files)) match(labels$places$cells, places$cells)
  } else if (!is.null(names) && !anyDuplicated(colnames(cells))) {
    # A subsample of a table without row names has the original row numbers as its names.
    match(names, colnames(cells) %||% seq_len(ncol(cells)))
  }
  if (is.null(found) || anyNA(found)) {
    fail(
      "{.arg {argument}} are clusters of {length(labels$cluster)} cells that cannot be found among these.",
      i = "Give the subsample that was clustered, or the cells that it was drawn from."
    )
  }
  as_labels(labels$cell_type %||% labels$cluster)[match(seq_len(ncol(cells)), found)]
}
