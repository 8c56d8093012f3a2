#' Save a model in a file that other tools can read
#'
#' `save_model()` writes a classifier or an abnormality model in the safetensors format, and `load_model()` reads it
#' back. PyTorch can read this format, and the file carries a version and a checksum. Models are plain lists, so
#' `saveRDS()` works too.
#'
#' The file holds no code unless the model was fitted with a `module`. `load_model()` opens a file that holds a
#' module only if you set `trust = TRUE`. `readRDS()` makes no such check.
#'
#' @section The file:
#' You need this section only to use a model outside R.
#'
#' Layer `j` of network `i`, counting from one, is stored as the tensors `networks.i.j.weight` (outputs × inputs)
#' and `networks.i.j.bias`. For a model with a `module`, the tensor `networks.i` holds the bytes of a TorchScript
#' file instead.
#'
#' To prepare a network's input, first transform each marker by `asinh(x / preprocessing.cofactor)`. Skip that step
#' if there is no such tensor, or if the marker's cofactor is NaN. Then scale each marker so that
#' `preprocessing.low` becomes 0 and `preprocessing.high` becomes 1.
#'
#' The tensors `densities.*` are used to measure novelty. Everything else, such as the markers, classes and
#' activations, is in the JSON text `manifest` of the file's metadata.
#'
#' New models are written in format version 3, which cellshift 0.2.0 cannot open. Files of versions 1 and 2 can
#' still be opened, and their scores are unchanged.
#'
#' @param model A result of [fit_classifier()], [fit_abnormality()] or [fit_outcome()].
#' @param path The file to write or read.
#' @param overwrite Whether to replace the file if it exists.
#' @param trust Whether to open a file that holds a TorchScript module. A module is a program that runs whenever the
#'   model is used, and it can do anything on your computer that you can.
#' @return `save_model()` returns `path`, invisibly. `load_model()` returns the model, just as it was saved.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' model <- fit_classifier(cohort, labels = "cell_type")
#' path <- save_model(model, tempfile(fileext = ".safetensors"))
#' identical(load_model(path), model)
#' @export
save_model <- function(model, path, overwrite = FALSE) {
  check_model(model, c("cellshift_model", "cellshift_outcome"), c("fit_classifier", "fit_abnormality", "fit_outcome"))
  tensors <- new.env()
  manifest <- jsonlite::toJSON(to_manifest(model, character(), tensors), auto_unbox = TRUE, na = "null")
  bytes <- try_rust(wrap__encode_model, as_utf8(as.character(manifest)), as.list(tensors))
  if (is_failure(bytes)) {
    fail("The model could not be encoded: {bytes$message}.")
  }
  write_whole(path, overwrite, function(partial) tryCatch(writeBin(bytes, partial), warning = write_refusal(path)))
}

#' @rdname save_model
#' @export
load_model <- function(path, trust = FALSE) {
  check_flag(trust)
  parts <- try_rust(wrap__decode_model, read_bytes(path))
  if (is_failure(parts)) {
    fail("{.file {path}} cannot be loaded: {parts$message}.", class = "cellshift_bad_model_file")
  }
  if (!trust && any(vapply(parts$values, is.raw, NA))) {
    fail(
      "{.file {path}} holds a TorchScript module: a program, which {.fn predict} would run with your rights.",
      i = "If you trust whoever made it, set {.code trust = TRUE}.",
      class = "cellshift_untrusted_model"
    )
  }
  from_manifest(jsonlite::parse_json(parts$manifest), stats::setNames(parts$values, parts$names))
}

# Turns an R value into a node of the manifest, and puts its numbers in the environment `tensors`. A node has a
# `type`, any `attributes`, and one of `items`, `text` or the name of a `tensor`.
to_manifest <- function(value, path, tensors) {
  node <- list(type = typeof(value))
  bare <- if (!is.null(value)) `attributes<-`(value, NULL)
  if (node$type == "list") {
    keys <- if (rlang::is_dictionaryish(value) && length(value) > 0) names(value) else seq_along(bare)
    node$items <- unname(Map(function(item, key) to_manifest(item, c(path, key), tensors), bare, keys))
  } else if (node$type == "character") {
    node$text <- I(as_utf8(bare))
  } else if (node$type %in% c("double", "integer", "logical", "raw")) {
    node$tensor <- make.unique(c(names(tensors), paste(path, collapse = ".")))[length(tensors) + 1]
    tensors[[node$tensor]] <- list(
      name = node$tensor,
      values = if (is.logical(bare)) as.integer(bare) else bare,
      single = path[1] %in% c("networks", "densities"),
      shape = if (is.matrix(value)) rev(dim(value)) else length(bare)
    )
  } else if (!is.null(value)) {
    fail("The model's field {.field {path[1]}} holds a {node$type}, which a model file cannot.")
  }
  extras <- attributes(value)
  if (is.data.frame(value)) {
    extras$row.names <- .row_names_info(value, 0L)
  }
  if (length(extras) > 0) {
    of_attribute <- function(extra, key) to_manifest(extra, c(paste0("@", key), path), tensors)
    node$attributes <- Map(of_attribute, extras, names(extras))
  }
  node
}

from_manifest <- function(node, tensors) {
  value <- switch(
    node$type,
    list = lapply(node$items, from_manifest, tensors),
    character = vapply(node$text, function(text) text %||% NA_character_, ""),
    logical = as.logical(tensors[[node$tensor]]),
    raw = ,
    double = ,
    integer = tensors[[node$tensor]]
  )
  if (!is.null(node$attributes)) {
    attributes(value) <- lapply(node$attributes, from_manifest, tensors)
  }
  value
}
