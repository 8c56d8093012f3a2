# Seurat objects of versions 4 and 5.

#' @export
adapt_container.Seurat <- function(x, assay, layer, ...) {
  rlang::check_installed("SeuratObject")
  if (!is.null(layer) && !rlang::is_string(layer)) {
    fail("{.arg layer} must be one name, not {describe(layer)}.")
  }
  name <- if (is.null(assay)) default_assay(x) else check_choice(assay, names(x@assays))
  report_gaps(assay_cell_set(x, name, layer))
}

default_assay <- function(x) {
  names <- c(x@active.assay, source_assays(x, x@active.assay))
  sizes <- vapply(x@assays[names], ncol, 0)
  # A sketch oversamples rare cells, so an assay gives way to one of the same genes in more cells.
  names <- names[sizes == max(sizes)]
  # SCT's corrected counts can turn a difference in depth into an apparent effect, so their source assay is used.
  if (inherits(x@assays[[names[1]]], "SCTAssay") && length(names) > 1) {
    names <- names[-1]
  }
  if (length(names) == 1) {
    return(names)
  }
  rank <- function(name) matrix_rank(assay_cell_set(x, name, NULL))
  Find(function(name) rank(name) == 1, names) %||% names[which.min(vapply(names, rank, 0))]
}

# The names of the cells in each assay that has only some of the cells of the assay that it was made from.
sketched_cells <- function(x) {
  is_sketch <- function(name) any(vapply(x@assays[source_assays(x, name)], ncol, 0) > ncol(x@assays[[name]]))
  partial <- names(x@assays)[vapply(x@assays, ncol, 0) < nrow(x@meta.data)]
  lapply(x@assays[Filter(is_sketch, partial)], colnames)
}

# The assays that the assay `name` may have been made from. They are those that have over 90% of its genes.
source_assays <- function(x, name) {
  models <- if (inherits(x@assays[[name]], "SCTAssay")) x@assays[[name]]@SCTModel.list
  stated <- c(unlist(lapply(models, methods::slot, "umi.assay"), use.names = FALSE), "RNA")
  others <- setdiff(intersect(c(stated, names(x@assays)), names(x@assays)), name)
  could_be_source <- function(other) {
    !inherits(x@assays[[other]], "SCTAssay") && mean(rownames(x@assays[[name]]) %in% rownames(x@assays[[other]])) > 0.9
  }
  Filter(could_be_source, others)
}

assay_cell_set <- function(x, name, layer) {
  available <- layer_names(x, name)
  open <- function(layer) layers_cell_set(x, name, layers_called(layer, available))
  if (length(available) == 0 || !is.null(layer) && length(layers_called(layer, available)) == 0) {
    fail("The assay has no layer {.val {layer %||% 'counts'}}.", i = "It has {.val {available}}.")
  }
  whole <- unique(ifelse(startsWith(available, "scale.data"), "scale.data", sub("[.].*", "", available)))
  if (is.null(layer)) choose_matrix(whole, c(intersect(c("counts", "data"), whole), whole)[1], open) else open(layer)
}

layers_cell_set <- function(x, name, chosen) {
  assay <- x@assays[[name]]
  layers <- lapply(chosen, read_layer, assay = assay)
  measured <- lapply(layers, `[[`, "features")
  features <- measured[[1]]
  if (!all(vapply(measured, identical, TRUE, features))) {
    features <- Reduce(intersect, measured, rownames(assay))
  }
  parts <- lapply(layers, function(layer) matrix_part(layer$matrix, destination_of(layer$features, features)))

  stored_cells <- unlist(lapply(layers, `[[`, "cells"))
  if (anyDuplicated(stored_cells)) {
    fail("The layers {.val {chosen}} share cells. Choose one of them with {.arg layer}.")
  }
  cell_names <- rownames(x@meta.data)
  columns <- match(cell_names, stored_cells)
  more <- if (length(chosen) > 1) sprintf(" and %d more", length(chosen) - 1)
  origin <- paste0("assay ", quoted(name), ", layer ", quoted(chosen[1]), more)
  cells <- new_cell_set(parts, length(features), features, cell_names, plain_columns(x@meta.data), origin)
  private(cells)$columns <- columns
  private(cells)$identities <- unname(x@active.ident[cell_names])
  table <- if (inherits(assay, "StdAssay")) assay@meta.data else assay@meta.features
  if (length(table) > 0) {
    table <- table[match(features, rownames(assay)), , drop = FALSE]
    private(cells)$feature_data <- `rownames<-`(table, make.unique(features))
  }
  private(cells)$sketches <- lapply(sketched_cells(x), match, stored_cells)
  private(cells)$unmeasured <- length(setdiff(unlist(measured), features))
  judged <- with_values(with_symbols(if (anyNA(columns)) cells[, !is.na(columns)] else cells))
  private(judged)$absent <- sum(is.na(columns))
  judged
}

# Tells the user which genes and cells the chosen layers lack. It is a separate step so that layers which were
# opened but not chosen give no message.
report_gaps <- function(cells) {
  fields <- private(cells)
  if (fields$unmeasured > 0) {
    tell("Left out {fields$unmeasured} gene{?s} that some layers lack, since those samples were not measured on them.")
  }
  if (fields$absent > 0) {
    tell("Left out {fields$absent} cell{?s} with no values in {fields$origin}.")
  }
  private(cells)[c("unmeasured", "absent")] <- NULL
  cells
}

layer_names <- function(x, name) {
  assay <- x@assays[[name]]
  if (inherits(assay, "StdAssay")) {
    return(names(assay@layers))
  }
  Filter(function(name) all(dim(methods::slot(assay, name)) > 0), c("counts", "data", "scale.data"))
}

# The layers that `name` stands for: itself, or the pieces that it was split into, such as "counts.1" and "counts.2".
layers_called <- function(name, available) {
  if (name %in% available) name else available[startsWith(available, paste0(name, "."))]
}

# Reads the slots directly, because Seurat's accessors copy the matrix in order to give it names.
read_layer <- function(name, assay) {
  if (inherits(assay, "StdAssay")) {
    list(matrix = assay@layers[[name]], features = assay@features[[name]], cells = assay@cells[[name]])
  } else {
    stored <- methods::slot(assay, name)
    list(matrix = stored, features = rownames(stored), cells = colnames(stored))
  }
}
