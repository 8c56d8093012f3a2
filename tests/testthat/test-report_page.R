skip_if_not_installed("xml2")

report_of <- function(x, env = parent.frame()) {
  report(x, withr::local_tempfile(fileext = ".html", .local_envir = env))
}

test_that("in a browser, tables are searched, sorted and downloaded, and a chosen row shows its donors", {
  study <- planted_study()
  seen <- in_browser(
    report_of(study),
    "const [types, genes, sets] = ['Cell types', 'Genes', 'Gene sets'].map(section);
    const seen = { overflow: overflow(), bottom: section('Findings').getBoundingClientRect().bottom };
    seen.open = all(document, '.folded > details[open]').length;
    seen.leading = textsOf(sets, '.panel figcaption');
    all(types, 'tbody tr').find((row) => row.cells[0].textContent === 'few').click();
    seen.shares = saved(types, 'Download these values');
    search(genes, 'G1 UP');
    seen.searched = shown(genes, 'Gene');
    seen.values = saved(genes, 'Download these values');
    seen.points = all(genes.querySelector('.panel svg'), 'circle').length;
    search(genes, 'no such gene');
    seen.none = shown(genes, 'Gene').length;
    search(genes, '');
    press(genes, 'Estimate');
    press(genes, 'Estimate');
    press(genes, 'Next');
    seen.second = shown(genes, 'Gene');
    genes.querySelector('.only input').click();
    seen.table = saved(genes, 'Download CSV');
    return seen;"
  )
  expect_length(seen$errors, 0)
  expect_equal(c(seen$overflow, seen$open, seen$none), c(0, 0, 0))
  expect_lt(seen$bottom, 650)
  expect_match(seen$leading, "^g([1-9]|10)$")
  expect_identical(seen$searched[1], "g1")
  expect_setequal(seen$searched, paste0("g", c(1, 10:19)))
  expect_equal(seen$points, 10)

  genes <- as.data.frame(study$genes)[order(-signif(study$genes$estimate, 4), study$genes$p.val), ]
  expect_identical(seen$second, genes$gene[16:30])
  found <- genes[which(genes$p.adj < 0.05 & genes$cluster == "up"), c("cluster", "gene", "estimate", "p.adj")]
  table <- utils::read.csv(text = seen$table)
  expect_equal(table[names(found)], rapply(found, signif, "numeric", how = "replace", digits = 4), ignore_attr = TRUE)
  expect_equal(utils::read.csv(text = seen$values)$value, signif(plot_genes(study$genes, "up", "g1")$data$score, 4))
  shares <- subset(utils::read.csv(text = seen$shares), unit == "Percent of cells")
  expect_equal(shares$value, signif(plot_abundance(study$abundance, "few")$data$score, 4))
})

test_that("long labels, 200 types, 45 contrasts and markup stay text, and within a laptop's screen and the paper", {
  set.seed(1)
  markup <- "</script><img src=x onerror=alert(1)> & {x} \"%s\" \u03b3\u03b4"
  arms <- c(markup, paste(2:10, strrep("a long condition ", 4)))
  types <- c(paste0("=", markup), strrep("Unbroken", 9), paste("Type", 3:200))
  study_of <- function(arms, types) {
    meta <- expand_samples(expand.grid(donor = 1:3, arm = factor(arms, arms), type = types, cells = 8))
    meta$donor <- paste(as.integer(meta$arm), meta$donor, markup)
    x <- with_shift(noise_for(meta, 6, c(donor = 0.2)), meta$arm == markup & meta$type == types[1], 9)
    rownames(x)[1] <- markup
    seeded(function() compare_conditions(x, meta, "arm", "donor", "type", contrasts = "pairs"))
  }
  path <- report_of(list(Types = study_of(arms[1:2], types), "<b>Arms" = study_of(arms, types[1:4])))
  code <- "const seen = { folded: overflow(), bottom: section('Findings').getBoundingClientRect().bottom };
    const [types, arms] = ['Types: Cell types', '<b>Arms: Cell types'].map(section);
    seen.contrasts = all(arms, 'select').at(-1).length - 1;
    seen.csv = saved(types, 'Download CSV');
    dispatchEvent(new Event('beforeprint'));
    seen.unfolded = overflow();
    seen.closed = all(document, '.folded > details:not([open])').length;
    seen.types = shown(types, 'Cell type');
    seen.injected = all(document, '[onerror], :is(h2, li, p, a) b').length;
    return seen;"
  for (in_print in c(FALSE, TRUE)) {
    seen <- in_browser(path, code, in_print)
    expect_length(seen$errors, 0)
    expect_equal(unname(unlist(seen[c("folded", "unfolded", "closed", "injected")])), c(0, 0, 0, 0))
    expect_equal(seen$contrasts, 45)
    expect_setequal(seen$types, types)
    expect_match(seen$csv, "\n\"'=</script>", fixed = TRUE)
  }
})
