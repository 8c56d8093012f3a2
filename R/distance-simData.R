#' Simulate a cohort with known distances
#'
#' Simulates the expression of several cell types in two groups of patients, where the true distance between the
#' groups is known.
#'
#' By default, each cell type's distance is drawn from an exponential distribution with mean 20. Its number of cells
#' is drawn once from a Poisson distribution, and is the same in every patient. The effect on a gene is drawn from
#' N(0, 1) for the first `nn` genes and from N(0, 0.1^2) for the rest, and all the effects are then rescaled to give
#' that distance. Finally, every gene gets patient effects from N(0, `tau`^2) and noise in each cell from N(0, 1).
#'
#' @param nct The number of cell types.
#' @param J The mean number of cells of each type in a patient.
#' @param N1,N2 The numbers of patients with a `response` of 1 and of 0.
#' @param G The number of genes.
#' @param nn The number of genes with a large effect.
#' @param tau The standard deviation between patients.
#' @param D The true distances, either one for each type or one for all. If it is given, the effects of all genes
#'   are drawn from the same distribution, so that every direction is equally likely, unless `sparse` is `TRUE`.
#' @param sparse Whether only the first `nn` genes have any effect.
#' @param unequal_cells Whether patients differ in their numbers of cells. Each number is then drawn from a
#'   log-normal distribution with mean `J`.
#' @param cohorts The number of cohorts to divide the patients among. Each group of patients is spread evenly over
#'   the cohorts, and each cohort adds its own effects from N(0, `tau`^2).
#' @param variance_shape How alike the genes are in their variance. With the default, all are the same. With a
#'   finite value, each gene's variance between patients and its variance between cells are multiplied by Gamma
#'   draws with this shape and a mean of one. A smaller shape makes the genes differ more.
#' @param separation The typical distance between two types' means.
#' @param counts Whether to give negative binomial counts of size 2. All effects then act on the
#'   log of a gene's mean, and `D.true` is on that scale.
#' @return A list with three elements:
#' * `Y` is the matrix of genes × cells.
#' * `meta.data` has a row for each cell, with `response`, `patient`, `clusters` and, if there are cohorts,
#'   `cohort`.
#' * `D.true` is the true distance of each type.
#'
#' The list's attribute `"beta"` holds the true effects, as a matrix of genes × types.
#' @examples
#' sim <- simData(nct = 3, N1 = 5, N2 = 5, G = 100, nn = 10)
#' table(sim$meta.data$clusters, sim$meta.data$response)
#' sim$D.true
#' @export
simData <- function(
  nct = 10,
  J = 50,
  N1,
  N2,
  G = 1000,
  nn = 100,
  tau = 0.5,
  D = NULL,
  sparse = FALSE,
  unequal_cells = FALSE,
  cohorts = 0,
  variance_shape = Inf,
  separation = 0,
  counts = FALSE
) {
  nct <- check_count(if (missing(nct) && length(D) > 1) length(D) else nct, least = 1, name = "nct")
  G <- check_count(G, least = 1)
  if (!is.null(D) && !(is.numeric(D) && length(D) %in% c(1, nct) && all(is.finite(D) & D >= 0))) {
    fail("{.arg D} must be one distance, or one for each of the {nct} types.")
  }
  is_large <- seq_len(G) <= check_count(nn, least = as.integer(check_flag(sparse)))
  small <- if (is.null(D)) 0.1 else 1
  effect_sizes <- ifelse(is_large, 1, if (sparse) 0 else small)
  noise <- list(
    tau = check_number(tau, most = 1e9),
    shape = check_number(variance_shape, least = 0.01),
    separation = check_number(separation, most = 1e9),
    counts = check_flag(counts)
  )

  distances <- stats::setNames(rep_len(D %||% stats::rexp(nct, 1 / 20), nct), type_names(nct))
  arms <- c(check_count(N1, least = 1), check_count(N2, least = 1))
  meta <- simulate_cells(names(distances), J, arms, unequal_cells, cohorts)
  genes <- paste0("gene", seq_len(G))
  effects <- matrix(0, G, nct, dimnames = list(genes, names(distances)))
  expression <- matrix(0, G, nrow(meta), dimnames = list(genes, rownames(meta)))
  baseline <- if (counts) stats::rnorm(G, -0.5, 1.2) else 0
  members <- split(seq_len(nrow(meta)), meta$clusters)
  for (type in names(distances)) {
    effect <- stats::rnorm(G) * effect_sizes
    effects[, type] <- effect * distances[[type]] / sqrt(sum(effect^2))
    cells <- members[[type]]
    draw_cells <- type_sampler(lapply(meta, `[`, cells), baseline, effects[, type], noise)
    # One patient's cells are drawn at a time, so that there is never a second large matrix.
    for (own in split(seq_along(cells), meta$patient[cells])) {
      expression[, cells[own]] <- draw_cells(own)
    }
  }
  structure(list(Y = expression, meta.data = meta, D.true = distances), beta = effects)
}

simulate_cells <- function(types, mean_cells, arms, unequal_cells, cohorts) {
  check_number(mean_cells, most = 1e9, name = "J")
  patients <- sum(arms)
  sizes <- if (check_flag(unequal_cells)) {
    round(mean_cells * stats::rlnorm(length(types) * patients, -0.32, 0.8))
  } else {
    rep(stats::rpois(length(types), mean_cells), each = patients)
  }
  owner <- rep(seq_along(sizes) - 1L, pmax(sizes, 1))
  patient <- owner %% patients + 1L
  meta <- data.frame(
    response = as.numeric(patient <= arms[1]),
    patient = patient,
    clusters = types[owner %/% patients + 1L],
    row.names = paste0("cell", seq_along(patient))
  )
  if (check_count(cohorts) > 0) {
    meta$cohort <- ((sequence(arms) - 1L) %% as.integer(cohorts) + 1L)[patient]
  }
  meta
}

# Draws each patient's mean expression in one type, whose cells `meta` describes. Returns a function that draws the
# cells at some positions of `meta`, which must all be of one patient.
type_sampler <- function(meta, baseline, effect, noise) {
  genes <- length(effect)
  spread <- function() if (is.finite(noise$shape)) sqrt(stats::rgamma(genes, noise$shape, noise$shape)) else 1
  draw <- function(level, sd) matrix(stats::rnorm(genes * max(level), sd = sd), genes)[, level, drop = FALSE]
  patients <- lapply(meta, `[`, first_of_each(meta$patient))
  centres <- baseline +
    stats::rnorm(genes, sd = noise$separation / sqrt(2 * genes)) +
    outer(effect, patients$response) +
    draw(patients$patient, noise$tau * spread())
  if (!is.null(meta$cohort)) {
    centres <- centres + draw(patients$cohort, noise$tau)
  }
  centre_of <- function(cells) centres[, meta$patient[cells[1]]]
  if (noise$counts) {
    depth <- stats::rlnorm(length(meta$patient), sd = 0.3)
    function(cells) {
      means <- outer(exp(pmin(centre_of(cells), 20)), depth[cells])
      stats::rnbinom(length(means), size = 2, mu = means)
    }
  } else {
    sd <- spread()
    function(cells) stats::rnorm(as.double(genes) * length(cells), centre_of(cells), sd)
  }
}

# Names the types "a" to "z". More types get longer names, all of one length so that they sort in order.
type_names <- function(count) {
  names <- letters
  while (length(names) < count) {
    names <- paste0(rep(names, each = 26), letters)
  }
  names[seq_len(count)]
}
