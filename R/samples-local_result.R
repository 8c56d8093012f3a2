# Builds the result of local_effects(), and prints it.

new_local <- function(reading, design, space, types, settings) {
  is_overall <- !is.null(design$contrasts$test)
  labels <- design$contrasts$label
  each <- unlist(lapply(unname(types), `[[`, "tests"), recursive = FALSE)
  tests <- data.frame(
    cluster = rep(names(types), each = length(labels)),
    contrast = labels,
    n.cells = rep(lengths(lapply(unname(types), `[[`, "members")), each = length(labels)),
    p.val = vapply(each, function(test) test[["p"]] %||% NA_real_, 0),
    p.adj = vapply(each, `[[`, 0, "adjusted"),
    note = vapply(each, `[[`, "", "note")
  )
  changed <- changed_regions(types, settings$fdr / if (is_overall) length(labels) else 1, settings$are_levels)
  markers <- region_markers(reading, types, changed, settings$threads)
  field <- function(name, template) vapply(changed, `[[`, template, name)
  leading <- function(own) {
    toString(utils::head(paste0(markers$feature[own], ifelse(markers$score[own] > 0, "+", "-")), 5))
  }
  regions <- data.frame(
    region = seq_along(changed),
    cluster = names(types)[field("type", 0L)],
    contrast = labels[field("contrast", 0L)],
    n.cells = field("n.cells", 0L),
    estimate = field("estimate", 0),
    p.adj = pmin(field("p.adj", 0) * if (is_overall) length(labels) else 1, 1),
    markers = unname(vapply(split(seq_len(nrow(markers)), markers$region), leading, ""))
  )
  structure(
    class = "cellshift_local",
    list(
      p.val = min(tests$p.adj, na.rm = TRUE),
      cells = local_cells(reading, design, types, changed),
      regions = regions,
      markers = markers,
      tests = tests,
      map = map_sample(space),
      analysis = c(
        describe_analysis(design, reading, c(missing = sum(is.na(design$sample)), empty = 0L)),
        list(space = space$described, null = null_words(each)),
        settings[c("fdr", "draws")]
      )
    )
  )
}

# What the p-values were compared with.
null_words <- function(tests) {
  if (any(unlist(lapply(tests, `[[`, "is_rotated")))) "shuffles and rotations" else "shuffles"
}

describe_draws <- function(x) {
  paste(with_commas(x$analysis$draws), upgraded(x)$analysis$null)
}

# The table with a row for each cell of the data, whether or not it was used.
local_cells <- function(reading, design, types, changed) {
  count <- ncol(reading$cells)
  of_contrast <- function(contrast) {
    columns <- list(estimate = rep(NA_real_, count), p.adj = rep(NA_real_, count), region = rep(NA_integer_, count))
    for (at in seq_along(types)) {
      test <- types[[at]]$tests[[contrast]]
      test$region <- region_numbers(types, changed, at, contrast)
      for (name in if (length(test$estimate) > 0) names(columns)) {
        columns[[name]][types[[at]]$members] <- test[[name]]
      }
    }
    columns
  }
  parts <- lapply(seq_len(nrow(design$contrasts)), of_contrast)
  columns <- if (length(parts) == 1) {
    parts[[1]]
  } else if (!is.null(design$contrasts$test)) {
    gather <- function(name) do.call(cbind, lapply(parts, `[[`, name))
    best <- cbind(seq_len(count), max.col(-replace(gather("p.adj"), is.na(gather("p.adj")), 2), "first"))
    found <- sapply(names(parts[[1]]), function(name) gather(name)[best], simplify = FALSE)
    found$p.adj <- pmin(found$p.adj * length(parts), 1)
    c(found, list(contrast = replace(design$contrasts$label[best[, 2]], is.na(found$p.adj), NA)))
  } else {
    columns <- unlist(parts, recursive = FALSE)
    stats::setNames(columns, paste(names(columns), rep(design$contrasts$name, each = 3), sep = "."))
  }
  names <- colnames(reading$cells)
  `rownames<-`(list2DF(columns), if (!anyDuplicated(names) && !anyNA(names)) names)
}

# Keeps what the plot needs: a subsample of the `cells`, and their `points`. The points are on the stored UMAP or
# t-SNE if there is one, and otherwise in the space that was tested.
map_sample <- function(space) {
  members <- sort(unlist(space$members, use.names = FALSE))
  some <- evenly_spaced(members, if (is.null(space$map)) 10000 else 50000)
  list(cells = some, points = (space$map %||% space$points)[some, , drop = FALSE])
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
    print(format_effects(x$regions, utils::head(seq_len(nrow(x$regions)), n), columns), row.names = FALSE)
    cat(if (nrow(x$regions) > n) sprintf("... and %s\n", count_of(nrow(x$regions) - n, "more region")))
  }
  noted <- unique(x$tests[nzchar(x$tests$note), c("cluster", "note")])
  cat(sprintf("  %s: %s\n", noted$cluster, noted$note), sep = "")
  invisible(x)
}

#' @export
as.data.frame.cellshift_local <- function(x, row.names = NULL, optional = FALSE, ...) {
  x$cells
}
