#' @section A study, step by step:
#' Most studies need only [compare_conditions()], [report()] and a few of the other functions here.
#' `vignette("cellshift")` works through one, and [cellshift_manual()] explains each method and its limits.
#'
#' 1. **Open the data** with [read_h5ad()], [read_10x()] or [read_fcs()]. Seurat and SingleCellExperiment objects need
#'    no opening.
#' 2. **Prepare cytometry** with [clean_cells()] and [align_batches()]. Give the cells their types with [gate_cells()],
#'    or with [cluster_cells()], [name_clusters()] and [fit_classifier()].
#' 3. **Compare conditions** with [compare_conditions()], which runs [check_samples()], [abundance_effects()],
#'    [scDist()], [gene_effects()] and [gene_set_effects()]. [local_effects()] needs no cell types.
#' 4. **Score samples** with [fit_abnormality()], [abnormality_scores()] and [individuality()], and test the scores
#'    with [score_effects()].
#' 5. **Question the findings** with [cross_check()], [shared_effects()], [combine_cohorts()] and [fit_outcome()].
#' 6. **Publish** with `plot()`, [plot_volcano()], [`tidy()`][tidy.scDist], [report()] and [write_tables()]. Plan the
#'    next study with [plan_study()].
#'
#' @section Names from scDist:
#' [DistPlot()], [FDRDistPlot()], [distGenes()], [plotBetas()], [featureImportance()],
#' [condition_v_celltype_distance()], [scDist_tree()] and [simData()] keep the names that they have in the scDist
#' package. `vignette("migrating")` says which defaults differ.
#'
#' @importFrom rlang %||% .data
#' @useDynLib cellshift, .registration = TRUE
"_PACKAGE"

#' The classes of errors, warnings and messages
#'
#' Every error from this package has the class `cellshift_error`, every warning `cellshift_warning`, and every
#' message `cellshift_message`. The errors and warnings that a script may want to catch with [tryCatch()] also have
#' one of the classes below.
#'
#' | Error | Cause |
#' |---|---|
#' | `cellshift_missing_column`, `cellshift_missing_marker` | The data lack a column or a marker that was named |
#' | `cellshift_ignored_samples` | The column of samples or donors was not named |
#' | `cellshift_numbered_groups` | A column of whole numbers could stand for groups or for amounts |
#' | `cellshift_unclear_replicates` | The labels do not show which groups are the replicates |
#' | `cellshift_unmeasured_genes` | One arm lacks a few genes altogether, which may not have been measured there |
#' | `cellshift_unclear_test` | The design has an interaction, and the term to test is not named |
#' | `cellshift_confounded` | A covariate cannot be told apart from the condition |
#' | `cellshift_too_few_replicates` | There are too few donors for the analysis |
#' | `cellshift_unclear_values` | It is unclear what kind of values these are, or whether they were compensated |
#' | `cellshift_not_finite` | A value is missing or infinite |
#' | `cellshift_transposed` | The table seems to have cells and markers the wrong way round |
#' | `cellshift_other_scale` | Samples differ in transformation from each other, or from a model's training cells |
#' | `cellshift_few_genes` | Too few genes of a signature are in the data |
#' | `cellshift_bad_file` | A file is missing or damaged, or is not in the expected format |
#' | `cellshift_sheet_mismatch` | A sample sheet does not match the files |
#' | `cellshift_empty_droplets` | A 10x matrix is mostly empty droplets |
#' | `cellshift_partial_features` | The files have no features in common |
#' | `cellshift_rare_class` | A class has too few cells to train a classifier |
#' | `cellshift_diverged` | The loss of a network grew during training |
#' | `cellshift_unnamed_cluster` | A table of names leaves out a cluster |
#' | `cellshift_bad_model_file` | A saved model is damaged |
#' | `cellshift_untrusted_model` | A saved model holds a program, and `trust` was not set |
#' | `cellshift_bad_module` | A TorchScript module cannot be used with these data |
#' | `cellshift_no_torch` | A TorchScript module was given, but cellshift was installed without libtorch |
#' | `cellshift_out_of_memory` | The job does not fit in memory |
#'
#' | Warning | Cause |
#' |---|---|
#' | `cellshift_paired_published` | The published model was given paired donors, but not their samples |
#' | `cellshift_unequal_depth` | The conditions differ in sequencing depth, and the normalisation is sensitive to that |
#' | `cellshift_unclear_reference` | The data cannot show which cell types kept the same abundance |
#' | `cellshift_confounded_batches` | Batch and group can hardly be told apart |
#' | `cellshift_out_of_range`, `cellshift_drift` | New cells are unlike those that a model was trained on |
#' | `cellshift_close_call` | A cluster's name depends on a median that is close to its threshold |
#' | `cellshift_empty_file` | An FCS file has no events |
#' | `cellshift_partial_features` | Features that only some of the files have were left out |
#'
#' @name cellshift_conditions
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' tryCatch(
#'   scDist(sim$Y, sim$meta.data, "response"),
#'   cellshift_ignored_samples = function(error) "Name the patients."
#' )
NULL
