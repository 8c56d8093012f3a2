# How an analysis of expression reads a cell_set's values.

# Decides how to normalise the values. `asked` has the user's `normalize`, `cofactor` and `features`. `for_counts`
# is the normalisation that "auto" chooses for counts.
#
# Returns the `cells` to read, and a `recipe` for them. The recipe has the `method`, whether its choice was
# `automatic`, the positions of the `features` in those cells, and the values `described` in words. For intensities
# it also has the `cofactor` and its `reason`.
choose_values <- function(cells, asked, for_counts, threads, is_published = for_counts == "pearson") {
  normalize <- check_choice(asked$normalize, c("auto", count_normalizations, "asinh", "none"), "normalize")
  are_genes <- is_gene(cells)
  features <- choose_features(asked_features(asked, cells), cells)
  values <- values_of(cells)
  if (normalize == "asinh" || normalize == "auto" && (is.numeric(asked$cofactor) || values$kind == "intensities")) {
    read <- asinh_reading(cells, asked$cofactor, features)
    if (is.null(asked$features) && length(features) %in% seq_len(nrow(cells) - 1)) {
      others <- toString(marker_names(cells)[-features], 200)
      read$recipe$described <- paste0(read$recipe$described, ", without ", others)
    }
    return(read)
  }
  method <- if (normalize == "auto") automatic_method(values, for_counts, is_published) else normalize
  recipe <- list(method = method, automatic = normalize == "auto")
  recipe$described <- if (method != "none") {
    counts <- if (values$kind %in% c("counts", "normalised")) describe_kind(values) else "taken as counts"
    sprintf("%s with the \"%s\" normalisation", counts, method)
  } else if (recipe$automatic) {
    describe_kind(list(kind = "given"))
  } else {
    "with no normalisation"
  }
  if (method != "none") {
    cells <- as_counts(cells, values)
  }
  # Features that are not genes are dropped, so that they do not add to a cell's depth, unless the user chose them.
  has_no_gene <- length(features) > 0 && !any(are_genes[features])
  kept <- if (has_no_gene) which(!are_genes) else sort(union(which(are_genes), features))
  if (length(kept) < nrow(cells)) {
    recipe$described <- paste0(recipe$described, ", without ", describe_other_features(cells, -kept))
    cells <- cells[kept, ]
  }
  recipe$features <- if (!is.null(features) && !identical(features, kept)) match(features, kept)
  list(cells = cells, recipe = recipe)
}

count_normalizations <- c("relative", "pearson", "log")

automatic_method <- function(values, for_counts, is_published) {
  # The published method takes normalised values as they are.
  switch(
    if (is_published && values$kind %in% c("normalised", "processed")) "given" else values$kind,
    counts = if (values$are_whole) for_counts else "relative",
    normalised = for_counts,
    given = "none",
    fail(
      "{values$doubt} Say what they are with {.arg normalize}.",
      i = "For RNA, give the counts. If these are counts, set {.code normalize = \"relative\"}.",
      i = "For cytometry, set {.code normalize = \"asinh\"}.",
      i = "To use them as they are, with no allowance for sequencing depth, set {.code normalize = \"none\"}.",
      class = "cellshift_unclear_values"
    )
  )
}

# If the values are normalised, returns a view of the cells that recovers their counts as they are read.
as_counts <- function(cells, values) {
  if (values$kind == "normalised") {
    private(cells)$parts <- lapply(private(cells)$parts, `[[<-`, "change", values$form)
    private(cells)$values <- list(kind = "counts", are_whole = TRUE)
  }
  cells
}

asinh_reading <- function(cells, cofactor, features) {
  chosen <- features %||% seq_len(nrow(cells))
  if (is.numeric(cofactor) && is.null(names(cofactor)) && length(cofactor) == nrow(cells)) {
    cofactor <- cofactor[chosen]
  }
  recipe <- choose_cofactor(cofactor, cells, NULL, chosen)
  recipe$described <- describe_cofactor(recipe$cofactor, recipe$reason)
  recipe$method <- if (is.null(recipe$cofactor) || anyNA(recipe$cofactor)) "none" else "asinh"
  recipe$features <- features
  if (!is.null(recipe$cofactor)) {
    recipe$cofactor <- replace(rep(recipe$cofactor[1], nrow(cells)), chosen, recipe$cofactor)
  }
  # The method "asinh" transforms every marker. If only some need it, each part transforms those as it is read.
  if (anyNA(recipe$cofactor)) {
    private(cells)$parts <- lapply(private(cells)$parts, function(part) {
      `[[<-`(part, "change", list(cofactor = recipe$cofactor[part$destination %||% TRUE]))
    })
  }
  list(cells = cells, recipe = recipe)
}
