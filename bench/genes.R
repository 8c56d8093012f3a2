# Speed and calibration of the published gene model, gene_set_distances() and compare_cell_types(), and a
# signature carried from single cells to survival.

source("bench/common.R")

invisible(loadNamespace("lmerTest"))
log_cp10k <- reference("read_rna")$log_cp10k

# Per gene and type, counting only the genes that vary there. The peer fits 100 of them.
beside_lmertest <- function(name, fixed, random) {
  data <- real_data(name)
  x <- log_cp10k(data$x)
  call <- function(threads = NULL) {
    gene_effects(x, data$meta, fixed, random, "cell_type", threads = threads, method = "published")
  }
  fitted <- subset(quietly(call()), !is.na(estimate))
  some <- fitted[sample(nrow(fitted), 100), ]
  tables <- Map(
    function(gene, type) cbind(data$meta, y = x[gene, ])[data$meta$cell_type == type, ],
    some$gene,
    some$cluster
  )
  formula <- reformulate(c(fixed, sprintf("(1 | %s)", random)), "y")
  peer <- 1e6 *
    seconds(
      function() {
        for (table in tables) {
          try(summary(lmerTest::lmer(formula, table)), silent = TRUE)
        }
      },
      1
    ) /
    100
  one <- 1e6 * seconds(function() call(1), 3) / nrow(fitted)
  all <- 1e6 * seconds(call, 3) / nrow(fitted)
  data.frame(
    name,
    random = toString(random),
    fits = nrow(fitted),
    peer_us = peer,
    one,
    all,
    x_one = peer / one,
    x_all = peer / all
  )
}

thousand_sets <- function(name, data, random = "sample") {
  sets <- lapply(sample(15:200, 1000, replace = TRUE), sample, x = rownames(data$x))
  names(sets) <- seq_along(sets)
  whole <- seconds(function() scDist(data$x, data$meta, "condition", random, "cell_type", d = 0))
  by_set <- seconds(function() gene_set_distances(data$x, data$meta, "condition", random, "cell_type", sets), 3)
  data.frame(name, random, whole, by_set, ratio = by_set / whole)
}

null_genes <- function(name, per_arm, splits = 20) {
  data <- real_data(name)
  effects <- by_row(seq_len(runs(splits)), function(split) {
    donors <- sample(unique(data$meta$donor), 2 * per_arm)
    cells <- data$meta$donor %in% donors
    meta <- transform(data$meta[cells, ], condition = donor %in% donors[seq_len(per_arm)])
    found <- quietly(gene_effects(data$x[, cells], meta, "condition", "donor", "cell_type", method = "published"))
    transform(found, run = paste(cluster, runif(1)))
  })
  any_found <- function(p) percent(mean(tapply(p, effects$run, function(p) any(p < 0.05, na.rm = TRUE))))
  headed(
    Design = sprintf("%1$s, %2$d + %2$d", name, per_arm),
    "False positives" = percent(mean(effects$p.val < 0.05, na.rm = TRUE), 1),
    "Null types" = any_found(effects$p.adj),
    "Without the cap" = any_found(ave(effects$p.val, effects$run, FUN = function(p) p.adjust(p, "BH")))
  )
}

# Types with equal true distances, from the same donors, who differ alike in both.
equal_types <- function(per_arm, distance, paired = FALSE, gap = 0, genes = 100, pairs = 2000) {
  samples <- data.frame(
    sample = seq_len(2 * per_arm),
    donor = seq_len(per_arm * (2 - paired)),
    stim = rep(0:1, each = per_arm)
  )
  meta <- samples[c(rep(samples$sample, 5), rep(samples$sample, 25)), ]
  meta$type <- rep(c("a", "b"), c(5, 25) * nrow(samples))
  draw <- function(level, sd) matrix(rnorm(genes * max(level), sd = sd), genes)[, level]
  p <- replicate(runs(pairs), {
    effects <- apply(draw(1:2, 1), 2, function(own) own / sqrt(sum(own^2))) *
      rep(c(distance + gap, distance), each = genes)
    type <- 1 + (meta$type == "b")
    x <- draw(seq_len(nrow(meta)), 1) +
      draw(meta$donor, 0.4) +
      draw(2 * meta$sample + type, 0.3) +
      effects[, type] * rep(meta$stim, each = genes)
    compare_cell_types(scDist(x, meta, "stim", "donor", "type", d = 0), "a", "b")$p.val
  })
  data.frame(per_arm, paired, distance, gap, rejected = mean(p < 0.05))
}

run_cases(list(
  gene_speed = function() {
    found <- rbind(
      beside_lmertest("kang16", "condition", "sample"),
      beside_lmertest("kang16", "condition", c("donor", "sample")),
      beside_lmertest("onek1k", c("condition", "age"), "sample")
    )
    for_validation(
      with(found, headed(Data = name, "Random effects" = random, lmerTest = peer_us, cellshift = all)),
      "Speed",
      "A mixed model of each gene",
      "Microseconds for one gene in one type, under `method = \"published\"`.",
      "lmerTest"
    )
  },
  set_speed = function() {
    kang <- real_data("kang16")
    rbind(
      thousand_sets("kang16", kang),
      thousand_sets("kang16", kang, "donor"),
      thousand_sets("50,000 cells", grown(kang, 50000)),
      thousand_sets("200,000 cells", grown(kang, 200000), "donor")
    )
  },
  null_genes = function() {
    for_validation(
      rbind(null_genes("kang_ctrl8", 4), null_genes("onek1k", 4, 100), null_genes("onek1k", 20)),
      "Genes and pathways",
      "The published model of genes",
      sprintf("Each row has %d to %d splits.", runs(20), runs(100))
    )
  },
  compare = function() {
    designs <- rbind(
      expand.grid(per_arm = c(3, 5, 20), distance = c(0, 3, 10), paired = FALSE, gap = 0),
      expand.grid(per_arm = c(4, 8), distance = c(0, 3, 10), paired = TRUE, gap = 0),
      data.frame(per_arm = c(5, 20, 5), distance = c(3, 3, 0), paired = FALSE, gap = c(2, 2, 4))
    )
    found <- do.call(rbind, do.call(Map, c(equal_types, designs)))
    print(found, row.names = FALSE)
    rates <- lapply(split(found$rejected, found$gap > 0), spanned)
    for_validation(
      headed("False positives" = rates[["FALSE"]], "Power for a gap of 2 to 4" = rates[["TRUE"]]),
      "Distances",
      "Two types' distances",
      sprintf(
        "`compare_cell_types()` on simulated studies of 3 to 20 donors in each arm, with %d runs each.",
        runs(2000)
      )
    )
  },
  survival = function() {
    tumours <- real_data("melanoma_ici")
    effects <- gene_effects(tumours$x, tumours$meta, "condition", "sample", "cell_type", normalize = "none")
    folder <- shared_path("data", "bulk", "imvigor210")
    bulk <- read.csv(file.path(folder, "expression.csv.gz"), check.names = FALSE)
    patients <- read.csv(file.path(folder, "samples.csv"))
    by_row(split(effects, effects$cluster), function(signature) {
      out <- quietly(signature_survival(
        score_signature(bulk, signature),
        "OS_days",
        "OS_status",
        "BOR_binary",
        patients
      ))
      data.frame(
        type = signature$cluster[1],
        genes = sum(signature$gene[!is.na(signature$estimate)] %in% bulk$gene),
        t(out$hazard_ratio),
        log_rank_p = out$p.val,
        response_p = attr(out$response_plot, "test")$p.val
      )
    })
  }
))
