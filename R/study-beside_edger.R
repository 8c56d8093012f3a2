# Fits a gene result's own sums and design in edgeR, and says why the two disagree.

# Returns the elements `edgeR` and `agreement` of a cross-check. `redo` is from repeatable().
beside_edger <- function(genes, redo, threads) {
  analysis <- attr(genes, "analysis")
  if (!holds_counts(redo$reading) || is_overall_test(analysis) || length(analysis$random) == 0) {
    return(NULL)
  }
  rlang::check_installed("edgeR")
  design <- design_of(redo$reading, redo$asked)
  summary <- new_summary(redo$reading, design, threads)
  # The user's copy may have been filtered or sorted, so the table is made afresh.
  ours <- redo$run(redo$reading, redo$asked, "genes")$genes
  uncleaned <- redo$run(redo$reading, new_request(redo$asked, ambient = FALSE), "genes")$genes
  tests <- split(seq_len(nrow(ours)), combine_codes(list(ours$cluster, ours$contrast)))
  tests <- Filter(function(rows) any(!is.na(ours$p.val[rows])), tests)
  of_test <- function(rows) {
    type <- summary$types[[ours$cluster[rows[1]]]]
    columns <- edger_columns(design, type$observations, match(ours$contrast[rows[1]], design$contrasts$label))
    unit <- unit_of_column(type)
    sums <- t(rowsum(t(type$sums[, unit > 0, drop = FALSE] + 0), unit[unit > 0]))
    own <- as.data.frame(ours)[rows, c("cluster", "contrast", "gene", "estimate", "p.val", "p.adj")]
    replicate <- design$replicate[type$observations$first]
    compare_with_edger(own, uncleaned$p.adj[rows], sums, summed_rows(redo$reading), columns, replicate)
  }
  parts <- lapply(unname(tests), of_test)
  gather <- function(part) `rownames<-`(do.call(rbind, lapply(parts, `[[`, part)), NULL)
  if (length(parts) > 0) list(edgeR = gather("genes"), agreement = gather("agreement"))
}

# The units' model matrix, with the contrast last. Paired replicates each get a column, as edgeR's guide advises.
edger_columns <- function(design, observations, contrast) {
  units <- seq_along(observations$first)
  reduced <- reduce_model(design, observations$columns, observations$first, observations$block_names)
  columns <- with_tested_last(observations$columns, reduced$weights[contrast, , drop = FALSE])[units, , drop = FALSE]
  if (any(design$tested %in% design$within)) {
    replicate <- design$replicate[observations$first]
    columns <- cbind(outer(replicate, unique(replicate), `==`), columns)
  }
  unname(columns[, independent_columns(columns), drop = FALSE])
}

# `ours` has a row for each of the `reported` rows of `sums`. `uncleaned` is its p.adj with ambient RNA left in.
compare_with_edger <- function(ours, uncleaned, sums, reported, columns, replicate) {
  kept <- which(edgeR::filterByExpr(sums, columns))
  at <- match(reported, kept)
  if (sum(!is.na(at) & !is.na(ours$p.val)) < 3 || nrow(columns) <= ncol(columns)) {
    return(NULL)
  }
  counts <- edgeR::estimateDisp(edgeR::calcNormFactors(edgeR::DGEList(sums[kept, , drop = FALSE])), columns)
  # Tilting the offsets along the contrast raises every log2 fold change by `shift`.
  fit <- function(shift) {
    offsets <- edgeR::getOffset(counts) - shift * log(2) * columns[, ncol(columns)]
    tilted <- counts
    tilted$offset <- edgeR::makeCompressedMatrix(offsets, dim(counts$counts))
    model <- edgeR::glmQLFit(tilted, columns, robust = TRUE)
    table <- edgeR::glmQLFTest(model)$table[at, ]
    list(model = model, estimate = table$logFC, p.val = table$PValue, p.adj = stats::p.adjust(table$PValue, "BH"))
  }
  theirs <- fit(0)
  shift <- stats::median(ours$estimate - theirs$estimate, na.rm = TRUE)
  is_found <- function(adjusted) !is.na(adjusted) & adjusted < 0.05
  found <- list(ours = is_found(ours$p.adj), theirs = is_found(theirs$p.adj))
  applies <- cbind(
    filter = is.na(ours$p.val) | is.na(at),
    "size factors" = is_found(fit(shift)$p.adj) == found$ours,
    "ambient RNA" = is_found(uncleaned) == found$theirs,
    "one donor" = has_lone_misfit(theirs$model, replicate)[at],
    threshold = pmax(ours$p.val, theirs$p.val) < 0.05 & ours$estimate * theirs$estimate > 0,
    unexplained = TRUE
  )
  reason <- colnames(applies)[max.col(!is.na(applies) & applies, "first")]
  ours[paste0("edgeR.", names(theirs)[-1])] <- theirs[-1]
  ours$reason <- replace(reason, found$ours == found$theirs, NA)
  agreement <- data.frame(
    ours[1, c("cluster", "contrast")],
    both = sum(found$ours & found$theirs),
    only.cellshift = sum(found$ours & !found$theirs),
    only.edgeR = sum(!found$ours & found$theirs),
    correlation = stats::cor(ours$estimate, theirs$estimate, use = "complete.obs"),
    shift = shift
  )
  list(genes = ours[!is.na(ours$p.val) | !is.na(at), ], agreement = agreement)
}

# Cochran's test at 5%, for each gene: whether one replicate has too large a share of the squared residuals.
has_lone_misfit <- function(model, replicate) {
  mean <- pmax(model$fitted.values, 1e-8)
  squares <- rowsum(t((model$counts - mean)^2 / (mean + model$dispersion * mean^2)), replicate)
  replicates <- nrow(squares)
  each <- (nrow(model$design) - ncol(model$design)) / replicates
  limit <- stats::qbeta(1 - 0.05 / replicates, each / 2, each * (replicates - 1) / 2)
  apply(squares, 2, max) > limit * colSums(squares)
}
