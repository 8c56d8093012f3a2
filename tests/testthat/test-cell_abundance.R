set.seed(1)
cohort <- simulate_cytometry(healthy = 4, tumours = 5, cells = 100)
cohort <- cohort[!(cohort$cell_type == "myeloid" & cohort$group == "healthy"), ]

test_that("counts and proportions equal table()'s, zeros included", {
  expected <- table(cohort$cell_type, cohort$sample)
  found <- cell_abundance(cohort, "cell_type")
  places <- cbind(as.character(found$cell_type), found$sample)
  expect_identical(nrow(found), 36L)
  expect_identical(found$n.cells, as.vector(expected[places]))
  expect_equal(found$proportion, as.vector(proportions(expected, 2)[places]))
  expect_identical(cell_abundance(cohort[c("sample", "cell_type")], "cell_type"), found)

  clusters <- cluster_cells(cohort)
  expect_identical(cell_abundance(cohort, clusters)$n.cells, c(table(clusters$cluster, cohort$sample)))
})

test_that("an unused class is a type, and cells with no type are not counted", {
  cells <- data.frame(donor = c("a", "a", "a", "b"), type = factor(c("T", NA, "T", NA), c("B", "T")))
  expect_message(found <- cell_abundance(cells, "type", "donor"), "2 cells with no type")
  expected <- data.frame(
    donor = c("a", "a", "b", "b"),
    cell_type = factor(c("B", "T")),
    proportion = c(0, 1, NA, NA),
    n.cells = c(0L, 2L, 0L, 0L)
  )
  expect_identical(as.data.frame(found), expected, ignore_attr = c("notices", "version"))
  expect_match(attr(found, "notices"), "no type")
  expect_error(cell_abundance(cells, rep(NA, 4), "donor"), "No cell has a type")
  expect_error(cell_abundance(cells, 1:3, "donor"), "4 values")
})

test_that("each type is tested against the groups, with the p-values adjusted", {
  cohort$cell_type <- factor(cohort$cell_type, c(unique(cohort$cell_type), "absent"))
  abundance <- cell_abundance(cohort, "cell_type")
  expected <- suppressWarnings(abundance_effects(cohort, "group", "sample", "cell_type", contrasts = "overall"))
  plot <- suppressWarnings(plot_scores(abundance, "group", cohort))
  tested <- attr(plot, "test")[match(expected$cluster, attr(plot, "test")$cluster), ]
  expect_equal(tested[c("p.val", "p.adj")], expected[c("p.val", "p.adj")], ignore_attr = TRUE)
  withr::local_pdf(NULL)
  expect_no_warning(print(plot))

  one <- plot_scores(abundance[abundance$cell_type == "myeloid", ], "group", cohort)
  myeloid <- abundance[abundance$cell_type == "myeloid", ]
  groups <- cohort$group[match(myeloid$sample, cohort$sample)]
  expect_equal(
    attr(one, "test")$p.val,
    min(pairwise.t.test(myeloid$proportion, groups, "BH", FALSE)$p.value, na.rm = TRUE)
  )
  expect_error(plot_scores(rbind(abundance, abundance), "group", cohort), "more than one row")
})

test_that("samples that are named by numbers keep their groups, in any order of the rows", {
  set.seed(2)
  samples <- data.frame(sample = as.character(1:12), condition = rep(c("ctrl", "stim"), each = 6), cells = 300)
  cells <- expand_samples(samples)
  cells$type <- ifelse(cells$condition == "stim" & runif(3600) < 0.3, "a", sample(letters[1:5], 3600, TRUE))
  abundance <- cell_abundance(cells, "type")
  found <- attr(plot_scores(abundance[order(abundance$cell_type), ], "condition", cells), "test")
  expect_equal(found$estimate, abundance_effects(cells, "condition", "sample", "type")$estimate)
})

test_that("panels can be divided by a column called group", {
  set.seed(3)
  scores <- data.frame(sample = 1:12, condition = c("ctrl", "stim"), score = rnorm(24), group = rep(1:2, each = 12))
  found <- attr(plot_scores(scores, "condition", score = "score", by = "group"), "test")
  expect_equal(
    found$p.val,
    unname(sapply(split(scores, scores$group), function(own) t.test(score ~ condition, own)$p.value))
  )
})
