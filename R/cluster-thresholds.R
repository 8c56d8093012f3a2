# Where a marker's positive cells begin: at a number, at a gate, above controls, or at a clear valley.

# Returns the `cuts` as markers × populations on the transformed scale, which are NA for a marker that has none. Also
# returns, by marker, what each is `from` in words, and the path of any of the `gates` that stands in for a cut.
state_thresholds <- function(given, controls, cells, panel, samples, clusters, threads) {
  markers <- marker_names(cells)[panel$markers]
  by_marker <- function(values, argument) {
    if (length(values) > 0 && !rlang::is_dictionaryish(values)) {
      fail("{.arg {argument}} must be named by marker, not be {describe(values)}.")
    }
    named <- if (length(values) > 0) marker_names(cells)[find_markers(cells, names(values))]
    if (!all(named %in% markers)) {
      fail("{.arg {argument}} has {.val {setdiff(named, markers)}}, which {?is/are} not among {.arg markers}.")
    }
    unname(as.list(values))[match(markers, named)]
  }
  given <- by_marker(given, "thresholds")
  are_shared <- !is.list(controls)
  controls <- if (are_shared) rep(list(controls), length(markers)) else by_marker(controls, "controls")
  is_gate <- vapply(given, rlang::is_string, NA)
  if (any(lengths(given) > 1)) {
    fail("{.arg thresholds} has more than one value for {.val {markers[lengths(given) > 1]}}.")
  }
  check_thresholds(unlist(stats::setNames(given, markers)[!is_gate]))
  cuts <- matrix(NA_real_, length(markers), nlevels(clusters))
  from <- ifelse(is_gate, sprintf("the gate %s", in_quotes(given)), ifelse(lengths(given) > 0, "as given", NA))
  cuts[which(from == "as given"), ] <- as.double(unlist(given[!is_gate]))

  valleys <- function(kept, at) {
    values <- transform_markers(marker_values(cells, evenly_spaced(kept, 50000), panel$markers[at]), panel$cofactor[at])
    apply(values, 2, function(own) c(find_valley(own, depth = 0.5)$dip, NA)[1])
  }
  for (control in unique(controls[is.na(from) & lengths(controls) > 0])) {
    at <- which(is.na(from) & vapply(controls, identical, NA, control))
    kept <- control_cells(cells, control, samples)
    # Unstimulated cells are no control for CD4, since many of them have it.
    at <- if (are_shared) at[is.na(valleys(kept, at))] else at
    if (length(at) > 0) {
      cuts[at, ] <- control_cuts(cells[, kept], lapply(panel, `[`, at), clusters[kept], threads)
      from[at] <- "the 99.5th percentile of the controls"
    }
  }
  at <- which(is.na(from))
  if (length(at) > 0) {
    cuts[at, ] <- valleys(order(private(cells)$columns), at)
    from[at[!is.na(cuts[at, 1])]] <- "a valley"
  }
  list(cuts = cuts, from = stats::setNames(from, markers), gates = replace(given, !is_gate, list(NULL)))
}

control_cells <- function(cells, control, samples) {
  is_named <- is.character(control) && all(control %in% levels(samples))
  is_control <- if (is_named) {
    samples %in% control
  } else if (is.logical(control) || rlang::is_string(control) && has_column(cells, control)) {
    per_cell(cells, control, "controls")
  }
  if (!is.logical(is_control)) {
    fail(
      "{.arg controls} must name samples or a logical column, or be TRUE or FALSE for each cell.",
      i = "The samples are {.val {levels(samples)}}."
    )
  }
  if (sum(is_control, na.rm = TRUE) < 200) {
    fail("{.arg controls} selects {sum(is_control, na.rm = TRUE)} cell{?s}, and a threshold needs 200.")
  }
  which(is_control)
}

# Populations differ in their background, so each has its own cut if the controls have enough of its cells.
control_cuts <- function(cells, panel, clusters, threads) {
  all <- one_group(ncol(cells))
  top <- function(groups) c(marker_quantiles(cells, panel, all, groups, 0.995, NA, threads)$quantiles[[1]])
  is_large <- tabulate(clusters, nlevels(clusters)) >= 200
  cuts <- matrix(top(all), length(panel$markers), nlevels(clusters))
  if (any(is_large)) {
    cuts[, is_large] <- matrix(top(clusters), length(panel$markers))[, is_large]
  }
  cuts
}

# Whether each cell is `above` the gate's bound on a marker, whatever the gate's parent and other sides, and the `bound`
# of each sample. A workspace's gate is applied as it was drawn: with each file's own bound and spillover.
above_gate <- function(cells, name, position, samples, threads) {
  gating <- private(cells)$gating
  path <- gate_paths(cells)[find_gate(gate_paths(cells), name, is_needed = TRUE)]
  channel <- without_compensation_mark(channel_names_of(cells)[position])
  side_of <- function(scheme) {
    region <- Find(function(gate) gate$path == path, scheme)$region
    is_on <- function(own) {
      own$kind == "range" && own$low > -Inf && identical(without_compensation_mark(own$axes[[1]]$channel), channel)
    }
    sides <- if (!is.null(region)) Filter(is_on, and_parts(region))
    if (!is.null(region) && length(sides) != 1) {
      fail("The gate {.val {name}} is not a rectangle with one lower bound on {.val {marker_names(cells)[position]}}.")
    }
    lapply(sides, function(side) new_gate("above", NA_character_, range_region(side$axes[[1]], side$low)))
  }
  used <- used_parts(cells)
  schemes <- lapply(gating$schemes[if (is.null(gating$parts)) 1 else match(used, gating$parts)], side_of)
  if (all(lengths(schemes) == 0)) {
    fail("None of these samples has the gate {.val {name}}.")
  }
  bounds <- vapply(schemes, function(scheme) c(scheme[1][[1]]$region$low, NA)[1], 0)
  if (is.null(gating$parts)) {
    return(list(above = in_region(cells, schemes[[1]][[1]]$region, threads), bound = rep(bounds, nlevels(samples))))
  }
  found <- gate_parts(cells, used, lapply(private(cells)$parts[used], whole_data_set), schemes, threads)
  parts <- block_of(private(cells)$columns[match(seq_len(nlevels(samples)), as.integer(samples))], part_sizes(cells))
  list(above = found$patterns[found$codes], bound = bounds[match(parts, used)])
}

# A line for each marker that has a threshold, with its span over samples and populations.
describe_thresholds <- function(states) {
  from <- stats::na.omit(attr(states, "threshold.from")[unique(as.character(states$marker))] %||% character())
  cuts <- lapply(names(from), function(own) stats::na.omit(states$threshold[states$marker == own]))
  spans <- vapply(cuts, function(own) if (length(own) > 0) span(signif(own, 3)) else "none", "")
  stats::setNames(sprintf("%s (%s)", spans, from), names(from))
}
