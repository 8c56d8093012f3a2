# Whole calls of scDist(), beside the R statement of the published method, in one run.
# PEER=0 leaves the peer out.

source("bench/common.R")

published_distance <- reference("published_distance")$published_distance
log_cp10k <- reference("read_rna")$log_cp10k

# A row for each way of calling, with one thread and with all.
beside <- function(peer, call, ways) {
  memory <- vapply(ways, function(way) extra_memory(function() do.call(call, way)), 0)
  time <- function(way, threads) seconds(function() do.call(call, c(way, threads = threads)))
  one <- vapply(ways, time, 0, threads = 1)
  all <- vapply(ways, time, 0, threads = NULL)
  peer <- if (times_peers) seconds(peer, 1) else NA
  data.frame(call = names(ways), peer, one, all, x_one = peer / one, x_all = peer / all, extra_mb = memory)
}

methods <- list(calibrated = list(), published = list(method = "published"))
with_quick <- c(methods, list("d = 0" = list(d = 0)))

normalised <- function(x, meta, fixed = "condition", ways = methods) {
  cat(sprintf("%d genes x %d cells, %.0f MB\n", nrow(x), ncol(x), megabytes(x)))
  beside(
    function() published_distance(x, meta, fixed, "sample", "cell_type"),
    function(...) scDist(x, meta, fixed, "sample", "cell_type", ...),
    ways
  )
}

from_counts <- function(counts, meta) {
  cat(sprintf("%d genes x %d cells, %.0f MB\n", nrow(counts), ncol(counts), megabytes(counts)))
  peer <- function() {
    residuals <- sctransform::vst(counts, verbosity = 0)$y
    published_distance(residuals, meta, "condition", "sample", "cell_type")
  }
  beside(peer, function(...) scDist(counts, meta, "condition", "sample", "cell_type", ...), with_quick)
}

simulated <- function(...) {
  sim <- simData(...)
  list(x = sim$Y, meta = setNames(sim$meta.data, c("condition", "sample", "cell_type")))
}

random_counts <- function(genes, cells, density) {
  chance <- pmin(0.9, density * 2 * rgamma(genes, 0.5))
  chance <- chance * density / mean(chance)
  pool <- lapply(1:2000, function(cell) which(runif(genes) < chance) - 1L)
  rows <- pool[sample(2000, cells, replace = TRUE)]
  counts <- new("dgCMatrix", Dim = as.integer(c(genes, cells)), p = integer(cells + 1))
  counts@p <- c(0L, cumsum(lengths(rows)))
  counts@i <- unlist(rows)
  counts@x <- 1 + rpois(length(counts@i), 0.5)
  counts
}

run_cases(list(
  simulated = function() do.call(normalised, simulated(N1 = 5, N2 = 5)),
  kang16 = function() with(real_data("kang16"), normalised(log_cp10k(x), meta)),
  onek1k = function() with(real_data("onek1k"), normalised(log_cp10k(x), meta, c("condition", "age"))),
  dense = function() with(simulated(J = 500, N1 = 10, N2 = 10, G = 2000), normalised(x, meta, ways = with_quick)),
  # The peer gains most from a fast BLAS here. To give it Intel's, preload MKL's libmkl_rt.so.
  dense_published = function() {
    with(simulated(J = 450, N1 = 10, N2 = 10, G = 1800), normalised(x, meta, ways = methods["published"]))
  },
  one_large_type = function() {
    data <- simulated(nct = 1, J = 2500, N1 = 10, N2 = 10, G = 2000)
    data$meta$cell_type[seq(1, ncol(data$x), by = 20)] <- c("b", "c")
    call <- function(...) scDist(data$x, data$meta, "condition", "sample", "cell_type", ...)
    transform(beside(function() NULL, call, with_quick)[c("call", "one", "all")], gain = one / all)
  },
  scaling = function() {
    kang <- real_data("kang16")
    time <- function(data, way) {
      seconds(function() do.call(scDist, c(list(data$x, data$meta, "condition", "sample", "cell_type"), way)), 3)
    }
    pairs <- list(
      dense = lapply(c(50, 500), function(cells) simulated(J = cells, N1 = 10, N2 = 10, G = 2000)),
      counts = lapply(c(1e4, 1e5), grown, data = kang)
    )
    by_row(names(pairs), function(input) {
      times <- lapply(pairs[[input]], function(data) vapply(with_quick, time, 0, data = data))
      data.frame(
        input,
        call = names(with_quick),
        small = times[[1]],
        large = times[[2]],
        ratio = times[[2]] / times[[1]]
      )
    })
  },
  kang16_counts = function() {
    found <- with(real_data("kang16"), from_counts(x, meta))
    for_validation(
      with(
        found,
        headed(Call = call, Peer = peer, cellshift = all, "Times faster" = round(x_all), "Extra MB" = round(extra_mb))
      ),
      "Speed",
      "Distances from counts",
      "Seconds for `scDist()` on `kang16`. The peer is the published method, written in R with the scDist package's
      libraries.",
      c("sctransform", "irlba", "lmerTest", "ashr")
    )
  },
  counts_50000 = function() with(grown(real_data("kang16"), 50000), from_counts(x, meta)),
  memory = function() {
    counts <- random_counts(20000, 200000, 0.05)
    meta <- data.frame(sample = sample(20, ncol(counts), TRUE), cell_type = sample(10, ncol(counts), TRUE))
    meta$condition <- meta$sample > 10
    ways <- c(methods, list("published, one type" = list(method = "published", clusters = NULL)))
    extra <- vapply(
      ways,
      function(way) {
        arguments <- c(list(counts, meta, "condition", "sample"), modifyList(list(clusters = "cell_type"), way))
        extra_memory(function() do.call("scDist", arguments))
      },
      0
    )
    data.frame(call = names(ways), input_mb = megabytes(counts), extra_mb = extra)
  },
  containers = function() {
    data <- real_data("kang16")
    rownames(data$meta) <- colnames(data$x)
    inputs <- list(matrix = function() data$x)
    if (requireNamespace("SeuratObject", quietly = TRUE)) {
      seurat <- quietly(SeuratObject::CreateSeuratObject(data$x, meta.data = data$meta))
      inputs$Seurat <- function() seurat
      if (packageVersion("SeuratObject") >= "5") {
        inputs$"Seurat, split" <- function() `[[<-`(seurat, "RNA", value = split(seurat[["RNA"]], seurat$sample))
      }
    }
    if (requireNamespace("SingleCellExperiment", quietly = TRUE)) {
      inputs$SingleCellExperiment <- function() {
        SingleCellExperiment::SingleCellExperiment(list(counts = data$x), colData = data$meta)
      }
    }
    times <- t(vapply(
      inputs,
      function(make) {
        x <- quietly(make())
        arguments <- list(x, if (is(x, "Matrix")) data$meta, "condition", "sample", "cell_type")
        vapply(with_quick, function(way) seconds(function() do.call("scDist", c(arguments, way)), 15), 0)
      },
      numeric(3)
    ))
    data.frame(input = names(inputs), times, ratio = sweep(times, 2, times[1, ], "/"), check.names = FALSE)
  }
))
