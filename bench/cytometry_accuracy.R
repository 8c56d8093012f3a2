# The classifier beside a converged scikit-learn network, how well unknown cells are caught, and the
# false alarms and the power of the tests of samples.

source("bench/common.R")
source("tests/testthat/helper-clusters.R")
source("tests/testthat/helper-cytometry.R")

beside_sklearn <- function(name, columns, cofactor) {
  cells <- real_cytometry(name)
  markers <- names(cells)[columns]
  models <- lapply(seq_len(runs(10)), function(seed) {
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
  means <- slashed(decimals(rowMeans(ours), 3), decimals(sapply(theirs, mean), 3))
  headed(Data = name, Accuracy = means[1], "Macro F1" = means[2])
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
    found <- do.call(rbind, replicate(runs(draws), held_out_p_values(data(), count, share), simplify = FALSE))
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
        normal_flagged = sum(scores$p.val[!is_sick] < 0.05)
      )
    }
    each <- sapply(seq_len(runs(10)), of_seed)
    for_validation(
      headed(
        "AUC of `deviation`" = spanned(each["auc_deviation", ], decimals),
        "Of `shift`" = spanned(each["auc_shift", ], decimals),
        "Of `abnormality`" = spanned(each["auc_abnormality", ], decimals),
        "Leukaemias with p < 0.05" = spanned(each["sick_flagged", ], format),
        "Normal samples" = spanned(each["normal_flagged", ], format)
      ),
      "Cytometry",
      "Leukaemias",
      sprintf(
        "`aml` has ten leukaemias and ten normal samples, which are the reference. Ranges are over %d seeds.",
        runs(10)
      )
    )
  },
  samples = function() {
    mice <- real_cytometry("spectre_wnv")
    mice <- mice[mice$condition == "Mock", ]
    cords <- cord_bloods("activated")
    found <- rbind(
      flagged("aurora", function() cords, c(4, 8, 14), 20),
      flagged("aml", healthy_samples("aml", "normal"), 7, 40),
      flagged("bodenmiller_bcrxl", healthy_samples("bodenmiller_bcrxl", "Ref"), 5, 30),
      flagged("spectre_wnv", function() list(x = mice[5:13], sample = mice$sample), 4, 30)
    )
    for_validation(
      with(
        found,
        headed(
          Data = data,
          References = references,
          Tests = tested,
          Healthy = percent(healthy, 1),
          Spiked = percent(planted)
        )
      ),
      "Cytometry",
      "Abnormal samples",
      "The shares of held-out healthy samples with p < 0.05. In a spiked sample, 1% of the cells are activated adult
      cells, model-labelled by thresholds."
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
      means <- rowMeans(sapply(rep(unique(cells$cell_type), runs(draws)), unseen_type, cells = cells))
      shares <- t(percent(means, c(0, 0, 1)))
      colnames(shares) <- c("Caught at 5% of known cells", "Caught by default", "Known cells rejected by default")
      headed(Data = name, shares)
    }
    table <- rbind(
      of_data("spectre_wnv", mice, 10),
      of_data("flowsom_68983", dealt(gated[!is.na(gated$cell_type), ]), 1),
      of_data("levine32", dealt(marrow[marrow$cell_type != "unassigned", ]), 1)
    )
    for_validation(
      table,
      "Cytometry",
      "Unknown cells",
      "Each type in turn is left out of training, and should be rejected."
    )
  },
  labels = function() {
    for_validation(
      rbind(beside_sklearn("spectre_wnv", 5:13, 1000), beside_sklearn("levine32", 7:38, 5)),
      "Cytometry",
      "Labels",
      sprintf(
        "Each entry is cellshift / a converged `MLPClassifier` of the same shape, on held-out cells, over %d seeds.",
        runs(10)
      ),
      "scikit-learn"
    )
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
