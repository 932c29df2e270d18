// Open approvals. A click must only ever answer the request that the person was looking at:
// - a new card goes below the others;
// - a closed card keeps its place while the pointer is over the cards;
// - buttons that have just appeared or moved ignore clicks for a moment.

import { explain, post } from "./api.js";
import { byId, code, h, setText, toast } from "./dom.js";
import { model, project } from "./model.js";
import { age } from "./time.js";

const ARMING_MS = 800;
const LINGER_MS = 1500;
const OUTCOMES = { allow: "Allowed", deny: "Denied" };

const section = byId("approvals");
const pointers = [byId("to-approvals"), byId("panel-approvals")];
const cards = new Map();
// Touch has no hover: a tap would leave `:hover` on for good.
let pointerInside = false;
let inView = true;

class Card {
  #armed = false;
  #timer;
  #answering = false;
  closedAt = null;

  constructor(approval) {
    this.id = approval.id;
    this.operator = model.operator;
    this.buttons = [
      h("button", { click: () => this.#answer("deny") }, "Deny"),
      h("button.primary", { click: () => this.#answer("allow") }, "Allow"),
    ];
    this.note = h("span.note", { role: "status" });
    this.detail = approval.detail && h("pre", { tabindex: "0" }, approval.detail);
    this.element = h(
      "article.card.approval",
      { "data-id": approval.id },
      heading(approval),
      this.detail,
      h("div.actions", {}, this.note, ...(this.operator ? this.buttons : [])),
    );
  }

  /** Once it is on the page, and so has a size. */
  annotate() {
    if (!this.operator) {
      const [signIn, approve] = ["petbridge open", `petbridge approve ${this.id}`].map(code);
      this.note.append("Run ", signIn, " to answer here, or ", approve, ".");
    } else if (this.detail && this.detail.scrollHeight > this.detail.clientHeight) {
      this.note.append("There is more: scroll to read it all.");
    }
  }

  get top() {
    return this.buttons[0].getBoundingClientRect().top;
  }

  disarm() {
    this.#arm(false);
    if (this.closedAt === null) this.#timer = setTimeout(() => this.#arm(true), ARMING_MS);
  }

  close() {
    if (this.closedAt !== null) return;
    this.closedAt = performance.now();
    this.disarm();
    this.element.style.height = `${this.element.getBoundingClientRect().height}px`;
    this.element.classList.add("closed");
    if (!this.#answering) this.note.textContent = "No longer waiting";
    setTimeout(sweep, LINGER_MS + 20);
  }

  #arm(armed) {
    clearTimeout(this.#timer);
    this.#armed = armed;
    for (const button of this.buttons) button.setAttribute("aria-disabled", !armed);
  }

  async #answer(decision) {
    if (!this.#armed || this.#answering) return;
    this.#answering = true;
    try {
      await post(`approvals/${this.id}`, { decision, surface: "dashboard" });
      this.note.textContent = OUTCOMES[decision];
    } catch (error) {
      this.#answering = false;
      toast(explain(error));
    }
  }
}

function heading({ agent: key, name, source, tool, time }) {
  const agent = model.agents.get(key);
  const place = project(agent?.workspace ?? "");
  const origin = [source, place !== name && place, agent?.host].filter(Boolean).join(" · ");
  return h(
    "header",
    {},
    h("span.glyph", { "data-state": "waiting" }),
    h("h2", {}, h("bdi", {}, name ?? "An agent"), h("span", {}, " asks to use "), h("bdi", {}, tool)),
    h("span.origin", {}, origin),
    age(time),
  );
}

/** Run a change of the page, then disarm the buttons that it moved or added. */
export function guardApprovals(change) {
  const before = new Map([...cards.values()].map((card) => [card, card.top]));
  change();
  for (const card of cards.values()) {
    if (!(Math.abs(card.top - before.get(card)) < 1)) card.disarm();
  }
}

export function showApprovals() {
  for (const [id, card] of cards) {
    const open = model.approvals.has(id);
    // It is back after a break in the stream, or the viewer has signed in or out.
    if (open && (card.closedAt !== null || card.operator !== model.operator)) remove(card);
    if (!open) card.close();
  }
  for (const [id, approval] of model.approvals) {
    if (cards.has(id)) continue;
    const card = new Card(approval);
    cards.set(id, card);
    section.append(card.element);
    card.annotate();
  }
  showPointers();
}

/** Say so when a request is scrolled out of sight, or is behind an agent's panel. */
function showPointers() {
  const open = model.approvals.size;
  byId("to-approvals").hidden = !open || inView;
  byId("panel-approvals").hidden = !open;
  for (const pointer of pointers) setText(pointer, `${open} to approve`);
}

function remove(card) {
  card.element.remove();
  cards.delete(card.id);
}

/** Closed cards above an open one stay while the pointer is here. Those at the end move nothing. */
function sweep() {
  guardApprovals(() => {
    let holding = false;
    for (const card of [...cards.values()].reverse()) {
      if (card.closedAt === null) holding = pointerInside;
      else if (!holding && performance.now() - card.closedAt >= LINGER_MS) remove(card);
    }
  });
}

new IntersectionObserver((sightings) => {
  inView = sightings.at(-1).isIntersecting;
  showPointers();
}).observe(section);

for (const pointer of pointers) {
  pointer.addEventListener("click", () => {
    byId("panel").close();
    scrollTo(0, 0);
    // A second click of a double click would land on whatever is there now.
    for (const card of cards.values()) card.disarm();
  });
}

section.addEventListener("pointerenter", () => (pointerInside = true));
section.addEventListener("pointerleave", () => {
  pointerInside = false;
  sweep();
});
