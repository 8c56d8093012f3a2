# A small, slow statement of the calibrated distance and its interval. It never sees a cell.
#
#   rows    replicates x genes: each replicate's mean, or its own estimate of the effect
#   noise   by row, the variance that the sampling of cells gives it, summed over genes
#   design  replicates x coefficients;  tested  the position of the coefficient of interest
calibrated_distance <- function(rows, noise, design, tested, level = 0.95) {
  gram <- tcrossprod(rows)
  roots <- 1 / sqrt(noise + between_variance(gram, noise, design))
  fit <- debias(gram * tcrossprod(roots), design * roots, as.numeric(seq_len(ncol(design)) == tested))
  fit$d2 <- max(fit$d2, 0)
  c(sqrt(fit$d2), interval(fit, level))
}

complement <- function(x) qr.Q(qr(x), complete = TRUE)[, -seq_len(ncol(x)), drop = FALSE]
residual_maker <- function(x) tcrossprod(complement(x))

# The variance between replicates, by REML pooled over genes.
between_variance <- function(gram, noise, design) {
  q <- complement(design)
  deviance <- function(log_variance) {
    v <- crossprod(q, (noise + exp(log_variance)) * q)
    determinant(v)$modulus + sum(diag(solve(v, crossprod(q, gram %*% q))))
  }
  exp(optimize(deviance, log(mean(noise)) + c(-16, 12), tol = 1e-9)$minimum)
}

# |beta_hat|^2 less an estimate of its noise that lets every row have its own variance.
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

  # What the rows' variances leave unexplained in the residual Gram matrix gives one over the noise's dimensions.
  misfit <- residual - r %*% (drop(inverse %*% diag(residual)) * r)
  misfit_df <- df * (df + 1) / 2 - sum(kept)
  concentration <- if (misfit_df > 0) min(1, sum(misfit^2 / tcrossprod(size)) / (2 * misfit_df)) else 1

  form <- tcrossprod(weights) - r %*% (lambda * r)
  share <- weights^2 * size
  list(
    d2 = raw - noise,
    raw = raw,
    noise = noise,
    df = df,
    size = size,
    concentration = concentration,
    null_var = 2 * concentration * sum(form^2 * tcrossprod(size)),
    null_df = max(misfit_df, 1),
    along_var = max(sum(lambda * drop(r %*% gram %*% weights)^2) / raw, 0),
    along_df = max(1, min(df, sum(share)^2 / sum(share^2 / pmax(diag(r), 1e-3))))
  )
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
