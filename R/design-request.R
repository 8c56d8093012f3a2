# Reads the arguments that describe a design, which may be column names or a formula.

# Collects the user's arguments of the same names in one list. Some of them may be missing. `random_left_out` says
# whether `random.effects` was left out, which is not the same as setting it to NULL.
design_request <- function(
  meta.data,
  fixed.effects,
  random.effects,
  random_left_out,
  clusters,
  ref_level,
  slope = FALSE,
  contrasts = "reference"
) {
  # A Seurat object or the like holds its own metadata. So in scDist(object, "condition", "sample"), each argument
  # arrives one place early, and "condition" is in `meta.data`.
  given <- c(
    if (!missing(meta.data) && is_effects(meta.data)) list(meta.data),
    if (!missing(fixed.effects)) list(fixed.effects),
    if (!random_left_out) list(random.effects)
  )
  if (length(given) == !random_left_out) {
    fail("Name the column of conditions, as in {.code fixed.effects = \"condition\"}.")
  }
  if (inherits(given[[1]], "formula")) {
    terms <- formula_terms(given[[1]])
    if (length(terms$random) > 0 && !random_left_out) {
      fail("The formula has the random effects, so leave {.arg random.effects} out, and give {.arg clusters} by name.")
    }
    given <- c(list(terms$fixed), if (length(terms$random) > 0) list(terms$random), given[-1])
  }
  if (length(given) > 2 && !is.null(clusters)) {
    fail("{.arg meta.data} must be a data frame with a row for each cell, not {describe(meta.data)}.")
  }
  list(
    fixed.effects = given[[1]],
    random.effects = if (length(given) > 1) given[[2]],
    random_left_out = length(given) < 2,
    clusters = if (length(given) > 2) given[[3]] else clusters,
    ref_level = ref_level,
    slope = slope,
    contrasts = check_choice(contrasts, c("reference", "pairs", "overall"))
  )
}

is_effects <- function(x) {
  inherits(x, "formula") || is.character(x) && is.null(dim(x))
}

# The user's `meta.data`, or NULL if there is none.
given_table <- function(meta.data) {
  if (!missing(meta.data) && !is_effects(meta.data)) meta.data
}

# Converts a formula to its `fixed` and `random` terms, in the form that `fixed.effects` and `random.effects` take.
# Nothing in the formula is evaluated.
formula_terms <- function(formula) {
  refuse <- function(code) {
    fail(c(
      "The formula cannot have {.code {deparse1(code)}}.",
      i = "It takes columns joined by {.code +}, {.code :} and {.code *}, and random terms like {.code (1 | donor)}.",
      i = "Put anything computed in a column of its own."
    ))
  }
  as_text <- function(code, operators) {
    if (is.name(code)) {
      return(as.character(code))
    }
    if (!rlang::is_call(code, operators, n = 2)) {
      refuse(code)
    }
    paste0(as_text(code[[2]], operators), code[[1]], as_text(code[[3]], operators))
  }
  summands <- function(code) {
    if (rlang::is_call(code, "+", n = 2)) c(summands(code[[2]]), summands(code[[3]])) else list(code)
  }
  terms <- Filter(function(term) !identical(term, 1), summands(formula[[length(formula)]]))
  is_random <- vapply(terms, function(term) rlang::is_call(term, "(") && rlang::is_call(term[[2]], "|"), TRUE)
  group_of <- function(term) if (identical(term[[2]][[2]], 1)) as_text(term[[2]][[3]], c(":", "/")) else refuse(term)
  list(fixed = vapply(terms[!is_random], as_text, "", c(":", "*")), random = vapply(terms[is_random], group_of, ""))
}

# Returns every column name that the effects could refer to. Without the metadata, it is not known whether "a:b" is
# one column or two, so both readings are included.
effect_columns <- function(asked) {
  terms <- as.character(c(asked$fixed.effects, asked$random.effects))
  unique(c(terms, trimws(unlist(strsplit(terms, "[:*/]")))))
}
