# False positives, coverage, power and error of both methods, on simulated and real cohorts.
# DESIGN and CASE, if they are set, are regular expressions that choose among the designs and the null cases.

source("bench/splits.R")

score <- function(results, truth) {
  results <- results[!is.na(results[[4]]), ]
  c(
    rejected = mean(results[[4]] < 0.05),
    far_tail = mean(results[[4]] < 0.001),
    covered = mean(results[[2]] <= truth & results[[3]] >= truth),
    rmse = sqrt(mean((results[[1]] - truth)^2))
  )
}

random_shift <- function(genes, distance) {
  direction <- rnorm(genes)
  direction * distance / sqrt(sum(direction^2))
}

# Simulations ------------------------------------------------------------------------------------

arms <- function(..., noise = 1) {
  sizes <- c(...)
  arm <- rep(seq_along(sizes), sizes)
  data.frame(
    sample = seq_along(arm),
    donor = sequence(sizes),
    condition = letters[arm],
    along = as.numeric(arm == 2),
    noise = rep_len(noise, length(sizes))[arm]
  )
}

# `group` is a random effect coarser than the sample, with its own variance.
design <- function(
  samples,
  fixed = "condition",
  random = "sample",
  group = NULL,
  genes = 100,
  cells = function(n) rep(8, n),
  factors = 0,
  covariate = FALSE,
  drift = FALSE
) {
  as.list(environment())
}

uneven <- function(n) pmax(2, round(rlnorm(n, log(8), 1)))

designs <- list(
  "3 + 3" = design(arms(3, 3)),
  "5 + 5" = design(arms(5, 5)),
  "10 + 10" = design(arms(10, 10)),
  "30 + 30" = design(arms(30, 30), cells = function(n) rep(4, n)),
  "100 + 100" = design(arms(100, 100), cells = function(n) rep(2, n)),
  "3 + 12" = design(arms(3, 12)),
  "3 + 12, the 3 twice as noisy" = design(arms(3, 12, noise = c(2, 1))),
  "3 + 12, the 12 twice as noisy" = design(arms(3, 12, noise = c(1, 2))),
  "5 + 5, unequal cells" = design(arms(5, 5), cells = uneven),
  "3 pairs" = design(arms(3, 3), random = "donor", group = "donor"),
  "8 pairs, unequal cells" = design(arms(8, 8), random = "donor", group = "donor", cells = uneven),
  "3 + 3, labels reused" = design(arms(3, 3), random = "donor"),
  "3 cohorts across arms" = design(cbind(arms(6, 6), cohort = 1:3), random = "cohort/sample", group = "cohort"),
  "3 + 3 cohorts of 3" = design(
    cbind(arms(9, 9), cohort = rep(1:6, each = 3)),
    random = "cohort/sample",
    group = "cohort"
  ),
  "3 + 3 cohorts of 3, correlated genes" = design(
    cbind(arms(9, 9), cohort = rep(1:6, each = 3)),
    random = "cohort/sample",
    group = "cohort",
    factors = 3
  ),
  "4 pairs of 3 libraries" = design(
    transform(arms(12, 12), donor = rep(1:4, each = 3), pair = rep(1:8, each = 3)),
    random = "donor/sample",
    group = "pair"
  ),
  "4 pairs of 3 libraries, 10 features" = design(
    transform(arms(12, 12), donor = rep(1:4, each = 3), pair = rep(1:8, each = 3)),
    random = "donor/sample",
    group = "pair",
    genes = 10
  ),
  "3 + 3, correlated genes" = design(arms(3, 3), factors = 3),
  "8 + 8, correlated genes" = design(arms(8, 8), factors = 3),
  "5 + 5, 10 features" = design(arms(5, 5), genes = 10),
  "5 + 5, 30 features" = design(arms(5, 5), genes = 30),
  "4 pairs, 10 features" = design(arms(4, 4), random = "donor", group = "donor", genes = 10),
  "three arms of 4" = design(arms(4, 4, 4)),
  "4 doses of 3" = design(transform(arms(3, 3, 3, 3), along = rep(c(0, 0.25, 0.5, 1), each = 3)), "along"),
  "interaction, 3 per group" = design(
    transform(arms(6, 6), genotype = c("ko", "wt"), along = along * 0:1),
    "condition:genotype"
  ),
  "5 + 5, cell-level covariate" = design(arms(5, 5), c("condition", "cycle"), covariate = TRUE),
  "4 pairs and 3 + 3 unpaired" = design(
    transform(arms(7, 7), donor = c(1:7, 1:4, 8:10)),
    random = "donor",
    group = "donor"
  ),
  "3 pairs and 6 unpaired controls" = design(arms(9, 3), random = "donor", group = "donor"),
  "7 pairs and one lone sample" = design(arms(8, 7), random = "donor", group = "donor"),
  "two sites of 2 + 6 and 6 + 2" = design(
    transform(arms(8, 8), site = rep(c(1, 2, 1, 2), c(2, 6, 6, 2)), donor = sample),
    random = "site/donor",
    group = "site"
  ),
  "6 donors who drift over 5 times" = design(
    transform(arms(6, 6, 6, 6, 6), along = rep(0:4 / 4, each = 6)),
    "along",
    c("donor", "sample"),
    "donor",
    drift = TRUE
  )
)

# Each replicate is one cell type. Noise is N(0, 1) in cells and N(0, 0.5^2) in samples and groups.
# With `factors`, that many directions carry half of every level's variance.
simulate <- function(design, count) {
  samples <- design$samples[rep(seq_len(nrow(design$samples)), count), ]
  samples$type <- rep(seq_len(count), each = nrow(design$samples))
  owner <- rep(seq_len(nrow(samples)), design$cells(nrow(samples)))
  meta <- list2DF(lapply(samples, `[`, owner))
  loadings <- matrix(rnorm(design$genes * design$factors), design$genes) / sqrt(design$factors)
  draw <- function(n) {
    noise <- matrix(rnorm(design$genes * n), design$genes)
    if (design$factors == 0) noise else (noise + loadings %*% matrix(rnorm(design$factors * n), ncol = n)) / sqrt(2)
  }
  x <- (draw(nrow(meta)) + 0.5 * draw(nrow(samples))[, owner]) * rep(meta$noise, each = design$genes)
  if (!is.null(design$group)) {
    level <- as.integer(interaction(meta$type, meta[[design$group]]))
    x <- x + 0.5 * draw(max(level))[, level]
    x <- x + design$drift * draw(max(level))[, level] * rep(meta$along, each = design$genes)
  }
  if (design$covariate) {
    meta$cycle <- rnorm(nrow(meta), meta$along)
    x <- x + outer(rnorm(design$genes), meta$cycle)
  }
  list(x = x, meta = meta)
}

fit_replicates <- function(design, x, meta, method) {
  d <- if (method == "published") 20 else 0
  results <- quietly(scDist(x, meta, design$fixed, design$random, "type", d = d, method = method))$results
  results[results$contrast == results$contrast[1], 1:4]
}

calibrate <- function(name) {
  design <- designs[[name]]
  # A distance at which power is neither 0 nor 1.
  model <- model.matrix(reformulate(sub(":", "*", design$fixed[1])), design$samples)
  variance <- max(diag(solve(crossprod(model)))[-1]) * mean(design$samples$noise^2) * (0.25 + 1 / 8)
  distance <- signif(sqrt(variance * 5 * sqrt(design$genes)), 2)
  row <- function(method, count) {
    data <- simulate(design, count)
    shifts <- replicate(count, random_shift(design$genes, distance))
    shifted <- data$x + shifts[, data$meta$type] * rep(data$meta$along, each = design$genes)
    null <- score(fit_replicates(design, data$x, data$meta, method), 0)
    shifted <- score(fit_replicates(design, shifted, data$meta, method), distance)
    data.frame(
      design = name,
      method,
      distance,
      false = null[["rejected"]],
      far_tail = null[["far_tail"]],
      coverage = shifted[["covered"]],
      power = shifted[["rejected"]]
    )
  }
  rbind(row("calibrated", runs(2000)), row("published", runs(200)))
}

# Real cohorts, split at random ------------------------------------------------------------------

distances <- function(study, random = "donor", fixed = "treated", d = 0, ...) {
  quietly(scDist(study$x, study$meta, fixed, random, "cell_type", d = d, ...))$results
}

# Each gives the results of one study in which nothing differs.
null_cases <- c(
  lapply(nuisances, function(spoil) function(study) distances(spoil(study))),
  "10% ambient RNA" = function(study) {
    distances(with_counts(study, with_ambient(study$x, study$meta$sample, study$meta$treated, 0.1)))
  },
  "twice the mitochondria" = function(study) {
    distances(with_counts(study, with_mitochondria(study$x, study$meta$sample, 0.05 * (1 + study$meta$treated))))
  },
  "the largest type sorted out" = function(study) {
    distances(cells_of(
      study,
      !study$meta$treated | study$meta$cell_type != names(which.max(table(study$meta$cell_type)))
    ))
  },
  "lanes crossed with donors" = function(study) {
    distances(with_meta(study, lane = sample(4, ncol(study$x), TRUE)), c("donor", "lane"))
  },
  "libraries within donors" = function(study) {
    distances(
      with_meta(study, library = paste(study$meta$donor, sample(4, ncol(study$x), TRUE))),
      c("donor", "library")
    )
  },
  "pseudotime" = function(study) distances(with_meta(study, time = runif(ncol(study$x))), fixed = "time"),
  "two sites" = function(study) {
    site <- as.integer(number_in_arm(study$meta)) %% 2
    study$x <- planted(study$x, site == 1, changes_in(study$x, 200, c(-0.5, 0.5)))
    distances(with_meta(study, site = site), "site/donor")
  },
  "partly paired" = function(study) {
    number <- as.integer(number_in_arm(study$meta))
    study$meta$donor <- ifelse(number <= 0.75 * max(number[study$meta$treated]), number, study$meta$donor)
    distances(study)
  }
)

real_nulls <- function(name, treated, controls, count, cases = names(null_cases)) {
  of_case <- function(case) {
    results <- do.call(
      rbind,
      replicate(
        runs(count),
        null_cases[[case]](split_donors(real_data(name), treated, controls, 200)),
        simplify = FALSE
      )
    )
    data.frame(
      data = sprintf("%s, %d + %d", name, treated, controls),
      case,
      tests = sum(!is.na(results$p.val)),
      t(score(results, 0))
    )
  }
  by_row(grep(Sys.getenv("CASE"), cases, value = TRUE), of_case)
}

# The distance that `change` makes in the average donor, by the definition in docs/distances.md.
true_distance <- function(study, change) {
  shares <- prop.table(as.matrix(study$x %*% t(fac2sparse(study$meta$donor))), 2)
  level <- rowMeans(shares)
  arms <- cbind(level * 2^-pmax(change, 0), level * 2^pmin(change, 0))
  is_ordinary <- rowMeans(arms) <= sum(rowMeans(arms)) * max(0.02, 20 / length(level))
  arms <- 1e4 * arms / sum(rowMeans(arms)[is_ordinary])
  sqrt(sum(((arms[, 2] - arms[, 1]) / (rowMeans(arms) + 5))^2))
}

power_grid <- list(
  "kang_ctrl8, CD4 T, 4 + 4" = list("kang_ctrl8", "CD4 T cells", 4, 100, c(1.2, 0.55, 0.2, 4)),
  "kang16, CD14 monocytes, 4 + 4" = list("kang16", "CD14 Mono", 4, 60, c(2.5, 1.2, 0.45, 6)),
  "onek1k, cd4nc, 4 + 4" = list("onek1k", "cd4nc", 4, 100, c(1.6, 0.6, 0.28, 6)),
  "onek1k, cd4nc, 20 + 20" = list("onek1k", "cd4nc", 20, 50, c(0.7, 0.25, 0.11, 1.2))
)

power_row <- function(name, kind) {
  row <- stats::setNames(power_grid[[name]], c("data", "type", "donors", "most", "sizes"))
  whole <- real_data(row$data)
  whole <- cells_of(whole, whole$meta$cell_type == row$type & whole$meta$condition != "stim")
  size <- row$sizes[kind]
  one_run <- function(run) {
    study <- split_donors(whole, row$donors, row$donors, row$most)
    change <- changes_in(study$x, c(10, 100, 1000, 200)[kind], if (kind == 3) rnorm(1000, 0, size) else c(-size, size))
    study$x <- planted(study$x, study$meta$treated, change, if (kind == 4) runif(ncol(study$x)) < 0.2 else TRUE)
    ours <- distances(study)
    # In a fifth of the cells, a change moves the mean as this one does in all of them.
    truth <- true_distance(whole, if (kind == 4) -sign(change) * log2(0.8 + 0.2 * 2^-size) else change)
    is_shown <- run <= runs(40)
    c(
      calibrated = ours$p.val < 0.05,
      voom = if (has_peers && is_shown) {
        min(p.adjust(run_peer("voom", aggregate_types(study)[[1]])$p.val, "BH")) < 0.05
      } else {
        NA
      },
      published = if (is_shown) distances(study, method = "published", d = 20)$p.val < 0.05 else NA,
      coverage = ours[[2]] <= truth && ours[[3]] >= truth
    )
  }
  data.frame(
    cells = name,
    change = c("10 genes", "100 genes", "1,000 genes", "a fifth of the cells")[kind],
    t(rowMeans(sapply(seq_len(runs(100)), one_run), na.rm = TRUE))
  )
}

# How far the distances of kang16's larger types move, on average, when the stimulated arm loses something.
invariance <- function() {
  whole <- kang()
  types <- c("CD14 Mono", "CD16 Mono", "CD4 Memory T", "CD4 Naive T")
  losses <- c(
    nuisances[c("a tenth of the cells", "a quarter of the depth", "5% ambient RNA")],
    "half of the samples" = function(study) {
      cells_of(study, !study$meta$treated | study$meta$donor %in% sample(unique(study$meta$donor), 4))
    }
  )
  before <- distances(whole)[types, 1]
  of_loss <- function(lose) rowMeans(replicate(runs(40), distances(lose(whole))[types, 1]), na.rm = TRUE) / before - 1
  moved <- lapply(losses, function(lose) spanned(of_loss(lose)))
  for_validation(
    headed(moved),
    "Distances",
    "What moves a distance",
    sprintf(
      "The change in four types of `kang16` when the stimulated arm has each nuisance, averaged over %d runs.",
      runs(40)
    )
  )
}

simulated <- function() {
  found <- by_row(grep(Sys.getenv("DESIGN"), names(designs), value = TRUE), calibrate)
  print(found, digits = 2, row.names = FALSE)
  of_method <- function(own) {
    with(own, headed(Method = method[1], "False positives" = spanned(false, digits = 1), Coverage = spanned(coverage)))
  }
  for_validation(
    by_row(split(found, found$method), of_method),
    "Distances",
    "Simulated distances",
    sprintf(
      "Ranges over %d designs with normal noise, from 3 + 3 to 100 + 100 donors, with pairs, sites, doses and correlated
      genes. Each has %d runs, and the published method a tenth of that.",
      length(unique(found$design)),
      runs(2000)
    )
  )
}

nulls <- function() {
  found <- rbind(
    real_nulls("kang_ctrl8", 4, 4, 100),
    real_nulls("onek1k", 4, 4, 200),
    real_nulls("onek1k", 3, 12, 200, names(nuisances)),
    real_nulls("onek1k", 20, 20, 100)
  )
  for_validation(
    crossed(with(found, headed("Nuisance in one arm, or design" = case, data, percent(rejected, 1)))),
    "Distances",
    "False distances",
    sprintf(
      "False positives over all types, in %d to %d splits. Of all the p-values, %s are under 0.001.",
      runs(100),
      runs(200),
      percent(weighted.mean(found$far_tail, found$tests), 2)
    )
  )
}

power <- function() {
  found <- do.call(rbind, Map(power_row, rep(names(power_grid), each = 4), 1:4))
  powers <- sapply(found[c("calibrated", "voom", "published")], percent)
  for_validation(
    crossed(headed(Cells = found$cells, found$change, apply(powers, 1, all_slashed))),
    "Distances",
    "Power for distances",
    sprintf(
      "Each entry is the calibrated method (%d runs) / voom's best gene / the published method (%d runs). The last
      includes its false positives. Our intervals cover %s of the planted distances.",
      runs(100),
      runs(40),
      percent(mean(found$coverage))
    ),
    "limma"
  )
}

run_cases(list(simulated = simulated, nulls = nulls, power = power, invariance = invariance))
