set.seed(1)
cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 250)
names(cohort)[names(cohort) == "ER"] <- "HLA-DR"
folder <- withr::local_tempdir()
files <- write_fcs(cohort, folder, by = "sample", columns = NULL)
cells <- read_fcs(folder, unique(cohort[c("sample", "group")]))
transformed <- asinh(t(as.matrix(cells)) / 5)

test_that("a marker is read on the transformed scale, and the user's columns come first", {
  expect_equal(cells$CD3, unname(transformed[, "CD3"]))
  expect_identical(cells[["HLA-DR"]][5:9], cells[, 5:9]$`HLA-DR`)
  expect_null(cells$absent)
  cells$CD3 <- "mine"
  expect_identical(cells$CD3[1], "mine")
  counts <- matrix(rpois(2000, 30), 200, dimnames = list(paste0("g", 1:200), NULL))
  expect_equal(as_cell_set(counts)$g7, counts["g7", ])
  expect_equal(summary(as_cell_set(counts))$markers[["50%"]], median(colSums(counts)))
})

test_that("subset() takes markers, columns and the caller's variables", {
  least <- 2
  kept <- transformed[, "CD45"] > 2 & transformed[, "HLA-DR"] < 1 & cohort$group == "healthy"
  parent <- subset(cells, CD45 > least & `HLA-DR` < 1 & group == "healthy")
  expect_identical(as.matrix(parent), as.matrix(cells)[, kept])
  expect_identical(ncol(subset(cells, ifelse(CD45 > 2, TRUE, NA))), sum(transformed[, "CD45"] > 2))
  expect_snapshot(error = TRUE, {
    subset(cells, CD45 > 2000)
    subset(cells, CD455 > 2)
    subset(cells, CD45)
    subset(cells)
  })
})

test_that("summary() has each marker's quantiles and each sample's size", {
  found <- summary(cells)
  expected <- t(apply(transformed, 2, quantile, c(0.01, 0.25, 0.5, 0.75, 0.99)))
  expect_equal(as.matrix(found$markers[colnames(expected)]), expected, ignore_attr = TRUE)
  expect_identical(found$samples, c(H01 = 250L, H02 = 250L, T01 = 250L, T02 = 250L))
  expect_output(print(found), "4 samples, of 250 cells")
})

test_that("marker states are the medians and shares of plain R", {
  cohort$Ki67[1:40] <- NA
  cohort$cell_type[cohort$sample == "H02" & cohort$cell_type == "myeloid"] <- NA
  cohort <- cohort[sample(nrow(cohort)), ]
  cohort$cell_type <- factor(cohort$cell_type)
  states <- suppressMessages(marker_states(cohort, "cell_type", thresholds = c(Ki67 = 1.5)))
  expect_match(attr(states, "notices"), "with no cluster", all = FALSE)
  thresholds <- attr(states, "thresholds")
  for (marker in c("Ki67", "CD3")) {
    by_hand <- function(figure) c(tapply(asinh(cohort[[marker]] / 5), cohort[c("cell_type", "sample")], figure))
    own <- states[states$marker == marker, ]
    expect_equal(own$median, by_hand(function(x) median(x, na.rm = TRUE)))
    expect_equal(own$percent.positive, by_hand(function(x) 100 * mean(x > thresholds[[marker]], na.rm = TRUE)))
  }
  expect_identical(own$n.cells, c(table(cohort$cell_type, cohort$sample)))
  expect_equal(thresholds[["Ki67"]], 1.5)
  expect_true(thresholds[["CD3"]] > 1.3 && thresholds[["CD3"]] < 2.3)
  expect_match(paste(readLines(report(states, withr::local_tempfile())), collapse = ""), "Ki67 10.6 \\(as given")

  centred <- scale(transformed) / 10
  expect_message(plain <- marker_states(centred, samples = cohort$sample, cofactor = NULL), "thresholds")
  expect_identical(plain$percent.positive, rep(NA_real_, 48))
  expect_error(marker_states(cells, markers = "CD3", thresholds = c(CD45 = 1)), "not among")
  expect_error(marker_states(cells, thresholds = 1), "named by marker")
})

test_that("a classifier takes over the clusters' markers and cofactor", {
  some <- downsample_cells(cells, "sample", 100)
  clusters <- cluster_cells(some, c("CD3", "CD45", "K8"), cofactor = 7, resolution = 0.2)
  model <- fit_classifier(some, clusters, epochs = 1)
  expect_identical(model$preprocessing[c("markers", "cofactor")], clusters$preprocessing[c("markers", "cofactor")])
  expect_length(fit_classifier(some, clusters, markers = 1:5, epochs = 1)$preprocessing$markers, 5)
})

test_that("the clusters of a subsample are found among all the cells", {
  for (x in list(cells, cohort)) {
    drawn <- downsample_cells(x, "sample", 50, index = TRUE)
    clusters <- cluster_cells(if (is.data.frame(x)) x[drawn, ] else x[, drawn], k = 10)
    labels <- labels_among(as_marker_set(x, NULL, NULL), clusters, "labels")
    expect_identical(which(!is.na(labels)), drawn)
    expect_identical(labels[drawn], unname(clusters$cluster))
  }
  expect_error(labels_among(cells, clusters, "labels"), "cannot be found")
})

test_that("the plots that need no model draw the right cells", {
  withr::local_pdf(NULL)
  histograms <- plot_histograms(cells, colour = "group", markers = c("EpCAM", "CD3"))
  curve <- histograms$data[histograms$data$marker == "EpCAM" & histograms$data$class == "H01", ]
  expect_equal(curve$value[which.max(curve$top)], 3.5, tolerance = 0.1)
  density <- plot_density(cells, c("CD45", "CD3"), by = "group")
  expect_equal(density$data$y, cells$CD3)
  for (plot in list(histograms, density, plot_histograms(transformed), plot(marker_states(cells)))) {
    expect_no_warning(print(plot))
  }
  expect_error(plot_density(cells, "CD3"), "two markers")
  expect_error(plot_histograms(cohort, colour = "cell_type"), "same for all")
  expect_error(plot_umap(cells, "CD3"), "plot_cell_map")

  skip_if_not_installed("uwot")
  few <- cells[, seq(1, 1000, 5)]
  by_marker <- withr::with_seed(1, plot_cell_map(few, c("CD3", "K8")))
  by_score <- withr::with_seed(1, plot_cell_map(few, few$CD3))
  expect_equal(by_marker$data[by_marker$data$marker == "CD3", names(by_score$data)], by_score$data, ignore_attr = TRUE)
  clusters <- cluster_cells(few, k = 5, resolution = 3)
  by_cluster <- plot_cell_map(cells, clusters)
  expect_equal(c(table(by_cluster$data$class)), clusters$n.cells)
  types <- cluster_cells(few, resolution = 0.1)
  both <- suppressMessages(suppressWarnings(plot_umap(fit_classifier(few, types, test = 0), cells, types, cells = 250)))
  expect_equal(c(table(both$data$panel)), c(Labelled = 200, Predicted = 250))
  for (plot in list(by_marker, by_score, by_cluster, both, plot_cell_map(cohort, "group", cells = 100))) {
    expect_no_warning(print(plot))
  }
})

test_that("twenty classes get colours that can be told apart, and names break between words", {
  looks <- convertColor(t(col2rgb(group_colours(20))) / 255, "sRGB", "Lab")
  expect_gt(min(dist(looks)), 20)
  expect_identical(
    wrapped(c("Plasmacytoid dendritic cells", "CD34+CD38+CD123-_HSPCs", ""), 15),
    c("Plasmacytoid\ndendritic cells", "CD34+CD38+CD123-_\nHSPCs", "")
  )
})
