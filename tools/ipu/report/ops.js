// Opens an op to its kernels, and a kernel to its loops and code. Each is built when it is first asked for.

const percent = (part, whole) => `${((100 * part) / Math.max(whole, 1)).toFixed(1)}%`;

// A table whose columns from `firstNumber` on hold figures.
function addTable(parent, className, header, firstNumber) {
  const table = add(parent, "table", className);
  const head = table.createTHead().insertRow();
  header.forEach((title, at) => add(head, "th", at >= firstNumber ? "number" : "", title));
  return table.createTBody();
}

// Makes a button show and hide a row under its own, which `fill` writes.
function opens(button, fill) {
  const row = button.closest("tr");
  button.onclick = () => {
    if (!row.detail) {
      row.after((row.detail = Object.assign(document.createElement("tr"), { className: "detail" })));
      fill(Object.assign(row.detail.insertCell(), { colSpan: row.cells.length }));
    }
    row.detail.hidden = button.ariaExpanded === "true";
    button.ariaExpanded = !row.detail.hidden;
  };
}

function codeLines({ addresses, counts }, known) {
  return addresses.map((address, at) => {
    const [text, size, turns, start, symbol] = known[address];
    const place = address === start ? symbol : `${symbol}+${hex(address - start)}`;
    return { address, text, size, start, symbol, place, issued: counts[at], cycles: counts[at] * turns };
  });
}

function showLoops(cell, code, lines) {
  const body = addTable(cell, "loops", ["loop", "instructions", "trips", "cycles", "share"], 1);
  const addPart = (name, groups, trips, cycles) => {
    const row = addRow(body, [name, groups, trips, cycles, percent(cycles, code.cycles)]);
    row.cells[0].className = "long";
    row.cells[4].className = "number";
    return row;
  };
  for (const [start, end, kind, trips, cycles] of code.loops) {
    const inside = lines.filter(({ address }) => start <= address && address < end);
    const depth = code.loops.filter(([from, to]) => from <= start && end <= to).length - 1;
    addPart(`${kind} at ${inside[0].place}`, inside.length, trips, cycles).cells[0].style.textIndent = `${depth}em`;
  }
  const outside = lines.filter(({ inLoop }) => !inLoop);
  addPart("outside the loops", outside.length, "", sum(outside.map(({ cycles }) => cycles)));
  addPart("nothing issues: pipeline waits and idle workers", "", "", code.cycles - sum(lines.map(({ cycles }) => cycles)));
}

function showListing(cell, code, lines) {
  const frame = Object.assign(add(cell, "div", "code"), { tabIndex: 0 });
  const body = addTable(frame, "", ["cycles", "issued", "address", "instruction"], Infinity);
  const heading = (text) => (add(add(body, "tr", "heading"), "td", "", text).colSpan = 4);
  lines.forEach((line, at) => {
    const before = lines[at - 1];
    if (line.start !== before?.start) heading(`${line.symbol}:`);
    else if (line.address > before.address + before.size) heading("… not executed");
    for (const [start, , kind, trips, cycles] of code.loops) {
      if (start === line.address) heading(`${kind} loop: ${count(cycles)} cycles in ${count(trips)} trips`);
    }
    addRow(body, [line.cycles, line.issued, hex(line.address), line.text]).className = line.inLoop ? "inside" : "";
  });
}

function showCode(cell, code, known) {
  if (!code) return add(cell, "p", "note", "This profile has no code for it: only the code engine counts instructions.");
  const lines = codeLines(code, known);
  for (const line of lines) line.inLoop = code.loops.some(([start, end]) => start <= line.address && line.address < end);
  const where = `tile${code.tiles.length > 1 ? "s" : ""} ${code.tiles.join(", ")}`;
  const calls = `${count(code.calls)} call${code.calls > 1 ? "s" : ""}`;
  add(cell, "p", "counted", `${count(code.cycles)} cycles in ${calls} on ${where}, the busiest in each step.`);
  showLoops(cell, code, lines);
  add(cell, "p", "note", "Trips and cycles are summed over the six workers. A loop includes the loops inside it, but not the workers that it launches.");
  showListing(cell, code, lines);
}

function showOp(cell, op, known) {
  if (op.loop) add(cell, "p", "loop", `It runs in the loop ${op.loop}.`);
  if (op.plan) add(cell, "p", "note", `Plan: ${op.plan}`);
  const body = addTable(cell, "kernels", ["kernel", "wall cycles", "tiles", "samples", "longest"], 1);
  for (const [name, cycles, tiles, samples, longest, kind, code] of op.kernels) {
    const named = add(addRow(body, ["", cycles, tiles, samples, longest]).cells[0], "div", "named");
    if (kind === "compute") {
      const button = Object.assign(add(named, "button", "open"), { ariaExpanded: false, ariaLabel: `Code of ${name}` });
      opens(button, (inner) => showCode(inner, code, known));
    }
    add(named, "span", "long", name);
  }
}

function startOps({ ops, lines }) {
  [...byId("op-table").tBodies[0].rows].forEach((row, at) => {
    row.op = ops[at];
    opens(row.querySelector(".open"), (cell) => showOp(cell, ops[at], lines));
  });
  byId("op-grouping").onchange = ({ target }) => {
    for (const name of ["op", "kind"]) byId(`by-${name}`).hidden = target.value !== name;
  };
}
