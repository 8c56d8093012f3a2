# The gates of a Gating-ML 2.0 file, which are the same for every sample.

gatingml_gates <- function(root, set) {
  by_id <- function(elements) stats::setNames(elements, vapply(elements, text_of, "", "id"))
  known <- by_id(children_of(root, c("transformation", "spectrumMatrix")))
  axis_of <- function(dimension) gatingml_axis(dimension, known, set)
  elements <- children_of(root, setdiff(names(root$children), c("transformation", "spectrumMatrix", "custom_info")))
  if (length(elements) == 0) {
    return(list())
  }
  # A quadrant gate is only a holder of its quadrants, which are the gates.
  gates_in <- function(own) if ("Quadrant" %in% names(own$children)) children_of(own, "Quadrant") else list(own)
  owners <- rep(elements, lengths(lapply(elements, gates_in)))
  gates <- by_id(flat_map(elements, gates_in))
  parents <- vapply(owners, text_of, "", "parent_id", NA_character_)
  paths <- stats::setNames(names(gates), names(gates))
  for (at in order_of_needs(names(gates), lapply(parents, stats::na.omit))) {
    paths[at] <- new_gate(names(gates)[at], paths[parents[at]], NULL)$path
  }
  of_gate <- function(gate, owner, id, parent) {
    new_gate(id, unname(paths[parent]), in_gate(id, gatingml_region(gate, owner, axis_of, paths)))
  }
  unname(Map(of_gate, gates, owners, names(gates), parents))
}

gatingml_region <- function(gate, owner, axis_of, paths) {
  dimensions <- children_of(gate, "dimension")
  axes <- lapply(dimensions, axis_of)
  between <- function(axis, ends) {
    ends <- ifelse(is.finite(ends), unscaled(axis$scale, ends), ends)
    range_region(axis, ends[1], ends[2])
  }
  side <- function(axis, dimension) {
    between(axis, c(number_of(dimension, "min", -Inf), number_of(dimension, "max", Inf)))
  }
  quarter <- function(position) {
    divider <- Find(function(own) text_of(own, "id") == text_of(position, "divider_ref"), children_of(owner, "divider"))
    if (is.null(divider)) {
      refuse_gates("there is no divider {.val {text_of(position, 'divider_ref')}}")
    }
    cuts <- c(-Inf, sort(vapply(children_of(divider, "value"), function(own) as_stated_number(own$text), 0)), Inf)
    between(axis_of(divider), cuts[findInterval(number_of(position, "location"), cuts, all.inside = TRUE) + 0:1])
  }
  operand <- function(reference) {
    id <- text_of(reference, "ref")
    region <- gate_region(if (id %in% names(paths)) paths[[id]] else id)
    is_turned <- text_of(reference, "use-as-complement", "") %in% c("true", "1")
    if (is_turned) joined_region("not", list(region)) else region
  }
  switch(
    gate$tag,
    RectangleGate = joined_region("and", Map(side, axes, dimensions)),
    Quadrant = joined_region("and", lapply(children_of(gate, "position"), quarter)),
    PolygonGate = {
      vertices <- number_rows(children_of(gate, "vertex"), "coordinate", 2)
      polygon_region(axes, vertices[, 1], vertices[, 2])
    },
    EllipsoidGate = ellipsoid_region(
      axes,
      number_rows(children_of(gate, "mean")[1], "coordinate", length(axes)),
      number_rows(children_of(child_of(gate, "covarianceMatrix"), "row"), "entry", length(axes)) *
        number_of(child_of(gate, "distanceSquare"), "value")
    ),
    BooleanGate = {
      operator <- gate$children[["or"]] %||% gate$children[["not"]] %||% child_of(gate, "and")
      joined_region(operator$tag, lapply(children_of(operator, "gateReference"), operand))
    },
    refuse_gates("the kind {.val {gate$tag}} is not supported")
  )
}

# `known` has the file's transformations and spectrum matrices, by their IDs.
gatingml_axis <- function(dimension, known, set) {
  defined <- function(id) known[[id]] %||% refuse_gates("{.val {id}} is not defined")
  formula_of <- function(element) {
    transformation <- defined(text_of(element, "transformation-ref"))
    if (any(c("boundMin", "boundMax") %in% names(transformation$attributes))) {
      refuse_gates("the bounds of the scale {.val {text_of(transformation, 'id')}} are not supported")
    }
    child_of(transformation, c(setdiff(names(transformation$children), "custom_info"), "scale")[1])
  }
  names_in <- function(element) vapply(children_of(element, "fcs-dimension"), text_of, "", "name")
  compensation <- text_of(dimension, "compensation-ref", "uncompensated")
  unmixing <- if (compensation == "FCS") {
    spillover <- if (!is_marked_compensated(set)) stated_spillover(set$keywords)
    if (!is.null(spillover)) inverted_spectra(`rownames<-`(spillover, colnames(spillover)))
  } else if (compensation != "uncompensated") {
    stated <- defined(compensation)
    names <- list(names_in(child_of(stated, "fluorochromes")), names_in(child_of(stated, "detectors")))
    spectra <- number_rows(children_of(stated, "spectrum"), "coefficient", length(names[[2]]))
    if (nrow(spectra) != length(names[[1]]) || text_of(stated, "matrix-inverted-already", "") %in% c("true", "1")) {
      refuse_gates("the matrix {.val {compensation}} lacks a spectrum or is inverted already, which is not supported")
    }
    inverted_spectra(`dimnames<-`(spectra, names))
  }
  plain <- function(name) if (name %in% colnames(unmixing)) dye_axis(set, unmixing, name) else channel_axis(set, name)
  axis <- if (is.null(dimension$children[["new-dimension"]])) {
    plain(text_of(child_of(dimension, "fcs-dimension"), "name"))
  } else {
    ratio <- formula_of(dimension$children[["new-dimension"]])
    if (ratio$tag != "fratio" || length(names_in(ratio)) != 2) {
      refuse_gates("the new dimension {.val {ratio$tag}} is not supported")
    }
    sides <- lapply(names_in(ratio), plain)
    sides[[1]]$weights <- number_of(ratio, "A") * sides[[1]]$weights
    sides[[1]]$offset <- -number_of(ratio, "A") * number_of(ratio, "B")
    sides[[2]]$offset <- -number_of(ratio, "C")
    ratio_axis(sides[[1]], sides[[2]])
  }
  axis$scale <- if ("transformation-ref" %in% names(dimension$attributes)) read_scale(formula_of(dimension))
  axis
}
