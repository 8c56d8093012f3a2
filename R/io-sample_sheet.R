# Matches the rows of a sample sheet to the files.

# A row for each of `paths`, with its `sample`, its `file_name` and what the sheet says of it.
sample_table <- function(paths, sheet) {
  names <- short_names(paths)
  stems <- without_extension(names)
  table <- data.frame(sample = if (anyDuplicated(stems)) names else stems, file_name = basename(paths))
  if (!is.null(sheet)) {
    listed <- listed_files(sheet, paths)
    sheet <- sheet[match(seq_along(paths), listed$files), !seq_along(sheet) %in% listed$column, drop = FALSE]
    refuse_mixed_case(sheet)
    table$sample <- sheet[[sheet_column(sheet, sample_columns)]] %||% table$sample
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

# Short, distinct names for the paths: their base names or, if those repeat, the parts in which the paths differ.
short_names <- function(paths) {
  if (!anyDuplicated(basename(paths))) {
    return(basename(paths))
  }
  parts <- strsplit(paths, "/", fixed = TRUE)
  shared <- Reduce(intersect, parts)
  names <- vapply(parts, function(own) paste(own[!own %in% shared], collapse = "/"), "")
  if (anyDuplicated(names) || !all(nzchar(names))) paths else names
}

# Whether the sheet lists each of `paths`. Without a sheet, all of them count as listed.
are_listed <- function(paths, sheet) {
  is_listed <- is.null(sheet) | seq_along(paths) %in% (if (!is.null(sheet)) listed_files(sheet, paths)$files)
  if (!all(is_listed)) {
    tell("Did not read {.file {short_names(paths)[!is_listed]}}, which {.arg sample_sheet} does not list.")
  }
  is_listed
}

# Returns `files`, the position in `paths` of the file that each row of the sheet names. Also returns `column`, the
# position of a column with a heading such as `file_name`. If that is NA, the column that matches best is used.
listed_files <- function(sheet, paths) {
  column <- sheet_column(sheet, file_columns)
  found <- lapply(if (is.na(column)) sheet else sheet[column], match_files, paths)
  best <- which.max(vapply(found, function(files) sum(!is.na(unique(files))), 0L))
  files <- found[[best]]
  entries <- as.character(sheet[[names(found)[best]]])
  if (is.na(column) && all(is.na(files))) {
    fail(
      "No column of {.arg sample_sheet} names the files, such as {.file {basename(paths[1])}}.",
      i = "Its columns are {.val {names(sheet)}}. Add one called {.val file_name}."
    )
  }
  if (is.na(column) && !is.na(match_files(names(found)[best], paths))) {
    fail(
      "{.arg sample_sheet} has the file {.val {names(found)[best]}} where a column's name should be.",
      i = even_rows_advice
    )
  }
  absent <- entries[is.na(files) & !is.na(entries)]
  repeated <- unique(entries[duplicated(files) & !is.na(files)])
  if (length(c(absent, repeated)) > 0 || anyNA(entries)) {
    fail(
      "Each row of {.arg sample_sheet} must name a file of its own.",
      x = if (length(absent) > 0) "It lists {.file {absent}}, which {?is/are} not among the files.",
      x = if (length(repeated) > 0) "It lists {.file {repeated}} more than once.",
      x = if (anyNA(entries)) "{sum(is.na(entries))} row{?s} name{?s/} no file.",
      class = "cellshift_sheet_mismatch"
    )
  }
  list(files = files, column = column)
}

# The position in `paths` of the file that each entry names, or NA. An entry may differ from its path in case, lack
# the extension, or have other folders.
match_files <- function(entries, paths) {
  # A Mac stores an accented letter in a file's name as two characters, and a sheet has it as one.
  composed <- function(names) utf8::utf8_normalize(iconv(as_utf8(names), "UTF-8", "UTF-8", sub = "byte"))
  entries <- chartr("\\", "/", composed(as.character(entries)))
  paths <- composed(paths)
  endings <- lapply(strsplit(paths, "/", fixed = TRUE), function(parts) {
    Reduce(function(part, rest) paste0(part, "/", rest), parts, accumulate = TRUE, right = TRUE)
  })
  aliases <- c(short_names(paths), unlist(endings))
  owners <- c(seq_along(paths), rep(seq_along(paths), lengths(endings)))
  loosely <- function(names) tolower(without_extension(names))
  found <- rep(NA_integer_, length(entries))
  for (key in list(identity, loosely, function(names) loosely(sub(".*/", "", names)))) {
    known <- unique(data.frame(key = key(aliases), owner = owners))
    known <- known[!has_twin(known$key), ]
    found <- ifelse(is.na(found), known$owner[match(key(entries), known$key)], found)
  }
  found
}

refuse_mixed_case <- function(sheet) {
  for (name in names(Filter(is.character, sheet))) {
    labels <- unique(sheet[[name]])
    alike <- labels[has_twin(plain_labels(labels))]
    if (length(alike) > 0) {
      fail(
        "The column {.val {name}} of {.arg sample_sheet} has {.val {alike}}, which differ only in case or form.",
        i = "Spell them alike if they are one label, and otherwise tell them further apart."
      )
    }
  }
}
