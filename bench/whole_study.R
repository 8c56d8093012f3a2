# compare_conditions() beside the tools that a user would chain together for the same study, from the same counts.
# The peers are Debian's: make bench BENCH=whole_study CELLSHIFT_R=apt

source("bench/splits.R")

# object.size() would count a name once for each table that has it.
stored_megabytes <- function(object) {
  bytes <- serialize(object, NULL)
  before <- sum(gc()[, 2])
  with(list(copy = unserialize(bytes)), sum(gc()[, 2])) - before
}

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
  found <- vapply(names(gene_peers), function(peer) seconds(function() chained(peer), 3), 0)
  own <- seconds(ours, 15)
  result <- quietly(ours())
  for_validation(
    headed(
      "The peers' genes come from" = c("edgeR", "limma-voom"),
      Peers = found,
      "`compare_conditions()`" = own,
      "Times faster" = found / own
    ),
    "Speed",
    "A whole study",
    sprintf(
      "Seconds from the counts of `kang16`, with the Hallmark sets. The peers sum the cells, test genes, run camera, and
      test abundances by propeller's method. Our result takes %.0f MB when it is read back, and its report takes %.1f
      seconds.",
      stored_megabytes(result),
      seconds(function() report(result, tempfile(fileext = ".html")))
    ),
    c("edgeR", "limma")
  )
}))
