# A unit is one replicate in one condition, and an observation is a unit's mean or its slope along a column.
#
# This file turns one type's observations into independent rows: one for each replicate, which is its mean or its
# own estimate of the contrast. Every analysis that compares conditions is a regression on these rows.

# The `terms` of the model under each reference level that the contrasts have.
contrast_codings <- function(design) {
  lapply(unique(design$contrasts$coding), function(reference) {
    variables <- design$variables
    if (reference > 1) {
      variables[[design$tested]] <- stats::relevel(variables[[design$tested]], reference)
    }
    model_terms(design, variables)
  })
}

# Returns a list for each contrast of the design, with its `notes` and any `confounders`. If the contrast can be
# estimated, the list also has the fields of the Rust structs Rows and Contrast.
type_contrasts <- function(design, codings, observations) {
  of_coding <- function(terms, coefficients) {
    blocks <- lapply(model_blocks(terms, observations$rows, design), observations$average)
    intercept <- as.double(seq_along(observations$unit) <= length(observations$first))
    reduced <- reduce_model(terms, blocks, intercept, lapply(terms$variables, `[`, observations$rows))
    lapply(coefficients, function(coefficient) {
      found <- if (reduced$estimable[coefficient]) contrast_rows(design, terms, blocks, observations, coefficient)
      found$notes <- c(reduced$notes[[coefficient]], found$notes)
      c(found, list(confounders = reduced$confounders))
    })
  }
  unlist(Map(of_coding, codings, split(design$contrasts$coefficient, design$contrasts$coding)), recursive = FALSE)
}

contrast_rows <- function(design, terms, blocks, observations, coefficient) {
  units <- length(observations$first)
  is_unit <- seq_along(observations$unit) <= units
  replicate <- design$replicate[observations$first][observations$unit]
  levels <- terms$coefficients[[length(blocks)]][coefficient, , drop = FALSE]
  of_units <- lapply(terms$variables[unique(unlist(terms$fixed[contains_tested(terms)]))], `[`, observations$first)
  arm <- unit_arms(of_units, levels, design$along)

  rows <- if (length(design$within) == 0) {
    list(group = seq_len(units), at = seq_len(units), weight = rep(1, units), kind = rep(1L, units))
  } else {
    replicate_rows(within_columns(design, terms, blocks, is_unit, levels), replicate, observations, arm, design)
  }
  shared <- which(is.na(replicate))
  own_rows <- length(rows$kind)
  weights <- list(
    group = c(rows$group, own_rows + seq_along(shared)),
    at = c(rows$at, shared),
    weight = c(rows$weight, rep(1, length(shared)))
  )

  tested <- blocks[[length(blocks)]]
  columns <- do.call(
    cbind,
    c(blocks[-length(blocks)], list(tested[, -coefficient, drop = FALSE], tested[, coefficient]))
  )
  columns <- cbind(is_unit, columns - outer(is_unit, columns[1, ]), deparse.level = 0)
  fitted <- independent_design(combine_rows(weights, columns), columns)
  if (is.null(fitted)) {
    return(list(
      notes = paste(quoted(term_label(design$tested)), "cannot be told apart from the covariates within replicates")
    ))
  }

  first_entry <- match(seq_len(own_rows), rows$group)
  between <- drop(rowsum(rows$weight^2 * is_unit[rows$at], rows$group))
  found <- list(
    weights = weights,
    design = fitted,
    between = unname(c(ifelse(between > 0, between, 1), observations$between)),
    kind = c(rows$kind, rep(rows$kind[1], length(shared))),
    replicate = c(replicate[rows$at[first_entry]], integer(length(shared))),
    arms = arm_weights(arm, observations$cells),
    is_interaction = ncol(levels) > 1 && is.null(design$along)
  )
  # Two numbers, such as 0 and 1, are two groups.
  groups <- lapply(Filter(function(values) is.factor(values) || length(unique(values)) == 2, of_units), list)
  found[c("class", "family")] <- row_classes(
    rows,
    observations$unit,
    lapply(groups, combine_codes),
    arm,
    length(shared)
  )
  if (length(design$within) > 0) {
    found$samples <- sample_rows(columns[is_unit, , drop = FALSE])
  }
  found$notes <- why_not_testable(design, found, arm, replicate[is_unit])
  c(found, list(is_testable = is.null(found$notes)))
}

contains_tested <- function(terms) {
  vapply(terms$fixed, function(term) all(terms$tested %in% term), TRUE)
}

# The design of rows that are weighted sums of observations.
combine_rows <- function(weights, values) {
  unname(rowsum(weights$weight * values[weights$at, , drop = FALSE], weights$group))
}

# Returns the variance of each row, given that of each observation.
row_variances <- function(rows, variances) {
  as.vector(rowsum(rows$weights$weight^2 * variances[rows$weights$at], rows$weights$group))
}

# Drops the columns that repeat earlier ones. Returns NULL if the last column, which is the tested one, is among them.
# `before` has the columns as they were before rows were combined, which shows what is only rounding error.
independent_design <- function(design, before = design) {
  design[, colSums(design^2) <= 1e-18 * colSums(before^2)] <- 0
  kept <- independent_columns(qr(design))
  if (ncol(design) %in% kept) design[, kept, drop = FALSE]
}

# Each unit's arm in the contrast, or NA if it takes no part. For a numeric column, the two arms are the values
# below and above its mean.
unit_arms <- function(variables, levels, along) {
  side <- function(name) {
    values <- variables[[name]]
    if (!name %in% colnames(levels)) {
      if (is.factor(values)) match(unclass(values), 1L) else 1L
    } else if (is.factor(values)) {
      match(unclass(values), c(1L, levels[, name]))
    } else if (identical(name, along)) {
      1L
    } else {
      1L + (values > mean(values))
    }
  }
  arm <- Reduce(function(arm, name) 2L * arm + side(name) - 1L, names(variables), integer(length(variables[[1]])))
  match(arm, sort(unique(arm)))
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

# The columns of each replicate's own regression. The last is the part of the contrast that varies
# within replicates, or the intercept if none does.
within_columns <- function(design, terms, blocks, is_unit, levels) {
  own <- which(vapply(terms$fixed, function(term) all(term %in% design$within), TRUE))
  columns <- do.call(cbind, c(list(as.double(is_unit)), blocks[own]))
  target <- intersect(colnames(levels), design$within)
  is_target <- function(of_term) {
    if (setequal(colnames(of_term), target)) {
      colSums(t(of_term[, target, drop = FALSE]) != levels[, target]) == 0
    } else {
      logical(nrow(of_term))
    }
  }
  marks <- c(length(target) == 0, unlist(lapply(terms$coefficients[own], is_target)))
  structure(columns[, order(marks), drop = FALSE], is_change = length(target) > 0)
}

# The entries (`group`, `at`, `weight`) of the rows, and each row's `kind`: 1 for a replicate's own
# estimate, and 2 for its mean. Means enter where a replicate cannot estimate the contrast by itself.
replicate_rows <- function(columns, replicate, observations, arm, design) {
  at <- which(!is.na(replicate))
  group <- combine_codes(list(replicate[at]))
  unit <- observations$unit[at]
  precision <- unit_weight(observations$cells[unit]) * observations$size[at] / observations$size[unit]
  weight <- own_estimates(columns[at, , drop = FALSE], group, precision)
  has_own <- !is.na(weight)

  is_mean <- at == unit & !has_own & is.null(design$along)
  if (attr(columns, "is_change")) {
    is_mean <- is_mean & !is.na(arm[unit])
    # Unpaired replicates can be compared with the means of paired ones too.
    is_mean <- is_mean | any(is_mean) & at == unit & has_own & !is.na(arm[unit])
  }
  is_own <- has_own & abs(weight) > 1e-12 * max(abs(weight), 0, na.rm = TRUE)
  entry <- c(which(is_own), which(is_mean))
  kind <- rep(1:2, c(sum(is_own), sum(is_mean)))
  row <- combine_codes(list(kind, group[entry]))
  list(
    group = row,
    at = at[entry],
    weight = c(weight[is_own], (1 / tabulate(group[is_mean]))[group[is_mean]]),
    kind = kind[!duplicated(row)]
  )
}

# The weights that give the last column's coefficient in each group's own weighted regression, or NA
# where the group does not determine it. Gram and Schmidt's method serves all groups at once.
own_estimates <- function(columns, group, precision) {
  within <- function(values) rowsum(precision * values, group, reorder = FALSE)[group]
  sizes <- lapply(seq_len(ncol(columns)), function(k) within(columns[, k]^2))
  for (k in seq_len(ncol(columns))) {
    squares <- within(columns[, k]^2)
    share <- ifelse(squares > 1e-20 * sizes[[k]], columns[, k] / squares, NA)
    for (later in seq_len(ncol(columns))[-seq_len(k)]) {
      columns[, later] <- columns[, later] - ifelse(is.na(share), 0, share * within(columns[, k] * columns[, later]))
    }
  }
  precision * share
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

# A row for each unit, from which the variance between samples is measured.
sample_rows <- function(columns) {
  units <- seq_len(nrow(columns))
  list(
    weights = list(group = units, at = units, weight = rep(1, length(units))),
    design = columns[, independent_columns(qr(columns)), drop = FALSE],
    between = rep(1, length(units)),
    kind = rep(1L, length(units)),
    replicate = units
  )
}

single_sample_note <- "one sample in a condition, so there is no test"

why_not_testable <- function(design, rows, arm, replicate_of_unit) {
  if (length(design$same_as_condition) > 0) {
    return(paste("each condition has one level of", quoted(design$same_as_condition), "so there is no test"))
  }
  is_own <- rows$replicate > 0
  decomposition <- qr(rows$design)
  basis <- qr.Q(decomposition)
  is_alone <- is_own & abs(basis[, ncol(basis)]) > 1e-8 & rowSums(basis^2) > 1 - 1e-8
  in_arm <- !is.na(arm) & !duplicated(replicate_of_unit * max(arm, na.rm = TRUE) + arm)
  is_single <- any(tabulate(arm[in_arm]) < 2) && is.factor(design$variables[[design$tested[1]]])
  if (is_single || any(is_alone)) {
    single_sample_note
  } else if (length(unique(rows$replicate[is_own])) + sum(!is_own) - ncol(basis) < 2) {
    "too few samples for a test"
  }
}
