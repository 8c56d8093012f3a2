# Helpers for groups that are given as integer codes, counting from one.

# Where each code first occurs.
first_of_each <- function(codes) {
  match(seq_len(max(codes, 0L, na.rm = TRUE)), codes)
}

varies_within <- function(values, codes) {
  values <- unclass(values)
  first <- first_of_each(codes)[codes]
  !identical(as.vector(values), as.vector(if (is.matrix(values)) values[first, ] else values[first]))
}
