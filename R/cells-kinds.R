# Decides what kind of values a cell_set holds. This is done when the cell_set is made, and the answer is kept in
# its field `values`. That is a list whose `kind` is one of these:
#   "counts"       `are_whole` says whether they are whole numbers.
#   "normalised"   Counts can be recovered from them, and `form` says how.
#   "intensities"  They are from cytometry. `cofactor` has a value for each channel, and `reason` explains them.
#   "given"        They show no trace of counts, as residuals do not, and are used as they are.
#   "processed"    They were made from something that cannot be recovered, and `doubt` says why that matters. Only
#                  the published method uses them unasked.
#   "unclear"      `doubt` says why. An analysis stops unless the user says what they are.

# Records what the values are. Every reader and adapter calls this last, once the table of features is in place.
with_values <- function(cells) {
  if ("absent" %in% part_kinds(cells)) {
    return(cells)
  }
  private(cells)["feature_names"] <- list(usable_names(rownames(cells)))
  values <- judge_values(cells)
  if (values$kind == "intensities" && !holds_intensities(cells)) {
    cells <- with_channels(cells)
  }
  classes <- private(cells)$feature_data$marker_class
  is_added <- values$is_added & is.na(classes)
  if (any(is_added)) {
    private(cells)$feature_data$marker_class <- replace(as.character(classes), is_added, "none")
  }
  private(cells)$values <- values[names(values) != "is_added"]
  cells
}

# Records the cofactors that a panel or a container states. `stated` is NA for the channels that it does not cover.
with_stated_cofactors <- function(cells, stated, source) {
  if (!all(is.na(stated))) {
    private(cells)$values$cofactor <- ifelse(is.na(stated), private(cells)$values$cofactor, stated)
    private(cells)$values$reason <- paste("from", source)
  }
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
  values <- judge_expression(traits, cells)
  has_types <- !is.null(stated_feature_types(cells))
  if (values$kind == "normalised" || has_types || !are_marker_names(rownames(cells))) {
    values
  } else if (all(traits$whole == traits$detected)) {
    unclear("The features are named like antibodies, and their values may be counts of reads or of ions.")
  } else {
    intensities()
  }
}

unclear <- function(doubt, kind = "unclear") {
  list(kind = kind, doubt = doubt)
}

# Summarises the values of some cells from all over the matrix. Every part gives at least one cell, because the
# parts may have been processed differently.
sampled_traits <- function(cells) {
  # Reading some files by cell needs a temporary copy. That is skipped if their values are known to be whole numbers.
  if (all(vapply(private(cells)$parts, function(part) isTRUE(part$are_whole), TRUE))) {
    return(list(detected = 1, distinct = 1, whole = 1, smallest = 0, largest = 1, has_one = TRUE))
  }
  sizes <- part_sizes(cells)
  middles <- (cumsum(sizes) - sizes %/% 2L)[sizes > 0]
  spread <- evenly_spaced(seq_len(sum(sizes)), if (is_in_memory(cells)) 256 else 64)
  private(cells)$columns <- sort(union(spread, middles))
  call_on_cells(wrap__describe_values, cells, private(cells)$columns, threads = NULL, task = "Reading")
}

judge_expression <- function(traits, cells) {
  is_whole <- traits$whole == traits$detected
  is_negative <- traits$smallest < 0
  is_counted <- is_whole & !is_negative
  # Where most genes have no count, some have just one. Whole numbers without ones were scaled and then rounded.
  is_rounded <- is_counted & !traits$has_one & traits$distinct > 2 & traits$detected < nrow(cells) / 2
  if (all(is_counted) && mean(is_rounded) <= 0.5) {
    return(list(kind = "counts", are_whole = TRUE))
  }
  form <- normalised_form(traits, (!is_whole | is_rounded) & traits$distinct > 1)
  if (!is.null(form)) {
    return(list(kind = "normalised", form = form))
  }
  largest <- max(traits$largest)
  is_near <- traits$nearly_whole >= 0.6 * traits$detected
  has_counts <- any(is_counted & traits$detected >= 5)
  if (all(is_counted)) {
    unclear("The values are whole numbers, but they seem to be rounded, since most cells have no 1.", "processed")
  } else if (has_counts && (any(is_negative) || mean(!is_near & traits$largest <= 25) > 0.1)) {
    unclear("Some cells hold counts, and others do not.")
  } else if (nrow(cells) <= 100 && largest > max(largest_transformed, -5 * traits$smallest)) {
    # Intensities reach much further above zero than below it.
    unclear(sprintf("The values are not whole numbers, and reach %.0f, as intensities do.", largest), "processed")
  } else if (!any(is_negative) && (mean(is_near) >= 0.9 && largest >= 1 || largest > 25)) {
    list(kind = "counts", are_whole = FALSE)
  } else if (largest > 500) {
    # Scaled values and residuals can be large too, but not this large.
    unclear(sprintf("The values go below zero and reach %.0f, which fits neither counts nor residuals.", largest))
  } else if (keeps_zeros(cells)) {
    unclear("No counts can be recovered from the values, and their zeros still follow sequencing depth.", "processed")
  } else {
    list(kind = "given")
  }
}

# Whether many cells share a gene's lowest value. A count of zero leaves that trace through any logarithm or scaling.
keeps_zeros <- function(cells) {
  values <- marker_values(cells, evenly_spaced(seq_len(ncol(cells)), 64), evenly_spaced(seq_len(nrow(cells)), 200))
  ties <- apply(values, 2, function(own) sum(own == min(own)))
  isTRUE(mean(ties[which(ties < nrow(values))] - 1) > 0.1 * nrow(values))
}

# How most of the cells that `is_telling` marks were normalised, or NULL if that cannot be undone. Each cell's counts
# are verified when they are read.
normalised_form <- function(traits, is_telling) {
  rates <- traits$rate[is_telling]
  if (length(rates) > 0 && mean(!is.na(rates)) > 0.5) {
    found <- unique(rates[!is.na(rates)])
    rate <- found[which.max(tabulate(match(rates, found)))]
    list(rate = rate, tolerance = max(traits$tolerance[is_telling & traits$rate %in% rate]))
  }
}

describe_kind <- function(values) {
  switch(
    values$kind,
    counts = if (values$are_whole) "raw counts" else "fractional counts",
    normalised = paste("counts recovered from", if (values$form$rate > 0) "logged values" else "values scaled by cell"),
    intensities = "intensities",
    given = "taken as given, so sequencing depth was not allowed for",
    paste("unclear.", values$doubt)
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
    fail("Each of {.val {names(found)[ranks == 1]}} could hold the counts.", i = "Choose one with {.arg layer}.")
  }
  found[[which.min(ranks)]]
}

# Ranks a matrix for choose_matrix(). Values that are closer to what was measured get a lower, better rank.
matrix_rank <- function(cells) {
  values <- private(cells)$values
  is_transformed <- identical(values$kind, "intensities") && all(is.na(values$cofactor[is_default_marker(cells)]))
  ranks <- c(counts = 1, intensities = 1, normalised = 2, unclear = 3, given = 4, processed = 4, absent = 5)
  ranks[[if (is_transformed) "given" else values$kind %||% "absent"]]
}
