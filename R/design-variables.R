# The values of a design's variables in its table of samples, and the model matrix that R makes of them.

# Returns each variable as a factor, as numbers, or as a matrix of several columns, such as a spline's basis.
evaluate_variables <- function(fixed, table, asked) {
  stated <- c(names(asked$ref_level), if (is.list(asked$contrasts) || is_unnamed_level(asked)) first_tested(fixed))
  stated <- c(stated, if (is.list(asked$contrasts)) unlist(fixed$tested_terms))
  lines <- if (isTRUE(asked$slope)) unlist(fixed$tested_terms) else asked$slope
  if (!rlang::is_bool(asked$slope) && !(is.character(lines) && all(lines %in% names(fixed$variables)))) {
    fail("{.arg slope} must be TRUE, FALSE, or columns of {.arg fixed.effects}, not {describe(asked$slope)}.")
  }
  of_variable <- function(code, name) {
    sources <- table[fixed$sources[[name]]]
    values <- if (is.character(code)) sources[[1]] else evaluate_term(code, sources, environment(asked$fixed.effects))
    if (is.ordered(values) && name %in% lines) {
      values <- as.integer(values)
    }
    if (!is_number(values) || name %in% stated && NCOL(values) == 1) {
      return(as_labels(if (inherits(values, "AsIs") && !is.factor(values)) unclass(values) else values))
    }
    if (!all(is.finite(values))) {
      fail("{.val {name}} has infinite or undefined values.")
    }
    if (NCOL(values) == 1) as.double(values) else matrix(as.double(values), nrow(values))
  }
  Map(of_variable, fixed$variables, names(fixed$variables))
}

is_number <- function(values) {
  is.numeric(values) || inherits(values, c("Date", "POSIXct", "difftime"))
}

first_tested <- function(fixed) {
  fixed$tested_terms[[1]][1]
}

evaluate_term <- function(code, table, env) {
  values <- tryCatch(
    stats::model.frame(rlang::new_formula(NULL, code, env), table, na.action = stats::na.pass)[[1]],
    error = function(cause) fail("{.code {deparse1(code)}} cannot be worked out: {conditionMessage(cause)}.")
  )
  if (NROW(values) != nrow(table) || anyNA(values)) {
    fail("{.code {deparse1(code)}} must give a value for every sample, from the columns of the metadata.")
  }
  # poly() gives equal numbers values that differ by rounding error, which would pass for different conditions.
  codes <- combine_codes(table)
  if (is_number(values)) rows_of_variable(unclass(values), first_of_each(codes)[codes]) else values
}

rows_of_variable <- function(values, rows) {
  if (is.matrix(values)) values[rows, , drop = FALSE] else values[rows]
}

# Codes of the distinct combinations of some variables, among `count` samples.
variable_codes <- function(variables, count) {
  as_vectors <- function(values) if (is.matrix(values)) lapply(asplit(values, 2), c) else list(values)
  combine_codes(c(list(rep(1L, count)), unlist(lapply(unname(variables), as_vectors), recursive = FALSE)))
}

# Numbers are centred, or a large one such as the date 20230104 would be mistaken for a constant.
centred <- function(values) {
  if (is.factor(values)) values else values - rep(colMeans(as.matrix(values)), each = NROW(values))
}

width_of <- function(values) {
  max(if (is.factor(values)) nlevels(values) - 1 else NCOL(values), 1)
}

most_coefficients <- 1000

# `widths` are the numbers of columns that some terms need, named by term.
check_width <- function(widths, rows) {
  if (sum(widths) > most_coefficients) {
    fail(
      "The fixed effects need {sum(widths)} coefficients, and the limit is {most_coefficients}.",
      i = "Should {.val {names(which.max(widths))}} be a number, or a random effect?"
    )
  }
  require_room(3, rows, sum(widths))
}

# R's model matrix under treatment coding, with an intercept. The variables are renamed, so that no name is parsed.
model_matrix <- function(terms, variables) {
  widths <- vapply(terms, function(term) prod(vapply(variables[term], width_of, 0)), 0)
  check_width(stats::setNames(widths, vapply(terms, term_label, "")), NROW(variables[[1]]))
  safe <- stats::setNames(paste0("v", seq_along(variables)), names(variables))
  frame <- lapply(variables, function(values) if (nlevels(values) == 1) numeric(length(values)) else values)
  frame <- structure(frame, names = safe, class = "data.frame", row.names = .set_row_names(NROW(frame[[1]])))
  labels <- vapply(terms, function(term) term_label(safe[term]), "")
  by_order <- order(lengths(terms))
  formula <- stats::terms(stats::reformulate(labels[by_order], env = baseenv()), keep.order = TRUE)
  coding <- lapply(Filter(is.factor, frame[all.vars(formula)]), function(values) "contr.treatment")
  model <- stats::model.matrix(formula, frame, contrasts.arg = if (length(coding) > 0) coding)
  term_of <- c(0L, by_order)[attr(model, "assign") + 1]
  structure(unname(model[, order(term_of), drop = FALSE]), term_of = sort(term_of))
}

# Whether numbers that each describe one replicate could be labels, as those of batches are: they have three values or
# more, which replicates share.
may_be_labels <- function(values, replicate) {
  if (!is.double(values) || is.matrix(values) || varies_within(values, replicate)) {
    return(FALSE)
  }
  sizes <- tabulate(combine_codes(list(values[first_of_each(replicate)])))
  length(sizes) >= 3 && (min(sizes) >= 2 || length(sizes) <= 12 && mean(sizes) >= 2)
}

# The variables that are plain numeric columns, and that the user has not stated to be straight lines.
bare_numbers <- function(fixed, variables, slope) {
  is_bare <- vapply(fixed$variables, is.character, TRUE) & vapply(variables, is.double, TRUE)
  if (isTRUE(slope)) character() else setdiff(names(variables)[is_bare], slope)
}

# Groups coded 1, 2, 3 look just like doses, and a straight line through groups can hide a real effect.
are_consecutive <- function(values) {
  ends <- range(values)
  ends[1] %in% 0:1 && diff(ends) >= 2 && diff(ends) < 1000 && setequal(values, seq(ends[1], ends[2]))
}

ask_groups_or_line <- function(name, values) {
  values <- sort(unique(values))
  fail(
    "{.val {name}} holds the numbers {values}, which could be groups or amounts.",
    i = paste(
      "For groups, set {.code ref_level = c({deparse1(as.name(name), backtick = TRUE)} = {values[1]})},",
      "or make the column a factor."
    ),
    i = "For a straight line through them, set {.code slope = TRUE}.",
    class = "cellshift_numbered_groups"
  )
}
