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
  if (length(c(asked$random.effects, asked$replicates)) == 0) {
    fail("This analysis took cells for replicates. Name the donors' column in {.arg replicates}, and give {.arg x}.")
  }
  design <- quietly(design_after_alignment(
    redo$reading$meta,
    asked,
    redo$reading$types,
    "cell",
    redo$reading$values$aligned
  ))
  dealt <- false_splits(design, shuffles)
  of_split <- function(at) {
    false <- falsified(redo$reading$meta, redo$asked, design, dealt, dealt$splits[[at]])
    tables <- quietly(redo$run(replace(redo$reading, "meta", list(false$meta)), false$asked))
    stack_columns(Map(count_false, tables, names(tables)))
  }
  counts <- lapply(cli::cli_progress_along(dealt$splits, "Dealing false arms"), of_split)
  genes <- if (inherits(result, "cellshift_comparison")) {
    result$genes
  } else if (is_gene_result(result)) {
    result
  }
  compared <- if (edger && !is.null(genes)) quietly(beside_edger(genes, redo, threads))
  analysis <- list(splits = length(counts), replicates = design$replicate_term, version = own_version())
  structure(
    c(list(shuffles = false_rates(counts, redo$outcomes)), compared, list(analysis = analysis)),
    class = "cellshift_cross_check"
  )
}

# The user has seen the analysis's own messages and warnings already.
quietly <- function(code) {
  suppressWarnings(suppressMessages(code, "cellshift_message"), "cellshift_warning")
}

is_gene_result <- function(x) {
  inherits(x, "cellshift_genes")
}

# Returns what is needed to repeat a result's analysis: the `reading` and what was `asked`, and a function to `run` on
# those. It gives a table of tests for each of the `outcomes`.
repeatable <- function(result, x, meta.data, replicates, threads) {
  is_study <- inherits(result, "cellshift_comparison")
  main <- if (is_study) result$genes %||% result$distances else result
  if (!inherits(main, c("scDist", "cellshift_genes", "cellshift_abundance", "cellshift_score_effects"))) {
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
  has <- function(part, class) if (is_study) !is.null(result[[part]]) else inherits(result, class)
  outcomes <- c("distances", "genes", "abundance")
  outcomes <- outcomes[mapply(has, outcomes, c("scDist", "cellshift_genes", "cellshift_abundance"))]
  settings <- if (is_study) result$distances$analysis$settings else analysis$settings
  run <- function(reading, asked, wanted = outcomes) {
    design <- design_of(reading, asked, may_use_cells = TRUE)
    if (!"genes" %in% wanted) {
      return(list(distances = estimate_distances(reading, design, settings, threads)$results))
    }
    summary <- new_summary(reading, design, threads)
    fits <- fit_summary(summary, design, analysis$min_cells, threads, "distances" %in% wanted, effects = TRUE)
    Filter(
      length,
      list(
        distances = if ("distances" %in% wanted) new_scdist(fits, NULL, settings, NULL)$results,
        genes = moderated_table(fits, analysis$min_detected, NULL),
        abundance = if ("abundance" %in% wanted) abundance_table(counts_of_reading(reading, design))
      )
    )
  }
  list(reading = finest_only(reading), asked = analysis$asked, outcomes = outcomes, run = run)
}

# The same for abundances and scores, which keep a few numbers for each sample.
repeatable_by_sample <- function(result, kept, asked) {
  outcome <- if (inherits(result, "cellshift_abundance")) "abundance" else "scores"
  run <- function(reading, asked) {
    design <- new_design(reading$meta, asked, noun = "sample")
    table <- if (outcome == "abundance") {
      counted <- list(design = design, counts = rowsum(kept$counts, design$sample), parents = kept$parents)
      pooled <- function(own) {
        list(
          counts = rowsum(own$counts, design$sample),
          parent = own$parent,
          totals = c(rowsum(own$totals, design$sample))
        )
      }
      counted$gates <- if (!is.null(kept$gates)) lapply(kept$gates, pooled)
      abundance_table(counted, kept$parent)
    } else {
      tested_scores(attr(result, "points")$scores, design, kept$score, kept$by, kept$panel)
    }
    stats::setNames(list(table), outcome)
  }
  list(reading = kept["meta"], asked = asked, outcomes = outcome, run = run)
}

count_false <- function(table, outcome) {
  is_found <- if (outcome == "genes") is_study_finding(table) else table$p.adj < 0.05
  list(
    outcome = outcome,
    tests = sum(!is.na(table$p.val)),
    share = mean(table$p.val < 0.05, na.rm = TRUE),
    has_finding = any(is_found, na.rm = TRUE)
  )
}

# The tests of one split share its donors, so the interval counts each split as a single test.
false_rates <- function(counts, outcomes) {
  counts <- do.call(rbind, counts)
  of_outcome <- function(outcome) {
    own <- which(counts$outcome == outcome & counts$tests > 0)
    splits <- length(own)
    rate <- if (splits > 0) mean(counts$share[own]) else NA_real_
    low <- stats::qbeta(0.025, rate * splits, (1 - rate) * splits + 1)
    list(
      outcome = outcome,
      false.positives = rate,
      low = low,
      high = stats::qbeta(0.975, rate * splits + 1, (1 - rate) * splits),
      any.finding = if (splits > 0) mean(counts$has_finding[own]) else NA_real_,
      n.splits = splits,
      verdict = if (splits < 20) {
        "cannot be judged"
      } else if (low > 0.05) {
        "too many"
      } else {
        "no sign of too many"
      }
    )
  }
  stack_columns(lapply(outcomes, of_outcome))
}

explain_cross_check <- function(x) {
  splits <- x$analysis$splits
  reasons <- sort(table(x$edgeR$reason), decreasing = TRUE)
  list(
    shuffles = paste(
      sprintf(
        "The levels of %s were dealt to false arms in %s.",
        quoted(x$analysis$replicates),
        count_of(splits, "way")
      ),
      if (splits < 20) "With fewer than 20, the rate cannot be judged." else "A sound test has at most 5% of p < 0.05."
    ),
    edger = if (!is.null(x$edgeR)) {
      shift <- x$agreement[which.max(abs(x$agreement$shift)), ]
      paste(
        "edgeR was given the same sums and design.",
        if (length(reasons) > 0) sprintf("Reasons for disagreeing: %s.", toString(paste(names(reasons), reasons))),
        sprintf(
          "The size factors differ, which moves all of a type's estimates: most in %s, where ours lie %.2f %s.",
          shift$cluster,
          abs(shift$shift),
          if (shift$shift > 0) "higher" else "lower"
        )
      )
    }
  )
}

format_false_rates <- function(table) {
  share <- function(values) ifelse(is.na(values), "", sprintf("%.1f%%", 100 * values))
  list2DF(list(
    outcome = table$outcome,
    "false positives" = share(table$false.positives),
    "95% interval" = ifelse(is.na(table$low), "", paste(share(table$low), "to", share(table$high))),
    "any finding" = share(table$any.finding),
    verdict = table$verdict
  ))
}

#' @export
print.cellshift_cross_check <- function(x, ...) {
  text <- explain_cross_check(x)
  writeLines(c(strwrap(text$shuffles), ""))
  print(format_false_rates(x$shuffles), row.names = FALSE)
  if (!is.null(x$edgeR)) {
    writeLines(c("", strwrap(text$edger), ""))
    print(x$agreement, digits = 2, row.names = FALSE)
  }
  invisible(x)
}
