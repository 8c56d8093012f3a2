# Reads the XML of a file of gates into plain lists.

# libxml2 follows no entity and no address with these options, and refuses elements that are nested over 256 deep.
read_xml_file <- function(path) {
  check_file(path)
  rlang::check_installed("xml2", "to read a file of gates.")
  connection <- gzfile(path, "rb")
  on.exit(close(connection))
  refuse <- function(cause) refuse_file(list(path = path), "it is not sound XML ({trimws(conditionMessage(cause))})")
  read <- function() {
    chunks <- list(raw())
    while (length(chunk <- readBin(connection, "raw", 2^20)) > 0) {
      chunks <- c(chunks, list(chunk))
      if (length(chunks) > 1000) {
        stop("it holds over a gigabyte")
      }
    }
    bytes <- unlist(chunks)
    if (length(grepRaw("<!ENTITY", bytes, fixed = TRUE)) > 0) {
      stop("it defines entities, which no file of gates needs")
    }
    xml2::read_xml(bytes, options = "NONET")
  }
  document <- tryCatch(read(), error = identity, warning = identity)
  if (inherits(document, "condition")) refuse(document) else document
}

# Without `ns`, xml2 would search the whole document for namespaces at each call.
find_nodes <- function(node, path) {
  xml2::xml_find_all(node, path, ns = character())
}

# An element as a list of its `tag`, `attributes`, `children` and `text`, with no prefixes of namespaces.
element_tree <- function(node) {
  xml2::xml_remove(find_nodes(node, ".//Graph | ./Keywords"))
  nodes <- find_nodes(node, "descendant-or-self::*")
  tags <- xml2::xml_name(nodes)
  attributes <- xml2::xml_attrs(nodes)
  sizes <- xml2::xml_length(nodes)
  # Going backwards, an element's children are the latest trees that have no parent yet.
  orphans <- vector("list", length(nodes))
  top <- 0
  for (at in rev(seq_along(nodes))) {
    children <- orphans[top + 1 - seq_len(sizes[at])]
    names(children) <- vapply(children, `[[`, "", "tag")
    top <- top - sizes[at] + 1
    text <- if (tags[at] == "value") xml2::xml_text(nodes[[at]])
    orphans[[top]] <- list(tag = tags[at], attributes = attributes[[at]], children = children, text = text)
  }
  orphans[[1]]
}

children_of <- function(element, tags) {
  unname(element$children[names(element$children) %in% tags])
}

child_of <- function(element, tag) {
  element$children[[tag]] %||% refuse_gates("an element {.field {element$tag}} has no {.field {tag}}")
}

text_of <- function(element, name, default = NULL) {
  text <- unname(element$attributes[name])
  if (!is.na(text)) text else default %||% refuse_gates("an element {.field {element$tag}} has no {.field {name}}")
}

number_of <- function(element, name, default = NULL) {
  if (!is.null(default) && is.na(element$attributes[name])) default else as_stated_number(text_of(element, name))
}

as_stated_number <- function(text) {
  number <- suppressWarnings(as.numeric(text))
  if (is.na(number)) refuse_gates("it has {.val {text}} in place of a number") else number
}

# A matrix with a row for each of `rows`, from the values of their children that have this `tag`.
number_rows <- function(rows, tag, width) {
  numbers <- lapply(rows, function(row) vapply(children_of(row, tag), number_of, 0, "value"))
  if (length(rows) == 0 || any(lengths(numbers) != width) || !all(is.finite(unlist(numbers)))) {
    refuse_gates("it lacks a {.field {tag}}, or has one too many")
  }
  do.call(rbind, numbers)
}

# gate_cells() adds the name of the file, and in_gate() that of the gate.
refuse_gates <- function(problem, env = parent.frame()) {
  rlang::abort(cli::format_inline(problem, .envir = env), "cellshift_bad_gates")
}

in_gate <- function(name, code) {
  withCallingHandlers(code, cellshift_bad_gates = function(cause) {
    refuse_gates("in the gate {.val {name}}, {cause$message}")
  })
}
