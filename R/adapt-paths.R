# Paths that are given in place of a container.

#' @export
adapt_container.character <- function(x, assay, layer, ...) {
  if (!are_paths(x)) {
    return(NextMethod())
  }
  first <- existing_paths(x, "x")[1]
  is_folder <- dir.exists(first)
  is_hdf5 <- !is_folder && identical(readBin(first, "raw", 4), as.raw(c(0x89, 0x48, 0x44, 0x46)))
  if (is_hdf5 && "obs" %in% read_node(stamp_file(first), "")$children || grepl("\\.h5ad$", first, ignore.case = TRUE)) {
    if (length(x) > 1) {
      fail("Give one h5ad file, not {length(x)}. Join them first with {.code anndata.concat()}.")
    }
    return(read_h5ad(first, layer %||% assay))
  }
  refuse_layers(assay, layer)
  is_10x <- if (is_folder) length(files_in(first, fcs_name)) == 0 else is_hdf5 || grepl(mtx_name, first)
  if (is_10x) read_10x(x) else read_fcs(x)
}
