mixed_effects <- function(...) gene_effects(..., method = "published")

for (name in c("kang16", "onek1k")) {
  test_that(paste("the published gene model agrees with lmerTest on 200 random genes of", name), {
    skip_if_not_installed("lmerTest")
    data <- real_data(name)
    x <- reference("read_rna")$log_cp10k(data$x)
    fixed <- c("condition", if (name == "onek1k") "age")
    random <- c(if (name == "kang16") "donor", "sample")
    effects <- suppressMessages(mixed_effects(x, data$meta, fixed, random, "cell_type"))
    set.seed(1)
    some <- effects[sample(which(!is.na(effects$p.val)), 200), ]
    theirs <- t(mapply(
      function(gene, type) {
        cells <- data$meta$cell_type == type
        vals <- list(data = data$meta[cells, ], scores = cbind(x[gene, cells]))
        fit <- tight_lmer(reformulate(c(fixed, sprintf("(1 | %s)", random)), "y"), vals, 1)
        c(coef(summary(fit))[2, -4], lme4::REMLcrit(fit))
      },
      some$gene,
      some$cluster
    ))
    agrees <- rowSums(abs(as.matrix(some[c("estimate", "se", "df", "p.val")]) / theirs[, 1:4] - 1) > 1e-3) == 0
    expect_gte(sum(agrees), 196)

    # Where they differ, lmerTest is at a worse optimum, or elsewhere on a ridge of equal ones.
    for (row in which(!agrees)) {
      cells <- data$meta$cell_type == some$cluster[row]
      alone <- scDist(x[some$gene[row], cells, drop = FALSE], data$meta[cells, ], fixed, random, normalize = "none")
      expect_equal(alone$vals$all$beta_sd, some$se[row], tolerance = 1e-6)
      expect_lt(alone$vals$all$criterion, theirs[row, 5] + 1e-6)
    }
  })
}

test_that("ISG15 is among the top genes of stimulated monocytes, and higher than in controls", {
  data <- real_data("kang16")
  effects <- suppressMessages(mixed_effects(data$x, data$meta, "condition", c("donor", "sample"), "cell_type"))
  monocytes <- effects[effects$cluster == "CD14 Mono", ]
  expect_true("ISG15" %in% head(monocytes$gene[order(-monocytes$estimate)], 20))
  expect_lt(monocytes$p.adj[monocytes$gene == "ISG15"], 1e-3)
  expect_identical(unique(monocytes$reference), "ctrl")
  expect_identical(monocytes$p.adj, p.adjust(monocytes$p.capped, "BH"))
  expect_false(any(is.nan(as.matrix(effects[3:7]))))
})

test_that("real null splits give few small p-values, and none to genes seen in a few cells", {
  data <- real_data("kang_ctrl8")
  set.seed(2)
  effects <- do.call(
    rbind,
    replicate(10, simplify = FALSE, {
      data$meta$condition <- data$meta$donor %in% sample(unique(data$meta$donor), 4)
      mixed_effects(data$x, data$meta, "condition", "donor", "cell_type")
    })
  )
  expect_lte(mean(effects$p.val < 0.05, na.rm = TRUE), 0.065)
  expect_identical(is.na(effects$p.val), effects$n.detected < 10)
})

set.seed(3)
meta <- two_arms(6, types = c("B", "T"))
meta$arm <- ifelse(meta$donor %in% c("d1", "d2"), "third", meta$condition)
counts <- counts_for(meta)
counts[1:10, meta$condition == "stim"] <- 3 * counts[1:10, meta$condition == "stim"]

test_that("implicit normalisations give each gene the formed matrix's effect", {
  fit <- function(x, ...) {
    suppressWarnings(mixed_effects(x, meta, "arm", c("sample", "donor"), "type", min_detected = 0, ...))[1:7]
  }
  expect_equal(fit(counts, normalize = "pearson"), fit(pearson_residuals(counts)), tolerance = 1e-4)
  expect_equal(fit(counts, features = c("g7", "g3"))$estimate[2], fit(counts)$estimate[3])
  expect_identical(nrow(fit(counts)), 4L * nrow(counts))
})

test_that("the published gene model minds its replicates as scDist() does", {
  expect_error(mixed_effects(counts, meta, "condition"), class = "cellshift_ignored_samples")
  expect_warning(mixed_effects(counts, meta, "condition", "donor"), class = "cellshift_paired_published")
  meta$type[meta$sample == "s1"] <- "{alone}"
  expect_message(
    effects <- mixed_effects(counts, meta, "condition", "sample", "type"),
    "{alone}: no cells",
    fixed = TRUE
  )
  expect_setequal(effects$cluster, c("B", "T"))
})

test_that("featureImportance() is the size of the loading times the gene's effect", {
  for (method in c("calibrated", "published")) {
    out <- suppressWarnings(scDist(counts, meta, "arm", "sample", meta$type, method = method, ref_level = "third"))
    effects <- suppressWarnings(mixed_effects(
      counts,
      meta,
      "arm",
      "sample",
      "type",
      ref_level = "third",
      normalize = out$analysis$normalize
    ))
    effects <- effects[effects$cluster == "T" & effects$contrast == "stim vs third", ]
    found <- featureImportance(counts, meta, out, "T: stim", 2)
    expect_equal(found$FI, abs(out$vals[["T: stim"]]$loadings[, 2]) * effects$estimate)
    expect_equal(found$pval, setNames(effects$p.val, effects$gene))
  }
  expect_error(featureImportance(counts, meta, out, "T: stim", 21), "from 1 to 20")
  expect_error(featureImportance(counts[-1, ], meta, out, "T: stim", 1), "computed from")
  expect_error(featureImportance(counts, meta, out, "T", 1), "T: stim")
})

test_that("featureImportance() allows for noise between the samples of paired donors, as the distance did", {
  out <- scDist(counts, meta, "condition", "donor", "type")
  effects <- mixed_effects(counts, meta, "condition", c("donor", "sample"), "type")
  found <- featureImportance(counts, meta, out, "T", 1)
  expect_equal(unname(found$pval), effects$p.val[effects$cluster == "T"], tolerance = 1e-6)
})

test_that("featureImportance() takes a table of markers and labels, as scDist() does", {
  withr::local_seed(1)
  labels <- data.frame(patient = rep(1:8, each = 50), arm = rep(c("a", "b"), each = 200), type = c("T", "B"))
  markers <- matrix(rexp(1600) * 40, 400, dimnames = list(NULL, c("CD3", "CD4", "CD8", "CD19")))
  importance <- function(...) {
    out <- suppressMessages(scDist(..., fixed.effects = "arm", random.effects = "patient", clusters = "type", d = 2))
    featureImportance(..., scd = out, cluster = "T", component = 1)$FI
  }
  found <- importance(cbind(labels, markers))
  expect_named(found, colnames(markers))
  expect_equal(found, importance(t(markers), labels))
})

test_that("each gene set equals scDist() with weights of zero and one", {
  sets <- list(up = paste0("g", 1:10), one = "g50", wide = c("absent", paste0("g", 100:20)), none = "absent")
  meta$cycle <- rnorm(nrow(meta))
  for (normalize in c("relative", "pearson")) {
    fit <- function(f, ...) {
      suppressMessages(suppressWarnings(f(
        counts,
        meta,
        c("arm", "cycle"),
        "donor",
        "type",
        normalize = normalize,
        ...
      )))
    }
    found <- fit(gene_set_distances, gene_sets = sets)
    columns <- c("cluster", "contrast", "Dist.", "95% CI (low)", "95% CI (upper)", "relative.dist")
    # Other values than counts borrow their variances only from the genes that were asked for.
    columns <- c(columns, if (normalize == "relative") "p.val")
    for (set in names(sets)[1:3]) {
      expected <- fit(scDist, d = 0, weights = rownames(counts) %in% sets[[set]])$results
      expect_equal(found[found$gene.set == set, columns], expected[columns], ignore_attr = TRUE, tolerance = 1e-6)
    }
    expect_identical(found$n.genes[1:4], c(10L, 1L, 81L, 0L))
    expect_match(found$note[found$gene.set == "none"], "none of its genes")
  }
})

test_that("a GMT file reads alike however it was saved, or says what is wrong", {
  read <- function(text) {
    file <- withr::local_tempfile()
    writeBin(if (is.raw(text)) text else charToRaw(enc2utf8(text)), file)
    c(read_gmt(file))
  }
  expected <- list("5' end" = c("g1", "NA"), b = "g3")
  expect_identical(read("5' end\tabout\tg1\tNA\nb\t\tg3\n"), expected)
  expect_identical(read("\ufeff5' end\t\"a, b\"\t g1 \tNA\t\t\r\n\t\t\t\r\n\r\n\"b\"\t\tg3"), expected)
  expect_error(read("My sets\na\t\tg1\n"), "Line 1")
  expect_error(read("a\t\tg1\nb,,g2\n"), "Line 2")
  expect_identical(names(read(c(charToRaw("a\t\tg1\nb"), as.raw(0xe9), charToRaw("\t\tg2\n")))), c("a", "b\u00e9"))
})

test_that("adjusted p-values count samples, even where their variance is fitted as zero", {
  set.seed(1)
  meta <- two_arms(4, cells = 30, types = 1:40)
  effects <- mixed_effects(noise_for(meta, 200, c(sample = 0.15)), meta, "condition", "sample", "type")
  expect_equal(max(effects$df), 238)
  expect_equal(effects$p.capped, 2 * pt(-abs(effects$estimate / effects$se), pmin(effects$df, 6)))
  expect_lte(mean(tapply(effects$p.adj < 0.05, effects$cluster, any)), 0.05)
})
