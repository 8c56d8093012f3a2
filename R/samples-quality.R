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
  samples <- structure(checked, levels = as.character(seq_len(count)), class = "factor")
  cleaning <- private(cells)$cleaning
  shares <- if (is.null(cleaning)) {
    private(cells)$parts <- lapply(private(cells)$parts, `[[<-`, "change", NULL)
    junk_shares(cells, samples, 2000)
  } else {
    tapply((1 - cleaning$lost$kept / cleaning$lost$events)[cleaned_sample(cells)], samples, mean)
  }
  if (!is.null(shares)) unname(c(shares[levels(samples)]))
}

# The genes that only each sex expresses, in humans and mice.
sex_genes <- list(female = "XIST", male = c("RPS4Y1", "DDX3Y", "EIF1AY", "KDM5D", "UTY", "EIF2S3Y"))

sex_flags <- function(reading, types, meta) {
  column <- grep("^(sex|gender)$", names(meta), ignore.case = TRUE)[1]
  if (is.na(column) || !holds_counts(reading)) {
    return(character(nrow(meta)))
  }
  words <- c(f = "female", female = "female", woman = "female", m = "male", male = "male", man = "male")
  stated <- unname(words[tolower(trimws(as.character(meta[[column]])))])
  total <- sample_sums(types, nrow(meta))
  # By sample, 1 if the genes of this sex agree with what is stated, -1 if they contradict it, and 0 if they are silent.
  verdict <- function(sex) {
    counts <- sample_sums(types, nrow(meta), which(toupper(rownames(reading$all_features)) %in% sex_genes[[sex]]))
    expected <- total * stats::quantile((counts / total)[stated %in% sex], 0.75, na.rm = TRUE, names = FALSE)
    seen <- ifelse(counts > expected / 3, 1, ifelse(counts < expected / 10, -1, 0))
    ifelse(!is.na(expected) & !is.na(stated) & expected >= 15, seen * ifelse(stated == sex, 1, -1), 0)
  }
  verdicts <- cbind(verdict("female"), verdict("male"))
  ifelse(
    rowSums(verdicts < 0) > 0 & rowSums(verdicts > 0) == 0,
    sprintf("stated %s, but its genes say otherwise", stated),
    ""
  )
}
