test_that("simData() has the stated shape and distances", {
  set.seed(1)
  sim <- simData(nct = 3, J = 400, N1 = 2, N2 = 3, G = 20, nn = 5, tau = 0)
  expect_named(sim, c("Y", "meta.data", "D.true"))
  expect_identical(colnames(sim$Y), rownames(sim$meta.data))
  expect_identical(sim$meta.data$response, as.numeric(sim$meta.data$patient <= 2))
  for (type in c("a", "b", "c")) {
    mean_of <- function(response) rowMeans(sim$Y[, sim$meta.data$clusters == type & sim$meta.data$response == response])
    expect_lt(abs(sqrt(sum((mean_of(1) - mean_of(0))^2)) - sim$D.true[[type]]), 0.3)
  }
  expect_false(is.unsorted(names(simData(nct = 60, J = 1, N1 = 1, N2 = 1, G = 1)$D.true), strictly = TRUE))
})

example <- function() {
  set.seed(2)
  meta <- two_arms(types = c("B", "T", "rare"))
  x <- with_shift(noise_for(meta), meta$condition == "stim" & meta$type == "T", 6)
  cells <- meta$type != "rare" | meta$sample == "s1"
  scDist(x[, cells], meta[cells, ], "condition", "donor", "type")
}

test_that("the printout and summary say what was done", {
  out <- example()
  expect_snapshot({
    out
    summary(out)
  })
  expect_identical(as.data.frame(out), out$results)
})

test_that("DistPlot() orders the types and keeps those with no estimate", {
  out <- example()
  plot <- DistPlot(out)
  expect_identical(levels(plot$data$cluster), c("rare", "B", "T"))
  withr::local_pdf(NULL)
  expect_no_warning(print(plot))
  expect_equal(ggplot2::layer_data(plot, 3)$x, out$results$Dist.)
  expect_error(DistPlot(out$results), "scDist")
})

test_that("DistPlot() draws with no estimate at all, and both plots keep the contrasts' order", {
  set.seed(5)
  meta <- two_arms(per_arm = 9)
  meta$arm <- factor(match(meta$sample, unique(meta$sample)) %% 6, 0:5, c("none", "z", "y", "x", "w", "v"))
  x <- noise_for(meta)
  withr::local_pdf(NULL)
  expect_no_warning(print(DistPlot(scDist(x, meta, "arm", "sample", min.count.per.cell = 1000))))
  out <- scDist(x, meta, "arm", "sample", d = 0)
  for (plot in list(DistPlot(out), FDRDistPlot(out))) {
    panels <- ggplot2::ggplot_build(plot)$layout$layout
    expect_identical(as.character(panels$contrast), out$results$contrast)
    expect_equal(panels$ROW, c(1, 1, 1, 2, 2))
  }
})

test_that("every cytometry plot draws, from the right numbers", {
  set.seed(3)
  cohort <- simulate_cytometry(healthy = 3, tumours = 4, cells = 100)
  classifier <- fit_classifier(cohort, "cell_type", epochs = 50)
  healthy <- fit_abnormality(cohort, cohort$group == "healthy", samples = "sample", epochs = 50)
  alike <- individuality(cohort, "sample")
  scores <- abnormality_scores(healthy, cohort, "sample")
  plots <- list(
    plot(classifier),
    plot_loss(healthy),
    plot_roc(classifier),
    suppressMessages(plot_markers(classifier, cohort)),
    plot(alike),
    confusion = plot_confusion(classifier),
    heatmaps = plot_reconstruction(healthy, cohort, "group", cells = 30),
    groups = plot_scores(alike, "group", cohort)
  )
  if (requireNamespace("uwot", quietly = TRUE)) {
    plots$map <- suppressMessages(plot_umap(classifier, cohort, replace(cohort$cell_type, 101:700, NA), cells = 150))
    expect_equal(c(table(plots$map$data$panel)), c(Labelled = 100, Predicted = 150))
  }
  withr::local_pdf(NULL)
  for (plot in plots) {
    expect_no_warning(print(plot))
  }

  expect_identical(plots$confusion$data$cells, c(classifier$metrics$confusion))
  parts <- split(plots$heatmaps$data, plots$heatmaps$data$part)
  expect_identical(parts$Input$cell, parts$Residual$cell)
  groups <- cohort$group[match(scores$sample, cohort$sample)]
  pairs <- score_effects(data.frame(scores["sample"], groups, alike = alike$scores), "groups", contrasts = "pairs")
  expect_equal(attr(plots$groups, "test")$p.val, min(pairs$p.adj))
  # Shuffles can only raise Welch's p-value.
  expect_gte(min(pairs$p.adj), min(pairwise.t.test(alike$scores, groups, "BH", pool.sd = FALSE)$p.value, na.rm = TRUE))
  sick <- rev(setNames(groups != "healthy", scores$sample))
  test <- attr(plot_scores(scores, sick, score = "abnormality"), "test")
  expect_equal(test$p.val, t.test(scores$abnormality ~ rev(sick))$p.value)
  expect_error(plot_scores(scores, "cell_type", cohort), "more than one group")
  for (result in list(classifier, healthy, alike)) {
    expect_output(print(result), "asinh with cofactor 5")
  }
})

test_that("simData() takes given distances, sparse effects, cohorts, unequal cells and counts", {
  set.seed(4)
  sim <- simData(J = 30, N1 = 4, N2 = 4, G = 200, nn = 7, D = c(2, 5), sparse = TRUE, unequal_cells = TRUE, cohorts = 2)
  expect_equal(sqrt(colSums(attr(sim, "beta")^2)), c(a = 2, b = 5))
  expect_identical(colSums(attr(sim, "beta") != 0), c(a = 7, b = 7))
  expect_gt(sd(table(sim$meta.data$patient, sim$meta.data$clusters)), 10)
  expect_true(all(table(sim$meta.data$cohort, sim$meta.data$response) > 0))

  variances <- apply(simData(1, 1000, 1, 1, G = 500, D = 0, tau = 0, variance_shape = 2)$Y, 1, var)
  expect_equal(c(mean(variances), var(variances)), c(1, 0.5), tolerance = 0.2)
  counts <- simData(1, 5000, 1, 1, G = 50, D = 0, tau = 0, counts = TRUE)$Y
  expect_identical(counts, round(counts))
  expect_equal(
    median((apply(counts, 1, var) - rowMeans(counts)) / rowMeans(counts)^2),
    1.5 * exp(0.09) - 1,
    tolerance = 0.1
  )
})

test_that("the plots of genes and significance draw, and name what they should", {
  out <- example()
  effects <- out$vals$T$beta.hat[, 1]
  strip <- distGenes(out, "T", num_genes = 2)
  expect_identical(ggplot2::layer_data(strip, 3)$label, names(c(sort(-effects)[1:2], sort(effects)[1:2])))
  ends <- ggplot2::layer_data(strip, 4)
  expect_identical(ends$label[order(ends$y)], c("Higher in ctrl", "Higher in stim"))
  expect_equal(plotBetas(out, "T")$data$beta, out$vals$T$beta)
  expect_equal(FDRDistPlot(out)$data$evidence, -log10(out$results[c("T", "B"), "p.adj"]))
  withr::local_pdf(NULL)
  for (plot in list(
    strip,
    distGenes(out, "B", 0, FALSE),
    plotBetas(out, "T"),
    FDRDistPlot(out),
    plot_sample_map(out, "B")
  )) {
    expect_no_warning(print(plot))
  }
  expect_error(distGenes(out, "rare"), "too few cells")
})

test_that("a gene drawn alone shows its adjusted p-value, and a volcano names each panel's clearest genes", {
  set.seed(6)
  meta <- two_arms(types = c("B", "T"))
  x <- noise_for(meta)
  x[1:5, meta$condition == "stim"] <- x[1:5, meta$condition == "stim"] + 3
  effects <- gene_effects(x, meta, "condition", "sample", "type")
  own <- as.data.frame(effects)[effects$cluster == "B", ]
  title <- plot_genes(effects, "B", own$gene[9])$facet$params$labeller(list(panel = own$gene[9]))
  expect_match(unlist(title), sprintf("FDR = %.2g", p.adjust(own$p.val, "BH")[9]), fixed = TRUE)

  named <- ggplot2::layer_data(plot_volcano(effects, c("B", "T"), n = 2), 3)
  expect_setequal(named$label[named$PANEL == 1], own$gene[order(own$p.val)[1:2]])
  expect_error(plot_gene_sets(gene_set_effects(effects, list(few = own$gene[1:3]))), "3 tested genes")
})

test_that("a volcano names the chosen genes, and colours up and down apart", {
  study <- planted_study()
  plot <- plot_volcano(study, "up", genes = c("g1", "g70"))
  expect_setequal(ggplot2::layer_data(plot, 3)$label, c("g1", "g70"))
  colours <- ggplot2::layer_data(plot, 2)$colour[match(c("g1", "g2", "g11", "g70"), plot$data$gene)]
  expect_identical(match(colours, unique(colours)), c(1L, 1L, 2L, 3L))
  expect_length(ggplot2::layer_data(plot_volcano(study, "up", n = 2, genes = "g70"), 3)$label, 3)
  expect_error(plot_volcano(study, genes = "G1"), "Did you mean")
  expect_message(plot_volcano(study$genes[study$genes$gene != "g5", ], genes = "g5"), "not tested")
})

test_that("a heatmap crosses out the entries that were not tested", {
  sets <- planted_study()$gene_sets
  sets <- sets[!(sets$cluster == "few" & sets$gene.set == "flat"), ]
  sets[sets$cluster == "same1" & sets$gene.set == "flat", c("statistic", "p.val", "p.adj")] <- NA
  plot <- plot_gene_sets(sets)
  expect_setequal(as.character(plot$data$cluster[is.na(plot$data$statistic)]), c("few", "same1"))
  expect_identical(sum(ggplot2::layer_data(plot, 2)$shape == 4), 2L)
})

test_that("tables of abundances and of marker states draw their values, or say that they have none", {
  set.seed(7)
  cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
  for (table in list(cell_abundance(cohort, "cell_type"), cell_abundance(gate_cells(cohort, list(I = ~ CD45 > 20))))) {
    expect_equal(ggplot2::ggplot_build(plot(table))$plot$data$percent, 100 * table$proportion)
  }
  states <- suppressMessages(marker_states(cohort, "cell_type", markers = c("CD3", "HER2")))
  plot <- plot(states, "percent.positive")
  expect_identical(plot$data$percent.positive, states$percent.positive[states$marker == "CD3"])
  expect_match(plot$labels$caption, "HER2")
  expect_error(plot(states[states$marker == "HER2", ], "percent.positive"), "thresholds")
})

test_that("plot_scores() of aligned cells leaves out the controls, and adjusts for the batch", {
  set.seed(8)
  cohort <- simulate_cytometry(healthy = 14, tumours = 0, cells = 200)
  at <- match(cohort$sample, unique(cohort$sample))
  cohort[c("group", "run", "tube")] <- list(
    ifelse(at > 7, "b", "a"),
    c("x", "y")[1 + at %% 2],
    ifelse(at < 3, "ref", NA)
  )
  cells <- suppressMessages(suppressWarnings(align_batches(cohort, "run", "tube")))
  test <- function(scores, ...) attr(suppressMessages(plot_scores(scores, "group", cells, ...)), "test")
  samples <- unique(cohort[c("sample", "group", "run")])
  samples$score <- rnorm(14) + 5 * (samples$run == "x")
  found <- test(samples[c("sample", "score")])
  expect_identical(found$n.samples, 12L)
  expect_equal(found$p.val, suppressMessages(score_effects(samples[c("sample", "score")], "group", data = cells))$p.val)
  expect_lt(found$se, t.test(score ~ group, samples[-(1:2), ])$stderr / 2)
  expected <- suppressMessages(abundance_effects(cells, "group", "sample", "cell_type"))
  expect_equal(test(cell_abundance(cells, "cell_type"))$p.val, expected$p.val)
  states <- suppressMessages(marker_states(cells, "cell_type", markers = c("CD3", "K8")))
  expect_identical(nrow(test(states)), 8L)
})
