set.seed(1)
meta <- two_arms(types = c("B", "T"))
meta <- meta[sample(nrow(meta)), ]
counts <- counts_for(meta, 200)
counts[1:20, meta$condition == "stim"] <- 2 * counts[1:20, meta$condition == "stim"]
sparse <- methods::as(counts, "CsparseMatrix")

tables <- function(x, ..., clusters = "type") {
  lapply(c("calibrated", "published"), function(method) {
    suppressWarnings(
      classes = "cellshift_unequal_depth",
      scDist(
        x,
        ...,
        fixed.effects = "condition",
        random.effects = "sample",
        clusters = clusters,
        method = method
      )
    )$results
  })
}
expected <- tables(sparse, meta)

downstream <- function(x, meta.data = NULL) {
  design <- list(x, meta.data = meta.data, fixed.effects = "condition", random.effects = "sample", clusters = "type")
  list(
    structure(do.call(gene_effects, design), analysis = NULL, kept = NULL),
    do.call(gene_set_distances, c(design, list(gene_sets = list(some = paste0("g", 10:40))))),
    do.call(condition_v_celltype_distance, design)$D,
    do.call(scDist_tree, design)$data,
    featureImportance(x, meta.data, do.call(scDist, design), "B", 1)$FI,
    assign_cell_types(x, meta.data, "condition", clusters = "type")
  )
}

seurat_object <- function(x = sparse) {
  skip_if_not_installed("Seurat")
  Seurat::NormalizeData(SeuratObject::CreateSeuratObject(x, meta.data = meta), verbose = FALSE)
}

test_that("every kind of matrix gives the same table", {
  integers <- array(as.integer(counts), dim(counts), dimnames(counts))
  kinds <- list(
    counts,
    integers,
    as.data.frame(counts),
    Matrix::Matrix(counts, sparse = FALSE),
    methods::as(sparse, "TsparseMatrix"),
    methods::as(sparse, "RsparseMatrix"),
    as_cell_set(sparse)
  )
  for (x in kinds) {
    expect_equal(tables(x, meta), expected, tolerance = 1e-7)
  }
  expect_equal(tables(sparse, meta = meta), expected)
})

test_that("a cell_set subsets like a matrix", {
  cells <- as_cell_set(sparse, meta)
  expect_identical(dim(cells), dim(counts))
  expect_identical(as.matrix(cells), counts)
  part <- cells[c("g9", "g2", "g50"), 100:1][-2, meta$type[100:1] == "B"]
  chosen <- (100:1)[meta$type[100:1] == "B"]
  expect_identical(as.matrix(part), counts[c(9, 50), chosen])
  expect_identical(cell_data(part), meta[chosen, ])
  expect_equal(tables(cells[150:1, -(1:9)]), tables(sparse[150:1, -(1:9)], meta[-(1:9), ]))
  expect_error(cells["nope", ], "nope")
  expect_error(cells[, 1000], "1000")
})

test_that("a Seurat object gives the matrix's table, from counts and identities", {
  object <- seurat_object()
  expect_equal(tables(object), expected)
  expect_equal(downstream(object), downstream(sparse, meta))
  SeuratObject::Idents(object) <- factor(meta$type)
  expect_equal(tables(object, clusters = NULL), expected)
  from_logged <- tables(object, layer = "data")
  expect_equal(from_logged[[1]], expected[[1]])
  expect_equal(from_logged[[2]], tables(sparse, meta, normalize = "log")[[2]], tolerance = 1e-6)
  expect_output(print(as_cell_set(object)), "assay `RNA`, layer `counts`")
  expect_error(tables(object, assay = "ADT"), "RNA")
  expect_error(tables(object, layer = "raw"), "counts")
  expect_error(scDist(object, fixed.effects = "condition"), class = "cellshift_ignored_samples")
})

test_that("a derived default assay leads back to the raw counts", {
  object <- seurat_object()
  corrected <- suppressWarnings(Seurat::SCTransform(object, vst.flavor = "v1", verbose = FALSE))
  expect_identical(SeuratObject::DefaultAssay(corrected), "SCT")
  expect_equal(tables(corrected), expected)
  residuals <- corrected[["SCT"]]@scale.data
  expect_equal(tables(corrected, assay = "SCT", layer = "scale.data"), tables(residuals, meta))

  logged <- log1p(sparse)
  for (name in c("integrated", "other")) {
    suppressWarnings(object[[name]] <- SeuratObject::CreateAssayObject(data = logged))
  }
  SeuratObject::DefaultAssay(object) <- "integrated"
  expect_equal(tables(object), expected)
  SeuratObject::DefaultAssay(object) <- "other"
  expect_equal(tables(object), expected)
  expect_equal(tables(object, assay = "other"), tables(logged, meta))

  # Antibodies are not what the genes' residuals were made from.
  object <- SeuratObject::CreateSeuratObject(`rownames<-`(sparse[1:5, ], paste0("ab", 1:5)), "ADT", meta.data = meta)
  suppressWarnings(object[["scaled"]] <- SeuratObject::CreateAssayObject(data = residuals))
  SeuratObject::DefaultAssay(object) <- "scaled"
  expect_identical(rownames(as_cell_set(object)), rownames(residuals))
})

test_that("a sketch gives way to all the cells", {
  skip_if_not_installed("Seurat", "5.0.0")
  object <- suppressMessages(Seurat::SketchData(seurat_object(), ncells = 100, method = "Uniform", verbose = FALSE))
  expect_identical(SeuratObject::DefaultAssay(object), "sketch")
  expect_identical(as.matrix(as_cell_set(object)), counts)
  expect_identical(ncol(suppressMessages(as_cell_set(object, assay = "sketch"))), 100L)
})

test_that("Seurat 5's split layers are read together", {
  skip_if_not_installed("SeuratObject", "5.0.0")
  object <- seurat_object()
  object[["RNA"]] <- suppressMessages(split(object[["RNA"]], f = object$sample))
  expect_gt(length(SeuratObject::Layers(object)), 8)
  expect_equal(tables(object), expected)

  stim <- meta$condition == "stim"
  merged <- merge(
    SeuratObject::CreateSeuratObject(sparse[-1, stim], meta.data = meta[stim, ]),
    SeuratObject::CreateSeuratObject(sparse[200:1, !stim], meta.data = meta[!stim, ])
  )
  expect_message(cells <- as_cell_set(merged), "Left out 1 gene")
  expect_identical(as.matrix(cells)[order(match(rownames(cells), rownames(counts))), colnames(counts)], counts[-1, ])
})

test_that("a SingleCellExperiment gives the matrix's table, from counts by default", {
  skip_if_not_installed("SingleCellExperiment")
  object <- SingleCellExperiment::SingleCellExperiment(list(logcounts = log1p(sparse), counts = sparse), colData = meta)
  object$nested <- SummarizedExperiment::colData(object)
  expect_equal(tables(object), expected)
  expect_equal(downstream(object), downstream(sparse, meta))
  expect_equal(tables(sparse, SummarizedExperiment::colData(object)[240:1, ]), expected)
  expect_equal(tables(object, assay = "logcounts"), tables(log1p(sparse), meta))
  SingleCellExperiment::altExp(object, "ADT") <- object[1:50, ]
  expect_equal(tables(object, assay = "ADT"), tables(sparse[1:50, ], meta))
  expect_error(tables(object, assay = "raw"), "logcounts")
})

test_that("a SingleCellExperiment's counts, genes and runs of labels are found by content", {
  skip_if_not_installed("SingleCellExperiment")
  antibodies <- matrix(rpois(5 * 240, 90), 5, dimnames = list(paste0("ab", 1:5), NULL))
  both <- rbind(counts, antibodies)
  object <- SingleCellExperiment::SingleCellExperiment(list(X = t(scale(t(both))), umis = both), colData = meta)
  SummarizedExperiment::rowData(object)$Type <- rep(c("Gene Expression", "Antibody Capture"), c(200, 5))
  expect_equal(tables(object), expected, tolerance = 1e-7)
  object$arm <- S4Vectors::Rle(factor(meta$condition, c("stim", "ctrl")))
  expect_identical(levels(as_cell_set(object)$arm), c("stim", "ctrl"))
})

test_that("the file behind an assay is never replaced", {
  skip_if_not_installed("HDF5Array")
  path <- withr::local_tempfile(fileext = ".h5")
  backed <- HDF5Array::writeHDF5Array(counts, path, with.dimnames = TRUE)
  experiment <- function(...) SingleCellExperiment::SingleCellExperiment(list(...))
  for (x in list(log1p(backed[1:9, ]), experiment(counts = backed), experiment(counts = counts, other = backed))) {
    expect_error(write_h5ad(x, path, overwrite = TRUE), "is being read")
  }
  expect_equal(as.matrix(backed), counts)
})

test_that("DelayedArray assays are read by block", {
  skip_if_not_installed("HDF5Array")
  files <- c(withr::local_tempfile(fileext = ".h5"), withr::local_tempfile(fileext = ".h5"))
  backed <- list(
    DelayedArray::DelayedArray(sparse),
    HDF5Array::writeHDF5Array(counts, files[1], with.dimnames = TRUE),
    HDF5Array::writeHDF5Array(sparse, files[2], with.dimnames = TRUE, as.sparse = TRUE)
  )
  for (x in backed) {
    object <- SingleCellExperiment::SingleCellExperiment(list(counts = x), colData = meta)
    expect_equal(tables(object), expected)
  }
  expect_equal(downstream(object), downstream(sparse, meta))
  expect_equal(tables(log1p(backed[[2]]), meta), tables(log1p(counts), meta), tolerance = 1e-7)

  # More cells than one block holds.
  wide <- Matrix::rsparsematrix(40000, 1000, 0.002, rand.x = function(n) rpois(n, 2) + 1)
  cells <- expand_samples(cbind(unique(two_arms()), cells = 125))
  fit <- function(x) scDist(x, cells, "condition", "sample", d = 0)$results
  expect_equal(fit(DelayedArray::DelayedArray(wide)), fit(wide))
})

test_that("a failure while reading a block is an ordinary error", {
  skip_if_not_installed("DelayedArray")
  source <- describe_part(matrix_part(DelayedArray::DelayedArray(sparse)))
  expect_type(source$read(ncol(sparse) + 1L), "character")
})

cytometry <- withr::with_seed(1, simulate_cytometry(healthy = 3, tumours = 2, cells = 100))
rownames(cytometry) <- paste0("cell", 1:500)
intensities <- t(as.matrix(cytometry[-(1:3)]))

cytometry_results <- function(x) {
  set.seed(1)
  classifier <- fit_classifier(x, "cell_type", epochs = 5)
  healthy <- fit_abnormality(x, c("H01", "H02"), samples = "sample", epochs = 5)
  list(
    classifier$networks,
    suppressMessages(predict(classifier, x)),
    suppressMessages(abnormality_scores(healthy, x, "sample")),
    individuality(x, "sample", cells_per_sample = 50)$cells
  )
}

test_that("cytometry in a Seurat object gives the data frame's results", {
  skip_if_not_installed("SeuratObject")
  object <- SeuratObject::CreateSeuratObject(methods::as(intensities, "CsparseMatrix"), meta.data = cytometry[1:3])
  if (packageVersion("SeuratObject") >= "5") {
    object[["RNA"]] <- split(object[["RNA"]], f = object$cell_type)
  }
  expect_identical(cytometry_results(object), cytometry_results(cytometry))
})

test_that("cytometry in a SingleCellExperiment gives the data frame's results", {
  skip_if_not_installed("SingleCellExperiment")
  for (stored in list(intensities, DelayedArray::DelayedArray(intensities))) {
    assays <- list(exprs = asinh(stored / 5), counts = stored)
    object <- SingleCellExperiment::SingleCellExperiment(assays, colData = cytometry[1:3])
    expect_identical(cytometry_results(object), cytometry_results(cytometry))
  }
})

test_that("files become a SingleCellExperiment that gives their results", {
  skip_if_not_installed("SingleCellExperiment")
  experiment <- as_single_cell_experiment(write_h5ad(
    as_cell_set(thinned(sparse, !logical(240), 0.2), meta),
    tempfile()
  ))
  expect_s4_class(SummarizedExperiment::assay(experiment, "counts"), "dgCMatrix")
  expect_equal(tables(as_single_cell_experiment(write_h5ad(as_cell_set(sparse, meta), tempfile()))), expected)

  cells <- bodenmiller()
  fit <- function(x) scDist(x, fixed.effects = "condition", random.effects = "donor", features = "state")$results
  expect_identical(fit(as_single_cell_experiment(cells)), fit(cells))
})

test_that("a CATALYST object is analysed on its corrected values, with its own cofactors", {
  skip_if_not_installed("SingleCellExperiment")
  # As prepData() leaves it. Its cofactors are named by channel, and a correction for batches replaces `exprs`.
  cofactor <- setNames(seq(2, 24, 2), paste0("Nd", 142:153, "Di"))
  corrected <- asinh(intensities / cofactor) + rep(0.5 * (cytometry$sample == "H01"), each = 12)
  channels <- data.frame(channel_name = names(cofactor), marker_name = rownames(intensities), marker_class = "state")
  object <- SingleCellExperiment::SingleCellExperiment(
    list(counts = intensities, exprs = corrected),
    rowData = channels
  )
  SingleCellExperiment::int_metadata(object)$cofactor <- cofactor
  shown <- function(cells) t(sapply(rownames(cells), function(marker) cells[[marker]]))
  expect_equal(shown(as_cell_set(object)), corrected, ignore_attr = TRUE)
  expect_equal(shown(as_cell_set(object[c(5, 2), ])), corrected[c(5, 2), ], ignore_attr = TRUE)
  expect_equal(shown(as_cell_set(object, assay = "counts")), asinh(intensities / cofactor), ignore_attr = TRUE)
  for (stated in list(150, NULL)) {
    SingleCellExperiment::int_metadata(object)$cofactor <- stated
    expect_equal(shown(as_cell_set(object)), corrected, ignore_attr = TRUE)
  }
})
