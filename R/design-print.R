# Prints the parts that all comparisons share: the design, the kind of values, and the table of effects.

analysis_fields <- function(analysis, results) {
  c(
    Tested = paste0(quoted(analysis$tested), ": ", contrasts_in_words(analysis, results$contrast)),
    "Adjusted for" = if (length(analysis$covariates) > 0) quoted(analysis$covariates),
    Replicates = analysis$replicates %||% describe_random_terms(analysis),
    Values = if (!is.null(analysis$origin)) paste0(analysis$origin, ", ", analysis$described),
    Cleaning = analysis$cleaning,
    analysis$steps,
    "Cells dropped" = if (any(analysis$dropped > 0)) describe_dropped(analysis)
  )
}

contrasts_in_words <- function(analysis, labels) {
  directions <- analysis$directions
  if (is_overall_test(analysis)) {
    shown <- if (is.null(directions$at)) "clearest pair" else "largest fitted change"
    return(sprintf("%s. The estimate is that of the %s", paste(unique(directions$test), collapse = "; "), shown))
  }
  labels <- unique(labels)
  meanings <- directions$meaning[match(labels, directions$label)] %||% ""
  paste0(labels, replace(meanings, is.na(meanings), ""), collapse = "; ")
}

cells_as_replicates <- "cells. The result describes these cells, and not a population"

replicates_in_words <- function(design) {
  if (is.null(design$replicate_term)) {
    return(cells_as_replicates)
  }
  term <- quoted(design$replicate_term)
  pooled <- setdiff(names(design$random), c(design$replicate_term, names(design$blocks), design$same_as_condition))
  paste0(
    sprintf("%s (%s)", term, count_of(length(design$replicate_names), "level")),
    if (!is.null(design$along)) {
      sprintf(". Each gives its own slope along %s", quoted(design$along))
    } else if (length(design$within) > 0) {
      sprintf(". Samples were read as paired by %s, whose labels recur across conditions", term)
    },
    if (length(pooled) > 0) sprintf(". Levels of %s were pooled within each replicate and condition", quoted(pooled)),
    if (length(design$blocks) > 0) {
      sprintf(". The tests estimate and remove the effect of %s", quoted(names(design$blocks)))
    }
  )
}

describe_dropped <- function(analysis) {
  missing <- paste0(if (!is.null(analysis$aligned$controls)) "in control tubes or ", "with missing metadata")
  toString(paste(analysis$dropped, c(missing, "with no counts"))[analysis$dropped > 0])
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

# Prints a result table as its design, followed by the `n` rows with the smallest p-values. A table that has been
# subsetted or reordered prints as a plain data frame.
print_effects <- function(x, title, columns, n, ..., more = NULL) {
  if (!is_whole_result(x, c(columns, "p.val", "p.adj"))) {
    print(as.data.frame(x), ...)
    return(invisible(x))
  }
  cat(title, "\n", sep = "")
  print_fields(c(analysis_fields(attr(upgraded(x), "analysis"), x), more))
  cat("\n")
  shown <- utils::head(order(x$p.val), n)
  print_head(format_effects(x, shown, columns), n, rows = nrow(x))
  cat("\n", describe_discoveries(x), "\n", sep = "")
  print_by_note(x[[1]][shown], as.character(x[["note"]][shown]))
  invisible(x)
}

# Formats some rows and columns of a result as text. The contrast is left out if the result has only one.
format_effects <- function(x, rows, columns) {
  columns <- setdiff(columns, Filter(function(name) length(unique(x[[name]])) == 1, c("contrast", "test")))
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
