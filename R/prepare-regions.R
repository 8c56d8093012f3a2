# Gates as Rust applies them. Cleaning uses them too.
#
# An axis is a sum of `markers` with `weights` and an `offset`, perhaps divided by another that is `over` it. It has a
# `label`, and may have a `scale` and the name of its `channel`. A region has a `kind`. Shapes have `axes`, "and", "or"
# and "not" have `parts`, and "gate" stands for another `gate`. A gate has a `name`, a `path`, the path of its
# `parent` or NA, a `region`, and perhaps the count that was `stored` with it.

new_axis <- function(markers, weights = 1, label = markers, offset = 0, ...) {
  list(markers = markers, weights = rep_len(as.double(weights), length(markers)), offset = offset, label = label, ...)
}

ratio_axis <- function(above, below) {
  replace(above, c("over", "label", "channel"), list(below, paste(above$label, "/", below$label), NA))
}

# The bounds are intensities, whatever the axis's scale. `low` is inside, and `high` is not.
range_region <- function(axis, low = -Inf, high = Inf) {
  list(kind = "range", axes = list(axis), low = as.double(low), high = as.double(high))
}

just_above <- function(value) {
  value + max(abs(value) * .Machine$double.eps, .Machine$double.xmin)
}

# The vertices are on the axes' scales, as is the ellipsoid below.
polygon_region <- function(axes, x, y) {
  if (length(axes) != 2 || length(x) < 3) {
    refuse_gates("a polygon needs two dimensions and three vertices")
  }
  list(kind = "polygon", axes = axes, x = as.double(x), y = as.double(y))
}

ellipsoid_region <- function(axes, centre, covariance) {
  # One of Gating-ML's own examples has a matrix that is not symmetric. Only the quadratic form of its inverse counts.
  precision <- if (all(dim(covariance) == length(axes))) tryCatch(solve(covariance), error = function(cause) NULL)
  if (is.null(precision) || !all(is.finite(precision) & diag(covariance) > 0)) {
    refuse_gates("the ellipse has no inside")
  }
  list(kind = "ellipsoid", axes = axes, centre = c(centre), precision = (precision + t(precision)) / 2)
}

joined_region <- function(kind, parts) {
  if (length(parts) == 0) {
    refuse_gates("there is no dimension or other gate to go by")
  }
  list(kind = kind, parts = unname(parts))
}

gate_region <- function(path) {
  list(kind = "gate", gate = path)
}

new_gate <- function(name, parent, region, stored = NA) {
  path <- if (is.na(parent)) name else paste0(parent, "/", name)
  list(name = name, path = path, parent = parent, region = region, stored = stored)
}

# The shapes and the other gates that a region is made of.
leaves_of <- function(region) {
  if (is.null(region$parts)) list(region) else flat_map(region$parts, leaves_of)
}

# The regions that an event must all lie in.
and_parts <- function(region) {
  if (region$kind == "and") flat_map(region$parts, and_parts) else list(region)
}

# An order in which each gate comes after those that it `needs`.
order_of_needs <- function(paths, needs) {
  if (anyDuplicated(paths)) {
    refuse_gates("more than one gate is called {.val {paths[anyDuplicated(paths)]}}")
  }
  if (!all(unlist(needs) %in% paths)) {
    refuse_gates("there is no gate {.val {setdiff(unlist(needs), paths)}}, which another needs")
  }
  order <- integer()
  while (length(order) < length(paths)) {
    ready <- setdiff(which(vapply(needs, function(own) all(own %in% paths[order]), NA)), order)
    if (length(ready) == 0) {
      refuse_gates("the gates {.val {setdiff(paths, paths[order])}} depend on one another in a circle")
    }
    order <- c(order, ready)
  }
  order
}

# Returns the `codes` of the cells, which are rows of `patterns`. That is a logical matrix with a column for each gate.
apply_gates <- function(cells, gates, threads) {
  paths <- vapply(gates, `[[`, "", "path")
  regions <- lapply(gates, function(gate) {
    joined_region("and", c(if (!is.na(gate$parent)) list(gate_region(gate$parent)), list(gate$region)))
  })
  leaves <- lapply(regions, leaves_of)
  order <- order_of_needs(paths, lapply(leaves, function(own) unlist(lapply(own, `[[`, "gate"))))
  axes <- unique(flat_map(do.call(c, leaves), `[[`, "axes"))
  markers <- unique(unlist(lapply(axes, function(axis) c(axis$markers, axis$over$markers))))
  describe_axis <- function(axis) {
    weights <- replace(numeric(length(markers)), match(axis$markers, markers), axis$weights)
    list(weights = weights, offset = axis$offset, over = if (!is.null(axis$over)) describe_axis(axis$over))
  }
  describe_region <- function(region) {
    region$parts <- lapply(region$parts, describe_region)
    region$gate <- match(region$gate, paths[order])
    region$scales <- lapply(region$axes, function(axis) if (region$kind != "range") scale_table(axis$scale))
    region$axes <- vapply(region$axes, function(axis) Position(function(own) identical(own, axis), axes), 0L)
    region
  }
  codes <- integer(ncol(cells))
  panel <- describe_panel(cells, NULL, find_markers(cells, markers))
  sums <- lapply(axes, describe_axis)
  shapes <- lapply(regions[order], describe_region)
  steps <- call_on_cells(wrap__gate_events, cells, panel, sums, shapes, codes, threads = threads, task = "Gating")
  require_room(length(steps$gate), length(gates))
  patterns <- matrix(FALSE, length(steps$gate) + 1, length(gates), dimnames = list(NULL, paths))
  for (gate in seq_along(gates)) {
    added <- which(steps$gate == gate)
    patterns[added + 1, ] <- patterns[steps$earlier[added], ]
    patterns[added + 1, order[gate]] <- TRUE
  }
  list(codes = codes, patterns = patterns)
}

in_region <- function(cells, region, threads = NULL) {
  found <- apply_gates(cells, list(new_gate("region", NA_character_, region)), threads)
  found$patterns[found$codes]
}

# `values` are some cells × markers, with named columns.
axis_values <- function(axis, values) {
  sums <- c(values[, axis$markers, drop = FALSE] %*% axis$weights) + axis$offset
  if (is.null(axis$over)) sums else sums / axis_values(axis$over, values)
}

named_values <- function(cells, kept, markers) {
  `colnames<-`(marker_values(cells, kept, find_markers(cells, markers)), markers)
}
