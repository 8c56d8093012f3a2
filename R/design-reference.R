# Which level the others are compared with.

is_unnamed_level <- function(asked) {
  length(asked$ref_level) == 1 && is.null(names(asked$ref_level))
}

# `ref_level` as a list named by variable. An unnamed level belongs to the first tested one.
reference_levels <- function(asked, fixed) {
  levels <- lapply(asked$ref_level, as.character)
  if (is_unnamed_level(asked)) {
    names(levels) <- first_tested(fixed)
  }
  if (!all(rlang::names2(levels) %in% names(fixed$variables)) || any(lengths(levels) != 1)) {
    fail("{.arg ref_level} must be one level, or levels named by columns of {.arg fixed.effects}.")
  }
  levels
}

# The names that mark a reference level, the likeliest first.
# fmt: skip
reference_words <- c(
  "control", "controls", "ctrl", "ctl", "healthy", "hc", "normal", "untreated", "unstimulated", "unstim", "uninfected",
  "vehicle", "veh", "dmso", "pbs", "mock", "sham", "placebo", "baseline", "pre", "before", "wildtype", "wt",
  "reference", "ref"
)

# Makes `level` the first level of a factor. If it is NULL, the default reference is used.
with_reference <- function(values, level, name) {
  if (!is.factor(values)) {
    return(values)
  }
  level <- level %||% default_reference(levels(values))
  if (!level %in% levels(values)) {
    fail(
      "{.arg ref_level} is {.val {level}}, which is not a level of {.val {name}}.",
      i = "Its levels are {.val {levels(values)}}."
    )
  }
  stats::relevel(values, level)
}

# Returns the level whose whole name is control or the like, or else the first. Levels that are not in
# alphabetical order were put in that order on purpose, so their first is always kept.
default_reference <- function(levels) {
  is_sorted <- function(keys) !is.unsorted(order(keys, method = "radix"))
  lower <- tolower(levels)
  rank <- match(gsub("[ ._-]", "", lower), reference_words, length(reference_words) + 1)
  if (is_sorted(levels) || is_sorted(lower) || !is.unsorted(levels)) levels[which.min(rank)] else levels[1]
}
