# A reading says where an analysis gets its values, and how. Making one reads no cell, beyond the few that show what
# the values are. Its fields are:
#   all_features      a cell_set whose rows are the features that can be read
#   features, genes   the positions of those to report, or NULL for all, and their names
#   of_mitochondria   for counts, the positions of the mitochondrial genes among all the features
#   values            what the values are, for printouts
#   meta              the metadata, with a row for each cell or for each sample of a pseudobulk
#   types, parents    the cells' types, and any coarser annotations or `gates` of them: see summary-types.R
# It also has either the `sums` of a pseudobulk(), or else `cells` and the `recipe` by which Rust normalises them.

# `for_counts` is the normalisation that "auto" chooses for counts.
new_reading <- function(x, asked, threads, for_counts = if (asked$is_published) "pearson" else "relative") {
  if (is_pseudobulk(x)) {
    check_for_pseudobulk(x, asked)
    features <- choose_features(asked_features(asked, x$features), x$features)
    found <- list(sums = x, all_features = x$features, features = features, values = x$values)
    return(as_reading(c(found, list(meta = x$samples, parents = x$parents)), asked$mitochondrial))
  }
  values <- choose_values(request_cells(x, asked), asked, for_counts, threads, asked$is_published)
  by_gates <- isTRUE(asked$by_gates) && is.null(asked$clusters) && !is.null(private(values$cells)$gating)
  types <- if (by_gates) gate_types(values$cells) else cell_types(values$cells, asked$clusters)
  reading_of_cells(values$cells, values$recipe, types, asked$mitochondrial)
}

reading_of_cells <- function(cells, recipe, types, mitochondrial = FALSE) {
  values <- list(
    origin = private(cells)$origin,
    normalize = recipe$method,
    automatic = isTRUE(recipe$automatic),
    transformation = if (!is.null(recipe$reason)) describe_cofactor(recipe$cofactor, recipe$reason),
    described = recipe$described
  )
  values <- c(values, preparation_of(cells))
  found <- list(cells = cells, recipe = recipe, all_features = cells, features = recipe$features, values = values)
  as_reading(c(found, list(meta = cell_data(cells)), types), mitochondrial)
}

as_reading <- function(fields, mitochondrial) {
  fields$genes <- rownames(fields$all_features)[fields$features %||% TRUE]
  fields$of_mitochondria <- if (holds_counts(fields)) find_mitochondrial(fields$all_features, mitochondrial)
  structure(fields, class = "cellshift_reading")
}

# A data frame that has labels beside its numbers is a table of cells, as cytometry has them.
request_cells <- function(x, asked) {
  if (is.data.frame(x) && is.null(asked$meta.data) && !all(vapply(x, is.numeric, TRUE))) {
    cells <- as_marker_set(x, asked$assay, asked$layer)
    roles <- c(effect_columns(asked), if (names_columns(asked$clusters, cells)) asked$clusters)
    return(cells[choose_markers(cells, NULL, as.list(roles))$positions, ])
  }
  as_cell_set(x, asked$meta.data, asked$assay, asked$layer)
}

names_columns <- function(value, cells) {
  is.character(value) && is.null(names(value)) && length(value) < ncol(cells)
}

check_for_pseudobulk <- function(x, asked) {
  given <- names(Filter(Negate(is.null), asked[c("meta.data", "clusters", "assay", "layer")]))
  if (length(given) > 0) {
    fail("A pseudobulk has its own metadata, types and values, so leave out {.arg {given}}.")
  }
  if (asked$is_published) {
    fail("The published method needs the cells themselves, and a {.fn pseudobulk} has only their sums.")
  }
  if (!asked$normalize %in% c("auto", x$values$normalize) || !identical(asked$cofactor, "auto")) {
    fail("A pseudobulk's values are fixed when it is made, so give {.arg normalize} and {.arg cofactor} there.")
  }
  varying <- intersect(effect_columns(asked), x$varying)
  if (length(varying) > 0) {
    fail(
      "{.val {varying}} var{?ies/y} within the samples of this pseudobulk.",
      i = "Add that to the {.arg samples} of {.fn pseudobulk}, or give the cells themselves."
    )
  }
}

# The design of a request, from a reading's metadata. Only some analyses `may_use_cells` as the replicates.
design_of <- function(reading, asked, may_use_cells = FALSE) {
  may_use_cells <- may_use_cells && is.null(reading$sums)
  is_stated <- may_use_cells && (asked$is_published || !asked$random_left_out)
  if (!names_samples(asked) && !is_stated) {
    # A misspelt column is the likelier mistake, so it is reported first.
    lapply(unlist(fixed_terms(asked, names(reading$meta))$sources), read_column, meta = reading$meta, "fixed.effects")
    refuse_ignored_samples(names(reading$meta), may_use_cells, asked)
  }
  noun <- if (is.null(reading$sums)) "cell" else "sample"
  design <- design_after_alignment(reading$meta, asked, reading$types, noun, reading$values$aligned)
  if (asked$is_published) {
    check_published(design)
  }
  design
}

# The positions of each type's cells, without those that the design lacks.
type_members <- function(reading, design) {
  kept <- which(!is.na(design$sample))
  split(kept, reading$types[kept])
}

stored_columns <- function(reading, members) {
  private(reading$cells)$columns[members]
}

holds_counts <- function(reading) {
  reading$values$normalize == "relative"
}

gene_count <- function(reading) {
  length(reading$features %||% seq_len(nrow(reading$all_features)))
}

# The names of the reported genes, or their positions if they have no names.
gene_labels <- function(reading) {
  reading$genes %||% as.character(reading$features %||% seq_len(nrow(reading$all_features)))
}

# Where the reported genes are in the sums. Counts are summed for all genes, since all set the depth.
summed_rows <- function(reading) {
  (if (holds_counts(reading) || is.null(reading$cells)) reading$features) %||% seq_len(gene_count(reading))
}

# What a result records of its design and values. `dropped` counts the cells that were left out, by reason.
describe_analysis <- function(design, reading, dropped) {
  c(describe_design(design), reading$values, list(dropped = dropped))
}

# For an analysis that has no use for coarser annotations.
finest_only <- function(reading) {
  replace(reading, "parents", list(NULL))
}
