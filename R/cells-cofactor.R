# Chooses each marker's transformation, asinh(x / cofactor). A marker whose cofactor is NA is not transformed.

# Returns a `cofactor` for each of `features`, or NULL if none is transformed, and the `reason` for the printout.
# Automatic cofactors are chosen from the whole study, and not only from the cells that are `kept`.
choose_cofactor <- function(cofactor, cells, kept, features) {
  if (is.null(cofactor)) {
    return(list(cofactor = NULL, reason = "as asked"))
  }
  chosen <- if (identical(cofactor, "auto")) {
    study_cofactors(cells, features)
  } else {
    list(cofactor = given_cofactors(cofactor, cells, features), reason = "as given")
  }
  if (all(is.na(chosen$cofactor))) {
    return(list(cofactor = NULL, reason = already_small))
  }
  refuse_mixed_scales(cells, kept, features[!is.na(chosen$cofactor)])
  chosen
}

already_small <- "the values are already on a small scale"

study_cofactors <- function(cells, features) {
  values <- private(cells)$values
  if (identical(values$kind, "intensities")) {
    return(list(cofactor = values$cofactor[features], reason = values$reason))
  }
  # All the features are judged together, so that a marker's cofactor does not depend on which others were chosen.
  # With over 1,000 features, only the chosen ones are judged.
  judged <- if (nrow(cells) > 1000) features else seq_len(nrow(cells))
  scales <- judge_scales(cells, judged)
  list(cofactor = scales$cofactor[match(features, judged)], reason = scales$reason)
}

given_cofactors <- function(cofactor, cells, features) {
  markers <- rownames(cells)[features]
  count <- length(features)
  is_valid <- is.numeric(cofactor) && all(is.finite(cofactor) & cofactor > 0 | is.na(cofactor)) && !all(is.na(cofactor))
  if (!is_valid) {
    fail("{.arg cofactor} must be positive numbers, NULL or \"auto\", not {describe(cofactor)}.")
  }
  if (!is.null(names(cofactor)) && !is.null(markers)) {
    names(cofactor) <- vapply(names(cofactor), function(name) feature_aliases(cells, name)[1], "")
    lacking <- setdiff(markers, names(cofactor))
    if (length(lacking) > 0) {
      fail("{.arg cofactor} has no value for {.val {lacking}}.")
    }
    cofactor <- cofactor[markers]
  }
  if (!length(cofactor) %in% c(1, count)) {
    fail("{.arg cofactor} has {length(cofactor)} values, but there are {count} markers.")
  }
  rep_len(as.double(cofactor), count)
}

# Chooses a `cofactor` for each of `features` from their values, and gives the `reason`. `is_added` marks the columns
# that software added. The kind of instrument is judged only from the default markers that are stains.
judge_scales <- function(cells, features = seq_len(nrow(cells))) {
  some <- evenly_spaced(seq_len(ncol(cells)), 5000)
  channels <- channel_names_of(cells)[features]
  kinds <- channel_kind(channels)
  shapes <- marker_shapes(cells, some, features)
  is_light <- kinds %in% "scatter"
  is_added <- is_added_column(cells, some, features)
  is_stain <- is_default_marker(cells)[features] & !is_light & !is_added
  if (!any(is_stain)) {
    is_stain <- !is_light | all(is_light)
  }
  # No transformation leaves whole numbers.
  is_linear <- !is_transformed(shapes) |
    -shapes$low > largest_transformed |
    shapes$whole & shapes$top > 0 & holds_intensities(cells)
  linear <- shapes[is_stain & is_linear, ]

  # Ion counts and logarithmic amplifiers start at zero, and have no noise far below it.
  typical <- vapply(linear, stats::median, 0)
  is_quiet <- typical[["noise"]] < 10 && (typical[["low"]] <= 5 || typical[["top"]] < 1000)
  starts_at_zero <- nrow(linear) > 0 && (is_quiet || any(grepl("[0-9]\\)?D[id]$", channels)))
  if (starts_at_zero) {
    # Where most markers are small and some of those were transformed, the others were too.
    is_done <- is_transformed(shapes, may_be_dim = TRUE) & length(some) >= 1000
    is_done <- is_done | any(is_done[is_stain]) & mean(!is_linear[is_stain]) > 0.5
    cofactor <- ifelse(is_linear | !is_done, 5, NA_real_)
  } else {
    # As in the logicle transformation, the scale is kept linear across the noise around zero. A marker with too few
    # negative values to show its noise gets the median noise of the others.
    is_noisy <- shapes$noise >= 10 & !is_light
    usual <- if (any(is_noisy & is_stain)) stats::median(shapes$noise[is_noisy & is_stain]) else 150
    cofactor <- ifelse(is_linear, signif(ifelse(is_noisy, shapes$noise, usual), 2), NA_real_)
  }
  # Scatter is usually gated on a linear scale. This cofactor keeps it nearly linear for all but the largest events.
  is_bright <- is_light & is_linear & shapes$middle > 0
  cofactor[is_bright] <- signif(pmax(shapes$middle / 2, shapes$noise)[is_bright], 1)
  cofactor[kinds %in% c("time", "added", "embedding")] <- NA
  likeness <- if (!starts_at_zero) {
    "fluorescence"
  } else if (any(is_light)) {
    "those of logarithmic amplifiers"
  } else {
    "mass cytometry"
  }
  list(cofactor = cofactor, reason = paste("the values look like", likeness), is_added = is_added)
}

# A row for each feature. `low`, `middle`, `high` and `top` are the 5th, 50th, 90th and 99.9th percentiles of its
# values. `noise` is how far they reach below zero, and `whole` says whether they are all whole numbers.
marker_shapes <- function(cells, kept, features) {
  panel <- describe_panel(cells, kept, features)
  list2DF(call_on_cells(wrap__shapes_of_markers, cells, panel, threads = NULL, task = "Checking cells"))
}

largest_transformed <- 20

# Whether each marker was transformed already, from the `top` and `high` of its values. Small values show that, unless
# the marker `may_be_dim`, as ion counts may. Those have a long upper tail, whereas the bright cells of a transformed
# marker lie close to its highest values.
is_transformed <- function(shapes, may_be_dim = FALSE) {
  is_crowded <- shapes$top <= 9 & shapes$high >= pmax(2, 0.7 * shapes$top)
  shapes$top <= largest_transformed & (!may_be_dim | is_crowded)
}

# Stored values as cells × markers.
marker_values <- function(cells, kept, features) {
  private(cells)$columns <- private(cells)$columns[kept]
  private(cells)["cell_names"] <- list(NULL)
  t(form_matrix(cells, list(method = "none", features = features), threads = NULL))
}

# `values` are cells × markers.
transform_markers <- function(values, cofactor) {
  for (marker in which(!is.na(cofactor))) {
    values[, marker] <- asinh(values[, marker] / cofactor[marker])
  }
  values
}

describe_cofactor <- function(cofactor, reason) {
  if (all(is.na(cofactor))) {
    return(sprintf("not transformed (%s)", if (is.null(cofactor)) reason else already_small))
  }
  paste0(
    sprintf("asinh with cofactor %s (%s)", span(stats::na.omit(cofactor)), reason),
    if (anyNA(cofactor)) sprintf(", but for %s on a small scale already", count_of(sum(is.na(cofactor)), "marker"))
  )
}
