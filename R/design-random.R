# Random effects: from column names to terms.

# The most units (replicates, counted once in each condition) that a cell type may have. The calibrated method's
# time grows with the cube of their number.
most_units <- 2500

# Each term is a vector of column names: "a:b" is one term, and "a/b" is "a" and "a:b".
random_terms <- function(random.effects, meta, tested) {
  if (length(random.effects) > 0 && (!is.character(random.effects) || anyNA(random.effects))) {
    fail("{.arg random.effects} must name columns, not {describe(random.effects)}.")
  }
  expand <- function(term) {
    nested <- lapply(split_term(term, "/", meta), split_term, ":", meta)
    lapply(seq_along(nested), function(depth) unique(unlist(nested[seq_len(depth)])))
  }
  terms <- unlist(lapply(random.effects, expand), recursive = FALSE)
  # In "condition/sample", the condition only says that the samples are nested in it. It is not a random term
  # itself.
  is_nest <- function(term) all(term %in% tested) && length(terms) > 1
  Filter(Negate(is_nest), as.list(terms[!duplicated(lapply(terms, sort))]))
}

# Leaving out `random.effects` is nearly always a mistake, and the metadata cannot show when it is not.
refuse_ignored_samples <- function(columns) {
  fail(
    c(
      "Name the samples or donors, as in {.code random.effects = {likely_samples(columns)}}.",
      x = "Cells of one sample are not replicates, and treating them so gives false positives.",
      i = "To describe only these cells and not a population, set {.code random.effects = NULL}."
    ),
    "cellshift_ignored_samples"
  )
}

# The column that most likely holds the samples, in quotes.
likely_samples <- function(columns) {
  is_likely <- is_donor_name(columns) | grepl("sample|replicate|specimen|orig.ident", columns, ignore.case = TRUE)
  encodeString(c(columns[is_likely], "sample")[1], quote = '"')
}
