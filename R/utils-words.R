# Numbers, names and lists, as a paper would print them.

sized_groups <- function(sizes) {
  in_words(sprintf("%s (n = %d)", in_quotes(names(sizes)), sizes))
}

# Names the software for a methods section. A result that records no `version` is taken to be from the current one.
software <- function(version) {
  paste("the R package cellshift", version %||% own_version())
}

own_version <- function() {
  unname(getNamespaceVersion("cellshift"))
}

with_commas <- function(numbers) {
  format(numbers, big.mark = ",", decimal.mark = ".", scientific = FALSE, trim = TRUE, drop0trailing = TRUE)
}

span <- function(numbers) {
  paste(with_commas(unique(range(numbers))), collapse = " to ")
}

# Gives "1 cell" or "2 cells" for each count. With `as_span`, gives one range for them all, such as "1 to 2 cells".
count_of <- function(counts, noun, as_span = FALSE) {
  is_plural <- if (as_span) max(counts) != 1 else counts != 1
  sprintf("%s %s%s", if (as_span) span(counts) else with_commas(counts), noun, ifelse(is_plural, "s", ""))
}

in_quotes <- function(names) {
  sprintf("\u201c%s\u201d", as.character(names))
}

in_words <- function(items) {
  cli::ansi_collapse(items, last = " and ")
}

quoted <- function(names) {
  paste0("`", names, "`", collapse = ", ")
}

percent <- function(share) {
  sprintf("%.1f%%", 100 * share)
}

format_number <- function(values) {
  ifelse(is.na(values), "NA", sub("[.]$", "", trimws(formatC(values, digits = 3, format = "fg", flag = "#"))))
}

print_fields <- function(fields) {
  cat(formatDL(paste0(names(fields), ":"), fields, indent = max(nchar(names(fields))) + 4, width = 100), sep = "\n")
}

# As enc2utf8(), which in the C locale would turn the bytes of UTF-8 text into escapes such as "<ce>".
as_utf8 <- function(text) {
  if (!l10n_info()[["UTF-8"]]) {
    is_unmarked <- Encoding(text) == "unknown" & validUTF8(text)
    text[is_unmarked] <- iconv(text[is_unmarked], "UTF-8", "UTF-8")
  }
  enc2utf8(decoded(text))
}

# Text that is not valid in its encoding is read as Windows-1252, as a file would be.
decoded <- function(text) {
  is_invalid <- !validEnc(text)
  replace(text, is_invalid, iconv(text[is_invalid], "CP1252", "UTF-8", sub = "byte"))
}

# Names that R can look up. One that is blank or missing becomes its position, as in "...3".
usable_names <- function(names) {
  blank <- which(is.na(names) | !nzchar(names))
  if (!is.null(names)) replace(decoded(names), blank, sprintf("...%d", blank))
}


# An argument with a text for its value, as a user would type it.
as_argument <- function(argument, text) {
  sprintf("%s = %s", argument, encodeString(text, quote = '"'))
}
