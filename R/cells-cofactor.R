# The cofactor of asinh(x / cofactor), for cytometry.

# Only `features` are looked at, so that a channel such as time has no say.
asinh_recipe <- function(cells, kept, cofactor, features) {
  features <- features %||% seq_len(nrow(cells))
  if (is.numeric(cofactor) && is.null(names(cofactor)) && length(cofactor) == nrow(cells)) {
    cofactor <- cofactor[features]
  }
  chosen <- choose_cofactor(cofactor, cells, kept, features)
  if (is.null(chosen$cofactor)) {
    return(c(list(method = "none"), chosen))
  }
  chosen$cofactor <- replace(rep(chosen$cofactor[1], nrow(cells)), features, chosen$cofactor)
  c(list(method = "asinh"), chosen)
}

# One cofactor for each of `features`, or NULL, with the reason.
choose_cofactor <- function(cofactor, cells, kept, features) {
  if (identical(cofactor, "auto")) {
    values <- marker_values(cells, evenly_spaced(kept, 5000), features)
    return(automatic_cofactor(values, holds_intensities(cells), instrument(cells)))
  }
  markers <- rownames(cells)[features]
  count <- length(features)
  if (is.null(cofactor)) {
    return(list(cofactor = NULL, reason = "as asked"))
  }
  if (!is.numeric(cofactor) || !all(is.finite(cofactor) & cofactor > 0)) {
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
  list(cofactor = rep_len(as.double(cofactor), count), reason = "as given")
}

automatic_cofactor <- function(values, are_intensities = FALSE, instrument = NULL) {
  values[!is.finite(values)] <- NA
  is_small <- !isTRUE(max(colMeans(abs(values) > 20, na.rm = TRUE), 0, na.rm = TRUE) > 0.001)
  # No transformation leaves whole numbers.
  if (is_small && !(are_intensities && all(values %% 1 == 0, na.rm = TRUE))) {
    return(list(cofactor = NULL, reason = "the values are already on a small scale"))
  }
  # The logicle rule: keep the scale linear out to the 5th percentile of the negative values.
  spread <- apply(values, 2, function(marker) {
    negative <- marker[which(marker < 0)]
    if (length(negative) < 10) 0 else -stats::quantile(negative, 0.05, names = FALSE)
  })
  # Mass cytometry counts ions: most values are near zero, and none is far below it.
  near_zero <- mean(abs(values) <= 1, na.rm = TRUE)
  is_mass <- if (is.null(instrument)) stats::median(spread) < 10 && near_zero > 0.05 else instrument == "mass"
  if (is_mass) {
    return(list(cofactor = rep(5, ncol(values)), reason = "the values look like mass cytometry"))
  }
  list(
    cofactor = unname(ifelse(spread >= 10, signif(spread, 2), 150)),
    reason = "the values look like fluorescence"
  )
}

# Stored values as cells × markers.
marker_values <- function(cells, kept, features) {
  private(cells)$columns <- private(cells)$columns[kept]
  private(cells)["cell_names"] <- list(NULL)
  t(form_matrix(cells, list(method = "none", features = features), threads = NULL))
}

describe_cofactor <- function(cofactor, reason) {
  how <- if (is.null(cofactor)) {
    "not transformed"
  } else {
    sprintf("asinh with cofactor %s", paste(unique(range(cofactor)), collapse = " to "))
  }
  sprintf("%s (%s)", how, reason)
}
