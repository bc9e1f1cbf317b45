// Draws the part of the scene that is near the view.

const READABLE = 0.3; // below this scale text is left out, since laying it out is what makes a large drawing slow
const FAMILIES = Object.entries({
  quantisation: /quant|^cast|unpack/,
  layer:
    /conv(?!ert)|dense|gemm|matmul|linear|fullyconnected|innerproduct|einsum|lstm|gru|rnn|attention|embed|^(add|b)?mm$/,
  norm: /norm|lrn|^scale$/,
  activation: /elu|sigmoid|logistic|tanh|softmax|softplus|swish|silu|mish|^clip|^activation/,
  pool: /pool|reduce|^mean|^sum|resize|upsampl/,
  movement:
    /shape|transpose|permute|squeeze|concat|slice|split|gather|scatter|pad|flatten|expand|tile|pack|view|^cat$|stack|select$/,
  control: /^(if|while|loop|scan|switch|merge|enter|exit|nextiteration|loopcond|guard)$/,
});

// What the page now shows.
const state = { graph: null, node: null, pass: null, colour: "op", target: "*", marked: [] };
const canvas = byId("canvas"),
  stage = byId("scene");
const actions = new WeakMap(); // what a tap on an element does

const familyOf = (node) =>
  node.regions.length ? "control" : (FAMILIES.find(([, pattern]) => pattern.test(plainOp(node)))?.[0] ?? "plain");
const isFrame = (item) => isGroup(item) && item.isOpen;

function currentScene() {
  return (state.graph.scene ??= buildScene(state.graph));
}

// The box in the present graph that holds a node, however deep in regions that is.
function boxFor(node) {
  if (!isDrawn(node)) node = [...node.readers][0];
  while (node && node.graph !== state.graph) node = node.graph.owner;
  return node && currentScene().boxes.get(shownAs(node));
}

function hottest() {
  return largest([...currentScene().boxes.keys()], (item) => (isFrame(item) ? 0 : amountOf(item, state.colour)));
}

function draw(area, scale) {
  const { boxes, edges } = currentScene();
  const look = {
    hasText: scale >= READABLE,
    selected: state.node && boxFor(state.node)?.item,
    marked: new Set(state.marked.map((node) => boxFor(node)?.item)),
    hottest: state.colour in MEASURES ? hottest() : 0,
  };
  stage.replaceChildren();
  stage.setAttribute("class", look.hasText ? "" : "far");
  const [frames, wires, cards] = [1, 2, 3].map(() => add(stage, "g"));
  const touches = (edge) => edge.from === look.selected || edge.to === look.selected;
  const near = edges.filter((edge) => edge.bottom > area.top && edge.top < area.bottom);
  for (const edge of [...near.filter((other) => !touches(other)), ...near.filter(touches)]) {
    const classes = `${edge.kind} ${touches(edge) ? "selected" : ""}`;
    add(wires, "path", "", { d: edge.path, class: `edge ${classes}` });
    if (look.hasText) add(wires, "path", "", { d: edge.arrow, class: `arrow ${classes}` });
  }
  for (const box of boxes.values()) {
    if (
      box.top > area.bottom ||
      box.top + box.height < area.top ||
      box.left > area.right ||
      box.left + box.width < area.left
    )
      continue;
    if (isFrame(box.item)) drawFrame(frames, cards, box, look);
    else drawCard(cards, box, look);
  }
}

function placed(parent, box, classes) {
  return add(parent, "g", "", {
    class: classes.filter(Boolean).join(" "),
    transform: `translate(${box.left},${box.top})`,
  });
}

function drawFrame(back, front, box, look) {
  const { item, width, height } = box,
    { title } = faceOf(item);
  add(placed(back, box, ["frame"]), "rect", "", { class: "outline", width, height, rx: 10 });
  const toggle = add(placed(front, box, ["frame"]), "g", "", { class: "toggle" });
  add(toggle, "rect", "", { width, height: FRAME_HEAD });
  if (look.hasText) add(toggle, "text", `▾ ${title}`, { class: "title", x: PADDING, y: 20 });
  actions.set(toggle, () => toggleGroup(item));
}

function drawCard(parent, box, look) {
  const { item, width, height } = box,
    face = faceOf(item);
  const lacking = [...lackingTargets(item)].filter((target) => ["*", target].includes(state.target) || !target);
  const amount = look.hottest && amountOf(item, state.colour);
  const hue =
    state.colour in MEASURES
      ? "heat"
      : isGroup(item)
        ? "plain"
        : state.colour === "fate"
          ? (item.fate?.kind ?? "plain")
          : familyOf(item);
  const element = placed(parent, box, [
    isGroup(item) ? "group" : "node",
    hue,
    face.isPort && `port ${item.role}`,
    item.leftover && "leftover",
    lacking.includes("") ? "unsupported" : lacking.length && "lacking",
    look.marked.has(item) && "match",
    look.selected === item && "selected",
  ]);
  // The root lets middling nodes show beside one that dwarfs them.
  if (hue === "heat") element.style.setProperty("--tint", `${amount && 70 * Math.sqrt(amount / look.hottest)}%`);
  actions.set(element, isGroup(item) ? () => toggleGroup(item) : () => select(item));
  if (isGroup(item) && look.hasText) add(element, "rect", "", { class: "card", x: 3, y: 3, width, height, rx: 8 });
  add(element, "rect", "", { class: "card", width, height, rx: face.isPort ? height / 2 : 8 });
  if (!look.hasText) return;

  add(element, "title", item.name);
  add(element, "text", isGroup(item) ? `▸ ${face.title}` : face.title, { class: "title", x: PADDING, y: 18.5 });
  add(
    element,
    "text",
    face.caption,
    face.isPort ? { x: width - PADDING, y: 18, "text-anchor": "end" } : { x: PADDING, y: 33 },
  );
  face.lines.forEach((line, index) =>
    add(element, "text", line, { class: "row", x: PADDING, y: 33 + LINE_HEIGHT * (index + 1) }),
  );
  face.doors.forEach(({ graph, text }, index) => {
    const y = HEAD_HEIGHT + face.lines.length * LINE_HEIGHT + index * DOOR_HEIGHT,
      door = add(element, "g", "", { class: "door" });
    add(door, "rect", "", { x: 8, y, width: width - 16, height: DOOR_HEIGHT - 4, rx: 6 });
    add(door, "text", text, { x: 16, y: y + 17 });
    actions.set(door, () => go({ graph }));
  });
  const shape =
    item.type && item.role !== "output" && item.writes.length === 1 ? clip(shapeText(item.type), MAX_LETTERS) : "";
  if (shape) add(element, "text", shape, { class: "shape", x: width / 2 + 6, y: height + 12 });
  if (amount) drawBadge(element, MEASURES[state.colour].format(amount), width, -8, "");
  if (lacking.length)
    drawBadge(element, gapText(lacking, partsOf(item).length), width, amount ? height - 8 : -8, "gap");
}

function gapText(targets, isInside) {
  if (targets.includes("")) return isInside ? "holds unsupported" : "unsupported";
  return targets.length > 2 ? `not on ${targets.length} targets` : `not on ${targets.join(", ")}`;
}

function drawBadge(parent, text, right, y, kind) {
  const width = textWidth(text, "600 10px") + 12,
    left = right + BOX_GAP - 4 - width,
    badge = add(parent, "g", "", { class: `badge ${kind}` });
  add(badge, "rect", "", { x: left, y, width, height: 15, rx: 7.5 });
  add(badge, "text", text, { x: left + width / 2, y: y + 11 });
}

function drawLegend() {
  const legend = byId("legend");
  legend.replaceChildren();
  if (state.colour === "fate") {
    const kinds = new Set(state.graph.nodes.filter((node) => node.role === "op").map((node) => node.fate?.kind));
    for (const kind of kinds) if (kind) add(legend, "span", kind, { class: `key ${kind}` });
  } else if (state.colour in MEASURES) {
    const { title, format } = MEASURES[state.colour],
      most = hottest();
    add(legend, "span", most ? `${title}: up to ${format(most)}` : `${title}: none in this graph`);
    if (most) add(legend, "span", "", { class: "ramp heat" });
  }
}
