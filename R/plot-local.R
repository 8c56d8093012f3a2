#' Plot local effects on a map
#'
#' Draws a map of the cells, colours those that changed by their log2 fold change, and numbers the changed regions.
#'
#' If the Seurat or SingleCellExperiment object that was tested had a UMAP or t-SNE, that is the map, and up to
#' 50,000 cells are drawn. Otherwise a UMAP of up to 10,000 cells is computed from the space that was tested, which
#' needs the uwot package. If that space has only one or two coordinates, they are drawn directly.
#'
#' @param x A result of [local_effects()].
#' @param fdr The false discovery rate. Cells with a larger adjusted p-value are grey. With `fdr = 1`, every tested
#'   cell is coloured.
#' @param map Your own coordinates to draw the cells at: a matrix with two columns and a row for each cell.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' set.seed(1)
#' meta <- data.frame(donor = rep(1:12, each = 200), treated = rep(c(FALSE, TRUE), each = 1200))
#' x <- matrix(rnorm(2400 * 2), ncol = 2, dimnames = list(NULL, c("CD3", "CD69")))
#' x[, "CD69"] <- x[, "CD69"] + 5 * (runif(2400) < ifelse(meta$treated, 0.15, 0.03))
#' plot(local_effects(x, meta, "treated", "donor"))
#' @export
plot.cellshift_local <- function(x, fdr = x$analysis$fdr, map = NULL, ...) {
  check_number(fdr, most = 1)
  places <- local_map(x, map)
  columns <- function(name) x$cells[x$map$cells, startsWith(names(x$cells), name), drop = FALSE]
  is_by_contrast <- ncol(columns("estimate")) > 1 || !"contrast" %in% names(x$cells)
  panels <- if (is_by_contrast) unique(x$tests$contrast) else "The clearest pair"
  points <- data.frame(x = places[, 1], y = places[, 2], panel = gl(length(panels), nrow(places), labels = panels))
  stacked <- function(name) unlist(columns(name), use.names = FALSE)
  points[c("estimate", "p.adj", "class")] <- lapply(c("estimate", "p.adj", "region"), stacked)
  is_called <- (points$p.adj < fdr | fdr == 1) & !is.na(points$p.adj)
  called <- points[is_called, ]
  limit <- max(stats::quantile(abs(called$estimate), 0.99), 0.5, na.rm = TRUE)
  numbered <- called[which(called$class <= 20), ]
  size <- if (nrow(places) > 3000) 0.4 else 0.9
  colours <- c(way_colours[["down"]], "#F5EFD9", way_colours[["up"]])
  caption <- if (fdr < 1) paste(if (any(is_called)) "Grey cells do not have" else "No cell has", verdict_levels(fdr)[1])
  map_frame(points[!is_called, ], colnames(places), caption = caption) +
    ggplot2::geom_point(colour = "grey82", size = size) +
    ggplot2::geom_point(mapped(colour = "estimate"), called, size = size) +
    (if (nrow(numbered) > 0) class_numbers(numbered, 1:20)) +
    gradient("Log2 fold\nchange", c(-limit, limit), colours, aesthetics = "colour") +
    panels_by("panel", 40, drop = FALSE)
}

# Returns the coordinates to draw at: two named columns, with a row for each cell that the result kept for its plot.
local_map <- function(x, map) {
  if (!is.null(map)) {
    map <- if (is_plain_table(map)) as.matrix(map)
    if (!is.numeric(map) || !identical(dim(map), c(nrow(x$cells), 2L))) {
      fail("{.arg map} must be a numeric matrix with two columns, and a row for each of the {nrow(x$cells)} cells.")
    }
    points <- map[x$map$cells, ]
  } else if (ncol(x$map$points) > 2) {
    points <- `colnames<-`(as.matrix(map_cells(x$map$points)), paste("UMAP", 1:2))
  } else {
    points <- x$map$points
  }
  if (ncol(points) == 1) {
    points <- cbind(points, scattered(seq_along(points)))
  }
  `dimnames<-`(points, list(NULL, colnames(points) %||% paste("Coordinate", 1:2)))
}
