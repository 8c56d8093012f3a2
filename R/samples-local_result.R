# Builds the result of local_effects(), and prints it.

# `tests` has an element for each contrast within each type.
new_local <- function(reading, design, space, tests, settings) {
  labels <- design$contrasts$label
  table <- data.frame(
    cluster = rep(names(space$members), each = length(labels)),
    contrast = labels,
    n.cells = rep(unname(lengths(space$members)), each = length(labels)),
    p.val = vapply(tests, function(test) test[["p"]] %||% NA_real_, 0),
    note = vapply(tests, `[[`, "", "note")
  )
  table <- tested_table(table, NULL)
  choices <- if (is.null(design$contrasts$test)) 1 else length(labels)
  # A cell's `p.adj` is never smaller than that of its whole test. This is meant to keep the chance of calling any cell
  # within the false discovery rate where nothing differs.
  with_p <- function(test, least, contrast) {
    c(test, list(p.adj = choices * pmax(test$false_share, least), contrast = contrast))
  }
  tests <- Map(with_p, tests, table$p.adj, seq_along(labels))
  changed <- changed_regions(tests, settings$fdr)
  by_cell <- calls_by_cell(tests, changed, ncol(reading$cells), length(labels))
  field <- function(name) vapply(changed, `[[`, 0, name)
  regions <- data.frame(
    region = seq_along(changed),
    table[field("test"), c("cluster", "contrast")],
    n.cells = lengths(lapply(changed, `[[`, "cells")),
    estimate = field("estimate"),
    p.adj = field("p.adj"),
    row.names = NULL
  )
  markers <- region_markers(reading, space$members, regions, by_cell$region, settings$threads)
  signed <- split(paste0(markers$feature, ifelse(markers$score > 0, "+", "-")), markers$region)
  regions$markers <- vapply(unname(signed), function(own) toString(utils::head(own, 5)), "")
  # The plot needs only some cells. They are drawn on the stored map if there is one, or else in the tested space.
  some <- evenly_spaced(members_in_order(space$members), if (is.null(space$map)) 10000 else 50000)
  null <- if (any_has(tests, "is_rotated")) "shuffles and rotations" else "shuffles"
  analysis <- describe_analysis(design, reading, c(missing = sum(is.na(design$sample)), empty = 0L))
  structure(
    class = "cellshift_local",
    list(
      p.val = min(table$p.adj, na.rm = TRUE),
      cells = local_cells(by_cell, design$contrasts, colnames(reading$cells)),
      regions = regions,
      markers = markers,
      tests = table,
      map = list(cells = some, points = (space$map %||% space$points)[some, , drop = FALSE]),
      analysis = c(analysis, list(space = space$described, null = null), settings[c("fdr", "draws")])
    )
  )
}

describe_draws <- function(x) {
  paste(with_commas(x$analysis$draws), upgraded(x)$analysis$null)
}

# The `estimate`, `p.adj` and `region` of every cell, whether or not it was used, each as cells × contrasts.
calls_by_cell <- function(tests, changed, cells, contrasts) {
  found <- lapply(list(estimate = NA_real_, p.adj = NA_real_, region = NA_integer_), matrix, cells, contrasts)
  for (test in Filter(function(test) length(test$estimate) > 0, tests)) {
    found$estimate[test$members, test$contrast] <- test$estimate
    found$p.adj[test$members, test$contrast] <- test$p.adj
  }
  for (number in seq_along(changed)) {
    found$region[changed[[number]]$cells, tests[[changed[[number]]$test]]$contrast] <- number
  }
  found
}

# The table with a row for each cell. Under an overall test, a cell takes the pair with its smallest `p.adj`.
local_cells <- function(by_cell, contrasts, names) {
  columns <- if (nrow(contrasts) == 1) {
    lapply(by_cell, c)
  } else if (!is.null(contrasts$test)) {
    best <- max.col(-replace(by_cell$p.adj, is.na(by_cell$p.adj), Inf), "first")
    found <- lapply(by_cell, `[`, cbind(seq_along(best), best))
    found$p.adj <- pmin(found$p.adj, 1)
    c(found, list(contrast = replace(contrasts$label[best], is.na(found$p.adj), NA)))
  } else {
    columns <- unlist(lapply(seq_len(nrow(contrasts)), function(at) lapply(by_cell, `[`, TRUE, at)), recursive = FALSE)
    stats::setNames(columns, paste(names(columns), rep(contrasts$name, each = 3), sep = "."))
  }
  `rownames<-`(list2DF(columns), if (!anyDuplicated(names) && !anyNA(names)) names)
}

local_fields <- function(x) {
  c(analysis_fields(upgraded(x)$analysis, x$tests), Neighbours = paste("by", x$analysis$space))
}

describe_local <- function(x) {
  c(
    sprintf("Any difference at all: p = %.2g, from %s.", x$p.val, describe_draws(x)),
    sprintf(
      "At a false discovery rate of %s%%, %s changed, in %s.",
      format(100 * x$analysis$fdr),
      count_of(sum(rowSums(!is.na(x$cells[startsWith(names(x$cells), "region")])) > 0), "cell"),
      count_of(nrow(x$regions), "region")
    ),
    if (x$p.val < x$analysis$fdr && nrow(x$regions) == 0) "Something differs, but these replicates cannot say where."
  )
}

#' @export
print.cellshift_local <- function(x, n = 10, ...) {
  cat("Log2 fold changes in the local share of cells\n")
  print_fields(local_fields(x))
  writeLines(c("", describe_local(x)))
  if (nrow(x$regions) > 0) {
    columns <- setdiff(names(x$regions), c(if (length(unique(x$tests$cluster)) == 1) "cluster"))
    cat("\n")
    print_head(format_effects(x$regions, TRUE, columns), n, noun = "more region")
  }
  print_by_note(x$tests$cluster, x$tests$note)
  invisible(x)
}

#' @export
as.data.frame.cellshift_local <- function(x, row.names = NULL, optional = FALSE, ...) {
  x$cells
}
