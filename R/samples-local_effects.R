#' Where cells changed in number, with no cell types
#'
#' Finds the cell states that are more or less common in one condition, whether or not any annotation shows them. It
#' takes the same designs as [scDist()], and uses the same replicates, which are usually the donors.
#'
#' @details
#' A few hundred centres are spread among the cells. Around each centre are neighbourhoods of several sizes, each
#' made of the cells nearest to it. In every neighbourhood, each replicate gets two scores: the logarithm of
#' the share of its cells that lies there, and how far that exceeds what the surrounding cells would suggest. The test
#' asks whether these scores follow the condition.
#'
#' The p-values come from shuffling the condition among the replicates. Up to about five donors in each condition, or
#' eight pairs, there are too few shuffles for a small p-value, and random rotations of the condition refine it. The
#' test needs at least three donors in each condition, or four pairs.
#'
#' Shares are relative: when one large state grows, the shares of all the others shrink. With `clusters`, shares are
#' taken within each cell type, so a change in the size of a whole type does not count as a local effect.
#'
#' Cells with few counts lie in other parts of an embedding than deeply sequenced cells do. So if `x` holds counts,
#' and the conditions differ in sequencing depth, counts are removed at random until the depths are equal. New
#' principal components are then computed from these thinned counts. If you gave `embedding`, it is kept, and there
#' is a warning.
#'
#' If the tested column is a number that differs from cell to cell, such as pseudotime, it is cut at its quartiles.
#' Each cell is then given the mean value of its quarter.
#'
#' @param x Cells in anything that [as_cell_set()] takes, or a matrix of cells × coordinates.
#' @param clusters Cell types to look within: a column name, or one value per cell. The default is to look at all
#'   cells together.
#' @param embedding The space in which neighbours are found: the name of one of the embeddings in `x`, or a matrix
#'   of cells × coordinates. For a Seurat or SingleCellExperiment object, the default is its integrated embedding,
#'   or its principal components if it has none. Otherwise, up to 60 markers are used without any reduction, and
#'   counts or larger panels are reduced to `d` principal components.
#' @param fdr The false discovery rate at which cells are joined into changed regions.
#' @param d The number of principal components, if they have to be found.
#' @param centres The number of centres in each type. The default is one for every 10 cells, up to 300, or 600 for
#'   100,000 cells or more. More centres follow the outline of a state more closely, but take longer.
#' @param draws The number of shuffles, and of rotations. No p-value is under `1 / (draws + 1)`.
#' @param contrasts `"reference"` compares each level with the reference level, and `"pairs"` compares every two
#'   levels. `"overall"` gives each cell the pair of levels with its smallest adjusted p-value, and corrects that
#'   value for the choice.
#' @inheritParams scDist
#' @return A list of class `cellshift_local`. `as.data.frame()` gives its `cells`, and `tidy()` its `regions`.
#'
#' * `p.val` is the p-value for any difference at all, over all types and contrasts.
#' * `cells` has a row for each cell, in the order of `x`. `estimate` is the log2 fold change in the share of cells
#'   near it. `p.adj` is the lowest false discovery rate at which the cell counts as changed. `region` is the number
#'   of its changed region, or `NA`. With several contrasts, each has its own three columns, whose names end in the
#'   name of the contrast.
#' * `regions` has a row for each changed region, which is a connected group of cells that changed in the same
#'   direction. It gives the region's `cluster`, `contrast`, `n.cells`, `estimate`, smallest `p.adj` and leading
#'   `markers`.
#' * `markers` has the ten features that best set each region apart from the rest of its type. `estimate` is the
#'   log2 ratio for counts, and the difference for other values. `score` is the difference divided by the standard
#'   deviation between cells. These describe the region, and are not a test.
#' * `tests` has a row for each type and contrast, with its own `p.val`, `p.adj` and `note`.
#' @seealso [plot.cellshift_local()], [abundance_effects()]
#' @examples
#' set.seed(1)
#' meta <- data.frame(donor = rep(1:12, each = 200), treated = rep(c(FALSE, TRUE), each = 1200))
#' x <- matrix(rnorm(2400 * 3), ncol = 3, dimnames = list(NULL, c("CD3", "CD38", "CD69")))
#' is_active <- runif(2400) < ifelse(meta$treated, 0.15, 0.03)
#' x[is_active, "CD69"] <- x[is_active, "CD69"] + 5
#' found <- local_effects(x, meta, "treated", "donor")
#' found
#' table(is_active, called = found$cells$p.adj < 0.05)
#' @export
local_effects <- function(
  x,
  meta.data,
  fixed.effects,
  random.effects = c(),
  clusters = NULL,
  embedding = NULL,
  fdr = 0.05,
  d = 20,
  centres = NULL,
  draws = 999,
  min.count.per.cell = 50,
  normalize = "auto",
  features = NULL,
  cofactor = "auto",
  ref_level = NULL,
  assay = NULL,
  layer = NULL,
  threads = NULL,
  contrasts = c("reference", "pairs", "overall"),
  slope = FALSE,
  replicates = NULL,
  test = NULL
) {
  asked <- read_request()
  settings <- list(
    fdr = check_number(fdr, most = 1),
    components = check_count(d, least = 1),
    centres = if (!is.null(centres)) as.integer(check_number(check_count(centres), 2, 3000, "centres")),
    draws = as.integer(check_number(check_count(draws), 99, 1e5, "draws")),
    min_cells = check_count(min.count.per.cell),
    threads = threads
  )
  with_notices({
    reading <- local_reading(x, asked, threads)
    design <- local_design(reading, asked)
    refuse_sketch(reading$cells, reading$types)
    space <- local_space(x, reading, design, embedding, settings)
    settings$are_levels <- is.factor(design$variables[[design$tested[1]]]) &&
      all(rowSums(design$cell_weights != 0) == 2 & rowSums(abs(design$cell_weights)) == 2)
    of_type <- function(at) local_type(design, space$members[[at]], space$points, settings)
    types <- lapply(cli::cli_progress_along(space$members, "Testing types"), of_type)
    refuse_confounding(stats::setNames(types, names(space$members)), design)
    tests <- unlist(lapply(types, `[[`, "tests"), recursive = FALSE)
    refuse_untested(tests)
    new_local(reading, design, space, tests, settings)
  })
}

local_reading <- function(x, asked, threads) {
  if (is_pseudobulk(x)) {
    fail("This needs the cells themselves, and a {.fn pseudobulk} has only their sums.")
  }
  if (is_coordinate_table(x, asked$meta.data)) {
    cells <- with_cell_data(as_marker_set(x, asked$assay, asked$layer), asked$meta.data)
    if (identical(asked$normalize, "auto") && !is.numeric(asked$cofactor) && values_of(cells)$kind != "intensities") {
      asked$normalize <- "none"
    }
  } else {
    cells <- request_cells(x, asked)
  }
  # Seurat's identities would otherwise become the cell types, but here the default is to use no types.
  private(cells)["identities"] <- list(NULL)
  finest_only(new_reading(cells, new_request(asked, meta.data = NULL, assay = NULL, layer = NULL), threads))
}

# A tested number that differs from cell to cell is cut at its quartiles.
local_design <- function(reading, asked) {
  design <- design_of(reading, asked, may_use_cells = TRUE)
  if (is.null(design$along)) {
    return(design)
  }
  name <- design$sources[[design$along]][1]
  values <- as.double(design$table[[name]])[design$sample]
  quarter <- findInterval(values, stats::quantile(values, 1:3 / 4, na.rm = TRUE))
  meta <- replace(reading$meta, as_column_name(name, names(reading$meta)), list(stats::ave(values, quarter)))
  suppressMessages(design_of(replace(reading, "meta", list(meta)), new_request(asked, slope = TRUE), TRUE))
}

refuse_untested <- function(tests) {
  if (any_has(tests, "rows")) {
    return(invisible())
  }
  if (any_has(tests, "is_too_small")) {
    fail(
      "There are too few replicates for any p-value below 0.05.",
      x = "{notes_of_tests(tests)}.",
      i = "The test needs at least 3 + 3 donors, or 4 pairs. {.fn abundance_effects} can test fewer.",
      class = "cellshift_too_few_replicates"
    )
  }
  fail("Nothing can be tested: {notes_of_tests(tests)}.")
}

notes_of_tests <- function(tests) {
  setdiff(vapply(tests, `[[`, "", "note"), "")
}

any_has <- function(tests, field) {
  any(vapply(tests, function(test) !isFALSE(test[[field]] %||% FALSE), TRUE))
}
