# Helpers for the benchmarks. Run each one from the repository's root, through `make bench`.

suppressPackageStartupMessages({
  library(cellshift)
  library(Matrix)
  # R has its own only from version 4.4.
  library(rlang, include.only = "%||%")
})

# The tests' ways to the shared data and to the Python peers. Here, what is missing is an error.
Sys.setenv(CI = "true", CELLSHIFT_DATA = Sys.getenv("CELLSHIFT_DATA", "../shared/data"))
source("tests/testthat/helper-shared.R")
source("tests/testthat/helper-peers.R")
source("bench/validation.R")
reference <- function(name) reference_in(file.path("tests", "testthat", "reference"), name)

cores <- parallel::detectCores()
times_peers <- Sys.getenv("PEER") != "0"

# Fewer runs make a benchmark quicker and noisier: RUNS=0.1 gives a tenth.
runs <- function(count) ceiling(count * as.numeric(Sys.getenv("RUNS", 1)))

# Runs the cases named on the command line, or all of them, each in a process of its own.
run_cases <- function(cases) {
  wanted <- commandArgs(trailingOnly = TRUE)
  if (!all(wanted %in% names(cases))) {
    stop("The cases of this benchmark are: ", toString(names(cases)), call. = FALSE)
  }
  for (name in if (length(wanted) > 0) wanted else names(cases)) {
    cat("\n##", name, "\n\n")
    table <- in_child(function() {
      set.seed(1)
      cases[[name]]()
    })
    print(table, digits = 3, row.names = FALSE, width = 200)
    if (!is.null(attr(table, "section"))) {
      write_section(table, name)
    }
  }
}

in_child <- function(work) {
  result <- parallel::mccollect(parallel::mcparallel(work()))[[1]]
  if (inherits(result, "try-error")) stop(result) else result
}

quietly <- function(code) {
  suppressMessages(suppressWarnings(code))
}

# Stacks the rows that `rows` gives for each value.
by_row <- function(values, rows) {
  do.call(rbind, lapply(values, rows))
}

# Seconds on the clock, and on all processors together. Each is the median of several whole calls.
wall_and_cpu <- function(work, times = 5) {
  spent <- replicate(times, system.time(quietly(work())))
  data.frame(wall = median(spent["elapsed", ]), cpu = median(spent["user.self", ] + spent["sys.self", ]))
}

seconds <- function(work, times = 5) {
  wall_and_cpu(work, times)$wall
}

resident <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}

# How far resident memory rises while `code` runs, in MB. Linux only.
memory_rise <- function(code) {
  # Garbage is collected first, so that memory freed during the call cannot hide its need.
  gc()
  writeLines("5", "/proc/self/clear_refs")
  before <- resident("^VmRSS")
  force(code)
  resident("^VmHWM") - before
}

# Call this before any timing, since memory that earlier calls freed would hide the need.
extra_memory <- function(work) {
  in_child(function() memory_rise(quietly(work())))
}

megabytes <- function(object) {
  as.numeric(object.size(object)) / 2^20
}

# New cells, each a Poisson draw around the mean of three real cells of one sample and type.
grown <- function(data, cells) {
  like <- sort(sample(ncol(data$x), cells, replace = TRUE))
  stratum <- interaction(data$meta$sample, data$meta$cell_type)
  peers <- split(seq_along(stratum), stratum)
  partner <- function() vapply(peers[stratum[like]], function(i) i[sample.int(length(i), 1)], 0L)
  mixing <- sparseMatrix(
    c(like, partner(), partner()),
    rep(seq_len(cells), 3),
    x = 1 / 3,
    dims = c(ncol(data$x), cells)
  )
  counts <- data$x %*% mixing
  counts@x <- as.double(rpois(length(counts@x), counts@x))
  order <- sample(cells)
  counts <- drop0(counts)[, order]
  colnames(counts) <- paste0("cell", seq_len(cells))
  list(x = counts, meta = data.frame(data$meta[like[order], -1], row.names = colnames(counts)))
}

# Cells like levine32's: a Gaussian for each of its gated types, with a shift for each sample.
like_marrow <- function(cells, markers, samples) {
  real <- real_cytometry("levine32")
  values <- asinh(as.matrix(real[c(7:38, 5:6, 39, 4)[seq_len(markers)]]) / 5)
  members <- split(seq_len(nrow(real)), real$cell_type)
  type <- sample(length(members), cells, replace = TRUE, prob = lengths(members))
  sample <- sort(rep_len(seq_len(samples), cells))
  shifts <- matrix(rnorm(samples * markers, sd = 0.1), samples)
  x <- matrix(0, cells, markers, dimnames = list(NULL, paste0("m", seq_len(markers))))
  for (at in seq_along(members)) {
    own <- values[members[[at]], ]
    rows <- which(type == at)
    noise <- matrix(rnorm(length(rows) * markers), ncol = markers) %*% chol(cov(own) + diag(0.01, markers))
    x[rows, ] <- 5 * sinh(sweep(noise, 2, colMeans(own), "+") + shifts[sample[rows], ])
  }
  list(x = x, labels = factor(type <= 5), type = names(members)[type], sample = sample)
}
