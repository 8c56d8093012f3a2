#' The cytometry results' main tables
#'
#' @param object,x A result of [fit_classifier()], [fit_abnormality()], [individuality()] or
#'   [cluster_cells()].
#' @param row.names,optional,... Not used.
#' @return A data frame. For a model, `summary()` has a row for each network, with the epoch whose weights were kept
#' and the losses at that epoch. `as.data.frame()` has the losses at every epoch. For a result of [individuality()],
#' `summary()` has a row for each sample, and for clusters it has a row for each cluster.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 200)
#' summary(fit_abnormality(cohort, epochs = 20))
#' summary(individuality(cohort, "sample"))
#' @export
summary.cellshift_model <- function(object, ...) {
  history <- object$history
  kept <- history[history$best, c("network", "epoch", "training", "validation")]
  data.frame(kept, epochs.run = tabulate(history$network), row.names = NULL)
}

#' @rdname summary.cellshift_model
#' @export
as.data.frame.cellshift_model <- function(x, row.names = NULL, optional = FALSE, ...) {
  x$history
}

#' @rdname summary.cellshift_model
#' @export
summary.cellshift_individuality <- function(object, ...) {
  as.data.frame(object)
}

#' @rdname summary.cellshift_model
#' @export
summary.cellshift_clusters <- summary.cellshift_individuality
