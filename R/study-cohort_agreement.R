# How well a type's whole response replicates between two cohorts. docs/cohorts.md gives the method.

# `rows` are the matched rows of the `results`, which come from gene_effects().
cohort_agreement <- function(rows, results) {
  rows$response <- combine_codes(rows[c("cluster", "contrast")])
  of_pair <- function(at, pair) {
    sides <- lapply(pair, function(name) at[rows$cohort[at] == name])
    common <- intersect(rows$test[sides[[1]]], rows$test[sides[[2]]])
    if (length(common) == 0) {
      return(NULL)
    }
    side <- function(own, name) {
      own <- own[match(common, rows$test[own])]
      list(effect = rows$estimate[own], se = rows$se[own], axes = residual_axes(results[[name]], rows$row[own]))
    }
    c(
      list(cluster = rows$cluster[at[1]], contrast = rows$contrast[at[1]], a = pair[1], b = pair[2]),
      corrected_correlation(side(sides[[1]], pair[1]), side(sides[[2]], pair[2])),
      list(n.genes = length(common))
    )
  }
  pairs <- utils::combn(names(results), 2, simplify = FALSE)
  found <- lapply(split(seq_len(nrow(rows)), rows$response), function(at) lapply(pairs, of_pair, at = at))
  as_result(tested_table(stack_columns(Filter(length, do.call(c, found))), NULL, family = "contrast"))
}

# The residual axes of some `rows` of `x`, which are of one type and contrast. The rows are known by their estimates,
# since the user may have sorted or renamed them.
residual_axes <- function(x, rows) {
  estimates <- x$estimate[rows]
  part <- Find(function(own) estimates[1] %in% own$estimate && all(estimates %in% own$estimate), attr(x, "residuals"))
  part$axes[match(estimates, part$estimate), , drop = FALSE]
}

# Each side has the genes' `effect`, `se` and residual `axes`. An axis is a draw of the noise that keeps the genes'
# correlation. Treating the genes as independent would be far too bold.
corrected_correlation <- function(a, b) {
  found <- list(estimate = NA_real_, low = NA_real_, high = NA_real_, p.val = NA_real_, raw = NA_real_)
  df <- min(NCOL(a$axes), NCOL(b$axes))
  if (df < 2 || length(a$effect) < 5) {
    return(c(found, note = if (length(a$effect) < 5) "fewer than 5 genes" else "the residuals are too few, or lost"))
  }
  root <- 1 / sqrt(a$se^2 + b$se^2 + stats::median(a$se^2 + b$se^2))
  describe_side <- function(side) {
    noise <- side$axes * side$se * root
    products <- crossprod(noise)
    wobble <- max(2 * mean(products[upper.tri(products)]^2), stats::var(diag(products))) * (1 + 1 / ncol(noise))
    effect <- side$effect * root
    list(effect = effect, noise = noise, size = sum(effect^2) - mean(diag(products)), wobble = wobble)
  }
  a <- describe_side(a)
  b <- describe_side(b)
  along <- function(side, direction) mean(crossprod(side$noise, direction)^2)
  product <- sum(a$effect * b$effect)
  crossed <- along(a, b$noise)
  found$p.val <- stats::pt(-product / sqrt(max(along(a, b$effect) + along(b, a$effect) - crossed, crossed)), df)
  found$raw <- product / sqrt(sum(a$effect^2) * sum(b$effect^2))
  if (a$size <= 3 * sqrt(a$wobble) || b$size <= 3 * sqrt(b$wobble)) {
    return(c(found, note = "a cohort's change does not stand out from its noise"))
  }
  bounded <- function(values) pmin(pmax(values, -1), 1)
  estimate <- product / sqrt(a$size * b$size)
  near <- bounded(estimate)
  moved_by <- function(own, other) {
    along(own, other$effect / sqrt(other$size) - near * own$effect / sqrt(own$size)) / own$size
  }
  least <- crossed / a$size / b$size + near^2 / 4 * (a$wobble / a$size^2 + b$wobble / b$size^2)
  interval <- t_columns(estimate, sqrt(max(moved_by(a, b) + moved_by(b, a), least)), df)
  found[1:3] <- lapply(interval[c("estimate", "low", "high")], bounded)
  c(found, note = "")
}
