# Checks that compare a study's samples. They find columns that are not markers, and samples that were transformed
# or compensated differently from the rest.

# A list of the labellings that may say which sample each cell comes from: its file, and any column with a name such
# as "sample" or "patient". `some` has the positions of the cells.
sample_labels <- function(cells, some) {
  table <- private(cells)$cell_data
  is_sample <- grepl("sample|patient|donor|subject|mouse|file|batch|well|^id$|^orig.ident$", names(table), TRUE)
  labels <- lapply(Filter(is_plain_vector, as.list(table)[is_sample]), `[`, some)
  files <- private(cells)$samples
  if (!is.null(files)) {
    file <- block_of(private(cells)$columns[some], files$sizes)
    labels <- c(list((files$table$file_name %||% seq_along(files$sizes))[file]), labels)
  }
  labels
}

# Whether each column of `values` is constant within samples, as age is. `values` has a row for each of the cells at
# the positions `some`. `roles` lists further labellings to try, each with a value for every cell.
is_sample_property <- function(cells, some, values, roles) {
  is_property <- FALSE
  for (labels in c(sample_labels(cells, some), lapply(roles, `[`, some))) {
    first <- match(labels, labels)
    if (length(unique(first)) <= length(first) / 2) {
      # A column of zeros is constant too, but it may be a marker that none of these cells expresses.
      is_property <- is_property |
        colSums(values != values[first, , drop = FALSE], na.rm = TRUE) == 0 & colSums(values != 0, na.rm = TRUE) > 0
    }
  }
  is_property
}

# The largest absolute value of each of `features` in a subset of each sample's cells, as a samples × features
# matrix. Samples with too few cells in the subset are left out.
sample_tops <- function(cells, kept, features) {
  sizes <- private(cells)$samples$sizes
  # With many files, a run of consecutive events from the middle of each is the quickest to read.
  some <- if (
    length(sizes) > 20 && length(kept) %in% c(0, sum(sizes)) && is_whole(private(cells)$columns, sum(sizes))
  ) {
    sequence(pmin(sizes, 50L), cumsum(sizes) - sizes + 1L + pmax(sizes - 50L, 0L) %/% 2L)
  } else {
    evenly_spaced(kept %||% seq_len(ncol(cells)), max(4000, 30 * length(sizes)))
  }
  values <- abs(marker_values(cells, some, features))
  values[!is.finite(values)] <- 0
  members <- lapply(sample_labels(cells, some), function(labels) split(seq_along(some), labels, drop = TRUE))
  members <- c(unlist(unname(members), recursive = FALSE), list("the data" = seq_along(some)))
  members <- members[lengths(members) >= 20]
  top <- function(rows) {
    own <- values[rows, , drop = FALSE]
    own[cbind(max.col(t(own), "first"), seq_along(features))]
  }
  matrix(vapply(members, top, numeric(length(features))), ncol = length(features), byrow = TRUE) |>
    `rownames<-`(names(members))
}

# Whether each sample looks transformed. Raw intensities reach the hundreds in some marker, whereas their asinh
# stays under ten in all of them.
looks_transformed <- function(tops) {
  rowSums(tops > 10) == 0 & rowSums(tops %% 1 != 0) > 0
}

refuse_mixed_scales <- function(cells, kept, features) {
  stains <- features[!is_scatter(channel_names_of(cells)[features])]
  if (length(stains) < 2 || length(sample_labels(cells, 1)) == 0) {
    return()
  }
  tops <- sample_tops(cells, kept, stains)
  odd <- rownames(tops)[looks_transformed(tops)]
  if (length(odd) > 0 && any(rowMeans(tops > 50) >= 0.25)) {
    refuse_scale("{.val {odd}} seem{?s/} to be transformed already, and the other samples do not.")
  }
}

# Stops if new cells are not on the scale that a model was fitted to. `trained` is the model's preprocessing, and
# `positions` are those of its markers in the new cells.
refuse_other_scale <- function(trained, cells, positions) {
  cofactor <- trained$cofactor %||% rep(NA_real_, length(positions))
  high <- ifelse(is.na(cofactor), trained$high, sinh(trained$high) * cofactor)
  is_stain <- !is_scatter(trained$markers)
  tops <- sample_tops(cells, NULL, positions)
  is_linear <- is_stain & high > 50
  if (sum(is_linear) >= max(2, sum(is_stain) / 4)) {
    odd <- rownames(tops)[looks_transformed(tops[, is_linear, drop = FALSE])]
    if (length(odd) > 0) {
      refuse_scale("The model was fitted to intensities, but those of {.val {odd}} seem to be transformed already.")
    }
  }
  is_small <- is_stain & is.na(cofactor) & pmax(high, -trained$low) <= 20
  odd <- rownames(tops)[rowSums(tops[, is_small, drop = FALSE] > 60) >= max(2, sum(is_small) / 4)]
  if (length(odd) > 0) {
    refuse_scale("The model was fitted to transformed values, but those of {.val {odd}} seem not to be.")
  }
  refuse_other_compensation(trained, cells)
}

refuse_scale <- function(problem, env = parent.frame()) {
  advice <- "Give every sample on one scale. For a transformed one, {.code cofactor * sinh(x)} is the way back."
  fail(c(problem, i = advice), "cellshift_other_scale", env)
}

# Whether the cells come from files that state a spillover, but were read without compensation.
is_uncompensated <- function(cells) {
  any(vapply(private(cells)$parts, function(part) isTRUE(part$is_uncompensated), TRUE))
}

refuse_other_compensation <- function(trained, cells) {
  # A model from release 0.2.0 has no `uncompensated`. Its `origin` says so if its files were compensated.
  was_plain <- trained$uncompensated %||%
    grepl("^(?!compensated values of ).*(FCS files|[.](fcs|lmd))$", trained$origin %||% "", TRUE, perl = TRUE)
  if (was_plain && isTRUE(private(cells)$compensated_unasked)) {
    fail(
      c(
        "The model was fitted to files that were read without compensation, and these were compensated.",
        i = "Read them with {.code read_fcs(compensate = FALSE)}, or fit the model again."
      ),
      "cellshift_other_scale"
    )
  }
  if (startsWith(trained$origin %||% "", "compensated values of ") && is_uncompensated(cells)) {
    fail(
      c(
        "The model was fitted to compensated values, and these files were read without compensation.",
        i = "Read them without {.code compensate = FALSE}, or fit the model again."
      ),
      "cellshift_other_scale"
    )
  }
}
