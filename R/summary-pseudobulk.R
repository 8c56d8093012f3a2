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

# The design of a pseudobulk has a row for each type in each sample.
pseudobulk_design <- function(x, meta.data, asked) {
  given <- c(
    meta.data = !is.null(meta.data),
    clusters = !is.null(asked$clusters),
    assay = !is.null(asked$assay),
    layer = !is.null(asked$layer)
  )
  if (any(given)) {
    fail("A pseudobulk has its own metadata, types and values, so leave out {.arg {names(which(given))}}.")
  }
  varying <- intersect(effect_columns(asked), x$varying)
  if (length(varying) > 0) {
    fail(c(
      "{.val {varying}} var{?ies/y} within the samples of this pseudobulk.",
      i = "Add that to the {.arg samples} of {.fn pseudobulk}, or give the cells themselves."
    ))
  }
  if (length(asked$random.effects) == 0) {
    fail(
      "A pseudobulk has no cells to be the replicates, so name the samples or donors in {.arg random.effects}.",
      "cellshift_ignored_samples"
    )
  }
  samples <- lapply(x$types, `[[`, "of_sample")
  types <- factor(rep(names(samples), lengths(samples)), names(samples))
  new_design(list2DF(lapply(x$samples, `[`, unlist(samples, use.names = FALSE))), types, asked, "sum")
}

pseudobulk_study <- function(x, meta.data, asked, method) {
  if (method != "calibrated") {
    fail("The published method needs the cells themselves, and a {.fn pseudobulk} has only their sums.")
  }
  if (!asked$normalize %in% c("auto", x$values$normalize) || !identical(asked$cofactor, "auto")) {
    fail("A pseudobulk's values are fixed when it is made, so give {.arg normalize} and {.arg cofactor} there.")
  }
  design <- pseudobulk_design(x, meta.data, asked)
  members <- split(seq_along(design$kept), design$types)
  before <- cumsum(c(0, lengths(lapply(x$types, `[[`, "of_sample"))))
  of_type <- function(type, members, before) {
    sample <- design$kept[members] - before
    if (length(sample) < ncol(type$sums)) {
      # The squares of the cells that are left out cannot be taken away, but their means' share can.
      left_out <- setdiff(which(type$weight > 0), sample)
      explained <- function(samples) drop(type$sums[, samples, drop = FALSE]^2 %*% (1 / type$weight[samples]))
      kept <- intersect(sample, which(type$weight > 0))
      share <- sum(type$cells[kept] - 1) / max(sum(pmax(type$cells - 1, 0)), 1)
      type$squares <- explained(kept) + share * (type$squares - explained(kept) - explained(left_out))
      type$detected <- type$detected * share
    }
    type[c("weight", "sampling", "cells")] <- lapply(type[c("weight", "sampling", "cells")], `[`, sample)
    c(type, list(members = members, sample = sample))
  }
  types <- Map(of_type, x$types, members, before[seq_along(members)])
  total <- function(types, field) as.integer(sum(unlist(lapply(types, `[[`, field))))
  features <- choose_features(asked$features, x$features)
  list(
    design = design,
    asked = asked,
    members = members,
    all_features = x$features,
    features = features,
    genes = rownames(x$features)[features %||% TRUE],
    of_mitochondria = find_mitochondrial(rownames(x$features)),
    values = x$values,
    dropped = c(
      missing = x$dropped + total(x$types, "cells") - total(types, "cells"),
      empty = total(x$types, "all_cells") - total(x$types, "cells")
    ),
    pseudobulk = types
  )
}

chosen_types <- function(x, cluster) {
  x$types[vapply(as.character(cluster %||% names(x$types)), check_choice, "", names(x$types), "cluster")]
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

# The `sums` of `x` by every column of the design, and what is then `asked` of them.
design_pseudobulk <- function(x, meta.data, asked, threads) {
  if (is_pseudobulk(x)) {
    pseudobulk_design(x, meta.data, asked)
    return(list(sums = x, asked = asked))
  }
  cells <- study_cells(x, meta.data, asked)
  if (length(asked$random.effects) == 0) {
    fail(
      "Samples are compared here, so name the samples or donors in {.arg random.effects}.",
      "cellshift_ignored_samples"
    )
  }
  design <- suppressMessages(cells_design(cells, asked))
  samples <- combine_codes(c(design$random, list(design$unit)))
  varying <- names(Filter(function(values) varies_within(values, samples), design$variables))
  if (length(varying) > 0) {
    fail(c(
      "{.val {varying}} differ{?s/} from cell to cell, and this function compares whole samples.",
      i = "Leave that out here. {.fn scDist} and {.fn gene_effects} can take it."
    ))
  }
  sums <- pseudobulk(
    cells,
    samples = union(names(design$labels), names(design$variables)),
    clusters = asked$clusters,
    normalize = asked$normalize,
    cofactor = asked$cofactor,
    threads = threads
  )
  list(
    sums = sums,
    asked = replace(
      asked,
      c("clusters", "assay", "layer", "normalize", "cofactor"),
      list(NULL, NULL, NULL, "auto", "auto")
    )
  )
}
