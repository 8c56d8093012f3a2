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
#' @param x Cells, in anything that [as_cell_set()] takes. For the methods, a result of `pseudobulk()`.
#' @param samples The columns whose combinations are the samples, as in `c("donor", "condition")`, or one
#'   value per cell.
#' @param cluster The types whose samples are wanted. The default is all.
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
  if (missing(samples)) {
    fail("Name the column of samples, as in {.code samples = \"sample\"}.")
  }
  cells <- study_cells(x, if (!missing(meta.data)) meta.data, list(assay = assay, layer = layer))
  values <- choose_values(cells, list(normalize = normalize, cofactor = cofactor), "relative", threads)
  if (values$recipe$method %in% c("pearson", "log")) {
    fail("A pseudobulk holds the counts themselves, so {.arg normalize} cannot be {.val {normalize}}.")
  }
  grouped <- group_by_sample(values$cells, samples, clusters)
  types <- lapply(grouped$members, function(members) {
    list(columns = private(values$cells)$columns[members], samples = combine_codes(list(grouped$sample[members])))
  })
  read <- function(cells) sum_types(cells, values$recipe, types, threads)
  is_counts <- values$recipe$method == "relative"
  sums <- if (is_counts) {
    read(values$cells)
  } else {
    with_regrouped(values$cells, unname(lapply(types, `[[`, "columns")), threads, read)
  }
  by_sample <- function(type, sums, members) {
    totals <- unname(rowsum(cbind(sums$weight, sums$weight^2, sums$weight > 0, 1), type$samples))
    sums[c("weight", "sampling", "cells", "all_cells")] <- list(
      totals[, 1],
      totals[, 2] / totals[, 1]^2,
      totals[, 3],
      totals[, 4]
    )
    c(sums, list(of_sample = grouped$sample[members][first_of_each(type$samples)]))
  }
  kept <- if (is_counts) TRUE else values$recipe$features %||% TRUE
  names <- list(rownames(values$cells)[kept], NULL)
  features <- matrix_cell_set(matrix(0, nrow(sums[[1]]$sums), 1, dimnames = names))
  private(features)$feature_data <- private(values$cells)$feature_data[kept, , drop = FALSE]
  structure(
    class = "cellshift_pseudobulk",
    list(
      types = Map(by_sample, types, sums, grouped$members),
      samples = grouped$table,
      sample_names = grouped$names,
      varying = grouped$varying,
      features = features,
      values = values_record(values$cells, values$recipe),
      dropped = grouped$dropped
    )
  )
}

is_pseudobulk <- function(x) {
  inherits(x, "cellshift_pseudobulk")
}

# Each cell's `sample`, each type's `members`, and the samples' `names` and `table`.
group_by_sample <- function(cells, samples, clusters) {
  names_columns <- is.character(samples) && length(samples) < ncol(cells)
  keys <- if (names_columns) as.list(cell_data(cells, samples)) else list(sample = per_cell(cells, samples, "samples"))
  keys <- lapply(keys, as_labels)
  types <- cell_types(cells, clusters)
  kept <- complete_cells(c(keys, list(clusters = types)))
  sample <- combine_codes(lapply(keys, `[`, kept))
  first <- kept[first_of_each(sample)]
  meta <- Filter(is_plain_vector, as.list(cell_data(cells)))
  is_constant <- vapply(meta, function(values) !varies_within(values[kept], sample), TRUE)
  table <- c(meta[is_constant], keys[setdiff(names(keys), names(meta))])
  list(
    sample = replace(rep(NA_integer_, ncol(cells)), kept, sample),
    members = Filter(length, split(kept, types[kept])),
    names = make.unique(do.call(paste, c(unname(lapply(keys, `[`, first)), sep = ":"))),
    table = list2DF(lapply(table, function(values) unname(values[first])), length(first)),
    varying = names(meta)[!is_constant],
    dropped = ncol(cells) - length(kept)
  )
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
    Values = paste0(x$values$origin, ", ", describe_values(x$values)),
    "Sample data" = toString(names(x$samples))
  ))
  invisible(x)
}
