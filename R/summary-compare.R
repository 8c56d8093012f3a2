# Hands a summarised study to Rust, which compares the conditions within each type.

# For each type, a list with an element for each contrast: the fields of the Rust struct Comparison, or
# NULL. A type that failed as a whole has its failure in each. `...` are those of comparison_request().
compare_summaries <- function(study, threads, task, ...) {
  is_fitted <- vapply(study$types, function(type) length(type$contrasts) > 0, TRUE)
  types <- lapply(unname(study$types[is_fitted]), describe_summary, holds_counts(study))
  require_room(4, max(vapply(types, function(type) length(type$size), 0), 0), length(study$types[[1]]$squares))
  found <- vector("list", length(is_fitted))
  found[is_fitted] <- run_rust(
    wrap__compare_types,
    types,
    comparison_request(study, ...),
    threads = threads,
    task = task
  )
  by_contrast <- function(type, own) {
    if (is_failure(own)) {
      own <- list(list(distance = own, effects = own))
    }
    name_doubtful <- function(fit) c(fit, list(doubtful_names = marker_names(study$all_features)[fit$doubtful]))
    own <- lapply(own, name_doubtful)
    replace(vector("list", length(type$model$estimable)), type$model$estimable, own)
  }
  Map(by_contrast, study$types, found)
}

describe_summary <- function(type, are_counts) {
  observations <- type$observations
  c(
    type[c("sums", "squares", "detected")],
    observations[c("cells", "size", "sampling")],
    list(
      are_counts = are_counts,
      slopes = type$slopes,
      units = length(observations$first),
      unit_of_sample = replace(integer(ncol(type$sums)), type$sample, observations$unit_of_member),
      contrasts = type$contrasts %||% list()
    )
  )
}

# `weights` has one for each reported gene, and `sets` are places among those genes.
comparison_request <- function(study, distance = FALSE, effects = FALSE, sets = list(), weights = NULL, centre = NULL) {
  counts <- holds_counts(study)
  list(
    genes = summary_rows(study),
    weights = weights %||% rep(1, gene_count(study)),
    set_aside = if (counts) genes_set_aside(study) else integer(),
    pool = if (counts && isTRUE(study$asked$ambient)) study_pool(study),
    size_factors = TRUE,
    centre = centre,
    distance = distance,
    effects = effects,
    sets = sets
  )
}

# Where the reported genes are in the sums. Counts are summed for all genes, since all set the depth.
summary_rows <- function(study) {
  if (holds_counts(study) || is.null(study$cells)) {
    study$features %||% seq_len(gene_count(study))
  } else {
    seq_len(gene_count(study))
  }
}
