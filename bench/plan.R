# plan_study()'s predictions from pilots of 4 + 4 real donors, beside the power that the tests then reach.

source("bench/splits.R")

planned <- c(10, 20)

# `predicted` has a column for each pilot. `error` is the mean absolute error of one pilot's prediction.
compared <- function(cases, predicted, reached) {
  data.frame(
    cases,
    reached,
    predicted = rowMeans(predicted, na.rm = TRUE),
    error = rowMeans(abs(predicted - reached), na.rm = TRUE)
  )
}

errors_of <- function(effect, table) {
  means <- aggregate(cbind(error, bias = predicted - reached) ~ outcome, table, mean)
  with(means, headed(Effect = effect, Outcome = outcome, Error = decimals(error), Bias = decimals(bias)))
}

# Each type has changed genes of its own.
with_effect <- function(study, size, genes) {
  types <- split(seq_len(ncol(study$x)), study$meta$cell_type)
  changes <- lapply(types, function(own) changes_in(study$x[, own], genes, c(size, -size)))
  counts <- Map(function(own, change) planted(study$x[, own], study$meta$treated[own], change), types, changes)
  list(x = do.call(cbind, unname(counts)), meta = study$meta[unlist(types), ], changes = changes)
}

expression_rows <- function(size, genes, draw = function(n) split_donors(real_data("onek1k"), n, n), fraction = 1) {
  types <- sort(unique(real_data("onek1k")$meta$cell_type))
  cases <- expand.grid(n = planned, outcome = c("distance", "genes"), cluster = types, stringsAsFactors = FALSE)
  one_study <- function(n) {
    study <- draw(n)
    study <- with_effect(cells_of(study, runif(ncol(study$x)) < fraction), size, genes)
    sums <- pseudobulk(study$x, study$meta, c("donor", "treated"), "cell_type")
    distances <- quietly(scDist(sums, "treated", "donor"))$results
    effects <- quietly(gene_effects(sums, "treated", "donor"))
    share <- function(type) sum(effects$p.adj[effects$cluster == type][study$changes[[type]] != 0] < 0.05, na.rm = TRUE)
    rbind((distances$p.adj[match(types, distances$cluster)] < 0.05) %in% TRUE, vapply(types, share, 0) / genes)
  }
  reached <- t(vapply(
    planned,
    function(n) c(rowMeans(replicate(runs(60), one_study(n)), dims = 2)),
    numeric(2 * length(types))
  ))
  one_pilot <- function() {
    pilot <- draw(4)
    plan <- quietly(plan_study(pilot$x, pilot$meta, "treated", "donor", "cell_type", planned, fraction, size, genes))
    plan$power[match(do.call(paste, cases), paste(plan$n, plan$outcome, plan$cluster))]
  }
  data.frame(size, genes, compared(cases, replicate(runs(30), one_pilot()), c(reached)))
}

# One visit of each of 2 * n donors, with 3,000 cells each. `fold` is each type's change in the second arm.
draw_counts <- function(whole, n, fold = 1) {
  visits <- vapply(
    sample(split(seq_along(whole$donor), whole$donor), 2 * n),
    function(own) own[sample.int(length(own), 1)],
    0L
  )
  meta <- data.frame(donor = seq_along(visits), treated = rep(c(FALSE, TRUE), each = n))
  draw <- function(at) drop(rmultinom(1, 3000, whole$counts[, visits[at]] * fold^meta$treated[at]))
  list(counts = sapply(seq_along(visits), draw), meta = meta)
}

abundance_rows <- function(size) {
  whole <- list(counts = gong("medium"), donor = read_gong("samples")$donor)
  cases <- expand.grid(n = planned, outcome = "abundance", cluster = rownames(whole$counts), stringsAsFactors = FALSE)
  is_found <- function(n, type) {
    study <- draw_counts(whole, n, 2^(size * (rownames(whole$counts) == type)))
    found <- quietly(abundance_effects(study$counts, study$meta, "treated", "donor"))
    isTRUE(found$p.adj[found$cluster == type] < 0.05)
  }
  reached <- mapply(function(n, type) mean(replicate(runs(100), is_found(n, type))), cases$n, cases$cluster)
  one_pilot <- function() {
    pilot <- draw_counts(whole, 4)
    quietly(plan_study(pilot$counts, pilot$meta, "treated", "donor", n = planned, abundance = size))$power
  }
  data.frame(size, compared(cases, replicate(runs(100), one_pilot()), reached))
}

run_cases(list(
  errors = function() {
    table <- rbind(
      errors_of(
        "0.25 to 0.8 in genes",
        rbind(expression_rows(0.25, 100), expression_rows(0.5, 100), expression_rows(0.8, 10))
      ),
      errors_of("0.5, with 40% of the cells", expression_rows(0.5, 100, fraction = 0.4)),
      errors_of("0.4, in pairs", expression_rows(0.4, 100, function(n) split_pairs(real_data("onek1k"), n))),
      errors_of("0.5 or 1 in one type's number", rbind(abundance_rows(0.5), abundance_rows(1)))
    )
    for_validation(
      joined(table),
      "Further analyses",
      "Plans",
      "Pilots of 4 + 4 donors from `onek1k` or `gong_medium` predict the power at 10 + 10 and 20 + 20. The error is one
      prediction's mean distance from the power reached, and a negative bias is cautious. Effects are in log2."
    )
  },
  # A pilot's own effect, where none was planted and where one was, beside the plan that is told the truth.
  own = function() {
    one_pilot <- function(size) {
      pilot <- with_effect(split_donors(real_data("onek1k"), 4, 4), size, 100)
      plan <- function(...) quietly(plan_study(pilot$x, pilot$meta, "treated", "donor", "cell_type", n = 10, ...))
      power <- function(plan, outcome) mean(plan$power[plan$outcome == outcome], na.rm = TRUE)
      own <- plan()
      c(
        distance = power(own, "distance"),
        stated = power(plan(effect = size), "distance"),
        abundance = power(own, "abundance")
      )
    }
    sizes <- c(0, 0.5, 1)
    data.frame(size = sizes, t(sapply(sizes, function(size) rowMeans(replicate(runs(30), one_pilot(size))))))
  },
  speed = function() {
    timed <- function(name, study, arm) {
      data.frame(name, wall_and_cpu(function() plan_study(study$x, study$meta, arm, "donor", "cell_type")))
    }
    rbind(
      timed("onek1k, 4 + 4", split_donors(real_data("onek1k"), 4, 4), "treated"),
      timed("kang16", real_data("kang16"), "condition")
    )
  }
))
