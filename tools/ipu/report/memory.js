// Memory: every tile at its peak, and the chosen tile's live bytes, address map and buffers.

const ROLE_COLOURS = ["#5b6577", "#9a6bc9", "#b7bfcc", "#2f6fd0", "#3aa675", "#1b6e4b", "#e88a26"];
const FAILED_COLOUR = "#c0262d";
const hex = (address) => `0x${address.toString(16)}`;
const sum = (values) => values.reduce((a, b) => a + b, 0);

class MemoryPages {
  constructor(data) {
    this.data = data;
    this.steps = data.stepOps.length;
    this.tiles = data.peakSteps.length;
    this.capacity = data.sram[2] - data.sram[0];
    this.bitmaps = data.bitmaps.map(atob);
    this.peaks = data.peakSteps.map((_, tile) => data.byRole.map((bytes) => bytes[tile]));
    [this.overview, this.live, this.map] = ["tiles", "live", "address"].map((name) => new Chart(`${name}-canvas`));
    legend(byId("memory-legend"), data.roles, ROLE_COLOURS);
    this.listen();
    this.chooseTile(+byId("tile-choice").value);
  }

  chooseTile(tile) {
    this.tile = byId("tile-choice").value = clamp(Math.floor(tile), 0, this.tiles - 1);
    const isHere = (bitmap) => (this.bitmaps[bitmap].charCodeAt(this.tile >> 3) << (this.tile & 7)) & 128;
    this.buffers = this.data.buffers
      .filter((row) => isHere(row[7]))
      .map(([name, op, role, address, size, first, last, , used]) => {
        return { name, op, role, address, first, last, size: used ? used[this.tile] : size };
      });
    this.history = this.data.stepOps.map(() => this.data.roles.map(() => 0));
    for (const { role, size, first, last } of this.buffers) {
      for (let step = first; step <= last; step++) this.history[step][role] += size;
    }
    this.chooseStep(this.data.peakSteps[this.tile]);
  }

  chooseStep(step) {
    this.step = byId("step-choice").value = clamp(Math.floor(step), 0, this.steps - 1);
    const total = `${count(sum(this.history[this.step]))} bytes live at ${this.stepName(this.step)}`;
    byId("tile-total").textContent = `${total}, on physical tile ${this.data.physical[this.tile]}`;
    this.listBuffers();
    this.draw();
  }

  stepName(step) {
    return `step ${step}${this.data.stepOps[step] && ` (${this.data.stepOps[step]})`}`;
  }

  listBuffers() {
    const body = byId("live-table").tBodies[0];
    const live = this.buffers.filter(({ first, last }) => first <= this.step && this.step <= last);
    body.replaceChildren();
    for (const { name, op, role, size, address, first, last } of live.sort((a, b) => b.size - a.size)) {
      const row = body.insertRow();
      row.classList.toggle("failed", name === this.data.failed);
      const place = address === this.data.unplaced ? "not placed" : hex(address);
      for (const value of [name, op, this.data.roles[role], size, place, first, last]) {
        const cell = row.insertCell();
        cell.textContent = typeof value === "number" ? count(value) : value;
        if (typeof value === "number") cell.dataset.value = value;
      }
    }
  }

  // Stacked columns. Where several share a pixel, the tallest is drawn.
  stacks(chart, columns, chosen, noun) {
    chart.clear();
    const totals = columns.map(sum);
    const top = 1.04 * totals.reduce((a, b) => Math.max(a, b), this.capacity);
    const each = Math.ceil(columns.length / chart.width);
    for (let first = 0; first < columns.length; first += each) {
      const group = totals.slice(first, first + each);
      let y = 1;
      columns[first + group.indexOf(Math.max(...group))].forEach((bytes, role) => {
        y -= bytes / top;
        chart.box(ROLE_COLOURS[role], first / columns.length, y, group.length / columns.length, bytes / top);
      });
    }
    chart.box(FAILED_COLOUR, 0, 1 - this.capacity / top, 1, 1 / chart.height);
    for (const kib of ticks(0, top / 1024, 6)) chart.yLabel(`${count(kib)} KiB`, 1 - (1024 * kib) / top);
    this.indexAxis(chart, columns.length, chosen, noun);
  }

  indexAxis(chart, length, chosen, noun) {
    chart.box(INK, (chosen + 0.5) / length, 0, 0, 1);
    for (const index of ticks(0, length, chart.width / 110)) chart.xLabel(`${noun} ${index}`, (index + 0.5) / length);
  }

  drawMap() {
    const { map } = this;
    const [start, interleaved, end] = this.data.sram;
    map.clear();
    map.box("#f3f5f8", 0, 0, 1, 1);
    for (const { name, role, address, size, first, last } of this.buffers) {
      if (address === this.data.unplaced) continue;
      const [x, y] = [first / this.steps, (end - address - size) / this.capacity];
      const [width, height] = [(last + 1 - first) / this.steps, size / this.capacity];
      map.box(name === this.data.failed ? FAILED_COLOUR : ROLE_COLOURS[role], x, y, width, height);
      if (height * map.height > 3) map.box("#fff", x, y, width, 1 / map.height);
      if (height * map.height > 12 && width * map.width > map.context.measureText(name).width + 8) {
        Object.assign(map.context, { fillStyle: role === 2 ? INK : "#fff", textAlign: "left" });
        map.context.fillText(name, map.left + x * map.width + 4, map.top + (y + height / 2) * map.height + 1);
      }
    }
    map.box(INK, 0, (end - interleaved) / this.capacity, 1, 1 / map.height);
    for (const address of [start, 0x60000, interleaved, 0xa0000, 0xc0000, end]) {
      map.yLabel(hex(address), (end - address) / this.capacity);
    }
    this.indexAxis(map, this.steps, this.step, "step");
  }

  draw() {
    this.stacks(this.overview, this.peaks, this.tile, "tile");
    this.stacks(this.live, this.history, this.step, "step");
    this.drawMap();
  }

  describeBuffer(x, y) {
    const [step, at] = [Math.floor(x * this.steps), this.data.sram[2] - y * this.capacity];
    const found = this.buffers.find(({ address, size, first, last }) => {
      return address !== this.data.unplaced && first <= step && step <= last && address <= at && at < address + size;
    });
    if (!found) return [this.stepName(step), "free"];
    const { name, op, role, address, size } = found;
    return [this.stepName(step), name, `${this.data.roles[role]}${op && ` of ${op}`}`, `${count(size)} B at ${hex(address)}`];
  }

  listen() {
    const split = (bytes) => bytes.map((size, role) => size && `${this.data.roles[role]}: ${count(size)} B`);
    const pick = (x, length) => Math.floor(x * length);
    this.overview.tooltip((x) => [`tile ${pick(x, this.tiles)}`, ...split(this.peaks[pick(x, this.tiles)])]);
    this.live.tooltip((x) => [this.stepName(pick(x, this.steps)), ...split(this.history[pick(x, this.steps)])]);
    this.map.tooltip((x, y) => this.describeBuffer(x, y));
    this.overview.on("click", (x) => this.chooseTile(x * this.tiles));
    for (const chart of [this.live, this.map]) chart.on("click", (x) => this.chooseStep(x * this.steps));
    byId("tile-choice").onchange = (event) => this.chooseTile(+event.target.value);
    byId("step-choice").onchange = (event) => this.chooseStep(+event.target.value);
    addEventListener("resize", () => this.draw());
  }
}

if (DATA.memory) new MemoryPages(DATA.memory);
Promise.resolve(timelineReady).then(() => (document.body.dataset.ready = Math.round(performance.now())));
