# The rule that chooses the replicates. docs/designs.md explains it.
#
# The replicates are the largest groups that were each given one condition, or that each give their own estimate of
# its effect. Groups that lie within them are pooled. Any other random term is a "block", whose effect is estimated
# and removed.

# Donors with several libraries have the same pattern of labels as sites with several donors. Only there do names
# decide, by these two tables.
is_donor_name <- function(names) {
  grepl("^(donor|patient|subject|individual|participant|mouse|animal)([._ -]?id)?$", names, ignore.case = TRUE)
}

is_block_name <- function(names) {
  tolower(names) %in% c("site", "cohort", "batch", "lane")
}

# A term goes by the columns that set it apart, so "site:donor" beside "site" is called "donor".
own_columns <- function(terms) {
  lapply(terms, function(term) {
    setdiff(term, unlist(Filter(function(other) all(other %in% term), setdiff(terms, list(term)))))
  })
}

# Which of the random `terms` the user's `replicates` names.
is_called <- function(terms, name) {
  names(terms) %in% name | vapply(own_columns(terms), identical, TRUE, name)
}

# The column that `replicates` names, if the random effects lack it.
stated_replicates <- function(asked, available) {
  if (!any(is_called(random_terms(asked$random.effects, available), asked$replicates))) asked$replicates
}

# Gives each random term its role. `random` has the codes of each of the `terms`. Returns the names of the
# `replicate` term, of the `blocks`, and of any terms that divide the cells in the `same` way as the condition.
choose_replicates <- function(random, terms, condition, asked, responding = FALSE) {
  levels <- vapply(random, max, 0L)
  has_one_condition <- vapply(random, lies_within, TRUE, condition)
  is_same <- has_one_condition & levels == max(condition) & levels < max(levels)
  is_held_by <- function(at, outer) levels[outer] < levels[at] && lies_within(random[[at]], random[[outer]])
  holders <- function(at, among) Filter(function(outer) is_held_by(at, outer), among)
  open <- which(!is_same)
  # Whatever they are called, the groups within one that was given a condition are not independent.
  open <- Filter(function(at) length(holders(at, open[has_one_condition[open]])) == 0, open)

  stated <- which(is_called(terms, asked$replicates))
  if (length(stated) > 0 && !stated[1] %in% open) {
    fail(
      "The levels of {.val {asked$replicates}} cannot be the replicates: they were not given conditions one by one.",
      i = "The design allows {.or {.val {names(random)[open]}}}."
    )
  }
  is_named <- function(test) vapply(own_columns(terms), function(own) any(test(own)), TRUE)
  for (preferred in list(stated, which(responding), which(is_named(is_donor_name)), which(!is_named(is_block_name)))) {
    open <- Find(length, list(intersect(open, preferred), open))
  }
  # A group with one sample in each condition, as a pair has, is the replicate under either reading.
  is_one_each <- function(at, outer) lies_within(combine_codes(list(random[[outer]], condition)), random[[at]])
  open <- Filter(function(at) !any(vapply(holders(at, open), is_one_each, TRUE, at = at)), open)
  open <- open[order(levels[open])][!duplicated(random[open[order(levels[open])]])]
  if (length(open) > 1 && !asked$is_published) {
    ask_replicates(names(random)[open], levels[open])
  }
  is_pooled <- vapply(random, lies_within, TRUE, random[[open[1]]])
  list(
    replicate = names(random)[open[1]],
    blocks = names(random)[!is_pooled & !is_same & levels > 1],
    same = names(random)[is_same]
  )
}

ask_replicates <- function(names, levels) {
  reading <- paste(
    "If the {levels[%1$d]} levels of {.val {names[%1$d]}} are the donors or animals,",
    "set {.code {as_argument('replicates', names[%1$d])}}."
  )
  fail(
    "The labels do not show whether {.or {.val {names}}} names the replicates.",
    rlang::set_names(sprintf(reading, seq_along(names)), "*"),
    i = "Groups within replicates, such as libraries, are pooled. The effect of others, such as sites, is removed.",
    class = "cellshift_unclear_replicates"
  )
}

# The random effects of a table that has a row for each `sample`, when the user named none. `columns` are its other
# columns. One of them may show that samples belong together. `argument` is where the user can say so.
implied_random_effects <- function(sample, columns, condition, argument = "replicates") {
  count <- function(values) length(unique(stats::na.omit(values)))
  columns <- Filter(is_plain_vector, columns[!is_block_name(names(columns))])
  is_donor <- is_donor_name(names(columns)) & vapply(columns, count, 0L) > 1
  could_group <- function(values) {
    is_label <- !is_number(values) || all(values == round(values), na.rm = TRUE) && count(values) <= length(values) / 2
    is_label && count(values) > 2 && !lies_within(condition, combine_codes(list(values)))
  }
  groups <- if (any(is_donor)) columns[is_donor] else Filter(could_group, columns)
  groups <- Filter(function(values) count(values) < sum(!is.na(values)), groups)
  groups <- groups[!duplicated(lapply(groups, function(values) combine_codes(list(values))))]
  if (length(groups) > any(is_donor)) {
    fail(
      "Some samples share a level of {.or {.val {names(groups)}}}, so they may not be independent.",
      "*" = "If that names the donors or animals, set {.code {as_argument(argument, names(groups)[1])}}.",
      "*" = "If each sample is from a donor of its own, set {.code {as_argument(argument, sample)}}.",
      class = c("cellshift_unclear_replicates", "cellshift_ignored_samples")
    )
  }
  if (length(groups) == 1) {
    tell("Some samples share a level of {.val {names(groups)}}, so they are not counted as independent.")
  }
  c(names(groups), sample)
}

# The request for a table whose column `sample` names its rows. `columns` has a value for each sample.
with_samples_named <- function(asked, sample, columns) {
  if (names_samples(asked)) {
    return(asked)
  }
  fixed <- fixed_terms(asked, names(columns))
  used <- intersect(unlist(fixed$sources), names(columns))
  condition <- variable_codes(
    columns[intersect(unlist(fixed$sources[unlist(fixed$tested_terms)]), used)],
    NROW(columns[[1]])
  )
  others <- columns[setdiff(names(columns), c(sample, used[!is_donor_name(used)]))]
  new_request(asked, random.effects = implied_random_effects(sample, others, condition))
}

# Leaving out `random.effects` is nearly always a mistake, and the metadata cannot show when it is not.
refuse_ignored_samples <- function(columns, may_use_cells, asked) {
  column <- c(columns[is_donor_name(columns)], "sample")[1]
  is_formula <- inherits(asked$fixed.effects, "formula")
  example <- if (is_formula) sprintf("+ (1 | %s)", deparse1(as.name(column), backtick = TRUE))
  example <- example %||% as_argument("random.effects", column)
  fail(
    "Name the samples or donors, as in {.code {example}}.",
    x = "Cells of one sample are not replicates, and treating them so gives false positives.",
    i = if (may_use_cells) "To describe only these cells and not a population, set {.code random.effects = NULL}.",
    class = "cellshift_ignored_samples"
  )
}
