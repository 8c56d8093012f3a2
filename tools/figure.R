# Draws the README's picture from the public data. Run it from the repository's root.

library(cellshift)
data <- Sys.getenv("CELLSHIFT_DATA", file.path("..", "shared", "data"))
source("tests/testthat/reference/read_rna.R")
set.seed(1)

blood <- read_rna(file.path(data, "rna", "kang16"))
distances <- scDist(blood$x, blood$meta, "condition", c("donor", "sample"), "cell_type", d = 0)
left <- DistPlot(distances) +
  ggplot2::labs(title = "Blood cells under interferon-\u03b2", caption = "8 paired donors. Data: Kang et al., 2018")

mice <- read.csv(file.path(data, "cyto", "spectre_wnv", "cells.csv.gz"))
healthy <- fit_abnormality(mice, reference = mice$condition == "Mock", samples = "sample")
right <- plot_scores(abnormality_scores(healthy, mice, by = "sample"), "condition", data = mice) +
  ggplot2::expand_limits(y = 0) +
  ggplot2::labs(
    title = "Mice with West Nile virus",
    subtitle = "Flow cytometry",
    y = "Shift from the uninfected mice",
    caption = "Data: ImmuneDynamics/Spectre"
  )

png(file.path("man", "figures", "overview.png"), width = 9, height = 4, units = "in", res = 130, type = "cairo")
print(left, vp = grid::viewport(x = 0, width = 0.58, just = "left"))
print(right, vp = grid::viewport(x = 1, width = 0.4, just = "right"))
invisible(dev.off())
