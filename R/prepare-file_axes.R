# A file of gates speaks of an FCS file's own channels, before any compensation, panel or alignment.

# The `cells` of a part's whole data set, with every channel, and the `set` that describes them.
whole_data_set <- function(part) {
  if (part$kind != "fcs") {
    fail("A file of gates needs cells from {.fn read_fcs}.", i = "For other cells, write the gates in R.")
  }
  set <- open_data_set(part$file, part$base)
  set$channels <- make.unique(set$channels, " #")
  part[c("unmixing", "destination", "alignment", "raw")] <- list(NULL, NULL, NULL, FALSE)
  list(cells = if (part$cells > 0) new_cell_set(list(part), part$genes, set$channels), set = set)
}

# The positions of channels in a data set. FlowJo writes a slash in a name as an underscore.
find_channels <- function(set, names) {
  found <- match(names, set$channels)
  found <- ifelse(is.na(found), match(names, chartr("/", "_", set$channels)), found)
  if (anyNA(found)) {
    refuse_gates("{.file {basename(set$file$path)}} has no channel {.val {names[is.na(found)]}}")
  }
  found
}

# `seconds` is the length of one stored unit of time, as the file of gates counts it.
channel_axis <- function(set, name, seconds = NA) {
  at <- find_channels(set, name)
  weight <- 1
  if (tolower(name) == "time") {
    stated <- c(seconds, suppressWarnings(as.numeric(set$keywords["$TIMESTEP"])), 1)
    weight <- signif(stated[which(stated > 0)[1]] * set$stored_ranges[at] / set$scaled_ranges[at], 14)
  }
  label <- if (nzchar(set$antigens[at])) set$antigens[at] else set$channels[at]
  new_axis(set$channels[at], weight, label, channel = set$channels[at])
}

# `unmixing` is detectors × dyes. The axis is named after the detector that gives the dye the most.
dye_axis <- function(set, unmixing, dye) {
  own <- rownames(unmixing)[
    if (dye %in% rownames(unmixing)) match(dye, rownames(unmixing)) else which.max(unmixing[, dye])
  ]
  axis <- channel_axis(set, own)
  if (!"CELLSHIFT_COMPENSATED" %in% names(set$keywords)) {
    axis[c("markers", "weights")] <- list(set$channels[find_channels(set, rownames(unmixing))], unname(unmixing[, dye]))
  }
  axis
}

# `spectra` is dyes × detectors. With more detectors than dyes, the unmixing is by least squares.
inverted_spectra <- function(spectra) {
  factored <- if (all(is.finite(spectra))) qr(t(spectra))
  if (!isTRUE(factored$rank == nrow(spectra))) {
    refuse_gates("the spillover matrix is incomplete or singular")
  }
  `dimnames<-`(t(qr.coef(factored, diag(ncol(spectra)))), rev(dimnames(spectra)))
}
