# The published scDist pipeline stated with irlba, lmerTest and ashr: the oracle for
# method = "published" and the baseline for its speed.
#
#   x      genes x cells, normalised;  meta  one row per cell
#   fixed  column names, the tested one first;  random  column names or "a:b" terms
published_distance <- function(x, meta, fixed, random, clusters, d = 20, min_cells = 20) {
  formula <- reformulate(c(fixed, sprintf("(1 | %s)", random)), "score")
  cells <- split(seq_len(ncol(x)), meta[[clusters]])
  lapply(cells[lengths(cells) >= max(min_cells, d + 1)], function(i) {
    pca <- irlba::prcomp_irlba(t(as.matrix(x[, i])), n = d)
    fits <- as.data.frame(t(apply(pca$x, 2, function(score) condition_effect(formula, cbind(meta[i, ], score)))))
    c(
      list(components = cbind(sdev = pca$sdev, fits), D.hat = sum(fits$beta^2 - fits$se^2)),
      shrunken_distance(fits$beta, fits$se),
      wald_sum_test(fits$beta, fits$se, fits$df)
    )
  })
}

condition_effect <- function(formula, data) {
  fit <- suppressMessages(suppressWarnings(lmerTest::lmer(formula, data)))
  setNames(coef(summary(fit))[2, c("Estimate", "Std. Error", "df")], c("beta", "se", "df"))
}

shrunken_distance <- function(beta, se, draws = 1e4) {
  distance <- sqrt(rowSums(ashr::get_post_sample(ashr::ash(beta, se), draws)^2))
  as.list(setNames(quantile(distance, c(0.5, 0.025, 0.975)), c("dist", "low", "high")))
}

wald_sum_test <- function(beta, se, df, draws = 1e5) {
  observed <- sum((beta / se)^2)
  null <- Reduce(`+`, lapply(df, function(nu) rf(draws, 1, nu)))
  list(W = observed, p = (sum(null > observed) + 1) / (draws + 1))
}
