set.seed(1)
cohort <- simulate_cytometry(healthy = 8, tumours = 0, cells = 400)
training <- cohort[cohort$sample <= "H05" & cohort$cell_type != "myeloid", ]
new <- cohort[cohort$sample > "H05", ]
model <- fit_classifier(training, "cell_type", samples = "sample", test = 0)

test_that("novelty is the t density of the most probable class, for few markers and for many", {
  expect_by_hand <- function(model, x, labels, ...) {
    classes <- suppressWarnings(predict(model, x, max_novelty = Inf))
    scaled <- scaled_markers(model, x, floor = -0.5)
    is_training <- rep(c(TRUE, FALSE), each = nrow(x))
    expected <- novelty_by_hand(rbind(scaled, scaled), c(factor(labels), classes), is_training, ...)[!is_training]
    chance <- apply(suppressWarnings(predict(model, x, "prob", max_novelty = Inf)), 1, max)
    expected <- expected - 2 * log10(chance)
    expect_lt(sd(suppressWarnings(predict(model, x, "novelty")) - expected), 1e-3)
  }
  expect_by_hand(model, training, training$cell_type)
  for (markers in c(1, 7, 131)) {
    x <- matrix(rexp(300 * markers, 0.02) - 10, 300, dimnames = list(NULL, paste0("m", seq_len(markers))))
    fitted <- fit_classifier(x, rep(1:3, 100), cofactor = 5, test = 0, epochs = 1)
    expect_by_hand(fitted, x, rep(1:3, 100), band = if (markers > 128) 4 else markers)
  }
})

test_that("a type that was never seen gets NA, and is counted", {
  is_unseen <- new$cell_type == "myeloid"
  said <- expect_message(classes <- suppressWarnings(predict(model, new)), "unlike every class")
  expect_match(conditionMessage(said), paste(sum(is.na(classes)), "cells"))
  expect_gt(mean(is.na(classes[is_unseen])), 0.95)
  expect_lt(mean(is.na(classes[!is_unseen])), 0.01)
  quietly <- function(...) unname(suppressMessages(suppressWarnings(predict(model, new, ...))))
  expect_identical(unname(is.na(classes)), quietly("novelty") > model$novelty_limit)
  expect_identical(unname(is.na(classes)), !complete.cases(quietly("prob")))
  expect_identical(is.na(quietly(max_novelty = 1)), quietly("novelty") > 1)
  expect_false(anyNA(quietly(max_novelty = Inf)))
  expect_error(predict(model, new, max_novelty = "high"), "max_novelty")
})

test_that("absurd values are unknown, and missing ones are not counted as unknown", {
  odd <- training[1:200, ]
  odd$CD3[1:2] <- c(NA, 1e18)
  expect_message(classes <- predict(model, odd), "^1 cell")
  expect_identical(unname(which(is.na(classes))), 1:2)
  expect_identical(unname(is.finite(predict(model, odd, "novelty")[1:2])), c(FALSE, TRUE))
})

test_that("a sample whose markers have drifted is named, and no other", {
  known <- new[new$cell_type != "myeloid", ]
  expect_no_warning(predict(model, known, "novelty"))
  dim <- known$sample == "H07"
  known$CD3[dim] <- known$CD3[dim] / 3
  expect_warning(predict(model, known, "novelty"), "1 sample: H07 \\(CD3 low\\)", class = "cellshift_drift")
  expect_warning(predict(model, known[-1], "novelty", samples = dim), "TRUE \\(CD3 low\\)")
  expect_warning(predict(model, known[dim, -1], "novelty"), "cells: CD3 low")
})

test_that("a class that one sample alone has does not loosen the limit", {
  set.seed(2)
  lone <- rbind(training, cohort[cohort$sample == "H01" & cohort$cell_type == "myeloid", ])
  fitted <- fit_classifier(lone, "cell_type", samples = "sample", test = 0)
  expect_lt(fitted$novelty_limit, model$novelty_limit + 1)
})

test_that("an unseen type of real cells is caught, and known cells of new mice are kept", {
  set.seed(3)
  cells <- real_cytometry("spectre_wnv")
  found <- rowMeans(sapply(rep(unique(cells$cell_type), 2), unseen_type, cells = cells))
  expect_gte(found[["caught"]], 0.9)
  expect_lte(found[["known_rejected"]], 0.01)
})
