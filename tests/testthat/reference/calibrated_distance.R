# A small, slow statement of the calibrated distance.
# It works on unit means (one row per independent sample and condition), so it never sees a cell.
#
#   means   units x genes matrix
#   cells   number of cells in each unit
#   design  units x p fixed-effect matrix;  contrast  length-p vector
#   within  variance of cells around their unit's mean, summed over genes
#   groups  list of random-effect factors coarser than the unit (donor, cohort), one value per unit
calibrated_distance <- function(means, cells, design, contrast, within, groups = list(), level = 0.95) {
  gram <- tcrossprod(sweep(means, 2, colMeans(means)))
  null_design <- design %*% complement(cbind(contrast))

  w <- whitener(gram, cells, design, within, groups)
  fit <- debias(w %*% gram %*% w, w %*% design, contrast)
  distance <- sqrt(max(fit$d2, 0))

  # An arm of one unit, or two pairs, says too little about the noise for a test or an interval.
  side <- sign(zapsmall(drop(design %*% solve(crossprod(design), contrast))))
  alone <- side != 0 & hat(design, intercept = FALSE) > 1 - 1e-8
  if (any(alone) || fit$df < 2 + any(vapply(groups, anyDuplicated, 0L) > 0)) {
    return(c(distance = distance, low = NA, high = NA, p = NA, d2 = fit$d2))
  }

  # Bring both sides of the contrast to the same noise, or a noisy large arm hides any signal.
  w0 <- whitener(gram, cells, null_design, within, groups) / sqrt(ave(fit$size, side))
  p_rotation <- rotation_test(w0 %*% gram %*% t(w0), w0 %*% design, w0 %*% null_design, contrast)
  p <- max(studentised_test(fit), p_rotation)

  bounds <- interval(fit, level)
  if (p >= 1 - level) {
    bounds[1] <- 0
  }
  c(distance = distance, low = bounds[1], high = bounds[2], p = p, d2 = fit$d2)
}

complement <- function(x) qr.Q(qr(x), complete = TRUE)[, -seq_len(ncol(x)), drop = FALSE]
residual_maker <- function(x) tcrossprod(complement(x))

# V^(-1/2), with the variance components of V fitted by REML pooled over genes.
whitener <- function(gram, cells, design, within, groups) {
  n <- length(cells)
  bases <- c(list(diag(n)), lapply(groups, function(g) outer(g, g, "==") + 0))
  covariance <- function(theta) Reduce(`+`, Map(`*`, exp(theta) * within, bases)) + diag(within / cells, n)
  q <- complement(design)
  deviance <- function(theta) {
    v <- crossprod(q, covariance(theta) %*% q)
    determinant(v)$modulus + sum(diag(solve(v, crossprod(q, gram %*% q))))
  }
  start <- rep(log(mean(diag(gram)) / within / length(bases)), length(bases))
  e <- eigen(covariance(nlminb(start, deviance, lower = -16, upper = 8)$par), symmetric = TRUE)
  e$vectors %*% (t(e$vectors) / sqrt(e$values))
}

# |beta_hat|^2 less an estimate of its noise that lets every unit have its own variance.
debias <- function(gram, design, contrast) {
  weights <- drop(design %*% solve(crossprod(design), contrast))
  r <- residual_maker(design)
  df <- nrow(design) - ncol(design)
  residual <- r %*% gram %*% r

  # Directions of R*R that the design barely identifies keep the equal-variance solution.
  e <- eigen(r * r, symmetric = TRUE)
  kept <- e$values > 0.1 * e$values[1]
  inverse <- e$vectors[, kept, drop = FALSE] %*% (t(e$vectors[, kept, drop = FALSE]) / e$values[kept])
  lambda <- sum(weights^2) / df + drop(inverse %*% (weights^2 - diag(r) * sum(weights^2) / df))
  lambda <- lambda * sum(weights^2) / sum(lambda * diag(r))

  raw <- drop(weights %*% gram %*% weights)
  noise <- sum(lambda * diag(residual))
  size <- (diag(residual) + 1e-3 * sum(diag(residual)) / df) / (diag(r) + 1e-3)

  # What unit variances leave unexplained in the residual Gram matrix gives 1 / effective dimension.
  misfit <- residual - r %*% (drop(inverse %*% diag(residual)) * r)
  misfit_df <- df * (df + 1) / 2 - sum(kept)
  spikiness <- if (misfit_df > 0) min(1, sum(misfit^2 / tcrossprod(size)) / (2 * misfit_df)) else 1

  form <- tcrossprod(weights) - r %*% (lambda * r)
  share <- weights^2 * size
  list(
    d2 = raw - noise,
    raw = raw,
    noise = noise,
    df = df,
    size = size,
    spikiness = spikiness,
    null_var = 2 * spikiness * sum(form^2 * tcrossprod(size)),
    null_df = max(misfit_df, 1),
    along_var = max(sum(lambda * drop(r %*% gram %*% weights)^2) / raw, 0),
    along_df = max(1, min(df, sum(share)^2 / sum(share^2 / pmax(diag(r), 1e-3))))
  )
}

# Guards against unequal variances; a little liberal when a few directions carry most noise.
studentised_test <- function(fit) {
  df1 <- 1 / fit$spikiness
  df2 <- 2 / max(fit$null_var / fit$noise^2 - 2 / df1, 2 / (df1 * fit$df))
  max(
    pf(fit$raw / fit$noise, df1, df2, lower.tail = FALSE),
    pt(fit$d2 / sqrt(fit$null_var), fit$null_df, lower.tail = FALSE)
  )
}

# Exact for any gene covariance when units are equally noisy; the complement of the test above.
rotation_test <- function(gram, design, null_design, contrast) {
  q <- complement(null_design)
  direction <- crossprod(q, design %*% solve(crossprod(design), contrast))
  gram <- crossprod(q, gram %*% q)
  observed <- drop(crossprod(direction, gram %*% direction)) / sum(direction^2)
  positive_tail(eigen(gram, symmetric = TRUE, only.values = TRUE)$values - observed)
}

# P(sum(a * chi^2_1) > 0), by the saddlepoint approximation.
positive_tail <- function(a) {
  a <- a / max(abs(a))
  if (max(a) < 1e-12) {
    return(0)
  }
  if (min(a) > -1e-12) {
    return(1)
  }
  s <- uniroot(function(s) sum(a / (1 - 2 * s * a)), (1 - 1e-12) / (2 * range(a)), tol = 1e-14)$root
  if (abs(s) < 1e-5) {
    s <- 1e-5
  }
  u <- sign(s) * sqrt(abs(2 * s * sum(a / (1 - 2 * s * a)) + sum(log1p(-2 * s * a))))
  v <- s * sqrt(2 * sum((a / (1 - 2 * s * a))^2))
  pnorm(u + log(v / u) / u, lower.tail = FALSE)
}

# Every squared distance that a Satterthwaite t test would not reject.
interval <- function(fit, level) {
  # The variance along beta_hat understates that along beta, since noise dilutes its direction.
  undiluted <- fit$raw * fit$along_var - fit$null_var / 2
  pivot <- function(d2) {
    along <- 4 * max(d2 * fit$along_var, undiluted * min(1, d2 / max(fit$d2, sqrt(fit$null_var))))
    df <- (fit$null_var + along)^2 / (fit$null_var^2 / fit$null_df + along^2 / fit$along_df)
    (fit$d2 - d2) / sqrt(fit$null_var + along) / qt((1 + level) / 2, df)
  }
  root <- function(at, range) {
    uniroot(function(d2) pivot(d2) - at, range, extendInt = "downX", tol = 1e-9 * fit$raw)$root
  }
  low <- if (pivot(0) > 1) root(1, c(0, fit$d2)) else 0
  high <- if (pivot(0) > -1) root(-1, c(max(fit$d2, 0), 2 * (fit$raw + fit$noise))) else 0
  sqrt(c(low, high))
}
