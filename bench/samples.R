# abundance_effects() beside propeller's and crumblr's methods, and check_samples(), on real donors.
# The peers run through Debian's limma: make bench BENCH=samples CELLSHIFT_R=apt

source("bench/splits.R")

visits <- read_gong("samples")

draw_visits <- function(treated, controls, paired) {
  donors <- sample(names(which(table(visits$donor) >= 2)), if (paired) treated else treated + controls)
  rows <- unlist(lapply(donors, function(donor) sample(which(visits$donor == donor), 1 + paired)))
  data.frame(
    row = rows,
    donor = visits$donor[rows],
    treated = if (paired) c(TRUE, FALSE) else seq_along(rows) <= treated
  )
}

abundance_designs <- list(
  "4 + 4" = list(4, 4, FALSE),
  "10 + 10" = list(10, 10, FALSE),
  "3 + 12" = list(3, 12, FALSE),
  "8 pairs" = list(8, 8, TRUE)
)

# Each gives every type's fold change.
doubled <- function(counts, count) replace(rep(1, nrow(counts)), sample(nrow(counts), count), 2)
abundance_changes <- list(
  none = function(counts) doubled(counts, 0),
  "one doubled" = function(counts) doubled(counts, 1),
  "a fifth doubled" = function(counts) doubled(counts, round(nrow(counts) / 5)),
  "largest times 4" = function(counts) replace(rep(1, nrow(counts)), which.max(rowSums(counts)), 4),
  "three doubled" = function(counts) doubled(counts, 3)
)

abundance_row <- function(depth, design, change, count = 400) {
  whole <- gong(depth)
  one_run <- function(run) {
    meta <- do.call(draw_visits, abundance_designs[[design]])
    fold <- abundance_changes[[change]](whole)
    counts <- vapply(
      seq_len(nrow(meta)),
      function(at) drop(rmultinom(1, 3000, whole[, meta$row[at]] * fold^meta$treated[at])),
      fold
    )
    found <- quietly(abundance_effects(counts, meta, "treated", "donor"))
    judge <- function(p) {
      called <- p.adjust(p, "BH") < 0.05 & !is.na(p)
      c(false = sum(called & fold == 1) / max(sum(called), 1), power = mean(called[fold != 1]))
    }
    model <- model.matrix(if (anyDuplicated(meta$donor)) ~ donor + treated else ~treated, meta)
    theirs <- lapply(abundance_peers, function(peer) {
      if (has_peers && run <= runs(count) / 2) judge(quietly(peer(counts, model))) else c(false = NA, power = NA)
    })
    c(
      judge(found$p.val),
      coverage = mean(found$low <= log2(fold) & found$high >= log2(fold), na.rm = TRUE),
      unlist(theirs)
    )
  }
  data.frame(depth, design, change, t(rowMeans(sapply(seq_len(runs(count)), one_run), na.rm = TRUE)))
}

flags <- function(study, random = c("donor", "sample")) {
  quietly(check_samples(study$x, study$meta, "condition", random, "cell_type"))$samples
}

# A fraction of the cells, so that each run is another study.
some_cells <- function(study) cells_of(study, runif(ncol(study$x)) < 0.8)

# The share of runs in which `spoil` is flagged as `wanted`, and the share of the other samples that are flagged.
caught <- function(name, whole, spoil, wanted, count = 40) {
  one_run <- function() {
    study <- spoil(some_cells(whole()))
    found <- flags(study)
    is_spoilt <- found$sample %in% study$spoilt
    c(
      caught = if (any(is_spoilt)) all(grepl(wanted, found$flag[is_spoilt])) else NA,
      others = mean(nzchar(found$flag[!is_spoilt]))
    )
  }
  data.frame(name, runs = runs(count), t(rowMeans(replicate(runs(count), one_run()))))
}

with_condition <- function(study) with_meta(study, condition = study$meta$treated)

swapped_donor <- function(study) {
  own <- study$meta$donor == sample(unique(study$meta$donor), 1)
  study$meta$condition[own] <- ifelse(study$meta$condition[own] == "stim", "ctrl", "stim")
  c(study, list(spoilt = unique(study$meta$sample[own])))
}

# One sample's cells keep their labels, but their counts are those of other cells: `donors(study)` gives them.
replaced_by <- function(donors) {
  function(study) {
    spoilt <- sample(unique(study$meta$sample), 1)
    own <- which(study$meta$sample == spoilt)
    others <- donors(study)
    columns <- replace(seq_len(ncol(study$x)), own, ncol(study$x) + sample(ncol(others), length(own), TRUE))
    list(x = `colnames<-`(cbind(study$x, others)[, columns], NULL), meta = study$meta, spoilt = spoilt)
  }
}

# Twelve bloods of 2,000 cells, of which the first has kept 1% of the cells that are not T cells.
sorted_row <- function(depth) {
  whole <- gong(depth)
  is_other <- !grepl("T_cell|gdT|MAIT|Treg|CD8aa", rownames(whole))
  one_run <- function() {
    shares <- whole[, draw_visits(6, 6, FALSE)$row]
    shares[is_other, 1] <- shares[is_other, 1] / 100
    type <- apply(shares, 2, function(own) sample(rownames(whole), 2000, TRUE, own))
    meta <- data.frame(sample = c(col(type)), condition = c(col(type)) > 6, cell_type = c(type))
    found <- flags(list(x = matrix(rnorm(3 * 24000), 3, dimnames = list(letters[1:3], NULL)), meta = meta), "sample")
    c(caught = nzchar(found$flag[found$sample == 1]), others = mean(nzchar(found$flag[found$sample != 1])))
  }
  rates <- rowMeans(replicate(runs(60), one_run()))
  data.frame(name = sprintf("gong_%s, a sample sorted for T cells", depth), runs = runs(60), t(rates))
}

run_cases(list(
  abundance = function() {
    cases <- expand.grid(
      change = names(abundance_changes)[1:4],
      design = names(abundance_designs),
      depth = c("coarse", "medium", "fine"),
      stringsAsFactors = FALSE
    )
    found <- do.call(rbind, Map(abundance_row, cases$depth, cases$design, cases$change))
    print(found, digits = 2, row.names = FALSE)
    rates <- c(cellshift = "false", propeller = "propeller.false", crumblr = "crumblr.false", Coverage = "coverage")
    of_change <- function(own) headed(Change = own$change[1], lapply(rates, function(rate) spanned(own[[rate]])))
    for_validation(
      by_row(split(found, as_seen(found$change)), of_change),
      "Abundances, scores and checks",
      "False abundances",
      sprintf(
        "False discovery rates at 5%% in Gong's bloods, and the coverage of our intervals. Ranges are over three
        annotations and four designs, of %d runs each. The peers' methods are rewritten as calls to limma, and get
        half of the runs.",
        runs(400)
      ),
      "limma"
    )
  },
  power = function() {
    found <- rbind(
      abundance_row("medium", "10 + 10", "three doubled", 2000),
      abundance_row("coarse", "10 + 10", "one doubled", 2000)
    )
    entry <- function(prefix) {
      slashed(percent(found[[paste0(prefix, "power")]]), percent(found[[paste0(prefix, "false")]]))
    }
    for_validation(
      headed(
        Change = c("three of 23 types doubled", "one of 5 types doubled"),
        lapply(c(cellshift = "", propeller = "propeller.", crumblr = "crumblr."), entry)
      ),
      "Abundances, scores and checks",
      "Power for abundances",
      sprintf("The power / the false discovery rate at 10 + 10 donors, over %d runs.", runs(2000)),
      "limma"
    )
  },
  speed = function() {
    counts <- matrix(rnbinom(200 * 1000, mu = rlnorm(200, 3, 1), size = 5), 200)
    meta <- data.frame(sample = 1:1000, treated = c(TRUE, FALSE))
    peers <- lapply(abundance_peers, function(peer) {
      if (has_peers) seconds(function() peer(counts, model.matrix(~treated, meta))) else NA
    })
    data.frame(cellshift = seconds(function() abundance_effects(counts, meta, "treated", "sample"), 11), peers)
  },
  checks = function() {
    onek1k <- function(donors) function() with_condition(split_donors(real_data("onek1k"), donors, donors))
    of_type <- function(type) function(study) study$x[, study$meta$cell_type == type]
    found <- rbind(
      caught("kang16, no fault", kang, identity, ""),
      caught("onek1k, 4 + 4, no fault", onek1k(4), identity, "", 100),
      caught("kang16, a donor's labels swapped", kang, swapped_donor, "looks like"),
      caught("kang16, a sample of B cells", kang, replaced_by(of_type("B")), "."),
      caught("onek1k, 4 + 4, the same", onek1k(4), replaced_by(of_type("bmem")), "."),
      sorted_row("fine")
    )
    for_validation(
      with(
        found,
        headed(Study = name, Runs = runs, Flagged = percent(caught), "Other samples flagged" = percent(others, 1))
      ),
      "Abundances, scores and checks",
      "Checks of samples",
      "Known faults are added to real studies. Replaced cells keep their old labels."
    )
  }
))
