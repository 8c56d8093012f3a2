# Reads one folder of public RNA data as list(x = genes x cells dgCMatrix, meta = one row per cell).
read_rna <- function(folder) {
  meta <- read.csv(file.path(folder, "cells.csv"), colClasses = c(sample = "character", donor = "character"))
  x <- as(Matrix::readMM(list.files(folder, "mtx.gz$", full.names = TRUE)), "CsparseMatrix")
  dimnames(x) <- list(read.delim(file.path(folder, "genes.tsv"))$gene, meta$cell)
  list(x = x, meta = meta)
}

log_cp10k <- function(counts) {
  counts@x <- log1p(counts@x * rep(1e4 / Matrix::colSums(counts), diff(counts@p)))
  counts
}
