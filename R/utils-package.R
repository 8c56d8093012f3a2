#' @keywords internal
#' @importFrom rlang %||% .data
#' @useDynLib cellshift, .registration = TRUE
"_PACKAGE"

#' The classes of errors, warnings and messages
#'
#' Every error has the class `cellshift_error`, every warning `cellshift_warning`, and every message
#' `cellshift_message`. Those that a script may want to catch with [tryCatch()] also have one of these.
#'
#' | Error | Cause |
#' |---|---|
#' | `cellshift_missing_column`, `cellshift_missing_marker` | The data lack something that was named |
#' | `cellshift_ignored_samples` | The samples or donors were not named |
#' | `cellshift_numbered_groups` | A column of whole numbers could be groups or amounts |
#' | `cellshift_confounded` | A covariate cannot be told apart from the condition |
#' | `cellshift_unclear_values` | The values are of no kind that is known |
#' | `cellshift_not_finite` | A value is missing or infinite |
#' | `cellshift_transposed` | The table seems to have cells and markers the wrong way round |
#' | `cellshift_other_scale` | Some samples were transformed and others not |
#' | `cellshift_few_genes` | Too few genes of a signature match |
#' | `cellshift_bad_file` | A file is damaged, or is not of its format |
#' | `cellshift_sheet_mismatch` | A sample sheet does not match the files |
#' | `cellshift_empty_droplets` | A 10x matrix is mostly empty droplets |
#' | `cellshift_partial_features` | The files have no features in common |
#' | `cellshift_rare_class`, `cellshift_diverged` | A network cannot be trained |
#' | `cellshift_unnamed_cluster` | A table of names leaves out a cluster |
#' | `cellshift_bad_model_file`, `cellshift_untrusted_model` | A saved model is damaged, or holds a program |
#' | `cellshift_bad_module`, `cellshift_no_torch` | A TorchScript module does not fit, or libtorch is missing |
#' | `cellshift_out_of_memory` | The job does not fit in memory |
#'
#' | Warning | Cause |
#' |---|---|
#' | `cellshift_paired_published` | The published model was given paired donors without their samples |
#' | `cellshift_unequal_depth` | The arms differ in depth, under a normalisation that is sensitive to it |
#' | `cellshift_unclear_reference` | The data cannot say which cell types stood still |
#' | `cellshift_confounded_batches` | Batch and group can hardly be told apart |
#' | `cellshift_out_of_range`, `cellshift_drift` | New cells are unlike those that a model was trained on |
#' | `cellshift_close_call` | A cluster's name rests on a median close to its threshold |
#' | `cellshift_empty_file` | An FCS file has no events |
#'
#' @name cellshift_conditions
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' tryCatch(
#'   scDist(sim$Y, sim$meta.data, "response"),
#'   cellshift_ignored_samples = function(error) "Name the patients."
#' )
NULL
