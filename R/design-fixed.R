# Fixed effects: from column names to terms, and from terms to a model matrix.
# Nothing is parsed as R code, so any column name works.

# Returns the terms, each a vector of column names. The tested term comes last, after those that it is adjusted for.
fixed_terms <- function(fixed.effects, meta) {
  if (!is.character(fixed.effects) || length(fixed.effects) == 0 || anyNA(fixed.effects)) {
    fail("{.arg fixed.effects} must name one or more columns, not {describe(fixed.effects)}.")
  }
  given <- lapply(fixed.effects, split_term, "[:*]", meta)
  # The main effects of an interaction are added too. Otherwise the interaction would absorb them.
  terms <- unlist(lapply(given, subsets), recursive = FALSE)
  terms <- c(given[1], terms[order(lengths(terms))])
  terms <- terms[!duplicated(lapply(terms, sort))]
  c(terms[-1], terms[1])
}

split_term <- function(term, separator, meta) {
  parts <- unique(trimws(strsplit(term, separator)[[1]]))
  if (term %in% names(meta) || length(parts) == 0) term else parts
}

subsets <- function(names) {
  unlist(lapply(seq_along(names), utils::combn, x = names, simplify = FALSE), recursive = FALSE)
}

term_label <- function(term) {
  paste(term, collapse = ":")
}

# Numbers stay numbers, and everything else becomes an unordered factor.
read_variable <- function(meta, name, as_levels) {
  values <- read_column(meta, name, "fixed.effects")
  if (as_levels || !(is.numeric(values) || inherits(values, c("Date", "POSIXct", "difftime")))) {
    return(as_labels(values))
  }
  if (any(is.infinite(values))) {
    fail("The column {.val {name}} has infinite values.")
  }
  as.double(values)
}

check_fixed_effects <- function(terms, variables) {
  for (name in terms[[length(terms)]]) {
    distinct <- unique(variables[[name]])
    if (length(distinct) < 2) {
      fail(c(
        "The tested effect {.val {name}} has only one level, {.val {as.character(distinct)}}.",
        i = "The first of {.arg fixed.effects} must be the condition, with two levels or more."
      ))
    }
  }
  widths <- vapply(terms, function(term) prod(pmax(vapply(variables[term], nlevels, 0L) - 1, 1)), 0)
  if (sum(widths) > 1000) {
    fail(c(
      "The fixed effects need {sum(widths)} coefficients, and the limit is 1000.",
      i = "Should {.val {term_label(terms[[which.max(widths)]])}} be a number, or a random effect?"
    ))
  }
}

# Returns a matrix with a row for each coefficient of a term, and a column for each of the term's variables. An
# entry is the level that the variable has in that coefficient, or 1 if the variable is numeric.
term_levels <- function(term, variables) {
  others <- lapply(variables[term], function(values) {
    if (is.factor(values)) seq_len(nlevels(values))[-1] else 1L
  })
  as.matrix(expand.grid(others, KEEP.OUT.ATTRS = FALSE))
}

# The term's columns of the model matrix, under treatment coding. `levels` comes from term_levels().
term_columns <- function(levels, variables) {
  columns <- matrix(1, length(variables[[1]]), nrow(levels))
  for (name in colnames(levels)) {
    values <- variables[[name]]
    columns <- columns * if (is.factor(values)) outer(as.integer(values), levels[, name], `==`) else values
  }
  columns
}
