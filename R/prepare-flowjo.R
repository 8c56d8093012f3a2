# The gates of a FlowJo 10 workspace, in which each sample has its own gates, scales and spillover.

# The workspace's sample for each of the data `sets`, as elements.
flowjo_samples <- function(document, sets, template) {
  samples <- find_nodes(document, "/Workspace/SampleList/Sample")
  if (length(samples) == 0) {
    refuse_gates("it has no samples, or is not from FlowJo 10")
  }
  stated <- function(path) xml2::xml_find_chr(samples, sprintf("string(%s)", path), ns = character())
  names <- stated("SampleNode/@name")
  addresses <- sub(".*[/\\\\]", "", gsub("%20", " ", stated("DataSet/@uri"), fixed = TRUE))
  keys <- c("$DATE", "$BTIM", "$ETIM", "$TOT", "$FIL", "GUID")
  keywords <- lapply(rlang::set_names(keys), function(key) {
    trimws(stated(sprintf("Keywords/*[@name='%s']/@value", key)))
  })
  # Files may have been renamed, and different tubes may have one name. The keywords of the run tell them apart.
  files <- basename(vapply(sets, function(set) set$file$path, ""))
  of_set <- function(set, file) {
    agrees <- function(own, key) ifelse(nzchar(own), own == trimws(set$keywords[key]), NA)
    agree <- do.call(cbind, Map(agrees, keywords, keys))
    count <- function(keys, value) rowSums(agree[, keys, drop = FALSE] == value, na.rm = TRUE)
    is_named <- names == file | addresses == file
    fits <- count(keys[1:3], FALSE) == 0 & (is_named | count(c("$BTIM", "$TOT"), TRUE) == 2 & count(keys, FALSE) == 0)
    score <- ifelse(fits, 10 * is_named + count(keys, TRUE), 0)
    best <- if (any(fits)) which(score == max(score)) else NA
    if (length(best) > 1) {
      refuse_gates("{.file {file}} could be any of its samples {.val {names[best]}}")
    }
    best
  }
  own <- unlist(Map(of_set, sets, files))
  found <- if (is.null(template)) own else replace(own, is.na(own), match(check_choice(template, names), names))
  if (anyNA(found)) {
    refuse_gates(paste(
      "none of its samples {.val {names}} is {.or {.file {files[is.na(found)]}}}, by name and time of acquisition.",
      "Leave such files out, or name the sample whose gates they should get as {.arg template}"
    ))
  }
  trees <- lapply(samples[unique(found)], element_tree)[match(found, unique(found))]
  # The counts of a template are those of another file.
  Map(function(tree, is_own) c(tree, is_own = is_own), trees, !is.na(own))
}

flowjo_gates <- function(sample, set) {
  axis_of <- flowjo_axes(sample, set)
  below <- function(node, parent) {
    nodes <- node$children[["Subpopulations"]]$children
    flat_map(nodes[names(nodes) != "Statistic"], function(node) {
      name <- text_of(node, "name")
      stored <- if (sample$is_own) number_of(node, "count", -1) else -1
      gate <- new_gate(name, parent, in_gate(name, flowjo_region(node, axis_of)), if (stored >= 0) stored else NA)
      c(list(gate), below(node, gate$path))
    })
  }
  below(child_of(sample, "SampleNode"), NA_character_)
}

# Returns a function that makes the axis for a parameter's name.
flowjo_axes <- function(sample, set) {
  scales <- as.list(sample$children[["Transformations"]]$children)
  names(scales) <- vapply(scales, function(scale) text_of(child_of(scale, "parameter"), "name"), "")
  stated <- sample$children[["spilloverMatrix"]]
  rows <- children_of(stated, "spillover")
  dyes <- vapply(rows, text_of, "", "parameter")
  compensated <- if (length(rows) > 0) paste0(text_of(stated, "prefix", ""), dyes, text_of(stated, "suffix", ""))
  unmix <- function() {
    if (text_of(stated, "spectral", "0") != "0" && text_of(stated, "weightOptAlgorithmType", "OLS") != "OLS") {
      refuse_gates("unmixing by {.val {text_of(stated, 'weightOptAlgorithmType')}} is not supported")
    }
    detectors <- vapply(children_of(rows[[1]], "coefficient"), text_of, "", "parameter")
    inverted_spectra(`dimnames<-`(number_rows(rows, "coefficient", length(detectors)), list(dyes, detectors)))
  }
  made <- new.env()
  make <- function(name) {
    dye <- dyes[match(name, compensated)]
    scale <- scales[[name]] %||% scales[[dye]]
    # FlowJo stretches the time to fit the run's start and end, and records the factor as a gain.
    gain <- if (!is.null(scale)) number_of(scale, "gain", 1) else 1
    is_mixed <- !is.na(dye) && (name == dye || !name %in% set$channels)
    axis <- if (is_mixed) {
      dye_axis(set, rlang::env_cache(made, "unmixing", unmix()), dye)
    } else {
      channel_axis(set, name, if (gain != 1) gain else NA)
    }
    c(axis, list(scale = if (!is.null(scale)) read_scale(scale)))
  }
  function(name) rlang::env_cache(made, paste("axis", name), make(name))
}

flowjo_region <- function(node, axis_of) {
  if (node$tag %in% c("AndNode", "OrNode", "NotNode")) {
    paths <- vapply(children_of(child_of(node, "Dependents"), "Dependent"), text_of, "", "name")
    return(joined_region(tolower(sub("Node", "", node$tag)), lapply(paths, gate_region)))
  }
  if (node$tag != "Population") {
    refuse_gates("the kind {.val {node$tag}} is not supported")
  }
  holder <- child_of(node, "Gate")
  gate <- child_of(holder, c(names(holder$children), "shape")[1])
  dimensions <- children_of(gate, "dimension")
  axes <- lapply(dimensions, function(own) axis_of(text_of(child_of(own, "fcs-dimension"), "name")))
  # Rectangles and polygons are stated in intensities, for which a linear scale changes nothing.
  bent <- lapply(axes, function(axis) {
    if (identical(axis$scale$kind, "linear")) replace(axis, "scale", list(NULL)) else axis
  })
  side <- function(axis, dimension) {
    ends <- if (is_bounded(axis$scale)) unscaled(axis$scale, 0:1) else c(-Inf, Inf)
    low <- number_of(dimension, "min", -Inf)
    high <- number_of(dimension, "max", Inf)
    range_region(axis, if (low <= ends[1]) -Inf else low, if (high > ends[2]) Inf else high)
  }
  vertices <- function(element) number_rows(children_of(element, "vertex"), "coordinate", 2)
  region <- switch(
    gate$tag,
    RectangleGate = joined_region("and", Map(side, bent, dimensions)),
    PolygonGate = {
      points <- vertices(gate)
      polygon_region(bent, rescaled(bent[1][[1]]$scale, points[, 1]), rescaled(bent[2][[1]]$scale, points[, 2]))
    },
    EllipsoidGate = flowjo_ellipse(axes, vertices(child_of(gate, "foci")), vertices(child_of(gate, "edge"))),
    refuse_gates("the kind {.val {gate$tag}} is not supported")
  )
  if (text_of(gate, "eventsInside", "1") == "0") joined_region("not", list(region)) else region
}

# An ellipse is stated on a display of 256 by 256, by its foci and by the two ends of each of its axes.
flowjo_ellipse <- function(axes, foci, edge) {
  if (nrow(foci) != 2 || nrow(edge) != 4 || any(vapply(axes, function(axis) is.null(axis$scale), NA))) {
    refuse_gates("an ellipse needs two foci, four points on its edge, and the scales of its axes")
  }
  focus <- (foci[1, ] - foci[2, ]) / 512
  major <- max(rowSums((edge[c(1, 3), ] - edge[c(2, 4), ])^2)) / 512^2
  ellipsoid_region(axes, colMeans(foci) / 256, diag(major - sum(focus^2), 2) + tcrossprod(focus))
}
