# Checks the layout of the code: see docs/architecture.md.
#
# A file of R/ is in the room that its prefix names, and may use only that room and earlier ones.
# Only the rust room calls .Call(). The modules of the Rust glue form no circle.

rooms <- c(
  "utils",
  "rust",
  "cells",
  "io",
  "adapt",
  "prepare",
  "design",
  "summary",
  "distance",
  "genes",
  "samples",
  "cluster",
  "cyto",
  "study",
  "plot",
  "report",
  "released"
)

definitions <- do.call(
  rbind,
  lapply(list.files("R", full.names = TRUE), function(path) {
    assignments <- Filter(function(code) is.call(code) && identical(code[[1]], quote(`<-`)), as.list(parse(path)))
    uses <- function(code) codetools::findGlobals(as.function(list(code[[3]])))
    list2DF(list(
      file = rep(basename(path), length(assignments)),
      name = vapply(assignments, function(code) as.character(code[[2]]), ""),
      uses = lapply(assignments, uses)
    ))
  })
)
definitions$room <- match(sub("-.*", "", definitions$file), rooms)

room_faults <- function(file, name, uses, room) {
  later <- definitions[definitions$name %in% uses & definitions$room > room, ]
  c(
    if (is.na(room)) sprintf("%s is in no room.", file),
    if (".Call" %in% uses && !startsWith(file, "rust-")) sprintf("%s: %s() calls .Call().", file, name),
    if (!is.na(room)) sprintf("%s: %s uses %s, of the later %s.", file, name, later$name, later$file)
  )
}

# Modules that use no remaining module are taken away in turn. Any that are left form a circle.
glue_faults <- function() {
  paths <- Sys.glob(file.path("src/rust/glue/src", c("bridge", "entry"), "*.rs"))
  modules <- paste0(basename(dirname(paths)), "::", sub("[.]rs$", "", basename(paths)))
  uses <- lapply(paths, function(path) {
    code <- gsub("super::", paste0(basename(dirname(path)), "::"), readLines(path), fixed = TRUE)
    unlist(regmatches(code, gregexpr("(bridge|entry)::\\w+", code)))
  })
  reaches_entry <- vapply(uses, function(used) any(startsWith(as.character(used), "entry::")), TRUE)
  left <- modules
  for (round in seq_along(modules)) {
    left <- modules[vapply(uses, function(used) any(used %in% left), TRUE)]
  }
  c(sprintf("%s uses an entry point.", modules[reaches_entry]), sprintf("%s leads into a circle.", left))
}

faults <- c(
  unique(unlist(do.call(Map, c(room_faults, definitions)))),
  sprintf("%s is defined twice.", definitions$name[duplicated(definitions$name)]),
  glue_faults()
)
writeLines(faults)
quit(status = as.integer(length(faults) > 0))
