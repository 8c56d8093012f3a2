#' Does a result replicate in other cohorts?
#'
#' Pools the results of two or more studies, and tests whether each change is there in more than one of them.
#' Only results are needed, so no cells have to be shared. The cohorts must have different donors.
#'
#' @details
#' Genes, types and contrasts are matched by name, and a contrast that one cohort took the other way round is turned.
#' A message says what did not match.
#'
#' The pooled effect weighs the cohorts by their precision. Its test and interval allow for each cohort's degrees of
#' freedom. One cohort alone can make it significant, so to say that a change replicates, use `replicated.p.adj`.
#'
#' @param results A named list of results of one kind: of [gene_effects()], [gene_set_effects()],
#'   [abundance_effects()] or [score_effects()]. Keep all their rows, since choosing by significance biases every test.
#' @param types New names for types that the cohorts name differently, as in `c(Mono = "Monocyte")`. Or a data frame
#'   with a row for each type, whose columns are called as the cohorts. Its first column gives the names to use.
#' @return A `cellshift_cohorts`, which is a list. `tidy()` gives its `effects`.
#'
#' `effects` has a row for each test that two cohorts or more have made:
#'
#' | Column | Meaning |
#' |---|---|
#' | `estimate`, `low`, `high`, `se`, `df` | The pooled effect, with its 95% interval |
#' | `p.val`, `p.adj` | Its test. `p.adj` is Benjamini and Hochberg's, over all the rows of that contrast |
#' | `replicated.p.val`, `replicated.p.adj` | The test that at least two cohorts change in the same direction |
#' | `heterogeneity`, `heterogeneity.p.val` | I², as a share, and Welch's test that the cohorts' effects differ |
#' | `n.cohorts` | The cohorts that tested it |
#'
#' `agreement`, for genes and markers, has a row for each type and pair of cohorts. Its `estimate` is the correlation
#' of their true effects, with `low` and `high`. It is `NA` unless both changes stand out from their noise. `p.val`
#' tests for a positive correlation, and `raw` is the correlation before the correction for noise.
#'
#' `cohorts` has each cohort's own figures, and `unmatched` the rows that no other cohort has.
#' @seealso [plot.cellshift_cohorts()]
#' @examples
#' set.seed(1)
#' cohort <- function() {
#'   sim <- simData(N1 = 5, N2 = 5, G = 100, nn = 20, D = c(0, 0), tau = 0.1)
#'   sim$Y[1:20, ] <- sim$Y[1:20, ] + outer(1:20 / 20, sim$meta.data$response)
#'   gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' }
#' combine_cohorts(list(Boston = cohort(), Oslo = cohort()))
#' @export
combine_cohorts <- function(results, types = NULL) {
  check_cohorts(results)
  with_notices({
    results <- lapply(results, upgraded)
    keys <- intersect(c("cluster", "parent", "gene", "gene.set"), Reduce(intersect, lapply(results, names)))
    if (inherits(results[[1]], "cellshift_score_effects")) {
      keys <- names(results[[1]])[seq_len(match("score", names(results[[1]])))]
    }
    directions <- do.call(rbind, unname(lapply(results, contrast_directions)))
    rows <- Map(cohort_rows, results, names(results), common_type_names(types, results), list(keys), list(directions))
    rows <- matched_rows(stack_columns(rows), c(keys, "contrast"))
    cohorts <- rows$matched
    labels <- lapply(cohorts[c(keys, "contrast")], `[`, first_of_each(cohorts$test))
    table <- list2DF(c(labels, pooled_effects(cohorts)))
    replicated <- tested_table(c(labels, list(p.val = replicated_p(cohorts))), NULL, family = "contrast")
    table[c("replicated.p.val", "replicated.p.adj")] <- replicated[c("p.val", "p.adj")]
    analysis <- list(keys = keys, cohorts = lapply(results, attr, "analysis"), version = own_version())
    found <- list(
      effects = new_result(table, NULL, analysis, family = "contrast"),
      agreement = if (inherits(results[[1]], "cellshift_genes")) cohort_agreement(cohorts, results),
      cohorts = cohorts[c("cohort", keys, "contrast", "estimate", "se", "df", "p.val")],
      unmatched = rows$unmatched,
      analysis = analysis
    )
    structure(found, class = "cellshift_cohorts")
  })
}

check_cohorts <- function(results) {
  if (!is.list(results) || is.object(results) || length(results) < 2 || !rlang::is_dictionaryish(results)) {
    fail("{.arg results} must be a list of two results or more, each with a name of its own.")
  }
  kinds <- paste0("cellshift_", c("genes", "gene_sets", "abundance", "score_effects"))
  for (name in names(results)) {
    x <- results[[name]]
    if (!inherits(x, kinds) || is.null(attr(x, "analysis"))) {
      fail(
        "{.val {name}} is {describe(x)}, which cannot be combined.",
        i = "Use {.fn gene_effects}, {.fn gene_set_effects}, {.fn abundance_effects} or {.fn score_effects}.",
        i = "From {.fn compare_conditions}, take one part, such as {.code $genes}."
      )
    }
    if (!all(c("estimate", "se", "df", "p.val", "contrast") %in% names(x))) {
      fail("{.val {name}} lacks the columns {.field se} and {.field df}, or others. Run its analysis again.")
    }
    if (isTRUE(attr(x, "analysis")$is_across_types)) {
      fail("{.val {name}} comes from {.fn shared_effects}, whose p-values are of several tests and cannot be pooled.")
    }
    if (is_overall_test(attr(x, "analysis"))) {
      fail("{.val {name}} is an overall test, which has no direction. Make it with {.code contrasts = \"pairs\"}.")
    }
  }
  scale_of <- function(x) c(class(x)[1], attr(x, "analysis")$normalize, if ("parent" %in% names(x)) "of a parent")
  scales <- vapply(results, function(x) toString(sub("cellshift_", "", scale_of(x))), "")
  if (length(unique(scales)) > 1) {
    fail("The results must be of one kind and on one scale, but they are {.val {scales}}.")
  }
  twin <- anyDuplicated(lapply(results, function(x) sort(signif(abs(x$estimate), 8))))
  if (twin > 0) {
    fail("{.val {names(results)[twin]}} has the same estimates as another result, so it is no other cohort.")
  }
}

# For each cohort, the new names of its types, named by the old.
common_type_names <- function(types, results) {
  names <- if (is.data.frame(types) && ncol(types) > 1) {
    check_each_choice(names(types)[-1], names(results), "types")
    of_cohort <- function(name) if (name %in% names(types)) stats::setNames(paste(types[[1]]), types[[name]])
    lapply(names(results), of_cohort)
  } else if (is.null(types) || is.character(types) && rlang::is_dictionaryish(types) && !anyNA(types)) {
    rep(list(types), length(results))
  } else {
    fail("{.arg types} must be new names that are named by the old, or a data frame with a column for each cohort.")
  }
  unknown <- setdiff(unlist(lapply(names, names)), c(NA, "", unlist(lapply(results, `[[`, "cluster"))))
  if (length(unknown) > 0) {
    fail("{.arg types} names {.val {unknown}}, which no cohort has.")
  }
  names
}

# Each contrast's `label`, with any weights, and what it would be called if it were taken the other way round.
contrast_directions <- function(x) {
  own <- attr(x, "analysis")$directions
  higher <- substring(own$positive, nchar("Higher in ") + 1)
  pair <- paste(higher, "vs", own$reference)
  turned <- paste0(own$reference, " vs ", higher, substring(own$label, nchar(pair) + 1))
  data.frame(label = paste0(own$label, own$meaning), turned = ifelse(startsWith(own$label, pair), turned, NA))
}

# One cohort's tests, under the common names. A contrast takes the direction in which it is first met.
cohort_rows <- function(x, name, types, keys, directions) {
  kept <- which(is.finite(x$estimate) & is.finite(x$se) & x$se > 0 & x$df > 0 & !is.na(x$p.val))
  if (length(kept) == 0) {
    fail("{.val {name}} has no test.")
  }
  rows <- lapply(as.data.frame(x)[c(keys, "estimate", "se", "df", "p.val")], `[`, kept)
  rows[keys] <- lapply(rows[keys], as.character)
  of_types <- intersect(c("cluster", "parent"), keys)
  rows[of_types] <- lapply(rows[of_types], function(old) {
    ifelse(old %in% names(types), types[match(old, names(types))], old)
  })
  if (length(unique(rows$cluster)) < length(unique(x[["cluster"]][kept]))) {
    fail("{.arg types} gives two types of {.val {name}} one name. Merge them before the analysis instead.")
  }
  labels <- attr(x, "analysis")$directions$label
  label <- as.character(x$contrast[kept])
  label <- ifelse(label %in% labels, contrast_directions(x)$label[match(label, labels)], label)
  earlier <- match(label, directions$turned)
  is_turned <- (earlier < match(label, directions$label)) %in% TRUE
  rows$estimate <- ifelse(is_turned, -rows$estimate, rows$estimate)
  c(rows, list(cohort = name, contrast = ifelse(is_turned, directions$label[earlier], label), row = kept))
}

# Splits the cohorts' `rows` into the `matched`, which get a code of their `test`, and the `unmatched`.
matched_rows <- function(rows, keys) {
  test <- combine_codes(rows[keys])
  own <- combine_codes(list(test, rows$cohort))
  is_single <- tabulate(own)[own] == 1
  if (!all(is_single)) {
    tell("Left out {sum(!is_single)} row{?s} whose names are not unique in their cohort.")
  }
  is_matched <- is_single & tabulate(test[is_single], max(test))[test] > 1
  lone_names <- function(key, cohort) {
    alone <- setdiff(rows[[key]][rows$cohort == cohort], rows[[key]][rows$cohort != cohort])
    count <- count_of(length(alone), key)
    if (length(alone) > 0) glue("{count} tested in {in_quotes(cohort)} alone: {toString(alone, 70)}")
  }
  lines <- unlist(lapply(keys, function(key) lapply(unique(rows$cohort), lone_names, key = key)))
  bullets <- rlang::set_names(sprintf("{lines[%d]}", seq_along(lines)), "*")
  if (!any(is_matched)) {
    advice <- "Rename types with {.arg types}, and others in the results."
    fail("The cohorts have no test in common.", bullets, i = advice)
  }
  if (!all(is_matched)) {
    tell("{sum(!is_matched)} of {nrow(rows)} tests have no match in another cohort: see {.code $unmatched}.", bullets)
  }
  part <- function(columns, at) list2DF(lapply(rows[columns], `[`, at))
  matched <- part(names(rows), is_matched)
  matched$test <- combine_codes(list(test[is_matched]))
  list(matched = matched, unmatched = part(c("cohort", keys), !is_matched))
}

pooled_effects <- function(rows) {
  total <- function(values) as.vector(rowsum(values, rows$test))
  count <- tabulate(rows$test)
  precision <- total(rows$se^-2)
  share <- rows$se^-2 / precision[rows$test]
  estimate <- total(share * rows$estimate)
  # The weights are estimates too, and a cohort whose error is small by chance gets a large one. Adding up the degrees
  # of freedom would make the smallest p-values several times too small, so they are averaged.
  df <- 1 / total(share / rows$df)
  se <- sqrt((1 + 4 * (1 - 1 / count) / df) / precision)
  squares <- total(((rows$estimate - estimate[rows$test]) / rows$se)^2)
  doubt <- total((1 - share)^2 / rows$df) / (count^2 - 1)
  welch <- squares / (count - 1) / (1 + 2 * (count - 2) * doubt)
  tested <- t_columns(estimate, se, df)[c("estimate", "low", "high", "p.val")]
  # A fluke in one small cohort tends to have a small error too, and would carry the pool. So the test must also pass
  # Stouffer's, whose weights come from the degrees of freedom.
  tails <- stats::pt(-abs(rows$estimate / rows$se), rows$df, log.p = TRUE)
  scores <- -sign(rows$estimate) * stats::qnorm(tails, log.p = TRUE)
  tested$p.val <- pmax(tested$p.val, 2 * stats::pnorm(-abs(total(sqrt(rows$df) * scores)) / sqrt(total(rows$df))))
  tested <- c(tested, list(se = se, df = df, n.cohorts = count, heterogeneity = pmax(1 - (count - 1) / squares, 0)))
  c(tested, list(heterogeneity.p.val = stats::pf(welch, count - 1, 1 / (3 * doubt), lower.tail = FALSE)))
}

# If at most one cohort changes in a direction, the second smallest p-value is at least the smallest of the others.
replicated_p <- function(rows) {
  count <- tabulate(rows$test)
  second <- function(sign) {
    p <- ifelse(sign * rows$estimate > 0, rows$p.val / 2, 1 - rows$p.val / 2)
    p[order(rows$test, p)][cumsum(count) - count + 2]
  }
  pmin(2 * (count - 1) * pmin(second(1), second(-1)), 1)
}

cohort_fields <- function(x) {
  replicates <- vapply(x$analysis$cohorts, function(own) own$replicates, "")
  c(
    Tested = paste(unique(x$effects$contrast), collapse = "; "),
    stats::setNames(replicates, paste("Replicates in", names(replicates))),
    Unmatched = if (nrow(x$unmatched) > 0) paste(count_of(nrow(x$unmatched), "test"), "of one cohort alone")
  )
}

describe_replication <- function(effects) {
  counts <- with_commas(c(nrow(effects), sum(effects$p.adj < 0.05), sum(effects$replicated.p.adj < 0.05)))
  text <- "Of %s tests, %s are significant when pooled, and %s replicate, at a false discovery rate of 5%%."
  sprintf(text, counts[1], counts[2], counts[3])
}

#' @export
print.cellshift_cohorts <- function(x, n = 10, ...) {
  cat(sprintf("Effects pooled over %d cohorts\n", length(x$analysis$cohorts)))
  print_fields(cohort_fields(x))
  cat("\n")
  rows <- utils::head(order(x$effects$replicated.p.val), n)
  table <- format_effects(x$effects, rows, c(x$analysis$keys, "contrast", "estimate", "low", "high", "p.adj"))
  table$replicated.p.adj <- sprintf("%.2g", x$effects$replicated.p.adj[rows])
  table$heterogeneity <- sprintf("%.2f", x$effects$heterogeneity[rows])
  print(table, row.names = FALSE)
  cat("\n", describe_replication(x$effects), "\n", sep = "")
  if (!is.null(x$agreement)) {
    cat("\nCorrelation of the cohorts' whole responses, corrected for noise. It is NA where either is too faint.\n")
    shown <- utils::head(order(x$agreement$p.val), 2 * n)
    print(format_effects(x$agreement, shown, setdiff(names(x$agreement), "note")), row.names = FALSE)
  }
  invisible(x)
}
