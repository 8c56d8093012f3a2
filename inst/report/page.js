// Starts the page, and fills each table's panel with the donors' values of its chosen row.
"use strict";

const NAMED_BY = ["gene", "gene.set", "score", "marker", "sample", "cluster"];

// Returns the `sheet` of samples and the `values` in them that a row is about, if the file has them.
function donorsOf(table, row) {
  // R counts from one, and writes a single number where all rows share it.
  const place = (places = 1) => (Array.isArray(places) ? places[row] : places) - 1;
  const sheet = table.donors?.sheets[place(table.donors.sheet)];
  const values = sheet?.values[place(table.donors.column)];
  return values && { sheet, values: asNumbers(values) };
}

// The rows of `genes` that have the type and the contrast of a table's row, the clearest first.
function genesOf(genes, table, row) {
  const same = [genes.column("cluster"), genes.column("test") ?? genes.column("contrast")];
  const codes = [table.value("cluster", row), table.contrast(row)].map((text, at) => same[at].levels.indexOf(text));
  return genes.all.filter((own) => same[0].values[own] === codes[0] && same[1].values[own] === codes[1]);
}

// The genes to draw for a type or a gene set: its significant ones, or those that lead the set.
function leadingGenes(genes, table, row) {
  const names = table.value("leading", row)?.split(", ");
  const isLeading = (own) => (names ? names.includes(genes.value("gene", own)) : genes.found[own]);
  return genesOf(genes, table, row).filter(isLeading);
}

function volcanoOf(genes, row) {
  const [name, effect, p] = ["gene", "estimate", "p.val"].map((column) => genes.column(column));
  const point = (own) => ({
    row: own,
    name: valueAt(name, own),
    effect: effect.values[own],
    p: p.values[own],
    isFound: genes.found[own],
  });
  const points = genesOf(genes, genes, row).map(point);
  const plot = volcano(points.filter((own) => Number.isFinite(own.effect + own.p)), [row], (own) => genes.choose(own));
  return html("figure", {}, html("figcaption", {}, "Among the others of its cell type"), plot);
}

function button(label, action) {
  return Object.assign(html("button", {}, label), { onclick: action });
}

function downloadDonors(title, views) {
  const label = (column, at) => (column ? valueAt(column, at) : "");
  const rows = views.flatMap(({ name, sheet, values }) =>
    values.map((value, at) => [name, sheet.names[at], label(sheet.colour, at), label(sheet.x, at), value, sheet.label]),
  );
  download(title, [["feature", "sample", "group", "x", "value", "unit"], ...rows]);
}

// `genes` is the table of genes of the same study, if there is one.
function panelOf(table, row, genes) {
  if (row === undefined) return [];
  const named = NAMED_BY.filter((name) => table.column(name)).map((name) => table.value(name, row));
  const title = named.join(" in ") || String(valueAt(table.columns[0], row));
  const others = genes && genes !== table ? leadingGenes(genes, table, row) : [];
  const views = [
    { name: others.length > 0 ? "Abundance" : title, ...donorsOf(table, row) },
    ...others.slice(0, 4).map((own) => ({ name: genes.value("gene", own), ...donorsOf(genes, own) })),
  ].filter((view) => view.sheet).slice(0, 4);

  const settings = { isHalf: views.length > 1, marked: table.donors?.isOfSamples ? row : undefined };
  const plots = views.map((view) => ({ ...view, ...donorPlot(view.sheet, view.values, settings) }));
  const figure = ({ name, plot }) =>
    html("figure", { class: settings.isHalf ? "half" : "" }, html("figcaption", {}, name === title ? "" : name), plot);
  const figures = [...plots.map(figure), ...plots.slice(0, 1).map(({ key }) => key)];
  const hasLines = figures.some((own) => own.querySelector(".joined"));
  const explained = [
    table.contrast(row) && `${table.contrast(row)}.`,
    views.length > 0 ? "A point is a sample." : "This page has no donors' values for this row.",
    hasLines && "A line joins those of one donor.",
  ];
  const filter = { cluster: table.value("cluster", row), contrast: table.contrast(row), test: table.contrast(row) };
  return [
    html("h3", {}, ...breakable(title)),
    html("div", { class: "aside" }, explained.filter(Boolean).join(" ")),
    html("div", { class: "plots" }, ...figures, ...(genes === table ? [volcanoOf(genes, row)] : [])),
    views.length > 0 && button("Download these values", () => downloadDonors(title, views)),
    others.length > 0 && button("All genes of this type", () => genes.showOnly(filter)),
  ].filter(Boolean);
}

function addPanel(table, tables) {
  const isOfSameResult = (other) => other.section.dataset.result === table.section.dataset.result;
  const wantsGenes = ["gene", "leading", "top.up", "top.down"].some((name) => table.column(name));
  const genes = wantsGenes ? tables.find((other) => other.name === "genes" && isOfSameResult(other)) : undefined;
  const panel = table.part(".panel");
  panel.hidden = !table.donors && !genes;
  if (panel.hidden) return;
  table.root.classList.add("with-panel");
  table.onChoice = (row) => panel.replaceChildren(...panelOf(table, row, genes));
}

function addNavigation() {
  for (const section of document.querySelectorAll("section:not(#findings)")) {
    const link = html("a", { href: `#${section.id}` }, section.querySelector("h2").textContent);
    link.onclick = () => void section.querySelector(":scope > details")?.setAttribute("open", "");
    document.querySelector("nav").append(link);
  }
}

// Paper cannot be unfolded, so all is opened while the page is printed.
function unfoldInPrint(tables) {
  let closed = [];
  const setPrinting = (isPrinting) => {
    if (isPrinting) closed = [...document.querySelectorAll("details:not([open], .glossary)")];
    for (const details of closed) details.open = isPrinting;
    for (const table of tables) Object.assign(table, { isPrinting }).draw();
  };
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
}

async function start() {
  addNavigation();
  for (const picture of document.querySelectorAll(".picture")) {
    picture.onclick = () => picture.classList.toggle("large");
  }
  const roots = [...document.querySelectorAll(".browser")];
  if (!window.DecompressionStream) {
    return roots.forEach((root) => root.append("This table needs a browser from 2023 or later."));
  }
  const tables = await Promise.all(roots.map(async (root) => new Table(root, await unpacked(root.dataset.table))));
  for (const table of tables) {
    addPanel(table, tables);
    table.update();
  }
  unfoldInPrint(tables);
}

const started = start();
