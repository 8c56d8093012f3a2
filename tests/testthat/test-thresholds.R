# CD3 is in half of the cells. CD69 has no valley: it is raised in a fifth of the stimulated cells, and its background
# is higher in large cells.
cells <- withr::with_seed(1, {
  table <- expand.grid(cell = 1:1000, type = c("T", "large"), sample = c("rest1", "rest2", "stimulated"))[-1]
  table$is_active <- table$sample == "stimulated" & runif(6000) < 0.2
  table$CD3 <- rnorm(6000, ifelse(table$type == "T", 8000, 0), ifelse(table$type == "T", 1500, 100))
  table$CD69 <- rnorm(6000, ifelse(table$type == "T", 300, 600) + 600 * table$is_active, 150)
  table
})
of <- function(states, marker) states[states$marker == marker, ]

test_that("a marker with no valley, gate or control has no percentage", {
  expect_message(states <- marker_states(cells, "type"), "No percentage for \"CD69\"")
  expect_identical(of(states, "CD69")$percent.positive, rep(NA_real_, 6))
  expect_equal(of(states, "CD3")$percent.positive, rep(c(100, 0), 3), tolerance = 0.002)
  expect_equal(
    of(states, "CD69")$intensity,
    c(tapply(cells$CD69, cells[c("type", "sample")], median)),
    tolerance = 1e-5
  )
  expect_output(print(states), "CD3: +[0-9,]+ \\(a valley\\)")
})

test_that("controls set each population's threshold, but not that of a marker that they have", {
  states <- marker_states(cells, "type", controls = "rest1")
  is_control <- cells$sample == "rest1"
  cuts <- tapply(cells$CD69[is_control], cells$type[is_control], quantile, 0.995)
  expect_equal(of(states, "CD69")$threshold, rep(unname(c(cuts)), 3), tolerance = 1e-4)
  expect_lt(max(of(states, "CD69")$percent.positive[3:4]), 1.5)
  expect_equal(of(states, "CD69")$percent.positive[5:6], c(20, 20), tolerance = 0.15)
  expect_gt(of(states, "CD3")$percent.positive[1], 99)
  expect_equal(marker_states(cells, "type", controls = list(CD69 = is_control)), states)
  expect_error(marker_states(cells, controls = "rest9"), "rest1")
  expect_error(marker_states(cells, controls = seq_len(6000) < 9), "200")
})

test_that("a gate gives its bound on the marker, whatever its parent", {
  gated <- gate_cells(cells, list(T = ~ CD3 > 1000, "T/on" = ~ CD69 > 700 & CD69 < 900))
  states <- marker_states(gated, "type", markers = c("CD3", "CD69"), thresholds = list(CD69 = "on", CD3 = 2))
  expect_equal(of(states, "CD69")$percent.positive, 100 * c(tapply(cells$CD69 > 700, cells[c("type", "sample")], mean)))
  expect_match(paste(readLines(report(states, withr::local_tempfile())), collapse = ""), "CD69 700 \\(the gate")
  expect_error(marker_states(gated, thresholds = c(CD69 = "T")), "lower bound")
})

test_that("axes are in the instrument's units, and a stray event does not stretch them", {
  axis <- function(table, ...) {
    plot <- plot_density(table, c("CD3", "CD69"), cofactor = 100, ...)
    ggplot2::ggplot_build(plot)$layout$panel_params[[1]]$x
  }
  plain <- axis(cells)
  expect_equal(plain$get_breaks()[match(c("0", "1K", "10K"), plain$get_labels())], asinh(c(0, 10, 100)))
  transformed <- axis(cells, units = "transformed")
  expect_equal(transformed$get_breaks()[match("4", transformed$get_labels())], 4)
  cells$CD3[1] <- 1e9
  expect_equal(axis(cells)$continuous_range, plain$continuous_range, tolerance = 0.01)
  histograms <- plot_histograms(cells, cofactor = c(CD3 = 100, CD69 = 1000))
  panel <- ggplot2::ggplot_build(histograms)$layout$panel_params[[2]]$x
  shift <- histograms$data$shift[histograms$data$marker == "CD69"][1]
  expect_equal(
    panel$get_breaks()[which(panel$get_labels() == "1K" & !is.na(panel$get_breaks()))] - shift,
    asinh(1),
    ignore_attr = TRUE
  )
})
