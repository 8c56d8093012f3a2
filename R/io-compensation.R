# Decides which data sets still need to be compensated.

# For each of `sets`, returns the result of unmixing(), or NULL if it should not be compensated. `known` is the
# study's table of channels.
choose_unmixings <- function(compensate, sets, known) {
  if (isFALSE(compensate)) {
    return(vector("list", length(sets)))
  }
  if (!isTRUE(compensate) && !identical(compensate, "auto")) {
    return(unname(Map(unmixing, list(given_spillover(compensate)), sets, names(sets), list(known))))
  }
  spillovers <- lapply(sets, function(set) stated_spillover(set$keywords))
  is_done <- vapply(sets, is_marked_compensated, TRUE)
  is_due <- !is_done & (isTRUE(compensate) | vapply(spillovers, mixes_channels, TRUE))
  if (!isTRUE(compensate)) {
    is_due[is_due] <- are_raw(sets[is_due], spillovers[is_due], known)
  }
  silent <- names(sets)[!is_done & lengths(spillovers) == 0]
  if (!isTRUE(compensate) && any(is_due) && length(silent) > 0) {
    refuse_compensation("{.file {silent}} state{?s/} no spillover, and other files do.")
  }
  unmixings <- Map(unmixing, spillovers[is_due], sets[is_due], names(sets)[is_due], list(known))
  replace(vector("list", length(sets)), is_due, unmixings)
}

# Whether each of `sets` still needs the spillover that it states. An instrument's own file does, unless its values
# show otherwise. The files that software rewrote get one answer, and only if each of them shows it.
are_raw <- function(sets, spillovers, known) {
  shown <- as.logical(Map(shows_spillover, sets, spillovers, list(known)))
  is_doubted <- vapply(sets, function(set) is_rewritten(set$keywords), TRUE) | shown %in% FALSE
  # A file of few events can show nothing, so it follows the others.
  answers <- unique(shown[is_doubted & (!is.na(shown) | vapply(sets, `[[`, 0, "events") >= 500)])
  if (any(is_doubted) && (length(answers) != 1 || anyNA(answers))) {
    refuse_compensation("Software rewrote {.file {names(sets)[is_doubted]}}, and may have compensated the values.")
  }
  !is_doubted | isTRUE(answers)
}

refuse_compensation <- function(problem, env = parent.frame()) {
  advice <- "In {.fn read_fcs}, set {.arg compensate} to {.code TRUE}, {.code FALSE} or a spillover matrix."
  fail(problem, i = advice, class = "cellshift_unclear_values", env = env)
}

is_marked_compensated <- function(set) {
  any(without_compensation_mark(set$channels) != set$channels) || "CELLSHIFT_COMPENSATED" %in% names(set$keywords)
}

# Whether software rewrote the file after the instrument did. Such a file may still state the instrument's
# spillover, even though it has been applied.
is_rewritten <- function(keywords) {
  if ("CELLSHIFT_UNCOMPENSATED" %in% names(keywords)) {
    return(FALSE)
  }
  is_float <- toupper(keywords["$DATATYPE"]) %in% c("F", "D")
  has_marks <- any(grepl("^FLOWCORE|^TRANSFORMATION$|^FJ_|^FLOWJO|^CYTOBANK|^OMIQ", names(keywords)))
  is_modified <- tolower(keywords["$ORIGINALITY"]) %in% "datamodified"
  has_marks || is_modified || is_float && !"$CYT" %in% names(keywords)
}

# Whether a data set's values still hold its spillover, or NA if nothing shows it. No choice of events can mislead this.
#
# An instrument counts in steps of one size for each detector, and compensation mixes detectors. So raw values lie on
# a grid, and compensated ones come back to it when the spillover is put back.
shows_spillover <- function(set, spillover, known) {
  channels <- spillover_channels(spillover, set, known)
  # flowCore states the range of a channel that it transformed. Compensation cannot come after that.
  ranges <- suppressWarnings(as.numeric(set$keywords[sprintf("FLOWCORE_$P%dRMAX", channels)]))
  if (any(ranges <= largest_transformed, na.rm = TRUE)) {
    return(FALSE)
  }
  mixed <- which(colSums(abs(spillover)) - abs(diag(spillover)) > 1e-3)
  if (anyNA(channels) || anyNA(spillover) || set$events == 0 || length(mixed) == 0) {
    return(NA)
  }
  events <- first_events(set)[, channels, drop = FALSE]
  steps <- function(values, sizes) vapply(mixed, function(at) grid_step(values[, at], sizes[, at]), 0)
  stored <- steps(events, abs(events))
  if (anyNA(stored)) {
    return(if (anyNA(steps(events %*% spillover, abs(events) %*% abs(spillover)))) NA else FALSE)
  }
  # Steps such as one or a half may come from rounding compensated values, and fine ones from a matrix of few digits.
  is_power_of <- function(base) abs(log(stored, base) - round(log(stored, base))) < 0.002
  if (all(is_power_of(10) | is_power_of(2)) || any(stored < 0.25)) NA else TRUE
}

# The step of the grid that `values` lie on, or NA. They were worked out in single precision from numbers of these
# `sizes`, so the half that are the most exact are used. Off a grid, the smallest gap between values occurs only once.
grid_step <- function(values, sizes) {
  exact <- which(sizes <= stats::median(sizes, na.rm = TRUE))
  error <- 2^-22 * max(sizes[exact], 0)
  gaps <- diff(sort(values[exact]))
  gaps <- gaps[gaps > error]
  step <- min(gaps, Inf)
  if (step > 50 * error && sum(gaps <= step + 2 * error) >= 10) step else NA_real_
}
