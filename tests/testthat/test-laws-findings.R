# The first law, for the analyses that turn a comparison into a finding. test-laws.R holds the others to it.

run_law <- function(analysis, study, ...) {
  given <- list(study$x, meta.data = study$meta, fixed.effects = law_formula(study), clusters = study$clusters)
  do.call(analysis, c(given, study$arguments, list(...)))
}

# Each takes a study, and a second cohort of the same design.
finding_analyses <- list(
  shared_effects = function(study, other) {
    table <- tidy(run_law(shared_effects, study))
    transform(table, feature = paste(pattern, gene), cluster = ifelse(pattern == "shared", "", cluster), p.val = p.adj)
  },
  combine_cohorts = function(study, other) {
    found <- combine_cohorts(lapply(list(a = study, b = other), run_law, analysis = gene_effects))
    columns <- c("cluster", "feature", "estimate", "p.val")
    rbind(
      transform(tidy(found), feature = gene, p.val = p.val + replicated.p.val)[columns],
      transform(tidy(found, "agreement"), feature = "", estimate = raw * study$scale)[columns]
    )
  },
  fit_outcome = function(study, other) {
    set.seed(1)
    study$arguments$contrasts <- NULL
    table <- tidy(run_law(fit_outcome, study, shuffles = 19))
    transform(table, cluster = "", feature = model, estimate = estimate * study$scale)
  }
)

set.seed(as.integer(Sys.getenv("CELLSHIFT_SEED", 1)))
designs <- law_designs()
outcomes <- c("two arms with covariates", "partly paired, with libraries", "a line in age")

for (name in c(outcomes, "three arms in blocks", "arm by time", "a weighted contrast")) {
  test_that(paste("names, units and orders change no finding:", name), {
    studies <- replicate(2, law_study(designs[[name]], 110), simplify = FALSE)
    safe <- rev(law_changes[names(law_changes) != "the donors' column renamed"])
    changed <- lapply(studies, function(study) Reduce(function(study, change) change(study), safe, study))
    for (analysis in setdiff(names(finding_analyses), if (!name %in% outcomes) "fit_outcome")) {
      figures <- function(pair) law_figures(function(study) finding_analyses[[analysis]](study, pair[[2]]), pair[[1]])
      expected <- figures(studies)
      expect_gt(sum(expected$p.val > 0, na.rm = TRUE), 0, label = paste("tests of", analysis))
      expect_equal(figures(changed), expected, tolerance = 1e-3, label = analysis)
    }
  })
}
