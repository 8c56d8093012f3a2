# Small steps on lists and vectors that base R has no name for.

# Joins the lists or vectors that `f` gives for each of `items`.
flat_map <- function(items, f, ...) {
  do.call(c, lapply(unname(items), f, ...))
}

# Unlike factor(), this neither checks nor copies the codes.
coded_factor <- function(codes, levels) {
  structure(codes, levels = as.character(levels), class = "factor")
}

factor_in_order <- function(labels) {
  factor(labels, unique(labels))
}

nan_as_na <- function(values) {
  replace(values, is.nan(values), NA)
}

# Unlike duplicated(), this marks the first of the twins too.
has_twin <- function(values) {
  values %in% values[duplicated(values)]
}

# The position of each of `wanted` among some names, or NA. Each of `spellings` has one way of writing all those names,
# and each of `keys` makes names looser than the key before. The first to fit is taken, unless it fits two names.
match_loosely <- function(wanted, spellings, keys) {
  found <- rep(NA_integer_, length(wanted))
  for (key in keys) {
    for (names in spellings) {
      own <- key(names)
      own[is.na(names) | !nzchar(own) | has_twin(own)] <- NA
      found <- ifelse(is.na(found), match(key(wanted), own, incomparables = NA), found)
    }
  }
  found
}

# `name`, with a suffix if it is among those `taken`.
new_name <- function(name, taken) {
  utils::tail(make.unique(c(taken, name)), length(name))
}
