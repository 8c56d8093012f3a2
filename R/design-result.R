# The one constructor of results. It owns the shared columns, the notes, and the adjustment of p-values.

# Makes a `table` of tests into a result of the given `class`, which records its `analysis`. `...` are further
# attributes, and the other arguments are those of tested_table().
new_result <- function(table, class, analysis, ..., keys = "cluster", family = NULL) {
  table <- tested_table(table, analysis, keys, family)
  has_estimate <- which(!is.na(table[["estimate"]]))
  labels <- intersect(c("estimate", "cluster", "contrast", "gene"), names(table))
  structure(
    table,
    class = c(class, "cellshift_table", "data.frame"),
    analysis = c(analysis[names(analysis) != "rows"], list(rows = nrow(table))),
    made = lapply(table[labels], function(own) if (length(has_estimate) < length(own)) own[has_estimate] else own),
    ...
  )
}

# Completes a `table` that has a row for each contrast and each combination of the columns `keys`. Pairs that make up
# one overall test become one row. `p.adj` is Benjamini and Hochberg's within each combination of the columns `family`,
# and within each level of annotation. It comes from `p.capped`, if there is such a column.
tested_table <- function(table, analysis, keys = "cluster", family = NULL) {
  table <- as.list(table)
  after <- function(name, columns) {
    append(table[setdiff(names(table), names(columns))], columns, match(name, names(table)))
  }
  if (!is.null(analysis$levels)) {
    table <- after("cluster", list(level = unname(analysis$levels[table$cluster])))
  }
  curves <- NULL
  if (is_overall_test(analysis)) {
    pair <- match(table$contrast, analysis$directions$label)
    table <- after("contrast", list(test = analysis$directions$test[pair]))
    curves <- fitted_curves(table, analysis$directions, pair, keys)
    table <- overall_rows(table, table[c(keys, "test")], is_by_size = !is.null(curves))
    family <- replace(family, family == "contrast", "test")
  }
  table$.row <- NULL
  p <- table[["p.capped"]] %||% table$p.val
  families <- variable_codes(table[intersect(c(family, "level"), names(table))], length(p))
  adjusted <- call_rust(wrap__adjusted_p, as.double(p), families)
  table <- after("p.val", list(p.adj = adjusted))
  structure(list2DF(table), curves = curves)
}

is_overall_test <- function(analysis) {
  !is.null(analysis$directions$test)
}

# What each row of a result tests: its contrast, unless that is only the pair which stands for an overall test.
test_labels <- function(table) {
  table[["test"]] %||% table$contrast
}

# For each of some `rows` of a table, the first row of `other` that has its type and its test.
matching_tests <- function(table, other, rows = TRUE) {
  match(paste(table$cluster[rows], test_labels(table)[rows]), paste(other$cluster, test_labels(other)))
}

# The names that a table has for its estimate, and for the bounds of its interval.
interval_columns <- function(table) {
  if ("Dist." %in% names(table)) c("Dist.", "95% CI (low)", "95% CI (upper)") else c("estimate", "low", "high")
}

# Tests whether any of the pairs differ, within each combination of `keys`, by Simes's rule. One pair stands for them:
# the clearest, or the largest. Its interval is widened to hold for all the pairs at once, since it was picked out.
overall_rows <- function(table, keys, is_by_size) {
  group <- combine_codes(keys)
  columns <- interval_columns(table)
  tests <- tabulate(group[!is.na(table$p.val)], max(group))
  by_p <- order(group, table$p.val)
  simes <- table$p.val[by_p] * tests[group[by_p]] / sequence(tabulate(group))
  first_by <- function(...) order(group, ...)[cumsum(c(1, tabulate(group)))[seq_along(tests)]]
  size <- -abs(table[[columns[1]]])
  table <- lapply(table, `[`, if (is_by_size) first_by(is.na(table$p.val), size) else first_by(table$p.val, size))
  table$p.val <- simes[order(group[by_p], simes)][cumsum(c(1, tabulate(group)))[seq_along(tests)]]
  widening <- stats::qnorm(0.025 / pmax(tests, 1)) / stats::qnorm(0.025)
  for (name in intersect(columns[-1], names(table))) {
    bound <- table[[columns[1]]] + widening * (table[[name]] - table[[columns[1]]])
    table[[name]] <- if (columns[1] == "Dist.") pmax(bound, 0) else bound
  }
  replace(table, intersect("p.capped", names(table)), table["p.val"])
}

# For a tested curve, the fitted change from its first point to each later one, with its pointwise 95% band.
fitted_curves <- function(table, directions, pair, keys) {
  if (is.null(directions$at)) {
    return(NULL)
  }
  columns <- intersect(interval_columns(table), names(table))
  rows <- which(directions$from[pair] == min(directions$from) & !is.na(table[[columns[1]]]))
  labels <- intersect(c(keys, "gene", "level"), setdiff(names(table), ".row"))
  list2DF(c(
    lapply(table[labels], `[`, rows),
    lapply(directions[c("curve", "from", "at")], `[`, pair[rows]),
    stats::setNames(lapply(table[columns], `[`, rows), c("estimate", "low", "high")[seq_along(columns)])
  ))
}

# The user may rename types, contrasts or genes in a result. Returns what the labels `made` of one `column` are
# called in `x` now. Rows are known by their estimates, because filtering and sorting keep nothing else.
current_labels <- function(x, column, made) {
  first <- attr(x, "made")
  if (identical(first[c("estimate", column)], unclass(x)[c("estimate", column)])) {
    return(made)
  }
  at <- match(first$estimate, x[["estimate"]])
  at[first$estimate %in% first$estimate[duplicated(first$estimate)]] <- NA
  found <- match(made, first[[column]][!is.na(at)])
  ifelse(is.na(found), made, as.character(x[[column]])[at[!is.na(at)][found]])
}

# Whether a result table still has the rows that it was made with, and the `columns` that its printout needs.
is_whole_result <- function(x, columns) {
  identical(nrow(x), attr(x, "analysis")$rows) && all(columns %in% names(x)) && has_own_order(x)
}

has_own_order <- function(x) {
  identical(attr(x, "row.names"), seq_len(nrow(x)))
}

#' @export
as.data.frame.cellshift_table <- function(x, row.names = NULL, optional = FALSE, ...) {
  `attributes<-`(
    x,
    list(
      names = names(x),
      row.names = if (has_own_order(x)) .set_row_names(nrow(x)) else .row_names_info(x, 0L),
      class = "data.frame"
    )
  )
}

# Gives a table the class that tidy() needs, for results that have no design to print.
as_result <- function(table) {
  `class<-`(table, c("cellshift_table", "data.frame"))
}

# `subset()` names the columns even when it keeps them all, and R then drops the attributes that plots need.
#' @export
`[.cellshift_table` <- function(x, ...) {
  part <- NextMethod()
  if (is.data.frame(part) && identical(names(part), names(x))) {
    lost <- setdiff(names(attributes(x)), names(attributes(part)))
    attributes(part)[lost] <- attributes(x)[lost]
  }
  part
}
