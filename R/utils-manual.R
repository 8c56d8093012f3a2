#' Open the manual
#'
#' The manual has a page for each method, which says what it assumes, how it works and where it fails. Its page
#' `"validation"` has the measured error rates, power and speed. It is installed with the package, so it opens
#' offline. It needs the package commonmark.
#'
#' @param page The name of a page, such as `"genes"` or `"designs"`. The default is the list of all pages.
#' @return The path of the page, invisibly. In an interactive session, the page also opens in your browser.
#' @export
#' @examplesIf rlang::is_installed("commonmark")
#' cellshift_manual("genes")
cellshift_manual <- function(page = "index") {
  pages <- manual_pages()
  page <- check_choice(page, names(pages))
  paths <- file.path(tempdir(), paste0(names(pages), ".html"))
  style <- "body { max-width: 60em; margin: auto; font: 1em/1.5 sans-serif } td, th { padding: 6px; text-align: left }"
  top <- sprintf("<!DOCTYPE html><meta charset='utf-8'><title>cellshift</title><style>%s</style>", style)
  Map(writeLines, paste(top, pages), paths, useBytes = TRUE)
  path <- paths[names(pages) == page]
  if (interactive()) {
    utils::browseURL(path)
  }
  invisible(path)
}

# The body of each page as HTML. `configure` and `cleanup` bring the pages from docs/ into the installed package.
manual_pages <- function() {
  rlang::check_installed("commonmark", "to show the manual.")
  files <- dir(system.file("manual", package = "cellshift", mustWork = TRUE), full.names = TRUE)
  pages <- lapply(stats::setNames(files, sub("\\.md$", "", basename(files))), readLines, encoding = "UTF-8")
  index <- c("# Manual", sprintf("- [%s](%s)", substring(vapply(pages, `[`, "", 1), 3), basename(files)))
  lapply(c(list(index = index), pages), function(lines) {
    html <- commonmark::markdown_html(lines, extensions = TRUE)
    # Links name a heading as GitHub does, in lower case and with hyphens.
    at <- gregexpr("(?<=<h[23])>[^<]*", html, perl = TRUE)
    heading <- regmatches(html, at)[[1]]
    id <- chartr(" ", "-", gsub("[^a-z0-9 -]", "", tolower(heading)))
    regmatches(html, at) <- list(sprintf(' id="%s"%s', id, heading))
    gsub('(href="\\w+)\\.md', "\\1.html", html)
  })
}
