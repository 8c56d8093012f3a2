# Joins a pseudobulk() to a design, so that its sums can be compared in place of cells.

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
    of_mitochondria = if (x$values$normalize == "relative") find_mitochondrial(rownames(x$features)),
    values = x$values,
    dropped = c(
      missing = x$dropped + total(x$types, "cells") - total(types, "cells"),
      empty = total(x$types, "all_cells") - total(x$types, "cells")
    ),
    pseudobulk = types
  )
}

# Makes a pseudobulk of `x` whose samples keep every column of the design apart. Returns it as `sums`, and returns
# `asked` without the arguments that the pseudobulk has already used.
design_pseudobulk <- function(x, meta.data, asked, threads) {
  if (is_pseudobulk(x)) {
    # This only checks the arguments. The messages come when the study is made.
    suppressMessages(pseudobulk_design(x, meta.data, asked))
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
