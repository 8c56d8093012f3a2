# The power of abundance_effects(). docs/planning.md gives the equations.

# Returns a power curve for each type, in the form that new_plan() takes.
abundance_curves <- function(pilot, wanted, studies) {
  if (ncol(pilot$counted$counts) < 2) {
    return(if (!is.null(wanted$abundance)) fail("Abundances need two cell types or more, but {.arg clusters} gives 1."))
  }
  found <- abundance_rows(pilot$counted$design, pilot$counted$counts)
  counts <- found$counts
  rows <- pilot_rows(found$contrasts[[1]], pilot)
  is_counted <- colSums(counts) >= fewest_cells
  if (is.null(rows) || sum(is_counted) < 2) {
    note <- "too few samples or cells to measure the noise"
    return(lapply(colnames(counts), new_curve, outcome = "abundance", note = note))
  }
  measured <- abundance_noise(rows, counts[, is_counted, drop = FALSE], rowSums(counts))
  own <- if (wanted$is_own) suppressWarnings(abundance_test(rows, counts, TRUE))
  change <- wanted$abundance %||% (own$estimate * without_optimism(own$p.val))[is_counted]
  noise <- stats::qchisq(0.5, measured$df) / stats::qchisq(studies$risk, measured$df)
  of_type <- function(cluster, fold, counting, between) {
    # The noise of counting depends on the number of cells in each arm. With a stated effect, the pilot's numbers
    # are those of the reference arm. With the pilot's own effect, they are midway between the arms.
    counting <- counting * if (wanted$is_own) (1 + fold)^2 / (4 * fold) else (1 + 1 / fold) / 2
    ratio <- log(fold) / sqrt((noise * between + counting / studies$fraction) * studies$share)
    power <- call_rust(wrap__t_power, ratio, studies$df + abundance_prior_df, wanted$level / sum(is_counted))
    new_curve("abundance", cluster, power, "the pilot has no test of it")
  }
  too_few <- sprintf("fewer than %d cells", fewest_cells)
  c(
    Map(of_type, colnames(counts)[is_counted], 2^change, measured$counting, measured$between),
    lapply(colnames(counts)[!is_counted], new_curve, outcome = "abundance", note = too_few)
  )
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
  of_row <- 1 / mean(fit$roots[rows$like_plan]^2)
  list(
    df = sum(fit$retained),
    counting = unname(counting * of_row),
    between = unname(pmax(variance - counting, 0.1 * variance) * of_row)
  )
}
