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

# Each gene's counts in the whole study.
study_pool <- function(study) {
  study$pool %||% Reduce(`+`, lapply(study$types, `[[`, "totals"))
}

genes_set_aside <- function(study) {
  union(mitochondrial_genes(study), study$unmeasured)
}

# The mitochondrial genes, unless they were asked for. Their share follows the cells' health and handling.
mitochondrial_genes <- function(study) {
  if (!isFALSE(study$asked$mitochondrial)) {
    return(integer())
  }
  named <- if (is.character(study$asked$features) || is.factor(study$asked$features)) study$genes
  study$of_mitochondria[!rownames(study$all_features)[study$of_mitochondria] %in% named]
}

# The positions of the mitochondrial genes among `names`, which may be symbols or Ensembl's identifiers.
find_mitochondrial <- function(names) {
  symbols <- "(^|[-_])mt[-.:_](nd[1-6]|co|atp|cyb|cytb|rnr|t[a-z])"
  human <- 198000 + c(888, 763, 804, 712, 899, 938, 840, 886, 786, 695, 727)
  mouse <- 64300 + c(41, 45, 51, 54, 56, 57, 58, 60, 63, 67, 68, 70)
  ids <- c(sprintf("ENSG%011d", c(human, 228253, 212907)), sprintf("ENSMUSG%011d", c(mouse, 65947)))
  which(grepl(symbols, names, ignore.case = TRUE, perl = TRUE, useBytes = TRUE) | names %in% ids)
}

# For each type, the reported genes (`at`) of which another `source` has over ten times as much, or "blood"
# for haemoglobin outside red cells. Such genes are often ambient RNA or doublets. NULL unless counts.
genes_of_others <- function(study) {
  if (!holds_counts(study)) {
    return(NULL)
  }
  rows <- summary_rows(study)
  rates <- lapply(study$types, function(type) type$totals[rows] * (1e4 / max(sum(type$totals), 1)))
  highest <- numeric(length(rows))
  source <- integer(length(rows))
  for (at in which(vapply(study$types, function(type) type$model$n_cells >= 20, TRUE))) {
    higher <- which(rates[[at]] > highest)
    highest[higher] <- rates[[at]][higher]
    source[higher] <- at
  }
  # Below one count in 10,000, a tenfold ratio is often chance.
  limit <- (highest > 1) * highest / 10
  blood <- grep("^(HB[ABDGMQZ][0-9]?|Hb[ab]-\\w+|ALAS2|Alas2)$", study$genes, perl = TRUE, useBytes = TRUE)
  lapply(rates, function(own) {
    at <- which(own < limit)
    in_blood <- if (sum(own[blood]) < 500) setdiff(blood, at)
    list(at = c(at, in_blood), source = c(names(rates)[source[at]], rep("blood", length(in_blood))))
  })
}

# What was done about ambient RNA and mitochondrial genes, as sentences. `fits` is from compare_summaries().
describe_cleaning <- function(study, fits) {
  if (!holds_counts(study)) {
    return(NULL)
  }
  fits <- Filter(length, unlist(fits, recursive = FALSE, use.names = FALSE))
  shares <- vapply(fits, function(fit) fit$ambient %||% NA_real_, 0)
  ambient <- if (!isTRUE(study$asked$ambient)) {
    "Ambient RNA was not removed, as asked."
  } else if (all(is.na(shares))) {
    "Ambient RNA could not be measured, which needs other cell types with genes of their own."
  } else {
    sprintf(
      "Ambient RNA differed between the arms by up to %s of the counts, and was removed%s.",
      percent(max(shares, na.rm = TRUE)),
      if (anyNA(shares)) {
        sprintf(" where it could be measured (%d of %d comparisons)", sum(!is.na(shares)), length(shares))
      } else {
        ""
      }
    )
  }
  aside <- c(length(study$mitochondrial), length(study$unmeasured))
  counted <- paste0(count_of(aside, c("mitochondrial gene", "gene")), c("", " that some samples were not measured on"))
  paste(c(ambient, if (any(aside > 0)) sprintf("Left out: %s.", in_words(counted[aside > 0]))), collapse = " ")
}
