# What align_batches() means for a later test.

# As new_design(). `aligned` names the columns `batch` and `controls` of aligned cells, and is NULL for others. The
# control tubes get no sample, and the batch becomes a covariate, because its alignment is only an estimate.
design_after_alignment <- function(meta, asked, types, noun, aligned) {
  is_control <- is_control_tube(meta, aligned)
  if (any(is_control)) {
    if (all(is_control)) {
      fail("Every sample is a control tube of the alignment, and those stay out of tests.")
    }
    tell("Left out the control tubes, which {.val {aligned$controls}} names.")
    design <- design_after_alignment(
      list2DF(lapply(Filter(is_plain_vector, meta), `[`, !is_control)),
      asked,
      types[!is_control],
      noun,
      aligned["batch"]
    )
    design$sample <- replace(rep(NA_integer_, nrow(meta)), !is_control, design$sample)
    return(design)
  }
  if (!is.null(aligned$batch) && !asked$is_published) {
    asked <- with_batch(meta, asked, aligned$batch, noun)
  }
  new_design(meta, asked, types, noun)
}

is_control_tube <- function(meta, aligned) {
  if (isTRUE(aligned$controls %in% names(meta))) !is.na(as_labels(meta[[aligned$controls]])) else logical(nrow(meta))
}

with_batch <- function(meta, asked, batch, noun) {
  used <- intersect(as_column_name(effect_columns(asked), names(meta)), names(meta))
  if (batch %in% used) {
    return(asked)
  }
  if (!batch %in% names(meta)) {
    fail("The cells were aligned by {.val {batch}}, so a test needs that column, with one value in each sample.")
  }
  adjusted <- with_covariates(asked, batch)
  # The two designs are tried on one row of each sample.
  columns <- meta[c(used, batch)]
  samples <- list2DF(lapply(columns, `[`, first_of_each(combine_codes(columns))))
  # Each contrast gets 1 if it can be estimated, and 2 if it can be tested too.
  standing <- function(asked) {
    design <- suppressMessages(new_design(samples, asked, noun = noun))
    everyone <- seq_along(design$unit)
    rows <- sample_contrasts(design, everyone, rep(1e6, length(everyone)), is_strict = FALSE)$contrasts
    vapply(rows, function(own) sum(!is.null(own$design), isTRUE(own$is_testable)), 0)
  }
  # A mistake in the user's own design is reported when that is made.
  before <- tryCatch(standing(asked), cellshift_error = function(cause) NULL)
  if (is.null(before)) {
    return(asked)
  }
  is_lost <- any(tryCatch(standing(adjusted), cellshift_error = function(cause) 0) < before)
  if (is_lost) {
    tell("The batches were aligned, but {.val {batch}} cannot be told from the condition, so it is no covariate.")
  } else if (length(unique(samples[[batch]])) > 1) {
    tell("The batches were aligned, so {.val {batch}} was added as a covariate.")
    return(adjusted)
  }
  asked
}
