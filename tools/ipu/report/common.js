// Tables, tooltips and chart frames. Names from a model only ever reach the page as text.
"use strict";

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const count = (value) => Math.round(value).toLocaleString("en-US");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const INK = "#1d2430";

function sortTable(table, header) {
  const key = (row) => row.cells[header.cellIndex].dataset.value ?? row.cells[header.cellIndex].textContent;
  const order = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => key(a) - key(b) || order.compare(key(a), key(b));
  const sign = header.ariaSort === "descending" ? 1 : -1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  for (const row of [...table.tBodies[0].rows].sort((a, b) => sign * compare(a, b))) table.tBodies[0].append(row);
}

function legend(parent, names, colours) {
  names.forEach((name, index) => {
    const swatch = parent.appendChild(document.createElement("span"));
    Object.assign(swatch, { className: "swatch", textContent: name }).style.borderColor = colours[index];
  });
}

// Round values between low and high, about `wanted` of them.
function ticks(low, high, wanted) {
  const rough = Math.max((high - low) / wanted, 1);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const values = [];
  for (let value = Math.ceil(low / step) * step; value < high; value += step) values.push(value);
  return values;
}

// A canvas with margins for its axes. Handlers get positions as fractions of the plot, from its top left.
class Chart {
  constructor(id, top = 6) {
    this.canvas = byId(id);
    this.context = this.canvas.getContext("2d");
    Object.assign(this, { left: 84, top, height: this.canvas.height - top - 22 });
  }

  clear() {
    this.canvas.width = Math.max(this.canvas.clientWidth, 200);
    this.width = this.canvas.width - this.left - 8;
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
  }

  box(colour, x, y, width, height) {
    const [left, right] = [x, x + width].map((edge) => Math.round(edge * this.width));
    this.context.fillStyle = colour;
    this.context.fillRect(this.left + left, this.top + y * this.height, Math.max(right - left, 1), height * this.height);
  }

  text(label, x, y, align) {
    Object.assign(this.context, { fillStyle: INK, textAlign: align }).fillText(label, x, y);
  }

  xLabel(label, x) {
    this.box(INK, x, 1, 0, 4 / this.height);
    if (x < 0.98) this.text(label, this.left + x * this.width, this.top + this.height + 13, "center");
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
