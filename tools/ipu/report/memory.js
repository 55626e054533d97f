// Memory: every tile at its peak, and the chosen tile's live bytes, address map and tensors.

const ROLE_COLOURS = ["#6b7689", "#9a6bc9", "#b7bfcc", "#2f6fd0", "#3aa675", "#1f7d55", "#e88a26"];
const LIGHT_ROLES = ["runtime", "input", "temporary"];
const FARTHEST_LIMIT = 2; // A limit more than this many times the data would flatten it, so it is only named.
const LONGEST_GAP = 0.04; // Of the bytes in use. The address map draws a longer gap at this size.

// The stretches of addresses that buffers use and the gaps between them, each with its part of an axis from 0 to 1.
function addressAxis(buffers) {
  const used = [];
  for (const { address, size } of [...buffers].sort((a, b) => a.address - b.address)) {
    if (address <= used.at(-1)?.end) used.at(-1).end = Math.max(used.at(-1).end, address + size);
    else used.push({ start: address, end: address + size });
  }
  const longest = LONGEST_GAP * sum(used.map(({ start, end }) => end - start));
  const parts = used.flatMap((part, at) => (at ? [{ start: used[at - 1].end, end: part.start, isGap: true }, part] : [part]));
  for (const part of parts) part.isCut = part.isGap && part.end - part.start > longest;
  const lengths = parts.map(({ start, end, isCut }) => (isCut ? longest : end - start));
  const total = sum(lengths);
  let below = 0;
  return parts.map((part, at) => ({ ...part, low: below / total, high: (below += lengths[at]) / total }));
}

class MemoryPages {
  constructor(data) {
    this.data = data;
    this.steps = data.stepOps.length;
    this.tiles = data.peakSteps.length;
    this.bitmaps = data.bitmaps.map(atob);
    this.peaks = data.peakSteps.map((_, tile) => data.byRole.map((bytes) => bytes[tile]));
    [this.overview, this.live, this.map] = ["tiles", "live", "address"].map((name) => new Chart(`${name}-canvas`));
    legend(byId("memory-legend"), data.roles.map((role, at) => [role, ROLE_COLOURS[at]]));
    this.listen();
    this.chooseTile(+byId("tile-choice").defaultValue, +byId("step-choice").defaultValue);
  }

  chooseTile(tile, step) {
    this.tile = byId("tile-choice").value = clamp(Math.floor(tile), 0, this.tiles - 1);
    const isHere = (bitmap) => (this.bitmaps[bitmap].charCodeAt(this.tile >> 3) << (this.tile & 7)) & 128;
    this.buffers = this.data.buffers.flatMap(([name, op, role, address, size, first, last, bitmap, used], index) => {
      const failed = index === this.data.failed;
      return isHere(bitmap) ? [{ name, op, role, address, first, last, failed, size: used ? used[this.tile] : size }] : [];
    });
    this.placed = this.buffers.filter(({ address }) => address !== this.data.unplaced);
    this.axis = addressAxis(this.placed);
    this.history = this.data.stepOps.map(() => this.data.roles.map(() => 0));
    for (const { role, size, first, last } of this.buffers) {
      for (let at = first; at <= last; at++) this.history[at][role] += size;
    }
    this.chooseStep(step ?? this.data.peakSteps[this.tile]);
  }

  chooseStep(step) {
    this.step = byId("step-choice").value = clamp(Math.floor(step), 0, this.steps - 1);
    const when = this.steps > 1 ? ` at ${this.stepName(this.step)}` : "";
    const tile = `Tile ${this.tile} (physical ${this.data.physical[this.tile]})`;
    byId("tile-total").textContent = `${tile} has ${count(sum(this.history[this.step]))} bytes live${when}`;
    this.listTensors();
    this.draw();
  }

  stepName(step) {
    return `step ${step}${this.data.stepOps[step] && ` (${this.data.stepOps[step]})`}`;
  }

  // One row for the live buffers of each role and name.
  listTensors() {
    const body = byId("live-table").tBodies[0];
    const groups = new Map();
    for (const buffer of this.buffers.filter(({ first, last }) => first <= this.step && this.step <= last)) {
      const key = `${buffer.role} ${buffer.name}`;
      groups.set(key, [...(groups.get(key) ?? []), buffer]);
    }
    const bytes = (pieces) => sum(pieces.map(({ size }) => size));
    body.replaceChildren();
    for (const pieces of [...groups.values()].sort((a, b) => bytes(b) - bytes(a))) {
      const each = (key) => pieces.map((piece) => piece[key]);
      const lowest = Math.min(...each("address"));
      const place = lowest === this.data.unplaced ? "not placed" : `${pieces.length > 1 ? "from " : ""}${hex(lowest)}`;
      const steps = this.steps > 1 ? `${Math.min(...each("first"))} to ${Math.max(...each("last"))}` : "";
      const [{ name, role }, ops] = [pieces[0], [...new Set(each("op"))].join(", ")];
      const row = addRow(body, [name, this.data.roles[role], ops, bytes(pieces), pieces.length, place, steps]);
      row.classList.toggle("failed", each("failed").includes(true));
    }
  }

  drawLimit(chart, top) {
    const { limit, limitText } = this.data;
    const [colour, y] = [themed("alarm"), Math.max(1 - limit / top, 0)];
    if (limit <= top) chart.box(colour, 0, y, 1, 2 / chart.height);
    const label = limit <= top ? `limit: ${limitText}` : `limit: ${limitText}, above this chart`;
    const [width, middle] = [chart.context.measureText(label).width + 8, Math.max(chart.top + y * chart.height - 8, 8)];
    Object.assign(chart.context, { fillStyle: themed("paper") }).fillRect(chart.left + chart.width - width, middle - 7, width, 14);
    chart.text(label, chart.left + chart.width - 4, middle, "right", colour);
  }

  // Stacked columns. Where several share a pixel, the tallest is drawn.
  stacks(chart, columns, chosen, noun) {
    chart.clear();
    const totals = columns.map(sum);
    const most = totals.reduce((a, b) => Math.max(a, b), 1);
    const top = 1.08 * (this.data.limit > FARTHEST_LIMIT * most ? most : Math.max(most, this.data.limit));
    const each = Math.ceil(columns.length / chart.width);
    for (let first = 0; first < columns.length; first += each) {
      const group = totals.slice(first, first + each);
      let y = 1;
      columns[first + group.indexOf(Math.max(...group))].forEach((bytes, role) => {
        y -= bytes / top;
        chart.box(ROLE_COLOURS[role], first / columns.length, y, group.length / columns.length, bytes / top);
      });
    }
    for (const bytes of ticks(0, top, 7)) chart.yLabel(`${count(bytes)} B`, 1 - bytes / top);
    this.indexAxis(chart, columns.length, chosen, noun);
    this.drawLimit(chart, top);
  }

  indexAxis(chart, length, chosen, noun) {
    chart.box(chart.ink, (chosen + 0.5) / length, 0, 0, 1);
    for (const index of ticks(0, length, chart.width / 110)) chart.xLabel(`${noun} ${index}`, (index + 0.5) / length);
  }

  // How far down the address map an address lies.
  depthOf(address) {
    const { start, end, low, high } = this.axis.find((part) => address <= part.end);
    return 1 - low - ((address - start) / (end - start)) * (high - low);
  }

  drawAddresses() {
    const { map, axis } = this;
    let labelled = Infinity;
    for (const { start, low, high, isCut, isGap } of axis) {
      for (let x = 0; isCut && x < 1; x += 6 / map.width) map.box(themed("rule"), x, 1 - high, 2 / map.width, high - low);
      if (!isGap && (labelled - (1 - low)) * map.height > 13) map.yLabel(hex(start), (labelled = 1 - low));
    }
    if (labelled * map.height > 13) map.yLabel(hex(axis.at(-1).end), 0);
  }

  drawMap() {
    const { map } = this;
    if (!this.placed.length) return;
    map.clear();
    map.box(themed("ground"), 0, 0, 1, 1);
    this.drawAddresses();
    const paper = themed("paper");
    for (const { name, role, address, size, first, last } of this.placed) {
      const [x, y] = [first / this.steps, this.depthOf(address + size)];
      const [width, height] = [(last + 1 - first) / this.steps, this.depthOf(address) - y];
      map.box(ROLE_COLOURS[role], x, y, width, height);
      if (height * map.height > 3) map.box(paper, x, y, width, 1 / map.height);
      if (height * map.height > 12 && width * map.width > map.context.measureText(name).width + 8) {
        const ink = LIGHT_ROLES.includes(this.data.roles[role]) ? "#11151c" : "#ffffff";
        map.text(name, map.left + x * map.width + 4, map.top + (y + height / 2) * map.height + 1, "left", ink);
      }
    }
    this.indexAxis(map, this.steps, this.step, "step");
  }

  draw() {
    this.stacks(this.overview, this.peaks, this.tile, "tile");
    this.stacks(this.live, this.history, this.step, "step");
    this.drawMap();
  }

  describeBuffer(x, y) {
    const step = Math.floor(x * this.steps);
    const found = this.placed.find(({ address, size, first, last }) => {
      return first <= step && step <= last && this.depthOf(address + size) <= y && y < this.depthOf(address);
    });
    if (!found) return [this.stepName(step), "free"];
    const { name, op, role, address, size } = found;
    const place = `${count(size)} B at ${hex(address)}${address >= this.data.interleaved ? ", interleaved" : ""}`;
    return [this.stepName(step), name, `${this.data.roles[role]}${op && ` of ${op}`}`, place];
  }

  listen() {
    const split = (bytes) => bytes.map((size, role) => size && `${this.data.roles[role]}: ${count(size)} B`);
    const pick = (x, length) => Math.floor(x * length);
    const arrows = (move) => ({ ArrowLeft: () => move(-1), ArrowRight: () => move(1) });
    this.overview.tooltip((x) => [`tile ${pick(x, this.tiles)}`, ...split(this.peaks[pick(x, this.tiles)])]);
    this.live.tooltip((x) => [this.stepName(pick(x, this.steps)), ...split(this.history[pick(x, this.steps)])]);
    this.map.tooltip((x, y) => this.describeBuffer(x, y));
    this.overview.on("click", (x) => this.chooseTile(x * this.tiles));
    this.overview.keys(arrows((by) => this.chooseTile(this.tile + by)));
    for (const chart of [this.live, this.map]) {
      chart.on("click", (x) => this.chooseStep(x * this.steps));
      chart.keys(arrows((by) => this.chooseStep(this.step + by)));
    }
    byId("tile-choice").onchange = (event) => this.chooseTile(+event.target.value);
    byId("step-choice").onchange = (event) => this.chooseStep(+event.target.value);
    redrawOnChange(() => this.draw());
  }
}
