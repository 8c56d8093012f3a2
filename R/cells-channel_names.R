# What the name of a cytometry channel says of it.

# Matches a metal isotope that is a word of its own, such as "170Er". Cadmium's masses are listed exactly, because
# mouse genes such as Cd163 would otherwise match.
metal_tag <- local({
  elements <- "(Y|Rh|Pd|Ag|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Au|Pb|Bi)"
  masses <- "(89|1[0-9]{2}|20[0-9])"
  isotope <- sprintf("(%2$s%1$s|%1$s%2$s|(106|11[0-6])Cd|Cd(106|11[0-6]))(D[id])?", elements, masses)
  paste0("(?<![[:alnum:]])", isotope, "(?![[:alnum:]])")
})

has_metal <- function(names) {
  grepl(metal_tag, names, perl = TRUE)
}

dye_name <- paste0(
  "(?i:FITC|PE|APC|PerCP|ECD|PC[57]|B(U?V|B|YG)[0-9]{3}|R[BY][0-9]{3}|AF[0-9]{3}|Alexa|Pacific|AmCyan|Qdot|",
  "eFluor|Spark|FL ?[0-9]+)"
)

# Strips metals and dyes from names, so "170Er_CD3", "CD3(Er170)Di" and "CD3 FITC" all become "CD3". A name that is
# only a metal or a dye becomes "".
bare_antigens <- function(names) {
  metal <- sprintf("(^|[ _.(-]+)%s($|[)]D[id]$|[ _.)-]+)", metal_tag)
  names <- gsub(metal, "", without_compensation_mark(names), perl = TRUE)
  sub(sprintf("(^|[ _.;:-]+)%s($|[ _.;-].*)", dye_name), "", names, perl = TRUE)
}

# Strips the prefix or brackets that FlowJo and other programs put on the names of compensated channels.
without_compensation_mark <- function(channels) {
  sub("^(FJ)?Comp[-.]|^<(.*)>$", "\\2", channels)
}

# What each name measures if that is no antigen, such as "time" or "scatter", and otherwise NA. Punctuation is
# ignored, and so is any metal or dye.
channel_kind <- function(names) {
  kind <- function(names) reference_kind(gsub("[^A-Za-z0-9]", "", names), "channel")
  kinds <- kind(without_compensation_mark(names))
  ifelse(is.na(kinds), kind(bare_antigens(names)), kinds)
}

is_scatter <- function(names) {
  channel_kind(names) %in% "scatter"
}

# Whether channels measure something other than a marker, such as time, DNA or viability, or were added by software.
is_housekeeping <- function(names) {
  !channel_kind(names) %in% c(NA, "scatter", "embedding")
}

# Whether a name gives no antigen: it is only that of a detector, a metal or a dye, or it is a word such as "empty".
is_unnamed <- function(antigens) {
  bare <- bare_antigens(antigens)
  is.na(antigens) | grepl("^[ ._-]*$|^(empty|blank|unstained|unused|none|n/?a)([ ._-]*[0-9]*)$", bare, TRUE)
}

# Whether each channel is a marker, as far as its names tell. A channel with no antigen has its own name in `antigens`.
is_marker_by_name <- function(channels, antigens = channels) {
  kinds <- channel_kind(channels)
  kinds <- ifelse(is.na(kinds), channel_kind(antigens), kinds)
  # PC5 and PC7 are also dyes.
  kinds["PC1" %in% toupper(antigens) & grepl("^PC[0-9]+$", toupper(antigens))] <- "embedding"
  # FlowJo can export a channel both before and after compensation. Only the compensated one is used.
  plain <- without_compensation_mark(channels)
  is_stain <- is.na(kinds) & !channels %in% plain[plain != channels]

  # Where some channels state their antigens, the others were not stained.
  bare <- bare_antigens(antigens)
  is_described <- antigens != channels
  is_blank <- is_unnamed(antigens) & !(is_described & grepl(dye_name, antigens, perl = TRUE))
  names_antigen <- !is_blank & (is_described | bare != plain | grepl("^CD[0-9]", bare))
  if (any(is_stain & names_antigen)) {
    is_stain <- is_stain & if (any(is_stain & names_antigen & is_described)) names_antigen else !is_blank
  }
  # One antigen on several metals is a barcode, whose pattern tells only the sample.
  is_tagged <- has_metal(channels) & !is_unnamed(antigens)
  is_barcode <- replace(is_tagged, is_tagged, has_twin(bare[is_tagged]))
  is_marker <- is_stain & !is_barcode | kinds %in% "scatter"
  if (any(is_marker)) is_marker else kinds %in% c(NA, "embedding")
}

# Whether features are named like a panel of antibodies. None of the names sought is the symbol of a human gene.
are_marker_names <- function(names) {
  if (length(names) == 0 || length(names) > 100) {
    return(FALSE)
  }
  antigens <- "^(CD(3|8|8[ab]|11[abc]|15|16|20|25|45|45R[AO]|56|57|62L|123|127|161)|HLA.?DR|EpCAM|Ki.?67|Ig[DM]|B220)$"
  sum(grepl(antigens, bare_antigens(names)) | has_metal(names) | grepl("^[FS]SC[-.][AHW]$", names)) >= 2
}
