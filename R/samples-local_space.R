# The space in which local_effects() finds each cell's neighbours.

# Values with at most this many features are used as they are. Others are reduced to principal components.
most_coordinates <- 60

# Whether `x` is a table with a row for each cell, and not a matrix of features × cells.
is_coordinate_table <- function(x, meta.data) {
  if (!is_plain_table(x) || is.null(meta.data) || nrow(x) != NROW(meta.data)) {
    return(FALSE)
  }
  # Only the cells' names can show which way round a square table is.
  is_named <- vapply(1:2, function(side) setequal(dimnames(x)[[side]], rownames(meta.data)), TRUE)
  if (ncol(x) == nrow(x) && sum(is_named) != 1) {
    fail(c(
      "{.arg x} is square, so its cells could be its rows or its columns.",
      i = "Name them as the rows of {.arg meta.data} are named."
    ))
  }
  ncol(x) != nrow(x) || is_named[1]
}

# The embeddings that a container holds, each as a function that gives its cells × coordinates.
stored_embeddings <- function(x) {
  if (inherits(x, "Seurat")) {
    lapply(x@reductions, function(reduction) function() reduction@cell.embeddings)
  } else if (inherits(x, "SingleCellExperiment")) {
    of_name <- function(name) function() SingleCellExperiment::reducedDim(x, name)
    sapply(SingleCellExperiment::reducedDimNames(x), of_name, simplify = FALSE)
  }
}

# Returns the first name that matches a pattern. Earlier patterns are preferred.
matching_embedding <- function(names, patterns) {
  unlist(lapply(patterns, grep, names, ignore.case = TRUE, value = TRUE))[1]
}

# Finds the embedding that the user gave, or a suitable one stored in `x`. Returns its `points` as cells ×
# coordinates, and its name in words as `described`. Returns NULL if there is none.
given_space <- function(x, cells, embedding) {
  stored <- stored_embeddings(x)
  if (is.null(embedding)) {
    # A map such as a UMAP distorts densities, so it is used only when it is asked for.
    usable <- setdiff(names(stored), grep("umap|t.?sne", names(stored), ignore.case = TRUE, value = TRUE))
    embedding <- matching_embedding(usable, c("harmony|integrated|scvi|mnn|corrected", "pca|lsi"))
    if (length(embedding) == 0 || is.na(embedding)) {
      return(NULL)
    }
  }
  if (!rlang::is_string(embedding)) {
    return(list(points = aligned_points(embedding, cells), described = "the embedding that was given"))
  }
  if (length(stored) == 0) {
    fail("{.arg x} holds no embedding called {.val {embedding}}, so give its matrix, or leave {.arg embedding} out.")
  }
  points <- stored[[check_choice(embedding, names(stored))]]()
  list(points = aligned_points(points, cells), described = paste("the embedding", quoted(embedding)))
}

# Returns the UMAP or t-SNE that is stored in `x`, or NULL.
stored_map <- function(x, cells) {
  stored <- stored_embeddings(x)
  name <- matching_embedding(names(stored), c("umap", "t.?sne"))
  map <- if (length(name) == 1 && !is.na(name)) stored[[name]]()
  if (NROW(map) == ncol(cells) && NCOL(map) >= 2) {
    `dimnames<-`(as.matrix(map)[, 1:2], list(NULL, paste(toupper(name), 1:2)))
  }
}

# An embedding as a matrix of doubles, in the order of the cells.
aligned_points <- function(embedding, cells) {
  points <- if (is_plain_table(embedding)) as.matrix(embedding)
  if (!is.numeric(points) || ncol(points) == 0) {
    fail("{.arg embedding} must be a name, or a numeric matrix of cells by coordinates, not {describe(embedding)}.")
  }
  names <- colnames(cells)
  if (!is.null(names) && !is.null(rownames(points)) && !identical(rownames(points), names)) {
    order <- match(names, rownames(points))
    if (anyNA(order) || anyDuplicated(order)) {
      fail(c(
        "{.arg embedding} is of other cells than {.arg x}.",
        i = "It has no row of its own for {.val {utils::head(names[is.na(order) | duplicated(order)], 3)}}."
      ))
    }
    points <- points[order, , drop = FALSE]
  }
  if (nrow(points) != ncol(cells)) {
    fail(c(
      "{.arg embedding} is of other cells: it has {nrow(points)} row{?s}, and {.arg x} has {ncol(cells)} cells.",
      i = if (ncol(points) == ncol(cells)) "It must be cells by coordinates: transpose it with {.fn t}."
    ))
  }
  if (!all(is.finite(c(min(points), max(points))))) {
    fail("{.arg embedding} has a missing or infinite value for cell {which(!is.finite(rowSums(points)))[1]}.")
  }
  if (is.double(points)) points else points + 0
}

# Computes a space from the cells' own values, for when there is no embedding. Returns the same fields as
# local_space(), without `map`.
own_space <- function(reading, members, settings) {
  count <- gene_count(reading)
  is_whole <- !holds_counts(reading) && count <= most_coordinates
  among_all <- function(points, used) {
    if (length(used) == ncol(reading$cells)) {
      points
    } else {
      `[<-`(matrix(0, ncol(reading$cells), ncol(points)), used, , points)
    }
  }
  if (is_whole && reading$recipe$method == "none") {
    used <- sort(unlist(members, use.names = FALSE))
    points <- marker_values(reading$cells, used, reading$features %||% seq_len(count))
    if (all(is.finite(c(min(points), max(points))))) {
      return(list(points = among_all(points, used), members = members, described = count_of(count, "feature")))
    }
  }
  with_normalized(reading, NULL, members, settings$threads, across_types = TRUE, function(reading, members) {
    used <- sort(unlist(members, use.names = FALSE))
    # With few markers, all components are kept. They are then only a rotation, which changes no distance.
    points <- embed_cells(reading, used, list(used), if (is_whole) count else settings$components, settings$threads)[[
      1
    ]]
    described <- if (is_whole) count_of(count, "feature") else count_of(ncol(points), "principal component")
    list(points = among_all(points, used), members = members, described = described)
  })
}
