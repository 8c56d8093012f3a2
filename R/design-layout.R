# The design's variables as plots and tables show them.

# A variable as a reader knows it. For log(dose) or a spline of age, that is the column that it was made from.
plain_values <- function(design, name) {
  source <- design$table[design$sources[[name]]]
  values <- design$variables[[name]]
  if (!is.factor(values) && length(source) == 1 && is_number(source[[1]])) as.double(source[[1]]) else values
}

# Each sample's value of the tested term, as one column.
tested_values <- function(design, samples = TRUE) {
  columns <- unique(lapply(design$tested, function(name) plain_values(design, name)[samples]))
  if (length(columns) == 1) columns[[1]] else droplevels(interaction(columns, sep = ":", lex.order = TRUE))
}

# How to draw the `samples` of a dose or a time course, or NULL if the design has only groups. Returns each one's
# `position` along the axis called `name`, its `arm`, and for numbers its row of the `basis` of the line or curve.
course_layout <- function(design, samples) {
  is_amount <- vapply(design$axes, function(axis) length(unique(axis$amount)) > 2, TRUE)
  is_within <- vapply(design$axes, function(axis) axis$variables[1] %in% design$within, TRUE)
  at <- c(which(is_amount), if (length(design$axes) > 1) which(is_within))[1]
  if (is.na(at) || !is.null(design$along)) {
    return(NULL)
  }
  shown <- function(axis) plain_values(design, axis$variables[1])[samples]
  axis <- design$axes[[at]]
  arms <- lapply(design$axes[-at][!is_amount[-at]], shown)
  own <- which(vapply(design$terms, function(term) all(term %in% axis$variables), TRUE))
  list(
    name = design$sources[[axis$variables[1]]][1],
    position = shown(axis),
    arm = if (length(arms) > 0) droplevels(interaction(arms, sep = ", ", lex.order = TRUE)),
    basis = if (is_amount[at]) design$model[samples, design$term_of %in% c(0, own), drop = FALSE]
  )
}
