# Labels and positions.

is_plain_vector <- function(values) {
  is.atomic(values) && !is.null(values) && NCOL(values) == 1
}

# Converts labels to a plain factor with no unused levels. Blank labels become NA.
as_labels <- function(values) {
  values <- as_plain_vector(values)
  if (is.factor(values)) {
    labels <- levels(values)
    codes <- values
  } else {
    distinct <- sort_labels(unique(as.vector(values)))
    labels <- as.character(if (is.object(values)) values[match(distinct, as.vector(values))] else distinct)
    codes <- match(as.vector(values), distinct)
  }
  labels <- decoded(labels)
  used <- unique(labels[tabulate(codes, length(labels)) > 0 & !is.na(labels) & nzchar(trimws(labels))])
  if (
    identical(attributes(codes)[c("levels", "class")], list(levels = used, class = "factor")) && is.null(names(codes))
  ) {
    return(codes)
  }
  coded_factor(match(labels, used)[codes], used)
}

# Sorts labels alphabetically, ignoring case, and in the same order in every locale. Missing values are dropped.
sort_labels <- function(labels) {
  if (!is.character(labels)) {
    return(sort(labels))
  }
  bytes <- as_utf8(labels)
  lower <- gsub("([A-Z]+)", "\\L\\1", bytes, perl = TRUE, useBytes = TRUE)
  as_bytes <- function(text) if (length(text) > 0) `Encoding<-`(text, "bytes") else text
  labels[order(as_bytes(lower), as_bytes(bytes), decreasing = c(FALSE, TRUE), method = "radix", na.last = NA)]
}

# Converts the column types of Bioconductor, haven and bit64 to the base vectors that they stand for.
as_plain_vector <- function(values) {
  if (inherits(values, "Rle")) {
    rep(S4Vectors::runValue(values), S4Vectors::runLength(values))
  } else if (inherits(values, "haven_labelled")) {
    labels <- sort(attr(values, "labels", exact = TRUE))
    codes <- as.vector(unclass(values))
    range <- attr(values, "na_range") %||% NA
    codes[which(codes %in% attr(values, "na_values") | codes >= range[1] & codes <= range[2])] <- NA
    # A measurement may have labels for only a few of its values.
    if (all(codes %in% c(labels, NA))) factor(codes, labels, names(labels)) else codes
  } else if (inherits(values, "integer64")) {
    rlang::check_installed("bit64")
    text <- bit64::as.character.integer64(values)
    if (any(abs(as.numeric(text)) >= 2^53, na.rm = TRUE)) text else as.numeric(text)
  } else {
    values
  }
}

# Whether the positions `columns` are all of 1 to `count`, in order.
is_whole <- function(columns, count) {
  length(columns) == count && !is.unsorted(columns, strictly = TRUE)
}

# Which block each of `positions` falls in, when blocks of these `sizes` are laid end to end.
block_of <- function(positions, sizes) {
  findInterval(positions - 1, cumsum(sizes)) + 1L
}

evenly_spaced <- function(values, most) {
  values[unique(round(seq(1, length(values), length.out = most)))]
}

# A samples × labels matrix of the numbers of cells, from two factors.
class_counts <- function(labels, samples) {
  cell <- as.integer(samples) + nlevels(samples) * (as.integer(labels) - 1L)
  matrix(tabulate(cell, nlevels(samples) * nlevels(labels)), nlevels(samples))
}

# Numbers between 0 and 1 that look random and cover that range evenly, for whole numbers `at`. They come from the
# golden ratio, so they draw nothing from R's random numbers.
scattered <- function(at) {
  (at * 0.618034) %% 1
}

# One table from several lists of the same columns. A column of length one is repeated, if need be no times.
stack_columns <- function(parts) {
  rows <- vapply(parts, function(part) c(setdiff(lengths(part), 1L), 1L)[1], 0L)
  stack <- function(name) {
    own <- lapply(unname(parts), `[[`, name)
    if (all(lengths(own) == 1)) {
      return(rep(unlist(own), rows))
    }
    is_short <- lengths(own) != rows
    unlist(replace(own, is_short, Map(rep_len, own[is_short], rows[is_short])), use.names = FALSE)
  }
  list2DF(sapply(names(parts[[1]]), stack, simplify = FALSE))
}
