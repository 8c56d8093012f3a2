# Runs the tables of bench/everything.R, which are lists of expressions by family.

# A call that takes longer than this many seconds is stopped, and reported.
most_seconds <- 60
sizes <- c("usual", "ten times")

run_table <- function(shapes, kinds, shared, jobs) {
  rows <- by_row(names(jobs), function(family) {
    names <- list(job = names(jobs[[family]]), kind = names(kinds[[family]]), shape = names(shapes[[family]]))
    rows <- expand.grid(c(names, family = family), stringsAsFactors = FALSE)
    takes_kinds <- vapply(jobs[[family]], function(job) "input" %in% all.vars(job), TRUE)
    rows[rows$kind == names$kind[1] | takes_kinds[rows$job] & rows$shape %in% sizes, ]
  })
  words <- commandArgs(trailingOnly = TRUE)
  for (word in words) {
    rows <- rows[if (word == "sizes") rows$shape %in% sizes else grepl(word, do.call(paste, rows)), ]
  }
  # Loaded once, so that no job is charged for it.
  invisible(lapply(c("ggplot2", "ggrepel", "survival", "uwot"), requireNamespace, quietly = TRUE))
  drawn(ggplot2::ggplot())

  show_row("shape", "input", "job", "seconds", "CPU", "extra MB", "Ctrl-C", "")
  timed <- by_row(in_order(rows, paste(rows$family, rows$shape)), function(rows) {
    family <- rows$family[1]
    in_child(function() {
      set.seed(1)
      cohort <- eval(shapes[[family]][[rows$shape[1]]], globalenv())
      by_row(in_order(rows, rows$kind), function(rows) {
        run_kind(rows, cohort, kinds[[family]][[rows$kind[1]]], shared, jobs[[family]])
      })
    })
  })
  if (all(words == "sizes")) {
    called <- Map(function(family, job) all.names(jobs[[family]][[job]]), timed$family, timed$job)
    untimed <- setdiff(getNamespaceExports("cellshift"), unlist(called))
    cat("\nExports that were not timed:", if (length(untimed) > 0) toString(sort(untimed)) else "none", "\n")
    write_section(slowest_jobs(timed[timed$shape %in% sizes, ]), "sizes")
  }
}

slowest_jobs <- function(timed) {
  worst <- tapply(timed$seconds, list(paste(timed$job, timed$family, sep = "; "), timed$shape), max)[, sizes]
  shown <- head(order(-worst[, 2]), 6)
  caption <- sprintf(
    "Seconds for the slowest of %d jobs, each through its slowest kind of input. The usual size is 10,000 cells of 2,000
    genes, or 36,000 events. No interrupt took over %.1f seconds to answer. The kinds that were timed are %s.",
    nrow(worst),
    ceiling(10 * max(timed$answer, 0, na.rm = TRUE)) / 10,
    toString(unique(timed$kind))
  )
  jobs <- sub("^(\\w+)(,.*)?;.*", "`\\1()`\\2", rownames(worst)[shown])
  table <- headed(Job = jobs, "Usual size" = decimals(worst[shown, 1]), "Ten times" = decimals(worst[shown, 2]))
  for_validation(table, "Speed", "Every export", caption)
}

in_order <- function(rows, key) {
  split(rows, factor(key, unique(key)))
}

show_row <- function(...) {
  cat(sprintf("%-18s %-13s %-26s %8s %8s %9s %7s  %s\n", ...))
}

# Returns the `rows` whose jobs ran, with their figures.
run_kind <- function(rows, cohort, kind, shared, jobs) {
  scope <- list2env(cohort, parent = globalenv())
  remark <- function(job, text) show_row(rows$shape[1], rows$kind[1], job, "", "", "", "", gsub("\\s+", " ", text))
  input <- tryCatch(quietly(eval(kind, scope)), packageNotFoundError = identity)
  if (inherits(input, "error")) {
    return(remark("", paste("needs", input$package)))
  }
  scope$input <- input
  for (name in names(shared)) {
    do.call(delayedAssign, list(name, call("quietly", shared[[name]]), scope, scope))
  }
  run_job <- function(row) {
    job <- jobs[[row$job]]
    if (identical(job[[1]], as.name("if")) && !eval(job[[2]], scope)) {
      return(NULL)
    }
    mget(intersect(all.vars(job), names(shared)), scope)
    found <- measure(function() eval(job, scope))
    figures <- sub("NA", "", sprintf(c("%.3f", "%.3f", "%.0f", "%.2f"), unlist(found)))
    do.call(show_row, as.list(c(row$shape, row$kind, row$job, figures, "")))
    cbind(row, found)
  }
  by_row(in_order(rows, rows$job), function(row) {
    tryCatch(run_job(row), error = function(error) remark(row$job, conditionMessage(error)))
  })
}

# Seconds, CPU seconds and extra megabytes, all from one call in a process of its own. A long call is then started
# again, and the longest wait for its `answer` to Ctrl-C is found.
measure <- function(work) {
  found <- collect(parallel::mcparallel({
    memory <- memory_rise(time <- system.time(quietly(work()), gcFirst = FALSE))
    data.frame(seconds = time[["elapsed"]], cpu = time[["user.self"]] + time[["sys.self"]], memory)
  }))
  wait_after <- function(delay) {
    child <- parallel::mcparallel(tryCatch(is.null(quietly(work())), interrupt = function(condition) TRUE))
    Sys.sleep(delay)
    tools::pskill(child$pid, tools::SIGINT)
    system.time(collect(child), gcFirst = FALSE)[["elapsed"]]
  }
  cbind(found, answer = if (found$seconds > 1) max(vapply(c(0.1, 0.4) * found$seconds, wait_after, 0)) else NA)
}

collect <- function(child) {
  found <- parallel::mccollect(child, wait = FALSE, timeout = most_seconds)[[1]]
  if (is.null(found)) {
    tools::pskill(child$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(child))
    stop("stopped after ", most_seconds, " seconds")
  }
  if (inherits(found, "try-error")) stop(attr(found, "condition")) else found
}
