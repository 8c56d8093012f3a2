# The scales on which gates are drawn. A scale is a list of its `kind` and its parameters, and runs from 0 to 1.

# `element` is a transformation of Gating-ML 2.0 or of FlowJo.
read_scale <- function(element) {
  wanted <- list(
    flin = c("T", "A"),
    flog = c("T", "M"),
    fasinh = c("T", "M", "A"),
    logicle = c("T", "W", "M", "A"),
    hyperlog = c("T", "W", "M", "A"),
    linear = c("minRange", "maxRange"),
    log = c("offset", "decades"),
    biex = c("maxRange", "pos", "neg", "width")
  )[[element$tag]]
  if (is.null(wanted)) {
    refuse_gates("the scale {.val {element$tag}} is not supported")
  }
  scale <- c(list(kind = element$tag), lapply(rlang::set_names(wanted), number_of, element = element))
  rises <- function() isTRUE(all(diff(unscaled(scale, 0:4 / 4)) > 0))
  if (scale$kind != "linear" && !tryCatch(rises(), condition = function(cause) FALSE)) {
    refuse_gates("the scale {.val {element$tag}} has impossible parameters")
  }
  scale
}

# FlowJo piles the events that lie beyond these scales on their ends.
is_bounded <- function(scale) {
  isTRUE(scale$kind %in% c("log", "biex"))
}

# The intensities at positions `y` of a scale. Unlike the way there, this way has a closed form for every scale.
unscaled <- function(scale, y) {
  top <- scale[["T"]]
  switch(
    scale$kind %||% "none",
    none = y,
    flin = y * (top + scale$A) - scale$A,
    linear = scale$minRange + y * (scale$maxRange - scale$minRange),
    flog = top * 10^((y - 1) * scale$M),
    log = scale$offset * 10^(y * scale$decades),
    fasinh = top * sinh((y * (scale$M + scale$A) - scale$A) * log(10)) / sinh(scale$M * log(10)),
    biex = unscaled_biex(scale, y),
    {
      decades <- scale$M + scale$A
      width <- scale$W / decades
      zero <- (scale$A + scale$W) / decades
      rate <- decades * log(10)
      rise <- if (scale$kind == "logicle") {
        two_exponentials(rate, width, zero + width)
      } else {
        function(y) exp(rate * y) + exp(rate * (zero + width)) * y / width
      }
      top * mirrored(rise, zero, y) / mirrored(rise, zero, 1)
    }
  )
}

# FlowJo's scale is a logicle whose zero is moved to one of 4,097 steps, and whose top is only nearly `maxRange`.
unscaled_biex <- function(scale, y) {
  half <- log10(-scale$width) / 2
  below <- max(scale$neg, 0) + half
  step <- min(floor(4096 * below / (below + scale$pos - half)), 2048)
  decades <- if (step > 0) 4096 * below / step else scale$pos - half
  rise <- two_exponentials(decades * log(10), half / decades, (half + below) / decades)
  scale$maxRange / 10^decades * mirrored(rise, step / 4097, y * 4096 / 4097)
}

# The falling exponential's rate is the one that leaves no curvature at zero (Parks et al., 2006).
two_exponentials <- function(rate, width, crossing) {
  balance <- function(other) 2 * log(other / rate) + width * (rate + other)
  other <- if (width == 0) rate else stats::uniroot(balance, c(1e-12, rate), tol = 1e-14)$root
  function(y) exp(rate * y) - exp((rate + other) * crossing - other * y)
}

mirrored <- function(rise, zero, y) {
  sign(y - zero) * (rise(zero + abs(y - zero)) - rise(zero))
}

# The way from intensities to the scale, as a table whose error is under that of single precision.
scale_table <- function(scale) {
  if (!is.null(scale)) {
    to <- if (is_bounded(scale)) 0:4096 / 4096 else -12288:24576 / 12288
    list(from = unscaled(scale, to), to = to)
  }
}

rescaled <- function(scale, x) {
  table <- scale_table(scale)
  if (is.null(table)) x else stats::approx(table$from, table$to, x, rule = 2, ties = "ordered")$y
}
