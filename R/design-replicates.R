# The rule that chooses the replicates. docs/designs.md explains it.
#
# The replicates are the largest groups that were each given one condition, or that each give their own estimate of
# its effect. Groups that lie within them are pooled. Any other random term is a "block", whose effect is estimated
# and removed.

# Donors with several libraries have the same pattern of labels as sites with several donors. So the names of the
# columns are used to tell them apart.
donor_words <- paste0(
  "(donor|patient|subject|individual|participant|person|volunteer|mouse|mice|animal|^(pt|pid|ind|subj))",
  # A column such as `patient_age` describes donors, and does not name them.
  "s?([._ -]?(id|uuid|no|nr|num|number|name|code|label|key|index|[0-9]+))?$"
)
batch_words <- paste0(
  "site|cohort|batch|lane|pool|cent(er|re)|study|dataset|plate|chip|litter|cage|hospital|",
  "^(run|day|date)([^a-z]|$)"
)
# Names such as `seqbatch` run their words together, so a word is looked for anywhere. These only seem to hold one.
not_batch_words <- "parasite|composite|opposite|plane|template|platelet"

# The last word decides, so `study_subject_id` names donors, and `donor_pool` names batches.
is_batch_name <- function(names) {
  rest <- gsub(not_batch_words, "x", names, ignore.case = TRUE)
  grepl(batch_words, rest, ignore.case = TRUE) & !is_donor_name(names)
}

is_donor_name <- function(names) {
  grepl(donor_words, names, ignore.case = TRUE) & !grepl("sample|librar", names, ignore.case = TRUE)
}

# Gives each random term its role. `random` has the codes of each of the `terms`. Returns the names of the
# `replicate` term, of the `blocks`, and of any terms that divide the cells in the `same` way as the condition.
choose_replicates <- function(random, terms, condition) {
  own_names <- vapply(terms, function(term) term[length(term)], "")
  is_donor <- is_donor_name(own_names)
  is_batch <- is_batch_name(own_names)
  levels <- vapply(random, max, 0L)
  has_one_condition <- vapply(random, lies_within, TRUE, condition)
  is_same <- has_one_condition & levels == max(condition) & levels < max(levels)
  preferred <- setdiff(order(!is_donor, is_batch, -levels), which(is_same))

  at <- preferred[1]
  repeat {
    holds_replicates <- function(other) {
      is_replicate <- has_one_condition[other] ||
        is_donor[other] ||
        !is_donor[at] && !is_batch[other] && levels[other] >= 3
      is_replicate && levels[other] < levels[at] && lies_within(random[[at]], random[[other]])
    }
    coarser <- Find(holds_replicates, preferred)
    if (is.null(coarser)) {
      break
    }
    at <- coarser
  }
  is_pooled <- vapply(random, lies_within, TRUE, random[[at]])
  list(
    replicate = names(random)[at],
    blocks = names(random)[!is_pooled & !is_same & levels > 1],
    same = names(random)[is_same]
  )
}

# Whether a fixed term names the donors of paired samples. Such a term is treated as a random term.
is_pairing_covariate <- function(term, variables, random, condition) {
  if (length(term) > 1 || !is.factor(variables[[term]]) || !is_donor_name(term)) {
    return(FALSE)
  }
  codes <- combine_codes(variables[term])
  any(vapply(random, lies_within, TRUE, codes)) && !lies_within(codes, condition)
}

# If there are no samples, the cells of each type and condition are divided at random into batches. The batches then
# stand in for replicates.
dealt_batches <- function(types, condition) {
  batches <- max(2, 40 %/% max(condition))
  dealt <- sample.int(length(condition))
  dealt <- dealt[order(types[dealt], condition[dealt])]
  batch <- integer(length(condition))
  batch[dealt] <- seq_along(dealt) %% batches + 1L
  combine_codes(list(condition, batch))
}

# Returns the name of the column of the condition that varies from cell to cell, as pseudotime does, or NULL. That
# is a numeric column with so many values in each of `groups` that the values cannot stand for samples.
column_along_cells <- function(variables, groups) {
  is_along <- function(values) !is.factor(values) && max(combine_codes(list(groups, values))) > 24 * max(groups)
  along <- names(Filter(is_along, variables))
  if (length(along) > 1) {
    fail("{.val {along}} both differ from cell to cell, and an interaction may have only one such column.")
  }
  if (length(along) == 1) along
}

# Returns the fields of the design that describe the replicates. `design` has all the fields that come before those
# in `design_fields`.
describe_replicates <- function(design) {
  variables <- design$variables
  partners <- unlist(Filter(function(term) any(term %in% design$tested), design$fixed))
  of_condition <- variables[union(design$tested, partners)]
  condition <- combine_codes(of_condition)
  everyone <- rep(1L, length(condition))
  is_pairing <- function(term) {
    !any(term %in% partners) && is_pairing_covariate(term, variables, design$random, condition)
  }
  pairing <- Filter(is_pairing, design$fixed)

  if (length(design$random) == 0) {
    along <- column_along_cells(of_condition, everyone)
    found <- list(
      replicate = dealt_batches(
        design$types,
        combine_codes(c(list(everyone), of_condition[setdiff(names(of_condition), along)]))
      )
    )
  } else {
    added <- setdiff(unlist(pairing), names(design$random))
    random <- c(design$random, lapply(variables[added], function(values) combine_codes(list(values))))
    terms <- stats::setNames(c(design$random_terms, as.list(added)), names(random))
    roles <- choose_replicates(random, terms, condition)
    replicate <- random[[roles$replicate]]
    along <- column_along_cells(of_condition, design$samples)
    labels <- lapply(c(design$labels, variables)[terms[[roles$replicate]]], `[`, first_of_each(replicate))
    found <- list(
      replicate = replicate,
      replicate_term = roles$replicate,
      replicate_names = do.call(paste, c(unname(labels), sep = ":")),
      blocks = lapply(random[roles$blocks], function(codes) {
        structure(codes, levels = as.character(seq_len(max(codes))), class = "factor")
      }),
      same_as_condition = roles$same
    )
  }
  unit <- combine_codes(c(list(found$replicate), of_condition[setdiff(names(of_condition), along)]))
  within <- names(Filter(function(values) varies_within(values, found$replicate), of_condition))
  adjusted <- setdiff(design$fixed, pairing)
  c(
    found,
    list(
      along = along,
      within = within,
      unit = unit,
      unit_names = name_units(
        design,
        found$replicate_names[found$replicate[first_of_each(unit)]],
        unit,
        of_condition[setdiff(within, along)]
      ),
      adjusted = adjusted,
      varying = names(Filter(
        function(values) varies_within(values, unit),
        c(variables[unique(unlist(adjusted))], found$blocks)
      ))
    )
  )
}

# Names each unit, which is one replicate in one condition. If every unit is a single sample, the samples' names are
# used. Otherwise a name is that of the replicate, followed by its values of `conditions`.
name_units <- function(design, replicate_names, unit, conditions) {
  if (is.null(replicate_names)) {
    return(NULL)
  }
  first <- first_of_each(unit)
  if (max(design$samples) == max(unit) && lies_within(unit, design$samples)) {
    return(design$sample_names[design$samples[first]])
  }
  do.call(paste, c(list(replicate_names), unname(lapply(conditions, `[`, first)), sep = ":"))
}

cells_as_replicates <- "cells. The result describes these cells, and not a population"

# Describes the replicates in words, for printouts and reports.
replicates_in_words <- function(design) {
  if (is.null(design$replicate_term)) {
    return(cells_as_replicates)
  }
  term <- quoted(design$replicate_term)
  pooled <- setdiff(names(design$random), c(design$replicate_term, names(design$blocks), design$same_as_condition))
  paste0(
    sprintf("%s (%s)", term, count_of(length(design$replicate_names), "level")),
    if (!is.null(design$along)) {
      sprintf(". Each gives its own slope along %s", quoted(design$along))
    } else if (length(design$within) > 0) {
      sprintf(". Samples were read as paired by %s, whose labels recur across conditions", term)
    },
    if (length(pooled) > 0) sprintf(". Levels of %s were pooled within each replicate and condition", quoted(pooled)),
    if (length(design$blocks) > 0) {
      sprintf(". The tests estimate and remove the effect of %s", quoted(names(design$blocks)))
    }
  )
}
