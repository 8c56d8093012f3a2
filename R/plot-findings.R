#' Plot the genes that cell types share, and that are specific to one
#'
#' Draws genes against types. A dot's colour is the effect in that type, and its size the evidence that the change is
#' specific to it. The first column has the types' common effect, and the evidence that they share it.
#'
#' @param x A result of [shared_effects()].
#' @param genes The genes to draw. The default is the `n` clearest, taken from each column in turn.
#' @param n How many genes to draw.
#' @param fdr A black ring marks an adjusted p-value under this.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' sim <- simData(nct = 3, N1 = 5, N2 = 5, G = 100, nn = 20, D = c(5, 2, 0), sparse = TRUE)
#' plot(shared_effects(sim$Y, sim$meta.data, "response", "patient", "clusters"))
#' @export
plot.cellshift_shared <- function(x, genes = NULL, n = 30, fdr = 0.05, ...) {
  data <- tests_to_draw(whole_result(x, "shared", "shared_effects"), fdr)
  data$cluster <- factor(data$cluster, unique(data$cluster[order(data$pattern)]))
  data <- data[order(data$p.val), ]
  if (is.null(genes)) {
    turn <- data.table::rowid(data$cluster) * (data$p.adj < fdr)
    genes <- utils::head(unique(data$gene[order(turn == 0, turn)]), check_count(n, 1))
    genes <- intersect(data$gene[order(turn == 0, data$cluster)], genes)
  }
  data <- data[data$gene %in% check_each_choice(genes, unique(data$gene), "genes"), ]
  data$gene <- factor(data$gene, rev(unique(genes)))
  data$evidence <- pmin(-log10(data$p.val), 10)
  new_plot(data, mapped("cluster", "gene"), legend = "right") +
    ggplot2::geom_point(mapped(size = "evidence", fill = "own", colour = "verdict"), shape = 21) +
    signed_gradient("Effect", max(abs(data$own))) +
    group_scale(stats::setNames(c("black", "grey80"), verdict_levels(fdr)[1:2])) +
    ggplot2::scale_size("-log10 p", range = c(2, 6), limits = c(0, 10), breaks = c(0, 5, 10), labels = c(0, 5, "10+")) +
    name_axis(ggplot2::scale_x_discrete, guide = spaced_axis(angle = 45)) +
    panel_columns(data, "pattern", space = "free_x")
}

#' Plot how cohorts agree
#'
#' A forest has each cohort's effect and the pooled one, with their 95% intervals. The plot of agreement draws the
#' effects of one cohort against those of another.
#'
#' @param x A result of [combine_cohorts()].
#' @param type `"forest"` or `"agreement"`.
#' @param features The genes, gene sets or scores of the forest. The default is those that replicate best.
#' @param cluster The cell types to draw. The default is any.
#' @param cohorts The two cohorts whose agreement is drawn. The default is the first two.
#' @param n The most panels to draw.
#' @param fdr The false discovery rate at which an effect counts as replicated.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' cohort <- function() {
#'   sim <- simData(N1 = 5, N2 = 5, G = 50, nn = 10, D = c(0, 0), tau = 0.1)
#'   sim$Y[1:10, ] <- sim$Y[1:10, ] + rep(sim$meta.data$response, each = 10)
#'   gene_effects(sim$Y, sim$meta.data, "response", "patient", "clusters")
#' }
#' both <- combine_cohorts(list(Boston = cohort(), Oslo = cohort()))
#' plot(both, features = "gene1")
#' plot(both, "agreement", cluster = "a")
#' @export
plot.cellshift_cohorts <- function(
  x,
  type = c("forest", "agreement"),
  features = NULL,
  cluster = NULL,
  cohorts = NULL,
  n = 9,
  fdr = 0.05,
  ...
) {
  type <- check_choice(type, c("forest", "agreement"))
  keys <- c(x$analysis$keys, "contrast")
  effects <- as.data.frame(x$effects)[order(x$effects$replicated.p.val), ]
  among <- function(wanted, key, argument) {
    labels <- as.character(effects[[key]])
    if (is.null(wanted)) effects else effects[labels %in% check_each_choice(wanted, unique(labels), argument), ]
  }
  effects <- among(cluster, "cluster", "cluster")
  effects <- among(features, utils::tail(setdiff(x$analysis$keys, "parent"), 1), "features")
  own <- x$cohorts
  own$test <- match(row_labels(own, keys), row_labels(effects, keys))
  own <- own[!is.na(own$test), ]
  effects$verdict <- verdicts(effects$replicated.p.adj, fdr, c("replicated", "not replicated", "no test"))
  named <- setdiff(keys, c("parent", setdiff("contrast", if_contrasts(x$effects))))
  if (type == "forest") {
    effects <- utils::head(effects, check_count(n, 1))
    return(forest_plot(effects, own[own$test <= n, ], row_titles(effects, named)))
  }
  cohorts <- check_each_choice(cohorts %||% names(x$analysis$cohorts)[1:2], names(x$analysis$cohorts), "cohorts")
  if (length(unique(cohorts)) != 2) {
    fail("{.arg cohorts} must name two cohorts, not {length(unique(cohorts))}.")
  }
  of_cohort <- function(name) with(own[own$cohort == name, ], estimate[match(seq_len(nrow(effects)), test)])
  effects[c("x", "y")] <- lapply(cohorts, of_cohort)
  # Abundances have one effect in a type, so all types share a panel.
  effects$panel <- row_titles(effects, setdiff(named, utils::tail(setdiff(named, "contrast"), 1)))
  effects <- effects[effects$panel %in% utils::head(unique(effects$panel), n) & !is.na(effects$x + effects$y), ]
  agreement_plot(effects, cohorts, x$agreement[x$agreement$a %in% cohorts & x$agreement$b %in% cohorts, ])
}

row_titles <- function(table, columns) {
  if (length(columns) == 0) rep("all", nrow(table)) else row_labels(table, columns)
}

forest_plot <- function(effects, own, titles) {
  titles <- sprintf("%s\nreplicated: FDR = %.2g", wrapped(make.unique(titles), 30), effects$replicated.p.adj)
  cohorts <- make.unique(c(unique(own$cohort), "Pooled"))
  data <- stack_columns(list(
    c(t_columns(own$estimate, own$se, own$df)[1:3], list(cluster = own$cohort, test = own$test)),
    c(effects[c("estimate", "low", "high")], list(cluster = utils::tail(cohorts, 1), test = seq_along(titles)))
  ))
  data[c("panel", "cluster")] <- list(factor(titles[data$test], titles), factor(data$cluster, rev(cohorts)))
  data$verdict <- factor(pmin(as.integer(data$cluster), 2), 1:3)
  interval_plot(data, paste("Effect,", toString(unique(effects$contrast), 60)), legend = "none") +
    panels_by("panel", 30, scales = "free_x")
}

agreement_plot <- function(effects, cohorts, agreement) {
  titles <- effects$panel
  if (!is.null(agreement)) {
    row <- agreement[match(paste(effects$cluster, effects$contrast), paste(agreement$cluster, agreement$contrast)), ]
    figures <- sprintf("r = %.2f (%.2f to %.2f)", row$estimate, row$low, row$high)
    titles <- paste0(titles, "\n", ifelse(is.na(row$estimate), "no estimate of r", figures))
  }
  effects$panel <- factor_in_order(titles)
  axes <- paste("Effect in", cohorts)
  new_plot(effects[rev(seq_len(nrow(effects))), ], mapped("x", "y", colour = "verdict"), axes[1], axes[2]) +
    ggplot2::geom_abline(colour = "grey70") +
    ggplot2::geom_point(size = if (nrow(effects) > 200) 0.7 else 2, alpha = 0.7) +
    group_scale(c(replicated = group_colours(2)[2], "not replicated" = "grey60")) +
    panels_by("panel", 30)
}

#' Plot the prediction of an outcome
#'
#' @param x A result of [fit_outcome()].
#' @param type `"performance"` draws the AUC or concordance, with its interval, over those of shuffled outcomes.
#'   `"predictions"` draws the held-out predictions against the outcome. `"features"` and `"types"` draw what carries
#'   the prediction, and how stable that is over the folds.
#' @param n How many features or types to draw.
#' @param ... Not used.
#' @return A ggplot.
#' @examples
#' patients <- data.frame(age = runif(40, 20, 80), noise = rnorm(40))
#' patients$marker <- patients$age + rnorm(40, sd = 10)
#' model <- fit_outcome(patients, ~age, shuffles = 99)
#' plot(model)
#' plot(model, "features")
#' @export
plot.cellshift_outcome <- function(x, type = c("performance", "predictions", "features", "types"), n = 15, ...) {
  type <- check_choice(type, c("performance", "predictions", "features", "types"))
  data <- x[[type]] %||% fail("The model's features do not belong to cell types.")
  range <- mapped(xmin = "low", xmax = "high")
  colour <- group_colours(1)
  if (type == "performance") {
    subtitle <- sprintf("p = %.2g. One shuffle in 20 passes the dashed line.", data$p.val[1])
    measure <- paste("Held-out", x$analysis$measure)
    new_plot(data[1, ], mapped("estimate"), measure, "Shuffled outcomes", subtitle = subtitle) +
      ggplot2::geom_histogram(data = data.frame(estimate = x$shuffled), breaks = 0:50 / 50, fill = "grey75") +
      ggplot2::geom_vline(xintercept = data$chance[1], linetype = 2, colour = "grey40") +
      ggplot2::geom_pointrange(range, y = length(x$shuffled) / 25, colour = colour, linewidth = 1)
  } else if (type == "predictions") {
    data$end <- if (!is.null(data$event)) ifelse(data$event > 0, "event", "censored")
    jitter <- ggplot2::position_jitter(0.15 * is.factor(data$outcome), 0, seed = 1)
    new_plot(data, mapped("outcome", "estimate"), x$analysis$outcome, "Held-out prediction") +
      ggplot2::geom_point(mapped(shape = intersect("end", names(data))), position = jitter, colour = colour) +
      (if (!is.null(data$event)) ggplot2::scale_shape_manual(NULL, values = c(event = 16, censored = 1)))
  } else {
    data <- data[rev(seq_len(min(nrow(data), check_count(n, 1)))), ]
    data$name <- factor_in_order(make.unique(sub("^NA: ", "", row_labels(data, 1:2))))
    if (type == "features") {
      new_plot(data, mapped("weight", "name", fill = "stability"), "Weight per standard deviation") +
        ggplot2::geom_col() +
        gradient("Folds in which\nit leads", 0:1, c("grey85", colour), n.breaks = 3)
    } else {
      new_plot(data, mapped("share", "name"), "Share of the prediction (line: 80% of folds)") +
        ggplot2::geom_pointrange(range, colour = colour, size = 0.3)
    }
  }
}
