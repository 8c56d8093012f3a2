set.seed(1)
dyes <- c("FITC-A", "PE-A", "APC-A")
stains <- c("CD3", "CD4", "CD8")
# Four populations with noise of width 100 around zero.
linear <- rbind(c(0, 0, 0), c(2, 0, 0), c(2, 1, 0), c(0, 0, 3))[rep_len(1:4, 2000), ] *
  rlnorm(6000, 9, 0.3) +
  rnorm(6000, 0, 100)
colnames(linear) <- dyes
markers_of <- function(x) choose_markers(as_marker_set(x, NULL, NULL), NULL, list())$names
cofactors_of <- function(x) {
  cells <- as_marker_set(x, NULL, NULL)
  choose_cofactor("auto", cells, NULL, seq_len(nrow(cells)))$cofactor
}

test_that("channels that measure no marker are no default markers, in files or tables", {
  others <- c(
    "102Pd_BC1",
    "191Ir_DNA1",
    "140Ce_EQ_beads",
    "195Pt_Cisplatin",
    "Live/Dead",
    "Zombie NIR",
    "Y89Di",
    "empty_Pd104",
    "147Sm",
    "UMAP_1",
    "tSNE2",
    "FlowSOM_metacluster",
    "Original_ID",
    "Center",
    "BV605-A"
  )
  markers <- c("170Er_CD3", "Ki67", "Ly6C", "CD16-PC5", "HLA-A", "Perforin", "PD1", "FSC-A")
  values <- matrix(rexp(50 * 23), 50, dimnames = list(NULL, c(others, markers)))
  expect_identical(markers_of(values), markers)
  by_detector <- `colnames<-`(values, replace(paste0("P", 1:23), 15, "BV605-A"))
  expect_identical(markers_of(float_fcs(by_detector, antigens = colnames(values))), markers)
  expect_identical(markers_of(linear), dyes)
  expect_identical(markers_of(`colnames<-`(linear, paste0("PC", 1:3))), paste0("PC", 1:3))
})

test_that("a column that describes samples or counts events is no marker, whatever its name", {
  cohort <- simulate_cytometry(3, 1, 300)
  extended <- transform(
    cohort,
    bmi = c(21.5, 30.1, 25, 27.7)[factor(sample)],
    kept = c(replicate(4, sort(sample(900, 300))))
  )
  expect_identical(markers_of(extended), markers_of(cohort))
  expect_identical(markers_of(transform(extended[sample(1200), ], kept = NULL)), markers_of(cohort))
})

test_that("an antigen finds its channel through a metal or a dye", {
  table <- setNames(
    as.data.frame(cbind(linear, linear)),
    c("170Er_CD3", "CD33_Nd148", "CD4 FITC", "CD45-ECD", "CD8_Y89", "CD8-PE")
  )
  cells <- as_marker_set(table, NULL, NULL)
  expect_identical(choose_markers(cells, c("CD4", "CD3", "CD33", "CD45"), list())$positions, c(3L, 1L, 2L, 4L))
  expect_error(choose_markers(cells, "CD8", list()), "could mean")
})

test_that("a channel that one file left unstained is not that marker there", {
  folder <- withr::local_tempdir()
  float_fcs(linear, file.path(folder, "full.fcs"), stains)
  float_fcs(linear, file.path(folder, "unnamed.fcs"))
  expect_identical(markers_of(folder), stains)
  float_fcs(linear, file.path(folder, "control.fcs"), c("CD3", "", "CD8"))
  expect_warning(expect_identical(markers_of(folder), c("CD3", "CD8")), class = "cellshift_partial_features")
  expect_error(read_fcs(folder, panel = data.frame(channel = dyes, antigen = stains)), "no antigen")
})

test_that("a panel's class, use and cofactor are heeded", {
  path <- float_fcs(linear, antigens = c("CD3", "CD4", "DNA"))
  with_panel <- function(...) read_fcs(path, panel = data.frame(channel = dyes, ...))
  expect_identical(markers_of(with_panel()), c("CD3", "CD4"))
  expect_identical(markers_of(with_panel(Use = c("x", "", "yes"))), c("CD3", "DNA"))
  expect_identical(markers_of(with_panel(ignore = c(1, 0, 1))), "CD4")
  expect_identical(rownames(with_panel(Type = c("Type", "State", "none"))["state", ]), "CD4")
  expect_identical(cofactors_of(with_panel(cofactor = c(500, NA, 20))), c(500, cofactors_of(path)[2], 20))
  expect_error(with_panel(use = c("perhaps", "no", "no")), "perhaps")
  expect_error(with_panel(cofactor = c(5, 0, 5)), "positive")
})

test_that("each marker has its own scale, which files, tables and subsets share", {
  values <- cbind(
    linear,
    `BV421-A` = rlnorm(2000, 9),
    `BV510-A` = asinh(linear[, 1] / 150),
    `FSC-A` = rnorm(2000, 8e4, 1e4)
  )
  cells <- read_fcs(float_fcs(values))
  cofactors <- cofactors_of(cells)
  expect_lt(max(abs(cofactors[1:4] / (100 * qnorm(0.975)) - 1)), 0.15)
  expect_identical(cofactors[5:6], c(NA, 40000))
  expect_identical(cofactors_of(values), cofactors)
  expect_identical(cofactors_of(cells[c(5, 2), c(FALSE, FALSE, TRUE, FALSE)[rep_len(1:4, 2000)]]), cofactors[c(5, 2)])

  stored <- t(as.matrix(cells))
  by_hand <- `[<-`(asinh(t(t(stored) / cofactors)), , 5, stored[, 5])
  samples <- rep(1:8, each = 250)
  neighbours <- function(...) withr::with_seed(1, individuality(..., samples = samples)$cells)
  expect_equal(neighbours(cells), neighbours(by_hand, cofactor = NULL))
  model <- fit_classifier(cells, rep_len(1:4, 2000), epochs = 40)
  expect_equal(unname(model$preprocessing$high), unname(apply(by_hand, 2, max)), tolerance = 0.05)
  loaded <- load_model(save_model(model, withr::local_tempfile()))
  suppressMessages(expect_identical(predict(loaded, cells), predict(model, cells)))
  read <- choose_values(cells[6:4, ], list(normalize = "auto", cofactor = "auto"), "relative", NULL)
  expect_equal(t(form_matrix(read$cells, read$recipe, NULL)), by_hand[, 6:4])
})

test_that("a dim marker among ion counts is transformed, and a transformed one is not", {
  bright <- 5 * sinh(pmax(rep(c(0, 4), 1000) + rnorm(2000, 0, 0.4), 0))
  expect_identical(
    cofactors_of(cbind(a = bright, b = rexp(2000), c = asinh(bright / 5), d = rev(bright))),
    c(5, 5, NA, 5)
  )
})

test_that("a sample on another scale is refused", {
  cohort <- simulate_cytometry(3, 1, 200)
  model <- fit_classifier(cohort, "cell_type", epochs = 1)
  is_odd <- cohort$sample == "H02"
  cohort[is_odd, -(1:3)] <- asinh(cohort[is_odd, -(1:3)] / 5)
  folder <- dirname(write_fcs(cohort, withr::local_tempfile(), columns = NULL, by = "sample")[1])
  for (x in list(cohort, read_fcs(folder))) {
    expect_error(predict(model, x), "H02", class = "cellshift_other_scale")
    expect_error(individuality(x, "sample"), "H02", class = "cellshift_other_scale")
  }
})

spillover <- rbind(c(1, 0.2, 0.01), c(0.05, 1, 0.1), c(0, 0.02, 1))
mixed <- `colnames<-`(linear %*% spillover, dyes)
stated <- c(SPILL = paste(c(3, dyes, t(spillover)), collapse = ","))
values_in <- function(...) unname(t(as.matrix(read_fcs(...))))

test_that("a file is compensated once, whoever wrote it", {
  rewritten <- c(stated, "$CYT" = "LSRII", transformation = "applied")
  commas <- c(SPILL = paste(c(3, dyes, chartr(".", ",", sprintf("%.2f", t(spillover)))), collapse = ","))
  paths <- c(
    float_fcs(mixed, keywords = c(stated, "$CYT" = "LSRII")),
    float_fcs(mixed, keywords = commas),
    float_fcs(mixed, keywords = rewritten),
    float_fcs(linear, keywords = rewritten),
    float_fcs(linear, keywords = c(stated, "$CYT" = "LSRII", "$ORIGINALITY" = "DataModified")),
    float_fcs(`colnames<-`(linear, paste0("Comp-", dyes)), keywords = stated)
  )
  expect_lt(max(abs(values_in(paths) - linear[rep(1:2000, 6), ])), 0.02)
  expect_lt(max(abs(values_in(float_fcs(asinh(linear / 150), keywords = rewritten)) - asinh(linear / 150))), 1e-6)

  unstained <- float_fcs(linear[c(TRUE, FALSE, FALSE, FALSE), ], keywords = rewritten)
  expect_error(read_fcs(unstained), "may have compensated")
  expect_identical(values_in(c(unstained, paths[4])), values_in(c(unstained, paths[4]), compensate = FALSE))
  expect_error(read_fcs(c(paths[1], float_fcs(mixed))), "no spillover")
  expect_error(read_fcs(float_fcs(mixed, keywords = c(SPILL = "3,FITC-A,PE-A,APC-A,1,0"))), "incomplete")
})

test_that("a model of uncompensated files is not given compensated ones unasked", {
  path <- float_fcs(mixed, keywords = stated)
  plain <- read_fcs(path, compensate = FALSE)
  model <- fit_classifier(plain, rep_len(1:4, 2000), epochs = 40)
  expect_error(predict(model, path), "compensate = FALSE")
  model$preprocessing$uncompensated <- NULL
  expect_error(predict(model, path), "compensate = FALSE")
  expect_length(predict(model, plain, max_novelty = Inf), 2000)
})

test_that("a model of compensated files is not given uncompensated ones", {
  path <- float_fcs(mixed, keywords = stated)
  model <- suppressMessages(fit_classifier(read_fcs(path), rep_len(1:4, 2000), epochs = 40))
  expect_error(predict(model, read_fcs(path, compensate = FALSE)), class = "cellshift_other_scale")
  expect_length(suppressMessages(predict(model, path, max_novelty = Inf)), 2000)
})

test_that("real files are compensated and scaled as their gates need", {
  folder <- shared_path("data", "cyto", "flowsom_68983")
  is_helper <- read.csv(file.path(folder, "gatingResult.csv"), FALSE)[[1]] == "CD4 T cells"
  expect_lt(abs(median(as.matrix(read_fcs(folder)["CD19", is_helper]))), 100)
  processed <- shared_path("data", "odd", "flowcore_processed.fcs")
  expect_identical(values_in(processed), values_in(processed, compensate = FALSE))
  expect_identical(is.na(cofactors_of(read_fcs(processed)[c("G710-A", "B710-A"), ])), c(TRUE, FALSE))
  expect_identical(sum(values_in(shared_path("data", "odd", "fc500_ten_bits.lmd"), raw = TRUE, dataset = 1)), 50094207)
})

test_that("a file whose last events are all zeros is refused", {
  expect_error(read_fcs(float_fcs(rbind(linear, 0 * abs(linear)))), "not copied whole")
})

test_that("a flowFrame and a flowSet give what their files give", {
  # They stand in for flowCore's classes, with the slots that it documents.
  here <- environment()
  new_class <- function(name, ...) methods::setClass(name, methods::representation(...), where = here)
  annotated <- new_class("AnnotatedTable", data = "data.frame")
  flow_frame <- new_class("flowFrame", exprs = "matrix", parameters = "AnnotatedTable", description = "list")
  flow_set <- new_class("flowSet", frames = "environment", phenoData = "AnnotatedTable")
  frame_of <- function(values) {
    parameters <- annotated(data = data.frame(name = dyes, desc = stains))
    flow_frame(exprs = values, parameters = parameters, description = list(SPILL = `colnames<-`(spillover, dyes)))
  }
  expected <- t(`colnames<-`(linear, stains))
  expect_equal(as.matrix(as_cell_set(frame_of(mixed))), expected)
  sheet <- annotated(data = data.frame(arm = c("x", "y"), row.names = c("b.fcs", "a.fcs")))
  set <- flow_set(
    frames = list2env(list(a.fcs = frame_of(linear[1:900, ]), b.fcs = frame_of(mixed))),
    phenoData = sheet
  )
  expect_equal(as.matrix(as_cell_set(set)), expected[, c(1:2000, 1:900)])
  expect_identical(c(table(cell_data(set)[c("sample", "arm")])), c(0L, 2000L, 900L, 0L))
  expect_identical(individuality(set, "sample")$preprocessing$markers, stains)

  plain <- read_fcs(float_fcs(mixed, antigens = stains, keywords = stated), compensate = FALSE)
  model <- fit_classifier(plain, rep_len(1:4, 2000), epochs = 40)
  expect_error(predict(model, set), class = "cellshift_other_scale")
  unstained <- frame_of(linear[c(TRUE, FALSE, FALSE, FALSE), ])
  error <- expect_error(as_cell_set(unstained), "Compensate with flowCore", class = "cellshift_unclear_values")
  expect_no_match(conditionMessage(error), "`compensate`")
  unstained@description <- list(`$CYT` = "LSRII")
  expect_equal(as.matrix(as_cell_set(unstained)), expected[, c(TRUE, FALSE, FALSE, FALSE)])
})
