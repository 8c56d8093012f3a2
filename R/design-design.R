# A design says what is compared with what, and in which samples. It is made from the metadata alone.
#
# Its "samples" are the distinct combinations of the columns that it uses. "Codes" number the distinct values of
# something from 1. A "unit" is one replicate in one condition, so a paired donor has two. docs/designs.md explains
# replicates and blocks. The fields are:
#   asked                  the request
#   sample                 for each row of the metadata, its sample, or NA if it lacks a value
#   table, variables       for each sample, its columns, and its values of the formula's variables
#   terms, tested_terms    the fixed terms, with the tested ones last, and `tested` for the variables of those
#   conditions, condition  the variables that the test tells apart, and each sample's code of them
#   random_terms, random   the random terms' columns, and each sample's codes of them
#   stratum                codes of the blocks and other groups that hold whole replicates
# describe_samples(), describe_replicates() and describe_contrasts() list the fields that they add.

# `meta` has a row for each cell, or for each of whatever `noun` names. If those rows have `types`, one that has none
# is left out too.
new_design <- function(meta, asked, types = NULL, noun = "cell") {
  fixed <- fixed_terms(asked, names(meta))
  tested <- unique(unlist(fixed$tested_terms))
  random <- random_terms(c(asked$random.effects, stated_replicates(asked, names(meta))), names(meta), tested)
  samples <- design_samples(meta, unlist(fixed$sources), unlist(random), types, noun)
  variables <- evaluate_variables(fixed, samples$table, asked)
  conditions <- union(tested, unlist(Filter(function(term) any(term %in% tested), fixed$terms)))
  references <- reference_levels(asked, fixed)
  for (name in union(conditions, names(references))) {
    variables[[name]] <- with_reference(variables[[name]], references[[name]], name)
  }
  check_tested(variables[tested])
  design <- c(
    list(asked = asked, variables = variables, tested = tested, conditions = conditions, random_terms = random),
    samples,
    fixed[c("terms", "tested_terms", "sources", "by", "at_reference")]
  )
  if (length(random) == 0) {
    design <- with_dealt_cells(design, types)
  }
  design$condition <- variable_codes(design$variables[conditions], nrow(design$table))
  design$random <- lapply(random, function(term) combine_codes(lapply(design$table[term], as_labels)))
  design <- c(design, describe_samples(design))
  with_model(c(design, describe_replicates(design)), bare_numbers(fixed, design$variables, asked$slope))
}

# Returns the `table` of samples, and the `sample` of each row of `meta`.
design_samples <- function(meta, fixed, random, types, noun) {
  read <- function(names, argument) sapply(unique(unname(names)), read_column, meta = meta, argument, simplify = FALSE)
  columns <- c(read(fixed, "fixed.effects"), read(setdiff(random, fixed), "random.effects"))
  codes <- combine_codes(c(unname(columns), if (anyNA(types)) list(is.na(types))))
  first <- first_of_each(codes)
  table <- lapply(columns, function(values) unname(values[first]))
  as_known <- function(values) if (is_number(values)) values else as_labels(values)
  kept <- complete_rows(c(lapply(table, as_known), list(clusters = types[first])), noun, tabulate(codes))
  is_whole <- length(kept) == length(first)
  list(table = list2DF(lapply(table, `[`, kept)), sample = if (is_whole) codes else match(codes, kept))
}

# The positions at which none of `columns` is missing. Each position stands for so many of `noun`.
complete_rows <- function(columns, noun = "cell", sizes = 1) {
  gappy <- Filter(anyNA, columns)
  is_missing <- Reduce(`|`, lapply(gappy, is.na), logical(length(columns[[1]])))
  if (all(is_missing)) {
    fail("Every {noun} has a missing value in {.or {.val {unique(names(gappy))}}}.")
  }
  if (any(is_missing)) {
    tell(paste(
      "Dropped {count_of(sum(sizes * is_missing), noun)} with a missing value",
      "in {.or {.val {unique(names(gappy))}}}."
    ))
  }
  which(!is_missing)
}

check_tested <- function(variables) {
  for (name in names(Filter(function(values) NROW(unique(values)) < 2, variables))) {
    fail(
      "The tested effect {.val {name}} has only one level, {.val {as.character(variables[[name]][1])}}.",
      i = "The first of {.arg fixed.effects} must be the condition, with two levels or more."
    )
  }
}

# If there are no samples, the cells of each type and condition are divided at random into batches, which stand in for
# replicates. Their codes are the field `dealt`.
with_dealt_cells <- function(design, types) {
  count <- nrow(design$table)
  steady <- Filter(function(values) !is_along_cells(values, rep(1L, count)), design$variables[design$conditions])
  kept <- which(!is.na(design$sample))
  condition <- variable_codes(steady, count)[design$sample[kept]]
  order <- sample.int(length(kept))
  order <- order[order(as.integer(types[kept] %||% condition)[order], condition[order])]
  batch <- replace(condition, order, seq_along(order) %% max(2, 40 %/% max(condition)) + 1L)
  sample <- combine_codes(list(design$sample[kept], batch))
  first <- first_of_each(sample)
  before <- design$sample[kept[first]]
  design$sample[kept] <- sample
  design$table <- list2DF(lapply(design$table, `[`, before))
  design$variables <- lapply(design$variables, rows_of_variable, before)
  c(design, list(dealt = combine_codes(list(condition[first], batch[first]))))
}

# The random term with the most levels is called `sample_term`, and has the codes `finest` and the `sample_names`.
# The terms `paired_by` have a level that occurs in more than one condition.
describe_samples <- function(design) {
  if (length(design$random) == 0) {
    return(list())
  }
  at <- which.max(vapply(design$random, max, 0L))
  steps <- Filter(is.factor, design$variables[design$conditions])
  condition <- variable_codes(c(design$variables[design$tested], steps), nrow(design$table))
  list(
    finest = design$random[[at]],
    sample_term = names(at),
    sample_names = level_names(design$table[design$random_terms[[at]]], design$random[[at]]),
    paired_by = names(Filter(function(codes) !lies_within(codes, condition), design$random))
  )
}

# A name for each of `codes`, from the values that `columns` have there.
level_names <- function(columns, codes) {
  do.call(paste, c(unname(lapply(columns, `[`, first_of_each(codes))), sep = ":"))
}

# Adds the model matrix and the contrasts. A covariate among the plain `numbers` that may be a label is fitted as
# groups, which is right whichever it is, if the replicates can afford that.
with_model <- function(design, numbers) {
  is_label <- function(name) !design$asked$is_published && may_be_labels(design$variables[[name]], design$replicate)
  grouped <- Filter(is_label, setdiff(numbers, design$conditions))
  for (name in Filter(function(name) are_consecutive(design$variables[[name]]), setdiff(numbers, grouped))) {
    ask_groups_or_line(name, design$variables[[name]])
  }
  design$variables[grouped] <- lapply(design$variables[grouped], as_labels)
  groups <- c(Filter(is.factor, design$variables[setdiff(names(design$variables), design$conditions)]), design$blocks)
  groups <- Filter(function(values) !varies_within(values, design$replicate), groups)
  design$stratum <- variable_codes(groups, length(design$unit))
  design <- structure(c(design, describe_contrasts(design)), class = "cellshift_design")
  if (length(grouped) > 0) {
    everyone <- seq_along(design$unit)
    rows <- sample_contrasts(design, everyone, rep(1e6, length(everyone)), is_strict = FALSE)$contrasts
    if (any(vapply(rows, function(own) NROW(own$design) - NCOL(own$design) < 4, TRUE))) {
      ask_groups_or_line(grouped[1], design$table[[grouped[1]]])
    }
    tell("The numbers of {.val {grouped}} may be labels, so they were fitted as groups. For a line, set {.arg slope}.")
  }
  design
}

# Returns the model as an lme4 formula. It is built from symbols, so that no column name is parsed as R code.
design_formula <- function(design) {
  join <- function(operator, parts) Reduce(function(a, b) call(operator, a, b), parts)
  as_call <- function(term) join(":", lapply(term, as.name))
  random <- lapply(unname(design$random_terms), function(term) call("(", call("|", 1, as_call(term))))
  right <- join("+", c(lapply(unique(c(design$tested_terms, design$terms)), as_call), random))
  stats::as.formula(call("~", quote(y), right), env = globalenv())
}

tested_label <- function(design) {
  paste(vapply(design$tested_terms, term_label, ""), collapse = " + ")
}

# What a result records of its design, for its printout and report.
describe_design <- function(design) {
  list(
    tested = tested_label(design),
    covariates = vapply(setdiff(design$terms, design$tested_terms), term_label, ""),
    random = vapply(design$random, max, 0L),
    paired_by = design$paired_by,
    replicates = replicates_in_words(design),
    directions = design$contrasts,
    asked = kept_request(design$asked),
    version = own_version()
  )
}
