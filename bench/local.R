# local_effects() on real donors: its level, its power beside abundance_effects(), and its speed.

source("bench/splits.R")

melanoma <- function() {
  table <- read.csv(shared_path("data", "embedding", "melanoma_pcs.csv.gz"))
  list(points = as.matrix(table[1:10]), meta = table[-(1:10)])
}

# Twenty principal components of logged counts, as a container would hold them.
embedded <- function(name) {
  study <- real_data(name)
  logs <- log1p(as.matrix(t(study$x)) / colSums(study$x) * 1e4)
  logs <- scale(logs, scale = FALSE)
  list(points = unname(logs %*% eigen(crossprod(logs), symmetric = TRUE)$vectors[, 1:20]), meta = study$meta)
}

rows_of <- function(study, keep) list(points = study$points[keep, ], meta = study$meta[keep, ])

with_arms <- function(study, treated, controls) {
  donors <- sample(unique(study$meta$donor), treated + controls)
  study <- rows_of(study, study$meta$donor %in% donors)
  study$meta$treated <- study$meta$donor %in% donors[seq_len(treated)]
  study
}

# Each donor's cells fall at random into two samples. The samples of the first `unpaired` donors keep one each.
with_halves <- function(study, unpaired = 0) {
  study$meta$treated <- runif(nrow(study$meta)) < 0.5
  place <- match(study$meta$donor, sample(unique(study$meta$donor)))
  rows_of(study, place > unpaired | study$meta$treated == (place %% 2 == 0))
}

# As split_pairs(), for cells that are points.
with_false_pairs <- function(study, pairs) {
  study <- with_arms(study, pairs, pairs)
  with_meta(study, donor = number_in_arm(study$meta))
}

# The state is the cells nearest to a random one. Two thirds of the controls' are taken out, which leaves it
# 3% of all cells. A cell is far from it if it is not among three times as many of the nearest.
with_state <- function(study, is_thinned = !study$meta$treated) {
  centre <- study$points[sample(nrow(study$points), 1), ]
  place <- rank(colSums((t(study$points) - centre)^2)) / nrow(study$points)
  study$meta[c("in_state", "is_far")] <- list(place <= 0.045, place > 0.135)
  rows_of(study, !(study$meta$in_state & is_thinned) | runif(length(place)) < 1 / 3)
}

# A new state in the raw counts: 1.5% and 4.5% of the arms' cells, all of the commonest type, have 30 genes at five
# times their mean.
with_programme <- function(study) {
  is_host <- study$meta$cell_type == names(which.max(table(study$meta$cell_type)))
  in_state <- is_host & runif(length(is_host)) < ifelse(study$meta$treated, 0.045, 0.015) / mean(is_host)
  means <- rowMeans(study$x[, is_host])
  genes <- sample(intersect(which(means >= 0.3), plantable(study$x[, is_host])), 30)
  added <- rpois(30 * sum(in_state), 4 * means[genes])
  study$x <- study$x +
    sparseMatrix(rep(genes, sum(in_state)), rep(which(in_state), each = 30), x = added, dims = dim(study$x))
  study$meta$in_state <- in_state
  study
}

# The cells that are not among three times as many as the state has, nearest to its centre in the tested space.
far_in <- function(found, in_state) {
  points <- found$map$points
  place <- rank(colSums((t(points) - colMeans(points[in_state[found$map$cells], ]))^2)) / nrow(points)
  replace(rep(NA, length(in_state)), found$map$cells, place > 3 * mean(in_state) & !in_state[found$map$cells])
}

counts_in_halves <- function(study) with_meta(study, treated = runif(ncol(study$x)) < 0.5)

tested <- function(study, fixed = "treated", random = "donor", ...) {
  quietly(local_effects(study$points %||% study$x, study$meta, fixed, random, ...))
}

level_row <- function(name, draw, count, ...) {
  one_run <- function() {
    found <- tested(draw(), ...)
    c("p < 0.05" = found$p.val < 0.05, "any cell at 10%" = any(found$cells$p.adj < 0.1, na.rm = TRUE))
  }
  data.frame(name, runs = runs(count), t(rowMeans(replicate(runs(count), one_run()))), check.names = FALSE)
}

# The shares of cells are means over the runs that found the state.
power_row <- function(name, draw, count, plant = with_state) {
  one_run <- function() {
    study <- plant(draw())
    found <- tested(study)
    called <- found$cells$p.adj < 0.1
    is_found <- found$p.val < 0.05 && any(called & study$meta$in_state)
    types <- quietly(abundance_effects(study$meta, "treated", "donor", "cell_type"))
    c(
      "p < 0.05" = found$p.val < 0.05,
      found = is_found,
      "state called" = if (is_found) mean(called[study$meta$in_state]) else NA,
      "called outside" = if (is_found) mean(!study$meta$in_state[called]) else NA,
      "called far" = if (is_found) {
        mean((study$meta$is_far %||% far_in(found, study$meta$in_state))[called], na.rm = TRUE)
      } else {
        NA
      },
      abundance_effects = any(types$p.adj < 0.05, na.rm = TRUE)
    )
  }
  data.frame(
    name,
    runs = runs(count),
    t(rowMeans(replicate(runs(count), one_run()), na.rm = TRUE)),
    check.names = FALSE
  )
}

# A wholly new state holds `share` of each treated donor's cells.
with_new_state <- function(study, share = 0.1) {
  study$meta$in_state <- study$meta$treated & runif(nrow(study$meta)) < share
  moved <- cbind(which(study$meta$in_state), ncol(study$points))
  study$points[moved] <- study$points[moved] + 10 * sd(study$points[, 1])
  study
}

# A design's false positives, and how often most cells of a new state are called, both at 5%.
few_row <- function(name, draw) {
  null_run <- function() {
    found <- tested(draw(), draws = 399, centres = 80)
    c("False positives" = found$p.val < 0.05, "Any cell called" = any(found$cells$p.adj < 0.05))
  }
  state_run <- function() {
    study <- with_new_state(draw())
    found <- tested(study)
    c(
      Power = found$p.val < 0.05,
      "Most of the state called" = mean(found$cells$p.adj[study$meta$in_state] < 0.05) > 0.5
    )
  }
  rates <- c(rowMeans(replicate(runs(400), null_run())), rowMeans(replicate(runs(300), state_run())))
  headed(Design = name, t(percent(rates, c(1, 1, 0, 0))))
}

fewer_cells <- function(study) rows_of(study, !study$meta$treated | runif(nrow(study$meta)) < 0.2)

# Older donors are more often treated, and have more of a state.
with_confounder <- function(study) {
  donor <- match(study$meta$donor, unique(study$meta$donor))
  age <- rnorm(max(donor))
  study$meta[c("age", "treated")] <- list(age[donor], (rank(age + rnorm(length(age))) > length(age) / 2)[donor])
  with_state(study, runif(length(donor)) > pnorm(study$meta$age))
}

timed <- function(name, points, meta, times) {
  work <- function() local_effects(points, meta, "condition", "donor")
  memory <- extra_memory(work)
  data.frame(name, wall_and_cpu(work, times), extra.MB = memory, input.MB = megabytes(points))
}

run_cases(list(
  melanoma = function() {
    whole <- melanoma()
    print(local_effects(whole$points, whole$meta, "condition", c("donor", "sample"), fdr = 0.1))
    level_row("16 + 16 patients", function() with_arms(whole, 16, 16), 400, random = c("donor", "sample"))
  },
  few = function() {
    before <- melanoma()
    before <- rows_of(before, startsWith(before$meta$sample, "Pre"))
    onek1k <- embedded("onek1k")
    found <- rbind(
      few_row("melanoma_pcs, 3 + 3", function() with_arms(before, 3, 3)),
      few_row("melanoma_pcs, 5 + 5", function() with_arms(before, 5, 5)),
      few_row("melanoma_pcs, 4 pairs", function() with_false_pairs(before, 4)),
      few_row("onek1k, 3 + 3", function() with_arms(onek1k, 3, 3)),
      few_row("onek1k, 4 + 4", function() with_arms(onek1k, 4, 4))
    )
    for_validation(
      found,
      "Further analyses",
      "Local effects with few donors",
      sprintf(
        "The first two rates are from %d splits with no change. In %d more, a new state holds a tenth of one arm's
        cells.",
        runs(400),
        runs(300)
      )
    )
  },
  level = function() {
    onek1k <- embedded("onek1k")
    rbind(
      level_row("20 + 20", function() with_arms(onek1k, 20, 20), 200),
      level_row("4 + 4", function() with_arms(onek1k, 4, 4), 200),
      level_row("3 + 12", function() with_arms(onek1k, 3, 12), 200),
      level_row("8 pairs", function() with_false_pairs(onek1k, 8), 200),
      level_row("20 pairs and 20 single donors", function() with_halves(onek1k, 20), 200),
      level_row("one arm with a fifth of the cells", function() fewer_cells(with_arms(onek1k, 20, 20)), 200),
      level_row("a confounder, adjusted for", function() with_confounder(onek1k), 200, fixed = c("treated", "age")),
      level_row("within types", function() with_arms(onek1k, 10, 10), 200, clusters = "cell_type"),
      level_row("within types, 4 + 4", function() with_arms(onek1k, 4, 4), 200, clusters = "cell_type")
    )
  },
  power = function() {
    onek1k <- embedded("onek1k")
    kang <- embedded("kang_ctrl8")
    found <- rbind(
      power_row("kang_ctrl8, 8 pairs", function() with_halves(kang), 100),
      power_row("onek1k, 20 pairs and 20 single donors", function() with_halves(onek1k, 20), 100),
      power_row("onek1k, 20 + 20", function() with_arms(onek1k, 20, 20), 100)
    )
    shares <- lapply(found[c("found", "state called", "called far")], percent)
    for_validation(
      headed(Design = found$name, setNames(shares, c("Found", "Its cells called", "Called cells far from it"))),
      "Further analyses",
      "Local effects in an existing state",
      sprintf(
        "A state of 3%% of the cells is tripled in one arm, %d times. Cells are called at 10%%, and *far* means
        outside a region of three times its size.",
        runs(100)
      )
    )
  },
  # A t test that is told which cells are the state, and so has no search to pay for.
  told = function() {
    onek1k <- embedded("onek1k")
    one_run <- function() {
      donors <- aggregate(in_state ~ donor + treated, with_state(with_arms(onek1k, 20, 20))$meta, mean)
      t.test(sqrt(in_state) ~ treated, donors)$p.value
    }
    p <- replicate(runs(200), one_run())
    data.frame("p < 0.05" = mean(p < 0.05), "p < 0.001" = mean(p < 0.001), check.names = FALSE)
  },
  programme = function() {
    rbind(
      power_row("onek1k, 20 + 20", function() split_donors(real_data("onek1k"), 20, 20), 40, with_programme),
      power_row("kang_ctrl8, 8 pairs", function() counts_in_halves(real_data("kang_ctrl8")), 40, with_programme)
    )
  },
  nuisances = function() {
    of_name <- function(name) {
      level_row(name, function() nuisances[[name]](split_donors(real_data("onek1k"), 10, 10)), 40)
    }
    by_row(c("a quarter of the depth", "5% ambient RNA"), of_name)
  },
  speed = function() {
    whole <- melanoma()
    like <- sample(nrow(whole$points), 2e6, replace = TRUE)
    many <- cbind(whole$points[like, ], matrix(0, 2e6, 20)) + rnorm(6e7)
    donor <- rep_len(1:500, 2e6)
    many[, 1] <- many[, 1] + 0.2 * (donor %% 2)
    rbind(
      timed("16,291 cells, 10 coordinates", whole$points, whole$meta, 5),
      timed("2,000,000 cells, 30 coordinates, 500 samples", many, data.frame(donor, condition = donor %% 2 == 0), 1)
    )
  }
))
