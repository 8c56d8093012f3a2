# Hands a cell_set's cells to Rust.

# `routine` takes the description of `cells`, then `...`, then the settings of its threads.
call_on_cells <- function(routine, cells, ..., threads, task) {
  value_from_cells(try_rust(routine, describe_source(cells, threads), ..., rust_control(threads, task)), cells)
}

# Rust knows a faulty value by its position, and the user knows it by its names.
value_from_cells <- function(result, cells) {
  if (is_failure(result) && result$kind == "not_finite") {
    cell <- match(result$cell, private(cells)$columns)
    result$cell <- colnames(cells)[cell] %||% cell
    result$gene <- rownames(cells)[result$gene] %||% result$gene
  }
  rust_value(result)
}

describe_source <- function(cells, threads) {
  parts <- lapply(private(readable_by_cell(cells, threads))$parts, describe_part)
  list(genes = nrow(cells), parts = parts, budget = memory_budget())
}

stored_cells <- function(cells) {
  sum(part_sizes(cells))
}

memory_budget <- function() {
  2^30 * check_number(getOption("cellshift.memory", 1), 1e-6, 1e6, "options(cellshift.memory)")
}
