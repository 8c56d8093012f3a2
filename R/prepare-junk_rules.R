# Learns where the junk lies from some events of each sample.
#
# `events` are cells × channels, and `sample` numbers their samples. `asked` has TRUE, FALSE or a number for each rule.
# A rule is a function that gives the region of junk for a sample's number. It is NULL if it lacks its evidence.
# Cuts on scatter and viability are shared by all samples, because a cut of its own would follow a sample's biology.

# The channels that the rules need, by the names that instruments give them.
cleaning_roles <- function(cells, viability) {
  names <- marker_names(cells)
  channels <- without_compensation_mark(channel_names_of(cells))
  called <- function(pattern) names[grepl(pattern, channels, ignore.case = TRUE)]
  metals <- function(...) {
    unlist(Map(function(element, mass) called(sprintf("%1$s%2$d|%2$d%1$s", element, mass)), ...names(), c(...)))
  }
  forward <- lapply(c("(A|Area|INT|Lin)", "(H|Height|PEAK)", "(W|Width|TOF)", "?"), function(measure) {
    utils::head(called(sprintf("^FSC?[ ._-]%s( LIN)?$", measure)), 1)
  })
  # The two kinds of calibration bead share only cerium and lutetium.
  beads <- list(metals(Eu = 151, Eu = 153, Ho = 165, Lu = 175), metals(Y = 89, In = 115, Tb = 159, Lu = 175, Bi = 209))
  list(
    time = utils::head(c(called("^time$"), names[channel_kind(channels) %in% "time"]), 1),
    stains = names[is_default_marker(cells) & !is_scatter(channels) & !names %in% viability],
    viability = viability,
    area = utils::head(unlist(forward[-3]), 1),
    height = if (length(forward[[1]]) > 0) forward[[2]],
    width = forward[[3]],
    side = utils::head(c(called("^SSC?[ ._-](A|Area|INT|Lin|Log)"), called("^SSC")), 1),
    dna = unname(metals(Ir = 191, Ir = 193)),
    pulse = called("^((event|cell)[ ._]?length|residual)$"),
    beads = if (length(metals(Ce = 140)) > 0) {
      lapply(Filter(function(own) length(own) > 1, beads), append, metals(Ce = 140), 0)
    }
  )
}

given_or <- function(asked, estimate) {
  if (is.numeric(asked)) {
    asked
  } else if (asked) {
    estimate
  }
}

shared_rule <- function(region) {
  if (!is.null(region)) function(sample) region
}

falls_in <- function(events, region) {
  if (is.null(region)) logical(nrow(events)) else in_region(as_marker_set(events), region)
}

mass_rules <- function(events, sample, roles, asked) {
  level <- given_or(asked$beads, 100)
  # A bead carries all its metals at once, which no cell does.
  has_all <- function(metals) {
    joined_region("and", lapply(unname(metals), function(own) range_region(new_axis(own), level)))
  }
  bead <- if (length(roles$beads) > 0 && !is.null(level)) joined_region("or", lapply(roles$beads, has_all))
  is_cell <- !falls_in(events, bead)
  rules <- list(bead = shared_rule(bead))

  dna <- new_axis(roles$dna, 1 / length(roles$dna), "DNA")
  amount <- axis_values(dna, events)
  is_stained <- is_cell & amount > 10
  # Iridium staining varies from tube to tube, so each sample has its own centre.
  centre_of <- function(own) if (length(own) >= 50) stats::median(own) else NA
  centre <- vapply(split(amount[is_stained], sample[is_stained]), centre_of, 0)
  if (!all(is.na(centre))) {
    spread <- stats::mad(log(amount / centre[sample])[is_stained], na.rm = TRUE)
    least <- rep_len(given_or(asked$debris, pmax(centre / max(4, exp(4 * spread)), 10)) %||% NA, length(centre))
    rules$debris <- if (!isFALSE(asked$debris)) function(at) if (!is.na(least[at])) range_region(dna, high = least[at])
    is_cell <- is_stained & !(amount < least[sample]) %in% TRUE
    # Dividing and aneuploid cells have more DNA too, so the pulse must also be long or misshapen.
    misshapen <- lapply(roles$pulse, function(pulse) {
      usual <- log1p(pmax(events[is_cell, pulse], 0))
      range_region(new_axis(pulse), just_above(expm1(stats::median(usual) + 3 * stats::mad(usual))))
    })
    fold <- given_or(asked$doublets, 1.4)
    doublet <- function(at) {
      joined_region("and", list(range_region(dna, fold * centre[at]), joined_region("or", misshapen)))
    }
    rules$doublet <- if (length(misshapen) > 0 && !is.null(fold)) function(at) if (!is.na(centre[at])) doublet(at)
  }
  cut <- if (length(roles$viability) > 0) given_or(asked$dead, dead_cut(events[is_cell, roles$viability], 5))
  c(rules, list(dead = shared_rule(if (!is.null(cut)) range_region(new_axis(roles$viability), cut))))
}

# The floor of a dip is often flat and holds dim live cells, so the cut is nearer to the dead peak than to the live.
dead_cut <- function(dye, cofactor) {
  valley <- find_valley(asinh(dye / cofactor), depth = 0.8)
  if (!is.null(valley)) cofactor * sinh(max(valley$dip, 0.4 * valley$dim + 0.6 * valley$bright))
}

flow_rules <- function(events, sample, roles, asked) {
  # Scatter says nothing of sizes if it was transformed, or if it is noise around zero, as that of bacteria is.
  has_size <- length(roles$area) > 0 && sum(events[, roles$area] > 20) >= max(200, 0.8 * nrow(events))
  area <- if (has_size) events[, roles$area] else rep(1, nrow(events))
  sizes <- function(kept) stained_sizes(area[kept], events[kept, roles$stains, drop = FALSE])
  # The yardstick is the smallest population that an antibody stains, or that makes a sharp peak. The commonest size
  # would not do, as it may be that of debris or of granulocytes. A false find only softens the cut.
  least <- function(kept) {
    if (!has_size || sum(kept) < 100) {
      return(0)
    }
    stained <- min(sizes(kept), stats::quantile(log(area[kept]), 0.9))
    # No cell is a fifth of the size of another that is stained.
    size <- exp(min(stained, Filter(function(peak) peak > stained - log(5), sharp_peaks(log(area[kept])))))
    # Events of half that size may be unstained cells, such as erythroid ones. They go only with smaller fragments.
    cut <- size * if (mean(area < size / 3) >= 0.01) 0.6 else 1 / 3
    if (has_peak_above(area[kept], cut)) cut else 0
  }
  # Dead cells shrink and bind anything, so they are set aside before size is judged for good.
  is_cell <- area > 0
  dead <- flow_dead(events[is_cell & area > least(is_cell), , drop = FALSE], roles, has_size, asked$dead)
  is_cell <- is_cell & !falls_in(events, dead)
  if (!has_size) {
    return(list(dead = shared_rule(dead)))
  }
  # A tube whose stained cells are all smaller was run at a lower gain, and the cut follows it down.
  study <- sizes(is_cell)
  gain_of <- function(own) if (length(own) < 200 || length(study) == 0) 1 else exp(stats::median(sizes(own) - study))
  gain <- vapply(split(which(is_cell), sample[is_cell]), gain_of, 0)
  estimate <- least(is_cell) * ifelse(gain < 0.85, gain, 1)
  cuts <- rep_len(given_or(asked$debris, estimate) %||% estimate, length(gain))
  is_cell <- is_cell & area > cuts[sample]
  debris <- if (!isFALSE(asked$debris) && any(cuts > 0)) {
    function(at) range_region(new_axis(roles$area), high = cuts[at])
  }
  doublet <- if (!isFALSE(asked$doublets)) flow_doublets(events[is_cell, , drop = FALSE], roles, asked$doublets)
  list(debris = debris, doublet = shared_rule(doublet), dead = shared_rule(dead))
}

# The commonest log size among the brightest 1%, 3% and 10% of events in each stain.
stained_sizes <- function(area, stains) {
  bin <- round(log(pmin(pmax(area, 1), 1e9)) / 0.02) + 1
  counts_of <- function(stain) {
    cuts <- stats::quantile(stains[, stain], c(0.99, 0.97, 0.9), names = FALSE)
    vapply(cuts, function(cut) tabulate(bin[stains[, stain] >= cut], max(bin)), integer(max(bin)))
  }
  counts <- do.call(cbind, lapply(seq_len(ncol(stains)), counts_of))
  seen <- sort(unique(bin))
  if (!is.null(counts)) {
    0.02 * (seen - 1)[max.col(crossprod(counts[seen, , drop = FALSE], exp(-outer(seen, seen, "-")^2 / 32)), "first")]
  }
}

# Without a peak above the cut, the bright events are only the large end of one population. A pile at the detector's
# ceiling is no peak.
has_peak_above <- function(area, cut) {
  area <- area[area < 0.98 * max(area)]
  height <- if (any(area > cut) && length(area) > 1) {
    stats::density(log(area), 0.08, from = log(cut), to = log(max(area)))$y
  }
  any(height > 1.15 * cummin(height) + 0.03)
}

# Peaks that fall steeply on their small side. Debris falls slowly, except where the trigger cuts it off. So a peak at
# the edge of the events counts only if it falls steeply on both sides.
sharp_peaks <- function(sizes) {
  curve <- stats::density(sizes, bw = 0.05)
  at <- function(by) stats::approx(curve$x, curve$y, curve$x + by, rule = 2)$y
  is_inside <- curve$x > stats::quantile(sizes, 0.002) + 0.4 | curve$y >= 3 * at(0.3)
  is_top <- curve$y >= do.call(pmax, lapply(c(-0.02, 0.02, 0.08, 0.15), at))
  curve$x[is_top & is_inside & curve$y > max(0.02, 200 / length(sizes)) & curve$y >= 2 * at(-0.3)]
}

# Above the usual size the dye is taken per unit of size, since large live cells take up more of it and glow more.
flow_dead <- function(events, roles, has_size, asked) {
  if (length(roles$viability) == 0 || isFALSE(asked)) {
    return(NULL)
  }
  axis <- new_axis(roles$viability)
  if (is.numeric(asked)) {
    return(range_region(axis, asked))
  }
  usual <- if (has_size) stats::median(events[, roles$area])
  dye <- events[, roles$viability] / if (has_size) pmax(events[, roles$area] / usual, 1) else 1
  cut <- dead_cut(dye, max(2 * diff(stats::quantile(dye, c(0.01, 0.1), names = FALSE)), 1e-3 * stats::sd(dye)))
  if (!is.null(cut) && has_size) {
    far <- 1e9
    polygon_region(list(new_axis(roles$area), axis), usual * c(-far, 1, far, -far), cut * c(1, 1, far, far))
  } else if (!is.null(cut)) {
    range_region(axis, cut)
  }
}

# Large cells have wider pulses, so the width is compared among events of the same height.
flow_doublets <- function(events, roles, asked) {
  pulses <- c(roles$height, roles$width)
  events <- events[rowSums(events[, pulses, drop = FALSE] <= 0) == 0, , drop = FALSE]
  if (length(pulses) == 0 || nrow(events) < 200) {
    return(NULL)
  }
  area <- new_axis(roles$area)
  # Some instruments swap the names of height and width. Height is the one that follows the area.
  follows <- suppressWarnings(stats::cor(events[, roles$area], events[, pulses], method = "spearman"))
  pulse <- new_axis(pulses[which.max(replace(follows, is.na(follows), -1))])
  axes <- if (length(roles$height) > 0) list(pulse, ratio_axis(area, pulse)) else list(ratio_axis(area, pulse), pulse)
  height <- axis_values(axes[[1]], events)
  width <- log(axis_values(axes[[2]], events))
  bin <- ceiling(20 * rank(height, ties.method = "max") / length(height))
  knots <- c(tapply(height, bin, stats::median))
  usual <- c(tapply(width, bin, stats::median))
  excess <- width - if (length(knots) > 1) stats::approx(knots, usual, height, rule = 2)$y else usual
  limit <- exp(usual) * given_or(asked, pmax(1.2, exp(4 * c(tapply(excess, bin, stats::mad)))))
  far <- 1e9 * c(max(knots), max(limit))
  polygon_region(axes, c(0, knots, far[1], far[1], 0), c(limit[1], limit, limit[length(limit)], far[2], far[2]))
}

# The times at which one sample's signals differ from the rest of its run. A change of rate alone harms nothing.
unstable_region <- function(cells, roles, limit, threads) {
  size <- 200L
  watched <- c(roles$area, roles$dna, roles$stains)
  if (length(roles$time) == 0 || length(watched) == 0 || ncol(cells) < 10 * size) {
    return(NULL)
  }
  panel <- describe_panel(cells, NULL, find_markers(cells, c(roles$time, watched)))
  bins <- call_on_cells(wrap__bins_of_flow, cells, panel, size, threads = threads, task = "Checking the flow")
  if (anyNA(bins$starts) || length(unique(bins$starts)) < 10) {
    return(NULL)
  }
  figures <- matrix(bins$figures, ncol = length(bins$starts))
  off <- abs(figures - apply(figures, 1, stats::median))
  off <- off / pmax(1.48 * apply(off, 1, stats::median), sqrt(1 / 12 / size))
  z <- off[cbind(max.col(t(off), "first"), seq_len(ncol(off)))]
  # A fault starts from a sure bin, and takes in the doubtful ones that touch it.
  run <- cumsum(c(TRUE, diff(z > 0.6 * limit) != 0))
  edges <- c(-Inf, bins$starts[-1], Inf)
  faults <- lapply(unique(run[z > limit]), function(fault) {
    range_region(new_axis(roles$time), edges[min(which(run == fault))], edges[max(which(run == fault)) + 1])
  })
  worst <- watched[which.max(rowSums(off[c(TRUE, FALSE), z > limit, drop = FALSE]))]
  if (length(faults) > 0) c(joined_region("or", faults), list(worst = worst))
}
