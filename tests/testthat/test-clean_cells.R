labelled <- function(cells, ...) quiet(clean_cells(cells, ..., drop = FALSE))$event.label
raw <- withr::with_seed(1, simulate_cytometry(2, 2, 2500, raw = TRUE))

test_that("a raw study loses its junk and keeps its cells, whole or in part", {
  cells <- activation()
  is_lost <- labelled(cells, "Hoechst-405") != "ok"
  is_junk <- cells$truth %in% c("debris", "doublet", "dead")
  is_good <- !is_junk & !is.na(cells$truth)
  expect_gt(mean(is_lost[is_junk]), 0.95)
  expect_lt(mean(is_lost[is_good]), 0.02)
  expect_lt(max(tapply(is_lost[is_good], cells$truth[is_good], mean)), 0.03)
  # In these two, a few stray events lie below the trigger's edge.
  for (sample in c("Activation_1", "Activation_7")) {
    own <- cells[, cells$sample == sample]
    expect_gt(mean(labelled(own, "Hoechst-405")[own$truth == "debris"] != "ok"), 0.85)
  }
  expect_warning(cluster_cells(cells[, 1:2000]), "look like debris", class = "cellshift_junk")

  kept <- cells[, !is_lost]
  kept$type <- ifelse(is.na(kept$truth), "unknown", kept$truth)
  for (controls in list("Activation_33", c("Activation_1", "Activation_9"))) {
    states <- marker_states(kept, "type", markers = "CD69", controls = controls)
    percent <- with(states[states$cluster == "CD4 T", ], setNames(percent.positive, sample))
    expect_lt(max(percent[c("Activation_2", "Activation_10")]), 3)
    expect_gt(min(percent[c("Activation_15", "Activation_16")]), 4)
  }
})

test_that("clean studies lose at most 1%", {
  for (name in c("aurora", "aml", "bodenmiller_bcrxl")) {
    expect_lt(mean(labelled(read_fcs(shared_path("data", "cyto", name))) != "ok"), 0.01)
  }
})

test_that("scatter that is noise, or that shows one population, makes no debris", {
  for (name in c("bd_fortessa.fcs", "bd_lsr2_hts.fcs", "beckman_coulter_two_datasets.lmd")) {
    cells <- read_fcs(shared_path("data", "fcs", name), compensate = FALSE, dataset = 1)
    expect_false(any(labelled(cells) == "debris"))
  }
})

test_that("real faults of the flow and real beads are found", {
  path <- function(name) shared_path("data", "cyto", "flow_anomaly", name)
  for (case in list(list("flowai_bcells1.fcs", 57000, 58250), list("flowcut_4.fcs", 23995, 23995))) {
    label <- labelled(quiet(read_fcs(path(case[[1]]), compensate = FALSE)))
    expect_true(all(label[-seq_len(case[[3]])] == "unstable flow"))
    expect_lt(mean(label[seq_len(case[[2]])] != "ok"), 0.05)
  }
  expect_identical(sum(labelled(read_fcs(path("cytofqc_raw.fcs"))) == "bead"), 150L)
})

test_that("planted junk of mass cytometry gets its reason, and dividing cells stay", {
  is_dividing <- raw$cell_type == "fibroblast"
  raw$Ir191Di[is_dividing] <- 2 * raw$Ir191Di[is_dividing]
  raw$Ir191Di[raw$sample == "H02"] <- raw$Ir191Di[raw$sample == "H02"] / 5
  truth <- ifelse(raw$cell_type %in% junk_reasons, raw$cell_type, "ok")
  label <- labelled(raw, "Viability")
  expect_gt(min(tapply(label == truth, raw$cell_type, mean)), 0.97)
  order <- withr::with_seed(1, sample(nrow(raw)))
  expect_identical(labelled(raw[order, ], "Viability", threads = 1), label[order])
})

test_that("large cells of flow cytometry are no doublets, and a change of rate or gain is no fault", {
  withr::local_seed(1)
  kind <- sample(c("small", "blast", "doublet", "debris"), 8000, TRUE, c(60, 15, 5, 20))
  height <- c(small = 5e4, blast = 1.1e5, doublet = 5e4, debris = 1e4)[kind] *
    rlnorm(8000, 0, ifelse(kind == "debris", 0.5, 0.1))
  width <- c(small = 1.1, blast = 1.4, doublet = 1.8, debris = 1)[kind] * rlnorm(8000, 0, 0.03)
  flow <- data.frame(
    sample = rep(1:2, each = 4000),
    "FSC-A" = height * width,
    "FSC-H" = height,
    row.names = NULL,
    check.names = FALSE
  )
  flow$CD45 <- ifelse(kind == "debris", 30, 3000) * rlnorm(8000, 0, 0.3)
  flow$Time <- cumsum(rexp(8000, rep(c(100, 5, 100), c(1000, 1000, 6000))))
  flow[flow$sample == 2, 2:3] <- flow[flow$sample == 2, 2:3] * 0.7
  expect_silent(lost <- tapply(labelled(flow) != "ok", kind, mean))
  expect_lt(max(lost[c("small", "blast")]), 0.02)
  expect_gt(min(lost[c("doublet", "debris")]), 0.9)
  flow$CD45[2401:2800] <- flow$CD45[2401:2800] / 2
  expect_identical(which(labelled(flow) == "unstable flow"), 2401:2800)
  expect_identical(labelled(flow, debris = 2e4, unstable = FALSE) == "debris", flow$`FSC-A` < 2e4)
  expect_length(ggplot2::ggplot_build(plot(quiet(clean_cells(flow))))$layout$layout$PANEL, 3)
})

test_that("each rule can be set or turned off, and does nothing without its evidence", {
  expect_identical(
    labelled(raw, "Viability", beads = FALSE, debris = FALSE, doublets = FALSE, dead = 4) == "dead",
    raw$Viability >= 4
  )
  expect_message(plain <- clean_cells(raw[1:15]), "no evidence")
  expect_identical(ncol(plain), nrow(raw))
  expect_message(clean_cells(raw), "dead by Viability")
  names(raw)[names(raw) == "Viability"] <- "DAPI"
  expect_message(clean_cells(raw), 'If\\s+"DAPI"')
  expect_false(any(labelled(raw[raw$cell_type != "dead", ], "DAPI") == "dead"))
  expect_error(clean_cells(raw, dead = 100), "viability")
  expect_error(clean_cells(raw, debris = NA), "debris")
  expect_error(clean_cells(raw, "Zombie"), "Zombie")
  expect_error(quiet(clean_cells(raw, debris = 1e9)), "No event")
})

test_that("the steps are recorded in printouts, models, files and methods", {
  folder <- withr::local_tempdir()
  write_fcs(raw, folder, by = "sample", columns = NULL)
  files <- read_fcs(folder, data.frame(file_name = dir(folder), batch = c(1, 2, 1, 2), control = c("a", "a", NA, NA)))
  expect_warning(fit_classifier(files, raw$cell_type, epochs = 1), class = "cellshift_junk")
  cleaned <- quiet(clean_cells(files, "Viability"))
  lost <- summary(cleaned)$lost
  expect_equal(
    as.matrix(lost[c("kept", junk_reasons)]),
    unclass(table(raw$sample, labelled(files, "Viability"))),
    ignore_attr = TRUE
  )
  cells <- align_batches(gate_cells(cleaned, list(Immune = ~ CD45 > 20, Other = ~ !Immune)), "batch", "control")
  cells <- unserialize(serialize(cells, NULL))
  expect_lt(length(serialize(cells, NULL)), sum(file.size(dir(folder, full.names = TRUE))) / 2)
  model <- expect_silent(fit_classifier(cells, "population", epochs = 2))
  model <- load_model(save_model(model, withr::local_tempfile()))
  steps <- "automatic\\s+cleaning.*2\\s+gates.*aligned\\s+12"
  expect_output(print(cells), steps)
  expect_output(print(model), steps)
  expect_match(paste(classifier_methods(model), collapse = " "), steps)
  keywords <- open_data_sets(write_fcs(cells, withr::local_tempfile()), NULL)[[1]]$keywords
  expect_match(paste(keywords[paste0("CELLSHIFT_", c("CLEANED", "GATED", "ALIGNED"))], collapse = " "), steps)
  written <- write_h5ad(cells[, 1:50], withr::local_tempfile(fileext = ".h5ad"))
  expect_length(grepRaw("automatic cleaning", readBin(written, "raw", 1e6)), 1)
  expect_identical(dim(read_h5ad(written)), dim(cells[, 1:50]))
  for (type in c("cleaning", "gates", "alignment")) {
    expect_s3_class(ggplot2::ggplot_build(plot(cells, type, sample = "T01")), "ggplot_built")
  }
  expect_match(paste(readLines(report(cells, withr::local_tempfile())), collapse = " "), steps)
  expect_error(plot(files), "not been cleaned")
})

test_that("check_samples() flags a share of junk that follows the condition, before cleaning or after", {
  raw <- withr::with_seed(1, simulate_cytometry(8, 0, 600, raw = TRUE))
  raw$arm <- raw$sample > "H04"
  raw$other <- as.integer(factor(raw$sample)) %% 2 == 0
  raw <- raw[!(raw$arm & raw$cell_type == "dead"), ]
  truth <- c(tapply(raw$cell_type %in% junk_reasons, raw$sample, mean))
  for (cells in list(as_events(raw), quiet(clean_cells(raw[rev(seq_len(nrow(raw))), ], "Viability")))) {
    flag <- function(checked) checked$covariates$flag[checked$covariates$column == "junk"]
    checked <- check_samples(cells, ~ arm + (1 | sample))
    expect_equal(checked$samples$junk, unname(truth[checked$samples$sample]), tolerance = 0.03)
    expect_identical(flag(checked), "follows the condition")
    expect_identical(flag(check_samples(cells, ~ other + (1 | sample))), "")
  }
})
