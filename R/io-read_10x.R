#' Open the counts of 10x Genomics samples
#'
#' Reads the barcodes and genes that Cell Ranger wrote, and leaves the counts on disk until they are needed. Counts
#' in a Matrix Market text file are copied to a temporary file when they are first used: see
#' `vignette("large-data")`.
#'
#' Samples are aligned by gene ID. A gene that some samples lack is left out, with a warning. When there are several
#' samples, each cell is named by its sample, an underscore and its barcode.
#'
#' @param path The path of each sample. It may be an `.h5` file, the folder of a Cell Ranger run, or a folder with
#'   `matrix.mtx`, `barcodes.tsv`, and `features.tsv` or `genes.tsv`, gzipped or not. Any other folder is searched
#'   for all the samples below it, including files with a prefix such as `GSM1_matrix.mtx.gz`. If a sample has both
#'   filtered and raw counts, only the filtered ones are read. A matrix that pools samples which were also found
#'   separately is not read. Any other two matrices of the same cells are an error.
#' @param sample_sheet A table with a row for each sample, as in [read_fcs()]. One of its columns must have the
#'   names of the files or folders, or the prefixes of the files.
#' @param feature_type The kinds of feature to keep, or `NULL` for all. The default keeps only genes, because
#'   antibody counts would distort each cell's total count. If a file has no gene expression, the default keeps all
#'   its features.
#' @param genome Which genome to keep, if the samples were aligned to several.
#' @param name_by Whether to name the genes by `"symbol"` or by `"id"`. A repeated symbol gets a suffix, as in
#'   `"TBCE.1"`.
#' @param min_counts If given, only barcodes with at least this many counts are kept, and zero keeps them all. If it
#'   is not given, a matrix that is mostly empty droplets is an error.
#' @return A `cell_set` of genes × cells. Its [cell_data()] has `sample`, `file_name` and the columns of the sample
#' sheet. Its [feature_data()] has `id`, `symbol` and `feature_type`.
#' @seealso [read_h5ad()]
#' @examples
#' folder <- tempfile()
#' dir.create(folder)
#' counts <- Matrix::sparseMatrix(1:3, c(1, 2, 2), x = c(4, 1, 2))
#' Matrix::writeMM(counts, file.path(folder, "matrix.mtx"))
#' writeLines(c("AAAC-1", "AAAG-1"), file.path(folder, "barcodes.tsv"))
#' writeLines(c("ENSG1\tCD3E", "ENSG2\tCD19", "ENSG3\tLYZ"), file.path(folder, "genes.tsv"))
#' as.matrix(read_10x(folder))
#' @export
read_10x <- function(
  path,
  sample_sheet = NULL,
  feature_type = "Gene Expression",
  genome = NULL,
  name_by = c("symbol", "id"),
  min_counts = NULL
) {
  name_by <- check_choice(name_by, c("symbol", "id"))
  min_counts <- if (!is.null(min_counts)) check_number(min_counts)
  matrices <- find_10x(existing_paths(path, "path"), genome)
  sheet <- if (!is.null(sample_sheet)) read_sheet(sample_sheet, "sample_sheet")
  matrices <- matrices[are_listed(names(matrices), sheet)]
  opened <- lapply(unname(matrices), function(path) {
    if (grepl(mtx_name, path, ignore.case = TRUE)) open_10x_text(path) else open_10x_hdf5(stamp_file(path), genome)
  })
  is_new <- are_new_cells(stats::setNames(lapply(opened, `[[`, "barcodes"), names(matrices)))
  samples <- sample_table(names(matrices), sheet)[is_new, , drop = FALSE]
  matrices <- matrices[is_new]
  opened <- opened[is_new]

  genes <- opened[[1]]$genes
  ids <- lapply(opened, function(sample) make.unique(sample$genes$id))
  if (missing(feature_type) && !any(genes$feature_type == feature_type)) {
    feature_type <- NULL
  }
  wanted <- Map(function(sample, ids) ids[chosen_10x_features(sample$genes, feature_type, genome)], opened, ids)
  others <- setdiff(genes$feature_type, feature_type)
  if (missing(feature_type) && length(others) > 0) {
    tell("Left out the features of type {.val {others}}. {.arg feature_type} chooses them.")
  }
  kept <- Reduce(intersect, wanted)
  report_partial(wanted, kept, short_names(names(matrices)), "gene")
  genes <- genes[match(kept, ids[[1]]), ]
  rownames(genes) <- make.unique(genes[[name_by]])

  parts <- Map(function(sample, ids) `[[<-`(sample$part, "destination", destination_of(ids, kept)), opened, ids)
  barcodes <- lapply(opened, `[[`, "barcodes")
  prefixes <- if (length(opened) > 1) rep(paste0(make.unique(as.character(samples$sample)), "_"), lengths(barcodes))
  origin <- describe_files(names(matrices), "10x samples")
  cells <- file_cell_set(parts, genes, origin, droplevels(samples), cell_names = paste0(prefixes, unlist(barcodes)))
  refuse_versions(cells, stats::setNames(barcodes, names(matrices)))
  is_cell <- called_cells(cells, matrices, min_counts)
  with_values(if (is.null(is_cell)) cells else cells[, is_cell])
}

chosen_10x_features <- function(genes, feature_type, genome) {
  is_kept <- rep(TRUE, nrow(genes))
  if (!is.null(feature_type)) {
    is_kept <- genes$feature_type %in%
      check_each_choice(feature_type, unique(genes$feature_type), "feature_type")
  }
  if (!is.null(genome) && any(nzchar(genes$genome))) {
    is_kept <- is_kept & genes$genome == check_choice(genome, unique(genes$genome))
  }
  is_kept
}

genes_10x <- function(id, symbol, feature_type, genome) {
  data.frame(id, symbol = symbol %||% id, feature_type = feature_type %||% "Gene Expression", genome = genome %||% "")
}

open_10x_hdf5 <- function(file, genome) {
  top <- read_node(file, "")$children
  groups <- Filter(function(name) "barcodes" %in% read_node(file, name)$children, top)
  if (length(groups) == 0) {
    refuse_file(file, "it has no 10x matrix{if ('obs' %in% top) '. It is an h5ad file' else ''}")
  }
  if (length(groups) > 1 && is.null(genome)) {
    refuse_genomes(file$path, groups)
  }
  group <- if (length(groups) > 1) check_choice(genome, groups) else groups
  read <- function(name) read_vector(file, paste0(group, "/", name))
  genes <- if ("features" %in% read_node(file, group)$children) {
    of_genome <- read_node(file, paste0(group, "/features/genome"), with_values = TRUE)$values
    genes_10x(read("features/id"), read("features/name"), read("features/feature_type"), of_genome)
  } else {
    genes_10x(read("genes"), read("gene_names"), NULL, group)
  }
  barcodes <- read("barcodes")
  check_10x_size(file, read("shape"), genes, barcodes)
  list(part = hdf5_part(file, group, nrow(genes), length(barcodes)), genes = genes, barcodes = barcodes)
}

open_10x_text <- function(path) {
  beside <- function(names) {
    paths <- paste0(sub(mtx_name, "", path, ignore.case = TRUE), outer(names, c(".tsv.gz", ".tsv"), paste0))
    found <- paths[file.exists(paths)][1]
    if (is.na(found)) {
      fail("{.file {path}} has no {.or {.file {basename(paths)}}} beside it.", class = "cellshift_bad_file")
    }
    tryCatch(
      error = refusal_of(found),
      utils::read.delim(found, FALSE, quote = "", colClasses = "character", na.strings = NULL, encoding = "UTF-8")
    )
  }
  features <- as.list(beside(c("features", "genes")))
  genes <- genes_10x(features$V1, features$V2, features$V3, NULL)
  barcodes <- beside("barcodes")$V1
  file <- stamp_file(path)
  size <- call_rust(wrap__matrix_market_size, file)
  check_10x_size(file, c(size$genes, size$cells), genes, barcodes)
  part <- new_part("text", length(barcodes), file = file, genes = nrow(genes), entries = size$entries)
  part$are_whole <- grepl("integer|pattern", readLines(path, 1, warn = FALSE), ignore.case = TRUE, useBytes = TRUE)
  list(part = part, genes = genes, barcodes = barcodes)
}

check_10x_size <- function(file, shape, genes, barcodes) {
  if (!identical(as.double(shape), as.double(c(nrow(genes), length(barcodes))))) {
    tables <- "{nrow(genes)} genes and {length(barcodes)} barcodes"
    refuse_file(file, paste("it is {shape[1]} by {shape[2]}, but comes with", tables))
  }
}
