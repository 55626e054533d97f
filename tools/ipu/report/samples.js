// The samples of a run, unpacked: a row of them for each tile, and a last row for the critical path.

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint32Array(await new Response(stream).arrayBuffer());
}

class Samples {
  static async of(data) {
    const columns = {};
    for (const [name, text] of Object.entries(data.columns)) columns[name] = await unpack(text);
    return new Samples(data, columns);
  }

  constructor(data, { gap, length, label, iteration, critical }) {
    Object.assign(this, { data, length, label, iteration, critical, end: new Float64Array(length.length) });
    this.pathRow = data.tiles.length;
    this.first = [0];
    for (const samples of data.counts) {
      const first = this.first.at(-1);
      for (let i = first, now = 0; i < first + samples; i++) this.end[i] = now += (gap[i] | 0) + length[i];
      this.first.push(first + samples);
    }
    for (let i = 1; i < iteration.length; i++) iteration[i] += iteration[i - 1];
    this.labels = data.labels.map(([opIndex, kernel, kind, phase]) => {
      return { opIndex, op: data.operations[opIndex], kernel: data.kernels[kernel], kind: data.kinds[kind], phase };
    });
  }

  start(i) {
    return this.end[i] - this.length[i];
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

  // The sample of a row that holds a cycle, or null.
  at(row, cycle) {
    const i = this.find(row, cycle);
    return i < this.first[row + 1] && this.start(i) <= cycle ? i : null;
  }

  // The first unbroken stretch whose labels are `wanted`, on the critical path if it has one, and else on any tile.
  stretch(wanted) {
    const has = this.labels.map(wanted);
    for (const row of [this.pathRow, ...this.data.tiles.keys()]) {
      let first = this.first[row];
      while (first < this.first[row + 1] && !has[this.label[first]]) first++;
      if (first === this.first[row + 1]) continue;
      let last = first;
      while (last + 1 < this.first[row + 1] && has[this.label[last + 1]]) last++;
      return { row, start: this.start(first), end: this.end[last] };
    }
    return null;
  }

  describe(row, cycle) {
    const i = this.at(row, cycle);
    if (i === null) return null;
    const { tiles, loops, layers } = this.data;
    const { opIndex, op, kernel, kind, phase } = this.labels[this.label[i]];
    const onPath = this.at(this.pathRow, cycle);
    const critical = onPath !== null && `critical tile ${tiles[this.critical[onPath - this.first[this.pathRow]]]}`;
    const layer = layers[opIndex][this.iteration[i]];
    return [
      op,
      `${kind}: ${kernel}`,
      kind !== "idle" && `phase ${phase}`,
      [row === this.pathRow ? "critical path" : `tile ${tiles[row]}`, critical].filter(Boolean).join(", "),
      (loops[opIndex] || this.iteration[i]) && `iteration ${this.iteration[i]}${layer ? `: ${layer}` : ""}`,
      `${count(this.length[i])} cycles from ${count(this.start(i))}`,
    ].filter(Boolean);
  }
}
