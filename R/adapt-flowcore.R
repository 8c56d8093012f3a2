# flowCore's flowFrame and flowSet, which are events by channels.

#' @export
adapt_container.flowFrame <- function(x, assay, layer) {
  refuse_layers(assay, layer)
  flow_cell_set(list(flowFrame = x), NULL, "the flowFrame")
}

#' @export
adapt_container.flowSet <- function(x, assay, layer) {
  refuse_layers(assay, layer)
  sheet <- x@phenoData@data
  frames <- lapply(rlang::set_names(rownames(sheet)), function(name) x@frames[[name]])
  flow_cell_set(frames, plain_columns(sheet), "the flowSet")
}

flow_cell_set <- function(frames, sheet, origin) {
  sets <- lapply(frames, flow_data_set)
  aligned <- align_channels(sets, NULL, "antigen")
  some_events <- function(at) {
    events <- frames[[at]]@exprs
    events[evenly_spaced(seq_len(nrow(events)), 2000), , drop = FALSE]
  }
  frame_part <- function(frame, unmixing, destination) {
    events <- as_storage(frame@exprs)
    if (!is.null(unmixing)) {
      events[, unmixing$channels] <- events[, unmixing$channels, drop = FALSE] %*% unmixing$inverse
    }
    new_part("by_marker", nrow(events), by_marker = events, destination = destination)
  }
  # The usual advice is to set an argument of read_fcs(), which a flowFrame does not pass through.
  refuse <- function(cause) {
    advice <- "Compensate with flowCore if that is needed, and then remove the keyword that states the spillover."
    fail(c("{cause$message}", i = advice), class(cause)[1])
  }
  unmixings <- tryCatch(choose_unmixings("auto", sets, aligned$channels, some_events), cellshift_error = refuse)
  samples <- data.frame(sample = as_labels(without_extension(names(frames))), file_name = as_labels(names(frames)))
  samples[names(sheet)] <- sheet
  parts <- unname(Map(frame_part, frames, unmixings, aligned$destinations))
  cytometry_cell_set(parts, aligned$channels, origin, samples, unmixings, "auto")
}

# A flowFrame's channels, antigens and keywords, in the form that open_data_sets() gives for a file.
flow_data_set <- function(frame) {
  as_text <- function(value) {
    # flowCore keeps the spillover as a matrix.
    paste(if (is.matrix(value)) c(ncol(value), colnames(value), t(value)) else value[is.atomic(value)], collapse = ",")
  }
  keywords <- vapply(frame@description, as_text, "")
  names(keywords) <- toupper(names(keywords))
  # The values may have been changed in memory, so the frame is marked as one that software rewrote.
  keywords[c("$DATATYPE", "TRANSFORMATION")] <- c("F", "applied")
  antigens <- as.character(frame@parameters@data$desc)
  list(
    channels = as.character(colnames(frame@exprs)),
    antigens = replace(antigens, is.na(antigens), ""),
    keywords = keywords[names(keywords) != "CELLSHIFT_UNCOMPENSATED"]
  )
}
