#' Open an h5ad file
#'
#' Reads the tables of cells and genes of an AnnData file, and leaves its matrix on disk. The functions of this
#' package read what they need a block at a time, so the file need not fit in memory. They also take the file's path
#' directly, in place of the result of this call.
#'
#' Files written by anndata 0.5 or later can be read. The matrix may be dense, or sparse by row (CSR) or by column
#' (CSC). It may be uncompressed, or compressed with gzip or LZF. A CSC matrix is copied to a temporary file when it
#' is first used: see `vignette("large-data")`. If the file changes or is removed after this call, there is an error
#' when it is next read.
#'
#' @param path The h5ad file.
#' @param layer Which matrix to use: `"X"`, `"raw"`, or the name of a layer. The default is the one that holds the
#'   counts: see [as_cell_set()].
#' @param name_by With `"symbol"`, genes are named by their symbols if the file's index has Ensembl IDs, as
#'   CELLxGENE's files do. `"id"` keeps the names in the index.
#' @return A `cell_set` of genes × cells. Its [cell_data()] is the file's `obs`, and its [feature_data()] is the
#' file's `var`.
#' @seealso [write_h5ad()], [read_10x()]
#' @examples
#' sim <- simData(nct = 2, N1 = 3, N2 = 3, G = 50, nn = 5)
#' path <- write_h5ad(as_cell_set(sim$Y, sim$meta.data), tempfile(fileext = ".h5ad"))
#' cells <- read_h5ad(path)
#' cells
#' scDist(cells, fixed.effects = "response", random.effects = "patient", clusters = "clusters")
#' @export
read_h5ad <- function(path, layer = NULL, name_by = c("symbol", "id")) {
  check_file(path)
  name_by <- check_choice(name_by, c("symbol", "id"))
  file <- stamp_file(existing_paths(path, "path"))
  matrices <- h5ad_matrices(file)
  obs <- read_frame(file, "obs")
  open <- function(layer) {
    cells <- h5ad_cell_set(file, matrices, layer, obs)
    with_values(if (name_by == "symbol") with_symbols(cells) else cells)
  }
  if (!is.null(layer)) {
    return(open(layer))
  }
  chosen <- choose_matrix(names(matrices), "X", open)
  raw <- names(matrices)[matrices %in% c("raw/X", "raw.X")]
  has_more <- length(raw) > 0 && length(read_frame(file, sub("X$", "var", matrices[[raw]]))$index) > nrow(chosen)
  if (has_more) with_all_genes(chosen, open(raw), raw) else chosen
}

# scanpy keeps all the genes in `raw` before it cuts the other matrices to the variable ones. `raw` is used if it holds
# the same counts as the `chosen` matrix.
with_all_genes <- function(chosen, raw, name) {
  if (matrix_rank(raw) > 2) {
    tell("Read {nrow(chosen)} genes. {.field raw} has {nrow(raw)}, but their counts cannot be recovered.")
    return(chosen)
  }
  genes <- intersect(rownames(chosen), rownames(raw))
  shares <- function(cells) {
    counts <- as.matrix(as_counts(cells, values_of(cells))[, evenly_spaced(seq_len(ncol(cells)), 20)])
    proportions(counts[genes, , drop = FALSE], 2)
  }
  if (!isTRUE(all.equal(shares(chosen), shares(raw), tolerance = 1e-4))) {
    fail(
      "{private(chosen)$origin} has {nrow(chosen)} genes, and {.val {name}} has other counts of {nrow(raw)}.",
      i = "Choose one with {.arg layer}."
    )
  }
  raw
}

# The HDF5 paths of the file's matrices, named as the argument `layer` names them.
h5ad_matrices <- function(file) {
  top <- read_node(file, "")$children
  if (!all(c("obs", "var") %in% top)) {
    refuse_file(file, "it is not an h5ad file, having no {.field obs} and {.field var}. Try {.fn read_10x}")
  }
  layers <- if ("layers" %in% top) read_node(file, "layers")$children
  raw <- if ("raw" %in% top && "X" %in% read_node(file, "raw")$children) "raw/X" else intersect("raw.X", top)
  nodes <- c(X = "X", stats::setNames(sprintf("layers/%s", layers), layers))
  c(nodes, stats::setNames(raw, rep(if ("raw" %in% layers) "raw.X" else "raw", length(raw))))
}

h5ad_cell_set <- function(file, matrices, layer, obs) {
  name <- matrices[[check_choice(layer, names(matrices))]]
  var <- read_frame(file, if (name %in% c("raw/X", "raw.X")) sub("X$", "var", name) else "var")
  node <- read_node(file, name)
  shape <- c(length(obs$index), length(var$index))
  part <- if (is.null(node) || identical(node$attributes[["encoding-type"]], "null")) {
    new_part("absent", shape[1], file = file, others = names(matrices)[-1])
  } else {
    stated <- node$attributes$shape %||% node$attributes$h5sparse_shape %||% node$shape
    if (!identical(stated, as.double(shape))) {
      refuse_file(file, "its {.field {name}} does not have the {shape[1]} cells and {shape[2]} genes of its tables")
    }
    format <- c(node$attributes[["encoding-type"]], node$attributes$h5sparse_format)
    hdf5_part(file, name, shape[2], shape[1], by_gene = any(startsWith(as.character(format), "csc")))
  }
  # Python's FCS readers put the channels' keywords in `var`, which shows that the values are intensities.
  if (any(c("$PnB", "$PnR", "PnB", "PnR") %in% names(var$table)) && !"channel_name" %in% names(var$table)) {
    var$table <- cbind(channel_table(as.character(var$table[["channel"]] %||% var$index), var$index), var$table)
  }
  rownames(var$table) <- make.unique(var$index)
  origin <- paste(quoted(layer), "of", basename(file$path))
  file_cell_set(list(part), var$table, origin, feature_names = var$index, cell_names = obs$index, cell_data = obs$table)
}

# Reads an AnnData data frame. Returns its `index`, and its other columns as a `table`.
read_frame <- function(file, name) {
  node <- read_node(file, name, with_values = TRUE) %||% refuse_file(file, "it lacks {.field {name}}")
  if (is.null(node$children)) {
    columns <- legacy_columns(file, node$values)
  } else {
    stated <- node$attributes[["column-order"]]
    index <- node$attributes[["_index"]] %||% "_index"
    names <- c(index, if (is.character(stated)) setdiff(stated, index))
    levels <- if ("__categories" %in% node$children) read_node(file, paste0(name, "/__categories"))$children
    columns <- lapply(rlang::set_names(names), function(column) {
      values <- read_frame_column(file, paste0(name, "/", column))
      if (column %in% levels) categorical(file, values, paste0(name, "/__categories/", column)) else values
    })
  }
  index <- if (length(columns) > 0) columns[[1]]
  if (is.null(index)) {
    refuse_file(file, "its {.field {name}} has no index")
  }
  is_plain <- vapply(columns[-1], function(values) is.atomic(values) && length(values) == length(index), TRUE)
  if (!all(is_plain)) {
    caution("Left out {.val {names(which(!is_plain))}} of {.field {name}}, which R cannot hold.")
  }
  list(index = as.character(index), table = list2DF(columns[-1][is_plain], length(index)))
}

# Before anndata 0.7, a data frame was one compound dataset, with its levels elsewhere.
legacy_columns <- function(file, columns) {
  elsewhere <- read_node(file, "uns")$children
  for (name in names(columns)[paste0(names(columns), "_categories") %in% elsewhere]) {
    if (is.integer(columns[[name]])) {
      columns[[name]] <- categorical(file, columns[[name]], paste0("uns/", name, "_categories"))
    }
  }
  if (is.list(columns)) columns
}

read_frame_column <- function(file, name) {
  node <- read_node(file, name, with_values = TRUE)
  part <- function(child) paste0(name, "/", child)
  if (all(c("codes", "categories") %in% node$children)) {
    return(categorical(file, read_vector(file, part("codes")), part("categories"), node$attributes$ordered))
  }
  if (all(c("values", "mask") %in% node$children)) {
    return(replace(read_vector(file, part("values")), as.logical(read_vector(file, part("mask"))), NA))
  }
  # pandas writes a missing number as NaN.
  if (is.double(node$values)) nan_as_na(node$values) else node$values
}

categorical <- function(file, codes, name, ordered = read_node(file, name)$attributes$ordered) {
  levels <- read_frame_column(file, name)
  # Levels that are whole numbers are written out in full, and not as 1e+05.
  if (is.double(levels)) {
    levels <- format(levels, digits = 15, scientific = FALSE, trim = TRUE, drop0trailing = TRUE)
  }
  if (!is.integer(codes) || any(codes >= length(levels)) || anyDuplicated(levels)) {
    refuse_file(file, "the codes of {.field {name}} do not fit its categories")
  }
  class <- c(if (isTRUE(ordered == 1)) "ordered", "factor")
  structure(replace(codes + 1L, codes < 0, NA), levels = as.character(levels), class = class)
}
