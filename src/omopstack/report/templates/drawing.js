"use strict";
// Turns a figure's description and rows into Plotly's traces and layout. No statistics are done here.

const WIDTH = 1000;
const INK = "#1b2430";
const RULE = "#e3e7ec";
// Okabe and Ito's colours, then Tol's. Every series has a shape of its own as well.
const STYLES = new Map([
  ["adaptive", ["#0072b2", "diamond"]],
  ["fusion_logit", ["#56b4e9", "triangle-down"]],
  ["logistic", ["#e69f00", "triangle-up"]],
  ["random_forest", ["#009e73", "square"]],
  ["random_forest_age_sex", ["#cc79a7", "cross"]],
  ["custom", ["#000000", "circle"]],
  ["fusion_mean", ["#d55e00", "circle-open"]],
  ["fusion_auc", ["#332288", "square-open"]],
  ["fusion_age", ["#882255", "diamond-open"]],
  ["fusion_similarity", ["#999933", "triangle-up-open"]],
  ["experts_age", ["#44aa99", "triangle-down-open"]],
  ["product", ["#000000", "circle"]],
  ["chain", ["#0072b2", "diamond"]],
  ["multinomial", ["#e69f00", "triangle-up"]],
  ["univariate", ["#56b4e9", "triangle-down"]],
  ["stacked", ["#009e73", "square"]],
  ["gumbel", ["#cc79a7", "cross"]],
  ["probit", ["#d55e00", "x"]],
]);
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288"];
const SHAPES = ["circle", "square", "triangle-up", "triangle-down", "x", "star", "pentagon", "cross", "hourglass", "bowtie"];

// Plotly reads tags in its text, so users' text goes in as entities.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (text, length) => ([...text].length > length ? [...text].slice(0, length - 1).join("") + "…" : text);
const protectedCount = (count) => (count < 0 ? "&lt;" : "") + Math.abs(count).toLocaleString("en");

function styleOf(field, value, names) {
  if (value === "(pooled)") return ["#000000", "diamond"];
  const all = [...names[field].keys()];
  if (field === "database") return [COLOURS, SHAPES].map((list) => list[all.indexOf(value) % list.length]);
  const single = all.filter((name) => name.startsWith("single:")).indexOf(value);
  return STYLES.get(value) ?? ["#7b8591", SHAPES[Math.max(single, 0) % SHAPES.length] + (single < 0 ? "" : "-open")];
}

function valuesOf(field, rows, names) {
  const present = new Set(rows.map((row) => row[field]));
  return [...names[field].keys()].filter((value) => present.has(value));
}

function hoverText(row, measure, names) {
  const lines = ["method", "source", "database", "outcome", "subgroup", "target"]
    .filter((field) => field in row)
    .map((field) => (field === "source" ? "Model of " : "") + plain(names[field].get(row[field])));
  const [low, high] = [row[`${measure.interval}_low`], row[`${measure.interval}_high`]];
  lines.push(`<b>${measure.label} ${row[measure.field]}</b>` + (low == null ? "" : ` (${low} to ${high})`));
  if (row.labels) lines.push(`${protectedCount(row.labels)} labels`);
  if (row.labels && row.label_events != null) lines.push(`${protectedCount(row.label_events)} events among them`);
  if (row.test_events != null) lines.push(`${protectedCount(row.test_events)} events scored`);
  if (row.repeats > 1) lines.push(`${row.repeats} repeats`);
  return lines.join("<br>");
}

// Lays panels out in rows, in pixels. Returns the layout, and for each panel its axes and their names.
function grid(titles, heading, { columns, height, top, left, below, gapX, gapY, widest = Infinity }) {
  const rows = Math.ceil(titles.length / columns);
  const total = top + rows * height + (rows - 1) * gapY + below;
  const width = Math.min((WIDTH - left - 14 - (columns - 1) * gapX) / columns, widest);
  const layout = {
    width: WIDTH,
    height: total,
    margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false },
    font: { family: "Helvetica, Arial, sans-serif", size: 12, color: INK },
    hovermode: "closest",
    dragmode: false,
    annotations: [],
    shapes: [],
  };
  const write = (text, x, y, more) =>
    layout.annotations.push({ text, x: x / WIDTH, y: 1 - y / total, xref: "paper", yref: "paper", showarrow: false, xanchor: "left", yanchor: "bottom", ...more });
  write(heading, 0, 28, { font: { size: 13 } });
  const panels = titles.map((title, index) => {
    const [column, id] = [index % columns, index ? index + 1 : ""];
    const [x, y] = [left + column * (width + gapX), top + Math.floor(index / columns) * (height + gapY)];
    const axis = { zeroline: false, fixedrange: true, gridcolor: RULE, tickfont: { size: 11 }, linecolor: "#9aa5b1" };
    layout[`xaxis${id}`] = { ...axis, anchor: `y${id}`, domain: [x / WIDTH, (x + width) / WIDTH] };
    layout[`yaxis${id}`] = { ...axis, anchor: `x${id}`, domain: [1 - (y + height) / total, 1 - y / total] };
    if (title) write(`<b>${plain(shortened(title, Math.floor(width / 6.4)))}</b>`, x, y);
    const [first, last] = [column === 0, index + columns >= titles.length];
    return { x: layout[`xaxis${id}`], y: layout[`yaxis${id}`], ids: { xaxis: `x${id}`, yaxis: `y${id}` }, first, last };
  });
  return { layout, panels };
}

function extent(values) {
  const known = values.filter((value) => typeof value === "number");
  const [low, high] = [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))];
  const room = (high - low || Math.abs(high) || 1) * 0.06;
  return [low - room, high + room];
}

// Where marks go along x, with series set side by side so that their intervals do not hide each other.
function xScale(x, rows, names, budgets) {
  if (x.scale === "risk") return { place: (row) => row[x.field], axis: { tickformat: "~%", rangemode: "tozero", nticks: 6 } };
  if (x.scale === "category") {
    const values = valuesOf(x.field, rows, names);
    const ticktext = values.map((value) => plain(shortened(names[x.field].get(value), 30)));
    const axis = { range: [-0.5, values.length - 0.5], tickvals: values.map((_, index) => index), ticktext, showgrid: false };
    return { values, axis, place: (row, shift) => values.indexOf(row[x.field]) + 0.8 * shift };
  }
  const tickvals = budgets.map(Math.log10);
  const step = (tickvals.at(-1) - tickvals[0]) / (budgets.length - 1) || 1;
  const ticktext = budgets.map((budget) => (budget >= 1000 ? `${budget / 1000}k` : `${budget}`));
  const axis = { range: [tickvals[0] - step / 2, tickvals.at(-1) + step / 2], tickvals, ticktext, showgrid: false };
  return { axis, place: (row, shift) => Math.log10(row.labels) + step * (budgets.length > 3 ? 0.5 : 0.25) * shift };
}

function seriesTrace(figure, value, points, place, measure, names, small) {
  const [color, symbol] = styleOf(figure.series, value, names);
  const arm = (end, sign) => points.map((row) => sign * ((row[`${measure.interval}_${end}`] ?? row[measure.field]) - row[measure.field]));
  const reference = value === "treat all";
  return {
    name: plain(names[figure.series].get(value)),
    legendgroup: value,
    x: points.map(place),
    y: points.map((row) => row[measure.field]),
    mode: reference ? "lines" : figure.lines ? "lines+markers" : "markers",
    marker: { color, symbol, size: small ? 5.5 : 7 },
    line: { color, width: 1.3, dash: reference ? "dash" : points[0]?.level ? "dot" : "solid" },
    error_y: { visible: "interval" in measure, array: arm("high", 1), arrayminus: arm("low", -1), color: `${color}88`, thickness: 1, width: 0 },
    hovertext: points.map((row) => hoverText(row.level ?? row, measure, names)),
    hoverinfo: "text",
  };
}

function drawPanels(figure, rows, measure, heading, { names, budgets }) {
  if (figure.x.scale === "budgets") {
    rows = rows.flatMap((row) => (row.labels ? [row] : budgets.map((labels) => ({ ...row, labels, level: row }))));
  }
  const keys = figure.panel ? valuesOf(figure.panel, rows, names) : [null];
  const series = valuesOf(figure.series, rows, names);
  const scale = xScale(figure.x, rows, names, budgets);
  const categories = scale.values?.length ?? 0;
  const needed = categories * Math.max(series.length * 9, 50);
  const columns = Math.max(1, Math.min(keys.length === 4 ? 2 : 3, keys.length, Math.floor(900 / needed)));
  const widest = columns === 1 && needed > 300 ? Infinity : 560;
  const longest = Math.max(0, ...(scale.axis.ticktext ?? []).map((text) => text.length));
  const slanted = longest * 6 * categories > Math.min(880 / columns, widest);
  const legendWidth = Math.max(...series.map((value) => names[figure.series].get(value).length)) * 6.2 + 50;
  const legendRows = Math.ceil(series.length / Math.floor(WIDTH / legendWidth));
  const risk = figure.x.scale === "risk";
  const { layout, panels } = grid(keys.map((key) => names[figure.panel]?.get(key)), heading, {
    columns,
    widest,
    height: keys.length === 1 ? 300 : columns === 1 ? 140 : 210,
    top: 60 + 20 * legendRows,
    left: 70 + (slanted ? Math.max(0, longest * 4.2 - 60 - 440 / columns / categories) : 0),
    below: slanted ? 26 + longest * 4.2 : 52,
    gapX: risk ? 58 : 20,
    gapY: risk ? 56 : 30,
  });
  layout.showlegend = true;
  layout.legend = { orientation: "h", x: 0, y: 1 - 30 / layout.height, yanchor: "top", maxheight: 600, itemclick: false, itemdoubleclick: false, bgcolor: "#fff0" };
  const reach = (shown) => shown.flatMap((row) => [row[measure.field], row[`${measure.interval}_low`], row[`${measure.interval}_high`]]);
  const shared = extent([...reach(rows), measure.guide]);
  const small = (categories * series.length * columns > 110) || figure.lines;
  const traces = [];
  panels.forEach(({ x, y, ids, first, last }, index) => {
    const here = rows.filter((row) => !figure.panel || row[figure.panel] === keys[index]);
    Object.assign(x, scale.axis, { showline: true, showticklabels: last || risk, tickangle: slanted ? -40 : categories ? 0 : "auto" });
    if (last && figure.x.label) x.title = { text: figure.x.label, standoff: 6, font: { size: 12 } };
    if (first) y.title = { text: measure.label, standoff: 6, font: { size: 12 } };
    if (!risk) Object.assign(y, { range: shared, showticklabels: first });
    const line = (ends) => layout.shapes.push({ type: "line", xref: ids.xaxis, yref: ids.yaxis, layer: "below", line: { color: "#7b8591", width: 1 }, ...ends });
    if (measure.guide === "diagonal") {
      const top = extent([0, ...reach(here), ...here.map(scale.place)])[1];
      Object.assign(y, { tickformat: "~%", nticks: 6, range: [0, top] });
      x.range = [0, top];
      line({ x0: 0, y0: 0, x1: top, y1: top });
    } else if ("guide" in measure) {
      line({ xref: `${ids.xaxis} domain`, x0: 0, x1: 1, y0: measure.guide, y1: measure.guide });
      y.exponentformat = "none";
    }
    for (let band = 1; band < categories; band += 2) {
      layout.shapes.push({ type: "rect", xref: ids.xaxis, yref: `${ids.yaxis} domain`, x0: band - 0.5, x1: band + 0.5, y0: 0, y1: 1, layer: "below", fillcolor: "#1b24300a", line: { width: 0 } });
    }
    series.forEach((value, place) => {
      const points = here.filter((row) => row[figure.series] === value);
      if (!points.length) return;
      const shift = (place + 0.5) / series.length - 0.5;
      const trace = seriesTrace(figure, value, points, (row) => scale.place(row, shift), measure, names, small);
      traces.push({ ...trace, ...ids, legendrank: place + 1, showlegend: !traces.some((other) => other.legendgroup === value) });
    });
  });
  return { data: traces, layout };
}

// Cells are bars, which stay vectors in a saved file where a heat map would become a bitmap.
function drawMatrices(figure, rows, measure, heading, { names }) {
  const [keys, sites, sources] = [figure.panel, "database", "source"].map((field) => valuesOf(field, rows, names));
  const ticks = (values) => ({ tickvals: values.map((_, index) => index), ticktext: values.map((value) => shortened(value, 20)), showgrid: false, showline: false });
  const longest = Math.min(20, Math.max(...[...sites, ...sources].map((name) => name.length)));
  const left = 34 + longest * 6.2;
  const columns = Math.max(1, Math.min(keys.length > 6 ? 4 : 3, Math.floor((WIDTH - left) / (sites.length * 34 + 16))));
  const { layout, panels } = grid(keys.map((key) => names.outcome.get(key)), heading, {
    columns, left, height: sources.length * 23, top: 56, below: 44 + longest * 4.2, gapX: 16, gapY: 30, widest: Math.max(sites.length * 64, 200),
  });
  layout.showlegend = false;
  const data = panels.map(({ x, y, ids, first, last }, index) => {
    Object.assign(x, ticks(sites), { range: [-0.5, sites.length - 0.5], showticklabels: last, tickangle: -40 });
    Object.assign(y, ticks(sources), { range: [sources.length - 0.5, -0.5], showticklabels: first });
    if (first) y.title = { text: "Trained at", standoff: 6, font: { size: 11 } };
    if (last) x.title = { text: "Scored at", standoff: 4, font: { size: 11 } };
    const cells = rows.filter((row) => row.outcome === keys[index]);
    return {
      ...ids,
      type: "bar",
      x: cells.map((row) => sites.indexOf(row.database)),
      base: cells.map((row) => sources.indexOf(row.source) - 0.46),
      y: cells.map(() => 0.92),
      width: 0.95,
      text: cells.map((row) => row.auc.toFixed(2)),
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      constraintext: "none",
      textfont: { size: 11, color: cells.map((row) => (row.auc > 0.8 ? "#fff" : INK)) },
      marker: {
        color: cells.map((row) => row.auc),
        cmin: 0.5,
        cmax: 0.95,
        colorscale: [[0, "#f7fbff"], [0.4, "#a6cee4"], [0.7, "#3787c0"], [1, "#08306b"]],
        line: { color: INK, width: cells.map((row) => (row.source === row.database ? 1.3 : 0)) },
      },
      hovertext: cells.map((row) => hoverText(row, measure, names)),
      hoverinfo: "text",
    };
  });
  return { data, layout };
}
