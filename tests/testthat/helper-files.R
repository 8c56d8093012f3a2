# An FCS 3.0 file of big-endian 16-bit integers, built without the package. `values` is cells × channels.
integer_fcs <- function(values, path, antigens = NULL, keywords = NULL, size = 2) {
  each <- function(suffix, text) {
    stats::setNames(rep_len(text, ncol(values)), paste0("$P", seq_len(ncol(values)), suffix))
  }
  fixed <- c("$PAR" = ncol(values), "$TOT" = nrow(values), "$DATATYPE" = "I", "$BYTEORD" = "2,1", "$MODE" = "L")
  pairs <- c(
    keywords,
    fixed,
    each("N", colnames(values)),
    each("B", "16"),
    each("R", "32768"),
    each("S", antigens %||% "")
  )
  pairs <- pairs[!duplicated(names(pairs))]
  text <- charToRaw(paste0("|", paste0(names(pairs), "|", pairs, "|", collapse = "")))
  start <- 58 + length(text)
  header <- sprintf("FCS3.0    %8d%8d%8d%8d%8d%8d", 58, start - 1, start, start + size * length(values) - 1, 0, 0)
  events <- as.vector(t(values), if (size == 2) "integer" else "double")
  writeBin(c(charToRaw(header), text, writeBin(events, raw(), size = size, endian = "big")), path)
  invisible(path)
}

some_events <- function(channels, cells = 30) {
  matrix(sample(1000, cells * length(channels), TRUE) + 0, cells, dimnames = list(NULL, channels))
}

# A folder as Cell Ranger writes it. `counts` is genes × cells, with names.
tenx_folder <- function(counts, folder, types = "Gene Expression", prefix = "") {
  dir.create(folder, recursive = TRUE, showWarnings = FALSE)
  write <- function(lines, name) {
    connection <- gzfile(file.path(folder, paste0(prefix, name, ".gz")), "w")
    writeLines(lines, connection)
    close(connection)
  }
  at <- which(counts != 0, arr.ind = TRUE)
  at <- at[sample(nrow(at)), ]
  size <- paste(nrow(counts), ncol(counts), nrow(at))
  write(
    c("%%MatrixMarket matrix coordinate integer general", "%note", size, paste(at[, 1], at[, 2], counts[at])),
    "matrix.mtx"
  )
  write(paste0("ID", rownames(counts), "\t", rownames(counts), "\t", types), "features.tsv")
  write(colnames(counts), "barcodes.tsv")
  folder
}

bodenmiller <- function() {
  folder <- shared_path("data", "cyto", "bodenmiller_bcrxl")
  read_fcs(folder, file.path(folder, "samples.csv"), file.path(folder, "panel.csv"))
}

# The same in single precision.
float_fcs <- function(values, path = tempfile(fileext = ".fcs"), antigens = NULL, keywords = NULL) {
  bits <- stats::setNames(rep("32", ncol(values)), paste0("$P", seq_len(ncol(values)), "B"))
  integer_fcs(values, path, antigens, c(keywords, bits, "$DATATYPE" = "F", "$BYTEORD" = "4,3,2,1"), size = 4)
}
