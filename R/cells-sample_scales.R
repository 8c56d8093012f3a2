# Finds samples that were transformed or compensated differently from the rest, or from a model's training cells.

# A list of the labellings of the cells at the positions `some`: their files, and then each column of their table
# that is not also a feature.
cell_labellings <- function(cells, some) {
  table <- as.list(private(cells)$cell_data)
  labels <- lapply(Filter(is_plain_vector, table[!names(table) %in% rownames(cells)]), `[`, some)
  files <- private(cells)$samples
  if (!is.null(files)) {
    file <- block_of(private(cells)$columns[some], files$sizes)
    labels <- c(list((files$table$file_name %||% seq_along(files$sizes))[file]), labels)
  }
  labels
}

# Reads `features` in some cells of each sample. Returns their absolute `values`, and the `labellings` of those cells.
sampled_sizes <- function(cells, kept, features) {
  sizes <- private(cells)$samples$sizes
  # With many files, a run of consecutive events from the middle of each is the quickest to read.
  has_all <- length(kept) %in% c(0, sum(sizes)) && is_whole(private(cells)$columns, sum(sizes))
  some <- if (length(sizes) > 20 && has_all) {
    sequence(pmin(sizes, 50L), cumsum(sizes) - sizes + 1L + pmax(sizes - 50L, 0L) %/% 2L)
  } else {
    evenly_spaced(kept %||% seq_len(ncol(cells)), if (is.null(sizes)) 20000 else max(4000, 30 * length(sizes)))
  }
  values <- abs(marker_values(cells, some, features))
  values[!is.finite(values)] <- 0
  list(values = values, labellings = c(list(rep("the data", length(some))), unname(cell_labellings(cells, some))))
}

# The names of the groups of cells in which all of `features` look transformed. A file is a sample, but the cells of
# any other label may be a type that is dim in those markers. They must look transformed in all the stains, by the test
# for dim markers.
transformed_groups <- function(cells, kept, features) {
  stains <- if (nrow(cells) <= 1000) which(is_default_marker(cells) & !is_scatter(channel_names_of(cells)))
  read <- sampled_sizes(cells, kept, union(features, stains))
  is_sample <- seq_along(read$labellings) <= 1 + !is.null(private(cells)$samples)
  is_large <- function(values) rowSums(values > largest_transformed) > 0
  of_labels <- function(labels, is_sample) {
    values <- read$values[, if (is_sample) seq_along(features) else TRUE, drop = FALSE]
    first <- match(labels, labels)
    is_small <- tabulate(first)[first] >= (if (is_sample) 20 else 100) & !labels %in% labels[is_large(values)]
    looks_transformed <- function(rows) {
      own <- values[rows, , drop = FALSE]
      shapes <- list(top = apply(own, 2, max), high = apply(own, 2, stats::quantile, 0.9))
      any(own %% 1 != 0) && any(is_transformed(shapes, may_be_dim = !is_sample))
    }
    names(Filter(looks_transformed, split(which(is_small), as.character(labels[is_small]))))
  }
  unique(unlist(Map(of_labels, read$labellings, is_sample)))
}

# Whether each of `features` is so bright that it cannot have been transformed.
are_bright <- function(cells, kept, features) {
  colSums(sampled_sizes(cells, kept, features)$values > surely_linear) > 0
}

surely_linear <- 50

refuse_mixed_scales <- function(cells, kept, features) {
  stains <- features[!is_scatter(channel_names_of(cells)[features])]
  odd <- if (length(stains) >= 2 && length(cell_labellings(cells, 1)) > 0) transformed_groups(cells, kept, stains)
  if (length(odd) > 0 && mean(are_bright(cells, kept, stains)) >= 0.25) {
    refuse_scale("{.val {odd}} seem{?s/} to be transformed already, and the other cells do not.")
  }
}

# Stops or warns if new cells are not on the scale that a model was fitted to, since its cut-offs hold only there.
# `positions` are those of its markers in the new cells.
check_same_scale <- function(model, cells, positions) {
  trained <- upgraded(model)$preprocessing
  if (!is.null(trained$common_scale) && !identical(trained$common_scale$id, private(cells)$alignment$common_scale$id)) {
    caution(
      "The model was fitted to aligned batches, and these cells have not been brought to the same scale.",
      i = if (!is.null(trained$common_scale$donors)) "Give the model to {.fn align_batches} as {.arg reference}.",
      class = "cellshift_unaligned"
    )
  }
  cofactor <- trained$cofactor %||% rep(NA_real_, length(positions))
  high <- ifelse(is.na(cofactor), trained$high, sinh(trained$high) * cofactor)
  is_stain <- !is_scatter(trained$markers)
  enough <- max(2, sum(is_stain) / 4)
  is_linear <- is_stain & high > surely_linear
  odd <- if (sum(is_linear) >= enough) transformed_groups(cells, NULL, positions[is_linear])
  if (length(odd) > 0) {
    refuse_scale("The model was fitted to intensities, but those of {.val {odd}} seem to be transformed already.")
  }
  is_small <- is_stain & is.na(cofactor) & pmax(high, -trained$low) <= largest_transformed
  if (sum(is_small) >= enough && sum(are_bright(cells, NULL, positions[is_small])) >= enough) {
    refuse_scale("The model was fitted to transformed values, but some or all of these seem not to be.")
  }
  refuse_other_compensation(trained, cells)
}

refuse_scale <- function(problem, env = parent.frame()) {
  advice <- "Give every sample on one scale. For a transformed one, {.code cofactor * sinh(x)} is the way back."
  fail(problem, i = advice, class = "cellshift_other_scale", env = env)
}

# Whether the spillover of the cells was "applied" by this package, or "skipped" though their files state one.
compensation_of <- function(cells) {
  field <- function(name) unlist(lapply(private(cells)$parts, `[[`, name))
  if (length(field("unmixing")) > 0) {
    "applied"
  } else if (any(field("is_uncompensated"))) {
    "skipped"
  } else {
    "none"
  }
}

refuse_other_compensation <- function(trained, cells) {
  if (identical(trained$compensation, "skipped") && isTRUE(private(cells)$compensated_unasked)) {
    fail(
      "The model was fitted to files that were read without compensation, and these were compensated.",
      i = "Read them with {.code read_fcs(compensate = FALSE)}, or fit the model again.",
      class = "cellshift_other_scale"
    )
  }
  if (identical(trained$compensation, "applied") && compensation_of(cells) == "skipped") {
    fail(
      "The model was fitted to compensated values, and these files were read without compensation.",
      i = "Read them without {.code compensate = FALSE}, or fit the model again.",
      class = "cellshift_other_scale"
    )
  }
}
