set.seed(1)
signature <- setNames(rnorm(30), paste0("g", 1:30))
bulk <- matrix(rnorm(40 * 24, mean = 1:40), 40, dimnames = list(paste0("g", 45:6), paste0("p", 1:24)))
by_hand <- function(values) {
  genes <- intersect(rownames(values), names(signature))
  cor(t(scale(t(values[genes, ]))), signature[genes], method = "spearman")[, 1]
}
score <- function(...) suppressMessages(score_signature(...))

test_that("counts_to_tpm() divides by length, then by the sample's total", {
  counts <- rbind(A = c(s1 = 10, s2 = 0), B = c(30, 50), C = 5)
  expect_message(tpm <- counts_to_tpm(counts, c(B = 3000, A = 1000, D = 1)), "Dropped 1 gene")
  expect_equal(tpm, rbind(A = c(s1 = 5e5, s2 = 0), B = c(5e5, 1e6)))
  expect_equal(counts_to_tpm(data.frame(id = c("A", "B"), counts[1:2, ]), c(1, 3)), tpm)
  expect_error(counts_to_tpm(counts, c(1, 0, 2)), "positive")
  expect_error(counts_to_tpm(cbind(counts, s3 = 0), 1:3), "s3")
})

test_that("scores are Spearman correlations of genes standardised within each cohort", {
  expect_message(scores <- score_signature(bulk, signature), "Matched 25 of the signature's 30")
  expect_equal(scores, by_hand(bulk))
  cohort <- setNames(rep(c("x", "y"), each = 12), colnames(bulk))
  bulk[, 13:24] <- bulk[, 13:24] * 3 + 40:1
  expect_equal(score(bulk, signature, rev(cohort)), c(by_hand(bulk[, 1:12]), by_hand(bulk[, 13:24])))
})

test_that("constant, repeated and missing genes do no harm, and too few are an error", {
  expect_equal(score(rbind(bulk, g1 = 7, g6 = bulk["g6", ]), signature), by_hand(bulk))
  expect_false(anyNA(score(replace(bulk, 40, NA), signature)))
  expect_error(score(bulk, setNames(signature, toupper(names(signature)))), "G1.*g45", class = "cellshift_few_genes")
  expect_error(score(t(bulk), signature), "genes by patients")
})

test_that("a melanoma signature is scored on imvigor210, and tested as survdiff does", {
  skip_if_not_installed("survival")
  tumours <- real_data("melanoma_ici")
  effects <- gene_effects(tumours$x, tumours$meta, "condition", "sample", "cell_type", normalize = "none")
  expect_false("not measured in some samples" %in% effects$note)
  table <- read.csv(shared_path("data", "bulk", "imvigor210", "expression.csv.gz"), check.names = FALSE)
  patients <- read.csv(shared_path("data", "bulk", "imvigor210", "samples.csv"))
  expect_error(score(table, effects), "more than one cluster")

  own <- effects[effects$cluster == "Cytotoxic CD8" & effects$gene %in% table$gene & !is.na(effects$estimate), ]
  scores <- score(table, own)
  standard <- scale(t(table[match(own$gene, table$gene), -1]))
  expect_equal(scores, cor(t(standard), own$estimate, method = "spearman")[, 1])

  expect_message(out <- signature_survival(rev(scores), "OS_days", "OS_status", "BOR_binary", patients), "no group")
  patients$high <- scores[patients$sample] > median(scores)
  formula <- survival::Surv(OS_days, OS_status) ~ high
  expect_equal(out$test$chisq, survival::survdiff(formula, patients)$chisq)
  expect_equal(out$hazard_ratio[["estimate"]], exp(coef(survival::coxph(formula, patients))[[1]]))
  at_risk <- summary(survival::survfit(formula, patients), unique(ggplot2::layer_data(out$plot, 4)$x), extend = TRUE)
  expect_equal(ggplot2::layer_data(out$plot, 4)$label, at_risk$n.risk)
  expect_output(print(out), "Log-rank")
})

test_that("survival data that could be misread are refused", {
  skip_if_not_installed("survival")
  scores <- by_hand(bulk)
  expect_error(signature_survival(scores, 1:24, rep(1:2, 12)), "1 or TRUE")
  expect_error(signature_survival(scores, 1:23, rep(1, 24)), "24 scores")
  expect_error(signature_survival(scores, "t", "e", data = data.frame(t = 1:24, e = 1)), "patients' names")
})

test_that("numeric patient IDs are matched by value, and not taken for row numbers", {
  skip_if_not_installed("survival")
  scores <- setNames(by_hand(bulk), 1:24)
  patients <- data.frame(id = 1:24, time = rank(-scores) + rep(c(0, 9), 12), event = 1)
  ratio <- function(rows) signature_survival(scores, "time", "event", data = list2DF(patients[rows, ]))$hazard_ratio
  expect_identical(ratio(24:1), ratio(1:24))
})
