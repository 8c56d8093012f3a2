# Builds the pkgdown site, and adds the manual's pages where the README's links expect them.

site <- pkgdown::as_pkgdown()
pkgdown::build_site(site, install = FALSE, preview = FALSE)
pages <- cellshift:::manual_pages()
dir.create(file.path(site$dst_path, "docs"), showWarnings = FALSE)
for (name in names(pages)) {
  parts <- regmatches(pages[[name]], regexec("(?s)^<h1>(.*?)</h1>(.*)", pages[[name]], perl = TRUE))[[1]]
  body <- gsub("<table>", '<table class="table">', parts[3], fixed = TRUE)
  pkgdown::render_page(site, "title-body", list(pagetitle = parts[2], body = body), sprintf("docs/%s.html", name))
}
