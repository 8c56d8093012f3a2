# Times every export, through every kind of input, on shapes that nothing was tuned on.
#
#   make bench                                    everything
#   make bench BENCH="everything sizes"           only the usual size and ten times that, for the validation page
#   make bench BENCH="everything scDist crossed"  the rows that match every word
#
# Each job runs on every shape of its family in the first kind of input, and at the two sizes in every
# kind. A job that takes over a second is also interrupted. A shape, a kind or a job is one line.

source("bench/common.R")

## Cohorts ---------------------------------------------------------------------------------------

# Sparse counts. With `batches`, each sample's cells are dealt over that many. With `paired`, each
# donor has a sample in both conditions.
rna <- function(cells = 10000, genes = 2000, samples = 12, types = 8, batches = 0, paired = FALSE) {
  sample <- rep_len(seq_len(samples), cells)
  meta <- data.frame(sample, condition = c("a", "b")[1 + sample %% 2], row.names = paste0("cell", seq_len(cells)))
  meta$type <- paste0("type", (seq_len(cells) - 1) %/% samples %% types + 1)
  meta$donor <- (sample + 1) %/% 2
  meta$batch <- sample(max(batches, 1), cells, replace = TRUE)
  # Each count falls on a gene by its abundance, or on one that its cell's type, sample or batch favours.
  cell <- rep(seq_len(cells), rpois(cells, 200))
  owners <- cbind(0, as.integer(factor(meta$type)), types + sample, types + samples + meta$batch)
  owner <- owners[cbind(cell, sample(4, length(cell), TRUE, c(0.7, 0.2, 0.05, 0.05)))]
  gene <- (floor(genes * runif(length(cell))^3) + 7 * owner) %% genes + 1
  names <- list(paste0("gene", seq_len(genes)), rownames(meta))
  x <- sparseMatrix(gene, cell, x = 1, dims = c(genes, cells), dimnames = names)
  random <- c("sample", if (paired) "donor", if (batches > 0) "batch")
  list(x = x, meta = meta, random = random, samples = samples, types = types)
}

cytometry <- function(samples = 18, cells = 2000) {
  cohort <- simulate_cytometry(ceiling(samples / 3), samples - ceiling(samples / 3), cells)
  is_marker <- vapply(cohort, is.double, TRUE)
  list(x = t(as.matrix(cohort[is_marker])), meta = cohort[!is_marker], samples = samples)
}

bulk <- function(patients = 100, genes = 5000) {
  names <- list(paste0("gene", seq_len(genes)), paste0("patient", seq_len(patients)))
  list(x = matrix(rpois(genes * patients, 50) + 0, genes, dimnames = names))
}

shapes <- list(
  rna = alist(
    "small" = rna(1000, 500, 6, 3),
    "usual" = rna(),
    "ten times" = rna(cells = 100000),
    "3 samples" = rna(samples = 3),
    "500 samples" = rna(samples = 500, types = 2),
    "500 pairs" = rna(samples = 1000, types = 2, paired = TRUE),
    "1 type" = rna(types = 1),
    "200 types" = rna(cells = 24000, genes = 500, types = 200),
    "30 genes" = rna(genes = 30),
    "30,000 genes" = rna(genes = 30000),
    "crossed 400 x 300" = rna(genes = 1000, samples = 400, batches = 300, types = 1),
    "crossed 30 x 20" = rna(genes = 1000, samples = 30, batches = 20, types = 2)
  ),
  cytometry = alist(
    "small" = cytometry(6, 300),
    "usual" = cytometry(),
    "ten times" = cytometry(cells = 20000),
    "3 samples" = cytometry(3),
    "500 samples" = cytometry(500, 200)
  ),
  bulk = alist(
    "small" = bulk(20, 500),
    "usual" = bulk(),
    "ten times" = bulk(patients = 1000),
    "3 samples" = bulk(patients = 3),
    "30 genes" = bulk(genes = 30),
    "30,000 genes" = bulk(genes = 30000)
  )
)

## Kinds of input --------------------------------------------------------------------------------

as_integers <- function(x) `storage.mode<-`(as.matrix(x), "integer")
as_sce <- function(x, meta) SingleCellExperiment::SingleCellExperiment(list(counts = x), colData = meta)
as_10x <- function(x) {
  dir.create(folder <- tempfile())
  writeMM(x, file.path(folder, "matrix.mtx"))
  writeLines(rownames(x), file.path(folder, "genes.tsv"))
  writeLines(colnames(x), file.path(folder, "barcodes.tsv"))
  folder
}

# Each is made from the cohort's `x`, features × cells, and `meta`. One whose package is missing is skipped.
kinds <- list(
  rna = alist(
    sparse = x,
    dense = as.matrix(x),
    integer = as_integers(x),
    cell_set = as_cell_set(x, meta),
    Seurat = SeuratObject::CreateSeuratObject(x, meta.data = meta),
    h5ad = write_h5ad(as_cell_set(x, meta), tempfile()),
    "10x" = read_10x(as_10x(x)),
    SCE = as_sce(x, meta),
    DelayedArray = DelayedArray::DelayedArray(x)
  ),
  cytometry = alist(
    data.frame = data.frame(t(x), check.names = FALSE),
    dense = t(x),
    integer = as_integers(t(x)),
    cell_set = as_cell_set(x, meta),
    Seurat = SeuratObject::CreateSeuratObject(as(x, "CsparseMatrix"), meta.data = meta),
    FCS = write_fcs(t(x), tempfile()),
    SCE = as_sce(x, meta)
  ),
  bulk = alist(dense = x, integer = as_integers(x), data.frame = as.data.frame(x), sparse = as(x, "CsparseMatrix"))
)

## Jobs ------------------------------------------------------------------------------------------

# What jobs share. It is made before the clock starts, when a job names it.
shared <- alist(
  distances = scDist(x, meta, "condition", random, "type"),
  predicts = samples >= 12 && !"donor" %in% random,
  sets = setNames(replicate(100, sample(head(rownames(x), 500), 25), simplify = FALSE), paste0("set", 1:100)),
  effects = gene_effects(x, meta, "condition", random, "type"),
  set_effects = gene_set_effects(effects, sets),
  study = compare_conditions(x, meta, "condition", random, "type"),
  cells = as_cell_set(x, meta),
  sums = pseudobulk(x, meta, random, "type"),
  other_cohort = gene_effects(x[, c(2:ncol(x), 1)], `rownames<-`(meta, NULL), "condition", random, "type"),
  outcome = fit_outcome(x, meta, "condition", random, "type", shuffles = 99),
  classifier = fit_classifier(input, meta$cell_type, epochs = 2),
  autoencoder = fit_abnormality(input, meta$group == "healthy", samples = meta$sample, epochs = 2),
  alike = individuality(input, meta$sample),
  model_file = save_model(classifier, tempfile()),
  fcs_folder = dirname(write_fcs(cells, tempfile(), by = "sample", columns = NULL)[1]),
  h5ad_file = write_h5ad(cells, tempfile()),
  tenx_folder = as_10x(x),
  clusters = cluster_cells(cells),
  batches = setNames(seq_len(samples) %% 2, unique(meta$sample)),
  in_batches = as_cell_set(x, cbind(meta, batch = unname(batches[meta$sample]))),
  signature = setNames(rnorm(nrow(x)), rownames(x)),
  survival = signature_survival(rnorm(ncol(x)), rexp(ncol(x)), rep(TRUE, ncol(x)))
)

# A plot costs most when it is drawn.
drawn <- function(plot) {
  pdf(NULL)
  on.exit(dev.off())
  print(plot)
}

# A job that names `input` takes every kind. One that starts with `if` is skipped where that is false.
jobs <- list(
  rna = alist(
    as_cell_set = as_cell_set(input, meta),
    cell_data = `cell_data<-`(cells, cell_data(cells)),
    feature_data = feature_data(cells),
    read_h5ad = as.matrix(read_h5ad(h5ad_file)[1:30, ]),
    read_10x = as.matrix(read_10x(tenx_folder)[1:30, ]),
    write_h5ad = write_h5ad(input, tempfile()),
    as_single_cell_exp = if (nzchar(system.file(package = "SingleCellExperiment"))) as_single_cell_experiment(input),
    simData = simData(types, ncol(x) / types / samples, samples %/% 2, samples %/% 2, min(nrow(x), 100), 10),
    scDist = scDist(input, meta, "condition", random, "type"),
    "scDist, d = 0" = scDist(input, meta, "condition", random, "type", d = 0),
    "scDist, published" = scDist(input, meta, "condition", random, "type", method = "published"),
    gene_effects = gene_effects(input, meta, "condition", random, "type"),
    "gene_effects, published" = gene_effects(x, meta, "condition", random, "type", method = "published"),
    gene_set_effects = if (samples > 3) gene_set_effects(effects, sets),
    pseudobulk = pseudobulk(input, meta, "sample", "type"),
    abundance_effects = if (types > 1) abundance_effects(input, meta, "condition", random, "type"),
    check_samples = check_samples(input, meta, "condition", random, "type"),
    compare_conditions = compare_conditions(input, meta, "condition", random, "type"),
    "report, study" = report(study, tempfile(fileext = ".html")),
    "compare_conditions, sums" = compare_conditions(sums, fixed.effects = "condition", random.effects = random),
    tidy = tidy(study),
    "summary, study" = capture.output(summary(study)),
    "draw study" = drawn(plot(study)),
    write_tables = write_tables(study, tempfile(fileext = ".xlsx")),
    "write_tables, CSV" = write_tables(study, tempfile(fileext = ".csv")),
    cellshift_manual = cellshift_manual(),
    shared_effects = if (types > 1 && samples > 3) shared_effects(input, meta, "condition", random, "type"),
    combine_cohorts = if (samples > 3) combine_cohorts(list(a = effects, b = other_cohort)),
    fit_outcome = if (predicts) fit_outcome(input, meta, "condition", random, "type"),
    "predict, outcome" = if (predicts) predict(outcome, cells),
    cross_check = if (samples > 3) cross_check(study, shuffles = 10, edger = FALSE),
    "draw volcano" = if (samples > 3) drawn(plot_volcano(effects)),
    "draw genes" = if (samples > 3) drawn(plot_genes(effects, cluster = "type1")),
    "draw heatmap" = if (samples > 3) drawn(plot_gene_heatmap(effects, cluster = "type1")),
    "draw gene sets" = if (samples > 3) drawn(plot_gene_sets(set_effects)),
    "draw abundance" = if (types > 1) drawn(plot_abundance(study$abundance)),
    "draw samples" = drawn(plot_samples(study$samples)),
    local_effects = if (samples > 6) local_effects(input, meta, "condition", random),
    plan_study = if (samples > 3) plan_study(input, meta, "condition", random, "type"),
    gene_set_distances = gene_set_distances(input, meta, "condition", random, "type", sets),
    condition_v_celltype = if (types > 1) condition_v_celltype_distance(input, meta, "condition", random, "type"),
    scDist_tree = if (types > 1) scDist_tree(input, "condition", random, "type", meta.data = meta),
    assign_cell_types = assign_cell_types(input, meta, "condition", clusters = "type"),
    "assign_cell_types, k" = assign_cell_types(x, meta, "condition", k = 200),
    pearson_residuals = pearson_residuals(input, features = seq_len(min(nrow(x), 500))),
    featureImportance = featureImportance(input, meta, distances, "type1", 1),
    compare_cell_types = if (types > 1 && samples > 3) compare_cell_types(distances, "type1"),
    "print, summary" = capture.output(print(distances), summary(distances)),
    DistPlot = drawn(DistPlot(distances)),
    FDRDistPlot = if (samples > 3) drawn(FDRDistPlot(distances)),
    distGenes = drawn(distGenes(distances, "type1")),
    plotBetas = drawn(plotBetas(distances, "type1")),
    plot_sample_map = drawn(plot_sample_map(distances, "type1")),
    report = report(distances, tempfile(fileext = ".html"))
  ),
  cytometry = alist(
    simulate_cytometry = simulate_cytometry(1, samples - 1, ncol(x) %/% samples),
    fit_classifier = fit_classifier(input, meta$cell_type, epochs = 20),
    "predict, classifier" = predict(classifier, input),
    "predict, novelty" = predict(classifier, input, "novelty"),
    marker_states = marker_states(input, meta$cell_type, meta$sample),
    subset = subset(cells, CD45 > 2),
    summary = summary(cells),
    plot_histograms = drawn(plot_histograms(cells, "group")),
    plot_density = drawn(plot_density(cells, c("CD3", "CD45"))),
    plot_cell_map = drawn(plot_cell_map(cells, "cell_type", cells = 500)),
    fit_abnormality = fit_abnormality(input, meta$group == "healthy", samples = meta$sample, epochs = 20),
    "predict, abnormality" = predict(autoencoder, input, samples = meta$sample),
    abnormality_scores = abnormality_scores(autoencoder, input, by = meta$sample),
    individuality = individuality(input, meta$sample),
    downsample_cells = downsample_cells(input, meta$sample, 100),
    cluster_cells = cluster_cells(input),
    cluster_robustness = cluster_robustness(cells),
    compare_clusters = compare_clusters(clusters$cluster, meta$cell_type),
    name_clusters = name_clusters(clusters, rules = list(immune = list(all = "CD45"))),
    plot_clusters = drawn(plot_clusters(clusters)),
    cell_abundance = cell_abundance(input, meta$cell_type, meta$sample),
    score_effects = score_effects(alike, "group", data = meta),
    clean_cells = clean_cells(input, samples = meta$sample),
    gate_cells = gate_cells(input, list(Immune = ~ CD45 > 20)),
    align_batches = if (samples > 3) align_batches(in_batches, "batch", condition = "group"),
    "check_batches, cells" = if (samples > 3) check_batches(cells, batches),
    check_batches = check_batches(alike, batches),
    save_model = save_model(classifier, tempfile()),
    load_model = load_model(model_file),
    write_fcs = write_fcs(input, tempfile(fileext = ".fcs")),
    read_fcs = as.matrix(read_fcs(fcs_folder)),
    plot_loss = drawn(plot_loss(classifier)),
    plot_confusion = drawn(plot_confusion(classifier)),
    plot_roc = drawn(plot_roc(classifier)),
    plot_markers = drawn(plot_markers(classifier, cells, "cell_type")),
    plot_umap = drawn(plot_umap(classifier, cells, "cell_type", cells = 500)),
    plot_reconstruction = drawn(plot_reconstruction(autoencoder, cells, by = "group")),
    plot_scores = drawn(plot_scores(alike, "group", data = meta)),
    plot_similarity = drawn(plot_similarity(alike)),
    report = report(list(classifier, autoencoder, alike), tempfile(fileext = ".html"), "group", meta)
  ),
  bulk = alist(
    counts_to_tpm = counts_to_tpm(input, rep(1000, nrow(x))),
    score_signature = score_signature(input, signature),
    signature_survival = signature_survival(rnorm(ncol(x)), rexp(ncol(x)), rep(TRUE, ncol(x))),
    "plot, survival" = drawn(plot(survival))
  )
)

source("bench/run_table.R")
run_table(shapes, kinds, shared, jobs)
