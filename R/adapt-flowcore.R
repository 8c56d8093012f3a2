# flowCore's flowFrame and flowSet, which are events by channels.

#' @export
adapt_container.flowFrame <- function(x, assay, layer, compensate = "auto", ...) {
  refuse_layers(assay, layer)
  flow_cell_set(list(flowFrame = x), NULL, "the flowFrame", compensate)
}

#' @export
adapt_container.flowSet <- function(x, assay, layer, compensate = "auto", ...) {
  refuse_layers(assay, layer)
  sheet <- x@phenoData@data
  frames <- lapply(rlang::set_names(rownames(sheet)), function(name) x@frames[[name]])
  flow_cell_set(frames, plain_columns(sheet), "the flowSet", compensate)
}

flow_cell_set <- function(frames, sheet, origin, compensate) {
  sets <- lapply(frames, flow_data_set)
  aligned <- align_channels(sets, NULL, "antigen")
  is_open <- function(set) !is_marked_compensated(set) && mixes_channels(stated_spillover(set$keywords))
  if (identical(compensate, "auto") && any(vapply(sets, is_open, TRUE))) {
    fail(
      "There is a spillover matrix in {origin}, and flowCore does not record whether it was applied.",
      i = "If the values are raw, give {.code as_cell_set(x, compensate = TRUE)}.",
      i = "If you have compensated them, give {.code as_cell_set(x, compensate = FALSE)}.",
      class = "cellshift_unclear_values"
    )
  }
  frame_part <- function(frame, set, unmixing, destination) {
    events <- as_storage(frame@exprs)
    if (!is.null(unmixing)) {
      events[, unmixing$channels] <- events[, unmixing$channels, drop = FALSE] %*% unmixing$inverse
    }
    # flowCore leaves time in the instrument's steps.
    step <- suppressWarnings(as.numeric(set$keywords["$TIMESTEP"]))
    if (isTRUE(step > 0 && step != 1)) {
      is_time <- tolower(set$channels) == "time"
      events[, is_time] <- events[, is_time] * step
    }
    new_part("by_marker", nrow(events), by_marker = events, unmixing = unmixing, destination = destination)
  }
  unmixings <- choose_unmixings(compensate, sets, aligned$channels)
  samples <- data.frame(sample = as_labels(without_extension(names(frames))), file_name = as_labels(names(frames)))
  samples[names(sheet)] <- sheet
  parts <- unname(Map(frame_part, frames, sets, unmixings, aligned$destinations))
  cytometry_cell_set(parts, aligned$channels, origin, samples, unmixings, compensate)
}

# A flowFrame's channels, antigens and keywords, in the form that open_data_sets() gives for a file.
flow_data_set <- function(frame) {
  as_text <- function(value) {
    # flowCore keeps the spillover as a matrix.
    paste(if (is.matrix(value)) c(ncol(value), colnames(value), t(value)) else value[is.atomic(value)], collapse = ",")
  }
  keywords <- vapply(frame@description, as_text, "")
  names(keywords) <- toupper(names(keywords))
  # Channels may have been dropped or reordered since the keywords numbered them.
  keywords <- keywords[!grepl("^[$]P[0-9]+TYPE$", names(keywords))]
  antigens <- as.character(frame@parameters@data$desc)
  antigens[is.na(antigens)] <- ""
  list(channels = as.character(colnames(frame@exprs)), antigens = antigens, keywords = keywords)
}
