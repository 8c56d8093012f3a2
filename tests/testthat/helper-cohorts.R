loadNamespace("Matrix")

# One row per cell, from one row per sample with a column `cells`.
expand_samples <- function(samples) {
  meta <- samples[rep(seq_len(nrow(samples)), samples$cells), setdiff(names(samples), "cells"), drop = FALSE]
  rownames(meta) <- paste0("cell", seq_len(nrow(meta)))
  meta
}

two_arms <- function(per_arm = 4, cells = 15, types = NULL) {
  samples <- data.frame(
    sample = paste0("s", seq_len(2 * per_arm)),
    donor = paste0("d", seq_len(per_arm)),
    condition = rep(c("ctrl", "stim"), each = per_arm),
    cells = cells
  )
  if (!is.null(types)) {
    samples <- merge(samples, data.frame(type = types))
  }
  expand_samples(samples)
}

# Genes × cells: unit noise, plus a random effect of the given size for each named column.
noise_for <- function(meta, genes = 60, sizes = c(sample = 0.5)) {
  x <- matrix(rnorm(genes * nrow(meta)), genes, dimnames = list(paste0("g", seq_len(genes)), rownames(meta)))
  for (column in names(sizes)) {
    level <- as.integer(factor(meta[[column]]))
    x <- x + matrix(rnorm(genes * max(level), sd = sizes[[column]]), genes)[, level]
  }
  x
}

# Adds `distance` per unit of `along`, in a random direction.
with_shift <- function(x, along, distance) {
  direction <- rnorm(nrow(x))
  x + outer(direction * distance / sqrt(sum(direction^2)), as.numeric(along))
}

counts_for <- function(meta, genes = 120) {
  rates <- exp(0.4 * noise_for(meta, genes) + rnorm(genes, sd = 1.2) + rep(rnorm(nrow(meta), sd = 0.3), each = genes))
  rates[] <- rpois(length(rates), rates)
  rates
}

estimates <- function(out) {
  unname(as.matrix(out$results[1:4]))
}

# The largest error, relative to each expected value.
expect_relative <- function(actual, expected, tolerance) {
  testthat::expect_identical(length(actual), length(expected))
  testthat::expect_lt(max(abs(actual - expected) / pmax(abs(expected), 1e-12)), tolerance)
}
