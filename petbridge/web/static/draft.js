// A text box whose words are never lost, and are sent once however often Send is pressed.

import { explain } from "./api.js";
import { prose } from "./dom.js";

const PREFIX = "petbridge.draft.";
const KEPT_MS = 7 * 86_400_000;

/** What a person has typed and not sent. It outlives the tab, and goes when they sign out. */
export const typed = {
  get: (key) => JSON.parse(localStorage.getItem(PREFIX + key))?.value,
  set: (key, value) => localStorage.setItem(PREFIX + key, JSON.stringify({ value, at: Date.now() })),
  forget: (key) => localStorage.removeItem(PREFIX + key),
  keys: () => Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length)),
};

for (const key of typed.keys()) {
  if (JSON.parse(localStorage.getItem(PREFIX + key)).at < Date.now() - KEPT_MS) typed.forget(key);
}

/** Keeps a field's text under `key`. Gives the field. */
export function kept(field, key) {
  field.value = typed.get(key) ?? "";
  field.oninput = () => (field.value ? typed.set(key, field.value) : typed.forget(key));
  return field;
}

export class Draft {
  #key;
  #sending = false;

  /**
   * `send(text, id, to)` gets the same id, from `newId()`, for as long as the text is the same.
   * `to` is what `addressOf()` gave when Send was pressed.
   */
  constructor(form, { limit, newId, addressOf, send }) {
    Object.assign(this, { form, limit, newId, addressOf, send });
    this.box = form.querySelector("textarea");
    this.outcome = form.querySelector("[role=status]");
    this.box.addEventListener("input", () => typed.set(this.#key, { text: this.box.value }));
    this.box.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    addEventListener("hub-is-back", () => this.#sendTheUnanswered());
  }

  /** Each agent has its own. */
  open(agent) {
    this.#key = `${this.form.id}.${agent.id || agent.key}`;
    this.box.value = typed.get(this.#key)?.text ?? "";
    this.#say("");
  }

  #say(words) {
    this.outcome.replaceChildren(...prose(words));
  }

  async #submit() {
    const text = this.box.value;
    if (this.#sending || !text.trim()) return;
    const { length } = [...text];
    if (length > this.limit) {
      const [has, most] = [length, this.limit].map((number) => number.toLocaleString("en"));
      return this.#say(`Not sent: it has ${has} characters, and the limit is ${most}.`);
    }
    typed.set(this.#key, { text, id: typed.get(this.#key)?.id ?? this.newId(), to: this.addressOf() });
    await this.#deliver(this.#key);
  }

  async #sendTheUnanswered() {
    for (const key of typed.keys()) {
      if (key.startsWith(`${this.form.id}.`) && typed.get(key)?.to && !this.#sending) await this.#deliver(key);
    }
  }

  async #deliver(key) {
    const { text, id, to } = typed.get(key);
    const isUnchanged = () => typed.get(key)?.id === id;
    this.#sending = true;
    this.form.ariaBusy = "true";
    let words;
    try {
      words = await this.send(text, id, to);
      if (isUnchanged()) typed.forget(key);
      if (key === this.#key) this.box.value = typed.get(key)?.text ?? "";
    } catch (error) {
      // A proxy answers 502 for a hub that is down.
      const isRefused = error.status < 500;
      if (isRefused && isUnchanged()) typed.set(key, { text });
      words = isRefused ? explain(error) : "No answer from the hub. It goes once the hub is back, and counts once.";
    }
    if (key === this.#key) this.#say(words ?? "");
    this.#sending = false;
    this.form.ariaBusy = "false";
  }
}
