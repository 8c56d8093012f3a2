# The fixed names that references, instruments and programs give to what is no gene or marker. They are kept in
# inst/reference_names.tsv, and docs/values.md describes them.

reference <- new.env()

# The kind of each of `names`, or NA if the table does not have it. `of` is "gene", "channel", or "type" for the
# stated type of a feature. A pattern must match the whole name, in any case.
reference_kind <- function(names, of) {
  reference$names <- reference$names %||%
    utils::read.delim(system.file("reference_names.tsv", package = "cellshift"), quote = "")
  # One analysis asks about the same genes several times.
  if (identical(reference[[of]]$asked, names)) {
    return(reference[[of]]$kinds %||% character())
  }
  table <- reference$names[reference$names$of == of, ]
  matches <- function(pattern, names) grepl(sprintf("(?i)^(?:%s)$", pattern), names, perl = TRUE, useBytes = TRUE)
  kinds <- rep(NA_character_, length(names))
  known <- which(matches(paste(table$pattern, collapse = "|"), names))
  for (row in rev(seq_len(nrow(table) * (length(known) > 0)))) {
    kinds[known[matches(table$pattern[row], names[known])]] <- table$kind[row]
  }
  reference[[of]] <- list(asked = names, kinds = kinds)
  kinds
}
