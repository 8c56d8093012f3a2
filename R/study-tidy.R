#' Results as plain tables
#'
#' `tidy()` gives a result as a plain data frame, with column names that stay the same when it is written to a CSV
#' file and read back. The names are the same across results: `cluster` is the cell type, `estimate` is the effect,
#' `low` and `high` are its interval, and `p.val` and `p.adj` are its test.
#'
#' @param x A result of this package.
#' @param type `"curves"` gives the fitted curves of a result that tested one, such as a spline of age.
#' @param ... Not used.
#' @return A data frame. For a result of [compare_conditions()], it holds the tests of all the parts, one below
#'   another. The column `analysis` says which part each row comes from, and `feature` names its gene or gene set.
#'
#'   A table of curves has the fitted change `from` a curve's first point to each later one (`at`), as `estimate`.
#'   `low` and `high` are its 95% band at that point. For an interaction, the curve is the difference between two arms'.
#' @examples
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 100, nn = 10)
#' tidy(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
tidy.scDist <- function(x, type = c("tests", "curves"), ...) {
  if (check_choice(type, c("tests", "curves")) == "curves") {
    return(curves_of(x$results))
  }
  table <- x$results
  names(table)[1:3] <- c("estimate", "low", "high")
  `rownames<-`(table[union(c("cluster", "contrast"), names(table))], NULL)
}

curves_of <- function(table) {
  curves <- attr(table, "curves") %||% fail("This result tested no curve, such as {.code splines::ns(age, 3)}.")
  for (column in intersect(c("cluster", "gene"), names(curves))) {
    curves[[column]] <- current_labels(table, column, curves[[column]])
  }
  key <- function(own) {
    do.call(paste, c(list(""), own[intersect(c("cluster", "gene", "gene.set", "score"), names(curves))]))
  }
  `rownames<-`(curves[key(curves) %in% key(table), ], NULL)
}

#' @importFrom generics tidy
#' @export
generics::tidy

#' @export
tidy.cellshift_comparison <- function(x, type = c("tests", "curves"), ...) {
  has_parents <- "parent" %in% names(x$abundance)
  of_part <- function(part, name) {
    table <- tidy(part, type)
    own <- lapply(c(low = "low", high = "high"), function(column) table[[column]] %||% NA_real_)
    c(
      list(analysis = name),
      table[intersect(c("cluster", "level", "contrast", "test", "curve", "from", "at"), names(table))],
      if (has_parents) list(parent = table[["parent"]] %||% NA_character_),
      list(feature = table[["gene"]] %||% table[["gene.set"]] %||% NA_character_),
      table["estimate"],
      own,
      table[intersect(c("p.val", "p.adj"), names(table))]
    )
  }
  parts <- Filter(Negate(is.null), unclass(x)[c("abundance", "distances", "genes", "gene_sets")])
  stack_columns(Map(of_part, parts, names(parts)))
}

# Some tables have the column names of the scDist package. tidy() replaces those with the standard names.
#' @export
tidy.cellshift_table <- function(x, type = c("tests", "curves"), ...) {
  table <- if (check_choice(type, c("tests", "curves")) == "curves") curves_of(x) else as.data.frame(x)
  released <- c(
    "Dist." = "estimate",
    difference = "estimate",
    "95% CI (low)" = "low",
    "95% CI (upper)" = "high",
    cell_type = "cluster"
  )
  is_released <- names(table) %in% names(released) & !released[names(table)] %in% names(table)
  names(table)[is_released] <- released[names(table)[is_released]]
  `rownames<-`(stats::setNames(table, make.names(names(table), unique = TRUE)), NULL)
}

#' @export
tidy.cellshift_sample_check <- tidy.cellshift_table

#' @export
tidy.cellshift_pseudobulk <- tidy.cellshift_table

#' @export
tidy.cellshift_individuality <- tidy.cellshift_table

#' @export
tidy.cellshift_batches <- tidy.cellshift_table

#' @export
tidy.cellshift_robustness <- tidy.cellshift_table

#' @export
tidy.cellshift_model <- tidy.cellshift_table

#' @export
tidy.cellshift_clusters <- function(x, ...) {
  table <- as.data.frame(x)
  stats::setNames(table, make.names(names(table), unique = TRUE))
}

#' @export
tidy.cellshift_survival <- function(x, ...) {
  data.frame(as.list(x$hazard_ratio), p.val = x$p.val, n.patients = nrow(x$patients))
}
