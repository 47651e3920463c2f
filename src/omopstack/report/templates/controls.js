// Filters, each figure's own choices, saving and printing. Figures are drawn as they come into view.

const filters = document.getElementById("filters");
const LARGEST = "largest";
let hidden = {};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function unpack() {
  const bytes = Uint8Array.from(atob(document.getElementById("data").textContent), (letter) => letter.charCodeAt(0));
  const report = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  for (const [field, pairs] of Object.entries(report.names)) report.names[field] = new Map(pairs);
  for (const [name, columns] of Object.entries(report.tables)) {
    const fields = Object.keys(columns);
    report.tables[name] = columns[fields[0]].map((_, index) => {
      const row = {};
      for (const field of fields) row[field] = columns[field][index];
      return row;
    });
  }
  return report;
}

// A joint set, written a+b, stays while any of its outcomes does.
function passes({ outcome, outcomes, database, method }) {
  if (hidden.database.has(database) || hidden.method.has(method)) return false;
  const set = outcomes ?? outcome;
  return set === undefined || set.split("+").some((name) => !hidden.outcome.has(name));
}

function filterText() {
  hidden = {};
  for (const menu of filters.querySelectorAll("details")) {
    const boxes = [...menu.querySelectorAll("input")];
    const off = (hidden[menu.dataset.field] = new Set(boxes.filter((box) => !box.checked).map((box) => box.value)));
    menu.querySelector("span").textContent = off.size ? `${boxes.length - off.size} of ${boxes.length}` : "all";
  }
  for (const part of document.querySelectorAll("[data-outcome], [data-database], [data-method]")) {
    part.hidden = !passes(part.dataset);
  }
  const blocks = [...document.querySelectorAll("details[data-outcome]:not([hidden])")];
  if (hidden.outcome.size && filters.querySelectorAll("[name=outcome]:checked").length <= 3) {
    for (const block of blocks) block.open = true;
  }
  for (const table of document.querySelectorAll("table")) {
    const rows = [...table.tBodies[0].rows];
    const shown = rows.filter((row) => !row.hidden);
    shown.forEach((row, index) => {
      row.classList.toggle("again", "group" in row.dataset && row.dataset.group === shown[index - 1]?.dataset.group);
    });
    table.parentNode.querySelector(".filtered")?.remove();
    if (shown.length < rows.length) {
      table.after(element("div", { className: "filtered" }, `The filters hide ${rows.length - shown.length} of ${rows.length} rows.`));
    }
  }
}

class Figure {
  constructor(node, report) {
    Object.assign(this, { node, report, name: node.dataset.figure, plot: node.querySelector(".plot"), stale: true, near: false });
    this.figure = report.figures[this.name];
    this.menus = {};
    const tools = node.querySelector(".tools");
    const captions = { outcome: "Outcome", outcomes: "Outcomes", labels: "Labels", measure: "Measure" };
    for (const field of [...this.figure.pick, ...(this.figure.measures.length > 1 ? ["measure"] : [])]) {
      this.menus[field] = element("select", { name: field, onchange: () => this.refresh() });
      tools.append(element("label", {}, `${captions[field]} `, this.menus[field]));
    }
    this.save = element("button", { type: "button", onclick: () => this.download() }, "Save as SVG");
    tools.append(this.save);
  }

  // Offers the options, keeping the reader's choice if it is still among them, and returns the one chosen.
  choose(field, options) {
    const menu = this.menus[field];
    const before = menu.value;
    menu.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, `${value}` === before)));
    return menu.value;
  }

  selection() {
    const { figure, report } = this;
    const notes = [];
    let rows = report.tables[figure.table].filter(passes);
    if ("labels" in figure) rows = rows.filter((row) => row.labels === figure.labels || !row.labels);
    for (const field of figure.pick.filter((name) => name !== "labels")) {
      const value = this.choose(field, valuesOf(field, rows, report.names).map((name) => [name, report.names[field].get(name)]));
      rows = rows.filter((row) => row[field] === value);
      notes.push(shortened(report.names[field].get(value) ?? "", 80));
    }
    if (this.menus.labels) {
      const budgets = report.budgets.filter((budget) => budget && rows.some((row) => row.labels === budget));
      const value = this.choose("labels", [[LARGEST, "Largest at each site"], ...budgets.map((budget) => [budget, protectedCount(budget)])]);
      const wanted = new Map();
      for (const { database, labels } of rows) wanted.set(database, value === LARGEST ? Math.max(labels, wanted.get(database) ?? 0) : +value);
      rows = rows.filter((row) => !row.labels || row.labels === wanted.get(row.database));
      const used = budgets.filter((budget) => [...wanted.values()].includes(budget));
      if (used.length) notes.push(`${used.map(protectedCount).join(" or ")} labels${used.length > 1 ? ", the largest at each site" : ""}`);
    }
    const measure = figure.measures[this.menus.measure ? this.choose("measure", figure.measures.map(({ label }, index) => [index, label])) : 0];
    if (report.simulated) notes.push("simulated data");
    const heading = [`<b>${plain(figure.title)}</b>`, ...notes.map(plain)].join(" · ");
    return { rows: rows.filter((row) => row[measure.field] != null), measure, heading };
  }

  refresh() {
    this.stale = true;
    if (this.near) this.draw();
  }

  draw() {
    if (!this.stale) return;
    this.stale = false;
    const { rows, measure, heading } = this.selection();
    Plotly.purge(this.plot);
    this.plot.replaceChildren();
    this.save.disabled = !rows.length;
    if (!rows.length) return this.plot.append(element("p", { className: "absent" }, "Nothing has a figure under these filters."));
    const { data, layout } = (this.figure.matrix ? drawMatrices : drawPanels)(this.figure, rows, measure, heading, this.report);
    Plotly.newPlot(this.plot, data, layout, { displayModeBar: false });
  }

  download() {
    this.draw();
    const filename = [this.name, ...this.figure.pick.map((field) => this.menus[field].value)].join("-");
    const { width, height } = this.plot.layout;
    Plotly.downloadImage(this.plot, { format: "svg", filename, width, height });
  }
}

function watchFilters(changed) {
  filters.addEventListener("change", changed);
  filters.addEventListener("reset", () => setTimeout(changed));
  filters.addEventListener("click", ({ target }) => {
    if (target.type !== "button") return;
    for (const box of target.closest("details").querySelectorAll("input")) box.checked = target.value === "all";
    changed();
  });
  document.addEventListener("click", ({ target }) => {
    for (const menu of filters.querySelectorAll("details")) menu.open &&= menu.contains(target);
  });
}

// Paper cannot be unfolded or scrolled, so everything is opened and drawn first.
function watchPrinting(figures) {
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("section details:not([open])")];
    for (const block of folded) block.open = true;
    for (const figure of figures) figure.draw();
  });
  addEventListener("afterprint", () => {
    for (const block of folded) block.open = false;
  });
}

filters.hidden = false;
filterText();
unpack().then((report) => {
  const figures = [...document.querySelectorAll("figure")].map((node) => new Figure(node, report));
  for (const figure of figures) {
    const watch = (entries) => (figure.near = entries.at(-1).isIntersecting) && figure.draw();
    new IntersectionObserver(watch, { rootMargin: "400px" }).observe(figure.node);
  }
  watchFilters(() => {
    filterText();
    for (const figure of figures) figure.refresh();
  });
  watchPrinting(figures);
  document.body.dataset.ready = "true";
});
