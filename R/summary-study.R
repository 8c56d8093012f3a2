# A study is a design together with what it compares: cells, or a pseudobulk() of them.
#   design, asked     the design, and the user's arguments
#   members           the design's rows of each type
#   all_features      a cell_set whose rows are the features that a summary holds
#   features, genes   the positions of those to report, or NULL for all, and their names
#   of_mitochondria   for counts, the positions of the mitochondrial genes among all the features
#   values            what the values are, for printouts
#   dropped           how many cells were left out, and why
# and either `pseudobulk`, or else `cells`, the `columns` at which the design's cells are stored, and
# the `recipe` by which Rust normalises them.

# What the user asked of the values.
values_request <- function(normalize, cofactor, features, assay, layer, ambient = FALSE, mitochondrial = TRUE) {
  list(
    normalize = normalize,
    cofactor = cofactor,
    features = features,
    assay = assay,
    layer = layer,
    ambient = check_flag(ambient),
    mitochondrial = check_flag(mitochondrial)
  )
}

# `asked` joins design_request() and values_request(). `method` is "calibrated", "published" for the mixed model of
# components, or "genes" for the mixed model of each gene. No cell is read, beyond the few that show what the
# values are.
new_study <- function(x, meta.data, asked, method, threads) {
  if (is_pseudobulk(x)) {
    return(pseudobulk_study(x, meta.data, asked, method))
  }
  cells <- study_cells(x, meta.data, asked)
  values <- choose_values(
    cells,
    asked,
    if (method == "published") "pearson" else "relative",
    threads,
    method != "calibrated"
  )
  cells <- values$cells
  design <- cells_design(cells, asked)
  check_replicates(design, cells, method, asked$random_left_out)
  list(
    design = design,
    asked = asked,
    members = split(seq_along(design$kept), design$types),
    all_features = cells,
    features = values$recipe$features,
    genes = rownames(cells)[values$recipe$features %||% TRUE],
    of_mitochondria = if (values$recipe$method == "relative") find_mitochondrial(rownames(cells)),
    values = values_record(cells, values$recipe),
    dropped = c(missing = ncol(cells) - length(design$kept), empty = 0L),
    cells = cells,
    columns = private(cells)$columns[design$kept],
    recipe = values$recipe
  )
}

# A data frame that has labels beside its numbers is a table of cells, as cytometry has them.
study_cells <- function(x, meta.data, asked) {
  if (is.data.frame(x) && is.null(meta.data) && !all(vapply(x, is.numeric, TRUE))) {
    cells <- as_marker_set(x, asked$assay, asked$layer)
    markers <- choose_markers(
      cells,
      NULL,
      as.list(c(effect_columns(asked), if (rlang::is_string(asked$clusters)) asked$clusters))
    )
    return(cells[markers$positions, ])
  }
  as_cell_set(x, meta.data, asked$assay, asked$layer)
}

values_record <- function(cells, recipe) {
  list(
    origin = private(cells)$origin,
    normalize = recipe$method,
    automatic = isTRUE(recipe$automatic),
    transformation = if (!is.null(recipe$reason)) describe_cofactor(recipe$cofactor, recipe$reason),
    described = recipe$described
  )
}

holds_counts <- function(study) {
  study$values$normalize == "relative"
}

# Calls `work(study)` with the cells ready to be read type by type, and normalised one by one. With
# `across_types`, all types are normalised alike, so that they can be compared. A study that is already
# normalised stays as it is.
with_normalized <- function(study, threads, work, across_types = FALSE) {
  if (is.null(study$cells)) {
    fail("This needs the cells themselves, and a {.fn pseudobulk} has only their sums.")
  }
  if (isTRUE(study$recipe$is_ready)) {
    return(work(study))
  }
  with_regrouped(study$cells, type_columns(study), threads, function(cells) {
    work(with_normalization(replace(study, "cells", list(cells)), across_types, threads))
  })
}

gene_count <- function(study) {
  length(study$features %||% seq_len(nrow(study$all_features)))
}

# The names of the reported genes, or their positions if they have no names.
gene_labels <- function(study) {
  study$genes %||% as.character(study$features %||% seq_len(nrow(study$all_features)))
}

# Each type's mixed model, with where its cells are stored.
mixed_models <- function(study, min_cells) {
  of_type <- function(members) c(mixed_model(members, study$design, min_cells), list(columns = study$columns[members]))
  lapply(study$members, of_type)
}

# What a result records of its design and values.
describe_study <- function(study) {
  c(
    describe_design(study$design),
    study$values,
    list(dropped = study$dropped, asked = study$asked, version = own_version())
  )
}
