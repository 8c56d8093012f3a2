# The tables that each result holds, and what their columns mean. tidy() and write_tables() are built on these.

# Returns a named list of plain data frames, the main one first, with the shared names for their columns.
result_tables <- function(x) {
  x <- if (inherits(x, "cell_set")) summary(x) else upgraded(x)
  fields <- if (is.list(x)) Filter(is.data.frame, unclass(x))
  tables <- switch(
    sub("^cellshift_", "", class(x)[1]),
    comparison = c(
      list(summary = summary(x)),
      lapply(tested_parts(x), `[[`, 1),
      list(curves = stacked_parts(x, "curves")),
      if (!is.null(x$samples)) result_tables(x$samples)
    ),
    scDist = ,
    summary.scDist = list(distances = x$results[union(test_keys, names(x$results))], curves = curves_of(x$results)),
    sample_check = fields[c("samples", "covariates")],
    local = c(fields[c("regions", "tests", "markers")], list(cells = cbind(cell = seq_len(nrow(x$cells)), x$cells))),
    batches = list(batches = x$table, markers = x$markers),
    plan = list(power = x, sizes = if (is_whole_plan(x)) summary(x)),
    classifier = ,
    abnormality = list(training = x$history, classes = x$metrics$by_class),
    survival = list(
      survival = data.frame(as.list(x$hazard_ratio), x["p.val"], n.patients = nrow(x$patients)),
      patients = x$patients
    ),
    robustness = list(robustness = x, runs = x$runs),
    clusters = list(clusters = x),
    individuality = list(individuality = x),
    pseudobulk = list(pseudobulk = x),
    if (is.data.frame(x)) stats::setNames(list(x, curves_of(x)), c(table_name(x), "curves")) else fields
  )
  lapply(Filter(Negate(is.null), tables), with_shared_names)
}

test_keys <- c("cluster", "contrast")

# A table with no class of its own is known by a column.
table_name <- function(x) {
  own <- setdiff(sub("^(summary).*|^cellshift_", "\\1", grep("cellshift_", class(x), value = TRUE)), "table")
  by_column <- c(gene = "genes", Dist. = "distances", n.donors = "differences", proportion = "proportions")
  c(own, unname(by_column[names(by_column) %in% names(x)]), "table")[1]
}

# Some tables have the column names of the scDist package.
with_shared_names <- function(table) {
  table <- as.data.frame(table)
  shared <- c(Dist. = "estimate", difference = "estimate", "95% CI (low)" = "low", "95% CI (upper)" = "high")
  shared <- c(shared, cell_type = "cluster")[names(table)]
  names(table) <- unname(ifelse(is.na(shared) | shared %in% names(table), names(table), shared))
  `rownames<-`(table, NULL)
}

# The fitted curves of the rows that `table` still has, under their present labels. It is NULL if none was tested.
curves_of <- function(table) {
  curves <- attr(table, "curves")
  for (column in intersect(c("cluster", "gene"), names(curves))) {
    curves[[column]] <- current_labels(table, column, curves[[column]])
  }
  keys <- intersect(c("cluster", "gene", "gene.set", "score"), names(curves))
  key <- function(own) do.call(paste, c(list(""), own[keys]))
  if (!is.null(curves)) curves[key(curves) %in% key(table), ]
}

tested_parts <- function(study) {
  lapply(Filter(length, unclass(study)[c("abundance", "distances", "genes", "gene_sets")]), result_tables)
}

# One table from each of a study's parts, one below another. `which` is its name or its position.
stacked_parts <- function(study, which) {
  columns <- c("cluster", "level", "contrast", "test", "curve", "from", "at", "parent", "feature")
  columns <- c(columns, "estimate", "low", "high", "p.val", "p.adj")
  of_part <- function(table) {
    table$feature <- as.character(table[["gene"]] %||% table[["gene.set"]] %||% rep(NA, nrow(table)))
    table[intersect(columns, names(table))]
  }
  tables <- lapply(Filter(length, lapply(tested_parts(study), `[[`, which)), of_part)
  if (length(tables) > 0) data.table::setDF(data.table::rbindlist(tables, fill = TRUE, idcol = "analysis"))
}

# The meaning of each of the `columns` in the `table` of that name, or NA. The glossary's entry for the table comes
# before the one for any table. Last comes its entry "*", for the columns that are named by the user's data.
explain_columns <- function(columns, table) {
  glossary <- utils::read.delim(system.file("columns.tsv", package = "cellshift"), quote = "", encoding = "UTF-8")
  is_own <- vapply(strsplit(glossary$tables, " "), is.element, NA, el = table)
  glossary <- rbind(glossary[is_own, ], glossary[glossary$tables == "any", ])
  glossary$meaning[match(columns, glossary$column, nomatch = match("*", glossary$column))]
}
