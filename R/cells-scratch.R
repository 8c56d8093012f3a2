# Temporary copies of cells, for files that cannot be read in the order that a job needs.

scratch <- new.env()

# A new path for a temporary copy. It lies in a folder that belongs to this R process, and is deleted when R exits.
scratch_file <- function() {
  parent <- getOption("cellshift.scratch", tempdir(check = TRUE))
  if (!rlang::is_string(parent) || !dir.exists(parent)) {
    fail("{.code options(cellshift.scratch)} must name a folder, not {describe(parent)}.")
  }
  if (!isTRUE(dir.exists(scratch$folders[[parent]]$path %||% ""))) {
    folder <- rlang::env(path = tempfile("cellshift", normalizePath(parent, "/")), owner = Sys.getpid())
    dir.create(folder$path, showWarnings = FALSE, mode = "0700")
    # A forked child inherits this finalizer, and must not delete its parent's folder.
    reg.finalizer(folder, function(folder) if (folder$owner == Sys.getpid()) unlink(folder$path, TRUE), onexit = TRUE)
    scratch$folders[[parent]] <- folder
  }
  enc2native(tempfile("cells", scratch$folders[[parent]]$path))
}

# Replaces each part that is stored by gene, or as text, with a temporary copy that is stored by cell. Each file is
# copied only once while R runs.
readable_by_cell <- function(cells, threads) {
  is_slow <- part_kinds(cells) %in% c("by_gene", "text")
  if (!any(is_slow)) {
    return(cells)
  }
  needed <- private(cells)$parts[intersect(which(is_slow), used_parts(cells))]
  key <- function(part) rlang::hash(part[c("file", "name")])
  copy_of <- function(part) scratch$copies[[key(part)]]
  lapply(needed, function(part) call_rust(wrap__check_unchanged, part$file))

  jobs <- Filter(function(part) !file.exists(copy_of(part)$path %||% ""), needed)
  jobs <- lapply(jobs, function(part) c(part, list(buckets = scratch_file(), target = scratch_file())))
  spent <- unlist(lapply(jobs, `[`, c("buckets", "target")))
  on.exit(unlink(spent))
  if (length(jobs) > 0) {
    copies <- run_rust(wrap__copy_by_cell, jobs, memory_budget(), threads = threads, task = "Copying by cell")
    scratch$copies[vapply(jobs, key, "")] <- copies
    spent <- spent[names(spent) == "buckets"]
  }
  private(cells)$parts[is_slow] <- lapply(private(cells)$parts[is_slow], function(part) {
    # A part with no cell in use is never opened.
    copy <- copy_of(part) %||% part$file
    replace(part, c("kind", "copy", "bytes_per_cell"), list("packed", copy, 12 * part$entries / max(part$cells, 1)))
  })
  cells
}

# Calls `work(cells)`. If reading the `groups` one after another would take several passes over the files, the cells
# are first copied in order of group. `work` then reads that copy, which is deleted afterwards.
with_regrouped <- function(cells, groups, threads, work) {
  if (is_in_memory(cells)) {
    return(work(cells))
  }
  path <- scratch_file()
  on.exit(unlink(path))
  copy <- call_on_cells(wrap__regroup_cells, cells, groups, path, threads = threads, task = "Regrouping cells")
  if (!is.null(copy)) {
    private(cells)$parts <- list(c(new_part("packed", stored_cells(cells), genes = nrow(cells)), copy))
  }
  work(cells)
}
