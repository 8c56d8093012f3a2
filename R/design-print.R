# What every comparison says of its design and values.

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

# For a mixed model, which is fitted as given.
describe_random_terms <- function(analysis) {
  if (length(analysis$random) == 0) {
    return("cells. The result describes these cells, and not a population")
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
  adjusted <- stats::na.omit(results$p.adj)
  if (length(adjusted) == 0) {
    return("No row has a test.")
  }
  sprintf("%d of %d tests have an adjusted p-value under 0.05.", sum(adjusted < 0.05), length(adjusted))
}

# A result that is a table. `...` are further attributes.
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
  identical(nrow(x), attr(x, "analysis")$rows) && all(columns %in% names(x)) && .row_names_info(x) < 0
}

#' @export
as.data.frame.cellshift_table <- function(x, row.names = NULL, optional = FALSE, ...) {
  `attributes<-`(x, list(names = names(x), row.names = .row_names_info(x, 0L), class = "data.frame"))
}
