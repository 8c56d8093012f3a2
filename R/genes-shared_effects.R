#' Which genes change in all cell types, and which in one
#'
#' A gene that is significant in one type only need not be specific to it: the other types may merely have fewer
#' cells. This tests the question itself, by contrasts between the types of the same donors.
#'
#' @details
#' * A change is **shared** if no one type makes it: the types together show it, whichever is left out. That need
#'   not mean that every type has it.
#' * It is **specific** to a type if that type changes, and changes further in that direction than the rest do.
#'
#' A gene can be both. Only the types that express a gene take part in its tests, and it needs two of them. A type
#' does not count if another has over ten times as much, or for values other than counts, has it in over ten times
#' the share of its cells. So a gene that only one type expresses is neither shared nor specific.
#'
#' If `clusters` names nested columns, the lineages are compared with each other, and so are the types within each.
#'
#' @inheritParams gene_effects
#' @return A data frame with a row for each test that could be made. [gene_set_effects()] takes it.
#'
#' | Column | Meaning |
#' |---|---|
#' | `gene`, `contrast`, `pattern` | What is tested. The pattern is `"shared"` or `"specific"` |
#' | `cluster` | The type that it is specific to. For a shared change, `"all types"` or `"all of"` a lineage |
#' | `estimate`, `low`, `high` | The types' common effect, or this type's less that of the rest, with its 95% interval |
#' | `p.val` | That of the weakest of the tests above, so it need not agree with the interval |
#' | `p.adj` | Benjamini and Hochberg's within each `cluster`, and never below that of its best gene among the types |
#' | `own` | The effect in `cluster` itself: a log2 fold change, or for other values a difference |
#' @seealso [gene_effects()], [plot.cellshift_shared()]
#' @examples
#' set.seed(1)
#' sim <- simData(nct = 3, N1 = 5, N2 = 5, G = 100, nn = 20, D = c(0, 0, 0), tau = 0.1)
#' sim$Y[1, ] <- sim$Y[1, ] + sim$meta.data$response
#' sim$Y[2, ] <- sim$Y[2, ] + sim$meta.data$response * (sim$meta.data$clusters == "a")
#' shared_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' @export
shared_effects <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  min.count.per.cell = 20,
  min_detected = 10,
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  contrasts = c("reference", "pairs"),
  slope = FALSE,
  ambient = TRUE,
  mitochondrial = FALSE,
  replicates = NULL,
  test = NULL
) {
  contrasts <- if (is.list(contrasts)) contrasts else check_choice(contrasts, c("reference", "pairs"))
  asked <- read_request()
  check_count(min_detected)
  min_cells <- check_count(min.count.per.cell)
  with_notices({
    reading <- new_reading(x, asked, threads)
    design <- design_of(reading, asked)
    refuse_per_cell(design, "and types are compared in whole samples")
    if (!is.null(design$contrasts$test)) {
      fail("A curve has no one change for the types to share. Set {.code contrasts = \"pairs\"}, or test a line.")
    }
    fits <- fit_summary(new_summary(reading, design, threads), design, min_cells, threads, effects = TRUE)
    report_notes(fits$rows)
    shared_table(fits, min_detected, threads)
  })
}

shared_table <- function(fits, min_detected, threads) {
  genes <- gene_labels(fits$summary$reading)
  foreign <- foreign_genes(fits$summary)
  groups <- sibling_types(fits$summary)
  of_group <- function(group, contrast) {
    is_tested <- function(at) fits$rows[[at]]$testable[contrast] && !is_failure(fits$found[[at]][[contrast]]$effects)
    types <- Filter(is_tested, groups[[group]])
    if (length(types) > 1) {
      shared_parts(fits, types, contrast, names(groups)[group], foreign, min_detected, threads)
    }
  }
  cases <- expand.grid(group = seq_along(groups), contrast = seq_len(nrow(fits$design$contrasts)))
  parts <- do.call(c, Map(of_group, cases$group, cases$contrast))
  parts <- Filter(function(part) length(part$genes) > 0, parts)
  if (length(parts) == 0) {
    fail(
      "No gene is expressed and can be tested in two cell types.",
      i = "Name the types in {.arg clusters}. {.fn gene_effects} says why a gene has no test."
    )
  }
  columns <- c("pattern", "cluster", "contrast", "estimate", "low", "high", "p.val", "own")
  result <- new_result(
    stack_columns(lapply(parts, function(part) c(list(gene = genes[part$genes]), part[columns]))),
    "cellshift_shared",
    replace(describe_fits(fits), c("cleaning", "levels", "is_across_types"), list(describe_cleaning(fits), NULL, TRUE)),
    residuals = lapply(parts, function(part) part[setdiff(names(part), c("low", "high", "p.val", "own"))]),
    samples = list(genes = genes, aliases = aliases_of(fits$summary$reading)),
    family = c("pattern", "cluster", "contrast")
  )
  # Of many types, one would have a finding by chance. So a type's best must also stand out among the types' best.
  part <- rep(seq_along(parts), lengths(lapply(parts, `[[`, "genes")))
  best <- c(
    lapply(result[c("pattern", "contrast")], `[`, first_of_each(part)),
    list(p.val = c(tapply(result$p.adj, part, min)))
  )
  result$p.adj <- pmax(result$p.adj, unname(tested_table(best, NULL, family = c("pattern", "contrast"))$p.adj)[part])
  result
}

# The positions of the types that are compared with each other: the coarsest, and those within each lineage.
sibling_types <- function(summary) {
  if (is.null(summary$levels)) {
    return(list("all types" = seq_along(summary$types)))
  }
  finest <- nested_types(summary$reading$parents)
  depth <- combine_codes(list(summary$levels))
  within <- function(at) which(depth == depth[at] + 1 & vapply(finest, min, 0L) %in% finest[[at]])
  lineages <- stats::setNames(lapply(seq_along(finest), within), paste("all of", names(finest)))
  c(list("all types" = which(depth == 1)), lineages)
}

# For each type, the rows of the sums that it cannot be said to express.
foreign_genes <- function(summary) {
  rows <- summed_rows(summary$reading)
  if (holds_counts(summary$reading)) {
    return(lapply(genes_of_others(summary), function(own) rows[own$at]))
  }
  shares <- lapply(summary$types, function(type) type$detected[rows] / max(sum(type$cells), 20))
  highest <- Reduce(pmax, shares)
  lapply(shares, function(own) rows[own < highest / 10])
}

# The tests of one contrast in some `types`: of what they share, and then of what is specific to each.
shared_parts <- function(fits, types, contrast, name, foreign, min_detected, threads) {
  summary <- fits$summary
  rows <- summed_rows(summary$reading)
  request <- comparison_request(summary, fits$design$asked)
  detected <- lapply(types, function(at) {
    replace(summary$types[[at]]$detected, c(foreign[[at]], request$set_aside), 0)
  })
  # Enough cells must have the gene, whichever type is left out. All genes of counts inform the variances' prior.
  is_used <- Reduce(`+`, detected) - Reduce(pmax.int, detected) >= min_detected
  is_used <- is_used & (holds_counts(summary$reading) | seq_along(is_used) %in% rows)
  found <- fit_across(fits, types, contrast, lapply(detected, function(own) which(is_used & own > 0)), request, threads)
  places <- which(rows %in% found[[1]]$all$genes)
  figures <- function(fit) {
    at <- match(rows[places], fit$genes)
    figure <- function(name) as.double(fit[[name]])[at]
    c(sapply(c("estimate", "se", "df", "p"), figure, simplify = FALSE), list(at = at, residuals = fit$residuals))
  }
  # The test of `own` sets the direction, in which each of the `needed` tests must hold too.
  part <- function(pattern, cluster, shown, own, needed) {
    one_sided <- function(test) abs((test$estimate * own$estimate <= 0) - test$p / 2)
    p <- Reduce(pmax.int, lapply(needed, one_sided), own$p)
    kept <- which(!is.na(p))
    for_sets <- function(test) {
      list(estimate = test$estimate[kept], statistic = (test$estimate / test$se)[kept], p = test$p[kept])
    }
    c(
      list(pattern = pattern, cluster = cluster, contrast = fits$design$contrasts$label[contrast]),
      t_columns(shown$estimate[kept], shown$se[kept], shown$df[kept])[c("estimate", "low", "high")],
      list(p.val = p[kept], own = own$estimate[kept]),
      for_sets(shown)[-1],
      list(needed = lapply(if (pattern == "shared") needed else list(own), for_sets)),
      list(genes = places[kept], axes = shown$residuals[shown$at[kept], , drop = FALSE])
    )
  }
  specific <- function(k) {
    own <- figures(fits$found[[types[k]]][[contrast]]$effects)
    own$p[detected[[k]][rows[places]] < min_detected] <- NA
    apart <- figures(with_common_shift_removed(found[[k]]$difference, holds_counts(summary$reading)))
    part("specific", names(summary$types)[types[k]], apart, own, list(apart))
  }
  all <- figures(found[[1]]$all)
  shared <- part("shared", name, all, all, lapply(found, function(own) figures(own$rest)))
  c(list(shared), lapply(seq_along(types), specific))
}

# What most genes differ by between two types is left over from their size factors.
with_common_shift_removed <- function(fit, are_counts) {
  if (are_counts && length(fit$genes) >= 100) {
    fit$estimate <- fit$estimate - stats::median(fit$estimate)
    fit$p <- 2 * stats::pt(-abs(fit$estimate / fit$se), fit$df)
  }
  fit
}

# For each of the `types`, returns the fits of `all` of them, of the `rest`, and of its `difference` from those.
fit_across <- function(fits, types, contrast, expressed, request, threads) {
  design <- fits$design
  summed <- unname(fits$summary$types[types])
  by_sample <- function(type) vapply(split(type$cells, factor(type$members, seq_along(design$unit))), sum, 0)
  cells <- vapply(summed, by_sample, numeric(length(design$unit)))
  among <- function(cells, ...) {
    found <- if (any(cells > 0)) sample_contrasts(design, which(cells > 0), cells[cells > 0])
    if (isTRUE(found$testable[contrast])) {
      c(list(units = design$unit[found$observations$first], ...), found$contrasts[[contrast]])
    }
  }
  member <- function(k) {
    rest <- rowSums(cells[, -k, drop = FALSE])
    list(
      genes = expressed[[k]],
      rest = among(rest),
      # A difference between two changes has four arms.
      difference = among(cells[, k] * design$unit %in% design$unit[rest > 0], has_many_arms = TRUE)
    )
  }
  request$all <- among(rowSums(cells))
  if (is.null(request$all)) {
    return(vector("list", length(types)))
  }
  require_room(length(types) + 12, max(design$unit), length(summed[[1]]$squares))
  request$members <- lapply(seq_along(types), member)
  contrasts <- lapply(seq_along(fits$rows), function(at) fits$rows[[at]]$contrasts[contrast[at %in% types]])
  run_on_types(wrap__across_types, fits$summary, request, threads, contrasts = lapply(contrasts, as.list))[types]
}

#' @export
print.cellshift_shared <- function(x, n = 15, ...) {
  columns <- c("gene", "pattern", "cluster", "contrast", "estimate", "low", "high", "p.val", "p.adj", "own")
  print_effects(x, "Changes that cell types share, and that are specific to one", columns, n, ...)
  if (is_whole_result(x, columns)) {
    for (pattern in unique(x$pattern)) {
      found <- discoveries_by_type(x[x$pattern == pattern, ])
      lead <- if (pattern == "shared") "Shared by:" else "Specific to:"
      writeLines(strwrap(paste(lead, toString(paste(names(found), with_commas(found)))), exdent = 2))
    }
  }
  invisible(x)
}
