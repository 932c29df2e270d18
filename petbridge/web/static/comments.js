// A review's comments, under their lines. The hub keeps them, and the browser keeps a half-typed one.

import { explain, post } from "./api.js";
import { h } from "./dom.js";
import { kept, tooLong, typed } from "./draft.js";
import { visible } from "./markdown.js";
import { toastError } from "./toast.js";

const MAX_TEXT = 4000;

const keyOf = ({ path, line, removed }) => JSON.stringify([path, line, Boolean(removed)]);

export class Comments {
  #rows = new Map();
  #elements = [];

  /** `about` says which diff is shown. `elsewhere` takes the comments whose line is not in it. */
  constructor({ agent, route, about, kept, elsewhere, changed }) {
    Object.assign(this, { route, about, kept, elsewhere, changed });
    this.prefix = `comment.${agent.id || agent.key}.`;
  }

  /** Makes a line of the diff take a comment. */
  attach = (row, place) => {
    this.#rows.set(keyOf(place), row);
    const open = () => getSelection().isCollapsed && this.#editor(row, place).querySelector("textarea").focus();
    row.addEventListener("click", open);
    row.addEventListener("keydown", ({ key }) => key === "Enter" && setTimeout(open));
    row.tabIndex = row.matches(".same") ? -1 : 0;
    if (typed.get(this.prefix + keyOf(place))) this.#editor(row, place);
  };

  async change(body, patience) {
    this.kept = (await post(this.route, { ...this.about, ...body }, patience)).comments;
    this.show();
  }

  show() {
    for (const element of this.#elements) element.remove();
    this.#elements = this.kept.toReversed().map((comment) => {
      const row = this.#rows.get(keyOf(comment));
      const isInPlace = row?.textContent.slice(1).startsWith(visible(comment.quote));
      const element = this.#bubble(comment, !isInPlace);
      if (isInPlace) row.after(element);
      else this.elsewhere.prepend(element);
      return element;
    });
    this.changed();
  }

  #bubble({ id, path, line, quote, text, by }, showsPlace) {
    const drop = () => this.change({ drop: [id] }).catch(toastError);
    return h(
      "div.comment",
      {},
      showsPlace && path && h("p.aside-note", {}, h("code", {}, visible(`${path}:${line}  ${quote.trim()}`))),
      h("div.actions", {}, h("p", {}, by && h("b", {}, `${by}: `), visible(text)), h("button.quiet", { click: drop }, "Drop")),
    );
  }

  #editor(row, place) {
    if (row.nextSibling?.matches("form")) return row.nextSibling;
    const key = this.prefix + keyOf(place);
    const box = h("textarea", { rows: "2", "aria-label": `Comment on line ${place.line}` });
    const outcome = h("p.outcome", { role: "status" });
    kept(box, key);
    const close = () => (typed.forget(key), form.remove());
    const submit = (event) => {
      event.preventDefault();
      if (!box.value.trim()) return close();
      if ((outcome.textContent = tooLong(box.value, MAX_TEXT))) return;
      const failed = (error) => (outcome.textContent = explain(error));
      this.change({ comments: [{ ...place, text: box.value }] }).then(close, failed);
    };
    const buttons = [h("button", { type: "button", click: close }, "Cancel"), h("button.primary", {}, "Add")];
    const form = h("form.comment", { submit }, box, h("div.actions", {}, outcome, ...buttons));
    row.after(form);
    return form;
  }
}
