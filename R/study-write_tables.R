#' Write results as supplementary tables
#'
#' Writes each table of a result to a sheet of a workbook, or to a CSV file. A last one, `columns`, says what each
#' column means. A workbook needs the writexl package.
#'
#' In a workbook, text stays text: `SEPT2` does not become a date, and a label that begins with `=` is no formula. A
#' table with more rows than Excel allows goes on in further sheets. An unbounded limit is the text `Inf` or `-Inf`.
#'
#' A CSV file cannot say what is text, so Excel makes dates of some genes' names when it opens one. Give readers the
#' workbook. In a CSV file, text that a spreadsheet would run as a formula gets an apostrophe in front. That is text
#' which begins with `=`, `+`, `-` or `@`.
#'
#' @param x A result of this package, a data frame, a matrix, or a list of those. A list's names lead those of the
#'   sheets. For a `cell_set` the tables are those of its `summary()`, and for a [pseudobulk()] its samples.
#' @param path A file name that ends in `.xlsx` or `.csv`. Several CSV files each get their table's name added, as in
#'   `tables_genes.csv`.
#' @param untested Whether to keep the rows that have neither an estimate nor a p-value.
#' @param overwrite Whether to replace files that exist. If anything fails, they are left as they were.
#' @return The paths of the files, invisibly.
#' @seealso [tidy.scDist()] gives one of the tables, and [report()] writes a page.
#' @examples
#' sim <- simData(nct = 3, N1 = 4, N2 = 4, G = 100, nn = 10, counts = TRUE)
#' study <- compare_conditions(sim$Y, sim$meta.data, ~ response + (1 | patient), clusters = "clusters")
#' basename(write_tables(study, tempfile("tables", fileext = ".csv")))
#' if (requireNamespace("writexl", quietly = TRUE)) {
#'   write_tables(study, tempfile(fileext = ".xlsx"))
#' }
#' @export
write_tables <- function(x, path, untested = FALSE, overwrite = FALSE) {
  if (missing(path) || !rlang::is_string(path) || !grepl("[.](xlsx|csv)$", path, ignore.case = TRUE)) {
    fail("{.arg path} must be one file name that ends in .xlsx or .csv. Several results go in one {.fn list}.")
  }
  check_flag(untested)
  is_workbook <- endsWith(tolower(path), ".xlsx")
  rlang::check_installed(if (is_workbook) "writexl" else character())
  whole <- named_tables(x)
  sheets <- do.call(c, lapply(whole, as_sheets, untested, if (is_workbook) excel_rows else Inf))
  rows <- function(sheets) sum(vapply(sheets, function(sheet) nrow(sheet$table), 0))
  if (rows(sheets) < rows(whole)) {
    tell("Left out {count_of(rows(whole) - rows(sheets), 'untested row')}. See {.arg untested}.")
  }
  names <- sheet_names(vapply(sheets, `[[`, "", "name"))
  tables <- stats::setNames(lapply(sheets, `[[`, "table"), names)
  explain <- function(sheet, name) {
    list(table = name, column = names(sheet$table), meaning = explain_columns(names(sheet$table), sheet$kind))
  }
  tables$columns <- stack_columns(Map(explain, sheets, names))
  if (!is_workbook) {
    suffixes <- replace(paste0("_", names(tables)), if (length(sheets) == 1) 1, "")
    path <- paste0(substr(path, 1, nchar(path) - 4), suffixes, ".csv")
  } else if (max(lengths(tables)) > 16384) {
    fail("A table has {max(lengths(tables))} columns, and Excel allows 16,384. Write CSV files instead.")
  }
  write_whole(path, overwrite, function(partial) {
    tryCatch(
      if (is_workbook) writexl::write_xlsx(tables, partial) else Map(write_csv, tables, partial),
      error = function(cause) fail("{.file {path}} could not be written: {conditionMessage(cause)}")
    )
  })
}

# The rows of a sheet, below its heading.
excel_rows <- 2^20 - 1

# Each `table` in `x`, with its `kind` in the glossary, and a `name` that begins with those of the lists around it.
named_tables <- function(x, name = NULL) {
  if (rlang::is_bare_list(x) && any(lengths(x) > 0)) {
    x <- Filter(length, x)
    return(do.call(c, unname(Map(named_tables, x, trimws(paste(name, rlang::names2(x)))))))
  }
  if (inherits(x, "ggplot")) {
    x <- attr(x, "test") %||% x$data
  } else if (is.atomic(x) && length(x) > 0) {
    x <- as.data.frame(if (is.matrix(x)) unclass(x) else data.frame(value = x))
  }
  if (identical(class(x), "data.frame") && is.character(attr(x, "row.names")) && !"cluster" %in% names(x)) {
    x <- cbind(name = rownames(x), x)
  }
  tables <- Filter(length, result_tables(x))
  if (length(tables) == 0) {
    fail("{.arg x} must hold results or tables, not {describe(x)}.")
  }
  names <- if (length(tables) == 1 && isTRUE(nzchar(name))) name else trimws(paste(name, names(tables)))
  unname(Map(list, table = tables, kind = names(tables), name = names))
}

# Cuts one of named_tables() into sheets of up to `most` rows.
as_sheets <- function(sheet, untested, most) {
  table <- sheet$table
  figures <- table[grepl("(^|[.])(estimate|p[.]val|p[.]adj)($|[.])", names(table))]
  is_of_tests <- length(figures) > 1 && any(startsWith(names(figures), "estimate"))
  rows <- if (is_of_tests && !untested) which(rowSums(!is.na(figures)) > 0) else seq_len(nrow(table))
  leading <- if (all(test_keys %in% names(table))) test_keys
  table <- lapply(as.list(table)[order(!names(table) %in% leading)], as_cells)
  names(table) <- as_utf8(usable_names(names(table)))
  piece <- function(own) replace(sheet, "table", list(list2DF(lapply(table, `[`, own))))
  lapply(if (length(rows) > most) unname(split(rows, ceiling(seq_along(rows) / most))) else list(rows), piece)
}

# A column as a vector with one value for each cell of a sheet.
as_cells <- function(values) {
  if (!is_plain_vector(values)) {
    values <- vapply(if (is.null(dim(values))) as.list(values) else asplit(as.matrix(values), 1), toString, "")
  }
  values <- as_plain_vector(values)
  if (is.factor(values) || is.character(values)) as_utf8(as.character(values)) else values
}

# Names that Excel takes for sheets, and any system for files. They differ in more than case, have up to 31
# characters, and are not those that Excel and the glossary keep for themselves.
sheet_names <- function(names) {
  names <- gsub("[][[:cntrl:]/\\\\:*?\"'<>|]", "_", as_utf8(names))
  names <- sub("^(.{12}).{2,}(.{14})$", "\\1~\\2", names)
  distinct <- make.unique(c("history", "columns", tolower(names)), " ")[-(1:2)]
  paste0(names, substring(distinct, nchar(names) + 1))
}

write_csv <- function(table, path) {
  inert <- function(text) {
    if (is.character(text)) sub("^(?=[-=+@\t\r])(?![-+]?[0-9.]*$)", "'", text, perl = TRUE) else text
  }
  # Without the byte order mark, Excel would not read the text as UTF-8.
  data.table::fwrite(stats::setNames(lapply(table, inert), inert(names(table))), path, bom = TRUE)
}
