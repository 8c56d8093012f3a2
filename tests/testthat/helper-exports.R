# A small call of every export that computes something, each returning something that can be compared.
export_calls <- function(folder) {
  set.seed(1)
  meta <- two_arms(cells = 12, types = c("B", "T", "NK"))
  cells <- as_cell_set(as_sparse(counts_for(meta, 40)), meta)
  cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 60)
  h5ad <- write_h5ad(cells, file.path(folder, "cells.h5ad"))
  fcs <- write_fcs(cohort, file.path(folder, "fcs"), by = "sample", columns = NULL)
  tenx <- tenx_folder(as.matrix(cells), file.path(folder, "tenx"))
  by_type <- function(analysis, x = cells, ...) {
    analysis(x, fixed.effects = "condition", random.effects = "sample", clusters = "type", ...)
  }
  distances <- by_type(scDist, d = 3)
  effects <- by_type(gene_effects)
  scores <- unique(meta[c("sample", "condition")])
  scores$score <- sin(seq_len(nrow(scores)))
  classifier <- fit_classifier(cohort, "cell_type", epochs = 2)
  autoencoder <- fit_abnormality(cohort, samples = "sample", epochs = 2)
  raw <- cbind(simulate_cytometry(2, 0, 2000, raw = TRUE), batch = rep(c("a", "b"), each = 2000), control = "x")
  through_file <- function(write, read, x) {
    path <- tempfile(tmpdir = folder)
    on.exit(unlink(path))
    read(write(x, path))
  }
  list(
    scDist = function() by_type(scDist, d = 3),
    published = function() by_type(scDist, d = 3, method = "published"),
    gene_effects = function() by_type(gene_effects),
    mixed_genes = function() by_type(gene_effects, method = "published"),
    pseudobulk = function() as.matrix(pseudobulk(cells, samples = "sample", clusters = "type")),
    check_samples = function() by_type(check_samples),
    abundance_effects = function() by_type(abundance_effects),
    score_effects = function() score_effects(scores, "condition", "sample"),
    gene_set_effects = function() gene_set_effects(effects, list(some = paste0("g", 1:20))),
    compare_conditions = function() tidy(by_type(compare_conditions, gene_sets = list(some = paste0("g", 1:20)))),
    local_effects = function() by_type(local_effects, draws = 99),
    cross_check = function() cross_check(effects, shuffles = 2, edger = FALSE)$shuffles,
    shared_effects = function() by_type(shared_effects),
    fit_outcome = function() by_type(fit_outcome, shuffles = 19),
    plan_study = function() by_type(plan_study, n = 5),
    gene_set_distances = function() by_type(gene_set_distances, gene_sets = list(some = paste0("g", 1:20))),
    condition_v_celltype_distance = function() by_type(condition_v_celltype_distance)$D,
    scDist_tree = function() by_type(scDist_tree)$data,
    compare_cell_types = function() compare_cell_types(distances, "B", "T"),
    assign_cell_types = function() assign_cell_types(cells, condition = "condition", k = 2, d = 3),
    featureImportance = function() featureImportance(cells, scd = distances, cluster = "B", component = 1)$FI,
    pearson_residuals = function() pearson_residuals(cells),
    fit_classifier = function() fit_classifier(cohort, "cell_type", epochs = 2),
    fit_abnormality = function() fit_abnormality(cohort, epochs = 2),
    predict = function() list(predict(classifier, cohort, "prob"), predict(autoencoder, cohort, "residual")),
    abnormality_scores = function() abnormality_scores(autoencoder, cohort, "sample"),
    novelty = function() list(predict(classifier, cohort, "novelty"), predict(autoencoder, cohort, "novelty")),
    clean_cells = function() suppressMessages(clean_cells(raw, "Viability", drop = FALSE))$event.label,
    gate_cells = function() gate_cells(read_fcs(fcs), list(Immune = ~ CD45 > 20, "Immune/T" = ~ CD3 > 20))$population,
    align_batches = function() as.matrix(align_batches(raw, "batch", "control")),
    marker_states = function() suppressMessages(marker_states(cohort, "cell_type")),
    subset = function() as.matrix(subset(read_fcs(fcs), .data$CD45 > 2)),
    summary = function() summary(read_fcs(fcs)),
    plot_histograms = function() plot_histograms(cohort)$data,
    plot_density = function() plot_density(cohort, c("CD3", "CD45"))$data,
    individuality = function() individuality(cohort, "sample", k = 10),
    cluster_cells = function() cluster_cells(cohort, k = 10, search = "approximate", keep_graph = TRUE),
    cluster_robustness = function() as.data.frame(cluster_robustness(cohort, k = c(5, 10), seeds = 2)),
    compare_clusters = function() compare_clusters(cohort$sample, cohort$cell_type),
    save_model = function() through_file(save_model, load_model, classifier),
    read_fcs = function() predict(classifier, read_fcs(fcs)),
    read_h5ad = function() withr::with_options(list(cellshift.memory = 1e-5), by_type(scDist, h5ad, d = 0)),
    read_10x = function() form_sparse_matrix(read_10x(tenx)),
    write_fcs = function() through_file(write_fcs, function(path) as.matrix(read_fcs(path)), cohort),
    write_h5ad = function() through_file(write_h5ad, function(path) as.data.frame(read_h5ad(path)), cells)
  )
}

seeded <- function(call) {
  set.seed(1)
  suppressMessages(suppressWarnings(call()))
}
