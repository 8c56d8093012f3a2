# Which features are genes, and what they are called.

# What each feature is if it is no nuclear gene, such as "mitochondrial" or "Antibody Capture", and otherwise NA.
# What the table of features states comes first, and then the reference names of the features and of their IDs.
feature_kinds <- function(cells) {
  kinds <- rep(NA_character_, nrow(cells))
  for (names in c(feature_columns(cells, id_columns), if (!is.null(rownames(cells))) list(rownames(cells)))) {
    named <- reference_kind(as.character(names), "gene")
    kinds[!is.na(named)] <- named[!is.na(named)]
  }
  for (flags in Filter(is.logical, feature_columns(cells, "mt", "mito"))) {
    kinds[which(flags)] <- "mitochondrial"
  }
  for (places in feature_columns(cells, "chromosome", "chr", "seqnames")) {
    kinds[toupper(places) %in% c("MT", "CHRM", "CHRMT")] <- "mitochondrial"
  }
  stated <- stated_feature_types(cells)
  replace(kinds, which(!is.na(stated)), stated[!is.na(stated)])
}

# A list of the columns of the table of features that have these names, in any case.
feature_columns <- function(cells, ...) {
  table <- as.list(private(cells)$feature_data)
  unname(table[tolower(names(table)) %in% c(...)])
}

# Whether each feature is a gene. Data that have no gene, such as antibodies alone, are used whole.
is_gene <- function(cells) {
  kinds <- feature_kinds(cells)
  is_other <- !is.na(kinds) & kinds != "mitochondrial"
  !is_other | all(is_other)
}

# The types that Cell Ranger, scanpy, muon or DropletUtils wrote, with NA for genes, or NULL if there are none.
# Where some features are said to be genes, every other type is not.
stated_feature_types <- function(cells) {
  for (types in feature_columns(cells, "feature_types", "feature_type", "type", "modality", "feature_biotype")) {
    distinct <- unique(as.character(types))
    kinds <- reference_kind(distinct, "type")
    if (any(!is.na(kinds))) {
      others <- distinct[if ("gene" %in% kinds) !kinds %in% "gene" & nzchar(distinct) else !is.na(kinds)]
      return(others[match(types, others)])
    }
  }
}

# Says in words which features are left out, as in "control probes (20) and hashtags (3)".
describe_other_features <- function(cells, positions) {
  counts <- table(as_labels(replace(feature_kinds(cells), is_gene(cells), "genes")[positions]))
  in_words(sprintf("%s (%d)", names(counts), counts))
}

# The positions of the mitochondrial genes. The user's argument `mitochondrial` may name more of them.
find_mitochondrial <- function(cells, mitochondrial = FALSE) {
  named <- if (is.character(mitochondrial)) choose_features(mitochondrial, cells, "mitochondrial")
  union(which(feature_kinds(cells) == "mitochondrial"), named)
}

# Names genes by symbol where they are named by Ensembl ID and their table has symbols.
with_symbols <- function(cells) {
  table <- private(cells)$feature_data
  ids <- rownames(cells)
  column <- stats::na.omit(match(symbol_columns, tolower(names(table))))[1]
  if (is.na(column) || is.null(ids) || mean(grepl("^ENS[A-Z]*G[0-9]", ids, useBytes = TRUE)) < 0.5) {
    return(cells)
  }
  symbols <- as.character(table[[column]])
  rownames(cells) <- make.unique(ifelse(is.na(symbols) | !nzchar(symbols), ids, symbols))
  private(cells)$feature_data[[if ("id" %in% names(table)) "ensembl_id" else "id"]] <- ids
  cells
}

id_columns <- c("id", "ensembl_id", "gene_ids")
symbol_columns <- c("feature_name", "gene_symbols", "gene_symbol", "symbol", "gene_name", "gene_names")

# Translates gene IDs and symbols into the row names of the cell_set. Other names are returned as they are.
gene_aliases <- function(cells, names) {
  for (aliases in other_gene_names(cells)) {
    found <- match(names, aliases)
    is_alias <- !names %in% rownames(cells) & !is.na(found)
    names[is_alias] <- marker_names(cells)[found[is_alias]]
  }
  names
}

other_gene_names <- function(cells) {
  feature_columns(cells, id_columns, symbol_columns)
}
