#' Can these samples be trusted?
#'
#' The first call of an analysis. It describes each sample, and flags what could mislead a comparison. It
#' removes nothing: look at a flagged sample, and decide.
#'
#' @details
#' A sample is flagged if:
#' * **it is an outlier**: its mean expression is over 1.75 times as far from its condition's as a typical
#'   sample's is, allowing for its number of cells. For its proportions of cell types, the limit is four times;
#' * **it looks like another condition**, where the conditions are clearly apart in the other samples;
#' * **its stated sex is contradicted** by XIST and the genes of the Y chromosome. The sex is read from a
#'   column called `sex` or `gender`.
#'
#' Every column of the metadata that has one value in each sample is compared with the condition, as are the
#' depth, the mitochondrial share and the ambient RNA. A column that closely follows the condition is flagged,
#' because their effects cannot be separated.
#'
#' @inheritParams gene_effects
#' @inheritParams scDist
#' @return A `cellshift_sample_check`, which [plot()] draws as a map. Its `samples` has a row for each sample:
#'
#' | Column | Meaning |
#' |---|---|
#' | `sample`, `condition`, `n.cells` | |
#' | `depth`, `mitochondrial` | The mean counts of a cell, and the mitochondrial share of them |
#' | `ambient` | The share of its counts that is ambient RNA, beyond the median sample's |
#' | `distance`, `composition` | How far its expression and its proportions lie from its group's. 1 is typical |
#' | `flag` | What is wrong, or `""` |
#'
#' `covariates` has a row for each column of the samples: its `overlap` with the condition, from 0 to 1, and a
#' `flag` if that is large. `state` and `composition` are the shares of the variance in expression, and in
#' proportions, that the column explains beyond the condition. Each has a p-value, as in [check_batches()].
#' `map` has the samples' places and
#' metadata.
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
  slope = FALSE
) {
  asked <- c(
    design_request(meta.data, fixed.effects, random.effects, missing(random.effects), clusters, ref_level, slope),
    values_request(normalize, cofactor, NULL, assay, layer, ambient = TRUE, mitochondrial = FALSE)
  )
  meta.data <- given_table(meta.data)
  with_notices({
    summed <- design_pseudobulk(x, meta.data, asked, threads)
    checked_samples(summed$sums, pseudobulk_study(summed$sums, NULL, summed$asked, "calibrated"), threads)
  })
}

checked_samples <- function(sums, study, threads) {
  design <- study$design
  of_row <- unlist(lapply(sums$types, `[[`, "of_sample"), use.names = FALSE)[design$kept]
  used <- sort(unique(of_row))
  if (length(used) < 3) {
    fail("There {?is/are} {length(used)} sample{?s}, and a check needs three.")
  }
  sample <- match(of_row, used)
  first <- first_of_each(sample)
  condition <- tested_values(design)[first]
  # A number with many values, such as age, makes no groups.
  group <- if (length(unique(condition)) <= max(2, length(used) / 3)) {
    as_labels(condition)
  } else {
    factor(rep("all", length(used)))
  }
  names <- names_of_samples(sums, design, first, used)

  profiles <- sample_profiles(study, sample, threads)
  counts <- matrix(0, length(used), length(sums$types))
  counts[cbind(sample, as.integer(design$types))] <- unlist(lapply(sums$types, `[[`, "all_cells"), use.names = FALSE)[
    design$kept
  ]
  composition <- composition_profiles(counts)
  quality <- sample_quality(study, sample, profiles)
  state <- judge_samples(profiles, group, limit = 1.75)
  shares <- judge_samples(composition, group, limit = 4, may_swap = FALSE)
  meta <- sums$samples[used, , drop = FALSE]
  flags <- cbind(state$flag, sub("outlier", "unusual composition", shares$flag), sex_flags(study, sample, meta))
  samples <- data.frame(
    sample = names,
    condition,
    n.cells = as.integer(rowSums(counts)),
    quality,
    distance = state$distance,
    composition = shares$distance,
    flag = apply(flags, 1, function(own) paste(own[nzchar(own)], collapse = "; ")),
    row.names = NULL
  )
  places <- list(
    state = shrunken_places(profiles, length(used)),
    composition = shrunken_places(composition, length(used))
  )
  map <- sample_map(places)
  others <- meta[setdiff(names(meta), design$tested)]
  structure(
    class = "cellshift_sample_check",
    list(
      samples = samples,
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
      analysis = c(describe_study(study), list(types = length(sums$types)))
    )
  )
}

# The names that the design has for its samples, where those are the pseudobulk's.
names_of_samples <- function(sums, design, first, used) {
  candidates <- list(
    design$sample_names[design$samples[first]],
    design$unit_names[design$unit[first]],
    sums$sample_names[used]
  )
  Find(Negate(anyDuplicated), candidates)
}

# For each type with three samples or more: its `samples`, their `profiles` and `noise`, and any extra `ambient` RNA.
sample_profiles <- function(study, sample, threads) {
  by_sample <- replace(study$design, c("unit", "varying"), list(sample, NULL))
  study$types <- lapply(study$pseudobulk, function(type) {
    type <- with_cells_only(type)
    c(
      type,
      list(
        observations = if (length(type$members) >= 3) {
          type_observations(by_sample, type$members, type$weight, type$cells, type$sampling)
        }
      )
    )
  })
  types <- Filter(function(type) !is.null(type$observations), unname(study$types))
  check_unit_count(max(0, lengths(lapply(types, `[[`, "members"))))
  found <- run_rust(
    wrap__profile_samples,
    lapply(types, describe_summary, holds_counts(study)),
    comparison_request(study),
    threads = threads,
    task = "Comparing samples"
  )
  found <- Map(
    function(own, type) {
      if (!is_failure(own)) c(own, list(samples = sample[type$observations$first], cells = type$observations$cells))
    },
    found,
    types
  )
  Filter(length, found)
}

# The samples' centred logarithms of abundance, each type in units of its own spread, in the form of sample_profiles().
composition_profiles <- function(counts) {
  counts <- counts[, colSums(counts) >= fewest_cells, drop = FALSE]
  if (ncol(counts) < 2) {
    return(list())
  }
  logs <- log_abundance(counts, pmax(rowSums(counts), 1))
  values <- sweep(logs$values, 2, apply(logs$values, 2, stats::median))
  values <- values - apply(values, 1, stats::median)
  spreads <- sqrt(apply(values, 2, stats::mad)^2 + stats::median(logs$by_unit) * logs$by_type + 0.05)
  list(list(
    profiles = sweep(values, 2, spreads, "/"),
    noise = logs$by_unit * sum(logs$by_type / spreads^2),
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
    analysis_fields(x$analysis, list(contrast = x$analysis$directions$label)),
    Cells = span(samples$n.cells),
    "Counts a cell" = ranged(samples$depth, function(ends) with_commas(round(ends))),
    Mitochondrial = ranged(samples$mitochondrial, percent),
    "Extra ambient RNA" = ranged(samples$ambient, percent)
  ))
  findings <- sample_findings(x)
  cat(
    "\n",
    if (length(findings) == 0) "Nothing is flagged.\n" else c("Flagged:\n", sprintf("  %s\n", findings)),
    sep = ""
  )
  invisible(x)
}
