# A request holds what the user asked for, with every argument in its role. Nothing after it looks at how the call
# was written.

request_defaults <- list(
  meta.data = NULL,
  fixed.effects = NULL, # column names, or a formula without its random terms
  random.effects = NULL, # column names, which may be joined by ":" or "/"
  random_left_out = FALSE, # leaving `random.effects` out is not the same as setting it to NULL
  random_slopes = list(), # for each random term of a formula that has slopes, their columns
  replicates = NULL,
  test = NULL,
  contrasts = "reference",
  ref_level = NULL,
  slope = FALSE,
  clusters = NULL,
  is_published = FALSE,
  normalize = "auto",
  cofactor = "auto",
  features = NULL,
  usual_class = NULL, # the class of markers that stands in for `features`, where the panel has it
  by_gates = FALSE, # whether the gates of gated cells stand in for `clusters`
  assay = NULL,
  layer = NULL,
  ambient = FALSE,
  mitochondrial = TRUE
)

# Makes a request from named fields. If the first argument is a request, it supplies the fields that are not named.
new_request <- function(base = request_defaults, ...) {
  fields <- request_defaults
  fields[names(base)] <- base
  fields[...names()] <- list(...)
  structure(fields, class = "cellshift_request")
}

# Reads the request from the arguments of the function that calls this. `...` are defaults of its own.
read_request <- function(..., frame = parent.frame()) {
  arguments <- names(formals(sys.function(sys.parent())))
  is_given <- function(name) !eval(call("missing", as.name(name)), frame)
  written <- match.call(function(...) NULL, sys.call(sys.parent()), envir = parent.frame(2))
  named <- arguments[pmatch(rlang::names2(written), arguments, duplicates.ok = TRUE)]
  roles <- intersect(c("meta.data", "fixed.effects", "random.effects", "clusters"), arguments)
  settings <- mget(setdiff(intersect(arguments, names(request_defaults)), roles), frame)
  given <- in_roles(mget(Filter(is_given, roles), frame), named)
  fields <- c(list(...), settings, given)
  asked <- new_request(
    fields[!duplicated(names(fields), fromLast = TRUE)],
    random_left_out = !"random.effects" %in% names(given),
    is_published = identical(frame[["method"]], "published")
  )
  asked <- checked_request(with_random_terms(asked))
  new_request(asked, random_left_out = asked$random_left_out && length(asked$random.effects) == 0)
}

# A Seurat object or the like holds its own metadata. So in scDist(object, "condition", "sample"), the arguments that
# have no name arrive one place early. They are dealt to the roles that no named argument has taken.
in_roles <- function(values, named) {
  first <- values[["meta.data"]]
  if ("meta.data" %in% named || !(inherits(first, "formula") || is.character(first) && is.null(dim(first)))) {
    return(values)
  }
  roles <- c("fixed.effects", "random.effects", "clusters")
  moved <- intersect(setdiff(c("meta.data", roles), named), names(values))
  open <- setdiff(roles, c(named, if (inherits(first, "formula") && length(split_formula(first)$random) > 0) roles[2]))
  if (length(moved) > length(open) || !roles[1] %in% open) {
    fail(
      "{.arg meta.data} must be a data frame with a row for each cell, not {describe(first)}.",
      i = "To use the container's own, name the other arguments, as in {.code clusters =}."
    )
  }
  c(values[setdiff(names(values), moved)], stats::setNames(values[moved], open[seq_along(moved)]))
}

with_random_terms <- function(asked) {
  if (!inherits(asked$fixed.effects, "formula")) {
    return(asked)
  }
  parts <- split_formula(asked$fixed.effects)
  asked$fixed.effects <- parts$fixed
  if (length(parts$random) == 0) {
    return(asked)
  }
  if (!asked$random_left_out) {
    fail("The formula has the random effects, so leave {.arg random.effects} out, and give {.arg clusters} by name.")
  }
  slopes <- Filter(length, parts$random)
  new_request(asked, random.effects = names(parts$random), random_slopes = slopes)
}

checked_request <- function(asked) {
  if (is.null(asked$fixed.effects)) {
    fail("Name the column of conditions, as in {.code fixed.effects = \"condition\"}.")
  }
  for (name in c("fixed.effects", "random.effects", "replicates", "test")) {
    is_text <- is.character(asked[[name]]) && !anyNA(asked[[name]])
    if (!is_text && length(asked[[name]]) > 0 && !(name == "fixed.effects" && inherits(asked[[name]], "formula"))) {
      fail("{.arg {name}} must name {if (name == 'test') 'terms' else 'columns'}, not {describe(asked[[name]])}.")
    }
  }
  if (length(asked$replicates) > 1) {
    fail("{.arg replicates} must be one column, not {length(asked$replicates)}.")
  }
  if (!is.list(asked$contrasts)) {
    asked$contrasts <- check_choice(asked$contrasts, c("reference", "pairs", "overall"), "contrasts")
  }
  check_flag(asked$ambient, "ambient")
  if (!is.character(asked$mitochondrial)) {
    check_flag(asked$mitochondrial, "mitochondrial")
  }
  asked
}

# Returns the `fixed` part as a formula. `random` has the columns of each random term's slopes, and is named by its
# groups, in the form that `random.effects` takes.
split_formula <- function(formula) {
  random <- list()
  as_text <- function(code) {
    if (is.name(code)) {
      return(as.character(code))
    }
    if (!rlang::is_call(code, c(":", "/"), n = 2)) {
      fail("The groups of a random term must be columns, and cannot be {.code {deparse1(code)}}.")
    }
    paste0(as_text(code[[2]]), code[[1]], as_text(code[[3]]))
  }
  fixed_part <- function(code) {
    bare <- if (rlang::is_call(code, "(")) code[[2]] else code
    if (rlang::is_call(bare, c("|", "||"))) {
      groups <- as_text(bare[[3]])
      random[[groups]] <<- union(random[[groups]] %||% character(), all.vars(bare[[2]]))
      return(1)
    }
    if (rlang::is_call(code, c("+", "-"), n = 2)) {
      code[2:3] <- lapply(code[2:3], fixed_part)
    }
    code
  }
  fixed <- rlang::new_formula(NULL, fixed_part(formula[[length(formula)]]), environment(formula) %||% baseenv())
  list(fixed = fixed, random = random)
}

# Returns every column name that the request could refer to. Without the metadata, it is not known whether "a:b" is
# one column or two, so both readings are included.
effect_columns <- function(asked) {
  is_formula <- inherits(asked$fixed.effects, "formula")
  text <- as.character(c(if (!is_formula) asked$fixed.effects, asked$random.effects, asked$replicates))
  unique(c(if (is_formula) all.vars(asked$fixed.effects), text, trimws(unlist(strsplit(text, "[:*/]")))))
}

names_samples <- function(asked) {
  length(c(asked$random.effects, asked$replicates)) > 0
}

with_covariates <- function(asked, names) {
  fixed <- asked$fixed.effects
  if (!inherits(fixed, "formula")) {
    return(new_request(asked, fixed.effects = c(fixed, names)))
  }
  fixed[[2]] <- Reduce(function(sum, name) call("+", sum, as.name(name)), names, fixed[[2]])
  new_request(asked, fixed.effects = fixed)
}

# The request as a result keeps it: without the metadata, and without the objects that a formula's environment holds.
kept_request <- function(asked) {
  if (inherits(asked$fixed.effects, "formula")) {
    environment(asked$fixed.effects) <- globalenv()
  }
  new_request(asked, meta.data = NULL)
}
