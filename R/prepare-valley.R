# Finds a cut between dim and bright events.

# `values` are on the asinh scale. Returns the places of the `dim` peak, of a `bright` one that is at least seven times
# as bright, and of the `dip` between them, or NULL. The dip must be under `depth` times the lower peak, and by more
# than chance. Autofluorescence makes monocytes a few times as bright as lymphocytes, which must not pass for a stain.
find_valley <- function(values, depth) {
  bandwidth <- 0.2
  values <- values[is.finite(values)]
  if (length(values) < 50) {
    return(NULL)
  }
  curve <- stats::density(values, bw = bandwidth)
  # On this scale the variance of a height is its mean.
  count <- curve$y * length(values) * 2 * sqrt(pi) * bandwidth
  peaks <- which(diff(sign(diff(count))) < 0) + 1
  # Noise around zero can have a peak on each side, so the dim one is never taken to lie below zero.
  dim <- peaks[count[peaks] > 0.1 * max(count)][1]
  bright <- peaks[which(curve$x[peaks] > max(curve$x[dim], 0) + 2)]
  # An empty stretch is lowest all along, so its middle is taken.
  lowest <- function(own) round(stats::median(which(own <= min(own) + 1e-6)))
  dips <- vapply(bright, function(peak) dim - 1 + lowest(count[dim:peak]), 0)
  lower <- pmin(count[bright], count[dim])
  z <- (lower - count[dips]) / sqrt(lower + count[dips]) * (count[dips] < depth * lower)
  best <- which.max(z)
  if (isTRUE(z[best] > 3)) list(dim = curve$x[dim], dip = curve$x[dips[best]], bright = curve$x[bright[best]])
}
