#' Check a result on its own data
#'
#' Answers a doubting colleague in two ways. It deals the replicates to false arms, reruns the analysis, and counts
#' the false positives. And if edgeR is installed, it fits the same sums of counts there, and explains where the two
#' disagree.
#'
#' @section False arms:
#' Replicates are dealt within their blocks, and a paired donor's samples swap labels. Only the splits that are least
#' related to the real condition are used, each once, and the real condition stays in the model as a covariate. So a
#' real effect does not make a sound study look unsound. A study of 4 + 4 donors has 18 such splits, and with fewer
#' than 20 the rate cannot be judged. If there are more than `shuffles`, the choice follows [set.seed()].
#'
#' @section Reasons for a disagreement with edgeR:
#' | `reason` | Meaning |
#' |---|---|
#' | `"filter"` | Only one of the two tested the gene |
#' | `"size factors"` | edgeR agrees once its size factors are moved to match ours |
#' | `"ambient RNA"` | We agree with `ambient = FALSE` |
#' | `"one donor"` | One replicate has more of the gene's misfit in edgeR than chance allows |
#' | `"threshold"` | Both have p < 0.05 in the same direction, and only one passes the adjustment |
#' | `"unexplained"` | None of these |
#'
#' @param result A result of [compare_conditions()], [gene_effects()], [abundance_effects()], [score_effects()] or
#'   [scDist()].
#' @param shuffles The most splits to try.
#' @param replicates The column of the donors, if the analysis did not have them as its replicates.
#' @param x,meta.data The data that `result` was made from. They are needed for a result of [scDist()], and with
#'   `replicates`. Other results keep their samples' sums.
#' @param edger Whether to compare with edgeR.
#' @inheritParams scDist
#' @return A `cellshift_cross_check`, which has `print()` and `plot()`. It is a list of:
#' * `shuffles`, with a row for each `outcome`. `false.positives` is the share of its tests with p < 0.05, which should
#'   be at most 0.05. `low` and `high` are the 95% interval that `n.splits` independent tests would give.
#'   `any.finding` is the share of splits with any adjusted finding.
#' * `edgeR`, with a row for each gene that either tool tested in a type: both results, and the `reason` if only one
#'   has `p.adj` below 0.05.
#' * `agreement`, with a row for each type and contrast. `shift` is how far our estimates typically lie above edgeR's,
#'   because the size factors differ.
#'
#' The last two are `NULL` without edgeR, and for anything but a contrast in genes' counts.
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 6, N2 = 6, G = 200, nn = 20, tau = 0.1, counts = TRUE)
#' study <- compare_conditions(sim$Y, sim$meta.data, ~ response + (1 | patient), clusters = "clusters")
#' cross_check(study, shuffles = 20, edger = FALSE)
#' @export
cross_check <- function(
  result,
  shuffles = 100,
  replicates = NULL,
  x = NULL,
  meta.data = NULL,
  edger = rlang::is_installed("edgeR"),
  threads = NULL
) {
  check_count(shuffles)
  check_flag(edger)
  redo <- repeatable(result, x, meta.data, replicates, threads)
  asked <- checked_request(new_request(redo$asked, replicates = replicates %||% redo$asked$replicates))
  if (!names_samples(asked)) {
    fail("This analysis took cells for replicates. Name the donors' column in {.arg replicates}, and give {.arg x}.")
  }
  reading <- redo$reading
  design <- quietly(design_after_alignment(reading$meta, asked, reading$types, "cell", reading$values$aligned))
  dealt <- false_splits(design, shuffles)
  of_split <- function(at) {
    false <- falsified(reading$meta, redo$asked, design, dealt, dealt$splits[[at]])
    tables <- quietly(redo$run(replace(reading, "meta", list(false$meta)), false$asked))
    stack_columns(Map(count_false, tables, names(tables)))
  }
  counts <- lapply(cli::cli_progress_along(dealt$splits, "Dealing false arms"), of_split)
  compared <- if (edger && "genes" %in% redo$outcomes) quietly(beside_edger(study_part(result, "genes"), redo, threads))
  analysis <- list(splits = length(counts), replicates = design$replicate_term, version = own_version())
  found <- c(list(shuffles = false_rates(counts, redo$outcomes)), compared, list(analysis = analysis))
  structure(found, class = "cellshift_cross_check")
}

# The user has seen the analysis's own messages and warnings already.
quietly <- function(code) {
  suppressWarnings(suppressMessages(code, "cellshift_message"), "cellshift_warning")
}

# Returns what is needed to repeat a result's analysis: the `reading` and what was `asked`, and a function to `run` on
# those. It gives a table of tests for each of the `outcomes`.
repeatable <- function(result, x, meta.data, replicates, threads) {
  is_study <- inherits(result, "cellshift_comparison")
  main <- if (is_study) result$genes %||% result$distances else result
  classes <- c(distances = "scDist", genes = "cellshift_genes", abundance = "cellshift_abundance")
  if (!inherits(main, c(classes, "cellshift_score_effects"))) {
    fail("{.arg result} must be a result of {.fn compare_conditions} or of one of its parts, not {describe(result)}.")
  }
  analysis <- if (inherits(main, "scDist")) main$analysis else attr(main, "analysis")
  kept <- attr(main, "kept")
  if (is.null(kept %||% analysis$settings)) {
    fail("{.arg result} is from an earlier release, or lacks some of its columns. Run its analysis again.")
  }
  if (inherits(main, c("cellshift_abundance", "cellshift_score_effects"))) {
    return(repeatable_by_sample(main, kept, analysis$asked))
  }
  reading <- if (!is.null(x)) {
    quietly(new_reading(x, new_request(analysis$asked, meta.data = meta.data), threads))
  } else if (!is.null(kept) && all(replicates %in% names(kept$meta))) {
    with_sums(kept, attr(main, "samples"))
  } else {
    fail("Give {.arg x} and any {.arg meta.data} as the analysis had them, since this check must read the cells again.")
  }
  outcomes <- names(classes)[if (is_study) lengths(result[names(classes)]) > 0 else classes %in% class(result)]
  settings <- if (is_study) result$distances$analysis$settings else analysis$settings
  run <- function(reading, asked, wanted = outcomes) {
    design <- design_of(reading, asked, may_use_cells = TRUE)
    if (!"genes" %in% wanted) {
      return(list(distances = estimate_distances(reading, design, settings, threads)$results))
    }
    summary <- new_summary(reading, design, threads)
    fits <- fit_summary(summary, design, analysis$min_cells, threads, "distances" %in% wanted, effects = TRUE)
    c(
      if ("distances" %in% wanted) list(distances = new_scdist(fits, NULL, settings, NULL)$results),
      list(genes = moderated_table(fits, analysis$min_detected, NULL)),
      if ("abundance" %in% wanted) list(abundance = abundance_table(counts_of_reading(reading, design)))
    )
  }
  list(reading = finest_only(reading), asked = analysis$asked, outcomes = outcomes, run = run)
}

# The same for abundances and scores, which keep a few numbers for each sample.
repeatable_by_sample <- function(result, kept, asked) {
  outcome <- if (inherits(result, "cellshift_abundance")) "abundance" else "scores"
  run <- function(reading, asked) {
    design <- new_design(reading$meta, asked, noun = "sample")
    if (outcome == "scores") {
      return(list(scores = tested_scores(attr(result, "points")$scores, design, kept$score, kept$by, kept$panel)))
    }
    pooled <- function(counts) rowsum(counts, design$sample)
    of_gate <- function(own) list(counts = pooled(own$counts), parent = own$parent, totals = c(pooled(own$totals)))
    counted <- list(design = design, counts = pooled(kept$counts), parents = kept$parents)
    counted$gates <- if (!is.null(kept$gates)) lapply(kept$gates, of_gate)
    list(abundance = abundance_table(counted, kept$parent))
  }
  list(reading = kept["meta"], asked = asked, outcomes = outcome, run = run)
}

count_false <- function(table, outcome) {
  is_found <- if (outcome == "genes") is_study_finding(table) else table$p.adj < 0.05
  list(outcome = outcome, share = mean(table$p.val < 0.05, na.rm = TRUE), has_finding = any(is_found, na.rm = TRUE))
}

# The tests of one split share its donors, so the interval counts each split as a single test.
false_rates <- function(counts, outcomes) {
  counts <- do.call(rbind, counts)
  tested <- which(!is.na(counts$share))
  outcome <- factor(counts$outcome[tested], outcomes)
  average <- function(values) as.double(tapply(values[tested], outcome, mean))
  splits <- tabulate(outcome, length(outcomes))
  rate <- average(counts$share)
  low <- stats::qbeta(0.025, rate * splits, (1 - rate) * splits + 1)
  data.frame(
    outcome = outcomes,
    false.positives = rate,
    low = low,
    high = stats::qbeta(0.975, rate * splits + 1, (1 - rate) * splits),
    any.finding = average(counts$has_finding),
    n.splits = splits,
    verdict = ifelse(splits < 20, "cannot be judged", ifelse(low > 0.05, "too many", "no sign of too many"))
  )
}

explain_cross_check <- function(x) {
  splits <- x$analysis$splits
  reasons <- sort(table(x$edgeR$reason), decreasing = TRUE)
  shifts <- as.double(x$agreement$shift)
  way <- ifelse(shifts > 0, "higher", "lower")
  most <- sprintf("in %s, where ours lie %.2f %s", x$agreement$cluster, abs(shifts), way)
  shuffles <- c(
    glue("The levels of {quoted(x$analysis$replicates)} were dealt to false arms in {count_of(splits, 'way')}."),
    if (splits < 20) "With fewer than 20, the rate cannot be judged." else "A sound test has at most 5% of p < 0.05."
  )
  edger <- c(
    "edgeR was given the same sums and design.",
    if (length(reasons) > 0) glue("Reasons for disagreeing: {toString(paste(names(reasons), reasons))}."),
    glue("The size factors differ, which moves all of a type's estimates: most {most[which.max(abs(shifts))]}.")
  )
  list(shuffles = paste(shuffles, collapse = " "), edger = if (!is.null(x$edgeR)) paste(edger, collapse = " "))
}

#' @export
print.cellshift_cross_check <- function(x, ...) {
  text <- explain_cross_check(x)
  share <- function(name) ifelse(is.na(x$shuffles[[name]]), "", percent(x$shuffles[[name]]))
  interval <- ifelse(nzchar(share("low")), paste(share("low"), "to", share("high")), "")
  rates <- list("false positives" = share("false.positives"), "95% interval" = interval)
  rates <- c(x$shuffles["outcome"], rates, list("any finding" = share("any.finding")), x$shuffles["verdict"])
  writeLines(c(strwrap(text$shuffles), ""))
  print(list2DF(rates), row.names = FALSE)
  if (!is.null(x$edgeR)) {
    writeLines(c("", strwrap(text$edger), ""))
    print(x$agreement, digits = 2, row.names = FALSE)
  }
  invisible(x)
}
