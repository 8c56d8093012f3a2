# Formulas, tested terms and contrasts. A score is one number for each sample, so lm() and t.test() are exact oracles.

set.seed(1)
people <- expand.grid(replicate = 1:5, arm = c("A", "B", "C"), sex = c("F", "M"), stringsAsFactors = FALSE)
people <- data.frame(sample = 1:30, people[-1], age = runif(30, 20, 80), dose = rlnorm(30), score = rnorm(30))
of_people <- function(formula, ...) score_effects(people, formula, "sample", score = "score", ...)
as_row <- function(found) unname(unlist(found[c("estimate", "low", "high", "p.val")]))
from_lm <- function(fit, name) unname(c(coef(fit)[name], confint(fit)[name, ], coef(summary(fit))[name, 4]))

# Welch and Satterthwaite's test of weighted means.
from_means <- function(values, groups, weights) {
  parts <- weights^2 * (tapply(values, groups, var) / table(groups))[names(weights)]
  df <- sum(parts)^2 / sum(parts^2 / (table(groups)[names(weights)] - 1))
  estimate <- sum(weights * tapply(values, groups, mean)[names(weights)])
  c(estimate + c(0, -1, 1) * qt(0.975, df) * sqrt(sum(parts)), 2 * pt(-abs(estimate) / sqrt(sum(parts)), df))
}

test_that("R works out the terms of a formula", {
  knots <- 2
  fit <- lm(score ~ log(dose) + splines::ns(age, knots) + factor(sex), people)
  expect_equal(as_row(of_people(~ log(dose) + splines::ns(age, knots) + factor(sex))), from_lm(fit, "log(dose)"))
  fit <- lm(score ~ scale(age) + poly(dose, 2), people)
  expect_equal(as_row(of_people(~ poly(dose, 2) + scale(age) - 1, test = "scale(age)")), from_lm(fit, "scale(age)"))
  expect_equal(as_row(of_people(~ I(age > 50))), from_means(people$score, people$age > 50, c("FALSE" = -1, "TRUE" = 1)))
  withr::local_options(contrasts = c("contr.sum", "contr.poly"))
  expect_equal(as_row(of_people(~ ordered(arm))[2, ]), from_means(people$score, people$arm, c(A = -1, C = 1)))
})

test_that("text is never code, and a formula that cannot be worked out says why", {
  expect_error(of_people("log(dose)"), class = "cellshift_missing_column")
  expect_error(of_people(~arm, test = "stop('run')"), "not a term")
  expect_error(of_people(~ log(doze)), "dose", class = "cellshift_missing_column")
  expect_error(of_people(~ wiggle(dose)), "cannot be worked out", class = "cellshift_error")
  expect_error(of_people(~ log(dose - min(dose))), "infinite", class = "cellshift_error")
  expect_error(of_people(~ arm + offset(dose)), "offset", class = "cellshift_error")
  expect_error(of_people(~1), class = "cellshift_error")
  expect_error(of_people(~.), class = "cellshift_error")
})

test_that("a main effect beside an interaction is asked about, averaged, or taken at each level", {
  cell <- paste(people$arm, people$sex)
  by_cells <- function(...) from_means(people$score, cell, c(...))
  expect_error(of_people(~ arm + sex + arm:sex), "arm | sex", fixed = TRUE, class = "cellshift_unclear_test")
  expect_equal(tidy(of_people(~ arm + sex + arm:sex, test = "arm:sex")), tidy(of_people(~ arm * sex)))
  expect_equal(as_row(of_people(~ arm * sex)[1, ]), by_cells("A F" = 1, "B F" = -1, "A M" = -1, "B M" = 1))

  average <- of_people(~ arm * sex, test = "arm")
  expect_identical(average$contrast[1], "B vs A, averaged over sex")
  expect_equal(as_row(average[1, ]), by_cells("A F" = -0.5, "B F" = 0.5, "A M" = -0.5, "B M" = 0.5))
  each <- of_people(~ arm * sex, test = "arm | sex")
  expect_identical(each$contrast[c(1, 4)], c("B vs A, at sex F", "C vs A, at sex M"))
  expect_equal(as_row(each[4, ]), by_cells("A M" = -1, "C M" = 1))
  at_mean <- lm(score ~ sex * I(age - mean(age)), people)
  expect_equal(of_people(~ sex * age, test = "sex")$estimate, coef(at_mean)[["sexM"]])
  expect_error(of_people(~ arm + sex, test = "arm | sex"), "must interact")
})

test_that("weights give any contrast of the levels", {
  weights <- list(treated = c(A = -1, B = 0.5, C = 0.5), trend = c(C = 1, A = -1))
  found <- of_people(~arm, contrasts = weights)
  expect_identical(found$contrast, names(weights))
  expect_equal(as_row(found[1, ]), from_means(people$score, people$arm, weights$treated))
  expect_equal(as_row(found[2, ]), as_row(of_people(~arm)[2, ]))
  expect_output(print(found), "treated \\(A -1, B 0.5, C 0.5\\)")
  both <- list(both = c("A:F" = 1, "C:F" = -1, "A:M" = -1, "C:M" = 1))
  expect_equal(as_row(of_people(~ arm * sex, contrasts = both)), as_row(of_people(~ arm * sex)[2, ]))
  expect_error(of_people(~arm, contrasts = list(x = c(A = -1, B = 2))), "add up to zero")
  expect_error(of_people(~arm, contrasts = list(x = c(A = -1, D = 1))), "lacks")
  expect_error(of_people(~arm, contrasts = list(c(-1, 0, 1))), "needs a name")
})

test_that("a curve gets one test, its largest change, and a band that equals the regression's", {
  people$score <- people$score + 3 * sin(people$age / 15)
  fit <- lm(score ~ poly(age, 2) + sex, people)
  found <- score_effects(people, ~ poly(age, 2) + sex, "sample", score = "score")
  expect_identical(found$test, "any change along age")
  curve <- tidy(found, "curves")
  points <- model.matrix(
    delete.response(terms(fit)),
    data.frame(age = c(curve$from[1], curve$at), sex = factor("F", c("F", "M")))
  )
  pairs <- combn(5, 2, function(ends) points[ends[2], ] - points[ends[1], ])
  change <- drop(coef(fit) %*% pairs)
  error <- sqrt(colSums(pairs * vcov(fit) %*% pairs))
  expect_equal(curve$estimate, change[1:4])
  expect_equal(curve$high, (change + qt(0.975, 26) * error)[1:4])
  expect_equal(found$p.val, min(p.adjust(2 * pt(-abs(change / error), 26), "BH")))
  expect_equal(found$estimate, change[which.max(abs(change))])
  expect_gt(found$high - found$estimate, qt(0.975, 26) * error[which.max(abs(change))])
  spelt <- score_effects(people, ~ sex + age + I(age^2), "sample", score = "score", test = c("age", "I(age^2)"))
  expect_equal(as_row(spelt), as_row(found))
  expect_error(tidy(of_people(~arm), "curves"), "cannot be \"curves\"")
})

visits <- merge(data.frame(donor = letters[1:8], arm = c("ctrl", "case")), data.frame(day = c(0, 6, 24, 72)))
visits <- data.frame(sample = 1:32, visits, drug = visits$day > 6, score = rnorm(32) + visits$day / 20)
own_estimates_of <- function(visits, formula, name) {
  vapply(split(visits, visits$donor), function(own) coef(lm(formula, own))[[name]], 0)
}
from_t <- function(test) unname(c(mean(test$conf.int), test$conf.int, test$p.value))

test_that("each donor's own estimate allows for the other terms that vary within that donor", {
  of_visits <- function(formula, ...) as_row(score_effects(visits, formula, "donor", score = "score", ...))
  expect_equal(of_visits(~ drug + day), from_t(t.test(own_estimates_of(visits, score ~ drug + day, "drugTRUE"))))
  expect_equal(of_visits(~ day + drug), from_t(t.test(own_estimates_of(visits, score ~ drug + day, "day"))))
  slopes <- split(own_estimates_of(visits, score ~ day, "day"), c("ctrl", "case"))
  expect_equal(of_visits(~ arm * day), from_t(t.test(slopes$case, slopes$ctrl)))
})

test_that("a crossover is estimated from the donors' differences, with the period between them", {
  crossover <- transform(visits[visits$day < 10 & visits$donor != "a", ], drug = (day > 0) == (arm == "case"))
  found <- score_effects(crossover, ~ drug + factor(day) + (1 | donor), score = "score")
  expect_equal(as_row(found), from_lm(lm(score ~ donor + factor(day) + drug, crossover), "drugTRUE"))
})

test_that("donors with too few visits still count, and a nearly singular one gets no huge weight", {
  estimate <- function(visits) score_effects(visits, ~ drug + day + (1 | donor), score = "score")$estimate
  nudged <- function(visits, at) estimate(transform(visits, score = score + (sample %in% at))) - estimate(visits)
  short <- visits[!visits$sample %in% c(9:12, 25, 26, 19, 20), ]
  expect_gt(abs(nudged(short, 17)), 0.01)
  expect_equal(estimate(transform(short, score = score + 2 * drug - day)), estimate(short) + 2)
  # This donor's two visits without the drug are an hour apart, and a third is missing.
  close <- transform(visits[visits$sample != 25, ], day = replace(day, sample == 9, 0.04))
  expect_lt(max(abs(vapply(c(1, 9, 17), nudged, 0, visits = close))), 0.05)
})
