set.seed(1)
instruments <- function() read.csv(shared_path("data", "fcs", "expected.csv"))
instrument_file <- function(name) shared_path("data", "fcs", name)

test_that("every instrument's file has its expected shape and sums", {
  expected <- instruments()
  for (row in split(expected, expected$file)) {
    values <- as.matrix(read_fcs(instrument_file(row$file), raw = TRUE, dataset = 1))
    expect_identical(dim(values), c(row$channels, row$events))
    sums <- c(sum(values[1, ]), sum(values[nrow(values), ]), sum(values))
    expect_relative(sums, c(row$sum_first, row$sum_last, row$sum_all), 1e-12)
  }
})

test_that("scaling agrees with FlowIO's", {
  for (name in c("gatingml_data1.fcs", "bd_fortessa.fcs", "flowio_3fitc_4pe.fcs", "beckman_coulter_two_datasets.lmd")) {
    theirs <- python_peer("files.read_fcs", list(), path = instrument_file(name), lenient = TRUE, events = 500)
    cells <- read_fcs(instrument_file(name), compensate = FALSE, name_by = "channel", dataset = 1)
    expect_identical(rownames(cells), theirs$channels)
    expect_relative(c(as.matrix(cells[, 1:500])), as.numeric(theirs$values), 1e-12)
  }
})

test_that("later data sets can be chosen, or all read as samples", {
  path <- instrument_file("beckman_coulter_two_datasets.lmd")
  expect_message(read_fcs(path), "first data set")
  expect_identical(dim(read_fcs(path, dataset = 2)), c(8L, 18110L))
  expect_error(read_fcs(path, dataset = 3), "has 2 data sets")

  values <- lapply(1:2, function(well) some_events(c("A", "B")))
  wells <- Map(integer_fcs, values, tempfile(c("a", "b")), keywords = list(c("$NEXTDATA" = "1000"), NULL))
  bytes <- lapply(wells, readBin, "raw", 1000)
  plate <- file.path(withr::local_tempdir(), "plate.fcs")
  writeBin(c(bytes[[1]], raw(1000 - length(bytes[[1]])), bytes[[2]]), plate)
  cells <- read_fcs(plate, dataset = "all")
  expect_identical(t(as.matrix(cells)), do.call(rbind, values))
  expect_identical(levels(cell_data(cells)$sample), c("plate#1", "plate#2"))
})

test_that("compensation undoes the file's spillover, or a given one", {
  true <- some_events(c("FSC", "A", "B")) * 10
  spillover <- matrix(c(1, 0.1, 0.3, 1), 2, dimnames = list(c("B", "A"), c("B", "A")))
  seen <- true
  seen[, c("B", "A")] <- round(true[, c("B", "A")] %*% spillover)
  path <- integer_fcs(seen, withr::local_tempfile(), c("", "CD3", "CD4"), c(SPILL = "2,B,A,1,0.3,0.1,1"))
  compensated <- function(...) t(as.matrix(read_fcs(path, name_by = "channel", ...)))
  expect_equal(compensated(compensate = TRUE), true, tolerance = 1e-12)
  by_antigen <- `dimnames<-`(spillover, list(c("CD4", "CD3"), c("CD4", "CD3")))
  expect_equal(compensated(compensate = by_antigen[2:1, ]), true, tolerance = 1e-12)
  expect_equal(compensated(), true, tolerance = 1e-12)
  expect_identical(compensated(compensate = FALSE), seen)
  expect_identical(compensated(raw = TRUE), seen)

  expect_error(compensated(compensate = 100 * spillover), "percentages")
  expect_error(compensated(compensate = `colnames<-`(spillover, c("B", "Z"))), "names \"Z\"")
  expect_error(compensated(compensate = TRUE, raw = TRUE), "cannot be compensated")
  expect_error(read_fcs(instrument_file("flowcal_data001.fcs"), compensate = TRUE), "has no spillover")
})

test_that("files are aligned by name, and what some lack is reported", {
  folder <- withr::local_tempdir()
  first <- some_events(c("Time", "A", "B", "C", "D", "E"))
  second <- some_events(c("D", "B", "A", "Time", "C"))
  integer_fcs(first, file.path(folder, "1.fcs"), c("", "CD3", "CD4", "DNA", "DNA", "CD8"))
  integer_fcs(second, file.path(folder, "2.FCS"), c("DNA", "cd4", "CD3", "", "DNA"))
  expect_warning(cells <- read_fcs(folder), "\"CD8\" is not in '2.FCS'")
  expect_identical(rownames(cells), c("Time", "CD3", "CD4", "DNA (C)", "DNA (D)"))
  expect_identical(unname(t(as.matrix(cells))), unname(rbind(first[, 1:5], second[, colnames(first)[1:5]])))
  expect_identical(rownames(cells[c("B", "CD3"), ]), c("CD4", "CD3"))
  expect_error(cells["DNA", ], "could mean")
  found <- individuality(cells, "sample", k = 5)
  expect_identical(found$preprocessing$left_out, c("Time", "DNA (C)", "DNA (D)"))
  expect_identical(individuality(as.data.frame(cells), "sample", k = 5, markers = c("CD3", "CD4"))$scores, found$scores)
})

test_that("a channel that holds another antigen in some files is not merged in silence", {
  folder <- withr::local_tempdir()
  integer_fcs(some_events(c("A", "B")), file.path(folder, "1.fcs"), c("CD3", "CD4"))
  integer_fcs(some_events(c("A", "B")), file.path(folder, "2.fcs"), c("CD3", "CD8"))
  expect_warning(expect_identical(rownames(read_fcs(folder)), "CD3"), "Left out 2 channels")
  expect_message(by_channel <- read_fcs(folder, name_by = "channel"), "different antigens")
  expect_identical(feature_data(by_channel)$marker_class, c(NA, "none"))
  panel <- data.frame(channel = "B", antigen = "CD4")
  expect_error(read_fcs(folder, panel = panel), "different antigens")
  expect_identical(feature_data(read_fcs(folder, panel = panel, name_by = "channel"))$marker_name, c("CD3", "CD4"))
  expect_error(read_fcs(folder, panel = data.frame(channel = c("A", "Z"))), "names \"Z\", which is missing")
})

test_that("integer intensities get asinh, and time is no feature", {
  folder <- withr::local_tempdir()
  for (name in 1:6) {
    integer_fcs(some_events(c("Time", "FL1", "FL2", "FL3")) %% 15, file.path(folder, paste0(name, ".fcs")))
  }
  cells <- read_fcs(folder, data.frame(file = 1:6, condition = c("a", "b")))
  out <- scDist(cells, fixed.effects = "condition", random.effects = "sample")
  expect_identical(out$analysis$normalize, "asinh")
  expected <- scDist(asinh(as.matrix(cells)[-1, ] / 5), cell_data(cells), "condition", "sample", normalize = "none")
  expect_equal(out$results, expected$results, tolerance = 1e-6)
  design <- list(cells, fixed.effects = "condition", random.effects = "sample")
  by_set <- do.call(gene_set_distances, c(design, list(gene_sets = list(last = c("FL2", "FL3")))))
  expect_equal(by_set$p.val, do.call(scDist, c(design, list(features = 3:4)))$results$p.val)
})

test_that("a folder and two sheets give scores and a paired distance, as memory does", {
  cells <- bodenmiller()
  table <- as.data.frame(cells)
  state <- rownames(cells["state", ])
  expect_length(state, 14)
  analyse <- function(x, markers, genes = x, meta = NULL) {
    set.seed(1)
    model <- fit_abnormality(x, table$condition == "Ref", markers, "sample", epochs = 5)
    classifier <- fit_classifier(x, "condition", markers, epochs = 5)
    list(
      abnormality_scores(model, x, by = c("donor", "condition")),
      suppressMessages(predict(classifier, x, "prob")),
      individuality(x, "sample", markers)$similarity,
      scDist(genes, meta, "condition", "donor", features = markers, normalize = "asinh", ref_level = "Ref")$results
    )
  }
  found <- analyse(cells, "state")
  expect_equal(found, analyse(table, state, as.matrix(cells), cell_data(cells)), tolerance = 1e-6)
  expect_lt(found[[4]]$p.val, 1e-4)

  some <- sample(ncol(cells), 3000)
  expect_identical(as.matrix(cells[c("pS6", "CD3"), some]), as.matrix(cells)[c("pS6", "CD3"), some])
  expect_identical(cell_data(cells[, some], "donor")$donor, table$donor[some])
  model <- fit_abnormality(cells, epochs = 1)
  expect_message(scores <- abnormality_scores(model, cells[, table$sample == "Ref2"], "sample"), "no p-values")
  expect_equal(scores$sample, "Ref2")
})

test_that("a damaged file is named, before anything large is allocated", {
  path <- withr::local_tempfile(pattern = "broken")
  refuses <- function(problem) expect_error(read_fcs(path), paste0("broken.*", problem), class = "cellshift_bad_file")
  withr::local_options(cli.condition_width = Inf)
  bytes <- readBin(integer_fcs(some_events(c("A", "B")), path), "raw", 1e4)
  for (length in c(20, 100, length(bytes) - 1)) {
    writeBin(bytes[seq_len(length)], path)
    refuses("truncated")
  }
  integer_fcs(some_events("A"), path, keywords = c("$TOT" = "99999999999999"))
  refuses("claims 99999999999999 events")
  integer_fcs(some_events("A"), path, keywords = c("$PAR" = "99999999999"))
  refuses("lacks the keyword .P2B")
  writeLines("a,b", path)
  refuses("not an FCS file")
})

test_that("a file that changed or vanished is an error", {
  path <- integer_fcs(some_events(c("A", "B")), withr::local_tempfile())
  cells <- unserialize(serialize(read_fcs(path), NULL))
  expect_identical(dim(withr::with_dir(R.home(), as.matrix(cells))), c(2L, 30L))
  integer_fcs(some_events(c("A", "B")), path)
  Sys.setFileTime(path, Sys.time() + 1)
  expect_error(as.matrix(cells), "has changed", class = "cellshift_bad_file")
  unlink(path)
  expect_error(as.matrix(cells), "no longer there")
})

test_that("instruments' odd keywords lose no events and bend no values", {
  values <- some_events(c("A", "B"))
  path <- integer_fcs(values, withr::local_tempfile(), c("IFN?", ""), c("$TOT" = "0"))
  bytes <- readBin(path, "raw", 1e4)
  writeBin(replace(bytes, match(charToRaw("?"), bytes), as.raw(0xB5)), path)
  expect_identical(t(as.matrix(read_fcs(path))), `colnames<-`(values, c("IFN\u00b5", "B")))

  bytes <- readBin(write_fcs(values, path, overwrite = TRUE), "raw", 1e4)
  writeBin(replace(bytes, grepRaw("P1E/0", bytes) + 4, charToRaw("4")), path)
  expect_warning(expect_identical(t(as.matrix(read_fcs(path))), values), "logarithmic")
})

test_that("$ reads and sets the cells' columns, and clusters keep to their cells", {
  cells <- downsample_cells(bodenmiller(), cells_per_sample = 20)
  expect_identical(cells$condition, cell_data(cells)$condition)
  cells$condition <- rev(cells$condition)
  expect_identical(as.character(cell_data(cells)$condition[1]), "Ref")
  expect_error(cells$score <- 1:3, "320 values")
  clusters <- cluster_cells(cells, "type", k = 10)
  expect_identical(fit_classifier(cells, clusters, epochs = 1)$classes, levels(clusters$cluster))
  expect_error(cell_abundance(cells[, 320:1], clusters), "other cells")
})
