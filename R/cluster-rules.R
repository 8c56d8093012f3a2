# Names for clusters from rules on their medians.

# Returns the `types` of the clusters as a factor, and the `thresholds` that were used. `given` are the user's.
types_from_rules <- function(rules, given, clusters) {
  check_rules(rules, colnames(clusters$medians))
  medians <- clusters$medians[, unique(unlist(rules, use.names = FALSE)), drop = FALSE]
  thresholds <- choose_thresholds(given, medians, clusters)
  is_positive <- sweep(medians, 2, thresholds, ">")
  met <- rules_met(rules, is_positive)
  types <- first_met(met, names(rules))

  unused <- setdiff(names(rules), types)
  if (length(unused) > 0) {
    caution("No cluster is named {.or {.val {unused}}}: none meets the rule, or earlier rules took them.")
  }
  is_contested <- rowSums(met & outer(types, names(rules), "!=")) > 0
  if (any(is_contested)) {
    tell("{which_clusters(is_contested)} met several rules, and took the first.")
  }
  is_close <- abs(sweep(medians, 2, thresholds)) < 0.2 & !colnames(medians)[col(medians)] %in% names(given)
  warn_of_close_calls(rules, is_positive, is_close, types)
  list(types = factor(types, unique(names(rules))), thresholds = thresholds)
}

check_rules <- function(rules, markers) {
  example <- c(i = "For example, {.code rules = list(epithelial = list(any = c(\"EpCAM\", \"K8\"), none = \"CD45\"))}.")
  if (!is.list(rules) || length(rules) == 0 || !rlang::is_named(rules)) {
    fail("{.arg rules} must be a list of rules, named by cell type.", example)
  }
  for (at in seq_along(rules)) {
    rule <- rules[[at]]
    is_valid <- is.list(rule) &&
      rlang::is_dictionaryish(rule) &&
      all(names(rule) %in% c("any", "all", "none")) &&
      all(vapply(rule, function(part) is.character(part) && length(part) > 0, TRUE))
    if (!is_valid || length(rule) == 0) {
      fail("The rule {.val {names(rules)[at]}} must be a list of markers under `any`, `all` or `none`.", example)
    }
    check_rule_markers(unlist(rule), markers, cli::format_inline("The rule {.val {names(rules)[at]}}"))
  }
}

check_rule_markers <- function(wanted, markers, where) {
  unknown <- setdiff(wanted, markers)
  if (length(unknown) > 0) {
    near <- near_matches(unknown[!is.na(unknown)], markers)
    fail(
      "{where} has {.val {unknown}}, which {?is/are} not among the markers that were clustered.",
      i = if (length(near) > 0) "Did you mean {.or {.val {near}}}?" else "They are {.val {markers}}.",
      class = "cellshift_missing_marker"
    )
  }
}

# Returns a threshold for each column of `medians`: the user's if it is in `given`, and otherwise the default.
choose_thresholds <- function(given, medians, clusters) {
  check_thresholds(given)
  check_rule_markers(names(given), colnames(clusters$medians), "`thresholds`")
  automatic <- setdiff(colnames(medians), names(given))
  if (length(automatic) > 0 && !looks_like_asinh(clusters$medians, clusters$preprocessing)) {
    fail(
      "The values do not look like asinh intensities, so there is no default for what is positive.",
      i = "Give {.arg thresholds} for {.val {automatic}}."
    )
  }
  c(given, apply(medians, 2, default_threshold))[colnames(medians)]
}

check_thresholds <- function(given) {
  if (!is.null(given) && !(is.numeric(given) && rlang::is_dictionaryish(given) && !anyNA(given))) {
    fail("{.arg thresholds} must be numbers named by marker, not {describe(given)}.")
  }
}

# The default threshold assumes that background lies near zero, which is not true of scaled or centred values.
looks_like_asinh <- function(medians, preprocessing) {
  !is.null(preprocessing$cofactor) || any(medians > 1) && all(medians > -0.5)
}

# The default threshold of one marker, from its median in each cluster.
default_threshold <- function(medians) {
  if (min(medians) > 2) 2 else max(1, mean(range(medians)))
}

# A logical clusters × rules matrix of which clusters meet which rules.
rules_met <- function(rules, is_positive) {
  meets <- function(rule) {
    count <- function(part) rowSums(is_positive[, rule[[part]], drop = FALSE])
    (is.null(rule[["any"]]) | count("any") > 0) & count("all") == length(rule[["all"]]) & count("none") == 0
  }
  matrix(vapply(rules, meets, logical(nrow(is_positive))), nrow(is_positive))
}

first_met <- function(met, names) {
  names[apply(met, 1, match, x = TRUE)]
}

# Warns of medians that are close to their threshold, but only where the other side of it would change the name.
warn_of_close_calls <- function(rules, is_positive, is_close, types) {
  calls <- character()
  for (marker in colnames(is_positive)) {
    flipped <- is_positive
    flipped[, marker] <- xor(is_positive[, marker], is_close[, marker])
    changed <- which(!mapply(identical, types, first_met(rules_met(rules, flipped), names(rules))))
    calls <- c(calls, sprintf("%s in cluster %d", marker, changed))
  }
  if (length(calls) > 0) {
    caution(
      "Some names rest on a median close to its threshold: {calls}.",
      i = "Look at {.fn plot_clusters}, and settle them with {.arg thresholds}.",
      class = "cellshift_close_call"
    )
  }
}
