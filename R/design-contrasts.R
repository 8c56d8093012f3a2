# A contrast is one comparison of the tested term, such as treated against control.

# Returns the table of describe_contrasts() with two more columns, which say how to fit each contrast. `coding` is
# the position of the level that must be the reference, and `coefficient` is the coefficient that then gives the
# contrast. `wanted` is "reference" to compare each level with the first, or "pairs" or "overall" to compare every
# two levels.
wanted_contrasts <- function(tested, variables, wanted) {
  levels <- levels(variables[[tested[1]]])
  if (wanted != "reference" && (length(tested) > 1 || is.null(levels))) {
    fail("{.code contrasts = \"{wanted}\"} needs one column of groups to test, and {.val {term_label(tested)}} is not.")
  }
  if (wanted != "reference" && length(levels) > 30) {
    fail("{.val {tested}} has {length(levels)} levels, and all pairs can be compared for up to 30.")
  }
  against <- function(reference) {
    if (reference > 1) {
      variables[[tested]] <- stats::relevel(variables[[tested]], reference)
    }
    table <- describe_contrasts(term_levels(tested, variables), variables)
    table[c("coding", "coefficient")] <- list(reference, seq_len(nrow(table)))
    if (wanted == "reference") table else replace(table, "name", table["label"])[table$coefficient >= reference, ]
  }
  if (wanted == "reference") {
    against(1L)
  } else {
    `rownames<-`(do.call(rbind, lapply(seq_along(levels)[-1] - 1L, against)), NULL)
  }
}

# Tests whether any levels differ. `table` has a row for each pair of levels, within each combination of `keys`.
# Only the pair with the smallest p-value is kept for each combination, and its `p.val` is replaced by Simes's
# combination of all the pairs' p-values.
overall_rows <- function(table, keys) {
  group <- combine_codes(keys)
  order <- order(group, table$p.val)
  tests <- tabulate(group[!is.na(table$p.val)], max(group))
  adjusted <- table$p.val[order] * tests[group[order]] / sequence(tabulate(group))
  best <- order[!duplicated(group[order])]
  table <- table[best, , drop = FALSE]
  table$p.val <- adjusted[order(group[order], adjusted)][cumsum(c(1, tabulate(group)))[seq_along(best)]]
  table
}

# Returns a row for each contrast, with its short `name`, a `label` that gives its direction, its `reference` level,
# and the words for a `positive` and a `negative` effect.
describe_contrasts <- function(levels, variables) {
  parts <- lapply(colnames(levels), function(column) {
    all <- levels(variables[[column]])
    level <- all[levels[, column]]
    if (is.null(all)) {
      c(
        list(name = column, label = paste("per unit of", column), reference = paste("lower", column)),
        list(positive = paste("Rises with", column), negative = paste("Falls with", column))
      )
    } else {
      c(
        list(name = level, label = paste(level, "vs", all[1]), reference = all[1]),
        list(positive = paste("Higher in", level), negative = paste("Higher in", all[1]))
      )
    }
  })
  join <- function(field, sep) do.call(paste, c(lapply(parts, `[[`, field), sep = sep))
  ends <- parts[[1]][c("positive", "negative")]
  if (length(parts) > 1) {
    ends <- list(positive = "Positive interaction", negative = "Negative interaction")
  }
  data.frame(name = join("name", ":"), label = join("label", ", by "), reference = join("reference", ":"), ends)
}
