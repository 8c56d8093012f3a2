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

# Chooses a `cofactor` for each of `features` from their values, and gives the `reason`. The kind of instrument is
# judged only from the default markers that are stains, and not from scatter, time and the like.
judge_scales <- function(cells, features = seq_len(nrow(cells))) {
  some <- evenly_spaced(seq_len(ncol(cells)), 5000)
  channels <- channel_names_of(cells)[features]
  shapes <- marker_shapes(cells, some, features)
  is_light <- is_scatter(channels)
  is_property <- is_sample_property(cells, some, marker_values(cells, some, features), list())
  is_stain <- is_default_marker(cells)[features] & !is_light & !is_property
  if (!any(is_stain)) {
    is_stain <- !is_light | all(is_light)
  }
  # A marker is still linear if it has large values, or only whole numbers, which no transformation would leave.
  is_linear <- shapes$large > 0.001 | shapes$whole & shapes$top > 0 & holds_intensities(cells)
  linear <- shapes[is_stain & is_linear, ]

  # Ion counts and logarithmic amplifiers start at zero, and have no noise far below it.
  typical <- vapply(linear, stats::median, 0)
  is_quiet <- typical[["noise"]] < 10 && (typical[["low"]] <= 5 || typical[["top"]] < 1000)
  starts_at_zero <- nrow(linear) > 0 && (is_quiet || any(grepl("[0-9]\\)?D[id]$", channels)))
  if (starts_at_zero) {
    cofactor <- ifelse(is_linear | !is_compressed(shapes, is_stain, length(some)), 5, NA_real_)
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
  likeness <- if (!starts_at_zero) {
    "fluorescence"
  } else if (any(is_light)) {
    "those of logarithmic amplifiers"
  } else {
    "mass cytometry"
  }
  list(cofactor = cofactor, reason = paste("the values look like", likeness))
}

# A row for each feature. `low`, `middle`, `high` and `top` are the 5th, 50th, 90th and 99.9th percentiles of its
# values. `noise` is how far they reach below zero, `large` is the share beyond 20, and `whole` says whether all are.
marker_shapes <- function(cells, kept, features) {
  panel <- describe_panel(cells, kept, features)
  list2DF(call_on_cells(wrap__shapes_of_markers, cells, panel, threads = NULL, task = "Checking cells"))
}

# Which markers of mass cytometry were transformed already. Small values do not show that, because a
# dim marker has them too. But raw counts have a long upper tail, whereas the bright cells of a
# transformed marker lie close to its highest values.
is_compressed <- function(shapes, is_stain, cells) {
  is_small <- shapes$top <= 9
  is_crowded <- is_small & shapes$high >= 2 & shapes$high >= 0.7 * shapes$top & cells >= 1000
  if (any(is_crowded[is_stain]) && mean(is_small[is_stain]) > 0.5) is_small else is_crowded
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
