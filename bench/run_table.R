# Runs the tables of bench/everything.R, which are lists of expressions by family.

# A call that takes longer than this many seconds is stopped, and reported.
most_seconds <- 60

run_table <- function(shapes, kinds, shared, jobs, in_every_kind) {
  rows <- by_row(names(jobs), function(family) {
    names <- list(job = names(jobs[[family]]), kind = names(kinds[[family]]), shape = names(shapes[[family]]))
    rows <- expand.grid(c(names, family = family), stringsAsFactors = FALSE)
    takes_kinds <- vapply(jobs[[family]], function(job) "input" %in% all.vars(job), TRUE)
    rows[rows$kind == names$kind[1] | takes_kinds[rows$job] & rows$shape %in% in_every_kind, ]
  })
  for (word in commandArgs(trailingOnly = TRUE)) {
    rows <- rows[grepl(word, do.call(paste, rows)), ]
  }
  # Loaded once, so that no job is charged for it.
  invisible(lapply(c("ggplot2", "ggrepel", "survival", "uwot"), requireNamespace, quietly = TRUE))
  drawn(ggplot2::ggplot())

  show_row("shape", "input", "job", "seconds", "CPU", "extra MB", "")
  done <- lapply(in_order(rows, paste(rows$family, rows$shape)), function(rows) {
    family <- rows$family[1]
    in_child(function() {
      set.seed(1)
      cohort <- eval(shapes[[family]][[rows$shape[1]]], globalenv())
      unlist(lapply(in_order(rows, rows$kind), function(rows) {
        run_kind(rows, cohort, kinds[[family]][[rows$kind[1]]], shared, jobs[[family]])
      }))
    })
  })
  if (length(commandArgs(trailingOnly = TRUE)) > 0) {
    return(invisible())
  }
  untimed <- setdiff(getNamespaceExports("cellshift"), unlist(done))
  cat("\nExports that were not timed:", if (length(untimed) > 0) toString(sort(untimed)) else "none", "\n")
}

in_order <- function(rows, key) {
  split(rows, factor(key, unique(key)))
}

show_row <- function(...) {
  cat(sprintf("%-18s %-13s %-22s %8s %8s %9s  %s\n", ...))
}

# Returns the names in the jobs that ran.
run_kind <- function(rows, cohort, kind, shared, jobs) {
  scope <- list2env(cohort, parent = globalenv())
  input <- tryCatch(quietly(eval(kind, scope)), packageNotFoundError = identity)
  if (inherits(input, "error")) {
    return(show_row(rows$shape[1], rows$kind[1], "", "", "", "", paste("needs", input$package)))
  }
  scope$input <- input
  for (name in names(shared)) {
    do.call(delayedAssign, list(name, call("quietly", shared[[name]]), scope, scope))
  }
  lapply(rows$job, function(name) {
    job <- jobs[[name]]
    if (identical(job[[1]], as.name("if")) && !eval(job[[2]], scope)) {
      return(NULL)
    }
    found <- tryCatch(
      {
        mget(intersect(all.vars(job), names(shared)), scope)
        measure(function() eval(job, scope))
      },
      error = function(error) c("", "", "", gsub("\\s+", " ", conditionMessage(error)))
    )
    show_row(rows$shape[1], rows$kind[1], name, found[1], found[2], found[3], found[4])
    if (!nzchar(found[4])) all.names(job)
  })
}

# Seconds, CPU seconds, extra megabytes and a remark, all from one call in a process of its own.
measure <- function(work) {
  child <- parallel::mcparallel({
    memory <- memory_rise(time <- system.time(quietly(work()), gcFirst = FALSE))
    c(sprintf("%.3f", c(time[["elapsed"]], time[["user.self"]] + time[["sys.self"]])), round(memory), "")
  })
  found <- parallel::mccollect(child, wait = FALSE, timeout = most_seconds)[[1]]
  if (is.null(found)) {
    tools::pskill(child$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(child))
    stop("stopped after ", most_seconds, " seconds")
  }
  if (inherits(found, "try-error")) stop(attr(found, "condition")) else found
}
