# Errors, warnings and messages. The user's text is always interpolated, never pasted into a
# template, so braces in a name stay braces.

# `...` are the lines. Those after the first are named by their bullets, as in `i = "A hint."`.
fail <- function(..., class = NULL, env = parent.frame()) {
  cli::cli_abort(c(...), class = c(class, "cellshift_error"), call = user_frame(), .envir = env)
}

caution <- function(..., class = NULL, env = parent.frame()) {
  signal_notice(rlang::warn, filled_in(c(...), env), c(class, "cellshift_warning"))
}

tell <- function(..., env = parent.frame()) {
  tell_text(filled_in(c(...), env))
}

# For text that is no template. Filling one in takes cli several milliseconds, which shows in a quick analysis.
tell_text <- function(lines) {
  signal_notice(rlang::inform, lines, "cellshift_message")
}

filled_in <- function(message, env) {
  stats::setNames(vapply(message, cli::format_inline, "", .envir = env, USE.NAMES = FALSE), names(message))
}

# Signals a warning or a message. The condition's field `notice` has its text as one plain line, for with_notices().
signal_notice <- function(signal, lines, class) {
  notice <- cli::ansi_strip(paste(lines, collapse = " "))
  signal(lines, class, notice = notice, use_cli_format = length(lines) > 1)
}

# Evaluates `code`, and stores the warnings and messages that it gave in its result, so that report() can show them.
# Each is named "warning" or "message". `keep(result, notices)` does the storing.
with_notices <- function(code, keep = keep_notices) {
  notices <- NULL
  hear <- function(kind) function(condition) notices <<- c(notices, stats::setNames(condition$notice, kind))
  result <- withCallingHandlers(code, cellshift_warning = hear("warning"), cellshift_message = hear("message"))
  keep(result, notices)
}

keep_notices <- function(result, notices) {
  if (is.data.frame(result)) {
    return(structure(result, notices = c(attr(result, "notices"), notices)))
  }
  result$notices <- c(result$notices, notices)
  result
}

# The frame of the user's call into this package, which an error shows. It is found by following each frame's caller.
# The call stack would mislead, because there a call that is another's argument appears to be a part of that other.
user_frame <- function() {
  namespace <- environment(user_frame)
  parents <- sys.parents()
  frame <- found <- sys.nframe()
  while (frame > 0 && parents[frame] < frame) {
    frame <- parents[frame]
    if (frame > 0 && identical(environment(sys.function(frame)), namespace)) {
      found <- frame
    }
  }
  sys.frame(found)
}

refuse_file <- function(file, problem, env = parent.frame()) {
  problem <- cli::format_inline(problem, .envir = env)
  fail("{.file {file$path}} cannot be used: {problem}.", class = "cellshift_bad_file")
}
