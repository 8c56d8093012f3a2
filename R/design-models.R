# Finds which parts of the model can be fitted to the cells of one type. The other parts are left out, with a note
# that says why.

# A model in which no contrast can be estimated yet. For each contrast, a model says whether it is `estimable` and
# `testable`, and holds its `notes`.
blank_model <- function(design, cells, samples, min_cells) {
  note <- if (cells < max(min_cells, 2)) sprintf("too few cells: %d of the %d needed", cells, max(min_cells, 2))
  none <- logical(nrow(design$contrasts))
  list(n_cells = cells, n_samples = samples, estimable = none, testable = none, notes = rep(list(note), length(none)))
}

# Prepares the published mixed model for one type, with the terms that the user gave. Rust fits it from the fields
# `fixed` (the model matrix), `tested` (the columns of interest) and `random` (the codes of each random term).
mixed_model <- function(members, design, min_cells) {
  samples <- if (is.null(design$samples)) {
    NA_integer_
  } else {
    max(0L, combine_codes(list(design$samples[members], design$condition[members])))
  }
  model <- c(blank_model(design, length(members), samples, min_cells), list(members = members))
  if (length(members) < max(min_cells, 2)) {
    return(model)
  }

  variables <- lapply(design$variables, `[`, members)
  reduced <- reduce_model(
    design,
    lapply(design$coefficients, term_columns, variables),
    rep(1, length(members)),
    variables
  )
  model[c("estimable", "notes", "confounders")] <- reduced[c("estimable", "notes", "confounders")]
  if (!any(reduced$estimable)) {
    return(model)
  }

  random <- lapply(design$random, function(codes) combine_codes(list(codes[members])))
  random <- random[!duplicated(random)]
  overlaps <- lapply(random, overlap_with_fixed, reduced)
  model$testable <- model$estimable
  for (term in names(random)) {
    absorbed <- which(model$estimable)[overlaps[[term]]$absorbs]
    model$testable[absorbed] <- FALSE
    note <- paste("each condition has one level of", quoted(term), "so there is no test")
    model$notes[absorbed] <- lapply(model$notes[absorbed], c, note)
  }
  model$fixed <- reduced$fixed
  model$tested <- reduced$tested
  model$random <- unname(random[vapply(overlaps, is.null, TRUE)])
  levels <- vapply(model$random, max, 0L)
  if (sum(levels) - max(levels, 0) > most_units) {
    fail("Apart from the largest, the random effects may have {most_units} levels in all.")
  }
  model
}

# Drops the columns of the model matrix that are linear combinations of earlier ones, and finds the contrasts that
# can still be estimated. `design` has the `fixed` terms and their `coefficients`. Here `blocks` is a list that
# holds each term's columns.
reduce_model <- function(design, blocks, intercept, variables) {
  # The first row is subtracted, so that a large number such as the date 20230104 is not mistaken for a constant.
  full <- do.call(cbind, c(list(intercept), lapply(blocks, function(block) block - outer(intercept, block[1, ]))))
  term_of <- c(0, rep(seq_along(blocks), vapply(blocks, ncol, 0L)))
  tested <- which(term_of == length(blocks))
  decomposition <- qr(full)
  kept <- independent_columns(decomposition)
  dropped <- setdiff(seq_along(term_of), kept)
  if (length(dropped) == 0) {
    return(list(
      fixed = full,
      tested = tested,
      estimable = rep(TRUE, length(tested)),
      notes = vector("list", length(tested))
    ))
  }

  # Column j of `ties` marks a dropped column and the columns that it is made of.
  ties <- involves(decomposition, full, full[, dropped, drop = FALSE])
  ties[cbind(dropped, seq_along(dropped))] <- TRUE
  tied_terms <- function(columns) {
    related <- colSums(ties[columns, , drop = FALSE]) > 0
    others <- setdiff(term_of[rowSums(ties[, related, drop = FALSE]) > 0], c(0, term_of[columns]))
    design$fixed[others]
  }
  estimable <- rowSums(ties[tested, , drop = FALSE]) == 0

  covariate_note <- function(term) {
    columns <- which(term_of == term)
    others <- tied_terms(intersect(columns, dropped))
    name <- quoted(term_label(design$fixed[[term]]))
    if (length(others) > 0) {
      how <- if (any(columns %in% kept)) "partly dropped" else "dropped"
      sprintf("%s %s: redundant with %s", name, how, quoted(vapply(others, term_label, "")))
    } else if (!any(columns %in% kept)) {
      paste(name, "dropped: constant in this type")
    }
  }
  # The first terms are sites, lanes and the like. A type often lacks some of their levels, which needs no note.
  covariate_notes <- unlist(lapply(
    setdiff(seq_len(length(blocks) - 1), seq_len(design$block_count %||% 0)),
    covariate_note
  ))
  reasons <- lapply(which(!estimable), function(at) {
    why_not_estimable(design, variables, at, tied_terms(tested[at]))
  })
  notes <- rep(list(covariate_notes), length(tested))
  notes[!estimable] <- lapply(reasons, `[[`, "note")
  list(
    fixed = full[, kept, drop = FALSE],
    tested = match(tested[estimable], kept),
    estimable = estimable,
    notes = notes,
    confounders = unlist(lapply(reasons, `[[`, "confounders"))
  )
}

# The columns of a matrix that are not combinations of earlier ones, from its QR decomposition.
independent_columns <- function(decomposition) {
  sort(decomposition$pivot[seq_len(decomposition$rank)])
}

# Returns a logical matrix that marks which columns of `model` are needed to make up each column of `made`.
# `decomposition` is the QR decomposition of `model`.
involves <- function(decomposition, model, made) {
  if (ncol(made) == 0) {
    return(matrix(FALSE, ncol(model), 0))
  }
  shares <- abs(qr.coef(decomposition, made)) * sqrt(colSums(model^2))
  !is.na(shares) & sweep(shares, 2, 1e-6 * sqrt(colSums(made^2)), `>`)
}

why_not_estimable <- function(design, variables, contrast, tied_terms) {
  levels <- design$coefficients[[length(design$fixed)]][contrast, ]
  for (at in seq_along(design$tested)) {
    values <- variables[[design$tested[at]]]
    name <- quoted(design$tested[at])
    absent <- if (is.factor(values)) setdiff(c(1, levels[at]), as.integer(values))
    if (length(absent) > 0) {
      return(list(note = paste("no cells with", name, paste(levels(values)[absent], collapse = " or "))))
    }
    if (all(values == values[1])) {
      return(list(note = paste("no cells with", name, "other than", values[1])))
    }
  }
  outside <- Filter(function(term) !all(term %in% design$tested), tied_terms)
  if (length(outside) == 0) {
    return(list(note = paste("no cells with some combination of", quoted(design$tested))))
  }
  confounders <- vapply(outside, term_label, "")
  list(
    note = paste(quoted(term_label(design$tested)), "cannot be told apart from", quoted(confounders)),
    confounders = confounders
  )
}

# Returns NULL if the variance of a random term can be estimated. It cannot if the fixed effects already account for
# the term. The result is then a list, whose `absorbs` marks the contrasts that are confounded with the term.
overlap_with_fixed <- function(codes, reduced) {
  if (max(codes) > ncol(reduced$fixed)) {
    return(NULL)
  }
  indicators <- outer(codes, seq_len(max(codes)), `==`) + 0
  decomposition <- qr(reduced$fixed)
  if (max(abs(qr.resid(decomposition, indicators))) > 1e-6) {
    return(NULL)
  }
  parts <- involves(decomposition, reduced$fixed, indicators)
  list(absorbs = rowSums(parts[reduced$tested, , drop = FALSE]) > 0)
}

check_unit_count <- function(units) {
  if (units > most_units) {
    fail(c(
      "A cell type has {units} samples within conditions, and the limit is {most_units}.",
      i = "Check that {.arg random.effects} names samples, not cells."
    ))
  }
}

refuse_confounding <- function(models, design) {
  confounders <- unique(unlist(lapply(models, `[[`, "confounders")))
  if (length(confounders) > 0 && !any(unlist(lapply(models, `[[`, "estimable")))) {
    fail(
      c(
        "The effect of {.val {term_label(design$tested)}} cannot be told apart from {.val {confounders}}.",
        x = "They divide the cells in the same way, so no method can say which one caused a difference.",
        i = "Leave {.val {confounders}} out of {.arg fixed.effects} to measure both together."
      ),
      "cellshift_confounded"
    )
  }
}
