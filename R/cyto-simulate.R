#' Simulate a mass cytometry cohort of tumours and healthy tissue
#'
#' Every sample has epithelial cells, T cells, myeloid cells and fibroblasts, and its markers are all shifted a
#' little at random. In a tumour, most epithelial cells are malignant. They have more Ki67, and they also differ
#' from healthy cells in a way that is particular to each patient. Tumours alternate between low and high grade, and
#' the differences are larger at high grade.
#'
#' @param healthy,tumours The numbers of healthy samples and of tumours.
#' @param cells The number of cells in each sample.
#' @param raw Whether to give the events as an instrument would, for [clean_cells()]. A quarter of them are then beads,
#'   debris, doublets and dead cells, and are called so in `cell_type`. There are columns for the time, the event's
#'   length, DNA, the beads' metals and `Viability`.
#' @return A data frame with a row for each cell. Its columns are `sample`, `group`, `cell_type`, and the
#' untransformed intensities of twelve markers.
#' @examples
#' cohort <- simulate_cytometry(healthy = 2, tumours = 4, cells = 100)
#' table(cohort$sample, cohort$cell_type)
#' @export
simulate_cytometry <- function(healthy = 6, tumours = 12, cells = 2000, raw = FALSE) {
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
  if (check_flag(raw)) with_junk(cohort, markers, cells) else cohort
}

with_junk <- function(cohort, markers, cells) {
  kind <- sample(c("cell", "bead", "debris", "doublet", "dead"), nrow(cohort), TRUE, c(75, 2, 10, 5, 8))
  around <- function(cell, bead, debris, doublet, dead, spread) {
    c(cell = cell, bead = bead, debris = debris, doublet = doublet, dead = dead)[kind] *
      stats::rlnorm(length(kind), 0, spread)
  }
  # A doublet has the markers of its neighbour too, and a dead cell binds a little of every antibody.
  values <- as.matrix(cohort[markers])
  values <- values + (kind == "doublet") * values[c(nrow(values), seq_len(nrow(values) - 1)), ]
  cohort[markers] <- values * around(1, 0, 0.1, 1, 0.5, 0) + (kind == "dead") * stats::rexp(length(values), 0.1)
  cohort$cell_type <- ifelse(kind == "cell", cohort$cell_type, kind)
  cohort$Time <- rep_len(seq_len(cells) / 300, nrow(cohort))
  cohort$Event_length <- round(around(20, 20, 16, 38, 20, 0.1))
  cohort$Ir191Di <- around(600, 1, 40, 1200, 600, 0.12)
  cohort[c("Ce140Di", "Eu151Di", "Lu175Di")] <- lapply(1:3, function(metal) around(0.3, 2000, 0.3, 0.3, 0.3, 0.2))
  cohort$Viability <- around(3, 1, 2, 5, 400, 0.5)
  cohort
}
