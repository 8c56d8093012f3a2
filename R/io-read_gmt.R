# Reads gene sets from a GMT file. Each line has a set's name, a description and its genes, with tabs between them.

# Returns a list of each set's genes. Its attribute `descriptions` has the second field of each line.
read_gmt <- function(path) {
  lines <- utf8::utf8_normalize(read_lines(path))
  fields <- strsplit(lines, "\t", fixed = TRUE)
  line <- rep(seq_along(lines), lengths(fields))
  place <- sequence(lengths(fields))
  fields <- tidy_spaces(unlist(fields))
  # The format has no quoting, but a spreadsheet quotes a whole field that has a comma or a quote.
  is_quoted <- startsWith(fields, "\"") & endsWith(fields, "\"") & nchar(fields) > 1
  fields[is_quoted] <- tidy_spaces(gsub("\"\"", "\"", substring(fields[is_quoted], 2, nchar(fields[is_quoted]) - 1)))
  used <- unique(line[nzchar(fields)])
  names <- fields[place == 1 & line %in% used]
  faulty <- used[!nzchar(names) | !grepl("\t", lines[used], fixed = TRUE)]
  if (length(faulty) > 0 || length(used) == 0) {
    fail("Line {c(faulty, 1)[1]} of {.file {path}} is not a name, a description and genes, with tabs between them.")
  }
  is_gene <- place > 2 & nzchar(fields)
  sets <- split(fields[is_gene], factor(line[is_gene], used))
  structure(sets, names = names, descriptions = fields[place == 2 & line %in% used])
}
