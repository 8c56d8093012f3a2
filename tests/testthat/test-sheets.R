folder <- withr::local_tempdir()
for (name in c("a1", "B2", "c3")) {
  integer_fcs(some_events(c("Time", "X(1)Di", "Y2Di"), 2), file.path(folder, paste0(name, ".fcs")))
}
as_file <- function(lines, ending = "\n") {
  path <- tempfile(tmpdir = folder, fileext = ".csv")
  writeBin(charToRaw(enc2utf8(paste0(lines, ending, collapse = ""))), path)
  path
}
with_sheet <- function(...) cell_data(read_fcs(folder, as_file(...)))
clean <- c("file_name,sample,group,dose", "c3.fcs,007,x y,1.5", "a1.fcs,1,\u00e9,2", "B2.fcs,2,x y,")

test_that("a sheet is matched by name", {
  expect_identical(
    with_sheet(clean)[c(1, 3, 5), c("sample", "group", "dose")],
    data.frame(
      sample = as_labels(c("2", "1", "007")),
      group = as_labels(c("x y", "\u00e9", "x y")),
      dose = c(NA, 2, 1.5),
      row.names = c(1L, 3L, 5L)
    )
  )
})

test_that("a sheet saved by Excel gives the same result", {
  expected <- with_sheet(clean)
  semicolons <- sub("1.5", "1,5", chartr(",", ";", clean), fixed = TRUE)
  expect_identical(with_sheet(c(paste0("\ufeff", semicolons[1]), semicolons[-1]), "\r\n"), expected)
  expect_identical(with_sheet(c("Samples;;;", "", semicolons[1:2], ";;;", semicolons[3:4], ";;;", "")), expected)
  expect_identical(with_sheet(c("My samples", gsub(",", " , ", clean))), expected)
  expect_identical(with_sheet(chartr(",", "\t", c(toupper(clean[1]), sub(".fcs", ".FCS", clean[-1])))), expected)
  expect_identical(with_sheet(c(clean[1], paste0("C:\\data\\", sub(".fcs", "", tolower(clean[-1]))))), expected)
  expect_identical(cell_data(read_fcs(folder, as_file(clean)), "Group")$Group, expected$group)

  panel <- c("fcs_colname,antigen,marker_class", "X(1)Di,CD3,type", "Y2Di,pS6,state")
  loose <- c("\ufeffChannel; Antigen ;Marker Class", "y2di;pS6;State.", ";;", "X.1.Di ;CD3;TYPE")
  expect_identical(read_fcs(folder, panel = as_file(loose)), read_fcs(folder, panel = as_file(panel)))
})

test_that("what is unlisted, missing or ambiguous is named", {
  expect_message(expect_identical(levels(with_sheet(clean[-2])$sample), c("1", "2")), "not read 'c3.fcs'")
  expect_error(with_sheet(c(clean, "d4.fcs,3,x y,1")), "lists 'd4.fcs', which is not among")
  expect_error(with_sheet(c(clean, clean[2])), "more than once")
  expect_error(with_sheet(sub("\u00e9", "X Y", clean)), "differ only in case")
  expect_error(with_sheet(sub("1.5", "\"1,500\"", clean, fixed = TRUE)), "decimals or thousands")
  expect_error(with_sheet(sub("007", "", clean)), "no sample for 'c3.fcs'")
  expect_error(with_sheet(sub("x y", "x, y", clean)), "same number of fields")
  expect_message(expect_identical(unique(with_sheet(sub("1.5", "n/a", clean))$dose), c(NA, 2)), "as missing")
  expect_warning(as_numbers(c(1:3, "about 6"), "age", FALSE), "about 6")
  expect_error(with_sheet(c("group,dose", "x,1")), "No column")
  expect_error(with_sheet(sub("dose", "Group", clean)), "more than one column")
})

test_that("an uneven row is refused with the way out, wherever it is", {
  withr::local_options(cli.condition_width = Inf)
  panel <- c("channel,antigen,type", "Time,,none", "X(1)Di,CD3,type", "Y2Di,pS6,state")
  for (row in 2:4) {
    shortened <- function(lines) replace(lines, row, sub(",[^,]*$", "", lines[row]))
    error <- expect_error(with_sheet(shortened(clean)), "same number of fields")
    expect_no_match(conditionMessage(error), "fill=")
    expect_error(read_fcs(folder, panel = as_file(shortened(panel))), "same number of fields")
  }
})

test_that("a mistyped channel gets a suggestion, even if it is the panel's only one", {
  expect_error(read_fcs(folder, panel = data.frame(channel = "Y3Di")), "Did you mean \"Y2Di\"")
})

test_that("every encoding that Excel writes gives the same labels", {
  for (label in c(
    "Z\u00fcrich",
    "Gen\u00e8ve",
    "5 \u00b5M",
    "37 \u00b0C",
    "Jos\u00e9\u2019s",
    "\u00c5rhus",
    "M\u00fcller\u2013B"
  )) {
    lines <- paste0(sub("\u00e9", label, clean), "\r\n", collapse = "")
    for (encoding in c("UTF-8", "CP1252", "UTF-16LE", "UTF-16BE")) {
      path <- withr::local_tempfile(fileext = ".csv")
      writeBin(iconv(paste0(if (encoding != "CP1252") "\ufeff", lines), "UTF-8", encoding, toRaw = TRUE)[[1]], path)
      expect_identical(as.character(cell_data(read_fcs(folder, path))$group[3]), label)
    }
  }
})

test_that("an Excel file gives its cells' types", {
  skip_if_not_installed("readxl")
  path <- readxl::readxl_example("datasets.xlsx")
  expect_equal(unname(as.list(read_sheet(path, "sheet"))), unname(as.list(readxl::read_excel(path))))
})

test_that("columns get their types, and labels that look like numbers keep theirs", {
  sheet <- read_sheet(
    as_file(c("sample;sample_day;dose;well;ok;note", "1;1;1e5;007;TRUE;\"a \"\"b\"\"; c\"", "2;14;2,5E-3;08;false;x")),
    "sheet"
  )
  expected <- list(c("1", "2"), c(1, 14), c(1e5, 0.0025), c("007", "08"), c(TRUE, FALSE), c("a \"b\"; c", "x"))
  expect_identical(unname(as.list(sheet)), expected)
  expect_identical(read_sheet(as_file(c("a;dose", "x;1 200", "y;\uff15")), "sheet")$dose, c(1200, 5))
  expect_error(read_sheet(as_file(c("a;dose", "x;1.500", "y;2,5")), "sheet"), "both points and commas")
})

test_that("a decomposed file name matches a composed one", {
  expect_identical(match_files("Zo\u00eb.fcs", c("/data/Zoe.fcs", "/data/Zoe\u0308.fcs")), 2L)
})

test_that("a sheet's column is set and removed by its name in any case", {
  cells <- read_fcs(folder, as_file(clean))
  columns <- names(cell_data(cells))
  for (values in list(letters[1:6], LETTERS[1:6])) {
    cells$Group <- values
    expect_identical(list(cells$Group, cells$group), list(values, values))
    expect_setequal(names(cell_data(cells)), columns)
    cells <- cells[, 1:6]
  }
  cells$Dose <- NULL
  expect_setequal(names(cell_data(cells)), setdiff(columns, "dose"))
  # Other columns differ by their case, as in any table.
  cells$note <- "first"
  cells$Note <- "second"
  expect_identical(unique(cells$note), "first")
})

test_that("commas within the fields of a sheet do not separate them", {
  for (separator in c(";", "\t")) {
    lines <- gsub("|", separator, c("file|dose, mg|bmi, kg/m2", "a|1,5|20,1", "b|2,5|22,4"), fixed = TRUE)
    expected <- list2DF(list(file = c("a", "b"), "dose, mg" = c(1.5, 2.5), "bmi, kg/m2" = c(20.1, 22.4)))
    expect_identical(read_sheet(as_file(lines), "sheet"), expected)
  }
  expect_identical(
    read_sheet(as_file(c("file,stain", "a,CD3;FITC", "b,CD4;PE")), "sheet")$stain,
    c("CD3;FITC", "CD4;PE")
  )
})

test_that("one odd letter is enough for Windows-1252", {
  path <- withr::local_tempfile()
  writeBin(iconv("file,group\r\na,5 \u00b5M\r\nb,0 \u00b5M\r\n", "UTF-8", "CP1252", toRaw = TRUE)[[1]], path)
  expect_identical(read_sheet(path, "sheet")$group, c("5 \u00b5M", "0 \u00b5M"))
})
