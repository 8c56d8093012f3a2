set.seed(1)
cohort <- simulate_cytometry(healthy = 2, tumours = 1, cells = 40)
added <- list(score = c(NA, runif(119)), "odd/|name" = factor(c(NA, rep_len(c("a/b", "\u00e9 \"c\""), 119))))

test_that("FlowIO reads an FCS file back equal", {
  path <- write_fcs(cohort, withr::local_tempfile(), add = added, columns = NULL, precision = "double")
  theirs <- python_peer("files.read_fcs", list(), path = path)
  expected <- cbind(as.matrix(cohort[-(1:3)]), added$score, c(0, as.integer(added[[2]])[-1]))
  expect_identical(theirs$channels, c(names(cohort)[-(1:3)], names(added)))
  expect_equal(matrix(as.numeric(theirs$values), 120, byrow = TRUE), unname(expected), tolerance = 0)
  expect_identical(jsonlite::fromJSON(theirs$text$cellshift_p14_labels), levels(added[[2]]))
  path <- write_fcs(path, withr::local_tempfile(), columns = NULL)
  expect_identical(jsonlite::fromJSON(feature_data(path)$labels[14]), levels(added[[2]]))
  expect_identical(individuality(path, cohort$sample)$preprocessing$left_out, names(added))
})

test_that("an instrument's file keeps its values, names and spillover", {
  cells <- read_fcs(shared_path("data", "cyto", "flowsom_68983", "68983.fcs"), compensate = FALSE)[-1, 300:1]
  path <- write_fcs(cells, withr::local_tempfile(), columns = NULL)
  theirs <- python_peer("files.read_fcs", list(), path = path)
  expect_identical(as.numeric(theirs$values), c(as.matrix(cells)))
  expect_identical(
    theirs[c("channels", "antigens")],
    setNames(as.list(feature_data(cells)[1:2]), c("channels", "antigens"))
  )
  compensated <- read_fcs(shared_path("data", "cyto", "flowsom_68983"), compensate = TRUE)[-1, 300:1]
  expect_identical(as.matrix(read_fcs(path, compensate = TRUE)), as.matrix(compensated))
  expect_identical(as.matrix(read_fcs(path)), as.matrix(compensated))
  write_fcs(compensated, path, columns = NULL, precision = "double", overwrite = TRUE)
  for (compensate in list("auto", TRUE)) {
    expect_identical(as.matrix(read_fcs(path, compensate = compensate)), as.matrix(compensated))
  }
})

test_that("files by sample stay in their folder", {
  folder <- withr::local_tempfile()
  paths <- write_fcs(cohort, folder, by = rep(c("../up", "b"), 60), precision = "double")
  expect_identical(basename(paths), dir(folder)[match(c("_._up.fcs", "b.fcs"), dir(folder))])
  expect_identical(as.matrix(read_fcs(paths[2]))["CD3", ], cohort$CD3[c(FALSE, TRUE)])
  expect_error(write_fcs(cohort, folder, by = rep(c("a", "A"), 60)), "same file")
})

test_that("anndata reads an h5ad file back equal", {
  add <- list(
    score = added$score,
    label = added[[2]],
    count = c(1:119, NA),
    flag = c(NA, rep(TRUE, 119)),
    all = !logical(120)
  )
  path <- write_h5ad(cohort, withr::local_tempfile(), add = add)
  theirs <- python_peer("files.read_h5ad", list(), path = path)
  expect_identical(as.numeric(theirs$values), c(t(cohort[-(1:3)])))
  expect_identical(theirs$cells, as.character(0:119))
  expect_identical(theirs$genes, names(cohort)[-(1:3)])
  as_text <- function(values) if (is.factor(values)) as.character(values) else values
  expect_equal(theirs$obs, lapply(c(cohort[1:3], add), as_text), tolerance = 1e-15)
  expect_identical(unlist(theirs$types[4:8], use.names = FALSE), c("float64", "category", "Int32", "boolean", "bool"))

  kang <- read_h5ad(shared_path("data", "h5ad", "made_kang_csc_gzip.h5ad"))[200:1, 50:1]
  theirs <- python_peer("files.read_h5ad", list(), path = write_h5ad(kang, path, columns = NULL, overwrite = TRUE))
  expect_identical(matrix(as.numeric(theirs$values), 200, dimnames = list(theirs$genes, theirs$cells)), as.matrix(kang))
  expect_error(write_h5ad(cohort, withr::local_tempfile(), add = added), "cannot have a column called")
})

test_that("writers replace only when told to, never their source, and leave nothing partial", {
  for (format in list(c(write_fcs, read_fcs), c(write_h5ad, read_h5ad))) {
    write <- format[[1]]
    folder <- withr::local_tempdir()
    source <- write(cohort, file.path(folder, "source"))
    target <- write(cohort[1:5, ], file.path(folder, "target"))
    before <- tools::md5sum(target)
    cells <- format[[2]](source)
    expect_error(write(cells, target), "exists")
    expect_error(write(cells, file.path(folder, ".", "source"), overwrite = TRUE), "is being read")
    unlink(source)
    expect_error(write(cells, target, overwrite = TRUE), "no longer there")
    expect_identical(dir(folder, all.files = TRUE, no.. = TRUE), "target")
    expect_identical(tools::md5sum(target), before)
  }
})

test_that("a cell_set becomes a table", {
  cells <- read_h5ad(write_h5ad(cohort, withr::local_tempfile()))
  table <- as.data.frame(cells)
  expect_identical(table[-(1:3)], `rownames<-`(cohort[-(1:3)], colnames(cells)))
  expect_identical(scDist(cells, fixed.effects = "group", random.effects = "sample")$analysis$normalize, "asinh")
  expect_identical(table$group, cohort$group)
  cell_data(cells)$CD3 <- 1
  expect_identical(as.data.frame(cells)[c("CD3.1", "CD3")], data.frame(CD3.1 = 1, table["CD3"]))
})

keywords_of <- function(path) open_data_sets(path, NULL)[[1]]$keywords

test_that("long whole numbers survive an FCS file", {
  records <- 48213077 + 0:119
  written <- function(...) unname(as.matrix(read_fcs(write_fcs(..., path = withr::local_tempfile())))["record", ])
  expect_message(expect_identical(written(cohort, add = list(record = records)), records), "double precision")
  expect_message(expect_identical(written(cbind(cohort, record = as.integer(records))), records), "double precision")
  expect_error(written(cohort, add = list(record = records), precision = "single"), "would change")
  skip_if_not_installed("bit64")
  expect_identical(written(cohort, add = list(record = bit64::as.integer64(1:120))), 1:120 + 0)
  expect_identical(written(cbind(cohort, record = bit64::as.integer64(1:120))), 1:120 + 0)
})

test_that("files by sample share their ranges, and keep their own dates and time steps", {
  source <- withr::local_tempdir()
  events <- lapply(c(a = 1, b = 20), function(gain) gain * some_events(c("Time", "FL1")))
  for (name in names(events)) {
    run <- c("$DATE" = "01-MAR-2020", "$BTIM" = if (name == "a") "10:00:00" else "11:30:00", "$TIMESTEP" = "0.01")
    integer_fcs(events[[name]], file.path(source, paste0(name, ".fcs")), keywords = run)
  }
  for (raw in c(FALSE, TRUE)) {
    cells <- read_fcs(source, raw = raw)
    paths <- write_fcs(cells, withr::local_tempfile(), list(score = c(1:59, 900)), columns = NULL, by = "sample")
    found <- sapply(paths, function(path) keywords_of(path)[c("$P2R", "$P3R", "$DATE", "$BTIM")], USE.NAMES = FALSE)
    expect_identical(as.numeric(found[1:2, ]), c(32768, 1024, 32768, 1024))
    expect_identical(c(found[3:4, ]), c("01-MAR-2020", "10:00:00", "01-MAR-2020", "11:30:00"))
    expect_equal(as.matrix(read_fcs(paths[2]))["Time", ], events$b[, "Time"] / 100, tolerance = 1e-6)
  }
  joined <- keywords_of(write_fcs(cells, withr::local_tempfile()))
  expect_identical(intersect(c("$DATE", "$BTIM"), names(joined)), "$DATE")
})

test_that("overwriting keeps a file's mode, and follows a link", {
  skip_on_os("windows")
  folder <- withr::local_tempdir()
  target <- write_h5ad(cohort[1:5, ], file.path(folder, "target"))
  Sys.chmod(target, "640", use_umask = FALSE)
  file.symlink("target", link <- file.path(folder, "link"))
  write_h5ad(cohort, link, overwrite = TRUE)
  expect_identical(c(Sys.readlink(link), format(file.mode(target))), c("target", "640"))
  expect_identical(ncol(read_h5ad(target)), 120L)
  expect_error(write_h5ad(read_h5ad(target), link, overwrite = TRUE), "is being read")
  unlink(target)
  write_h5ad(cohort, link)
  expect_identical(ncol(read_h5ad(target)), 120L)
})

test_that("a table and its matrix are written the same way round", {
  markers <- cohort[-(1:3)]
  genes <- as.data.frame(counts_for(two_arms(cells = 5), 23))
  for (x in list(markers, as.matrix(markers), t(markers))) {
    expect_identical(dim(read_h5ad(write_h5ad(x, withr::local_tempfile()))), c(12L, 120L))
    expect_identical(dim(read_fcs(write_fcs(x, withr::local_tempfile()))), c(12L, 120L))
  }
  for (x in list(genes, as.matrix(genes))) {
    expect_identical(rownames(read_h5ad(write_h5ad(x, withr::local_tempfile()))), rownames(genes))
  }
})

test_that("a table that could lie either way round is asked about, whatever its shape", {
  written <- function(x, ...) dimnames(read_h5ad(write_h5ad(x, withr::local_tempfile(), ...)))
  named <- matrix(rnorm(600), 200, dimnames = list(paste0("r", 1:200), c("a", "b", "c")))
  counts <- matrix(rpois(600, 2), 200, dimnames = list(NULL, c("a", "b", "c")))
  with_symbols <- data.frame(gene = rownames(named), counts)
  for (x in list(named, named[1:4, ], counts, counts[1:2, ], with_symbols)) {
    expect_error(written(x), "cells_in")
  }
  expect_identical(written(named, cells_in = "columns"), dimnames(named))
  expect_identical(written(named, cells_in = "rows"), rev(dimnames(named)))
  expect_identical(written(counts, cells_in = "columns")[[2]], colnames(counts))
  expect_identical(written(with_symbols, cells_in = "rows")[[1]], colnames(counts))
  expect_identical(written(data.frame(sample = c("x", "y"), counts))[[1]], colnames(counts))
  expect_error(written(named, cells_in = "cells"), "choices")
  expect_error(written(as_cell_set(named), cells_in = "rows"), "plain table")
})

test_that("text survives the C locale", {
  withr::local_locale(c(LC_CTYPE = "C"))
  label <- rawToChar(as.raw(c(0xce, 0xb3, 0xce, 0xb4)))
  cells <- transform(cohort, kind = rep(c(label, "other"), 60))
  names(cells)[4] <- label
  same <- function(text) expect_identical(charToRaw(as.character(text)), charToRaw(label))
  again <- read_h5ad(write_h5ad(cells, withr::local_tempfile()))
  same(again$kind[1])
  same(rownames(again)[1])
  same(rownames(read_fcs(write_fcs(cells, withr::local_tempfile())))[1])
  model <- fit_classifier(cells, "kind", epochs = 1)
  loaded <- load_model(save_model(model, withr::local_tempfile()))
  same(loaded$classes[2])
  expect_identical(unname(predict(loaded, cells, "prob")), unname(predict(model, cells, "prob")))
})

test_that("a picture that was cut short stops a report", {
  path <- withr::local_tempfile()
  writeBin(as.raw(c(0x89, 0x50, 0x4e, 0x47, rep(0, 40))), path)
  expect_error(read_png(path, "Distances"), "could not be written")
})
