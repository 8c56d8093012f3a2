# The tests and curves behind signature_survival().
survival_by_half <- function(patients) {
  followed <- patients[stats::complete.cases(patients[c("score", "time", "event")]), ]
  if (nrow(followed) < nrow(patients)) {
    tell("Left out {nrow(patients) - nrow(followed)} patient{?s} with no score, time or event.")
  }
  followed$half <- factor(followed$score > stats::median(followed$score), c(FALSE, TRUE), c("low", "high"))
  if (any(table(followed$half) == 0) || sum(followed$event) == 0) {
    fail("There must be patients on both sides of the median score, and at least one event.")
  }
  formula <- stats::as.formula("survival::Surv(time, event) ~ half", env = baseenv())
  test <- survival::survdiff(formula, followed)
  ratio <- summary(survival::coxph(formula, followed))$conf.int[1, c(1, 3, 4)]
  list(
    p.val = stats::pchisq(test$chisq, 1, lower.tail = FALSE),
    test = test,
    hazard_ratio = stats::setNames(ratio, c("estimate", "low", "high")),
    curves = survival::survfit(formula, followed),
    patients = followed
  )
}

patient_table <- function(scores, columns, data) {
  if (!is.numeric(scores) || !is.null(dim(scores))) {
    fail("{.arg scores} must have one number for each patient, not be {describe(scores)}.")
  }
  rows <- if (!is.null(data)) patient_rows(scores, as.data.frame(data))
  read <- function(values, argument) {
    if (rlang::is_string(values)) {
      return(read_column(as.data.frame(data), values, argument)[rows])
    }
    if (!is.null(names(values)) && !is.null(names(scores))) {
      return(unname(values[match(names(scores), names(values))]))
    }
    if (length(values) != length(scores) || !is.null(rows) && !identical(rows, seq_along(scores))) {
      fail("{.arg {argument}} must be a column of {.arg data}, be named, or follow the {length(scores)} scores.")
    }
    unname(values)
  }
  columns <- Filter(Negate(is.null), columns)
  columns <- Map(read, columns, names(columns))
  patients <- data.frame(patient = names(scores) %||% seq_along(scores), score = unname(scores), columns)
  if (inherits(patients$time, "difftime")) {
    patients$time <- as.double(patients$time)
  }
  if (!is.numeric(patients$time) || any(patients$time < 0 | is.infinite(patients$time), na.rm = TRUE)) {
    fail("{.arg time} must be non-negative numbers.")
  }
  if (!(is.numeric(patients$event) || is.logical(patients$event)) || !all(patients$event %in% c(0, 1, NA))) {
    fail(
      "{.arg event} must be 1 or TRUE for an event, and 0 or FALSE for none.",
      x = "It has {.val {utils::head(unique(patients$event))}}."
    )
  }
  patients
}

# Finds the row of `data` for each score. Rows are matched by name if the scores have names, and otherwise by order.
patient_rows <- function(scores, data) {
  if (is.null(names(scores))) {
    if (nrow(data) != length(scores)) {
      fail("{.arg data} has {nrow(data)} rows for {length(scores)} unnamed scores.")
    }
    return(seq_along(scores))
  }
  keys <- lapply(c(if (.row_names_info(data) > 0) list(rownames(data)), data), as.character)
  key <- keys[[which.max(vapply(keys, function(key) sum(names(scores) %in% key), 0))]]
  if (!any(names(scores) %in% key)) {
    fail("No column or row names of {.arg data} have the patients' names, such as {.val {names(scores)[1]}}.")
  }
  repeated <- intersect(key[duplicated(key)], names(scores))
  if (length(repeated) > 0) {
    fail("{.arg data} has more than one row for {.val {utils::head(repeated)}}.")
  }
  match(names(scores), key)
}

describe_survival <- function(x) {
  ratio <- sprintf("%.2f", x$hazard_ratio)
  interval <- sprintf("95%% CI %s to %s", ratio[2], ratio[3])
  sprintf("Hazard ratio, high against low: %s (%s)\nLog-rank p = %.2g", ratio[1], interval, x$p.val)
}

#' @export
print.cellshift_survival <- function(x, ...) {
  cat(sprintf("Survival of %d patients, split at the median score\n%s\n\n", nrow(x$patients), describe_survival(x)))
  halves <- summary(x$curves)$table[, c("records", "events", "median")]
  print(`dimnames<-`(halves, list(levels(x$patients$half), c("patients", "events", "median time"))), digits = 3)
  response <- attr(x$response_plot, "test")
  if (!is.null(response)) {
    cat(sprintf("\nScores by response: %s, p = %.2g\n", response$method, response$p.value))
  }
  invisible(x)
}

# Tests whether the scores differ between response groups. The patients are independent, and the scores are
# correlations that need not be normal, so a rank test is used.
response_test <- function(points) {
  if (nlevels(points$group) == 2) {
    stats::wilcox.test(score ~ group, points, exact = if (anyDuplicated(points$score)) FALSE)
  } else {
    stats::kruskal.test(score ~ group, points)
  }
}
