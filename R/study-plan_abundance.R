# The power of abundance_effects(). docs/planning.md gives the equations.

# Returns a power curve for each type, in the form that new_plan() takes.
abundance_curves <- function(pilot, wanted) {
  if (ncol(pilot$counted$counts) < 2) {
    return(if (!is.null(wanted$abundance)) fail("Abundances need two cell types or more, but {.arg clusters} gives 1."))
  }
  found <- abundance_rows(pilot$counted$design, pilot$counted$counts)
  counts <- found$counts
  rows <- pilot_rows(found$contrasts[[1]], pilot)
  is_counted <- colSums(counts) >= fewest_cells
  curve <- function(cluster, ...) list(cluster = cluster, outcomes = "abundance", ...)
  if (is.null(rows) || sum(is_counted) < 2) {
    return(lapply(colnames(counts), curve, note = "too few samples or cells to measure the noise"))
  }
  measured <- abundance_noise(rows, counts[, is_counted, drop = FALSE], rowSums(counts))
  change <- if (wanted$is_own) {
    own <- suppressWarnings(abundance_test(rows, counts, TRUE))
    (own$estimate * without_optimism(own$p.val))[is_counted]
  } else {
    rep(wanted$abundance, sum(is_counted))
  }
  of_type <- function(at) {
    power <- function(n, fraction, noise = 1) {
      planned <- planned_design(n, pilot$is_paired)
      fold <- 2^change[at]
      # The noise of counting depends on the number of cells in each arm. With a stated effect, the pilot's numbers
      # are those of the reference arm. With the pilot's own effect, they are midway between the arms.
      counting <- if (wanted$is_own) (1 + fold)^2 / (4 * fold) else (1 + 1 / fold) / 2
      variance <- noise * measured$between[at] + counting * measured$counting[at] / fraction
      t(t_power(
        rbind(log(fold) / sqrt(variance * planned$share)),
        planned$df + abundance_prior_df,
        wanted$level / sum(is_counted)
      ))
    }
    if (is.na(change[at])) list(note = "the pilot has no test of it") else list(power = power, df = measured$df)
  }
  of_name <- function(name, at) {
    c(curve(name), if (at == 0) list(note = sprintf("fewer than %d cells", fewest_cells)) else of_type(at))
  }
  Map(of_name, colnames(counts), cumsum(is_counted) * is_counted)
}

# Returns the variance of each type's log count relative to the other types, for one donor or pair of the planned
# study. It has two parts: the noise of `counting`, and the variance `between` samples.
abundance_noise <- function(rows, counts, totals) {
  logs <- arm_logs(rows, counts, totals)
  share <- precision_shares(rows, logs)
  fit <- fit_logs(rows, logs, less_others(logs$values, share))
  # A variance from few donors is more often too low than too high, so the median of its posterior is used.
  variance <- fit$variance * fit$df / stats::qchisq(0.5, fit$df)
  counting <- fit$known + (sum(share^2 * fit$known) - share^2 * fit$known) / (1 - share)^2
  of_row <- 1 / mean(fit$roots[rows$is_like_plan]^2)
  list(
    df = sum(fit$retained),
    counting = unname(counting * of_row),
    between = unname(pmax(variance - counting, 0.1 * variance) * of_row)
  )
}
