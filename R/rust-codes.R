# Combinations of labels, as integer codes.

# Integer codes, from one and in order of appearance, of the combinations of some vectors.
combine_codes <- function(vectors) {
  is_coded <- function(values) typeof(values) == "integer" && !anyNA(values) && min(unclass(values), 1L) > 0
  code <- function(values) {
    if (is_coded(values)) {
      values
    } else if (is.character(values)) {
      data.table::chmatch(values, values)
    } else {
      match(values, unique(values))
    }
  }
  call_rust(wrap__combine_factors, lapply(vectors, code))
}

# Whether each level of `codes`, from combine_codes(), falls in one level of `other`.
lies_within <- function(codes, other) {
  max(combine_codes(list(codes, other))) == max(codes)
}
