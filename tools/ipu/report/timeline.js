// The timeline of all tiles, under a strip for the critical path. It is painted pixel by pixel, so that a frame
// costs the same however many samples there are.

const KIND_COLOURS = [[232, 138, 38], [47, 111, 208], [213, 219, 228], [250, 251, 252]];
const STRIP = 18;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint32Array(await new Response(stream).arrayBuffer());
}

function opColour(index) {
  const angle = index * 2.39996; // The golden angle keeps neighbours apart.
  return [0, 2.094, 4.189].map((shift) => Math.round(135 + 90 * Math.cos(angle + shift)));
}

class Timeline {
  constructor(data, { gap, length, label, iteration }) {
    Object.assign(this, { data, length, label, iteration, chosenOp: null, end: new Float64Array(length.length) });
    this.first = [0];
    for (const samples of data.counts) {
      const first = this.first.at(-1);
      for (let i = first, now = 0; i < first + samples; i++) this.end[i] = now += (gap[i] | 0) + length[i];
      this.first.push(first + samples);
    }
    for (let i = 1; i < iteration.length; i++) iteration[i] += iteration[i - 1];
    this.rows = data.tiles.map((_, row) => row).sort((a, b) => data.tiles[a] - data.tiles[b]);
    this.limits = [Math.max(data.cycles, 1), this.rows.length];
    this.view = this.limits.map((limit) => [0, limit]); // The start and span of cycles, then of tiles.
    this.chart = new Chart("timeline-canvas", STRIP + 6);
    this.listen();
    this.draw();
  }

  // The first sample of a row, from `low` on, that ends after a cycle.
  find(row, cycle, low = this.first[row]) {
    for (let high = this.first[row + 1]; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.end[middle] > cycle) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  palette() {
    const byOp = byId("timeline-colour").value === "op";
    return Uint32Array.from(this.data.labels, ([op, , kind]) => {
      let colour = byOp && kind < 2 ? opColour(op) : KIND_COLOURS[kind];
      if (this.chosenOp !== null && this.data.operations[op] !== this.chosenOp) colour = colour.map((c) => 217 + c / 7);
      return 0xff000000 | (colour[2] << 16) | (colour[1] << 8) | colour[0];
    });
  }

  paint(top, height, rowAt, palette) {
    const { width, left, context } = this.chart;
    const image = context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const [start, span] = this.view[0];
    for (let y = 0; y < height; y++) {
      const row = rowAt((y + 0.5) / height);
      const last = this.first[row + 1];
      for (let x = 0, i = this.find(row, start); x < width && i < last; x++) {
        const cycle = start + ((x + 0.5) / width) * span;
        if (this.end[i] <= cycle) i = this.find(row, cycle, i);
        if (i < last && this.end[i] - this.length[i] <= cycle) pixels[y * width + x] = palette[this.label[i]];
      }
    }
    context.putImageData(image, left, top);
  }

  rowAt(y) {
    return y < 0 ? this.rows.length : this.rows[Math.floor(this.view[1][0] + y * this.view[1][1])];
  }

  draw() {
    const { chart } = this;
    const [[start, span], [top, tiles]] = this.view;
    const palette = this.palette();
    chart.clear();
    this.paint(0, STRIP, () => this.rows.length, palette);
    this.paint(chart.top, chart.height, (y) => this.rowAt(y), palette);
    chart.text("critical path", chart.left - 6, STRIP / 2, "right");
    for (const cycle of ticks(start, start + span, chart.width / 120)) chart.xLabel(count(cycle), (cycle - start) / span);
    for (const row of ticks(top, top + tiles - 0.5, 10)) {
      chart.yLabel(`tile ${this.data.tiles[this.rows[row]]}`, (row + 0.5 - top) / tiles);
    }
    byId("timeline-range").textContent = `cycles ${count(start)} to ${count(start + span)}`;
  }

  show(axis, start, span) {
    span = clamp(span, 1, this.limits[axis]);
    this.view[axis] = [clamp(start, 0, this.limits[axis] - span), span];
  }

  zoom(axis, factor, about) {
    const [start, span] = this.view[axis];
    const wanted = clamp(span * factor, 1, this.limits[axis]);
    this.show(axis, start + clamp(about, 0, 1) * (span - wanted), wanted);
    this.draw();
  }

  // Highlights an op, and zooms to its first stretch of the critical path.
  choose(op) {
    this.chosenOp = op;
    const isOp = (i) => i < this.end.length && this.data.operations[this.data.labels[this.label[i]][0]] === op;
    let first = this.first[this.rows.length];
    while (first < this.end.length && !isOp(first)) first++;
    let last = first;
    while (isOp(last + 1)) last++;
    const start = this.end[first] - this.length[first];
    const span = this.end[last] - start;
    if (isOp(first)) this.show(0, start - span / 2, 2 * span);
    else this.limits.forEach((limit, axis) => this.show(axis, 0, limit));
    for (const row of byId("op-table").tBodies[0].rows) row.classList.toggle("chosen", row.cells[0].textContent === op);
    this.draw();
  }

  describe(x, y) {
    const row = this.rowAt(y);
    const cycle = this.view[0][0] + x * this.view[0][1];
    const i = this.find(row, cycle);
    if (i >= this.first[row + 1] || this.end[i] - this.length[i] > cycle) return null;
    const [op, kernel, kind] = this.data.labels[this.label[i]];
    return [
      this.data.operations[op],
      `${this.data.kinds[kind]}: ${this.data.kernels[kernel]}`,
      `${y < 0 ? "critical path" : `tile ${this.data.tiles[row]}`}, iteration ${this.iteration[i]}`,
      `${count(this.length[i])} cycles from ${count(this.end[i] - this.length[i])}`,
    ];
  }

  listen() {
    const { chart } = this;
    chart.tooltip((x, y) => this.describe(x, y));
    chart.on("wheel", (x, y, event) => {
      if (!event.ctrlKey && !event.metaKey && !event.shiftKey) return;
      event.preventDefault();
      this.zoom(+event.shiftKey, 1.004 ** clamp(event.deltaY || event.deltaX, -150, 150), event.shiftKey ? y : x);
    });
    chart.on("dblclick", (x) => this.zoom(0, 0.25, x));
    chart.on("pointermove", (x, y, event) => {
      if (!event.buttons) return;
      [event.movementX / chart.width, event.movementY / chart.height].forEach((moved, axis) => {
        this.show(axis, this.view[axis][0] - moved * this.view[axis][1], this.view[axis][1]);
      });
      this.draw();
    });
    byId("zoom-in").onclick = () => this.zoom(0, 0.5, 0.5);
    byId("zoom-out").onclick = () => this.zoom(0, 2, 0.5);
    byId("zoom-reset").onclick = () => this.choose(null);
    byId("timeline-colour").onchange = () => this.draw();
    byId("op-table").tBodies[0].onclick = (event) => {
      this.choose(event.target.closest("tr").cells[0].textContent);
      byId("timeline").scrollIntoView({ block: "nearest" });
    };
    addEventListener("resize", () => this.draw());
  }
}

async function startTimeline(data) {
  const columns = {};
  for (const [name, text] of Object.entries(data.columns)) columns[name] = await unpack(text);
  legend(byId("timeline-legend"), data.kinds, KIND_COLOURS.map((colour) => `rgb(${colour})`));
  return new Timeline(data, columns);
}

const timelineReady = DATA.timeline && startTimeline(DATA.timeline);
