# Each kind of result brings its own section of the report, as a method of report_section().

# `options` holds the `groups`, `data`, `donors` and `clusters` that were given to report(). A method returns a list of:
#   heading      the section's title
#   design       named strings that say what was done
#   body         its HTML tags
#   notes        its warnings and messages, each named "warning" or "message"
#   methods      sentences for the methods paragraph
#   papers       the keys, in inst/CITATION, of the papers that those sentences cite
#   topic        a title for the whole page, which is used if all sections agree on it
#   is_aside     TRUE if the section fits under any topic, and so has no say in the title
#   heeds        the names of the options that it uses
#   unrecorded   any settings that the result does not record, which the user must add to the methods
report_section <- function(x, options) {
  UseMethod("report_section")
}

#' @export
report_section.default <- function(x, options) {
  fail(c(
    "{.arg x} holds {describe(x)}, which cannot be reported.",
    i = "Give a result of one of the analyses, such as {.fn scDist} or {.fn fit_classifier}, or a list of them."
  ))
}

# Abnormality scores and abundances are plain tables, so they are recognised by their columns.
#' @export
report_section.data.frame <- function(x, options) {
  if (is_abnormality_table(x)) {
    abnormality_section(x, options$groups, options$data, options$donors)
  } else if (is_abundance_table(x)) {
    abundance_section(x, options$groups, options$data, options$donors)
  } else {
    NextMethod()
  }
}

# Returns the results in `x` as a list. Most objects are a single result, but a whole comparison holds several.
report_parts <- function(x) {
  UseMethod("report_parts")
}

#' @export
report_parts.default <- function(x) {
  if (is.list(x) && !is.object(x)) {
    parts <- lapply(unname(x), function(own) if (is.object(own)) report_parts(own) else list(own))
    stats::setNames(as.list(do.call(c, parts)), rep(rlang::names2(x), lengths(parts)))
  } else {
    list(x)
  }
}

report_sections <- function(results, options) {
  of_result <- function(result, name) {
    # Drawing a section can give messages too, such as which samples have no group. They are added to its notes.
    add_notes <- function(section, notices) replace(section, "notes", list(c(section$notes, notices)))
    section <- with_notices(report_section(upgraded(result), options), add_notes)
    if (nzchar(name)) {
      # The parts of a whole comparison share its name, so each keeps its own heading too.
      section$heading <- if (sum(names(results) == name) > 1) paste0(name, ": ", section$heading) else name
    }
    section
  }
  sections <- unname(Map(of_result, results, rlang::names2(results)))
  heeded <- unlist(lapply(sections, `[[`, "heeds"))
  if (!is.null(options$groups) && !"groups" %in% heeded) {
    fail("{.arg groups} needs a result of {.fn abnormality_scores}, {.fn individuality} or {.fn cell_abundance}.")
  }
  if (!is.null(options$clusters) && !"clusters" %in% heeded) {
    fail("{.arg clusters} needs a result of {.fn scDist} in {.arg x}.")
  }
  sections
}

report_title <- function(sections) {
  general <- "Comparison of conditions"
  topic_of <- function(section) section$topic %||% if (!isTRUE(section$is_aside)) general
  topics <- unique(unlist(lapply(sections, topic_of)))
  if (length(topics) == 1) topics else general
}
