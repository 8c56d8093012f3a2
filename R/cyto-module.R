# Networks of the user's own: TorchScript modules, which need the build with libtorch.

libtorch_version <- "2.13.0"

has_torch <- function() {
  call_rust(wrap__has_torch)
}

check_torch <- function() {
  if (!has_torch()) {
    fail(
      "A TorchScript module needs libtorch, and cellshift was installed without it.",
      i = "Get libtorch {libtorch_version}, then install again from the sources or the tarball, and restart R:",
      " " = "{.code CELLSHIFT_LIBTORCH=/path/to/libtorch R CMD INSTALL cellshift}",
      class = "cellshift_no_torch"
    )
  }
}

has_module <- function(model) {
  is.raw(model$networks[[1]])
}

# The arguments of `fit` that shape the built-in network, and differ from their defaults in the call's `frame`.
changed_shapes <- function(fit, frame) {
  shapes <- intersect(c("hidden", "activation", "bottleneck", "dropout"), names(formals(fit)))
  Filter(function(name) !isTRUE(all.equal(frame[[name]], eval(formals(fit)[[name]]))), shapes)
}

# Checks `module` and `device`, and reads the module's file. Returns NULL if there is no module. `overruled` names the
# arguments that a module would make pointless.
read_module <- function(module, device, overruled) {
  if (!rlang::is_string(device) || !grepl("^(cpu|mps|cuda(:[0-9]{1,2})?)$", device)) {
    fail("{.arg device} must be a name such as \"cpu\", \"cuda\", \"cuda:1\", or \"mps\", not {describe(device)}.")
  }
  if (is.null(module)) {
    if (device != "cpu") {
      fail("{.arg device} is for a {.arg module}. The built-in network always runs on the CPU.")
    }
    return(NULL)
  }
  check_torch()
  if (length(overruled) > 0) {
    fail("{.arg {overruled}} shape{?s/} the built-in network, so cannot be given with a {.arg module}.")
  }
  if (!rlang::is_string(module)) {
    fail("{.arg module} must be the name of a TorchScript file, not {describe(module)}.")
  }
  list(path = module, archive = read_bytes(module), device = device)
}

# Checks that the module fits the data, and returns the fields of a training job that come from it. `classes` is
# NULL for an autoencoder.
module_training <- function(module, markers, classes = NULL) {
  widths <- c(length(markers), length(classes %||% markers))
  architecture <- list(widths = widths, module = basename(module$path), device = module$device)
  wants_logits <- !is.null(classes)
  found <- run_rust(wrap__inspect_module, module$archive, architecture, wants_logits, threads = 1, task = "Trying it")
  if (!is.null(found$flaw)) {
    refuse_module(found, module, markers, classes)
  }
  list(architecture = c(architecture, found["weights"]), archive = module$archive)
}

refuse_module <- function(found, module, markers, classes) {
  how_to_save <- "Write it with {.code torch.jit.script(network).save(path)}."
  message <- switch(
    found$flaw,
    no_device = c(
      "{.arg device} is {.val {module$device}}, but libtorch finds no such device.",
      i = "That takes the hardware, its driver, and a libtorch built for it."
    ),
    unreadable = c("{.file {module$path}} cannot be loaded as TorchScript: {found$cause}.", i = how_to_save),
    no_weights = "The module has no weights that can be trained: none has {.code requires_grad}.",
    inputs = c(
      "The module's input width is {found$width}, but the data have {length(markers)} marker{?s}.",
      i = "The markers are {.val {markers}}. Choose others with {.arg markers}."
    ),
    outputs = if (length(found$shape) != 2 || found$shape[1] != found$cells) {
      "For {found$cells} cell{?s} the module gives the shape [{toString(found$shape)}], and not a row for each cell."
    } else if (is.null(classes)) {
      "The module's output width is {found$shape[2]}, but it must reconstruct {length(markers)} marker{?s}."
    } else {
      "The module's output width is {found$shape[2]}, but there are {length(classes)} classes: {.val {classes}}."
    },
    fails = c(
      "The module fails on cells of {length(markers)} marker{?s}: {found$cause}.",
      i = "It must take one float32 tensor of cells by markers, and return one tensor."
    ),
    not_finite = "The module gives NaN or an infinity for inputs from 0 to 1.",
    unsteady = c(
      "In evaluation mode, the module's output for a cell depends on chance or on the other cells.",
      i = "Tracing in training mode does that to dropout and batch normalisation.",
      i = how_to_save
    ),
    softmax = c(
      "The module gives probabilities, and must give logits.",
      i = "Remove its last softmax, which training and prediction apply themselves."
    )
  )
  fail(message, class = "cellshift_bad_module")
}

describe_module <- function(architecture) {
  weights <- with_commas(architecture$weights)
  sprintf("TorchScript module %s (%s weights, trained on %s)", architecture$module, weights, architecture$device)
}
