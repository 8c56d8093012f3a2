# The scDist paper's experiments, redrawn for both methods. Each saves a plot in demo-output/.

source("bench/common.R")
library(ggplot2)
dir.create("demo-output", showWarnings = FALSE)

methods <- c("calibrated", "published")

fit_both <- function(sim, clusters = "clusters", ...) {
  by_row(methods, function(method) {
    results <- quietly(scDist(sim$Y, sim$meta.data, "response", "patient", clusters, method = method, ...))$results
    data.frame(
      method,
      type = results$cluster,
      distance = results$Dist.,
      low = results[[2]],
      high = results[[3]],
      results[c("p.val", "n.cells")]
    )
  })
}

over <- function(values, experiment) {
  by_row(values, function(value) cbind(setting = value, experiment(value)))
}

# The mean of each measure by setting and method, drawn and returned.
summarise <- function(table, measures, name, setting) {
  means <- aggregate(table[measures], table[c("setting", "method")], mean, na.rm = TRUE)
  long <- by_row(measures, function(measure) data.frame(means[1:2], measure, value = means[[measure]]))
  plot <- ggplot(
    long[!is.nan(long$value), ],
    aes(.data$setting, .data$value, colour = .data$method, group = .data$method)
  ) +
    (if (is.numeric(long$setting)) geom_line()) +
    geom_point(aes(shape = .data$method), size = 2) +
    facet_wrap("measure", scales = "free_y", labeller = as_labeller(function(text) chartr("_", " ", text))) +
    scale_colour_manual(values = c("#0072B2", "#D55E00", "#009E73", "#CC79A7")) +
    expand_limits(y = 0) +
    labs(x = setting, y = NULL) +
    theme_bw()
  ggsave(
    file.path("demo-output", paste0("paper-", name, ".png")),
    plot,
    width = 2.5 + 3 * length(measures),
    height = 3.2,
    dpi = 120
  )
  means
}

# A classifier of single cells, cross-validated over cells, which is how Augur ranks cell types.
cell_level_auc <- function(sim, type) {
  cells <- sim$meta.data$clusters == type
  fit_classifier(t(sim$Y[, cells]), sim$meta.data$response[cells], cofactor = NULL, folds = 3, epochs = 100)$metrics$auc
}

false_positives <- function() {
  table <- over(seq(0, 1, by = 0.2), function(variance) {
    sim <- simData(nct = 200, N1 = 5, N2 = 5, G = 200, D = 0, tau = sqrt(variance))
    auc <- mean(vapply(names(sim$D.true)[1:5], cell_level_auc, 0, sim = sim))
    rbind(
      with(fit_both(sim), data.frame(method, false_positives = p.val < 0.05, distance, AUC = NA)),
      data.frame(method = "single-cell classifier", false_positives = NA, distance = NA, AUC = auc)
    )
  })
  summarise(
    table,
    c("false_positives", "distance", "AUC"),
    "false-positives",
    "Variance between samples, with no effect"
  )
}

gene_weights <- function() {
  sim <- simData(nct = 100, N1 = 5, N2 = 5, nn = 100, D = 4, sparse = TRUE)
  correct <- as.numeric(attr(sim, "beta")[, 1] != 0)
  weights <- list(correct = correct, absent = NULL, random = sample(correct))
  table <- over(names(weights), function(name) {
    transform(fit_both(sim, weights = weights[[name]]), power = p.val < 0.05, absolute_error = abs(distance - 4))
  })
  summarise(table, c("distance", "absolute_error", "power"), "weights", "Weights, for a distance of 4 in 100 genes")
}

misspecified <- function() {
  table <- over(c(0, 0.5, 1, 2, 4), function(spread) {
    sim <- simData(nct = 100, N1 = 5, N2 = 5, G = 500, D = 8, variance_shape = 1 / spread)
    transform(fit_both(sim), coverage = low <= 8 & high >= 8, absolute_error = abs(distance - 8))
  })
  summarise(
    table,
    c("distance", "absolute_error", "coverage"),
    "variances",
    "Variance of the genes' variances, for a distance of 8"
  )
}

over_clustering <- function() {
  one_cohort <- function(k) {
    sim <- simData(nct = 2, J = 150, N1 = 5, N2 = 5, G = 100, D = 4, tau = 0.05, separation = 20)
    clusterings <- list(
      "clustered together" = quietly(kmeans(t(sim$Y), k, nstart = 5, iter.max = 50))$cluster,
      assigned = assign_cell_types(sim$Y, sim$meta.data, "response", k = k)
    )
    by_row(names(clusterings), function(name) {
      found <- fit_both(sim, clusterings[[name]])
      # A cluster with no estimate shows no effect.
      shown <- with(found, tapply(replace(distance, is.na(distance), 0) * n.cells, method, sum) / ncol(sim$Y))
      data.frame(method = paste0(names(shown), ", ", name), distance = as.vector(shown))
    })
  }
  table <- over(c(2, 3, 4, 6, 8, 12), function(k) do.call(rbind, replicate(5, one_cohort(k), simplify = FALSE)))
  summarise(table, "distance", "over-clustering", "Clusters of two types at distance 4")
}

stability <- function() {
  data <- real_data("kang16")
  rank_types <- function(cells, method) {
    found <- quietly(scDist(
      data$x[, cells],
      data$meta[cells, ],
      "condition",
      c("donor", "sample"),
      "cell_type",
      method = method
    ))
    setNames(found$results$Dist., found$results$cluster)
  }
  whole <- sapply(methods, rank_types, cells = TRUE, simplify = FALSE)
  agreement <- function(cells, method) {
    part <- rank_types(cells, method)
    cor(part, whole[[method]][names(part)], method = "spearman", use = "complete.obs")
  }
  donors <- unique(data$meta$donor)
  table <- over(c(0.375, 0.5, 0.75), function(share) {
    draws <- expand.grid(method = methods, draw = 1:20, stringsAsFactors = FALSE)
    transform(
      draws,
      rank_correlation_by_donors = sapply(method, function(own) {
        agreement(data$meta$donor %in% sample(donors, 8 * share), own)
      }),
      rank_correlation_by_cells = sapply(method, function(own) agreement(runif(ncol(data$x)) < share, own))
    )
  })
  summarise(table, c("rank_correlation_by_donors", "rank_correlation_by_cells"), "stability", "Share of kang16 kept")
}

run_cases(mget(c("false_positives", "gene_weights", "misspecified", "over_clustering", "stability")))
