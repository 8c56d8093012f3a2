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

resolutions <- rep(2^seq(-4, 1, by = 0.5), runs(4))

run_cases(list(
  gates = function() {
    of_data <- function(name) {
      data <- gated_cells(name)
      sweeps <- list(our_sweep(data, resolutions), scanpy_sweep(data, resolutions))
      means <- sapply(sweeps, function(sweep) tapply(sweep$ari, resolutions, mean))
      headed(
        Data = name,
        "At resolution 1" = all_slashed(decimals(means["1", ])),
        "At the best resolution" = all_slashed(decimals(apply(means, 2, max))),
        "At equal numbers of clusters" = all_slashed(decimals(colMeans(do.call(at_equal_counts, sweeps)[-1])))
      )
    }
    for_validation(
      by_row(gated, of_data),
      "Cytometry",
      "Clusters",
      cli::pluralize(
        "The adjusted Rand index against the authors' gates, for cellshift / scanpy, over {runs(4)} seed{?s}."
      ),
      "scanpy"
    )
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
  speed_100000 = function() {
    found <- speed(100000)
    if (!times_peers) {
      return(found)
    }
    for_validation(
      with(
        found,
        headed(scanpy, cellshift = seconds, "Times faster" = times, "Extra MB" = round(extra_mb), Recall = recall)
      ),
      "Speed",
      "Clustering",
      "Seconds for 100,000 simulated cells of 36 markers. scanpy's time leaves out its compilation.",
      "scanpy"
    )
  },
  speed_687000 = function() speed(687000)
))
