// Sugiyama's layered layout, with Brandes and Köpf's method for the horizontal places. Each step is linear but for sorting.
// It runs in the page because unfolding a group changes the size of a box.

const ROW_GAP = 34,
  BOX_GAP = 22,
  WIRE_GAP = 12;
const SWEEPS = 4; // crossings seldom fall after these
// A wire costs a bend in each layer that it passes. Past these limits it goes round the side, which keeps time linear.
const MAX_SPAN = 300,
  BENDS_PER_BOX = 24,
  SPARE_BENDS = 2000;

// Boxes have a width and a height, and `edge` may pin one to the "top" or "bottom". A wire leads from one box to a set
// of `targets`. Each box gets `x` (its middle) and `row`. Each wire gets `bends`, one for each row that it passes, and
// keeps only the targets that it reaches through them.
function layOut(boxes, wires) {
  for (const box of boxes) Object.assign(box, { above: [], below: [] });
  const layerCount = assignLayers(boxes, wires);
  const all = [...boxes, ...addBends(wires, SPARE_BENDS + BENDS_PER_BOX * boxes.length)];
  const layers = orderLayers(all, layerCount);
  placeAcross(all, layers);
  let y = 0;
  for (const layer of layers) {
    const row = { top: y, bottom: y + largest(layer, (box) => box.height) };
    for (const box of layer) box.row = row;
    y = row.bottom + ROW_GAP;
  }
  return { width: largest(all, (box) => box.x + box.width / 2), height: Math.max(y - ROW_GAP, 0) };
}

// Each box goes as low as its readers allow, but one that nothing reads goes just below what it reads.
function assignLayers(boxes, wires) {
  const writers = new Map(boxes.map((box) => [box, []]));
  for (const { from, targets } of wires) for (const target of targets) writers.get(target).push(from);
  // Starting from the end cuts each cycle where it leads back.
  const order = depthFirst(boxes.toReversed(), (box) => writers.get(box));
  order.forEach((box, rank) => (box.rank = rank));
  const earlier = (box) => writers.get(box).filter((writer) => writer.rank < box.rank);
  const first = Number(boxes.some((box) => box.edge === "top"));
  for (const box of order)
    box.layer =
      box.edge === "top"
        ? 0
        : Math.max(
            first,
            largest(earlier(box), (writer) => writer.layer + 1),
          );
  const hasBottom = boxes.some((box) => box.edge === "bottom");
  const last = largest(boxes, (box) => box.layer + Number(hasBottom && !box.edge));
  const lowest = new Map();
  for (const box of order.toReversed()) {
    if (box.edge === "bottom") box.layer = last;
    else if (!box.edge && lowest.has(box)) box.layer = lowest.get(box);
    for (const writer of earlier(box)) lowest.set(writer, Math.min(lowest.get(writer) ?? last, box.layer - 1));
  }
  return last + 1;
}

function addBends(wires, budget) {
  const join = (upper, lower) => (upper.below.push(lower), lower.above.push(upper));
  const span = (wire) => largest([...wire.targets], (target) => target.layer - wire.from.layer);
  const keep = (wire, reach) => {
    const spans = (target) => target.layer > wire.from.layer && target.layer <= wire.from.layer + reach;
    wire.targets = new Set([...wire.targets].filter(spans));
  };
  for (const wire of wires) {
    keep(wire, MAX_SPAN);
    wire.span = span(wire);
  }
  for (const wire of wires.toSorted((a, b) => a.span - b.span)) {
    if (wire.span > budget) keep(wire, 1);
    const { from } = wire,
      count = Math.max(span(wire) - 1, 0);
    budget -= count;
    wire.bends = Array.from({ length: count }, (_, step) => ({
      width: 0,
      height: 0,
      layer: from.layer + step + 1,
      above: [],
      below: [],
      isBend: true,
    }));
    const chain = [from, ...wire.bends];
    wire.bends.forEach((bend, step) => join(chain[step], bend));
    for (const target of wire.targets) join(chain[target.layer - from.layer - 1], target);
  }
  return wires.flatMap((wire) => wire.bends);
}

function orderLayers(all, layerCount) {
  const layers = Array.from({ length: layerCount }, () => []);
  const ends = all.filter((box) => !box.below.length);
  for (const box of depthFirst(ends, (other) => other.above)) box.order = layers[box.layer].push(box) - 1;
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    for (const layer of sweep % 2 ? layers.toReversed() : layers) {
      // Boxes with no neighbour on that side stay where they are.
      const moving = layer.filter((box) => box[side].length),
        places = moving.map((box) => box.order);
      for (const box of moving) box.pull = total(box[side], (other) => other.order) / box[side].length;
      moving.sort((a, b) => a.pull - b.pull).forEach((box, index) => (layer[(box.order = places[index])] = box));
    }
  }
  return layers;
}

// The mean of the middle two of four placements, each of which leans to one corner.
function placeAcross(all, layers) {
  const placements = ["above", "below"].flatMap((side) =>
    [1, -1].map((direction) => {
      const rows = (side === "above" ? layers : layers.toReversed()).map((layer) =>
        direction > 0 ? layer : layer.toReversed(),
      );
      const blockOf = alignVertically(rows, side, direction),
        offsets = packBlocks(rows, blockOf);
      const width = largest(all, (box) => offsets.get(blockOf.get(box)) + box.width / 2);
      return { width, direction, at: (box) => offsets.get(blockOf.get(box)) };
    }),
  );
  const narrowest = Math.min(...placements.map(({ width }) => width));
  for (const box of all) {
    const places = placements
      .map(({ direction, at }) => (direction > 0 ? at(box) : narrowest - at(box)))
      .sort((a, b) => a - b);
    box.x = (places[1] + places[2]) / 2;
  }
  for (const layer of layers) drawInEnds(layer);
  const left = all.reduce((least, box) => Math.min(least, box.x - box.width / 2), Infinity);
  for (const box of all) box.x -= left;
}

const gapBetween = (a, b) => (a.width + b.width) / 2 + (a.width || b.width ? BOX_GAP : WIRE_GAP);

// The four placements can leave a box with edges on one side only far from its neighbours. It moves as near as it can.
function drawInEnds(layer) {
  for (const box of [...layer, ...layer.toReversed()]) {
    const others = [...box.above, ...box.below],
      [before, after] = [layer[box.order - 1], layer[box.order + 1]];
    if (!others.length || (box.above.length && box.below.length)) continue;
    const wanted = total(others, (other) => other.x) / others.length;
    box.x = Math.min(
      Math.max(wanted, before ? before.x + gapBetween(before, box) : -Infinity),
      after ? after.x - gapBetween(box, after) : Infinity,
    );
  }
}

// Joins each box to a median neighbour, in blocks that do not cross. Long wires come first, so that they run straight.
function alignVertically(rows, side, direction) {
  const blockOf = new Map(),
    place = (box) => box.order * direction;
  const continues = (box) => (box.isBend ? box[side].find((other) => other.isBend) : undefined);
  for (const row of rows) {
    const limits = [];
    for (let index = row.length - 1, limit = Infinity; index >= 0; index--) {
      limits[index] = limit;
      if (continues(row[index])) limit = place(continues(row[index]));
    }
    let taken = -Infinity;
    row.forEach((box, index) => {
      const others = box[side].toSorted((a, b) => place(a) - place(b));
      const medians = continues(box)
        ? [continues(box)]
        : others.slice((others.length - 1) >> 1, (others.length >> 1) + 1);
      const free = medians.filter((other) => place(other) > taken && place(other) < limits[index]);
      // Where there is a choice, a box lines up with a box and lets the wire bend.
      const chosen = free.find((other) => !other.isBend) ?? free[0];
      blockOf.set(box, chosen ? blockOf.get(chosen) : box);
      if (chosen) taken = place(chosen);
    });
  }
  return blockOf;
}

function packBlocks(rows, blockOf) {
  const before = new Map([...blockOf.values()].map((block) => [block, []]));
  const offsets = new Map();
  for (const row of rows) {
    row.forEach((box, index) => {
      const block = blockOf.get(box),
        other = row[index - 1];
      offsets.set(block, Math.max(offsets.get(block) ?? 0, box.width / 2));
      if (other) before.get(block).push([blockOf.get(other), gapBetween(other, box)]);
    });
  }
  for (const block of depthFirst([...before.keys()], (later) => before.get(later).map(([other]) => other))) {
    offsets.set(
      block,
      Math.max(
        offsets.get(block),
        largest(before.get(block), ([other, gap]) => offsets.get(other) + gap),
      ),
    );
  }
  return offsets;
}
