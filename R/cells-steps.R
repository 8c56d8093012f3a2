# What a cell_set records of its cleaning, gating and alignment. The steps themselves are in the files prepare-*.R.

# A sentence for each step, which printouts, models, written files and the report's methods all repeat.
steps_of <- function(cells) {
  private(cells)$steps
}

# What a comparison needs to know of them: the `steps`, and the columns of batches and controls if they were `aligned`.
preparation_of <- function(cells) {
  Filter(length, list(steps = steps_of(cells), aligned = private(cells)$alignment[c("batch", "controls")]))
}

with_step <- function(cells, name, sentence) {
  earlier <- steps_of(cells)
  private(cells)$steps[name] <- paste(c(earlier[names(earlier) == name], sentence), collapse = " ")
  cells
}

# The position among `paths` of the gate that `name` is the path of, or else the end of. NULL if there is none.
find_gate <- function(paths, name, is_needed = FALSE) {
  found <- which(paths == name)
  found <- if (length(found) > 0) found else which(endsWith(paths, paste0("/", name)))
  if (length(found) > 1) {
    fail("{.val {name}} could mean the gate {.or {.val {paths[found]}}}.")
  }
  if (length(found) == 0 && is_needed) {
    fail("There is no gate {.val {name}}.", i = if (length(paths) > 0) "The gates so far are {.val {paths}}.")
  }
  if (length(found) == 1) found
}

gate_paths <- function(cells) {
  as.character(colnames(private(cells)$gating$patterns))
}

# Whether each cell is in the gate, or NULL if there is no such gate.
gate_column <- function(cells, name) {
  at <- find_gate(gate_paths(cells), name)
  if (!is.null(at)) private(cells)$gating$patterns[, at][private(cells)$gating$codes]
}

# Samples × gates matrices of the cells in each `gate` and in its `parent`. `samples` is a factor.
gate_counts <- function(cells, samples) {
  gating <- private(cells)$gating
  of_sample <- function(codes) {
    sizes <- tabulate(codes, nrow(gating$patterns))
    colSums(sizes[sizes > 0] * gating$patterns[sizes > 0, , drop = FALSE])
  }
  counts <- do.call(rbind, lapply(split(gating$codes, samples), of_sample))
  totals <- cbind(counts, tabulate(samples, nlevels(samples)))
  parents <- totals[, replace(gating$parents, is.na(gating$parents), ncol(totals)), drop = FALSE]
  lapply(list(gate = counts, parent = parents), `colnames<-`, gating$names)
}

# A row for each sample and gate.
gate_table <- function(cells, samples) {
  gating <- private(cells)$gating
  counts <- lapply(gate_counts(cells, samples), function(own) as.integer(t(own)))
  data.frame(
    sample = rep(levels(samples), each = length(gating$names)),
    gate = factor(gating$names, gating$names),
    parent = gating$names[gating$parents],
    n.cells = counts$gate,
    n.parent = counts$parent,
    percent = ifelse(counts$parent > 0, 100 * counts$gate / counts$parent, NA_real_)
  )
}

# The column of samples that files give, or one sample for cells that have no such column.
samples_or_all <- function(cells, samples = "sample") {
  is_absent <- is.null(samples) || identical(samples, "sample") && !has_column(cells, samples)
  if (is_absent) {
    one_group(ncol(cells))
  } else if (rlang::is_string(samples) && are_in_sheet(cells, samples)) {
    # Text for each of millions of events would take several times the memory of their codes.
    as_labels(spread_over_cells(cells, as_labels(read_column(private(cells)$samples$table, samples, "samples"))))
  } else {
    cell_labels(cells, samples, "samples")
  }
}

# The positions of the parts that hold any of the cells.
used_parts <- function(cells) {
  sizes <- part_sizes(cells)
  columns <- private(cells)$columns
  which(if (is_whole(columns, sum(sizes))) sizes > 0 else tabulate(block_of(columns, sizes), length(sizes)) > 0)
}

# The values of the `kept` cells, without their metadata or the parts that they do not use. Work on each sample in
# turn then costs no more when there are many files.
values_only <- function(cells, kept, sizes = part_sizes(cells)) {
  columns <- private(cells)$columns[kept]
  ends <- block_of(range(columns), sizes)
  parts <- private(cells)$parts[ends[1]:ends[2]]
  new_cell_set(parts, nrow(cells), marker_names(cells), columns = columns - sum(sizes[seq_len(ends[1] - 1)]))
}
