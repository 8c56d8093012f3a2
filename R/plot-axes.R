# Axes that are labelled in the instrument's units, whatever scale they are drawn on.

# A display has the functions `to` its scale and back `from` it.
asinh_display <- function(cofactor) {
  list(to = function(x) if (is.na(cofactor)) x else asinh(x / cofactor), from = function(y) as_intensities(y, cofactor))
}

# The `labels` of the ticks between two `limits` on a display's scale, and the places that they are `at`.
intensity_ticks <- function(display, limits) {
  ends <- display$from(limits)
  is_straight <- abs(display$from(mean(limits)) - mean(ends)) <= 0.15 * diff(ends)
  powers <- 10^(9:-2)
  thirds <- if (sum(powers > ends[1] & powers < ends[2]) < 3) 3 * powers
  candidates <- if (is_straight) pretty(ends, 4) else c(0, powers, -powers, thirds)
  values <- at <- numeric()
  # The first candidates have the right of way where labels would crowd.
  for (value in candidates[candidates >= ends[1] & candidates <= ends[2]]) {
    if (all(abs(display$to(value) - at) >= 0.12 * diff(limits))) {
      values <- c(values, value)
      at <- c(at, display$to(value))
    }
  }
  size <- findInterval(abs(values), c(1e3, 1e6))
  list(at = at, labels = paste0(signif(values / 1000^size, 4), c("", "K", "M")[size + 1]))
}

tick_axes <- function(x, y, expand = ggplot2::waiver()) {
  axis <- function(scale, ticks) scale(breaks = ticks$at, labels = ticks$labels, guide = spaced_axis(), expand = expand)
  list(axis(ggplot2::scale_x_continuous, x), axis(ggplot2::scale_y_continuous, y))
}

# Facets cannot have ticks of their own. So each panel's values are moved to a stretch of the axis that no other uses,
# and this joins the panels' `ticks` after moving them by the same `shifts`.
shifted_ticks <- function(ticks, shifts) {
  list(at = unlist(Map(`+`, lapply(ticks, `[[`, "at"), shifts)), labels = unlist(lapply(ticks, `[[`, "labels")))
}

# A few stray events would otherwise squeeze all the others into a corner.
bulk_limits <- function(values, share = 0.002, margin = 0.08) {
  values <- sort(values[is.finite(values)])
  strays <- if (length(values) >= 20) ceiling(share * length(values)) else 0
  ends <- if (length(values) > 0) values[c(1 + strays, length(values) - strays)] else 0:1
  ends + c(-margin, margin) * max(diff(ends), 1e-6)
}

# Events beyond the limits are piled on the edge, as cytometrists expect.
piled <- function(values, range) {
  pmin(pmax(values, range[1]), range[2])
}
