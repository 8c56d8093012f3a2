# How check_samples() compares the other columns of the metadata with the condition and the samples' places.

# A row for each of `columns` that is neither constant nor only a name of the samples or replicates.
covariate_table <- function(columns, condition, replicate, places) {
  beyond_condition <- function(known) {
    lapply(places, function(own) variance_left(own[known, , drop = FALSE], data.frame(condition = condition[known])))
  }
  of_all <- beyond_condition(TRUE)
  describe_column <- function(values, name) {
    is_number <- is.numeric(values) && !is_batch_name(name) && !is_donor_name(name)
    values <- if (is_number) as.double(values) else as_labels(values)
    known <- is.finite(values)
    values <- values[known]
    if (length(unique(values)) < 2 || sum(known) < 4) {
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
    of_condition <- variance_left(indicators(once["condition"])[, -1], once[0])
    chance <- variance_added(of_condition, once["values"])$p.val
    added <- lapply(if (all(known)) of_all else beyond_condition(known), variance_added, frame["values"])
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
