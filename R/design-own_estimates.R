# The rows of a design in which the condition varies within replicates, as in pairs and time courses.

# Returns the entries (`group`, `at`, `weight`) of the rows, with each row's multiple of the variance `between` samples
# and its `kind`: 1 for a replicate's own estimate, and 2 for its mean. Means enter where a replicate cannot estimate
# the contrast by itself. Whatever the weights, the regression on the rows is unbiased, since they apply to the model
# matrix too.
replicate_rows <- function(design, contrast, observations, replicate, arm) {
  at <- which(!is.na(replicate))
  group <- combine_codes(list(replicate[at]))
  unit <- observations$unit[at]
  precision <- unit_weight(observations$cells[unit]) * observations$size[at] / observations$size[unit]
  own <- own_columns_of(design, contrast, observations)
  weight <- own_estimates(own$columns[at, , drop = FALSE], group, precision)
  # Rows are scaled to be as large as a mean or a difference, so that no variable's unit shows in them.
  reach <- 1 + (own$is_change && is.null(design$along))
  sum_within <- function(values) rowsum(values, group, reorder = FALSE)[group]
  weight <- weight * reach / stats::median(sum_within(abs(weight))[!duplicated(group)], na.rm = TRUE)
  is_full <- !is.na(weight)

  takes_part <- at == unit & !is.na(arm[unit])
  if (reach == 2 && !all(is_full)) {
    # A replicate with too few visits for its own fit still compares the conditions that it has.
    visit <- combine_codes(list(group, takes_part, design$condition[observations$first[unit]]))
    is_partial <- !is_full & sum_within(as.double(takes_part & !duplicated(visit))) >= 2
    partial <- partial_estimates(own$columns[at, , drop = FALSE], group, precision)
    weight[is_partial] <- (partial * reach / sum_within(abs(partial)))[is_partial]
  }
  has_own <- !is.na(weight)
  is_mean <- at == unit & !has_own & is.null(design$along)
  if (own$is_change) {
    # Unpaired replicates can be compared with the means of paired ones too.
    is_mean <- is_mean & takes_part | any(is_mean & takes_part) & has_own & takes_part
  }
  is_own <- has_own & abs(weight) > 1e-10
  entry <- c(which(is_own), which(is_mean))
  kind <- rep(1:2, c(sum(is_own), sum(is_mean)))
  row <- combine_codes(list(kind, group[entry]))
  weight <- c(weight[is_own], (1 / tabulate(group[is_mean]))[group[is_mean]])
  first <- !duplicated(row)
  between <- as.vector(rowsum(ifelse(at == unit, 1, 0)[entry] * weight^2, row))
  between[between == 0] <- 1
  # Replicates differ in their true responses too, which more visits do not average away. Half of a typical estimate's
  # variance is put down to that, so that no replicate gets more than twice the typical weight.
  is_estimate <- kind[first] == 1 & is_full[entry][first]
  between[is_estimate] <- (between[is_estimate] + stats::median(between[is_estimate])) / 2
  list(group = row, at = at[entry], weight = weight, kind = kind[first], between = between)
}

# Returns the `columns` of each replicate's own regression. The last is the part of the contrast that a replicate can
# see. That is a change (`is_change`), unless the tested variables differ only between replicates.
own_columns_of <- function(design, contrast, observations) {
  weights <- design$cell_weights[contrast, ]
  is_between <- !vapply(design$axes, function(axis) any(axis$variables %in% design$within), TRUE)
  kind <- variable_codes(as.data.frame(design$cells[, is_between, drop = FALSE]), length(weights))
  weights <- weights * (kind == which.max(rowsum(weights^2, kind)))
  own <- which(design$term_of %in% c(0, which(vapply(design$terms, function(term) all(term %in% design$within), TRUE))))
  columns <- observations$columns[, own + (own > 1) * length(observations$block_names), drop = FALSE]
  target <- coefficient_weights(design, rbind(weights))[, own, drop = FALSE]
  list(columns = with_tested_last(columns, target), is_change = target[1] == 0)
}

# The weights that give the last column's coefficient in each group's own weighted regression, or NA where the group
# does not determine it. Gram and Schmidt's method serves all groups at once.
own_estimates <- function(columns, group, precision) {
  within <- function(values) rowsum(precision * values, group, reorder = FALSE)[group, , drop = FALSE]
  least <- 1e-16 * within(1 + 0 * group) %*% colMeans(columns^2)
  for (k in seq_len(ncol(columns))) {
    later <- seq_len(ncol(columns)) >= k
    products <- within(columns[, k] * columns[, later, drop = FALSE])
    share <- ifelse(products[, 1] > least[, k], columns[, k] / products[, 1], NA)
    columns[, later] <- columns[, later] - replace(share, is.na(share), 0) * products
  }
  precision * share
}

# The weights that the observations have in one regression of all groups, each with its own intercept.
partial_estimates <- function(columns, group, precision) {
  means <- rowsum(precision * columns, group, reorder = FALSE) / drop(rowsum(precision, group, reorder = FALSE))
  inner <- sqrt(precision) * without_rounding(columns - means[group, , drop = FALSE], columns)
  left <- qr.resid(qr(inner[, -ncol(inner), drop = FALSE]), inner[, ncol(inner)])
  sqrt(precision) * left * (abs(left) > 1e-8 * max(abs(inner[, ncol(inner)])))
}
