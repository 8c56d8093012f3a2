# The level of the tests where the t distribution fails, and ambient RNA beside a real shift. All on real donors.

source("bench/splits.R")

# Each gives the samples of a study from onek1k's 40 donors, in a random order. `v` is tested and has no effect.
skewed_designs <- list(
  "a skewed variable" = function() data.frame(donor = 1:40, v = rlnorm(40, 0, 1.5)),
  "one extreme value" = function() data.frame(donor = 1:40, v = c(rnorm(39), 12)),
  "5 + 35" = function() data.frame(donor = 1:40, v = 1:40 <= 5),
  "skew and a confounder" = function() {
    other <- rnorm(40)
    data.frame(donor = 1:40, v = exp(other + rnorm(40)), other)
  },
  pairs = function() data.frame(donor = rep(1:8, 2), v = rep(c(FALSE, TRUE), each = 8))
)

# The shares of p-values below 0.05 and 0.001, and the least p-value of a one-sided binomial test of 5% and 0.2%. The
# genes of one study are not independent, so that test takes one of them from each study and type.
levels_of <- function(p, single = p) {
  above <- function(level, most) pbinom(sum(single < level) - 1, length(single), most, lower.tail = FALSE)
  data.frame(
    nulls = length(single),
    p05 = mean(p < 0.05),
    p001 = mean(p < 0.001),
    binomial = min(above(0.05, 0.05), above(0.001, 0.002))
  )
}

null_levels <- function(name) {
  whole <- real_data("onek1k")
  sums <- pseudobulk(whole$x, whole$meta, "donor", "cell_type")
  counts <- gong("fine")[, !duplicated(read_gong("samples")$donor)]
  one_study <- function() {
    samples <- skewed_designs[[name]]()
    samples$sample <- sample(40, nrow(samples))
    fixed <- intersect(c("v", "other"), names(samples))
    study <- sums
    study$samples <- samples[match(1:40, samples$sample), ]
    # The confounder doubles a tenth of the genes, and one type's cells, over its range.
    fold <- function(rows, share) 2^outer(runif(rows) < share, pnorm(samples$other) - 1)
    numbers <- counts[, sample(ncol(counts), nrow(samples))]
    if (!is.null(samples$other)) {
      numbers[] <- rbinom(length(numbers), numbers, fold(nrow(numbers), 0.1))
      kept <- fold(nrow(whole$x), 0.1)[, order(samples$sample)][, match(whole$meta$donor, sums$samples$donor)]
      x <- whole$x
      x@x <- as.double(rbinom(length(x@x), x@x, kept[cbind(x@i + 1, rep(seq_len(ncol(x)), diff(x@p)))]))
      study <- replace(pseudobulk(x, whole$meta, "donor", "cell_type"), "samples", study["samples"])
    }
    genes <- quietly(gene_effects(study, fixed, "donor"))
    genes <- split(genes$p.val, genes$cluster)
    genes <- Filter(length, lapply(genes, function(p) p[!is.na(p)]))
    some <- function(p) sample(p[!is.na(p)], length(genes))
    list(
      distance = quietly(scDist(study, fixed, "donor"))$results$p.val,
      genes = unlist(genes),
      single = vapply(genes, function(p) p[sample.int(length(p), 1)], 0),
      families = vapply(genes, function(p) min(p.adjust(p, "BH")), 0),
      abundance = some(
        quietly(abundance_effects(unname(numbers), samples[names(samples) != "sample"], fixed, "donor"))$p.val
      ),
      scores = some(
        quietly(score_effects(
          data.frame(samples[c("sample", "donor", fixed)], t(prop.table(numbers, 2))),
          fixed,
          "donor"
        ))$p.val
      )
    )
  }
  studies <- replicate(runs(ceiling(1050 / length(sums$types))), one_study(), simplify = FALSE)
  gather <- function(field) stats::na.omit(unlist(lapply(studies, `[[`, field)))
  outcomes <- c("distance", "abundance", "scores")
  data.frame(
    design = name,
    outcome = c(outcomes, "genes", "a type's best gene"),
    rbind(
      do.call(rbind, lapply(outcomes, function(own) levels_of(gather(own)))),
      levels_of(gather("genes"), gather("single")),
      levels_of(gather("families"))
    )
  )
}

# In the treated arm, a `share` of one type's counts is drawn from another type's genes.
turned <- function(study, type, other, share) {
  is_turned <- study$meta$cell_type == type & study$meta$treated
  cell <- rep(seq_along(is_turned), rbinom(length(is_turned), colSums(study$x), share * is_turned))
  gene <- sample.int(nrow(study$x), length(cell), TRUE, rowSums(study$x[, study$meta$cell_type == other]))
  with_counts(study, thinned(study$x, is_turned, 1 - share) + sparseMatrix(gene, cell, x = 1, dims = dim(study$x)))
}

is_changed <- function(study, ambient = TRUE) {
  found <- quietly(scDist(study$x, study$meta, "treated", "donor", "cell_type", d = 0, ambient = ambient))$results
  stats::setNames(found$p.val < 0.05, found$cluster)
}

run_cases(list(
  level = function() {
    found <- by_row(names(skewed_designs), null_levels)
    print(found, digits = 2, row.names = FALSE)
    for_validation(
      crossed(with(found, headed("Tested variable" = design, outcome, slashed(percent(p05, 1), percent(p001, 2))))),
      "Designs",
      "Awkward variables",
      sprintf("The shares of about %d null tests with p < 0.05 / p < 0.001, in 40 donors or 8 pairs.", min(found$nulls))
    )
  },
  three_types = function() {
    counts <- gong("medium")[, !duplicated(read_gong("samples")$donor)]
    one_study <- function(n) {
      whole <- counts[sample(order(-rowSums(counts))[1:8], 3), sample(ncol(counts), 2 * n)]
      meta <- data.frame(donor = seq_len(2 * n), treated = rep(c(FALSE, TRUE), each = n))
      drawn <- vapply(
        meta$donor,
        function(at) rmultinom(1, 3000, whole[, at] * c(3^meta$treated[at], 1, 1)),
        numeric(3)
      )
      is_found <- (quietly(abundance_effects(drawn, meta, "treated", "donor"))$p.adj < 0.05) %in% TRUE
      c(tripled = is_found[1], others = mean(is_found[-1]))
    }
    rates <- sapply(c(4, 8, 20), function(n) rowMeans(replicate(runs(300), one_study(n))))
    for_validation(
      headed(Power = spanned(rates["tripled", ]), "Other types called" = spanned(rates["others", ], digits = 1)),
      "Abundances, scores and checks",
      "Three types",
      sprintf("One of only three types is tripled, at 4 + 4 to 20 + 20 donors, with %d runs each.", runs(300))
    )
  },
  ambient = function() {
    called <- function(name, n, change, plant, types = TRUE) {
      one_study <- function() {
        study <- plant(split_donors(real_data(name), n, n))
        vapply(c(TRUE, FALSE), function(ambient) mean(is_changed(study, ambient)[types], na.rm = TRUE), 0)
      }
      rates <- percent(rowMeans(replicate(runs(100), one_study())), 1)
      headed(
        Design = sprintf("%1$s, %2$d + %2$d", name, n),
        "One arm has" = change,
        Default = rates[1],
        "`ambient = FALSE`" = rates[2]
      )
    }
    soiled <- function(study) with_counts(study, with_ambient(study$x, study$meta$sample, study$meta$treated, 0.1))
    shifted <- function(name, n, type, other, share) {
      change <- sprintf("a real shift of %s towards monocytes", percent(share))
      called(name, n, change, function(study) turned(study, type, other, share), type)
    }
    table <- rbind(
      called("onek1k", 10, "10% ambient RNA", soiled),
      called("kang_ctrl8", 4, "10% ambient RNA", soiled),
      shifted("onek1k", 10, "bmem", "monoc", 0.02),
      shifted("kang_ctrl8", 4, "CD4 T cells", "CD14+ Monocytes", 0.05)
    )
    for_validation(
      table,
      "Distances",
      "Ambient RNA",
      sprintf("The share of types that are called, over %d splits.", runs(100))
    )
  },
  cross_check = function() {
    study <- quietly(compare_conditions(kang()$x, kang()$meta, ~ condition + (1 | donor), clusters = "cell_type"))
    print(cross_check(study))
    null <- split_donors(real_data("onek1k"), 6, 6)
    naive <- quietly(scDist(null$x, null$meta, "treated", NULL, "cell_type", d = 0))
    cross_check(naive, 20, "donor", null$x, null$meta)$shuffles
  },
  # One type has 300 changed genes, and the others have none.
  beside_a_responder = function() {
    one_study <- function() {
      study <- split_donors(real_data("onek1k"), 10, 10)
      is_own <- study$meta$cell_type == "monoc"
      study$x <- planted(study$x, is_own & study$meta$treated, changes_in(study$x[, is_own], 300, c(1.5, -1.5)))
      found <- as.data.frame(quietly(compare_conditions(study$x, study$meta, "treated", "donor", "cell_type")))
      c(
        responder = found$n.genes[found$cluster == "monoc"],
        null.types = mean(found$n.genes[found$cluster != "monoc"] > 0)
      )
    }
    means <- rowMeans(replicate(runs(100), one_study()))
    for_validation(
      headed("Genes found in that type" = round(means[[1]]), "Other types with any gene" = percent(means[[2]], 1)),
      "Genes and pathways",
      "Beside a type that responds",
      sprintf("A study's totals when 300 genes change in one type of `onek1k`, over %d splits of 10 + 10.", runs(100))
    )
  }
))
