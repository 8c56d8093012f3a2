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

# The `top` and `high` of each of `features`, as in marker_shapes(), in each group of cells that share a label. Both
# are groups × features matrices. `is_sample` marks the files and the whole data, since any other group may be a type
# of cell that is dim in every marker. Groups with too few of the cells that are read are left out.
group_shapes <- function(cells, kept, features) {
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
  labellings <- c(list(rep("the data", length(some))), unname(cell_labellings(cells, some)))
  members <- lapply(labellings, function(labels) {
    first <- match(labels, labels)
    is_used <- tabulate(first)[first] >= 20
    split(which(is_used), as.character(labels[is_used]))
  })
  is_sample <- rep(seq_along(members) <= 1 + !is.null(sizes), lengths(members))
  members <- unlist(members, recursive = FALSE)
  counts <- lengths(members)
  rows <- as.integer(unlist(members, use.names = FALSE))
  group <- rep(seq_along(members), counts)
  sorted <- apply(values, 2, function(own) own[rows][order(group, own[rows])], simplify = FALSE)
  below_top <- function(share) {
    do.call(cbind, lapply(sorted, `[`, cumsum(counts) - floor(share * counts)))
  }
  list(names = names(members), is_sample = is_sample, top = below_top(0), high = below_top(0.1))
}

# The names of the groups in which all of the `markers` look transformed.
transformed_groups <- function(shapes, markers = TRUE) {
  count <- function(holds) rowSums(holds[, markers, drop = FALSE])
  is_small <- count(!is_transformed(shapes)) == 0 & count(shapes$top %% 1 != 0) > 0
  unique(shapes$names[is_small & (shapes$is_sample | count(is_transformed(shapes, may_be_dim = TRUE)) > 0)])
}

refuse_mixed_scales <- function(cells, kept, features) {
  stains <- features[!is_scatter(channel_names_of(cells)[features])]
  if (length(stains) < 2 || length(cell_labellings(cells, 1)) == 0) {
    return()
  }
  shapes <- group_shapes(cells, kept, stains)
  odd <- transformed_groups(shapes)
  if (length(odd) > 0 && any(rowMeans(shapes$top > surely_linear) >= 0.25)) {
    refuse_scale("{.val {odd}} seem{?s/} to be transformed already, and the other cells do not.")
  }
}

# A marker that reaches this is bright enough for a sample under `largest_transformed` to stand out.
surely_linear <- 100

# Stops if new cells are not on the scale that a model was fitted to. `trained` is the model's preprocessing, and
# `positions` are those of its markers in the new cells.
refuse_other_scale <- function(trained, cells, positions) {
  cofactor <- trained$cofactor %||% rep(NA_real_, length(positions))
  high <- ifelse(is.na(cofactor), trained$high, sinh(trained$high) * cofactor)
  is_stain <- !is_scatter(trained$markers)
  enough <- max(2, sum(is_stain) / 4)
  shapes <- group_shapes(cells, NULL, positions)
  is_linear <- is_stain & high > surely_linear
  odd <- if (sum(is_linear) >= enough) transformed_groups(shapes, is_linear)
  if (length(odd) > 0) {
    refuse_scale("The model was fitted to intensities, but those of {.val {odd}} seem to be transformed already.")
  }
  is_small <- is_stain & is.na(cofactor) & pmax(high, -trained$low) <= largest_transformed
  odd <- unique(shapes$names[rowSums(shapes$top[, is_small, drop = FALSE] > surely_linear) >= enough])
  if (length(odd) > 0) {
    refuse_scale("The model was fitted to transformed values, but those of {.val {odd}} seem not to be.")
  }
  refuse_other_compensation(upgraded_preprocessing(trained), cells)
}

refuse_scale <- function(problem, env = parent.frame()) {
  advice <- "Give every sample on one scale. For a transformed one, {.code cofactor * sinh(x)} is the way back."
  fail(c(problem, i = advice), "cellshift_other_scale", env)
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
      c(
        "The model was fitted to files that were read without compensation, and these were compensated.",
        i = "Read them with {.code read_fcs(compensate = FALSE)}, or fit the model again."
      ),
      "cellshift_other_scale"
    )
  }
  if (identical(trained$compensation, "applied") && compensation_of(cells) == "skipped") {
    fail(
      c(
        "The model was fitted to compensated values, and these files were read without compensation.",
        i = "Read them without {.code compensate = FALSE}, or fit the model again."
      ),
      "cellshift_other_scale"
    )
  }
}

# Gives the preprocessing of a model from release 0.3.0 or earlier its `compensation`. Those releases recorded it in
# `origin`, and release 0.2.0 compensated no file unless it was asked to.
upgraded_preprocessing <- function(trained) {
  origin <- trained$origin %||% ""
  was_plain <- trained$uncompensated %||% grepl("(FCS files|[.](fcs|lmd))$", origin, ignore.case = TRUE)
  was_applied <- startsWith(origin, "compensated values of ")
  trained$compensation <- trained$compensation %||%
    if (was_applied) {
      "applied"
    } else if (was_plain) {
      "skipped"
    } else {
      "none"
    }
  trained
}
