# Tables with a row for each gene or gene set, in each type and contrast.

# One table from the columns that `describe(type, contrast)` gives for each estimable contrast of `models`.
stack_types <- function(models, describe) {
  of_type <- function(type) lapply(which(models[[type]]$estimable), describe, type = type)
  parts <- unlist(lapply(seq_along(models), of_type), recursive = FALSE)
  if (length(parts) == 0) {
    fail("No cell type has an estimate: {unique(unlist(lapply(models, `[[`, 'notes')))}.")
  }
  stack_columns(parts)
}

# For a table that has no row in which to say what a type lacks.
report_notes <- function(models) {
  notes <- vapply(models, function(model) paste(unique(unlist(model$notes)), collapse = "; "), "")
  lines <- paste0(names(notes), ": ", notes)[nzchar(notes)]
  if (length(lines) > 0) {
    tell(
      "Some cell types are left out or fitted otherwise.",
      rlang::set_names(sprintf("{lines[%d]}", seq_along(lines)), "*")
    )
  }
}
