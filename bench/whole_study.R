# compare_conditions() beside the tools that a user would chain together for the same study, from the same counts.
# The peers are Debian's: make bench BENCH=whole_study CELLSHIFT_R=apt

source("bench/splits.R")

run_cases(list(kang16 = function() {
  study <- kang()
  sets <- hallmark()
  ours <- function() compare_conditions(study$x, study$meta, "treated", "donor", "cell_type", sets)
  chained <- function(peer) {
    types <- aggregate_types(study, paired = TRUE)
    lapply(types, run_peer, peer = peer)
    lapply(types, function(type) try(camera(type, sets, rownames(study$x)), silent = TRUE))
    counts <- unclass(table(study$meta$cell_type, study$meta$sample))
    samples <- study$meta[match(colnames(counts), study$meta$sample), ]
    abundance_peers$propeller(counts, model.matrix(~ factor(donor) + treated, samples))
  }
  found <- data.frame(
    genes.by = names(gene_peers),
    peers = vapply(names(gene_peers), function(peer) seconds(function() chained(peer), 3), 0),
    cellshift = seconds(ours, 15)
  )
  cbind(found, times.faster = found$peers / found$cellshift)
}))
