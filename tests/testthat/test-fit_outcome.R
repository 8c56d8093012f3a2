# bench/outcome.R compares fit_outcome() with glmnet, and measures its level over many shuffles.

gong_study <- function(rows) {
  samples <- read.csv(shared_path("data", "abundance", "gong_samples.csv"))
  counts <- t(read.csv(shared_path("data", "abundance", "gong_fine.csv"), row.names = 1))
  rows <- rlang::eval_tidy(rlang::enquo(rows), samples)
  list(x = counts[, rows], meta = samples[rows, ])
}

# The model, stated plainly: each replicate is really left out, and nothing is solved in closed form.
plain_weights <- function(x, block, y, replicate) {
  x <- scale(x, scale = FALSE)
  y <- y - mean(y)
  prior <- 0.2 * mean(y^2)
  weights <- 0
  for (effect in 1:5) {
    slope <- drop(crossprod(x, y - x %*% (weights + numeric(ncol(x))))) / nrow(x)
    noise <- mean((y - x %*% (weights + numeric(ncol(x))))^2) / nrow(x)
    odds <- dnorm(slope, 0, sqrt(prior + noise)) / dnorm(slope, 0, sqrt(noise)) / tabulate(block)[block] / max(block)
    weights <- weights + odds / (1 + sum(odds)) * slope * prior / (prior + noise)
  }
  left <- y - x %*% weights
  ridge <- function(rows, variances) {
    design <- cbind(1, x)[rows, ]
    solve(crossprod(design) + diag(1 / variances), crossprod(design, left[rows]))
  }
  grid <- expand.grid(penalty = signif(10^seq(-1.5, 1.5, 0.5), 3), mix = 0:max(block))
  fits <- mapply(grid$penalty, grid$mix, FUN = function(penalty, mix) {
    variances <- c(100, (if (mix == 0) 1 / max(block) else (block == mix) + 1e-12) / tabulate(block)[block]) / penalty
    error <- function(own) sum((left - cbind(1, x) %*% ridge(replicate != own, variances))[replicate == own]^2)
    evidence <- sum(sapply(unique(replicate), error))^(-max(replicate) / 2) * if (mix == 0) max(block) else 1
    c(evidence, ridge(TRUE, variances)[-1])
  })
  weights + drop(fits[-1, ] %*% proportions(fits[1, ]))
}

test_that("the model, its held-out scores and their concordance equal plain statements of them", {
  skip_if_not_installed("survival")
  set.seed(1)
  x <- scale(matrix(rnorm(30 * 9), 30))
  time <- round(rexp(30, exp(x[, 1] + x[, 7]) / 4)) + 1
  event <- rbinom(30, 1, 0.7) + 0
  replicate <- rep(1:15, 2)
  given <- list(features = x, sizes = list(3L, 6L), replicate = replicate, outcomes = cbind(event / 2 - time))
  test <- which(replicate > 11)
  fold <- run_rust(wrap__cross_validate, c(given, list(events = cbind(event))), list(test), threads = 1, task = "")[[1]]
  target <- residuals(survival::coxph(survival::Surv(time, event) ~ 1, subset = -test, ties = "breslow"))
  # The few strong features are fitted in single precision.
  expect_equal(fold$weights, plain_weights(x[-test, ], rep(1:2, c(3, 6)), target, replicate[-test]), tolerance = 1e-4)
  expect_equal(fold$scores, drop(x[test, ] %*% fold$weights) + fold$intercept, tolerance = 1e-5)
  peer <- survival::concordance(survival::Surv(time[test], event[test]) ~ fold$scores, reverse = TRUE)
  expect_equal(fold$agreeing / fold$pairs, peer$concordance)
})

test_that("CMV is predicted in new donors, by the types that are known to follow it", {
  set.seed(1)
  study <- gong_study(!duplicated(donor))
  model <- fit_outcome(study$x[, 1:60], study$meta[1:60, ], "cmv", "donor", shuffles = 99)
  expect_gt(model$performance$low, 0.8)
  expect_identical(model$performance$p.val, 0.01)
  expect_match(model$features$cluster[1], "KLRF1|Adaptive")
  expect_equal(sum(model$types$share), 1)

  # The new cohort has its types in another order, and lacks one.
  expect_no_warning(expect_message(new <- predict(model, study$x[rev(rownames(study$x))[-1], 61:96]), "lacks 1 of"))
  expect_gt(mean((new$estimate > 0.5) == (study$meta$cmv[61:96] == "Positive")), 0.8)
  expect_error(predict(model, study$x[1:3, ]), "matched by name", class = "cellshift_error")
  path <- save_model(model, withr::local_tempfile(fileext = ".safetensors"))
  expect_identical(load_model(path), model)
  for (type in c("performance", "predictions", "features", "types")) {
    expect_s3_class(ggplot2::ggplot_build(plot(model, type)), "ggplot_built")
  }
  expect_identical(tidy(model)[names(model$performance)], model$performance)
})

test_that("a donor's samples stay together, so random labels are not predicted", {
  set.seed(1)
  study <- gong_study(donor %in% unique(donor)[1:20] & ave(seq_along(donor), donor, FUN = seq_along) <= 3)
  models <- replicate(12, simplify = FALSE, {
    study$meta$label <- sample(rep(c("a", "b"), 10))[factor(study$meta$donor)]
    suppressMessages(fit_outcome(study$x, study$meta, "label", shuffles = 39))
  })
  expect_lt(abs(mean(sapply(models, function(model) model$performance$estimate)) - 0.5), 0.1)
  expect_false(varies_within(models[[1]]$folds, combine_codes(list(study$meta$donor))))
  luckless <- models[[which.min(sapply(models, function(model) model$performance$estimate))]]
  expect_output(print(luckless), "can\\s+be\\s+chance.*one shuffled outcome in 20 reaches 0[.][678]")

  # Each donor has a score of its own, which must not make its samples the replicates.
  study$meta$score <- rnorm(20)[factor(study$meta$donor)]
  model <- fit_outcome(study$x, study$meta, "score", c("donor", "sample"), shuffles = 19)
  expect_identical(model$analysis$replicates, 20L)
})

test_that("the cells add nothing to a confounder, and a batch that predicts is named", {
  set.seed(1)
  study <- gong_study(!duplicated(donor))
  study$meta$ill <- runif(96) < ifelse(study$meta$cmv == "Positive", 0.9, 0.1)
  fit <- function(formula) fit_outcome(study$x, study$meta, formula, shuffles = 99)
  expect_identical(fit(~ ill + cmv + (1 | donor))$performance$p.val < 0.05, c(TRUE, TRUE, TRUE, FALSE))
  expect_identical(fit(~ cmv + sex + (1 | donor))$performance$p.val < 0.05, c(TRUE, FALSE, TRUE, TRUE))
  study$meta$batch <- study$meta$cmv
  expect_warning(fit(~ ill + (1 | donor)), "batch", class = "cellshift_batch_predicts")
  expect_warning(model <- fit(~ ill + (1 | donor) + (1 | batch)), class = "cellshift_batch_predicts")
  expect_match(toString(report_section(model, list())$findings), "not shown to add")
})

test_that("a cohort that was measured apart is flagged, and predicted once it is rescaled", {
  set.seed(1)
  read <- function(part) read.csv(shared_path("data", "outcome", sprintf("labour_%s.csv.gz", part)))
  model <- fit_outcome(read("training"), ~ days_to_labour + (1 | donor), shuffles = 19)
  new <- read("validation")
  expect_warning(predict(model, new), class = "cellshift_far_cohort")
  expect_gt(cor(predict(model, new, rescale = TRUE)$estimate, new$days_to_labour), 0.65)
})

test_that("a change that is planted in one type is traced to it, from cells or a pseudobulk, on any threads", {
  set.seed(1)
  data <- real_data("onek1k")
  data$meta$ill <- data$meta$donor %in% sample(unique(data$meta$donor), 20)
  change <- replace(numeric(1000), sample(order(-Matrix::rowSums(data$x))[1:300], 40), c(-1, 1))
  x <- planted(data$x, data$meta$ill, change, data$meta$cell_type == "bmem")
  sums <- pseudobulk(x, data$meta, "donor", "cell_type")
  fit <- function(...) withr::with_seed(1, fit_outcome(..., fixed.effects = ~ ill + (1 | donor), shuffles = 19))
  model <- fit(x, data$meta, clusters = "cell_type", threads = 2)
  expect_gt(model$performance$estimate, 0.8)
  expect_identical(unlist(model$types[1, 1:2], use.names = FALSE), c("bmem", "expression"))
  expect_identical(fit(sums, threads = 1)[c("performance", "features")], model[c("performance", "features")])
  expect_equal(predict(model, x, data$meta), predict(model, sums))
  expect_lt(fit(sums, from = "composition")$performance$estimate, 0.75)
  expect_error(predict(model, data.frame(a = 1), clusters = NULL), class = "cellshift_error")
})

test_that("survival is predicted without its own columns, and bad outcomes are refused", {
  set.seed(1)
  table <- data.frame(risk = rnorm(80), noise = rnorm(80), died = rbinom(80, 1, 0.7))
  table$days <- rexp(80, exp(1.5 * table$risk))
  model <- fit_outcome(table, ~days, event = "died", shuffles = 19)
  expect_gt(model$performance$estimate, 0.7)
  expect_identical(model$features$feature, c("risk", "noise"))
  expect_gt(model$features$weight[1], 0)
  refused <- function(code, words) expect_error(code, words, class = "cellshift_error")
  refused(fit_outcome(table, ~days, event = "noise"), "1 or TRUE")
  refused(fit_outcome(table[1:5, ], ~days), "6 replicates")
  refused(fit_outcome(transform(table, stage = rep(letters[1:4], 20)), ~stage), "two of its 4 classes")
  refused(fit_outcome(table["days"], ~days), "numbers to predict from")
})
