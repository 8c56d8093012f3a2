# What a cell_set's values are, and so how an analysis of expression reads them.

# `asked` has the user's normalize, cofactor and features, and `for_counts` is the normalisation that
# "auto" gives to counts. Returns the `cells` to read, and the `recipe` for them: its `method`, whether
# that was `automatic`, the positions of the `features` in those cells, and for asinh the `cofactor`
# with its `reason`.
choose_values <- function(cells, asked, for_counts, threads) {
  normalize <- check_choice(asked$normalize, c("auto", count_normalizations, "asinh", "none"), "normalize")
  features <- choose_features(asked$features, cells)
  if (normalize == "auto" && (is.numeric(asked$cofactor) || holds_intensities(cells))) {
    normalize <- "asinh"
  }
  recipe <- if (normalize == "asinh") {
    asinh_recipe(cells, seq_len(ncol(cells)), asked$cofactor, features)
  } else if (normalize == "auto") {
    list(method = if (looks_like_counts(cells, threads)) for_counts else "none", automatic = TRUE)
  } else {
    list(method = normalize)
  }
  recipe$features <- features
  list(cells = cells, recipe = recipe)
}

count_normalizations <- c("relative", "pearson", "log")

# A few cells are enough to rule counts out, which saves normalised data a whole pass.
looks_like_counts <- function(cells, threads) {
  found <- survey(cells, list(evenly_spaced(private(cells)$columns, 64)), threads)
  # Scaled values and residuals, which go below zero, can be large too.
  if (!found$whole_numbers && found$largest > if (found$smallest >= 0) 25 else 500) {
    caution(
      c(
        "The values are not whole numbers, so they were taken as normalised, yet they reach {round(found$largest)}.",
        i = "For estimated counts or TPM, set {.code normalize = \"relative\"}.",
        i = "For cytometry, set {.code normalize = \"asinh\"}.",
        i = "To use them as they are, set {.code normalize = \"none\"}."
      ),
      "cellshift_large_values"
    )
  }
  are_counts(found)
}

# `analysis` has a recipe's method as `normalize`, its `automatic`, and any `transformation` in words.
describe_values <- function(analysis) {
  analysis$transformation %||%
    if (analysis$normalize != "none") {
      sprintf("raw counts with the \"%s\" normalisation", analysis$normalize)
    } else if (analysis$automatic) {
      "taken as already normalised"
    } else {
      "with no normalisation"
    }
}
