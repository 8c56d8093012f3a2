# A design says what is compared with what, and in which samples. It is made from the metadata alone.
#
# A "term" is a vector of column names: one name, or several for an interaction or a nesting. "Codes" number the
# distinct values of something from 1. A "unit" is one replicate in one condition, so a paired donor has two.
# docs/designs.md explains replicates and blocks.

# The fields of a design. Those marked * have a value for each kept cell.
design_fields <- c(
  "kept", # the rows of the metadata that have every value
  "types", # * the cell types
  "fixed", # the fixed terms, each a vector of column names, with the `tested` one last
  "tested",
  "variables", # * the columns of the fixed terms
  "coefficients", # for each fixed term, the levels that its coefficients stand for
  "contrasts", # a table that describes the tested term's coefficients
  "condition", # * codes of the conditions that the tested term tells apart
  "random_terms", # the random terms, each a vector of column names
  "labels", # * their columns
  "random", # * their codes
  "samples", # * the codes of the finest random term, which is called `sample_term`
  "sample_term",
  "sample_names",
  "paired_by", # the random terms that occur in more than one condition
  "is_overall", # whether the contrasts of each type are combined into one test
  "replicate", # * the codes of the replicates, which are the levels of `replicate_term`
  "replicate_term",
  "replicate_names",
  "blocks", # * the random terms whose effects are estimated and removed
  "same_as_condition", # the random terms that have one level in each condition
  "within", # the condition's columns that vary within replicates
  "along", # the one of them, if any, that varies from cell to cell
  "unit", # * the codes of each replicate in each condition
  "unit_names",
  "adjusted", # the fixed terms, less any that only names the replicates
  "varying" # the columns and blocks that vary within units
)

# Builds a design. `meta` has a row for each cell, or for each of whatever `noun` names, such as samples. `types`
# gives the cell type of each row, and `asked` comes from design_request().
new_design <- function(meta, types, asked, noun = "cell") {
  fixed <- fixed_terms(asked$fixed.effects, meta)
  references <- reference_levels(asked$ref_level, fixed)
  tested <- fixed[[length(fixed)]]
  random_terms <- random_terms(asked$random.effects, meta, tested)

  read_fixed <- function(name) read_variable(meta, name, name %in% names(references))
  read_random <- function(name) as_labels(read_column(meta, name, "random.effects"))
  variables <- sapply(unique(c(tested, unlist(fixed))), read_fixed, simplify = FALSE)
  labels <- sapply(as.character(unique(unlist(random_terms))), read_random, simplify = FALSE)

  kept <- complete_cells(c(variables, labels, list(clusters = types)), noun)
  if (length(kept) < nrow(meta)) {
    keep <- function(values) if (is.factor(values)) as_labels(values[kept]) else values[kept]
    variables <- lapply(variables, keep)
    labels <- lapply(labels, keep)
    types <- types[kept]
  }
  for (name in union(condition_columns(fixed, variables), names(references))) {
    variables[[name]] <- with_reference(variables[[name]], references[[name]], name)
  }
  check_fixed_effects(fixed, variables)
  refuse_numbered_groups(variables, asked$slope %||% FALSE)

  coefficients <- lapply(fixed, term_levels, variables)
  condition <- combine_codes(variables[condition_columns(fixed, variables)])
  random <- lapply(random_terms, function(term) combine_codes(labels[term]))
  names(random) <- vapply(random_terms, term_label, "")
  fields <- list(
    kept = kept,
    types = types,
    fixed = fixed,
    tested = tested,
    variables = variables,
    coefficients = coefficients,
    contrasts = wanted_contrasts(tested, variables, asked$contrasts %||% "reference"),
    is_overall = identical(asked$contrasts, "overall"),
    condition = condition,
    random_terms = random_terms,
    labels = labels,
    random = random
  )
  fields <- c(fields, describe_samples(random, random_terms, labels, condition))
  fields <- c(fields, describe_replicates(fields))
  stats::setNames(fields[design_fields], design_fields)
}

cells_design <- function(cells, asked) {
  new_design(cell_data(cells), cell_types(cells, asked$clusters), asked)
}

cell_types <- function(cells, clusters) {
  as_labels(
    if (is.null(clusters)) {
      private(cells)$identities %||% rep("all", ncol(cells))
    } else {
      per_cell(cells, clusters, "clusters")
    }
  )
}

# The samples are the levels of the random term that has the most levels. A term pairs the samples if any of its
# levels occurs in more than one condition.
describe_samples <- function(random, random_terms, labels, condition) {
  if (length(random) == 0) {
    return(list())
  }
  levels <- vapply(random, max, 0L)
  spans <- function(codes) !lies_within(codes, condition)
  finest <- which.max(levels)
  samples <- random[[finest]]
  first <- match(seq_len(levels[finest]), samples)
  labels <- lapply(labels[random_terms[[finest]]], `[`, first)
  list(
    samples = samples,
    sample_term = names(finest),
    sample_names = do.call(paste, c(unname(labels), sep = ":")),
    paired_by = names(Filter(spans, random))
  )
}

complete_cells <- function(columns, noun = "cell") {
  gappy <- Filter(anyNA, columns)
  if (length(gappy) == 0) {
    return(seq_along(columns[[1]]))
  }
  missing <- Reduce(`|`, lapply(gappy, is.na))
  if (all(missing)) {
    fail("Every {noun} has a missing value in {.or {.val {unique(names(gappy))}}}.")
  }
  tell("Dropped {count_of(sum(missing), noun)} with a missing value in {.or {.val {unique(names(gappy))}}}.")
  which(!missing)
}

# The columns that define the conditions: the tested columns, and any factors that interact with them.
condition_columns <- function(fixed, variables) {
  tested <- fixed[[length(fixed)]]
  partners <- unlist(Filter(function(term) any(term %in% tested), fixed))
  union(tested, Filter(function(name) is.factor(variables[[name]]), partners))
}

# Returns the model as an lme4 formula. It is built from symbols, so that no column name is parsed as R code.
design_formula <- function(design) {
  join <- function(operator, parts) Reduce(function(a, b) call(operator, a, b), parts)
  as_call <- function(term) join(":", lapply(term, as.name))
  last <- length(design$fixed)
  random <- lapply(design$random_terms, function(term) call("(", call("|", 1, as_call(term))))
  right <- join("+", c(lapply(c(design$fixed[last], design$fixed[-last]), as_call), random))
  stats::as.formula(call("~", quote(y), right), env = globalenv())
}

# Stops or warns if the design does not suit `method`, which is as in new_study(). `left_out` says whether the user
# left out `random.effects`.
check_replicates <- function(design, cells, method, left_out) {
  if (method != "published" && left_out) {
    refuse_ignored_samples(names(cell_data(cells)))
  }
  if (method != "calibrated" && (design$is_overall || max(design$contrasts$coding) > 1)) {
    fail("The published method compares each level with one reference, so leave {.arg contrasts} out.")
  }
  if (method != "calibrated" && lacks_sample_term(design)) {
    caution(
      c(
        "{.val {design$paired_by}} occur{?s/} in more than one condition, and the model is fitted as given.",
        x = "It ignores noise between one donor's samples, so its p-values and intervals are too confident.",
        i = "Add {.val {sample_term_for(design)}} to {.arg random.effects}."
      ),
      "cellshift_paired_published"
    )
  }
}

# Whether even the finest random term spans conditions, as it does when only paired donors are named.
lacks_sample_term <- function(design) {
  any(design$sample_term %in% design$paired_by)
}

sample_term_for <- function(design) {
  paste0(design$sample_term, ":", term_label(design$tested))
}

# If the tested term is also part of an interaction, its effect is measured with the other columns of that
# interaction at their reference level, or at zero for a number. Returns those values, named by column.
held_at <- function(design) {
  wider <- Filter(function(term) all(design$tested %in% term), design$fixed)
  partners <- design$variables[setdiff(unlist(wider), design$tested)]
  vapply(partners, function(values) levels(values)[1] %||% "0", "")
}

# The summary of the design that is stored in a result, for its printout and report.
describe_design <- function(design) {
  list(
    tested = term_label(design$tested),
    covariates = vapply(design$fixed[-length(design$fixed)], term_label, ""),
    held_at = held_at(design),
    random = vapply(design$random, max, 0L),
    paired_by = design$paired_by,
    replicates = replicates_in_words(design),
    directions = design$contrasts
  )
}

# Each cell's value of the tested term, as one column.
tested_values <- function(design, rows = TRUE) {
  columns <- lapply(design$variables[design$tested], `[`, rows)
  if (length(columns) == 1) columns[[1]] else droplevels(interaction(columns, sep = ":", lex.order = TRUE))
}
