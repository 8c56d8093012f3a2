// Draws the panel beside a table. Users' text enters the page only as text nodes and attribute values.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
// These are Okabe and Ito's colours, in the order that the package's plots use.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#F0E442", "#000000"];
const WAYS = ["#2166AC", "#B2182B"];
const colourOf = (code) => COLOURS[code % COLOURS.length];

function filled(node, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (name, ...rest) => filled(document.createElement(name), ...rest);
const svg = (name, ...rest) => filled(document.createElementNS(SVG, name), ...rest);

function formatNumber(value, digits = 3) {
  if (Number.isNaN(value)) return "";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  if (value === 0) return "0";
  if (Math.abs(value) >= 1000) return Math.round(value).toLocaleString("en");
  return Math.abs(value) < 0.001 ? value.toExponential(1) : value.toPrecision(digits);
}

// An axis of numbers that covers `values`, with a tick at about every `spacing` pixels.
function numberAxis(values, from, to, spacing) {
  const known = values.filter(Number.isFinite);
  let low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  let high = known.reduce((a, b) => Math.max(a, b), low);
  const margin = 0.06 * (high - low) || 0.5;
  [low, high] = [low - margin, high + margin];
  const rough = ((high - low) * spacing) / Math.abs(to - from);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= 0.8 * rough);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
  return {
    place: (value) => from + ((value - low) / (high - low)) * (to - from),
    ticks: ticks.map((value) => [value, String(Number(value.toPrecision(10)))]),
  };
}

// An axis of groups. Labels that do not fit become numbers, which the key explains.
function groupAxis(levels, from, to) {
  const width = (to - from) / levels.length;
  const isNumbered = levels.some((level) => 6.2 * level.length > width);
  const ticks = levels.map((level, code) => [code, isNumbered ? String(code + 1) : level]);
  return {
    place: (code) => from + (code + 0.5) * width,
    ticks: ticks.filter(([code]) => code % Math.ceil(13 / width) === 0),
    isNumbered,
  };
}

// An empty plot. `across` and `up` have the `values` or `levels` of an axis, and its `label`.
function frame(across, up, width, height) {
  const [left, right, top, bottom] = [50, width - 6, 6, height - (across.label ? 34 : 20)];
  const x = across.levels ? groupAxis(across.levels, left, right) : numberAxis(across.values, left, right, 60);
  const y = numberAxis(up.values, bottom, top, 36);
  const text = (content, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, content);
  const plot = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": up.label });
  for (const [value, label] of y.ticks) {
    plot.append(
      svg("path", { class: "grid", d: `M${left},${y.place(value)}H${right}` }),
      text(label, { x: left - 4, y: y.place(value) + 4, "text-anchor": "end" }),
    );
  }
  plot.append(
    ...x.ticks.map(([value, label]) => text(label, { x: x.place(value), y: bottom + 14 })),
    text(across.label ?? "", { x: (left + right) / 2, y: height - 4 }),
    text(up.label, { transform: `translate(11,${(top + bottom) / 2}) rotate(-90)` }),
  );
  return { plot, x, y };
}

// Draws a point for each sample of a `sheet`, with a line through those of each donor. `marked` gets a ring.
function donorPlot(sheet, values, { isHalf = false, marked } = {}) {
  const isGrouped = Boolean(sheet.x.levels);
  const up = { values: /^(Counts|Percent)/.test(sheet.label) ? [0, ...values] : values, label: sheet.label };
  const { plot, x, y } = frame({ ...sheet.x, label: sheet.across }, up, isHalf ? 185 : 370, isHalf ? 165 : 215);
  // All the points of one donor get the same offset sideways.
  const offset = (at) => (isGrouped ? 0.4 * (((sheet.donors[at] * 0.618034) % 1) - 0.5) : 0);
  const centre = (at) => ({ cx: x.place(sheet.x.values[at] + offset(at)), cy: y.place(values[at]) });
  const shown = [...values.keys()].filter((at) => Number.isFinite(values[at] + sheet.x.values[at]));
  shown.sort((a, b) => sheet.x.values[a] - sheet.x.values[b]);

  for (const own of grouped(shown, (at) => sheet.donors[at]).values()) {
    const points = own.map(centre).map(({ cx, cy }) => `${cx},${cy}`);
    if (own.length > 1) plot.append(svg("polyline", { class: "joined", points: points.join(" ") }));
  }
  const r = shown.length > 100 ? 2 : 3.5;
  for (const at of shown) {
    const tip = svg("title", {}, `${sheet.names[at]}: ${formatNumber(values[at])}`);
    const fill = colourOf(sheet.colour?.values[at] ?? 0);
    plot.append(svg("circle", { ...centre(at), r, fill, opacity: 0.85 }, tip));
  }
  if (isGrouped) {
    for (const own of grouped(shown, (at) => `${sheet.x.values[at]} ${sheet.colour?.values[at]}`).values()) {
      const [code, mean] = [sheet.x.values[own[0]], own.reduce((sum, at) => sum + values[at], 0) / own.length];
      const d = `M${x.place(code - 0.28)},${y.place(mean)}H${x.place(code + 0.28)}`;
      const style = `stroke: ${colourOf(sheet.colour?.values[own[0]] ?? 0)}`;
      plot.append(svg("path", { class: "mean", d, style }, svg("title", {}, `Mean: ${formatNumber(mean)}`)));
    }
  }
  if (shown.includes(marked)) plot.append(svg("circle", { ...centre(marked), r: 8, class: "ring" }));
  return { plot, key: donorKey(sheet, x.isNumbered) };
}

function donorKey(sheet, isNumbered) {
  const entry = (mark, colour, label) => html("span", {}, html("b", { style: `color: ${colour}` }, mark), label);
  const colours = sheet.colour?.levels ?? [];
  const isOneKey = String(colours) === String(sheet.x.levels);
  const numbers = isNumbered && !isOneKey ? sheet.x.levels : [];
  return html(
    "div",
    { class: "key" },
    ...colours.map((level, code) => entry(isNumbered && isOneKey ? `● ${code + 1}` : "●", colourOf(code), level)),
    ...numbers.map((level, code) => entry(code + 1, "inherit", level)),
  );
}

// Draws `genes`, each with its `row`, `name`, `effect`, `p` and `isFound`. A click calls `choose` with a gene's row.
function volcano(genes, marked, choose) {
  const evidence = (gene) => -Math.log10(Math.max(gene.p, 1e-300));
  const across = { values: [0, ...genes.map((gene) => gene.effect)], label: "Effect" };
  const { plot, x, y } = frame(across, { values: [0, ...genes.map(evidence)], label: "-log10 p" }, 370, 190);
  const centre = (gene) => ({ cx: x.place(gene.effect), cy: y.place(evidence(gene)) });
  const points = svg("g", { class: "genes" });
  // Most genes lie under others, so only the clearest of each pixel is drawn.
  const pixels = grouped(genes, (gene) => String(Object.values(centre(gene)).map(Math.round)));
  for (const [gene] of [...pixels.values()].reverse()) {
    const fill = gene.isFound ? WAYS[Number(gene.effect > 0)] : "#b5bcc4";
    const point = svg("circle", { ...centre(gene), r: 2, fill, opacity: 0.7 }, svg("title", {}, gene.name));
    point.onclick = () => choose(gene.row);
    points.append(point);
  }
  const rings = genes.filter((gene) => marked.includes(gene.row));
  plot.append(points, ...rings.map((gene) => svg("circle", { ...centre(gene), r: 5, class: "ring" })));
  return plot;
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
