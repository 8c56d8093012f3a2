# Gathers what Rust needs in order to normalise each cell by itself.

# Completes the study's `recipe`, and takes cells with no counts out of its types.
with_normalization <- function(study, across_types, threads) {
  normalize <- study$recipe$method
  study$recipe$is_ready <- TRUE
  if (!normalize %in% count_normalizations) {
    return(study)
  }

  groups <- type_columns(study)
  found <- survey(study$cells, if (across_types) list(unlist(groups)) else groups, threads)
  check_counts(found, normalize)
  depth <- numeric(length(study$columns))
  depth[unlist(study$members, use.names = FALSE)] <-
    if (normalize == "relative") found$ordinary_depth else found$depth
  study <- without_empty_cells(study, depth)
  if (normalize != "relative") {
    warn_of_unequal_depth(study, depth, normalize)
  }
  study$recipe$depth <- by_column(depth, study$columns)
  if (normalize == "pearson") {
    study$recipe$model <- fit_pearson(study$cells, study$columns[depth > 0], study$recipe$depth, threads)
  }
  if (normalize == "relative" && across_types) {
    study$recipe$means <- call_on_cells(
      wrap__mean_counts,
      study$cells,
      type_columns(study),
      study$recipe$depth,
      threads = threads,
      task = "Reading counts"
    )
  }
  study
}

type_columns <- function(study) {
  lapply(unname(study$members), function(members) study$columns[members])
}

by_column <- function(values, columns) {
  replace(numeric(max(columns)), columns, values)
}

check_counts <- function(found, normalize) {
  if (found$smallest < 0) {
    fail("The {.val {normalize}} normalisation needs counts, but the values go down to {signif(found$smallest, 3)}.")
  }
  if (normalize == "pearson" && !found$whole_numbers) {
    fail("Pearson residuals need raw counts, but some values are not whole numbers.")
  }
  if (found$largest == 0) {
    fail("Every value is zero.")
  }
}

without_empty_cells <- function(study, depth) {
  empty <- sum(depth[unlist(study$members, use.names = FALSE)] == 0)
  if (empty > 0) {
    tell("Dropped {empty} cell{?s} with no counts, or with counts of dominant genes only.")
    study$members <- lapply(study$members, function(members) members[depth[members] > 0])
    study$dropped[["empty"]] <- empty
  }
  study
}

# Compares each condition's cells with the others of their type, since types differ in depth.
warn_of_unequal_depth <- function(study, depth, normalize) {
  arms <- combine_codes(lapply(study$design$variables[study$design$tested], function(values) {
    if (is.factor(values)) values else values > mean(values)
  }))
  totals <- counts <- numeric(max(arms))
  for (members in study$members) {
    excess <- log(depth[members]) - mean(log(depth[members]))
    totals <- totals + vapply(seq_along(totals), function(arm) sum(excess[arms[members] == arm]), 0)
    counts <- counts + tabulate(arms[members], length(counts))
  }
  ratio <- exp(diff(range(totals / counts, na.rm = TRUE)))
  if (ratio > 1.2) {
    caution(
      c(
        "Sequencing depth differs {round(ratio, 1)}-fold between the conditions.",
        x = "The {.val {normalize}} normalisation can mistake that for an effect.",
        i = "{.code normalize = \"relative\"} does not."
      ),
      "cellshift_unequal_depth"
    )
  }
}
