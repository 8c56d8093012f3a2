# Sends shares of a job to the workers of the user's future::plan(). They get paths and positions,
# so cells in memory stay here, where threads share them without a copy.

worker_count <- function(cells) {
  is_on_disk <- !any(part_kinds(cells) %in% c("matrix", "by_marker", "reader"))
  if (!is_on_disk || !isNamespaceLoaded("future") || inherits(future::plan(), "sequential")) {
    return(0)
  }
  # A cluster's scheduler reports an infinite number of workers.
  min(future::nbrOfWorkers(), 100)
}

# As call_on_cells(), for a routine that takes a list of independent `groups` first, and returns a list.
call_by_group <- function(routine, cells, groups, ..., sizes = lengths(groups), threads, task) {
  workers <- min(worker_count(cells), length(groups))
  if (workers == 0) {
    return(call_on_cells(routine, cells, unname(groups), ..., threads = threads, task = task))
  }
  # The groups are handed out from the largest down, each to the worker that has the least work so far.
  worker <- integer(length(groups))
  loads <- numeric(workers)
  for (at in order(sizes, decreasing = TRUE)) {
    worker[at] <- which.min(loads)
    loads[worker[at]] <- loads[worker[at]] + sizes[at] + 1
  }
  jobs <- lapply(split(unname(groups), worker), function(share) list(share, ...))
  found <- vector("list", length(groups))
  on_workers(routine, cells, jobs, threads, task, function(at, result) found[worker == at] <<- result)
  found
}

# As call_on_cells(), for a routine whose first argument is a `panel` and whose last is `out`, which it fills with a
# row for each cell. `arguments(rows)` must give the other arguments for a range of rows, or for all if `rows` is NULL.
# Returns the filled `values`, and in `found` what the routine returned for each range.
call_by_range <- function(routine, cells, panel, arguments, out, threads, task) {
  workers <- worker_count(cells)
  if (workers == 0) {
    whole <- arguments(NULL)
    found <- rlang::inject(call_on_cells(routine, cells, panel, !!!whole, out, threads = threads, task = task))
    return(list(values = out, found = list(found)))
  }
  # Rust works on tiles of 64 cells. Each range is made of whole tiles, so that workers change no sum.
  size <- 64 * ceiling(NROW(out) / workers / 64)
  ranges <- lapply(seq(0, NROW(out) - 1, size), function(before) (before + 1):min(before + size, NROW(out)))
  jobs <- lapply(ranges, function(rows) {
    panel$cells <- if (is.null(panel$cells)) rows else panel$cells[rows]
    c(list(panel), arguments(rows))
  })
  blank <- function(at) list(mode = typeof(out), dim = c(length(ranges[[at]]), NCOL(out)))
  found <- list()
  attributes <- attributes(out)
  out <- matrix(unclass(out), NROW(out))
  on_workers(routine, cells, jobs, threads, task, blank = blank, function(at, result) {
    out[ranges[[at]], ] <<- result$out
    found[[at]] <<- result$found
  })
  list(values = `attributes<-`(out, attributes), found = found)
}

# Runs the jobs on workers, and calls `collect(position, result)` for each in turn. If the routine fills an array,
# `blank(position)` gives its `mode` and `dim`, so that the worker can allocate it.
on_workers <- function(routine, cells, jobs, threads, task, collect, blank = function(at) NULL) {
  source <- describe_source(cells, threads)
  # future refuses to send large objects, but a job rightly grows with the number of cells.
  rlang::local_options(future.globals.maxSize = Inf)
  futures <- list()
  on.exit(
    if ("cancel" %in% getNamespaceExports("future")) getExportedValue("future", "cancel")(Filter(length, futures))
  )
  for (at in seq_along(jobs)) {
    job <- list(routine = routine$name, source = source, arguments = jobs[[at]], blank = blank(at))
    job$threads <- threads %||% getOption("cellshift.threads")
    globals <- list(run_job = run_job, job = job)
    futures[[at]] <- future::future(run_job(job), globals = globals, envir = baseenv(), packages = "cellshift")
  }
  progress <- progress_bar(task, environment())
  for (at in seq_along(jobs)) {
    collect(at, value_from_cells(future::value(futures[[at]]), cells))
    futures[at] <- list(NULL)
    progress(at / length(jobs))
  }
  futures <- list()
}

run_job <- function(job) {
  control <- rust_control(job$threads %||% future::availableCores(), "")
  out <- if (!is.null(job$blank)) `dim<-`(vector(job$blank$mode, prod(job$blank$dim)), job$blank$dim)
  arguments <- c(list(get(job$routine), job$source), job$arguments, if (!is.null(out)) list(out), list(control))
  found <- do.call(try_rust, arguments, quote = TRUE)
  if (is.null(out) || is_failure(found)) found else list(found = found, out = out)
}
