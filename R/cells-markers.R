# Cytometry input: which of its columns are markers.

# As as_cell_set(), but for the cytometry functions, where a plain table is cells × markers. `wanted` lists the
# user's arguments that may name a column of a matrix, so that those columns can be used as labels.
as_marker_set <- function(x, assay = NULL, layer = NULL, wanted = list()) {
  if (!is_plain_table(x) || !is.null(assay) || !is.null(layer)) {
    return(as_cell_set(x, assay = assay, layer = layer))
  }
  if (is.data.frame(x)) {
    table <- plain_columns(x)
    # A column with nothing in it is read from a file as logical.
    is_blank <- function(column) is.logical(column) && is.na(column[1]) && all(is.na(column))
    stored <- lapply(table, function(column) if (is_blank(column)) as.integer(column) else column)
    stored <- Filter(function(column) is.numeric(column) && is_plain_vector(column), stored)
    markers <- names(stored)
    cell_names <- if (.row_names_info(table) > 0) rownames(table)
  } else {
    stored <- as_storage(as.matrix(x))
    markers <- usable_names(colnames(x)) %||% paste0("V", seq_len(ncol(x)))
    named <- unlist(Filter(function(value) is.character(value) && length(value) < nrow(x), wanted))
    columns <- sapply(intersect(named, markers), function(name) x[, match(name, markers)], simplify = FALSE)
    table <- list2DF(columns, nrow(x))
    cell_names <- rownames(x)
  }
  parts <- list(new_part("by_marker", nrow(table), by_marker = stored))
  new_cell_set(parts, length(markers), markers, cell_names, table, "the table", by_position = is.null(colnames(x)))
}

is_plain_table <- function(x) {
  is.data.frame(x) || is.matrix(x) && !isS4(x) || inherits(x, "Matrix")
}

marker_names <- function(cells) {
  rownames(cells) %||% paste0("V", seq_len(nrow(cells)))
}

# Reads an argument that is a column's name or one value per cell, and returns a factor.
cell_labels <- function(cells, values, argument) {
  if (is.atomic(values) && length(values) == nrow(cells) && length(values) != ncol(cells) && length(values) > 1) {
    refuse_transposed(cells)
  }
  as_labels(per_cell(cells, values, argument))
}

refuse_transposed <- function(cells) {
  fail(
    "The data have {ncol(cells)} cell{?s} and {nrow(cells)} marker{?s}, so they look transposed.",
    i = "A plain matrix must be cells by markers here: use {.fn t}.",
    class = "cellshift_transposed"
  )
}

# Returns the `positions` and `names` of the markers to use, and the names that were `left_out` by
# default. `roles` lists the user's arguments that describe the cells, such as labels and samples.
# Their columns are never markers by default.
choose_markers <- function(cells, markers, roles) {
  available <- marker_names(cells)
  if (is.null(markers)) {
    is_marker <- is_default_marker(cells) & !available %in% bookkeeping_columns(cells, roles)
    positions <- which(is_marker)
  } else if (is.character(markers) || is.factor(markers)) {
    positions <- find_markers(cells, unique(feature_aliases(cells, as.character(markers))))
  } else {
    positions <- unique(resolve_index(markers, nrow(cells), NULL, "marker"))
  }
  if (length(positions) == 0) {
    fail("There is no marker to use among {.val {available}}.")
  }
  if (length(positions) > max(ncol(cells), 100) && private(cells)$parts[[1]]$kind == "by_marker") {
    refuse_transposed(cells)
  }
  refuse_twins(available, available[positions])
  list(positions = positions, names = available[positions], left_out = if (is.null(markers)) available[-positions])
}

# The names of the columns that are not markers by default. These are columns that one of `roles` names or
# duplicates, that software added, or that are empty.
bookkeeping_columns <- function(cells, roles) {
  named <- unlist(Filter(rlang::is_string, roles))
  given <- Filter(function(values) is.atomic(values) && length(values) == ncol(cells), roles)
  some <- evenly_spaced(seq_len(ncol(cells)), 500)
  values <- marker_values(cells, some, seq_len(nrow(cells)))
  repeats <- function(role) {
    numbers <- suppressWarnings(as.numeric(if (is.factor(role)) as.character(role[some]) else role[some]))
    colSums(values != numbers, na.rm = TRUE) == 0 & colSums(values == numbers, na.rm = TRUE) > 0
  }
  labels <- c(given, private(cells)$cell_data[intersect(named, names(private(cells)$cell_data))])
  is_bookkeeping <- colSums(!is.na(values)) == 0 | is_added_column(cells, some, seq_len(nrow(cells)), labels)
  c(named, marker_names(cells)[which(Reduce(`|`, lapply(given, repeats), is_bookkeeping))])
}

# Whether each of `features` shows that software added it, in the cells at the positions `some`. Such a column holds
# flags or codes, numbers the events, or has one value for each label, as age has for each sample. `roles` lists
# further labellings to try, each with a value for every cell.
is_added_column <- function(cells, some, features, roles = list()) {
  # So many features are genes, of which the rare ones would pass for flags.
  if (length(features) > 1000) {
    return(logical(length(features)))
  }
  values <- marker_values(cells, some, features)
  every <- function(holds) colSums(!holds, na.rm = TRUE) == 0
  # A column of zeros may be a marker that none of these cells expresses.
  is_zero <- every(values == 0)
  is_whole <- every(values == trunc(values)) & !is_zero
  channels <- channel_names_of(cells)[features]
  is_measured <- grepl("-[AHW]$", channels) | has_metal(channels) | is_scatter(channels)
  is_flag <- is_whole & every(values == 0 | values == 1) & !is_measured
  is_code <- is_whole & !is_measured & sum(is_whole) < sum(!is_whole & !is_zero)
  is_added <- is_code | is_flag & length(features) <= 100 & !all(is_flag | is_zero)

  # An event's number starts again in each sample, so it rises from most cells to the next.
  if (length(some) >= 20) {
    run <- marker_values(cells, seq_len(min(ncol(cells), 200)), features)
    is_added <- is_added | is_whole & colMeans(diff(run) > 0, na.rm = TRUE) >= 0.9
  }
  codes <- lapply(which(is_added), function(at) values[, at])
  for (labels in c(cell_labellings(cells, some), lapply(roles, `[`, some), codes)) {
    first <- match(labels, labels)
    if (length(unique(first)) <= length(first) / 2) {
      is_repeated <- !every(values[duplicated(first), , drop = FALSE] == 0)
      is_added <- is_added | is_repeated & every(values == values[first, , drop = FALSE])
    }
  }
  unname(is_added %in% TRUE)
}

find_markers <- function(cells, wanted) {
  available <- marker_names(cells)
  aliases <- lapply(wanted, feature_aliases, cells = cells)
  # An alias is not followed if it leads to a marker that another of the wanted names already stands for.
  is_alias <- lengths(aliases) == 1 & !duplicated(aliases) & !aliases %in% wanted
  wanted[is_alias] <- unlist(aliases[is_alias])
  lacking <- setdiff(wanted, available)
  if (length(lacking) == 0) {
    refuse_twins(available, wanted)
    return(match(wanted, available))
  }
  if (all(wanted %in% colnames(cells))) {
    refuse_transposed(cells)
  }
  near <- if (!isTRUE(private(cells)$by_position)) near_matches(lacking, setdiff(available, wanted))
  text <- intersect(lacking, column_names(cells))
  fail(
    "The data lack {length(lacking)} marker{?s}: {.val {lacking}}.",
    i = if (length(near) > 0) "Did you mean {.val {near}}?",
    i = if (length(text) > 0) "{.val {text}} {?is/are} there, but not as numbers.",
    i = if (isTRUE(private(cells)$by_position)) "Markers are matched by name, and the columns have none.",
    class = "cellshift_missing_marker"
  )
}

refuse_twins <- function(available, wanted) {
  twins <- intersect(available[duplicated(available)], wanted)
  if (length(twins) > 0) {
    fail("More than one column is called {.val {twins}}, and markers are matched by name.")
  }
}

# Tells Rust which cells and markers to read, and with what cofactors. `cells` is NULL when all the stored cells are
# read in order, which saves a vector as long as the data.
describe_panel <- function(cells, kept, positions, cofactor = NULL) {
  columns <- if (is.null(kept)) private(cells)$columns else private(cells)$columns[kept]
  list(cells = if (!is_whole(columns, stored_cells(cells))) columns, markers = positions, cofactor = cofactor)
}

# A hash of each cell's values, or NA for a cell that has a missing or infinite value.
fingerprints <- function(cells, kept, positions, threads) {
  panel <- describe_panel(cells, kept, positions)
  call_on_cells(wrap__fingerprint_cells, cells, panel, threads = threads, task = "Checking cells")
}

without_gaps <- function(cells, kept, positions, threads) {
  is_complete <- if (length(kept) > 0) !is.na(fingerprints(cells, kept, positions, threads))
  if (!any(is_complete)) {
    fail("No cell is left that has a value for every marker.")
  }
  if (all(is_complete)) {
    return(kept)
  }
  tell("Left out {sum(!is_complete)} cell{?s} with a missing or infinite value.")
  kept[is_complete]
}

describe_fitted <- function(preprocessing) {
  listed <- function(names) toString(c(utils::head(names, 50), if (length(names) > 50) "..."))
  markers <- preprocessing$markers
  c(
    preprocessing$steps,
    Markers = sprintf("%d from %s: %s", length(markers), preprocessing$origin, listed(markers)),
    "Left out" = if (length(preprocessing$left_out) > 0) listed(preprocessing$left_out),
    Values = describe_cofactor(preprocessing$cofactor, preprocessing$reason)
  )
}

# The part of a model's preprocessing that comes before scaling: its markers and their transformation.
new_preprocessing <- function(cells, kept, markers, cofactor) {
  c(
    list(markers = markers$names, left_out = markers$left_out, origin = private(cells)$origin),
    choose_cofactor(cofactor, cells, kept, markers$positions),
    list(columns = if (isTRUE(private(cells)$by_position) || is.null(rownames(cells))) nrow(cells)),
    list(compensation = compensation_of(cells))
  )
}
