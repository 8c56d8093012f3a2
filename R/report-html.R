# The report's building blocks. All text goes through htmltools, which escapes it.

# Like Map(), but it drops the names, which htmltools would turn into HTML attributes.
each_tag <- function(make, ...) {
  unname(Map(make, ...))
}

html_aside <- function(text) {
  htmltools::p(class = "aside", text)
}

# Printouts put names between backticks, and the page puts them between quotation marks.
with_quotes <- function(text) {
  gsub("`([^`]*)`", "\u201c\\1\u201d", text)
}

html_fields <- function(fields) {
  row <- function(name, text) list(htmltools::tags$dt(name), htmltools::tags$dd(text))
  htmltools::tags$dl(each_tag(row, names(fields), fields))
}

# `numbers` marks the columns that are aligned on the right. Each column is escaped and pasted as text, because
# making a tag object for each entry takes seconds on a few hundred rows.
html_table <- function(table, numbers = vapply(table, is.numeric, TRUE)) {
  cells <- function(values, is_number) {
    text <- if (is.double(values)) format_number(values) else paste(as_utf8(as.character(values)))
    class <- if (is_number) {
      "number"
    } else if (max(nchar(text, "bytes")) > 30) {
      "long"
    } else {
      "text"
    }
    paste0("<td class=\"", class, "\">", htmltools::htmlEscape(text), "</td>")
  }
  heading <- function(name, is_number) htmltools::tags$th(name, scope = "col", class = if (is_number) "number")
  rows <- paste0("<tr>", do.call(paste0, each_tag(cells, table, numbers)), "</tr>", collapse = "\n")
  htmltools::div(
    class = paste("scroll rows", if (nrow(table) > 30) "many"),
    tabindex = 0,
    htmltools::tags$table(
      htmltools::tags$thead(htmltools::tags$tr(each_tag(heading, names(table), numbers))),
      htmltools::tags$tbody(htmltools::HTML(rows))
    )
  )
}

html_figures <- function(...) {
  htmltools::div(class = "figures", ...)
}

# Sizes are in inches. The default puts two figures side by side, and still reads on a phone.
html_figure <- function(plot, caption, width = 5, height = 4) {
  if (!capabilities("cairo") && !capabilities("aqua")) {
    fail("This R was built without cairo, so it cannot draw the report's plots.")
  }
  file <- tempfile(fileext = ".png")
  on.exit(unlink(file))
  size <- pmin(c(width, height), c(20, 60))
  ggplot2::ggsave(
    file,
    plot,
    grDevices::png,
    width = size[1],
    height = size[2],
    dpi = 144,
    limitsize = FALSE,
    # The type is given explicitly, because R's default can be X11, which needs a display.
    type = if (capabilities("aqua")) "quartz" else "cairo"
  )
  image <- gsub("\n", "", jsonlite::base64_enc(read_png(file, caption)), fixed = TRUE)
  htmltools::tags$figure(
    style = sprintf("width: %.2fin", size[1]),
    htmltools::div(
      class = "scroll",
      htmltools::img(
        src = paste0("data:image/png;base64,", image),
        alt = caption,
        style = sprintf("min-width: %.2fin", 0.6 * size[1])
      )
    ),
    htmltools::tags$figcaption(caption)
  )
}

# Leaves out the points of a scatter plot that others would hide, which are most of a whole transcriptome. It keeps
# two in each square of a grid that is finer than a point is wide. `x` and `y` name columns of the plot's data, and
# `by` names those that choose a point's panel.
without_hidden <- function(plot, x, y, by = character()) {
  data <- plot$data
  panel <- combine_codes(c(list(rep(1L, nrow(data))), data[by]))
  square <- function(values) {
    known <- values[is.finite(values)]
    round(150 * values / max(known - min(known, Inf), 1e-300))
  }
  squares <- lapply(data[c(x, y)], function(values) stats::ave(values, panel, FUN = square))
  plot$data <- data[data.table::rowid(panel, squares[[1]], squares[[2]]) <= 2, ]
  plot
}

# On a full disk, R's graphics devices only warn, and leave an incomplete file. So this checks for the IEND chunk,
# which ends every PNG.
read_png <- function(file, caption) {
  bytes <- if (file.exists(file)) read_bytes(file)
  if (!identical(utils::head(utils::tail(bytes, 8), 4), charToRaw("IEND"))) {
    fail(c("The picture {.val {caption}} could not be written.", i = "Check that {.file {dirname(file)}} has room."))
  }
  bytes
}

# Returns the room, in inches, that an axis needs for its longest label.
label_room <- function(labels) {
  0.075 * max(nchar(labels, "width", allowNA = TRUE), 1, na.rm = TRUE)
}
