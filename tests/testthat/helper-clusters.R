# Cells with their authors' gates: the markers `x`, the `gates`, and the usual `cofactor`.
gated_cells <- function(name) {
  if (name == "flowsom_68983") {
    path <- function(file) shared_path("data", "cyto", name, file)
    gates <- utils::read.csv(path("gatingResult.csv"), header = FALSE)[[1]]
    x <- t(as.matrix(read_fcs(path("68983.fcs"), compensate = TRUE)[
      c("CD8", "TCRyd", "TCRb", "NK1/1", "CD4", "CD19", "CD3"),
    ]))
    return(list(x = x, gates = replace(gates, gates == "Unlabeled", NA), cofactor = 150))
  }
  cells <- real_cytometry(name)
  is_mass <- name == "levine32"
  list(
    x = as.matrix(cells[if (is_mass) 7:38 else 5:13]),
    gates = replace(cells$cell_type, cells$cell_type == "unassigned", NA),
    cofactor = if (is_mass) 5 else 1000
  )
}

# The number of clusters and the adjusted Rand index with the gates, for each labelling.
against_gates <- function(labellings, gates) {
  index <- function(labels) suppressMessages(compare_clusters(labels, gates))[["ari"]]
  data.frame(clusters = lengths(lapply(labellings, unique)), ari = vapply(labellings, index, 0))
}

our_sweep <- function(data, resolutions, cofactor = data$cofactor) {
  run <- function(resolution) cluster_cells(data$x, cofactor = cofactor, resolution = resolution)$cluster
  against_gates(lapply(resolutions, run), data$gates)
}

scanpy_sweep <- function(data, resolutions) {
  x <- asinh(data$x / data$cofactor)
  labels <- python_peer("clusters.scanpy_labels", list(x = x), k = 30, resolutions = resolutions)
  against_gates(asplit(labels, 1), data$gates)
}

# Our modularity, and igraph's of our clusters and of leidenalg's on the same graph.
modularities <- function(x, cofactor, resolution = 1) {
  clusters <- cluster_cells(x, cofactor = cofactor, resolution = resolution, keep_graph = TRUE)
  edges <- as.matrix(Matrix::summary(clusters$graph))
  # igraph counts a loop at both of its ends.
  edges[, 3] <- edges[, 3] / (1 + (edges[, 1] == edges[, 2]))
  matrices <- list(edges = edges, labels = as.integer(clusters$cluster))
  c(reported = clusters$modularity, unlist(python_peer("clusters.modularity", matrices, resolution = resolution)))
}

# From unlabelled files to each cell type's distance. The rules are model-written.
stimulated_blood <- function() {
  path <- function(...) shared_path("data", "cyto", "bodenmiller_bcrxl", ...)
  cells <- read_fcs(path(), path("samples.csv"), path("panel.csv"))
  some <- downsample_cells(cells, "sample", 300)
  rules <- list(
    "CD4 T cells" = list(all = c("CD3", "CD4")),
    "CD8 T cells" = list(all = "CD3", none = "CD4"),
    "B cells" = list(all = "CD20"),
    "NK cells" = list(all = "CD7"),
    "myeloid cells" = list(any = c("CD14", "CD33", "HLA-DR"))
  )
  named <- suppressMessages(suppressWarnings(name_clusters(cluster_cells(some, "type"), rules = rules)))
  types <- stats::predict(fit_classifier(some, named$cell_type, markers = "type"), cells)
  scDist(cells, fixed.effects = "condition", random.effects = "donor", clusters = types, features = "state")
}

# Two volunteers, each measured in three batches, on the antibodies. The first volunteer is the reference.
repeated_donors <- function(networks = 5) {
  folder <- shared_path("data", "cyto", "cytonorm_batches")
  files <- sort(list.files(folder))
  sheet <- data.frame(file_name = files, batch = substr(files, 7, 13), donor = sub(".*_(.)\\.fcs", "\\1", files))
  cells <- read_fcs(folder, sheet)
  markers <- grep("Di$|^BC|^DNA|^Time|length|Dist", rownames(cells), value = TRUE, invert = TRUE)
  model <- fit_abnormality(cells, cell_data(cells)$donor == "1", markers, "sample", networks = networks)
  scores <- suppressMessages(abnormality_scores(model, cells, "sample"))
  each <- list(scores, scores[c("sample", "abnormality")], individuality(cells, "sample", markers))
  list(scores = cbind(sheet, scores), check = check_batches(each, "batch", donors = "donor", data = cells))
}
