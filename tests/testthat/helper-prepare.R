# Raw cytometry from the shared data, for the tests and the benchmarks of cleaning, gating and alignment.

quiet <- function(code) {
  suppressMessages(code)
}

# `truth` has the authors' labels, and is NA in the unstained tube.
activation <- function() {
  file <- function(...) shared_path("data", "cyto", "activation", ...)
  cells <- read_fcs(file(), file("samples.csv"), file("panel.csv"))
  labels <- read.csv(file("labels.csv.gz"))
  event <- ave(seq_len(ncol(cells)), cells$file_name, FUN = seq_along)
  cells$truth <- labels$label[match(paste(cells$file_name, event), paste(labels$file_name, labels$event))]
  cells
}

# Two volunteers in three batches. The volunteer `control` is the control.
cytonorm_batches <- function(control = "1") {
  folder <- shared_path("data", "cyto", "cytonorm_batches")
  sheet <- data.frame(file_name = dir(folder, "fcs$"))
  sheet$batch <- sub("Gates_([^_]+)_.*", "\\1", sheet$file_name)
  sheet$donor <- sub(".*_(.)[.]fcs", "\\1", sheet$file_name)
  sheet$control <- ifelse(sheet$donor == control, control, NA)
  read_fcs(folder, sheet)
}

# Cells × default markers of mass cytometry, after asinh.
mass_values <- function(cells) {
  asinh(t(as.matrix(cells[!feature_data(cells)$marker_class %in% "none", ])) / 5)
}

# The mean total variation between the batches' shares of k-means clusters, over several numbers of them and starts.
between_batches <- function(values, batch, counts = c(6, 8, 10, 12, 20), starts = 4) {
  of_start <- function(count, start) {
    clusters <- withr::with_seed(start, suppressWarnings(kmeans(values, count, iter.max = 30)$cluster))
    mean(dist(prop.table(table(batch, clusters), 1), "manhattan")) / 2
  }
  mean(outer(counts, seq_len(starts), Vectorize(of_start)))
}

# Multiplies or divides each marker of the second batch by `gain`.
with_gains <- function(table, markers, gain = 1.7) {
  is_second <- table$batch == sort(unique(table$batch))[2]
  table[markers] <- lapply(table[markers], function(own) own * ifelse(is_second, gain^sample(c(-1, 1), 1), 1))
  table
}
