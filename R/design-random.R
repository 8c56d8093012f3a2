# Random effects, and the independent units that they define.

# The calibrated method's time grows with the cube of the units in a cell type.
most_units <- 2500

# Each term is a vector of column names: "a:b" is one term, and "a/b" is "a" and "a:b".
random_terms <- function(random.effects, meta, tested) {
  if (length(random.effects) > 0 && (!is.character(random.effects) || anyNA(random.effects))) {
    fail("{.arg random.effects} must name columns, not {describe(random.effects)}.")
  }
  expand <- function(term) {
    nested <- lapply(split_term(term, "/", meta), split_term, ":", meta)
    lapply(seq_along(nested), function(depth) unique(unlist(nested[seq_len(depth)])))
  }
  terms <- unlist(lapply(random.effects, expand), recursive = FALSE)
  # In "condition/sample" the condition only says where the samples lie.
  is_nest <- function(term) all(term %in% tested) && length(terms) > 1
  Filter(Negate(is_nest), as.list(terms[!duplicated(lapply(terms, sort))]))
}

# Stops if the metadata has a column of samples, since leaving it out is nearly always a slip.
refuse_ignored_samples <- function(meta, tested, condition, types) {
  words <- "sample|donor|patient|subject|individual|participant|mouse|animal|replicate|specimen|orig.ident"
  is_named_so <- grepl(words, names(meta), ignore.case = TRUE) |
    grepl("^(rep|ind|id|pid|pt|pat|subj|line|case)([^a-z]|$)", names(meta), ignore.case = TRUE)
  holds_samples <- function(at) {
    values <- meta[[at]]
    is_label <- is.character(values) || is.factor(values)
    if (!is_plain_vector(values) || !(is_label || is.numeric(values) && rlang::is_integerish(values))) {
      return(FALSE)
    }
    codes <- combine_codes(list(values))
    if (max(codes) < 2 || max(codes) > length(codes) / 2) {
      return(FALSE)
    }
    # Whatever its name, a column that subdivides the conditions and not the types is suspect.
    is_named_so[at] ||
      max(codes) >= 2 * max(condition) &&
        lies_within(codes, condition) &&
        (nlevels(types) == 1 || !lies_within(codes, types))
  }
  suspects <- names(meta)[Filter(holds_samples, which(!names(meta) %in% tested))]
  if (length(suspects) > 0) {
    fail(
      c(
        "{.arg random.effects} is left out, but the metadata has samples or donors in {.val {suspects}}.",
        x = "Cells of one sample are not replicates, and treating them so gives false positives.",
        i = "Set {.code random.effects = {encodeString(suspects[1], quote = '\"')}}.",
        i = "To describe only these cells and not a population, set {.code random.effects = NULL}."
      ),
      "cellshift_ignored_samples"
    )
  }
}

# The units of one type's cells. `random` and `condition` are codes; `samples` is the finest term.
type_units <- function(random, samples, condition, is_redundant) {
  of_cell <- combine_codes(c(random, list(condition)))
  first <- match(seq_len(max(of_cell)), of_cell)
  is_group <- function(codes) max(codes) < length(first) && !is_redundant(codes)
  by_condition <- function(codes) combine_codes(list(codes, condition))
  # A sample split over a crossed effect, such as a batch, still shares its noise in each condition.
  groups <- Filter(is_group, unique(c(random, list(by_condition(samples)))))
  # Another term may be donors too, or only cohorts. The data will show whether it has such noise.
  possible <- Filter(is_group, setdiff(lapply(random, by_condition), groups))
  list(
    of_cell = of_cell,
    first = first,
    groups = lapply(groups, `[`, first),
    possible_groups = lapply(possible, `[`, first),
    samples = samples[first]
  )
}

# Without samples, each condition's cells are dealt at random into batches that stand in for them.
pseudo_units <- function(condition, conditions = max(condition)) {
  batches <- max(2, 40 %/% conditions)
  dealt <- sample.int(length(condition))
  dealt <- dealt[order(condition[dealt])]
  batch <- integer(length(condition))
  batch[dealt] <- seq_along(dealt) %% batches
  of_cell <- combine_codes(list(condition, batch))
  list(of_cell = of_cell, groups = list(), possible_groups = list(), samples = rep(1L, max(of_cell)))
}
