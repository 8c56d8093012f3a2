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
    kept = c(replicate(4, sort(sample(900, 300)))),
    passed = rbinom(1200, 1, 0.5),
    node = sample(20, 1200, TRUE)
  )
  expect_identical(markers_of(extended), markers_of(cohort))
  expect_identical(markers_of(transform(extended[sample(1200), ], kept = NULL)), markers_of(cohort))
  names(extended)[1] <- "tube"
  expect_identical(markers_of(extended), markers_of(cohort))
  path <- float_fcs(cbind(linear, passed = 0:1))
  expect_identical(rownames(read_fcs(path))[choose_features(NULL, read_fcs(path))], dyes)
})

test_that("a sorter's records, raw detectors and barcodes are no markers", {
  values <- cbind(linear, matrix(rexp(6000), 2000, dimnames = list(NULL, c("Anything", "V1-A", "V2-A"))))
  expect_identical(markers_of(float_fcs(values, antigens = c(stains, "", "", ""))), stains)
  types <- setNames(rep(c("Unmixed_Fluorescence", "Index", "Raw_Fluorescence"), c(3, 1, 2)), sprintf("$P%dTYPE", 1:6))
  expect_identical(markers_of(float_fcs(values, keywords = types)), dyes)
  colnames(values) <- c("Nd142Di", "Er170Di", "Cd106Di", "Cd110Di", "Ce140Di", "BCKG190Di")
  antigens <- c("142Nd_CD19", "170Er_CD3", "106Cd_CD45", "110Cd_CD45", "140Ce_Norm_beads", "190BCKG_Noise")
  expect_identical(markers_of(float_fcs(values, antigens = antigens)), antigens[1:2])
})

test_that("time is in seconds, and is not transformed", {
  for (name in c("Time", "HDR-T")) {
    values <- `colnames<-`(cbind(5 * 1:2000, linear), c(name, dyes))
    cells <- read_fcs(float_fcs(values, keywords = c("$TIMESTEP" = "0.01", "$P1TYPE" = "Time")))
    expect_equal(cells[[name]], 0.05 * 1:2000)
  }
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
  names(cohort)[1] <- "tube"
  expect_error(predict(model, cohort), "H02", class = "cellshift_other_scale")

  # Cells that are dim in every marker are a type, and not a sample on another scale.
  type <- rep(c("bright", "dim"), each = 500)
  ions <- data.frame(type, matrix(rexp(3000, ifelse(type == "dim", 1, 0.01)), 1000))
  expect_identical(cofactors_of(ions), c(5, 5, 5))
})

spillover <- rbind(c(1, 0.2, 0.01), c(0.05, 1, 0.1), c(0, 0.02, 1))
# An instrument counts in steps, which for BD's is the area scaling factor.
mixed <- `colnames<-`(0.81 * round(linear %*% spillover / 0.81), dyes)
unmixed <- `colnames<-`(mixed %*% solve(spillover), dyes)
stated <- c(SPILL = paste(c(3, dyes, t(spillover)), collapse = ","), "$CYT" = "LSRII")
rewritten <- c(stated, transformation = "applied")
values_in <- function(...) unname(t(as.matrix(read_fcs(...))))

test_that("a file is compensated once, whoever wrote it", {
  commas <- replace(stated, 1, paste(c(3, dyes, chartr(".", ",", sprintf("%.2f", t(spillover)))), collapse = ","))
  paths <- c(
    float_fcs(mixed, keywords = stated),
    float_fcs(mixed, keywords = commas),
    float_fcs(mixed, keywords = rewritten),
    float_fcs(unmixed, keywords = rewritten),
    float_fcs(unmixed, keywords = stated),
    float_fcs(unmixed, keywords = c(stated, "$ORIGINALITY" = "DataModified")),
    float_fcs(`colnames<-`(unmixed, paste0("Comp-", dyes)), keywords = stated)
  )
  expect_lt(max(abs(values_in(paths[1:3]) - unmixed[rep(1:2000, 3), ])), 0.02)
  expect_lt(max(abs(values_in(paths[-3]) - unmixed[rep(1:2000, 6), ])), 0.02)
  expect_error(read_fcs(paths), "may have compensated")
  transformed <- float_fcs(asinh(unmixed / 150), keywords = c(rewritten, "flowCore_$P2Rmax" = "8.2"))
  expect_lt(max(abs(values_in(transformed) - asinh(unmixed / 150))), 1e-6)

  few <- float_fcs(unmixed[1:20, ], keywords = rewritten)
  expect_error(read_fcs(few), "may have compensated")
  expect_identical(values_in(c(few, paths[4])), values_in(c(few, paths[4]), compensate = FALSE))
  expect_error(read_fcs(c(paths[1], float_fcs(mixed))), "no spillover")
  expect_error(read_fcs(float_fcs(mixed, keywords = replace(stated, 1, "3,FITC-A,PE-A,APC-A,1,0"))), "incomplete")
})

test_that("no gate, rounding or other matrix makes a file be compensated twice", {
  other <- mixed
  other[, 1:2] <- mixed[, 1:2] %*% solve(spillover[1:2, 1:2])
  for (values in list(unmixed, round(unmixed), round(unmixed, 1), other)) {
    for (gate in 1:4) {
      gated <- values[rep_len(1:4, 2000) == gate, ]
      read <- tryCatch(values_in(float_fcs(gated, keywords = rewritten)), cellshift_unclear_values = function(e) gated)
      expect_lt(max(abs(read - gated)), 0.02)
    }
  }
})

test_that("a spillover matrix may have been through read.csv()", {
  path <- float_fcs(mixed)
  csv <- withr::local_tempfile()
  for (names in list(dyes, paste(dyes, "::", stains))) {
    write.csv(`dimnames<-`(spillover, list(names, names))[3:1, ], csv)
    expect_lt(max(abs(values_in(path, compensate = read.csv(csv, row.names = 1)) - unmixed)), 0.02)
    expect_lt(max(abs(values_in(path, compensate = read.csv(csv)) - unmixed)), 0.02)
  }
})

test_that("a model of uncompensated files is not given compensated ones unasked", {
  path <- float_fcs(mixed, keywords = stated)
  plain <- read_fcs(path, compensate = FALSE)
  model <- fit_classifier(plain, rep_len(1:4, 2000), epochs = 40)
  expect_error(predict(model, path), "compensate = FALSE")
  model$preprocessing$compensation <- NULL
  expect_error(predict(model, path), "compensate = FALSE")
  expect_length(predict(model, plain, max_novelty = Inf), 2000)
})

test_that("a model of compensated files is not given uncompensated ones", {
  path <- float_fcs(mixed, keywords = stated)
  model <- suppressMessages(fit_classifier(read_fcs(path), rep_len(1:4, 2000), epochs = 40))
  model$preprocessing$origin <- "renamed"
  expect_error(predict(model, read_fcs(path, compensate = FALSE)), class = "cellshift_other_scale")
  done <- read_fcs(float_fcs(round(unmixed), keywords = rewritten), compensate = FALSE)
  expect_length(suppressMessages(predict(model, done, max_novelty = Inf)), 2000)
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

test_that("a flowFrame and a flowSet give what their files give, once they are said to be raw", {
  # They stand in for flowCore's classes. Its compensate() changes `exprs` alone, and leaves the keyword SPILL.
  here <- environment()
  new_class <- function(name, ...) methods::setClass(name, methods::representation(...), where = here)
  annotated <- new_class("AnnotatedTable", data = "data.frame")
  flow_frame <- new_class("flowFrame", exprs = "matrix", parameters = "AnnotatedTable", description = "list")
  flow_set <- new_class("flowSet", frames = "environment", phenoData = "AnnotatedTable")
  frame_of <- function(values) {
    parameters <- annotated(data = data.frame(name = colnames(values), desc = stains[match(colnames(values), dyes)]))
    keywords <- list(SPILL = `colnames<-`(spillover, dyes), "$TIMESTEP" = "0.01")
    flow_frame(exprs = values, parameters = parameters, description = keywords)
  }
  expected <- t(`colnames<-`(unmixed, stains))
  for (values in list(mixed, unmixed)) {
    expect_error(as_cell_set(frame_of(values)), "compensate = FALSE", class = "cellshift_unclear_values")
  }
  expect_equal(as.matrix(as_cell_set(frame_of(mixed), compensate = TRUE)), expected)
  fewer <- as_cell_set(frame_of(cbind(unmixed[, -1], Time = 1:2000)), compensate = FALSE)
  expect_equal(as.matrix(fewer), rbind(expected[-1, ], Time = 1:2000 / 100))
  expect_error(as_cell_set(t(mixed), compensate = TRUE), "applies to a flowFrame")

  sheet <- annotated(data = data.frame(arm = c("x", "y"), row.names = c("b.fcs", "a.fcs")))
  set <- flow_set(frames = list2env(list(a.fcs = frame_of(mixed[1:900, ]), b.fcs = frame_of(mixed))), phenoData = sheet)
  expect_error(individuality(set, "sample"), class = "cellshift_unclear_values")
  cells <- as_cell_set(set, compensate = TRUE)
  expect_equal(as.matrix(cells), expected[, c(1:2000, 1:900)])
  expect_identical(c(table(cell_data(cells)[c("sample", "arm")])), c(0L, 2000L, 900L, 0L))
  expect_identical(individuality(cells, "sample")$preprocessing$markers, stains)

  unstated <- frame_of(unmixed)
  unstated@description <- list(`$CYT` = "LSRII")
  expect_equal(as.matrix(as_cell_set(unstated)), expected)
  cytoset <- methods::setClass("cytoset", contains = "flowSet", where = here)
  expect_error(as_cell_set(cytoset()), "cytoset_to_flowSet")
  expect_error(individuality(new_class("GatingSet", pointer = "list")(), "sample"), "gs_pop_get_data")
})
