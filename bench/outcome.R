# fit_outcome() beside glmnet, on the same folds and features. It needs glmnet, unless PEER=0.

source("bench/common.R")
table_of <- function(...) read.csv(shared_path("data", ...), check.names = FALSE)
log_ratios <- function(counts) log(counts + 0.5) - rowMeans(log(counts + 0.5))
with_means <- function(values) ifelse(is.na(values), colMeans(values, na.rm = TRUE)[col(values)], values)

# A task has the `x` and `meta` that fit_outcome() takes, and the peer's `features`.
counted <- function(counts, y, donor = seq_along(y)) {
  counts <- `rownames<-`(as.matrix(counts), NULL)
  list(x = t(counts), meta = data.frame(y, donor), features = log_ratios(counts))
}
measured <- function(values, y, donor = seq_along(y), ...) {
  values <- `rownames<-`(as.matrix(values), NULL)
  list(x = t(values), meta = data.frame(y, donor, ...), features = with_means(values))
}
gong <- function(depth, outcome, rows = !duplicated(samples$donor)) {
  samples <- table_of("abundance", "gong_samples.csv")
  counted(table_of("abundance", sprintf("gong_%s.csv", depth))[rows, -1], samples[rows, outcome], samples$donor[rows])
}
lung <- function(disease) {
  table <- table_of("abundance", "adams_lung.csv")
  table <- table[table$condition %in% c("Control", disease), ]
  counted(table[-(1:2)], table$condition)
}
clustered <- function(values, meta, count) {
  meta$type <- paste0("k", quietly(kmeans(values, count, 50, 3))$cluster)
  sample <- factor(meta$sample, unique(meta$sample))
  means <- lapply(split(seq_along(sample), meta$type), function(at) {
    with_means(apply(values[at, ], 2, tapply, sample[at], mean))
  })
  features <- do.call(cbind, c(list(log_ratios(unclass(table(sample, meta$type)))), means))
  list(x = t(`rownames<-`(values, NULL)), meta = meta, features = features, clusters = "type")
}
labour <- function(part) table_of("outcome", sprintf("labour_%s.csv.gz", part))

tasks <- list(
  "gong_coarse, CMV" = function() gong("coarse", "cmv"),
  "gong_medium, CMV" = function() gong("medium", "cmv"),
  "gong_fine, CMV" = function() gong("fine", "cmv"),
  "gong_fine, age" = function() gong("fine", "age_group"),
  "gong_fine, sex" = function() gong("fine", "sex"),
  "adams_lung, fibrosis" = function() lung("IPF"),
  "adams_lung, COPD" = function() lung("COPD"),
  melanoma_pcs = function() {
    cells <- table_of("embedding", "melanoma_pcs.csv.gz")
    clustered(as.matrix(cells[1:10]), with(cells, data.frame(y = condition, donor, sample)), 12)
  },
  aml = function() {
    sheet <- table_of("cyto", "aml", "samples.csv")
    files <- lapply(sheet$file_name, function(file) {
      t(as.matrix(quietly(read_fcs(shared_path("data", "cyto", "aml", file)))))
    })
    donor <- rep(seq_along(files), vapply(files, nrow, 0L))
    values <- scale(asinh(do.call(rbind, files) / 5))
    clustered(values, data.frame(y = sheet$condition[donor], donor, sample = donor), 6)
  },
  labour_training = function() with(list(own = labour("training")), measured(own[-(1:3)], own[[3]], own$donor)),
  imvigor210 = function() {
    genes <- table_of("bulk", "imvigor210", "expression.csv.gz")
    samples <- subset(table_of("bulk", "imvigor210", "samples.csv"), OS_days > 0)
    measured(t(`rownames<-`(genes[samples$sample], genes$gene)), samples$OS_days, died = samples$OS_status)
  }
)

ours <- function(task, ...) {
  random <- intersect(c("donor", "sample"), names(task$meta))
  event <- if (!is.null(task$meta$died)) "died"
  quietly(fit_outcome(task$x, task$meta, "y", random, task$clusters, event, replicates = "donor", ...))
}

# Its inner folds follow the donors too.
peer_fit <- function(features, own, alpha, inner = 10, ...) {
  family <- if (!is.null(own$event)) {
    "cox"
  } else if (is.factor(own$outcome)) {
    "binomial"
  } else {
    "gaussian"
  }
  y <- if (family == "cox") survival::Surv(own$outcome, own$event) else own$outcome
  folds <- sample(rep_len(seq_len(inner), length(unique(own$replicate))))[factor(own$replicate)]
  quietly(glmnet::cv.glmnet(features, y, family = family, alpha = alpha, foldid = folds, ...))
}

peer_performance <- function(task, model, folds, alpha) {
  own <- model$predictions
  scores <- apply(folds, 2, function(fold) {
    held_out <- function(k) {
      # Cox models are slow where the penalty is too weak to be chosen.
      shortest <- if (!is.null(own$event)) list(lambda.min.ratio = if (alpha == 1) 0.2 else 0.01)
      given <- list(task$features[fold != k, ], own[fold != k, ], alpha, inner = 5, nlambda = 30)
      fit <- do.call(peer_fit, c(given, shortest))
      predict(fit, task$features[fold == k, ], s = "lambda.min")
    }
    unsplit(lapply(1:5, held_out), fold)
  })
  all <- data.frame(own[rep(seq_len(nrow(own)), ncol(folds)), ], score = c(scores), fold = c(folds + 5 * col(folds)))
  all$y <- if (is.null(own$event)) as.numeric(all$outcome) else survival::Surv(all$outcome, all$event)
  strata <- survival::strata
  survival::concordance(y ~ score + strata(fold), all, reverse = !is.null(own$event))$concordance
}

accuracy <- function() {
  of_task <- function(name) {
    task <- tasks[[name]]()
    model <- ours(task, shuffles = 99)
    peer <- function(alpha) if (times_peers) peer_performance(task, model, model$folds, alpha) else NA
    headed(Task = name, t(decimals(c(cellshift = model$performance$estimate[1], Ridge = peer(0), Lasso = peer(1)))))
  }
  for_validation(
    by_row(names(tasks), of_task),
    "Further analyses",
    "Outcomes",
    "The AUC, or the concordance in the last two rows. glmnet gets the same folds and features, and tunes its penalty.",
    if (times_peers) "glmnet"
  )
}

run_cases(list(
  accuracy = accuracy,
  new_cohort = function() {
    model <- fit_outcome(labour("training"), ~ days_to_labour + (1 | donor), shuffles = 19)
    new <- labour("validation")
    by_row(c(FALSE, TRUE), function(rescale) {
      data.frame(
        rescale,
        correlation = cor(quietly(predict(model, new, rescale = rescale))$estimate, new$days_to_labour)
      )
    })
  },
  nulls = function() {
    samples <- table_of("abundance", "gong_samples.csv")
    counts <- table_of("abundance", "gong_fine.csv")[-1]
    once <- function(donors, visits, confounded) {
      rows <- which(samples$donor %in% sample(unique(samples$donor), donors))
      rows <- rows[ave(rows, samples$donor[rows], FUN = seq_along) <= visits]
      donor <- factor(samples$donor[rows])
      if (!confounded) {
        task <- counted(counts[rows, ], sample(rep_len(c("a", "b"), donors))[donor], donor)
        return(ours(task, shuffles = 99)$performance$p.val[1])
      }
      # The outcome follows CMV, which the cells show plainly, and nothing else.
      task <- counted(counts[rows, ], runif(donors) < ifelse(samples$cmv[rows] == "Positive", 0.85, 0.15), donor)
      found <- quietly(fit_outcome(task$x, cbind(task$meta, cmv = samples$cmv[rows]), ~ y + cmv, shuffles = 99))
      found$performance$p.val[4]
    }
    cases <- list(
      "random labels, 10 + 10 donors" = c(20, 1, 0),
      "the same, with four samples each" = c(20, 4, 0),
      "what cells add to a confounder, 60 donors" = c(60, 1, 1)
    )
    of_case <- function(name) {
      p <- replicate(runs(200), do.call(once, as.list(cases[[name]])))
      headed(Null = name, "False positives" = percent(mean(p < 0.05), 1))
    }
    caption <- sprintf("Each row has %d studies from `gong_fine`.", runs(200))
    for_validation(by_row(names(cases), of_case), "Further analyses", "Outcomes that cannot be predicted", caption)
  },
  speed = function() {
    by_row(c("gong_fine, CMV", "melanoma_pcs", "labour_training", "imvigor210"), function(name) {
      task <- tasks[[name]]()
      own <- ours(task, shuffles = 19)$predictions
      peer <- wall_and_cpu(function() peer_fit(task$features, own, 1), if (is.null(own$event)) 3 else 1)
      data.frame(task = name, ours = wall_and_cpu(function() ours(task, threads = 1), 1), ten_lassos = 10 * peer)
    })
  }
))
