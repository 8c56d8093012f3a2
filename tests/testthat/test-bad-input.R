set.seed(1)
meta <- two_arms(types = c("B", "T"))
x <- noise_for(meta, 30)
fit <- function(x, meta, ...) scDist(x, meta, "condition", "sample", "type", ...)

test_that("errors name the cause and the way out", {
  expect_snapshot(error = TRUE, {
    fit(x, meta[-1, ])
    fit(t(x), meta)
    scDist(x, meta, "conditon", "sample")
    scDist(x, meta, "condition", "mouse")
    scDist(x, fixed.effects = "condition")
    fit(replace(x, 35, NA), meta)
    fit(x, meta, weights = c(-1, rep(1, 29)))
    fit(x, meta, weights = 1:3)
    fit(x, transform(meta, condition = "ctrl"))
    fit(x, meta, d = 2.5)
    fit(x, meta, d = 0, method = "published")
    fit(x, meta, normalize = "log")
    fit(x, meta, normalize = "sct")
    fit(list(), meta)
  })
})

test_that("a missing or infinite value is found wherever it is", {
  counts <- counts_for(meta)
  integers <- array(as.integer(counts), dim(counts), dimnames(counts))
  for (stored in list(x, counts, methods::as(counts, "CsparseMatrix"), integers)) {
    for (value in if (is.integer(stored)) NA else c(NA, NaN, Inf, -Inf)) {
      stored[7, 2] <- value
      expect_error(fit(stored, meta, d = 0), "g7.*cell2", class = "cellshift_not_finite")
      expect_error(fit(stored, meta, method = "published"), "g7.*cell2")
      expect_error(fit(stored, meta, min.count.per.cell = 1000), "g7.*cell2")
    }
  }
})

test_that("metadata in another order is matched by name", {
  expected <- fit(x, meta)$results
  shuffled <- meta[sample(nrow(meta)), ]
  expect_identical(fit(x, shuffled)$results, expected)
  expect_identical(fit(x, data.frame(cell = rownames(shuffled), shuffled, row.names = NULL))$results, expected)
  for (types in list(shuffled$type, meta$type)) {
    expect_identical(scDist(x, shuffled, "condition", "sample", types)$results, expected)
  }
  expect_error(scDist(x, shuffled, "condition", "sample", tolower(meta$type)), "different orders")
  rownames(shuffled)[1] <- "stranger"
  expect_error(fit(x, shuffled), "only partly")
})

test_that("a type with too few cells gets its row, and one with just enough an estimate", {
  small <- c(which(meta$type == "T"), which(meta$type == "B")[seq(1, 120, by = 6)])
  for (method in c("calibrated", "published")) {
    enough <- fit(x[, small], meta[small, ], method = method)
    expect_false(anyNA(estimates(enough)))
    expect_length(enough$vals$B$beta, 19)
    short <- fit(x[, small], meta[small, ], method = method, min.count.per.cell = 21)
    expect_identical(is.na(short$results$Dist.), c(TRUE, FALSE))
    expect_match(short$results$note[1], "too few cells: 20 of the 21")
  }
})

test_that("a type labelled 0 and awkward column names work", {
  odd <- setNames(meta[c("condition", "sample", "type")], c("my condition", "a:b {x} 5%", "cell type"))
  odd[[3]] <- as.integer(factor(odd[[3]])) - 1
  out <- scDist(x, odd, "my condition", "a:b {x} 5%", "cell type")
  expect_identical(rownames(out$results), c("0", "1"))
  expect_identical(estimates(out), estimates(fit(x, meta)))
  expect_identical(all.vars(out$design), c("y", "my condition", "a:b {x} 5%"))
  expect_error(scDist(x, odd, "{stop('run')} %s"), "stop('run')", fixed = TRUE, class = "cellshift_missing_column")
})

test_that("a type that does not vary gets a note, and the others are untouched", {
  flat <- x
  flat[, meta$type == "B"] <- 1.1
  for (method in c("calibrated", "published")) {
    out <- fit(flat, meta, method = method)
    expect_identical(out$results$note, c("expression does not vary", ""))
    expect_identical(estimates(out)[2, ], estimates(fit(x, meta, method = method))[2, ])
  }
})

test_that("too many units are refused at once", {
  many <- data.frame(sample = 1:26000, condition = c("a", "b"))
  expect_error(scDist(matrix(rnorm(52000), 2), many, "condition", "sample"), "limit is 25000")
})

test_that("small random studies give an estimate or a reason, and never NaN", {
  tested <- 0
  for (seed in 1:150) {
    set.seed(seed)
    cells <- sample(4:40, 1)
    draw <- function(most) sample(sample(2:most, 1), cells, replace = TRUE)
    meta <- data.frame(sample = draw(8), batch = draw(3), type = draw(2), z = round(rnorm(cells)))
    meta$condition <- if (seed %% 2 == 0) letters[draw(3)] else letters[meta$sample %% 2 + 1]
    x <- matrix(rpois(sample(c(1, 3, 30), 1) * cells, 2), ncol = cells)
    out <- tryCatch(
      suppressMessages(suppressWarnings(scDist(
        x,
        meta,
        c("condition", "z", "batch")[seq_len(sample(3, 1))],
        c("sample", "batch")[seq_len(sample(0:2, 1))],
        "type",
        min.count.per.cell = 1,
        slope = TRUE,
        method = sample(c("calibrated", "published"), 1),
        normalize = sample(c("auto", "none", "log"), 1)
      )))$results,
      cellshift_error = function(error) {
        expect_match(conditionMessage(error), "only one level|cannot be told apart|is zero|no gene is seen")
      }
    )
    if (is.data.frame(out)) {
      expect_false(any(is.nan(as.matrix(Filter(is.numeric, out)))), label = paste("NaN at seed", seed))
      expect_true(all(!is.na(out$p.val) | nzchar(out$note)), label = paste("a reason at seed", seed))
      tested <- tested + any(!is.na(out$p.val))
    }
  }
  # Refusing every study would pass the checks above.
  expect_gt(tested, 50)
})

test_that("names that nearly match are matched or refused, and never taken by position", {
  expected <- estimates(fit(x, meta))
  order <- sample(nrow(meta))
  shuffled <- data.frame(barcode = paste0("AC-", order), meta[order, ], row.names = NULL)
  colnames(x) <- paste0("AC.", seq_len(ncol(x)))
  expect_identical(estimates(fit(x, shuffled)), expected)
  shuffled$barcode[1] <- "other"
  expect_error(fit(x, shuffled), "only partly")
  types <- setNames(meta$type, c("other", colnames(x)[-1]))[order]
  expect_error(scDist(x, meta, "condition", "sample", types), "only partly")
  numbered <- data.frame(number = order, meta[order, ], row.names = NULL)
  colnames(x) <- seq_len(ncol(x))
  expect_error(fit(x, numbered), "row numbers")
  colnames(x) <- 1000 + seq_len(ncol(x))
  expect_identical(estimates(fit(x, transform(numbered, number = 1000 + number))), expected)
})
