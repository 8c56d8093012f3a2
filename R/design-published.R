# The published method fits its mixed model to the cells as it was given, without the rule for replicates.

# Whether the contrasts can all be coefficients of one model, as the published method and its components need.
has_own_coefficients <- function(design) {
  is.null(design$contrasts$test) && qr(design$cell_weights)$rank == nrow(design$cell_weights)
}

check_published <- function(design) {
  if (!has_own_coefficients(design)) {
    fail(
      "The published method compares each level with one reference, and cannot test all pairs or a curve.",
      i = "Leave {.arg contrasts} or {.arg method} out."
    )
  }
  if (length(design$asked$random_slopes) > 0) {
    fail("The published method has random intercepts only, as in {.code (1 | donor)}.")
  }
  if (lacks_sample_term(design)) {
    caution(
      "{.val {design$paired_by}} occur{?s/} in more than one condition, and the model is fitted as given.",
      x = "It ignores noise between one donor's samples, so its p-values and intervals are too confident.",
      i = "Add {.val {sample_term_for(design)}} to {.arg random.effects}.",
      class = "cellshift_paired_published"
    )
  }
}

# Whether even the finest random term spans conditions, as it does when only paired donors are named.
lacks_sample_term <- function(design) {
  any(design$sample_term %in% design$paired_by)
}

sample_term_for <- function(design) {
  term_label(c(design$sample_term, unique(unlist(design$sources[design$tested]))))
}

# Prepares the mixed model of one type, whose cells are the rows `members` of the metadata. Rust fits it from the
# fields `fixed` (the model matrix), `tested` (the columns of interest) and `random` (the codes of each random term).
mixed_model <- function(members, design, min_cells) {
  samples <- design$sample[members]
  count <- if (is.null(design$finest)) {
    NA_integer_
  } else {
    max(0L, combine_codes(list(design$finest[samples], design$condition[samples])))
  }
  model <- c(blank_model(design, length(members), count, min_cells), list(members = members))
  if (length(members) < max(min_cells, 2)) {
    return(model)
  }
  present <- unique(samples)
  reduced <- reduce_model(design, design$model[present, , drop = FALSE], present)
  model[c("estimable", "notes", "confounders")] <- list(reduced$estimable, reduced$notes, reduced$confounders)
  if (!any(model$estimable)) {
    return(model)
  }
  weights <- reduced$weights[model$estimable, reduced$kept, drop = FALSE]
  model$fixed <- with_tested_last(design$model[samples, reduced$kept, drop = FALSE], weights)
  model$tested <- utils::tail(seq_len(ncol(weights)), nrow(weights))

  random <- lapply(design$random, function(codes) combine_codes(list(codes[samples])))
  random <- random[!duplicated(random)]
  absorbed <- lapply(random, absorbed_contrasts, model)
  model$testable <- model$estimable
  for (term in names(random)) {
    at <- which(model$estimable)[absorbed[[term]]]
    model$testable[at] <- FALSE
    model$notes[at] <- lapply(model$notes[at], c, one_level_note(term))
  }
  model$random <- unname(random[vapply(absorbed, is.null, TRUE)])
  levels <- vapply(model$random, max, 0L)
  if (sum(levels) - max(levels, 0) > most_crossed) {
    fail("Apart from the largest, the random effects may have {most_crossed} levels in all.")
  }
  model
}

# Returns NULL if the variance of a random term can be estimated. It cannot if the fixed effects already account for
# the term. The result then marks the contrasts that are confounded with the term.
absorbed_contrasts <- function(codes, model) {
  if (max(codes) > ncol(model$fixed)) {
    return(NULL)
  }
  indicators <- outer(codes, seq_len(max(codes)), `==`) + 0
  if (max(abs(qr.resid(qr(model$fixed), indicators))) <= 1e-6) {
    parts <- needed_parts(model$fixed, seq_len(ncol(model$fixed)), indicators)
    rowSums(parts[model$tested, , drop = FALSE] != 0) > 0
  }
}
