# Random studies, and the changes to them that carry no information.

# Each design has a table of `samples` and the `terms` of its formula. `driver` is the column that the effect follows.
# If that is a number with a straight line, `per_unit` is TRUE.
law_designs <- function() {
  donors <- function(count) {
    data.frame(
      donor = sample(sprintf("d%02d", seq_len(count))),
      arm = rep_len(c("ctrl", "case"), count),
      dose = rep_len(c("ctrl", "low", "high"), count),
      sex = rep_len(c("F", "F", "M", "M"), count),
      run = sample(rep_len(c("May", "June", "July"), count)),
      age = runif(count, 20, 80)
    )
  }
  visits <- function(count, days, missing = 0) {
    samples <- merge(donors(count), data.frame(day = days))
    samples$drug <- ifelse(samples$day > median(days), "drug", "vehicle")
    samples[sort(sample(nrow(samples), nrow(samples) - missing)), ]
  }
  design <- function(samples, terms, driver, per_unit = FALSE, random = "donor", ...) {
    samples$library <- paste0("s", seq_len(nrow(samples)))
    list(samples = samples, terms = terms, driver = driver, per_unit = per_unit, random = random, arguments = list(...))
  }
  crossover <- visits(8, c(3, 17))
  crossover$period <- crossover$day
  crossover$drug <- ifelse((crossover$day > 5) == (crossover$arm == "case"), "drug", "vehicle")
  list(
    "two arms with covariates" = design(donors(sample(12:14, 1)), c("arm", "age", "run"), "arm"),
    "many donors" = design(donors(38), c("arm", "sex"), "arm"),
    "hundreds of donors" = design(donors(210), "arm", "arm", random = c("donor", "run")),
    "partly paired, with libraries" = design(
      visits(8, c(2, 3, 8, 9), 7),
      "drug",
      "drug",
      random = c("donor", "library")
    ),
    "three arms in blocks" = design(donors(15), "dose", "dose", random = c("run", "donor"), contrasts = "pairs"),
    "a line in age" = design(donors(12), c("age", "sex"), "age", TRUE),
    "arm by time" = design(visits(8, c(0, 7, 28, 90), 4), "arm * day", "day", TRUE),
    "drug and day" = design(visits(6, c(0, 6, 24, 72), 3), c("drug", "day"), "drug"),
    "a crossover" = design(crossover, c("drug", "period"), "drug"),
    "a spline of age" = design(donors(16), c("splines::ns(age, 2)", "sex"), "age"),
    "a weighted contrast" = design(donors(12), "dose", "dose", contrasts = list(any = c(ctrl = -2, low = 1, high = 1))),
    "an average over sex" = design(donors(12), "arm * sex", "arm", test = "arm")
  )
}

# Cells of four types with unequal numbers, and counts in which some genes follow the tested column.
law_study <- function(design, genes) {
  samples <- merge(design$samples, data.frame(type = c("B", "Mono", "NK", "T")))
  along <- drop(scale(xtfrm(
    if (is.character(samples[[design$driver]])) factor(samples[[design$driver]]) else samples[[design$driver]]
  )))
  samples$cells <- 3 + rpois(nrow(samples), 4 * exp(0.5 * along * (samples$type == "NK")))
  samples$along <- along
  meta <- expand_samples(samples)
  means <- outer(rlnorm(genes, 0.5), rlnorm(nrow(meta), 0, 0.3))
  for (column in c("library", "donor", "type")) {
    level <- as.integer(factor(meta[[column]]))
    means <- means * matrix(rlnorm(genes * max(level), 0, 0.2), genes)[, level]
  }
  means[1:15, ] <- means[1:15, ] * rep(exp(0.3 * meta$along), each = 15)
  x <- matrix(rpois(length(means), means), genes, dimnames = list(paste0("g", seq_len(genes)), rownames(meta)))
  c(design, list(x = x, meta = meta[names(meta) != "along"], clusters = "type", scale = 1, type_of = identity))
}

law_formula <- function(study) {
  stats::reformulate(c(study$terms, sprintf("(1 | %s)", study$random)))
}

renamed_columns <- function(study, names) {
  rename <- function(text) {
    Reduce(function(text, old) gsub(paste0("\\b", old, "\\b"), names[[old]], text), names(names), text)
  }
  names(study$meta) <- rename(names(study$meta))
  study[c("terms", "random", "clusters")] <- lapply(study[c("terms", "random", "clusters")], rename)
  study$arguments$test <- if (!is.null(study$arguments$test)) rename(study$arguments$test)
  study
}

changed_numbers <- function(study, change) {
  for (name in intersect(c("age", "day", "period"), names(study$meta))) {
    study$meta[[name]] <- change(study$meta[[name]])
  }
  study
}

law_changes <- list(
  "columns renamed" = function(study) {
    renamed_columns(study, c(arm = "cohort", age = "batch", run = "x1", sex = "cage", type = "sample", day = "date"))
  },
  "the donors' column renamed" = function(study) renamed_columns(study, c(donor = "study_id")),
  "levels and types renamed" = function(study) {
    backwards <- function(values) paste0(c("z", "y", "x", "w")[factor(values)], values)
    study$meta[c("run", "sex", "type")] <- lapply(study$meta[c("run", "sex", "type")], backwards)
    study$meta$donor <- -as.integer(factor(study$meta$donor))
    replace(study, "type_of", list(function(names) substring(names, 2)))
  },
  "batches numbered" = function(study) {
    study$meta$run <- c(2, 3, 7)[factor(study$meta$run)]
    study
  },
  "another unit" = function(study) {
    replace(changed_numbers(study, function(values) values / 365.25), "scale", if (study$per_unit) 365.25 else 1)
  },
  "another origin" = function(study) changed_numbers(study, function(values) values + 20230104),
  "cells and genes reordered" = function(study) {
    order <- sample(ncol(study$x))
    replace(study, c("x", "meta"), list(study$x[sample(nrow(study$x)), order], study$meta[order, ]))
  },
  "another spelling" = function(study) {
    study[c("terms", "random")] <- list(c("0", study$terms[1], rev(study$terms[-1])), rev(study$random))
    study$arguments <- utils::modifyList(
      list(contrasts = "reference", ref_level = NULL, slope = FALSE),
      study$arguments
    )
    study
  }
)

# Each analysis gives a table with `cluster`, `feature`, `estimate` and `p.val`.
law_analyses <- local({
  sets <- list(moved = paste0("g", 1:15), other = paste0("g", 21:40))
  run <- function(analysis, study, ..., x = study$x) {
    fixed <- list(x, meta.data = study$meta, fixed.effects = law_formula(study), clusters = study$clusters)
    do.call(analysis, c(fixed, study$arguments, list(...)))
  }
  figures <- function(table, feature = "", estimate = table$estimate, p = table$p.val) {
    data.frame(cluster = table$cluster %||% "", feature, estimate, p.val = p)
  }
  list(
    compare_conditions = function(study) {
      found <- run(compare_conditions, study, gene_sets = sets)
      table <- tidy(found)
      checked <- found$samples$samples
      rbind(
        figures(table, paste(table$analysis, table$feature)),
        figures(list(), "sample", 0, c(checked$distance, checked$composition))
      )
    },
    markers = function(study) {
      table <- run(gene_effects, study, x = log1p(study$x), normalize = "none")
      figures(table, table$gene)
    },
    published = function(study) figures(tidy(run(scDist, study, method = "published", normalize = "log", d = 3))),
    gene_set_distances = function(study) {
      table <- tidy(run(gene_set_distances, study, gene_sets = sets))
      figures(table, table$gene.set)
    },
    between_types = function(study) {
      found <- run(condition_v_celltype_distance, study)$D
      figures(list(cluster = rownames(found)), "", 0, rowSums(found))
    },
    score_effects = function(study) {
      first <- !duplicated(study$meta$library)
      scores <- study$meta[first, union("library", setdiff(names(study$meta), study$clusters))]
      scores$score <- tapply(colMeans(study$x[sets$moved, ]), study$meta$library, mean)[scores$library]
      figures(do.call(score_effects, c(list(scores, law_formula(study), score = "score"), study$arguments)))
    },
    plan_study = function(study) {
      table <- run(plan_study, study, n = 8, abundance = 1)
      figures(table, table$outcome, 0, table$power)
    },
    local_effects = function(study) {
      set.seed(1)
      points <- t(log1p(study$x[paste0("g", 1:4), order(colnames(study$x))]))
      study$meta <- study$meta[rownames(points), ]
      found <- run(local_effects, replace(study, "clusters", list(NULL)), x = points, draws = 99, centres = 10)
      figures(list(), "", 0, found$tests$p.val)
    }
  )
})

# An analysis's figures in an order and a unit of their own, or NULL if it stopped with one of our errors.
law_figures <- function(analysis, study) {
  table <- tryCatch(suppressMessages(suppressWarnings(analysis(study))), cellshift_error = function(cause) NULL)
  if (!is.null(table)) {
    table$estimate <- abs(table$estimate) / study$scale
    `rownames<-`(table[order(study$type_of(table$cluster), table$feature, table$p.val), c("estimate", "p.val")], NULL)
  }
}
