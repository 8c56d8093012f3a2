#' Compare scores of samples between conditions
#'
#' Tests whether a number that belongs to each sample differs between conditions. It may be the sample's
#' abnormality, its individuality, a signature's score or any other measure. The function takes the same designs as
#' [scDist()] and uses the same replicates, so samples that are known to come from one donor are not counted as
#' independent. Two independent groups are compared by Welch's t test, and pairs by the paired t test. Where
#' shuffles of the replicates show that a skewed score would give too many small p-values, the error is widened.
#'
#' @param scores A result of [abnormality_scores()] or [individuality()], scores named by sample, or any
#'   data frame whose first column names the samples.
#' @param fixed.effects As in [scDist()]: columns of `scores` or of `data`, or a formula.
#' @param random.effects As in [scDist()]. If it is left out, the samples are the replicates, unless a column
#'   called `donor`, `patient` or the like shows that some belong together. If another column could, that is an
#'   error until you set `replicates`.
#' @param data Where to find columns that `scores` lacks: a table of samples or of cells, or an object such as a
#'   Seurat object or a `cell_set`. It must also have the column that names the samples.
#' @param score The columns of `scores` to test. The default is every numeric column, except those of the design and
#'   those that are not scores, such as `n.cells` and `p.val`.
#' @param by Columns of `scores` that divide its rows into groups, each of which is tested separately. The default
#'   is whichever of `cell_type`, `cluster` and `marker` it has.
#' @inheritParams scDist
#' @return A data frame with a row for each score and contrast. `estimate` is the difference between the conditions,
#'   and `low` and `high` are its 95% interval, from the standard error `se` on `df` degrees of freedom.
#'   `p.adj` is `p.val` adjusted over all rows. `n.samples` counts each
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
  slope = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- read_request()
  data <- if (is.data.frame(data)) plain_columns(data) else data
  scores <- score_table(scores, data)
  with_notices({
    by <- by %||% intersect(c("cell_type", "cluster", "marker"), setdiff(names(scores)[-1], effect_columns(asked)))
    keys <- scores[if (length(by) > 0) check_each_choice(by, names(scores)[-1], "by")]
    panel <- variable_codes(keys, nrow(scores))
    is_table <- is.null(data) || is.data.frame(data)
    available <- union(names(scores), if (is_table) names(data) else column_names(as_cell_set(data)))
    column <- function(name) {
      if (name %in% names(scores)) scores[[name]] else sample_groups(scores, name, data, "fixed.effects")
    }
    aligned <- if (inherits(data, "cell_set")) preparation_of(data)$aligned
    wanted <- intersect(c(effect_columns(asked), names(scores)[1], unlist(aligned)), available)
    meta <- list2DF(sapply(wanted, column, simplify = FALSE))
    if (!names_samples(asked)) {
      of_samples <- columns_of_samples(scores, data, c(score, by, not_scores, unlist(aligned)))
      asked <- with_samples_named(asked, names(scores)[1], of_samples)
      meta[asked$random.effects] <- lapply(asked$random.effects, column)
    }
    # The other columns are there only so that an error can list them.
    listed <- replace(meta, setdiff(available, names(meta)), NA)
    design <- design_after_alignment(listed, asked, NULL, "sample", aligned)
    numeric <- setdiff(names(Filter(is.numeric, scores[-1])), c(names(meta), by))
    score <- score %||% setdiff(numeric, not_scores)
    if (length(score) == 0) {
      fail("{.arg scores} has no column of numbers to test.")
    }
    score <- check_each_choice(score, numeric, "score")
    tested_scores(scores, design, score, by, panel)
  })
}

# The numeric columns of our own results that are not scores.
not_scores <- c("n.cells", "n.parent", "chance", "p.val", "p.adj", "detectable")

score_table <- function(scores, data) {
  if (is.numeric(scores) && is.null(dim(scores))) {
    samples <- names(scores) %||% fail("A vector of {.arg scores} must be named by sample.")
    has_samples <- function(values) is_plain_vector(values) && all(samples %in% values)
    naming <- Filter(has_samples, if (is.data.frame(data)) data)
    if (length(unique(lapply(naming, as.character))) > 1) {
      fail(
        "Each of {.val {names(naming)}} could hold the names of {.arg scores}.",
        i = "Give a data frame whose first column is called as the one that does."
      )
    }
    return(stats::setNames(data.frame(samples, unname(scores)), c(c(names(naming), "sample")[1], "score")))
  }
  if (!is.data.frame(scores) && !is.object(scores)) {
    fail("{.arg scores} must be a table of samples' scores, not {describe(scores)}.")
  }
  scores <- plain_columns(as.data.frame(scores))
  if (any(dim(scores) == 0)) {
    fail("{.arg scores} is empty.")
  }
  scores
}

# The columns of `scores` and of `data` that describe whole samples, with a row for each sample that has a score.
columns_of_samples <- function(scores, data, without = NULL) {
  samples <- as.character(scores[[1]])
  of_table <- function(table) {
    sample <- match(as.character(read_column(table, names(scores)[1], "scores")), unique(samples))
    columns <- constant_columns(as.list(table), which(!is.na(sample)), sample[!is.na(sample)])
    lapply(columns, `[`, seq_along(unique(samples)))
  }
  is_table <- is.null(data) || is.data.frame(data)
  data <- if (is_table) data else samples_table(as_cell_set(data), names(scores)[1])
  columns <- c(of_table(scores), if (as_column_name(names(scores)[1], names(data)) %in% names(data)) of_table(data))
  columns[setdiff(names(columns), without)]
}

tested_scores <- function(scores, design, score, by, panel) {
  kept <- which(!is.na(design$sample))
  of_score <- function(rows, name) {
    lead <- c(lapply(scores[by], `[`, rows[1]), list(score = name, contrast = design$contrasts$label))
    rows <- rows[is.finite(scores[[name]][rows])]
    found <- score_contrasts(design, design$sample[rows], as.double(scores[[name]][rows]), max(panel) == 1)
    list2DF(lapply(c(lead, found), rep_len, nrow(design$contrasts)))
  }
  table <- do.call(rbind, unname(Map(of_score, rep(split(kept, panel[kept]), each = length(score)), score)))
  samples <- design$sample[kept]
  points <- list(
    scores = scores[kept, unique(c(names(scores)[1], by, score)), drop = FALSE],
    group = tested_values(design, samples),
    replicate = design$replicate[samples],
    course = course_layout(design, samples)
  )
  analysis <- describe_design(design)
  analysis$arms <- table(as_labels(tested_values(design, first_of_each(design$unit))))
  redo <- list(meta = design$table[samples, , drop = FALSE], score = score, by = by, panel = panel[kept])
  new_result(table, "cellshift_score_effects", analysis, points = points, kept = redo, keys = c(by, "score"))
}

# If this is the `only` panel, confounding is an error.
score_contrasts <- function(design, members, values, only) {
  none <- c(t_columns(NA_real_, NA_real_, NA_real_), list(n.samples = 0L, note = "no sample has this score"))
  if (length(members) == 0) {
    return(none)
  }
  # Each sample is given the same, very large number of cells, so that all samples have the same weight.
  found <- sample_contrasts(design, members, rep(1e6, length(members)))
  if (only) {
    refuse_confounding(list(found), design)
  }
  unit <- found$observations$unit_of_member
  means <- rowsum(values, unit) / tabulate(unit)
  of_contrast <- function(rows) {
    row <- replace(none, c("n.samples", "note"), list(nrow(means), paste(rows$notes, collapse = "; ")))
    if (is.null(rows$design)) {
      return(row)
    }
    fit <- fit_rows(rows, means, is_shuffled = TRUE)
    row$estimate <- fit$effect
    if (!rows$is_testable) {
      row
    } else if (!isTRUE(fit$variance > 1e-24 * mean(means^2))) {
      replace(row, "note", "the score does not vary within conditions")
    } else {
      replace(row, 1:6, t_columns(fit$effect, fit$se, fit$df))
    }
  }
  do.call(Map, c(list(c), lapply(found$contrasts, of_contrast)))
}

#' @export
print.cellshift_score_effects <- function(x, n = 25, ...) {
  print_effects(x, "Differences in scores", setdiff(names(x), c("se", "df", "note")), n, ...)
}
