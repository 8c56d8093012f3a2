# Decides what kind of values a cell_set holds. This is done when the cell_set is made, and the answer is kept in
# its field `values`. That is a list whose `kind` is one of these:
#   "counts"       `are_whole` says whether they are whole numbers.
#   "normalised"   Counts can be recovered from them. `form` says how, and `are_whole` is as for counts.
#   "intensities"  They are from cytometry. `cofactor` has a value for each channel, and `reason` explains them.
#   "given"        They are none of the above, such as residuals, and are used as they are.
#   "unclear"      `doubt` says why. An analysis stops unless the user says what they are.

# Records what the values are. Every reader and adapter calls this last, once the table of features is in place.
with_values <- function(cells) {
  if (inherits(private(cells)$parts[[1]], "absent_part")) {
    return(cells)
  }
  values <- judge_values(cells)
  if (values$kind == "intensities" && !holds_intensities(cells)) {
    others <- private(cells)$feature_data
    channels <- channel_table(marker_names(cells))
    channels[setdiff(names(others), names(channels))] <- others[setdiff(names(others), names(channels))]
    private(cells)$feature_data <- `rownames<-`(channels, make.unique(marker_names(cells)))
  }
  private(cells)$values <- values
  cells
}

# A plain table of markers, or a cell_set saved by release 0.2.0, has no recorded answer, so it is judged now.
values_of <- function(cells) {
  private(cells)$values %||% judge_values(cells)
}

judge_values <- function(cells) {
  intensities <- function() c(list(kind = "intensities"), judge_scales(cells))
  if (holds_intensities(cells)) {
    return(intensities())
  }
  traits <- sampled_traits(cells)
  values <- judge_expression(traits, nrow(cells))
  has_types <- !is.null(stated_feature_types(cells))
  if (values$kind == "normalised" || has_types || !are_marker_names(rownames(cells))) {
    values
  } else if (all(traits$whole == traits$detected)) {
    unclear("The features are named like antibodies, and their values may be counts of reads or of ions.")
  } else {
    intensities()
  }
}

unclear <- function(doubt) {
  list(kind = "unclear", doubt = doubt)
}

# Summarises the values of some cells from all over the matrix. Every part gives at least one cell, because the
# parts may have been processed differently.
sampled_traits <- function(cells) {
  parts <- private(cells)$parts
  # Reading some files by cell needs a temporary copy. That is skipped if their values are known to be whole numbers.
  if (all(vapply(parts, function(part) isTRUE(part$are_whole), TRUE))) {
    return(list(detected = 1, distinct = 1, whole = 1, smallest = 0, largest = 1))
  }
  sizes <- part_sizes(cells)
  middles <- (cumsum(sizes) - sizes %/% 2L)[sizes > 0]
  spread <- evenly_spaced(seq_len(sum(sizes)), if (is_in_memory(parts[[1]])) 256 else 64)
  private(cells)$columns <- sort(union(spread, middles))
  call_on_cells(wrap__describe_values, cells, private(cells)$columns, threads = NULL, task = "Reading")
}

judge_expression <- function(traits, features) {
  is_whole <- traits$whole == traits$detected
  is_negative <- traits$smallest < 0
  if (all(is_whole & !is_negative)) {
    return(list(kind = "counts", are_whole = TRUE))
  }
  form <- normalised_form(traits, !is_whole & traits$distinct > 1)
  if (!is.null(form)) {
    return(c(list(kind = "normalised"), form))
  }
  is_counted <- is_whole & !is_negative & traits$detected >= 5
  is_near <- traits$nearly_whole >= 0.6 * traits$detected
  largest <- max(traits$largest)
  if (any(is_negative)) {
    if (any(is_counted)) {
      unclear("Some cells hold counts, and others have values below zero.")
    } else if (largest > 500) {
      # Scaled values and residuals can be large too, but not this large.
      unclear(sprintf("The values go below zero and reach %.0f, which fits neither counts nor residuals.", largest))
    } else {
      list(kind = "given")
    }
  } else if (mean(is_near) >= 0.9) {
    list(kind = "counts", are_whole = FALSE)
  } else if (largest <= 25) {
    list(kind = "given")
  } else if (any(is_counted) && mean(!is_near & traits$largest <= 25) > 0.1) {
    unclear("Some cells hold counts, and others seem to hold logarithms.")
  } else if (features > 100 || mean(traits$detected) < 0.9 * features) {
    list(kind = "counts", are_whole = FALSE)
  } else {
    unclear(sprintf("The values are not whole numbers, are seldom zero, and reach %.0f.", largest))
  }
}

# Works out how the values were normalised, from the cells that `is_telling` marks. Returns their `form` and
# `are_whole`, or NULL if the normalisation cannot be undone.
normalised_form <- function(traits, is_telling) {
  rates <- traits$rate[is_telling]
  if (length(rates) > 0 && mean(!is.na(rates)) >= 0.8) {
    found <- unique(rates[!is.na(rates)])
    rate <- found[which.max(tabulate(match(rates, found)))]
    tolerance <- max(traits$tolerance[is_telling & traits$rate %in% rate])
    return(list(form = list(rate = rate, tolerance = tolerance), are_whole = !anyNA(rates)))
  }
  # Fractional counts are not multiples of anything. But the base of their logarithm can still be found, because
  # undoing the right one gives every cell the same total.
  is_constant <- function(totals) isTRUE(stats::sd(totals[is_telling]) < 0.01 * mean(totals[is_telling]))
  base <- Position(is_constant, traits$unlogged_totals)
  if (!is.na(base) && sum(is_telling) >= 10 && all(traits$smallest == 0) && max(traits$largest) <= 25) {
    list(form = list(rate = c(1, log(2), log(10))[base], tolerance = 0), are_whole = FALSE)
  }
}

describe_kind <- function(values) {
  switch(
    values$kind,
    counts = if (values$are_whole) "raw counts" else "fractional counts",
    normalised = paste(
      if (values$are_whole) "counts recovered from" else "counts estimated from",
      if (values$form$rate > 0) "logged values" else "values scaled by cell"
    ),
    intensities = "intensities",
    given = "taken as given, so sequencing depth was not allowed for",
    unclear = paste("unclear.", values$doubt)
  )
}

# Chooses the best of a container's matrices, and returns it as a cell_set. `open(name)` must give a matrix as a
# cell_set. `default` is the name of the container's own default.
choose_matrix <- function(names, default, open) {
  is_usual <- names == default | grepl("count|raw|umi", names, ignore.case = TRUE)
  # These are counts, but only of some of a cell's RNA.
  is_partial <- grepl("splic|ambig|nascent|mature|intron|exon|ambient|soup_|mask|binar", names, ignore.case = TRUE)
  order <- order(tolower(names) != "counts", names != default, !is_usual)
  found <- list()
  for (at in order[!is_partial[order] | names[order] == default]) {
    cells <- open(names[at])
    if (is_usual[at] && matrix_rank(cells) == 1) {
      return(cells)
    }
    found[[names[at]]] <- cells
  }
  ranks <- vapply(found, matrix_rank, 0)
  if (sum(ranks == 1) > 1) {
    fail(c("Each of {.val {names(found)[ranks == 1]}} could hold the counts.", i = "Choose one with {.arg layer}."))
  }
  found[[which.min(ranks)]]
}

# Ranks a matrix for choose_matrix(). Values that are closer to what was measured get a lower, better rank.
matrix_rank <- function(cells) {
  values <- private(cells)$values
  switch(
    values$kind %||% "absent",
    counts = 1,
    intensities = if (all(is.na(values$cofactor[is_default_marker(cells)]))) 4 else 1,
    normalised = 2,
    unclear = 3,
    given = 4,
    absent = 5
  )
}
