// The panel: the model, a pass or a node.

const FIRST_ENTRIES = 16,
  MORE_ENTRIES = 200;
const panel = byId("panel");

function button(parent, text, action, classes = "link") {
  const element = add(parent, "button", text, { class: classes });
  element.addEventListener("click", action);
  return element;
}

const kindOf = (node) => (node.role === "op" ? node.op : node.role);
const nodeLink = (parent, node, text) => breakAtSlashes(button(parent, text, () => go({ node })));

function breakAtSlashes(element) {
  const parts = element.textContent.split(/(?<=\/)/);
  element.replaceChildren(...parts.flatMap((part) => [part, document.createElement("wbr")]));
}

function passLink(parent, name) {
  const pass = data.passes.find((other) => other.name === name);
  return pass ? button(parent, name, () => go({ pass })) : add(parent, "span", name);
}

function entry(parent, node, note = kindOf(node), text = node.name) {
  const line = add(parent, "p", "", { class: "entry" });
  nodeLink(line, node, text);
  add(line, "span", note);
}

// A heading and its entries, of which a long list shows only the first.
function list(heading, items, show = entry, parent = panel) {
  if (!items.length) return;
  const section = add(parent, "section");
  if (heading) add(section, "h3", heading);
  const extend = (start, count) => {
    items
      .slice(start, start + count)
      .forEach((item, index) => (show === entry ? entry(section, item) : show(section, item, start + index)));
    if (start + count >= items.length) return;
    const more = button(section, `${items.length - start - count} more…`, () => {
      more.remove();
      extend(start + count, MORE_ENTRIES);
    });
  };
  extend(0, FIRST_ENTRIES);
}

function table(rows) {
  const element = add(panel, "dl");
  return rows.map(([label, text]) => (add(element, "dt", label), add(element, "dd", text)));
}

function showPanel() {
  panel.replaceChildren();
  panel.scrollTop = 0;
  if (state.node || state.pass)
    button(panel, "×", () => select(null), "close").setAttribute("aria-label", "Back to the model");
  if (state.node) showNode(state.node);
  else if (state.pass) showPass(state.pass);
  else showModel();
}

// Rows with one label share a cell, and a long cell opens on a click.
function showSummary() {
  const rows = [];
  for (const [label, text] of data.summary) {
    if (rows.at(-1)?.[0] === label) rows.at(-1)[1] += `\n${text}`;
    else rows.push([label, text]);
  }
  table(rows).forEach((cell, index) => {
    const [label] = rows[index];
    if (label === "command") cell.className = "code command";
    if (!["input", "output", "ops", "optimised"].includes(label)) return;
    cell.className = "clipped";
    cell.addEventListener("click", () => (cell.className = ""));
  });
}

function showModel() {
  add(panel, "h2", "Model");
  if (state.graph.isOmitted)
    add(panel, "p", "This region is not drawn: the model's calls repeat too often.", { class: "note lacking" });
  showSummary();
  const { nodes: shown } = state.graph.view;
  list(
    "Unsupported",
    shown.filter((node) => node.gaps.some(([target]) => !target)),
  );
  const lacks = (node) =>
    node.gaps.map(([target]) => target).filter((target) => target && ["*", target].includes(state.target));
  list(
    "What targets lack",
    shown.filter((node) => lacks(node).length),
    (section, node) => entry(section, node, [...new Set(lacks(node))].join(", ")),
  );
  if (state.colour in MEASURES) {
    const { title, format } = MEASURES[state.colour],
      own = (node) => node.measures?.[state.colour] ?? 0;
    list(
      `${title}, highest first`,
      shown.filter(own).sort((a, b) => own(b) - own(a)),
      (section, node) => entry(section, node, format(own(node))),
    );
  }
  list("What each pass did", data.passes, (section, pass) => {
    const line = add(section, "p", "", { class: "entry" });
    passLink(line, pass.name);
    add(line, "span", pass.fates.map(([kind, members]) => `${members.length} ${kind}`).join(", "));
  });
  add(panel, "h3", "Keys");
  table([
    ["Arrows, + −", "Move and zoom"],
    ["F", "Fit"],
    ["/", "Search"],
    ["1 2 3", "Change stage"],
    ["Shift + ↑ ↓", "Follow an edge"],
    ["Enter, Esc", "Enter and leave a region"],
  ]);
}

function showPass(pass) {
  add(panel, "h2", pass.name);
  table(
    [
      ["IR ops fewer", pass.removed],
      ["IR ops more", pass.added],
    ].filter(([, text]) => text),
  );
  if (!pass.fates.length) add(panel, "p", "It decided the fate of no source node.", { class: "faint" });
  for (const [kind, members] of pass.fates) list(`${counted(members.length, "source node")} ${kind}`, members);
}

function showNode(node) {
  breakAtSlashes(add(panel, "h2", node.name));
  add(
    panel,
    "p",
    [kindOf(node), node.type, node.leftover && `left from training (${node.leftover})`].filter(Boolean).join(" · "),
    { class: "faint" },
  );
  for (const [target, reason] of node.gaps) {
    add(panel, "p", target ? `The ${target} target lacks ${reason}` : `irc cannot import ${reason}`, {
      class: `note ${target ? "lacking" : "unsupported"}`,
    });
  }
  const measures = Object.entries(MEASURES).filter(([key]) => amountOf(node, key));
  table([
    ...(node.value ? [["Value", node.value]] : []),
    ...measures.map(([key, { title, format }]) => [title, format(amountOf(node, key))]),
  ]);
  if (node.fate) showFate(node);
  list("Regions", node.regions, (section, graph) => {
    const line = add(section, "p", "", { class: "entry" });
    button(line, graph.label, () => go({ graph }));
    add(line, "span", counted(opCount(rootOf(graph)), "node"));
  });
  list("From the source", node.sources, (section, source) =>
    entry(section, source, `${kindOf(source)}, ${source.fate.kind}`),
  );
  const showOperand = (section, { writer, tensor }, prefix) => {
    const type = writer.writes[0] === tensor ? writer.type : "";
    entry(section, writer, writer.value ? `${type} = ${writer.value}` : type || kindOf(writer), prefix + tensor);
  };
  list("Operands, in order", node.operands, (section, operand, index) =>
    showOperand(section, operand, `${index + 1}. `),
  );
  list("Its regions also read", node.captures, (section, operand) => showOperand(section, operand, ""));
  if (node.origin) list(node.role === "outer" ? "Comes from outside" : "In the next round, it is", [node.origin]);
  list("Read by", [...node.readers]);
  if (node.details.length) add(panel, "h3", "Attributes");
  for (const line of node.details) add(panel, "p", line, { class: "code" });
  if (node.writes.length > 1 || node.writes[0] !== node.name)
    list("Results", node.writes, (section, name) => add(section, "p", name));
  if (node.fullType) list("Exact type", [node.fullType], (section, text) => add(section, "p", text, { class: "code" }));
}

function showFate(node) {
  const { kind, text, by, into, imported, steps } = node.fate;
  const note = add(panel, "div", "", { id: "fate", class: `note ${kind}` });
  add(note, "strong", text);
  if (by.length) {
    const line = add(note, "p", by[0] === "import" ? "at " : "by ", { class: "by" });
    by.forEach((name, index) => (index && line.append(", "), passLink(line, name)));
  }
  list(
    "",
    into,
    (section, successor) => {
      // An optimised node has the name of its result, which may be that of the very node that it absorbed.
      const host =
        kind !== "kept" && successor.sources.find((source) => source !== node && source.fate.kind === "kept");
      const title = host ? `the optimised ${host.name}` : "optimised";
      entry(section, successor, title, `${kindOf(successor)} ${successor.name}`);
    },
    note,
  );
  if (node.isAmbiguous) add(note, "p", "Several nodes have this name, and this is about them all.", { class: "faint" });
  if (node.role !== "op") return;
  list("Imported as", imported);
  list("Passes that changed it", steps, (section, [name, change]) => {
    const line = add(section, "p", "", { class: "entry" });
    passLink(line, name);
    add(line, "span", change);
  });
}
