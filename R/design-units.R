# Divides a design's samples into units, each of which is one replicate in one condition.

# The most units that a cell type may have. More are likelier to be cells than samples.
most_units <- 25000
# The limit for the methods whose time grows with the cube of the samples or levels.
most_crossed <- 2500

# Whether a variable differs from cell to cell, as pseudotime does. It then has so many values in each of `groups`
# that they cannot stand for samples.
is_along_cells <- function(values, groups) {
  !is.factor(values) && max(variable_codes(list(groups, values), length(groups))) > 24 * max(groups)
}

refuse_per_cell <- function(design, reason, ...) {
  if (length(design$per_cell) > 0) {
    fail(paste0("{.val {design$per_cell}} differ{?s/} from cell to cell, ", reason, "."), ...)
  }
}

# The factors among the fixed terms that pair the samples. Each is treated as a random term.
pairing_covariates <- function(design) {
  is_pairing <- function(name) {
    codes <- combine_codes(design$variables[name])
    holds <- vapply(design$random, lies_within, TRUE, codes)
    is_one_each <- all(vapply(design$variables[design$conditions], is.factor, TRUE)) &&
      max(design$finest) == max(combine_codes(list(codes, design$condition)))
    any(holds) && !lies_within(codes, design$condition) && (is_donor_name(name) || is_one_each && max(codes) > 2)
  }
  alone <- setdiff(names(Filter(is.factor, design$variables)), unlist(design$terms[lengths(design$terms) > 1]))
  Filter(is_pairing, setdiff(alone, design$conditions))
}

# Returns these fields of a design:
#   replicate            each sample's code of the replicates, which are the `replicate_names` of `replicate_term`
#   blocks               the random terms whose effects are estimated and removed, as codes
#   same_as_condition    the random terms that have one level in each condition
#   adjusted             the fixed terms, less any that only names the replicates
describe_replicates <- function(design) {
  if (length(design$random) == 0) {
    found <- list(replicate = design$dealt, adjusted = design$terms)
    return(c(found, describe_units(c(design, found), rep(1L, length(design$dealt)))))
  }
  pairing <- pairing_covariates(design)
  added <- rlang::set_names(as.character(setdiff(pairing, names(design$random))))
  random <- c(design$random, lapply(added, function(name) combine_codes(design$variables[name])))
  terms <- c(design$random_terms, as.list(added))
  # A random slope of the condition states that each of those groups gives its own estimate.
  is_tested <- function(columns) any(columns %in% unlist(design$sources[design$tested]))
  outermost <- function(text) names(random_terms(text, names(design$table)))[1]
  responding <- names(random) %in% vapply(names(Filter(is_tested, design$asked$random_slopes)), outermost, "")
  roles <- choose_replicates(random, terms, design$condition, design$asked, responding)
  replicate <- random[[roles$replicate]]
  found <- list(
    replicate = replicate,
    replicate_term = roles$replicate,
    replicate_names = level_names(c(design$table, design$variables)[terms[[roles$replicate]]], replicate),
    blocks = random[roles$blocks],
    same_as_condition = roles$same,
    adjusted = setdiff(design$terms, as.list(pairing))
  )
  c(found, describe_units(c(design, found), design$finest))
}

# Returns these fields of a design:
#   unit, unit_names   each sample's code of the units, and their names
#   per_cell, along    the variables that differ from cell to cell, and the one of them, if any, that is a condition
#   within             the variables of each replicate's own regression
#   varying            the covariates and blocks that vary within units
describe_units <- function(design, finest) {
  variables <- design$variables[unique(unlist(design$adjusted))]
  count <- length(finest)
  varying_in <- function(codes, among = variables) names(Filter(function(own) varies_within(own, codes), among))
  along <- Filter(function(name) is_along_cells(variables[[name]], finest), design$conditions)
  if (length(along) > 1 || length(along) == 1 && is.matrix(variables[[along]])) {
    fail(
      "{.val {along}} differ{?s/} from cell to cell, and only one straight line can be fitted along cells.",
      i = "To fit a curve, cut the column into at most 24 steps first."
    )
  }
  steady <- setdiff(design$conditions, along)
  unit <- variable_codes(c(list(design$replicate), variables[steady]), count)
  covariates <- setdiff(names(variables), design$conditions)
  per_cell <- Filter(function(name) is_along_cells(variables[[name]], combine_codes(list(finest, unit))), covariates)
  # When replicates give their own estimates, those must allow for covariates such as the day. So a covariate that
  # describes whole samples divides the units. One that varies within the samples that the user named describes cells.
  visits <- if (length(along) == 0 && any(design$tested %in% varying_in(design$replicate))) {
    setdiff(covariates, c(per_cell, if (lies_within(finest, unit)) varying_in(finest)))
  }
  unit <- variable_codes(c(list(unit), variables[visits]), count)
  within <- varying_in(design$replicate, variables[c(design$conditions, visits)])
  list(
    unit = unit,
    unit_names = name_units(design, unit, setdiff(within, along)),
    along = if (length(along) == 1) along,
    per_cell = c(along, per_cell),
    within = within,
    varying = varying_in(unit, c(variables, design$blocks))
  )
}

# If every unit is a single sample, the samples' names are used. Otherwise a name is that of the replicate, followed
# by its values of the variables `within`.
name_units <- function(design, unit, within) {
  if (is.null(design$replicate_names)) {
    return(NULL)
  }
  if (max(design$finest) == max(unit) && lies_within(unit, design$finest)) {
    return(design$sample_names[design$finest[first_of_each(unit)]])
  }
  columns <- design$table[unique(unlist(design$sources[within]))]
  level_names(c(list(design$replicate_names[design$replicate]), columns), unit)
}

check_unit_count <- function(units) {
  if (units > most_units) {
    fail(
      "A cell type has {units} samples within conditions, and the limit is {most_units}.",
      i = "Check that {.arg random.effects} names samples, not cells."
    )
  }
}
