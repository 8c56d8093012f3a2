#' Which pathways changed more than other genes
#'
#' Tests whether the genes of each set moved further up or down than the other tested genes of their cell
#' type. That is a competitive test, so a set is not found merely because most genes changed.
#'
#' Genes of one pathway rise and fall together between donors, which makes a set's mean far more variable than
#' its size suggests. The test measures that for each set, from the residuals that [gene_effects()] keeps.
#'
#' A set may have signed weights, as those of PROGENy and CollecTRI do. The test is then of the slope of the genes'
#' changes on their weights, with zero for the other genes. That is the activity of a pathway or a transcription factor.
#'
#' @param effects A result of [gene_effects()] by the moderated method. You may sort it, rename its types or genes,
#'   and keep only some cell types. But keep all their genes, because each set is compared with the rest.
#'   Or one of [shared_effects()], for the pathways that types share and that are specific to one.
#' @param min_genes The fewest tested genes that a set needs.
#' @inheritParams gene_set_distances
#' @return A data frame with a row for each set, in each type and contrast.
#'
#' | Column | Meaning |
#' |---|---|
#' | `cluster`, `gene.set`, `contrast` | What is tested |
#' | `n.genes` | The set's genes that were tested in this type |
#' | `estimate` | Their mean effect, less that of the other genes. With weights, the slope for a typical weight |
#' | `statistic` | The signed t statistic, by which to rank sets |
#' | `se`, `df` | The estimate's standard error and degrees of freedom, for [combine_cohorts()] |
#' | `p.val`, `p.adj` | `p.adj` is Benjamini and Hochberg's, over the sets of that type and contrast |
#' | `leading` | Up to ten genes that moved furthest in the set's direction, each with p under 0.05 |
#' @seealso [plot_gene_sets()], [gene_set_distances()]
#' @examples
#' set.seed(1)
#' sim <- simData(N1 = 5, N2 = 5, G = 200, nn = 20, D = c(0, 0))
#' sim$Y[1:20, ] <- sim$Y[1:20, ] + rep(sim$meta.data$response, each = 20)
#' effects <- gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' gene_set_effects(effects, list(raised = paste0("gene", 1:20), other = paste0("gene", 41:70)))
#' @export
gene_set_effects <- function(effects, gene_sets, min_genes = 5) {
  check_count(min_genes, least = 2)
  parts <- attr(effects, "residuals")
  is_result <- inherits(effects, c("cellshift_genes", "cellshift_shared"))
  if (!is_result || is.null(parts) || !all(c("cluster", "gene") %in% names(effects))) {
    fail(
      "{.arg effects} must be a result of {.fn gene_effects} by the moderated method, or of {.fn shared_effects}.",
      i = "A table that was read from a file, or had columns chosen, has lost the residuals that this test needs."
    )
  }
  analysis <- attr(upgraded(effects), "analysis")
  genes <- current_labels(effects, "gene", attr(effects, "samples")$genes)
  for (column in c("cluster", if (!is_overall_test(analysis)) "contrast")) {
    parts <- Map(`[[<-`, parts, column, current_labels(effects, column, vapply(parts, `[[`, "", column)))
  }
  if (!is.null(analysis$levels)) {
    names(analysis$levels) <- current_labels(effects, "cluster", names(analysis$levels))
  }
  if (!is_whole_result(effects, character())) {
    parts <- Filter(function(part) is_still_in(part, effects, analysis$directions), parts)
  }
  if (length(parts) == 0) {
    fail("{.arg effects} has no tested gene.")
  }
  with_notices({
    sets <- find_sets(gene_sets, genes, attr(effects, "samples")$aliases)
    members <- list(
      set = rep(seq_along(sets), lengths(sets)),
      gene = unlist(sets, use.names = FALSE),
      weight = unlist(attr(sets, "weights"), use.names = FALSE)
    )
    of_part <- function(part) {
      test <- function(own) test_sets(replace(part, names(own), own), members, genes, length(sets), min_genes)
      found <- test(list())
      # A shared or a specific change must hold in further tests, as it must for a gene.
      for (other in lapply(part$needed, test)) {
        found$p.val <- pmax(found$p.val, other$p.val, other$statistic * found$statistic <= 0)
      }
      c(list(cluster = part$cluster, gene.set = names(sets)), found, list(contrast = part$contrast))
    }
    table <- stack_columns(lapply(parts, of_part))
    new_result(
      table,
      "cellshift_gene_sets",
      replace(analysis, "sets", list(gene_set_source(gene_sets))),
      keys = c("cluster", "gene.set"),
      family = c("cluster", "contrast")
    )
  })
}

# Where gene sets say that they come from, for the methods of a report, or NULL. msigdbr's tables state their version.
gene_set_source <- function(sets) {
  if (rlang::is_string(attr(sets, "source"))) {
    attr(sets, "source")
  } else if (rlang::is_string(sets)) {
    paste("the file", in_quotes(basename(sets)))
  } else if (is.data.frame(sets) && all(c("gs_collection", "db_version") %in% names(sets))) {
    sprintf("MSigDB %s (collection %s)", toString(unique(sets$db_version)), toString(unique(sets$gs_collection)))
  }
}

# A competitive test needs the genes that did not change too.
is_still_in <- function(part, effects, directions) {
  label <- directions$test[match(part$contrast, directions$label)] %||% part$contrast
  rows <- sum(effects$cluster == part$cluster & test_labels(effects) == label, na.rm = TRUE)
  if (rows > 0 && rows < length(part$genes)) {
    fail("{.arg effects} has lost genes of {.val {part$cluster}}, and a set is compared with all the others.")
  }
  rows > 0
}

# With few residuals, a set's own correlation is drawn towards this one, by `set_prior_df` degrees of freedom.
typical_correlation <- 0.02
set_prior_df <- 2

# `part` has the positions of one type's tested `genes`, with their `estimate`, `statistic`, `p` and residual `axes`.
test_sets <- function(part, members, genes, count, min_genes) {
  at <- replace(integer(length(genes)), part$genes, seq_along(part$genes))[members$gene]
  set <- members$set[at > 0]
  weight <- members$weight[at > 0]
  at <- at[at > 0]
  total <- length(part$genes)
  sizes <- tabulate(set, count)
  scores <- sign(part$estimate) * stats::qnorm(part$p / 2, lower.tail = FALSE)
  scores <- pmin.int(pmax.int(scores, -38), 38)
  # A normal score grows more slowly than a large t statistic, and so does its noise.
  damping <- replace(abs(scores / part$statistic), abs(part$statistic) <= 2, 1)
  values <- unname(cbind(part$estimate, scores, part$axes * damping))

  by_set <- function(values) `[<-`(matrix(0, count, NCOL(values)), sizes > 0, , rowsum(values, set))
  # Weights are scaled to a typical size of one, so that their unit cannot matter.
  weight <- weight * (by_set(abs(weight)) / by_set(weight^2))[set]

  # The slope of each column on the weights. For weights of one, that is its mean in the set less that of the others.
  centre <- drop(by_set(weight)) / total
  independent <- 1 / drop(by_set(weight^2) - total * centre^2)
  differences <- (by_set(values[at, , drop = FALSE] * weight) - outer(centre, colSums(values))) * independent
  differences[sizes < min_genes | total - sizes < min_genes, ] <- NA

  # A random set varies by the spread of the genes' scores. Correlation adds to the part of that which is noise.
  axes <- ncol(part$axes)
  own <- rowMeans(differences[, -(1:2), drop = FALSE]^2) / mean(part$axes^2)
  noise <- pmax((axes * own + set_prior_df * (independent + typical_correlation)) / (axes + set_prior_df), independent)
  variance <- noise + max(stats::var(scores) - 1, 0, na.rm = TRUE) * independent
  statistic <- differences[, 2] / sqrt(variance)
  df <- 1 / ((1 - (variance - noise + independent) / variance)^2 / axes + 1 / max(total - 2, 1))
  p <- 2 * stats::pt(-abs(statistic), df)
  # A score of one is an effect of one standard error.
  errors <- replace(part$estimate / part$statistic, part$statistic == 0, 0)
  se <- sqrt(variance * drop(by_set((weight * errors[at])^2) / by_set(weight^2)))

  toward <- scores[at] * sign(weight * statistic[set])
  leads <- which(toward > 1.96)
  leads <- leads[order(set[leads], -toward[leads])]
  leads <- leads[sequence(tabulate(set[leads], count)) <= 10]
  leading <- split(
    genes[part$genes[at[leads]]],
    coded_factor(set[leads], seq_len(count))
  )
  list(
    n.genes = sizes,
    estimate = differences[, 1],
    statistic = statistic,
    se = se,
    df = df,
    p.val = p,
    leading = vapply(leading, paste, "", collapse = ", ", USE.NAMES = FALSE)
  )
}

#' @export
print.cellshift_gene_sets <- function(x, n = 15, ...) {
  columns <- c("cluster", "gene.set", "contrast", "n.genes", "estimate", "p.val", "p.adj")
  print_effects(x, "Gene sets, against the other genes", columns, n, ...)
}
