# From a formula, or from column names, to the terms of the model and the one that is tested.
#
# A "variable" is a column, or an expression such as log(dose). A "term" is a vector of variables' names: one, or
# several for an interaction. Only a formula holds code. Names that are given as text are never parsed.

# Returns the `variables` (each a column's name or a call), the `sources` (each variable's columns), the `terms` with
# the `tested` one's parts last, and the variables within whose levels the test is made (`by`).
fixed_terms <- function(asked, available) {
  fixed <- asked$fixed.effects
  found <- if (inherits(fixed, "formula")) formula_terms(fixed) else text_terms(fixed, available)
  if (length(found$given) == 0) {
    fail("{.arg fixed.effects} must name one or more columns, not {describe(fixed)}.")
  }
  # A name that is no column may be a setting, as in ns(age, df = k). If all are such, the first is reported missing.
  columns_of <- function(code) {
    names <- if (is.character(code)) code else all.vars(code)
    columns <- names[as_column_name(names, available) %in% available]
    if (length(columns) > 0) columns else c(names, deparse1(code))[1]
  }
  found$sources <- lapply(found$variables, columns_of)
  # The main effects of an interaction are added too. Otherwise the interaction would absorb them.
  terms <- unlist(lapply(c(found$given, found$first), subsets), recursive = FALSE)
  terms <- terms[order(lengths(terms))]
  terms <- terms[!duplicated(lapply(terms, sort))]
  test <- if (length(asked$test) > 0) named_test(asked$test, terms, found$sources) else first_test(found, terms, asked)
  is_tested <- vapply(terms, function(term) any(vapply(test$terms, setequal, TRUE, term)), TRUE)
  c(
    found[c("variables", "sources")],
    list(terms = c(terms[!is_tested], test$terms), tested_terms = test$terms, by = test$by, at_reference = test$at)
  )
}

# Each of these returns the `variables`, the terms as they were `given`, and the widest terms of the `first` summand.
text_terms <- function(fixed.effects, available) {
  given <- lapply(fixed.effects, split_term, "[:*]", available)
  list(variables = as.list(rlang::set_names(as.character(unique(unlist(given))))), given = given, first = given[1])
}

formula_terms <- function(formula) {
  expand <- function(code) {
    parsed <- tryCatch(
      stats::terms(rlang::new_formula(NULL, code), keep.order = TRUE),
      error = function(cause) fail("{.code {deparse1(code)}} is no model formula: {conditionMessage(cause)}.")
    )
    if (!is.null(attr(parsed, "offset"))) {
      fail("The formula cannot have an offset, since each sample's depth is allowed for already.")
    }
    variables <- lapply(as.list(attr(parsed, "variables"))[-1], function(own) if (is.name(own)) paste(own) else own)
    names(variables) <- vapply(variables, function(own) if (is.character(own)) own else deparse1(own), "")
    in_term <- function(at) names(variables)[attr(parsed, "factors")[, at] > 0]
    list(variables = variables, given = lapply(seq_along(attr(parsed, "term.labels")), in_term))
  }
  first_of <- function(code) {
    if (rlang::is_call(code, c("+", "-", "("))) {
      Find(length, lapply(as.list(code)[-1], first_of))
    } else {
      expand(code)$given
    }
  }
  found <- expand(formula[[2]])
  first <- Filter(function(term) any(vapply(found$given, setequal, TRUE, term)), first_of(formula[[2]]))
  first <- if (length(first) > 0) first else utils::head(found$given, 1)
  list(
    variables = found$variables[unique(unlist(c(first, found$given)))],
    given = found$given,
    first = first[lengths(first) == max(lengths(first), 0)]
  )
}

# Without `test`, the first term is tested. That has no one meaning if it is also part of an interaction, unless
# `ref_level` names the levels at which it is to be measured.
first_test <- function(found, terms, asked) {
  first <- found$first[[1]]
  others <- moderators(first, terms)
  if (length(found$first) == 1 && all(others %in% names(asked$ref_level))) {
    return(list(terms = list(first), at = others))
  }
  terms <- vapply(Filter(function(term) length(term) == max(lengths(terms)), terms), term_label, "")
  first <- as_argument("test", paste0(term_label(first), c("", paste(" |", term_label(others)))))
  fail(
    "The design has an interaction, and more than one term could be meant for the test.",
    i = "For the interaction, set {.or {.code {as_argument('test', terms)}}}.",
    i = if (length(others) > 0) "For the average over {.val {others}}, set {.code {first[1]}}.",
    i = if (length(others) > 0) "For the effect at each value of {.val {others}}, set {.code {first[2]}}.",
    class = "cellshift_unclear_test"
  )
}

# `test` is matched with the terms as text. "a | b" tests a at each level of b.
named_test <- function(test, terms, sources) {
  matching <- function(text, names_of) {
    spelt <- function(term) if (length(term) > 1) orders_of(names_of(term)) else names_of(term)
    squeeze <- function(text) chartr("*", ":", gsub("[[:space:]`]", "", text))
    Filter(function(term) squeeze(text) %in% squeeze(spelt(term)), terms)
  }
  of_columns <- function(term) vapply(sources[term], paste, "", collapse = ",")
  find <- function(text) Find(length, list(matching(text, identity), matching(text, of_columns)))
  sides <- if (is.null(find(test[1]))) strsplit(test[1], "|", fixed = TRUE)[[1]]
  wanted <- c(if (length(sides) == 2) sides else test[1], test[-1])
  found <- lapply(wanted, find)
  if (any(lengths(found) == 0)) {
    fail(
      "{.arg test} names {.val {trimws(wanted[lengths(found) == 0])}}, which is not a term of the design.",
      i = "Its terms are {.val {vapply(terms, term_label, '')}}."
    )
  }
  tested <- unique(do.call(c, if (length(sides) == 2) found[-2] else found))
  by <- if (length(sides) == 2) unique(unlist(found[[2]]))
  if (!all(by %in% moderators(tested[[1]], terms))) {
    fail("To be tested at each value of {.val {by}}, {.val {term_label(tested[[1]])}} must interact with it.")
  }
  if (length(unique(lapply(tested, function(term) sort(unname(of_columns(term)))))) > 1) {
    fail("Terms are tested together only if they come from the same columns, as {.code day + I(day^2)} do.")
  }
  list(terms = tested, by = by)
}

# Every way to write an interaction of these names.
orders_of <- function(names) {
  after <- function(at) paste(names[at], orders_of(names[-at]), sep = ":")
  if (length(names) == 1) names else unlist(lapply(seq_along(names), after))
}

# The other variables of the interactions that contain the whole of `term`.
moderators <- function(term, terms) {
  setdiff(unlist(Filter(function(wider) all(term %in% wider), terms)), term)
}

split_term <- function(term, separator, available) {
  parts <- unique(trimws(strsplit(term, separator)[[1]]))
  if (term %in% available || length(parts) == 0) term else parts
}

subsets <- function(names) {
  unlist(lapply(seq_along(names), utils::combn, x = names, simplify = FALSE), recursive = FALSE)
}

term_label <- function(term) {
  paste(term, collapse = ":")
}

# Each random term is a vector of column names: "a:b" is one term, and "a/b" is "a" and "a:b".
random_terms <- function(text, available, tested = NULL) {
  expand <- function(term) {
    nested <- lapply(split_term(term, "/", available), split_term, ":", available)
    lapply(seq_along(nested), function(depth) unique(unlist(nested[seq_len(depth)])))
  }
  terms <- as.list(unlist(lapply(text, expand), recursive = FALSE))
  terms <- terms[!duplicated(lapply(terms, sort))]
  # In "condition/sample", the condition only says that the samples are nested in it.
  terms <- Filter(function(term) !all(term %in% tested) || length(terms) == 1, terms)
  stats::setNames(terms, vapply(terms, term_label, ""))
}
