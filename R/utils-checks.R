# Checks of single arguments.

check_count <- function(value, least = 0, name = rlang::caller_arg(value)) {
  is_count <- rlang::is_scalar_integerish(value, finite = TRUE) && !is.logical(value)
  if (!is_count || value < least || value > .Machine$integer.max) {
    fail("{.arg {name}} must be a whole number of at least {least}, not {describe(value)}.")
  }
  as.integer(value)
}

check_number <- function(value, least = 0, most = Inf, name = rlang::caller_arg(value)) {
  if (!is.numeric(value) || length(value) != 1 || !isTRUE(value >= least && value <= most)) {
    fail("{.arg {name}} must be a number from {least} to {most}, not {describe(value)}.")
  }
  as.double(value)
}

check_flag <- function(value, name = rlang::caller_arg(value)) {
  if (!rlang::is_bool(value)) {
    fail("{.arg {name}} must be TRUE or FALSE, not {describe(value)}.")
  }
  value
}

# Checks that `value` is one of `choices`. If it is the whole vector of choices, as a default is, the first is used.
check_choice <- function(value, choices, name = rlang::caller_arg(value)) {
  if (identical(value, choices)) {
    return(choices[1])
  }
  if (!rlang::is_string(value) || !value %in% choices) {
    fail("{.arg {name}} cannot be {describe(value)}.", i = "The choices are {.val {choices}}.")
  }
  value
}

# Returns `chosen`, after checking that there are some, and that each is among the `choices`.
check_each_choice <- function(chosen, choices, argument) {
  if (length(chosen) == 0) {
    fail("{.arg {argument}} chooses nothing.", i = if (length(choices) > 0) "The choices are {.val {choices}}.")
  }
  vapply(chosen, check_choice, "", choices, argument, USE.NAMES = FALSE)
}

check_result <- function(x, class, maker, name = rlang::caller_arg(x)) {
  if (!inherits(x, class)) {
    fail("{.arg {name}} must be a result of {.or {.fn {maker}}}, not {describe(x)}.")
  }
  x
}

describe <- function(value) {
  if (is.atomic(value) && length(value) == 1) {
    cli::format_inline("{.val {value}}")
  } else {
    cli::format_inline("{.cls {class(value)[1]}} of length {length(value)}")
  }
}

# The candidates that could be what one of `wanted` meant, if it was mistyped.
near_matches <- function(wanted, candidates) {
  distance <- utils::adist(wanted, candidates, ignore.case = TRUE)
  close <- distance <= pmax(1, nchar(wanted) %/% 3) & distance == apply(distance, 1, min, Inf)
  candidates[colSums(close) > 0]
}

check_path <- function(path) {
  if (!rlang::is_string(path) || !nzchar(path)) {
    fail("{.arg path} must be one file name, not {describe(path)}.")
  }
}

check_file <- function(path) {
  check_path(path)
  if (!utils::file_test("-f", path)) {
    fail("There is no file {.file {path}}.")
  }
}

# Brings an object that an earlier release saved up to date. The methods are all in released-objects.R.
upgraded <- function(x) {
  UseMethod("upgraded")
}
