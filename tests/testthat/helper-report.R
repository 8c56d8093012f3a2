# A report as a browser would parse it, before its scripts run.
page_of <- function(x, ...) {
  xml2::read_html(report(x, withr::local_tempfile(fileext = ".html"), ...), options = "HUGE")
}

texts <- function(page, xpath) {
  gsub("\\s+", " ", xml2::xml_text(xml2::xml_find_all(page, xpath), trim = TRUE))
}

# The first table under a heading, unpacked. Its attribute `data` is all that the page holds for it.
table_of <- function(page, heading) {
  sections <- xml2::xml_find_all(page, "//section[.//h2]")
  section <- sections[[match(heading, texts(sections, ".//h2"))]]
  json <- rawToChar(memDecompress(jsonlite::base64_dec(texts(section, ".//@data-table")[1]), "gzip"))
  data <- jsonlite::fromJSON(`Encoding<-`(json, "UTF-8"), simplifyDataFrame = FALSE)
  columns <- lapply(data$columns, function(own) own$levels[own$values + 1] %||% own$values)
  structure(list2DF(stats::setNames(columns, vapply(data$columns, `[[`, "", "name"))), data = data)
}

# Opens the report at `path` in headless Chromium, and returns what the asynchronous JavaScript `code` returns there.
# With `in_print`, the page gets the styles and the width of A4 paper.
in_browser <- function(path, code, in_print = FALSE) {
  browser <- Find(nzchar, Sys.which(c("chromium", "chromium-browser", "google-chrome"))) %||%
    skip_or_fail("Chromium is not installed")
  folder <- withr::local_tempdir()
  lines <- readLines(path, encoding = "UTF-8")
  if (in_print) {
    lines <- sub("@media print", "@media all", sub("@media screen", "@media not all", lines), fixed = TRUE)
  }
  driver <- c(
    "<script>",
    readLines(testthat::test_path("fixtures", "page_driver.js")),
    "answer(async () => {",
    code,
    "});</script>"
  )
  writeLines(append(lines, enc2utf8(driver), match("</body>", lines) - 1), file.path(folder, "a.html"), useBytes = TRUE)
  arguments <- c(
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    # Chromium refuses to start its sandbox as root.
    if (Sys.info()[["effective_user"]] == "root") "--no-sandbox",
    paste0("--user-data-dir=", file.path(folder, "profile")),
    paste0("--window-size=", if (in_print) "718,1047" else "1366,768"),
    "--virtual-time-budget=60000",
    "--dump-dom",
    file.path(folder, "a.html")
  )
  # R's own library path can hold other versions of the libraries that Chromium needs.
  withr::local_envvar(LD_LIBRARY_PATH = NA, TMPDIR = folder)
  system2(browser, shQuote(arguments), file.path(folder, "b.html"), FALSE, timeout = 120)
  page <- xml2::read_html(file.path(folder, "b.html"), options = "HUGE")
  jsonlite::fromJSON(xml2::xml_text(xml2::xml_find_first(page, "//output")))
}
