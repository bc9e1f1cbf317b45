// Moves the view, by mouse, touch and wheel. Each graph remembers the point at the middle of the canvas, and its scale.

const MAX_SCALE = 3,
  MARGIN = 64;
const COMFORTABLE = 0.6; // the least scale at which names are easy to read
const LEGIBLE = 0.4; // and that at which the ops still can be read
const FIRST_BOXES = 10; // about a screen of a chain
const TAP_SLACK = 6; // how far a finger may slip in a tap, in pixels
let drawn = null;

const fittingScale = ({ width, height }) =>
  Math.min(canvas.clientWidth / (width + 2 * MARGIN), canvas.clientHeight / (height + 2 * MARGIN), 1);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function lookAt(x, y, scale) {
  const scene = currentScene(),
    reach = [canvas.clientWidth / 2 / scale, canvas.clientHeight / 2 / scale];
  // Some of the graph always stays in view.
  x = clamp(x, -0.8 * reach[0], scene.width + 0.8 * reach[0]);
  y = clamp(y, -0.8 * reach[1], scene.height + 0.8 * reach[1]);
  state.graph.camera = { x, y, scale };
  stage.setAttribute("transform", `translate(${(reach[0] - x) * scale},${(reach[1] - y) * scale}) scale(${scale})`);
  const isCovered =
    drawn &&
    drawn.hasText === scale >= READABLE &&
    x - reach[0] >= drawn.left &&
    x + reach[0] <= drawn.right &&
    y - reach[1] >= drawn.top &&
    y + reach[1] <= drawn.bottom;
  if (isCovered) return;
  // Half a screen more on each side lets most moves go by without drawing.
  drawn = {
    left: x - 2 * reach[0],
    right: x + 2 * reach[0],
    top: y - 2 * reach[1],
    bottom: y + 2 * reach[1],
    hasText: scale >= READABLE,
  };
  draw(drawn, scale);
}

function redraw() {
  drawn = null;
  if (state.graph.camera) pan(0, 0);
  else openingView();
  drawLegend();
}

function pan(right, down) {
  const { x, y, scale } = state.graph.camera;
  lookAt(x + right / scale, y + down / scale, scale);
}

// About a point, given in pixels from the middle.
function zoom(factor, right = 0, down = 0) {
  const { x, y, scale } = state.graph.camera;
  const next = clamp(scale * factor, Math.min(fittingScale(currentScene()), READABLE), MAX_SCALE);
  lookAt(x + right / scale - right / next, y + down / scale - down / next, next);
}

function fit() {
  const scene = currentScene();
  lookAt(scene.width / 2, scene.height / 2, fittingScale(scene));
}

// A graph too large to read whole opens at its first boxes, or if those lie too far apart, at the very first.
function openingView() {
  const scene = currentScene();
  if (fittingScale(scene) >= COMFORTABLE || !scene.boxes.size) return fit();
  const cards = [...scene.boxes.values()].filter(({ item }) => !isFrame(item));
  const first = cards.sort((a, b) => a.top - b.top).slice(0, FIRST_BOXES);
  const left = Math.min(...first.map((box) => box.left));
  const width = largest(first, (box) => box.left + box.width) - left;
  const fitting = Math.min(canvas.clientWidth / (width + MARGIN), 1);
  const scale = fitting >= LEGIBLE ? fitting : 1;
  const x = fitting >= LEGIBLE ? left + width / 2 : first[0].left + first[0].width / 2;
  lookAt(x, first[0].top + (canvas.clientHeight / 2 - MARGIN) / scale, scale);
}

function bringIntoView(box, { always = false } = {}) {
  const { x, y, scale } = state.graph.camera,
    middle = [box.left + box.width / 2, box.top + box.height / 2];
  const isSeen =
    (Math.abs(middle[0] - x) + box.width / 2) * scale < canvas.clientWidth / 2 &&
    (Math.abs(middle[1] - y) + box.height / 2) * scale < canvas.clientHeight / 2;
  if (!isSeen || (always && scale < COMFORTABLE)) lookAt(...middle, always && scale < COMFORTABLE ? 1 : scale);
}

function fromMiddle({ clientX, clientY }) {
  const frame = canvas.getBoundingClientRect();
  return [clientX - frame.x - frame.width / 2, clientY - frame.y - frame.height / 2];
}

const pointers = new Map();
let tap = null;

// The middle of the fingers, and how far they are apart.
function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a[0] + b[0]) / 2, y: (a[1] + b[1]) / 2, spread: Math.hypot(a[0] - b[0], a[1] - b[1]) };
}

canvas.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId); // the element under the pointer may be drawn anew
  pointers.set(event.pointerId, fromMiddle(event));
  let element = event.target;
  while (element !== canvas && !actions.has(element)) element = element.parentNode;
  tap = pointers.size === 1 ? { action: actions.get(element) ?? (() => select(null)), at: fromMiddle(event) } : null;
});
canvas.addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip(),
    [x, y] = fromMiddle(event);
  if (tap && Math.hypot(x - tap.at[0], y - tap.at[1]) < TAP_SLACK) return;
  tap = null;
  pointers.set(event.pointerId, [x, y]);
  const after = grip();
  pan(before.x - after.x, before.y - after.y);
  if (before.spread && after.spread) zoom(after.spread / before.spread, after.x, after.y);
});
canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
canvas.addEventListener("pointerup", (event) => {
  if (pointers.delete(event.pointerId)) tap?.action();
  tap = null;
});
// A tap may open the panel under the finger, and the click that follows it would then land there.
canvas.addEventListener("touchend", (event) => event.cancelable && event.preventDefault());
canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    // A trackpad's pinch comes as a wheel with Ctrl. One notch of a mouse is far larger, so it is capped.
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 100), ...fromMiddle(event));
    else if (event.shiftKey) pan(event.deltaX + event.deltaY, 0);
    else pan(event.deltaX, event.deltaY);
  },
  { passive: false },
);
