# A change that carries no information changes no result: the numbers are the same, or the call stops and asks.

# The designs that an analysis is not made for. All others must give numbers.
is_out_of_scope <- function(analysis, design) {
  two_groups <- c(
    "two arms with covariates",
    "many donors",
    "hundreds of donors",
    "partly paired, with libraries",
    "three arms in blocks"
  )
  analysis == "published" &&
    design %in% c("three arms in blocks", "a spline of age") ||
    analysis == "plan_study" && !design %in% c(two_groups, "drug and day", "a crossover")
}

# Set CELLSHIFT_SEED to try other studies.
set.seed(as.integer(Sys.getenv("CELLSHIFT_SEED", 1)))
designs <- law_designs()

for (name in names(designs)) {
  test_that(paste("names, units and orders change nothing:", name), {
    # Enough genes for several bins of them are needed only where the residuals are many.
    study <- law_study(designs[[name]], switch(name, "many donors" = 620, "hundreds of donors" = 140, 110))
    changed <- lapply(law_changes, function(change) change(study))
    # All changes at once are enough for the analyses that share their parts with compare_conditions().
    safe <- law_changes[names(law_changes) != "the donors' column renamed"]
    together <- list(all = Reduce(function(study, change) change(study), rev(safe), study))
    for (analysis in Filter(function(analysis) !is_out_of_scope(analysis, name), names(law_analyses))) {
      expected <- law_figures(law_analyses[[analysis]], study)
      expect_gt(sum(expected$p.val > 0, na.rm = TRUE), 0, label = paste("tests of", analysis))
      variants <- if (analysis == "compare_conditions") changed else together
      # The published model is fitted as it is given, so there a number is a straight line.
      if (analysis == "published") {
        variants$all$meta$x1 <- as.character(variants$all$meta$x1)
      }
      for (change in names(variants)) {
        found <- law_figures(law_analyses[[analysis]], variants[[change]])
        may_ask <- change == "the donors' column renamed" && length(study$random) > 1
        if (!is.null(found) || !may_ask) {
          gap <- function(column) {
            max(abs(found[[column]] / expected[[column]] - 1)[expected[[column]] > 1e-6], 0, na.rm = TRUE)
          }
          expect_identical(is.na(found), is.na(expected), label = paste(analysis, change))
          expect_lt(max(gap("estimate"), gap("p.val")), 1e-3, label = paste(analysis, change))
        }
      }
    }
  })
}
