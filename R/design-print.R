# Prints the parts that all comparisons share: the design, the kind of values, and the table of effects.

analysis_fields <- function(analysis, results) {
  held <- paste0(", where `", names(analysis$held_at), "` is ", analysis$held_at, collapse = "", recycle0 = TRUE)
  contrasts <- if (identical(analysis$asked$contrasts, "overall")) {
    "whether any levels differ. The estimate is that of the clearest pair"
  } else {
    paste(unique(results$contrast), collapse = "; ")
  }
  c(
    Tested = paste0(quoted(analysis$tested), ": ", contrasts, held),
    "Adjusted for" = if (length(analysis$covariates) > 0) quoted(analysis$covariates),
    Replicates = analysis$replicates %||% describe_random_terms(analysis),
    Values = if (!is.null(analysis$origin)) paste0(analysis$origin, ", ", describe_values(analysis)),
    Cleaning = analysis$cleaning,
    "Cells dropped" = if (any(analysis$dropped > 0)) describe_dropped(analysis)
  )
}

describe_dropped <- function(analysis) {
  toString(paste(analysis$dropped, c("with missing metadata", "with no counts"))[analysis$dropped > 0])
}

# Describes the replicates of the published mixed model, which uses the random terms that the user gave.
describe_random_terms <- function(analysis) {
  if (length(analysis$random) == 0) {
    return(cells_as_replicates)
  }
  terms <- toString(sprintf("`%s` (%d levels)", names(analysis$random), analysis$random))
  if (length(analysis$paired_by) == 0) {
    return(terms)
  }
  sprintf(
    "%s. Samples were read as paired by %s, whose labels recur across conditions",
    terms,
    quoted(analysis$paired_by)
  )
}

describe_discoveries <- function(results) {
  adjusted <- results$p.adj[!is.na(results$p.adj)]
  if (length(adjusted) == 0) {
    return("No row has a test.")
  }
  sprintf(
    "%s of %s tests have an adjusted p-value under 0.05.",
    with_commas(sum(adjusted < 0.05)),
    with_commas(length(adjusted))
  )
}

# Makes a data frame into a result that records its `analysis`. `...` are further attributes.
result_table <- function(table, class, analysis, ...) {
  structure(
    table,
    class = c(class, "cellshift_table", "data.frame"),
    analysis = c(analysis, list(rows = nrow(table))),
    ...
  )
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

# Prints a result table as its design, followed by the `n` rows with the smallest p-values. A table that has been
# subsetted or reordered prints as a plain data frame.
print_effects <- function(x, title, columns, n, ...) {
  if (!is_whole_result(x, c(columns, "p.val", "p.adj"))) {
    print(as.data.frame(x), ...)
    return(invisible(x))
  }
  cat(title, "\n", sep = "")
  print_fields(analysis_fields(attr(x, "analysis"), x))
  cat("\n")
  shown <- utils::head(order(x$p.val), n)
  print(format_effects(x, shown, columns), row.names = FALSE)
  cat(
    if (nrow(x) > n) sprintf("... and %s\n", count_of(nrow(x) - n, "more row")),
    "\n",
    describe_discoveries(x),
    "\n",
    sep = ""
  )
  noted <- shown[nzchar(x[["note"]][shown])]
  notes <- split(as.character(x[[1]][noted]), x[["note"]][noted])
  cat(sprintf("  %s: %s\n", vapply(notes, function(own) toString(unique(own)), ""), names(notes)), sep = "")
  invisible(x)
}

# Formats some rows and columns of a result as text. The contrast is left out if the result has only one.
format_effects <- function(x, rows, columns) {
  columns <- setdiff(columns, if (length(unique(x$contrast)) == 1) "contrast")
  as_text <- function(name) {
    values <- x[[name]][rows]
    if (name %in% c("p.val", "p.adj")) {
      sprintf("%.2g", values)
    } else if (is.double(values)) {
      format_number(values)
    } else {
      values
    }
  }
  list2DF(sapply(columns, as_text, simplify = FALSE))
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
