#' Which cell types changed in number
#'
#' Tests each type's abundance between conditions, with the designs and replicates of [scDist()].
#'
#' @details
#' A sample shows only proportions, so when one type grows, every other type's share falls. Each type is
#' therefore compared with a reference made of the types that did not change. Those types all show the same
#' apparent change in share, so the reference is the largest group of types that agree. This assumes that most
#' types did not change. If two groups fit about equally well, the result says so, and its intervals and p-values
#' allow for either.
#'
#' With `parent`, the question is a different one: whether a type's share of its parent population changed,
#' as in "CD8 cells, of T cells". That needs no reference.
#'
#' @param x Cells in anything that [as_cell_set()] takes, a data frame with a row for each cell, a
#'   [pseudobulk()], or without `clusters` a matrix of counts of types × samples.
#' @param meta.data A data frame with a row for each cell, or for each sample of a matrix of counts. Leave it
#'   out to use the container's.
#' @param random.effects As in [scDist()]. For a matrix of counts it may be left out. The samples are then the
#'   replicates, unless a column with a name like `donor` or `patient` shows that some belong together.
#' @param parent Each type's parent population: a column name, one value per cell, or a vector named by type.
#'   Or the names of the types that make up one parent, of which only those are tested.
#' @inheritParams scDist
#' @return A data frame with a row for each type and contrast.
#'
#' | Column | Meaning |
#' |---|---|
#' | `cluster`, `contrast`, and any `parent` | The type, and what is compared |
#' | `estimate`, `low`, `high` | The log2 fold change, and its 95% interval |
#' | `p.val`, `p.adj` | `p.adj` is Benjamini and Hochberg's, over the rows |
#' | `percent.reference`, `percent` | The type's mean percentage of the cells, or of its parent, in each arm |
#' | `is.reference` | Whether the type was taken to stand still |
#' | `n.cells`, `note` | The type's cells, and why a figure is missing or in doubt |
#' @seealso [plot_abundance()], [score_effects()], [cell_abundance()]
#' @examples
#' set.seed(1)
#' samples <- data.frame(
#'   condition = rep(c("control", "treated"), each = 5), row.names = paste0("s", 1:10)
#' )
#' means <- outer(c(B = 200, CD4 = 900, CD8 = 500, NK = 150, Mono = 400, DC = 40), rep(1, 10))
#' means["Mono", 6:10] <- 1600
#' counts <- array(
#'   rnbinom(60, mu = means, size = 30), dim(means), list(rownames(means), rownames(samples))
#' )
#' abundance_effects(counts, samples, "condition")
#' @export
abundance_effects <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  parent = NULL,
  ref_level = NULL,
  contrasts = c("reference", "pairs", "overall"),
  slope = FALSE
) {
  asked <- design_request(
    meta.data,
    fixed.effects,
    random.effects,
    missing(random.effects),
    clusters,
    ref_level,
    slope,
    contrasts
  )
  meta.data <- given_table(meta.data)
  with_notices({
    counted <- if (is_pseudobulk(x)) {
      counts_of_pseudobulk(x, pseudobulk_design(x, meta.data, asked), parent)
    } else if (is.null(asked$clusters) && (is_plain_table(x) || is.table(x))) {
      counts_of_table(x, meta.data, asked, parent)
    } else {
      counts_of_cells(x, meta.data, asked, parent)
    }
    abundance_table(counted, asked)
  })
}

# Each of these returns the `design`, its `counts` as units × types, the `cells` that each of its rows
# stands for, and each type's `parent`.
counts_of_cells <- function(x, meta.data, asked, parent) {
  cells <- if (is.data.frame(x) && is.null(meta.data)) described_cells(x, list()) else as_cell_set(x, meta.data)
  if (asked$random_left_out || length(asked$random.effects) == 0) {
    fail(
      "A sample has only one count of each type, so name the samples or donors in {.arg random.effects}.",
      "cellshift_ignored_samples"
    )
  }
  design <- cells_design(cells, asked)
  if (length(parent) == ncol(cells) || rlang::is_string(parent) && has_column(cells, parent)) {
    parent <- as_labels(per_cell(cells, parent, "parent"))[design$kept]
    if (varies_within(parent, combine_codes(list(design$types)))) {
      fail("Each type must have one {.arg parent}, but the cells of some type have several.")
    }
    parent <- stats::setNames(
      as.character(parent[match(seq_len(nlevels(design$types)), as.integer(design$types))]),
      levels(design$types)
    )
  }
  counts <- class_counts(design$types, as_labels(design$unit))
  list(design = design, counts = `colnames<-`(counts, levels(design$types)), cells = 1, parent = parent)
}

counts_of_pseudobulk <- function(x, design, parent) {
  cells <- cells_of_rows(x, design)
  counts <- tapply(cells, list(design$unit, design$types), sum, default = 0)
  list(design = design, counts = counts, cells = cells, parent = parent)
}

# The number of cells that each row of a pseudobulk's design stands for.
cells_of_rows <- function(x, design) {
  unlist(lapply(x$types, `[[`, "all_cells"), use.names = FALSE)[design$kept]
}

counts_of_table <- function(x, meta.data, asked, parent) {
  counts <- unclass(as.matrix(x))
  is_counts <- is.numeric(counts) &&
    length(dim(counts)) == 2 &&
    isTRUE(min(counts) >= 0 && max(counts) < Inf) &&
    (is.integer(counts) || all(counts == trunc(counts)))
  if (!is_counts || nrow(counts) > 5000 || is.null(meta.data)) {
    fail(c(
      "Without {.arg clusters}, {.arg x} must be whole counts of up to 5,000 types in each sample.",
      i = "{.arg meta.data} then has a row for each sample.",
      i = "Proportions will not do, since the test weighs each by its number of cells.",
      i = "If {.arg x} holds cells, name their types in {.arg clusters}."
    ))
  }
  if (NROW(meta.data) != ncol(counts)) {
    fail(c(
      "{.arg meta.data} has {NROW(meta.data)} row{?s}, but there are {ncol(counts)} samples.",
      i = if (NROW(meta.data) == nrow(counts)) "The matrix must be types by samples: transpose it with {.fn t}."
    ))
  }
  meta <- cell_data(with_cell_data(matrix_cell_set(counts[1, , drop = FALSE]), meta.data))
  if (length(asked$random.effects) == 0) {
    name <- utils::tail(make.unique(c(names(meta), "sample")), 1)
    meta[[name]] <- colnames(counts) %||% seq_len(ncol(counts))
    asked$random.effects <- implied_random_effects(
      name,
      names(meta),
      function(name) meta[[name]],
      effect_columns(asked)
    )
  }
  design <- new_design(meta, factor(rep("all", nrow(meta))), asked, "sample")
  rownames(counts) <- make.unique(rownames(counts) %||% as.character(seq_len(nrow(counts))))
  counts <- t(counts)[design$kept, , drop = FALSE]
  list(design = design, counts = rowsum(counts, design$unit), cells = rowSums(counts), parent = parent)
}

# The positions of each parent's types, named by parent.
parent_groups <- function(parent, types) {
  listed <- names(parent) %||% as.character(parent)
  if (!is.atomic(parent) || !all(listed %in% types)) {
    fail(c(
      "{.arg parent} names {.val {setdiff(listed, types)}}, which {?is not a type/are not types}.",
      i = "The types are {.val {types}}."
    ))
  }
  groups <- split(
    match(listed, types),
    if (is.null(names(parent))) rep(paste(listed, collapse = " + "), length(listed)) else as.character(parent)
  )
  lapply(groups, function(own) sort(unique(own)))
}

abundance_table <- function(counted, asked) {
  design <- counted$design
  types <- colnames(counted$counts)
  if (length(types) < 2) {
    fail("Abundances need two cell types or more, but {.arg clusters} gives {length(types)}.")
  }
  groups <- if (is.null(counted$parent)) list(seq_along(types)) else parent_groups(counted$parent, types)
  of_group <- function(own) abundance_contrasts(counted, counted$counts[, own, drop = FALSE], is.null(counted$parent))
  parts <- lapply(groups, of_group)
  refuse_confounding(parts, design)
  table <- do.call(rbind, unname(lapply(parts, `[[`, "table")))
  if (!is.null(counted$parent)) {
    table <- cbind(table[1], parent = rep(names(groups), lengths(groups) * nrow(design$contrasts)), table[-1])
  }
  table <- with_adjusted(table[order(match(table$cluster, types)), ], design, "cluster")
  first <- first_of_each(design$unit)
  percent <- matrix(NA_real_, length(first), length(types), dimnames = list(design$unit_names, types))
  for (own in groups) {
    percent[, own] <- 100 * counted$counts[, own] / rowSums(counted$counts[, own, drop = FALSE])
  }
  points <- list(percent = percent, group = tested_values(design)[first], replicate = design$replicate[first])
  analysis <- c(
    describe_design(design),
    list(asked = asked, version = own_version(), arms = table(as_labels(points$group)), cells = sum(counted$counts))
  )
  result_table(table, "cellshift_abundance", analysis, points = points)
}

# Returns the result of sample_contrasts() for the units that have any cells in `counts`, and those units' `counts`.
abundance_rows <- function(counted, counts = counted$counts) {
  design <- counted$design
  totals <- rowSums(counts)
  # Only a covariate that varies within units needs more than one row of each.
  members <- if (length(design$varying) > 0) seq_along(design$unit) else first_of_each(design$unit)
  cells <- if (length(design$varying) > 0) rep_len(counted$cells, length(members)) else totals
  is_used <- totals[design$unit[members]] > 0 & cells > 0
  if (!any(is_used)) {
    fail("No sample has cells of {.val {colnames(counts)}}.")
  }
  found <- sample_contrasts(design, members[is_used], cells[is_used])
  c(found, list(counts = counts[design$unit[found$observations$first], , drop = FALSE]))
}

# `counts` has the types of one parent, or all of them, which then need a reference.
abundance_contrasts <- function(counted, counts, needs_reference) {
  found <- abundance_rows(counted, counts)
  counts <- found$counts
  shares <- counts / rowSums(counts)
  of_contrast <- function(rows, label) {
    columns <- abundance_test(rows, counts, needs_reference)
    arms <- if (!is.null(rows$design)) split(rows$arms$at, rows$arms$group)
    percent <- function(arm) if (length(arms) == 2) 100 * colMeans(shares[arms[[arm]], , drop = FALSE]) else NA_real_
    columns <- c(
      list(cluster = colnames(counts), contrast = label),
      columns[c("estimate", "low", "high", "p.val")],
      list(
        percent.reference = percent(1),
        percent = percent(2),
        is.reference = columns$is_reference,
        n.cells = as.integer(colSums(counts)),
        note = columns$note
      )
    )
    list2DF(lapply(columns, function(values) rep_len(unname(values), ncol(counts))))
  }
  list(
    table = do.call(rbind, Map(of_contrast, unname(found$contrasts), counted$design$contrasts$label)),
    estimable = found$estimable,
    confounders = found$confounders
  )
}

#' @export
print.cellshift_abundance <- function(x, n = 25, ...) {
  title <- if ("parent" %in% names(x)) {
    "Log2 fold changes in shares of the parent"
  } else {
    "Log2 fold changes in abundance, against the types that stood still"
  }
  print_effects(x, title, setdiff(names(x), c("note", "is.reference", "n.cells")), n, ...)
}
