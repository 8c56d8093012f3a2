# cluster_cells() beside scanpy and leidenalg. PEER=0 leaves scanpy out of the timings.

source("bench/common.R")
source("tests/testthat/helper-clusters.R")

gated <- c("spectre_wnv", "levine32", "flowsom_68983")

# Seconds on the clock, and on all processors together.
timed <- function(x, threads = cores, ...) {
  time <- system.time(clusters <- quietly(cluster_cells(x, cofactor = 5, threads = threads, ...)))
  list(seconds = time[["elapsed"]], cpu = time[["user.self"]] + time[["sys.self"]], clusters = clusters)
}

speed <- function(cells) {
  x <- like_marrow(cells, 36, 100)$x
  extra_mb <- extra_memory(function() timed(x))
  ours <- timed(x)
  table <- data.frame(cells, seconds = ours$seconds, cpu = ours$cpu, one_thread = timed(x, 1)$seconds, extra_mb)
  table <- cbind(table, recall = ours$clusters$recall, clusters = length(ours$clusters$n.cells))
  if (!times_peers) {
    return(table)
  }
  peer <- python_peer("clusters.scanpy_speed", list(x = asinh(x / 5)), k = 30, threads = cores)
  cbind(
    table,
    scanpy = peer$seconds,
    scanpy_cpu = peer$cpu,
    times = peer$seconds / ours$seconds,
    ari_between = compare_clusters(ours$clusters, peer$labels)[["ari"]]
  )
}

# Mean indices at each number of clusters that both sweeps reach.
at_equal_counts <- function(ours, theirs) {
  means <- lapply(list(ours, theirs), function(runs) stats::aggregate(ari ~ clusters, runs, mean))
  merge(means[[1]], means[[2]], by = "clusters", suffixes = c("", ".peer"))
}

resolutions <- rep(2^seq(-4, 1, by = 0.5), 4)

run_cases(list(
  gates = function() {
    by_row(gated, function(name) {
      data <- gated_cells(name)
      runs <- list(ours = our_sweep(data, resolutions), scanpy = scanpy_sweep(data, resolutions))
      matched <- at_equal_counts(runs$ours, runs$scanpy)
      best <- lapply(runs, function(run) max(tapply(run$ari, resolutions, mean)))
      default <- lapply(runs, function(run) colMeans(run[resolutions == 1, ]))
      data.frame(
        name,
        counts = paste(range(matched$clusters), collapse = " to "),
        matched = list(ours = mean(matched$ari), scanpy = mean(matched$ari.peer)),
        best = best,
        default = as.list(unlist(default))
      )
    })
  },
  cofactors = function() {
    data <- gated_cells("spectre_wnv")
    by_row(list(1000, "auto", 150, 5), function(cofactor) {
      index <- tapply(our_sweep(data, resolutions, cofactor)$ari, resolutions, mean)
      data.frame(cofactor = format(cofactor), best = max(index), default = index[["1"]], mean = mean(index))
    })
  },
  modularity = function() {
    by_row(gated, function(name) {
      data <- gated_cells(name)
      found <- replicate(3, modularities(data$x, data$cofactor))
      ratios <- found["ours", ] / found["leidenalg", ]
      data.frame(name, t(rowMeans(found)[-1]), worst_percent = 100 * (min(ratios) - 1))
    })
  },
  stimulation = function() {
    by_row(1:5, function(run) {
      found <- stimulated_blood()
      top <- found$results[order(-found$results$Dist.)[1:2], c("cluster", "Dist.")]
      effects <- found$vals[[top$cluster[1]]]$beta.hat
      data.frame(first = top[1, ], marker = found$gene.names[which.max(abs(effects))], second = top[2, ])
    })
  },
  batches = function() {
    by_row(c(1, 5), function(networks) {
      found <- quietly(repeated_donors(networks))
      data.frame(networks, found$check$table[c("score", "share", "share.beyond", "p.val", "ratio", "inflation")])
    })
  },
  search = function() {
    by_row(c(10, 25, 50, 100, 200) * 1000, function(cells) {
      x <- like_marrow(cells, 36, 100)$x
      median_of <- function(search) median(replicate(3, timed(x, search = search)$cpu))
      data.frame(cells, exact_cpu = median_of("exact"), approximate_cpu = median_of("approximate"))
    })
  },
  speed_100000 = function() speed(100000),
  speed_687000 = function() speed(687000)
))
