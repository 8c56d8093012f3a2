# Whole atlases from their files. Each case writes its own files to R's temporary folder, and
# deletes them. The h5ad cases need 45 GB of disk; CELLS=500000 makes them smaller.

source("bench/common.R")

atlas <- function(cells, normalised, genes = 25000, samples = 284, types = 64) {
  path <- withr::local_tempfile(fileext = ".h5ad", .local_envir = parent.frame())
  shape <- list(cells = cells, genes = genes, samples = samples, types = types)
  made <- do.call(python_peer, c(list("atlas.write", list(), path = path, normalised = normalised), shape))
  system2("sync")
  c(made, list(path = path, GB = file.size(path) / 1e9))
}

# Seconds, and the peak resident MB of a new R process that does nothing else.
in_new_session <- function(code, ...) {
  job <- withr::local_tempfile()
  saveRDS(list(code = substitute(code), data = list(...)), job)
  script <- "library(cellshift)
    job <- readRDS(commandArgs(TRUE))
    seconds <- system.time(eval(job$code, job$data), gcFirst = FALSE)[['elapsed']]
    cat(seconds, gsub('[^0-9]', '', grep('VmHWM', readLines('/proc/self/status'), value = TRUE)))"
  found <- scan(text = system2("Rscript", c("-e", shQuote(script), job), stdout = TRUE), quiet = TRUE)
  data.frame(seconds = found[1], resident.MB = found[2] / 1024)
}

distances <- function(x, d) {
  scDist(x, fixed.effects = "condition", random.effects = "sample", clusters = "type", d = d)
}

from_file <- function(file, d) {
  measured <- in_new_session(distances(path, d), distances = distances, path = file$path, d = d)
  data.frame(file[c("GB", "density", "largest")], measured)
}

most_cells <- as.numeric(Sys.getenv("CELLS", 1.4e6))

run_cases(list(
  counts = function() data.frame(cells = most_cells, from_file(atlas(most_cells, FALSE), 20)),
  whole_study = function() {
    file <- atlas(most_cells, FALSE)
    to_report <- function(path) report(compare_conditions(path, "condition", "sample", "type"), tempfile())
    measured <- list(from_file(file, 0)[4:5], in_new_session(to_report(path), to_report = to_report, path = file$path))
    measured <- do.call(rbind, measured)
    for_validation(
      headed(
        Call = c("`scDist(d = 0)`", "`compare_conditions()` and `report()`"),
        Seconds = measured$seconds,
        "Peak GB" = measured$resident.MB / 1024
      ),
      "Speed",
      "An atlas from its file",
      sprintf(
        "A simulated h5ad file of %.0f GB has %s cells, 25,000 genes, 284 samples and 64 types. Times depend on the
        disk.",
        file$GB,
        format(most_cells, big.mark = ",", scientific = FALSE)
      )
    )
  },
  # This needs brisc in the Python that CELLSHIFT_PYTHON names.
  pseudobulk = function() {
    file <- atlas(1e5, FALSE, genes = 20000, samples = 48, types = 20)
    of_storage <- function(gzip) {
      path <- withr::local_tempfile(fileext = ".h5ad")
      python_peer("atlas.save_again", list(), path = file$path, to = path, gzip = gzip)
      system2("sync")
      sums <- function() pseudobulk(path, samples = "sample", clusters = "type", threads = cores)
      peer <- python_peer("atlas.time_brisc", list(), path = path, times = 5, threads = cores)
      stopifnot(all(rowSums(as.matrix(sums())) == peer$totals))
      ours <- seconds(sums)
      headed(
        File = sprintf("%s, %.1f GB", if (gzip) "gzipped" else "plain", file.size(path) / 1e9),
        brisc = peer$seconds,
        "`pseudobulk()`" = ours,
        "Times faster" = peer$seconds / ours
      )
    }
    caption <- "Seconds from the path of a simulated h5ad file to its sums. It has 100,000 cells, 20,000 genes, 48
      samples and 20 types."
    for_validation(by_row(c(FALSE, TRUE), of_storage), "Speed", "Sums from a file", caption, "brisc")
  },
  against_memory = function() {
    file <- atlas(most_cells / 10, FALSE)
    found <- from_file(file, 20)
    cells <- read_h5ad(file$path)
    in_memory <- as_cell_set(cellshift:::form_sparse_matrix(cells), cell_data(cells))
    data.frame(cells = ncol(cells), found, in.memory = seconds(function() distances(in_memory, 20), 1))
  },
  normalised = function() {
    file <- atlas(most_cells, TRUE)
    h5py <- function() python_peer("atlas.time_h5py", list(), path = file$path)$seconds
    found <- data.frame(h5py.before = h5py(), from_file(file, 0), h5py.after = h5py())
    cbind(found, ratio = found$seconds / min(found$h5py.before, found$h5py.after))
  },
  cytometry = function() {
    folder <- withr::local_tempdir()
    real <- real_cytometry("levine32")
    markers <- as.matrix(real[7:38])[, rep_len(1:32, 68)]
    colnames(markers) <- paste0("M", 1:68)
    label <- real$cell_type
    noise <- rlnorm(59300 * 68 + 226, 0, 0.3)
    for (sample in 1:226) {
      drawn <- sample(nrow(markers), 59300, replace = TRUE)
      write_fcs(markers[drawn, ] * noise[sample + seq_len(59300 * 68)], file.path(folder, paste0(sample, ".fcs")))
    }
    last <- read_fcs(file.path(folder, "226.fcs"))
    flowio <- function() python_peer("atlas.time_flowio", list(), paths = dir(folder, full.names = TRUE))$seconds
    with_markers <- function(count) {
      measured <- in_new_session(
        {
          cells <- read_fcs(folder)
          types <- predict(classifier, cells)
          abnormality_scores(autoencoder, cells, by = "sample")
        },
        folder = folder,
        classifier = fit_classifier(last, label[drawn], markers = seq_len(count), epochs = 3),
        autoencoder = fit_abnormality(last, markers = seq_len(count), networks = 1, epochs = 3)
      )
      found <- data.frame(markers = count, measured, FlowIO = flowio())
      cbind(found, speedup = found$FlowIO / found$seconds)
    }
    system2("sync")
    by_row(c(36, 68), with_markers)
  }
))
