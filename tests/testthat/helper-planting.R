# Effects and nuisances, planted in raw counts. Every `counts` is a sparse matrix of genes × cells.

# Keeps each count of the chosen cells with this chance.
thinned <- function(counts, cells, share = 0.5) {
  counts@x <- as.double(rbinom(length(counts@x), counts@x, rep(ifelse(cells, share, 1), diff(counts@p))))
  Matrix::drop0(counts)
}

# Plants a log2 fold change in each gene by thinning: a gene that rises is thinned in the untreated cells.
planted <- function(counts, treated, log2_change, responding = TRUE) {
  cell <- rep(seq_len(ncol(counts)), diff(counts@p))
  change <- log2_change[counts@i + 1]
  hit <- change != 0 & rep_len(responding, ncol(counts))[cell] & (change < 0) == treated[cell]
  counts@x[hit] <- rbinom(sum(hit), counts@x[hit], 2^-abs(change[hit]))
  Matrix::drop0(counts)
}

# Replaces a share of the chosen cells' counts by draws from their sample's pool. The share varies between
# samples, and `fragility` is how much each cell adds to the pool.
with_ambient <- function(counts, sample, cells, share, fragility = 1) {
  sample <- factor(sample)
  share <- cells * share * rlnorm(nlevels(sample), 0, 0.25)[sample]
  cell <- rep(seq_len(ncol(counts)), rbinom(ncol(counts), round(Matrix::colSums(counts)), share))
  pool <- as.matrix(counts %*% (Matrix::t(Matrix::fac2sparse(sample)) * fragility))
  gene <- integer(length(cell))
  for (own in split(seq_along(cell), as.integer(sample)[cell])) {
    gene[own] <- sample.int(nrow(counts), length(own), TRUE, pool[, as.integer(sample)[cell[own[1]]]])
  }
  thinned(counts, cells, 1 - share) + Matrix::sparseMatrix(gene, cell, x = 1, dims = dim(counts))
}

# Adds 13 mitochondrial genes, with about the given share of each cell's counts.
with_mitochondria <- function(counts, sample, share) {
  share <- share * rlnorm(length(unique(sample)), 0, 0.25)[factor(sample)]
  added <- matrix(rpois(13 * ncol(counts), outer(13:1 / 91, Matrix::colSums(counts) * share)), 13)
  rownames(added) <- paste0("MT-", c(paste0("ND", 1:6), "ND4L", paste0("CO", 1:3), "ATP6", "ATP8", "CYB"))
  rbind(counts, methods::as(added + 0, "CsparseMatrix"))
}

# Gives each gene further noise between the samples of the chosen cells. All cells are thinned by half on
# average, and those by a chance that differs from sample to sample with this coefficient of variation.
noisier <- function(counts, sample, cells, variation) {
  sample <- factor(sample)
  shape <- (1 / variation^2 - 1) / 2
  chances <- matrix(rbeta(nrow(counts) * nlevels(sample), shape, shape), nrow(counts))
  cell <- rep(seq_len(ncol(counts)), diff(counts@p))
  chance <- ifelse(cells[cell], chances[cbind(counts@i + 1, as.integer(sample)[cell])], 0.5)
  counts@x <- as.double(rbinom(length(chance), counts@x, chance))
  Matrix::drop0(counts)
}

# Counts of types that each have genes of their own, with noise between samples.
typed_counts <- function(meta, genes = 300, sample_noise = 0.1) {
  type <- as.integer(factor(meta$type))
  levels <- matrix(rlnorm(genes, 0, 1), genes, max(type))
  own <- outer(seq_len(genes) %% (2 * max(type)), seq_len(max(type)), "==")
  levels <- levels * ifelse(own, 3, ifelse(rowSums(own) > 0, 0.005, 1))
  sample <- as.integer(factor(meta$sample))
  noise <- matrix(rlnorm(genes * max(sample), 0, sample_noise), genes)
  means <- levels[, type] * noise[, sample] * rep(rlnorm(nrow(meta), 0, 0.3), each = genes)
  counts <- matrix(
    as.double(rpois(length(means), means)),
    genes,
    dimnames = list(paste0("g", seq_len(genes)), rownames(meta))
  )
  methods::as(counts, "CsparseMatrix")
}
