# Finds which parts of the model can be fitted to the cells of one type. The other parts are left out, with a note
# that says why.

# A model in which no contrast can be estimated yet. For each contrast, a model says whether it is `estimable` and
# `testable`, and holds its `notes`.
blank_model <- function(design, cells, samples, min_cells) {
  note <- if (cells < max(min_cells, 2)) sprintf("too few cells: %d of the %d needed", cells, max(min_cells, 2))
  none <- logical(nrow(design$contrasts))
  list(n_cells = cells, n_samples = samples, estimable = none, testable = none, notes = rep(list(note), length(none)))
}

# `columns` is a type's model matrix, after any columns of blocks. `samples` are those that the type has. Returns the
# columns that are `kept` because they are no combination of earlier ones, and the `weights` of each contrast on all
# columns. For each contrast it says whether it is `estimable`, with its `notes` and any `confounders`.
reduce_model <- function(design, columns, samples, block_names = character()) {
  weights <- coefficient_weights(design, design$cell_weights)
  weights <- cbind(weights[, 1], matrix(0, nrow(weights), length(block_names)), weights[, -1, drop = FALSE])
  kept <- independent_columns(columns)
  dropped <- setdiff(seq_len(ncol(columns)), kept)
  found <- list(
    kept = kept,
    weights = weights,
    estimable = rep(TRUE, nrow(weights)),
    notes = vector("list", nrow(weights))
  )
  if (length(dropped) == 0) {
    return(found)
  }

  # Each column of `ties` is a combination of the model's columns that is zero.
  ties <- -needed_parts(columns, kept, columns[, dropped, drop = FALSE])
  ties[cbind(dropped, seq_along(dropped))] <- 1
  is_broken <- abs(weights %*% ties) > 1e-6 * abs(weights) %*% abs(ties)
  labels <- vapply(design$terms, term_label, "")
  label_of <- c("", block_names, labels[design$term_of[-1]])
  tied_by <- function(which) setdiff(label_of[rowSums(ties[, which, drop = FALSE] != 0) > 0], "")
  is_condition <- vapply(design$terms, function(term) all(term %in% design$conditions), TRUE)
  covariate_note <- function(label) {
    others <- setdiff(tied_by(label_of[dropped] == label), label)
    if (length(others) > 0) {
      how <- if (label %in% label_of[kept]) "partly dropped" else "dropped"
      sprintf("%s %s: redundant with %s", quoted(label), how, quoted(others))
    } else if (!label %in% label_of[kept]) {
      paste(quoted(label), "dropped: constant in this type")
    }
  }
  covariates <- setdiff(
    intersect(labels[!is_condition], label_of[dropped]),
    unlist(setdiff(design$terms, design$adjusted))
  )
  found$notes[] <- list(unlist(lapply(covariates, covariate_note)))
  found$estimable <- rowSums(is_broken) == 0
  for (at in which(!found$estimable)) {
    confounders <- setdiff(tied_by(is_broken[at, ]), labels[is_condition])
    lacking <- lacking_cells(design, at, samples)
    found$confounders <- c(found$confounders, if (is.null(lacking)) confounders)
    found$notes[[at]] <- lacking %||%
      if (length(confounders) > 0) {
        paste(quoted(tested_label(design)), "cannot be told apart from", quoted(confounders))
      } else {
        paste("no cells with some combination of", quoted(design$conditions))
      }
  }
  found
}

# The columns of a matrix that are not combinations of earlier ones.
independent_columns <- function(columns) {
  call_rust(wrap__independent_columns, columns + 0)
}

# How much of each `kept` column of `model` is needed to make up each column of `made`, without what is only rounding
# error.
needed_parts <- function(model, kept, made) {
  parts <- matrix(0, ncol(model), ncol(made))
  if (any(made != 0)) {
    parts[kept, ] <- qr.coef(qr(model[, kept, drop = FALSE]), made)
  }
  parts * sweep(abs(parts) * sqrt(colSums(model^2)), 2, 1e-6 * sqrt(colSums(made^2)), `>`)
}

# Says which level that a contrast needs is not among the `samples`, or returns NULL.
lacking_cells <- function(design, contrast, samples) {
  for (at in seq_along(design$axes)) {
    axis <- design$axes[[at]]
    values <- plain_values(design, axis$variables[1])[samples]
    absent <- if (is.factor(values)) setdiff(design$cells[design$cell_weights[contrast, ] != 0, at], as.integer(values))
    if (length(absent) > 0) {
      return(paste("no cells with", quoted(axis$name), paste(axis$labels[sort(absent)], collapse = " or ")))
    }
    if (axis$is_tested && all(values == values[1])) {
      return(paste("no cells with", quoted(axis$name), "other than", values[1]))
    }
  }
}

refuse_confounding <- function(models, design) {
  confounders <- unique(unlist(lapply(models, `[[`, "confounders")))
  if (length(confounders) > 0 && !any(unlist(lapply(models, `[[`, "estimable")))) {
    fail(
      "The effect of {.val {tested_label(design)}} cannot be told apart from {.val {confounders}}.",
      x = "They divide the cells in the same way, so no method can say which one caused a difference.",
      i = "Leave {.val {confounders}} out of {.arg fixed.effects} to measure both together.",
      class = "cellshift_confounded"
    )
  }
}
