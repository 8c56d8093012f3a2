# What every reader and writer of files shares.

# Writes files so that a failure leaves no partial file, and no old file damaged. `write(partial)` must fill a
# temporary file beside each target, and these are renamed only once it has finished. `sources` are the files that
# are being read, which are never replaced.
write_whole <- function(path, overwrite, write, sources = character()) {
  if (!is.character(path) || length(path) == 0) {
    check_path(path)
  }
  targets <- vapply(path, check_target, "", overwrite, USE.NAMES = FALSE)
  read <- targets[targets %in% sources | dirname(targets) %in% sources]
  if (length(read) > 0) {
    fail("{.file {read}} {?is/are} being read, and cannot be replaced.", i = "Write to another file.")
  }
  partial <- enc2native(tempfile(".partial", dirname(targets)))
  on.exit(unlink(partial))
  tryCatch(file.create(partial), warning = write_refusal(path))
  # The temporary file gets the old file's permissions before it is filled, so a private file is never exposed.
  modes <- file.mode(targets)
  is_old <- !is.na(modes)
  set_modes <- function(modes) if (any(is_old)) Sys.chmod(partial[is_old], modes[is_old], use_umask = FALSE)
  set_modes(modes | "600")
  write(partial)
  set_modes(modes)
  tryCatch(file.rename(partial, targets), warning = write_refusal(path))
  invisible(path)
}

write_refusal <- function(path) {
  function(cause) fail("{.file {path}} could not be written: {conditionMessage(cause)}.")
}

# Checks that `path` can be written, and returns the file that it stands for after following any links.
check_target <- function(path, overwrite) {
  check_path(path)
  check_flag(overwrite)
  if (dir.exists(path)) {
    fail("{.file {path}} is a folder.")
  }
  if (!dir.exists(dirname(path))) {
    fail("{.file {path}} could not be written: there is no folder {.file {dirname(path)}}.")
  }
  if (file.exists(path) && !overwrite) {
    fail("{.file {path}} exists.", i = "Set {.code overwrite = TRUE} to replace it.")
  }
  # normalizePath() follows links only to a file that exists.
  link <- if (!file.exists(path)) Sys.readlink(path) else ""
  if (!is.na(link) && nzchar(link)) {
    path <- if (startsWith(link, "/")) link else file.path(dirname(path), link)
  }
  if (file.exists(path)) normalizePath(path, "/") else in_absolute_folder(path)
}

in_absolute_folder <- function(paths) {
  file.path(normalizePath(dirname(paths), "/", mustWork = FALSE), basename(paths))
}

# A handler that reports another package's error as a fault of the file.
refusal_of <- function(path) {
  function(cause) refuse_file(list(path = path), "{conditionMessage(cause)}")
}

# The lines of a text file, which may be gzipped.
read_lines <- function(path) {
  text <- call_rust(wrap__decode_text, read_bytes(path)) %||%
    refuse_file(list(path = path), "it is not text, or it is damaged")
  strsplit(text, "\r\n?|\n")[[1]]
}

read_bytes <- function(path) {
  check_file(path)
  readBin(path, "raw", file.size(path))
}

# Checks that the paths exist, and makes them absolute so that a cell_set survives a change of working directory.
existing_paths <- function(paths, argument) {
  if (!is.character(paths) || length(paths) == 0 || anyNA(paths)) {
    fail("{.arg {argument}} must be the names of files or folders, not {describe(paths)}.")
  }
  absent <- paths[!file.exists(paths)]
  if (length(absent) > 0) {
    fail("There {?is/are} no {.file {absent}}.", class = "cellshift_bad_file")
  }
  # A link to a file is not resolved, because a sample sheet lists it by the link's own name.
  enc2native(replace(in_absolute_folder(paths), dir.exists(paths), normalizePath(paths[dir.exists(paths)], "/")))
}

refuse_repeated <- function(paths) {
  repeated <- paths[duplicated(normalizePath(paths))]
  if (length(repeated) > 0) {
    fail("{.file {repeated}} {?is/are} given more than once.")
  }
}

files_in <- function(folder, pattern, recursive = FALSE) {
  found <- list.files(folder, pattern, full.names = TRUE, recursive = recursive, ignore.case = TRUE)
  # They are sorted by their bytes, so that the order is the same in every locale.
  if (length(found) > 0) found[order(`Encoding<-`(found, "bytes"), method = "radix")] else found
}

# The path, with its file's size and modification time.
stamp_file <- function(path) {
  # Nothing watches the memory while a file's header and metadata are parsed, so some must be free beforehand.
  require_room(2^24)
  list(path = path, stamp = call_rust(wrap__stamp_file, path)$stamp)
}

# The files that a cell_set reads, and those behind any other matrix of its `container`.
source_files <- function(cells, container) {
  paths <- flat_map(private(cells)$parts, function(part) c(part[["file"]]$path, backing_files(part[["matrix"]])))
  normalizePath(as.character(c(paths, if (isS4(container)) backing_files(container))), "/", mustWork = FALSE)
}

# The files and folders that an object's matrices read from. DelayedArray and BPCells keep them in slots called
# `filepath`, `path` or `dir`.
backing_files <- function(object) {
  if (is.data.frame(object) || !isS4(object) && !is.list(object) || is.environment(object)) {
    return(character())
  }
  inner <- if (isS4(object)) attributes(object) else unclass(object)
  own <- if (isS4(object)) Filter(is.character, inner[intersect(c("filepath", "path", "dir"), names(inner))])
  unlist(c(own, lapply(inner, backing_files)), use.names = FALSE)
}

# Joins `parts` side by side into a cell_set. `samples`, if given, is a table with a row for each part.
file_cell_set <- function(parts, feature_data, origin, samples = NULL, feature_names = rownames(feature_data), ...) {
  sizes <- vapply(parts, function(part) as.double(part$cells), 0)
  if (sum(sizes) > .Machine$integer.max) {
    fail("The files hold {with_commas(sum(sizes))} cells, and the limit is {(.Machine$integer.max)}.")
  }
  parts <- Map(replace, parts, "cells", as.integer(sizes))
  samples <- if (!is.null(samples)) list(table = samples, sizes = as.integer(sizes))
  features <- nrow(feature_data)
  new_cell_set(parts, features, feature_names, ..., origin = origin, feature_data = feature_data, samples = samples)
}

describe_files <- function(paths, kind) {
  if (length(paths) == 1) basename(paths) else paste(length(paths), kind)
}

# The position of each of a part's `own` features among the cell_set's `features`, or NULL if they are identical.
destination_of <- function(own, features) {
  if (!identical(own, features)) match(own, features)
}

report_partial <- function(names_by_file, kept, files, what) {
  partial <- setdiff(unlist(names_by_file), kept)
  if (length(partial) == 0) {
    return()
  }
  shown <- utils::head(partial, 10)
  lacking <- lapply(shown, function(name) files[!vapply(names_by_file, function(own) name %in% own, TRUE)])
  lacking <- lapply(lacking, cli::cli_vec, list("vec-trunc" = 5))
  lines <- sprintf("{.val {shown[%1$d]}} is not in {.file {lacking[[%1$d]]}}.", seq_along(lacking))
  lines <- rlang::set_names(lines, "*")
  if (length(kept) == 0) {
    fail("The files have no {what} in common.", lines, class = "cellshift_partial_features")
  }
  caution(
    "Left out {count_of(length(partial), what)} that some files lack.",
    lines,
    class = "cellshift_partial_features"
  )
}
