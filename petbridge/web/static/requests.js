// A list of open requests. Nothing in it moves by itself, so no request slides under a finger:
// a new card goes below the others, and a closed one keeps its place while an open one is below it.

import { moving } from "./aim.js";
import { model } from "./model.js";
import { RequestCard } from "./request-card.js";

const LINGER_MS = 4000;

export class RequestList {
  #cards = new Map();
  #sweeper;

  constructor(element) {
    this.element = element;
    // Nobody aims at a page that is out of sight.
    document.addEventListener("visibilitychange", () => this.#removeClosed(this.#all));
  }

  get #all() {
    return [...this.#cards.values()];
  }

  show(requests) {
    const open = new Set(requests.map(({ id }) => id));
    for (const card of this.#all) {
      if (open.has(card.id) || card.closed) continue;
      card.close();
      clearTimeout(this.#sweeper);
      this.#sweeper = setTimeout(() => this.#sweep(), LINGER_MS);
    }
    for (const request of requests) {
      if (!this.#cards.has(request.id)) this.#add(request.id);
      this.#cards.get(request.id).show(request, model);
    }
    if (document.hidden) this.#removeClosed(this.#all);
  }

  clear() {
    this.#cards.clear();
    this.element.replaceChildren();
  }

  /** Bring one into view, and say whether it is here. */
  reveal(id) {
    const element = this.#cards.get(id)?.element;
    element?.scrollIntoView({ block: "start" });
    element?.focus({ preventScroll: true });
    return Boolean(element);
  }

  #add(id) {
    const card = new RequestCard(id, {
      dismissed: () => this.#removeClosed([card]),
      // The person has just acted, so is not yet aiming at anything else.
      answered: () => this.#removeClosed(this.#all.slice(0, this.#all.indexOf(card))),
    });
    this.#cards.set(id, card);
    this.element.append(card.element);
  }

  #sweep() {
    this.#removeClosed(this.#all.slice(this.#all.findLastIndex((card) => !card.closed) + 1));
  }

  #removeClosed(cards) {
    moving(() => {
      for (const card of cards.filter(({ closed }) => closed)) {
        card.element.remove();
        this.#cards.delete(card.id);
      }
    });
  }
}
