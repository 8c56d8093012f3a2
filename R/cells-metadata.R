# The table of cells: lining it up with the matrix, and reading its columns.

with_cell_data <- function(cells, meta.data) {
  if (length(dim(meta.data)) != 2) {
    fail(
      "{.arg meta.data} must be a data frame with a row for each cell, not {describe(meta.data)}.",
      i = if (is.character(meta.data)) "To use the container's own, name the arguments, as in {.code fixed.effects =}."
    )
  }
  meta <- plain_columns(meta.data)
  if (nrow(meta) != ncol(cells)) {
    fail(
      "{.arg meta.data} has {nrow(meta)} row{?s}, but there are {ncol(cells)} cells.",
      i = if (nrow(meta) == nrow(cells)) "The matrix must be genes by cells: transpose it with {.fn t}."
    )
  }
  # Only names can show that a square matrix is the wrong way round.
  lists <- function(names) !is.null(names) && any(vapply(c(list(rownames(meta)), meta), setequal, TRUE, names))
  if (nrow(cells) == ncol(cells) && lists(rownames(cells)) && !lists(colnames(cells))) {
    fail("{.arg meta.data} names the rows of the matrix, and must name its columns. Transpose it with {.fn t}.")
  }
  order <- cell_order(meta, colnames(cells))
  private(cells)$cell_data <- if (is.null(order)) meta else meta[order, , drop = FALSE]
  private(cells)[c("given_order", "samples")] <- list(order, NULL)
  cells
}

# Converts a table to a base data frame, keeping its column names. Nested tables in a Bioconductor table are dropped.
plain_columns <- function(table) {
  if (is.data.frame(table) || is.matrix(table) && !isS4(table)) {
    table <- as.data.frame(table)
    names(table) <- usable_names(names(table))
    is_foreign <- vapply(table, inherits, TRUE, c("Rle", "haven_labelled", "integer64"))
    for (at in which(is_foreign)) {
      table[[at]] <- as_plain_vector(table[[at]])
    }
    return(table)
  }
  columns <- lapply(as.list(table), as_plain_vector)
  names(columns) <- usable_names(names(columns))
  plain <- list2DF(Filter(is_plain_vector, columns), nrow(table))
  if (!anyDuplicated(rownames(table))) {
    rownames(plain) <- rownames(table)
  }
  plain
}

# The rows of `meta` in the order of the cells, or NULL when they are in that order already. Its row names or any of
# its columns may name the cells.
cell_order <- function(meta, cell_names) {
  row_names <- if (.row_names_info(meta) > 0) rownames(meta)
  is_numbered <- is.integer(attr(meta, "row.names"))
  if (is.null(cell_names) || !is_numbered && identical(row_names, cell_names)) {
    return(NULL)
  }
  # Few columns have a value of their own for each cell, so the names are seldom needed.
  delayedAssign("spelled", loose_labels(cell_names))
  could_name_cells <- function(values) {
    is_plain_vector(values) &&
      (is_text(values) || rlang::is_integerish(values)) &&
      !anyDuplicated(values) &&
      (if (is_text(values)) any else all)(loose_labels(utils::head(values, 20)) %in% spelled)
  }
  naming <- Filter(could_name_cells, as.list(meta))
  is_number <- vapply(naming, is.numeric, TRUE)
  # Subsetting a table leaves numbers as its row names, so a column of text comes before those.
  keys <- c(if (!is_numbered) list(row_names), naming[!is_number])
  order <- if (!anyDuplicated(cell_names)) {
    order_by_name(keys, cell_names, "meta.data") %||% order_by_number(naming[is_number], row_names, cell_names)
  }
  order <- order %||% order_by_barcode(c(list(row_names), meta), cell_names)
  if (is.unsorted(order)) order
}

# Cells that are named by numbers may be named by `columns` of numbers, or by the table's `row_numbers`. A column that
# has the names in their own order settles that, and otherwise all must agree.
order_by_number <- function(columns, row_numbers, cell_names) {
  orders <- lapply(columns, function(values) order_by_name(list(values), cell_names, "meta.data"))
  if (any(vapply(orders, identical, TRUE, seq_along(cell_names)))) {
    return(seq_along(cell_names))
  }
  if (length(columns) == 0) {
    return(order_by_name(list(row_numbers), cell_names, "meta.data"))
  }
  by_row <- match(cell_names, row_numbers %||% seq_along(cell_names))
  if (length(unique(c(orders, if (!anyNA(by_row)) list(by_row)))) > 1) {
    fail(
      "The matrix's columns could be named by the row numbers of {.arg meta.data}, or by {.val {names(columns)}}.",
      i = "Convert the column that names them with {.fn as.character}, or make it the row names."
    )
  }
  orders[[1]]
}

# Stops if a table of samples and its matrix both have names that could not be matched, unless each label of the table
# is a part of its column's name, as "s1" is of "T_s1".
refuse_other_names <- function(cells) {
  meta <- cell_data(cells)
  keys <- c(if (is.character(attr(meta, "row.names"))) list(rownames(meta)), Filter(is_plain_vector, as.list(meta)))
  names <- as_words(loose_labels(colnames(cells)))
  are_in <- function(key, names) {
    all(mapply(grepl, as_words(loose_labels(key)), names, MoreArgs = list(fixed = TRUE, useBytes = TRUE)))
  }
  is_name <- !vapply(keys, anyDuplicated, 0L)
  agrees <- vapply(keys, function(key) length(names) == 0 || are_in(key, names), TRUE)
  is_shuffled <- !agrees & vapply(keys, function(key) are_in(unique(key), paste(names, collapse = "|")), TRUE)
  is_other <- vapply(keys, is_text, TRUE) & (is_shuffled | is_name & !any(agrees & lengths(lapply(keys, unique)) > 1))
  if (any(is_other) && !any(is_name & agrees)) {
    fail(
      "The first sample is {.val {colnames(cells)[1]}}, but {.arg meta.data} has {.val {keys[is_other][[1]][1]}}.",
      i = "Give the samples the same names in both, or remove those of {.arg x} to match them by position."
    )
  }
}

is_text <- function(values) {
  is.character(values) || is.factor(values)
}

# Text with a space on each side of each word, so that a search finds only whole words.
as_words <- function(text) {
  sprintf(" %s ", gsub("[ -/:-@_]+", " ", text, perl = TRUE, useBytes = TRUE))
}

# Matches rows to cells by their barcodes. This is for cell names that repeat, or that include the sample's name in
# only one of the matrix and the table. Returns NULL if the rows should be taken in their given order.
order_by_barcode <- function(columns, cell_names) {
  barcodes <- function(names) sub("^.*?([ACGT]{8,}).*$", "\\1", as.character(names), perl = TRUE)
  columns <- Filter(is_text, columns)
  # Only a column that differs from cell to cell can name them.
  varies <- vapply(columns, function(values) mean(duplicated(utils::head(values, 20))) < 0.5, TRUE)
  wanted <- if (any(varies)) barcodes(cell_names)
  keys <- Filter(function(values) all(barcodes(utils::head(values, 20)) %in% wanted), columns[varies])
  if (length(keys) == 0 || any(vapply(keys, function(key) identical(barcodes(key), wanted), TRUE))) {
    return(NULL)
  }
  # Where a barcode is in two samples, the rest of its name tells them apart.
  is_sound <- function(order) !anyNA(order) && !anyDuplicated(order)
  order <- match(wanted, barcodes(keys[[1]]))
  for (labels in columns) {
    order <- if (is_sound(order)) order else match(as_words(cell_names), as_words(paste(labels, keys[[1]])))
  }
  if (!is_sound(order)) {
    fail(
      "{.arg meta.data} lists the cells in another order than the matrix, and their barcodes do not tell them apart.",
      i = "Give each cell a name of its own, such as its sample and its barcode, and use it in both."
    )
  }
  order
}

# Labels without what R and Seurat change in the names of columns: "7_b" becomes "X7_b" in read.csv(), and "g7-b" in
# AggregateExpression().
loose_labels <- function(labels) {
  labels <- sub("^[Xg](?=[0-9])", "", as.character(labels), perl = TRUE, useBytes = TRUE)
  gsub("[ -/:-@_]", ".", labels, perl = TRUE, useBytes = TRUE)
}

# The position of each of `names` in the first of `keys` that has them all, or NULL to match by position. It is an
# error if a key has only some of the names and in another order, because matching by position would then be wrong.
order_by_name <- function(keys, names, argument) {
  orders <- lapply(keys, function(key) {
    exact <- match(names, key)
    loose <- if (anyNA(exact)) match(loose_labels(names), loose_labels(key))
    if (is.null(loose) || anyDuplicated(loose, incomparables = NA)) exact else loose
  })
  order <- Find(Negate(anyNA), orders)
  partial <- Find(function(order) any(order != seq_along(order), na.rm = TRUE), orders)
  if (is.null(order) && !is.null(partial)) {
    fail(
      "The names in {.arg {argument}} are only partly those of the matrix's columns, and in another order.",
      i = "It has nothing for {.val {utils::head(names[is.na(partial)], 3)}}."
    )
  }
  order
}

column_names <- function(cells) {
  c(names(private(cells)$samples$table), names(private(cells)$cell_data))
}

# A feature's exact name never stands for a column in another case, so the gene KIT is not the column `kit`.
has_column <- function(cells, name) {
  available <- column_names(cells)
  isTRUE(name %in% available) || isTRUE(tolower(name) %in% available) && !name %in% rownames(cells)
}

# The column names of a sample sheet are put in lower case, so the user may write them in any case.
as_column_name <- function(name, available) {
  ifelse(!name %in% available & tolower(name) %in% available, tolower(name), name)
}

are_in_sheet <- function(cells, names) {
  all(as_column_name(names, column_names(cells)) %in% names(private(cells)$samples$table))
}

# A column's value for each cell. The sample sheet has a row for each sample, and is expanded to cells only here.
cell_column <- function(cells, name, argument) {
  table <- private(cells)$samples$table
  if (!are_in_sheet(cells, name)) {
    return(read_column(c(table, private(cells)$cell_data), name, argument))
  }
  spread_over_cells(cells, read_column(table, name, argument))
}

spread_over_cells <- function(cells, of_samples) {
  sizes <- private(cells)$samples$sizes
  columns <- private(cells)$columns
  if (!is_whole(columns, sum(sizes))) {
    return(unname(of_samples)[block_of(columns, sizes)])
  }
  `attributes<-`(rep.int(unclass(of_samples), sizes), attributes(unname(of_samples)))
}

read_column <- function(meta, name, argument) {
  name <- as_column_name(name, names(meta))
  if (!name %in% names(meta)) {
    near <- near_matches(name, names(meta))
    hint <- if (length(near) > 0) "Did you mean {.or {.val {near}}}?" else "Its columns are {.val {names(meta)}}."
    fail(
      "{.arg {argument}} names the column {.val {name}}, which the metadata lacks.",
      i = if (length(meta) > 0) hint else "Give the table of cells as {.arg meta.data}.",
      class = "cellshift_missing_column"
    )
  }
  if (sum(names(meta) %in% name) > 1) {
    fail("The metadata has more than one column called {.val {name}}.")
  }
  values <- as_plain_vector(meta[[name]])
  if (!is_plain_vector(values)) {
    fail("The column {.val {name}} must hold one number or label for each cell.")
  }
  values
}

# Reads an argument that is a column's name, one value per cell or a clustering, and returns a value for each cell.
per_cell <- function(cells, values, argument) {
  if (inherits(values, "cellshift_clusters")) {
    values <- labels_of_clusters(values, cells, argument)
  }
  values <- as_plain_vector(values)
  if (rlang::is_string(values) && ncol(cells) > 1) {
    return(cell_column(cells, values, argument))
  }
  is_named <- is_plain_vector(values) && !is.null(names(values)) && !is.null(colnames(cells))
  by_name <- if (is_named && !anyDuplicated(colnames(cells))) {
    order_by_name(list(names(values)), colnames(cells), argument)
  }
  if (!is.null(by_name)) {
    return(values[by_name])
  }
  if (!is_plain_vector(values) || length(values) != ncol(cells)) {
    fail("{.arg {argument}} must be a column's name or {ncol(cells)} values, one per cell, not {describe(values)}.")
  }
  is_order_moot <- is.null(private(cells)$given_order) || length(unique(values)) == 1
  if (is_order_moot) values else in_cell_order(cells, values, argument)
}

# The metadata was reordered to match the matrix, so unnamed `values` could follow either order. They are accepted
# only if they equal one of the metadata's columns, which shows their order.
in_cell_order <- function(cells, values, argument) {
  for (candidate in list(values[private(cells)$given_order], values)) {
    same <- function(column) identical(as.character(column), as.character(candidate))
    if (any(vapply(private(cells)$cell_data, same, TRUE))) {
      return(candidate)
    }
  }
  fail(
    "The metadata and the matrix list the cells in different orders, and {.arg {argument}} could follow either.",
    i = "Put it in the metadata, and give the column's name."
  )
}

# A table that has `columns`. It is the sample sheet if that has them all, which avoids a row for every cell.
samples_table <- function(cells, columns) {
  if (are_in_sheet(cells, columns)) private(cells)$samples$table else cell_data(cells)
}

# A hash of which cells of their files these are. Such cells may have no names, so this tells subsamples apart.
which_cells <- function(cells) {
  if (!is.null(private(cells)$samples)) rlang::hash(list(private(cells)$samples$sizes, private(cells)$columns + 0))
}

labels_of_clusters <- function(clusters, cells, argument) {
  if (length(unique(c(clusters$of_cells, which_cells(cells)))) > 1) {
    fail(
      "{.arg {argument}} are clusters of other cells than these.",
      i = "Keep the subsample that was clustered, and label other cells with {.fn fit_classifier}."
    )
  }
  clusters$cell_type %||% clusters$cluster
}

# Stops if only the cells of a Seurat sketch have `types`, since their numbers say nothing of the samples.
refuse_sketch <- function(cells, types) {
  is_within <- function(sketch) all(private(cells)$columns[!is.na(types)] %in% sketch)
  if (!is.null(cells) && any(vapply(private(cells)$sketches, is_within, TRUE))) {
    fail(
      "Only the cells of a sketch have types, and a sketch oversamples rare cells, so they cannot be counted.",
      i = "Label all the cells with {.fn Seurat::ProjectData}, and use the assay that has them all."
    )
  }
}
