# Helpers for groups that are given as integer codes, counting from one.

# Where each code first occurs.
first_of_each <- function(codes) {
  match(seq_len(max(codes)), codes)
}

varies_within <- function(values, codes) {
  values <- unclass(values)
  !identical(as.vector(values), as.vector(values[first_of_each(codes)][codes]))
}
