# compare_conditions() on cohorts of hundreds to thousands of donors, beside limma-voom's genes alone.
# voom is Debian's: make bench BENCH="many_donors speed" CELLSHIFT_R=apt

source("bench/splits.R")

# A pseudobulk with one sample for each donor, since millions of cells would time only their reading. Donors differ in
# each gene and along 60 programs of falling strength, and some differ more than others. A share `changed` of the genes
# moves in the second arm, by logarithms of about `size`. `noisier` multiplies that arm's differences.
cohort <- function(arm, types = 20, genes = 3000, batches = 1, changed = 0.05, size = 0.1, noisier = 1) {
  donors <- length(arm)
  meta <- data.frame(donor = sprintf("d%05d", seq_len(donors)), arm = paste0("arm", arm))
  batch <- sample(rep_len(seq_len(batches), donors))
  meta$batch <- if (batches > 1) paste0("b", batch)
  common <- rlnorm(genes, sdlog = 1.2)
  of_type <- function(at) {
    cells <- 5 + rnbinom(donors, mu = 100, size = 3)
    shares <- proportions(common * rlnorm(genes))
    scores <- matrix(rt(60 * donors, 6), 60) *
      rep(rlnorm(donors, sdlog = 0.3) * ifelse(arm == 2, noisier, 1), each = 60)
    logs <- matrix(rnorm(genes * 60), genes) %*% (scores * 0.06 / sqrt(1:60))
    logs <- logs + matrix(rnorm(genes * batches, sd = 0.15), genes)[, batch]
    logs[, arm == 2] <- logs[, arm == 2] + rbinom(genes, 1, changed) * rnorm(genes, sd = size)
    means <- exp(logs) * outer(shares, cells * 2000 * rlnorm(donors, sdlog = 0.2))
    counts <- matrix(as.integer(rnbinom(genes * donors, mu = means, size = 50)), genes)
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
  names <- sprintf("type%03d", seq_len(types))
  tiny <- matrix(1, genes, types, dimnames = list(paste0("gene", seq_len(genes)), NULL))
  sums <- pseudobulk(tiny, data.frame(donor = "d", type = names), "donor", "type", normalize = "relative")
  replace(sums, c("types", "samples", "sample_names"), list(lapply(setNames(nm = names), of_type), meta, meta$donor))
}

terms_of <- function(sums) {
  reformulate(c("arm", sprintf("(1 | %s)", intersect(c("donor", "batch"), names(sums$samples)))))
}

# voom is timed on at most two types, and its time is scaled to all of them.
speed_row <- function(label, donors, arms = 2, contrasts = "reference", ...) {
  sums <- cohort(rep_len(seq_len(arms), donors), ...)
  ours <- function() compare_conditions(sums, terms_of(sums), contrasts = contrasts)
  peak <- in_child(function() memory_rise(quietly(ours()))) + megabytes(sums)
  design <- model.matrix(~arm, sums$samples)
  by_voom <- function() {
    lapply(sums$types[1:2], function(type) gene_peers$voom(list(counts = type$sums, design = design)))
  }
  own <- seconds(ours, if (donors > 1000) 1 else 5)
  is_plain <- arms == 2 && is.null(sums$samples$batch)
  peer <- if (is_plain) seconds(by_voom, if (donors > 1000) 1 else 3) * length(sums$types) / 2 else NA
  headed(Donors = label, Seconds = own, "Peak GB" = peak / 1024, "voom's genes" = peer, "Times faster" = peer / own)
}

# The shares of types with p < 0.05 or a discovered gene, with nothing changed and then with a weak change in all genes.
level_row <- function(label, sizes, ...) {
  arm <- rep(1:2, sizes)
  run <- function(size) {
    sums <- cohort(arm, types = runs(200), genes = 500, changed = 1, size = size, ...)
    quietly(compare_conditions(sums, terms_of(sums), ambient = FALSE))
  }
  null <- run(0)
  changed <- run(0.1 * sqrt(sum(1 / sizes)))
  headed(
    Donors = label,
    "False distances" = percent(mean(null$distances$results$p.val < 0.05), 1),
    "Types with a false gene" = percent(mean(tapply(null$genes$p.adj < 0.05, null$genes$cluster, any)), 1),
    "Power for distances" = percent(mean(changed$distances$results$p.val < 0.05))
  )
}

run_cases(list(
  speed = function() {
    for_validation(
      rbind(
        speed_row("100", 100),
        speed_row("1,000", 1000),
        speed_row("10,000", 10000),
        speed_row("1,000 in 300 batches", 1000, batches = 300),
        speed_row("100 in ten arms, 45 contrasts", 100, arms = 10, contrasts = "pairs")
      ),
      "Speed",
      "Many donors",
      "A whole study from simulated sums of 20 types and 3,000 genes. The peak includes the sums.",
      "limma"
    )
  },
  levels = function() {
    for_validation(
      rbind(
        level_row("100 + 100", c(100, 100)),
        level_row("500 + 500", c(500, 500)),
        level_row("390 + 10 noisier", c(390, 10), noisier = 2),
        level_row("200 + 200 in 120 batches", c(200, 200), batches = 120)
      ),
      "Distances",
      "Hundreds of donors",
      "Simulated donors with heavy tails, in 200 types of 500 genes. Power is for a weak change in all genes."
    )
  }
))
