#' Plot how a model trained, and how a classifier does on held-out cells
#'
#' * `plot_loss()` shows the training and validation loss in each epoch (one pass over the training cells). A point
#'   marks the epoch whose weights were kept.
#' * `plot_confusion()` counts the held-out cells, which the classifier did not train on, by their true and
#'   predicted class.
#' * `plot_roc()` draws the ROC curve of each class against all the others.
#'
#' @param model,x A result of [fit_classifier()], or for `plot_loss()` of [fit_abnormality()] too.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' model <- fit_classifier(cohort, labels = "cell_type")
#' plot_loss(model)
#' plot_confusion(model)
#' plot_roc(model)
#' @export
plot_loss <- function(model) {
  check_model(model)
  history <- model$history
  of_cells <- function(cells) data.frame(history[c("network", "epoch", "best")], cells, loss = history[[cells]])
  long <- rbind(of_cells("training"), of_cells("validation"))
  long <- long[which(long$loss > 0), ]
  long$curve <- paste(long$network, long$cells)
  new_plot(long, mapped("epoch", "loss", colour = "cells"), "Epoch", "Loss", linetype = NULL) +
    (if (max(history$epoch) > 1) ggplot2::geom_line(mapped(group = "curve", linetype = "cells"))) +
    ggplot2::geom_point(data = long[long$best, ], show.legend = max(history$epoch) == 1) +
    ggplot2::scale_y_log10() +
    ggplot2::scale_colour_manual(NULL, values = group_colours(2))
}

#' @rdname plot_loss
#' @export
plot.cellshift_model <- function(x, ...) {
  plot_loss(x)
}

#' @rdname plot_loss
#' @export
plot_confusion <- function(model) {
  counts <- held_out_metrics(model)$confusion
  data <- long_form(counts, c("truth", "predicted", "cells"))
  data$share <- c(counts / pmax(rowSums(counts), 1))
  data$ink <- I(ifelse(data$share > 0.5, "white", "black"))
  size <- min(3.5, 50 / nrow(counts))
  scale <- gradient("Share of the\ntrue class", 0:1, c("white", "#08306B"), breaks = 0:2 / 2)
  heatmap_of(data, c("predicted", "truth", "share"), scale, "Predicted", "True", angle = 45) +
    ggplot2::geom_text(mapped(label = "cells", colour = "ink"), data[data$cells > 0, ], size = size)
}

#' @rdname plot_loss
#' @export
plot_roc <- function(model) {
  metrics <- held_out_metrics(model)
  titles <- sprintf("%s\nAUC %.3f", wrapped(metrics$by_class$class, 22), metrics$by_class$auc)
  data <- metrics$roc
  if (nrow(data) == 0) {
    fail("The held-out cells are all of one class, so there is no curve.")
  }
  data$class <- factor(data$class, metrics$by_class$class, titles)
  ticks <- list(at = 0:2 / 2, labels = as.character)
  new_plot(data, mapped("fpr", "tpr"), "False positive rate", "True positive rate") +
    ggplot2::geom_abline(colour = "grey75", linetype = "dashed") +
    ggplot2::geom_path(colour = group_colours(1)) +
    ggplot2::facet_wrap("class") +
    tick_axes(ticks, ticks) +
    ggplot2::theme(strip.text = ggplot2::element_text(size = 7))
}

held_out_metrics <- function(model) {
  check_model(model, "cellshift_classifier", "fit_classifier")
  model$metrics %||% fail("The model was fitted with no cells held out.")
}
