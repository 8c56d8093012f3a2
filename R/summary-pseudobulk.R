#' Sum the cells of each type in each sample
#'
#' Reads the cells once, and keeps all that a comparison of samples needs. [scDist()],
#' [gene_effects()], [gene_set_distances()], [abundance_effects()], [check_samples()] and
#' [compare_conditions()] take the result in place of the cells, and give the same answers without
#' reading a cell again.
#'
#' The columns of the metadata that have one value in each sample are kept, and any of them can be an
#' effect later. A column that varies within samples, such as pseudotime, needs the cells themselves.
#'
#' A pseudobulk can be regrouped without the cells. Give it as `x`, with fewer `samples` or with coarser `clusters`.
#' `subset()` keeps some of its samples or types. Leaving out samples keeps the sums exact. The variance between
#' cells, which is stored for each type as a whole, is then an estimate.
#'
#' @param x Cells, in anything that [as_cell_set()] takes, or a result of `pseudobulk()`.
#' @param samples The columns whose combinations are the samples, as in `c("donor", "condition")`, or one
#'   value per cell.
#' @param clusters The cell types, as in [scDist()]. To regroup a pseudobulk, some of its annotations, or the new
#'   type of each of its types, as a vector named by those.
#' @param subset A condition on the columns of the samples, such as `sex == "F"`.
#' @param cluster The types that are wanted. The default is all.
#' @param row.names,optional,... Not used.
#' @inheritParams scDist
#' @return A `cellshift_pseudobulk`. `as.matrix()` gives genes × samples: the summed counts, ready for
#'   edgeR or DESeq2, or for other values their means. `as.data.frame()` has a row for each of those
#'   columns, with its `cluster`, `sample`, `n.cells` and metadata.
#' @examples
#' sim <- simData(nct = 2, N1 = 4, N2 = 4, G = 100, nn = 10)
#' sums <- pseudobulk(sim$Y, sim$meta.data, samples = "patient", clusters = "clusters")
#' sums
#' scDist(sums, fixed.effects = "response", random.effects = "patient")
#' dim(as.matrix(sums, cluster = "a"))
#' pseudobulk(subset(sums, response == 1), clusters = c(a = "both", b = "both"))
#' @export
pseudobulk <- function(
  x,
  meta.data,
  samples,
  clusters = NULL,
  normalize = "auto",
  cofactor = "auto",
  assay = NULL,
  layer = NULL,
  threads = NULL
) {
  if (is_pseudobulk(x)) {
    return(regrouped(x, if (!missing(samples)) samples, clusters))
  }
  if (missing(samples) || length(samples) == 0) {
    fail("Name the column of samples, as in {.code samples = \"sample\"}.")
  }
  asked <- new_request(
    meta.data = if (!missing(meta.data)) meta.data,
    clusters = clusters,
    normalize = normalize,
    cofactor = cofactor,
    assay = assay,
    layer = layer
  )
  reading <- new_reading(x, asked, threads)
  if (reading$recipe$method %in% c("pearson", "log")) {
    fail("A pseudobulk holds the counts themselves, so {.arg normalize} cannot be {.val {normalize}}.")
  }
  cells <- reading$cells
  keys <- if (names_columns(samples, cells)) {
    cell_data(cells, samples)
  } else {
    list(sample = per_cell(cells, samples, "samples"))
  }
  grouped <- group_by_sample(reading$meta, keys, reading$types)
  members <- Filter(length, type_members(reading, grouped))
  read <- function(reading, members) {
    sum_members(reading, members, grouped$sample, seq_along(grouped$sample_names), threads)
  }
  types <- if (holds_counts(reading)) read(reading, members) else with_normalized(reading, NULL, members, threads, read)
  structure(
    class = "cellshift_pseudobulk",
    c(
      list(types = lapply(types, `[[<-`, "column", NULL)),
      grouped[c("samples", "sample_names", "varying")],
      list(features = summed_features(reading), values = reading$values, dropped = sum(is.na(grouped$sample))),
      list(parents = reading$parents[levels(reading$types) %in% names(types), , drop = FALSE])
    )
  )
}

# The features that a reading's sums have, as a cell_set that holds none of the cells.
summed_features <- function(reading) {
  all <- reading$all_features
  kept <- (if (!holds_counts(reading) && !is.null(reading$cells)) reading$features) %||% seq_len(nrow(all))
  features <- matrix_cell_set(matrix(0, length(kept), 1, dimnames = list(rownames(all)[kept], NULL)))
  private(features)$feature_data <- private(all)$feature_data[kept, , drop = FALSE]
  features
}

is_pseudobulk <- function(x) {
  inherits(x, "cellshift_pseudobulk")
}

# Groups the rows of `meta` by the combinations of `keys`. Returns each row's `sample`, and the `sample_names`. The
# table `samples` has the columns that are constant within them, and `varying` names the others.
group_by_sample <- function(meta, keys, types = NULL) {
  keys <- lapply(keys, as_labels)
  kept <- complete_rows(c(keys, list(clusters = types)))
  sample <- combine_codes(lapply(keys, `[`, kept))
  table <- constant_columns(c(meta, keys[setdiff(names(keys), names(meta))]), kept, sample)
  list(
    sample = replace(rep(NA_integer_, nrow(meta)), kept, sample),
    sample_names = make.unique(level_names(lapply(keys, `[`, kept), sample)),
    samples = table,
    varying = setdiff(names(Filter(is_plain_vector, meta)), names(table))
  )
}

# The columns that have one value for each code of `sample` among the rows `kept`, as a table with a row for each code.
constant_columns <- function(columns, kept, sample) {
  first <- kept[first_of_each(sample)]
  is_constant <- function(values) is_plain_vector(values) && !varies_within(values[kept], sample)
  list2DF(lapply(Filter(is_constant, columns), function(values) unname(values[first])), length(first))
}

regrouped <- function(x, samples, clusters) {
  sample <- seq_along(x$sample_names)
  if (!is.null(samples)) {
    grouped <- group_by_sample(x$samples, sapply(samples, read_column, meta = x$samples, "samples", simplify = FALSE))
    x[c("samples", "sample_names")] <- grouped[c("samples", "sample_names")]
    x$varying <- union(x$varying, grouped$varying)
    sample <- grouped$sample
    x$types <- lapply(x$types, function(type) with_samples(type, !is.na(sample[type$of_sample])))
  }
  type <- names(x$types)
  if (rlang::is_named(clusters)) {
    type <- replace(type, match(check_each_choice(names(clusters), type, "clusters"), type), as.character(clusters))
    x["parents"] <- list(NULL)
  } else if (!is.null(clusters)) {
    parents <- x$parents[names(x$parents) %in% check_each_choice(clusters, as.character(names(x$parents)), "clusters")]
    type <- parents[[length(parents)]]
    x["parents"] <- list(if (length(parents) > 1) unique(parents))
  }
  x$types <- lapply(split(x$types, factor_in_order(type)), merge_types, sample)
  x
}

#' @rdname pseudobulk
#' @export
subset.cellshift_pseudobulk <- function(x, subset = TRUE, cluster = NULL, ...) {
  is_kept <- rlang::eval_tidy(rlang::enquo(subset), x$samples)
  if (!is.logical(is_kept) || !length(is_kept) %in% c(1, nrow(x$samples))) {
    fail("{.arg subset} must be TRUE or FALSE for each of the {nrow(x$samples)} samples, not {describe(is_kept)}.")
  }
  kept <- which(rep_len(is_kept, nrow(x$samples)))
  of_type <- function(type) {
    type <- with_samples(type, type$of_sample %in% kept)
    replace(type, "of_sample", list(match(type$of_sample, kept)))
  }
  types <- Filter(function(type) length(type$of_sample) > 0, lapply(chosen_types(x, cluster), of_type))
  if (length(types) == 0) {
    fail("The subset has no cells.")
  }
  parents <- x$parents[match(names(types), names(x$types)), , drop = FALSE]
  samples <- `rownames<-`(x$samples[kept, , drop = FALSE], NULL)
  replace(x, c("types", "parents", "samples", "sample_names"), list(types, parents, samples, x$sample_names[kept]))
}

chosen_types <- function(x, cluster) {
  x$types[check_each_choice(as.character(cluster %||% names(x$types)), names(x$types), "cluster")]
}

#' @rdname pseudobulk
#' @export
as.matrix.cellshift_pseudobulk <- function(x, cluster = NULL, ...) {
  is_counts <- x$values$normalize == "relative"
  of_type <- function(type) if (is_counts) type$sums else sweep(type$sums, 2, type$weight, "/")
  values <- do.call(cbind, lapply(unname(chosen_types(x, cluster)), of_type))
  `dimnames<-`(values, list(rownames(x$features), rownames(as.data.frame(x, cluster = cluster))))
}

#' @rdname pseudobulk
#' @export
as.data.frame.cellshift_pseudobulk <- function(x, row.names = NULL, optional = FALSE, cluster = NULL, ...) {
  types <- chosen_types(x, cluster)
  gather <- function(field) unlist(lapply(types, `[[`, field), use.names = FALSE)
  own <- list(
    cluster = rep(names(types), lengths(lapply(types, `[[`, "of_sample"))),
    sample = x$sample_names[gather("of_sample")],
    n.cells = as.integer(gather("all_cells"))
  )
  table <- list2DF(c(own, lapply(x$samples[setdiff(names(x$samples), names(own))], `[`, gather("of_sample"))))
  `rownames<-`(table, make.unique(if (length(types) > 1) paste(own$cluster, own$sample, sep = ": ") else own$sample))
}

#' @export
print.cellshift_pseudobulk <- function(x, ...) {
  cells <- sum(as.data.frame(x)$n.cells)
  cat(sprintf(
    "A pseudobulk of %s in %s, from %s\n",
    count_of(length(x$types), "cell type"),
    count_of(nrow(x$samples), "sample"),
    count_of(cells, "cell")
  ))
  print_fields(c(
    Features = with_commas(nrow(x$features)),
    Values = paste0(x$values$origin, ", ", x$values$described),
    Annotations = if (!is.null(x$parents)) toString(names(x$parents)),
    "Sample data" = toString(names(x$samples))
  ))
  invisible(x)
}
