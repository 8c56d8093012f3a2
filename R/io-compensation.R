# Spillover between the detectors of a flow cytometer.

spillover_keywords <- c("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")

# The positions of a data set's mixed `channels`, and the `inverse` of their spillover, or NULL.
unmixing <- function(compensate, set, file, known) {
  if (isFALSE(compensate)) {
    return(NULL)
  }
  spillover <- if (isTRUE(compensate)) stated_spillover(set$keywords) else given_spillover(compensate)
  if (is.null(spillover)) {
    fail(c("{.file {file}} has no spillover matrix, or an incomplete one.", i = "Give one as {.arg compensate}."))
  }
  if (any(abs(diag(spillover) - 1) > 0.5)) {
    fail(c(
      "The spillover's diagonal for {.file {file}} is not near 1: it has {.val {unique(range(diag(spillover)))}}.",
      i = "Give {.arg compensate} as fractions and not percentages, with the rows in the order of the columns."
    ))
  }
  names <- colnames(spillover)
  channels <- match(names, set$channels)
  for (aliases in list(set$antigens, known$marker_name[match(set$channels, known$channel_name)])) {
    channels <- ifelse(is.na(channels) & !names %in% aliases[duplicated(aliases)], match(names, aliases), channels)
  }
  # Some instruments number the channels there.
  if (all(is.na(channels)) && all(names %in% seq_along(set$channels))) {
    channels <- as.integer(names)
  }
  if (anyNA(channels) || anyDuplicated(channels)) {
    names <- names[is.na(channels) | duplicated(channels)]
    fail("The spillover matrix names {.val {names}}, which {.file {file}} does not have exactly once.")
  }
  if (rcond(spillover) < 1e-12) {
    fail("The spillover matrix for {.file {file}} is singular, so it cannot be undone.")
  }
  list(channels = channels, inverse = solve(spillover))
}

# The keyword is a count, that many names, and then the matrix by rows. NULL if it is not.
stated_spillover <- function(keywords) {
  text <- as.character(keywords[intersect(spillover_keywords, names(keywords))])[1]
  fields <- trimws(strsplit(text, ",", fixed = TRUE)[[1]])
  numbers <- suppressWarnings(as.numeric(fields))
  count <- numbers[1]
  values <- if (isTRUE(count >= 1 && length(fields) == 1 + count + count^2)) numbers[-seq_len(1 + count)]
  if (length(values) > 0 && all(is.finite(values))) {
    matrix(values, count, byrow = TRUE, dimnames = list(NULL, fields[1 + seq_len(count)]))
  }
}

given_spillover <- function(compensate) {
  spillover <- if (length(dim(compensate)) == 2) as.matrix(compensate)
  is_square <- is.numeric(spillover) && nrow(spillover) == ncol(spillover) && all(is.finite(spillover))
  if (!is_square || is.null(colnames(spillover))) {
    fail("{.arg compensate} must be TRUE, FALSE, or a square matrix of numbers with columns named by channel.")
  }
  if (setequal(rownames(spillover), colnames(spillover))) {
    spillover <- spillover[colnames(spillover), , drop = FALSE]
  }
  spillover
}
