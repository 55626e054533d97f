// The timeline of all tiles, under a strip for the critical path. It is painted pixel by pixel, so that a frame
// costs the same however many samples there are.

const STRIP = 18;
const OPS_IN_LEGEND = 16;
const TILES_AROUND = 8;
const [TIME, TILES] = [0, 1];
const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const isWork = ({ kind }) => kind === "compute" || kind === "exchange";

function kindColours() {
  const [synchronization, idle] = ["waiting", "idle"].map((name) => channels(themed(name)));
  return { exchange: [232, 138, 38], compute: [47, 111, 208], synchronization, idle };
}

function opColour(index) {
  const angle = index * 2.39996; // The golden angle keeps neighbours apart.
  return [0, 2.094, 4.189].map((shift) => Math.round(135 + 90 * Math.cos(angle + shift)));
}

class Timeline {
  constructor(samples) {
    const { tiles, cycles } = samples.data;
    // `wanted` picks the labels to highlight. The `cursor` has a cycle, and a place among `rows` or -1 for the strip.
    Object.assign(this, { samples, tiles, wanted: null, cursor: null });
    this.rows = [...tiles.keys()].sort((a, b) => tiles[a] - tiles[b]);
    this.limits = [Math.max(cycles, 1), tiles.length];
    this.view = this.limits.map((limit) => [0, limit]); // The start and span of cycles, then of tiles.
    this.chart = new Chart("timeline-canvas", STRIP + 6);
    this.draw();
  }

  palette(byOp) {
    const [kinds, paper] = [kindColours(), channels(themed("paper"))];
    return Uint32Array.from(this.samples.labels, (label) => {
      let colour = byOp && isWork(label) ? opColour(label.opIndex) : kinds[label.kind];
      if (this.wanted && !this.wanted(label)) colour = colour.map((value, at) => (value + 4 * paper[at]) / 5);
      return 0xff000000 | (colour[2] << 16) | (colour[1] << 8) | colour[0];
    });
  }

  // Paints in the screen's own pixels, and adds those of each label to `painted`.
  paint(top, cssHeight, rowAt, palette, painted) {
    const { samples, chart } = this;
    const [width, height] = [chart.width, cssHeight].map((size) => Math.round(size * chart.ratio));
    const image = chart.context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const [start, span] = this.view[TIME];
    for (let y = 0; y < height; y++) {
      const row = rowAt((y + 0.5) / height);
      const last = samples.first[row + 1];
      for (let x = 0, i = samples.find(row, start); x < width && i < last; x++) {
        const cycle = start + ((x + 0.5) / width) * span;
        if (samples.end[i] <= cycle) i = samples.find(row, cycle, i);
        if (i === last || samples.start(i) > cycle) continue;
        pixels[y * width + x] = palette[samples.label[i]];
        painted[samples.label[i]]++;
      }
    }
    chart.context.putImageData(image, chart.left * chart.ratio, top * chart.ratio);
  }

  placeAt(y) {
    return y < 0 ? -1 : Math.min(Math.floor(this.view[TILES][0] + y * this.view[TILES][1]), this.rows.length - 1);
  }

  rowOf(place) {
    return place < 0 ? this.samples.pathRow : this.rows[place];
  }

  cycleAt(x) {
    return this.view[TIME][0] + x * this.view[TIME][1];
  }

  // By op, it lists the ops that are in view, those that cover most first.
  drawLegend(byOp, painted) {
    const { labels, data } = this.samples;
    const areas = new Map();
    labels.forEach((label, at) => {
      if (byOp && painted[at] && isWork(label)) areas.set(label.opIndex, (areas.get(label.opIndex) ?? 0) + painted[at]);
    });
    const ops = [...areas.keys()].sort((a, b) => areas.get(b) - areas.get(a));
    const named = ops.slice(0, OPS_IN_LEGEND).map((op) => [data.operations[op] || "no op", opColour(op)]);
    const kinds = Object.entries(kindColours()).filter(([kind]) => !byOp || !isWork({ kind }));
    const entries = [...named, ...kinds].map(([name, colour]) => [name, `rgb(${colour})`]);
    if (ops.length > OPS_IN_LEGEND) entries.push([`and ${ops.length - OPS_IN_LEGEND} smaller ops`, ""]);
    legend(byId("timeline-legend"), entries);
  }

  // Where rows are tall enough, each is labelled in the middle of the part that shows.
  labelTiles() {
    const { chart } = this;
    const [top, span] = this.view[TILES];
    const tall = chart.height / span >= 14;
    for (const place of ticks(Math.floor(top), top + span, tall ? Infinity : 10)) {
      const [from, to] = [place, place + 1].map((edge) => clamp((edge - top) / span, 0, 1));
      const shows = (to - from) * chart.height >= (tall ? 8 : 1e-6);
      if (shows) chart.yLabel(`tile ${this.tiles[this.rows[place]]}`, (from + to) / 2);
    }
  }

  drawCursor() {
    const { chart, samples, cursor } = this;
    const lines = cursor && (samples.describe(this.rowOf(cursor.place), cursor.cycle) ?? ["no sample here"]);
    byId("timeline-details").textContent = lines?.join(" · ") ?? "";
    const i = cursor && samples.at(this.rowOf(cursor.place), cursor.cycle);
    if (i === null) return;
    const edges = (axis, values) => values.map((value) => clamp((value - this.view[axis][0]) / this.view[axis][1], 0, 1));
    const [left, right] = edges(TIME, [samples.start(i), samples.end[i]]).map((x) => chart.left + x * chart.width);
    const rows = edges(TILES, [cursor.place, cursor.place + 1]).map((y) => chart.top + y * chart.height);
    const [top, bottom] = cursor.place < 0 ? [1, STRIP] : rows;
    Object.assign(chart.context, { strokeStyle: chart.ink, lineWidth: 2 });
    if (left < right && top < bottom) chart.context.strokeRect(left, top, right - left, bottom - top);
  }

  draw() {
    const { chart } = this;
    const [start, span] = this.view[TIME];
    const byOp = byId("timeline-colour").value === "op";
    const palette = this.palette(byOp);
    const painted = new Uint32Array(palette.length);
    chart.clear();
    this.paint(0, STRIP, () => this.samples.pathRow, palette, painted);
    this.paint(chart.top, chart.height, (y) => this.rows[this.placeAt(y)], palette, painted);
    chart.text("critical path", chart.left - 6, STRIP / 2, "right");
    for (const cycle of ticks(start, start + span, chart.width / 120)) chart.xLabel(count(cycle), (cycle - start) / span);
    this.labelTiles();
    this.drawCursor();
    this.drawLegend(byOp, painted);
    byId("timeline-range").textContent = `cycles ${count(start)} to ${count(start + span)}`;
  }

  show(axis, start, span) {
    span = clamp(span, 1, this.limits[axis]);
    this.view[axis] = [clamp(start, 0, this.limits[axis] - span), span];
  }

  pan(axis, fraction) {
    this.show(axis, this.view[axis][0] + fraction * this.view[axis][1], this.view[axis][1]);
  }

  // Without a fraction of the view to zoom `about`, the cursor stays where it is, or else the middle does.
  zoom(axis, factor, about) {
    const [start, span] = this.view[axis];
    const fixed = this.cursor && (([this.cursor.cycle, this.cursor.place + 0.5][axis] - start) / span);
    about ??= fixed !== null && fixed >= 0 && fixed <= 1 ? fixed : 0.5;
    const wanted = clamp(span * factor, 1, this.limits[axis]);
    this.show(axis, start + clamp(about, 0, 1) * (span - wanted), wanted);
  }

  // Moves the cursor, and the view if the cursor would be outside it.
  point(place, cycle) {
    this.cursor = { place: clamp(place, -1, this.rows.length - 1), cycle };
    const [[start, span], [top, tiles]] = this.view;
    if (cycle < start || cycle >= start + span) this.show(TIME, cycle - span / 2, span);
    if (this.cursor.place >= 0) this.show(TILES, clamp(top, this.cursor.place + 1 - tiles, this.cursor.place), tiles);
  }

  // Moves the cursor by samples along its row, and by rows.
  move(along, down) {
    if (!this.cursor) return this.point(-1, this.view[TIME][0]);
    const { samples, cursor } = this;
    if (down) return this.point(cursor.place + down, cursor.cycle);
    const row = this.rowOf(cursor.place);
    const i = samples.find(row, cursor.cycle) + along;
    if (i >= samples.first[row] && i < samples.first[row + 1]) this.point(cursor.place, samples.end[i] - samples.length[i] / 2);
  }

  goToTile(tile) {
    const place = this.rows.findIndex((row) => this.tiles[row] === tile);
    if (place < 0) return false;
    const span = Math.min(Math.ceil(this.view[TILES][1]), TILES_AROUND);
    this.show(TILES, place - Math.floor(span / 2), span);
    this.point(place, this.cursor?.cycle ?? this.view[TIME][0]);
    return true;
  }

  // Highlights the samples whose labels are `wanted`, and zooms to their first stretch. Null resets the view.
  choose(wanted) {
    Object.assign(this, { wanted, cursor: null });
    const found = wanted && this.samples.stretch(wanted);
    if (!found) return this.limits.forEach((limit, axis) => this.show(axis, 0, limit));
    const span = found.end - found.start;
    this.show(TIME, found.start - span / 2, 2 * span);
    this.point(this.rows.indexOf(found.row), found.start);
  }
}
