# Decides which data sets still need to be compensated.

# For each of `sets`, returns the result of unmixing(), or NULL if it should not be compensated. `known` is the
# study's table of channels. `some_events(at)` must give a cells × channels matrix of some events of set `at`.
choose_unmixings <- function(compensate, sets, known, some_events) {
  each <- function(spillovers) unname(Map(unmixing, spillovers, sets, names(sets), list(known)))
  if (isFALSE(compensate)) {
    return(vector("list", length(sets)))
  }
  if (!isTRUE(compensate) && !identical(compensate, "auto")) {
    return(each(list(given_spillover(compensate))))
  }
  spillovers <- lapply(sets, function(set) stated_spillover(set$keywords))
  is_done <- vapply(sets, is_marked_compensated, TRUE)
  is_due <- !is_done & (isTRUE(compensate) | vapply(spillovers, mixes_channels, TRUE))
  unmixings <- vector("list", length(sets))
  for (at in which(is_due)) {
    found <- function() unmixing(spillovers[[at]], sets[[at]], names(sets)[at], known)
    if (!isTRUE(compensate) && is_rewritten(sets[[at]]$keywords)) {
      is_due[at] <- shows_spillover(some_events(at), sets[[at]], spillovers[[at]], found)
    }
    unmixings[at] <- list(if (!isFALSE(is_due[at])) found())
  }

  # A file with no bright cells cannot show whether it was compensated, so it is assumed to be like the others.
  verdicts <- unique(stats::na.omit(is_due[!is_done & lengths(spillovers) > 0]))
  if (anyNA(is_due) && length(verdicts) != 1) {
    refuse_compensation("Software rewrote {.file {names(sets)[is.na(is_due)]}}, and may have compensated the values.")
  }
  is_due[is.na(is_due)] <- verdicts[1]
  silent <- names(sets)[!is_done & lengths(spillovers) == 0]
  if (any(is_due) && length(silent) > 0) {
    refuse_compensation("{.file {silent}} state{?s/} no spillover, and other files do.")
  }
  replace(unmixings, !is_due, list(NULL))
}

refuse_compensation <- function(problem, env = parent.frame()) {
  advice <- "Set {.arg compensate} to {.code TRUE}, {.code FALSE} or a spillover matrix."
  fail(c(problem, i = advice), "cellshift_unclear_values", env)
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
  is_float && (has_marks || is_modified || !"$CYT" %in% names(keywords))
}

# Whether the values are still uncompensated, or NA if no cell is bright enough to tell. Before compensation, a cell
# that is bright for one dye is never much dimmer in another detector than that dye's spillover alone would make it.
shows_spillover <- function(events, set, spillover, find_unmixing) {
  is_stain <- !is_scatter(set$channels) & without_compensation_mark(set$channels) %in% colnames(spillover)
  events[!is.finite(events)] <- 0
  is_small <- function(values) max(abs(values)) <= 20 && any(values %% 1 != 0)
  if (nrow(events) == 0) {
    return(FALSE)
  }
  # Compensation must come before transformation, so values that look transformed are not compensated now.
  if (any(is_stain) && mean(apply(events[, is_stain, drop = FALSE], 2, is_small)) >= 0.5) {
    return(FALSE)
  }
  events <- events[, find_unmixing()$channels, drop = FALSE]
  noise <- pmax(-apply(events, 2, stats::quantile, 0.05), 10)
  pairs <- which(spillover >= 0.02 & row(spillover) != col(spillover), arr.ind = TRUE)
  falls_short <- function(dye, detector) {
    spilled <- spillover[dye, detector] * events[, dye]
    is_bright <- spilled > 5 * noise[detector] & spilled >= stats::quantile(spilled, 0.9)
    if (sum(is_bright) >= 10) mean(events[is_bright, detector] < spilled[is_bright] / 3) > 0.1 else NA
  }
  short <- as.logical(unlist(Map(falls_short, pairs[, 1], pairs[, 2])))
  if (all(is.na(short))) NA else mean(short, na.rm = TRUE) < 0.25
}
