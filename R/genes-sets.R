# Gene sets in the forms that people have them, and their genes among those of a study.

# Returns a data frame with a row for each `gene` of each `set`, and its `weight`. The levels of `set` include the
# sets that are empty. Such a table can be read again.
read_gene_sets <- function(sets) {
  source <- gene_set_source(sets)
  sets <- if (rlang::is_string(sets)) read_gmt(sets) else sets
  table <- if (is.data.frame(sets)) long_gene_sets(sets) else listed_gene_sets(sets)
  if (!is.numeric(table$weight) || !all(is.finite(table$weight))) {
    fail("The weights in {.arg gene_sets} must be numbers, with none missing.")
  }
  table <- table[!is.na(table$gene) & table$weight != 0, ]
  pair <- as.integer(table$set) + nlevels(table$set) * (match(table$gene, table$gene) + 0)
  clash <- which(table$weight != table$weight[match(pair, pair)])[1]
  if (!is.na(clash)) {
    fail("The set {.val {as.character(table$set[clash])}} gives {.val {table$gene[clash]}} more than one weight.")
  }
  structure(table[!duplicated(pair), ], descriptions = attr(sets, "descriptions"), source = source)
}

# The columns have the names that msigdbr, decoupleR, DoRothEA, PROGENy or clusterProfiler give them.
long_gene_sets <- function(table) {
  column <- function(...) {
    found <- which(tolower(names(table)) %in% c(...))
    if (length(found) == 1) table[[found]]
  }
  set <- column("set") %||% column("gs_name", "source", "tf", "pathway", "term")
  gene <- column("gene") %||% column("gene_symbol", "target")
  if (is.null(set) || is.null(gene) || anyNA(set)) {
    fail(
      "A table of {.arg gene_sets} needs the columns {.val set} and {.val gene}, and may have {.val weight}.",
      i = "Its columns are {.val {names(table)}}. Each row must name its set."
    )
  }
  list2DF(list(
    set = if (is.factor(set)) set else factor_in_order(set),
    gene = as.character(gene),
    weight = column("weight") %||% column("mor") %||% rep(1, nrow(table))
  ))
}

listed_gene_sets <- function(sets) {
  is_set <- function(set) is.character(set) || is.factor(set) || is.numeric(set) && rlang::is_named(set)
  if (!is.list(sets) || !rlang::is_named(sets) || !all(lengths(sets) == 0 | vapply(sets, is_set, TRUE))) {
    fail("{.arg gene_sets} must be a named list of gene names, a table of sets and genes, or the path of a GMT file.")
  }
  genes <- lapply(sets, function(set) as.character(if (is.numeric(set)) names(set) else set))
  first <- match(names(sets), names(sets))
  differs <- Find(function(at) !setequal(genes[[at]], genes[[first[at]]]), which(duplicated(first)))
  if (!is.null(differs)) {
    fail("More than one gene set is called {.val {names(sets)[differs]}}, and their genes differ.")
  }
  weights <- lapply(sets, function(set) if (is.numeric(set)) set else rep(1, length(set)))
  list2DF(list(
    set = rep(factor_in_order(names(sets)), lengths(sets)),
    gene = unlist(genes, use.names = FALSE),
    weight = unlist(weights, use.names = FALSE)
  ))
}

# The positions of each set's genes among `genes`, with their `weights` as an attribute. `aliases` lists the genes'
# other names, such as their IDs. Every gene of a duplicated name counts.
find_sets <- function(sets, genes, aliases = NULL) {
  table <- read_gene_sets(sets)
  if (sum(attr(table, "descriptions") %in% setdiff(genes, table$set)) > nlevels(table$set) / 2) {
    fail("The second field of each line of a GMT file must be a description, but in {.arg gene_sets} it is a gene.")
  }
  wanted <- unique(table$gene)
  spelled <- gene_spellings(wanted, genes, aliases)
  report_unknown(spelled, genes, "gene_sets")
  distinct <- unique(spelled)
  by_name <- split(seq_along(genes), coded_factor(match(genes, distinct), distinct))
  found <- by_name[match(spelled, distinct)[match(table$gene, wanted)]]
  row <- rep(seq_along(found), lengths(found))
  gene <- unlist(found, use.names = FALSE)
  # A set may name one gene in two ways.
  is_new <- !duplicated(as.integer(table$set)[row] + nlevels(table$set) * (gene + 0))
  set <- table$set[row][is_new]
  structure(split(gene[is_new], set), weights = split(table$weight[row][is_new], set))
}

# Each of `wanted` as the study's `genes` spell it, or as it is if they lack it.
gene_spellings <- function(wanted, genes, aliases) {
  known <- c(genes, unlist(lapply(aliases, as.character), use.names = FALSE))
  without_version <- function(ids) sub("^(ENS[A-Z]*G[0-9]+)[.][0-9]+$", "\\1", ids, perl = TRUE, useBytes = TRUE)
  at <- match(without_version(wanted), without_version(known))
  upper <- function(names) gsub("([a-z]+)", "\\U\\1", names, perl = TRUE, useBytes = TRUE)
  by_case <- if (mean(is.na(at)) > 0.5) match(upper(wanted), upper(known))
  # In a fly, names that differ in case are different genes. So case is ignored only where it is the rule.
  is_recased <- is.na(at) & !is.na(by_case %||% NA)
  if (sum(is_recased) > sum(!is.na(at))) {
    tell(
      "Matched {sum(is_recased)} gene{?s} of {.arg gene_sets} by ignoring letter case.",
      i = "{.val {wanted[is_recased][1]}} is taken for {.val {known[by_case[is_recased][1]]}}."
    )
    at[is_recased] <- by_case[is_recased]
  }
  ifelse(is.na(at), wanted, rep_len(genes, length(known))[at])
}

aliases_of <- function(reading) {
  lapply(other_gene_names(reading$all_features), `[`, reading$features %||% TRUE)
}
