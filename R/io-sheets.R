# Small tables that people type, such as sample sheets and panels.

# Reads a data frame, an Excel file or a delimited file, and returns a data frame with its names in lower case. With
# `numbers`, a file's columns that hold only numbers, or only TRUE and FALSE, are converted to that type.
read_sheet <- function(sheet, argument, numbers = TRUE) {
  is_file <- rlang::is_string(sheet)
  if (!is_file && !is.data.frame(sheet)) {
    fail("{.arg {argument}} must be a data frame or the path of a CSV or Excel file, not {describe(sheet)}.")
  }
  columns <- if (is_file) sheet_columns(sheet) else Filter(is_plain_vector, as.list(plain_columns(sheet)))
  points_may_group <- isTRUE(attr(columns, "has_semicolons"))
  names(columns) <- tolower(tidy_text(names(columns)))
  columns <- lapply(columns, function(values) if (is.character(values)) tidy_text(values) else values)
  # The first column may have no name, because write.csv() puts the row names there.
  unnamed <- which(is.na(names(columns)) & !vapply(columns, function(values) all(is.na(values)), TRUE))
  if (any(unnamed > 1)) {
    fail("Column {max(unnamed)} of {.arg {argument}} has values but no name. A row may have one separator too many.")
  }
  columns <- columns[!is.na(names(columns))]
  if (anyDuplicated(names(columns))) {
    fail("{.arg {argument}} has more than one column called {.val {names(columns)[anyDuplicated(names(columns))]}}.")
  }
  keys <- gsub("[^a-z0-9]", "", names(columns))
  is_measure <- is_file & numbers & !keys %in% c(sample_columns, file_columns)
  columns[is_measure] <- Map(as_typed, columns[is_measure], names(columns)[is_measure], points_may_group)
  table <- list2DF(columns)
  table <- table[rowSums(!is.na(table)) > 0, , drop = FALSE]
  if (nrow(table) == 0) {
    fail("{.arg {argument}} has no rows.", i = if (is_file) even_rows_advice)
  }
  `rownames<-`(table, NULL)
}

# fread() takes the lines above an uneven row for titles, so such a row can also make the header go missing.
even_rows_advice <- "A text file needs a header, and the same number of fields in every row, counting empty ones."

sample_columns <- c("sample", "sampleid", "samplename")
file_columns <- c("filename", "file", "fcsfile", "fcsfilename", "fcs", "path", "folder")

sheet_columns <- function(path) {
  check_file(path)
  is_excel <- grepl("[.]xlsx?$", path, ignore.case = TRUE)
  lines <- if (!is_excel) read_lines(path)
  separator <- if (!is_excel) separator_of(lines)
  fields <- if (is_excel) excel_fields(path) else delimited_fields(lines, separator, path)
  fields <- do.call(cbind, lapply(fields, function(text) utf8::utf8_normalize(tidy_text(gsub("\u00a0", " ", text)))))
  if (all(is.na(fields))) {
    fail("{.file {path}} is empty.")
  }
  # The header is the first line with over half as many fields as the widest line. Lines above it are titles.
  filled <- rowSums(!is.na(fields))
  header <- which(filled > max(filled) / 2)[1]
  columns <- lapply(seq_len(ncol(fields)), function(at) fields[-seq_len(header), at])
  structure(columns, names = fields[header, ], has_semicolons = identical(separator, ";"))
}

excel_fields <- function(path) {
  rlang::check_installed("readxl", "to read Excel files.")
  read <- function() readxl::read_excel(path, col_names = FALSE, col_types = "list", .name_repair = "minimal")
  cells <- tryCatch(read(), error = refusal_of(path))
  # Each cell is read with its own type, so a date is given as a date and not as the number that Excel stores.
  as_text <- function(cell) {
    if (is.na(cell)) NA_character_ else format(cell, digits = 15, scientific = FALSE, decimal.mark = ".")
  }
  lapply(cells, vapply, as_text, "")
}

# The separator that cuts the most lines into one number of fields. fread() gives a tie to the one that makes more
# fields, but a file with tabs or semicolons leaves the commas in its fields unquoted, so here the comma comes last.
separator_of <- function(lines) {
  lines <- gsub("\"[^\"]*\"", "", lines)
  even_lines <- function(separator) max(tabulate(nchar(gsub(sprintf("[^%s]", separator), "", lines))))
  names(which.max(vapply(c("\t", ";", ","), even_lines, 0L)))
}

delimited_fields <- function(lines, separator, path) {
  # A warning is made an error only after fread() has returned, because leaving it early corrupts its state.
  problem <- NULL
  fields <- withCallingHandlers(
    data.table::fread(
      text = c(sub(" +$", "", lines), ""),
      sep = separator,
      header = FALSE,
      blank.lines.skip = TRUE,
      colClasses = "character",
      encoding = "UTF-8",
      data.table = FALSE
    ),
    warning = function(cause) {
      problem <<- cause
      invokeRestart("muffleWarning")
    },
    error = refusal_of(path)
  )
  if (!is.null(problem)) {
    # fread() suggests arguments of its own, which the user cannot set here.
    problem <- sub(" Consider fill=[^<]*(?= First)", "", conditionMessage(problem), perl = TRUE)
    fail("{.file {path}} cannot be used: {problem}.", i = even_rows_advice, class = "cellshift_bad_file")
  }
  lapply(fields, gsub, pattern = "\"\"", replacement = "\"", fixed = TRUE)
}

tidy_spaces <- function(text) {
  trimws(text, whitespace = "[\\h\\v]")
}

tidy_text <- function(text) {
  text <- tidy_spaces(as_utf8(text))
  replace(text, text %in% c("", "NA", "#N/A"), NA)
}

# Labels without their case, the width of their letters, or a final full stop.
plain_labels <- function(labels) {
  sub("[.]$", "", tolower(utf8::utf8_normalize(labels, map_compat = TRUE)))
}

as_typed <- function(text, name, points_may_group) {
  is_flag <- tolower(text) %in% c("true", "false")
  if (any(is_flag) && all(is_flag | is.na(text))) tolower(text) == "true" else as_numbers(text, name, points_may_group)
}

# Converts text to numbers where that is safe. A column stays text if it has labels such as 007, or labels such as
# 1.1 and 1.10 that would become one number. `points_may_group` means that a point could separate thousands.
as_numbers <- function(labels, name, points_may_group) {
  # Full-width digits are digits too.
  text <- utf8::utf8_normalize(as.character(labels), map_compat = TRUE)
  if (all(grepl("^[-+]?[0-9]{1,3}(\\h[0-9]{3})*([.,][0-9]+)?$", text[!is.na(text)], perl = TRUE))) {
    text <- gsub("\\h", "", text, perl = TRUE)
  }
  is_number <- grepl("^[-+]?([0-9]+[.,]?|[0-9]*[.,][0-9]+)([eE][-+]?[0-9]+)?$", text)
  is_gap <- is.na(text) | grepl("^(n/?a|nan|null|unknown|[-?.]|#.*[!?])$", text, ignore.case = TRUE)
  odd <- unique(text[!is_number & !is_gap])
  if (length(odd) > 0 && length(unique(text[is_number])) > 2 * length(odd)) {
    caution("The column {.val {name}} is read as labels and not as numbers, because it has {.val {odd}}.")
  }
  if (length(odd) > 0 || !any(is_number) || any(grepl("^0[0-9]", text))) {
    return(labels)
  }
  if (any(is_gap & !is.na(text))) {
    tell("Read {.val {unique(text[is_gap & !is.na(text)])}} in the column {.val {name}} as missing.")
  }
  text[is_gap] <- NA
  given <- text[is_number]
  # In files that are separated by semicolons, a point often separates thousands.
  has_commas <- any(grepl(",", given, fixed = TRUE))
  marked <- grep(if (has_commas || !points_may_group) "," else "[.]", given, value = TRUE)
  if (has_commas && any(grepl(".", given, fixed = TRUE))) {
    marked <- grep("[.,]", given, value = TRUE)
    fail(
      "The column {.val {name}} has both points and commas in its numbers, as in {.val {utils::head(marked, 4)}}.",
      i = "Use one of them for decimals, and neither for thousands."
    )
  }
  if (length(marked) > 0 && all(grepl("^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$", marked))) {
    fail(
      "{.val {marked[1]}} in the column {.val {name}} could have decimals or thousands.",
      i = "Write thousands without a mark, or give the decimals a fourth digit."
    )
  }
  numbers <- as.numeric(chartr(",", ".", text))
  is_exact <- length(unique(numbers)) == length(unique(text)) && !any(grepl("^[0-9]{16,}$", text))
  if (is_exact) numbers else labels
}

# The position of the first column that has one of `names`, however it is punctuated, or NA.
sheet_column <- function(table, names) {
  stats::na.omit(match(names, gsub("[^a-z0-9]", "", names(table))))[1]
}
