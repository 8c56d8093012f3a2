set.seed(1)
cohort <- simulate_cytometry(healthy = 3, tumours = 0, cells = 300)
names(cohort)[names(cohort) == "Ecadherin"] <- "E-cadherin"
clusters <- cluster_cells(cohort, resolution = 0.2)
types <- c("epithelial", "T cell", "myeloid", "fibroblast")
types <- types[order(-table(cohort$cell_type)[types])]
rules <- list(
  epithelial = list(any = c("EpCAM", "E-cadherin", "K8")),
  "T cell" = list(all = c("CD45", "CD3")),
  myeloid = list(all = "CD45", none = "CD3"),
  fibroblast = list(any = c("SMA", "p53"), none = "CD45")
)

test_that("rules name the cells, which go straight to the classifier", {
  expect_silent(named <- name_clusters(clusters, rules = rules))
  expect_identical(as.character(named$cell_type), cohort$cell_type)
  expect_identical(levels(named$cell_type), names(rules))
  expect_gt(fit_classifier(cohort, named$cell_type)$metrics$accuracy, 0.98)
  expect_output(print(named), "Positive above: +EpCAM")
  dots <- ggplot2::layer_data(plot(named), 2)
  expect_identical(nrow(dots), 7L)
})

test_that("the first rule met wins, and the other clusters are called as asked", {
  overlapping <- list(immune = list(all = "CD45"), "T cell" = list(all = "CD3"))
  named <- suppressMessages(suppressWarnings(name_clusters(clusters, rules = overlapping)))
  expected <- ifelse(cohort$cell_type %in% c("T cell", "myeloid"), "immune", "other")
  expect_identical(named$cell_type, factor(expected))
  expect_snapshot(named$notices)
  expect_length(name_clusters(named, rules = rules)$notices, 0)

  expect_message(partial <- name_clusters(clusters, rules = rules[1:2], otherwise = NA), "got no name")
  expect_identical(is.na(partial$cell_type), !cohort$cell_type %in% names(rules)[1:2])
})

test_that("a marker that no cluster has is negative in all, and one that all have is positive", {
  immune <- cluster_cells(cohort[cohort$cell_type %in% c("T cell", "myeloid"), ], resolution = 0.2)
  named <- name_clusters(immune, rules = list(immune = list(all = "CD45", none = "EpCAM")))
  expect_identical(levels(named$cell_type), "immune")
})

test_that("a close call is pointed out, and a given threshold settles it", {
  clusters$medians[2, "K8"] <- mean(range(clusters$medians[, "K8"])) + 0.1
  expect_warning(suppressMessages(name_clusters(clusters, rules = rules[1])), "K8 in cluster 2")
  expect_silent(named <- name_clusters(clusters, rules = rules, thresholds = c(K8 = 2.5)))
  expect_identical(as.character(named$cell_type), cohort$cell_type)
})

test_that("a table is matched by cluster, from a vector, a data frame or a spreadsheet's file", {
  file <- withr::local_tempfile(fileext = ".csv")
  lines <- c("\ufeffCell Type;Notes;Cluster", paste0(rev(types), " ;;", 4:1), ";;")
  writeLines(lines, file, sep = "\r\n", useBytes = TRUE)
  for (table in list(
    rev(setNames(types, 1:4)),
    data.frame(cluster = factor(c(4:1, 1)), population = types[c(4:1, 1)]),
    cbind(as.data.frame(clusters), cell_type = types),
    file
  )) {
    expect_identical(as.character(name_clusters(clusters, table)$cell_type), cohort$cell_type)
  }
  expect_message(merged <- name_clusters(clusters, c("1" = "a", "3" = "a"), otherwise = "b"), "Clusters 2 and 4")
  expect_identical(merged$cell_type, factor(c("a", "b", "a", "b")[clusters$cluster]))
})

test_that("errors say which cluster or marker is at fault", {
  scaled <- cluster_cells(scale(cohort[-(1:3)]))
  expect_snapshot(error = TRUE, {
    name_clusters(clusters, c("1" = "a", "2" = "b", "4" = "c"))
    name_clusters(clusters, data.frame(cluster = 1:4, cell_type = c("a", "", NA, "b")))
    name_clusters(clusters, data.frame(cluster = 0:3, cell_type = types))
    name_clusters(clusters, data.frame(cluster = c(1:4, 2), cell_type = letters[1:5]))
    name_clusters(clusters, data.frame(cluster = 1:4, cell_type = c("NK", "nk", "T", "B")))
    name_clusters(clusters, as.data.frame(clusters)[1:2])
    name_clusters(clusters, types)
    name_clusters(clusters, rules)
    name_clusters(clusters)
    name_clusters(clusters, rules = list(epithelial = list(any = c("EpCAM", "Ecadherin"))))
    name_clusters(clusters, rules = list("{B}" = list(none = "pS6")))
    name_clusters(clusters, rules = list(epithelial = c("EpCAM", "K8")))
    name_clusters(clusters, rules = list(epithelial = list(either = "K8")))
    name_clusters(clusters, rules = rules, thresholds = c(CD4 = 1))
    name_clusters(clusters, rules = rules, thresholds = 1)
    name_clusters(scaled, rules = rules[2])
  })
})

test_that("unlabelled files lead to B cells, which respond most, through pS6", {
  set.seed(1)
  found <- suppressMessages(stimulated_blood())
  expect_identical(rownames(found$results)[which.max(found$results$Dist.)], "B cells")
  expect_equal(found$results["B cells", "Dist."], 2.85, tolerance = 0.05)
  expect_identical(found$gene.names[which.max(abs(found$vals[["B cells"]]$beta.hat))], "pS6")
})
