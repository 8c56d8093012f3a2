# The features of each sample from which an outcome is predicted. None of them may depend on the outcome.
#
# Samples as `measured` are a list of their `names`, their table `meta`, the `kind` of data, and `blocks`. A block has
# the `values` of samples × features, and the `cluster` whose expression they are, or NA. If the values are the
# logarithms of the types' counts, it `is_composition`.

# So many genes of each type are used, and a sample needs so many of its cells.
most_outcome_genes <- 1000
fewest_outcome_cells <- 3

is_sample_table <- function(x, asked) {
  is.null(asked$clusters) && (is_plain_table(x) || is.table(x))
}

# `columns` are those of the design. Cells are grouped by them into samples.
measure_samples <- function(x, asked, columns, counts_types, threads) {
  if (is_sample_table(x, asked)) {
    return(measured_table(x, asked, columns))
  }
  if (is_pseudobulk(x)) {
    check_for_pseudobulk(x, asked)
    return(measured_pseudobulk(x))
  }
  cells <- request_cells(x, new_request(asked, replicates = columns))
  reading <- new_reading(cells, new_request(asked, meta.data = NULL, assay = NULL, layer = NULL), threads)
  refuse_sketch(if (counts_types) cells, reading$types)
  samples <- intersect(columns, names(reading$meta))
  if (length(samples) == 0) {
    fail("The cells have no column {.or {.val {columns}}} to tell their samples apart.")
  }
  settings <- unclass(asked)[c("clusters", "normalize", "cofactor")]
  sums <- rlang::inject(pseudobulk(cells, samples = samples, threads = threads, !!!settings))
  measured <- measured_pseudobulk(sums)
  naming <- intersect(effect_columns(new_request(asked, fixed.effects = NULL)), samples)
  if (length(naming) > 0) {
    measured$names <- make.unique(level_names(sums$samples[naming], seq_along(measured$names)))
  }
  # A new cohort must be transformed alike.
  cofactor <- reading$recipe$cofactor
  measured$cofactor <- if (length(unique(cofactor)) > 1) stats::setNames(cofactor, rownames(cells)) else cofactor[1]
  measured
}

measured_pseudobulk <- function(x) {
  count <- nrow(x$samples)
  check_outcome_samples(count)
  are_counts <- x$values$normalize == "relative"
  genes <- rownames(x$features) %||% as.character(seq_len(nrow(x$features)))
  # The mitochondrial share follows the handling of a sample.
  kept <- setdiff(seq_along(genes), if (are_counts) find_mitochondrial(x$features))
  of_type <- function(type, name) {
    enough <- type$cells >= fewest_outcome_cells
    sums <- t(type$sums[kept, enough, drop = FALSE])
    values <- matrix(NA_real_, count, length(kept), dimnames = list(NULL, genes[kept]))
    means <- sums / if (are_counts) rowSums(sums) else type$weight[enough]
    values[type$of_sample[enough], ] <- if (are_counts) log1p(1e4 * means) else means
    list(cluster = name, values = values)
  }
  counts <- do.call(cbind, lapply(x$types, function(type) replace(numeric(count), type$of_sample, type$all_cells)))
  list(
    names = x$sample_names,
    meta = x$samples,
    kind = if (are_counts) "counts of genes in cells" else "values of cells",
    blocks = c(if (ncol(counts) > 1) list(composition_block(counts)), unname(Map(of_type, x$types, names(x$types))))
  )
}

composition_block <- function(counts) {
  logs <- log(counts + 0.5)
  logs[rowSums(counts) == 0, ] <- NA
  list(cluster = NA_character_, values = logs - rowMeans(logs), is_composition = TRUE)
}

# A data frame with a row for each sample, or a matrix with a column for each.
measured_table <- function(x, asked, columns) {
  if (is.data.frame(x) && is.null(asked$meta.data)) {
    is_feature <- vapply(x, is.numeric, TRUE) & !names(x) %in% columns & !is_donor_name(names(x))
    is_feature <- is_feature & !is_block_name(names(x))
    meta <- as.data.frame(x)[!is_feature]
    values <- as.matrix(as.data.frame(x)[is_feature])
    naming <- Find(function(own) !is_number(own) && !anyDuplicated(own), meta)
    names <- if (.row_names_info(x) > 0 || is.null(naming)) rownames(x) else as.character(naming)
  } else {
    check_outcome_samples(ncol(x))
    values <- unclass(as.matrix(x))
    samples <- with_cell_data(matrix_cell_set(values), asked$meta.data %||% data.frame(row = seq_len(ncol(x))))
    refuse_other_names(samples)
    meta <- cell_data(samples)
    names <- colnames(x) %||% as.character(seq_len(ncol(x)))
    values <- t(values)
  }
  check_outcome_samples(nrow(values))
  if (!is.numeric(values) || length(values) == 0 || any(is.infinite(values))) {
    fail("{.arg x} must have finite numbers to predict from, beside the columns of the design.")
  }
  colnames(values) <- colnames(values) %||% seq_len(ncol(values))
  is_counts <- !is.data.frame(x) || !is.null(asked$meta.data)
  is_counts <- is_counts && asked$normalize != "none" && isTRUE(all(values >= 0 & values == round(values)))
  block <- if (is_counts) composition_block(values) else list(cluster = NA_character_, values = values)
  kind <- if (is_counts) "a table of counts" else "a table of values"
  list(names = make.unique(names), meta = meta, kind = kind, blocks = list(block))
}

check_outcome_samples <- function(count) {
  if (count > most_crossed) {
    fail(
      "There are {count} samples, and the limit is {most_crossed}.",
      i = "If {.arg x} holds cells, name their types in {.arg clusters}, and use only columns that describe samples."
    )
  }
}

# The features of the `samples` that can be learned from, by block: their `feature`, `centre` and `spread`.
learned_features <- function(blocks, samples, features, from) {
  is_used <- function(block) if (isTRUE(block$is_composition)) "composition" %in% from else "expression" %in% from
  if (!is.null(features)) {
    report_unknown(as.character(features), unlist(lapply(blocks, function(block) colnames(block$values))), "features")
  }
  of_block <- function(block) {
    values <- block$values[samples, , drop = FALSE]
    scales <- feature_scales(values)
    names <- colnames(values)
    is_kept <- scales$spread > 1e-9 * abs(scales$centre) & colMeans(!is.na(values)) >= 0.5
    is_kept <- is_kept & !names %in% names[duplicated(names)]
    if (!is.null(features) && !(isTRUE(block$is_composition) && length(blocks) > 1)) {
      is_kept <- is_kept & names %in% features
    } else if (!is.na(block$cluster)) {
      is_kept <- is_kept & colMeans(values != 0, na.rm = TRUE) >= 0.5
      is_kept <- is_kept & rank(-scales$spread * is_kept, ties.method = "max") <= most_outcome_genes
    }
    kept <- which(is_kept)
    c(block[names(block) != "values"], list(feature = names[kept]), lapply(scales, `[`, kept))
  }
  found <- Filter(function(block) length(block$feature) > 0, lapply(Filter(is_used, blocks), of_block))
  if (length(found) == 0) {
    fail("No feature of the {.or {from}} varies between samples, and is measured in half of them.")
  }
  found
}

feature_scales <- function(values) {
  centre <- unname(colMeans(values, na.rm = TRUE))
  list(centre = centre, spread = unname(sqrt(rowMeans((t(values) - centre)^2, na.rm = TRUE))))
}

# In standard deviations. A wild value counts as four of them.
standardised <- function(values, scales = feature_scales(values)) {
  pmin(pmax(t((t(values) - scales$centre) / scales$spread), -4), 4)
}

# The `learned` features of some samples, standardised, with NA for what they lack. Features are matched by name.
feature_matrix <- function(learned, blocks, samples, rescale = FALSE) {
  of_block <- function(wanted) {
    is_same <- function(block) identical(block$cluster, wanted$cluster)
    values <- Find(is_same, blocks)$values[samples, , drop = FALSE] %||% matrix(NA_real_, length(samples))
    values <- values[, match(wanted$feature, colnames(values) %||% NA), drop = FALSE]
    if (isTRUE(wanted$is_composition)) {
      # Log ratios must be to the same types as in training.
      values <- values - rowMeans(values - rep(wanted$centre, each = nrow(values)), na.rm = TRUE)
    }
    standardised(values, if (rescale) feature_scales(values) else wanted)
  }
  unname(do.call(cbind, lapply(learned, of_block)))
}

# A missing value counts as average.
filled <- function(values) {
  replace(values, is.na(values), 0)
}
