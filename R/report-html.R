# The report's building blocks. All text goes through htmltools, which escapes it.

# Printouts put names between backticks, and the page puts them between quotation marks.
with_quotes <- function(text) {
  gsub("`([^`]*)`", "\u201c\\1\u201d", text)
}

html_text <- function(sentences, class = NULL) {
  if (length(sentences) > 0) htmltools::p(class = class, with_quotes(paste(sentences, collapse = " ")))
}

html_list <- function(items, class = NULL) {
  if (length(items) > 0) htmltools::tags$ul(class = class, lapply(unname(with_quotes(items)), htmltools::tags$li))
}

html_folded <- function(heading, body) {
  htmltools::tags$details(htmltools::tags$summary(heading), body)
}

# `size` is a width and a height, in inches. The default puts two figures side by side.
html_figure <- function(plot, caption, size = attr(plot, "size") %||% c(5, 4)) {
  if (!capabilities("cairo") && !capabilities("aqua")) {
    fail("This R was built without cairo, so it cannot draw the report's plots.")
  }
  file <- tempfile(fileext = ".png")
  on.exit(unlink(file))
  size <- pmin(pmax(size, c(5, 2)), c(20, 49))
  # The type is given explicitly, because R's default can be X11, which needs a display.
  type <- if (capabilities("aqua")) "quartz" else "cairo"
  ggplot2::ggsave(file, plot, grDevices::png, width = size[1], height = size[2], dpi = 144, type = type)
  image <- htmltools::img(src = paste0("data:image/png;base64,", in_base64(read_png(file, caption))), alt = caption)
  style <- sprintf("width: %.0fpx", 96 * size[1])
  htmltools::tags$figure(style = style, htmltools::div(class = "picture", image), htmltools::tags$figcaption(caption))
}

in_base64 <- function(bytes) {
  gsub("\n", "", jsonlite::base64_enc(bytes), fixed = TRUE)
}

# On a full disk, R's graphics devices only warn, and leave an incomplete file. So this checks for the IEND chunk,
# which ends every PNG.
read_png <- function(file, caption) {
  bytes <- if (file.exists(file)) read_bytes(file)
  if (!identical(utils::head(utils::tail(bytes, 8), 4), charToRaw("IEND"))) {
    fail("The picture {.val {caption}} could not be written.", i = "Check that {.file {dirname(file)}} has room.")
  }
  bytes
}

# Returns the room, in inches, that an axis needs for its longest label.
label_room <- function(labels) {
  0.075 * max(nchar(as.character(labels), "width", allowNA = TRUE), 1, na.rm = TRUE)
}

# Returns the size of a plot that wraps this many panels.
panels_size <- function(panels, side = 2.2) {
  across <- ceiling(sqrt(max(panels, 1)))
  pmax(1 + side * c(across, ceiling(panels / across)), 4)
}

# Returns the size of a plot that has a line for each type of a `table`, in a panel for each contrast.
forest_size <- function(table) {
  grid <- contrast_grid(length(unique(table$contrast)))
  c(label_room(table$cluster) + 0.5 + 2.5 * grid[2], 1.2 + grid[1] * (0.5 + 0.18 * length(unique(table$cluster))))
}
