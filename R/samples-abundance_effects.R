#' Which cell types changed in number
#'
#' Tests each type's abundance between conditions, with the designs and replicates of [scDist()].
#'
#' @details
#' A sample shows only proportions, so when one type grows, every other type's share falls. Each type is
#' therefore compared with a reference made of the types that did not change. Those types all show the same
#' apparent change in share, so the reference is the largest group of types that agree. This assumes that most
#' types did not change. If two groups fit about equally well, the result says so, and its intervals and p-values
#' allow for either. If no two types agree, or there are only two, each type's ratio to one of them is tested.
#'
#' With `parent`, the question is a different one: whether a type's share of its parent population changed,
#' as in "CD8 cells, of T cells". That needs no reference. For cells from [gate_cells()] and no `clusters`, every gate
#' is tested in this way, as a share of its parent gate.
#'
#' @param x Cells in anything that [as_cell_set()] takes, a data frame with a row for each cell, a
#'   [pseudobulk()], or without `clusters` a matrix of counts of types × samples. A data frame may instead have a row
#'   for each type in each sample, and one column of counts.
#' @param meta.data A data frame with a row for each cell, or for each sample of a matrix of counts. If both name
#'   the samples, the names must match. Leave it out to use the container's.
#' @param random.effects As in [scDist()]. For a matrix of counts it may be left out. The samples are then the
#'   replicates, unless a column called `donor`, `patient` or the like shows that some belong together. If another
#'   column could, that is an error until you set `replicates`.
#' @param parent Each type's parent population: a column name, one value per cell, or a vector named by type.
#'   Or the names of the types that make up one parent, of which only those are tested.
#' @inheritParams scDist
#' @return A data frame with a row for each type and contrast.
#'
#' | Column | Meaning |
#' |---|---|
#' | `cluster`, `contrast`, and any `parent` | The type, and what is compared |
#' | `estimate`, `low`, `high` | The log2 fold change, and its 95% interval, which may be unbounded |
#' | `se`, `df` | The standard error and degrees of freedom that give the test, for meta-analyses |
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
  slope = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- read_request()
  with_notices({
    counted <- if (is_pseudobulk(x)) {
      reading <- new_reading(x, asked, NULL)
      counts_of_reading(reading, design_of(reading, asked))
    } else if (is.null(asked$clusters) && (is_plain_table(x) || is.table(x))) {
      counts_of_table(x, asked)
    } else {
      is_table <- is.data.frame(x) && is.null(asked$meta.data)
      cells <- if (is_table) described_cells(x, list()) else as_cell_set(x, asked$meta.data)
      labels <- list(cells = cells, meta = cell_data(cells), values = preparation_of(cells))
      labels <- c(labels, cell_types(cells, asked$clusters))
      parent <- parents_of_cells(cells, labels$types, parent)
      design <- design_of(labels, asked)
      is_by_sample <- is_table && has_whole_samples(design)
      if (is.null(asked$clusters) && !is.null(private(cells)$gating)) {
        counts_of_gates(cells, labels, design, parent)
      } else {
        counts_of_reading(labels, design, if (is_by_sample) cells_in_rows(x, labels$types, effect_columns(asked)))
      }
    }
    abundance_table(counted, parent)
  })
}

# The positions of each parent's types, named by parent.
parent_groups <- function(parent, types) {
  listed <- names(parent) %||% as.character(parent)
  if (length(parent) == 0) {
    fail("{.arg parent} names no type.")
  }
  if (!is.atomic(parent) || !all(listed %in% types)) {
    fail(
      "{.arg parent} names {.val {setdiff(listed, types)}}, which {?is not a type/are not types}.",
      i = "The types are {.val {types}}."
    )
  }
  groups <- split(
    match(listed, types),
    if (is.null(names(parent))) rep(paste(listed, collapse = " + "), length(listed)) else as.character(parent)
  )
  lapply(groups, function(own) sort(unique(own)))
}

# The sets of types that are compared with each other. Each has its `counts` of samples × types, and the `parent` whose
# cells they divide. That is NA for all the cells, which need a reference. Gates may overlap or leave gaps, so a set of
# them has its parent's `totals` too.
abundance_groups <- function(counted, parent) {
  counts <- counted$counts
  if (!is.null(counted$gates)) {
    return(counted$gates)
  }
  of_parents <- function(counts, groups) {
    Map(function(own, name) list(counts = counts[, own, drop = FALSE], parent = name), groups, names(groups))
  }
  if (is.null(counted$parents) && is.null(parent)) {
    return(list(list(counts = counts, parent = NA)))
  }
  if (is.null(counted$parents)) {
    return(of_parents(counts, parent_groups(parent, colnames(counts))))
  }
  if (!is.null(parent)) {
    fail("Nested {.arg clusters} give each type its parent, so leave {.arg parent} out.")
  }
  nested <- nested_types(counted$parents)
  of_level <- function(at) {
    own <- nested[attr(nested, "levels") == names(counted$parents)[at]]
    sums <- do.call(cbind, lapply(own, function(types) rowSums(counts[, types, drop = FALSE])))
    families <- if (at > 1) split(seq_along(own), counted$parents[[at - 1]][vapply(own, min, 0L)])
    c(list(list(counts = sums, parent = NA)), of_parents(sums, Filter(function(own) length(own) > 1, families)))
  }
  flat_map(seq_along(counted$parents), of_level)
}

abundance_table <- function(counted, parent = NULL) {
  design <- counted$design
  if (ncol(counted$counts) < 2 && is.null(counted$gates)) {
    fail("Abundances need two cell types or more, but {.arg clusters} gives {ncol(counted$counts)}.")
  }
  groups <- unname(abundance_groups(counted, parent))
  parts <- lapply(groups, function(own) abundance_contrasts(design, own$counts, own$parent, own$totals))
  refuse_confounding(parts, design)
  table <- do.call(rbind, lapply(parts, `[[`, "table"))
  levels <- if (!is.null(counted$parents)) attr(nested_types(counted$parents), "levels")
  table <- table[order(!is.na(table$parent), match(table$cluster, names(levels) %||% colnames(counted$counts))), ]
  first <- first_of_each(design$unit)
  percent <- function(own) {
    100 * rowsum(own$counts, design$unit) / c(rowsum(own$totals %||% rowSums(own$counts), design$unit))
  }
  points <- list(
    percent = `rownames<-`(do.call(cbind, lapply(groups, percent)), design$unit_names),
    parent = unlist(lapply(groups, function(own) rep(own$parent, ncol(own$counts)))),
    group = tested_values(design, first),
    replicate = design$replicate[first],
    course = course_layout(design, first)
  )
  analysis <- c(
    describe_design(design),
    list(arms = table(as_labels(points$group)), cells = counted$cells %||% sum(counted$counts), levels = levels),
    counted$preparation
  )
  table <- if (all(is.na(table$parent))) table[names(table) != "parent"] else table
  kept <- c(
    counted[intersect(c("counts", "parents", "gates"), names(counted))],
    list(meta = design$table, parent = parent)
  )
  keys <- intersect(c("cluster", "parent"), names(table))
  new_result(table, "cellshift_abundance", analysis, points = points, kept = kept, keys = keys)
}

# Returns the result of sample_contrasts() for the units that have any cells in `counts`, and those units' `counts`
# and `totals`.
abundance_rows <- function(design, counts, totals = rowSums(counts)) {
  members <- which(totals > 0)
  if (length(members) == 0) {
    fail("No sample has cells of {.val {colnames(counts)}}.")
  }
  found <- sample_contrasts(design, members, totals[members])
  unit <- found$observations$unit_of_member
  c(found, list(counts = rowsum(counts[members, , drop = FALSE], unit), totals = c(rowsum(totals[members], unit))))
}

abundance_contrasts <- function(design, counts, parent, totals = NULL) {
  found <- abundance_rows(design, counts, totals %||% rowSums(counts))
  counts <- found$counts
  shares <- counts / found$totals
  of_contrast <- function(rows, label) {
    columns <- abundance_test(rows, counts, is.na(parent), if (!is.null(totals)) found$totals)
    arms <- if (!is.null(rows$design)) split(rows$arms$at, rows$arms$group)
    percent <- function(arm) if (length(arms) == 2) 100 * colMeans(shares[arms[[arm]], , drop = FALSE]) else NA_real_
    columns <- c(
      list(cluster = colnames(counts), parent = as.character(parent), contrast = label),
      columns[c("estimate", "low", "high", "p.val")],
      list(percent.reference = percent(1), percent = percent(2), is.reference = columns$is_reference),
      list(n.cells = as.integer(colSums(counts))),
      columns[c("note", "se", "df")]
    )
    list2DF(lapply(columns, function(values) rep_len(unname(values), ncol(counts))))
  }
  table <- do.call(rbind, Map(of_contrast, unname(found$contrasts), design$contrasts$label))
  list(table = table, estimable = found$estimable, confounders = found$confounders)
}

#' @export
print.cellshift_abundance <- function(x, n = 25, ...) {
  title <- if ("level" %in% names(x)) {
    "Log2 fold changes in abundance, against the types that stood still and as shares of a parent"
  } else if ("parent" %in% names(x)) {
    "Log2 fold changes in shares of the parent"
  } else {
    "Log2 fold changes in abundance, against the types that stood still"
  }
  columns <- setdiff(names(x), c("note", "is.reference", "n.cells", "se", "df"))
  print_effects(x, title, columns, n, ..., more = reference_field(x))
}

# The types that were taken to stand still, as a field of a printout.
reference_field <- function(x) {
  rows <- which(!is.na(x[["is.reference"]]))
  of_contrast <- function(own) {
    still <- as.character(x$cluster[own][x$is.reference[own]])
    others <- setdiff(x$cluster[own], still)
    if (length(others) >= length(still)) {
      return(toString(still, 300))
    }
    paste0("all types", if (length(others) > 0) paste(" but", toString(others, 300)))
  }
  listed <- vapply(split(rows, factor_in_order(test_labels(x)[rows])), of_contrast, "")
  listed <- listed[nzchar(listed)]
  text <- if (length(unique(listed)) > 1) paste0(names(listed), ": ", listed) else unique(listed)
  if (length(text) > 0) c("Steady in number" = paste(utils::head(text, 3), collapse = ". "))
}
