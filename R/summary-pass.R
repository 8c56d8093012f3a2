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

# Adds `types` to the study. Each type has its sums and its `model`, and the rows of each contrast that can be
# estimated.
summarise_study <- function(study, min_cells, threads, refuse_confounded = TRUE) {
  if (!is.null(study$cells) && !holds_counts(study) && is.null(study$recipe$is_ready)) {
    summarise <- function(study) summarise_study(study, min_cells, threads, refuse_confounded)
    return(replace(with_normalized(study, threads, summarise), "cells", list(study$cells)))
  }
  design <- study$design
  types <- if (is.null(study$cells)) study$pseudobulk else summarise_cells(study, threads)
  empty <- sum(vapply(types, function(type) sum(type$weight == 0), 0L))
  # A pseudobulk counted its empty cells when it was made. Its members are whole samples.
  if (empty > 0 && !is.null(study$cells)) {
    tell("Dropped {empty} cell{?s} with no counts.")
    study$dropped[["empty"]] <- empty
  }
  codings <- contrast_codings(design)
  types <- lapply(types, with_model, design, codings, min_cells)
  if (refuse_confounded) {
    refuse_confounding(lapply(types, `[[`, "model"), design)
  }
  study$types <- with_slopes(types, study, threads)
  if (holds_counts(study)) {
    study$pool <- study_pool(study)
    by_unit <- function(type) list(sums = type$sums, unit = unit_of_sample(type, design$unit[type$members]))
    study$unmeasured <- unmeasured_genes(
      lapply(types, by_unit),
      study$pool,
      Reduce(`+`, lapply(types, `[[`, "detected"))
    )
    if (length(study$unmeasured) > 0) {
      tell("Left out {length(study$unmeasured)} gene{?s} that some samples were not measured on.")
    }
  }
  study
}

summarise_cells <- function(study, threads) {
  of_type <- function(members) {
    list(columns = study$columns[members], samples = combine_codes(list(study$design$unit[members])))
  }
  types <- lapply(study$members, of_type)
  check_unit_count(max(vapply(types, function(type) max(type$samples, 0L), 0L)))
  describe <- function(sums, type, members) {
    c(sums, list(members = members, sample = type$samples, cells = 1, sampling = 1))
  }
  stats::setNames(
    Map(describe, sum_types(study$cells, study$recipe, types, threads), types, study$members),
    names(types)
  )
}

# Adds the `model`, `observations` and `contrasts` of one type. `type` has its sums, the `sample` that each of its
# `members` is in, and the arguments of type_observations().
with_model <- function(type, design, codings, min_cells) {
  type <- with_cells_only(type)
  cells <- as.integer(sum(type$cells))
  units <- length(unique(design$unit[type$members]))
  check_unit_count(units)
  type$model <- blank_model(design, cells, if (is.null(design$replicate_term)) NA_integer_ else units, min_cells)
  if (cells < max(min_cells, 2)) {
    return(type)
  }
  type$observations <- type_observations(design, type$members, type$weight, type$cells, type$sampling)
  contrasts <- type_contrasts(design, codings, type$observations)
  type$model$estimable <- vapply(contrasts, function(rows) !is.null(rows$design), TRUE)
  type$model$testable <- vapply(contrasts, function(rows) isTRUE(rows$is_testable), TRUE)
  type$model$notes <- lapply(contrasts, `[[`, "notes")
  type$model$confounders <- unlist(lapply(contrasts, `[[`, "confounders"))
  type$contrasts <- contrasts[type$model$estimable]
  type
}

# Slopes within units need the cells' weights, and so a pass of their own.
with_slopes <- function(types, study, threads) {
  sloped <- Filter(function(type) length(type$contrasts) > 0 && length(type$observations$slopes) > 0, types)
  if (length(sloped) == 0) {
    return(types)
  }
  slopes <- if (is.null(study$cells)) {
    of_slope <- function(slope, type) type$sums[, type$sample[slope$at], drop = FALSE] %*% slope$weight
    lapply(sloped, function(type) unlist(lapply(type$observations$slopes, of_slope, type)))
  } else {
    wanted <- lapply(sloped, function(type) {
      list(columns = study$columns[type$members], sums = type$observations$slopes)
    })
    columns <- lapply(unname(wanted), `[[`, "columns")
    recipe <- if (holds_counts(study)) list(method = "none") else study$recipe
    require_room(2, nrow(study$cells), sum(lengths(lapply(wanted, `[[`, "sums"))))
    read <- function(cells) {
      call_by_group(
        wrap__sum_weighted,
        cells,
        wanted,
        recipe,
        sizes = lengths(columns),
        threads = threads,
        task = "Reading slopes"
      )
    }
    if (holds_counts(study)) with_regrouped(study$cells, columns, threads, read) else read(study$cells)
  }
  replace(
    types,
    match(names(sloped), names(types)),
    Map(function(type, own) c(type, list(slopes = own)), sloped, slopes)
  )
}

# Drops the members that have no counts.
with_cells_only <- function(type) {
  used <- type$weight > 0
  fields <- c("members", "sample", "weight", "cells", "sampling")
  replace(type, fields, lapply(type[fields], function(values) rep_len(values, length(used))[used]))
}
