# Real cohorts with known answers, for the tests and for bench/cytometry_accuracy.R.

read_cohort <- function(name) {
  file <- function(file) Find(file.exists, shared_path("data", "cyto", name, file))
  suppressMessages(read_fcs(shared_path("data", "cyto", name), file("samples.csv"), file("panel.csv")))
}

area_under_curve <- function(scores, is_case) {
  mean(outer(scores[is_case], scores[!is_case], ">"))
}

# The scores of the 20 samples of `aml`, with its ten normal samples as the reference.
score_leukaemias <- function(...) {
  cells <- read_cohort("aml")
  model <- fit_abnormality(cells, cells$condition == "normal", samples = "sample", ...)
  abnormality_scores(model, cells, c("sample", "condition"))
}

# The 22 cord bloods of `aurora` as raw values `x` with their `sample`, and some `foreign` cells that they
# lack. "B cells" are taken out of the cord bloods. "activated" cells are the adult's that make interferon.
cord_bloods <- function(kind) {
  cells <- read_cohort("aurora")
  x <- t(as.matrix(cells))[, feature_data(cells)$marker_class != "none"]
  is_cord <- cells$age == "cord"
  is_foreign <- switch(
    kind,
    "B cells" = x[, "HLA-DR"] > 5e4 & x[, "CXCR5"] > 1e4,
    activated = !is_cord & x[, "IFNg"] > 5e4
  )
  is_host <- is_cord & (kind != "B cells" | x[, "HLA-DR"] < 5e3 & x[, "CXCR5"] < 3e3)
  list(x = x[is_host, ], sample = as.character(cells$sample[is_host]), foreign = x[is_foreign, ])
}

# Replaces `share` of each sample's cells with foreign ones.
plant_cells <- function(x, samples, foreign, share) {
  rows <- draw_rows(samples, share)
  x[rows, ] <- foreign[sample.int(nrow(foreign), length(rows), replace = TRUE), ]
  x
}

draw_rows <- function(samples, share) {
  unlist(lapply(split(seq_along(samples), samples), function(own) sample(own, round(share * length(own)))))
}

# The p-values of the samples that a random reference of `count` samples leaves: as they are (`healthy`), and
# with `share` of their cells replaced (`planted`).
held_out_p_values <- function(data, count, share = 0.01, ...) {
  is_reference <- data$sample %in% sample(unique(data$sample), count)
  # One epoch is quick. The tests must hold their level however well the autoencoders are trained.
  model <- fit_abnormality(data$x[is_reference, ], samples = data$sample[is_reference], epochs = 1, ...)
  samples <- data$sample[!is_reference]
  score <- function(x) suppressWarnings(abnormality_scores(model, x, samples, samples))
  healthy <- score(data$x[!is_reference, ])
  planted <- if (!is.null(data$foreign)) score(plant_cells(data$x[!is_reference, ], samples, data$foreign, share))
  data.frame(healthy = healthy$p.val, planted = planted$p.val %||% NA, detectable = healthy$detectable)
}

# Trains without one type on half of the samples. On the other half, gives the share of that type that is
# `caught` when 5% of the known cells are rejected, and what the default rejects of each.
unseen_type <- function(cells, type, ...) {
  samples <- unique(cells$sample)
  is_training <- cells$sample %in% sample(samples, length(samples) / 2)
  model <- fit_classifier(
    cells[is_training & cells$cell_type != type, ],
    "cell_type",
    samples = "sample",
    test = 0,
    ...
  )
  new <- cells[!is_training, ]
  is_unseen <- new$cell_type == type
  novelty <- suppressWarnings(stats::predict(model, new, "novelty"))
  is_rejected <- is.na(suppressMessages(suppressWarnings(stats::predict(model, new))))
  c(
    caught = mean(novelty[is_unseen] > stats::quantile(novelty[!is_unseen], 0.95)),
    unseen_rejected = mean(is_rejected[is_unseen]),
    known_rejected = mean(is_rejected[!is_unseen])
  )
}
