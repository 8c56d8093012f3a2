# Reads gene sets from a GMT file. Each line has a set's name, a description and its genes, with tabs between them.

read_gmt <- function(path) {
  check_file(path)
  split_line <- function(line) {
    scan(text = line, what = "", sep = "\t", quote = "\"", strip.white = TRUE, na.strings = character(), quiet = TRUE)
  }
  fields <- tryCatch(
    lapply(strsplit(utf8::utf8_normalize(read_text(path)), "\r\n?|\n")[[1]], split_line),
    warning = identity
  )
  if (inherits(fields, "warning")) {
    fail("{.file {path}} is not tab-separated text: {conditionMessage(fields)}.")
  }
  lines <- which(vapply(fields, function(line) any(nzchar(line)), TRUE))
  sets <- lapply(fields[lines], function(line) line[nzchar(line) & seq_along(line) > 2])
  names(sets) <- vapply(fields[lines], `[`, "", 1)
  faulty <- lines[lengths(sets) == 0 | !nzchar(names(sets))]
  if (length(faulty) > 0 || length(sets) == 0) {
    fail("Line {c(faulty, 1)[1]} of {.file {path}} is not a name, a description and genes, with tabs between them.")
  }
  sets
}
