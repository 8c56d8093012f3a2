# How much of a call runs on one thread only, which limits what many cores can gain.
#
# With two threads, the time in which only one works is twice the elapsed time less the processor time.

source("bench/common.R")

serial_share <- function(call, times = 5) {
  quietly(call())
  taken <- replicate(times, system.time(quietly(call())))
  elapsed <- taken["elapsed", ]
  work <- taken["user.self", ] + taken["sys.self", ]
  serial <- median((2 * elapsed - work) / work)
  data.frame(
    seconds = median(elapsed),
    serial.percent = 100 * serial,
    most.gain.on.16 = 1 / (serial + (1 - serial) / 16)
  )
}

run_cases(list(
  distances = function() {
    data <- grown(real_data("kang16"), 100000)
    with_components <- function(d) {
      serial_share(function() scDist(data$x, data$meta, "condition", "sample", "cell_type", d = d, threads = 2))
    }
    cbind(d = c(20, 0), rbind(with_components(20), with_components(0)))
  },
  clustering = function() {
    marrow <- like_marrow(100000, 30, 20)
    serial_share(function() cluster_cells(marrow$x, threads = 2), 3)
  }
))
