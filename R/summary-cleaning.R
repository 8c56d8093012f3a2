# What can pass for a change in a type's counts: ambient RNA, mitochondrial genes, and the genes of other types.

genes_set_aside <- function(summary, asked) {
  union(mitochondrial_genes(summary$reading, asked), summary$unmeasured %||% integer())
}

# A few genes that one arm lacks altogether may have been deleted there, or only not measured. The counts cannot say.
check_unmeasured <- function(summary, design) {
  genes <- summary$unmeasured
  if (length(genes) == 0 || length(genes) > 0.05 * sum(summary$pool > 0) || !is.null(design$asked$features)) {
    return(invisible())
  }
  arm <- tested_arms(design)
  seen_in <- function(type) arm[type$members[colSums(type$sums[genes, type$column, drop = FALSE]) > 0]]
  if (length(unique(unlist(lapply(summary$types, seen_in)))) < max(arm)) {
    fail(
      "One arm has no counts at all of {.val {marker_names(summary$reading$all_features)[genes]}}.",
      "*" = "If it was not measured on them, leave them out of {.arg features}.",
      "*" = "If they are truly absent, as deleted genes are, give {.arg features} with their names among the rest.",
      class = "cellshift_unmeasured_genes"
    )
  }
}

# The mitochondrial genes to leave out of counts, because their share follows the cells' health and handling. Those
# that the user asked for are kept.
mitochondrial_genes <- function(reading, asked) {
  if (!holds_counts(reading) || isTRUE(asked$mitochondrial)) {
    return(integer())
  }
  named <- if (is.character(asked$features) || is.factor(asked$features)) reading$genes
  reading$of_mitochondria[!rownames(reading$all_features)[reading$of_mitochondria] %in% named]
}

# Finds each type's genes that may come from ambient RNA or doublets. Returns their positions among the reported
# genes (`at`), and the `source` of each. That is another type which has over ten times as much, or "blood" for
# haemoglobin outside red cells. Returns NULL if the values are not counts.
genes_of_others <- function(summary) {
  if (!holds_counts(summary$reading)) {
    return(NULL)
  }
  rows <- summed_rows(summary$reading)
  rates <- lapply(summary$types, function(type) type$totals[rows] * (1e4 / max(sum(type$totals), 1)))
  highest <- numeric(length(rows))
  source <- integer(length(rows))
  for (at in which(summary$is_finest & is_sizeable(summary))) {
    higher <- which(rates[[at]] > highest)
    highest[higher] <- rates[[at]][higher]
    source[higher] <- at
  }
  # Below one count in 10,000, a tenfold ratio is often chance.
  limit <- (highest > 1) * highest / 10
  blood <- grep("^(HB[ABDGMQZ][0-9]?|Hb[ab]-\\w+|ALAS2|Alas2)$", summary$reading$genes, perl = TRUE, useBytes = TRUE)
  lapply(rates, function(own) {
    at <- which(own < limit)
    in_blood <- if (sum(own[blood]) < 500) setdiff(blood, at)
    list(at = c(at, in_blood), source = c(names(rates)[source[at]], rep("blood", length(in_blood))))
  })
}

# What was done about ambient RNA and mitochondrial genes, as sentences.
describe_cleaning <- function(fits) {
  reading <- fits$summary$reading
  if (!holds_counts(reading)) {
    return(NULL)
  }
  found <- Filter(length, unlist(fits$found, recursive = FALSE, use.names = FALSE))
  shares <- vapply(found, function(fit) fit$ambient %||% NA_real_, 0)
  ambient <- if (!fits$design$asked$ambient) {
    "Ambient RNA was not removed, as asked."
  } else if (all(is.na(shares))) {
    "Ambient RNA could not be measured, which needs other cell types with genes of their own."
  } else {
    witnesses <- max(lengths(witnesses_of(fits$summary)))
    sprintf(
      "Ambient RNA differed between the arms by up to %s of the counts, and was removed%s.%s",
      percent(max(shares, na.rm = TRUE)),
      if (anyNA(shares)) {
        sprintf(" where it could be measured (%d of %d comparisons)", sum(!is.na(shares)), length(shares))
      } else {
        ""
      },
      if (witnesses < 2) " With only two types, it cannot be told from a real shift of both towards each other." else ""
    )
  }
  aside <- c(length(mitochondrial_genes(reading, fits$design$asked)), length(fits$summary$unmeasured))
  counted <- paste0(count_of(aside, c("mitochondrial gene", "gene")), c("", " that some samples were not measured on"))
  unknown <- if (length(reading$of_mitochondria) == 0) "No mitochondrial gene was recognised."
  paste(c(ambient, if (any(aside > 0)) sprintf("Left out: %s.", in_words(counted[aside > 0])), unknown), collapse = " ")
}
