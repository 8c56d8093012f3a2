# Every call into Rust is made here. A routine returns its failure as a value, which is signalled here.

# For a routine that is quick, and runs on R's own thread.
call_rust <- function(routine, ...) {
  rust_value(try_rust(routine, ...))
}

# For a routine that runs on threads, and takes their settings as its last argument.
run_rust <- function(routine, ..., threads, task) {
  rust_value(try_rust(routine, ..., rust_control(threads, task)))
}

# Returns a failure instead of signalling it.
try_rust <- function(routine, ...) {
  .Call(routine, ...)
}

rust_value <- function(result) {
  if (is_failure(result)) signal_failure(result) else result
}

rust_control <- function(threads, task, frame = parent.frame()) {
  list(threads = thread_count(threads), progress = progress_bar(task, frame))
}

# Rust's random numbers start from these, so set.seed() fixes them too.
new_seeds <- function(count = 1) {
  sample.int(.Machine$integer.max, count)
}

# Stops unless an array of doubles with these dimensions would fit in memory. Garbage is collected before giving up.
require_room <- function(...) {
  ask <- function() try_rust(wrap__require_memory, 8 * prod(...))
  if (is_failure(ask())) {
    gc()
    rust_value(ask())
  }
}

is_failure <- function(result) {
  inherits(result, "rust_failure")
}

signal_failure <- function(failure) {
  if (failure$kind == "interrupted") {
    rlang::interrupt()
    fail("Interrupted.")
  }
  failure$value <- if (anyNA(failure$value)) "missing (NA or NaN)" else "infinite"
  lines <- switch(
    failure$kind,
    not_finite = c(
      "The value of feature {.val {failure$gene}} in cell {.val {failure$cell}} is {failure$value}.",
      i = "Remove or replace missing and infinite values first."
    ),
    memory = c(
      if (is.na(failure$bytes)) "Memory ran out.",
      if (!is.na(failure$bytes)) {
        "This needs {signif(failure$bytes / 2^30, 2)} GB more memory, and that much is not free."
      },
      i = "Use fewer cells or features, or smaller settings. For files, lower {.code options(cellshift.memory)}."
    ),
    file = c(
      "{.file {failure$path}} cannot be used: {failure$message}.",
      i = if (grepl("unsupported filter|layout version", failure$message)) {
        "Open it with anndata, and save it again with {.code write_h5ad()}."
      }
    ),
    diverged = c(
      "Training diverged by epoch {failure$epoch}: the loss grew instead of falling.",
      i = "Lower {.arg learning_rate}."
    ),
    "The work could not be done: {failure$message}."
  )
  classes <- c(not_finite = "not_finite", memory = "out_of_memory", file = "bad_file", diverged = "diverged")
  fail(lines, class = sprintf("cellshift_%s", classes[names(classes) == failure$kind]))
}

# Zero stands for all the cores that this process may use.
thread_count <- function(threads) {
  threads <- threads %||% getOption("cellshift.threads")
  # CRAN's checks set this variable, and allow two cores.
  is_limited <- !tolower(Sys.getenv("_R_CHECK_LIMIT_CORES_")) %in% c("", "false")
  if (is.null(threads)) 2L * is_limited else min(check_count(threads, least = 1), 1024L)
}

# Rust calls the result about ten times a second. The bar closes when `frame` does.
progress_bar <- function(task, frame) {
  if (!rlang::is_interactive()) {
    return(function(fraction) NULL)
  }
  bar <- cli::cli_progress_bar(task, total = 1000, auto_terminate = FALSE, .envir = frame)
  function(fraction) cli::cli_progress_update(set = floor(1000 * fraction), id = bar)
}
