# Converts the `units` of a result that was saved by release 0.2.0. That release stored a mixed model of the
# samples, where the code now expects regression rows (see docs/designs.md). Newer results are returned unchanged.
with_rows <- function(units) {
  if (is.null(units) || !is.null(units$rows)) {
    return(units)
  }
  columns <- units$fixed[, c(seq_len(ncol(units$fixed))[-units$tested], units$tested), drop = FALSE]
  meta <- data.frame(columns[, -1, drop = FALSE], donor = units$donors)
  fixed <- rev(names(meta))[-1]
  design <- new_design(
    meta,
    factor(rep(1, nrow(meta))),
    list(fixed.effects = fixed, random.effects = "donor", slope = TRUE)
  )
  observations <- type_observations(
    design,
    seq_len(nrow(meta)),
    units$cells,
    units$cells,
    1 / units$cells,
    with_slopes = FALSE
  )
  rows <- type_contrasts(design, contrast_codings(design), observations)[[1]]
  # The rows are weighted sums of units, and a unit (one replicate in one condition) may pool several of the saved
  # samples. So the weights are rewritten to apply to those samples.
  unit <- observations$unit_of_member
  members <- split(seq_along(unit), unit)[rows$weights$at]
  at <- unlist(members, use.names = FALSE)
  share <- units$cells[at] / observations$cells[unit[at]]
  rows$weights <- list(
    group = rep(rows$weights$group, lengths(members)),
    at = at,
    weight = rep(rows$weights$weight, lengths(members)) * share
  )
  rows$replicate <- unique(units$donors)[rows$replicate]
  replace(
    units,
    c("profiles", "noise", "rows"),
    list(units$profiles * sqrt(units$within), units$within / units$cells, rows)
  )
}
