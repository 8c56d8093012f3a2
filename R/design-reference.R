# Which level the others are compared with.

# `ref_level` as a list named by column. An unnamed level belongs to the first tested column.
reference_levels <- function(ref_level, terms) {
  if (is.null(ref_level)) {
    return(list())
  }
  if (is.null(names(ref_level)) && length(ref_level) == 1) {
    names(ref_level) <- terms[[length(terms)]][1]
  }
  named_well <- rlang::is_named(ref_level) && all(names(ref_level) %in% unlist(terms))
  if (!named_well || any(lengths(ref_level) != 1)) {
    fail("{.arg ref_level} must be one level, or levels named by columns of {.arg fixed.effects}.")
  }
  lapply(ref_level, as.character)
}

# The names that mark a reference level, the likeliest first.
reference_words <- c(
  "control",
  "controls",
  "ctrl",
  "ctl",
  "healthy",
  "hc",
  "normal",
  "untreated",
  "unstimulated",
  "unstim",
  "uninfected",
  "vehicle",
  "veh",
  "dmso",
  "pbs",
  "mock",
  "sham",
  "placebo",
  "baseline",
  "pre",
  "before",
  "wildtype",
  "wt",
  "reference",
  "ref"
)

# Makes `level` the first level of a factor. If it is NULL, the default reference is used.
with_reference <- function(values, level, name) {
  if (!is.factor(values)) {
    return(values)
  }
  level <- level %||% default_reference(levels(values))
  if (!level %in% levels(values)) {
    fail(c(
      "{.arg ref_level} is {.val {level}}, which is not a level of {.val {name}}.",
      i = "Its levels are {.val {levels(values)}}."
    ))
  }
  stats::relevel(values, level)
}

# Returns the level that is called control or the like, or else the first. Levels that are not in alphabetical order
# were put in that order on purpose, so their first is always kept.
default_reference <- function(levels) {
  is_sorted <- function(keys) !is.unsorted(order(keys, method = "radix"))
  lower <- tolower(levels)
  whole <- match(gsub("[^a-z]", "", lower), reference_words)
  rank_of_words <- function(words) min(match(words, reference_words), Inf, na.rm = TRUE)
  # A word may also be part of a name. So "healthy donor" is a reference, but "non-healthy" is not. If several names
  # have such words, the likeliest word wins, so "WT ctrl" is chosen over "WT treated".
  in_part <- ifelse(grepl("^(no[nt]?|anti)[^a-z]", lower), Inf, vapply(strsplit(lower, "[^a-z]+"), rank_of_words, 0))
  rank <- ifelse(is.na(whole), 100 + in_part, whole)
  if (is_sorted(levels) || is_sorted(lower) || !is.unsorted(levels)) levels[which.min(rank)] else levels[1]
}

# Groups coded 1, 2, 3 look just like doses, and a straight line through groups can hide a real effect. So the user
# must say which they are.
refuse_numbered_groups <- function(variables, slope) {
  if (!rlang::is_bool(slope) && !(is.character(slope) && all(slope %in% names(variables)))) {
    fail("{.arg slope} must be TRUE, FALSE, or columns of {.arg fixed.effects}, not {describe(slope)}.")
  }
  for (name in if (!isTRUE(slope)) setdiff(names(Filter(is.double, variables)), slope)) {
    values <- variables[[name]]
    ends <- range(values)
    if (ends[1] %in% 0:1 && diff(ends) >= 2 && diff(ends) < 1000 && setequal(values, seq(ends[1], ends[2]))) {
      fail(
        c(
          "{.val {name}} holds the numbers {ends[1]} to {ends[2]}, which could be groups or amounts.",
          i = "For groups, set {.code ref_level = c({name} = {ends[1]})}, or make the column a factor.",
          i = "For a straight line through them, set {.code slope = TRUE}."
        ),
        "cellshift_numbered_groups"
      )
    }
  }
}
