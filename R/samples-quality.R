# What check_samples() reads from each sample's counts: its depth, mitochondrial share, ambient RNA and sex.

# Adds up a figure over the `types`, for each of `count` samples. `figure(type)` gives it for each of a type's own.
sample_totals <- function(types, count, figure) {
  gather <- function(read) unlist(lapply(types, read), use.names = FALSE)
  as.vector(rowsum(c(gather(figure), numeric(count)), c(gather(function(type) type$checked), seq_len(count))))
}

# Each sample's counts of the genes at `rows`, or of all genes.
sample_sums <- function(types, count, rows = NULL) {
  of_type <- function(type) if (is.null(rows)) type$weight else colSums(type$sums[rows, type$column, drop = FALSE])
  sample_totals(types, count, of_type)
}

sample_quality <- function(reading, types, count, profiles) {
  blank <- rep(NA_real_, count)
  if (!holds_counts(reading)) {
    return(list(depth = blank, mitochondrial = blank, ambient = blank))
  }
  total <- sample_sums(types, count)
  cells <- sample_totals(types, count, function(type) type$cells)
  mitochondrial <- reading$of_mitochondria
  ambient <- weights <- numeric(count)
  for (type in Filter(function(type) !is.null(type$ambient), profiles)) {
    ambient[type$samples] <- ambient[type$samples] + type$cells * type$ambient
    weights[type$samples] <- weights[type$samples] + type$cells
  }
  ambient <- ifelse(weights > 0, ambient / weights, NA_real_)
  list(
    depth = total / cells,
    mitochondrial = if (length(mitochondrial) > 0) sample_sums(types, count, mitochondrial) / total else blank,
    ambient = ambient - stats::median(ambient, na.rm = TRUE)
  )
}

# Each sample's share of junk, or NULL if the cells cannot show it. `checked` gives each cell's sample among `count`.
sample_junk <- function(cells, checked, count) {
  if (is.null(cells)) {
    return(NULL)
  }
  samples <- coded_factor(checked, seq_len(count))
  cleaning <- private(cells)$cleaning
  shares <- if (is.null(cleaning)) {
    private(cells)$parts <- lapply(private(cells)$parts, `[[<-`, "change", NULL)
    junk_shares(cells, samples, 2000)
  } else {
    tapply((1 - cleaning$lost$kept / cleaning$lost$events)[cleaned_sample(cells)], samples, mean)
  }
  if (!is.null(shares)) unname(c(shares[levels(samples)]))
}

# The genes that only each sex expresses, in humans and mice, by symbol and by Ensembl ID.
sex_genes <- list(
  female = c(XIST = "ENSG00000229807", Xist = "ENSMUSG00000086503"),
  male = c(
    RPS4Y1 = "ENSG00000129824",
    DDX3Y = "ENSG00000067048",
    EIF1AY = "ENSG00000198692",
    KDM5D = "ENSG00000012817",
    UTY = "ENSG00000183878",
    Ddx3y = "ENSMUSG00000069045",
    Eif2s3y = "ENSMUSG00000069049",
    Kdm5d = "ENSMUSG00000056673",
    Uty = "ENSMUSG00000068457"
  )
)

# Each sample's `flag`, and why any were left `unchecked`.
check_sex <- function(reading, types, meta) {
  column <- grep("^(sex|gender)$", names(meta), ignore.case = TRUE)[1]
  genes <- if (!is.na(column)) toupper(sub("^(ENS.*)[.][0-9]+$", "\\1", rownames(reading$all_features)))
  rows <- lapply(sex_genes, function(own) which(genes %in% c(own, toupper(names(own)))))
  obstacle <- if (!holds_counts(reading)) {
    "the values are not counts of genes"
  } else if (is.na(column)) {
    "no column called `sex` or `gender` has one value in each sample"
  } else if (all(lengths(rows) == 0)) {
    "neither XIST nor a Y gene was found, by symbol or by Ensembl ID"
  }
  if (!is.null(obstacle)) {
    return(list(flag = character(nrow(meta)), unchecked = obstacle))
  }
  words <- c(f = "female", female = "female", woman = "female", m = "male", male = "male", man = "male")
  stated <- unname(words[tolower(trimws(as.character(meta[[column]])))])
  total <- sample_sums(types, nrow(meta))
  # By sample, 1 if the genes of this sex agree with what is stated, -1 if they contradict it, and 0 if they are silent.
  verdict <- function(sex) {
    counts <- sample_sums(types, nrow(meta), rows[[sex]])
    expected <- total * stats::quantile((counts / total)[stated %in% sex], 0.75, na.rm = TRUE, names = FALSE)
    seen <- ifelse(counts > expected / 3, 1, ifelse(counts < expected / 10, -1, 0))
    ifelse(!is.na(expected) & !is.na(stated) & expected >= 15, seen * ifelse(stated == sex, 1, -1), 0)
  }
  verdicts <- cbind(verdict("female"), verdict("male"))
  is_wrong <- rowSums(verdicts < 0) > 0 & rowSums(verdicts > 0) == 0
  reasons <- c(
    in_samples(is.na(stated), sprintf("`%s` says neither female nor male", names(meta)[column])),
    in_samples(!is.na(stated) & rowSums(verdicts) == 0, "XIST and the Y genes give no clear answer")
  )
  list(
    flag = ifelse(is_wrong, sprintf("stated %s, but its genes say otherwise", stated), ""),
    unchecked = if (length(reasons) > 0) paste(reasons, collapse = "; ")
  )
}

# The `reason` with the number of samples that it applies to, or NULL if there are none.
in_samples <- function(applies, reason) {
  if (all(applies)) {
    reason
  } else if (any(applies)) {
    sprintf("in %s, %s", count_of(sum(applies), "sample"), reason)
  }
}

# The reason for each check that was not made, or not in every sample.
checks_not_made <- function(reading, samples, state, sex) {
  no_counts <- if (!holds_counts(reading)) "the values are not counts of genes"
  # If a whole group is flagged, its samples are left with no distance.
  lacks <- function(distance) is.na(distance) & (all(is.na(distance)) | !nzchar(samples$flag))
  c(
    character(),
    expression = in_samples(lacks(samples$distance), "too few samples of the same condition share a cell type"),
    composition = in_samples(lacks(samples$composition), "there are too few cell types or samples to compare"),
    "swapped conditions" = state$unswapped,
    sex = sex$unchecked,
    depth = no_counts,
    "mitochondrial share" = no_counts %||% in_samples(is.na(samples$mitochondrial), "no mitochondrial gene was found"),
    "ambient RNA" = no_counts %||% in_samples(is.na(samples$ambient), "the cell types are too few or too alike")
  )
}

# A line for each reason, with the checks that it prevented.
unchecked_lines <- function(x) {
  checks <- split(as.character(names(x$unchecked)), factor_in_order(x$unchecked))
  sprintf("%s: %s", vapply(checks, toString, ""), names(checks))
}
