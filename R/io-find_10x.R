# Finds the files of 10x counts below some folders, and chooses among them so that no cell is read twice.

mtx_name <- "matrix\\.mtx(\\.gz)?$"

# Returns the files of counts to read. Each is named by the part of its path that identifies its sample.
find_10x <- function(paths, genome) {
  below <- lapply(paths, matrices_below)
  found <- unlist(below)
  refuse_repeated(found)
  stem <- sub(paste0("[-_./]?(", mtx_name, "|\\.h5$)"), "", found, ignore.case = TRUE)
  # A sample is identified by its path, without the fixed names that Cell Ranger, STARsolo and CellBender add.
  own_names <- paste0(
    "([-_./]?Solo[.]out/[^/]+)?(/outs)?(/count)?",
    "([-_./](sample_)?(filtered|raw)(_(feature|gene)_bc_matri[a-z_5]*(/[^/]+)?)?)?(_seurat)?$"
  )
  samples <- sub(own_names, "", stem)
  ending <- substring(stem, nchar(samples) + 1)

  # Cell Ranger 2 writes a folder for each genome.
  genomes <- ifelse(grepl("_bc_matrices[a-z_]*/[^/]+$", stem), basename(stem), NA)
  is_kept <- is.na(genomes) | genomes %in% (genome %||% genomes)
  if (!any(is_kept) || is.null(genome) && length(unique(stats::na.omit(genomes))) > 1) {
    refuse_genomes(paths, unique(stats::na.omit(genomes)))
  }
  is_kept <- is_kept & is_chosen_solo_kind(ending, samples) & !is_pooled_run(found)
  # For each sample, filtered counts are preferred and raw ones come last. Then HDF5 is preferred, as the quickest.
  is_filtered <- grepl("[-_./]filtered", ending)
  first <- order(samples, !is_filtered, grepl("[-_./]raw", ending), !endsWith(found, ".h5"), method = "radix")
  first <- intersect(first, which(is_kept))
  first <- first[!duplicated(samples[first])]
  stats::setNames(found[first], samples[first])[order(rep(seq_along(paths), lengths(below))[first])]
}

refuse_genomes <- function(paths, genomes) {
  fail("{.file {paths}} ha{?s/ve} the genomes {.val {genomes}}.", i = "Choose one with {.arg genome}.")
}

matrices_below <- function(path) {
  if (!dir.exists(path)) {
    return(path)
  }
  found <- files_in(path, paste0(mtx_name, "|\\.h5$"), recursive = TRUE)
  others <- "molecule_info|analysis\\.h5$|posterior\\.h5$|probe_bc|/SC_[A-Z_]+_CS/|Solo[.]out/(SJ|Velocyto)/"
  found <- found[!grepl(others, substring(found, nchar(dirname(path)) + 1))]
  if (length(found) == 0) {
    fail("The folder {.file {path}} holds no data: neither {.file matrix.mtx} nor an {.file .h5} file.")
  }
  found
}

# STARsolo can count the same cells in several ways, and every sample must be counted in the same one.
is_chosen_solo_kind <- function(endings, samples) {
  kinds <- ifelse(grepl("Solo[.]out/", endings), sub(".*Solo[.]out/([^/]+).*", "\\1", endings), NA)
  available <- sort_labels(unique(kinds))
  if (length(available) < 2) {
    return(TRUE)
  }
  chosen <- Find(function(kind) all(samples[!is.na(kinds)] %in% samples[kinds %in% kind]), available) %||%
    fail("No one of STARsolo's {.val {available}} has every sample. Name the folders to read.")
  tell("Read STARsolo's {.val {chosen}}. For {.or {.val {setdiff(available, chosen)}}}, name those folders.")
  kinds %in% c(chosen, NA)
}

# A multiplexed run has a matrix of all its samples, beside one for each.
is_pooled_run <- function(found) {
  is_split <- grepl("/per_sample_outs/", found)
  runs <- unique(sub("per_sample_outs/.*", "", found[is_split]))
  !is_split & rowSums(outer(found, runs, startsWith)) > 0
}

# Whether each matrix should be read. `barcodes` has each matrix's barcodes, and is named by their paths. A matrix that
# only pools the others, as one from `cellranger aggr` does, is not read.
are_new_cells <- function(barcodes) {
  sequences <- function(own) sub("-[0-9]+$", "", own)
  are_within <- function(inner, outer) mean(sequences(evenly_spaced(barcodes[[inner]], 200)) %in% outer) > 0.8
  paths <- names(barcodes)
  libraries <- function(own) unique(sub(".*-", "", grep("-[0-9]+$", evenly_spaced(own, 200), value = TRUE)))
  is_joined <- lengths(lapply(barcodes, libraries)) > 1
  is_new <- rep(TRUE, length(paths))
  for (at in which(is_joined)) {
    joined <- sequences(barcodes[[at]])
    members <- Filter(function(other) are_within(other, joined), which(!is_joined))
    if (length(members) > 0 && sum(lengths(barcodes[members])) < 0.95 * length(barcodes[[at]])) {
      fail("{.file {paths[at]}} holds the cells of {.file {paths[members]}}, and others.", i = "Name the ones to read.")
    }
    is_new[at] <- length(members) == 0
  }
  if (!all(is_new)) {
    tell("Did not read {.file {paths[!is_new]}}, whose cells are those of the other samples.")
  }
  is_new
}

# Stops if two parts of `cells` are versions of one sample, such as its raw and its filtered counts. Unrelated samples
# can share barcodes, as plates and raw matrices do, so the shared cells' totals must agree too.
refuse_versions <- function(cells, barcodes) {
  barcodes <- lapply(barcodes, sub, pattern = "-1$", replacement = "")
  before <- cumsum(lengths(barcodes)) - lengths(barcodes)
  probes <- lapply(barcodes, function(own) evenly_spaced(seq_along(own), 200))
  owner <- rep(seq_along(probes), lengths(probes))
  sought <- unlist(Map(`[`, barcodes, probes), use.names = FALSE)
  pairs <- lapply(seq_along(barcodes), function(outer) {
    found <- match(sought, barcodes[[outer]])
    at <- which(owner != outer & stats::ave(!is.na(found), owner) > 0.8 & !is.na(found))
    cbind(inner = owner[at], outer = rep(outer, length(at)), own = unlist(probes)[at], other = found[at])
  })
  pairs <- as.data.frame(do.call(rbind, pairs))
  if (nrow(pairs) == 0) {
    return()
  }
  columns <- c(before[pairs$inner] + pairs$own, before[pairs$outer] + pairs$other)
  read <- sort(unique(columns))
  totals <- matrix(cell_totals(cells, read)[match(columns, read)], ncol = 2)
  for (rows in split(seq_len(nrow(pairs)), pairs[c("inner", "outer")], drop = TRUE)) {
    ranks <- apply(totals[rows, , drop = FALSE], 2, rank)
    if (length(rows) >= 8 && isTRUE(suppressWarnings(stats::cor(ranks)[2]) > 0.95)) {
      fail(
        "{.file {names(barcodes)[sort(unlist(pairs[rows[1], c('inner', 'outer')]))]}} hold the same cells.",
        i = "Name the ones to read, or list them in {.arg sample_sheet}."
      )
    }
  }
}

cell_totals <- function(cells, columns) {
  private(cells)$columns <- as.integer(columns)
  call_on_cells(wrap__total_by_cell, cells, private(cells)$columns, threads = NULL, task = "Reading counts")
}

# Whether to keep each barcode, or NULL to keep all. Without `min_counts`, a matrix that is mostly
# empty droplets is an error.
called_cells <- function(cells, matrices, min_counts) {
  parts <- private(cells)$parts
  sizes <- part_sizes(cells)
  if (!is.null(min_counts)) {
    is_cell <- cell_totals(cells, private(cells)$columns) >= min_counts
    lost <- tabulate(rep(seq_along(sizes), sizes)[is_cell], length(sizes)) == 0
    if (any(lost)) {
      fail("No barcode of {.file {matrices[lost]}} has {min_counts} counts.")
    }
    return(is_cell)
  }
  ending <- substring(matrices, nchar(names(matrices)) + 1)
  is_sparse <- sizes >= 500 & vapply(parts, `[[`, 0, "entries") < 200 * sizes
  for (at in which(!grepl("[-_./]filtered", ending) & (is_sparse | grepl("[-_./]raw", ending)))) {
    depth <- sort(cell_totals(cells, sum(sizes[seq_len(at - 1)]) + seq_len(sizes[at])))
    # The depth of a typical cell is taken to be the one above which half of all the counts lie.
    typical <- depth[which.max(cumsum(depth) >= sum(depth) / 2)]
    if (mean(depth < min(typical / 10, 200)) > 0.5) {
      fail(
        "Most of the {with_commas(sizes[at])} barcodes of {.file {matrices[at]}} are empty droplets.",
        i = "Give the filtered counts, or keep the barcodes that reach {.arg min_counts}.",
        class = "cellshift_empty_droplets"
      )
    }
  }
}
