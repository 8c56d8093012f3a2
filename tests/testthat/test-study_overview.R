test_that("a study's summary has each type's findings", {
  study <- planted_study()
  table <- summary(study)
  expect_identical(table$cluster[c(1, 6)], c("up", "gone"))
  own <- as.data.frame(study$genes)[which(study$genes$cluster == "up" & study$genes$p.adj < 0.05), ]
  expect_equal(c(table$n.up[1], table$n.down[1]), c(sum(own$estimate > 0), sum(own$estimate < 0)))
  expect_contains(paste0("g", 1:10), strsplit(table$top.up[1], ", ")[[1]])
  expect_identical(table$top.sets.up[1], "rising")
  expect_identical(table$n.up[6], NA_integer_)
  expect_equal(table$abundance, study$abundance$estimate[match(table$cluster, study$abundance$cluster)])
  expect_output(print(table), "few: .*Number: +changed.*No change found: +same")
  expect_output(print(summary(study, fdr = 0)), "State not tested: +gone")
  expect_error(summary(study, level = 0.1), "level")
})

test_that("the overview draws the summary's numbers, and keeps the types with a finding", {
  study <- planted_study()
  table <- summary(study)
  plot <- plot(study)
  expect_equal(plot$data$estimate[1:12], c(table$distance, table$abundance))
  expect_setequal(as.character(plot(study, n = 3)$data$cluster), c("up", "few", "gone"))
  withr::local_pdf(NULL)
  expect_no_warning(print(plot))
  expect_no_warning(print(plot(planted_study(letters[1:4], contrasts = "pairs"))))
})

test_that("the plots of a study's parts take the study", {
  study <- planted_study()
  takers <- list(
    distances = c(DistPlot, FDRDistPlot, function(x) distGenes(x, "up"), function(x) plot_sample_map(x, "up")),
    abundance = c(plot_abundance),
    genes = c(plot_volcano, plot_genes, plot_gene_heatmap),
    gene_sets = c(plot_gene_sets),
    samples = c(plot_samples)
  )
  for (part in names(takers)) {
    expect_equal(plot(study, part)$data, plot(study[[part]])$data)
    for (draw in takers[[part]]) {
      expect_equal(draw(study)$data, draw(study[[part]])$data)
    }
  }
  study$gene_sets <- NULL
  expect_error(plot_gene_sets(study), "no gene_sets")
})
