# A slow statement of the moderated model of genes, from docs/genes.md, for two arms of independent or paired donors.
#
#   counts   genes x cells of one type;  unit  each cell's donor in its arm, as codes;  treated  by unit
#   rows     rows x units, the weights that make the independent rows;  design  rows x coefficients, the tested last
#   class    by row, the rows that share a variance between samples
#   widening by stratum of genes, the multiple of its variances that the shuffles call for
moderated_genes <- function(counts, unit, treated, rows, design, class, widening = rep(1, 3)) {
  units <- unit_rates(counts, unit)
  in_arm <- function(arm) proportions(units$weight * (treated == arm))
  mean <- drop(units$rates %*% (in_arm(TRUE) + in_arm(FALSE)) / 2)
  harmonic <- function(values) 1 / mean(1 / values)
  one_count <- function(arm) {
    harmonic(units$counting[treated == arm]) + units$within * mean * harmonic(units$sampling[treated == arm])
  }
  genes <- data.frame(mean, within = units$within, offset = 4 * pmax(one_count(TRUE), one_count(FALSE)))
  counting <- drop(rows^2 %*% units$counting)
  sampling <- drop(rows^2 %*% units$sampling)
  genes$information <- mean / solve(crossprod(design / sqrt(counting)))[ncol(design), ncol(design)]
  genes$noise <- harmonic(counting) / mean + genes$within * harmonic(sampling)

  shifted <- units$rates + genes$offset
  bias <- (outer(genes$within * mean, units$sampling) + rep(units$counting, each = nrow(genes))) *
    units$rates /
    shifted^2
  z <- (log(shifted / (mean + genes$offset)) + bias / 2) * (mean + genes$offset) / mean

  fit_bin <- function(at) {
    own <- genes[at, ]
    y <- rows %*% t(z[at, ])
    between <- rowSums(rows^2)
    noise <- mean(1 / own$mean) * counting + mean(own$within) * sampling
    phi <- rep(0.02, length(class))
    for (round in 0:3) {
      v <- noise + phi * between
      fit <- lm.wfit(design, y, 1 / v)
      retained <- 1 - hat(design / sqrt(v), intercept = FALSE)
      squares <- fit$residuals^2 / v
      cap <- if (round == 0) 1 else pmin(4 * sum(retained) / colSums(squares), 1)
      by_class <- function(values) ave(values, class, FUN = sum)
      step <- by_class(between / v * (colMeans(t(squares) * cap) - retained)) / by_class((between / v)^2 * retained)
      phi <- if (round < 3) pmax(phi + step, 0) else phi
    }
    weights <- solve(crossprod(design / sqrt(v)), t(design / v))[ncol(design), ]
    unscaled <- sum(weights^2 * v)
    alike <- exp(-diff(range(ave(log(v), class))))
    share <- alike * by_class(retained) / sum(retained) + (1 - alike) * by_class(weights^2 * v) / unscaled
    counted <- share / by_class(retained)
    in_residuals <- function(variances) sum(counted * retained * variances / v)
    burst <- 0.7 * log(own$within + 0.3)
    of_units <- abs(drop(weights %*% rows))
    correction <- sum((weights * phi)[between == 1]) * own$mean / (own$mean + own$offset) / 2
    data.frame(
      at,
      effect = drop(weights %*% y) + correction,
      correction,
      unscaled,
      observed = colSums(counted * squares),
      df = 1 / sum((share^2 / by_class(retained))[!duplicated(class)]),
      known = in_residuals(counting) / own$mean + in_residuals(sampling) * own$within,
      between = max(1 - in_residuals(noise), 0.1) * exp(burst - mean(burst)),
      middle = drop(z[at, ] %*% proportions(of_units)),
      count = sum(proportions(of_units) * units$counting)
    )
  }
  stretches <- function(values, size, most) {
    split(values, ceiling(seq_along(values) / ceiling(length(values) / min(max(length(values) %/% size, 1), most))))
  }
  fitted <- Filter(function(at) genes$information[at] >= 1, order(genes$noise))
  found <- do.call(rbind, lapply(stretches(fitted, 150, 12), fit_bin))
  found <- found[genes$information[found$at] >= 8, ]
  strata <- stretches(seq_len(nrow(found)), 300, 3)
  found <- do.call(rbind, lapply(strata, function(at) with_posterior(found[at, ])))
  stratum <- rep(seq_along(strata), lengths(strata))

  variance <- found$variance * found$unscaled * widening[stratum]
  shift <- 0
  for (round in 1:8) {
    weight <- pmax(1 - (found$effect - shift)^2 / (9 * variance), 0)^2 /
      (variance + quantile(variance, 0.5, type = 1) / 4)
    shift <- weighted.mean(found$effect, weight)
  }
  own <- genes[found$at, ]
  side <- function(sign) {
    level <- found$middle + sign * (found$effect - found$correction) / 2
    pmax((own$mean + own$offset) * exp(level * own$mean / (own$mean + own$offset)) - own$offset, 0) + found$count / 8
  }
  data.frame(
    gene = found$at,
    estimate = log2(side(1) / side(-1)) + (found$correction - shift) / log(2),
    stratum,
    df = found$t_df,
    p.val = 2 * pt(-abs(found$effect - shift) / sqrt(variance), found$t_df)
  )[order(found$at), ]
}

# Each unit's counts per 10,000 after size factors, and the two kinds of noise in them.
unit_rates <- function(counts, unit) {
  depth <- colSums(counts)
  size <- drop(rowsum(depth, unit))
  cells <- tabulate(unit)
  weight <- proportions(cells / (cells + 10))
  shares <- t(rowsum(t(counts), unit) / size)
  spread <- drop(counts^2 %*% (1 / depth) - shares^2 %*% size - shares %*% (cells - 1))
  within <- pmax(spread, 0) / (rowSums(counts)^2 / sum(size))

  is_ordinary <- drop(shares %*% weight) <= max(0.02, 20 / nrow(counts))
  scale <- 1e4 / colSums(shares[is_ordinary, ])
  rates <- t(t(shares) * scale)
  counting <- scale / size
  mean <- drop(rates %*% weight)
  usable <- which(is_ordinary & mean > 0)
  top <- usable[order(-mean[usable])][seq_len(min(1000, length(usable) %/% 2))]
  variance <- mean[top] * (1 / mean(1 / counting) + 0.02 * mean[top])
  factors <- rep(1, length(size))
  for (round in 1:3) {
    misfit <- drop((rates[top, ] - outer(mean[top], factors))^2 %*% (1 / counting)) / variance
    kept <- (misfit <= quantile(misfit, 0.8, type = 1)) * mean[top] / variance
    factors <- drop(kept %*% rates[top, ]) / sum(kept * mean[top])
  }
  sampling <- drop(rowsum(depth^2, unit)) / size^2
  list(
    rates = t(t(rates) / factors),
    counting = counting / factors,
    sampling = sampling,
    within = within,
    weight = weight
  )
}

# The prior on a grid, fitted by EM, and the t distribution that has each posterior's variance and kurtosis.
with_posterior <- function(genes, grid = c(0, 2^(-3:8))) {
  prior <- genes$known + outer(genes$between, grid)
  prior[, length(grid)] <- pmax(prior[, length(grid)], genes$observed)
  likelihood <- df(genes$observed / prior, genes$df, 12) / prior
  weights <- imaginary <- 4 * proportions(1 / sqrt(1 + grid))
  chances <- function() proportions(t(t(likelihood) * weights), 1)
  for (round in 1:14) {
    weights <- imaginary + colSums(chances())
  }
  df <- 12 + genes$df
  scales <- (12 * prior + genes$df * genes$observed) / df
  mean <- rowSums(chances() * scales) * df / (df - 2)
  mean_square <- rowSums(chances() * scales^2) * df^2 / (df - 2) / (df - 4)
  t_df <- 4 + 2 / (mean_square / mean^2 - 1)
  cbind(genes, t_df, variance = mean * (t_df - 2) / t_df)
}
