// Asks for a frame, draws it, rests, and asks again. All text goes in as text.
"use strict";

// The browser may share its cores with the loop, so it rests for longer than it draws.
const REST_PER_WORK = 10;
const SHORTEST_REST_MS = 400;
const LONGEST_REST_MS = 3000;
const PATIENCE_MS = 6000;
const GIVE_UP_MS = 30000;
const RETRY_MS = 1000;
const ENDINGS = ["finished", "stopped", "failed"];
const METRIC = "metric-";

const byId = (id) => document.getElementById(id);
const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
const withGaps = (value) => (Array.isArray(value) ? value.map(withGaps) : (value ?? NaN));
// The address keeps the unticked nodes, so that a reload or a bookmark does too.
const hiddenNodes = () => new URLSearchParams(location.hash.slice(1)).getAll("hide");
const drawn = new Set();
const shown = new Map();
let last = {};
let heard = new Date();
let drawing = Promise.resolve();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

function isNew(key, value) {
  const text = JSON.stringify(value);
  return shown.get(key) !== text && shown.set(key, text);
}

function fill(id, items, make) {
  if (isNew(`#${id}`, items)) byId(id).replaceChildren(...items.map(make));
}

function setTexts(texts) {
  for (const [id, text] of Object.entries(texts)) fill(id, [text ?? ""], String);
}

function showState(state, detail) {
  setTexts({ state, detail });
  document.body.dataset.state = state;
  document.title = `${state} · ${last.title ?? "beamloop"}`;
}

// How a run ended stays true without its server.
function showSilence() {
  if (ENDINGS.includes(last.state)) return showState(last.state, `${last.detail} The server has gone.`);
  const since = heard.toLocaleString("sv", { timeZoneName: "short" });
  showState("out of touch", `Nothing from the server since ${since}. What is shown is from then. Trying again.`);
}

function showWords(frame) {
  const { title = "beamloop", facts, conditions, scope, terms, way } = frame;
  showState(frame.state, frame.detail);
  setTexts({ title, facts, conditions, scope, terms, way });
  fill("outages", frame.outages ?? [], (text) => element("li", {}, text));
  fill("events", frame.events?.length ? frame.events : ["None so far."], (text) => element("li", {}, text));
  if (frame.report) {
    URL.revokeObjectURL(byId("report").href);
    byId("report").href = URL.createObjectURL(new Blob([frame.report], { type: "text/html" }));
  }
  byId("report").hidden = !frame.has_report;
  document.querySelector("main").hidden = !frame.data;
  if (!frame.data) return;
  fill("tiles", frame.tiles, ([label, value, whole]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value, element("small", {}, whole))));
  const { question, verdict, note, legend } = frame.learning;
  setTexts({ question, verdict, note });
  fill("legend", legend, ([name, colour]) => element("span", {}, swatch(colour), name));
  showNodes(frame);
}

function showNodes({ columns, nodes }) {
  const table = byId("nodes");
  if (!table.rows.length) {
    table.append(element("tr", {}, ...["Node", "State", ...columns].map((name) => element("th", {}, name))));
    for (const { name, colour } of nodes) {
      const cells = ["State", ...columns].map((label) => {
        const cell = element("td", {});
        cell.dataset.label = label;
        return cell;
      });
      table.append(element("tr", {}, element("th", {}, swatch(colour), name), ...cells));
      const box = element("input", { type: "checkbox", value: name, checked: !hiddenNodes().includes(name) });
      byId("ticks").append(element("label", {}, box, swatch(colour), name));
    }
  }
  nodes.forEach((node, number) => {
    const row = table.rows[number + 1];
    row.classList.toggle("trouble", node.state !== "ok" && node.state !== "resting");
    [node.state, ...node.cells].forEach((text, column) => {
      if (row.cells[column + 1].textContent !== text) row.cells[column + 1].textContent = text;
    });
  });
}

async function addPlots(plots) {
  const added = Object.keys(plots).filter((id) => !drawn.has(id));
  for (const id of added) {
    drawn.add(id);
    if (id.startsWith(METRIC)) {
      const name = element("p", { className: "note" }, id.slice(METRIC.length));
      byId("metrics").append(element("div", {}, name, element("div", { id, className: "plot" })));
    }
    byId(id).parentElement.hidden = false;
  }
  for (const id of added) {
    await Bokeh.embed.embed_item(plots[id], id);
    // A finger scrolls the page, until a tool is chosen.
    if (matchMedia("(pointer: coarse)").matches) Bokeh.documents.at(-1).roots()[0].toolbar.active_drag = null;
  }
}

function showData(data) {
  for (const plot of Bokeh.documents) {
    for (const [name, columns] of Object.entries(data)) {
      const source = plot.get_model_by_name(name);
      if (!source || !isNew(name, columns)) continue;
      source.data = Object.fromEntries(Object.entries(columns).map(withGaps));
      const range = plot.get_model_by_name("steady");
      // Unless the user has moved it.
      if (!range || range.end !== range.reset_end) continue;
      const top = columns.y.flat().reduce((most, y) => (y > most ? y : most), 0);
      if (top > range.end) range.setv({ end: 5 * Math.ceil(top / 5), reset_end: 5 * Math.ceil(top / 5) });
    }
  }
}

async function show(frame) {
  // Another run has other nodes and another scene.
  if (frame.run && shown.has("run") && shown.get("run") !== frame.run) return location.reload();
  if (frame.run) shown.set("run", frame.run);
  showWords(frame);
  await addPlots(frame.plots ?? {});
  showData(frame.data ?? {});
}

function connect() {
  const socket = new WebSocket(`ws://${location.host}/frames`);
  let timers = [];
  const after = (...waits) => {
    timers.forEach(clearTimeout);
    timers = waits.map(([ms, action]) => setTimeout(action, ms));
  };
  const reconnect = () => {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    drawing = drawing.then(showSilence);
    after([RETRY_MS, connect]);
  };
  const expect = () => after([PATIENCE_MS, showSilence], [GIVE_UP_MS, reconnect]);
  const ask = () => {
    socket.send(JSON.stringify(hiddenNodes()));
    expect();
  };
  socket.onopen = ask;
  socket.onclose = reconnect;
  socket.onmessage = async ({ data }) => {
    after();
    const start = performance.now();
    const frame = JSON.parse(data);
    [last, heard] = [frame, new Date()];
    await (drawing = drawing.then(() => show(frame)).catch(reportError));
    await painted(); // never, in a hidden tab, which then costs nothing
    const rest = frame.plots ? 0 : REST_PER_WORK * (performance.now() - start);
    if (socket.onmessage) after([Math.min(Math.max(rest, SHORTEST_REST_MS), LONGEST_REST_MS), ask]);
  };
  expect();
}

Bokeh.set_log_level("error"); // it warns of every plot that has no data yet
byId("ticks").onchange = () => {
  const unticked = [...byId("ticks").querySelectorAll("input:not(:checked)")];
  history.replaceState(null, "", `#${new URLSearchParams(unticked.map((box) => ["hide", box.value]))}`);
};
connect();
