set.seed(1)
meta <- two_arms(types = c("B", "T"))
counts <- counts_for(meta, 200)
counts[] <- rbinom(length(counts), counts, rep(ifelse(meta$condition == "stim", 0.4, 1), each = 200))
shares <- t(t(counts) / colSums(counts))
logged <- log1p(1e4 * shares)

table_of <- function(x, ...) {
  scDist(x, ..., fixed.effects = "condition", random.effects = "sample", clusters = "type", d = 0)$results
}
expected <- table_of(counts, meta)
reading <- function(x, normalize = "auto", features = NULL) {
  choose_values(as_cell_set(x), list(normalize = normalize, cofactor = "auto", features = features), "relative", NULL)
}
in_single <- function(x) `[<-`(x, readBin(writeBin(c(x), raw(), size = 4), "double", length(x), size = 4))

test_that("counts come back from any base, size factors, pseudocount and storage", {
  factors <- rep(rlnorm(ncol(counts)), each = nrow(counts))
  is_first <- meta$sample == "s1"
  forms <- list(
    logged,
    methods::as(logged, "CsparseMatrix"),
    in_single(logged),
    round(logged, 4),
    log2(counts / factors + 1),
    log10(1e6 * shares + 1),
    log2(counts / factors + 0.1),
    log1p(counts),
    1e6 * shares,
    `[<-`(logged, , is_first, counts[, is_first]),
    `[<-`(logged, , is_first, log2(1 + 1e3 * shares[, is_first]))
  )
  for (x in forms) {
    expect_identical(as.matrix(reading(x)$cells), counts)
  }
  deep <- counts + 3 * (counts > 0 & col(counts) <= 40)
  expect_identical(as.matrix(reading(log1p(deep / factors))$cells), deep)
})

test_that("logged values give the counts' table from memory, from a file and from a subset", {
  path <- write_h5ad(as_cell_set(in_single(logged), meta), withr::local_tempfile())
  expect_equal(table_of(logged, meta), expected, tolerance = 1e-7)
  expect_equal(table_of(path), expected, tolerance = 1e-7)
  withr::with_options(list(cellshift.memory = 1e-5), expect_equal(table_of(path), expected, tolerance = 1e-7))
  expect_identical(as.matrix(reading(read_h5ad(path)[3:4, 9:5])$cells), counts[3:4, 9:5])
  expect_identical(as.matrix(as_cell_set(logged)), logged)
  expect_identical(as.matrix(reading(logged, "none")$cells), logged)
})

test_that("each kind of values is named, and an unclear one is refused", {
  fractional <- counts * runif(length(counts), 0.9, 1)
  described <- function(x) reading(x)$recipe$described
  expect_match(described(logged), "counts recovered from logged values")
  expect_match(described(fractional), "fractional counts")
  expect_match(described(counts / (1 + (runif(length(counts)) < 0.1))), "fractional counts")
  expect_match(described(noise_for(meta, 200)), "depth was not allowed for")
  expect_output(print(as_cell_set(logged)), "Values: counts recovered from logged values")

  expect_error(reading(cbind(counts, t(scale(t(logged))))), class = "cellshift_unclear_values")
  expect_error(reading(1000 * noise_for(meta, 5)), class = "cellshift_unclear_values")
  ions <- `rownames<-`(counts[1:4, ], c("CD3", "CD45", "CD4", "HLA-DR"))
  expect_error(reading(ions), "reads or of ions")
  expect_identical(reading(ions, "relative")$recipe$method, "relative")
  expect_identical(reading(20 * ions + runif(length(ions)))$recipe$method, "asinh")
})

test_that("values that hold no counts, but still follow depth, are used only when that is asked for", {
  fractional <- counts * runif(length(counts), 0.9, 1)
  sparse <- counts * rbinom(length(counts), 1, 0.3)
  sparse <- log1p(1e4 * proportions(sparse, 2))
  lost <- list(
    log1p(logged),
    log1p(1e4 * proportions(logged, 2)),
    round(logged, 1),
    round(sparse),
    round(shares, 2),
    sqrt(logged),
    t(scale(t(logged))),
    log1p(1e4 * proportions(fractional, 2))
  )
  for (x in lost) {
    expect_error(reading(x), class = "cellshift_unclear_values")
    expect_identical(as.matrix(reading(x, "none")$cells), as.matrix(as_cell_set(x)))
    expect_identical(choose_values(as_cell_set(x), list(normalize = "auto"), "pearson", NULL)$recipe$method, "none")
  }
  expect_error(table_of(`[<-`(logged, , 7, log1p(logged[, 7])), meta), "cannot be recovered")
})

test_that("the names of a few features never change their values' meaning in silence", {
  intensities <- t(as.matrix(simulate_cytometry(2, 0, 100)[-(1:3)]))
  expect_identical(reading(intensities)$recipe$method, "asinh")
  for (x in list(intensities, intensities - 1)) {
    expect_error(reading(`rownames<-`(x, paste0("p", LETTERS[1:12]))), class = "cellshift_unclear_values")
  }
  riken <- `rownames<-`(counts[1:4, ], c("1700109I08Rik", "1700123I01Rik", "2310139La01Rik", "Cd163"))
  expect_identical(reading(riken)$recipe$method, "relative")
})

test_that("a container's counts are chosen by content", {
  matrices <- list(counts = counts, logged = logged, scaled = t(scale(t(logged))))
  chosen <- function(...) {
    held <- c(...)
    open <- function(name) with_values(matrix_cell_set(matrices[[held[[name]]]], origin = name))
    private(choose_matrix(names(held), "X", open))$origin
  }
  expect_identical(chosen(X = "scaled", raw = "logged"), "raw")
  expect_identical(chosen(X = "logged", soupx = "counts"), "soupx")
  expect_identical(chosen(X = "counts", counts = "logged"), "X")
  expect_identical(chosen(X = "logged", spliced = "counts", unspliced = "counts"), "X")
  expect_error(chosen(X = "scaled", one = "counts", other = "counts"), "could hold the counts")
})

test_that("antibodies, peaks, controls and summaries are not genes", {
  names <- c("CD3_TotalSeqB", "HTO-1", "chr1:100-600", "CD4-ADT", "NegControlProbe_1", "ERCC-00002", "__no_feature")
  others <- matrix(rpois(7 * ncol(counts), rep(ifelse(meta$condition == "stim", 9, 2), each = 7)), 7)
  both <- rbind(`rownames<-`(others, names), counts)
  expect_equal(table_of(both, meta), expected, tolerance = 1e-7)
  some <- reading(both, features = c("g7", "g2"))
  expect_identical(rownames(some$cells)[some$recipe$features], c("g7", "g2"))
  expect_identical(rownames(reading(both, features = 2:1)$cells), names)
  expect_output(print(as_cell_set(both)), "Not genes: CD3_TotalSeqB")
  expect_match(reading(both)$recipe$described, "without aligner's summaries (1), antibodies (2),", fixed = TRUE)
  genes <- c("ERCC1", "MT1A", "MTOR", "COX4I1", "COX10", "ATP6V1A", "NDC80", "HTR1A", "PROT", "CITED2", "Blank", "ND")
  expect_identical(reference_kind(genes, "gene"), rep(NA_character_, 12))
})

test_that("what the data state of a feature comes before its name", {
  cells <- as_cell_set(`rownames<-`(counts[1:6, ], c("a", "b", "c", "d", "COX1", "mt:CoI")))
  private(cells)$feature_data <- data.frame(
    feature_types = c("Gene Expression", "Some New Probe", rep("Gene Expression", 4)),
    mt = 1:6 == 3,
    gene_ids = replace(paste0("id", 1:6), 4, "ENSG00000198804.2")
  )
  expect_identical(feature_kinds(cells), c(NA, "Some New Probe", rep("mitochondrial", 4)))
  expect_identical(is_gene(cells), 1:6 != 2)
})

test_that("genes with Ensembl IDs get their symbols, and answer to both", {
  ids <- sprintf("ENSG%011d", 1:200)
  cells <- as_cell_set(counts, meta)
  private(cells)$feature_data <- data.frame(feature_name = rownames(counts), feature_type = "protein_coding")
  rownames(cells) <- ids
  path <- write_h5ad(cells, withr::local_tempfile())
  expect_identical(rownames(read_h5ad(path, name_by = "id")), ids)
  expect_identical(as.matrix(read_h5ad(path)[c(ids[5], "g2"), ]), counts[c(5, 2), ])
  expect_error(rownames(cells) <- ids[-1], "200 features")
})

test_that("shuffled metadata is matched by barcode, or refused", {
  barcodes <- replicate(ncol(counts), paste(sample(c("A", "C", "G", "T"), 16, TRUE), collapse = ""))
  table <- data.frame(barcode = paste0(barcodes, "-1"), number = seq_along(barcodes))
  shuffled <- table[sample(nrow(table)), ]
  prefixed <- `colnames<-`(counts, paste0(meta$sample, "_", barcodes))
  expect_identical(as_cell_set(prefixed, shuffled)$number, table$number)

  colnames(counts) <- table$barcode <- replace(table$barcode, 200, table$barcode[1])
  colnames(prefixed) <- paste0(meta$sample, "_", table$barcode)
  expect_identical(as_cell_set(prefixed, cbind(table, sample = meta$sample)[shuffled$number, ])$number, table$number)
  expect_identical(as_cell_set(counts, table)$number, table$number)
  expect_error(as_cell_set(counts, table[sample(nrow(table)), ]), "another order")
})

test_that("labels sort alike in every locale, and labelled codes become groups", {
  for (locale in c("C", Sys.getlocale("LC_COLLATE"))) {
    sorted <- withr::with_collate(locale, levels(as_labels(c("Treated", "\u00e9", "control", NA, "b", "B"))))
    expect_identical(sorted, c("b", "B", "control", "Treated", "\u00e9"))
  }
  labelled <- function(codes, ...) structure(codes, ..., class = c("haven_labelled", "vctrs_vctr", "double"))
  table <- list2DF(list(
    arm = labelled(c(2, 1, 9), labels = c(treated = 2, placebo = 1), na_values = 9),
    age = labelled(c(34, 90, 51), labels = c("90 or over" = 90))
  ))
  expect_identical(plain_columns(table), data.frame(arm = factor(c("treated", "placebo", NA)), age = c(34, 90, 51)))
})

test_that("a matrix on disk that gives sparse blocks is never made dense", {
  # It stands in for BPCells' matrices, with the methods that they document.
  here <- environment()
  methods::setClass("OnDisk", methods::representation(values = "dgCMatrix", dir = "character"), where = here)
  methods::setAs("OnDisk", "dgCMatrix", function(from) from@values, where = here)
  registerS3method("dim", "OnDisk", function(x) dim(x@values))
  registerS3method("dimnames", "OnDisk", function(x) dimnames(x@values))
  registerS3method("[", "OnDisk", function(x, i, j, ...) methods::initialize(x, values = x@values[, j, drop = FALSE]))
  stored <- methods::new("OnDisk", values = methods::as(counts, "CsparseMatrix"), dir = withr::local_tempdir())
  expect_equal(table_of(stored, meta), expected, tolerance = 1e-7)
  expect_error(write_h5ad(stored, file.path(stored@dir, "val")), "is being read")
})

test_that("labels in Windows-1252, and columns without a name, are no obstacle", {
  odd <- cbind(transform(meta, type = paste0(type, "\xef")), 1, "a")
  names(odd)[ncol(odd) - 0:1] <- c("", NA)
  found <- table_of(counts, odd)
  expect_identical(found$cluster, c("B\u00ef", "T\u00ef"))
  expect_identical(found$p.val, expected$p.val)
  expect_identical(
    rownames(as_marker_set(setNames(data.frame(1, 2), c("CD\xb5", NA)), NULL, NULL)),
    c("CD\u00b5", "...2")
  )
})

test_that("a square matrix whose rows are the cells is refused", {
  square <- `colnames<-`(counts[, 1:200], paste0("cell", 1:200))
  table <- data.frame(cell = colnames(square))
  expect_identical(dim(as_cell_set(square, table)), c(200L, 200L))
  expect_error(as_cell_set(t(square), table), "Transpose")
})
