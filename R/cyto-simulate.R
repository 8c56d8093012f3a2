#' Simulate a mass cytometry cohort of tumours and healthy tissue
#'
#' Every sample has epithelial cells, T cells, myeloid cells and fibroblasts, and its markers are all shifted a
#' little at random. In a tumour, most epithelial cells are malignant. They have more Ki67, and they also differ
#' from healthy cells in a way that is particular to each patient. Tumours alternate between low and high grade, and
#' the differences are larger at high grade.
#'
#' @param healthy,tumours The numbers of healthy samples and of tumours.
#' @param cells The number of cells in each sample.
#' @return A data frame with a row for each cell. Its columns are `sample`, `group`, `cell_type`, and the
#' untransformed intensities of twelve markers.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 4, cells = 100)
#' table(cohort$sample, cohort$cell_type)
#' @export
simulate_cytometry <- function(healthy = 6, tumours = 12, cells = 2000) {
  groups <- c(rep("healthy", check_count(healthy)), rep_len(c("low grade", "high grade"), check_count(tumours)))
  check_count(length(groups), least = 1, name = "healthy + tumours")
  check_count(cells, least = 1)
  profiles <- rbind(
    epithelial = c(3.5, 3.0, 3.2, 0.2, 0.2, 0.2, 0.5, 0.3, 0.6, 2.0, 1.0, 0.4),
    "T cell" = c(0.2, 0.3, 0.2, 3.8, 3.2, 0.3, 1.8, 0.2, 0.6, 0.2, 0.2, 0.3),
    myeloid = c(0.3, 0.3, 0.3, 3.2, 0.3, 3.0, 2.5, 0.4, 0.5, 0.2, 0.3, 0.4),
    fibroblast = c(0.3, 0.4, 0.3, 0.3, 0.2, 0.4, 3.6, 3.0, 0.4, 0.4, 0.3, 0.3)
  )
  markers <- c("EpCAM", "Ecadherin", "K8", "CD45", "CD3", "CD68", "Vimentin", "SMA", "Ki67", "ER", "HER2", "p53")
  colnames(profiles) <- markers

  one_sample <- function(group, name) {
    type <- sample(rownames(profiles), cells, replace = TRUE, prob = c(6, 2, 1, 1))
    noise <- stats::rnorm(cells * length(markers), rep(stats::rnorm(length(markers), sd = 0.08), each = cells), 0.45)
    values <- profiles[type, , drop = FALSE] + noise
    severity <- c(healthy = 0, "low grade" = 0.7, "high grade" = 1.4)[[group]]
    change <- stats::rnorm(length(markers)) *
      (markers %in% c("Ecadherin", "K8", "ER", "HER2", "p53")) +
      1.5 * (markers == "Ki67")
    values <- values + outer(type == "epithelial" & stats::runif(cells) < 0.8, severity * change)
    data.frame(sample = name, group, cell_type = type, 5 * sinh(pmax(values, 0)), row.names = NULL)
  }
  names <- c(sprintf("H%02d", seq_len(healthy)), sprintf("T%02d", seq_len(tumours)))
  cohort <- do.call(rbind, unname(Map(one_sample, groups, names)))
  cohort$group <- droplevels(factor(cohort$group, c("healthy", "low grade", "high grade")))
  cohort
}
