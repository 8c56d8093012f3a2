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
  long <- do.call(
    rbind,
    lapply(c("training", "validation"), function(cells) {
      data.frame(history[c("network", "epoch", "best")], cells, loss = history[[cells]])
    })
  )
  long <- long[which(long$loss > 0), ]
  ggplot2::ggplot(long, ggplot2::aes(.data$epoch, .data$loss, colour = .data$cells)) +
    (if (max(history$epoch) > 1) {
      ggplot2::geom_line(ggplot2::aes(group = paste(.data$network, .data$cells), linetype = .data$cells))
    }) +
    ggplot2::geom_point(data = long[long$best, ], show.legend = max(history$epoch) == 1) +
    ggplot2::scale_y_log10() +
    ggplot2::scale_colour_manual(values = group_colours(2)) +
    ggplot2::labs(x = "Epoch", y = "Loss") +
    plot_theme() +
    ggplot2::theme(legend.title = ggplot2::element_blank())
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
  ggplot2::ggplot(data, ggplot2::aes(.data$predicted, .data$truth, fill = .data$share)) +
    ggplot2::geom_tile(colour = "grey90") +
    ggplot2::geom_text(
      ggplot2::aes(label = .data$cells, colour = I(ifelse(.data$share > 0.5, "white", "black"))),
      data = data[data$cells > 0, ],
      size = min(3.5, 50 / nrow(counts))
    ) +
    ggplot2::scale_fill_gradient(
      "Share of the true class",
      low = "white",
      high = "#08306B",
      limits = 0:1,
      breaks = 0:2 / 2
    ) +
    ggplot2::scale_y_discrete(limits = rev) +
    ggplot2::coord_cartesian(expand = FALSE) +
    ggplot2::labs(x = "Predicted", y = "True") +
    plot_theme() +
    slanted_labels()
}

#' @rdname plot_loss
#' @export
plot_roc <- function(model) {
  metrics <- held_out_metrics(model)
  titles <- sprintf("%s\nAUC %.3f", wrapped_name(metrics$by_class$class, 22), metrics$by_class$auc)
  data <- metrics$roc
  if (nrow(data) == 0) {
    fail("The held-out cells are all of one class, so there is no curve.")
  }
  data$class <- factor(data$class, metrics$by_class$class, titles)
  ggplot2::ggplot(data, ggplot2::aes(.data$fpr, .data$tpr)) +
    ggplot2::geom_abline(colour = "grey75", linetype = "dashed") +
    ggplot2::geom_path(colour = group_colours(1)) +
    ggplot2::facet_wrap("class") +
    ggplot2::scale_x_continuous("False positive rate", breaks = 0:2 / 2, labels = as.character) +
    ggplot2::scale_y_continuous("True positive rate", breaks = 0:2 / 2, labels = as.character) +
    plot_theme() +
    ggplot2::theme(strip.text = ggplot2::element_text(size = 7), strip.clip = "off")
}

held_out_metrics <- function(model) {
  check_model(model, "cellshift_classifier", "fit_classifier")
  model$metrics %||% fail("The model was fitted with no cells held out.")
}
