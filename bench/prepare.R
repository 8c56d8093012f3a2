# Cleaning, gating and alignment: see docs/cleaning.md, docs/gates.md and docs/batches.md.
# The peers need a Python with FlowKit and cytonormpy, which CELLSHIFT_PYTHON must name. PEER=0 leaves them out.

source("bench/common.R")
source("tests/testthat/helper-prepare.R")

cyto <- function(...) shared_path("data", "cyto", ...)
workspace <- shared_path("data", "gates", "flowsom_gating.wsp")

# The events of flowsom_68983 repeated, with its name and spillover, so that its workspace applies.
grown_file <- function(events, folder, order = identity) {
  real <- read_fcs(cyto("flowsom_68983"), compensate = FALSE)
  dir.create(folder, recursive = TRUE)
  path <- file.path(folder, "68983.fcs")
  write_fcs(real[, order(rep_len(seq_len(ncol(real)), events))], path, columns = NULL)
}

gating <- function() {
  path <- grown_file(1e6, tempfile())
  cells <- read_fcs(path)
  gated <- quietly(gate_cells(cells, workspace))
  rows <- rbind(
    cbind(tool = "gate_cells()", wall_and_cpu(function() gate_cells(cells, workspace), 9)),
    cbind(tool = "gate_cells(), one thread", wall_and_cpu(function() gate_cells(cells, workspace, threads = 1), 9)),
    cbind(tool = "with read_fcs()", wall_and_cpu(function() gate_cells(read_fcs(path), workspace), 9))
  )
  if (times_peers) {
    peer <- python_peer("cytometry.flowkit_counts", list(), workspace = workspace, fcs = path)
    ours <- summary(gated)$gates
    cat(
      "The counts differ from FlowKit's by up to",
      max(abs(ours$n.cells - unlist(peer$counts[as.character(ours$gate)]))),
      "\n"
    )
    rows <- rbind(
      rows,
      data.frame(tool = "FlowKit, in memory", peer$gating),
      data.frame(tool = "with reading", peer$whole)
    )
  }
  rows
}

cleaning <- function() {
  labelled <- function(cells, ...) quietly(clean_cells(cells, ..., drop = FALSE))$event.label
  cells <- activation()
  is_lost <- labelled(cells, "Hoechst-405") != "ok"
  is_junk <- ifelse(is.na(cells$truth), NA, cells$truth %in% c("debris", "doublet", "dead"))
  row <- function(name, is_lost, is_junk) {
    headed(
      Data = name,
      "Junk removed" = percent(mean(is_lost[which(is_junk)]), 1),
      "Cells removed" = percent(mean(is_lost[which(!is_junk)]), 1)
    )
  }
  of_clean <- function(name) {
    is_lost <- labelled(read_fcs(cyto(name))) != "ok"
    row(name, is_lost, logical(length(is_lost)))
  }
  of_fault <- function(name, start) {
    is_lost <- labelled(quietly(read_fcs(cyto("flow_anomaly", name), compensate = FALSE))) != "ok"
    row(name, is_lost, seq_along(is_lost) >= start)
  }
  table <- rbind(
    row("activation", is_lost, is_junk),
    of_fault("flowai_bcells1.fcs", 57000),
    of_fault("flowcut_4.fcs", 23995),
    by_row(c("aurora", "aml", "bodenmiller_bcrxl"), of_clean)
  )
  for_validation(
    table,
    "Cytometry",
    "Cleaning",
    "The junk of `activation` is what its authors gated out, and that of the two files is a fault in the flow. The other
    sets are clean."
  )
}

positive <- function() {
  cells <- quietly(clean_cells(activation(), "Hoechst-405"))
  cells$type <- ifelse(is.na(cells$truth), "unknown", cells$truth)
  tubes <- list(unstained = "Activation_33", unstimulated = c("Activation_1", "Activation_9"))
  by_row(names(tubes), function(name) {
    states <- marker_states(cells, "type", markers = "CD69", controls = tubes[[name]])
    states <- states[states$cluster == "CD4 T" & !states$sample %in% c(tubes[[name]], "Activation_33"), ]
    is_dosed <- states$sample %in% cells$sample[which(cells$dose > 0)]
    by_dose <- tapply(states$percent.positive, is_dosed, function(own) toString(signif(range(own), 2)))
    data.frame(controls = name, unstimulated = by_dose[[1]], stimulated = by_dose[[2]])
  })
}

# Each tool reads the files, learns on one volunteer, and writes the aligned files. The other volunteer is judged.
aligned_by_each <- function(cells, folder, judge) {
  sheet <- unique(cell_data(cells, c("file_name", "batch", "control")))
  row <- function(tool, files, spent) {
    variation <- if (judge) {
      between_batches(mass_values(quietly(read_fcs(files[is.na(sheet$control)]))), cells$batch[is.na(cells$control)])
    } else {
      NA
    }
    data.frame(events = ncol(cells), control = na.omit(sheet$control)[1], tool, variation, spent)
  }
  out <- tempfile()
  align <- function() align_batches(read_fcs(folder, sheet), "batch", "control")
  ours <- wall_and_cpu(function() write_fcs(align(), out, columns = NULL, by = "sample", overwrite = TRUE))
  peer <- function(clusters) {
    spent <- python_peer(
      "cytometry.cytonorm",
      list(),
      files = folder,
      file_name = sheet$file_name,
      batch = as.integer(factor(sheet$batch)),
      reference = ifelse(is.na(sheet$control), "other", "ref"),
      channels = with(feature_data(cells), channel_name[is.na(marker_class)]),
      control_cells = sum(!is.na(cells$control)),
      clusters = clusters,
      out = out
    )
    row(sprintf("cytonormpy, %d clusters", clusters), file.path(out, paste0("Norm_", sheet$file_name)), spent)
  }
  rbind(
    row("none", file.path(folder, sheet$file_name), list(wall = NA, cpu = NA)),
    row("align_batches()", file.path(out, sheet$file_name), ours),
    row("the same, without writing", file.path(out, sheet$file_name), wall_and_cpu(align)),
    if (times_peers) by_row(c(0, 5), peer)
  )
}

batches <- function() {
  of_control <- function(control) aligned_by_each(cytonorm_batches(control), cyto("cytonorm_batches"), TRUE)
  found <- by_row(c("1", "2"), of_control)
  found <- found[found$tool != "the same, without writing", ]
  for_validation(
    crossed(with(found, headed(Alignment = tool, paste("Control", control), decimals(variation, 3)))),
    "Cytometry",
    "Batches with a control",
    "One volunteer of `cytonorm_batches` is the control, and the other is judged. Each figure is the total variation
    between the batches' shares of k-means clusters, so less is better.",
    if (times_peers) "cytonormpy"
  )
}

large_batches <- function() {
  real <- cytonorm_batches()
  cells <- real[, sort(sample(ncol(real), 6e5, replace = TRUE))]
  folder <- tempfile()
  write_fcs(cells, folder, columns = NULL, by = "sample")
  aligned_by_each(cells, folder, FALSE)
}

# Real samples in two arms, three quarters of each in a batch of its own. Each marker has a gain of 1.7 in one.
uneven_batches <- function(table, markers) {
  samples <- unique(table[c("sample", "arm")])
  place <- ave(runif(nrow(samples)), samples$arm, FUN = function(own) rank(own) / length(own))
  is_first <- (place <= 0.75) == (samples$arm == samples$arm[1])
  table$batch <- ifelse(table$sample %in% samples$sample[is_first], "first", "second")
  list(plain = table, gained = with_gains(table, markers))
}

marker_tests <- function(x, markers, ...) {
  found <- quietly(gene_effects(x, fixed.effects = c("arm", ...), random.effects = "sample", features = markers))
  found[match(markers, found$gene), ]
}

# The share of the stimulation's real effect that is kept: the slope of the markers' effects on those with no gains.
kept <- function() {
  cells <- read_fcs(cyto("bodenmiller_bcrxl"), cyto("bodenmiller_bcrxl", "samples.csv"))
  table <- cbind(data.frame(sample = cells$sample, arm = cells$condition), t(as.matrix(cells)))
  markers <- rownames(cells)
  effect <- function(values) {
    means <- rowsum(asinh(as.matrix(values) / 5), table$sample) / c(rowsum(rep(1, nrow(table)), table$sample))
    colMeans(means[startsWith(rownames(means), "BCRXL"), ]) - colMeans(means[startsWith(rownames(means), "Ref"), ])
  }
  truth <- effect(table[markers])
  found <- replicate(runs(100), {
    gained <- uneven_batches(table, markers)$gained
    aligned <- align_batches(gained, "batch", condition = "arm")
    effects <- cbind(effect(gained[markers]), effect(t(as.matrix(aligned[markers, ]))))
    rbind(100 * colSums(effects * truth) / sum(truth^2), sqrt(colMeans((effects - truth)^2)))
  })
  data.frame(
    values = c("with gains", "aligned"),
    percent.kept = rowMeans(found[1, , ]),
    lowest = apply(found[1, , ], 1, min),
    highest = apply(found[1, , ], 1, max),
    error = rowMeans(found[2, , ])
  )
}

# Untreated donors are dealt to two arms at random. For power, three markers are raised by half in one arm.
false_positives <- function() {
  sets <- list(bodenmiller_bcrxl = function(cells) cells$condition == "Ref", aurora = function(cells) {
    cells$age == "cord"
  })
  found <- by_row(names(sets), function(name) {
    cells <- read_fcs(cyto(name), cyto(name, "samples.csv"))
    cells <- cells[!feature_data(cells)$marker_class %in% "none" & !grepl("SC-", rownames(cells)), sets[[name]](cells)]
    markers <- rownames(cells)
    table <- cbind(cell_data(cells, "sample"), t(as.matrix(cells)))
    found <- replicate(runs(200), {
      donors <- unique(table$sample)
      table$arm <- ifelse(table$sample %in% sample(donors, length(donors) / 2), "treated", "control")
      raised <- markers %in% sample(markers, 3)
      table[markers[raised]] <- table[markers[raised]] * ifelse(table$arm == "treated", 1.5, 1)
      study <- uneven_batches(table, markers)
      tests <- list(
        marker_tests(study$plain, markers),
        marker_tests(study$gained, markers),
        marker_tests(study$gained, markers, "batch"),
        marker_tests(align_batches(study$gained, "batch", condition = "arm", markers = markers), markers)
      )
      vapply(tests, function(own) tapply(own$p.val < 0.05, raised, mean), c(0, 0))
    })
    values <- c("no gains", "with gains", "batch as a covariate", "aligned")
    data.frame(data = name, values, false = rowMeans(found[1, , ]), power = rowMeans(found[2, , ]))
  })
  for_validation(
    crossed(with(found, headed(Values = values, data, slashed(percent(false, 1), percent(power))))),
    "Cytometry",
    "Batches without a control",
    sprintf(
      "Each batch holds three quarters of one arm, and one has gains of 1.7. Three markers are raised by half. Each
      entry is the false positives / the power of `gene_effects()`, over %d splits.",
      runs(200)
    )
  )
}

# The gates of flowsom_68983's workspace are applied once. Each simulated sample draws its populations with weights
# that vary from donor to donor, and in the second arm CD8 T cells are halved or not.
gate_tests <- function() {
  gated <- gate_cells(read_fcs(cyto("flowsom_68983")), workspace)
  run <- function(size, fold) {
    drawn <- unlist(lapply(rep(c(1, fold), each = size), function(fold) {
      weights <- rlnorm(nlevels(gated$population), 0, 0.25) * ifelse(levels(gated$population) == "CD8 T cells", fold, 1)
      sample(ncol(gated), 3000, replace = TRUE, prob = weights[gated$population])
    }))
    cells <- gated[, drawn]
    cells$donor <- rep(seq_len(2 * size), each = 3000)
    cells$arm <- ifelse(cells$donor > size, "treated", "control")
    found <- quietly(abundance_effects(cells, fixed.effects = "arm", random.effects = "donor"))
    mean(found$p.val[fold == 1 | found$cluster == "CD8 T cells"] < 0.05, na.rm = TRUE)
  }
  of_size <- function(size) {
    headed(
      Donors = sprintf("%1$d + %1$d", size),
      "False positives" = percent(mean(replicate(runs(300), run(size, 1))), 1),
      Power = percent(mean(replicate(runs(100), run(size, 0.5))))
    )
  }
  for_validation(
    by_row(c(3, 6), of_size),
    "Cytometry",
    "Tests of gates",
    sprintf(
      "Samples are drawn from `flowsom_68983`, %d times with no change and %d times with CD8 T cells halved.",
      runs(300),
      runs(100)
    )
  )
}

# 13 files of a million events, in two batches of which each has both conditions.
large <- function() {
  folder <- tempfile()
  first <- in_child(function() grown_file(1e6, folder, sort))
  paths <- file.path(folder, sprintf("s%02d.fcs", 1:13))
  file.copy(first, paths)
  sheet <- data.frame(file_name = basename(paths), batch = rep_len(1:2, 13), condition = rep_len(c(1, 1, 2, 2), 13))
  step <- function(name, code) {
    spent <- system.time(quietly(code))
    data.frame(step = name, wall = spent[["elapsed"]], cpu = sum(spent[1:2]), peak.mb = resident("^VmHWM"))
  }
  rbind(
    step("read_fcs()", cells <- read_fcs(paths, sheet)),
    step("clean_cells()", cells <- clean_cells(cells)),
    step("gate_cells()", cells <- gate_cells(cells, workspace, template = "68983.fcs")),
    step("align_batches()", cells <- align_batches(cells, "batch", condition = "condition"))
  )
}

run_cases(list(
  gating = gating,
  cleaning = cleaning,
  positive = positive,
  batches = batches,
  large_batches = large_batches,
  kept = kept,
  false_positives = false_positives,
  gate_tests = gate_tests,
  large = large
))
