# Where each sample lies among the others, over all cell types together.
#
# `types` has for each type the `samples` that have it, their `profiles` (rows whose distances are those of
# their expression), and the `noise` that the sampling of cells adds to each squared distance.

# An outlier lies at least this many times as far from its group as a typical sample does.
outlier_limit <- 1.75

# Each sample's `distance` from its group, in which a typical sample has 1, and its `flag`. A suspect is left out of
# its group before the rest are judged, so that it can neither hide another nor make the rest look odd.
# `unswapped` says why swaps could not be looked for, if they could not.
judge_samples <- function(types, group, may_swap = TRUE) {
  count <- length(group)
  if (length(types) == 0) {
    return(list(distance = rep(NA_real_, count), flag = character(count), unswapped = "no distances were measured"))
  }
  codes <- as.integer(group)
  judge <- function(is_clean) {
    seen <- compare_with_groups(types, codes, is_clean)
    squares <- seen$ratio / max(stats::median(seen$ratio[is_clean], na.rm = TRUE), 1e-12)
    # Where few cells decide it, a distance is itself noisy.
    limit <- outlier_limit * (1 + 2 * seen$noise_share / sqrt(seen$cells))
    in_group <- sqrt(squares / group_variety(squares, codes, is_clean))
    list(
      distance = sqrt(squares),
      in_group = in_group,
      is_far = in_group > limit & seen$ratio > 1,
      swapped = if (may_swap) swapped_to(seen$positions, is_clean, codes) else rep(NA, count),
      positions = seen$positions
    )
  }
  is_clean <- rep(TRUE, count)
  repeat {
    seen <- judge(is_clean)
    suspects <- which(is_clean & (seen$is_far | !is.na(seen$swapped)))
    if (length(suspects) == 0 || sum(is_clean) <= 0.6 * count) {
      break
    }
    is_clean[suspects[seen$distance[suspects] >= 0.8 * max(seen$distance[suspects])]] <- FALSE
  }
  is_cleared <- with_cleared(is_clean, seen$in_group, which(!is_clean & is.na(seen$swapped)))
  if (any(is_cleared != is_clean)) {
    seen <- judge(is_cleared)
  }
  flag <- ifelse(is.na(seen$swapped), "outlier", paste("looks like", levels(group)[seen$swapped]))
  list(
    distance = seen$distance,
    flag = replace(flag, is_cleared, ""),
    unswapped = if (may_swap) why_unswapped(seen$positions, is_cleared, codes)
  )
}

# Tumours differ more among themselves than healthy tissues do. So each sample is held against the typical squared
# distance in its own group, if that is over 1. The part that it causes itself, by pulling at the mean, is taken off.
group_variety <- function(squares, group, is_clean) {
  typical <- stats::ave(replace(squares, !is_clean, NA), group, FUN = function(own) stats::median(own, na.rm = TRUE))
  pmax(typical - squares / (stats::ave(as.double(is_clean), group, FUN = sum) - 1)^2, 1, na.rm = TRUE)
}

# With few markers or types, clean samples differ widely in their distances, and the farthest is only the end of that
# range. So the `suspects` return, the nearest first, unless a t test sets them apart from the clean samples.
with_cleared <- function(is_clean, distance, suspects) {
  for (at in suspects[order(distance[suspects])]) {
    others <- log(distance[which(is_clean & distance > 0)])
    t <- (log(distance[at]) - mean(others)) / (stats::sd(others) * sqrt(1 + 1 / length(others)))
    is_clean[at] <- !is.na(t) && stats::pt(t, length(others) - 1, lower.tail = FALSE) > 0.05 / length(distance)
  }
  is_clean
}

# For each sample, its squared distance from the clean samples of its group as a `ratio` to what is expected,
# and its `positions` on the way to each group, from 0 at its own to 1 at that one.
compare_with_groups <- function(types, group, is_clean) {
  count <- length(group)
  groups <- max(group)
  observed <- expected <- from_noise <- cells <- numeric(count)
  along <- length_of_way <- matrix(0, count, groups)
  for (type in types) {
    own <- group[type$samples]
    in_own <- cbind(seq_along(own), own)
    norms <- rowSums(type$profiles^2)
    # Distances are found from products with the groups' means, so that no round has to copy the profiles.
    centre <- function(between) {
      weights <- outer(own, seq_len(groups), "==") * is_clean[type$samples] / (type$noise + between)
      precision <- colSums(weights)
      means <- crossprod(weights, type$profiles) / pmax(precision, 1e-300)
      to_means <- norms - 2 * tcrossprod(type$profiles, means) + rep(rowSums(means^2), each = length(own))
      # A sample is `stretch` times as far from the mean of the others as from the mean that includes it.
      others <- precision[own] - rowSums(weights)
      has_others <- others > 1e-9 * precision[own]
      stretch <- ifelse(has_others, precision[own] / others, 0)
      list(
        means = means,
        precision = precision,
        to_means = to_means,
        stretch = stretch,
        has_others = has_others,
        of_mean = ifelse(has_others, 1 / others, 0),
        squares = stretch^2 * pmax(to_means[in_own], 0)
      )
    }
    between <- stats::median(type$noise)
    for (round in 1:3) {
      fit <- centre(between)
      is_telling <- fit$has_others & is_clean[type$samples]
      excess <- (fit$squares - type$noise - fit$of_mean)[is_telling]
      between <- max(
        (between + weighted_median(excess, 1 / (type$noise[is_telling] + between))) / 2,
        0.05 * stats::median(type$noise)
      )
    }
    fit <- centre(between)
    variance <- type$noise + between + fit$of_mean
    # A type counts by how well the sample's cells show it.
    weight <- fit$has_others * sqrt(type$cells) * (between / variance + 0.1)
    at <- type$samples
    observed[at] <- observed[at] + weight * fit$squares / variance
    expected[at] <- expected[at] + weight
    from_noise[at] <- from_noise[at] + weight * type$noise / variance
    cells[at] <- cells[at] + type$cells
    apart <- as.matrix(stats::dist(fit$means))^2
    for (other in which(fit$precision > 0)) {
      # A sample's residual and the way to another group both start at the mean of the others in its own group. By the
      # law of cosines, `back` is the product of that residual with the step from the other group to the sample.
      to_other <- fit$to_means[, other]
      back <- fit$stretch * (fit$to_means[in_own] + to_other - apart[own, other]) / 2
      counts <- fit$has_others * (own != other) / variance
      along[at, other] <- along[at, other] + counts * (fit$squares - back - fit$of_mean)
      length_of_way[at, other] <- length_of_way[at, other] +
        counts * (fit$squares - 2 * back + to_other - fit$of_mean - 1 / fit$precision[other])
    }
  }
  list(
    ratio = ifelse(expected > 0, observed / expected, NA),
    positions = ifelse(length_of_way > 0, along / length_of_way, NA),
    noise_share = from_noise / expected,
    cells = cells
  )
}

weighted_median <- function(values, weights) {
  order <- order(values)
  c(values[order][cumsum(weights[order]) >= sum(weights) / 2], 0)[1]
}

# The group that each sample looks like, or NA. The sample must lie over 60% of the way to that group, while the
# other samples of both groups stay near their own.
swapped_to <- function(positions, is_clean, group) {
  swapped <- rep(NA_integer_, length(group))
  # Two groups that overlap widely are not apart, whichever sample is left out, and need not be asked again.
  near <- rowsum((positions < 0.25 & is_clean) + 0, group, na.rm = TRUE)
  clean <- tabulate(group[is_clean], nrow(near))
  may_be_apart <- near + t(near) + 2 >= 0.75 * outer(clean, clean, `+`)
  for (at in which(rowSums(positions > 0.6, na.rm = TRUE) > 0)) {
    other <- which.min(abs(positions[at, ] - 1))
    is_there <- may_be_apart[group[at], other] && abs(positions[at, other] - 1) < 0.5
    if (is_there && are_apart(positions, which(replace(is_clean, at, FALSE)), group, group[at], other)) {
      swapped[at] <- other
    }
  }
  swapped
}

# Whether the `peers` in two groups are enough, and stay near enough to their own group, to show a swap between them.
are_apart <- function(positions, peers, group, one, other) {
  sides <- list(positions[peers[group[peers] == one], other], positions[peers[group[peers] == other], one])
  along <- unlist(sides)
  # The samples of a small and varied group all lie nearer to another group's mean than to each other.
  is_either_loose <- any(vapply(sides, stats::median, 0) > 0.6, na.rm = TRUE)
  length(along) >= 5 &&
    !anyNA(along) &&
    !is_either_loose &&
    stats::quantile(along, 0.75) < 0.25 &&
    stats::quantile(abs(along), 0.75) < 0.5
}

why_unswapped <- function(positions, is_clean, group) {
  if (max(group) == 1) {
    return("the conditions have too few samples each")
  }
  pairs <- utils::combn(max(group), 2, function(two) are_apart(positions, which(is_clean), group, two[1], two[2]))
  if (!all(pairs)) {
    which <- if (any(pairs)) sprintf("%d of %d pairs of conditions", sum(!pairs), length(pairs)) else "the conditions"
    paste(which, "are not clearly apart in these samples")
  }
}

# Samples × coordinates, with a total variance of one. Each sample's profile of a type is drawn towards the
# type's mean by as much as it is noise, so that a sample of a few cells lies near the middle and not far out. The
# attribute "exact" counts the leading columns that are true coordinates, as in the Rust struct Profiles.
shrunken_places <- function(types, count, threads) {
  of_type <- function(type) {
    own <- matrix(0, ncol(type$profiles), count)
    own[, type$samples] <- t(shrunken_profiles(type))
    own
  }
  joined <- do.call(rbind, c(list(numeric(count)), lapply(types, of_type)))
  if (all(joined == 0)) {
    return(structure(matrix(0, count, 0), exact = 0))
  }
  found <- run_rust(wrap__narrowed, joined, threads = threads, task = "Placing samples")
  structure(found$profiles / sqrt(sum(found$profiles^2)), exact = found$exact)
}

# One type's profiles, centred and shrunk. A type with more cells is given somewhat more weight.
shrunken_profiles <- function(type) {
  norms <- rowSums(type$profiles^2)
  between <- stats::median(type$noise)
  for (round in 1:5) {
    weights <- 1 / (type$noise + between)
    centre <- drop(crossprod(type$profiles, weights)) / sum(weights)
    squares <- norms - 2 * drop(type$profiles %*% centre) + sum(centre^2)
    between <- max(stats::weighted.mean(squares - type$noise, weights^2), 0.05 * stats::median(type$noise))
  }
  (type$profiles - rep(centre, each = length(norms))) * (sum(type$cells)^0.125 * sqrt(between) / (type$noise + between))
}

# The first two principal components of state and composition together, and their `shares` of the variance.
# Composition has few dimensions and would fill the map, so it counts for a third as much as state.
sample_map <- function(places) {
  exact <- function(own) own[, seq_len(attr(own, "exact")), drop = FALSE]
  joined <- cbind(exact(places$state), exact(places$composition) / sqrt(3), 0, 0)
  axes <- svd(joined, nu = 2, nv = 0)
  total <- sum(places$state^2) + sum(places$composition^2) / 3
  # An axis has no direction of its own, so each is made to point at its farthest sample.
  along <- function(axis) axes$u[, axis] * axes$d[axis] * sign(axes$u[which.max(abs(axes$u[, axis])), axis])
  list(x = along(1), y = along(2), shares = axes$d[1:2]^2 / total)
}
