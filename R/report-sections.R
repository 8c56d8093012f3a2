# Each kind of result brings its own section of the report, as a method of report_section().

# `options` has report()'s `groups`, `data` and `clusters`. A method returns a list of:
#   heading, design, body   its title, named fields that say what was done, and its tags
#   notes                   warnings and messages, named by kind
#   methods, papers         sentences for a paper, and the keys in inst/CITATION of what they cite
#   topic                   the page's title, if all sections agree on it
#   is_aside                whether it fits under any topic
#   heeds                   the names of the options that it used
#   unrecorded              any settings that the result does not record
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

# These two results are plain tables, and are known by their columns.
#' @export
report_section.data.frame <- function(x, options) {
  if (is_abnormality_table(x)) {
    abnormality_section(x, options$groups, options$data)
  } else if (is_abundance_table(x)) {
    abundance_section(x, options$groups, options$data)
  } else {
    NextMethod()
  }
}

# The results that `x` holds, as a list. Most hold only themselves.
report_parts <- function(x) {
  UseMethod("report_parts")
}

#' @export
report_parts.default <- function(x) {
  if (is.list(x) && !is.object(x)) {
    do.call(c, lapply(x, function(own) if (is.object(own)) report_parts(own) else list(own)))
  } else {
    list(x)
  }
}

report_sections <- function(results, options) {
  of_result <- function(result, name) {
    # Drawing can have things to say too, such as which samples have no group.
    add_notes <- function(section, notices) replace(section, "notes", list(c(section$notes, notices)))
    section <- with_notices(report_section(result, options), add_notes)
    if (nzchar(name)) replace(section, "heading", name) else section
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
  topics <- unique(unlist(lapply(sections, `[[`, "topic")))
  is_shared <- length(topics) == 1 &&
    all(
      lengths(lapply(sections, `[[`, "topic")) == 1 | vapply(sections, function(section) isTRUE(section$is_aside), TRUE)
    )
  if (is_shared) topics else "Comparison of conditions"
}
