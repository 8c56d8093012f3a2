# Real donors, split at random into arms that do not differ until something is planted.

source("bench/common.R")
source("tests/testthat/helper-planting.R")

# A study whose genes are named by their symbols.
by_symbol <- function(name) {
  study <- real_data(name)
  genes <- read.delim(shared_path("data", "rna", name, "genes.tsv"))
  rownames(study$x) <- make.unique(if (is.null(genes$symbol)) genes$gene else genes$symbol)
  study
}

cells_of <- function(study, keep) list(x = study$x[, keep], meta = study$meta[keep, ])

# The first `treated` of the drawn donors form one arm. Each gives at most `most` cells of each type.
split_donors <- function(study, treated, controls, most = Inf) {
  donors <- sample(unique(study$meta$donor), treated + controls)
  cells <- sample(which(study$meta$donor %in% donors))
  rank <- ave(cells, study$meta$donor[cells], study$meta$cell_type[cells], FUN = seq_along)
  study <- cells_of(study, sort(cells[rank <= most]))
  study$meta <- transform(
    study$meta[c("donor", "cell_type")],
    treated = donor %in% donors[seq_len(treated)],
    sample = donor
  )
  study
}

# Numbers the donors of each arm from one, in a random order.
number_in_arm <- function(meta) {
  ave(meta$donor, meta$treated, FUN = function(own) match(own, sample(unique(own))))
}

# Each pair is two different donors, so that its samples differ as much as real ones can.
split_pairs <- function(study, pairs, most = Inf) {
  study <- split_donors(study, pairs, pairs, most)
  study$meta$donor <- number_in_arm(study$meta)
  study
}

# Each pair is two random halves of one donor's cells, with 10% of noise in each gene between them.
split_halves <- function(study, pairs) {
  study <- split_donors(study, pairs, 0)
  study$meta$treated <- runif(ncol(study$x)) < 0.5
  study$meta$sample <- paste(study$meta$donor, study$meta$treated)
  with_counts(study, noisier(study$x, study$meta$sample, rep(TRUE, ncol(study$x)), 0.1))
}

# Genes with a mean count of 0.05 or more, and under 1% of the counts.
plantable <- function(counts) which(rowMeans(counts) >= 0.05 & rowSums(counts) < 0.01 * sum(counts))

# Log2 fold changes for all genes, of which so many get `sizes` in turn.
changes_in <- function(counts, genes, sizes) {
  chosen <- utils::head(sample(plantable(counts)), genes)
  replace(numeric(nrow(counts)), chosen, rep_len(sizes, length(chosen)))
}

with_counts <- function(study, counts) replace(study, "x", list(counts))

with_meta <- function(study, ...) {
  study$meta[...names()] <- list(...)
  study
}

# What can differ between the arms without any change in expression.
nuisances <- list(
  none = identity,
  "a quarter of the depth" = function(study) with_counts(study, thinned(study$x, study$meta$treated, 0.25)),
  "a tenth of the cells" = function(study) cells_of(study, !study$meta$treated | runif(ncol(study$x)) < 0.1),
  "5% ambient RNA" = function(study) {
    with_counts(study, with_ambient(study$x, study$meta$sample, study$meta$treated, 0.05))
  },
  "twice as noisy" = function(study) with_counts(study, noisier(study$x, study$meta$sample, study$meta$treated, 0.3))
)

has_peers <- requireNamespace("edgeR", quietly = TRUE)
if (!has_peers) {
  message("edgeR and limma are missing, so the peers are left out. Debian's R has them: set CELLSHIFT_R=apt.")
}

# Each type's summed counts and design matrix, as a user of edgeR would make them. The arm comes last.
aggregate_types <- function(study, paired = FALSE) {
  key <- factor(paste(study$meta$cell_type, study$meta$sample))
  sums <- study$x %*% t(fac2sparse(key))
  samples <- study$meta[match(levels(key), key), ]
  of_type <- function(own) {
    design <- tryCatch(
      model.matrix(if (paired) ~ factor(donor) + treated else ~treated, samples[own, ]),
      error = function(cause) NULL
    )
    if (!is.null(design) && qr(design)$rank == ncol(design) && nrow(design) > ncol(design) + 1) {
      list(counts = as.matrix(sums[, own]), design = design)
    }
  }
  Filter(length, lapply(split(seq_len(nrow(samples)), samples$cell_type), of_type))
}

prepared <- function(type) {
  counts <- edgeR::DGEList(`rownames<-`(type$counts, seq_len(nrow(type$counts))))
  edgeR::calcNormFactors(counts[edgeR::filterByExpr(counts, type$design), , keep.lib.sizes = FALSE])
}

# Each gives a table of the tested genes' positions, estimates and p-values.
gene_peers <- list(
  edgeR = function(type) {
    counts <- edgeR::estimateDisp(prepared(type), type$design)
    found <- edgeR::glmQLFTest(edgeR::glmQLFit(counts, type$design, robust = TRUE))$table
    data.frame(gene = as.integer(rownames(found)), estimate = found$logFC, p.val = found$PValue)
  },
  voom = function(type) {
    fit <- limma::eBayes(limma::lmFit(limma::voom(prepared(type), type$design), type$design))
    last <- ncol(type$design)
    data.frame(gene = as.integer(rownames(fit)), estimate = fit$coefficients[, last], p.val = fit$p.value[, last])
  }
)

# A peer fails on a type with too few counts, and then finds nothing. A missing peer must not pass for that.
run_peer <- function(peer, type) {
  loadNamespace("edgeR")
  tryCatch(quietly(gene_peers[[peer]](type)), error = function(cause) data.frame(gene = 1L, estimate = 0, p.val = 1))
}

kang <- function() with_meta(real_data("kang16"), treated = real_data("kang16")$meta$condition == "stim")

read_gong <- function(name) read.csv(shared_path("data", "abundance", paste0("gong_", name, ".csv")), row.names = 1)

# Counts of the types that have a thousandth of the cells, in each blood sample of Gong et al.
gong <- function(depth) {
  counts <- t(as.matrix(read_gong(depth)))
  counts[rowMeans(prop.table(counts, 2)) >= 0.001, ]
}

hallmark <- function() cellshift:::read_gmt(shared_path("data", "sets", "hallmark.gmt"))

camera <- function(type, sets, genes) {
  counts <- prepared(type)
  index <- limma::ids2indices(sets, genes[as.integer(rownames(counts))])
  limma::camera(limma::voom(counts, type$design), index[lengths(index) >= 5], type$design)
}

# Each gives the types' p-values, for the last column of `design`.
abundance_peers <- list(
  propeller = function(counts, design) {
    shares <- prop.table(counts + 0.5, 2)
    limma::eBayes(limma::lmFit(qlogis(shares), design), robust = TRUE)$p.value[, ncol(design)]
  },
  crumblr = function(counts, design) {
    counts <- counts + 0.5
    inverse <- 1 / prop.table(counts, 2)
    types <- nrow(counts)
    variances <- sweep(
      inverse * (1 - 2 / types) + rep(colSums(inverse), each = types) / types^2,
      2,
      colSums(counts),
      "/"
    )
    weights <- pmin(apply(variances, 1, quantile, 0.95) / variances, 5)
    limma::eBayes(limma::lmFit(scale(log(counts), scale = FALSE), design, weights = weights))$p.value[, ncol(design)]
  }
)
