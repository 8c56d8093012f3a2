read_workbook <- function(path) {
  read <- function(sheet) as.data.frame(readxl::read_xlsx(path, sheet, trim_ws = FALSE, .name_repair = "minimal"))
  sapply(readxl::excel_sheets(path), read, simplify = FALSE)
}

through_workbook <- function(x, ...) {
  skip_if_not_installed("writexl")
  skip_if_not_installed("readxl")
  read_workbook(suppressMessages(write_tables(x, withr::local_tempfile(fileext = ".xlsx"), ...)))
}

test_that("a study's workbook has each table's numbers, and explains each column", {
  study <- planted_study()
  book <- through_workbook(study)
  expect_named(book, c("summary", "abundance", "distances", "genes", "gene_sets", "samples", "covariates", "columns"))
  tested <- as.data.frame(study$genes)[!is.na(study$genes$p.val), c("cluster", "gene", "estimate", "p.adj")]
  expect_equal(book$genes[names(tested)], tested, tolerance = 1e-14, ignore_attr = TRUE)
  expect_identical(book$distances$cluster, setdiff(study$distances$results$cluster, "gone"))
  expect_equal(through_workbook(study, untested = TRUE)$distances$estimate, study$distances$results$Dist.)
  expect_identical(book$columns$column, unlist(lapply(utils::head(book, -1), names), use.names = FALSE))
  estimates <- subset(book$columns, column == "estimate")
  expect_match(estimates$meaning[estimates$table == "distances"], "distance")
  expect_match(estimates$meaning[estimates$table == "abundance"], "log2 fold change")
  expect_message(write_tables(study$distances, withr::local_tempfile(fileext = ".csv")), "Left out 1 untested row")
})

test_that("text stays text, in a workbook and in CSV files", {
  skip_if_not(l10n_info()[["UTF-8"]])
  text <- c("SEPT2", "=1+1", "@SUM(A1)", "-LPS", "+IFN", "007", "-1", "a,\"b\"\nc", "\u03b3\u03b4 T", "<b>&amp;")
  table <- data.frame("=label" = factor(text), n = c(-1.5, 1e-300, NA, 4:10), check.names = FALSE)
  path <- write_tables(table, withr::local_tempfile(fileext = ".csv"))
  withr::defer(unlink(path))
  read <- utils::read.csv(path[1], check.names = FALSE, fileEncoding = "UTF-8-BOM")
  expect_named(read, c("'=label", "n"))
  expect_identical(read[[1]], replace(text, 2:5, paste0("'", text[2:5])))
  expect_equal(read$n, table$n)
  expect_identical(through_workbook(table)$table, replace(table, 1, list(text)))
})

test_that("sheets get names and sizes that Excel takes, and no table is lost", {
  long <- strrep("cohort ", 8)
  names <- c("a/b", "A:B", "a_b 1", "History", "columns", "'x'", paste(long, 1:2, long), "", "")
  book <- through_workbook(stats::setNames(lapply(seq_along(names), function(n) data.frame(n)), names))
  expect_equal(vapply(book[seq_along(names)], `[[`, 0, "n"), seq_along(names), ignore_attr = TRUE)
  expect_true(all(nchar(names(book)) <= 31 & !has_twin(tolower(names(book))) & !grepl("[/:']", names(book))))
  expect_identical(book$columns$table, utils::head(names(book), -1))

  local_mocked_bindings(excel_rows = 4)
  book <- through_workbook(data.frame(n = 1:9))
  expect_identical(lapply(book[1:3], `[[`, "n"), list(table = 1:4 + 0, "table 1" = 5:8 + 0, "table 2" = 9))
  expect_error(through_workbook(matrix(0, 1, 16385)), "16,384")
})

test_that("tables of any shape are written, and bad input is refused", {
  odd <- data.frame(id = 1:2, both = I(list(1:2, "a")), pair = I(matrix(1:4, 2)), row.names = c("x", "y"))
  book <- through_workbook(list(odd = odd, none = odd[0, ], scores = c(s1 = 0.5), left_out = NULL))
  expect_identical(
    book$odd,
    data.frame(name = c("x", "y"), id = 1:2 + 0, both = c("1, 2", "a"), pair = c("1, 3", "2, 4"))
  )
  expect_identical(dim(book$none), c(0L, 4L))
  expect_identical(book$scores, data.frame(name = "s1", value = 0.5))
  expect_error(write_tables(odd), "ends in .xlsx or .csv")
  expect_error(write_tables(odd, "tables.xls"), "ends in .xlsx or .csv")
  for (x in list(NULL, list(), mean, list(odd, mean), list(NULL))) {
    expect_error(write_tables(x, withr::local_tempfile(fileext = ".csv")), "must hold results or tables")
  }
})

test_that("no file is replaced unasked, or damaged by a failure", {
  folder <- withr::local_tempdir()
  study <- planted_study()
  writeLines("mine", file.path(folder, "t_genes.csv"))
  write <- function(...) suppressMessages(write_tables(study, file.path(folder, "t.csv"), ...))
  expect_error(write(), "t_genes.csv.*exists")
  expect_identical(dir(folder, all.files = TRUE, no.. = TRUE), "t_genes.csv")
  expect_setequal(basename(write(overwrite = TRUE)), dir(folder, all.files = TRUE, no.. = TRUE))

  skip_if_not_installed("writexl")
  path <- file.path(folder, "t.xlsx")
  writeLines("mine", path)
  expect_error(write_tables(data.frame(text = strrep("x", 40000)), path, overwrite = TRUE), "could not be written")
  expect_identical(readLines(path), "mine")
})

test_that("the glossary explains every column of every result", {
  calls <- suppressMessages(export_calls(withr::local_tempdir()))
  made <- environment(calls[[1]])
  cohort <- cbind(made$cohort, batch = ifelse(made$cohort$sample %in% c("H01", "T01"), "May", "June"))
  meta <- two_arms(per_arm = 5, types = c("B1", "B2", "T"))
  meta[c("lineage", "age")] <- list(substr(meta$type, 1, 1), match(meta$sample, unique(meta$sample)))
  genes <- function(...) gene_effects(counts_for(meta, 40), meta, "condition", "sample", ...)
  study <- function(...) compare_conditions(counts_for(meta, 40), meta, ..., gene_sets = list(a = paste0("g", 1:20)))
  more <- seeded(function() {
    list(
      study("condition", "sample", c("lineage", "type")),
      study(~ splines::ns(age, 2) + (1 | sample), clusters = "type"),
      combine_cohorts(list(a = genes("type"), b = genes("type"))),
      cross_check(made$effects, shuffles = 2, edger = rlang::is_installed("edgeR")),
      check_batches(as_marker_set(cohort, NULL, NULL, list()), "batch"),
      check_samples(cohort, fixed.effects = "batch", random.effects = "sample", clusters = "cell_type"),
      cluster_robustness(cohort, k = c(5, 10), seeds = 2),
      cell_abundance(gate_cells(cohort, list(Immune = ~ CD45 > 20))),
      gate_cells(clean_cells(made$raw, "Viability"), list(Immune = ~ CD45 > 20)),
      if (rlang::is_installed("survival")) signature_survival(rnorm(30), rexp(30), runif(30) < 0.8, gl(2, 15)),
      made$by_type(scDist_tree)
    )
  })
  results <- c(Filter(function(x) is.list(x) && any(grepl("cellshift|scDist", class(x))), lapply(calls, seeded)), more)
  sheets <- named_tables(results)
  expect_gt(length(unique(vapply(sheets, `[[`, "", "kind"))), 35)
  for (sheet in sheets) {
    columns <- names(sheet$table)
    meanings <- explain_columns(columns, sheet$kind)
    # Only a column that is named by the data may have the table's catch-all meaning.
    is_vague <- meanings %in% c(NA, explain_columns("*", sheet$kind))
    expect_identical(
      setdiff(columns[is_vague], if (sheet$kind == "clusters") names(cohort)),
      character(),
      info = sheet$kind
    )
  }
})

test_that("tidy() has broom's names too, and refuses what it would ignore", {
  study <- planted_study()
  table <- tidy(study$abundance, conf.int = TRUE)
  expect_identical(
    unname(table[c("std.error", "p.value", "adj.p.value", "conf.low", "conf.high")]),
    unname(as.data.frame(study$abundance)[c("se", "p.val", "p.adj", "low", "high")])
  )
  expect_false("conf.low" %in% names(tidy(study)))
  expect_identical(tidy(study, "genes"), tidy(study$genes))
  expect_identical(tidy(study$samples, "covariates"), study$samples$covariates, ignore_attr = TRUE)
  expect_error(tidy(study, exponentiate = TRUE), "exponentiate")
  expect_error(tidy(study$genes, conf.level = 0.9), "0.95")
  expect_error(tidy(study$gene_sets, conf.int = TRUE), "no 95% interval")
  expect_error(tidy(study$distances, "genes"), "choices")
})
