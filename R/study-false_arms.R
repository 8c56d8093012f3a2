# Deals a study's replicates to false arms, between which nothing should differ.

# Splits whose squared correlation with the real condition is below this all count as unrelated to it.
negligible_overlap <- 0.02

# Returns the `variable` that is dealt, each sample's `item`, and up to `most` `splits`. A split says for each item
# which item's value it takes. An item is a replicate, or one of a replicate's visits, which swap among themselves.
false_splits <- function(design, most) {
  refuse_per_cell(design, "and only whole samples can be dealt to false arms")
  variable <- c(setdiff(design$tested, design$within), design$tested)[1]
  item <- variable_codes(c(list(design$replicate), design$variables[variable]), length(design$unit))
  first <- first_of_each(item)
  replicate <- design$replicate[first]
  # Covariates of groups count as blocks too, unless together they leave only a few replicates in each.
  blocks <- Filter(function(codes) !varies_within(codes, design$replicate), design$blocks)
  is_roomy <- max(replicate) >= 4 * max(design$stratum)
  block <- if (is_roomy) design$stratum[first] else variable_codes(blocks, length(item))[first]
  stratum <- ifelse(tabulate(replicate)[replicate] > 1, max(block) + replicate, block)

  values <- plain_values(design, variable)
  values <- rows_of_variable(values, first)
  real <- scale(if (is.factor(values)) diag(nlevels(values))[values, ] else values, scale = FALSE)
  draw <- function(at) replace(stratum, order(stratum), order(stratum, stats::runif(length(stratum))))
  splits <- lapply(seq_len(2000 + 10 * most), draw)
  # Two splits are the same if they differ only in which arm is called which.
  codes <- variable_codes(list(values), length(first))
  splits <- splits[!duplicated(lapply(splits, function(from) match(codes[from], unique(codes[from]))))]
  overlap <- function(from) sum(crossprod(real, real[from, , drop = FALSE])^2) / sum(crossprod(real)^2)
  overlaps <- vapply(splits, overlap, 0)
  is_unrelated <- overlaps <= max(min(overlaps) + 1e-9, negligible_overlap) & overlaps < 0.5
  list(variable = variable, item = item, splits = splits[utils::head(order(overlaps), min(most, sum(is_unrelated)))])
}

# The metadata and the request of one split. The real condition stays in the model as covariates, so that its effect
# neither passes for a false one nor hides one by adding to the noise.
falsified <- function(meta, asked, design, dealt, from) {
  source <- first_of_each(dealt$item)[from][dealt$item]
  for (column in design$sources[[dealt$variable]]) {
    meta[[as_column_name(column, names(meta))]] <- design$table[[column]][source][design$sample]
  }
  has_variable <- which(vapply(design$terms, function(term) dealt$variable %in% term, TRUE))
  real <- design$model[, design$term_of %in% has_variable, drop = FALSE]
  names <- new_name(rep("real", ncol(real)), names(meta))
  # Whole numbers could be taken for labels.
  meta[names] <- lapply(seq_along(names), function(at) unname(pi * real[design$sample, at]))
  list(meta = meta, asked = with_covariates(asked, names))
}
