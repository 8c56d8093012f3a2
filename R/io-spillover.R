# Spillover matrices: how much of each dye's light reaches the other detectors of a flow cytometer.

spillover_keywords <- c("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")

# The spillover matrix in a file's keywords. The keyword's value is a count, that many channel names, and then the
# matrix row by row. Returns NULL if there is no matrix, and a matrix of NA if its numbers cannot be read.
stated_spillover <- function(keywords) {
  text <- as.character(keywords[intersect(spillover_keywords, names(keywords))])[1]
  fields <- trimws(strsplit(text, ",", fixed = TRUE)[[1]])
  count <- suppressWarnings(as.integer(fields[1]))
  if (!isTRUE(count >= 1 && length(fields) > 1 + count)) {
    return(NULL)
  }
  values <- fields[-seq_len(1 + count)]
  # Software in some languages writes a decimal comma, which cuts every number in two.
  if (length(values) == 2 * count^2) {
    values <- paste(values[c(TRUE, FALSE)], values[c(FALSE, TRUE)], sep = ".")
  }
  values <- if (length(values) == count^2) suppressWarnings(as.numeric(values)) else NA_real_
  matrix(values, count, count, byrow = TRUE, dimnames = list(NULL, fields[1 + seq_len(count)]))
}

given_spillover <- function(compensate) {
  # Without `row.names = 1`, read.csv() leaves the names of the rows in the first column.
  if (is.data.frame(compensate) && ncol(compensate) == nrow(compensate) + 1 && !is.numeric(compensate[[1]])) {
    compensate <- `rownames<-`(as.matrix(compensate[-1]), compensate[[1]])
  }
  spillover <- if (length(dim(compensate)) == 2) as.matrix(compensate)
  is_square <- is.numeric(spillover) && nrow(spillover) == ncol(spillover) && all(is.finite(spillover))
  if (!is_square || is.null(colnames(spillover))) {
    fail("{.arg compensate} must be \"auto\", TRUE, FALSE, or a square matrix with columns named by channel.")
  }
  rows <- match(loose_names(colnames(spillover)), loose_names(rownames(spillover)))
  if (anyNA(rows) || anyDuplicated(rows)) spillover else spillover[rows, , drop = FALSE]
}

# Whether compensation would change anything. Spectral instruments state a matrix that is the
# identity, apart from rounding.
mixes_channels <- function(spillover) {
  !is.null(spillover) && !isTRUE(max(abs(spillover - diag(nrow(spillover)))) < 1e-4)
}

# Returns what is needed to compensate a data set: the positions of the `channels` that the spillover covers, and
# the `inverse` of the spillover matrix. `known` is the study's table of channels.
unmixing <- function(spillover, set, file, known) {
  way_out <- c(i = "Give a matrix as {.arg compensate}, or set {.code compensate = FALSE}.")
  if (is.null(spillover) || !all(is.finite(spillover))) {
    fail("{.file {file}} has no spillover matrix, or an incomplete one.", way_out)
  }
  if (any(abs(diag(spillover) - 1) > 0.5)) {
    fail(
      "The spillover's diagonal for {.file {file}} is not near 1: it has {.val {unique(range(diag(spillover)))}}.",
      i = "Give {.arg compensate} as fractions and not percentages, with the rows in the order of the columns."
    )
  }
  channels <- spillover_channels(spillover, set, known)
  names <- colnames(spillover)[is.na(channels) | duplicated(channels)]
  if (length(names) > 0) {
    fail("The spillover matrix names {.val {names}}, which {.file {file}} does not have exactly once.", way_out)
  }
  if (rcond(spillover) < 1e-12) {
    fail("The spillover matrix for {.file {file}} is singular, so it cannot be undone.", way_out)
  }
  list(channels = channels, inverse = solve(spillover))
}

# The position in a data set of each channel of the spillover, or NA. The matrix may name channels by their antigens.
spillover_channels <- function(spillover, set, known) {
  names <- colnames(spillover)
  # FlowJo writes a slash in a channel's name as an underscore, and may add the antigen after two colons.
  loosely <- function(names) loose_names(chartr("_", "/", sub(" :: .*|[.]{4}.*", "", names)))
  spellings <- list(set$channels, set$antigens, known$marker_name[match(set$channels, known$channel_name)])
  channels <- match_loosely(names, spellings, list(identity, loosely))
  # Some instruments give the channels' numbers in place of their names.
  if (all(is.na(channels)) && all(names %in% seq_along(set$channels))) as.integer(names) else channels
}
