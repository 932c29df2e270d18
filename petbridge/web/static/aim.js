// A tap lands only on what the person aimed at:
// - a control marked `data-aim` ignores taps for a moment after it appears or moves;
// - a press that began before that moment ended does not count;
// - the second tap of a double tap never lands on another control than the first.

const SETTLE_MS = 800;
const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 30;
const CONTROLS = "button, label, summary, input, select, textarea, a";

const timers = new WeakMap();
let pressed = null;
let lastTap = null;

const isSettled = (control) => control.ariaDisabled === "false";

/** Make a control ignore taps for a moment, as when its meaning has changed. */
export function unsettle(control) {
  if (pressed === control) pressed = null;
  control.ariaDisabled = "true";
  clearTimeout(timers.get(control));
  timers.set(control, setTimeout(() => (control.ariaDisabled = "false"), SETTLE_MS));
}

/** For when the whole page is new to the eye, as when a panel over it closes. */
export const unsettleAll = () => document.querySelectorAll("[data-aim]").forEach(unsettle);

const places = () =>
  new Map([...document.querySelectorAll("[data-aim]")].map((c) => [c, c.getBoundingClientRect()]));

/** Run a change of the page, then unsettle the controls that it moved or added. */
export function moving(change) {
  const before = places();
  change();
  for (const [control, { x, y }] of places()) {
    const was = before.get(control);
    if (!was || Math.hypot(x - was.x, y - was.y) >= 1) unsettle(control);
  }
}

function isStrayTap({ target, timeStamp, detail, clientX: x, clientY: y }) {
  const control = target.closest(CONTROLS);
  const stray =
    lastTap !== null &&
    control !== lastTap.control &&
    // A label passes its click on to its input.
    !lastTap.control?.contains(control) &&
    (detail > 1 || timeStamp - lastTap.timeStamp < DOUBLE_TAP_MS) &&
    Math.hypot(x - lastTap.x, y - lastTap.y) < DOUBLE_TAP_PIXELS &&
    !isStillThere(lastTap);
  if (!stray) lastTap = { control, timeStamp, x, y };
  return stray;
}

/** If it is, the second tap went to a neighbour on purpose. */
const isStillThere = ({ control, x, y }) =>
  document.elementFromPoint(x, y)?.closest(CONTROLS) === control;

function onPress({ target }) {
  const control = target.closest("[data-aim]");
  pressed = control && isSettled(control) ? control : null;
}

function onClick(event) {
  // A key's click has no count.
  const byPointer = event.detail > 0;
  const control = event.target.closest("[data-aim]");
  const misses = control && !(isSettled(control) && (!byPointer || pressed === control));
  if ((byPointer && isStrayTap(event)) || misses) {
    event.preventDefault();
    event.stopPropagation();
  }
}

addEventListener("pointerdown", onPress, { capture: true });
addEventListener("click", onClick, { capture: true });
