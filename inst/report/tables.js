// Tables that can be searched, sorted and downloaded. html_table() in R writes their data.
"use strict";

const ROWS_OF_A_PAGE = 15;
const FILTERED_BY = ["cluster", "contrast", "test", "pattern", "marker"];
const LISTS = ["leading", "top.up", "top.down"];
// A column that is not here is headed by the words of its name in R.
const LABELS = {
  cluster: "Cell type",
  "n.cells": "Cells",
  "n.samples": "Samples",
  "n.genes": "Genes",
  "p.val": "p",
  "distance.p.adj": "FDR",
  "abundance.p.adj": "FDR",
  "n.up": "Up",
  "n.down": "Down",
  abundance: "Log2 abundance",
  f1: "F1",
  auc: "AUC",
  leading: "Leading genes",
};

function labelOf(column, table) {
  if (column === "estimate" && table.name === "distances") return "Distance";
  if (column === "gene" && table.donors?.areMarkers) return "Marker";
  if (Object.hasOwn(LABELS, column)) return LABELS[column];
  if (!/^[a-z._]+$/.test(column)) return column;
  const words = column.replace(/p\.val$/, "p").replace(/p\.adj$/, "FDR").replace(/[._]/g, " ");
  return words[0].toUpperCase() + words.slice(1);
}

// JSON has no infinite or missing numbers, so they come as text.
const asNumbers = (values) => values.map((value) => ({ Inf: Infinity, "-Inf": -Infinity })[value] ?? Number(value));

async function unpacked(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

// A spreadsheet runs a field that starts like a formula, even between quotes. An apostrophe keeps it text.
function csvField(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "NA" : String(value).replace("Infinity", "Inf");
  return `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

function download(name, rows) {
  // The byte order mark tells Excel that the text is UTF-8.
  const text = "\ufeff" + rows.map((row) => row.map(csvField).join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  html("a", { href, download: `${name.replace(/[^\p{L}\p{N}]+/gu, "_")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A column has `values`. If it is text, they are positions in its `levels`.
const valueAt = (column, row) => (column.levels ? column.levels[column.values[row]] : column.values[row]);

// Lets a long name break after an underscore.
const breakable = (text) => text.split(/(?<=_)/).flatMap((piece) => [piece, html("wbr")]);

class Table {
  constructor(root, data) {
    Object.assign(this, data, { root, start: 0, sorting: null, chosen: null, isPrinting: false });
    this.section = root.closest("section");
    this.all = [...this.columns[0].values.keys()];
    for (const column of this.columns) {
      if (column.levels) column.lowered = column.levels.map((level) => level.toLowerCase());
      else column.values = asNumbers(column.values);
      column.label = labelOf(column.name, this);
      column.isWhole = !column.levels && !column.values.some((value) => value % 1);
      column.isLong = column.levels?.some((level) => level.length > 24);
    }
    // A test that all rows share is named among the findings, and is still downloaded.
    const tested = this.column("test") ?? this.column("contrast");
    this.shown = this.columns.filter((own) => own !== tested || own.levels?.length !== 1);
    root.append(document.getElementById("browser").content.cloneNode(true));
    this.addControls();
    this.addHeadings();
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  column(name) {
    return this.columns.find((column) => column.name === name);
  }

  value(name, row) {
    return this.column(name) && valueAt(this.column(name), row);
  }

  contrast(row) {
    return this.value("test", row) ?? this.value("contrast", row);
  }

  addControls() {
    const isFilter = (own) => FILTERED_BY.includes(own.name) && own.levels?.length > 1;
    this.filters = this.columns.filter((own) => isFilter(own) && own.levels.length < this.all.length);
    for (const column of this.filters) {
      const options = column.levels.map((level, code) => html("option", { value: code }, level));
      const any = html("option", { value: "" }, `Any ${column.label.toLowerCase()}`);
      column.select = html("select", { "aria-label": column.label }, any, ...options);
      this.part(".only").before(column.select);
    }
    this.part(".only").hidden = !this.found;
    this.part(".controls").oninput = () => this.update();
    this.part(".previous").onclick = () => this.turnTo(this.start - ROWS_OF_A_PAGE);
    this.part(".next").onclick = () => this.turnTo(this.start + ROWS_OF_A_PAGE);
    this.part(".download").onclick = () => {
      const rows = this.rows.map((row) => this.columns.map((column) => valueAt(column, row)));
      download(this.section.querySelector("h2").textContent, [this.columns.map((column) => column.name), ...rows]);
    };
  }

  addHeadings() {
    for (const column of this.shown) {
      // A real button would be left blank in the headings that repeat on each printed page.
      const button = html("span", { role: "button", tabindex: 0, title: column.meaning || column.name }, column.label);
      button.onkeydown = (event) => void (event.key === "Enter" && button.click());
      button.onclick = () => {
        this.sorting = { column, sign: this.sorting?.column === column ? -this.sorting.sign : 1 };
        this.update();
      };
      column.heading = html("th", { scope: "col", class: column.levels ? "" : "number" }, button);
      this.part("thead tr").append(column.heading);
      if (column.meaning) this.part("dl").append(html("dt", {}, column.label), html("dd", {}, column.meaning));
    }
    this.part(".glossary").hidden = !this.part("dt");
  }

  // The rows with a text for which `test` holds. Each distinct text is tried once.
  rowsWith(test) {
    const hits = this.shown.filter((own) => own.levels).map((own) => [own.values, own.lowered.map(test)]);
    return (row) => hits.some(([codes, isHit]) => isHit[codes[row]]);
  }

  matching() {
    const chosen = this.filters.filter((column) => column.select.value !== "");
    const codes = chosen.map((column) => Number(column.select.value));
    const isOnlyFound = this.part(".only input").checked;
    const rows = this.all.filter(
      (row) => chosen.every((column, at) => column.values[row] === codes[at]) && (!isOnlyFound || this.found[row]),
    );
    const query = this.part("[type=search]").value.toLowerCase();
    const phrases = query.split(",").map((phrase) => phrase.trim()).filter(Boolean);
    if (phrases.length === 0) return rows;
    const words = phrases.map((phrase) => phrase.split(/\s+/));
    const tests = words.map((own) => own.map((word) => this.rowsWith((text) => text.includes(word))));
    const found = rows.filter((row) => tests.some((own) => own.every((test) => test(row))));
    // A search for CD4 lists that gene before CD44.
    const exact = [...new Set([...phrases, ...words.flat()])].map((term) => this.rowsWith((text) => text === term));
    const byExactness = grouped(found, (row) => exact.filter((test) => test(row)).length);
    return [...byExactness].sort(([a], [b]) => b - a).flatMap(([, own]) => own);
  }

  sorted(rows) {
    if (!this.sorting) return rows;
    const { column, sign } = this.sorting;
    // Levels come in order. Blanks and missing numbers go last in either direction.
    const isBlank = (row) => valueAt(column, row) === "" || Number.isNaN(column.values[row]);
    const known = rows.filter((row) => !isBlank(row));
    return [...known.sort((a, b) => sign * (column.values[a] - column.values[b]) || 0), ...rows.filter(isBlank)];
  }

  update() {
    this.rows = this.sorted(this.matching());
    for (const { heading } of this.shown) heading.removeAttribute("aria-sort");
    this.sorting?.column.heading.setAttribute("aria-sort", this.sorting.sign > 0 ? "ascending" : "descending");
    this.start = 0;
    this.choose(this.rows[0]);
  }

  turnTo(start) {
    this.start = start;
    this.draw();
  }

  choose(row) {
    this.chosen = row;
    const place = this.rows.indexOf(row);
    if (place >= 0) this.start = place - (place % ROWS_OF_A_PAGE);
    this.draw();
    this.onChoice?.(row);
  }

  // Clears the search, and shows the rows that have these texts in the columns that name them.
  showOnly(texts) {
    this.part("[type=search]").value = "";
    for (const { select, levels, name } of this.filters) {
      select.value = levels.includes(texts[name]) ? levels.indexOf(texts[name]) : "";
    }
    this.update();
    this.section.scrollIntoView();
  }

  draw() {
    // Paper takes the whole of a table of cell types, and the top of a table of genes.
    const printed = this.rows.length <= 250 ? [0, 250] : [this.start, 2 * ROWS_OF_A_PAGE];
    const [start, count] = this.isPrinting ? printed : [this.start, ROWS_OF_A_PAGE];
    const page = this.rows.slice(start, start + count);
    const hadFocus = this.part("tbody").contains(document.activeElement);
    this.part("tbody").replaceChildren(...page.map((row) => this.line(row)));
    if (hadFocus) this.part("[aria-current]")?.focus({ preventScroll: true });

    const [first, last, total] = [start + 1, start + page.length, this.rows.length].map((n) => n.toLocaleString("en"));
    this.part("[role=status]").textContent = page.length > 0 ? `Rows ${first} to ${last} of ${total}` : "No matches.";
    this.part(".pager").hidden = this.all.length === page.length;
    this.part(".previous").disabled = start === 0;
    this.part(".next").disabled = start + count >= this.rows.length;
  }

  line(row) {
    const line = html("tr", {}, ...this.shown.map((column) => this.cell(column, row)));
    if (!this.onChoice) return line;
    line.tabIndex = row === this.chosen ? 0 : -1;
    if (row === this.chosen) line.setAttribute("aria-current", "true");
    line.onclick = () => this.choose(row);
    line.onkeydown = (event) => {
      const next = this.rows[this.rows.indexOf(row) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
      if (next === undefined) return;
      event.preventDefault();
      this.choose(next);
    };
    return line;
  }

  cell(column, row) {
    const value = valueAt(column, row);
    // On a screen, long text is cut short, and shows in full under the pointer.
    if (column.levels && LISTS.includes(column.name)) return html("td", { class: "list", title: value }, value);
    if (column.isLong) return html("td", { class: "long", title: value }, html("div", {}, ...breakable(value)));
    if (column.levels) return html("td", {}, value);
    const isP = /(^|\.)p\.(val|adj)$/.test(column.name);
    const isSignificant = column.name.endsWith("p.adj") && value <= 0.05 && (this.found?.[row] ?? true);
    const isCount = column.isWhole && Number.isFinite(value);
    const text = isCount ? value.toLocaleString("en") : formatNumber(value, isP ? 2 : 3);
    return html("td", { class: isSignificant ? "number significant" : "number" }, text);
  }
}
