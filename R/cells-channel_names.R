# What the name of a cytometry channel says of it.

# Matches a metal isotope, such as "170Er". Cadmium's masses are listed exactly, because mouse genes such as Cd163
# would otherwise match.
metal_tag <- local({
  elements <- "(Y|Rh|Pd|Ag|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Au|Pb|Bi)"
  masses <- "(89|1[0-9]{2}|20[0-9])"
  sprintf("(%2$s%1$s|%1$s%2$s|(106|11[0-6])Cd|Cd(106|11[0-6]))(D[id])?", elements, masses)
})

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

is_scatter <- function(names) {
  grepl("^([VB]-?)?(FSC|SSC|[FS]S($|[ ._-]))|scatter|lightloss", without_compensation_mark(names), ignore.case = TRUE)
}

# Whether a name gives no antigen: it is only that of a detector, a metal or a dye, or it is a word such as "empty".
is_unnamed <- function(antigens) {
  bare <- bare_antigens(antigens)
  is.na(antigens) | grepl("^[ ._-]*$|^(empty|blank|unstained|unused|none|n/?a)([ ._-]*[0-9]*)$", bare, TRUE)
}

# Whether channels measure something other than a marker, such as time, DNA or viability, or were added by software.
is_housekeeping <- function(names) {
  key <- function(names) gsub("[^a-z0-9]", "", tolower(names))
  has <- function(pattern, text) grepl(pattern, text, perl = TRUE)
  has(housekeeping, key(names)) | has(housekeeping, key(bare_antigens(names))) | has(technical, tolower(names))
}

housekeeping <- paste0(
  "^(time|(cell|event)?length|(event|cell|file|row|orig|original)(number|num|no|id|index)|events?|index|",
  "(sample|patient|donor|subject|mouse|batch|(meta)?cluster|label|condition|group|population|gate)",
  "(number|num|no|id|index)?|flowsom.*|phenograph.*|leiden.*|louvain.*|goodcells|",
  "doublet|center|offset|width|residual|beaddist|bc(separation)?dist|mahalanobisdist|",
  "(barcode|bc|mcb)[0-9]*|dna[0-9]*|iridium[0-9]*|intercalator[0-9]*|(eq)?beads?[0-9]*|background|bckg[0-9]*|",
  "ld|live|dead|dapi|7aad|pi|af[ah]?|autofluorescence[ah]?)$"
)

technical <- paste0(
  "(^|[^a-z])time($|[^a-z])|^hdr-|pulse.?width|event.?count|",
  "viab|live.?dead|cisplatin|cispt|zombie|ghost.?dye|sytox|(^|[^a-z])(fvd|fvs[0-9]*)($|[^a-z])"
)

is_embedding <- function(names) {
  key <- gsub("[^a-z0-9]", "", tolower(names))
  # PC5 and PC7 are also dyes.
  grepl("^x?(umap|(fi|opt|bh)?t?sne|pca|phate|embedsom|trimap|pacmap|diffmap)([0-9]+|[xyz])$", key) |
    "pc1" %in% key & grepl("^pc[0-9]+$", key)
}

# Whether each channel is a marker, as far as its names tell. A channel with no antigen has its own name in `antigens`.
is_marker_by_name <- function(channels, antigens = channels) {
  is_kept <- !is_housekeeping(channels) & !is_housekeeping(antigens)
  is_marker <- is_kept & !is_embedding(channels) & !is_embedding(antigens)
  is_stain <- is_marker & !is_scatter(channels)
  # If someone typed a dye's name as the antigen of a detector, the channel was stained.
  is_blank <- is_unnamed(antigens) & (antigens == channels | !grepl(dye_name, antigens, perl = TRUE))
  is_blank <- is_blank | !identical(antigens, channels) & antigens == channels & is_detector(channels)
  # Channels without an antigen are taken to be unstained only if enough others have one. Among many detectors
  # without antigens, a single odd name is not enough.
  if (sum(is_stain & !is_blank) >= if (any(grepl(metal_tag, channels))) 1 else sum(is_stain) / 4) {
    is_marker <- is_marker & !(is_stain & is_blank)
  }
  # FlowJo can export a channel both before and after compensation. Only the compensated one is used.
  bare <- without_compensation_mark(channels)
  is_marker <- is_marker & !channels %in% bare[bare != channels]
  if (any(is_marker)) is_marker else is_kept
}

is_detector <- function(channels) {
  grepl("-[AHW]$", channels)
}

# Whether features are named like a panel of antibodies. None of the names sought is the symbol of a human gene.
are_marker_names <- function(names) {
  if (length(names) == 0 || length(names) > 100) {
    return(FALSE)
  }
  antigens <- "^(CD(3|8|8[ab]|11[abc]|15|16|20|25|45|45R[AO]|56|57|62L|123|127|161)|HLA.?DR|EpCAM|Ki.?67|Ig[DM]|B220)$"
  sum(grepl(antigens, bare_antigens(names)) | grepl(paste0(metal_tag, "|^[FS]SC[-.][AHW]$"), names)) >= 2
}
