# The classifier beside a converged scikit-learn network, how well unknown cells are caught, and the
# false alarms and the power of the tests of samples.

source("bench/common.R")
source("tests/testthat/helper-clusters.R")
source("tests/testthat/helper-cytometry.R")

beside_sklearn <- function(cells, markers, cofactor) {
  models <- lapply(1:10, function(seed) {
    set.seed(seed)
    fit_classifier(cells, "cell_type", markers = markers, cofactor = cofactor)
  })
  theirs <- python_peer(
    "networks.classify",
    list(
      x = asinh(cells[markers] / cofactor),
      labels = as.integer(factor(cells$cell_type)),
      test = sapply(models, function(model) model$split == "test")
    )
  )
  ours <- sapply(models, function(model) unlist(model$metrics[names(theirs)]))
  data.frame(figure = names(theirs), cellshift = rowMeans(ours), scikit_learn = sapply(theirs, mean))
}

# `variation` is each sample's coefficient of variation over ten seeds.
across_seeds <- function(cells, is_reference, ...) {
  scores <- sapply(1:10, function(seed) {
    set.seed(seed)
    model <- fit_abnormality(cells, is_reference, samples = "sample", ...)
    quietly(abnormality_scores(model, cells, "sample"))$abnormality
  })
  healthy <- tapply(is_reference, cells$sample, all)
  ratio <- apply(scores, 2, function(own) min(own[!healthy]) / max(own[healthy]))
  variation <- apply(scores, 1, sd) / rowMeans(scores)
  data.frame(least_ratio = min(ratio), mean_ratio = mean(ratio), most_variation = max(variation))
}

# The share of held-out samples with p < 0.05, over random references of each size.
flagged <- function(name, data, references, draws, share = 0.01) {
  of_size <- function(count) {
    found <- do.call(rbind, replicate(draws, held_out_p_values(data(), count, share), simplify = FALSE))
    shares <- t(colMeans(found[c("healthy", "planted")] < 0.05))
    data.frame(data = name, references = count, tested = nrow(found), shares, detectable = median(found$detectable))
  }
  by_row(references, of_size)
}

# The samples of a public cohort whose `condition` is `healthy`.
healthy_samples <- function(name, healthy) {
  cells <- read_cohort(name)
  cells <- cells[, cells$condition == healthy]
  data <- list(x = t(as.matrix(cells))[, summary(cells)$markers$used], sample = as.character(cells$sample))
  function() data
}

# Forty donors of 20,000 cells. The foreign cells are like levine32's monocytes, which the donors lack.
simulated_donors <- function() {
  donors <- like_marrow(920000, 32, 40)
  is_foreign <- donors$type == "Monocytes"
  # The cells that were left ungated are of every type, monocytes among them.
  is_host <- !is_foreign & donors$type != "unassigned"
  list(x = donors$x[is_host, ], sample = donors$sample[is_host], foreign = donors$x[is_foreign, ])
}

run_cases(list(
  leukaemia = function() {
    of_seed <- function(seed) {
      set.seed(seed)
      scores <- score_leukaemias()
      is_sick <- scores$condition == "aml"
      c(
        auc_shift = area_under_curve(scores$shift, is_sick),
        auc_deviation = area_under_curve(scores$deviation, is_sick),
        auc_abnormality = area_under_curve(scores$abnormality, is_sick),
        sick_flagged = sum(scores$p.val[is_sick] < 0.05),
        normal_flagged = sum(scores$p.val[!is_sick] < 0.05),
        cd15_low = sum(grepl("CD15[^ ]* \\(-", scores$drivers[is_sick]))
      )
    }
    each <- sapply(1:10, of_seed)
    data.frame(figure = rownames(each), least = apply(each, 1, min), mean = rowMeans(each), most = apply(each, 1, max))
  },
  samples = function() {
    mice <- real_cytometry("spectre_wnv")
    mice <- mice[mice$condition == "Mock", ]
    cords <- lapply(c("activated", "B cells"), cord_bloods)
    rbind(
      flagged("aurora, activated cells", function() cords[[1]], c(4, 8, 14), 20),
      flagged("aurora, B cells", function() cords[[2]], 8, 20),
      flagged("aml, normal", healthy_samples("aml", "normal"), c(3, 7), 40),
      flagged("bodenmiller_bcrxl, unstimulated", healthy_samples("bodenmiller_bcrxl", "Ref"), c(3, 5), 30),
      flagged("spectre_wnv, mock", function() list(x = mice[5:13], sample = mice$sample), 4, 30)
    )
  },
  rare = function() flagged("simulated, 0.1% of 20,000", simulated_donors, 10, 4, share = 0.001),
  unknown = function() {
    mice <- real_cytometry("spectre_wnv")
    gated <- with(gated_cells("flowsom_68983"), data.frame(x, cell_type = gates))
    marrow <- real_cytometry("levine32")[c(2, 7:38)]
    # These two have too few samples to hold any out, so their cells are dealt into four.
    dealt <- function(cells) cbind(cells, sample = letters[sample(4, nrow(cells), replace = TRUE)])
    of_data <- function(name, cells, draws) {
      each <- sapply(rep(unique(cells$cell_type), draws), unseen_type, cells = cells)
      by_type <- rowsum(t(each), colnames(each)) / draws
      data.frame(data = name, type = c(rownames(by_type), "mean"), rbind(by_type, colMeans(by_type)))
    }
    rbind(
      of_data("spectre_wnv", mice, 10),
      of_data("flowsom_68983", dealt(gated[!is.na(gated$cell_type), ]), 1),
      tail(of_data("levine32", dealt(marrow[marrow$cell_type != "unassigned", ]), 1), 1)
    )
  },
  spectre_wnv = function() {
    cells <- real_cytometry("spectre_wnv")
    beside_sklearn(cells, names(cells)[5:13], 1000)
  },
  levine32 = function() {
    cells <- real_cytometry("levine32")
    beside_sklearn(cells, names(cells)[7:38], 5)
  },
  abnormality = function() {
    blood <- real_cytometry("ddpr_leukemia")
    mice <- real_cytometry("spectre_wnv")
    cbind(
      data = c("ddpr_leukemia", "spectre_wnv, automatic", "spectre_wnv, 1000"),
      rbind(
        across_seeds(blood, grepl("Healthy", blood$sample)),
        across_seeds(mice, mice$condition == "Mock"),
        across_seeds(mice, mice$condition == "Mock", cofactor = 1000)
      )
    )
  }
))
