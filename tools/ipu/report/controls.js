// What the mouse, the keys and the tables do to the timeline, and the start of the page.

function markChosen(row) {
  for (const other of document.querySelectorAll("tr.chosen")) other.classList.remove("chosen");
  row?.classList.add("chosen");
}

// Every action ends in one new frame.
const drawing = (timeline, action) => (...values) => {
  action(...values);
  timeline.draw();
};

function reset(timeline) {
  markChosen(null);
  byId("timeline-tile").value = "";
  timeline.choose(null);
}

function listenToMouse(timeline) {
  const { chart, samples } = timeline;
  let dragged = 0;
  chart.tooltip((x, y) => samples.describe(timeline.rowOf(timeline.placeAt(y)), timeline.cycleAt(x)));
  chart.on("wheel", (x, y, event) => {
    if (!event.ctrlKey && !event.metaKey && !event.shiftKey) return;
    event.preventDefault();
    const factor = 1.004 ** clamp(event.deltaY || event.deltaX, -150, 150);
    timeline.zoom(event.shiftKey ? TILES : TIME, factor, event.shiftKey ? y : x);
    timeline.draw();
  });
  chart.on("pointerdown", () => (dragged = 0));
  chart.on("pointermove", (x, y, event) => {
    if (!event.buttons) return;
    dragged += Math.hypot(event.movementX, event.movementY);
    timeline.pan(TIME, -event.movementX / chart.width);
    timeline.pan(TILES, -event.movementY / chart.height);
    timeline.draw();
  });
  chart.on("click", drawing(timeline, (x, y) => {
    if (dragged < 4 && x >= 0 && x < 1 && y < 1) timeline.point(timeline.placeAt(y), timeline.cycleAt(x));
  }));
  chart.on("dblclick", drawing(timeline, (x) => timeline.zoom(TIME, 0.25, x)));
}

function chooseAtCursor(timeline) {
  const { samples, cursor } = timeline;
  const i = cursor && samples.at(timeline.rowOf(cursor.place), cursor.cycle);
  if (i === null) return;
  const { op } = samples.labels[samples.label[i]];
  timeline.wanted = (label) => label.op === op;
  markChosen([...byId("op-table").tBodies[0].rows].find((row) => row.op?.name === op));
}

function listenToKeys(timeline) {
  const arrow = (axis, sign) => (shift) => {
    if (shift) timeline.pan(axis, sign / 4);
    else timeline.move(axis === TIME ? sign : 0, axis === TILES ? sign : 0);
  };
  const actions = {
    ArrowLeft: arrow(TIME, -1),
    ArrowRight: arrow(TIME, 1),
    ArrowUp: arrow(TILES, -1),
    ArrowDown: arrow(TILES, 1),
    "+": () => timeline.zoom(TIME, 0.5),
    "=": () => timeline.zoom(TIME, 0.5),
    "-": () => timeline.zoom(TIME, 2),
    "]": () => timeline.zoom(TILES, 0.5),
    "[": () => timeline.zoom(TILES, 2),
    Enter: () => chooseAtCursor(timeline),
    0: () => reset(timeline),
  };
  timeline.chart.keys(Object.fromEntries(Object.entries(actions).map(([key, act]) => [key, drawing(timeline, act)])));
}

function listenToControls(timeline) {
  byId("zoom-in").onclick = drawing(timeline, () => timeline.zoom(TIME, 0.5));
  byId("zoom-out").onclick = drawing(timeline, () => timeline.zoom(TIME, 2));
  byId("zoom-reset").onclick = drawing(timeline, () => reset(timeline));
  byId("timeline-colour").onchange = () => timeline.draw();
  byId("timeline-tile").onchange = ({ target }) => {
    if (target.value === "") return;
    if (timeline.goToTile(+target.value)) timeline.draw();
    else byId("timeline-details").textContent = `This profile has no tile ${target.value}.`;
  };
  redrawOnChange(() => timeline.draw());
}

// `wantedBy` gives the test for the labels that a row of the table stands for.
function findFrom(timeline, table, wantedBy) {
  const body = byId(table).tBodies[0];
  body.addEventListener("click", ({ target }) => {
    const row = target.closest("tr");
    if (row?.parentNode !== body || row.className === "detail" || target.closest(".open")) return;
    markChosen(row);
    timeline.choose(wantedBy(row.cells[0].textContent, row));
    timeline.draw();
    byId("timeline").scrollIntoView({ block: "nearest" });
  });
}

function startTimeline(samples) {
  const timeline = new Timeline(samples);
  const kinds = new Map(DATA.ops.ops.map(({ name, kind }) => [name, kind]));
  for (const listen of [listenToMouse, listenToKeys, listenToControls]) listen(timeline);
  findFrom(timeline, "op-table", (_, row) => (label) => isWork(label) && label.op === row.op.name);
  findFrom(timeline, "kind-table", (kind) => (label) => isWork(label) && kinds.get(label.op) === kind);
  findFrom(timeline, "exchange-table", (phase) => (label) => label.kind === "exchange" && label.phase === phase);
  return timeline;
}

if (DATA.ops) startOps(DATA.ops);
if (DATA.memory) new MemoryPages(DATA.memory);
const timelineReady = DATA.timeline && Samples.of(DATA.timeline).then(startTimeline);
Promise.resolve(timelineReady).then(() => (document.body.dataset.ready = Math.round(performance.now())));
