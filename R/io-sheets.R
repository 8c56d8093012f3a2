# Small tables that people type, such as sample sheets and panels.

# A data frame, or the path of a delimited file, as a data frame with names in lower case.
# With `numbers`, columns of a file that hold only numbers become numeric.
read_sheet <- function(sheet, argument, numbers = TRUE) {
  is_file <- rlang::is_string(sheet)
  if (!is_file && !is.data.frame(sheet)) {
    fail("{.arg {argument}} must be a data frame or the path of a CSV file, not {describe(sheet)}.")
  }
  columns <- if (is_file) sheet_columns(sheet) else Filter(is_plain_vector, as.list(sheet))
  separator <- attr(columns, "separator")
  names(columns) <- tolower(tidy_text(names(columns)))
  columns <- lapply(columns, function(values) if (is.character(values)) tidy_text(values) else values)
  # The first may be the row names that write.csv() leaves.
  unnamed <- which(is.na(names(columns)) & !vapply(columns, function(values) all(is.na(values)), TRUE))
  if (any(unnamed > 1)) {
    fail("Column {max(unnamed)} of {.arg {argument}} has values but no name. A row may have one separator too many.")
  }
  columns <- columns[!is.na(names(columns))]
  if (anyDuplicated(names(columns))) {
    fail("{.arg {argument}} has more than one column called {.val {names(columns)[anyDuplicated(names(columns))]}}.")
  }
  is_measure <- is_file & numbers & !grepl("^(sample|file)", names(columns))
  columns[is_measure] <- Map(as_numbers, columns[is_measure], names(columns)[is_measure], list(separator))
  table <- list2DF(columns)
  table <- table[rowSums(!is.na(table)) > 0, , drop = FALSE]
  if (nrow(table) == 0) {
    fail("{.arg {argument}} has no rows.")
  }
  `rownames<-`(table, NULL)
}

sheet_columns <- function(path) {
  check_file(path)
  refuse <- function(problem) {
    fail(c("{.file {path}} cannot be read as a table: {problem}.", i = "Save it as \"CSV UTF-8\"."))
  }
  lines <- readLines(path, encoding = "UTF-8", warn = FALSE, skipNul = TRUE)
  if (!all(validUTF8(lines))) {
    refuse("it is not UTF-8 text")
  }
  separators <- c("\t", ";", ",")
  counts <- lapply(separators, function(mark) nchar(gsub(paste0("[^", mark, "]"), "", lines)))
  best <- which.max(vapply(counts, function(count) sum(count > 0), 0L))
  fields <- tryCatch(
    warning = function(cause) refuse(conditionMessage(cause)),
    utils::read.csv(
      text = sub("^\ufeff", "", lines),
      header = FALSE,
      sep = separators[best],
      col.names = seq_len(max(counts[[best]], 0) + 1),
      colClasses = "character"
    )
  )
  fields <- do.call(cbind, lapply(fields, tidy_text))
  # A title is a line with fewer fields than half the widest line's.
  filled <- rowSums(!is.na(fields))
  header <- which(filled > max(filled, 0) / 2)[1]
  if (is.na(header)) {
    fail("{.file {path}} is empty.")
  }
  columns <- lapply(seq_len(ncol(fields)), function(at) fields[-seq_len(header), at])
  structure(columns, names = fields[header, ], separator = separators[best])
}

tidy_text <- function(text) {
  text <- trimws(text, whitespace = "[\\h\\v]")
  replace(text, text %in% c("", "NA", "#N/A"), NA)
}

# Labels such as 007 and 1E2, and those such as 1.1 and 1.10 that would merge, stay text.
as_numbers <- function(text, name, separator) {
  is_number <- grepl("^[-+]?([0-9]+[.,]?|[0-9]*[.,][0-9]+)([eE][-+][0-9]+)?$", text)
  is_gap <- is.na(text) | grepl("^(n/?a|nan|null|unknown|[-?.]|#.*[!?])$", text, ignore.case = TRUE)
  odd <- unique(text[!is_number & !is_gap])
  if (length(odd) > 0 && length(unique(text[is_number])) > 4 * length(odd)) {
    caution("The column {.val {name}} is read as labels and not as numbers, because it has {.val {odd}}.")
  }
  if (length(odd) > 0 || !any(is_number) || any(grepl("^0[0-9]", text))) {
    return(text)
  }
  if (any(is_gap & !is.na(text))) {
    tell("Read {.val {unique(text[is_gap & !is.na(text)])}} in the column {.val {name}} as missing.")
  }
  text[is_gap] <- NA
  given <- text[is_number]
  # Where fields end in semicolons, a point often separates thousands.
  marked <- grep(if (separator == ";") "[.,]" else ",", given, value = TRUE)
  if (length(marked) > 0 && all(grepl("^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$", marked))) {
    fail(c(
      "{.val {marked[1]}} in the column {.val {name}} could have decimals or thousands.",
      i = "Write thousands without a mark, or give the decimals a fourth digit."
    ))
  }
  numbers <- as.numeric(chartr(",", ".", text))
  if (length(unique(numbers)) == length(unique(text))) numbers else text
}

# The position of the first column that has one of `names`, however it is punctuated, or NA.
sheet_column <- function(table, names) {
  stats::na.omit(match(names, gsub("[^a-z0-9]", "", names(table))))[1]
}

# A row for each of `paths`, with its `sample`, its `file_name` and what the sheet says of it.
sample_table <- function(paths, sample_sheet) {
  names <- short_names(paths)
  stems <- without_extension(names)
  table <- data.frame(sample = if (anyDuplicated(stems)) names else stems, file_name = basename(paths))
  if (!is.null(sample_sheet)) {
    sheet <- rows_of_files(read_sheet(sample_sheet, "sample_sheet"), paths)
    refuse_mixed_case(sheet)
    table$sample <- sheet[[sheet_column(sheet, c("sample", "sampleid", "samplename"))]] %||% table$sample
    table <- cbind(table, sheet[setdiff(names(sheet), names(table))])
  }
  if (anyNA(table$sample)) {
    fail("{.arg sample_sheet} gives no sample for {.file {names[is.na(table$sample)]}}.")
  }
  table$sample <- as.character(table$sample)
  list2DF(lapply(table, function(values) if (is.character(values)) as_labels(values) else values))
}

without_extension <- function(names) {
  sub("(.)\\.(fcs|lmd|h5|hdf5)(#[0-9]+)?$", "\\1\\3", names, ignore.case = TRUE)
}

# The last part of each path, or where those repeat, the parts in which the paths differ.
short_names <- function(paths) {
  if (!anyDuplicated(basename(paths))) {
    return(basename(paths))
  }
  parts <- strsplit(paths, "/", fixed = TRUE)
  shared <- Reduce(intersect, parts)
  names <- vapply(parts, function(own) paste(own[!own %in% shared], collapse = "/"), "")
  if (anyDuplicated(names) || !all(nzchar(names))) paths else names
}

# The sheet's row for each path, without the column that names the files.
rows_of_files <- function(sheet, paths) {
  found <- lapply(sheet, match_files, paths)
  column <- sheet_column(sheet, c("filename", "file", "fcsfile", "fcsfilename", "fcs", "path", "folder"))
  is_named <- !is.na(column)
  if (!is_named) {
    column <- which.max(vapply(found, function(files) sum(!is.na(unique(files))), 0L))
  }
  files <- found[[column]]
  entries <- as.character(sheet[[column]])
  if (!is_named && all(is.na(files))) {
    fail(c(
      "No column of {.arg sample_sheet} names the files, such as {.file {basename(paths[1])}}.",
      i = "Its columns are {.val {names(sheet)}}. Add one called {.val file_name}."
    ))
  }
  unlisted <- short_names(paths)[!seq_along(paths) %in% files]
  absent <- entries[is.na(files) & !is.na(entries)]
  repeated <- unique(entries[duplicated(files) & !is.na(files)])
  if (length(c(unlisted, absent, repeated)) > 0 || anyNA(entries)) {
    fail(
      c(
        "{.arg sample_sheet} must have one row for each file.",
        x = if (length(unlisted) > 0) "It does not list {.file {unlisted}}.",
        x = if (length(absent) > 0) "It lists {.file {absent}}, which {?is/are} not among the files.",
        x = if (length(repeated) > 0) "It lists {.file {repeated}} more than once.",
        x = if (anyNA(entries)) "{sum(is.na(entries))} row{?s} name{?s/} no file."
      ),
      "cellshift_sheet_mismatch"
    )
  }
  sheet[match(seq_along(paths), files), if (is_named) -column else TRUE, drop = FALSE]
}

# Which path each entry means. It may differ in case, lack the extension, or have other folders.
match_files <- function(entries, paths) {
  entries <- chartr("\\", "/", as.character(entries))
  endings <- lapply(strsplit(paths, "/", fixed = TRUE), function(parts) {
    Reduce(function(part, rest) paste0(part, "/", rest), parts, accumulate = TRUE, right = TRUE)
  })
  aliases <- c(short_names(paths), unlist(endings))
  owners <- c(seq_along(paths), rep(seq_along(paths), lengths(endings)))
  loosely <- function(names) tolower(without_extension(names))
  found <- rep(NA_integer_, length(entries))
  for (key in list(identity, loosely, function(names) loosely(sub(".*/", "", names)))) {
    known <- unique(data.frame(key = key(aliases), owner = owners))
    known <- known[!known$key %in% known$key[duplicated(known$key)], ]
    found <- ifelse(is.na(found), known$owner[match(key(entries), known$key)], found)
  }
  found
}

refuse_mixed_case <- function(sheet) {
  for (name in names(Filter(is.character, sheet))) {
    labels <- unique(sheet[[name]])
    alike <- labels[has_twin_in_any_case(labels)]
    if (length(alike) > 0) {
      fail(c(
        "The column {.val {name}} of {.arg sample_sheet} has {.val {alike}}, which differ only in case.",
        i = "Spell them alike if they are one label, and otherwise tell them further apart."
      ))
    }
  }
}
