# Each kind of result brings its own section of the report, as a method of report_section().

# `options` holds the `groups`, `data`, `donors` and `clusters` that were given to report(). A method returns a list of:
#   kind       the section's heading, unless the user named the result
#   title      a title for the page, if this section comes first
#   findings   sentences for the first screen
#   limits     sentences on what the findings do not cover
#   doubts     sentences that cast doubt on the findings, besides the result's warnings
#   passed     a sentence on a check that found nothing
#   figure     a function that draws its main figure. Drawing is slow, and the parts of a study do without
#   body       its other HTML
#   design     named strings that say what was done
#   methods    sentences from say()
#   is_folded  TRUE for a check, which comes last and folds away
#   heeds      the name of any option that it uses
report_section <- function(x, options) {
  UseMethod("report_section")
}

#' @export
report_section.default <- function(x, options) {
  fail("{.arg x} holds {describe(x)}, which cannot be reported. Give results of analyses such as {.fn gene_effects}.")
}

# Abnormality scores and abundances are plain tables, so they are recognised by their columns.
#' @export
report_section.data.frame <- function(x, options) {
  if (is_abnormality_table(x)) {
    abnormality_section(x, options)
  } else if (is_abundance_table(x)) {
    proportions_section(x, options)
  } else if (inherits(x, "cellshift_table")) {
    list(kind = "Table", findings = if ("p.adj" %in% names(x)) describe_discoveries(x), body = html_tables(x))
  } else {
    NextMethod()
  }
}

report_sections <- function(results, options) {
  of_result <- function(x, name, at) {
    sections <- if (inherits(x, "cellshift_comparison")) study_sections(x, options) else list(section_of(x, options))
    prefix <- if (nzchar(name)) paste0(name, ": ") else ""
    place <- function(section, part) {
      heading <- if (nzchar(name) && length(sections) == 1) name else paste0(prefix, section$kind)
      c(section, list(heading = heading, prefix = prefix, result = at, id = paste("result", at, part, sep = "-")))
    }
    Map(place, sections, seq_along(sections))
  }
  sections <- do.call(c, unname(Map(of_result, results, rlang::names2(results), seq_along(results))))
  if (!is.null(options$groups) && !"groups" %in% gathered(sections, "heeds")) {
    fail("{.arg groups} needs a result of {.fn abnormality_scores}, {.fn individuality} or {.fn cell_abundance}.")
  }
  if (!is.null(options$clusters) && !"clusters" %in% gathered(sections, "heeds")) {
    fail("{.arg clusters} needs a result of {.fn scDist} in {.arg x}.")
  }
  sections
}

# Adds what every result records in the same way: its version, and the warnings and messages that it gave.
section_of <- function(x, options) {
  x <- upgraded(x)
  field <- function(name) attr(x, name, TRUE) %||% if (is.list(x) && !is.data.frame(x)) .subset2(x, name)
  # Making a section can give messages too, such as which samples have no group.
  section <- with_notices(report_section(x, options))
  notices <- c(field("notices"), field("analysis")$notices, section$notices)
  section$doubts <- c(section$doubts, notices[names(notices) == "warning"])
  c(
    section,
    list(notes = notices[names(notices) != "warning"], version = field("analysis")$version %||% field("version"))
  )
}

# One figure and one table of the cell types stand for a study's distances and abundances, which therefore fold away.
study_sections <- function(x, options) {
  options$clusters <- options$clusters %||% character()
  parts <- Filter(Negate(is.null), unclass(x)[c("distances", "abundance", "genes", "gene_sets", "samples")])
  of_part <- function(part, folds) replace(section_of(part, options), c("figure", "is_folded"), list(NULL, folds))
  table <- summary(x)
  table <- as.data.frame(table)[order(!has_finding(table)), ]
  contrasts <- unique(as.character(table$contrast))
  tests <- c("distance", "distance.p.adj", "abundance", "abundance.p.adj", "n.up", "n.down", "top.up", "top.down")
  donors <- if (!is.null(x$abundance)) abundance_donors(x$abundance, matching_tests(table, x$abundance))
  overview <- list(
    kind = "Cell types",
    title = if (identical(grepl(" vs ", contrasts), TRUE)) contrasts else "Comparison of conditions",
    doubts = glue("The part `{names(x$failed)}` is left out. {x$failed}"),
    passed = if (is.null(x$samples)) "The samples were not checked.",
    figure = function() html_figure(plot(x, n = nrow(table)), "Each cell type's change. Any line is a 95% interval."),
    body = html_table(table[intersect(c("cluster", "contrast", "n.cells", tests), names(table))], "summary", donors)
  )
  c(list(overview), unname(Map(of_part, parts, !names(parts) %in% c("genes", "gene_sets"))))
}
