set.seed(1)
cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 150)
values <- asinh(as.matrix(cohort[-(1:3)]) / 5)

test_that("the Rand index and the mutual information equal scikit-learn's, in the corners too", {
  for (cells in c(2, 7, 60, 20000)) {
    draw <- function(groups) sample(groups, cells, replace = TRUE, prob = seq_len(groups)^-1.5)
    truth <- draw(8)
    blurred <- ifelse(runif(cells) < 0.3, draw(12), truth)
    kinds <- cbind(truth, blurred, 9 - truth, draw(2), draw(40), 1, if (cells < 100) seq_len(cells))
    pairs <- expand.grid(a = seq_len(ncol(kinds)), b = seq_len(ncol(kinds)))
    expected <- python_peer("clusters.indices", list(labels = kinds[, pairs$a], others = kinds[, pairs$b]))
    found <- mapply(function(a, b) compare_clusters(kinds[, a], kinds[, b]), pairs$a, pairs$b)
    expect_lt(max(abs(found["ari", ] - expected$ari)), 1e-12)
    # With a cluster for each cell in both, scikit-learn divides one rounding error by another.
    is_defined <- pmin(pairs$a, pairs$b) < 7
    expect_lt(max(abs(found["ami", ] - expected$ami)[is_defined]), 1e-9)
  }
  expect_identical(compare_clusters(1:50, 50:1), c(ari = 1, ami = 1))
})

test_that("all three indices of the runs equal scikit-learn's", {
  found <- cluster_robustness(cohort, k = c(20, 2), seeds = 3, resolution = 2)
  expect_identical(found$runs$k, rep(c(2L, 20L), each = 3))
  expect_identical(found$runs$n.clusters, unname(apply(found$clusters, 2, max)))
  others <- c(2, 3, 6, 1, 4, 5)
  expected <- python_peer(
    "clusters.indices",
    list(x = values, labels = found$clusters, others = found$clusters[, others])
  )
  expect_equal(found$ari[cbind(1:6, others)], expected$ari, tolerance = 1e-12)
  expect_equal(found$ami[cbind(1:6, others)], expected$ami, tolerance = 1e-10)
  expect_equal(found$runs$silhouette, expected$silhouette, tolerance = 1e-12)

  means <- as.data.frame(found)
  expect_equal(means$ari.seeds[2], mean(found$ari[cbind(c(4, 4, 5), c(5, 6, 6))]))
  expect_equal(means$ami.other.k, rep(mean(found$ami[1:3, 4:6]), 2))
  expect_output(print(found), "over 6 runs")
  withr::local_pdf(NULL)
  expect_no_warning(print(plot(found)))
})

test_that("the silhouette of a subsample, with lone and identical cells, equals scikit-learn's", {
  input <- clustering_input(values[c(1:599, 1), ], NULL, NULL, 1, NULL, NULL, NULL)
  labels <- cbind(c(1:100, rep(101L, 499), 1L), sample(5L, 600, replace = TRUE))
  drawn <- withr::with_seed(2, sort(sample.int(600, 550)))
  matrices <- list(x = values[c(1:599, 1), ][drawn, ], labels = labels[drawn, ], others = labels[drawn, ])
  found <- withr::with_seed(2, silhouettes(input, list(labels[, 1], labels[, 2], rep(1L, 600)), 550, NULL))
  expect_equal(found, c(python_peer("clusters.indices", matrices)$silhouette, NA), tolerance = 1e-12)
})

test_that("the seed fixes the runs for any number of threads, and the first is cluster_cells()'s", {
  run <- function(threads) {
    withr::with_seed(1, cluster_robustness(cohort, k = 10, seeds = 4, silhouette_cells = 100, threads = threads))
  }
  serial <- run(1)
  expect_identical(run(5), serial)
  expect_identical(serial$clusters[, 1], as.integer(withr::with_seed(1, cluster_cells(cohort, k = 10))$cluster))
  expect_identical(as.data.frame(serial)$ari.other.k, NA_real_)
})

test_that("labellings are matched by their cells' names, and those of different cells are refused", {
  rownames(cohort) <- paste0("cell", seq_len(nrow(cohort)))
  cluster <- function(x) withr::with_seed(1, cluster_cells(x, cofactor = 5))
  expect_equal(compare_clusters(cluster(cohort), cluster(cohort[600:1, ])), c(ari = 1, ami = 1))
  expect_error(compare_clusters(cluster(cohort[1:400, ]), cluster(cohort[201:600, ])), "different cells")

  cells <- read_fcs(write_fcs(5 * sinh(values), withr::local_tempfile(fileext = ".fcs")))
  expect_error(compare_clusters(cluster(cells[, 1:300]), cluster(cells[, 301:600])), "different cells")
  expect_equal(compare_clusters(cluster(cells[, 1:300]), cluster(cells[, 1:300])), c(ari = 1, ami = 1))
})

test_that("unlabelled cells are left out, and errors name the cause", {
  expect_message(found <- compare_clusters(c("a", "a", "b", NA, "b"), c(2, 2, 1, 1, NA)), "Left out 2 cells")
  expect_identical(found, c(ari = 1, ami = 1))
  expect_snapshot(error = TRUE, {
    compare_clusters(1:3, 1:4)
    compare_clusters(c(1, NA), c(NA, 1))
    cluster_robustness(cohort, k = 30, seeds = 1)
    cluster_robustness(cohort, k = c(10, 2.5))
    cluster_robustness(cohort, k = c(10, 600))
  })
})
