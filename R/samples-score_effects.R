#' Compare scores of samples between conditions
#'
#' Tests whether a number that belongs to each sample differs between conditions. It may be the sample's
#' abnormality, its individuality, a signature's score or any other measure. The function takes the same designs as
#' [scDist()] and uses the same replicates, so samples that are known to come from one donor are not counted as
#' independent. Two independent groups are compared by Welch's t test, and pairs by the paired t test.
#'
#' @param scores A result of [abnormality_scores()] or [individuality()], scores named by sample, or any
#'   data frame whose first column names the samples.
#' @param fixed.effects As in [scDist()]: columns of `scores` or of `data`, or a formula.
#' @param random.effects As in [scDist()]. If it is left out, the samples are the replicates, unless a column
#'   with a name like `donor` or `patient` shows that some belong together.
#' @param data Where to find columns that `scores` lacks: a table of samples or of cells, or an object such as a
#'   Seurat object or a `cell_set`. It must also have the column that names the samples.
#' @param score The columns of `scores` to test. The default is every numeric column, except those of the design and
#'   those that are not scores, such as `n.cells` and `p.val`.
#' @param by Columns of `scores` that divide its rows into groups, each of which is tested separately. The default
#'   is whichever of `cell_type`, `cluster` and `marker` it has.
#' @inheritParams scDist
#' @return A data frame with a row for each score and contrast. `estimate` is the difference between the conditions,
#'   and `low` and `high` are its 95% interval. `p.adj` is `p.val` adjusted over all rows. `n.samples` counts each
#'   replicate once in each condition, and `note` says why a value is missing.
#' @seealso [plot_scores()], [abundance_effects()]
#' @examples
#' scores <- data.frame(sample = 1:12, donor = 1:6, visit = rep(c("before", "after"), each = 6))
#' scores$signature <- rnorm(6)[scores$donor] + (scores$visit == "after") + rnorm(12, sd = 0.3)
#' score_effects(scores, "visit", "donor")
#' @export
score_effects <- function(
  scores,
  fixed.effects,
  random.effects = c(),
  data = NULL,
  score = NULL,
  by = NULL,
  ref_level = NULL,
  contrasts = c("reference", "pairs", "overall"),
  slope = FALSE
) {
  asked <- design_request(
    NULL,
    fixed.effects,
    random.effects,
    missing(random.effects),
    NULL,
    ref_level,
    slope,
    contrasts
  )
  scores <- score_table(scores, data)
  with_notices({
    by <- by %||% intersect(c("cell_type", "cluster", "marker"), setdiff(names(scores)[-1], effect_columns(asked)))
    keys <- scores[check_each_choice(by, names(scores)[-1], "by")]
    panel <- as_labels(combine_codes(c(list(rep(1L, nrow(scores))), keys)))
    column <- function(name) {
      if (name %in% names(scores)) scores[[name]] else sample_groups(scores, name, data, "fixed.effects")
    }
    available <- union(names(scores), table_columns(data))
    if (length(asked$random.effects) == 0) {
      in_one_panel <- function(name) column(name)[!duplicated(scores[[1]])]
      asked$random.effects <- implied_random_effects(names(scores)[1], available, in_one_panel, effect_columns(asked))
    }
    meta <- list2DF(sapply(intersect(effect_columns(asked), available), column, simplify = FALSE), nrow(scores))
    design <- new_design(meta, panel, asked, "sample")
    numeric <- setdiff(names(Filter(is.numeric, scores[-1])), c(names(meta), by))
    score <- check_each_choice(score %||% setdiff(numeric, not_scores), numeric, "score")
    if (length(score) == 0) {
      fail("{.arg scores} has no column of numbers to test.")
    }
    tested_scores(scores[design$kept, , drop = FALSE], design, score, by, asked)
  })
}

# The numeric columns of our own results that are not scores.
not_scores <- c("n.cells", "chance", "p.val", "p.adj", "detectable")

score_table <- function(scores, data) {
  if (is.numeric(scores) && is.null(dim(scores))) {
    samples <- names(scores) %||% fail("A vector of {.arg scores} must be named by sample.")
    has_samples <- function(values) is_plain_vector(values) && all(samples %in% values)
    name <- if (is.data.frame(data)) names(Filter(has_samples, data))[1]
    return(stats::setNames(
      data.frame(samples, unname(scores)),
      c(if (rlang::is_string(name)) name else "sample", "score")
    ))
  }
  if (!is.data.frame(scores) && !is.object(scores)) {
    fail("{.arg scores} must be a table of samples' scores, not {describe(scores)}.")
  }
  as.data.frame(scores)
}

table_columns <- function(data) {
  if (is.null(data) || is.data.frame(data)) names(data) else column_names(as_cell_set(data))
}

tested_scores <- function(scores, design, score, by, asked) {
  of_score <- function(members, name) {
    values <- scores[[name]][members]
    lead <- c(lapply(scores[by], `[`, members[1]), list(score = name))
    found <- score_contrasts(design, members[is.finite(values)], values[is.finite(values)])
    list2DF(lapply(c(lead, list(contrast = design$contrasts$label), found), rep_len, nrow(design$contrasts)))
  }
  panels <- Filter(length, split(seq_len(nrow(scores)), design$types))
  table <- do.call(rbind, unname(Map(of_score, rep(panels, each = length(score)), score)))
  table <- with_adjusted(table, design, c(by, "score"))
  first <- first_of_each(design$unit)
  points <- list(
    scores = scores[unique(c(names(scores)[1], by, score))],
    group = tested_values(design),
    replicate = design$replicate
  )
  analysis <- c(
    describe_design(design),
    list(asked = asked, version = own_version(), arms = table(as_labels(tested_values(design)[first])))
  )
  result_table(table, "cellshift_score_effects", analysis, points = points)
}

score_contrasts <- function(design, members, values) {
  none <- c(t_columns(NA_real_, NA_real_, 1), list(n.samples = 0L, note = "no sample has this score"))
  if (length(members) == 0) {
    return(none)
  }
  # Each sample is given the same, very large number of cells, so that all samples have the same weight.
  found <- sample_contrasts(design, members, rep(1e6, length(members)))
  unit <- found$observations$unit_of_member
  means <- rowsum(values, unit) / tabulate(unit)
  of_contrast <- function(rows) {
    row <- replace(none, c("n.samples", "note"), list(nrow(means), paste(rows$notes, collapse = "; ")))
    if (is.null(rows$design)) {
      return(row)
    }
    fit <- fit_rows(rows, means)
    row$estimate <- fit$effect
    if (!rows$is_testable) {
      return(row)
    }
    weighting <- residual_weights(rows, fit)
    parts <- drop(rowsum(weighting$weights * fit$residuals^2, weighting$class))
    if (!isTRUE(sum(parts) > 1e-24 * mean(means^2))) {
      return(replace(row, "note", "the score does not vary within conditions"))
    }
    df <- sum(parts)^2 / sum(parts^2 / pmax(weighting$class_dfs, 0.2))
    replace(row, 1:4, t_columns(fit$effect, fit$unscaled * sqrt(sum(parts)), df))
  }
  found$estimable <- found$estimable | nlevels(design$types) > 1
  refuse_confounding(list(found), design)
  do.call(Map, c(list(c), lapply(found$contrasts, of_contrast)))
}

#' @export
print.cellshift_score_effects <- function(x, n = 25, ...) {
  print_effects(x, "Differences in scores", setdiff(names(x), "note"), n, ...)
}
