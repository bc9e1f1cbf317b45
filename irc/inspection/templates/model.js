// The data that irc wrote, linked up, with the nodes of each graph sorted into groups by name scope.
// Text from the model only ever enters the page through textContent.

const MAX_SCOPE_DEPTH = 24; // deeper than any real model, and far from the limit of the stack
const OPENING_SIZE = 48; // about as many boxes as one takes in by scrolling a little

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { nodes, graphs, views } = data;

function add(parent, tag, text = "", attributes = {}) {
  const child = document.createElementNS(parent.namespaceURI, tag);
  child.textContent = text;
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return parent.appendChild(child);
}

function getOrMake(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

const largest = (items, measure = (x) => x) => items.reduce((most, item) => Math.max(most, measure(item)), 0);
const total = (items, measure) => items.reduce((sum, item) => sum + measure(item), 0);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Each item after those that it follows, cycles aside.
function depthFirst(starts, predecessors) {
  const order = [],
    entered = new Set(),
    stack = starts.map((item) => [item, false]).reverse();
  while (stack.length) {
    const [item, isReady] = stack.pop();
    if (isReady) order.push(item);
    if (isReady || entered.has(item)) continue;
    entered.add(item);
    stack.push([item, true]);
    for (const earlier of predecessors(item).toReversed()) stack.push([earlier, false]);
  }
  return order;
}

function linkUp() {
  const resolve = (ids = []) => ids.map((id) => nodes[id]);
  const edges = (pairs = []) => pairs.map(([id, tensor]) => ({ writer: nodes[id], tensor }));
  graphs.forEach((graph, id) =>
    Object.assign(graph, { id, owner: nodes[graph.owner], view: views[graph.view], nodes: [] }),
  );
  for (const view of views) Object.assign(view, { graph: graphs[view.graph], nodes: [] });
  nodes.forEach((node, id) =>
    Object.assign(node, {
      id,
      graph: graphs[node.graph],
      op: node.op ?? "",
      type: node.type ?? "",
      details: node.details ?? [],
      writes: node.writes ?? [node.name],
      gaps: node.gaps ?? [],
      operands: edges(node.operands),
      captures: edges(node.captures),
      regions: (node.regions ?? []).map((number) => graphs[number]),
      origin: resolve(node.origin)[0],
      sources: resolve(node.sources),
      readers: new Set(),
    }),
  );
  for (const node of nodes) {
    node.graph.nodes.push(node);
    node.graph.view.nodes.push(node);
    for (const writer of writersOf(node)) writer.readers.add(node);
    if (node.fate) Object.assign(node.fate, { into: resolve(node.fate.into), imported: resolve(node.fate.imported) });
  }
  for (const pass of data.passes) {
    pass.fates = Object.entries(pass.fates).map(([kind, ids]) => [kind, resolve(ids)]);
  }
}

// What lies in a group, or in the regions of a node. A constant is drawn inside its readers, not as a box.
const isGroup = (item) => "children" in item;
const isDrawn = (node) => node.role !== "constant";
const writersOf = (node) => [...node.operands, ...node.captures].map(({ writer }) => writer);
const partsOf = (item) => (isGroup(item) ? item.children : item.regions.map(rootOf));

function rootOf(graph) {
  return (graph.root ??= groupByScope(graph));
}

// The nodes of a graph, each after those that it reads. A loop of TensorFlow 1 is cut where it jumps back.
function inOrder(graph) {
  const isEarlier = (writer) => writer.graph === graph && !writer.op.endsWith("NextIteration");
  return (graph.order ??= depthFirst(graph.nodes, (node) => writersOf(node).filter(isEarlier)));
}

function commonScope(scopes) {
  const [first = []] = scopes,
    parting = first.findIndex((name, depth) => scopes.some((scope) => scope[depth] !== name));
  return parting < 0 ? first : first.slice(0, parting);
}

// Exporters name some nodes with no scope at all. Such a node joins the scope that lies both before and after it.
function scopesOf(graph) {
  const order = inOrder(graph).filter(isDrawn),
    before = new Map(),
    scopes = new Map();
  const isStray = (node) => node.role === "op" && !node.scope;
  for (const node of order) {
    const known = writersOf(node)
      .map((writer) => before.get(writer))
      .filter(Boolean);
    if (!isStray(node)) before.set(node, node.scope ?? []);
    else if (known.length) before.set(node, commonScope(known));
  }
  for (const node of order.toReversed()) {
    const around = [...node.readers]
      .map((reader) => scopes.get(reader) ?? [])
      .concat(before.has(node) ? [before.get(node)] : []);
    scopes.set(node, isStray(node) ? commonScope(around) : (node.scope ?? []));
  }
  return scopes;
}

function groupByScope(graph) {
  const makeGroup = (name) => ({ name, graph, children: [], inner: new Map(), isOpen: false });
  const root = makeGroup(""),
    scopes = scopesOf(graph);
  for (const node of graph.nodes.filter(isDrawn)) {
    let group = root;
    for (const name of (scopes.get(node) ?? []).slice(0, MAX_SCOPE_DEPTH)) {
      if (!group.inner.has(name)) group.children.push(getOrMake(group.inner, name, () => makeGroup(name)));
      group = group.inner.get(name);
    }
    group.children.push(node);
  }
  root.children = root.children.map(withoutLoneGroups);
  // A scope around every op tells nothing.
  const members = root.children.filter((item) => isGroup(item) || item.role === "op");
  if (members.length === 1 && isGroup(members[0])) {
    root.children = root.children.flatMap((item) => (item === members[0] ? item.children : [item]));
  }
  for (const group of (graph.groups = [root])) {
    for (const child of group.children) {
      child.parent = group;
      if (isGroup(child)) graph.groups.push(child);
    }
  }
  graph.groups.shift();
  root.isOpen = true;
  openOutermost(root);
  return root;
}

function withoutLoneGroups(item) {
  if (!isGroup(item)) return item;
  item.children = item.children.map(withoutLoneGroups);
  if (item.children.length > 1) return item;
  const [only] = item.children;
  if (isGroup(only)) only.name = `${item.name}/${only.name}`;
  return only;
}

// Whole levels open at once, so that like layers look alike.
function openOutermost(root) {
  let level = root.children.filter(isGroup),
    shown = root.children.length;
  while (level.length) {
    shown += total(level, (group) => group.children.length - 1);
    if (shown > OPENING_SIZE) return;
    for (const group of level) group.isOpen = true;
    level = level.flatMap((group) => group.children.filter(isGroup));
  }
}

// The box that shows a node: its own, or that of the outermost folded group around it.
function shownAs(node) {
  let shown = node;
  for (let group = node.parent; group; group = group.parent) if (!group.isOpen) shown = group;
  return shown;
}

function opCount(item) {
  return (item.opCount ??= Number(item.role === "op" && !!item.op) + total(partsOf(item), opCount));
}

// The targets that lack something in an item. The frontend is among them as "".
function lackingTargets(item) {
  item.lacking ??= new Set([
    ...(item.gaps ?? []).map(([target]) => target),
    ...(item.operands ?? []).flatMap(({ writer }) => (isDrawn(writer) ? [] : writer.gaps.map(([target]) => target))),
    ...partsOf(item).flatMap((part) => [...lackingTargets(part)]),
  ]);
  return item.lacking;
}

function withPrefix(amount, prefixes) {
  let step = 0;
  for (; amount >= 999.5 && step < prefixes.length - 1; step++) amount /= 1000;
  return `${Number(amount.toPrecision(3))} ${prefixes[step]}`;
}

const MEASURES = {
  flops: { title: "Cost", format: (count) => `${withPrefix(count, ["", "k", "M", "G", "T"])}FLOPs` },
  seconds: { title: "Measured time", format: (seconds) => `${withPrefix(seconds * 1e6, ["µ", "m", ""])}s` },
  error: {
    title: "Quantisation error",
    format: (share) => `${Number((share * 100).toPrecision(2))}% · ${Math.round(-20 * Math.log10(share))} dB`,
    isWorst: true,
  },
};

function amountOf(item, measure) {
  return getOrMake((item.amounts ??= new Map()), measure, () => {
    const own = item.measures?.[measure] ?? 0,
      parts = partsOf(item).map((part) => amountOf(part, measure));
    if (MEASURES[measure].isWorst) return Math.max(own, largest(parts));
    const onlyOneRuns = item.regions?.some(({ label }) => /^(then|branches)/.test(label));
    return own + (onlyOneRuns ? largest(parts) : total(parts, (amount) => amount));
  });
}

// Best first: the name itself, then another word that is equal, then a name's start or last part, then the rest.
function search(view, text) {
  const query = text.trim().toLowerCase(),
    ranks = [[], [], [], [], []];
  for (const node of query ? view.nodes : []) {
    node.words ??= [node.name, ...node.writes, node.op, ...node.sources.map(({ name }) => name)].map((word) =>
      word.toLowerCase(),
    );
    const [name] = node.words;
    if (!node.words.some((word) => word.includes(query)) || node.role === "outer" || node.role === "result") continue;
    const tests = [
      node.name === text.trim(),
      name === query,
      node.words.includes(query),
      name.startsWith(query) || name.endsWith(`/${query}`),
      true,
    ];
    ranks[tests.indexOf(true)].push(node);
  }
  return ranks.flat();
}

linkUp();
