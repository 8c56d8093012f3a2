# Quantiles of markers in groups of cells.

# `panel` has the `markers` and `cofactor`, as in describe_panel(). `samples` and `populations` are factors with a
# value for each cell, and a cell that lacks either is left out. Returns `quantiles`, a list with an array for each
# probability, and `above`, an array of the share of cells above each marker's threshold. Every array is markers ×
# populations × samples. `thresholds` may be by marker, or markers × populations.
marker_quantiles <- function(cells, panel, samples, populations, probabilities, thresholds = NA, threads = NULL) {
  kept <- order(replace(as.integer(samples), is.na(populations), NA), na.last = NA)
  options <- list(
    sample_sizes = tabulate(unclass(samples)[kept], nlevels(samples)),
    populations = unclass(populations)[kept],
    population_count = nlevels(populations),
    probabilities = probabilities,
    thresholds = as.double(thresholds)
  )
  shape <- c(length(panel$markers), nlevels(populations), nlevels(samples))
  require_room(2, length(probabilities) + 1, shape)
  panel <- describe_panel(cells, kept, panel$markers, panel$cofactor)
  found <- call_on_cells(wrap__quantiles_of_markers, cells, panel, options, threads = threads, task = "Summing up")
  found <- matrix(nan_as_na(found), length(probabilities) + 1)
  figures <- lapply(seq_len(nrow(found)), function(figure) array(found[figure, ], shape))
  list(quantiles = figures[-length(figures)], above = figures[[length(figures)]])
}

# A factor that puts `count` cells in one group.
one_group <- function(count, name = "all") {
  coded_factor(rep(1L, count), name)
}
