// Tables, tooltips and chart frames. Names from a model only ever reach the page as text.
"use strict";

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const count = (value) => Math.round(value).toLocaleString("en-US");
const hex = (address) => `0x${address.toString(16)}`;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function add(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

// A row of cells. Numbers are aligned, and sort as numbers.
function addRow(body, values) {
  const row = body.insertRow();
  for (const value of values) {
    if (typeof value === "number") add(row, "td", "number", count(value)).dataset.value = value;
    else add(row, "td", "", value);
  }
  return row;
}

// A row that is open takes its `detail` row with it.
function sortTable(table, header) {
  const key = (row) => row.cells[header.cellIndex].dataset.value ?? row.cells[header.cellIndex].textContent;
  const order = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => key(a) - key(b) || order.compare(key(a), key(b));
  const sign = header.ariaSort === "descending" ? 1 : -1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].filter((row) => row.className !== "detail");
  for (const row of rows.sort((a, b) => sign * compare(a, b))) table.tBodies[0].append(row, row.detail ?? row);
}

function legend(parent, entries) {
  parent.replaceChildren();
  for (const [name, colour] of entries) add(parent, "span", colour ? "swatch" : "", name).style.borderColor = colour;
}

// Round values between low and high, about `wanted` of them.
function ticks(low, high, wanted) {
  const rough = Math.max((high - low) / wanted, 1);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const values = [];
  for (let value = Math.ceil(low / step) * step; value < high; value += step) values.push(value);
  return values;
}

// Calls `draw` when the window's size, its theme or its pixel density changes.
function redrawOnChange(draw) {
  addEventListener("resize", draw);
  for (const query of ["(prefers-color-scheme: dark)", "(min-resolution: 1.5dppx)"]) {
    matchMedia(query).addEventListener("change", draw);
  }
}

// A canvas with margins for its axes, measured in CSS pixels. Handlers get positions as fractions of the plot.
class Chart {
  constructor(id, top = 8) {
    this.canvas = byId(id);
    this.context = this.canvas.getContext("2d");
    Object.assign(this, { left: 84, top, height: parseInt(this.canvas.style.height) - top - 22 });
  }

  clear() {
    const { canvas, context } = this;
    const width = Math.max(canvas.clientWidth, 200);
    Object.assign(this, { ratio: devicePixelRatio, width: width - this.left - 8, ink: themed("ink") });
    canvas.width = Math.round(width * this.ratio);
    canvas.height = Math.round(parseInt(canvas.style.height) * this.ratio);
    context.scale(this.ratio, this.ratio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
  }

  box(colour, x, y, width, height) {
    const [left, right] = [x, x + width].map((edge) => Math.round(edge * this.width));
    this.context.fillStyle = colour;
    this.context.fillRect(this.left + left, this.top + y * this.height, Math.max(right - left, 1), height * this.height);
  }

  text(label, x, y, align, colour = this.ink) {
    Object.assign(this.context, { fillStyle: colour, textAlign: align }).fillText(label, x, y);
  }

  xLabel(label, x) {
    this.box(this.ink, x, 1, 0, 4 / this.height);
    const fits = x * this.width + this.context.measureText(label).width / 2 <= this.width + 8;
    if (fits) this.text(label, this.left + x * this.width, this.top + this.height + 13, "center");
  }

  yLabel(label, y) {
    this.text(label, this.left - 6, this.top + y * this.height, "right");
  }

  position(event) {
    return [(event.offsetX - this.left) / this.width, (event.offsetY - this.top) / this.height];
  }

  on(type, handler) {
    this.canvas.addEventListener(type, (event) => handler(...this.position(event), event), { passive: false });
  }

  // `actions` has a function for each key that the chart takes while it has the focus.
  keys(actions) {
    this.canvas.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
      event.preventDefault();
      actions[event.key](event.shiftKey);
    });
  }

  // `describe` gives the lines of the tooltip at a position, or nothing.
  tooltip(describe) {
    const tip = byId("tip");
    this.on("pointerleave", () => (tip.hidden = true));
    this.on("pointermove", (x, y, event) => {
      const lines = x >= 0 && x < 1 && y < 1 ? describe(x, y) : null;
      tip.hidden = !lines;
      tip.textContent = lines?.filter(Boolean).join("\n") ?? "";
      tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
      tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
    });
  }
}

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => sortTable(header.closest("table"), header));
}
