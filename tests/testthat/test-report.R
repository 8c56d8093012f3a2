skip_if_not_installed("xml2")

field <- function(page, name) {
  texts(page, sprintf("//dt[.='%s']/following-sibling::dd[1]", name))
}

expect_methods <- function(page, says, lacks = character()) {
  methods <- paste(texts(page, "//p[@class='methods']"), collapse = " ")
  for (phrase in says) {
    testthat::expect_match(methods, phrase, fixed = TRUE)
  }
  testthat::expect_no_match(methods, "\\bNA\\b")
  for (phrase in c(lacks, "NULL", "Inf", "character(0)")) {
    testthat::expect_no_match(methods, phrase, fixed = TRUE)
  }
}

# Without the plots of single types, which take most of the time.
brief_page <- function(...) {
  page_of(scDist(...), clusters = character())
}

set.seed(1)
meta <- two_arms(types = c("B", "T", "rare"))
meta <- meta[meta$type != "rare" | meta$sample == "s1", ]
values <- with_shift(noise_for(meta), meta$condition == "stim" & meta$type == "T", 6)
out <- scDist(values, meta, "condition", c("donor", "sample"), "type")
cohort <- simulate_cytometry(healthy = 3, tumours = 4, cells = 100)

test_that("a page of distances has the findings, the table, the plots and the methods, and loads nothing", {
  seed <- .Random.seed
  devices <- grDevices::dev.list()
  expect_silent(page <- withr::with_options(list(bitmapType = "Xlib"), page_of(out)))
  expect_identical(.Random.seed, seed)
  expect_identical(grDevices::dev.list(), devices)

  table <- table_of(page, "Distances")
  expect_identical(table$cluster, c("T", "B", "rare"))
  expect_equal(table[c("estimate", "p.adj")], signif(out$results[table$cluster, c(1, 5)], 4), ignore_attr = TRUE)
  expect_identical(table$note[3], "too few cells: 15 of the 20 needed")
  expect_identical(field(page, "Model"), "y ~ condition + (1 | donor) + (1 | sample)")
  expect_match(texts(page, "//section[@id='findings']"), "1 of 2 tested cell types changed in state, led by T.*in rare")
  expect_methods(
    page,
    c(format(packageVersion("cellshift")), "60 genes", "stim vs ctrl", "rotation", "3 distances, 2 could be tested"),
    c("posterior", "weighted", "Martinelli")
  )

  images <- texts(page, "//@src")
  expect_length(images, 5)
  expect_match(images, "^data:image/png;base64,")
  expect_identical(rawToChar(jsonlite::base64_dec(sub(".*,", "", images[1]))[2:4]), "PNG")
  expect_length(texts(page, "//@href"), 0)
})

test_that("the methods follow the settings, and the call's warnings come first", {
  counts <- counts_for(meta)
  meta$age <- replace(match(meta$sample, unique(meta$sample))^2, 1:2, NA)
  page <- suppressWarnings(suppressMessages(
    brief_page(counts, meta, c("condition", "age"), "donor", "type", d = 4, method = "published", features = 1:50)
  ))
  expect_methods(
    page,
    c("Pearson", "4 principal components", "were selected", "for \u201cage\u201d", "2 with missing metadata"),
    c("rotation", "(c - m)")
  )
  expect_match(texts(page, "//div[@class='doubts']//li[1]"), "too confident")
  expect_length(grep("Dropped 2 cells", texts(page, "//li")), 1)

  expect_methods(
    brief_page(counts, meta, "condition", NULL, d = 0),
    c("Counts were summed", "not a population"),
    "intercepts"
  )
  expect_methods(brief_page(counts, meta, "condition", "sample", cofactor = 150), c("cofactor 150.", "120 markers"))
})

test_that("names stay text", {
  names <- c("</td><script>alert(1)</script>", "a & b &amp; \"c\" {d} 5%s", "TCR\u03b3\u03b4 <b>")
  odd <- stats::setNames(data.frame(meta$sample, paste0("<i>", meta$condition)), c("{s}", "<u>'x'"))
  odd$type <- names[match(meta$type, c("T", "B", "rare"))]
  result <- scDist(values, odd, names(odd)[2], "{s}", "type", d = 0)
  page <- page_of(stats::setNames(list(result), names[1]), title = names[1], clusters = names[2])
  expect_identical(table_of(page, names[1])$cluster, names)
  expect_identical(texts(page, "//title | //h1 | //section[@id='result-1-1']/h2"), rep(names[1], 3))
  expect_match(texts(page, "//section[@id='findings']"), names[3], fixed = TRUE)
  expect_methods(page, c("<u>'x'", "<i>stim vs <i>ctrl", "{s}"))
  expect_length(xml2::xml_find_all(page, "//main//script | //b | //i | //u"), 0)
})

test_that("names in another encoding, or in the C locale, come out as UTF-8", {
  name <- iconv("na\u00efve", "UTF-8", "latin1")
  result <- scDist(values, meta, "condition", "sample", rep(name, nrow(meta)), d = 0)
  page <- withr::with_locale(c(LC_CTYPE = "C"), page_of(result, title = name, clusters = character()))
  expect_identical(c(table_of(page, "Distances")$cluster, texts(page, "//h1")), rep("na\u00efve", 2))
  expect_methods(page, "\u201ccondition\u201d")
})

test_that("thin, wide and old results all report", {
  expect_silent(page <- brief_page(values, meta, "condition", "sample", "type", min.count.per.cell = 1000))
  expect_match(table_of(page, "Distances")$note, "too few cells")
  expect_methods(page, "3 distances, 0 could be tested", "Benjamini")

  three <- meta$sample %in% c("s1", "s2", "s5")
  expect_silent(page <- page_of(scDist(unname(values[, three]), meta[three, ], "condition", "sample", d = 0)))
  expect_methods(page, c("60 genes", "1 distance, 0 could"), "rotation")

  wide <- expand_samples(merge(data.frame(sample = 1:9, arm = c("a", "b", "c"), cells = 3), data.frame(type = 1:200)))
  page <- brief_page(noise_for(wide, 10), wide, "arm", "sample", "type", d = 0)
  expect_equal(c(table(table_of(page, "Distances")$contrast)), c("b vs a" = 200, "c vs a" = 200))

  old <- out
  old$analysis[c("notices", "weighted", "min_cells", "version")] <- NULL
  models <- lapply(list.files(test_path("fixtures"), "-v1.safetensors$", full.names = TRUE), load_model)
  expect_silent(page <- page_of(c(list(old), models), clusters = character()))
  expect_methods(page, paste("does not record", c("gene", "class"), "weights"))
})

test_that("a cohort's page has every result, and compares the groups", {
  classifier <- fit_classifier(cohort, "cell_type", samples = "sample", epochs = 7, hidden = c(8, 6), dropout = 0.1)
  healthy <- fit_abnormality(cohort, cohort$group == "healthy", samples = "sample", epochs = 5, networks = 3)
  scores <- abnormality_scores(healthy, cohort, c("sample", "group"))
  alike <- individuality(cohort[-(1:30), ], "sample", k = 15, prior = "frequency", aggregate = "median")
  expect_silent(page <- page_of(list(classifier, healthy, scores, Uniqueness = alike), groups = "group"))

  expect_identical(texts(page, "//h2")[2:5], c("Classifier", "Abnormality model", "Abnormality", "Uniqueness"))
  expect_equal(table_of(page, "Abnormality")$abnormality, signif(scores$abnormality, 4))
  expect_equal(table_of(page, "Uniqueness")$individuality, unname(signif(alike$scores, 4)))
  says <- c(
    "8 units (ReLU) and 6 units (ReLU)",
    "dropout 0.1) for 7 epochs",
    sprintf("100 held-out cells of 1 whole sample, accuracy was %.3f", classifier$metrics$accuracy),
    "3 autoencoders on 300 reference cells",
    "from 3 samples",
    "asinh(x / 5)",
    "Hellinger distance",
    "all pairs were combined by Simes's method",
    sprintf("p = %.2g", score_effects(scores, "group", score = "deviation", contrasts = "overall")$p.val),
    "70 to 100 cells per sample",
    "15 nearest neighbours by Euclidean distance. The prior was proportional",
    "the median of its cells' posteriors"
  )
  expect_methods(page, says, c("weight decay", "Nicol"))
})

test_that("the cytometry methods follow other settings, and what was said is on the page", {
  plain <- fit_classifier(cohort, "cell_type", cofactor = 1:12, hidden = NULL, test = 0, validation = 0, epochs = 1)
  expect_silent(page <- page_of(plain))
  expect_methods(page, c("no hidden layer", "last weights", "No cells were held out", "from 1 to 12"))
  expect_match(field(page, "Cofactors"), "EpCAM (1), Ecadherin (2)", fixed = TRUE)
  plain$architecture <- list(widths = c(12L, 4L), module = "own.pt", weights = 1234, device = "cpu")
  expect_methods(page_of(plain), "TorchScript module with 1,234 weights", "layer")

  single <- fit_abnormality(cohort, networks = 1, loss = "absolute", epochs = 2)
  expect_warning(scores <- suppressMessages(abnormality_scores(single, cohort[4:15] * 1000, cohort$sample)), "outside")
  near <- individuality(cohort, "sample", radius = 0.5, metric = "cosine")
  groups <- c(H01 = "a", H02 = "a", H03 = "a", T01 = "b", T02 = "b", T03 = "b")
  page <- suppressMessages(page_of(list(single, scores, near), groups = groups))
  expect_methods(
    page,
    c("1 autoencoder ", "absolute error", "within 0.5 by cosine distance", "t test on the replicates"),
    "left out"
  )
  expect_match(texts(page, "//div[@class='doubts']//li")[1], "^The new data lie far outside")
  expect_length(grep("T04", texts(page, "//ul[@class='notes']/li")), 2)

  many <- individuality(simulate_cytometry(healthy = 500, tumours = 0, cells = 2), "sample", k = 5)
  expect_identical(table_of(page_of(many), "Individuality")$sample, names(many$scores))
})

test_that("it overwrites only when told to, and a failure leaves the folder as it was", {
  folder <- withr::local_tempdir()
  path <- file.path(folder, "100% done.html")
  writeLines("old", path)
  expect_error(report(out, path), "overwrite")
  expect_error(report(out, path, clusters = "rare", overwrite = TRUE), "too few cells")
  expect_identical(readLines(path), "old")
  expect_identical(expect_invisible(report(out, path, clusters = character(), overwrite = TRUE)), path)
  expect_identical(readLines(path, 1), "<!DOCTYPE html>")
  expect_identical(list.files(folder, all.files = TRUE, no.. = TRUE), basename(path))
})

test_that("bad input is an error that names it", {
  expect_error(page_of(out$results), "data.frame")
  expect_error(page_of(list(out, NULL)), "NULL")
  expect_error(page_of(list()), "empty")
  expect_error(report(out), "path")
  expect_error(page_of(out, title = 1), "title")
  expect_error(page_of(out, groups = "condition"), "groups")
  expect_error(page_of(out, clusters = "t"), "choices")
  alike <- individuality(cohort, "sample")
  expect_error(report(out, alike), "list")
  expect_error(page_of(alike, clusters = "T"), "clusters")
  expect_error(page_of(alike, groups = "group"), "data")
  expect_error(page_of(alike, groups = "grup", data = cohort), "Did you mean")
})

test_that("results record the weights, the draw and the version that their methods state", {
  weighted <- scDist(values, meta, "condition", "sample", d = 0, weights = 1:60, min.count.per.cell = 30)
  weighted$analysis$version <- "0.0.1"
  classifier <- fit_classifier(cohort, "cell_type", class_weights = "balanced", test = 0, epochs = 1)
  page <- page_of(list(weighted, classifier, individuality(cohort, "sample")), clusters = character())
  expect_methods(page, c("norm was weighted", "needed 30 cells", "cellshift 0.0.1", "class-weighted", "at random"))
  expect_no_match(texts(page, "//p"), "does not record")
})

test_that("clusters, abundances and batches are reported", {
  cohort <- simulate_cytometry(healthy = 4, tumours = 4, cells = 100)
  cohort$batch <- cohort$sample %in% c("H01", "H02", "T01", "T02")
  clusters <- cluster_cells(cohort, k = 10, resolution = 0.2)
  named <- name_clusters(clusters, setNames(paste("<b>", seq_along(clusters$n.cells)), seq_along(clusters$n.cells)))
  abundance <- cell_abundance(cohort, named)
  batches <- check_batches(individuality(cohort, "sample"), groups = "group", data = cohort)
  page <- page_of(list(named, abundance, batches), groups = "group", data = cohort)
  expect_identical(table_of(page, "Clusters")$cell_type, levels(named$cell_type))
  expect_length(xml2::xml_find_all(page, "//b"), 0)
  expect_identical(table_of(page, "Batches")$score, "individuality")
  expect_methods(page, c("10 nearest neighbours", "resolution 0.2", "reference", "alone and after group"))
})

test_that("the methods of scores name the test that was made", {
  scores <- data.frame(
    sample = 1:12,
    value = rnorm(12),
    dose = c(0, 5, 10),
    arm = c("a", "b"),
    donor = rep(1:6, each = 2)
  )
  methods_of <- function(...) score_methods(score_effects(scores[c("sample", "value", ...)], c(...)[1], c(...)[-1]))
  expect_match(methods_of("dose"), "regressed on `dose`, and the slope")
  expect_match(methods_of("arm"), "a variance for each arm")
  expect_no_match(methods_of("arm", "donor"), "each arm")
})

test_that("a study opens with its findings and doubts, and its methods cite each method once", {
  local_mocked_bindings(html_figure = function(...) NULL)
  study <- planted_study()
  page <- page_of(study)
  expect_identical(
    texts(page, "//h2"),
    c(
      "Findings",
      "Cell types",
      "Genes",
      "Gene sets",
      "Distances",
      "Abundance",
      "Samples",
      "Design and notes",
      "Methods"
    )
  )
  findings <- texts(page, "//ul[@class='findings']/li")
  expect_match(findings[2], "^1 of 5 tested cell types changed in state, led by up")
  expect_match(findings[3], "^2 of 6 .* in number, led by .*few \\(down\\)")
  expect_match(findings[4], sprintf("genes (%d in all)", sum(as.data.frame(study)$n.genes)), fixed = TRUE)
  expect_no_match(texts(page, "//main"), "`")
  expect_methods(page, c("20 cells", "at least 10 cells", "logarithmic scale", "[name their source and version]"))
  methods <- texts(page, "//p[@class='methods']")
  expect_length(gregexpr("cellshift|Benjamini|We tested the effect", methods)[[1]], 3)
  expect_setequal(
    regmatches(methods, gregexpr("(?<=, )(19|20)\\d\\d(?=\\))", methods, perl = TRUE))[[1]],
    sub("^[^(]*\\((\\d+).*", "\\1", texts(page, "//p[@class='reference']"))
  )

  study$samples$samples$flag[2:5] <- "outlier"
  study$failed <- c(gene_sets = "No set is known.")
  page <- page_of(list(Blood = study, Pilot = out), clusters = character())
  expect_identical(texts(page, "//h2")[c(2, 5)], c("Blood: Cell types", "Pilot"))
  expect_match(texts(page, "//div[@class='doubts']"), "No set is known.*Blood: .*: outlier.*more")
  expect_identical(sub(".*(Blood|Pilot): .*", "\\1", texts(page, "//p[@class='methods']")), c("Blood", "Pilot"))
})

test_that("with several contrasts, the findings say which of them changed, and the design is said once", {
  local_mocked_bindings(html_figure = function(...) NULL)
  page <- page_of(planted_study(c("a", "c", "b")))
  findings <- texts(page, "//ul[@class='findings']/li")
  expect_match(grep("We tested", findings, value = TRUE), "(c vs a and b vs a)", fixed = TRUE)
  expect_match(findings[2], "changed in state in c vs a, led by up", fixed = TRUE)
  expect_length(field(page, "Tested"), 1)
})

test_that("the methods name the source of the gene sets", {
  local_mocked_bindings(html_figure = function(...) NULL)
  genes <- planted_study()$genes
  file <- file.path(withr::local_tempdir(), "h.v7.gmt")
  writeLines(paste(c("rising", "", paste0("g", 1:10)), collapse = "\t"), file)
  expect_methods(page_of(gene_set_effects(genes, file)), "1 gene set from the file \u201ch.v7.gmt\u201d")
  study <- seeded(function() compare_conditions(counts_for(meta), meta, "condition", "sample", "type", file))
  expect_methods(page_of(study), "from the file \u201ch.v7.gmt\u201d")
  table <- data.frame(gs_name = "a", gene_symbol = paste0("g", 1:10), gs_collection = "H", db_version = "2024.1.Hs")
  expect_methods(page_of(gene_set_effects(genes, table)), "from MSigDB 2024.1.Hs (collection H)")
})

test_that("the page holds the donors' own values, and when it must leave some out it keeps the clearest", {
  local_mocked_bindings(html_figure = function(...) NULL)
  counts <- counts_for(meta)
  genes <- suppressMessages(gene_effects(counts, meta, "condition", "sample", "type"))
  genes$cluster[genes$cluster == "T"] <- "T cell"
  table <- table_of(page_of(genes), "Genes")
  expect_equal(nrow(table), sum(!is.na(genes$p.val)))
  donors <- attr(table, "data")$donors
  row <- which(table$cluster == "T cell")[7]
  sheet <- donors$sheets[[donors$sheet[row]]]
  sums <- rowsum(t(counts[, meta$type == "T"]), meta$sample[meta$type == "T"])
  expected <- 1e4 * sums[, table$gene[row]] / rowSums(sums)
  expect_equal(sheet$values[donors$column[row], ], unname(signif(expected[sheet$names], 4)))

  local_mocked_bindings(most_report_rows = 20, most_report_values = 48)
  page <- page_of(genes)
  few <- table_of(page, "Genes")
  expect_equal(few, table[data.table::rowid(table$cluster) <= 10, ], ignore_attr = TRUE)
  expect_identical(!is.na(attr(few, "data")$donors$column), data.table::rowid(few$cluster) <= 3)
  expect_match(texts(page, "//main"), sprintf("The weakest %d are left out", nrow(table) - 20))
})

test_that("every other kind of result has a section, and each paper that the methods can cite has a reference", {
  local_mocked_bindings(html_figure = function(plot, ...) if (!inherits(plot, "ggplot")) stop("no plot"))
  calls <- suppressMessages(export_calls(withr::local_tempdir()))
  kinds <- c("check_samples", "abundance_effects", "score_effects", "shared_effects", "fit_outcome", "mixed_genes")
  results <- lapply(calls[c(kinds, "gene_set_distances", "compare_cell_types", "marker_states")], seeded)
  results$robustness <- seeded(function() cluster_robustness(cohort, k = c(5, 10), seeds = 2))
  if (rlang::is_installed("survival")) {
    results$survival <- signature_survival(rnorm(30), rexp(30), runif(30) < 0.8)
  }
  page <- page_of(results)
  for (name in names(results)) {
    expect_gt(nrow(table_of(page, name)), 0)
  }
  expect_methods(page, "five-fold")
  sentences <- report_table("methods.tsv")$sentence
  cited <- regmatches(sentences, gregexpr("[A-Z][a-z]+( et al[.]| and [A-Z][a-z]+)?, (19|20)\\d\\d", sentences))
  expect_setequal(unlist(cited), report_table("references.tsv")$cited)
})
