#' Remove the events that are not live, single cells
#'
#' Finds unstable flow, beads, debris, doublets and dead cells in raw flow or mass cytometry. Each rule does nothing
#' where its evidence is missing, and a message names the rules that lacked it. Look at the cuts with `plot()`.
#'
#' @details
#' The cuts are learned from up to 200,000 events, spread evenly over the samples, and applied to every event. Those
#' on scatter and viability are shared by all samples, so that they cannot follow a sample's biology. An event gets the
#' first reason that applies, in this order. Each rule is `TRUE`, `FALSE`, or a number that sets its cut.
#'
#' * `unstable` needs `Time` and 2,000 events. It removes runs of 200 events whose signals differ from the rest of their
#'   sample. A number is the limit in standard deviations, which is otherwise 6.
#' * `beads` needs 140Ce and two more metals of EQ beads. It removes events that have them all. A number is the least
#'   count of each, which is otherwise 100.
#' * `debris` needs forward scatter or iridium. It removes events that are much smaller than the smallest stained
#'   population, or that have under a quarter of their sample's DNA. A number is a cell's least scatter or DNA.
#' * `doublets` needs the height or width of forward scatter too, and removes pulses that are much wider than others
#'   of their height. In mass cytometry it needs the event's length or residual, and removes long or misshapen pulses
#'   that also have more DNA. A number is how many times the usual width or DNA a doublet has.
#' * `dead` needs `viability`, and a valley in it. It removes the bright side. A number is a dead cell's least
#'   intensity.
#'
#' A `panel` given to [read_fcs()] must list these channels, or the cells will not have them.
#'
#' @param cells The events, in any form that [fit_classifier()] takes, without a transformation.
#' @param viability The channel or antigen of the dye that marks dead cells. The default is a channel with a name
#'   such as `Viability`, `Live/Dead`, `Zombie` or `Cisplatin`. DAPI, PI and 7-AAD have other uses, so must be named.
#' @param drop Whether to leave the junk out. With `FALSE`, every event stays, and the column `event.label` has its
#'   reason or `"ok"`.
#' @param unstable,beads,debris,doublets,dead The rules: see Details.
#' @param samples The sample that each event comes from: a column name, or one value per event.
#' @inheritParams scDist
#' @return A `cell_set`. `summary(cells)$lost` has the number of events that each sample lost for each reason.
#' @seealso [gate_cells()], [plot.cell_set()]
#' @examples
#' set.seed(1)
#' raw <- simulate_cytometry(healthy = 2, tumours = 2, cells = 1000, raw = TRUE)
#' cells <- clean_cells(raw, viability = "Viability")
#' summary(cells)$lost
#' plot(cells)
#' @export
clean_cells <- function(
  cells,
  viability = NULL,
  drop = TRUE,
  unstable = TRUE,
  beads = TRUE,
  debris = TRUE,
  doublets = TRUE,
  dead = TRUE,
  samples = "sample",
  threads = NULL
) {
  asked <- list(unstable = unstable, beads = beads, debris = debris, doublets = doublets, dead = dead)
  is_rule <- function(value) rlang::is_bool(value) || is.numeric(value) && isTRUE(is.finite(value) & value > 0)
  for (rule in names(Filter(Negate(is_rule), asked))) {
    fail("{.arg {rule}} must be TRUE, FALSE or a positive number, not {describe(asked[[rule]])}.")
  }
  check_flag(drop)
  cells <- as_events(cells, list(samples))
  samples <- samples_or_all(cells, samples)
  if (anyNA(samples)) {
    fail("{sum(is.na(samples))} event{?s} ha{?s/ve} no sample.")
  }
  is_named <- rlang::is_string(viability)
  dye <- if (is_named) marker_names(cells)[find_markers(cells, viability)] else viability_channel(cells)
  if (!is_named && (!is.null(viability) || is.numeric(dead) && length(dye) == 0)) {
    fail("{.arg viability} must name the channel that marks dead cells, not {describe(viability)}.")
  }
  roles <- cleaning_roles(cells, dye)
  found <- label_events(cells, samples, roles, asked, threads)
  counts <- found$counts
  lost <- data.frame(levels(samples), rowSums(counts), counts[, -1, drop = FALSE], counts[, 1])
  names(lost) <- c("sample", "events", junk_reasons, "kept")
  private(cells)$cleaning <- c(found[c("shown", "rules", "runs")], list(lost = lost, roles = roles, is_dropped = drop))
  private(cells)$cleaning$was_aligned <- !is.null(private(cells)$alignment)
  cells <- with_step(cells, "Cleaned", describe_losses(lost, drop, dye))
  idle <- names(asked)[!found$is_active & !vapply(asked, isFALSE, NA)]
  tell_text(c(describe_losses(lost, drop, dye), i = describe_idle(idle, cells, roles)))
  if (!drop) {
    cells$event.label <- found$labels
    return(cells)
  }
  if (any(lost$kept == 0)) {
    (if (all(lost$kept == 0)) fail else caution)("No event of {.val {lost$sample[lost$kept == 0]}} is left.")
  }
  cells[, which(unclass(found$labels) == 1L)]
}

# In the order of clean_cells()'s rules.
junk_reasons <- c("unstable flow", "bead", "debris", "doublet", "dead")

# Returns each event's reason in `labels`, their `counts` as samples × reasons, and whether each rule `is_active`. By
# sample, it also gives the `rules` as regions, the stored positions and labels of some events to be `shown`, and
# the `runs` of stored positions that it has.
label_events <- function(cells, samples, roles, asked, threads) {
  sizes <- part_sizes(cells)
  columns <- private(cells)$columns
  # In their stored order, the events that teach the rules do not depend on how the cells were sorted.
  members <- lapply(split(seq_along(samples), samples), function(own) {
    if (is.unsorted(columns[own])) own[order(columns[own])] else own
  })
  limit <- given_or(asked$unstable, 6)
  faults <- lapply(members, function(own) {
    if (!is.null(limit)) unstable_region(values_only(cells, own, sizes), roles, limit, threads)
  })
  needed <- unique(unlist(roles[names(roles) != "stains" | length(roles$area) > 0], use.names = FALSE))
  events <- Map(members, faults, f = function(own, fault) {
    some <- values_only(cells, evenly_spaced(own, min(max(2e5 / length(members), 500), 50000)), sizes)
    values <- if (length(needed) > 0) named_values(some, seq_len(ncol(some)), needed) else matrix(0, 0, 0)
    values[is.finite(rowSums(values)) & !falls_in(values, fault), , drop = FALSE]
  })
  sample <- factor(rep(seq_along(events), vapply(events, nrow, 0L)), seq_along(events))
  learn <- if (length(c(roles$dna, roles$beads)) > 0) mass_rules else flow_rules
  learned <- if (length(sample) > 0) learn(do.call(rbind, events), sample, roles, asked)
  learned <- c(list("unstable flow" = function(at) faults[[at]]), Filter(length, learned))

  labels <- rep(1L, ncol(cells))
  rules <- lapply(seq_along(members), function(at) Filter(length, lapply(learned, function(rule) rule(at))))
  for (at in which(lengths(rules) > 0)) {
    gates <- Map(new_gate, names(rules[[at]]), NA_character_, rules[[at]])
    found <- apply_gates(values_only(cells, members[[at]], sizes), unname(gates), threads)
    first <- max.col(cbind(found$patterns, TRUE), "first")
    labels[members[[at]]] <- c(match(names(gates), junk_reasons) + 1L, 1L)[first][found$codes]
  }
  shown <- lapply(members, function(own) {
    some <- evenly_spaced(own, min(10000, max(1e6 / length(members), 1000)))
    list(columns = columns[some], labels = labels[some])
  })
  is_active <- junk_reasons %in% names(learned)
  is_active[1] <- length(roles$time) > 0 && max(lengths(members)) >= 2000
  counts <- t(vapply(unname(members), function(own) tabulate(labels[own], 6), integer(6)))
  # A sample's events nearly always lie together, so the places where their runs begin take little room.
  starts <- lapply(members, function(own) columns[own][c(TRUE, diff(columns[own]) != 1)])
  runs <- data.frame(start = unlist(starts, use.names = FALSE), sample = rep(seq_along(starts), lengths(starts)))
  runs <- runs[order(runs$start), ]
  attributes(labels) <- list(levels = c("ok", junk_reasons), class = "factor")
  list(labels = labels, counts = counts, runs = runs, rules = rules, shown = shown, is_active = is_active)
}

# The number of the sample in which each cell was cleaned.
cleaned_sample <- function(cells) {
  runs <- private(cells)$cleaning$runs
  runs$sample[findInterval(private(cells)$columns, runs$start)]
}

describe_losses <- function(lost, drop, dye) {
  shares <- colSums(lost[junk_reasons]) / sum(lost$events)
  reasons <- paste(percent(shares), "as", c("unstable flow", "beads", "debris", "doublets", paste("dead by", dye[1])))
  found <- if (any(shares > 0)) paste0(in_words(reasons[shares > 0]), if (!drop) ", and kept them") else "none"
  verb <- if (drop) "removed" else "labelled"
  sprintf("Of %s, automatic cleaning %s %s.", count_of(sum(lost$events), "event"), verb, found)
}

describe_idle <- function(rules, cells, roles) {
  rules <- if (length(roles$area) > 0) setdiff(rules, "beads") else rules
  dyes <- if (length(roles$viability) == 0 && "dead" %in% rules) viability_channel(cells, doubtful = TRUE)
  if (length(rules) > 0) {
    hint <- if (length(dyes) > 0) cli::format_inline(" If {.val {dyes}} marks dead cells, give it as {.arg viability}.")
    paste0(cli::format_inline("There was no evidence for {.arg {rules}}, so {?it/they} did nothing."), hint)
  }
}

# The first channel that has one of the fixed names of viability dyes. Some of those dyes also stain live cells, or
# measure DNA. They are only `doubtful`, which serves for a hint.
viability_channel <- function(cells, doubtful = FALSE) {
  names <- marker_names(cells)[channel_kind(marker_names(cells)) %in% "viability"]
  utils::head(names[grepl("^(live|dapi|pi|7.?aad)(.[ahw])?$", without_compensation_mark(names), TRUE) == doubtful], 1)
}

# Each sample's share of events that look like junk, from up to `most` of each. NULL if the channels cannot tell.
junk_shares <- function(cells, samples, most) {
  roles <- if (nrow(cells) <= 1000) cleaning_roles(cells, viability_channel(cells))
  if (length(c(roles$area, roles$dna, roles$beads)) == 0) {
    return(NULL)
  }
  some <- unlist(lapply(split(seq_along(samples), samples, drop = TRUE), evenly_spaced, most), use.names = FALSE)
  asked <- list(unstable = FALSE, beads = TRUE, debris = TRUE, doublets = TRUE, dead = TRUE)
  samples <- droplevels(samples[some])
  counts <- label_events(values_only(cells, some), samples, roles, asked, NULL)$counts
  stats::setNames(1 - counts[, 1] / rowSums(counts), levels(samples))
}

# As new_preprocessing(), for a clustering or a model. It records the steps before it, and warns of junk.
fitted_preprocessing <- function(cells, kept, markers, cofactor) {
  if (!isTRUE(private(cells)$cleaning$is_dropped)) {
    some <- cells[, evenly_spaced(kept, 5000)]
    share <- if (has_column(some, "event.label")) {
      mean(some$event.label != "ok")
    } else {
      junk_shares(some, one_group(ncol(some)), 5000)
    }
    if (isTRUE(share > 0.2)) {
      caution(
        "About {round(100 * share)}% of these events look like debris, doublets, beads or dead cells.",
        i = "Remove them first, with {.fn clean_cells} or {.fn gate_cells}.",
        class = "cellshift_junk"
      )
    }
  }
  steps <- list(steps = steps_of(cells), common_scale = private(cells)$alignment$common_scale)
  c(new_preprocessing(cells, kept, markers, cofactor), Filter(length, steps))
}
