# Packs a table, and the donors' values behind its rows, for inst/report/tables.js to show.

# These keep a page small enough to send by mail.
most_report_rows <- 2e5
most_report_values <- 2e6

# `name` is the table's in the glossary, and `found` marks its significant rows. `donors` has `sheets` from
# donor_sheet(), and each row's `sheet` and `column` in that, if there are several.
html_table <- function(table, name, donors = NULL, found = table[["p.adj"]] < 0.05) {
  has_values <- function(values) is_plain_vector(values) && !all(is.na(values) | values %in% "")
  table <- Filter(has_values, as.list(with_shared_names(table)))
  column <- function(values, name, meaning) c(packed_column(values), name = name, meaning = meaning[!is.na(meaning)])
  columns <- unname(Map(column, table, as_utf8(names(table)), explain_columns(names(table), name)))
  data <- list(name = name, columns = columns, found = if (length(found) > 0) I(1L * found %in% TRUE), donors = donors)
  json <- jsonlite::toJSON(data, auto_unbox = TRUE, digits = NA, null = "null", na = "string", matrix = "columnmajor")
  if (length(columns) > 0) htmltools::div(class = "browser", "data-table" = in_base64(memCompress(charToRaw(json))))
}

# The tables of a result that `...` names, or else all of them.
html_tables <- function(x, ...) {
  tables <- result_tables(x)
  of_name <- function(name) html_table(utils::head(tables[[name]], most_report_rows), name)
  lapply(intersect(c(...) %||% names(tables), names(tables)), of_name)
}

# Text becomes positions among its sorted `levels`, counting from zero.
packed_column <- function(values) {
  if (is.numeric(values)) {
    # Whole numbers, such as those of cells, are kept exact.
    return(list(values = I(as.vector(if (all(values %% 1 == 0, na.rm = TRUE)) values else signif(values, 4)))))
  }
  labels <- as_labels(values)
  codes <- replace(as.integer(labels) - 1L, is.na(labels), nlevels(labels))
  list(values = I(codes), levels = I(c(as_utf8(levels(labels)), if (anyNA(labels)) "")))
}

# The rows of a result that the page keeps, the clearest first. If they are too many, each test keeps its clearest.
clearest_rows <- function(x, is_untested_kept = FALSE) {
  rows <- order(x$p.val, na.last = if (is_untested_kept) TRUE else NA)
  rank <- data.table::rowid(x[["cluster"]][rows] %||% rep(1, length(rows)), test_labels(x)[rows])
  rows[sort(utils::head(order(rank), most_report_rows))]
}

# The `columns` of a result's `rows`. `...` goes to html_table().
html_effects <- function(x, rows = clearest_rows(x, TRUE), columns = names(x), name = table_name(x), ...) {
  table <- list2DF(lapply(as.list(x)[setdiff(intersect(columns, names(x)), c("se", "df"))], `[`, rows))
  left <- sum(!is.na(x$p.val)) - length(rows)
  list(html_table(table, name, ...), if (left > 0) html_text(glue("The weakest {with_commas(left)} are left out.")))
}

# `values` has a column for each feature, and a row for each of the `points`, of which the `rows` are kept. Those
# have a `group` and a `replicate`, and any `course` from course_layout().
donor_sheet <- function(values, names, points, label, rows = seq_len(nrow(values))) {
  position <- (points$course$position %||% points$group)[rows]
  colour <- if (is.null(points$course)) position else points$course$arm[rows]
  list(
    values = signif(unname(values[rows, , drop = FALSE]), 4),
    names = I(as_utf8(as.character(names[rows] %||% rows))),
    donors = I(points$replicate[rows] %||% rows),
    x = packed_column(if (is.null(points$course) && !is_amount(position)) as_labels(position) else position),
    colour = if (!is.null(colour) && !is_amount(colour)) packed_column(as_labels(colour)),
    across = points$course$name,
    label = label
  )
}

abundance_donors <- function(x, rows) {
  points <- attr(x, "points")
  columns <- abundance_panels(x, current_labels(x, "cluster", colnames(points$percent)), points$parent)
  label <- if ("parent" %in% names(x)) "Percent of the parent, or of cells" else "Percent of cells"
  column <- match(abundance_panels(x, x$cluster, x[["parent"]]), columns)[rows]
  list(sheets = list(donor_sheet(points$percent, rownames(points$percent), points, label)), column = column)
}

score_donors <- function(x, rows) {
  points <- attr(x, "points")
  scores <- intersect(x$score, names(points$scores))
  by <- attr(x, "kept")$by
  key <- function(table) do.call(paste, c(list(character(nrow(table))), unname(as.list(table)[by])))
  panels <- split(seq_len(nrow(points$scores)), key(points$scores))
  values <- as.matrix(points$scores[scores])
  sheets <- lapply(unname(panels), function(own) donor_sheet(values, points$scores[[1]], points, "Score", own))
  list(sheets = sheets, sheet = match(key(x), names(panels))[rows], column = match(x$score, scores)[rows])
}

# Each type gets an equal share of the values, for its clearest genes.
gene_donors <- function(x, rows) {
  samples <- attr(x, "samples")
  names(samples$types) <- current_labels(x, "cluster", names(samples$types))
  samples$genes <- current_labels(x, "gene", samples$genes)
  places <- gene_places(lapply(as.list(x)[c("gene", "estimate", "mean")], `[`, rows), samples)
  types <- intersect(x$cluster[rows], names(samples$types))
  donors <- list(sheets = list(), sheet = match(x$cluster[rows], types), column = rep(NA_integer_, length(rows)))
  for (own in split(seq_along(rows), donors$sheet)) {
    type <- types[donors$sheet[own[1]]]
    kept <- utils::head(unique(places[own]), most_report_values / length(types) / length(samples$types[[type]]$group))
    found <- sample_expression(samples, type, kept)
    label <- if (found$are_counts) "Counts per 10,000" else "Mean"
    donors$sheets <- c(donors$sheets, list(donor_sheet(found$values, found$names, found, label)))
    donors$column[own] <- match(places[own], kept)
  }
  c(donors, areMarkers = !is.null(attr(x, "analysis")$transformation))
}

# For a table whose rows are themselves the points of one plot, at `points$group` across and `values` up.
own_points <- function(values, names, points, label) {
  list(sheets = list(donor_sheet(cbind(values), names, points, label)), isOfSamples = TRUE)
}
