# Fixed effects: from column names to terms, and from terms to a model matrix.
# Nothing is parsed as R code, so any column name works.

# Each term is a vector of column names. The tested one is last, after all that it is adjusted for.
fixed_terms <- function(fixed.effects, meta) {
  if (!is.character(fixed.effects) || length(fixed.effects) == 0 || anyNA(fixed.effects)) {
    fail("{.arg fixed.effects} must name one or more columns, not {describe(fixed.effects)}.")
  }
  given <- lapply(fixed.effects, split_term, "[:*]", meta)
  # An interaction brings its main effects, or it would absorb them.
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

# `ref_level` as a list named by column. An unnamed level belongs to the first tested column.
reference_levels <- function(ref_level, terms) {
  if (is.null(ref_level)) {
    return(list())
  }
  if (is.null(names(ref_level)) && length(ref_level) == 1) {
    names(ref_level) <- terms[[length(terms)]][1]
  }
  named_well <- rlang::is_named(ref_level) && all(names(ref_level) %in% unlist(terms))
  if (!named_well || any(lengths(ref_level) != 1)) {
    fail("{.arg ref_level} must be one level, or levels named by columns of {.arg fixed.effects}.")
  }
  lapply(ref_level, as.character)
}

with_reference <- function(values, level, name) {
  if (!level %in% levels(values)) {
    fail(c(
      "{.arg ref_level} is {.val {level}}, which is not a level of {.val {name}}.",
      i = "Its levels are {.val {levels(values)}}."
    ))
  }
  stats::relevel(values, level)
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

# A row for each coefficient of a term: the level that each column takes in it, or 1 for a number.
term_levels <- function(term, variables) {
  others <- lapply(variables[term], function(values) {
    if (is.factor(values)) seq_len(nlevels(values))[-1] else 1L
  })
  as.matrix(expand.grid(others, KEEP.OUT.ATTRS = FALSE))
}

# The term's columns under treatment coding.
term_columns <- function(levels, variables) {
  columns <- matrix(1, length(variables[[1]]), nrow(levels))
  for (name in colnames(levels)) {
    values <- variables[[name]]
    columns <- columns * if (is.factor(values)) outer(as.integer(values), levels[, name], `==`) else values
  }
  columns
}

# A row per contrast: its short `name`, a `label` that gives its direction, its `reference` level,
# and what a `positive` and a `negative` effect mean.
describe_contrasts <- function(levels, variables) {
  parts <- lapply(colnames(levels), function(column) {
    all <- levels(variables[[column]])
    level <- all[levels[, column]]
    if (is.null(all)) {
      c(
        list(name = column, label = paste("per unit of", column), reference = paste("lower", column)),
        list(positive = paste("Rises with", column), negative = paste("Falls with", column))
      )
    } else {
      c(
        list(name = level, label = paste(level, "vs", all[1]), reference = all[1]),
        list(positive = paste("Higher in", level), negative = paste("Higher in", all[1]))
      )
    }
  })
  join <- function(field, sep) do.call(paste, c(lapply(parts, `[[`, field), sep = sep))
  ends <- parts[[1]][c("positive", "negative")]
  if (length(parts) > 1) {
    ends <- list(positive = "Positive interaction", negative = "Negative interaction")
  }
  data.frame(name = join("name", ":"), label = join("label", ", by "), reference = join("reference", ":"), ends)
}
