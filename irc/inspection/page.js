// Draws the graphs that irc laid out. Text from the model only ever enters the page through textContent.
"use strict";

const WIDTH = 168, HEIGHT = 40, READABLE = 0.3;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("canvas"), scene = byId("scene"), search = byId("search"), details = byId("details");
let graph, matches = [], cursor = -1;

function add(parent, tag, text = "", attributes = {}) {
  const child = document.createElementNS(parent.namespaceURI, tag);
  child.textContent = text;
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return parent.appendChild(child);
}

const shorten = (text, length) => (text.length > length ? "…" + text.slice(1 - length) : text);

function edgePath(from, to, bends) {
  const start = [from.at[0], from.at[1] + HEIGHT / 2], end = [to.at[0], to.at[1] - HEIGHT / 2];
  const arrow = `m-4,-6l4,6l4,-6`;
  if (!bends) return `M${start}C${start[0] + WIDTH},${start[1] + HEIGHT} ${end[0] + WIDTH},${end[1] - HEIGHT} ${end}${arrow}`;
  const passing = bends.flatMap(([x, y]) => [[x, y - HEIGHT / 2], [x, y + HEIGHT / 2]]);
  let [x, y] = start, path = `M${start}`;
  for (const point of [...passing, end]) {
    const middle = (y + point[1]) / 2;
    path += `C${x},${middle} ${point[0]},${middle} ${point}`;
    [x, y] = point;
  }
  return path + arrow;
}

function build(stage) {
  stage.group = document.createElementNS(scene.namespaceURI, "g");
  for (const node of stage.nodes) Object.assign(node, { reads: [], readers: [], paths: [] });
  for (const [a, b, bends] of stage.edges) {
    const from = stage.nodes[a], to = stage.nodes[b];
    const path = add(stage.group, "path", "", { d: edgePath(from, to, bends), class: bends ? "edge" : "edge loose" });
    from.readers.push(to);
    to.reads.push(from);
    from.paths.push(path);
    to.paths.push(path);
  }
  for (const node of stage.nodes) {
    node.element = add(stage.group, "g", "", { class: `node ${node.kind}`, transform: `translate(${node.at})` });
    add(node.element, "rect", "", { x: -WIDTH / 2, y: -HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 6 });
    add(node.element, "text", shorten(node.op, 19), { y: -2 });
    add(node.element, "text", shorten(node.type || node.name, 29), { y: 12 });
    node.element.addEventListener("click", () => travelled < 5 && select(node));
    node.haystack = [node.name, node.op, ...node.sources].join("\n").toLowerCase();
  }
}

// The view: the point of the graph at the middle of the canvas, and the scale.
function look(x, y, scale) {
  graph.view = { x, y, scale };
  const origin = [canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale];
  scene.setAttribute("transform", `translate(${origin}) scale(${scale})`);
  // Laying out text is what makes a large drawing slow, so only the labels in view are shown.
  const reach = [canvas.clientWidth / 2 / scale + WIDTH, canvas.clientHeight / 2 / scale + HEIGHT];
  for (const { at, element } of graph.nodes) {
    const inView = Math.abs(at[0] - x) < reach[0] && Math.abs(at[1] - y) < reach[1];
    element.classList.toggle("labelled", inView && scale >= READABLE);
  }
  scene.style.strokeWidth = scale < READABLE ? 0.5 / scale : "";
}

function pan(right, down) {
  const { x, y, scale } = graph.view;
  look(x + right / scale, y + down / scale, scale);
}

function zoom(factor, right = 0, down = 0) {
  const { x, y, scale } = graph.view, next = Math.min(Math.max(scale * factor, 0.002), 4);
  look(x + right / scale - right / next, y + down / scale - down / next, next);
}

function fit() {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => graph.nodes.reduce(
    ([low, high], { at }) => [Math.min(low, at[axis]), Math.max(high, at[axis])], [0, 0],
  ));
  const scale = Math.min(canvas.clientWidth / (right - left + 1.5 * WIDTH), canvas.clientHeight / (bottom - top + 4 * HEIGHT), 1);
  look((left + right) / 2, (top + bottom) / 2, scale);
}

function reveal(node) {
  select(node);
  look(...node.at, Math.max(graph.view.scale, 0.8));
}

function select(node) {
  for (const element of graph.group.querySelectorAll(".selected")) element.classList.remove("selected");
  details.hidden = !node;
  if (!node) return;
  for (const element of [node.element, ...node.paths]) element.classList.add("selected");
  details.replaceChildren();
  add(details, "h2", node.name);
  for (const line of [`${node.op} ${node.type}`, ...node.details]) add(details, "p", line);
  for (const [heading, others] of [["Reads", node.reads], ["Read by", node.readers]]) {
    if (others.length) add(details, "h3", heading);
    for (const other of others) link(details, `${other.name} (${other.op})`, () => reveal(other));
  }
  if (node.sources.length) add(details, "h3", "From the source nodes");
  for (const name of node.sources) link(details, name, () => trace(name));
  details.scrollIntoView();
}

function link(parent, text, action) {
  add(parent, "button", text, { class: "link" }).addEventListener("click", action);
}

function trace(source) {
  for (const [name, stage] of Object.entries(data.graphs)) {
    const node = stage.nodes.find((other) => other.name === source || other.sources.includes(source));
    if (node) {
      show(name);
      return reveal(node);
    }
  }
}

function find() {
  const query = search.value.trim().toLowerCase();
  matches = graph.nodes.filter((node) => node.element.classList.toggle("match", !!query && node.haystack.includes(query)));
  cursor = -1;
  byId("matches").textContent = query ? "no match" : "";
  step(1);
}

function step(direction) {
  if (!matches.length) return;
  cursor = (cursor + direction + matches.length) % matches.length;
  byId("matches").textContent = `${cursor + 1} of ${matches.length}`;
  reveal(matches[cursor]);
}

function show(name) {
  graph = data.graphs[name];
  if (!graph.group) build(graph);
  scene.replaceChildren(graph.group);
  for (const tab of byId("tabs").children) tab.setAttribute("aria-pressed", tab.value === name);
  if (graph.view) {
    pan(0, 0);
  } else {
    // A graph too large to read whole opens at its input.
    fit();
    const first = graph.nodes.find(({ kind }) => kind === "input" || kind === "unsupported") ?? graph.nodes[0];
    if (graph.view.scale < 0.6) look(first.at[0], first.at[1] + canvas.clientHeight / 3, 0.8);
  }
  select(null);
  find();
}

let travelled = 0;
canvas.addEventListener("pointerdown", () => (travelled = 0));
canvas.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  travelled += Math.hypot(event.movementX, event.movementY);
  pan(-event.movementX, -event.movementY);
});
canvas.addEventListener("click", (event) => event.target === canvas && travelled < 5 && select(null));
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const box = canvas.getBoundingClientRect(), turn = Math.max(-40, Math.min(event.deltaY, 40));
  if (!event.ctrlKey && !event.metaKey) return pan(event.deltaX, event.deltaY);
  zoom(Math.exp(-turn / 100), event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
}, { passive: false });
byId("zoom-in").addEventListener("click", () => zoom(1.5));
byId("zoom-out").addEventListener("click", () => zoom(1 / 1.5));
byId("fit").addEventListener("click", fit);
search.addEventListener("input", find);
search.addEventListener("keydown", (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1));
addEventListener("resize", () => pan(0, 0));
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

document.title = byId("title").textContent = data.title;
for (const [name, stage] of Object.entries(data.graphs)) {
  add(byId("tabs"), "button", `${name} (${stage.nodes.length})`, { value: name }).addEventListener("click", () => show(name));
}
for (const [label, text] of data.summary) {
  add(byId("summary"), "dt", label);
  add(byId("summary"), "dd", text);
}
byId("passes").hidden = !data.passes.length;
for (const pass of data.passes) {
  const entry = add(byId("passes"), "details");
  add(entry, "summary", `${pass.name}: ${pass.change > 0 ? "+" : ""}${pass.change} nodes`);
  if (pass.removed) add(entry, "p", `removed ${pass.removed}`);
  if (pass.added) add(entry, "p", `added ${pass.added}`);
  entry.addEventListener("toggle", () => pass.sources.forEach((name) => link(entry, name, () => trace(name))), { once: true });
}
show("Source");
