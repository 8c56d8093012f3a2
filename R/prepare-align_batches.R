#' Bring the markers of every batch to a common scale
#'
#' Learns, for each marker, a rising curve from each batch's intensities to a common scale. The curves are applied as
#' the events are read, so nothing is copied. Clean or gate the events first, since junk would shape the curves.
#'
#' @details
#' Only samples that should look alike are compared: the tubes of one control donor, or, without controls, the samples
#' of one condition. So an effect of the condition is not taken for one of the batch. Batches that these comparisons
#' do not link are refused.
#'
#' The curves are fitted to 23 quantiles of up to 20,000 cells from each sample. They allow for a gain, a background
#' and smooth changes of shape, and shrink towards no change as far as the data suggest. Cells that are brighter than
#' any in the controls get the gain alone, and counts of zero stay zero. All cell types share a curve.
#'
#' The curves are estimates, so later tests add `batch` as a covariate and say so, unless it is in the design already or
#' cannot be told from the condition. They leave the control tubes out.
#'
#' @param cells The cells, in any form that [fit_classifier()] takes.
#' @param batch The name of the column that gives each sample's batch.
#' @param controls The name of a column that gives the donor of each control tube, and `NA` for the other samples.
#' @param condition The names of the columns that divide the samples into groups that should look alike. It is needed
#'   and used only without `controls`, and must include whatever you will test.
#' @param markers The markers to align. The default is those that analyses use by default.
#' @param samples The sample that each cell comes from: a column name, or one value per cell.
#' @param reference Cells that were aligned with controls, or a model that was fitted to such cells. The new batches are
#'   then brought to that scale, which stays as it is. Each needs a tube of one of the same control donors.
#' @inheritParams scDist
#' @return A `cell_set`, whose intensities are on the common scale.
#' @seealso [check_batches()], [plot.cell_set()]
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 4, tumours = 4, cells = 500)
#' cohort$batch <- ifelse(cohort$sample %in% c("H01", "H02", "H03", "T01"), "May", "June")
#' cohort$CD45 <- cohort$CD45 * ifelse(cohort$batch == "June", 2, 1)
#' cells <- align_batches(cohort, "batch", condition = "group")
#' plot(cells, markers = "CD45")
#' @export
align_batches <- function(
  cells,
  batch,
  controls = NULL,
  condition = NULL,
  markers = NULL,
  samples = "sample",
  reference = NULL,
  threads = NULL
) {
  roles <- c(list(batch, controls, samples), as.list(condition))
  cells <- as_events(cells, roles)
  if (!is.null(private(cells)$alignment)) {
    fail("These cells are aligned already. Start again from the cells as they were.")
  }
  common <- if (!is.null(reference)) common_scale_of(reference, controls, markers)
  markers <- choose_markers(cells, common$markers %||% markers, roles)
  cofactor <- common$cofactor %||% choose_cofactor("auto", cells, seq_len(ncol(cells)), markers$positions)$cofactor
  cofactor <- cofactor %||% rep(NA_real_, length(markers$names))
  is_by_file <- identical(samples, "sample") && are_in_sheet(cells, samples)
  samples <- samples_or_all(cells, samples)
  members <- split(seq_along(samples), samples)
  sheet <- batch_sheet(cells, if (!is_by_file) samples, members, batch, controls, condition)
  groups <- alike_groups(sheet, lengths(members), !is.null(controls), common$donors)

  some <- lapply(members[unlist(groups)], function(own) evenly_spaced(own[order(private(cells)$columns[own])], 20000))
  few <- values_only(cells, unlist(some, use.names = FALSE))
  panel <- list(markers = markers$positions, cofactor = cofactor)
  of_few <- factor(rep(seq_along(some), lengths(some)))
  found <- marker_quantiles(few, panel, of_few, one_group(ncol(few)), batch_probabilities, threads = threads)$quantiles
  is_lacking <- rowSums(is.na(found[[1]])) > 0
  if (any(is_lacking)) {
    fail("{.val {markers$names[is_lacking]}} ha{?s/ve} no values in some of the samples.")
  }
  quantiles <- matrix(do.call(rbind, lapply(found, c)), ncol = length(some))
  describe_group <- function(own, name) {
    list(
      quantiles = array(quantiles[, match(own, unlist(groups))], c(length(found), length(cofactor), length(own))),
      target = if (!is.null(common)) common$targets[[match(name, common$donors)]],
      design = batch_columns(sheet$batch[own], is.null(common)),
      cells = 1 / mean(1 / pmin(lengths(members[own]), 20000))
    )
  }
  described <- unname(Map(describe_group, groups, names(groups)))
  options <- list(probabilities = batch_probabilities, markers = length(cofactor), are_controls = !is.null(controls))
  maps <- run_rust(wrap__maps_of_batches, described, options, threads = threads, task = "Aligning batches")

  if (is.null(common)) {
    common <- list(markers = markers$names, cofactor = cofactor, id = rlang::hash(maps))
    if (!is.null(controls)) {
      common$donors <- names(groups)
      common$targets <- Map(function(group, own) aligned_quantiles(group, sheet$batch[own], maps), described, groups)
    }
  }
  cells <- with_curves(cells, maps, markers$positions, cofactor, samples, as.integer(sheet$batch))
  named <- function(name) if (!is.null(name)) as_column_name(name, column_names(cells))
  # Later tests take the batch as groups, even if it is a number.
  if (are_in_sheet(cells, batch)) {
    private(cells)$samples$table[[named(batch)]] <- as_labels(private(cells)$samples$table[[named(batch)]])
  } else {
    cells[[named(batch)]] <- sheet$batch[samples]
  }
  private(cells)$alignment <- list(batch = named(batch), controls = named(controls), common_scale = common)
  from <- if (is.null(controls)) {
    paste("compared within each", in_words(in_quotes(condition)))
  } else {
    paste0("of ", count_of(length(groups), "control donor"), if (!is.null(reference)) ", against an earlier study's")
  }
  batches <- cli::pluralize("{nlevels(sheet$batch)} batch{?es} ({in_quotes(batch)})")
  sentence <- "We aligned %s in %s by rising curves, fitted to the quantiles of %s %s."
  sentence <- sprintf(sentence, count_of(length(maps), "marker"), batches, count_of(length(some), "sample"), from)
  with_step(cells, "Aligned", sentence)
}

batch_probabilities <- c(0.01, 0.025, 1:19 / 20, 0.975, 0.99)

common_scale_of <- function(reference, controls, markers) {
  holder <- if (inherits(reference, "cell_set")) {
    private(reference)$alignment
  } else if (is.list(reference)) {
    reference$preprocessing
  }
  if (is.null(holder$common_scale$donors)) {
    fail("{.arg reference} must be cells that were aligned with {.arg controls}, or a model that was fitted to them.")
  }
  if (is.null(controls) || !is.null(markers)) {
    fail("With a {.arg reference}, give {.arg controls} and not {.arg markers}.")
  }
  holder$common_scale
}

# Each sample's `batch`, and the `group` of samples that it should look like. `samples` is NULL if they are
# the rows of a sample sheet.
batch_sheet <- function(cells, samples, members, batch, controls, condition) {
  if (is.null(controls) && length(condition) == 0) {
    fail(
      "Give {.arg controls}, or else the {.arg condition} within which samples should look alike.",
      i = "Otherwise a real difference between the samples of two batches would be removed."
    )
  }
  first <- cells[, vapply(members, `[`, 0L, 1)]
  of_samples <- function(name, argument) {
    if (!rlang::is_string(name)) {
      fail("{.arg {argument}} must be the name of a column, not {describe(name)}.")
    }
    values <- cell_column(first, name, argument)
    if (is.logical(values) && argument == "controls") {
      fail("{.val {name}} must name each control's donor and be {.code NA} for other samples, not be TRUE or FALSE.")
    }
    values <- as_labels(values)
    is_settled <- is.null(samples) && are_in_sheet(cells, name) && !anyDuplicated(private(cells)$samples$table$sample)
    of_cells <- function() as_labels(cell_column(cells, name, argument))
    if (!is_settled && !identical(of_cells(), values[samples %||% samples_or_all(cells)])) {
      fail("Every cell needs a sample, and all the cells of a sample must have the same {.val {name}}.")
    }
    if (anyNA(values) && argument != "controls") {
      fail("{.val {names(members)[is.na(values)]}} ha{?s/ve} no {.val {name}}.")
    }
    values
  }
  group <- if (is.null(controls)) {
    factor(combine_codes(lapply(condition, of_samples, "condition")))
  } else {
    of_samples(controls, "controls")
  }
  list(batch = of_samples(batch, "batch"), group = group)
}

batch_columns <- function(batch, is_centred) {
  columns <- diag(nlevels(batch))[batch, , drop = FALSE]
  if (is_centred) sweep(columns, 2, colMeans(columns)) else columns
}

# The positions of each group's samples. `donors` are the controls of a reference, if there is one.
alike_groups <- function(sheet, sizes, are_controls, donors) {
  groups <- split(which(sizes >= 50), sheet$group[sizes >= 50], drop = TRUE)
  count <- nlevels(sheet$batch)
  if (!is.null(donors)) {
    groups <- groups[names(groups) %in% donors]
    lacking <- setdiff(levels(sheet$batch), sheet$batch[unlist(groups)])
    if (length(lacking) > 0) {
      fail("There is no tube of the reference's control {.or {.val {donors}}} in the batch {.or {.val {lacking}}}.")
    }
    return(groups)
  }
  if (count < 2 || count > 200) {
    fail("{.arg batch} gives {count} batch{?es}, and there must be from 2 to 200.")
  }
  groups <- groups[lengths(groups) > 1]
  design <- do.call(rbind, lapply(groups, function(own) batch_columns(sheet$batch[own], TRUE)))
  if (is.null(design) || qr(design)$rank < count - 1) {
    fail(
      "Some batches share no {if (are_controls) 'control' else 'condition'} with the others.",
      i = "So they are confounded with biology. Only samples of 50 cells or more can link batches.",
      class = "cellshift_confounded_batches"
    )
  }
  if (!are_controls && sum(lengths(groups) - 1) < count + 2) {
    fail("Without controls, {sum(lengths(groups))} samples are too few to tell {count} batches from their donors.")
  }
  groups
}

# The mean quantiles of a group's samples on the common scale, as probabilities × markers.
aligned_quantiles <- function(group, batches, maps) {
  of_marker <- function(map, marker) {
    of_sample <- function(at) {
      stats::approx(map$own[, batches[at]], map$common, group$quantiles[, marker, at], rule = 2, ties = "ordered")$y
    }
    rowMeans(vapply(seq_along(batches), of_sample, batch_probabilities))
  }
  unlist(Map(of_marker, maps, seq_along(maps)))
}

# Gives each part the curves of its batches, as intensities and in the order of its own features.
with_curves <- function(cells, maps, positions, cofactor, samples, batch_of_sample) {
  curves <- lapply(seq_len(max(batch_of_sample)), function(batch) {
    of_marker <- function(map, cofactor) {
      lapply(list(from = map$own[, batch], to = map$common), as_intensities, cofactor)
    }
    replace(vector("list", nrow(cells)), positions, Map(of_marker, maps, cofactor))
  })
  sizes <- part_sizes(cells)
  stored <- integer(sum(sizes))
  stored[private(cells)$columns] <- batch_of_sample[samples]
  private(cells)$parts <- Map(private(cells)$parts, cumsum(sizes) - sizes, f = function(part, before) {
    own <- stored[before + seq_len(part$cells)]
    used <- which(tabulate(own, length(curves)) > 0)
    own_curves <- lapply(curves[used], `[`, part$destination %||% TRUE)
    batches <- if (length(used) > 1) match(own, used, 1L)
    part$alignment <- if (length(used) > 0) list(curves = own_curves, batches = batches)
    part
  })
  cells
}

as_intensities <- function(values, cofactor) {
  if (is.na(cofactor)) values else cofactor * sinh(values)
}

without_alignment <- function(cells) {
  private(cells)$parts <- lapply(private(cells)$parts, `[[<-`, "alignment", NULL)
  cells
}
