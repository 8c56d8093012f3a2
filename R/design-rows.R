# A unit is one replicate in one condition, and an observation is a unit's mean or its slope along a column.
#
# This file turns one type's observations into independent rows: one for each replicate, which is its mean or its
# own estimate of the contrast. Every analysis that compares conditions is a regression on these rows.

# Returns one type's `observations`, and for each of the design's `contrasts` a list with its `notes`. If the contrast
# is `estimable`, that list also has the fields of the Rust structs Rows and Contrast.
type_rows <- function(design, observations) {
  reduced <- reduce_model(design, observations$columns, observations$first, observations$block_names)
  of_contrast <- function(at) {
    found <- if (reduced$estimable[at]) {
      columns <- with_tested_last(observations$columns, reduced$weights[at, , drop = FALSE])
      contrast_rows(design, at, columns, observations)
    }
    replace(as.list(found), "notes", list(c(reduced$notes[[at]], found$notes)))
  }
  contrasts <- lapply(seq_along(reduced$estimable), of_contrast)
  list(
    observations = observations,
    contrasts = contrasts,
    estimable = vapply(contrasts, function(rows) !is.null(rows$design), TRUE),
    testable = vapply(contrasts, function(rows) isTRUE(rows$is_testable), TRUE),
    notes = lapply(contrasts, `[[`, "notes"),
    confounders = reduced$confounders
  )
}

# The rows for numbers that belong to whole samples, such as scores or counts of cells. The design's samples `members`
# each have so many `cells`.
sample_contrasts <- function(design, members, cells, is_strict = TRUE) {
  if (is_strict && !is.null(design$along)) {
    fail(
      "{.val {design$along}} differs within samples, so it cannot explain a number that belongs to a whole sample.",
      i = "If it has one value in each sample, name the samples in {.arg random.effects} too."
    )
  }
  type_rows(design, type_observations(design, members, cells, cells, 1 / cells, with_slopes = !is.null(design$along)))
}

# `columns` is the observations' model matrix, with the contrast last.
contrast_rows <- function(design, contrast, columns, observations) {
  units <- length(observations$first)
  is_unit <- seq_along(observations$unit) <= units
  replicate <- design$replicate[observations$first][observations$unit]
  arm <- unit_arms(design, contrast, observations$first)
  rows <- if (length(design$within) == 0) {
    list(
      group = seq_len(units),
      at = seq_len(units),
      weight = rep(1, units),
      kind = rep(1L, units),
      between = rep(1, units)
    )
  } else {
    replicate_rows(design, contrast, observations, replicate, arm)
  }
  shared <- which(is.na(replicate))
  own_rows <- length(rows$kind)
  weights <- list(
    group = c(rows$group, own_rows + seq_along(shared)),
    at = c(rows$at, shared),
    weight = c(rows$weight, rep(1, length(shared)))
  )
  fitted <- if (own_rows > 0) without_rounding(combine_rows(weights, columns), columns)
  kept <- if (own_rows > 0) independent_columns(fitted)
  if (!ncol(columns) %in% kept) {
    return(list(
      notes = paste(quoted(tested_label(design)), "cannot be told apart from the covariates within replicates")
    ))
  }

  found <- list(
    weights = weights,
    design = fitted[, kept, drop = FALSE],
    between = unname(c(rows$between, observations$between)),
    kind = c(rows$kind, rep(rows$kind[1], length(shared))),
    replicate = c(replicate[rows$at[match(seq_len(own_rows), rows$group)]], integer(length(shared))),
    arms = arm_weights(arm, observations$cells),
    has_many_arms = max(arm, na.rm = TRUE) > 2 && is.null(design$along),
    is_own_effect = all(design$tested %in% design$within)
  )
  found[c("stratum", "flipped")] <- row_strata(design, found)
  # Two numbers, such as 0 and 1, are two groups.
  codes <- lapply(design$variables[design$conditions], function(values) {
    codes <- variable_codes(list(rows_of_variable(values, observations$first)), units)
    if (is.factor(values) || max(codes) == 2) codes
  })
  found[c("class", "family")] <- row_classes(rows, observations$unit, Filter(length, codes), arm, length(shared))
  if (length(design$within) > 0) {
    found$samples <- sample_rows(columns[is_unit, , drop = FALSE])
  }
  found$notes <- why_not_testable(design, found, arm, replicate[is_unit])
  c(found, list(is_testable = is.null(found$notes)))
}

# The design of rows that are weighted sums of observations.
combine_rows <- function(weights, values) {
  unname(rowsum(weights$weight * values[weights$at, , drop = FALSE], weights$group))
}

# The arm that each of the `samples` has in a contrast, or NA if it takes no part. An arm is a cell that the contrast
# weighs, and the first is one that it subtracts. On an axis of numbers, a sample belongs to the nearer side.
unit_arms <- function(design, contrast, samples) {
  weights <- design$cell_weights[contrast, ]
  cell <- 1
  for (at in rev(seq_along(design$axes))) {
    axis <- design$axes[[at]]
    used <- unique(design$cells[weights != 0, at])
    point <- if (is.null(axis$amount)) {
      as.integer(design$variables[[axis$name]])[samples]
    } else if (length(used) == 1 || identical(axis$variables, design$along)) {
      used[1]
    } else {
      amount <- axis$amount[samples]
      middle <- if (is.null(axis$at)) mean(amount) else mean(axis$at[used])
      # The margin keeps a value at the very middle on one side, whatever its unit.
      sort(used)[1 + (amount > middle + 1e-9 * diff(range(amount)))]
    }
    cell <- (cell - 1) * length(axis$labels) + point
  }
  cell <- rep_len(cell, length(samples))
  arms <- intersect(order(weights), cell[weights[cell] != 0])
  match(cell, arms)
}

# A unit's weight levels off with its cells, so that only units of very few cells count for less.
unit_weight <- function(cells) {
  cells / (cells + 10)
}

arm_weights <- function(arm, cells) {
  at <- which(!is.na(arm))
  weight <- unit_weight(cells[at])
  list(group = arm[at], at = at, weight = weight / rowsum(weight, arm[at])[arm[at]])
}

# Groups the rows for estimating variances. A class is the rows of one kind (differences or means) that have the same
# levels of the condition's `factors`. A family is the classes of one kind that take part in the contrast. Slopes that
# all replicates share are a class and a family of their own.
row_classes <- function(rows, unit_of_observation, factors, arm, shared) {
  unit <- unit_of_observation[rows$at]
  first <- unit[match(seq_along(rows$kind), rows$group)]
  if_constant <- function(values) {
    replace(values[first] + 1L, rows$group[values[unit] != values[first][rows$group]], 1L)
  }
  takes_part <- seq_along(rows$kind) %in% rows$group[!is.na(arm[unit])]
  family <- 2L * rows$kind + takes_part
  class <- combine_codes(c(list(family), lapply(factors, if_constant)))
  list(c(class + 1L, rep(1L, shared)), c(family, rep(1L, shared)))
}

# How shuffles may rearrange the rows. A replicate's own estimate of the contrast is `flipped`: it changes sign. Other
# rows swap places within their `stratum`. That is their kind and their block, unless the blocks are too small to leave
# many arrangements. Slopes that all replicates share stay where they are.
row_strata <- function(design, rows) {
  is_own <- rows$replicate > 0
  kind <- replace(rows$kind, !is_own, 2L + seq_len(sum(!is_own)))
  block <- design$stratum[match(rows$replicate, design$replicate)]
  by_block <- combine_codes(list(kind, block))
  list(if (length(kind) >= 4 * max(by_block)) by_block else kind, as.integer(rows$is_own_effect & kind == 1))
}

# A row for each unit, from which the variance between samples is measured.
sample_rows <- function(columns) {
  units <- seq_len(nrow(columns))
  list(
    weights = list(group = units, at = units, weight = rep(1, length(units))),
    design = columns[, independent_columns(columns), drop = FALSE],
    between = rep(1, length(units)),
    kind = rep(1L, length(units)),
    replicate = units
  )
}

single_sample_note <- "one sample in a condition, so there is no test"

one_level_note <- function(terms) {
  paste("each condition has one level of", quoted(terms), "so there is no test")
}

why_not_testable <- function(design, rows, arm, replicate_of_unit) {
  if (length(design$same_as_condition) > 0) {
    return(one_level_note(design$same_as_condition))
  }
  is_own <- rows$replicate > 0
  leverages <- call_rust(wrap__row_leverages, rows$design)
  is_alone <- is_own & abs(leverages$direction) > 1e-8 & leverages$retained < 1e-8
  in_arm <- !is.na(arm) & !duplicated(replicate_of_unit * max(arm, na.rm = TRUE) + arm)
  is_single <- any(tabulate(arm[in_arm]) < 2) && any(vapply(design$variables[design$tested], is.factor, TRUE))
  if (is_single || any(is_alone)) {
    single_sample_note
  } else if (length(unique(rows$replicate[is_own])) + sum(!is_own) - ncol(rows$design) < 2) {
    "too few samples for a test"
  }
}
