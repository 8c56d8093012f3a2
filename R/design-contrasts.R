# A contrast is one comparison, such as treated against control.
#
# Each variable of the condition is an "axis" with a few "points": a factor's levels, zero and one for a straight
# line, or some values along a curve. A contrast weighs the "cells", which are the combinations of those points.

# Returns these fields of a design:
#   model, term_of    the model matrix of the terms, and the term of each of its columns
#   axes, cells       the axes, and each cell's point on each of them
#   cell_model        the cells' rows of the model matrix
#   cell_weights      contrasts × cells
#   contrasts         a row for each contrast: its short `name`, a `label` that gives its direction, its `reference`,
#                     and the words for a `positive` and a `negative` effect. If the pairs make up overall tests,
#                     `test` names those. On a `curve`, a pair goes `from` one value to another (`at`)
describe_contrasts <- function(design) {
  variables <- lapply(design$variables, centred)
  axes <- design_axes(design, variables)
  is_tested <- vapply(axes, `[[`, TRUE, "is_tested")
  is_curve <- vapply(axes, function(axis) axis$is_tested && !is.null(axis$at), TRUE)
  wanted <- design$asked$contrasts
  is_overall <- identical(wanted, "overall") || any(is_curve) && !identical(wanted, "pairs")
  tested <- if (is.list(wanted)) {
    list(weighted_contrasts(wanted, axes[is_tested]))
  } else {
    lapply(axes[is_tested], axis_pairs, all = is_overall || wanted == "pairs")
  }
  parts <- c(tested, lapply(axes[!is_tested], axis_settings, design))
  picks <- expand.grid(lapply(unname(parts), function(part) seq_along(part$label)))
  if (nrow(picks) > 1000) {
    fail("The test of {.val {tested_label(design)}} would need {nrow(picks)} contrasts, and the limit is 1000.")
  }
  join <- function(field, sep, among = seq_along(tested)) {
    text <- lapply(among, function(at) rep_len(parts[[at]][[field]], length(parts[[at]]$label))[picks[[at]]])
    do.call(paste, c(list(character(nrow(picks)))[length(among) == 0], text, sep = sep))
  }
  others <- seq_along(parts)[-seq_along(tested)]
  setting <- join("label", "", others)
  contrasts <- list(
    name = paste0(
      if (is.list(wanted) || wanted == "reference" && !is_overall) join("name", ":") else join("label", ", by "),
      join("name", "", others)
    ),
    label = paste0(gsub(", by per unit of ", ", per unit of ", join("label", ", by "), fixed = TRUE), setting),
    reference = join("reference", ":"),
    positive = if (length(tested) > 1) "Positive interaction" else join("positive", ""),
    negative = if (length(tested) > 1) "Negative interaction" else join("negative", ""),
    meaning = if (is.list(wanted)) join("meaning", ""),
    test = if (is_overall) paste0(overall_words(axes[is_tested]), setting)
  )
  if (is_overall && sum(is_curve) == 1) {
    along <- which(is_curve)
    rest <- join("label", ", by ", setdiff(seq_along(tested), along))
    contrasts[c("from", "at")] <- lapply(parts[[along]][c("from", "at")], `[`, picks[[along]])
    contrasts$curve <- paste0(axes[[along]]$name, ifelse(nzchar(rest), paste(":", rest), ""), setting)
  }
  c(
    cell_model(design, variables, axes),
    list(
      axes = axes,
      cell_weights = Reduce(function(before, part) kronecker(part$weights, before), parts, matrix(1)),
      contrasts = list2DF(lapply(Filter(length, contrasts), rep_len, nrow(picks)))
    )
  )
}

# The tested axes come first. Variables that are made from one column, such as day and I(day^2), share an axis. An axis
# has its `variables`, their `values` at its points, and the points' `labels`. An axis of numbers also has each
# sample's `amount`, and unless it is a tested straight line, the amounts `at` which its points lie.
design_axes <- function(design, variables) {
  is_tested <- design$conditions %in% design$tested
  key <- combine_codes(list(is_tested, vapply(design$sources[design$conditions], toString, "")))
  of_variables <- function(names) {
    own <- variables[names]
    axis <- list(name = names[1], variables = names, is_tested = names[1] %in% design$tested)
    if (length(own) == 1 && is.factor(own[[1]])) {
      levels <- levels(own[[1]])
      return(c(axis, list(values = list(factor(levels, levels)), labels = levels)))
    }
    width <- sum(vapply(own, NCOL, 0L))
    if (width == 1 && axis$is_tested) {
      return(c(axis, list(values = list(c(0, 1)), labels = c("lower", "higher"), amount = own[[1]])))
    }
    axis$name <- design$sources[[names[1]]][1]
    axis$amount <- plain_values(design, names[1])
    if (!is.double(axis$amount) || is.matrix(axis$amount)) {
      fail("{.val {names}} must be made from one column of numbers, to be tested or to interact with the condition.")
    }
    # Each replicate counts once at each of its values, however many samples it has there.
    counted <- first_of_each(combine_codes(list(design$replicate, axis$amount)))
    if (!axis$is_tested && !any(names %in% design$by)) {
      average <- function(values) if (is.matrix(values)) t(colMeans(values[counted, ])) else mean(values[counted])
      return(c(axis, list(values = lapply(own, average), labels = "")))
    }
    at <- curve_points(axis$amount[counted], width)
    shown <- design$table[[axis$name]][match(at, axis$amount)]
    labels <- make.unique(if (is.numeric(shown)) vapply(shown, format, "", digits = 3) else as.character(shown))
    c(axis, list(values = lapply(own, rows_of_variable, match(at, axis$amount)), labels = labels, at = at))
  }
  lapply(unname(split(design$conditions, key)), of_variables)
}

# The values at which a curve of so many coefficients is compared: all of them if they are few, and otherwise a few
# more than the coefficients. Those avoid the extremes, where a curve is least certain.
curve_points <- function(values, coefficients) {
  distinct <- sort(unique(values))
  count <- max(coefficients + 2, 5)
  if (length(distinct) <= count + 1) {
    return(distinct)
  }
  points <- unique(sort(values)[round(1 + (length(values) - 1) * seq(0.05, 0.95, length.out = count))])
  if (length(points) > coefficients) points else evenly_spaced(distinct, count)
}

# Compares each point of an axis with the first, or with `all` those before it.
axis_pairs <- function(axis, all) {
  count <- length(axis$labels)
  if (!is.null(axis$amount) && is.null(axis$at)) {
    words <- paste(c("per unit of", "lower", "Rises with", "Falls with"), axis$name)
    names(words) <- c("label", "reference", "positive", "negative")
    return(c(as.list(words), list(name = axis$name, weights = rbind(c(-1, 1)))))
  }
  if (all && count > 30) {
    fail("{.val {axis$name}} has {count} levels, and all pairs can be compared for up to 30.")
  }
  pairs <- which(lower.tri(diag(count)) & (all | col(diag(count)) == 1), arr.ind = TRUE)
  ends <- lapply(1:2, function(side) paste0(if (!is.null(axis$at)) paste0(axis$name, " "), axis$labels[pairs[, side]]))
  list(
    weights = diag(count)[pairs[, 1], , drop = FALSE] - diag(count)[pairs[, 2], , drop = FALSE],
    name = ends[[1]],
    label = paste(ends[[1]], "vs", axis$labels[pairs[, 2]]),
    reference = ends[[2]],
    positive = paste("Higher in", ends[[1]]),
    negative = paste("Higher in", ends[[2]]),
    from = axis$at[pairs[, 2]],
    at = axis$at[pairs[, 1]]
  )
}

# Where the test is made on an axis that is not tested: at each of its points, at its reference, or on average.
axis_settings <- function(axis, design) {
  count <- length(axis$labels)
  at <- if (any(axis$variables %in% design$by)) {
    seq_len(count)
  } else if (axis$name %in% design$at_reference) {
    1
  }
  if (!is.null(at)) {
    label <- sprintf(", at %s %s", axis$name, axis$labels[at])
    return(list(weights = diag(count)[at, , drop = FALSE], label = label, name = if (length(at) > 1) label else ""))
  }
  matters <- any(axis$variables %in% moderators(design$tested_terms[[1]], design$terms))
  list(
    weights = matrix(1 / count, 1, count),
    label = if (matters) paste(", averaged over", axis$name) else "",
    name = ""
  )
}

overall_words <- function(axes) {
  names <- vapply(axes, `[[`, "", "name")
  if (length(axes) > 1) {
    paste("any interaction of", in_words(names))
  } else {
    paste(if (is.null(axes[[1]]$amount)) "any difference between the levels of" else "any change along", names)
  }
}

# The user's own weights on the levels of the tested term. The levels of an interaction are joined by colons.
weighted_contrasts <- function(wanted, axes) {
  levels <- do.call(paste, c(expand.grid(lapply(axes, `[[`, "labels"), stringsAsFactors = FALSE), sep = ":"))
  is_sound <- function(own) is.numeric(own) && all(is.finite(own)) && rlang::is_named(own) && !anyDuplicated(names(own))
  if (!rlang::is_named(wanted) || anyDuplicated(names(wanted)) || !all(vapply(wanted, is_sound, TRUE))) {
    fail("Each of {.arg contrasts} needs a name and named weights, as in {.code list(treated = c(A = -1, B = 1))}.")
  }
  of_contrast <- function(own, name) {
    if (!all(names(own) %in% levels)) {
      fail(
        "The contrast {.val {name}} weighs {.val {setdiff(names(own), levels)}}, which the tested term lacks.",
        i = "Its levels are {.val {levels}}."
      )
    }
    if (all(own == 0) || abs(sum(own)) > 1e-8 * sum(abs(own))) {
      fail("The weights of {.val {name}} must add up to zero, and not all be zero. They add up to {sum(own)}.")
    }
    replace(numeric(length(levels)), match(names(own), levels), own)
  }
  side <- function(own, sign) paste(names(own)[sign * own > 0], collapse = " and ")
  list(
    weights = do.call(rbind, unname(Map(of_contrast, wanted, names(wanted)))),
    name = names(wanted),
    label = names(wanted),
    reference = vapply(wanted, side, "", -1),
    positive = paste("Higher in", vapply(wanted, side, "", 1)),
    negative = paste("Higher in", vapply(wanted, side, "", -1)),
    meaning = vapply(wanted, function(own) sprintf(" (%s)", toString(paste(names(own), signif(own, 3)))), "")
  )
}

# The samples and the cells go through model.matrix() together, so that they are coded alike.
cell_model <- function(design, variables, axes) {
  cells <- as.matrix(expand.grid(lapply(axes, function(axis) seq_along(axis$labels))))
  count <- length(design$unit)
  joined <- lapply(variables, rows_of_variable, c(seq_len(count), rep(1L, nrow(cells))))
  is_cell <- seq_len(count + nrow(cells)) > count
  for (at in seq_along(axes)) {
    place <- function(all, values) replace(all, is_cell, rows_of_variable(values, cells[, at]))
    joined[axes[[at]]$variables] <- Map(place, joined[axes[[at]]$variables], axes[[at]]$values)
  }
  model <- model_matrix(design$terms, joined)
  term_of <- attr(model, "term_of")
  # Covariates cancel from every contrast. They are set to their means, so that no one sample is special.
  is_covariate <- term_of %in% which(!vapply(design$terms, function(term) all(term %in% design$conditions), TRUE))
  model[is_cell, is_covariate] <- rep(colMeans(model[!is_cell, is_covariate, drop = FALSE]), each = nrow(cells))
  list(model = model[!is_cell, , drop = FALSE], term_of = term_of, cells = cells, cell_model = model[is_cell, ])
}

# The weights on the model's coefficients that make the same comparisons as `weights` on the cells.
coefficient_weights <- function(design, weights) {
  found <- weights %*% design$cell_model
  found * (abs(found) > 1e-10 * abs(weights) %*% abs(design$cell_model))
}

# Recodes `columns` so that the coefficients of the last ones are the `contrasts`, which must be independent.
with_tested_last <- function(columns, contrasts) {
  pivots <- if (nrow(contrasts) == 1) {
    which.max(abs(contrasts))
  } else {
    qr(contrasts, LAPACK = TRUE)$pivot[seq_len(nrow(contrasts))]
  }
  tested <- columns[, pivots, drop = FALSE] %*% solve(contrasts[, pivots, drop = FALSE])
  cbind(columns[, -pivots, drop = FALSE] - tested %*% contrasts[, -pivots, drop = FALSE], tested)
}
