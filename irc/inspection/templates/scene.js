// Works out what each box says, and where the boxes and edges of a graph lie as it is now folded.
// Each open group is laid out alone. An edge that crosses its frame passes through a gate at its top or bottom.

const PADDING = 12,
  HEAD_HEIGHT = 42,
  PORT_HEIGHT = 28,
  LINE_HEIGHT = 15,
  DOOR_HEIGHT = 30,
  FRAME_HEAD = 30,
  FRAME_MARGIN = 18;
const MAX_LETTERS = 30,
  MAX_CONSTANT_LINES = 4,
  OPERAND_GAP = 18,
  TRACK_GAP = 9,
  TRACKS = 6;
const SIGNS = new Map(
  Object.entries({
    add: "+",
    addv2: "+",
    sub: "−",
    mul: "×",
    div: "÷",
    realdiv: "÷",
    truediv: "÷",
    floordiv: "//",
    mod: "mod",
    floormod: "mod",
    pow: "^",
    matmul: "@",
    less: "<",
    lt: "<",
    greater: ">",
    gt: ">",
    equal: "=",
    eq: "=",
    notequal: "≠",
    ne: "≠",
    lessequal: "≤",
    lessorequal: "≤",
    le: "≤",
    greaterequal: "≥",
    greaterorequal: "≥",
    ge: "≥",
  }),
);

const ruler = document.createElement("canvas").getContext("2d"),
  knownWidths = new Map();

function textWidth(text, font = "11px") {
  return getOrMake(knownWidths, `${font} ${text}`, () => {
    ruler.font = `${font} system-ui, sans-serif`;
    return ruler.measureText(text).width;
  });
}

const titleWidth = (text) => textWidth(text, "600 13px");
const shorten = (text, length = MAX_LETTERS) => (text.length > length ? `…${text.slice(1 - length)}` : text);
const lastPart = (name) => name.split("/").findLast(Boolean) ?? name;
const plainOp = (node) =>
  node.op
    .toLowerCase()
    .replace(/^(aten|python)(::|\.)/, "")
    .replaceAll("_", "");
const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

// `1×3×224` for `float32[1, 3, 224]`.
function shapeText(type) {
  const sizes = type.match(/\[(.+)\]$/)?.[1].split(/, (?![^(]*\))/) ?? [];
  const brief = (size) => size.replace(/[A-Za-z_]\w{6,}(?![\w(])/g, (name) => `${name.slice(0, 5)}…`);
  return sizes.map((size) => (/ [-+/]/.test(size) ? `(${brief(size)})` : brief(size))).join("×");
}

// A shape comes with its dtype and in angle brackets, so that it is never taken for a value.
const typeText = ({ type }) =>
  shapeText(type) ? `${type.split("[")[0]}⟨${shapeText(type)}⟩` : type.split("[")[0] || "constant";

// `k − x` for an op with a sign, else the constant operands with their positions.
function operandLines(node) {
  const sign = SIGNS.get(plainOp(node));
  // PyTorch holds a number as an attribute.
  const numbers = node.details.flatMap((line) => line.match(/^(?:other|exponent) = (.*)/)?.[1] ?? []);
  if (sign && node.operands.length + numbers.length === 2) {
    const term = ({ writer, tensor }) =>
      isDrawn(writer)
        ? shorten(lastPart(tensor).replace(/_output_0$/, ""), 14)
        : clip(writer.value ?? typeText(writer), 24);
    return [[...node.operands.map(term), ...numbers].join(` ${sign} `)];
  }
  const runs = [];
  node.operands.forEach(({ writer }, index) => {
    const isWeights = /\..*,.*,/.test(writer.value); // a few of their digits would tell nothing
    const text = writer.value && !isWeights ? `= ${writer.value}` : typeText(writer),
      last = runs.at(-1);
    if (isDrawn(writer)) return;
    if (last?.text === text && last.end === index) last.end++;
    else runs.push({ text, start: index + 1, end: index + 1 });
  });
  const lines = runs.map(({ text, start, end }) =>
    clip(`#${start}${end > start ? `–${end}` : ""} ${text}`, MAX_LETTERS),
  );
  return lines.length > MAX_CONSTANT_LINES ? [...lines.slice(0, MAX_CONSTANT_LINES - 1), "…"] : lines;
}

// A node's name without the scopes that the frames around it show.
function localName(node) {
  let depth = 0;
  for (let group = node.parent; group?.parent; group = group.parent) depth += group.name.split("/").length;
  // A convolution that absorbed a batch norm has the norm's name, but people know it by its own.
  const { name } = node.sources.find((source) => source.role === "op" && source.fate.kind === "kept") ?? node;
  const parts = name.split("/").filter(Boolean);
  return node.scope
    ? parts
        .slice(Math.min(depth, parts.length - 1))
        .slice(-2)
        .join("/")
    : name;
}

function faceOf(item) {
  if (item.face) return item.face;
  const isPort = !isGroup(item) && item.role !== "op";
  const title = shorten(isGroup(item) || isPort ? item.name : item.op || "alias");
  const caption = isGroup(item) ? counted(opCount(item), "node") : isPort ? item.role : shorten(localName(item));
  const lines = isGroup(item) || isPort ? [] : operandLines(item);
  const doors = (item.regions ?? []).map((graph) => ({
    graph,
    text: `${shorten(graph.label)} · ${opCount(rootOf(graph))}  ›`,
  }));
  const widths = [caption, ...lines]
    .map((text) => textWidth(text))
    .concat(doors.map(({ text }) => textWidth(text, "12px") + 16));
  const content = isPort
    ? titleWidth(title) + textWidth(caption) + 12
    : Math.max(largest(widths), titleWidth(title) + (isGroup(item) ? 22 : 0), 64);
  const height = isPort
    ? PORT_HEIGHT
    : HEAD_HEIGHT + lines.length * LINE_HEIGHT + doors.length * DOOR_HEIGHT + (doors.length ? 4 : 0);
  return (item.face = { isPort, title, caption, lines, doors, width: Math.ceil(content) + 2 * PADDING, height });
}

function edgesOf(graph) {
  const edges = [],
    seen = new Map();
  const connect = (writer, reader, kind, offset = 0) => {
    const from = shownAs(writer),
      to = shownAs(reader),
      known = getOrMake(seen, from, () => new Set());
    if (from === to || ((isGroup(from) || isGroup(to)) && known.has(to))) return;
    known.add(to);
    edges.push({ from, to, kind, offset: isGroup(to) ? 0 : offset });
  };
  for (const node of graph.nodes.filter(isDrawn)) {
    const drawn = [...node.operands, ...node.captures].filter(({ writer }) => isDrawn(writer));
    const captured = new Set(node.captures),
      gap = Math.min(OPERAND_GAP, (faceOf(node).width - 2 * PADDING) / drawn.length);
    drawn.forEach((operand, index) => {
      const kind = operand.writer.op.endsWith("NextIteration") ? "loop" : captured.has(operand) ? "captured" : "";
      // Edges arrive from left to right in the order of the operands.
      connect(operand.writer, node, kind, (index - (drawn.length - 1) / 2) * gap);
    });
    if (node.role === "argument" && node.origin) connect(node.origin, node, "loop");
  }
  return edges;
}

// The open groups from the root down to an item, and then the item.
function lineOf(item) {
  const line = [];
  for (; item; item = item.parent) line.push(item);
  return line.reverse();
}

function buildScene(graph) {
  const root = rootOf(graph),
    boxes = new Map(),
    levels = new Map();
  const ranks = new Map(inOrder(graph).map((node, rank) => [node, rank]));
  const lastRank = (item) => (item.lastRank ??= isGroup(item) ? largest(item.children, lastRank) : ranks.get(item));
  const open = [root];
  for (const group of open) {
    const members = group.children
      .toSorted((a, b) => lastRank(a) - lastRank(b))
      .map((item) => getOrMake(boxes, item, () => ({ item })));
    levels.set(group, { members, gates: [], wires: new Map(), exits: new Map() });
    for (const item of group.children) if (item.isOpen) open.push(item);
  }

  const edges = edgesOf(graph);
  for (const edge of edges) {
    // A loop's edge is laid out as if it led forward, on a wire of its own.
    edge.legs =
      edge.kind === "loop"
        ? legsOf(edge.to, edge.from, edge, boxes, levels)
        : legsOf(edge.from, edge.to, edge.from, boxes, levels);
  }
  for (const box of boxes.values())
    Object.assign(box, { width: faceOf(box.item).width, height: faceOf(box.item).height });
  for (const group of open.toReversed()) {
    const level = levels.get(group),
      box = boxes.get(group);
    level.size = layOut([...level.gates, ...level.members], [...level.wires.values()]);
    if (!box) continue;
    // A row of gates brings its own gap.
    level.top = FRAME_HEAD - (level.gates.some(({ edge }) => edge === "top") ? ROW_GAP / 2 : -4);
    box.width = Math.max(level.size.width + 2 * FRAME_MARGIN, faceOf(group).width + 24);
    box.height = level.top + level.size.height + (level.exits.size ? 0 : FRAME_MARGIN);
  }
  for (const group of open) {
    const level = levels.get(group),
      frame = boxes.get(group);
    level.origin = frame ? [frame.left + (frame.width - level.size.width) / 2, frame.top + level.top] : [0, 0];
    for (const box of level.members)
      Object.assign(box, { left: level.origin[0] + box.x - box.width / 2, top: level.origin[1] + box.row.top });
  }
  const scene = { boxes, edges, ...levels.get(root).size, tracksUsed: 0 };
  for (const edge of edges) route(edge, scene);
  return scene;
}

// An edge has a leg in each group that it passes. Edges with the same key share their wires and gates.
function legsOf(from, to, key, boxes, levels) {
  const up = lineOf(from),
    down = lineOf(to),
    legs = [];
  const fork = up.findIndex((item, depth) => item !== down[depth]);
  const gate = (level, edge) => level.gates[level.gates.push({ width: 0, height: 0, edge }) - 1];
  const addLeg = (level, start, target) => {
    const wire = getOrMake(level.wires, key, () => ({ from: start(), targets: new Set() }));
    wire.targets.add(target);
    legs.push({ level, wire, target });
  };
  for (let depth = up.length - 2; depth >= fork; depth--) {
    const level = levels.get(up[depth]);
    addLeg(
      level,
      () => boxes.get(up[depth + 1]),
      getOrMake(level.exits, key, () => gate(level, "bottom")),
    );
  }
  addLeg(levels.get(up[fork - 1]), () => boxes.get(up[fork]), boxes.get(down[fork]));
  for (let depth = fork; depth < down.length - 1; depth++) {
    const level = levels.get(down[depth]);
    addLeg(level, () => gate(level, "top"), boxes.get(down[depth + 1]));
  }
  return legs;
}

function route(edge, scene) {
  const from = scene.boxes.get(edge.from),
    to = scene.boxes.get(edge.to);
  const isDirect = edge.legs.every(({ wire, target }) => wire.targets.has(target));
  const isUpward = isDirect && edge.kind === "loop",
    [upper, lower] = isUpward ? [to, from] : [from, to];
  const [leaving, arriving] = isUpward ? [upper.width / 2 - PADDING, lower.width / 2 - PADDING] : [0, edge.offset];
  const start = [upper.left + upper.width / 2 + leaving, upper.top + upper.height],
    end = [lower.left + lower.width / 2 + arriving, lower.top];
  edge.path = isDirect ? smoothPath(pointsOf(edge, start, end)) : sidePath(start, end, scene);
  edge.arrow = isUpward ? `M${start}l-4,7h8z` : `M${end}l-3.2,-6h6.4z`;
  Object.assign(edge, { top: Math.min(start[1], end[1]) - ROW_GAP, bottom: Math.max(start[1], end[1]) + ROW_GAP });
}

// Wires run straight through a row, and turn only in the gaps between rows.
function pointsOf({ legs }, start, end) {
  const points = [start];
  for (const { level, wire, target } of legs) {
    const [left, top] = level.origin,
      { from } = wire;
    if (from.edge) points.push([left + from.x, top - level.top], [left + from.x, top]);
    else points.push([points.at(-1)[0], top + from.row.bottom]);
    for (const { x, row } of [
      ...wire.bends.slice(0, target.layer - from.layer - 1),
      ...(target.edge ? [target] : []),
    ]) {
      points.push([left + x, top + row.top], [left + x, top + row.bottom]);
    }
  }
  return [...points, [end[0], end[1] - 6], end];
}

function smoothPath(points) {
  let path = `M${points[0]}`;
  for (let index = 1; index < points.length; index++) {
    const [x0, y0] = points[index - 1],
      [x, y] = points[index],
      middle = (y0 + y) / 2;
    if (x !== x0) path += `C${x0},${middle} ${x},${middle} ${x},${y}`;
    else if (points[index + 1]?.[0] !== x) path += `V${y}`;
  }
  return path;
}

// For an edge that leads back from one group to another, or very far: a track beside the whole graph.
function sidePath([x0, y0], [x, y], scene) {
  const track = scene.tracksUsed++ % TRACKS,
    side = scene.width + BOX_GAP + track * TRACK_GAP,
    clearance = 16 + 2 * track;
  const r = 6,
    turn = y < y0 ? -r : r,
    below = y0 + clearance,
    above = y - clearance;
  return `M${x0},${y0}V${below - r}q0,${r} ${r},${r}H${side - r}q${r},0 ${r},${turn}V${above - turn}q0,${turn} ${-r},${turn}H${x + r}q${-r},0 ${-r},${r}V${y}`;
}
