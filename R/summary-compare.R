# Hands a summarised study to Rust, which compares the conditions within each type.

# Returns a list for each type, with an element for each contrast. That holds the fields of the Rust struct
# Comparison, or is NULL if there is no estimate. If a whole type fails, each of its contrasts holds the failure.
# `...` is passed to comparison_request().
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
      unit_of_sample = unit_of_sample(type),
      contrasts = type$contrasts %||% list()
    )
  )
}

# The unit that each column of a type's sums belongs to, or zero if the column is not used.
unit_of_sample <- function(type, unit_of_member = type$observations$unit_of_member) {
  replace(integer(ncol(type$sums)), type$sample, unit_of_member)
}

# `weights` has a weight for each reported gene, and `sets` are positions among those genes.
comparison_request <- function(study, distance = FALSE, effects = FALSE, sets = list(), weights = NULL, centre = NULL) {
  weights <- weights %||% rep(1, gene_count(study))
  if (distance && all(summary_rows(study)[weights > 0] %in% mitochondrial_genes(study))) {
    fail("The chosen genes are all mitochondrial, and those are left out unless {.code mitochondrial = TRUE}.")
  }
  list(
    genes = summary_rows(study),
    weights = weights,
    set_aside = genes_set_aside(study),
    pool = if (holds_counts(study) && isTRUE(study$asked$ambient)) study_pool(study),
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
