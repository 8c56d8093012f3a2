# Reads the pilot of plan_study(), with or without conditions.

# Returns the numbers of cells as `counted`, in the form that abundance_effects() uses. Unless the pilot is a table
# of cell counts, it also returns its `reading`. `size` is the number of donors in each arm, and `analysis` is what the
# printout needs.
read_pilot <- function(pilot, asked, wanted, threads) {
  is_table <- is_table_of_types(pilot, asked, wanted)
  if (is_table && !is.null(wanted$effect)) {
    fail("A table of counts has no expression, so state {.arg abundance} and leave {.arg effect} out.")
  }
  reading <- if (!is_table) finest_only(new_reading(pilot, asked, threads))
  meta <- reading$meta %||% plain_columns(asked$meta.data)
  if (!is_table && !names_samples(asked)) {
    refuse_ignored_samples(names(meta), FALSE, asked)
  }
  terms <- if (is.character(asked$fixed.effects)) asked$fixed.effects else all.vars(asked$fixed.effects)
  aligned <- reading$values$aligned
  used <- which(!is_control_tube(meta, aligned))
  has_arms <- length(terms) > 0 && !(terms[1] %in% names(meta) && nlevels(as_labels(meta[[terms[1]]][used])) == 1)
  if (!has_arms) {
    if (wanted$is_own) {
      fail("A pilot of one condition shows no effect, so state one in {.arg effect} or {.arg abundance}.")
    }
    name <- new_name("arm", names(meta))
    arms <- made_up_arms(meta[used, , drop = FALSE], asked, c(terms[-1], aligned$batch))
    meta[[name]] <- replace(logical(nrow(meta)), used, arms)
    asked <- new_request(asked, fixed.effects = c(name, terms[-1]), ref_level = NULL, test = NULL)
  }
  counted <- if (is_table) {
    counts_of_table(pilot, new_request(asked, meta.data = meta))
  } else {
    counts_of_reading(reading, design_after_alignment(meta, asked, reading$types, "cell", aligned))
  }
  check_pilot_size(counted$design$replicate)
  analysis <- c(describe_design(counted$design), reading$values, list(has_arms = has_arms))
  analysis$features <- if (!is_table) gene_count(reading)
  c(list(reading = reading, counted = counted, analysis = analysis), pilot_shape(counted$design, has_arms))
}

# Whether a matrix is types × samples, as opposed to genes × cells of one type. One type has no abundance to plan for,
# and cells share their sample's labels.
is_table_of_types <- function(pilot, asked, wanted) {
  if (!is.null(asked$clusters) || !(is_plain_table(pilot) || is.table(pilot)) || length(dim(asked$meta.data)) != 2) {
    return(FALSE)
  }
  meta <- plain_columns(asked$meta.data)
  groups <- c(asked$random.effects, asked$replicates, names(meta)[is_donor_name(names(meta))])
  columns <- meta[intersect(c(effect_columns(asked), groups), names(meta))]
  !is.null(wanted$abundance) || length(groups) == 0 || !anyDuplicated(columns)
}

# A design needs a condition, so a pilot that has none is given one, which is dropped before anything is fitted. The
# donors take turns within each combination of the `covariates`, so that those cannot be mistaken for it.
made_up_arms <- function(meta, asked, covariates) {
  rows <- seq_len(nrow(meta))
  text <- c(asked$random.effects, stated_replicates(asked, names(meta)))
  terms <- random_terms(text %||% implied_random_effects(NULL, meta[is_donor_name(names(meta))], rows), names(meta))
  labels <- function(term) lapply(term, function(name) as_labels(read_column(meta, name, "random.effects")))
  random <- lapply(terms, function(term) combine_codes(labels(term)))
  donor <- if (length(terms) == 0) rows else random[[choose_replicates(random, terms, rows, asked)$replicate]]
  first <- first_of_each(check_pilot_size(donor))
  strata <- variable_codes(lapply(meta[intersect(covariates, names(meta))], `[`, first), length(first))
  order(order(strata))[donor] %% 2 == 0
}

check_pilot_size <- function(replicate) {
  if (max(replicate) < 3) {
    fail(
      "The pilot has {c('one donor', 'two donors')[max(replicate)]}, which cannot show how much donors differ.",
      i = "It needs three or more. Controls alone will do, from any study of the same tissue.",
      class = "cellshift_too_few_replicates"
    )
  }
  replicate
}

pilot_shape <- function(design, has_arms) {
  weights <- design$cell_weights[1, ]
  if (!is.factor(design$variables[[design$tested[1]]]) || sum(weights != 0) > 2 || !is.null(design$contrasts$test)) {
    fail(
      "A plan is for two arms, and the test of {.val {tested_label(design)}} does not compare two groups.",
      i = "If its numbers stand for groups, give {.arg ref_level}."
    )
  }
  arm <- unit_arms(design, 1, seq_along(design$unit))
  arms <- lapply(1:2, function(own) unique(design$replicate[arm %in% own]))
  pairs <- length(intersect(arms[[1]], arms[[2]]))
  is_paired <- has_arms && 2 * pairs > length(union(arms[[1]], arms[[2]]))
  size <- if (is_paired) pairs else round(sum(lengths(arms)) / (1 + has_arms))
  list(has_arms = has_arms, is_paired = is_paired, size = as.integer(max(size, 3)))
}

# Returns the regression rows of one type (see docs/designs.md) from which the noise is measured, or NULL if they
# leave fewer than two residual degrees of freedom. `like_plan` are the rows of the kind that the planned study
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
  rows$like_plan <- which(is_difference == pilot$is_paired)
  if (nrow(rows$design) - ncol(rows$design) >= 2 && length(rows$like_plan) > 0) rows
}

# Noise exaggerates an estimate. Given the estimate's p-value, returns the factor that removes the part of its
# square that noise is expected to explain.
without_optimism <- function(p) {
  sqrt(pmax(1 - 1 / stats::qchisq(p, 1, lower.tail = FALSE), 0))
}
