// Draws a figure from its description and its rows. No statistics are done here.

// Okabe and Ito's colours, then Tol's. Within a figure, every series has a shape of its own as well.
const [BLUE, ORANGE, GREEN, PINK, SKY, RED] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const STYLES = new Map([
  ["adaptive", [BLUE, "diamond"]],
  ["fusion_logit", [SKY, "down"]],
  ["logistic", [ORANGE, "up"]],
  ["random_forest", [GREEN, "square"]],
  ["random_forest_age_sex", [PINK, "plus"]],
  ["custom", ["#000", "circle"]],
  ["fusion_mean", [RED, "left"]],
  ["fusion_auc", ["#332288", "right"]],
  ["fusion_age", ["#882255", "hourglass"]],
  ["fusion_similarity", ["#999933", "bowtie"]],
  ["experts_age", ["#44aa99", "plus", true]],
  ["product", ["#000", "circle"]],
  ["chain", [BLUE, "diamond"]],
  ["multinomial", [ORANGE, "up"]],
  ["univariate", [SKY, "down"]],
  ["stacked", [GREEN, "square"]],
  ["gumbel", [PINK, "plus"]],
  ["probit", [RED, "left"]],
  ["treat all", [GREY]],
]);
const SITE_COLOURS = [BLUE, ORANGE, GREEN, PINK, SKY, RED, "#332288"];
const SITE_SHAPES = ["circle", "square", "up", "down", "left", "right", "hourglass", "bowtie"];
const thousands = new Intl.NumberFormat("en").format;
const protectedCount = (count) => (count < 0 ? "<" : "") + thousands(Math.abs(count));
const cycle = (list, index) => list[Math.max(index, 0) % list.length];

function styleOf(field, value, names) {
  const all = [...names[field].keys()];
  let style = STYLES.get(value) ?? [
    GREY,
    cycle(SITE_SHAPES, all.filter((name) => name.includes(":")).indexOf(value)),
    true,
  ];
  if (field === "database") {
    style =
      value === "(pooled)"
        ? ["#000", "diamond"]
        : [SITE_COLOURS, SITE_SHAPES].map((list) => cycle(list, all.indexOf(value)));
  }
  const [colour, shape, open] = style;
  return { colour, shape, open };
}

function valuesOf(field, rows, names) {
  const present = new Set(rows.map((row) => row[field]));
  return [...names[field].keys()].filter((value) => present.has(value));
}

function boundsOf(row, measure) {
  const bounds = [row[`${measure.interval}_low`], row[`${measure.interval}_high`]];
  return bounds.some((bound) => bound == null) ? [] : bounds;
}

function hoverText(row, measure, names) {
  const lines = ["method", "source", "database", "outcome", "subgroup", "target"]
    .filter((field) => field in row)
    .map((field) => (field === "source" ? "Model of " : "") + names[field].get(row[field]));
  const bounds = boundsOf(row, measure).join(" to ");
  lines.push(`${measure.label} ${row[measure.field]}${bounds && ` (${bounds})`}`);
  if (row.labels) lines.push(`${thousands(row.labels)} labels`);
  if (row.labels && row.label_events != null) lines.push(`${protectedCount(row.label_events)} events among them`);
  if (row.test_events != null) lines.push(`${protectedCount(row.test_events)} events scored`);
  if (row.repeats > 1) lines.push(`${row.repeats} repeats`);
  return lines.join("\n");
}

function extent(values) {
  const known = values.filter((value) => typeof value === "number");
  const [low, high] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b)));
  const room = (high - low || Math.abs(high) || 1) * 0.05;
  return [low - room, high + room];
}

// Where marks go along x. `shift` sets series side by side, so that their intervals do not hide each other.
function xScale(x, rows, names, budgets) {
  if (x.scale === "risk") return { place: (row) => row[x.field] };
  if (x.scale === "category") {
    const values = valuesOf(x.field, rows, names);
    const ticks = values.map((value, index) => [index, fitted(names[x.field].get(value), 170)]);
    return {
      ticks,
      range: [-0.5, values.length - 0.5],
      place: (row, shift) => values.indexOf(row[x.field]) + 0.85 * shift,
    };
  }
  const ticks = budgets.map((budget) => [Math.log10(budget), budget >= 1000 ? `${budget / 1000}k` : `${budget}`]);
  const [low, high] = [ticks[0][0], ticks.at(-1)[0]];
  const step = (high - low) / (budgets.length - 1) || 1;
  const range = [low - step / 3, high + step / 3];
  return {
    ticks,
    range,
    place: (row, shift) => Math.log10(row.labels) + (budgets.length > 3 ? 0.3 : 0.15) * step * shift,
  };
}

function drawSeries(panel, points, place, style, size, measure, names) {
  const group = add(panel.node, "g", { class: "series" });
  const spots = points.map((row) => [panel.x(place(row)), panel.y(row[measure.field])]);
  if (style.line) stroke(group, spots, style.colour, style.line);
  if (!style.shape) return;
  points.forEach((row, index) => {
    const [x, y] = spots[index];
    const ends = boundsOf(row, measure).map((bound) => [x, panel.y(bound)]);
    if (ends.length) stroke(group, ends, style.colour, { class: "interval", "stroke-opacity": 0.6 });
    add(mark(group, x, y, style, size), "title", {}, hoverText(row.level ?? row, measure, names));
  });
}

function drawPanels(sheet, figure, rows, measure, { names, budgets }) {
  const [risk, categorical] = ["risk", "category"].map((scale) => figure.x.scale === scale);
  if (figure.x.scale === "budgets") {
    rows = rows.flatMap((row) => (row.labels ? [row] : budgets.map((labels) => ({ ...row, labels, level: row }))));
  }
  const series = valuesOf(figure.series, rows, names).map((value) => {
    const style = styleOf(figure.series, value, names);
    const dashes = !style.shape ? "5 4" : rows.some((row) => row.level && row.method === value) ? "2 3" : "none";
    return [value, { ...style, line: figure.lines && { "stroke-width": 1.3, "stroke-dasharray": dashes } }];
  });
  sheet.legend(series.map(([value, style]) => [names[figure.series].get(value), style]));

  const keys = figure.panel ? valuesOf(figure.panel, rows, names) : [null];
  const scale = xScale(figure.x, rows, names, budgets);
  const categories = categorical ? scale.ticks.length : 0;
  const needed = categories * Math.max(series.length * 10, 50);
  const columns = Math.max(1, Math.min(keys.length === 4 ? 2 : 3, keys.length, Math.floor(900 / needed)));
  const widest = Math.max(560, 3 * needed);
  const slot = Math.min(920 / columns - 16, widest) / categories;
  const widths = categorical ? scale.ticks.map(([, text]) => widthOf(text)) : [];
  const slanted = widths.some((width, index) => (width + (widths[index + 1] ?? width)) / 2 + 3 > slot);
  const overhangs = widths.map((width, index) => width * Math.cos(SLANT) + 8 - (index + 0.5) * slot);
  const parts = keys.map((key) => rows.filter((row) => !figure.panel || row[figure.panel] === key));
  const titles = keys.map((key, index) => {
    const labels = figure.pick.includes("labels") && parts[index].find((row) => row.labels)?.labels;
    return key && names[figure.panel].get(key) + (labels ? ` · ${thousands(labels)} labels` : "");
  });
  const panels = sheet.panels(titles, {
    columns,
    widest,
    height: keys.length === 1 ? 300 : columns === 1 ? 150 : 210,
    left: Math.max(76, ...(slanted ? overhangs : [])),
    below: slanted ? 26 + Math.max(...widths) * Math.sin(SLANT) : categorical ? 26 : 42,
    gapX: risk ? 56 : 18,
    gapY: risk || !slanted ? 50 : 28,
  });
  const reach = (shown) => shown.flatMap((row) => [row[measure.field], ...boundsOf(row, measure)]);
  const size = figure.lines || slot < series.length * 9 ? 0.82 : 1;
  panels.forEach((panel, index) => {
    const here = parts[index];
    const diagonal = measure.guide === "diagonal";
    const xRange = scale.range ?? [0, extent([0, ...here.map(scale.place), ...(diagonal ? reach(here) : [])])[1]];
    const yRange = diagonal ? xRange : extent([...reach(risk ? here : rows), measure.guide]);
    for (let band = 1; band < categories; band += 2) {
      const width = panel.width / categories;
      add(panel.node, "rect", {
        x: panel.left + band * width,
        y: panel.top,
        width,
        height: panel.height,
        fill: "#f4f6f9",
      });
    }
    const xTicks = scale.ticks ?? roundTicks(xRange, true);
    panel.xAxis(xRange, xTicks, {
      grid: risk,
      labelled: panel.last || !slanted,
      slanted,
      title: panel.last && figure.x.label,
    });
    panel.yAxis(yRange, roundTicks(yRange, diagonal), {
      grid: true,
      labelled: panel.first || risk,
      title: panel.first && measure.label,
    });
    stroke(
      panel.node,
      [
        [panel.left, panel.top],
        [panel.left, panel.bottom],
        [panel.right, panel.bottom],
      ],
      "#9aa5b1",
    );
    if ("guide" in measure)
      stroke(
        panel.node,
        xRange.map((x) => [panel.x(x), panel.y(diagonal ? x : measure.guide)]),
        "#596573",
      );
    series.forEach(([value, style], place) => {
      const points = here.filter((row) => row[figure.series] === value);
      const shift = (place + 0.5) / series.length - 0.5;
      if (points.length) drawSeries(panel, points, (row) => scale.place(row, shift), style, size, measure, names);
    });
  });
}

function drawMatrices(sheet, figure, rows, measure, { names }) {
  const [keys, sites, sources] = [figure.panel, "database", "source"].map((field) => valuesOf(field, rows, names));
  const ticks = (values) => values.map((value, index) => [index, fitted(value, 130)]);
  const longest = Math.max(...ticks([...sites, ...sources]).map(([, text]) => widthOf(text)));
  const left = longest + 30;
  const panels = sheet.panels(
    keys.map((key) => names.outcome.get(key)),
    {
      columns: Math.max(1, Math.min(keys.length > 6 ? 4 : 3, Math.floor((WIDTH - left) / (sites.length * 34 + 16)))),
      left,
      height: sources.length * 23,
      below: 40 + longest * Math.sin(SLANT),
      gapX: 16,
      gapY: 30,
      widest: Math.max(sites.length * 64, 200),
    },
  );
  panels.forEach((panel, index) => {
    panel.xAxis([-0.5, sites.length - 0.5], ticks(sites), {
      labelled: panel.last,
      slanted: true,
      title: panel.last && "Scored at",
    });
    panel.yAxis([sources.length - 0.5, -0.5], ticks(sources), {
      labelled: panel.first,
      title: panel.first && "Trained at",
    });
    const [width, height] = [panel.width / sites.length - 2, 21];
    for (const row of rows.filter(({ outcome }) => outcome === keys[index])) {
      const [x, y] = [panel.x(sites.indexOf(row.database)), panel.y(sources.indexOf(row.source))];
      const cell = add(panel.node, "g", { class: "cell" });
      const depth = Math.min(1, Math.max(0.03, (row.auc - 0.5) / 0.45));
      const paint = {
        fill: BLUE,
        "fill-opacity": depth.toFixed(2),
        stroke: row.source === row.database ? INK : "none",
      };
      add(cell, "title", {}, hoverText(row, measure, names));
      add(cell, "rect", { x: x - width / 2, y: y - height / 2, width, height, ...paint });
      add(cell, "text", { x, y: y + 4, "text-anchor": "middle", fill: depth > 0.8 ? "#fff" : INK }, row.auc.toFixed(2));
    }
  });
}
