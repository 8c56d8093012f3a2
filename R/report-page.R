#' Write results as one HTML page
#'
#' Writes one file to send to a colleague. It opens offline in a web browser, and writing it needs neither pandoc nor a
#' display. The first screen gives the findings, a figure, and anything that casts doubt on them. The tables can be
#' searched, sorted and downloaded, and choosing a cell type or a gene shows its donors' values. The checks, the design
#' and a methods paragraph with references come last, and fold away.
#'
#' The methods cover only what cellshift did. Add the earlier steps yourself, such as quality control and how the cells
#' were labelled. They name the source of gene sets that came from a file or from msigdbr, or that have an attribute
#' `"source"`. Square brackets mark what you must fill in.
#'
#' The page holds the samples' names and values, so check it before you share it. To stay small, it keeps the clearest
#' 200,000 rows of a table, and two million of the donors' values, with numbers rounded to four digits.
#' [write_tables()] writes everything.
#'
#' @param x A result of an analysis, such as [compare_conditions()], [scDist()], [gene_effects()] or
#'   [fit_classifier()], or a list of them. The list's names become headings.
#' @param path The file to write.
#' @param groups,data,donors Clinical groups between which to compare scores and abundances, as in [plot_scores()].
#'   If `groups` names a column and `data` is left out, the column must be in a result of [abnormality_scores()] in
#'   `x`.
#' @param clusters For a result of [scDist()], the cell types whose genes and samples are plotted, as row names of
#'   its `results`. The default is the three with the largest distances, preferring those that have a test. For a
#'   whole study it is none.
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
#' @importFrom glue glue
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
  results <- if (is.list(x) && !is.object(x)) x else list(x)
  if (length(results) == 0) {
    fail("{.arg x} is an empty list, so there is nothing to report.")
  }
  if (missing(path) || is.list(path)) {
    fail("Name the file to write, as in {.code path = \"report.html\"}. Several results go in one {.fn list}.")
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
    page <- htmltools::doRenderTags(report_page(title, sections))
    # A full disk can show as no more than a warning when the file is closed.
    problem <- rlang::catch_cnd(writeLines(page, partial, useBytes = TRUE), c("warning", "error"))
    if (!is.null(problem)) {
      fail("{.file {path}} could not be written: {conditionMessage(problem)}.")
    }
  })
}

report_file <- function(name) {
  system.file("report", name, package = "cellshift", mustWork = TRUE)
}

report_page <- function(title, sections) {
  # The first figure stands beside the findings, and not in its own section.
  first <- Position(function(section) !is.null(section$figure), sections, nomatch = 1)
  figure <- sections[[first]]$figure
  sections[[first]]$figure <- NULL
  methods <- methods_paragraphs(sections)
  htmltools::htmlTemplate(
    report_file("page.html"),
    title = title %||% sections[[1]]$title %||% if (length(sections) == 1) sections[[1]]$heading else "Results",
    style = htmltools::includeCSS(report_file("report.css")),
    findings = html_list(attributed(sections, "findings"), "findings"),
    limits = html_text(attributed(sections, "limits"), "aside"),
    doubts = html_doubts(sections),
    figure = if (!is.null(figure)) figure(),
    sections = lapply(sections[order(vapply(sections, function(own) isTRUE(own$is_folded), TRUE))], html_section),
    design = lapply(unname(split(sections, gathered(sections, "result"))), html_design),
    methods = lapply(methods, htmltools::p, class = "methods"),
    references = lapply(cited_references(methods), htmltools::p, class = "reference"),
    date = format(Sys.Date()),
    r = format(getRversion()),
    scripts = lapply(report_file(c("plots.js", "tables.js", "page.js")), htmltools::includeScript)
  )
}

gathered <- function(sections, field) {
  unlist(lapply(sections, `[[`, field))
}

# The distinct sentences in a `field` of the sections, each after the name of its result if that has one.
attributed <- function(sections, field) {
  unique(unlist(lapply(sections, function(own) paste0(own$prefix, own[[field]], recycle0 = TRUE))))
}

html_section <- function(section) {
  heading <- htmltools::h2(section$heading)
  body <- list(if (!is.null(section$figure)) section$figure(), section$body)
  htmltools::tags$section(
    id = section$id,
    class = if (isTRUE(section$is_folded)) "folded",
    "data-result" = section$result,
    if (isTRUE(section$is_folded)) html_folded(heading, body) else list(heading, body)
  )
}

html_doubts <- function(sections) {
  doubts <- attributed(sections, "doubts")
  if (length(doubts) == 0) {
    checks <- c("No warning was recorded.", unique(gathered(sections, "passed")))
    return(htmltools::div(class = "doubts none", htmltools::h3("Nothing was flagged"), html_text(checks)))
  }
  more <- if (length(doubts) > 3) html_folded(glue("and {length(doubts) - 3} more"), html_list(doubts[-(1:3)]))
  htmltools::div(class = "doubts", htmltools::h3("Reasons for caution"), html_list(utils::head(doubts, 3)), more)
}

# The `sections` are those of one result.
html_design <- function(sections) {
  fields <- gathered(sections, "design")
  fields <- fields[!duplicated(paste(names(fields), fields))]
  field <- function(name, text) list(htmltools::tags$dt(name), htmltools::tags$dd(with_quotes(text)))
  notes <- unique(gathered(sections, "notes"))
  list(
    if (length(c(fields, notes)) > 0) htmltools::h3(toString(unique(gathered(sections, "heading")))),
    htmltools::tags$dl(unname(Map(field, names(fields), fields))),
    html_list(notes, "notes")
  )
}

# Sections share a paragraph, which has each passage once, unless their names differ or they are of the same kind.
methods_paragraphs <- function(sections) {
  prefixes <- gathered(sections, "prefix")
  paragraph <- paste(prefixes, data.table::rowid(prefixes, gathered(sections, "kind")))
  text <- function(own) {
    said <- unique(gathered(own, "methods"))
    paste0(own[[1]]$prefix, paste(said[order(said == say("adjustment"))], collapse = " "))
  }
  texts <- vapply(unname(split(sections, factor_in_order(paragraph))), text, "")
  versions <- in_words(unique(gathered(sections, "version") %||% own_version()))
  with_quotes(replace(texts, 1, paste(glue("We used the R package cellshift {versions}."), texts[1])))
}

cited_references <- function(methods) {
  papers <- report_table("references.tsv")
  papers$reference[vapply(papers$cited, function(cited) any(grepl(cited, methods, fixed = TRUE)), TRUE)]
}
