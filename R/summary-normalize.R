# Gathers what Rust needs in order to normalise each cell by itself.

# Calls `work(reading, members)` with the groups of cells `members` ready to be read one by one, and without their cells
# that have no counts. With `across_types`, all groups are normalised alike, so that they can be compared. `design` may
# be NULL. A reading that is normalised already stays as it is.
with_normalized <- function(reading, design, members, threads, work, across_types = FALSE) {
  if (is.null(reading$cells)) {
    fail("This needs the cells themselves, and a {.fn pseudobulk} has only their sums.")
  }
  if (is_normalized(reading)) {
    return(work(reading, members))
  }
  with_regrouped(reading$cells, group_columns(reading, members), threads, function(cells) {
    reading$cells <- cells
    reading$recipe$is_ready <- TRUE
    if (reading$recipe$method %in% count_normalizations) {
      reading$recipe <- recipe_for_counts(reading, design, members, across_types, threads)
      members <- with_counts_only(reading, members)
    }
    work(reading, members)
  })
}

is_normalized <- function(reading) {
  isTRUE(reading$recipe$is_ready)
}

group_columns <- function(reading, members) {
  lapply(unname(members), stored_columns, reading = reading)
}

with_counts_only <- function(reading, members) {
  lapply(members, function(own) own[reading$recipe$depth[stored_columns(reading, own)] > 0])
}

recipe_for_counts <- function(reading, design, members, across_types, threads) {
  recipe <- reading$recipe
  groups <- group_columns(reading, members)
  found <- survey(reading$cells, if (across_types) list(unlist(groups)) else groups, threads)
  check_counts(found, recipe$method)
  depth <- if (recipe$method == "relative") found$ordinary_depth else found$depth
  recipe[c("depth", "empty")] <- list(by_column(depth, unlist(groups)), sum(depth == 0))
  if (recipe$empty > 0) {
    tell("Dropped {recipe$empty} cell{?s} with no counts, or with counts of dominant genes only.")
  }
  reading$recipe <- recipe
  members <- with_counts_only(reading, members)
  if (recipe$method != "relative" && !is.null(design)) {
    warn_of_unequal_depth(reading, design, members)
  }
  if (recipe$method == "pearson") {
    columns <- stored_columns(reading, sort(unlist(members, use.names = FALSE)))
    recipe$model <- fit_pearson(reading$cells, columns, recipe$depth, threads)
  }
  if (recipe$method == "relative" && across_types) {
    groups <- group_columns(reading, members)
    task <- "Reading counts"
    recipe$means <- call_on_cells(
      wrap__mean_counts,
      reading$cells,
      groups,
      recipe$depth,
      threads = threads,
      task = task
    )
  }
  recipe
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

# Each sample's code of the tested groups. A number has two, below and above its mean.
tested_arms <- function(design) {
  halves <- function(values) if (is.factor(values)) values else values > mean(values)
  combine_codes(lapply(design$tested, function(name) halves(plain_values(design, name))))
}

# Compares each condition's cells with the others of their type, since types differ in depth.
warn_of_unequal_depth <- function(reading, design, members) {
  arms <- tested_arms(design)
  totals <- counts <- numeric(max(arms))
  for (own in members) {
    logs <- log(reading$recipe$depth[stored_columns(reading, own)])
    arm <- arms[design$sample[own]]
    totals <- totals + vapply(seq_along(totals), function(at) sum(logs[arm == at] - mean(logs)), 0)
    counts <- counts + tabulate(arm, length(counts))
  }
  ratio <- exp(diff(range(totals / counts, na.rm = TRUE)))
  if (ratio > 1.2) {
    caution(
      "Sequencing depth differs {round(ratio, 1)}-fold between the conditions.",
      x = "The {.val {reading$recipe$method}} normalisation can mistake that for an effect.",
      i = "{.code normalize = \"relative\"} does not.",
      class = "cellshift_unequal_depth"
    )
  }
}
