# The one pass over the cells, which leaves the sums of each type in each sample.

# `types` has each type's stored `columns`, and their `samples` as codes in order of appearance. Unless
# the recipe is for counts, it must be ready to normalise the cells. Returns for each type the fields of
# the Rust struct Summary, and each cell's `weight`: its counts, or one.
sum_types <- function(cells, recipe, types, threads) {
  sizes <- vapply(types, function(type) length(type$columns), 0L)
  if (recipe$method != "relative") {
    require_room(
      2,
      length(recipe$features %||% seq_len(nrow(cells))),
      sum(vapply(types, function(type) max(type$samples, 0), 0))
    )
    found <- call_by_group(
      wrap__sum_values,
      cells,
      types,
      recipe,
      sizes = sizes,
      threads = threads,
      task = "Reading cells"
    )
    return(Map(function(sums, size) c(sums, list(weight = rep(1, size))), found, sizes))
  }
  found <- call_by_group(wrap__sum_counts, cells, types, sizes = sizes, threads = threads, task = "Reading counts")
  gather <- function(figure, field) figure(vapply(found, function(type) figure(type[[field]], 0), 0))
  check_counts(list(smallest = gather(min, "smallest"), largest = gather(max, "depth")), "relative")
  lapply(found, function(type) c(type[c("sums", "squares", "detected", "totals")], list(weight = type$depth)))
}

# Sums each of the groups of cells `members`. `sample` has each cell's sample, and the samples that have one code of
# `pooled` share a column of sums. Returns for each group the fields of the Rust struct Summary. For each of its
# samples it has the code `of_sample`, the `column` of sums, the number of `all_cells` and of the `cells` that have
# counts, their `weight`, and the share of the variance between cells that `sampling` leaves in their mean.
sum_members <- function(reading, members, sample, pooled, threads) {
  of_group <- function(own) {
    list(columns = stored_columns(reading, own), samples = combine_codes(list(pooled[sample[own]])))
  }
  groups <- lapply(members, of_group)
  by_sample <- function(own, group, sums) {
    codes <- combine_codes(list(sample[own]))
    first <- first_of_each(codes)
    totals <- unname(rowsum(cbind(sums$weight, sums$weight^2, sums$weight > 0), codes, reorder = FALSE))
    sums[c("weight", "sampling", "cells")] <- list(totals[, 1], totals[, 2] / totals[, 1]^2, totals[, 3])
    c(
      sums,
      list(all_cells = tabulate(codes, length(first)), of_sample = sample[own[first]], column = group$samples[first])
    )
  }
  Map(by_sample, members, groups, sum_types(reading$cells, reading$recipe, groups, threads))
}
