# How check_samples() compares the other columns of the metadata with the condition and the samples' places.

# A row for each of `columns` that is neither constant nor only a name of the samples or replicates, and can be fitted.
covariate_table <- function(columns, condition, replicate, places) {
  describe_column <- function(values, name) {
    is_number <- is.numeric(values) && (anyNA(values) || !may_be_labels(as.double(values), replicate))
    values <- if (is_number) as.double(values) else as_labels(values)
    known <- is.finite(values)
    values <- values[known]
    if (length(unique(values)) < 2 || sum(known) < 4 || width_of(values) > most_coefficients) {
      return(NULL)
    }
    if (!is_number && lies_within(combine_codes(list(values)), replicate[known])) {
      return(NULL)
    }
    frame <- data.frame(values, condition = condition[known])
    # Each replicate counts once in each condition.
    keys <- c(list(replicate[known], frame$condition), if (!is_number) list(values))
    once <- frame[!duplicated(combine_codes(keys)), ]
    overlap <- canonical_overlap(once["values"], once["condition"])
    chance <- variance_added(indicators(once["condition"])[, -1], once[0], once["values"])$p.val
    beyond <- function(own) {
      variance_added(own[known, , drop = FALSE], frame["condition"], frame["values"], replicate[known])
    }
    added <- lapply(places, beyond)
    data.frame(
      column = name,
      overlap,
      state = added$state$share,
      state.p.val = added$state$p.val,
      composition = added$composition$share,
      composition.p.val = added$composition$p.val,
      flag = if (overlap == 1 || overlap > 0.5 && isTRUE(chance < 0.01)) "follows the condition" else ""
    )
  }
  do.call(rbind, unname(Map(describe_column, columns, names(columns))))
}
