test_that("the manual opens from the installed package, and every link leads to a page and a heading", {
  skip_if_not_installed("commonmark")
  folder <- dirname(cellshift_manual())
  read_page <- function(file) paste(readLines(file.path(folder, file), encoding = "UTF-8"), collapse = "\n")
  expect_match(read_page(basename(cellshift_manual("validation"))), "<table>", fixed = TRUE)

  for (page in paste0(names(manual_pages()), ".html")) {
    html <- read_page(page)
    links <- regmatches(html, gregexpr('(?<=href=")(?!https:)[^"]+', html, perl = TRUE))[[1]]
    leads_somewhere <- function(link) {
      target <- strsplit(sub("^#", paste0(page, "#"), link), "#")[[1]]
      file.exists(file.path(folder, target[1])) &&
        (length(target) == 1 || grepl(sprintf('id="%s"', target[2]), read_page(target[1]), fixed = TRUE))
    }
    expect_equal(Filter(Negate(leads_somewhere), links), character(), label = page)
  }
})

test_that("a page that the manual lacks is an error", {
  skip_if_not_installed("commonmark")
  expect_error(cellshift_manual("../DESCRIPTION"), "The choices are", class = "cellshift_error")
})
