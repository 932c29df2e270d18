// A text box whose words are never lost, and are sent once however often Send is pressed.

import { explain } from "./api.js";
import { prose } from "./dom.js";

export class Draft {
  #key;
  #sending = false;

  /** `send(text, id)` gets the same id, from `newId()`, for as long as the text is the same. */
  constructor(form, { limit, newId, send }) {
    Object.assign(this, { form, limit, newId, send });
    this.box = form.querySelector("textarea");
    this.outcome = form.querySelector("[role=status]");
    this.box.addEventListener("input", () => this.#save({ text: this.box.value }));
    this.box.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
  }

  /** Each agent has its own, kept in the tab's storage so that it outlives a reload. */
  open(agent) {
    this.#key = `petbridge.${this.form.id}.${agent.key}`;
    this.box.value = this.#saved.text ?? "";
    this.#say("");
  }

  get #saved() {
    return JSON.parse(sessionStorage.getItem(this.#key)) ?? {};
  }

  #save(draft) {
    sessionStorage.setItem(this.#key, JSON.stringify(draft));
  }

  #say(words) {
    this.outcome.replaceChildren(...prose(words));
  }

  async #submit() {
    const [key, text] = [this.#key, this.box.value];
    if (this.#sending || !text.trim()) return;
    const { length } = [...text];
    if (length > this.limit) {
      const [has, most] = [length, this.limit].map((number) => number.toLocaleString("en"));
      return this.#say(`Not sent: it has ${has} characters, and the limit is ${most}.`);
    }
    const id = this.#saved.id ?? this.newId();
    this.#save({ text, id });
    this.#sending = true;
    this.form.ariaBusy = "true";
    let words;
    try {
      words = await this.send(text, id);
      // Unless more has been typed meanwhile.
      if (JSON.parse(sessionStorage.getItem(key))?.id === id) sessionStorage.removeItem(key);
      if (key === this.#key) this.box.value = this.#saved.text ?? "";
    } catch (error) {
      words = error.status ? explain(error) : "No answer from the hub. Send again: it counts once.";
    }
    if (key === this.#key) this.#say(words ?? "");
    this.#sending = false;
    this.form.ariaBusy = "false";
  }
}
