#' Write results as one HTML page
#'
#' Writes a report with each result's design, table and plots, and every note and warning that came with it. The
#' report ends with a methods paragraph, written from the settings that were used, and the versions of the software.
#' It is a single file that opens offline. Writing it needs neither pandoc nor a display.
#'
#' The methods paragraph covers only what cellshift did. Add the earlier steps yourself, such as quality control and
#' how the cells were labelled. The page names the samples, so check it before you share it.
#'
#' @param x A result of an analysis, such as [compare_conditions()], [scDist()], [gene_effects()] or
#'   [fit_classifier()], or a list of them. The list's names become headings.
#' @param path The file to write.
#' @param groups,data,donors Clinical groups between which to compare scores and abundances, as in [plot_scores()].
#'   If `groups` names a column and `data` is left out, the column must be in a result of [abnormality_scores()] in
#'   `x`.
#' @param clusters For a result of [scDist()], the cell types whose genes and samples are plotted, as row names of
#'   its `results`. The default is the three with the largest distances, preferring those that have a test.
#' @param title The page's title.
#' @param overwrite Whether to replace a file that exists.
#' @return `path`, invisibly. Open it with [utils::browseURL()].
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 100, nn = 10)
#' out <- scDist(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' path <- report(out, tempfile(fileext = ".html"), clusters = "a")
#' if (interactive()) browseURL(path)
#'
#' \donttest{
#' cohort <- simulate_cytometry(healthy = 3, tumours = 6, cells = 200)
#' healthy <- fit_abnormality(cohort, reference = cohort$group == "healthy", samples = "sample")
#' scores <- abnormality_scores(healthy, cohort, by = "sample")
#' alike <- individuality(cohort, samples = "sample")
#' report(list(healthy, scores, alike), path, groups = "group", data = cohort, overwrite = TRUE)
#' }
#' @export
report <- function(
  x,
  path,
  groups = NULL,
  data = NULL,
  clusters = NULL,
  title = NULL,
  overwrite = FALSE,
  donors = NULL
) {
  results <- report_parts(x)
  if (length(results) == 0) {
    fail("{.arg x} is an empty list, so there is nothing to report.")
  }
  if (missing(path) || is.list(path)) {
    fail(c(
      "Name the file to write, as in {.code path = \"report.html\"}.",
      i = "To report several results, put them in one {.fn list}."
    ))
  }
  check_path(path)
  if (!is.null(title) && !rlang::is_string(title)) {
    fail("{.arg title} must be one string, not {describe(title)}.")
  }
  has_groups <- function(result) is_abnormality_table(result) && rlang::is_string(groups) && groups %in% names(result)
  data <- data %||% Find(has_groups, results)
  if (rlang::is_string(groups) && is.null(names(groups)) && is.null(data)) {
    fail("{.arg groups} names the column {.val {groups}}, so give the table that has it as {.arg data}.")
  }

  write_whole(path, overwrite, function(partial) {
    sections <- report_sections(results, list(groups = groups, data = data, donors = donors, clusters = clusters))
    page <- htmltools::doRenderTags(report_page(title %||% report_title(sections), sections))
    # A full disk can show as no more than a warning when the file is closed.
    problem <- rlang::catch_cnd(writeLines(c("<!DOCTYPE html>", page), partial, useBytes = TRUE), c("warning", "error"))
    if (!is.null(problem)) {
      fail("{.file {path}} could not be written: {conditionMessage(problem)}.")
    }
  })
}

report_page <- function(title, sections) {
  tags <- htmltools::tags
  headings <- c("Notes and warnings", vapply(sections, `[[`, "", "heading"), "Methods", "Versions")
  bodies <- c(
    list(report_notices(sections)),
    lapply(sections, function(section) list(html_fields(section$design), section$body)),
    list(report_methods(sections), report_versions())
  )
  ids <- c("notes", paste0("result-", seq_along(sections)), "methods", "versions")
  tags$html(
    lang = "en",
    tags$head(
      tags$meta(charset = "utf-8"),
      tags$meta(name = "viewport", content = "width=device-width, initial-scale=1"),
      tags$title(title),
      htmltools::includeCSS(system.file("report", "report.css", package = "cellshift"))
    ),
    tags$body(
      tags$h1(title),
      tags$nav(each_tag(function(id, heading) tags$a(heading, href = paste0("#", id)), ids, headings)),
      each_tag(function(id, heading, body) tags$section(id = id, tags$h2(heading), body), ids, headings, bodies)
    )
  )
}

report_notices <- function(sections) {
  notes <- unlist(lapply(sections, function(section) {
    source <- if (length(sections) > 1) paste0(section$heading, ": ") else ""
    stats::setNames(paste0(source, section$notes, recycle0 = TRUE), names(section$notes))
  }))
  if (length(notes) == 0) {
    return(htmltools::p("None was recorded."))
  }
  notes <- notes[order(names(notes) != "warning")]
  item <- function(text, kind) {
    htmltools::tags$li(class = kind, if (kind == "warning") htmltools::strong("Warning."), text)
  }
  htmltools::tags$ul(class = "notes", each_tag(item, notes, names(notes)))
}

report_methods <- function(sections) {
  # A sentence that several results share, such as that on the design, is said once.
  sentences <- lapply(sections, `[[`, "methods")
  is_new <- split(
    !duplicated(unlist(sentences)),
    factor(rep(seq_along(sections), lengths(sentences)), seq_along(sections))
  )
  is_repeat <- duplicated(vapply(sections, function(section) c(section$methods, "")[1], ""))
  sections <- Map(
    function(section, is_new, is_repeat) replace(section, "methods", list(section$methods[is_new | is_repeat])),
    sections,
    is_new,
    is_repeat
  )
  paragraph <- function(section) {
    list(
      htmltools::p(class = "methods", paste(section$methods, collapse = " ")),
      if (!is.null(section$unrecorded)) {
        html_aside(sprintf("This result does not record %s. If you gave any, add that.", section$unrecorded))
      }
    )
  }
  cited <- unique(unlist(lapply(sections, `[[`, "papers")))
  papers <- utils::citation("cellshift")
  reference <- function(key) {
    paper <- papers[[match(key, vapply(papers$key, toString, ""))]]
    htmltools::p(sprintf(
      "%s (%s). %s. %s %s, %s. doi:%s",
      toString(format(paper$author, include = c("given", "family"))),
      paper$year,
      gsub("[{}]", "", paper$title),
      paper$journal,
      paper$volume,
      paper$pages,
      paper$doi
    ))
  }
  list(
    lapply(sections, paragraph),
    if (length(cited) > 0) htmltools::h3("References"),
    lapply(cited, reference)
  )
}

report_versions <- function() {
  packages <- vapply(c("cellshift", "Matrix", "ggplot2"), function(name) format(utils::packageVersion(name)), "")
  list(
    html_aside(paste("Of the R session that wrote this page, on", format(Sys.time(), "%Y-%m-%d at %H:%M %Z."))),
    html_fields(c(packages, R = format(getRversion()), Platform = R.version$platform))
  )
}
