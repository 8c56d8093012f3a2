# A study is a design together with its cells, ready to be read:
#   cells, design   a cell_set, and the design of its metadata
#   columns         where each of the design's cells is stored
#   members         the design's cells of each type, less those with no counts
#   recipe          how Rust normalises them
#   features, genes the positions and names of the features in use
#   dropped, asked  how many cells were left out, and the user's arguments

# What the user asked of the values.
values_request <- function(normalize, cofactor, features, assay, layer) {
  list(normalize = normalize, cofactor = cofactor, features = features, assay = assay, layer = layer)
}

# Calls `work(study)`. `asked` joins design_request() and values_request(). With `across_types`, all
# types are normalised alike, so that they can be compared.
with_study <- function(cells, asked, method, threads, work, across_types = FALSE) {
  values <- choose_values(cells, asked, if (method == "published") "pearson" else "relative", threads)
  cells <- values$cells
  features <- values$recipe$features
  design <- cells_design(cells, asked)
  check_replicates(design, cells, method, asked$random_left_out)
  columns <- private(cells)$columns[design$kept]
  with_regrouped(cells, unname(split(columns, design$types)), threads, function(cells) {
    study <- list(
      cells = cells,
      design = design,
      columns = columns,
      members = split(seq_along(columns), design$types),
      recipe = values$recipe,
      features = features,
      genes = rownames(cells)[features %||% TRUE],
      dropped = c(missing = ncol(cells) - length(columns), empty = 0L),
      asked = asked
    )
    work(with_normalization(study, across_types, threads))
  })
}

gene_count <- function(study) {
  length(study$features %||% seq_len(nrow(study$cells)))
}

# Each type's model, with where its cells are stored.
study_models <- function(study, min_cells, method) {
  located(type_models(study$members, study$design, min_cells, method), study)
}

located <- function(models, study) {
  lapply(models, function(model) c(model, list(columns = study$columns[model$members])))
}
