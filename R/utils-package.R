#' @keywords internal
#' @importFrom rlang %||% .data
#' @useDynLib cellshift, .registration = TRUE
"_PACKAGE"
