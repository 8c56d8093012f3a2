# Which features are genes, and what they are called.

# Whether each feature is a gene. Antibodies, hashtags, guides and peaks are not, unless the data have nothing else.
is_gene <- function(cells) {
  types <- stated_feature_types(cells)
  is_other <- logical(nrow(cells))
  if (!is.null(types)) {
    is_other <- grepl(other_feature_types, types, ignore.case = TRUE)
  }
  if (!is.null(rownames(cells))) {
    is_other <- is_other | grepl(other_feature_names, rownames(cells), perl = TRUE, useBytes = TRUE)
  }
  !is_other | all(is_other)
}

other_feature_types <- "capture$|^(peaks?|atac|adt|hto|ab|antibody|hashtag|protein|protein expression)$"

other_feature_names <- paste(
  "^chr[0-9A-Za-z]+[:_-][0-9]+[_-][0-9]+$",
  "(?i:total-?seq|[|]pAbO$|^(HTO|hashtag|CMO)[ ._-]?[0-9]+|^(ADT|HTO|CITE)[._-]|[._-](ADT|HTO|PROT)$)",
  sep = "|"
)

# The column of feature types that Cell Ranger, scanpy, muon or DropletUtils wrote, or NULL if there is none.
stated_feature_types <- function(cells) {
  table <- private(cells)$feature_data
  columns <- table[tolower(names(table)) %in% c("feature_types", "feature_type", "type", "modality")]
  is_telling <- function(types) any(grepl(paste0(other_feature_types, "|^gene expression$"), unique(types), TRUE))
  Find(is_telling, columns)
}

# Names genes by symbol where they are named by Ensembl ID and their table has symbols.
with_symbols <- function(cells) {
  table <- private(cells)$feature_data
  ids <- rownames(cells)
  column <- stats::na.omit(match(symbol_columns, tolower(names(table))))[1]
  if (is.na(column) || is.null(ids) || mean(grepl("^ENS[A-Z]*G[0-9]", ids)) < 0.5) {
    return(cells)
  }
  symbols <- as.character(table[[column]])
  rownames(cells) <- make.unique(ifelse(is.na(symbols) | !nzchar(symbols), ids, symbols))
  private(cells)$feature_data[[if ("id" %in% names(table)) "ensembl_id" else "id"]] <- ids
  cells
}

symbol_columns <- c("feature_name", "gene_symbols", "gene_symbol", "symbol", "gene_name", "gene_names")

# Translates gene IDs and symbols into the row names of the cell_set. Other names are returned as they are.
gene_aliases <- function(cells, names) {
  table <- private(cells)$feature_data
  for (aliases in table[tolower(names(table)) %in% c("id", "ensembl_id", "gene_ids", symbol_columns)]) {
    found <- match(names, aliases)
    is_alias <- !names %in% rownames(cells) & !is.na(found)
    names[is_alias] <- marker_names(cells)[found[is_alias]]
  }
  names
}
