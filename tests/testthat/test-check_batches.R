set.seed(1)
samples <- data.frame(
  sample = paste0("s", 1:24),
  score = NA_real_,
  batch = sample(c("a", "b", "c"), 24, replace = TRUE),
  group = rep(c("sick", "well"), each = 12),
  donor = rep(LETTERS[1:8], each = 3)
)
samples$score <- exp(rnorm(24, (samples$batch == "b") + (samples$group == "sick"), 0.4))

test_that("shares, tests and ratios equal lm()'s", {
  for (given in list(NULL, "group", c("group", "donor"))) {
    found <- check_batches(samples, "batch", given[1], if (length(given) > 1) "donor")$table
    fit <- lm(reformulate(c(given, "batch"), "log(score)"), samples)
    terms <- anova(fit)
    expect_equal(found$share, summary(lm(log(score) ~ batch, samples))$r.squared)
    expect_equal(found$share.beyond, terms["batch", "Sum Sq"] / sum(terms[["Sum Sq"]]))
    expect_equal(found$p.val, terms["batch", "Pr(>F)"])
    expect_equal(found$ratio, exp(diff(range(0, coef(fit)[c("batchb", "batchc")]))))
    expect_identical(found$highest, "b")
  }
  centred <- transform(samples, score = score - 3)
  found <- check_batches(centred[24:1, 1:2], setNames(samples$batch, samples$sample))$table
  expect_equal(found$share, summary(lm(score ~ batch, centred))$r.squared)
  expect_identical(found$ratio, NA_real_)
  expect_output(print(check_batches(transform(samples, score = 1))), "cannot be estimated")
})

test_that("there is a warning when batch and group cannot be told apart, or hardly", {
  check <- function(batches) check_batches(transform(samples, batch = batches), groups = "group")
  expect_silent(balanced <- check(1:2))
  expect_identical(balanced$overlap, 0)
  expect_warning(same <- check(samples$group), "cannot be told apart", class = "cellshift_confounded_batches")
  expect_identical(unlist(same$table[c("share.beyond", "p.val", "ratio")], use.names = FALSE), rep(NA_real_, 3))
  expect_match(same$notices, "cannot be told apart")
  expect_warning(check(rep(1:4, each = 6)), "cannot be told apart")
  expect_warning(nearly <- check(rep(1:2, c(11, 13))), "can hardly be told apart")
  expect_equal(nearly$overlap, cor(rep(1:2, c(11, 13)), rep(1:2, each = 12))^2)
})

test_that("batches that raise every sample's individuality alike are found", {
  names <- rep(1:12, each = 200)
  batches <- setNames(rep(1:2, 6), 1:12)
  clean <- matrix(rnorm(2400 * 5), 2400) + matrix(rnorm(12 * 5, sd = 0.3), 12)[names, ]
  without <- individuality(clean, names, cofactor = NULL)
  expect_equal(check_batches(without, batches)$table$inflation, 1, tolerance = 0.1)
  for (shift in c(0.7, 3)) {
    with <- individuality(clean + shift * batches[names], names, cofactor = NULL)
    actual <- mean(with$scores / without$scores)
    expect_equal(check_batches(with, batches)$table$inflation, actual, tolerance = 0.1)
  }
})

test_that("real batches are measured beyond the volunteers who are in each of them", {
  set.seed(1)
  found <- repeated_donors()
  terms <- anova(lm(log(abnormality) ~ donor + batch, found$scores))
  expect_identical(terms$Df, c(1L, 2L, 2L))
  expect_equal(found$check$table$share.beyond[2], terms["batch", "Sum Sq"] / sum(terms[["Sum Sq"]]))
  expect_output(print(found$check), "Inflation")
})

test_that("incomplete samples are left out, and errors name the cause", {
  expect_message(found <- check_batches(transform(samples, batch = replace(batch, 2, NA))), '"s2"')
  expect_identical(found$table, check_batches(samples[-2, ])$table)
  expect_snapshot(error = TRUE, {
    check_batches(samples, "run")
    check_batches(samples, samples$batch)
    check_batches(samples, "sample")
    check_batches(transform(samples, batch = 1))
    check_batches(samples$score)
    check_batches(samples[c(1, 1:24), ])
    check_batches(samples, data = rbind(samples, transform(samples, batch = "d")))
  })
})
