# compare_conditions() on cohorts of hundreds to thousands of donors, beside limma-voom's genes alone.
# voom is Debian's: make bench BENCH=many_donors CELLSHIFT_R=apt

source("bench/common.R")

# A pseudobulk with one sample for each donor. Each type has genes of its own, donors differ along a few programs and in
# each gene, and a twentieth of the first type's genes follow the condition. The donors lie in so many `batches`.
cohort <- function(donors, types = 20, genes = 3000, batches = 1, arms = 2) {
  meta <- data.frame(donor = sprintf("d%05d", seq_len(donors)), arm = paste0("arm", seq_len(donors) %% arms))
  meta$batch <- paste0("b", sample(rep_len(seq_len(batches), donors)))
  common <- rlnorm(genes, sdlog = 1.5)
  tiny <- matrix(1, genes, 2 * types, dimnames = list(paste0("gene", seq_len(genes)), NULL))
  type_names <- sprintf("type%02d", seq_len(types))
  sums <- pseudobulk(tiny, data.frame(donor = "d", type = rep(type_names, 2)), "donor", "type", normalize = "relative")
  of_type <- function(at) {
    cells <- 5 + rnbinom(donors, mu = 60, size = 3)
    depth <- cells * 2000 * rlnorm(donors, sdlog = 0.2)
    shares <- proportions(common * rlnorm(genes))
    logs <- matrix(rnorm(genes * 5, sd = 0.05), genes) %*% matrix(rnorm(5 * donors), 5)
    logs <- logs + (at == 1) * outer(rbinom(genes, 1, 0.05) * rnorm(genes, sd = 0.2), meta$arm == "arm1")
    counts <- matrix(rnbinom(genes * donors, mu = exp(logs) * outer(shares, depth), size = 25), genes)
    storage.mode(counts) <- "integer"
    weight <- colSums(counts)
    list(
      sums = counts,
      # These are what Poisson cells of one depth would leave.
      squares = drop(counts^2 %*% (1 / weight) + counts %*% ((cells - 1) / weight)),
      detected = round(sum(cells) * -expm1(-2000 * shares)),
      totals = rowSums(counts),
      weight = weight,
      sampling = 1 / cells,
      cells = cells,
      all_cells = as.integer(cells),
      of_sample = seq_len(donors)
    )
  }
  sums[c("types", "samples", "sample_names")] <- list(
    setNames(lapply(seq_len(types), of_type), type_names),
    meta,
    meta$donor
  )
  sums
}
