# Interrupts, leaks and garbage collection. Linux only.

source("bench/common.R")
helpers <- new.env(parent = asNamespace("cellshift"))
for (name in c("cohorts", "files", "exports")) {
  sys.source(sprintf("tests/testthat/helper-%s.R", name), helpers)
}

# The longest wait from Ctrl-C to the prompt, over interrupts at several moments of the call.
longest_wait <- function(call, moments = c(0.2, 0.5, 1, 2, 3, 5)) {
  wait_at <- function(moment) {
    start <- proc.time()[["elapsed"]]
    system(sprintf("(sleep %g; kill -INT %d) &", moment, Sys.getpid()))
    finished <- FALSE
    tryCatch(interrupt = identity, {
      quietly(call())
      finished <- TRUE
      Sys.sleep(moment + 1)
    })
    if (finished) NA else proc.time()[["elapsed"]] - start - moment
  }
  waits <- numeric()
  for (moment in moments) {
    waits <- c(waits, wait_at(moment))
    if (anyNA(waits)) break
  }
  data.frame(interrupts = sum(!is.na(waits)), longest.wait = max(0, waits, na.rm = TRUE))
}

# CALLS, if it is set, is a regular expression that chooses among the calls.
by_call <- function(calls, measure) {
  calls <- calls[grepl(Sys.getenv("CALLS"), names(calls))]
  cbind(call = names(calls), by_row(calls, measure))
}

run_cases(list(
  interrupts = function() {
    folder <- withr::local_tempdir()
    data <- grown(real_data("kang16"), 100000)
    cells <- as_cell_set(data$x, cbind(data$meta, plate = sample(300, 100000, TRUE), day = sample(300, 100000, TRUE)))
    h5ad <- write_h5ad(cells, file.path(folder, "cells.h5ad"))
    marrow <- like_marrow(3e6, 30, 100)
    by_cell <- as_cell_set(t(marrow$x))
    fit <- function(analysis, x = cells, random = "sample", ...) {
      analysis(x, fixed.effects = "condition", random.effects = random, clusters = "cell_type", ...)
    }
    calls <- list(
      scDist = function() fit(scDist),
      published = function() fit(scDist, method = "published", random = c("plate", "day")),
      from_file = function() withr::with_options(list(cellshift.memory = 0.05), fit(scDist, h5ad)),
      gene_effects = function() fit(gene_effects, random = c("plate", "day")),
      compare_conditions = function() fit(compare_conditions, random = "plate"),
      check_samples = function() fit(check_samples, random = "plate"),
      local_effects = function() fit(local_effects),
      plan_study = function() fit(plan_study),
      marker_states = function() marker_states(by_cell, marrow$type, marrow$sample),
      scDist_tree = function() fit(scDist_tree),
      assign_cell_types = function() assign_cell_types(cells, condition = "condition", k = 10),
      fit_abnormality = function() fit_abnormality(marrow$x),
      individuality = function() individuality(marrow$x, marrow$sample, cells_per_sample = Inf),
      cluster_cells = function() cluster_cells(marrow$x),
      write_h5ad = function() write_h5ad(by_cell, file.path(folder, "out"), overwrite = TRUE),
      write_fcs = function() write_fcs(marrow$x, file.path(folder, "out"), overwrite = TRUE)
    )
    by_call(calls, longest_wait)
  },
  leaks = function() {
    in_use <- function() {
      gc()
      resident("^VmRSS")
    }
    by_call(helpers$export_calls(withr::local_tempdir()), function(call) {
      repeated <- function(times) {
        for (turn in seq_len(times)) {
          helpers$seeded(call)
        }
      }
      gain <- function() {
        before <- c(in_use(), length(dir("/proc/self/fd")))
        repeated(1000)
        data.frame(MB.gained = in_use() - before[1], files.gained = length(dir("/proc/self/fd")) - before[2])
      }
      # The allocator's pools grow by steps and then stop, while a leak shows in every round.
      repeated(100)
      for (round in 1:3) {
        found <- cbind(gain(), round)
        if (found$MB.gained < 1) break
      }
      found
    })
  },
  gctorture = function() {
    # Every function of the package gets a .Call that collects garbage at each allocation within it.
    tortured <- function(...) {
      arguments <- list(...)
      gctorture(TRUE)
      on.exit(gctorture(FALSE))
      do.call(base::.Call, arguments, quote = TRUE)
    }
    calls <- helpers$export_calls(withr::local_tempdir())
    expected <- lapply(calls, helpers$seeded)
    count <- 0
    namespace <- asNamespace("cellshift")
    for (name in ls(namespace)) {
      if (is.function(namespace[[name]]) && ".Call" %in% all.names(body(namespace[[name]]))) {
        counted <- function(...) {
          count <<- count + 1
          tortured(...)
        }
        swapped <- namespace[[name]]
        body(swapped) <- do.call(substitute, list(body(swapped), list(.Call = counted)))
        utils::assignInNamespace(name, swapped, namespace)
      }
    }
    by_call(rlang::set_names(names(calls)), function(name) {
      count <<- 0
      data.frame(identical = identical(helpers$seeded(calls[[name]]), expected[[name]]), calls.into.Rust = count)
    })
  }
))
