#' Apply the lab's gates
#'
#' Finds which gates hold each event. The gates come from a FlowJo 10 workspace, from a Gating-ML 2.0 file, or from a
#' list written in R. No event is copied or dropped: use [subset()][subset.cell_set] to keep one population.
#'
#' @section Files of gates:
#' Rectangles, polygons, ellipses, quadrants and Boolean gates are supported, on linear, log, asinh, logicle, hyperlog
#' and biexponential scales. Any other gate or scale is an error. These gates see each FCS file as FlowJo does, with
#' the spillover that the file of gates states, whatever `panel`, `compensate` or [align_batches()] did to the cells.
#'
#' Each FCS file gets the gates of its own sample in a workspace. The two are matched by name, or by their time of
#' acquisition if the file was renamed. The counts are checked against those that FlowJo stored, and there is a warning
#' if any differs by more than 0.5% and one event. FlowJo rounds events to a grid, so smaller differences are usual.
#'
#' @section Gates in R:
#' Each name in the list is a gate's name, after that of its parent and a slash if it has one. Each element is one of:
#' * a formula that compares markers, or ratios of two, with numbers, and joins these and the names of earlier gates
#'   with `&`, `|` and `!`;
#' * a data frame or matrix of a polygon's vertices, with two columns that are named by marker. Its edges are straight
#'   on a linear scale.
#'
#' The numbers are in the instrument's units, after compensation and any alignment, as [plot_density()] shows them.
#'
#' @param cells The events, in any form that [fit_classifier()] takes. A file of gates needs them from [read_fcs()].
#' @param gates The path of a workspace or a Gating-ML file, which may be compressed with gzip, or a named list.
#' @param populations The gates that label events in `population`. The default is all of them.
#' @param template The name of a sample in the workspace, whose gates are given to files that the workspace lacks.
#' @inheritParams scDist
#' @return A `cell_set`, in which:
#' * `cells[["Singlets/CD4+"]]` says whether each event is in a gate. Any end of the gate's path that is unique will
#'   do. It is `NA` in a sample that lacks the gate.
#' * `cells$population` is the innermost gate of each event, or `NA` if it is in none. An event in two gates of which
#'   neither lies within the other gets the gate above both. What its children leave of a gate is called
#'   `"T cells (rest)"` or the like.
#' * `summary(cells)$gates` has each gate's count and percentage of its parent in each sample.
#'
#' `plot()` draws the gates. [cell_abundance()] and [abundance_effects()] take the counts.
#' @seealso [clean_cells()], [plot.cell_set()]
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 500)
#' cells <- gate_cells(cohort, list(
#'   Immune = ~ CD45 > 20,
#'   "Immune/T" = ~ CD3 > 20,
#'   Epithelial = ~ EpCAM > 20 & !Immune
#' ))
#' table(cells$population, cells$sample)
#' plot(cells)
#' @export
gate_cells <- function(cells, gates, populations = NULL, template = NULL, threads = NULL) {
  cells <- as_events(cells, list("sample"))
  is_file <- rlang::is_string(gates)
  gating <- withCallingHandlers(
    if (is_file) gate_files(cells, gates, template, threads) else gate_values(cells, gates, threads),
    cellshift_bad_gates = function(cause) {
      if (is_file) refuse_file(list(path = gates), "{cause$message}") else fail("{.arg gates}: {cause$message}.")
    }
  )
  paths <- colnames(gating$patterns)
  all <- do.call(c, gating$schemes)
  all <- all[match(paths, vapply(all, `[[`, "", "path"))]
  gating$parents <- match(vapply(all, `[[`, "", "parent"), paths)
  gating$names <- short_gate_names(vapply(all, `[[`, "", "name"), gating$parents)
  hidden <- intersect(paths, c(rownames(cells), column_names(cells)))
  if (length(hidden) > 0) {
    tell("{.val {hidden}} now name{?s/} a gate as well. {.code $} gives a column first, then a gate, then a marker.")
  }
  chosen <- if (length(populations) == 0) seq_along(paths) else vapply(populations, find_gate, 0L, paths = paths, TRUE)
  private(cells)$gating <- gating
  cells$population <- innermost_gates(gating, unique(chosen))
  source <- if (is_file) basename(gates) else "a list written in R"
  with_step(cells, "Gated", sprintf("We applied %s from %s.", count_of(length(paths), "gate"), source))
}

# Each of these returns the `codes` and `patterns` of apply_gates(), and the `schemes`, which are lists of gates.
gate_values <- function(cells, gates, threads) {
  scheme <- written_gates(gates, cells)
  c(apply_gates(cells, scheme, threads), list(schemes = list(scheme)))
}

# Whole files are gated, so that their counts can be checked whichever events the cells have kept. There is a scheme
# for each of the `parts` in use.
gate_files <- function(cells, path, template, threads) {
  document <- read_xml_file(path)
  used <- used_parts(cells)
  files <- lapply(private(cells)$parts[used], whole_data_set)
  sets <- lapply(files, `[[`, "set")
  schemes <- switch(
    xml2::xml_name(document),
    Workspace = Map(flowjo_gates, flowjo_samples(document, sets, template), sets),
    "Gating-ML" = lapply(sets, gatingml_gates, root = element_tree(xml2::xml_root(document))),
    refuse_gates("it is neither a FlowJo workspace nor Gating-ML")
  )
  if (all(lengths(schemes) == 0)) {
    refuse_gates("it has no gate for these files")
  }
  found <- gate_parts(cells, used, files, schemes, threads)
  lacking <- colnames(found$patterns)[colSums(is.na(found$patterns)) > 0]
  if (length(lacking) > 0) {
    tell("Some samples lack {.val {lacking}}, so their events are {.code NA} there.")
  }
  checked <- compared_counts(found$counts)
  list(codes = found$codes, patterns = found$patterns, schemes = unname(schemes), parts = used, checked = checked)
}

# Applies a scheme to each of the `files`, which are the data sets of the `used` parts. Also returns their `counts`.
gate_parts <- function(cells, used, files, schemes, threads) {
  sizes <- part_sizes(cells)
  paths <- unique(vapply(do.call(c, schemes), `[[`, "", "path"))
  codes <- replace(vector("list", length(sizes)), -used, lapply(sizes[-used], integer))
  patterns <- counts <- list()
  for (at in seq_along(used)) {
    found <- if (length(schemes[[at]]) > 0) {
      apply_gates(files[[at]]$cells, schemes[[at]], threads)
    } else {
      list(codes = rep(1L, sizes[used[at]]), patterns = matrix(NA, 1, 0))
    }
    codes[[used[at]]] <- found$codes + sum(vapply(patterns, nrow, 0L))
    patterns[[at]] <- found$patterns[, match(paths, colnames(found$patterns)), drop = FALSE]
    counts[[at]] <- list2DF(list(
      file = rep(basename(files[[at]]$set$file$path), length(schemes[[at]])),
      gate = as.character(colnames(found$patterns)),
      stored = vapply(schemes[[at]], `[[`, 0, "stored"),
      found = c(tabulate(found$codes, nrow(found$patterns)) %*% found$patterns)
    ))
  }
  codes <- unlist(codes)
  columns <- private(cells)$columns
  list(
    codes = if (is_whole(columns, length(codes))) codes else codes[columns],
    patterns = `colnames<-`(do.call(rbind, patterns), paths),
    counts = do.call(rbind, counts)
  )
}

compared_counts <- function(counts) {
  counts <- counts[!is.na(counts$stored), ]
  off <- counts[abs(counts$found - counts$stored) > pmax(0.005 * counts$stored, 1), ]
  if (nrow(off) > 0) {
    found <- sprintf("%s of %s has %.0f, not %.0f.", in_quotes(off$gate), off$file, off$found, off$stored)
    # These lines are no template, since filling them in would take a third as long as gating a million events.
    lines <- c(
      sprintf("%d of %d counts differ from those that FlowJo stored.", nrow(off), nrow(counts)),
      paste("*", utils::head(found, 5)),
      "The files may have changed since, or FlowJo not have counted again. See `summary(cells)$checked`."
    )
    signal_notice(rlang::warn, paste(lines, collapse = "\n"), c("cellshift_other_counts", "cellshift_warning"))
  }
  if (nrow(counts) > 0) `rownames<-`(counts, NULL)
}

# Each gate's name, after as many of its ancestors' names as make it unique.
short_gate_names <- function(names, parents) {
  short <- names
  above <- parents
  while (any(is_shared <- has_twin(short) & !is.na(above))) {
    short[is_shared] <- paste0(names[above[is_shared]], "/", short[is_shared])
    above[is_shared] <- parents[above[is_shared]]
  }
  short
}

# An event's label is the deepest of the `chosen` gates that lies above or below all the others that hold the event.
innermost_gates <- function(gating, chosen) {
  lies_in <- diag(length(gating$parents)) == 1
  above <- gating$parents
  while (!all(is.na(above))) {
    lies_in[stats::na.omit(cbind(seq_along(above), above))] <- TRUE
    above <- gating$parents[above]
  }
  held <- gating$patterns[, chosen, drop = FALSE] & !is.na(gating$patterns[, chosen, drop = FALSE])
  are_apart <- !(lies_in | t(lies_in))[chosen, chosen, drop = FALSE]
  is_clear <- held & held %*% are_apart == 0
  labels <- max.col(sweep(is_clear, 2, rowSums(lies_in)[chosen], "*"), "first")
  labels[rowSums(is_clear) == 0] <- NA
  has_children <- colSums(lies_in[chosen, chosen, drop = FALSE]) > 1
  coded_factor(labels[gating$codes], make.unique(paste0(gating$names[chosen], ifelse(has_children, " (rest)", ""))))
}
