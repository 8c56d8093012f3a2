#' Name clusters from a table or from rules
#'
#' Gives each cluster the name of a cell type, either from a table that you write or from rules about its markers.
#' Several clusters may get the same name.
#'
#' @details
#' A rule is a list with one or more of the elements `any`, `all` and `none`, each of which is a vector of markers.
#' A cluster meets the rule when it is positive for at least one marker in `any`, for every marker in `all`, and for
#' no marker in `none`. A cluster takes the name of the first rule that it meets, so put the most specific rules
#' first.
#'
#' A cluster is positive for a marker when its median is above the marker's threshold. The default threshold lies
#' halfway between the lowest and the highest of the clusters' medians, and is at least 1 on the asinh scale. If
#' even the lowest median is above 2, every cluster counts as positive. There is a warning when a name depends on a
#' median that is within 0.2 of a default threshold. Check the result with [plot_clusters()].
#'
#' Cluster numbers change with the seed and with the cells, so a table of names is valid only for the clustering
#' that it was written for.
#'
#' @param clusters A result of [cluster_cells()].
#' @param table The name of each cluster: a data frame or CSV file with the columns `cluster` and `cell_type`, or a
#'   vector of cell types that is named by cluster number. The column `cell_type` may also be called `name`, `label`
#'   or `population`.
#' @param rules A list of rules, named by cell type. Give either this or `table`.
#' @param thresholds Thresholds for the rules, named by marker, on the scale of `clusters$medians`. The other
#'   markers get the default.
#' @param otherwise The name for clusters that would have none. By default, a cluster that meets no rule is called
#'   `"other"`, and one that is missing from `table` is an error. With `NA`, [fit_classifier()] does not train on
#'   the cells of such clusters. It later gives cells like them one of the named types, or `NA` if they are very
#'   unlike all of those.
#' @return `clusters`, with these further fields:
#' * `cell_type`: a factor with each cell's name, ready for [fit_classifier()].
#' * `type_of_cluster`: each cluster's name.
#' * `thresholds`: the thresholds that the rules used.
#' @examples
#' set.seed(1)
#' cohort <- simulate_cytometry(healthy = 2, tumours = 2, cells = 300)
#' named <- name_clusters(cluster_cells(cohort), rules = list(
#'   epithelial = list(any = c("EpCAM", "Ecadherin", "K8")),
#'   "T cell" = list(all = c("CD45", "CD3"), none = "CD68")
#' ))
#' plot_clusters(named)
#' model <- fit_classifier(cohort, labels = named$cell_type)
#' @export
name_clusters <- function(clusters, table = NULL, rules = NULL, thresholds = NULL, otherwise = NULL) {
  check_result(clusters, "cellshift_clusters", "cluster_cells")
  if (is.null(table) == is.null(rules) || !is.null(table) && !is.null(thresholds)) {
    fail("Give either {.arg table}, or {.arg rules} and any {.arg thresholds}.")
  }
  is_name <- rlang::is_string(otherwise) && nzchar(trimws(otherwise))
  if (!is.null(otherwise) && !is_name && !identical(is.na(otherwise), TRUE)) {
    fail("{.arg otherwise} must be a name or NA, not {describe(otherwise)}.")
  }
  # The clusters may have been named before. The warnings and messages of that naming are dropped.
  clusters$clustering_notices <- clusters$clustering_notices %||% c(character(), clusters$notices)
  clusters$notices <- clusters$clustering_notices
  with_notices(with_names(clusters, table, rules, thresholds, otherwise))
}

with_names <- function(clusters, table, rules, thresholds, otherwise) {
  found <- if (is.null(rules)) {
    list(types = types_from_table(table, rownames(clusters$medians), is.null(otherwise)))
  } else {
    types_from_rules(rules, thresholds, clusters)
  }
  types <- found$types
  if (anyNA(types)) {
    otherwise <- as.character(otherwise %||% "other")
    tell("{which_clusters(is.na(types))} got no name, and will be called {.val {otherwise}}.")
    types <- factor(replace(as.character(types), is.na(types), otherwise), union(levels(types), otherwise))
  }
  clusters$type_of_cluster <- stats::setNames(droplevels(types), rownames(clusters$medians))
  clusters$cell_type <- stats::setNames(unname(clusters$type_of_cluster)[clusters$cluster], names(clusters$cluster))
  clusters$thresholds <- found$thresholds
  clusters
}

which_clusters <- function(is_meant) {
  cli::format_inline("{cli::qty(sum(is_meant))}Cluster{?s} {which(is_meant)}")
}

# Returns a factor with the name that the table gives to each of `clusters`. With `must_be_whole`, a
# cluster without a name is an error.
types_from_table <- function(table, clusters, must_be_whole) {
  rows <- naming_rows(table)
  rows <- unique(data.frame(lapply(rows, function(column) as_labels(trimws(column)))))
  rows <- rows[!is.na(rows$cluster) | !is.na(rows$cell_type), ]
  # Spreadsheets may write 1 as "1.0" or "01".
  places <- match(suppressWarnings(as.numeric(as.character(rows$cluster))), as.numeric(clusters))
  unknown <- as.character(rows$cluster[is.na(places)])
  if (length(unknown) > 0) {
    fail(
      "The clusters are 1 to {length(clusters)}, but {.arg table} has {.val {unknown}}.",
      i = "Was it made for another run? Cluster numbers change with the seed and the cells."
    )
  }
  types <- as.character(rows$cell_type)
  twice <- places[anyDuplicated(places)]
  if (length(twice) > 0) {
    fail("{.arg table} gives cluster {twice} more than one name: {.val {types[places == twice]}}.")
  }
  names <- unique(types[!is.na(types)])
  alike <- names[has_twin(tolower(names))]
  if (length(alike) > 0) {
    fail("{.arg table} has {.val {alike}}, which differ only in case.")
  }
  types <- factor(types[match(seq_along(clusters), places)], names)
  if (anyNA(types) && must_be_whole) {
    fail(
      "{.arg table} has no name for {tolower(which_clusters(is.na(types)))}.",
      i = "Name every cluster, or give a name for the rest as {.arg otherwise}.",
      class = "cellshift_unnamed_cluster"
    )
  }
  types
}

# Reads a table of names in any of its forms, as a list of the vectors `cluster` and `cell_type`.
naming_rows <- function(table) {
  if (is.atomic(table) && !is.null(names(table))) {
    return(list(cluster = names(table), cell_type = unname(table)))
  }
  if (!is.data.frame(table) && !rlang::is_string(table)) {
    fail(
      "{.arg table} must be a data frame, a CSV file or a vector named by cluster, not {describe(table)}.",
      i = if (is.list(table)) "Give rules as {.arg rules}."
    )
  }
  sheet <- read_sheet(table, "table", numbers = FALSE)
  columns <- c(
    cluster = sheet_column(sheet, c("cluster", "clusterid", "originalcluster", "oldcluster")),
    cell_type = sheet_column(sheet, c("celltype", "name", "type", "label", "annotation", "population", "newcluster"))
  )
  if (anyNA(columns)) {
    fail("{.arg table} needs the columns {.val cluster} and {.val cell_type}, but has {.val {names(sheet)}}.")
  }
  lapply(columns, function(at) sheet[[at]])
}
