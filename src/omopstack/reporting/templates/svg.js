"use strict";
// Panels, axes, marks and legends as plain SVG. All text goes in as text nodes, so no name can become markup.

const WIDTH = 1000;
const INK = "#1b2430";
const GREY = "#7b8591";
const SLANT = (40 * Math.PI) / 180;
const SHAPES = {
  circle: "M-3.4,0a3.4,3.4 0 1 0 6.8,0a3.4,3.4 0 1 0 -6.8,0Z",
  square: "M-3,-3H3V3H-3Z",
  up: "M0,-4.2L4,3H-4Z",
  down: "M0,4.2L4,-3H-4Z",
  diamond: "M0,-4.6L4.2,0L0,4.6L-4.2,0Z",
  plus: "M-1.2,-4H1.2V-1.2H4V1.2H1.2V4H-1.2V1.2H-4V-1.2H-1.2Z",
  left: "M-4.2,0L3,4V-4Z",
  right: "M4.2,0L-3,4V-4Z",
  hourglass: "M-3.4,-3.6H3.4L-3.4,3.6H3.4Z",
  bowtie: "M-3.6,-3.4V3.4L3.6,-3.4V3.4Z",
};
const ruler = document.createElement("canvas").getContext("2d");
const tenth = (value) => Math.round(value * 10) / 10;

function add(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) {
    node.setAttribute(name, typeof attributes[name] === "number" ? tenth(attributes[name]) : attributes[name]);
  }
  // Control characters would make a saved file invalid XML.
  if (text) node.textContent = text.replace(/[\0-\t\v-\x1f\ufffe\uffff]/g, " ");
  parent?.append(node);
  return node;
}

function widthOf(text, font = "11px") {
  ruler.font = `${font} Helvetica, Arial, sans-serif`;
  return ruler.measureText(text).width;
}

function fitted(text, width, font) {
  const letters = [...text];
  if (widthOf(text, font) <= width) return text;
  while (letters.length && widthOf(`${letters.join("")}…`, font) > width) letters.pop();
  return `${letters.join("")}…`;
}

// About five round values within a range, each with its text.
function roundTicks([low, high], percent) {
  const rough = (high - low) / 6.5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const decimals = Math.max(0, -Math.floor(Math.log10(step * (percent ? 100 : 1)) + 1e-9));
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) {
    const text = (count * step * (percent ? 100 : 1) + 0).toFixed(decimals).replace("-", "−");
    ticks.push([count * step, percent ? `${text}%` : text]);
  }
  return ticks;
}

function mark(parent, x, y, { colour, shape, open }, size = 1) {
  const transform = `translate(${tenth(x)} ${tenth(y)}) scale(${size})`;
  const paint = open ? { fill: "#fff", stroke: colour, "stroke-width": 1.2 } : { fill: colour };
  return add(parent, "path", { d: SHAPES[shape], transform, ...paint });
}

function stroke(parent, points, colour, more) {
  const d = `M${points.map((point) => point.map(tenth)).join("L")}`;
  return add(parent, "path", { d, fill: "none", stroke: colour, ...more });
}

// One plot area. Its `x` and `y` turn values into pixels once its axes are set.
class Panel {
  constructor(svg, title, box) {
    Object.assign(this, box, { node: add(svg, "g", { class: "panel" }) });
    [this.right, this.bottom] = [this.left + this.width, this.top + this.height];
    const place = { class: "title", x: this.left, y: this.top - 6, "font-size": 12, "font-weight": "bold" };
    if (title) add(this.node, "text", place, fitted(title, this.width + 6, "bold 12px"));
  }

  xAxis([low, high], ticks, { grid, labelled, slanted, title }) {
    this.x = (value) => this.left + ((value - low) / (high - low)) * this.width;
    let reached = -Infinity;
    for (const [value, text] of ticks) {
      const [x, y, half] = [this.x(value), this.bottom + 14, widthOf(text) / 2];
      if (grid)
        stroke(
          this.node,
          [
            [x, this.top],
            [x, this.bottom],
          ],
          "#e3e7ec",
        );
      if (!labelled || (!slanted && x - half < reached + 2)) continue;
      const turn = slanted ? { "text-anchor": "end", transform: `rotate(-40 ${tenth(x)} ${tenth(y)})` } : {};
      const shown = slanted ? fitted(text, (x - this.wall) / Math.cos(SLANT)) : text;
      add(this.node, "text", { x, y, "text-anchor": "middle", ...turn }, shown);
      reached = x + half;
    }
    const y = this.bottom + 32 + (slanted ? Math.max(...ticks.map(([, text]) => widthOf(text))) * Math.sin(SLANT) : 0);
    if (title) add(this.node, "text", { x: this.left + this.width / 2, y, "text-anchor": "middle" }, title);
  }

  yAxis([low, high], ticks, { grid, labelled, title }) {
    this.y = (value) => this.bottom - ((value - low) / (high - low)) * this.height;
    for (const [value, text] of ticks) {
      const y = this.y(value);
      if (grid)
        stroke(
          this.node,
          [
            [this.left, y],
            [this.right, y],
          ],
          "#e3e7ec",
        );
      if (labelled) add(this.node, "text", { x: this.left - 5, y: y + 4, "text-anchor": "end" }, text);
    }
    const x = this.left - 14 - Math.max(...ticks.map(([, text]) => widthOf(text)));
    const transform = `translate(${tenth(x)} ${tenth(this.top + this.height / 2)}) rotate(-90)`;
    if (title) add(this.node, "text", { transform, "text-anchor": "middle" }, title);
  }
}

// A whole figure, filled from the top down: heading, legend, panels.
class Sheet {
  constructor(title, notes) {
    const font = { "font-family": "Helvetica, Arial, sans-serif", "font-size": 11, fill: INK };
    this.svg = add(null, "svg", { role: "img", "aria-label": title, ...font });
    add(this.svg, "rect", { width: "100%", height: "100%", fill: "#fff" });
    const heading = add(this.svg, "text", { class: "heading", x: 2, y: 20, "font-size": 13 });
    add(heading, "tspan", { "font-weight": "bold" }, title);
    add(heading, "tspan", {}, notes.map((note) => ` · ${fitted(note, 380, "13px")}`).join(""));
    this.y = 26;
  }

  legend(entries) {
    const legend = add(this.svg, "g", { class: "legend", "font-size": 12 });
    let x = Infinity;
    for (const [name, style] of entries) {
      const width = widthOf(name, "12px") + 44;
      if (x + width > WIDTH + 16) [x, this.y] = [2, this.y + 18];
      if (style.line)
        stroke(
          legend,
          [
            [x, this.y - 4],
            [x + 22, this.y - 4],
          ],
          style.colour,
          style.line,
        );
      if (style.shape) mark(legend, x + 11, this.y - 4, style);
      add(legend, "text", { x: x + (style.line ? 27 : 21), y: this.y }, name);
      x += width;
    }
  }

  // `first` panels have none to their left, and `last` ones none below. Slanted labels stop at `wall`.
  panels(titles, { columns, height, left, below, gapX, gapY, widest }) {
    const width = Math.min((WIDTH - left - 12 - (columns - 1) * gapX) / columns, widest);
    const panels = titles.map((title, index) => {
      const [column, row] = [index % columns, Math.floor(index / columns)];
      const box = { left: left + column * (width + gapX), top: this.y + 30 + row * (height + gapY), width, height };
      const wall = column && index + columns === titles.length ? box.left - gapX + 2 : 0;
      return new Panel(this.svg, title, { ...box, wall, first: column === 0, last: index + columns >= titles.length });
    });
    const total = Math.ceil(panels.at(-1).bottom + below);
    const size = { width: WIDTH, height: total, viewBox: `0 0 ${WIDTH} ${total}` };
    for (const name in size) this.svg.setAttribute(name, size[name]);
    return panels;
  }
}
