# How much of a call runs on one thread only, which limits what many cores can gain.
#
# With two threads, the time in which only one works is twice the elapsed time less the processor time.

source("bench/common.R")

serial_share <- function(call, times = 5) {
  one_thread <- seconds(function() call(1), 3)
  taken <- replicate(times, system.time(quietly(call(2))))
  elapsed <- taken["elapsed", ]
  work <- taken["user.self", ] + taken["sys.self", ]
  serial <- median((2 * elapsed - work) / work)
  data.frame(
    one.thread = one_thread,
    two.threads = median(elapsed),
    serial.percent = 100 * serial,
    most.gain.on.16 = 1 / (serial + (1 - serial) / 16)
  )
}

run_cases(list(
  distances = function() {
    data <- grown(real_data("kang16"), 100000)
    with_components <- function(d) {
      serial_share(function(threads) {
        scDist(data$x, data$meta, "condition", "sample", "cell_type", d = d, threads = threads)
      })
    }
    cbind(d = c(20, 0), rbind(with_components(20), with_components(0)))
  },
  clustering = function() {
    of_size <- function(cells) {
      marrow <- like_marrow(cells, 36, 100)
      cbind(cells, serial_share(function(threads) cluster_cells(marrow$x, threads = threads)))
    }
    rbind(of_size(100000), of_size(687000))
  }
))
