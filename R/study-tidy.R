#' Results as plain tables
#'
#' `tidy()` gives a result as a plain data frame, with column names that stay the same when it is written to a CSV
#' file and read back. The names are the same across results: `cluster` is the cell type, `estimate` is the effect,
#' `low` and `high` are its interval, and `p.val` and `p.adj` are its test.
#'
#' @param x A result of this package.
#' @param ... Not used.
#' @return A data frame. For a result of [compare_conditions()], it holds the tests of all the parts, one below
#'   another. The column `analysis` says which part each row comes from, and `feature` names its gene or gene set.
#' @examples
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 100, nn = 10)
#' tidy(scDist(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
tidy.scDist <- function(x, ...) {
  table <- x$results
  names(table)[1:3] <- c("estimate", "low", "high")
  `rownames<-`(table[union(c("cluster", "contrast"), names(table))], NULL)
}

#' @importFrom generics tidy
#' @export
generics::tidy

#' @export
tidy.cellshift_comparison <- function(x, ...) {
  of_part <- function(part, name) {
    table <- tidy(part)
    own <- lapply(c(low = "low", high = "high"), function(column) table[[column]] %||% NA_real_)
    c(
      list(analysis = name),
      table[c("cluster", "contrast")],
      list(feature = table[["gene"]] %||% table[["gene.set"]] %||% NA_character_),
      table["estimate"],
      own,
      table[c("p.val", "p.adj")]
    )
  }
  parts <- Filter(Negate(is.null), unclass(x)[c("abundance", "distances", "genes", "gene_sets")])
  stack_columns(Map(of_part, parts, names(parts)))
}

# Some tables keep the column names that they had in release 0.2.0. tidy() replaces those with the standard names.
#' @export
tidy.cellshift_table <- function(x, ...) {
  table <- as.data.frame(x)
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
