# Counts the cells of each type in the samples of a design, from cells, a pseudobulk or a table.

# Returns the `design`, the `counts` of its samples × types, and any `parents` from cell_types(). Of the reading, only
# the labels are used. Each of its rows is one cell, unless `cells` gives their numbers.
counts_of_reading <- function(reading, design, cells = NULL) {
  refuse_sketch(reading$cells, reading$types)
  preparation <- reading$values[intersect(c("steps", "aligned"), names(reading$values))]
  if (!is.null(reading$gates)) {
    return(counts_of_gates(reading$cells, list(values = preparation), design, NULL))
  }
  samples <- function(codes) coded_factor(codes, seq_along(design$unit))
  of_type <- function(type) tapply(type$all_cells, samples(design$sample[type$of_sample]), sum, default = 0)
  counts <- if (!is.null(cells)) {
    tapply(cells, list(samples(design$sample), reading$types), sum, default = 0)
  } else if (is.null(reading$sums)) {
    `colnames<-`(class_counts(reading$types, samples(design$sample)), levels(reading$types))
  } else {
    do.call(cbind, lapply(reading$sums$types, of_type))
  }
  if (max(counts) == 1 && has_whole_samples(design)) {
    fail("No sample has a second cell of any type, so {.arg x} seems to hold sums, whose cells cannot be counted.")
  }
  list(design = design, counts = counts, parents = reading$parents, preparation = preparation)
}

# If `parent` has a value for each cell, returns each type's.
parents_of_cells <- function(cells, types, parent) {
  if (length(parent) != ncol(cells) && !(rlang::is_string(parent) && has_column(cells, parent))) {
    return(parent)
  }
  is_known <- !is.na(types)
  parent <- as_labels(per_cell(cells, parent, "parent"))[is_known]
  if (varies_within(parent, as.integer(types[is_known]))) {
    fail("Each type must have one {.arg parent}, but the cells of some type have several.")
  }
  stats::setNames(as.character(parent[first_of_each(as.integer(types[is_known]))]), levels(types))
}

counts_of_table <- function(x, asked) {
  meta.data <- asked$meta.data
  counts <- unclass(as.matrix(if (is.data.frame(x)) plain_columns(x) else x))
  is_counts <- is.numeric(counts) &&
    length(dim(counts)) == 2 &&
    length(counts) > 0 &&
    isTRUE(min(counts) >= 0 && max(counts) < Inf) &&
    (is.integer(counts) || all(counts == trunc(counts)))
  if (!is_counts || nrow(counts) > 5000 || is.null(meta.data)) {
    fail(
      "Without {.arg clusters}, {.arg x} must be whole counts of up to 5,000 types in each sample.",
      i = "{.arg meta.data} then has a row for each sample.",
      i = "Proportions will not do, since the test weighs each by its number of cells.",
      i = "If {.arg x} holds cells, name their types in {.arg clusters}."
    )
  }
  if (NROW(meta.data) != ncol(counts)) {
    fail(
      "{.arg meta.data} has {NROW(meta.data)} row{?s}, but there are {ncol(counts)} samples.",
      i = if (NROW(meta.data) == nrow(counts)) "The matrix must be types by samples: transpose it with {.fn t}."
    )
  }
  samples <- with_cell_data(matrix_cell_set(counts), meta.data)
  refuse_other_names(samples)
  meta <- cell_data(samples)
  name <- new_name("sample", names(meta))
  meta[[name]] <- make.unique(colnames(counts) %||% as.character(seq_len(ncol(counts))))
  design <- new_design(meta, with_samples_named(asked, name, meta), noun = "sample")
  rownames(counts) <- make.unique(rownames(counts) %||% as.character(seq_len(nrow(counts))))
  is_kept <- !is.na(design$sample)
  list(design = design, counts = rowsum(t(counts)[is_kept, , drop = FALSE], design$sample[is_kept]))
}
