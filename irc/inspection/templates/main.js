// Navigation: the address and its history, the header, search and keys.

const KEY_STEP = 90,
  ZOOM_STEP = 1.3,
  MAX_RESULTS = 40;
const searchBox = byId("search"),
  results = byId("results"),
  handle = byId("handle");
let matches = [],
  cursor = -1;

function address() {
  const place = state.node ? `node=${state.node.id}` : `graph=${state.graph.id}`;
  return `#${place}${state.pass ? `&pass=${data.passes.indexOf(state.pass)}` : ""}`;
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const pick = (items, key) => (fields.has(key) ? items[Number(fields.get(key))] : undefined);
  return { graph: pick(graphs, "graph") ?? graphs[0], node: pick(nodes, "node"), pass: pick(data.passes, "pass") };
}

// Shows a graph, a node or a pass. Back undoes it.
function go(place) {
  show(place);
  if (address() !== location.hash) history.pushState(null, "", address());
}

function show({ graph = state.graph, node = null, pass = null }) {
  const anchor = node && (isDrawn(node) ? node : [...node.readers][0]);
  if (node) graph = (anchor ?? node).graph;
  else if (pass && graph.view !== views[0]) graph = views[0].graph;
  const isOtherView = graph.view !== state.graph?.view;
  Object.assign(state, { graph, node, pass });
  rootOf(graph);
  if (anchor && shownAs(anchor) !== anchor) {
    for (let group = anchor.parent; group; group = group.parent) group.isOpen = true;
    graph.scene = null;
  }
  if (isOtherView) findMatches();
  showHeader();
  refresh();
  if (anchor) bringIntoView(boxFor(anchor), { always: true });
}

// Picks a node of the present graph, which is no step in the history.
function select(node) {
  Object.assign(state, { node, pass: null });
  history.replaceState(null, "", address());
  results.hidden = true;
  refresh();
  if (node) bringIntoView(boxFor(node));
}

function refresh() {
  state.marked = state.pass ? state.pass.fates.flatMap(([, members]) => members) : matches;
  handle.setAttribute("aria-expanded", !!(state.node || state.pass));
  showPanel();
  redraw();
}

// The group's head stays where it is on the screen.
function toggleGroup(group) {
  const { graph } = state,
    before = graph.scene.boxes.get(group);
  group.isOpen = !group.isOpen;
  graph.scene = null;
  const after = currentScene().boxes.get(group);
  graph.camera.x += after.left + after.width / 2 - before.left - before.width / 2;
  graph.camera.y += after.top - before.top;
  redraw();
  if (!group.isOpen) bringIntoView(after);
}

function foldAll(isOpen) {
  const { graph, node } = state;
  for (const group of graph.groups) group.isOpen = isOpen;
  graph.scene = graph.camera = null;
  redraw();
  if (node && boxFor(node)) bringIntoView(boxFor(node));
}

// The selection follows its node into the other stage.
function changeView(view) {
  if (!view) return;
  const { node } = state,
    own = node ? [...(node.fate?.imported ?? []), ...(node.fate?.into ?? []), ...node.sources] : [];
  const kin = [...own, ...(node?.sources ?? []).flatMap((source) => source.fate.imported)].filter(
    (other) => other.graph.view === view,
  );
  const counterpart = kin.find((other) => other.name === node.name) ?? kin[0];
  go(counterpart ? { node: counterpart } : { graph: view.graph });
}

function leaveRegion() {
  if (state.graph.owner) go({ node: state.graph.owner });
}

function showHeader() {
  const { graph } = state,
    trail = byId("trail"),
    line = [];
  views.forEach((view, index) => byId("tabs").children[index].setAttribute("aria-pressed", view === graph.view));
  byId("folding").hidden = !graph.groups.length;
  for (let inner = graph; inner.owner; inner = inner.owner.graph) line.unshift(inner);
  trail.hidden = !line.length;
  trail.replaceChildren();
  // Each step of the trail leads to the node through which the next was entered.
  const labels = [
    `‹ ${graph.view.name}`,
    ...line.map(({ owner, label }) => `${clip(lastPart(owner.name), 14)}: ${label}`),
  ];
  labels.forEach((label, depth) => {
    if (depth) add(trail, "span", "/");
    button(trail, label, () => go({ node: line[depth].owner }), "").disabled = depth === line.length;
  });
}

function findMatches() {
  matches = search(state.graph.view, searchBox.value);
  cursor = -1;
  byId("count").textContent = searchBox.value.trim() ? `${matches.length} found` : "";
  results.replaceChildren();
  matches.slice(0, MAX_RESULTS).forEach((node, index) => {
    const row = button(results, "", () => visitMatch(index), "");
    add(row, "span", shorten(node.name, 48));
    add(row, "small", kindOf(node));
  });
}

function visitMatch(index) {
  if (!matches.length) return;
  cursor = (index + matches.length) % matches.length;
  byId("count").textContent = `${cursor + 1} of ${matches.length}`;
  results.hidden = true;
  go({ node: matches[cursor] });
}

function followEdge(isDown) {
  const { node, graph } = state;
  const others = !node ? graph.nodes : isDown ? [...node.readers] : node.operands.map(({ writer }) => writer);
  const next = others.find(isDrawn);
  if (!next) return;
  show({ node: next });
  history.replaceState(null, "", address());
}

const KEYS = new Map(
  Object.entries({
    ArrowLeft: () => pan(-KEY_STEP, 0),
    ArrowRight: () => pan(KEY_STEP, 0),
    ArrowUp: (event) => (event.shiftKey ? followEdge(false) : pan(0, -KEY_STEP)),
    ArrowDown: (event) => (event.shiftKey ? followEdge(true) : pan(0, KEY_STEP)),
    PageUp: () => pan(0, KEY_STEP - canvas.clientHeight),
    PageDown: () => pan(0, canvas.clientHeight - KEY_STEP),
    Home: openingView,
    "+": () => zoom(ZOOM_STEP),
    "=": () => zoom(ZOOM_STEP),
    "-": () => zoom(1 / ZOOM_STEP),
    f: fit,
    F: fit,
    "/": () => searchBox.select() ?? searchBox.focus(),
    1: () => changeView(views[0]),
    2: () => changeView(views[1]),
    3: () => changeView(views[2]),
    Enter: () => state.node?.regions.length && go({ graph: state.node.regions[0] }),
    Escape: () => (state.node || state.pass ? select(null) : leaveRegion()),
  }),
);

addEventListener("keydown", (event) => {
  const isForControl =
    event.target.matches("input, select") || (event.key === "Enter" && event.target.matches("button"));
  if (isForControl || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)(event);
});
searchBox.addEventListener("input", () => {
  findMatches();
  results.hidden = !matches.length;
  state.marked = matches;
  redraw();
});
searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Enter") visitMatch(event.shiftKey ? Math.max(cursor, 0) - 1 : cursor + 1);
  if (event.key === "Escape") canvas.focus();
});
searchBox.addEventListener("focus", () => (results.hidden = !matches.length));
addEventListener("focusin", (event) => byId("finder").contains(event.target) || (results.hidden = true));
addEventListener("popstate", () => show(readAddress()));
handle.addEventListener("click", () =>
  handle.setAttribute("aria-expanded", handle.getAttribute("aria-expanded") === "false"),
);
const TOOLS = {
  "zoom-in": () => zoom(ZOOM_STEP),
  "zoom-out": () => zoom(1 / ZOOM_STEP),
  fit,
  fold: () => foldAll(false),
  unfold: () => foldAll(true),
};
for (const [id, action] of Object.entries(TOOLS)) byId(id).addEventListener("click", action);

function fillChoices(key, choices) {
  const menu = byId(key);
  for (const [value, text] of choices) add(menu, "option", text, { value });
  menu.hidden = choices.length < 2;
  menu.addEventListener("change", () => {
    state[key] = menu.value;
    refresh();
  });
}

function start() {
  document.title = byId("title").textContent = data.title;
  for (const view of views) {
    const tab = button(byId("tabs"), view.name, () => changeView(view), "");
    add(tab, "small", view.nodes.filter((node) => node.role === "op" && node.op).length);
  }
  const measured = Object.entries(MEASURES).filter(([key]) => nodes.some((node) => node.measures?.[key]));
  const colours = [
    ["op", "op"],
    ...(views.length > 1 ? [["fate", "fate"]] : []),
    ...measured.map(([key, { title }]) => [key, title.toLowerCase()]),
  ];
  fillChoices(
    "colour",
    colours.map(([key, text]) => [key, `Colour: ${text}`]),
  );
  const targets = [...new Set(nodes.flatMap((node) => node.gaps.map(([target]) => target)))].filter(Boolean);
  fillChoices(
    "target",
    targets.length
      ? [["*", "Gaps: all targets"], ...targets.map((name) => [name, `Gaps: ${name}`]), ["", "Gaps: none"]]
      : [],
  );

  // A model that does not import opens at what is in the way.
  const obstacle = !location.hash && nodes.find((node) => node.gaps.some(([target]) => !target));
  show(obstacle ? { node: obstacle } : readAddress());
  if (obstacle) select(null);
  new ResizeObserver(() => pan(0, 0)).observe(canvas);
}

start();
