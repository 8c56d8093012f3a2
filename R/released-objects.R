# Objects that earlier releases saved are upgraded here, as they enter. No other code knows their old forms.

#' @export
upgraded.default <- function(x) {
  if (is.data.frame(x) && !is.null(attr(x, "analysis"))) {
    attr(x, "analysis") <- upgraded_analysis(attr(x, "analysis"))
  } else if (inherits(x, c("cellshift_sample_check", "cellshift_local"))) {
    x$analysis <- upgraded_analysis(x$analysis)
  } else if (inherits(x, c("cellshift_classifier", "cellshift_abnormality"))) {
    x$preprocessing$compensation <- x$preprocessing$compensation %||% former_compensation(x$preprocessing)
  }
  x
}

# Up to release 0.3.0, every local test shuffled.
#' @export
upgraded.cellshift_local <- function(x) {
  x$analysis$null <- x$analysis$null %||% "shuffles"
  NextMethod()
}

# Up to release 0.3.0, a model's `origin` said whether its files were compensated. Release 0.2.0 compensated none
# unless it was asked to.
former_compensation <- function(trained) {
  origin <- trained$origin %||% ""
  was_plain <- trained$uncompensated %||% grepl("(FCS files|[.](fcs|lmd))$", origin, ignore.case = TRUE)
  if (startsWith(origin, "compensated values of ")) {
    "applied"
  } else if (was_plain) {
    "skipped"
  } else {
    "none"
  }
}

# In release 0.2.0, a part that held a matrix had no `kind`.
#' @export
upgraded.cell_set <- function(x) {
  fields <- unclass(x)
  fields$parts <- lapply(fields$parts, function(part) {
    if (is.null(part$kind)) matrix_part(part$matrix, part$destination) else part
  })
  structure(fields, class = "cell_set")
}

# Up to release 0.3.0, a clustering recorded only in words whether its cofactors were the user's.
#' @export
upgraded.cellshift_clusters <- function(x) {
  x$is_cofactor_given <- x$is_cofactor_given %||% (x$preprocessing$reason %in% c("as given", "as asked"))
  x
}

# Up to release 0.3.0, each marker had one threshold, on the transformed scale, and its source was not recorded.
#' @export
upgraded.cellshift_marker_states <- function(x) {
  cuts <- attr(x, "thresholds")
  if (!is.null(cuts) && is.null(attr(x, "threshold.from"))) {
    x$threshold <- unlist(Map(as_intensities, cuts, attr(x, "preprocessing")$cofactor %||% NA))[as.character(x$marker)]
    attr(x, "threshold.from") <- ifelse(is.na(cuts), NA, "as given, or from the populations' medians")
  }
  x
}

#' @export
upgraded.scDist <- function(x) {
  # Release 0.2.0 did not record its replicates. It did not pool their samples, and had another test.
  if (x$analysis$method == "calibrated" && is.null(x$analysis$replicates)) {
    x$analysis$unit_words <- "each sample"
    x$analysis$test_words <- "Each p-value was the larger of those of a studentised test and a rotation test."
  }
  x$analysis <- upgraded_analysis(x$analysis)
  x$units[] <- lapply(x$units, function(units) if (is.null(units$rows)) with_rows(units) else units)
  x
}

# Up to release 0.3.0, the request was a plain list.
upgraded_analysis <- function(analysis) {
  asked <- analysis$asked
  if (inherits(asked, "cellshift_request")) {
    return(analysis)
  }
  directions <- analysis$directions
  held <- analysis$held_at
  directions$meaning <- paste0(", where `", names(held), "` is ", held, collapse = "", recycle0 = TRUE)
  if (identical(asked$contrasts, "overall")) {
    directions$test <- "whether any levels differ"
  }
  # The request is spelt out, so that today's defaults give the model that was fitted then.
  is_groups <- analysis$tested %in% asked$fixed.effects && !startsWith(directions$label[1], "per unit of ")
  levels <- c(as.list(held), if (is_groups) stats::setNames(list(directions$reference[1]), analysis$tested))
  levels <- c(levels, if (rlang::is_named(asked$ref_level)) as.list(asked$ref_level))
  asked <- new_request(asked, slope = TRUE, ref_level = levels[!duplicated(names(levels))] %||% asked$ref_level)
  asked$is_published <- is.null(analysis$replicates)
  analysis$described <- analysis$described %||%
    analysis$transformation %||%
    if (is.null(analysis$normalize)) {
      NULL
    } else if (analysis$normalize != "none") {
      sprintf("raw counts with the \"%s\" normalisation", analysis$normalize)
    } else if (analysis$automatic) {
      "taken as already normalised"
    } else {
      "with no normalisation"
    }
  replace(analysis, c("asked", "directions"), list(asked, directions))
}

# Release 0.2.0 stored a mixed model of the samples, where regression rows are now expected.
with_rows <- function(units) {
  columns <- units$fixed[, c(seq_len(ncol(units$fixed))[-units$tested], units$tested), drop = FALSE]
  meta <- data.frame(columns[, -1, drop = FALSE], donor = units$donors)
  design <- new_design(meta, new_request(fixed.effects = rev(names(meta))[-1], random.effects = "donor", slope = TRUE))
  found <- sample_contrasts(design, design$sample, units$cells)
  observations <- found$observations
  rows <- found$contrasts[[1]]
  # The rows are weighted sums of units, and a unit (one replicate in one condition) may pool several of the saved
  # samples. So the weights are rewritten to apply to those samples.
  unit <- observations$unit_of_member
  members <- split(seq_along(unit), unit)[rows$weights$at]
  at <- unlist(members, use.names = FALSE)
  share <- units$cells[at] / observations$cells[unit[at]]
  rows$weights <- list(
    group = rep(rows$weights$group, lengths(members)),
    at = at,
    weight = rep(rows$weights$weight, lengths(members)) * share
  )
  rows$replicate <- unique(units$donors)[rows$replicate]
  replace(
    units,
    c("profiles", "noise", "rows"),
    list(units$profiles * sqrt(units$within), units$within / units$cells, rows)
  )
}
