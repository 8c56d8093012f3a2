# Labels and positions.

is_plain_vector <- function(values) {
  is.atomic(values) && !is.null(values) && NCOL(values) == 1
}

# A plain factor of the labels in use. Blank labels are missing.
as_labels <- function(values) {
  if (is.factor(values)) {
    labels <- levels(values)
    codes <- values
  } else {
    distinct <- sort(unique(as.vector(values)))
    labels <- as.character(if (is.object(values)) values[match(distinct, as.vector(values))] else distinct)
    codes <- match(as.vector(values), distinct)
  }
  used <- unique(labels[tabulate(codes, length(labels)) > 0 & !is.na(labels) & nzchar(trimws(labels))])
  if (
    identical(attributes(codes)[c("levels", "class")], list(levels = used, class = "factor")) && is.null(names(codes))
  ) {
    return(codes)
  }
  structure(match(labels, used)[codes], levels = used, class = "factor")
}

is_whole <- function(columns, count) {
  length(columns) == count && !is.unsorted(columns, strictly = TRUE)
}

evenly_spaced <- function(values, most) {
  values[unique(round(seq(1, length(values), length.out = most)))]
}

has_twin_in_any_case <- function(names) {
  lower <- tolower(names)
  lower %in% lower[duplicated(lower)]
}

class_counts <- function(labels, samples) {
  cell <- as.integer(samples) + nlevels(samples) * (as.integer(labels) - 1L)
  matrix(tabulate(cell, nlevels(samples) * nlevels(labels)), nlevels(samples))
}
