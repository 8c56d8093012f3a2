#' @export
adapt_container.Seurat <- function(x, assay, layer) {
  rlang::check_installed("SeuratObject")
  name <- if (is.null(assay)) raw_assay(x) else check_choice(assay, names(x@assays))
  assay <- x@assays[[name]]
  chosen <- choose_layers(layer_names(assay), layer)
  layers <- lapply(chosen, read_layer, assay = assay)

  features <- layers[[1]]$features
  if (!all(vapply(layers, function(layer) identical(layer$features, features), TRUE))) {
    features <- intersect(rownames(assay), unlist(lapply(layers, `[[`, "features")))
    shared <- Reduce(intersect, lapply(layers, `[[`, "features"))
    if (length(shared) < length(features)) {
      caution(
        c(
          "{length(features) - length(shared)} gene{?s} that some layers lack will count as zero there.",
          i = "That is how Seurat joins layers. If they were not measured, keep only the shared genes."
        ),
        "cellshift_uneven_layers"
      )
    }
  }
  parts <- lapply(layers, function(layer) {
    destination <- if (!identical(layer$features, features)) match(layer$features, features)
    matrix_part(layer$matrix, destination)
  })

  stored_cells <- unlist(lapply(layers, `[[`, "cells"))
  if (anyDuplicated(stored_cells)) {
    fail("The layers {.val {chosen}} share cells. Choose one of them with {.arg layer}.")
  }
  cell_names <- rownames(x@meta.data)
  columns <- match(cell_names, stored_cells)
  origin <- paste0("assay ", quoted(name), ", layer ", quoted(chosen[1]))
  if (length(chosen) > 1) {
    origin <- paste(origin, "and", length(chosen) - 1, "more")
  }
  cells <- new_cell_set(
    parts,
    length(features),
    features,
    columns,
    cell_names,
    x@meta.data,
    origin,
    identities = unname(x@active.ident[cell_names])
  )
  if (!anyNA(columns)) {
    return(cells)
  }
  tell("Left out {sum(is.na(columns))} cell{?s} with no values in {origin}.")
  cells[, !is.na(columns)]
}

# The default assay, or the one with the counts from which it was derived.
raw_assay <- function(x) {
  name <- x@active.assay
  assay <- x@assays[[name]]
  if (!inherits(assay, "SCTAssay") && name != "integrated") {
    return(name)
  }
  models <- if (inherits(assay, "SCTAssay")) assay@SCTModel.list
  sources <- c(unlist(lapply(models, methods::slot, "umi.assay")), "RNA")
  has_counts <- function(source) {
    candidate <- x@assays[[source]]
    !is.null(candidate) &&
      !inherits(candidate, "SCTAssay") &&
      length(layers_called("counts", layer_names(candidate))) > 0
  }
  Find(has_counts, unname(sources)) %||% name
}

layer_names <- function(assay) {
  if (inherits(assay, "StdAssay")) {
    return(names(assay@layers))
  }
  Filter(function(name) all(dim(methods::slot(assay, name)) > 0), c("counts", "data", "scale.data"))
}

# A layer that was split has its name before a dot.
layers_called <- function(name, available) {
  if (name %in% available) name else available[startsWith(available, paste0(name, "."))]
}

choose_layers <- function(available, layer) {
  if (!is.null(layer) && !rlang::is_string(layer)) {
    fail("{.arg layer} must be one name, not {describe(layer)}.")
  }
  wanted <- layer %||% c("counts", "data", "scale.data")
  Find(length, lapply(wanted, layers_called, available)) %||%
    fail(c("The assay has no layer {.or {.val {wanted}}}.", i = "It has {.val {available}}."))
}

# Through the slots, since the accessors copy the matrix to give it names.
read_layer <- function(name, assay) {
  if (inherits(assay, "StdAssay")) {
    list(matrix = assay@layers[[name]], features = assay@features[[name]], cells = assay@cells[[name]])
  } else {
    stored <- methods::slot(assay, name)
    list(matrix = stored, features = rownames(stored), cells = colnames(stored))
  }
}
