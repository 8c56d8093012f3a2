set.seed(1)
meta <- two_arms()
counts <- counts_for(meta)

test_that("`$` and `[[` on a cell_set reach the user's columns, whatever they are called", {
  cells <- as_cell_set(counts, meta)
  for (name in c(names(private(cells)), "samples", "feature_data", "given_order")) {
    changed <- cells
    expect_null(changed[[name]])
    changed[[name]] <- rep_len(1:12, ncol(cells))
    expect_identical(do.call(`$`, list(changed, name)), rep_len(1:12, ncol(cells)))
    expect_identical(as.matrix(changed), counts)
  }
  cells$columns <- meta$condition
  expect_identical(cell_data(cells)$columns, meta$condition)
})

test_that("a design is made from metadata alone", {
  design <- new_design(meta, new_request(fixed.effects = "condition", random.effects = "sample"))
  expect_identical(design$table$sample[design$sample], meta$sample)
  expect_identical(design$contrasts$label, "stim vs ctrl")
})

test_that("arguments that would do nothing are refused", {
  meta <- two_arms(types = c("B", "T"))
  x <- noise_for(meta)
  expect_error(condition_v_celltype_distance(x, meta, "condition", "sample", "type", d = 5), "leave `d` out")
  expect_error(fit_classifier(simulate_cytometry(2, 2, 50), "cell_type", folds = 2, test = 0.2), "not both")
})

test_that("a gene is not mistaken for a column whose name differs only in case", {
  cells <- as_cell_set(`rownames<-`(counts, c("KIT", rownames(counts)[-1])), cbind(meta, kit = "v3"))
  expect_identical(cells$KIT, unname(counts[1, ]))
  expect_identical(colnames(subset(cells, KIT > 1)), names(which(counts[1, ] > 1)))
  expect_identical(cells$kit, rep("v3", ncol(cells)))
  expect_identical(cells$Condition, meta$condition)
})

test_that("names are looked up when the table of features has no columns", {
  cells <- read_h5ad(write_h5ad(as_cell_set(counts, meta), withr::local_tempfile()))
  least <- 2
  expect_identical(colnames(subset(cells, g2 >= least)), names(which(counts["g2", ] >= least)))
  expect_null(cells$absent)
  expect_message(expect_identical(choose_features(c("g2", "absent"), cells), 2L), "Ignored 1 name")
})

test_that("one value for all cells needs no order", {
  cells <- as_cell_set(counts, data.frame(meta, row.names = colnames(counts))[rev(colnames(counts)), ])
  cells$site <- "north"
  expect_identical(cells$site, rep("north", ncol(cells)))
  expect_error(cells$number <- seq_len(ncol(cells)), "could follow either")
})

test_that("a column that names the cells comes before the row numbers that subsetting left", {
  counts <- matrix(1, 3, 12, dimnames = list(NULL, sort(as.character(1:12))))
  meta <- data.frame(cell = colnames(counts), age = 21:32)
  for (rows in list(rep(TRUE, 12), 12:1)) {
    expect_identical(cell_data(as_cell_set(counts, meta[rows, ]))$age, 21:32)
  }
  numbered <- data.frame(age = 21:32)[12:1, , drop = FALSE]
  expect_identical(cell_data(as_cell_set(counts, numbered))$age, 20L + as.integer(colnames(counts)))
})

test_that("a column of numbers that names the cells is not overruled by the row numbers that subsetting left", {
  counts <- matrix(1, 3, 12, dimnames = list(NULL, sort(as.character(1:12))))
  meta <- data.frame(sample = as.integer(colnames(counts)), age = 21:32)
  expect_identical(cell_data(as_cell_set(counts, meta[rep(TRUE, 12), ]))$age, 21:32)
  expect_error(as_cell_set(counts, meta[12:1, ]), "row numbers of `meta.data`, or by \"sample\"")
})
