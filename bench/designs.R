# Time courses, curves, crossovers and weighted contrasts on real donors, beside edgeR, voom and lmerTest.
# The peers are Debian's: make bench BENCH=designs CELLSHIFT_R=apt
# DESIGN, if it is set, is a regular expression that chooses among the designs.

source("bench/splits.R")

hump <- function(age) -((age - 45) / 30)^2

with_visits <- function(donors, times, missing = 0) {
  samples <- merge(data.frame(donor = seq_len(donors), second = rep_len(0:1, donors)), data.frame(time = times))
  samples[runif(nrow(samples)) >= missing | samples$time == times[1], ]
}

# `samples(donors)` gives a study. A planted effect of one has the shape `planted`, each donor's own response has the
# shape `own`, and an untested covariate's effect has the shape `other`. The peers test `weights` on the coefficients
# of `model`, and edgeR has the donors as fixed effects in `blocked`.
designs <- list(
  "arm x time, missing visits" = list(
    samples = function(donors) {
      samples <- transform(with_visits(donors, c(0, 7, 28, 90) / 90, 0.2), arm = c("control", "treated")[1 + second])
      transform(samples, planted = second * time, own = time, other = time)
    },
    formula = ~ arm * time + (1 | donor),
    model = ~ second + time + planted,
    blocked = ~ factor(donor) + time + planted,
    slopes = ~ (time | donor),
    donors = c(8, 16)
  ),
  "a spline of age" = list(
    samples = function(donors) {
      age <- sample(20:80, donors)
      data.frame(donor = seq_len(donors), age, planted = hump(age), own = 0, other = 0)
    },
    formula = ~ splines::ns(age, 3) + (1 | donor),
    model = ~ splines::ns(age, 3),
    weights = diag(3),
    donors = c(NA, 40)
  ),
  "a crossover with period" = list(
    samples = function(donors) {
      samples <- transform(with_visits(donors, 0:1), second = as.integer(donor > 0.625 * donors))
      transform(samples, drug = time != second, planted = +(time != second), own = +(time != second), other = time)
    },
    formula = ~ drug + factor(time) + (1 | donor),
    model = ~ time + planted,
    blocked = ~ factor(donor) + time + planted,
    donors = c(8, 16)
  ),
  "three arms, weighted" = list(
    samples = function(donors) {
      arm <- rep_len(c("A", "B", "C"), donors)
      data.frame(donor = seq_len(donors), arm, planted = +(arm != "A"), own = 0, other = (arm == "B") - (arm == "C"))
    },
    formula = ~ arm + (1 | donor),
    contrasts = list(treated = c(A = -1, B = 0.5, C = 0.5)),
    model = ~arm,
    weights = cbind(c(0.5, 0.5)),
    donors = c(NA, 18)
  ),
  "drug + day" = list(
    samples = function(donors) {
      samples <- transform(with_visits(donors, c(0, 6, 24, 72) / 72), drug = time > 0.1)
      transform(samples, planted = +drug, own = +drug, other = time)
    },
    formula = ~ drug + time + (1 | donor),
    model = ~ time + planted,
    blocked = ~ factor(donor) + time + planted,
    slopes = ~ (planted | donor),
    donors = c(8, 16)
  )
)

# Features × samples: the log2 level that the design gives. A fifth of the features follow the covariate.
planted_levels <- function(samples, change, slope_sd) {
  count <- length(change)
  own <- matrix(rnorm(count * max(samples$donor), 0, slope_sd), count)[, samples$donor]
  other <- sample(c(-0.5, 0.5, 0), count, TRUE, c(0.1, 0.1, 0.8))
  outer(change, samples$planted) + outer(other, samples$other) + own * rep(samples$own, each = count)
}

# The planted size of what each row of our result estimates. For a curve, that is the pair of ages that it names.
planted_sizes <- function(found, change) {
  if (is.null(found[["test"]])) {
    return(change)
  }
  ages <- utils::strcapture("age (.*) vs (.*)", found$contrast, data.frame(to = 0, from = 0))
  change * (hump(ages$to) - hump(ages$from))
}

# The weights of the peers' test, on all the coefficients of a model matrix.
peer_contrast <- function(design, model) {
  weights <- design$weights %||% cbind(1)
  rbind(matrix(0, ncol(model) - nrow(weights), ncol(weights)), weights)
}

independent <- function(model) {
  model[, sort(qr(model)$pivot[seq_len(qr(model)$rank)]), drop = FALSE]
}

# Each gives a p-value for every gene, from the samples' summed counts.
design_peers <- list(
  edgeR = function(counts, samples, design) {
    model <- independent(model.matrix(design$blocked %||% design$model, samples))
    data <- edgeR::estimateDisp(prepared(list(counts = counts, design = model.matrix(design$model, samples))), model)
    found <- edgeR::glmQLFTest(edgeR::glmQLFit(data, model, robust = TRUE), contrast = peer_contrast(design, model))
    replace(rep(NA, nrow(counts)), as.integer(rownames(found$table)), found$table$PValue)
  },
  voom = function(counts, samples, design) {
    model <- model.matrix(design$model, samples)
    logs <- limma::voom(prepared(list(counts = counts, design = model)), model)
    block <- if (anyDuplicated(samples$donor)) samples$donor
    alike <- if (!is.null(block)) limma::duplicateCorrelation(logs, model, block = block)$consensus
    fit <- limma::lmFit(logs, model, block = block, correlation = alike)
    fit <- limma::eBayes(limma::contrasts.fit(fit, peer_contrast(design, model)))
    replace(rep(NA, nrow(counts)), as.integer(rownames(fit)), fit$F.p.value)
  }
)

timed <- function(method, change, work) {
  start <- Sys.time()
  found <- quietly(work())
  spent <- as.numeric(Sys.time() - start, units = "secs")
  if (!is.data.frame(found)) {
    return(data.frame(method, change, p = found, size = NA, estimate = NA, covered = NA, seconds = spent))
  }
  size <- planted_sizes(found, change)
  covered <- found$low <= size & found$high >= size
  data.frame(method, change, p = found$p.val, size, estimate = found$estimate, covered, seconds = spent)
}

# `power` is the share of the planted changes in the longest list, over all runs, of which at most 5% are false.
summarised <- function(found, ...) {
  of_method <- function(own) {
    is_true <- own$change != 0
    ranked <- is_true[order(own$p, na.last = NA)]
    longest <- max(0, which(cumsum(!ranked) <= 0.05 * seq_along(ranked)))
    data.frame(
      ...,
      method = own$method[1],
      false = mean(own$p[!is_true] < 0.05, na.rm = TRUE),
      power = sum(ranked[seq_len(longest)]) / sum(is_true),
      of.planted = if (all(is.na(own$size))) NA else coef(lm(estimate ~ 0 + size, own[is_true, ]))[[1]],
      coverage = mean(own$covered[is_true], na.rm = TRUE),
      ms = 1000 * median(own$seconds)
    )
  }
  by_row(split(found, factor(found$method, unique(found$method))), of_method)
}

# Each donor's cells are dealt to their visits, which differ by 10% in each gene. A tenth of the genes change twofold.
gene_rows <- function(name, source, slope_sd) {
  design <- designs[[name]]
  whole <- real_data(c("kang_ctrl8", "onek1k")[source])
  whole <- cells_of(whole, whole$meta$cell_type == c("CD4 T cells", "cd4nc")[source])
  one_run <- function(run) {
    samples <- design$samples(design$donors[source])
    study <- split_donors(whole, max(samples$donor), 0)
    visits <- split(seq_len(nrow(samples)), samples$donor)[match(study$meta$donor, sample(unique(study$meta$donor)))]
    visit <- vapply(visits, function(own) own[sample.int(length(own), 1)], 0L)
    change <- changes_in(study$x, length(plantable(study$x)) %/% 10, c(-1, 1))
    levels <- planted_levels(samples, change, slope_sd) + rnorm(length(change) * nrow(samples), 0, 0.1 / log(2))
    x <- study$x
    at <- cbind(x@i + 1, rep(visit, diff(x@p)))
    x@x <- as.double(rbinom(length(x@x), x@x, 2^(levels - apply(levels, 1, max))[at]))
    meta <- samples[visit, ]
    ours <- function() gene_effects(x, meta, design$formula, contrasts = design$contrasts %||% "reference")
    of_peer <- function(peer) {
      counts <- function() as.matrix(x %*% t(fac2sparse(visit)))
      timed(peer, change, function() design_peers[[peer]](counts(), samples[sort(unique(visit)), ], design))
    }
    rbind(timed("cellshift", change, ours), if (has_peers) by_row(names(design_peers), of_peer))
  }
  donors <- design$donors[source]
  summarised(by_row(seq_len(runs(20)), one_run), design = name, donors, slope_sd)
}

# Each donor gives real visits of their own, with 3,000 cells each. Three of 23 types change twofold.
abundance_rows <- function(name, slope_sd) {
  design <- designs[[name]]
  whole <- gong("medium")
  real <- Filter(function(own) length(own) >= 4, split(seq_len(ncol(whole)), read_gong("samples")$donor))
  by_lmer <- function(counts, samples, random) {
    ratios <- scale(log(counts + 0.5), scale = FALSE)
    model <- model.matrix(design$model, samples)
    of_type <- function(y) {
      if (!anyDuplicated(samples$donor)) {
        fit <- lm(y ~ 0 + model)
        weights <- peer_contrast(design, model)
        effect <- crossprod(weights, coef(fit))
        ratio <- crossprod(effect, solve(crossprod(weights, vcov(fit) %*% weights), effect)) / ncol(weights)
        return(pf(ratio, ncol(weights), fit$df.residual, lower.tail = FALSE))
      }
      formula <- reformulate(c(labels(terms(design$model)), deparse(random[[2]])), "y")
      coef(summary(lmerTest::lmer(formula, cbind(samples, y))))["planted", "Pr(>|t|)"]
    }
    apply(ratios, 1, of_type)
  }
  one_run <- function(run) {
    samples <- design$samples(design$donors[2])
    chosen <- lapply(sample(real, max(samples$donor)), sample)
    visit <- mapply(`[`, chosen[samples$donor], ave(samples$donor, samples$donor, FUN = seq_along))
    change <- replace(numeric(nrow(whole)), sample(nrow(whole), 3), sample(c(-1, 1), 3, TRUE))
    shares <- unname(whole[, visit]) * 2^planted_levels(samples, change, slope_sd)
    counts <- apply(shares, 2, function(own) rmultinom(1, 3000, own))
    rownames(samples) <- NULL
    ours <- function() abundance_effects(counts, samples, design$formula, contrasts = design$contrasts %||% "reference")
    rbind(
      timed("cellshift", change, ours),
      timed(if (is.null(design$blocked)) "lm" else "lmerTest", change, function() {
        by_lmer(counts, samples, ~ (1 | donor))
      }),
      if (!is.null(design$slopes)) timed("with slopes", change, function() by_lmer(counts, samples, design$slopes))
    )
  }
  summarised(by_row(seq_len(runs(100)), one_run), design = name, slope_sd)
}

# A design within donors is run again with responses that differ between them, by a standard deviation of 0.5 in log2.
for_each_design <- function(rows) {
  of_design <- function(name) by_row(c(0, if (!is.null(designs[[name]]$blocked)) 0.5), function(sd) rows(name, sd))
  by_row(grep(Sys.getenv("DESIGN"), names(designs), value = TRUE), of_design)
}

# The peers of abundances differ from design to design, so that table takes ranges.
abundances <- function() {
  found <- for_each_design(abundance_rows)
  print(found, digits = 2, row.names = FALSE)
  found <- found[found$method != "with slopes", ]
  of_method <- function(own, name) {
    with(
      own,
      headed(Method = name, "False positives" = spanned(false, digits = 1), "Mean power" = percent(mean(power)))
    )
  }
  is_ours <- found$method == "cellshift"
  for_validation(
    rbind(of_method(found[is_ours, ], "cellshift"), of_method(found[!is_ours, ], "lmerTest or `lm()`, on log ratios")),
    "Designs",
    "Abundances in longer designs",
    sprintf("The same designs in `gong_medium`, with %d runs each.", runs(100)),
    "lmerTest"
  )
}

genes <- function() {
  found <- for_each_design(function(name, sd) {
    by_row(which(!is.na(designs[[name]]$donors)), function(at) gene_rows(name, at, sd))
  })
  print(found, digits = 2, row.names = FALSE)
  table <- with(
    found,
    headed(
      Design = design,
      Donors = paste0(donors, ifelse(slope_sd > 0, "\\*", "")),
      "False positives" = percent(false, 1),
      Power = percent(power)
    )
  )
  for_validation(
    joined(table, 2),
    "Designs",
    "Genes in longer designs",
    sprintf(
      "Each entry is cellshift / edgeR with a coefficient for each donor / voom with `duplicateCorrelation()`, over
      %d runs. Eight donors are from `kang_ctrl8`, and more from `onek1k`. Those marked \\* differ in their
      responses.",
      runs(20)
    ),
    c("edgeR", "limma")
  )
}

run_cases(list(genes = genes, abundances = abundances))
