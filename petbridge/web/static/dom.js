// Building the page. Strings only ever become text nodes, so nothing is taken for markup.

export const byId = (id) => document.getElementById(id);

/** `h("p.note", {title}, "text", child)`. Empty attributes and children are left out. */
export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export const code = (text) => h("code", {}, text);

/** A sentence of the hub's or our own, with its `commands` set as code. */
export const prose = (text) => text.split("`").map((part, n) => (n % 2 ? code(part) : part));

/** Writing the same text again would drop a selection, and be read out once more. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

/** Replace an element's children with `draw()`, unless `data` is what they already show. */
export function redraw(element, data, draw) {
  const signature = JSON.stringify(data);
  if (drawn.get(element) === signature) return;
  drawn.set(element, signature);
  element.replaceChildren(...draw().filter(Boolean));
}

/** Keeps an element for each key, so that focus and hover outlive a change of the list. */
export class KeyedList {
  #elements = new Map();

  constructor(parent) {
    this.parent = parent;
  }

  /** Each item has a `key`, a `create()` for its element, and perhaps an `update(element)`. */
  show(items) {
    const focused = document.activeElement;
    const earlier = this.#elements;
    this.#elements = new Map(items.map((item) => [item.key, earlier.get(item.key) ?? item.create()]));
    for (const [key, element] of earlier) if (!this.#elements.has(key)) element.remove();
    let place = this.parent.firstElementChild;
    for (const item of items) {
      const element = this.#elements.get(item.key);
      item.update?.(element);
      if (element === place) place = place.nextElementSibling;
      else this.parent.insertBefore(element, place);
    }
    if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  }
}

/** Calls of the result, however many, run `work` soon and one at a time. */
export function merged(work, delay) {
  let state = "idle";
  async function run() {
    state = "running";
    try {
      await work();
    } finally {
      const again = state === "again";
      state = "idle";
      if (again) ask();
    }
  }
  function ask() {
    if (state === "running") state = "again";
    if (state !== "idle") return;
    state = "due";
    // Not an animation frame: a hidden tab gets none, and its title must stay true.
    setTimeout(run, delay);
  }
  return ask;
}
