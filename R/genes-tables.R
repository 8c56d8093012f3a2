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
    tell(c(
      "Some cell types are left out or fitted otherwise.",
      rlang::set_names(sprintf("{lines[%d]}", seq_along(lines)), "*")
    ))
  }
}

# The positions of each set's genes. Every gene of a duplicated name counts.
find_sets <- function(sets, genes) {
  if (rlang::is_string(sets)) {
    sets <- read_gmt(sets)
  }
  is_names <- function(set) is.character(set) || is.factor(set)
  if (!is.list(sets) || is.data.frame(sets) || !rlang::is_named(sets) || !all(vapply(sets, is_names, TRUE))) {
    fail("{.arg gene_sets} must be a named list of gene names, or the path of a GMT file.")
  }
  if (anyDuplicated(names(sets))) {
    fail("More than one gene set is called {.val {names(sets)[anyDuplicated(names(sets))]}}.")
  }
  sets <- lapply(sets, function(set) unique(as.character(set)))
  wanted <- unlist(sets, use.names = FALSE)
  report_unknown(unique(wanted), genes, "gene_sets")
  distinct <- unique(wanted)
  by_name <- split(seq_along(genes), structure(match(genes, distinct), levels = distinct, class = "factor"))
  found <- by_name[match(wanted, distinct)]
  set <- rep(rep(seq_along(sets), lengths(sets)), lengths(found))
  stats::setNames(
    split(unlist(found, use.names = FALSE), structure(set, levels = names(sets), class = "factor")),
    names(sets)
  )
}
