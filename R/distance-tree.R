# The table behind scDist_tree().
tree_distances <- function(reading, design, settings, fdr, threads) {
  all <- if (is.null(reading$sums)) type_members(reading, design)
  with_normalized(reading, design, all, threads, across_types = TRUE, function(normalized, members) {
    members <- Filter(length, members)
    if (length(members) < 2) {
      fail("A tree needs two cell types or more, but {.arg clusters} gives {length(members)}.")
    }
    scores <- embed_cells(normalized, unlist(members, use.names = FALSE), members, 50, threads)
    nodes <- split_types(do.call(rbind, lapply(scores, colMeans)))
    # Counts are normalised within each node, as scDist() would do it.
    reading <- if (holds_counts(reading)) replace(reading, "cells", list(normalized$cells)) else normalized
    # The nodes at one depth, with the leaves above them, divide the cells. So they can be fitted as the types of one
    # study.
    at_depth <- function(depth) {
      own <- Filter(function(node) node$depth == depth || node$depth < depth && length(node$types) == 1, nodes)
      groups <- lapply(own, function(node) sort(unlist(members[node$types], use.names = FALSE)))
      results <- suppressMessages(estimate_distances(reading, design, settings, threads, groups))$results
      results[vapply(own[results$cluster], `[[`, 0, "depth") == depth, ]
    }
    results <- do.call(rbind, lapply(unique(vapply(nodes, `[[`, 0, "depth")), at_depth))
    results$contrast <- test_labels(results)
    tree_table(nodes, results, fdr)
  })
}

# Builds the tree from the types' centroids. Returns a named list of nodes, with each parent before its children.
# Each node has its `types`, `parent` and `depth`.
split_types <- function(centroids) {
  nodes <- list()
  grow <- function(types, parent, depth) {
    inner <- sum(vapply(nodes, function(node) length(node$types) > 1, TRUE))
    name <- if (length(types) == 1) types else new_name(paste("node", inner + 1), rownames(centroids))
    nodes[[name]] <<- list(types = types, parent = parent, depth = depth)
    if (length(types) > 1) {
      for (half in split(types, two_means(centroids[types, , drop = FALSE]))) {
        grow(half, name, depth + 1)
      }
    }
  }
  grow(rownames(centroids), NA_character_, 0)
  nodes
}

# Splits the points in two by k-means. It starts once from each point, paired with the point farthest from it, and
# keeps the best run. The result therefore does not depend on the random seed.
two_means <- function(points) {
  distances <- as.matrix(stats::dist(points))
  if (nrow(points) == 2 || max(distances) == 0) {
    return(seq_len(nrow(points)) > 1)
  }
  runs <- lapply(seq_len(nrow(points)), function(from) {
    stats::kmeans(points, points[c(from, which.max(distances[from, ])), , drop = FALSE], iter.max = 100)
  })
  best <- runs[[which.min(vapply(runs, `[[`, 0, "tot.withinss"))]]$cluster
  best != best[1]
}

tree_table <- function(nodes, results, fdr) {
  results <- results[order(match(results$cluster, names(nodes))), ]
  own <- unname(nodes[results$cluster])
  leaves <- names(Filter(function(node) length(node$types) == 1, nodes))
  table <- data.frame(
    node = results$cluster,
    parent = vapply(own, `[[`, "", "parent"),
    types = vapply(own, function(node) toString(node$types), ""),
    is.leaf = results$cluster %in% leaves,
    results[names(results) != "cluster"],
    row.names = NULL,
    check.names = FALSE
  )
  table <- tested_table(table, NULL)
  hides_effect <- function(row) {
    children <- table$Dist.[table$parent %in% table$node[row] & table$contrast == table$contrast[row]]
    limit <- min(0.75 * table$Dist.[row], table[["95% CI (low)"]][row])
    length(children) > 0 && isTRUE(table$p.adj[row] < fdr) && all(children < limit, na.rm = TRUE)
  }
  table$flagged <- vapply(seq_len(nrow(table)), hides_effect, TRUE)
  # Leaves line up at zero, and each node stands one step left of its deepest child.
  height <- vapply(nodes, function(node) max(vapply(nodes[node$types], `[[`, 0, "depth")) - node$depth, 0)
  table$x <- -unname(height[table$node])
  table$y <- vapply(own, function(node) -mean(range(match(node$types, leaves))), 0)
  table
}
