# shared_effects() and combine_cohorts() on real donors, with effects and nuisances planted in the raw counts.
# The case "pooling" needs metafor.

source("bench/common.R")
source("tests/testthat/helper-planting.R")

# Two arms of `size` each, drawn from the `donors`.
split_donors <- function(data, size, donors = unique(data$meta$donor)) {
  donors <- sample(donors, 2 * size)
  kept <- data$meta$donor %in% donors
  list(x = data$x[, kept], meta = transform(data$meta[kept, ], treated = donor %in% donors[seq_len(size)]))
}

analyse <- function(analysis, study) {
  quietly(analysis(study$x, study$meta, "treated", "donor", "cell_type"))
}

with_change <- function(study, change, responding = TRUE) {
  replace(study, "x", list(planted(study$x, study$meta$treated, change, responding)))
}

# Doubles or halves so many of the genes that are in the better counted half.
changes <- function(data, count) {
  change <- numeric(nrow(data$x))
  counted <- which(rank(-rowSums(data$x)) <= nrow(data$x) / 2)
  replace(change, sample(counted, count), sample(c(-1, 1), count, TRUE))
}

false_rate <- function(is_true) sum(!is_true) / max(length(is_true), 1)

nuisances <- list(
  none = function(study, largest) study,
  "largest type halved in one arm" = function(study, largest) {
    kept <- study$meta$treated | study$meta$cell_type != largest | runif(ncol(study$x)) < 0.5
    list(x = study$x[, kept], meta = study$meta[kept, ])
  },
  "10% ambient in one arm" = function(study, largest) {
    replace(study, "x", list(with_ambient(study$x, study$meta$donor, study$meta$treated, 0.1)))
  },
  "10% ambient in both" = function(study, largest) {
    replace(study, "x", list(with_ambient(study$x, study$meta$donor, rep(TRUE, ncol(study$x)), 0.1)))
  }
)

shared_case <- function(name, size) {
  data <- real_data(name)
  largest <- names(which.max(table(data$meta$cell_type)))
  once <- function(nuisance) {
    study <- split_donors(data, size)
    change <- changes(data, 200)
    own <- replace(change, sample(which(change != 0), 100), 0)
    moved <- with_change(with_change(study, change - own), own, study$meta$cell_type == largest)
    found <- subset(analyse(shared_effects, nuisance(moved, largest)), p.adj < 0.05)
    null <- subset(analyse(shared_effects, nuisance(study, largest)), p.adj < 0.05)
    at <- match(found$gene, rownames(data$x))
    shared <- (change - own)[at[found$pattern == "shared"]] != 0
    specific <- (own[at] != 0 & found$cluster == largest)[found$pattern == "specific"]
    c(
      shared_power = sum(shared) / 100,
      shared_fdr = false_rate(shared),
      specific_power = sum(specific) / 100,
      specific_fdr = false_rate(specific),
      nulls_with_finding = nrow(null) > 0
    )
  }
  rates <- sapply(nuisances, function(nuisance) rowMeans(replicate(runs(30), once(nuisance))))
  headed(
    Design = sprintf("%1$s, %2$d + %2$d", name, size),
    setNames(
      data.frame(t(apply(rates, 1, spanned))),
      c("Shared: power", "Shared: false", "Specific: power", "Specific: false", "Nulls with a finding")
    )
  )
}

two_cohorts <- function(data, size) {
  donors <- sample(unique(data$meta$donor), 4 * size)
  lapply(split(donors, c("a", "b")), split_donors, data = data, size = size)
}

combined <- function(studies) quietly(combine_cohorts(lapply(studies, analyse, analysis = gene_effects)))

run_cases(list(
  shared = function() {
    for_validation(
      rbind(shared_case("kang_ctrl8", 4), shared_case("onek1k", 10)),
      "Further analyses",
      "Shared and specific changes",
      sprintf(
        "100 genes change twofold in all types, and 100 in the largest alone. Ranges are over no nuisance, a halved
        type, and 10%% of ambient RNA in one arm or both, with %d splits each.",
        runs(30)
      )
    )
  },
  null_cohorts = function() {
    data <- real_data("onek1k")
    once <- function() {
      found <- combined(two_cohorts(data, 3))
      with(
        found$effects,
        c(
          pooled_finding = any(p.adj < 0.05),
          replicated_finding = any(replicated.p.adj < 0.05),
          pooled_p = mean(p.val < 0.05),
          heterogeneity_p = mean(heterogeneity.p.val < 0.05),
          agreement_p = mean(found$agreement$p.val < 0.05, na.rm = TRUE)
        )
      )
    }
    data.frame(t(rowMeans(replicate(runs(150), once()))))
  },
  pooling = function() {
    found <- combined(two_cohorts(real_data("onek1k"), 10))
    rows <- sample(nrow(found$effects), 100)
    peer <- vapply(
      rows,
      function(row) {
        own <- merge(tidy(found)[row, c("cluster", "gene")], found$cohorts)
        coef(metafor::rma(own$estimate, sei = own$se, method = "FE"))
      },
      0
    )
    data.frame(largest_gap = max(abs(peer - found$effects$estimate[rows])))
  },
  replication = function() {
    data <- real_data("onek1k")
    once <- function(common) {
      # Each cohort has 200 changes, of which so many are in the other too.
      change <- changes(data, 400 - common)
      genes <- sample(which(change != 0))
      own <- lapply(list(head(genes, 200), tail(genes, 200)), function(at) replace(0 * change, at, change[at]))
      found <- combined(Map(with_change, two_cohorts(data, 10), own))
      at <- match(found$effects$gene, rownames(data$x))
      is_true <- own[[1]][at] * own[[2]][at] != 0
      # The correlation that is estimated weighs genes by their precision.
      errors <- rowsum(found$cohorts$se^2, with(found$cohorts, paste(cluster, gene)))
      errors <- errors[with(found$effects, paste(cluster, gene)), ]
      truth <- vapply(
        found$agreement$cluster,
        function(type) {
          weight <- (found$effects$cluster == type) / (errors + median(errors[found$effects$cluster == type]))
          inner <- function(a, b) sum(weight * own[[a]][at] * own[[b]][at])
          inner(1, 2) / sqrt(inner(1, 1) * inner(2, 2))
        },
        0
      )
      covers <- with(found$agreement, low <= truth + 1e-9 & high >= truth - 1e-9)
      with(
        found$effects,
        c(
          replicated_power = mean(replicated.p.adj[is_true] < 0.05),
          replicated_wrong = false_rate(is_true[replicated.p.adj < 0.05]),
          pooled_power = mean(p.adj[is_true] < 0.05),
          pooled_wrong = false_rate(is_true[p.adj < 0.05]),
          correlation = mean(found$agreement$estimate, na.rm = TRUE),
          coverage = mean(covers, na.rm = TRUE)
        )
      )
    }
    of_common <- function(common) {
      with(
        as.list(rowMeans(replicate(runs(30), once(common)), na.rm = TRUE)),
        headed(
          "True correlation" = common / 200,
          Estimated = decimals(correlation),
          Coverage = percent(coverage),
          Replicated = all_slashed(percent(c(replicated_power, replicated_wrong))),
          Pooled = all_slashed(percent(c(pooled_power, pooled_wrong)))
        )
      )
    }
    for_validation(
      by_row(c(120, 200), of_common),
      "Further analyses",
      "Replication",
      sprintf(
        "Two cohorts of 10 + 10 are drawn from `onek1k`, %d times, with 200 changed genes each. The last columns give
        the power / the share of calls that did not change in both.",
        runs(30)
      )
    )
  },
  speed = function() {
    by_row(list(list("kang_ctrl8", 4), list("onek1k", 20), list("kang16", 4)), function(case) {
      study <- split_donors(real_data(case[[1]]), case[[2]])
      time <- function(analysis) wall_and_cpu(function() analyse(analysis, study), 9)
      data.frame(data = case[[1]], genes = time(gene_effects), shared = time(shared_effects))
    })
  }
))
