// Filters, each figure's own choices, saving and printing.

const filters = document.getElementById("filters");
const FIELDS = ["outcome", "database", "method"];
const LARGEST = "largest";
let hidden = {};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function unpack() {
  const letters = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  const report = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
  for (const [field, pairs] of Object.entries(report.names)) report.names[field] = new Map(pairs);
  report.rows = {};
  return report;
}

// Tables travel as columns, and become rows when a figure first needs them.
function rowsOf(report, table) {
  const columns = Object.entries(report.tables[table]);
  return (report.rows[table] ??= columns[0][1].map((_, index) => {
    const row = {};
    for (const [field, values] of columns) row[field] = values[index];
    return row;
  }));
}

// A joint set, written a+b, stays while any of its outcomes does.
function passes({ outcome, outcomes, database, method }) {
  if (hidden.database.has(database) || hidden.method.has(method)) return false;
  const set = outcomes ?? outcome;
  return !set || set.split("+").some((name) => !hidden.outcome.has(name));
}

function filterText() {
  hidden = {};
  for (const menu of filters.querySelectorAll("details")) {
    const boxes = [...menu.querySelectorAll("input")];
    const off = (hidden[menu.dataset.field] = new Set(boxes.filter((box) => !box.checked).map((box) => box.value)));
    menu.querySelector("span").textContent = off.size ? `${boxes.length - off.size} of ${boxes.length}` : "all";
  }
  for (const part of document.querySelectorAll("[data-outcome], [data-database], [data-method]")) {
    const [outcome, database, method] = FIELDS.map((field) => part.getAttribute(`data-${field}`));
    part.toggleAttribute("hidden", !passes({ outcome, database, method }));
  }
  if (hidden.outcome.size && filters.querySelectorAll("[name=outcome]:checked").length <= 3) {
    for (const block of document.querySelectorAll("details[data-outcome]:not([hidden])")) block.open = true;
  }
  for (const table of document.querySelectorAll("table")) {
    const rows = [...table.tBodies[0].rows];
    const shown = rows.filter((row) => !row.hidden);
    const groups = shown.map((row) => row.getAttribute("data-group"));
    shown.forEach((row, index) =>
      row.classList.toggle("again", groups[index] !== null && groups[index] === groups[index - 1]),
    );
    table.parentNode.querySelector(".filtered")?.remove();
    if (shown.length < rows.length) {
      table.after(
        element(
          "div",
          { className: "filtered" },
          `The filters hide ${rows.length - shown.length} of ${rows.length} rows.`,
        ),
      );
    }
  }
}

class Figure {
  constructor(node, report) {
    Object.assign(this, { node, report, name: node.dataset.figure, plot: node.querySelector(".plot"), stale: true });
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
    let rows = rowsOf(report, figure.table).filter(passes);
    if ("labels" in figure) rows = rows.filter((row) => row.labels === figure.labels || !row.labels);
    for (const field of figure.pick.filter((name) => name !== "labels")) {
      const value = this.choose(
        field,
        valuesOf(field, rows, report.names).map((name) => [name, report.names[field].get(name)]),
      );
      rows = rows.filter((row) => row[field] === value);
      notes.push(report.names[field].get(value));
    }
    if (this.menus.labels) {
      const budgets = report.budgets.filter((budget) => budget && rows.some((row) => row.labels === budget));
      const value = this.choose("labels", [
        [LARGEST, "Largest at each site"],
        ...budgets.map((budget) => [budget, thousands(budget)]),
      ]);
      const wanted = new Map();
      for (const { database, labels } of rows)
        wanted.set(database, value === LARGEST ? Math.max(labels, wanted.get(database) ?? 0) : +value);
      rows = rows.filter((row) => !row.labels || row.labels === wanted.get(row.database));
    }
    const measure =
      figure.measures[
        this.menus.measure
          ? this.choose(
              "measure",
              figure.measures.map(({ label }, index) => [index, label]),
            )
          : 0
      ];
    if (report.simulated) notes.push("simulated data");
    return { rows: rows.filter((row) => row[measure.field] != null), measure, notes };
  }

  refresh() {
    this.stale = true;
    this.drawIfUnfolded();
  }

  drawIfUnfolded() {
    if (!this.stale || this.node.closest("details:not([open])")) return;
    this.stale = false;
    const { rows, measure, notes } = this.selection();
    this.save.disabled = !rows.length;
    if (!rows.length) {
      return this.plot.replaceChildren(
        element("p", { className: "absent" }, "Nothing has a figure under these filters."),
      );
    }
    const sheet = new Sheet(this.figure.title, notes);
    (this.figure.matrix ? drawMatrices : drawPanels)(sheet, this.figure, rows, measure, this.report);
    this.plot.replaceChildren(sheet.svg);
  }

  download() {
    const file = new Blob([new XMLSerializer().serializeToString(this.plot.firstChild)], { type: "image/svg+xml" });
    const name = [this.name, ...this.figure.pick.map((field) => this.menus[field].value)].join("-");
    element("a", { href: URL.createObjectURL(file), download: `${name}.svg` }).click();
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
  const closeMenus = (but) => filters.querySelectorAll("details").forEach((menu) => (menu.open &&= menu.contains(but)));
  document.addEventListener("click", ({ target }) => closeMenus(target));
  document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(null));
}

// Paper cannot be unfolded, so everything is opened and drawn first.
function watchPrinting(figures) {
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("section details:not([open])")];
    for (const block of folded) block.open = true;
    for (const figure of figures) figure.drawIfUnfolded();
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
    figure.drawIfUnfolded();
    figure.node.closest("details")?.addEventListener("toggle", () => figure.drawIfUnfolded());
  }
  watchFilters(() => {
    filterText();
    for (const figure of figures) figure.refresh();
  });
  watchPrinting(figures);
  document.body.dataset.ready = "true";
});
