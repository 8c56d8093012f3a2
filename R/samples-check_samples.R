#' Can these samples be trusted?
#'
#' Describes each sample, and flags what could mislead a comparison, so it is best run first. It removes nothing:
#' look at each flagged sample, and decide whether to keep it.
#'
#' @details
#' A sample is flagged if:
#' * **it is an outlier**: its mean expression, or its proportions of cell types, are over 1.75 times as far from its
#'   condition's as a typical sample's are, and clearly beyond the range of the other samples. This allows for its
#'   number of cells, and for a condition whose samples are more varied;
#' * **it looks like another condition**, where the conditions are clearly apart in the other samples;
#' * **its stated sex is contradicted** by XIST and the genes of the Y chromosome. The sex is read from a
#'   column called `sex` or `gender`. Genes may be named by symbol or by Ensembl ID, in humans and mice.
#'
#' The printout lists the checks that could not be made, with the reasons.
#'
#' Every column of the metadata that has one value in each sample is compared with the condition, as are the
#' depth, the mitochondrial share, the ambient RNA and cytometry's share of junk. A column that closely follows the
#' condition is flagged, because their effects cannot be separated.
#'
#' Each combination of the random effects is a sample. If a cell type has over 2,500 of them, as when many donors are
#' spread over many lanes, each replicate's samples are pooled within each condition.
#'
#' @inheritParams gene_effects
#' @inheritParams scDist
#' @return A `cellshift_sample_check`, which [plot()] draws as a map. Its `samples` has a row for each sample:
#'
#' | Column | Meaning |
#' |---|---|
#' | `sample`, `condition`, `n.cells` | The sample's name, its condition and its number of cells |
#' | `depth`, `mitochondrial` | The mean counts of a cell, and the mitochondrial share of them |
#' | `ambient` | The share of its counts that is ambient RNA, beyond the median sample's |
#' | `junk` | For cytometry, the share of events that [clean_cells()] found, or would find, to be junk |
#' | `distance`, `composition` | How far its expression and its proportions lie from its group's. 1 is typical |
#' | `flag` | What is wrong, or `""` |
#'
#' `covariates` has a row for each column of the samples: its `overlap` with the condition, from 0 to 1, and a
#' `flag` if that is large. `state` and `composition` are the shares of the variance in expression, and in
#' proportions, that the column explains beyond the condition. Each has a p-value, as in [check_batches()].
#' `map` has the samples' places and metadata. `unchecked` has the reason for each check that was not made.
#' @seealso [plot_samples()], [check_batches()]
#' @examples
#' set.seed(1)
#' sim <- simData(N1 = 6, N2 = 6, G = 100, nn = 20, D = c(8, 8), tau = 0.2)
#' cells <- sim$meta.data
#' cells$response[cells$patient == cells$patient[1]] <- 1 - cells$response[1]
#' checked <- check_samples(sim$Y, cells, "response", "patient", "clusters")
#' checked
#' plot(checked)
#' @export
check_samples <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  normalize = "auto",
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  slope = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- read_request(ambient = TRUE, mitochondrial = FALSE)
  with_notices({
    reading <- finest_only(new_reading(x, asked, threads))
    design <- design_of(reading, asked)
    summary <- summary_by_sample(reading, design, threads)
    checked_samples(summary, design, samples_to_check(summary, design), threads)
  })
}

# The summary for an analysis that compares whole samples.
summary_by_sample <- function(reading, design, threads) {
  hint <- "Leave that out here. {.fn scDist} and {.fn gene_effects} can take it."
  refuse_per_cell(design, "and this function compares whole samples", i = hint)
  new_summary(reading, design, threads, by_sample = TRUE)
}

# `found` is from samples_to_check(). `profiles` are those of a fit_summary() that was given its `groups`.
checked_samples <- function(summary, design, found, threads, profiles = NULL) {
  meta <- found$meta
  first <- found$first
  group <- found$group
  # Each type gets the `checked` sample of each of its own.
  types <- lapply(summary$types[summary$is_finest], function(type) c(type, list(checked = found$code[type$of_sample])))
  count <- length(first)
  if (count < 3) {
    fail("There {?is/are} {count} sample{?s}, and a check needs three.")
  }
  condition <- tested_values(design)[first]
  profiles <- sample_profiles(summary, found, design$asked, threads, profiles)
  counts <- vapply(
    types,
    function(type) sample_totals(list(type), count, function(type) type$all_cells),
    numeric(count)
  )
  composition <- composition_profiles(counts)
  quality <- sample_quality(summary$reading, types, count, profiles)
  quality$junk <- sample_junk(
    if (!holds_counts(summary$reading)) summary$reading$cells,
    found$code[design$sample],
    count
  )
  state <- judge_samples(profiles, group)
  shares <- judge_samples(composition, group, may_swap = FALSE)
  sex <- check_sex(summary$reading, types, meta)
  flags <- cbind(
    state$flag,
    sub("outlier", "unusual composition", shares$flag),
    sex$flag
  )
  samples <- data.frame(
    sample = found$names,
    condition,
    n.cells = as.integer(rowSums(counts)),
    quality,
    distance = state$distance,
    composition = shares$distance,
    flag = apply(flags, 1, function(own) paste(own[nzchar(own)], collapse = "; ")),
    row.names = NULL
  )
  places <- lapply(list(state = profiles, composition = composition), shrunken_places, count, threads)
  map <- sample_map(places)
  others <- meta[setdiff(names(meta), unlist(design$sources[design$tested]))]
  is_label <- names(others) %in% unlist(design$random_terms)
  others[is_label] <- lapply(others[is_label], as_labels)
  structure(
    class = "cellshift_sample_check",
    list(
      samples = samples,
      unchecked = checks_not_made(summary$reading, samples, state, sex),
      covariates = covariate_table(
        c(others, Filter(function(values) !anyNA(values), quality)),
        condition,
        design$replicate[first],
        places
      ),
      map = structure(
        list2DF(c(
          list(x = map$x, y = map$y, replicate = design$replicate[first]),
          samples,
          meta[setdiff(names(meta), c(names(samples), "x", "y", "replicate"))]
        )),
        shares = map$shares
      ),
      analysis = c(describe_analysis(design, summary$reading, summary$dropped), list(types = length(types)))
    )
  )
}

# Decides what the samples of a check are. Returns the `code` of one for each of the summary's samples. For each of
# them it returns the `first` sample of the design, its `names`, its `group` and its `meta` data. For each type it has
# the `observations` of those samples, and their `groups` if they are three or more.
samples_to_check <- function(summary, design) {
  stored <- summary$reading$sums
  to_design <- if (is.null(stored)) seq_along(design$unit) else design$sample
  keys <- if (is.null(stored)) c(design$random, list(design$unit)) else list(seq_along(to_design))
  is_used <- seq_along(to_design) %in% unlist(lapply(summary$types, `[[`, "of_sample"))
  code_of <- function(keys) {
    replace(rep(NA_integer_, length(is_used)), is_used, combine_codes(lapply(keys, `[`, is_used)))
  }
  code <- code_of(keys)
  # Donors that are crossed with lanes can make thousands of combinations, each with a few cells.
  is_pooled <- max(vapply(summary$types, function(type) length(unique(code[type$of_sample])), 0L)) > most_crossed &&
    max(code, na.rm = TRUE) > max(design$unit)
  if (is_pooled) {
    tell("There are too many samples to check one by one, so each replicate's were pooled within each condition.")
    code <- code_of(list(design$unit[to_design]))
  }
  first <- to_design[first_of_each(code)]
  names <- list(
    if (!is_pooled) design$sample_names[design$finest[first]],
    design$unit_names[design$unit[first]],
    stored$sample_names[first_of_each(code)],
    make.unique(do.call(paste, c(unname(design$table[first, , drop = FALSE]), sep = ":")))
  )
  of_row <- if (is.null(stored)) code[design$sample] else code
  meta <- constant_columns(as.list(summary$reading$meta), which(!is.na(of_row)), of_row[!is.na(of_row)])
  condition <- tested_values(design)[first]
  # Labels make groups if they have two samples each on average. Numbers need three, so that ages make no groups.
  makes_groups <- length(unique(condition)) <= max(2, length(first) / if (is.factor(condition)) 2 else 3)
  group <- as_labels(if (makes_groups) condition else rep("all", length(first)))
  by_sample <- function(type, is_finest) {
    if (is_finest && length(type$of_sample) > 0) repooled(type, seq_along(first), code[type$of_sample])
  }
  observations <- Map(by_sample, summary$types, summary$is_finest)
  list(
    code = code,
    first = first,
    names = Find(Negate(anyDuplicated), Filter(length, names)),
    group = group,
    meta = meta,
    observations = observations,
    groups = lapply(observations, function(own) if (length(own$first) >= 3) as.integer(group)[own$first])
  )
}

# Whether the samples to check are the design's units, so that one fit can serve both.
are_units <- function(summary, design, found) {
  length(design$varying) == 0 && all(summary$is_finest) && !anyDuplicated(design$unit[found$first])
}

# For each type with three samples or more: its `samples`, their `profiles` and `noise`, and any extra `ambient` RNA.
sample_profiles <- function(summary, found, asked, threads, fitted = NULL) {
  request <- comparison_request(summary, asked)
  fitted <- fitted %||%
    run_on_types(wrap__compare_types, summary, request, threads, found$observations, groups = found$groups)
  named <- function(own, pooled) {
    if (!is.null(own$units)) c(own$units, list(ambient = own$ambient, samples = pooled$first, cells = pooled$cells))
  }
  Filter(length, Map(named, fitted, found$observations))
}

# The logarithms of the samples' shares, each type in units of its own spread, in the form of sample_profiles(). They
# are not centred within a sample, since that would halve the distance of one that has lost half of its types.
composition_profiles <- function(counts) {
  counts <- counts[, colSums(counts) >= fewest_cells, drop = FALSE]
  if (ncol(counts) < 2) {
    return(list())
  }
  shares <- counts / pmax(rowSums(counts), 1)
  # A large sample is scaled down, or it would stand out by the rare types that the others have too few cells to show.
  sizes <- pmin(rowSums(counts), stats::median(rowSums(counts)))
  expected <- outer(sizes, apply(shares, 2, stats::median))
  # One cell is added, so that a count says little where few cells are expected.
  values <- log((shares * sizes + 1) / (expected + 1))
  counting <- expected / (expected + 1)^2
  spreads <- sqrt(apply(values, 2, stats::mad)^2 + apply(1 / (expected + 1), 2, stats::median) + 0.05)
  list(list(
    profiles = sweep(values, 2, spreads, "/"),
    noise = drop(counting %*% spreads^-2),
    samples = seq_len(nrow(counts)),
    cells = rowSums(counts)
  ))
}

#' @export
as.data.frame.cellshift_sample_check <- function(x, row.names = NULL, optional = FALSE, ...) {
  x$samples
}

# What was flagged, as a line for each sample or column.
sample_findings <- function(x) {
  samples <- x$samples[nzchar(x$samples$flag), ]
  columns <- x$covariates[nzchar(x$covariates$flag), ]
  c(
    sprintf("%s: %s", samples$sample, samples$flag),
    sprintf("`%s` %s (overlap %s)", columns$column, columns$flag, percent(columns$overlap))
  )
}

#' @export
print.cellshift_sample_check <- function(x, ...) {
  samples <- x$samples
  cat(sprintf("A check of %s, over %s\n", count_of(nrow(samples), "sample"), count_of(x$analysis$types, "cell type")))
  ranged <- function(values, format) {
    if (!all(is.na(values))) paste(format(range(values, na.rm = TRUE)), collapse = " to ")
  }
  print_fields(c(
    analysis_fields(upgraded(x)$analysis, list(contrast = x$analysis$directions$label)),
    Cells = span(samples$n.cells),
    "Counts a cell" = ranged(samples$depth, function(ends) with_commas(round(ends))),
    Mitochondrial = ranged(samples$mitochondrial, percent),
    "Extra ambient RNA" = ranged(samples$ambient, percent),
    Junk = ranged(samples[["junk"]], percent)
  ))
  findings <- sample_findings(x)
  cat(
    "\n",
    if (length(findings) == 0) "Nothing is flagged.\n" else c("Flagged:\n", sprintf("  %s\n", findings)),
    if (length(x$unchecked) > 0) c("\nNot checked:\n", sprintf("  %s\n", unchecked_lines(x))),
    sep = ""
  )
  invisible(x)
}
