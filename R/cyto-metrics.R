# Measures how well a cells × classes matrix of probabilities predicts the true labels.

evaluate_classes <- function(truth, probabilities) {
  classes <- levels(truth)
  predicted <- coded_factor(max.col(probabilities, "first"), classes)
  confusion <- class_counts(predicted, truth)
  dimnames(confusion) <- list(truth = classes, predicted = classes)
  right <- diag(confusion)
  ratio <- function(part, whole) unname(ifelse(whole > 0, part / whole, NA_real_))
  curves <- lapply(seq_along(classes), function(class) roc_curve(as.integer(truth) == class, probabilities[, class]))
  by_class <- data.frame(
    class = classes,
    n.cells = as.integer(rowSums(confusion)),
    precision = ratio(right, colSums(confusion)),
    recall = ratio(right, rowSums(confusion)),
    f1 = ratio(2 * right, rowSums(confusion) + colSums(confusion)),
    auc = vapply(curves, `[[`, 0, "auc")
  )
  average <- function(values) if (all(is.na(values))) NA_real_ else mean(values, na.rm = TRUE)
  points <- function(curve, class) data.frame(class = rep(class, length(curve$fpr)), curve[c("fpr", "tpr")])
  list(
    accuracy = sum(right) / length(truth),
    macro_f1 = average(by_class$f1),
    auc = average(by_class$auc),
    by_class = by_class,
    confusion = confusion,
    roc = do.call(rbind, Map(points, curves, classes))
  )
}

# The ROC curve of one class against the rest. Its area is exact, but its points are thinned to what a plot can show.
roc_curve <- function(is_class, score) {
  if (all(is_class) || !any(is_class)) {
    return(list(auc = NA_real_, fpr = numeric(), tpr = numeric()))
  }
  order <- order(score, decreasing = TRUE)
  steps <- c(diff(score[order]) != 0, TRUE)
  tpr <- c(0, cumsum(is_class[order])[steps] / sum(is_class))
  fpr <- c(0, cumsum(!is_class[order])[steps] / sum(!is_class))
  shown <- c(TRUE, diff(floor(250 * (fpr + tpr))) != 0)
  list(auc = sum(diff(fpr) * (tpr[-1] + tpr[-length(tpr)]) / 2), fpr = fpr[shown], tpr = tpr[shown])
}
