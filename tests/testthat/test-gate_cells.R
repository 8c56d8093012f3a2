gates_path <- function(...) shared_path("data", "gates", ...)

xml_file <- function(..., env = parent.frame()) {
  path <- withr::local_tempfile(fileext = ".xml", .local_envir = env)
  writeLines(c(...), path)
  path
}

dimension <- function(name, more = "") sprintf('<dimension %s><fcs-dimension name="%s"/></dimension>', more, name)
vertices <- function(x, y) {
  paste(sprintf('<vertex><coordinate value="%.17g"/><coordinate value="%.17g"/></vertex>', x, y), collapse = "")
}

# A population of a FlowJo workspace.
population <- function(name, shape, ..., count = -1, below = "", more = "") {
  sprintf(
    '<Population name="%s" count="%d"><Gate><%3$s %4$s>%5$s</%3$s></Gate>%6$s</Population>',
    name,
    count,
    shape,
    more,
    paste0(...),
    paste(c("<Subpopulations>", below, "</Subpopulations>"), collapse = "")
  )
}
above <- function(name, channel, least, ...) {
  population(name, "RectangleGate", dimension(channel, sprintf('min="%g"', least)), ...)
}
flowjo_sample <- function(name, gates, more = "") {
  gates <- paste(gates, collapse = "")
  sprintf(
    '<Sample>%s<SampleNode name="%s"><Subpopulations>%s</Subpopulations></SampleNode></Sample>',
    more,
    name,
    gates
  )
}
workspace <- function(..., env = parent.frame()) {
  xml_file("<Workspace><SampleList>", ..., "</SampleList></Workspace>", env = env)
}

events <- withr::with_seed(1, cbind(A = round(runif(400, -50, 1000)), B = round(runif(400, -50, 1000)), Time = 1:400))
folder <- withr::local_tempdir()
for (name in c("one", "two")) {
  keywords <- c("$CYT" = "x", "$BTIM" = paste0("10:00:0", nchar(name) + (name == "two")), "$TIMESTEP" = "0.01")
  float_fcs(events, file.path(folder, paste0(name, ".fcs")), keywords = keywords)
}
both <- read_fcs(folder)
one <- read_fcs(file.path(folder, "one.fcs"))
a <- events[, "A"]
b <- events[, "B"]

test_that("every event is right in Gating-ML's conformance gates", {
  cells <- read_fcs(shared_path("data", "fcs", "gatingml_data1.fcs"))
  truth <- read.csv(gates_path("gatingml", "truth.csv.gz"), check.names = FALSE)
  names(truth)[names(truth) == "ParQuadRect"] <- "ParRectangle1"
  gated <- lapply(Sys.glob(gates_path("gatingml", "*.xml")), gate_cells, cells = cells)
  expect_length(truth, 51)
  for (gate in names(truth)) {
    expect_identical(Find(length, lapply(gated, `[[`, gate)), truth[[gate]] == 1, label = gate)
  }
})

test_that("counts are FlowKit's, and within 0.5% or one event of FlowJo's", {
  expected <- read.csv(gates_path("expected.csv"))
  for (own in split(expected, expected$workspace)) {
    cells <- read_fcs(shared_path("data", unique(own$fcs)))
    gated <- quiet(suppressWarnings(gate_cells(cells, gates_path(own$workspace[1]))))
    counts <- unname(mapply(
      function(file, gate) sum(gated[[gate]][gated$file_name == basename(file)]),
      own$fcs,
      own$gate
    ))
    expect_identical(counts, own$flowkit)
    expect_true(all(abs(counts - own$flowjo) <= pmax(0.005 * own$flowjo, 1) | nzchar(own$note)))
  }
})

test_that("a workspace's gates ignore how the files were read, and which events were kept", {
  path <- shared_path("data", "cyto", "flowsom_68983")
  gate <- function(cells, ...) gate_cells(cells, gates_path("flowsom_gating.wsp"), ...)
  whole <- expect_silent(gate(read_fcs(path), threads = 1))
  expect_identical(gate(read_fcs(path), threads = 3), whole)
  expect_identical(gate(read_fcs(path, raw = TRUE)[c("CD4", "CD8"), ])$population, whole$population)
  some <- c(900:1, 15000)
  expect_identical(expect_silent(gate(read_fcs(path)[, some]))[["CD4 T cells"]], whole[, some][["CD4 T cells"]])
  copy <- file.path(withr::local_tempdir(), "68983.fcs")
  write_fcs(read_fcs(path), copy, columns = NULL)
  expect_equal(table(gate(read_fcs(copy))$population), table(whole$population), tolerance = 1e-3)
  expect_gt(fit_classifier(whole, "population", epochs = 3, learning_rate = 0.03)$metrics$accuracy, 0.6)
  expect_length(ggplot2::ggplot_build(plot(whole))$layout$layout$PANEL, 8)
})

test_that("real workspaces with Boolean gates and repeated names are applied", {
  for (name in c("8_color_ICS_boolean_gate_testing.wsp.gz", "reused_quad_gate_with_child.wsp.gz")) {
    path <- gates_path("flowkit", name)
    sample <- xml2::xml_find_first(xml2::read_xml(path), "//Sample")
    channels <- xml2::xml_attr(xml2::xml_find_all(sample, "Transformations/*/*"), "name")
    channels <- channels[!startsWith(channels, "Comp-")]
    values <- withr::with_seed(
      1,
      matrix(10^runif(2000 * length(channels), 1, 5), 2000, dimnames = list(NULL, channels))
    )
    template <- xml2::xml_attr(xml2::xml_find_first(sample, "SampleNode"), "name")
    gated <- quiet(gate_cells(read_fcs(float_fcs(values)), path, template = template))
    expect_identical(
      nrow(summary(gated)$gates),
      length(xml2::xml_find_all(sample, "SampleNode//Subpopulations/*[@count]"))
    )
    expect_false(anyDuplicated(levels(gated$population)) > 0)
  }
})

test_that("each sample has its own gates, spillover and time, and Boolean gates follow them", {
  boolean <- function(kind, name, ...) {
    sprintf(
      '<%1$sNode name="%2$s"><Dependents>%3$s</Dependents></%1$sNode>',
      kind,
      name,
      paste0('<Dependent name="', c(...), '"/>', collapse = "")
    )
  }
  row <- function(dye, ...) {
    sprintf(
      '<spillover parameter="%s">%s</spillover>',
      dye,
      paste0('<coefficient parameter="', c("A", "B"), '" value="', c(...), '"/>', collapse = "")
    )
  }
  spillover <- paste0('<spilloverMatrix prefix="Comp-">', row("A", 1, 0.25), row("B", 0, 1), "</spilloverMatrix>")
  clock <- '<linear minRange="0" maxRange="9" gain="0.02"><parameter name="Time"/></linear>'
  clock <- paste0("<Transformations>", clock, "</Transformations>")
  path <- workspace(
    flowjo_sample("two.fcs", c(above("P", "Comp-B", 300), above("late", "Time", 3.01)), paste0(spillover, clock)),
    flowjo_sample(
      "one.fcs",
      c(
        boolean("Or", "either", "P/Q", "out"),
        above("P", "A", 500, below = c(above("Q", "B", 200), boolean("Not", "Q-", "P/Q"))),
        above("out", "B", 100, more = 'eventsInside="0"'),
        boolean("And", "both", "P", "out"),
        above("late", "Time", 3.005)
      )
    )
  )
  expect_message(gated <- gate_cells(both, path), "Some samples lack")
  expect_identical(gated$P, c(a >= 500, b - 0.25 * a >= 300))
  expect_identical(gated$late, c(1:400 > 300, 1:400 > 150))
  expect_identical(gated[["P/Q-"]], c(a >= 500 & b < 200, rep(NA, 400)))
  expect_identical(gated$either[1:400], a >= 500 & b >= 200 | b < 100)
  expect_identical(gated$both[1:400], a >= 500 & b < 100)
  table <- summary(gated)$gates
  expect_equal(table$percent[table$gate == "Q"], c(100 * mean(b[a >= 500] >= 200), NA))
  states <- marker_states(gated[, 401:800], markers = "B", thresholds = c(B = "P"))
  expect_equal(c(states$percent.positive, states$threshold), c(100 * mean(b - 0.25 * a >= 300), 300))
})

test_that("files find their samples by name or by their run, and counts that differ are reported", {
  run <- function(time) {
    sprintf('<Keywords><Keyword name="$BTIM" value="10:00:0%d"/><Keyword name="$TOT" value="400"/></Keywords>', time)
  }
  tubes <- c(
    flowjo_sample("one.fcs", above("P", "A", 100, count = 7), run(4)),
    flowjo_sample("one.fcs", above("P", "A", 800, count = sum(a >= 800)), run(3))
  )
  expect_warning(gated <- gate_cells(both, workspace(tubes)), "1 of 2 counts differ", class = "cellshift_other_counts")
  expect_identical(gated$P, c(a >= 800, a >= 100))
  expect_equal(summary(gated)$checked$stored, c(sum(a >= 800), 7))
  expect_error(gate_cells(both, workspace(tubes[2])), "two.fcs.*template")
  expect_identical(expect_silent(gate_cells(both, workspace(tubes[2]), template = "one.fcs"))$P, rep(a >= 800, 2))
  expect_error(gate_cells(one, workspace(tubes[c(2, 2)])), "could be any")
})

test_that("a polygon's edges are straight on each scale", {
  # The values of the first two are from FlowKit's transformations.
  biex <- list(kind = "biex", maxRange = 262144, pos = 4.418539922, neg = 0, width = -100)
  expect_equal(
    rescaled(biex, c(-300, 0, 500, 1e5)),
    c(0.170073557, 0.226318359, 0.317608169, 0.904205882),
    tolerance = 1e-7
  )
  logicle <- list(kind = "logicle", T = 262144, W = 1, M = 4.5, A = 0.5)
  expect_equal(
    rescaled(logicle, c(-300, 0, 500, 1e5)),
    c(0.240217784, 0.300000000, 0.395878681, 0.915720244),
    tolerance = 1e-7
  )

  scale <- function(name) sprintf('<log offset="1" decades="3"><parameter name="%s"/></log>', name)
  triangle <- population(
    "P",
    "PolygonGate",
    dimension("A"),
    dimension("B"),
    vertices(c(0.5, 999.5, 0.5), c(0.5, 0.5, 999.5))
  )
  scales <- paste0("<Transformations>", scale("A"), scale("B"), "</Transformations>")
  gated <- gate_cells(one, workspace(flowjo_sample("one.fcs", triangle, scales)))
  expect_identical(gated$P, pmax(a, 1) * pmax(b, 1) <= 999.5)
  expect_s3_class(ggplot2::ggplot_build(plot(gated)), "ggplot_built")
})

test_that("what is not supported, or is damaged, is an error that names it", {
  refused <- function(path, pattern) expect_error(gate_cells(one, path), pattern, class = "cellshift_bad_file")
  in_flowjo <- function(..., env = parent.frame()) workspace(flowjo_sample("one.fcs", ...), env = env)
  refused(in_flowjo(population("{q}", "CurlyQuad", dimension("A"))), "\\{q\\}.*CurlyQuad")
  odd <- '<Transformations><miltenyi><parameter name="A"/></miltenyi></Transformations>'
  refused(in_flowjo(above("P", "A", 1), odd), "miltenyi")
  refused(in_flowjo(above("P", "CD9", 1)), "CD9")
  refused(in_flowjo(rep(above("P", "A", 1), 2)), "more")
  refused(in_flowjo(population("P", "RectangleGate", dimension("A", 'min="low"'))), "low")
  refused(in_flowjo(population("P", "PolygonGate", dimension("A"), vertices(1:3, 1:3))), "polygon")
  refused(in_flowjo(""), "no\\s+gate")
  gate <- function(id, parent) {
    sprintf('<RectangleGate id="%s" parent_id="%s">%s</RectangleGate>', id, parent, dimension("A"))
  }
  refused(xml_file("<Gating-ML>", gate("x", "y"), gate("y", "x"), "</Gating-ML>"), "circle")
  refused(xml_file("<Gating-ML>", gate("x", "z"), "</Gating-ML>"), '"z"')
  refused(xml_file("<Gating-ML/>"), "no\\s+gate")
  refused(xml_file("<html/>"), "neither")
  refused(xml_file(character()), "XML")
  refused(file.path(folder, "two.fcs"), "XML")
  refused(xml_file(strrep("<a>", 1e5), strrep("</a>", 1e5)), "XML")
  refused(xml_file(sprintf('<!DOCTYPE a [<!ENTITY e SYSTEM "%s">]><a>&e;</a>', xml_file("text"))), "entities")

  # Whatever piece is cut out of a workspace, there is a result or an error of ours.
  ellipse <- readLines(gates_path("flowkit", "single_ellipse_51_events.wsp"), warn = FALSE)
  cells <- read_fcs(gates_path("flowkit", "data_set_simple_line_100.fcs"))
  refused(xml_file(head(ellipse, 100)), "XML")
  nodes <- "//Sample//*[not(ancestor-or-self::Graph or ancestor-or-self::Keywords)]"
  for (at in seq_along(xml2::xml_find_all(xml2::read_xml(xml_file(ellipse)), nodes))) {
    document <- xml2::read_xml(xml_file(ellipse))
    xml2::xml_remove(xml2::xml_find_all(document, nodes)[at])
    outcome <- tryCatch(gate_cells(cells, xml_file(as.character(document))), cellshift_bad_file = function(cause) cells)
    expect_s3_class(outcome, "cell_set")
  }
})

test_that("gates written in R are in the instrument's units", {
  cut <- a[1]
  gates <- list(
    P = ~ A > cut & !(B >= 900),
    "P/low" = ~ 400 >= B,
    "P/ratio" = ~ A / B < 1 & B > 0,
    "P/low/corner" = data.frame(A = c(0, 1000, 1000), B = c(0, 0, 1000)),
    edge = ~ A <= cut & (B < 50 | P)
  )
  gated <- gate_cells(one, gates)
  p <- a > cut & b < 900
  expect_identical(gated$P, p)
  expect_identical(gated$corner, p & b <= 400 & b >= 0 & b <= a)
  expect_identical(gated[["P/ratio"]], p & a < b)
  expect_identical(gated$edge, a <= cut & b < 50)
  # An event in two branches has the gate above both.
  expected <- ifelse(
    gated$edge,
    "edge",
    ifelse(
      !p,
      NA,
      ifelse(gated$low == gated$ratio, "P", ifelse(gated$ratio, "ratio", ifelse(gated$corner, "corner", "low")))
    )
  )
  expect_identical(as.character(gated$population), sub("^(P|low)$", "\\1 (rest)", expected))
  expect_identical(gate_cells(as.data.frame(events), rev(gates[c(2, 1)]))$low, gated$low)
  expect_identical(levels(gate_cells(one, gates, populations = c("low", "edge"))$population), c("low", "edge"))
  expect_identical(ncol(subset(unserialize(serialize(gated, NULL)), corner)), sum(gated$corner))
  expect_output(print(summary(gated)), "corner")

  expect_error(gate_cells(one, list(P = ~ C > 1)), "does not compare a marker")
  expect_error(gate_cells(one, list(P = ~ A > B)), "does not compare a marker")
  expect_error(gate_cells(one, list("Q/P" = ~ A > 1)), "no gate")
  expect_error(gate_cells(one, list(~ A > 1)), "distinct names")
  expect_error(gate_cells(as.data.frame(events), workspace("")), "read_fcs")
})

test_that("gates are counted and tested as shares of their parents", {
  cohort <- withr::with_seed(1, simulate_cytometry(4, 4, 500))
  cohort$arm <- cohort$group != "healthy"
  gates <- list(
    Immune = ~ CD45 > 20,
    "Immune/T" = ~ CD3 > 20,
    Other = ~ !Immune,
    "Other/dividing" = ~ Ki67 > 4,
    "Other/none" = ~ CD45 > 99,
    "none/under" = ~ CD3 > 1
  )
  gated <- gate_cells(cohort, gates)
  abundance <- cell_abundance(gated)
  shares <- with(cohort[cohort$CD45 <= 20, ], c(tapply(Ki67 > 4, sample, mean)))
  expect_equal(abundance$proportion[abundance$cell_type == "dividing"], unname(shares))

  expect_message(found <- abundance_effects(gated, ~ arm + (1 | sample)), "under")
  expect_identical(found$parent, c("all events", "Immune", "all events", "Other", "Other"))
  expect_identical(which(found$p.adj < 0.05), 4L)
  welch <- t.test(log2(shares[5:8]), log2(shares[1:4]))
  expect_equal(found$estimate[4], -diff(unname(welch$estimate)), tolerance = 0.05)
  expect_equal(found$percent[4], 100 * mean(shares[5:8]))
  expect_s3_class(ggplot2::ggplot_build(plot_abundance(found)), "ggplot_built")
  expect_identical(cross_check(found, 5)$shuffles$outcome, "abundance")
  expect_error(cell_abundance(cohort), "types")
})

test_that("a study of gated cells tests each gate with all of its events", {
  cohort <- withr::with_seed(1, simulate_cytometry(4, 4, 1000))
  cohort$arm <- cohort$group != "healthy"
  gated <- gate_cells(cohort, list(Immune = ~ CD45 > 20, "Immune/T" = ~ CD3 > 20, Other = ~ !Immune))
  study <- quiet(compare_conditions(gated, ~ arm + (1 | sample)))
  expect_equal(study$abundance$p.val, abundance_effects(gated, ~ arm + (1 | sample))$p.val)

  is_immune <- cohort$CD45 > 20
  results <- study$distances$results
  events <- c(Immune = sum(is_immune), T = sum(is_immune & cohort$CD3 > 20), Other = sum(!is_immune))
  expect_equal(results$n.cells[match(names(events), results$cluster)], unname(events))
  alone <- quiet(gene_effects(cohort[is_immune, ], ~ arm + (1 | sample)))
  parent <- study$genes[study$genes$cluster == "Immune", ]
  expect_equal(parent$estimate, alone$estimate[match(parent$gene, alone$gene)])
})

test_that("a gate that holds all of its parent is not tested, and leaves the others' tests alone", {
  cohort <- withr::with_seed(1, simulate_cytometry(4, 4, 500))[-(1:137), ]
  cohort$arm <- cohort$group != "healthy"
  test <- function(...) abundance_effects(gate_cells(cohort, list(...)), ~ arm + (1 | sample))
  found <- test(All = ~ CD45 > -1, Immune = ~ CD45 > 20)
  expect_identical(c(found$estimate[1], found$p.val[1], found$percent[1]), c(NA, NA, 100))
  expect_match(found$note[1], "all of its parent")
  expect_identical(found$p.adj[2], test(Immune = ~ CD45 > 20)$p.adj)
})
