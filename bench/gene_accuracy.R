# gene_effects() and gene_set_effects() beside edgeR, limma-voom and camera, on real donors.
# The peers are Debian's: make bench BENCH=gene_accuracy CELLSHIFT_R=apt
# DESIGN, if it is set, is a regular expression that chooses among the designs.

source("bench/splits.R")

ours <- function(study) {
  quietly(gene_effects(study$x, study$meta, "treated", "donor", "cell_type"))
}

# By method, a table of the tested genes for each type.
all_methods <- function(study, paired, peers = names(gene_peers)) {
  found <- as.data.frame(ours(study))
  found$gene <- rep_len(seq_len(nrow(study$x)), nrow(found))
  found <- found[!is.na(found$p.val), ]
  types <- aggregate_types(study, paired)
  of_peer <- function(peer) lapply(types, run_peer, peer = peer)
  c(list(cellshift = split(found, found$cluster)), if (has_peers) sapply(peers, of_peer, simplify = FALSE))
}

# `matched` counts the true genes in the longest list of which at most 5% are false.
judge <- function(table, change) {
  is_true <- change[table$gene] != 0
  is_called <- p.adjust(table$p.val, "BH") < 0.05
  ranked <- is_true[order(table$p.val)]
  longest <- max(0, which(cumsum(!ranked) <= 0.05 * seq_along(ranked)))
  truth <- change[table$gene][is_true]
  c(
    false_rate = sum(is_called & !is_true) / max(sum(is_called), 1),
    false = sum(is_called & !is_true),
    power = sum(is_called & is_true) / sum(change != 0),
    matched = sum(ranked[seq_len(longest)]) / sum(change != 0),
    coverage = if (is.null(table$low)) NA else mean(table$low[is_true] <= truth & table$high[is_true] >= truth)
  )
}

judge_all <- function(methods, change) {
  of_method <- function(tables, method) {
    data.frame(method, t(vapply(tables, judge, numeric(5), change)), row.names = NULL)
  }
  do.call(rbind, Map(of_method, Filter(length, methods), names(Filter(length, methods))))
}

gene_designs <- list(
  "kang_ctrl8, 3 + 3" = function() split_donors(larger_types("kang_ctrl8"), 3, 3, 300),
  "kang_ctrl8, 4 + 4" = function() split_donors(larger_types("kang_ctrl8"), 4, 4, 300),
  "kang_ctrl8, 4 pairs" = function() split_pairs(larger_types("kang_ctrl8"), 4, 300),
  "kang_ctrl8, 8 pairs" = function() split_halves(larger_types("kang_ctrl8"), 8),
  "onek1k, 3 + 3" = function() split_donors(real_data("onek1k"), 3, 3),
  "onek1k, 4 + 4" = function() split_donors(real_data("onek1k"), 4, 4),
  "onek1k, 3 + 12" = function() split_donors(real_data("onek1k"), 3, 12),
  "onek1k, 20 + 20" = function() split_donors(real_data("onek1k"), 20, 20),
  "onek1k, 4 pairs" = function() split_pairs(real_data("onek1k"), 4),
  "onek1k, 8 pairs" = function() split_pairs(real_data("onek1k"), 8)
)

larger_types <- function(name) {
  study <- by_symbol(name)
  cells_of(study, study$meta$cell_type %in% names(which(table(study$meta$cell_type) > 700)))
}

# A tenth of the genes are halved or doubled. The peers take far longer, and run on the first fifth of the splits.
accuracy <- function(design, nuisance = "none") {
  paired <- grepl("pairs", design)
  one_run <- function(run) {
    study <- gene_designs[[design]]()
    change <- changes_in(study$x, length(plantable(study$x)) %/% 10, c(-1, 1))
    changed <- with_counts(study, planted(study$x, study$meta$treated, change))
    peers <- if (run <= runs(20)) names(gene_peers)
    rbind(
      cbind(judge_all(all_methods(nuisances[[nuisance]](changed), paired, peers), change), is_null = FALSE, run),
      cbind(judge_all(all_methods(nuisances[[nuisance]](study), paired, peers), 0 * change), is_null = TRUE, run)
    )
  }
  found <- by_row(seq_len(runs(100)), one_run)
  # A type in which a method tested nothing counts as one in which it found nothing.
  shared <- found[!found$is_null & found$run <= runs(20), ]
  types <- max(table(shared$method))
  of_method <- function(own) {
    first <- shared[shared$method == own$method[1], ]
    data.frame(
      design,
      nuisance,
      method = own$method[1],
      null_types = mean(own$false[own$is_null] > 0),
      false_rate = mean(own$false_rate[!own$is_null]),
      power = sum(first$power) / types,
      matched = sum(first$matched) / types,
      coverage = mean(own$coverage[!own$is_null], na.rm = TRUE)
    )
  }
  by_row(split(found, found$method), of_method)
}

chosen_designs <- function(names) grep(Sys.getenv("DESIGN"), names, value = TRUE)

beside_peers <- function() {
  found <- by_row(chosen_designs(names(gene_designs)), accuracy)
  table <- with(
    found,
    headed(
      Design = design,
      "Null types" = percent(null_types),
      "False discovery rate" = percent(false_rate),
      Power = percent(matched)
    )
  )
  for_validation(
    joined(table),
    "Genes and pathways",
    "Genes",
    sprintf(
      "A tenth of the genes are halved or doubled. Each entry is cellshift / edgeR's quasi-likelihood test / voom.
      The peers and the powers have %d splits, and our other rates %d. At 20 + 20 the peers' filter drops many
      planted genes. Our intervals cover %s of the changes.",
      runs(20),
      runs(100),
      spanned(found$coverage)
    ),
    c("edgeR", "limma")
  )
}

with_nuisances <- function() {
  designs <- chosen_designs(c("kang_ctrl8, 4 + 4", "onek1k, 3 + 12", "onek1k, 20 + 20"))
  of_nuisance <- function(nuisance) {
    found <- by_row(designs, function(design) accuracy(design, nuisance))
    is_ours <- found$method == "cellshift"
    headed(
      Nuisance = nuisance,
      "Null types" = spanned(found$null_types[is_ours]),
      "False discovery rate" = spanned(found$false_rate[is_ours]),
      "The peers' rate" = spanned(found$false_rate[!is_ours])
    )
  }
  for_validation(
    by_row(names(nuisances)[-1], of_nuisance),
    "Genes and pathways",
    "Genes with a nuisance in one arm",
    sprintf(
      "Ranges over 4 + 4, 3 + 12 and 20 + 20 donors, with %d splits each, and %d for the peers.",
      runs(100),
      runs(20)
    ),
    c("edgeR", "limma")
  )
}

# Changes that all go one way, and so move every other gene's share.
one_sided <- function(genes, size) {
  one_run <- function() {
    study <- split_donors(
      cells_of(real_data("kang_ctrl8"), real_data("kang_ctrl8")$meta$cell_type == "CD4 T cells"),
      4,
      4
    )
    change <- changes_in(study$x, genes, size)
    judge_all(all_methods(with_counts(study, planted(study$x, study$meta$treated, change)), FALSE), change)
  }
  cbind(
    genes,
    size,
    aggregate(. ~ method, do.call(rbind, replicate(runs(30), one_run(), simplify = FALSE)), mean, na.action = na.pass)
  )
}

# Well-expressed genes have 100 counts in the type.
agreement <- function() {
  study <- kang()
  methods <- all_methods(study, TRUE)
  types <- aggregate_types(study, TRUE)
  of_type <- function(type) {
    both <- merge(methods$cellshift[[type]], methods$edgeR[[type]], by = "gene")
    both <- both[rowSums(types[[type]]$counts)[both$gene] >= 100, ]
    found <- lapply(methods, function(tables) sum(p.adjust(tables[[type]]$p.val, "BH") < 0.05))
    data.frame(
      type,
      genes = nrow(both),
      correlation = cor(both$estimate.x, both$estimate.y),
      slope = coef(lm(estimate.x ~ estimate.y, both))[[2]],
      found
    )
  }
  by_row(c("CD14 Mono", "CD16 Mono", "CD4 Naive T", "CD4 Memory T", "B", "NK"), of_type)
}

pathways <- function() {
  study <- kang()
  effects <- ours(study)
  found <- quietly(gene_set_effects(effects, hallmark()))
  random <- lapply(sample(15:200, 1000, TRUE), sample, x = unique(effects$gene[!is.na(effects$p.val)]))
  chance <- quietly(gene_set_effects(effects, stats::setNames(random, seq_along(random))))
  types <- aggregate_types(study, TRUE)
  leading <- function(names) toString(gsub("HALLMARK_|_RESPONSE", "", head(names, 2)))
  of_type <- function(type) {
    own <- found[found$cluster == type, ]
    data.frame(
      type,
      leading = leading(own$gene.set[order(own$p.val)]),
      significant = sum(own$p.adj < 0.05, na.rm = TRUE),
      camera = if (has_peers) leading(rownames(camera(types[[type]], hallmark(), rownames(study$x)))) else NA,
      random = mean(chance$p.val[chance$cluster == type] < 0.05, na.rm = TRUE)
    )
  }
  by_row(c("CD14 Mono", "CD16 Mono", "B", "CD4 Naive T", "CD4 Memory T", "CD8 T", "NK"), of_type)
}

# For power, the genes of one set rise by 0.3 in log2.
null_pathways <- function(name, whole, donors) {
  sets <- hallmark()
  one_run <- function() {
    study <- split_donors(whole, donors, donors, 300)
    moved <- sample(names(sets), 1)
    change <- 0.3 * (rownames(study$x) %in% sets[[moved]])
    changed <- with_counts(study, planted(study$x, study$meta$treated, change))
    p <- lapply(list(study, changed), function(study) quietly(gene_set_effects(ours(study), sets)))
    theirs <- function(study) {
      by_row(aggregate_types(study), function(type) {
        found <- tryCatch(quietly(camera(type, sets, rownames(study$x))), error = function(cause) NULL)
        if (!is.null(found)) data.frame(gene.set = rownames(found), p.val = found$PValue)
      })
    }
    rates <- function(p) {
      c(mean(p[[1]]$p.val < 0.05, na.rm = TRUE), mean(p[[2]]$p.val[p[[2]]$gene.set == moved] < 0.05, na.rm = TRUE))
    }
    c(rates(p), if (has_peers) rates(lapply(list(study, changed), theirs)) else c(NA, NA))
  }
  rates <- rowMeans(replicate(runs(40), one_run()), na.rm = TRUE)
  headed(
    Design = sprintf("%1$s, %2$d + %2$d", name, donors),
    "False positives" = all_slashed(percent(rates[c(1, 3)], 1)),
    Power = all_slashed(percent(rates[c(2, 4)]))
  )
}

# A cohort of many samples and types, each a Poisson draw around kang16's monocytes with noise between samples.
cohort <- function(samples, types, cells) {
  level <- rowMeans(cells_of(kang(), kang()$meta$cell_type == "CD14 Mono")$x)
  of_sample <- function(sample) {
    means <- level * rlnorm(length(level), 0, 0.2)
    gene <- sample.int(length(level), round(sum(level)) * types * cells, TRUE, means)
    sparseMatrix(gene, rep_len(seq_len(types * cells), length(gene)), x = 1, dims = c(length(level), types * cells))
  }
  meta <- expand.grid(cell = seq_len(cells), cell_type = paste0("type", seq_len(types)), sample = seq_len(samples))
  x <- Reduce(
    cbind,
    lapply(split(seq_len(samples), seq_len(samples) %/% 25), function(some) Reduce(cbind, lapply(some, of_sample)))
  )
  list(x = `rownames<-`(x, names(level)), meta = transform(meta, donor = sample, treated = sample %% 2 == 0))
}

# From cells to tables. With `share`, the peers fit that share of the types, and their time is scaled up.
speed <- function(name, study, paired, share = 1, times = 5) {
  rownames(study$x) <- make.unique(rownames(study$x))
  effects <- ours(study)
  sets <- hallmark()
  summing <- seconds(function() aggregate_types(study, paired), 1)
  types <- aggregate_types(study, paired)
  types <- head(types, ceiling(share * length(types)))
  peer <- function(name) summing + seconds(function() lapply(types, run_peer, peer = name), 1) / share
  fitted <- Filter(
    length,
    lapply(types, function(type) {
      tryCatch(quietly(limma::voom(prepared(type), type$design)), error = function(cause) NULL)
    })
  )
  with_camera <- function(fit) {
    limma::camera(fit, limma::ids2indices(sets, rownames(study$x)[as.integer(rownames(fit))]), fit$design)
  }
  found <- data.frame(
    name,
    genes = seconds(function() ours(study), times),
    edgeR = peer("edgeR"),
    voom = peer("voom"),
    sets = seconds(function() gene_set_effects(effects, sets), times),
    camera = seconds(function() lapply(fitted, function(fit) try(with_camera(fit), silent = TRUE)), 1) / share
  )
  transform(found, genes_x = pmin(edgeR, voom) / genes, sets_x = camera / sets)
}

run_cases(list(
  designs = beside_peers,
  nuisances = with_nuisances,
  one_sided = function() rbind(one_sided(20, 2), one_sided(50, -1)),
  agreement = agreement,
  pathways = pathways,
  null_pathways = function() {
    controls <- cells_of(kang(), !kang()$meta$treated & kang()$meta$cell_type %in% c("CD14 Mono", "CD4 Naive T"))
    table <- rbind(
      null_pathways("kang16 controls", controls, 4),
      null_pathways("kang_ctrl8", larger_types("kang_ctrl8"), 4),
      null_pathways("onek1k", by_symbol("onek1k"), 20)
    )
    caption <- "Each entry is cellshift / camera, on the Hallmark sets in %d splits. For power, one set rises by 0.3
      in log2."
    for_validation(table, "Genes and pathways", "Gene sets", sprintf(caption, runs(40)), "limma")
  },
  speed = function() speed("kang16", kang(), TRUE),
  large_speed = function() speed("500 samples of 30 types", cohort(500, 30, 10), FALSE, 1 / 15, 1)
))
