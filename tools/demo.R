# The demo: simulated cohorts, or the folder given as the argument.

library(cellshift)
output <- "demo-output"
dir.create(output, showWarnings = FALSE)

save_plot <- function(plot, name, width = 7, height = 4.5) {
  file <- file.path(output, name)
  ggplot2::ggsave(file, plot, width = width, height = height, dpi = 150)
  cat("Saved", file, "\n")
}

show_study <- function(study) {
  print(study)
  save_plot(plot(study$distances), "distances.png", height = 2 + 0.2 * nrow(study$distances$results))
  cat("Saved", report(study, file.path(output, "report.html"), overwrite = TRUE), "\n")
}

simulated_cohort <- function() {
  set.seed(1)
  sim <- simData(N1 = 5, N2 = 5, D = c(0, 0, 1, 2, 4), tau = 0.1, sparse = TRUE, counts = TRUE)
  cat("Ten simulated patients. Types a and b do not change, and c, d and e change more and more.\n\n")
  show_study(compare_conditions(sim$Y, sim$meta.data, ~ response + (1 | patient), clusters = "clusters"))
}

tumour_cohort <- function() {
  cohort <- simulate_cytometry()
  cohort$label <- replace(cohort$cell_type, -sample(nrow(cohort), 3000), NA)
  cat("\nA tumour cohort of", nrow(cohort), "cells, of which 3000 are labelled.\n\n")
  classifier <- fit_classifier(cohort, "label", samples = "sample")
  print(classifier)
  unlabelled <- cohort[is.na(cohort$label), ]
  cat(sprintf(
    "\nRight on %.1f%% of the unlabelled cells.\n\n",
    100 * mean(predict(classifier, unlabelled) == unlabelled$cell_type)
  ))

  healthy <- fit_abnormality(cohort, reference = cohort$group == "healthy", samples = "sample")
  abnormal <- abnormality_scores(healthy, cohort, by = c("sample", "group"))
  alike <- individuality(cohort, samples = "sample")
  print(
    cbind(abnormal[1:4], individuality = unname(alike$scores), abnormal["drivers"]),
    digits = 2,
    row.names = FALSE,
    width = 120
  )
  save_plot(plot_confusion(classifier), "confusion.png", width = 5)
  save_plot(plot_scores(abnormal, "group"), "abnormality.png", width = 5)
  save_plot(plot_similarity(alike), "similarity.png", width = 5.5)
}

# A genes × cells Matrix Market file, genes.tsv, and cells.csv with condition, sample and cell_type.
real_cohort <- function(folder) {
  matrix_file <- list.files(folder, "[.]mtx([.]gz)?$", full.names = TRUE)
  if (length(matrix_file) != 1) {
    stop("'", folder, "' must hold one .mtx or .mtx.gz file, with genes.tsv and cells.csv.", call. = FALSE)
  }
  counts <- Matrix::readMM(matrix_file)
  cells <- read.csv(file.path(folder, "cells.csv"))
  rownames(counts) <- read.delim(file.path(folder, "genes.tsv"))$gene
  random <- intersect(c("donor", "sample"), names(cells))
  show_study(compare_conditions(counts, cells, "condition", if (length(random) > 0) random else "sample", "cell_type"))
}

folder <- commandArgs(trailingOnly = TRUE)
if (length(folder) == 0) {
  simulated_cohort()
  tumour_cohort()
} else {
  real_cohort(folder)
}
