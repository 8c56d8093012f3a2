# The space in which local_effects() finds each cell's neighbours.

# Values with at most this many features are used as they are. Others are reduced to principal components.
most_coordinates <- 60

# Chooses the space. Returns its `points`, with a row for each cell, and the rows of each type as `members`.
# `described` names the space in words, and `map` is any stored UMAP or t-SNE.
local_space <- function(x, reading, design, embedding, settings) {
  members <- type_members(reading, design)
  stored <- stored_embeddings(x)
  given <- given_space(stored, reading$cells, embedding)
  is_as_stored <- is.matrix(x) && is.double(x) && identical(dim(x), c(ncol(reading$cells), gene_count(reading)))
  if (is.null(given) && is_as_stored && reading$recipe$method == "none" && nrow(x) != ncol(x) && all_finite(x)) {
    given <- list(points = x, described = count_of(ncol(x), "coordinate"))
  }
  space <- if (is.null(given)) own_space(reading, members, settings) else c(given, list(members = members))
  space <- with_equal_depth(space, reading, design, !is.null(embedding), settings)
  c(space, list(map = stored_map(stored, reading$cells)))
}

# This makes no copy of a large matrix.
all_finite <- function(values) {
  is.finite(min(values)) && is.finite(max(values))
}

# Whether `x` is a table with a row for each cell, and not a matrix of features × cells.
is_coordinate_table <- function(x, meta.data) {
  if (!is_plain_table(x) || is.null(meta.data) || nrow(x) != NROW(meta.data)) {
    return(FALSE)
  }
  # Only the cells' names can show which way round a square table is.
  is_named <- vapply(1:2, function(side) setequal(dimnames(x)[[side]], rownames(meta.data)), TRUE)
  if (ncol(x) == nrow(x) && sum(is_named) != 1) {
    fail(
      "{.arg x} is square, so its cells could be its rows or its columns.",
      i = "Name them as the rows of {.arg meta.data} are named."
    )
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

# Returns the first name that matches a pattern, or NULL. Earlier patterns are preferred.
matching_embedding <- function(names, patterns) {
  Find(nzchar, unlist(lapply(patterns, grep, names, ignore.case = TRUE, value = TRUE)))
}

# Finds the embedding that the user gave, or a suitable one of those `stored`. Returns its `points` as cells ×
# coordinates, and its name in words as `described`. Returns NULL if there is none.
given_space <- function(stored, cells, embedding) {
  # A map such as a UMAP distorts densities, so it is used only when it is asked for.
  usable <- grep("umap|t.?sne", names(stored), ignore.case = TRUE, value = TRUE, invert = TRUE)
  embedding <- embedding %||% matching_embedding(usable, c("harmony|integrated|scvi|mnn|corrected", "pca|lsi"))
  if (is.null(embedding)) {
    return(NULL)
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

# Returns the UMAP or t-SNE among the `stored` embeddings, or NULL.
stored_map <- function(stored, cells) {
  name <- matching_embedding(names(stored), c("umap", "t.?sne"))
  map <- if (!is.null(name)) stored[[name]]()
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
      fail(
        "{.arg embedding} is of other cells than {.arg x}.",
        i = "It has no row of its own for {.val {utils::head(names[is.na(order) | duplicated(order)], 3)}}."
      )
    }
    points <- points[order, , drop = FALSE]
  }
  if (nrow(points) != ncol(cells)) {
    fail(
      "{.arg embedding} is of other cells: it has {nrow(points)} row{?s}, and {.arg x} has {ncol(cells)} cells.",
      i = if (ncol(points) == ncol(cells)) "It must be cells by coordinates: transpose it with {.fn t}."
    )
  }
  if (!all_finite(points)) {
    fail("{.arg embedding} has a missing or infinite value for cell {which(!is.finite(rowSums(points)))[1]}.")
  }
  if (is.double(points)) points else points + 0
}

# Computes a space from the cells' own values, for when there is no embedding. Returns the same fields as
# local_space(), without `map`.
own_space <- function(reading, members, settings) {
  count <- gene_count(reading)
  is_whole <- !holds_counts(reading) && count <= most_coordinates
  as_space <- function(points, members) {
    used <- members_in_order(members)
    if (length(used) < ncol(reading$cells)) {
      points <- `[<-`(matrix(0, ncol(reading$cells), ncol(points)), used, , points)
    }
    described <- if (is_whole) count_of(count, "feature") else count_of(ncol(points), "principal component")
    list(points = points, members = members, described = described)
  }
  if (is_whole && reading$recipe$method == "none") {
    points <- marker_values(reading$cells, members_in_order(members), reading$features %||% seq_len(count))
    if (all_finite(points)) {
      return(as_space(points, members))
    }
  }
  # With few markers, all components are kept. They are then only a rotation, which changes no distance.
  components <- if (is_whole) count else settings$components
  with_normalized(reading, NULL, members, settings$threads, across_types = TRUE, function(reading, members) {
    used <- members_in_order(members)
    as_space(embed_cells(reading, used, list(used), components, settings$threads)[[1]], members)
  })
}

members_in_order <- function(members) {
  sort(unlist(members, use.names = FALSE))
}
