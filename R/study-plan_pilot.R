# Reads the pilot of plan_study(), with or without conditions.

# Returns the numbers of cells as `counted`, in the form that abundance_effects() uses. Unless the pilot is a table
# of cell counts, it also returns its pseudobulk `sums`, its `study`, and the user's arguments as `asked`. `size` is
# the number of donors in each arm, and `analysis` is what the printout needs.
read_pilot <- function(pilot, meta.data, asked, wanted, threads) {
  is_table <- is.null(asked$clusters) &&
    (is_plain_table(pilot) || is.table(pilot)) &&
    is_table_of_types(pilot, meta.data, asked)
  if (!is_table && !is_pseudobulk(pilot)) {
    pilot <- study_cells(pilot, meta.data, asked)
    meta.data <- NULL
    asked[c("assay", "layer")] <- list(NULL)
  }
  meta <- if (is_table) {
    plain_columns(meta.data)
  } else if (is_pseudobulk(pilot)) {
    pilot$samples
  } else {
    cell_data(pilot)
  }
  if (!is_table && length(asked$random.effects) == 0) {
    fail("A plan counts donors, so name them in {.arg random.effects}.", "cellshift_ignored_samples")
  }
  replicate <- pilot_replicates(meta, asked)
  tested <- as.character(asked$fixed.effects[1])
  has_arms <- length(asked$fixed.effects) > 0 && !(tested %in% names(meta) && nlevels(as_labels(meta[[tested]])) == 1)
  if (!has_arms) {
    if (wanted$is_own) {
      fail("A pilot of one condition shows no effect, so state one in {.arg effect} or {.arg abundance}.")
    }
    # A design needs a condition, so one is made up here. It is dropped before anything is fitted.
    name <- utils::tail(make.unique(c(names(meta), "arm")), 1)
    arm <- replicate %% 2 == 0
    asked[c("fixed.effects", "ref_level")] <- list(c(name, asked$fixed.effects[-1]), NULL)
    if (is_table) {
      meta.data <- replace(meta, name, list(arm))
    } else if (is_pseudobulk(pilot)) {
      pilot$samples[[name]] <- arm
    } else {
      pilot[[name]] <- arm
    }
  }

  if (is_table) {
    if (!is.null(wanted$effect)) {
      fail("A table of counts has no expression, so state {.arg abundance} and leave {.arg effect} out.")
    }
    found <- list(counted = counts_of_table(pilot, meta.data, asked, NULL))
    analysis <- c(describe_design(found$counted$design), list(asked = asked, version = own_version()))
  } else {
    found <- design_pseudobulk(pilot, meta.data, asked, threads)
    found$study <- new_study(found$sums, NULL, found$asked, "calibrated", threads)
    found$counted <- counts_of_pseudobulk(found$sums, found$study$design, NULL)
    analysis <- c(describe_study(found$study), list(features = gene_count(found$study)))
  }
  c(found, pilot_shape(found$counted$design, has_arms), list(analysis = c(analysis, list(has_arms = has_arms))))
}

# Whether a matrix is types × samples, as opposed to genes × cells. A matrix of cells has many columns per sample.
is_table_of_types <- function(pilot, meta.data, asked) {
  if (is.null(meta.data) || length(dim(meta.data)) != 2 || nrow(pilot) > 5000) {
    return(FALSE)
  }
  names <- colnames(meta.data)
  if (length(asked$random.effects) > 0) {
    columns <- intersect(effect_columns(asked), names)
  } else {
    columns <- names[is_donor_name(names) | grepl("sample", names, ignore.case = TRUE)]
  }
  if (length(columns) == 0) {
    return(nrow(meta.data) <= 200)
  }
  nrow(meta.data) < 5 * max(combine_codes(as.list(plain_columns(meta.data)[columns])))
}

# Returns the donor of each row of `meta`, as codes. It stops if there are too few donors to show how they differ.
pilot_replicates <- function(meta, asked) {
  terms <- random_terms(asked$random.effects, meta, asked$fixed.effects[1])
  if (length(terms) == 0) {
    terms <- as.list(implied_random_effects(NULL, names(meta), function(name) meta[[name]], NULL))
  }
  labels <- function(term) lapply(term, function(name) as_labels(read_column(meta, name, "random.effects")))
  random <- stats::setNames(lapply(terms, function(term) combine_codes(labels(term))), vapply(terms, term_label, ""))
  rows <- seq_len(nrow(meta))
  replicate <- if (length(terms) == 0) rows else random[[choose_replicates(random, terms, rows)$replicate]]
  if (max(replicate) < 3) {
    fail(
      c(
        "The pilot has {c('one donor', 'two donors')[max(replicate)]}, which cannot show how much donors differ.",
        i = "It needs three or more. Controls alone will do, from any study of the same tissue."
      ),
      "cellshift_too_few_replicates"
    )
  }
  replicate
}

pilot_shape <- function(design, has_arms) {
  tested <- design$variables[[design$tested[1]]]
  if (length(design$tested) > 1 || !is.factor(tested)) {
    fail(c(
      "A plan is for two arms, and {.val {term_label(design$tested)}} is not one column of groups.",
      i = "If its numbers stand for groups, give {.arg ref_level}."
    ))
  }
  first <- first_of_each(design$unit)
  in_arm <- function(arm) unique(design$replicate[first][as.integer(tested[first]) == arm])
  arms <- lapply(1:2, in_arm)
  pairs <- length(intersect(arms[[1]], arms[[2]]))
  is_paired <- has_arms && 2 * pairs > length(union(arms[[1]], arms[[2]]))
  size <- if (is_paired) {
    pairs
  } else if (has_arms) {
    round(mean(lengths(arms)))
  } else {
    length(unlist(arms))
  }
  list(has_arms = has_arms, is_paired = is_paired, size = as.integer(max(size, 3)))
}

# Returns the regression rows of one type (see docs/designs.md) from which the noise is measured, or NULL if they
# leave fewer than two residual degrees of freedom. `is_like_plan` marks the rows of the kind that the planned study
# will have: differences if it is paired, and otherwise donors' means.
pilot_rows <- function(rows, pilot) {
  if (is.null(rows$design)) {
    return(NULL)
  }
  if (!pilot$has_arms) {
    rows$design <- rows$design[, -ncol(rows$design), drop = FALSE]
    rows$class <- rep(1L, length(rows$kind))
  }
  is_difference <- rows$kind == 1 & length(pilot$counted$design$within) > 0 & pilot$has_arms
  rows$is_like_plan <- is_difference == pilot$is_paired
  if (nrow(rows$design) - ncol(rows$design) >= 2 && any(rows$is_like_plan)) rows
}

# For a study with `n` donors in each arm, returns its number of `rows` and its residual `df`. The variance of a row
# times `share` is the variance of the effect.
planned_design <- function(n, is_paired) {
  arms <- if (is_paired) 1 else 2
  list(rows = arms * n, df = arms * (n - 1), share = arms / n)
}

# The approximate chance that a two-sided t test has a p-value under `level`, when the true effect is `ratio`
# standard errors. `ratio` is a matrix, with a column for each element of `df` and `level`.
t_power <- function(ratio, df, level) {
  limit <- stats::qt(level / 2, df, lower.tail = FALSE)
  spread <- rep(sqrt(1 + limit^2 / (2 * df)), each = nrow(ratio))
  limit <- rep(limit * (1 - 1 / (4 * df)), each = nrow(ratio))
  array(stats::pnorm((ratio - limit) / spread) + stats::pnorm((-ratio - limit) / spread), dim(ratio))
}

# Noise exaggerates an estimate. Given the estimate's p-value, returns the factor that removes the part of its
# square that noise is expected to explain.
without_optimism <- function(p) {
  sqrt(pmax(1 - 1 / stats::qchisq(p, 1, lower.tail = FALSE), 0))
}
