# Gates that the user writes in R.

written_gates <- function(gates, cells) {
  if (!is.list(gates) || is.object(gates) || length(gates) == 0 || !rlang::is_dictionaryish(gates)) {
    fail(
      "{.arg gates} must be the name of a file or a list of gates with distinct names, not {describe(gates)}.",
      i = "For example, {.code list(Leukocytes = ~ CD45 > 1000, \"Leukocytes/T\" = ~ CD3 > 500)}."
    )
  }
  marker_axis <- function(name) {
    at <- find_markers(cells, name)
    new_axis(marker_names(cells)[at], channel = channel_names_of(cells)[at])
  }
  made <- list()
  for (path in names(gates)) {
    known <- vapply(made, `[[`, "", "path")
    parent <- if (grepl("/", path, fixed = TRUE)) known[find_gate(known, sub("/[^/]*$", "", path), is_needed = TRUE)]
    gate <- gates[[path]]
    region <- in_gate(path, {
      if (rlang::is_formula(gate, lhs = FALSE)) {
        formula_region(gate[[2]], environment(gate), cells, marker_axis, known)
      } else if (is_plain_table(gate) && length(colnames(gate)) == 2 && all(is.finite(as.matrix(gate)))) {
        polygon_region(lapply(colnames(gate), marker_axis), as.matrix(gate)[, 1], as.matrix(gate)[, 2])
      } else {
        refuse_gates("there must be a formula such as {.code ~ CD3 > 500}, or a table of vertices for two markers")
      }
    })
    made <- c(made, list(new_gate(sub(".*/", "", path), parent %||% NA_character_, region)))
  }
  made
}

# A name on its own is an earlier gate. In a comparison, one side is a marker or a ratio of two, and the other a number.
formula_region <- function(code, env, cells, marker_axis, known) {
  region_of <- function(code) formula_region(code, env, cells, marker_axis, known)
  is_marker <- function(code) is.name(code) && !is.null(feature_position(cells, as.character(code)))
  axis_of <- function(code) {
    if (is_marker(code)) {
      marker_axis(as.character(code))
    } else if (rlang::is_call(code, "/", 2) && is_marker(code[[2]]) && is_marker(code[[3]])) {
      ratio_axis(axis_of(code[[2]]), axis_of(code[[3]]))
    }
  }
  operator <- if (is.call(code)) rlang::as_label(code[[1]]) else ""
  sides <- if (is.call(code)) as.list(code)[-1]
  if (is.name(code)) {
    return(gate_region(known[find_gate(known, as.character(code), is_needed = TRUE)]))
  }
  if (operator == "(") {
    return(region_of(sides[[1]]))
  }
  if (operator %in% c("&", "|", "!")) {
    return(joined_region(c("&" = "and", "|" = "or", "!" = "not")[[operator]], lapply(sides, region_of)))
  }
  axes <- if (operator %in% c(">", ">=", "<", "<=")) lapply(sides, axis_of)
  at <- which(lengths(axes) > 0)
  bound <- if (length(at) == 1) tryCatch(eval(sides[[3 - at]], env), error = function(cause) NULL)
  if (!is.numeric(bound) || length(bound) != 1 || !is.finite(bound)) {
    refuse_gates(paste(
      "{.code {rlang::as_label(code)}} does not compare a marker with a number.",
      "The markers are {.val {marker_names(cells)}}, and a name with a hyphen or a space needs backticks"
    ))
  }
  is_lower <- startsWith(operator, ">") == (at == 1)
  bound <- if (is_lower != endsWith(operator, "=")) just_above(bound) else bound
  if (is_lower) range_region(axes[[at]], low = bound) else range_region(axes[[at]], high = bound)
}
