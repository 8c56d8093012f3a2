# Writes the tables of docs/validation.md. A case puts its table there by returning for_validation().

validation_page <- "docs/validation.md"

# `topic` is one of the page's main headings, and `title` names the table's own section. `peers` are the R or Python
# packages that the table is measured against. Numbers get three digits, and text is written as it is.
for_validation <- function(table, topic, title, caption, peers = character()) {
  structure(table, section = list(topic = topic, title = title, caption = caption, peers = peers))
}

# A table whose columns have headings for a reader.
headed <- function(...) {
  data.frame(..., check.names = FALSE, row.names = NULL)
}

decimals <- function(value, digits = 2) {
  ifelse(is.na(value), NA, sprintf("%.*f", digits, value))
}

percent <- function(share, digits = 0) {
  ifelse(is.na(share), NA, sprintf("%.*f%%", digits, 100 * share))
}

# Puts several figures of each row in one cell, as in "ours / the peer's".
slashed <- function(...) {
  paste(..., sep = " / ")
}

# The lowest and the highest of some figures, each written by `style`.
spanned <- function(values, style = percent, ...) {
  if (all(is.na(values))) NA else paste(unique(style(range(values, na.rm = TRUE), ...)), collapse = " to ")
}

as_seen <- function(labels) factor(labels, unique(labels))

# A missing figure keeps its place, so that the others are not taken for another method's.
all_slashed <- function(cells) paste(ifelse(is.na(cells), "NA", cells), collapse = " / ")

# Joins the rows that share their first `keys` columns, such as those of several methods.
joined <- function(table, keys = 1) {
  groups <- split(table, as_seen(do.call(paste, table[seq_len(keys)])))
  by_row(groups, function(rows) headed(rows[1, seq_len(keys), drop = FALSE], lapply(rows[-seq_len(keys)], all_slashed)))
}

# Lays a long table out wide. Its first column gives the rows, its second the columns, and its third the cells.
crossed <- function(table) {
  cells <- tapply(table[[3]], lapply(table[1:2], as_seen), all_slashed)
  headed(unique(table[1]), cells)
}

# A peer that is not installed was left out of the run, and has no version.
version_of <- function(package) {
  if (nzchar(system.file(package = package))) {
    return(paste(package, packageVersion(package)))
  }
  code <- sprintf("import importlib.metadata as m; print('%1$s', m.version('%1$s'))", package)
  quietly(system2(Sys.getenv("CELLSHIFT_PYTHON"), c("-c", shQuote(code)), stdout = TRUE, stderr = FALSE))
}

markdown_table <- function(table) {
  cells <- lapply(table, function(column) {
    text <- if (is.double(column)) vapply(signif(column, 3), format, "", big.mark = ",", scientific = FALSE) else column
    ifelse(is.na(column), "", gsub("|", "\\|", text, fixed = TRUE))
  })
  rows <- paste("|", do.call(paste, c(unname(Map(c, names(table), cells)), sep = " | ")), "|")
  append(rows, paste0(strrep("|---", ncol(table)), "|"), 1)
}

# The command that repeats this run of a case, with any setting that changed it, and what it ran on.
provenance <- function(case, section) {
  script <- sub("^--file=bench/(.*)\\.R$", "\\1", grep("^--file=", commandArgs(), value = TRUE))
  settings <- Filter(nzchar, Sys.getenv(c("RUNS", "DESIGN", "CASE", "CELLS", "PEER")))
  command <- c(sprintf("make bench BENCH=\"%s %s\"", script, case), sprintf("%s=%s", names(settings), settings))
  used <- unlist(lapply(c("cellshift", section$peers), version_of))
  if (section$topic == "Speed") {
    processor <- sub(".*: ", "", grep("^model name", readLines("/proc/cpuinfo"), value = TRUE)[1])
    used <- c(used, paste("R", getRversion()), sprintf("%d cores of %s", cores, processor))
  }
  sprintf("`%s`: %s.", paste(command, collapse = " "), toString(used))
}

# Replaces the section with the table's title, or adds it at the end of its topic.
write_section <- function(table, case) {
  section <- attr(table, "section")
  heading <- paste("###", section$title)
  caption <- strwrap(gsub("\\s+", " ", section$caption), 120)
  text <- c(heading, "", caption, "", markdown_table(table), "", provenance(case, section), "")
  page <- c(readLines(validation_page, encoding = "UTF-8"), "")
  before_next <- function(pattern, from) min(Filter(function(at) at > from, grep(pattern, page)) - 1, length(page))
  own <- match(heading, page)
  if (is.na(own)) {
    topic <- match(paste("##", section$topic), page)
    stopifnot("The topic must be a main heading of the validation page" = !is.na(topic))
    page <- append(page, text, before_next("^## ", topic))
  } else {
    page <- append(page[-(own:before_next("^##", own))], text, own - 1)
  }
  writeLines(head(page, -1), validation_page, useBytes = TRUE)
}
