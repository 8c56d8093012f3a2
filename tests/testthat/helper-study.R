# In "up" ten genes rise and five fall, "few" shrinks, and "gone" has no cells in the second arm.
planted_study <- function(arms = c("ctrl", "stim"), types = c("up", "few", "gone", "same1", "same2", "same3"), ...) {
  set.seed(1)
  samples <- expand.grid(donor = 1:5, arm = factor(arms, arms), type = types, stringsAsFactors = FALSE)
  is_hit <- function(table, type) table$arm == arms[2] & table$type == types[type]
  samples$cells <- rpois(nrow(samples), 40) %/% ifelse(is_hit(samples, 2), 5, 1)
  samples$donor <- paste(samples$arm, samples$donor)
  meta <- expand_samples(samples[!is_hit(samples, 3), ])
  means <- matrix(4, 80, nrow(meta))
  means[1:15, is_hit(meta, 1)] <- rep(c(8, 1), c(10, 5))
  x <- matrix(rpois(length(means), means), 80, dimnames = list(paste0("g", 1:80), NULL))
  sets <- list(rising = paste0("g", 1:10), flat = paste0("g", 41:60))
  suppressWarnings(suppressMessages(compare_conditions(x, meta, "arm", "donor", "type", gene_sets = sets, ...)))
}
