#' Transcripts per million
#'
#' Converts bulk RNA-seq counts to transcripts per million (TPM). Each count is divided by its gene's length, and
#' each sample is then scaled to a total of a million.
#'
#' @param counts A matrix or data frame of genes × samples. If a data frame has one column of text or of gene IDs,
#'   that column names the genes.
#' @param lengths The genes' lengths, in any one unit. Named lengths are matched by name, and genes
#'   that have none are dropped with a message.
#' @return A matrix of genes × samples, each of whose columns sums to a million.
#' @examples
#' counts <- rbind(A = c(s1 = 10, s2 = 0), B = c(30, 50))
#' counts_to_tpm(counts, c(B = 3000, A = 1000))
#' @export
counts_to_tpm <- function(counts, lengths) {
  counts <- bulk_matrix(counts)
  if (anyNA(counts) || min(counts) < 0 || max(counts) == Inf) {
    fail("{.arg counts} must be non-negative numbers, with none missing.")
  }
  if (!is.null(names(lengths)) && !identical(names(lengths), rownames(counts))) {
    lengths <- suppressMessages(by_gene(lengths, rownames(counts), "lengths"))
  }
  is_valid <- is.numeric(lengths) && all(lengths > 0 & lengths < Inf, na.rm = TRUE)
  if (!is_valid || length(lengths) != nrow(counts)) {
    fail("{.arg lengths} must have a positive number for each of the {nrow(counts)} genes, or be named by gene.")
  }
  if (anyNA(lengths)) {
    tell("Dropped {sum(is.na(lengths))} gene{?s} with no length.")
    counts <- counts[!is.na(lengths), , drop = FALSE]
  }
  per_length <- 1 / as.vector(lengths)[!is.na(lengths)]
  totals <- as.vector(crossprod(counts, per_length))
  empty <- which(totals == 0)
  if (length(empty) > 0) {
    fail("{length(empty)} sample{?s} ha{?s/ve} no counts: {.val {colnames(counts)[empty] %||% empty}}.")
  }
  counts * tcrossprod(per_length, 1e6 / totals)
}

bulk_matrix <- function(x) {
  if (is.matrix(x) && is.double(x) && !is.object(x) && length(x) > 0) {
    return(x)
  }
  if (is.data.frame(x) && "length" %in% tolower(names(x))) {
    fail("The table has a column of lengths. Keep only the genes' names and the samples.")
  }
  is_id <- function(names) grepl("^(gene|entrez)[a-z]*[._ ]?(id)?$|^id$", names, ignore.case = TRUE)
  text <- if (is.data.frame(x)) !vapply(x, is.numeric, TRUE) | is_id(names(x))
  if (sum(text) != 1) {
    return(as.matrix(as_cell_set(x)))
  }
  `rownames<-`(as.matrix(plain_columns(x[!text])), as.character(x[[which(text)]]))
}

#' Score bulk samples by a signature
#'
#' A signature is a set of genes with the effect of a condition on each, such as the top genes of one cell type from
#' [gene_effects()]. This function scores how far each patient's bulk expression resembles it.
#'
#' Each gene is first standardised within each cohort. A patient's score is then the Spearman correlation between
#' their standardised values and the signature's effects. It is high when the patient looks like the tested
#' condition, and low when they look like the reference.
#'
#' @param expression Genes × patients, on a logarithmic scale such as `log2(tpm + 1)`: a matrix, a
#'   data frame as in [counts_to_tpm()], or a SummarizedExperiment. Rows of the same name are
#'   averaged. A missing value leaves that gene out for that patient.
#' @param signature A vector of effects named by gene, or the rows of one cell type and contrast from
#'   [gene_effects()]. If a gene occurs more than once, its effects are averaged.
#' @param cohort Each patient's cohort, either in the order of the columns of `expression` or named by patient. By
#'   default all patients are one cohort.
#' @param min_genes The fewest genes needed for a score. A gene counts if it is in both `signature` and
#'   `expression`, and varies between the patients.
#' @return A vector of scores, named by patient. A message says how many genes matched.
#' @seealso [signature_survival()]
#' @examples
#' signature <- setNames(rnorm(50), paste0("gene", 1:50))
#' expression <- outer(signature, c(p1 = -1, p2 = 0, p3 = 0, p4 = 1)) + rnorm(200)
#' score_signature(expression, signature)
#' @export
score_signature <- function(expression, signature, cohort = NULL, min_genes = 10) {
  check_count(min_genes, least = 3)
  signature <- signature_effects(signature)
  values <- bulk_matrix(expression)
  genes <- intersect(names(signature), rownames(values))
  if (length(genes) < min_genes) {
    fail(
      "Only {length(genes)} of the signature's {length(signature)} genes match, and {min_genes} are needed.",
      i = "The signature has names like {.val {utils::head(names(signature), 3)}}.",
      i = if (is.null(rownames(values))) "The rows have no names.",
      i = if (!is.null(rownames(values))) "The rows have names like {.val {utils::head(rownames(values), 3)}}.",
      i = if (any(names(signature) %in% colnames(values))) "It must be genes by patients: use {.fn t}.",
      class = "cellshift_few_genes"
    )
  }
  tell("Matched {length(genes)} of the signature's {length(signature)} genes.")
  effects <- signature[genes]
  gene <- match(rownames(values), genes)
  values <- rowsum(values[!is.na(gene), , drop = FALSE], gene[!is.na(gene)]) / tabulate(gene)
  if (any(is.infinite(values))) {
    fail("{.arg expression} has infinite values. Add one before taking logarithms.")
  }

  cohort <- as_labels(per_cell(matrix_cell_set(values), cohort %||% rep("all", ncol(values)), "cohort"))
  scores <- stats::setNames(rep(NA_real_, ncol(values)), colnames(values))
  for (name in levels(cohort)) {
    patients <- which(cohort == name)
    scores[patients] <- cohort_scores(values[, patients, drop = FALSE], effects, min_genes, name)
  }
  scores
}

signature_effects <- function(signature) {
  if (is.data.frame(signature) && all(c("gene", "estimate") %in% names(signature))) {
    for (column in intersect(c("cluster", "contrast"), names(signature))) {
      labels <- unique(signature[[column]])
      if (length(labels) > 1) {
        fail("{.arg signature} has more than one {column}: keep the rows of one of {.val {labels}}.")
      }
    }
    signature <- stats::setNames(signature$estimate, signature$gene)
  }
  signature <- if (is.matrix(signature)) drop(signature) else signature
  if (!is.numeric(signature) || is.null(names(signature))) {
    fail("{.arg signature} must be effects named by gene, or a table from {.fn gene_effects}.")
  }
  signature <- signature[is.finite(signature)]
  vapply(split(signature, factor_in_order(names(signature))), mean, 0)
}

cohort_scores <- function(values, effects, min_genes, name) {
  spread <- apply(values, 1, stats::sd, na.rm = TRUE)
  varying <- which(spread > 1e-12 * rowMeans(abs(values), na.rm = TRUE))
  if (ncol(values) < 3 || length(varying) < min_genes) {
    fail(
      "The cohort {.val {name}} is too small to standardise.",
      i = "It has {ncol(values)} patient{?s} and {length(varying)} varying gene{?s}."
    )
  }
  if (length(unique(effects[varying])) < 2) {
    fail("The signature's effects are all equal, so nothing can be correlated with them.")
  }
  standard <- ((values - rowMeans(values, na.rm = TRUE)) / spread)[varying, , drop = FALSE]
  scores <- stats::cor(standard, effects[varying], method = "spearman", use = "pairwise.complete.obs")[, 1]
  replace(scores, colSums(!is.na(standard)) < min_genes, NA)
}
