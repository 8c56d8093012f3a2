# Twelve samples whose arms are spread 4 to 2 over two batches. Ki67 is truly doubled in the second arm.
cohort <- withr::with_seed(1, simulate_cytometry(12, 0, 600))
markers <- names(cohort)[-(1:3)]
number <- as.integer(factor(cohort$sample))
cohort$arm <- ifelse(number <= 6, "control", "treated")
cohort$batch <- ifelse(number %in% c(1:4, 7:8), "May", "June")
cohort$Ki67 <- cohort$Ki67 * ifelse(cohort$arm == "treated", 2, 1)
gained <- function(table, batch, gain) replace(table, markers, table[markers] * ifelse(table$batch == batch, gain, 1))
values_in <- function(cells) t(as.matrix(cells[markers, ]))
ratio <- function(values, groups) unname(exp(diff(tapply(values, groups, function(own) log(mean(own))))))

test_that("without controls, a gain goes and a real effect that resembles it stays", {
  aligned <- values_in(align_batches(gained(cohort, "June", 1.8), "batch", condition = "arm"))
  expect_equal(ratio(aligned[, "Ki67"], cohort$arm), ratio(cohort$Ki67, cohort$arm), tolerance = 0.05)
  expect_equal(ratio(aligned[, "EpCAM"], cohort$arm), ratio(cohort$EpCAM, cohort$arm), tolerance = 0.05)
  expect_equal(ratio(aligned[, "EpCAM"], cohort$batch), 1, tolerance = 0.1)
  expect_identical(aligned == 0, as.matrix(cohort[markers]) == 0)
  is_june <- cohort$batch == "June"
  expect_identical(rank(aligned[is_june, "CD3"]), rank(cohort$CD3[is_june]))
  untouched <- values_in(align_batches(cohort, "batch", condition = "arm"))
  # With no batch effect, no marker moves as far as the simulated samples differ, which is by 0.08.
  expect_lt(max(colMeans(abs(asinh(untouched / 5) - asinh(cohort[markers] / 5)))), 0.08)
})

test_that("names, order, storage and threads change nothing", {
  table <- gained(cohort, "June", 1.8)
  aligned <- align_batches(table, "batch", condition = "arm")
  other <- transform(table, batch = ifelse(batch == "May", 1, 2), arm = factor(arm, c("treated", "control")))
  order <- rev(seq_len(nrow(table)))
  other <- align_batches(other[order, ], "batch", condition = "arm", markers = rev(markers), threads = 1)
  expect_equal(values_in(other)[order, ], values_in(aligned), ignore_attr = TRUE)

  folder <- withr::local_tempdir()
  for (own in split(table, table$sample)) {
    channels <- if (own$batch[1] == "May") markers else rev(markers)
    write_fcs(own[channels], file.path(folder, paste0(own$sample[1], ".fcs")), columns = NULL, precision = "double")
  }
  files <- align_batches(read_fcs(folder, unique(table[c("sample", "arm", "batch")])), "batch", condition = "arm")
  expect_equal(values_in(files), values_in(aligned), ignore_attr = TRUE)
  # Markers are read one at a time here, and cell by cell above.
  for (cells in list(files, aligned)) {
    states <- marker_states(cells[c("CD3", "K8"), ], markers = "K8", thresholds = c(K8 = 1))
    expect_equal(
      states$intensity,
      c(tapply(values_in(aligned)[, "K8"], table$sample, median)),
      tolerance = 1e-4,
      ignore_attr = TRUE
    )
  }
})

test_that("batches that cannot be told from biology are refused", {
  align <- function(..., table = cohort) align_batches(table, ...)
  expect_error(align("arm", condition = "arm"), class = "cellshift_confounded_batches")
  expect_error(align("batch"), "controls")
  expect_error(align("batch", condition = "arm", table = cohort[number %in% c(1, 5, 7, 9), ]), "too few")
  expect_error(align("cell_type", condition = "arm"), "same")
  expect_error(align("group", condition = "arm"), "1 batch")
  cohort$tube <- ifelse(number %in% 1:2, "x", NA)
  expect_error(align("batch", "tube"), "share no control")
  cohort$tube <- number %in% c(1, 5)
  expect_error(align("batch", "tube"), "donor")
  expect_error(align_batches(align("batch", condition = "arm"), "batch", condition = "arm"), "already")
})

test_that("a saved model takes a new batch that has the control", {
  cohort$batch <- c("a", "b", "new")[(number - 1) %/% 4 + 1]
  # The first sample of each batch is another tube of the same cells.
  cohort[number %in% c(5, 9), c("cell_type", markers)] <- cohort[rep(which(number == 1), 2), c("cell_type", markers)]
  cohort$tube <- ifelse(number %% 4 == 1, "standard", NA)
  measured <- gained(gained(cohort, "b", 1.5), "new", 0.3)
  is_new <- cohort$batch == "new"
  study <- align_batches(measured[!is_new, ], "batch", "tube")
  model <- withr::with_seed(1, fit_classifier(study, "cell_type", epochs = 5))
  model <- load_model(save_model(model, withr::local_tempfile()))
  later <- align_batches(measured[is_new, ], "batch", "tube", reference = model)
  scaled <- function(cells) asinh(values_in(cells[, 1:600]) / 5)
  expect_lt(mean(abs(scaled(later) - scaled(study))), 0.02)
  expect_identical(values_in(align_batches(measured[is_new, ], "batch", "tube", reference = study)), values_in(later))
  expect_no_condition(quiet(predict(model, later)), class = "cellshift_unaligned")
  expect_warning(quiet(predict(model, cohort[is_new, ])), "same scale", class = "cellshift_unaligned")
  expect_error(align_batches(measured[number > 9, ], "batch", "tube", reference = model), "standard")
})

test_that("real batches come closer in the volunteer who was not the control", {
  cells <- cytonorm_batches()
  is_judged <- is.na(cells$control)
  variation <- function(cells) between_batches(mass_values(cells[, is_judged]), cells$batch[is_judged], c(8, 12), 2)
  expect_lt(variation(align_batches(cells, "batch", "control")), 0.6 * variation(cells))
})

test_that("later tests add the batch and leave the control tubes out", {
  cohort$tube <- ifelse(number %in% c(1, 5), "standard", NA)
  cohort$batch <- match(cohort$batch, c("May", "June"))
  cells <- align_batches(gained(cohort, 2, 1.8), "batch", "tube")
  # The same values, as cells that know nothing of an alignment.
  plain <- data.frame(cohort[c("sample", "arm", "cell_type")], batch = letters[cohort$batch], values_in(cells))
  plain <- plain[is.na(cohort$tube), ]
  p_values <- function(test, x, ...) {
    found <- test(x, fixed.effects = c("arm", ...), random.effects = "sample", clusters = "cell_type")
    (found$results %||% found)$p.val
  }
  for (test in list(gene_effects, scDist, abundance_effects)) {
    said <- capture_messages(found <- p_values(test, cells))
    expect_match(paste(said, collapse = ""), "control tubes.*added as a covariate")
    expect_equal(found, quiet(p_values(test, plain, "batch")))
  }
  expect_no_match(capture_messages(p_values(gene_effects, cells, "batch")), "covariate")
  summed <- quiet(gene_effects(pseudobulk(cells, samples = "sample", clusters = "cell_type"), ~ arm + (1 | sample)))
  # A pseudobulk cannot take the control tubes out of its sums of squares exactly, and those weigh the samples.
  expected <- quiet(gene_effects(plain, ~ arm + batch + (1 | sample), clusters = "cell_type"))
  expect_equal(summed$estimate, expected$estimate, tolerance = 0.005)
  checked <- function(...) withr::with_seed(1, cross_check(summed_cells, 3, edger = FALSE, ...))$shuffles
  summed_cells <- quiet(gene_effects(cells, ~ arm + (1 | sample)))
  expect_equal(checked(x = cells), checked())
  page <- paste(readLines(report(summed, withr::local_tempfile())), collapse = " ")
  expect_match(page, "We aligned 12 markers.*control tubes were left out.*adjusted for")

  scores <- data.frame(sample = unique(cohort$sample), score = sin(1:12))
  expected <- score_effects(scores[-c(1, 5), ], c("arm", "batch"), data = plain[c("sample", "arm", "batch")])
  expect_equal(quiet(score_effects(scores, "arm", "sample", data = cells))$p.val, expected$p.val)

  drawn <- function(scores) attr(quiet(plot_scores(scores, "arm", data = cells)), "test")$p.val
  expect_equal(drawn(scores), expected$p.val)
  expect_equal(drawn(cell_abundance(cells, "cell_type")), quiet(p_values(abundance_effects, plain, "batch")))

  cells$arm <- ifelse(cohort$batch == 1, "control", "treated")
  for (random in list("sample", NULL)) {
    said <- capture_messages(found <- gene_effects(cells, fixed.effects = "arm", random.effects = random))
    expect_match(said, "cannot be told from the condition", all = FALSE)
    expect_false(anyNA(found$p.val))
  }
})

test_that("a batch that holds whole donors leaves a paired test as it was", {
  cohort$donor <- paste0("d", (number + 1) %/% 2)
  cohort$arm <- ifelse(number %% 2 == 0, "treated", "control")
  cells <- align_batches(cohort, "batch", condition = "arm")
  test <- function(x) quiet(gene_effects(x, ~ arm + (1 | donor)))[c("estimate", "p.val")]
  expect_equal(test(cells), test(data.frame(cohort[c("donor", "arm")], values_in(cells))))
})

test_that("check_batches() finds batches in markers and clusters, and takes no condition for one", {
  withr::local_seed(1)
  real <- check_batches(cytonorm_batches(), "batch", donors = "donor")
  expect_identical(real$table$score, c("markers", "cluster shares"))
  expect_lt(max(real$table$p.val), 0.05)

  cohort$CD45 <- cohort$CD45 * ifelse(cohort$batch == "June", 2, 1)
  found <- check_batches(as_events(cohort), "batch", "arm", clusters = "cell_type")
  expect_identical(found$markers$marker[found$markers$p.adj < 0.05], "CD45")
  expect_gt(found$table$p.val[2], 0.05)
  expect_output(print(found), "most are CD45")
  with_scores <- check_batches(individuality(cohort, "sample"), "batch", data = as_events(cohort))
  expect_identical(with_scores$table$score, c("individuality", "markers", "cluster shares"))
})
