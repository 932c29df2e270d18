// A text box whose words are never lost, and are sent once however often Send is pressed.

import { Refused } from "./api.js";
import { prose } from "./dom.js";

const PREFIX = "petbridge.draft.";
const KEPT_MS = 7 * 86_400_000;
const FIRST_RETRY_MS = 5000;
const SLOWEST_RETRY_MS = 30_000;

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

/** Why `text` cannot be sent, or nothing. A field's `maxlength` would cut a paste in silence. */
export function tooLong(text, limit) {
  const { length } = [...text];
  const [has, most] = [length, limit].map((number) => number.toLocaleString("en"));
  return length > limit ? `Not sent: it has ${has} characters, and the limit is ${most}.` : "";
}

/** What `send` throws if the hub took this id before, and a person has withdrawn it since. */
export class Withdrawn extends Refused {
  constructor() {
    super(410, "It was withdrawn. Send queues it again.");
  }
}

/** It is stored as `{ text, options, id, to }`, and has `to` for as long as it is being tried. */
export class Draft {
  #key;
  // The keys of the drafts that await a reply.
  #sending = new Set();
  #timer;
  #pause = FIRST_RETRY_MS;

  /**
   * `send(text, id, to)` gets the same id, from `newId()`, for as long as the text is the same.
   * `to` is what `addressOf(id)` gave when Send was pressed.
   * `options` reads and shows the form's other fields, which are kept with the text.
   */
  constructor(form, { limit, newId, addressOf, send, options }) {
    Object.assign(this, { form, limit, newId, addressOf, send, options });
    this.box = form.querySelector("textarea");
    this.outcome = form.querySelector("[role=status]");
    this.box.addEventListener("input", () => this.save());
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
    this.#show();
    this.#say("");
  }

  /** After an edit, it waits for Send again. */
  save() {
    const [text, before] = [this.box.value, typed.get(this.#key)];
    typed.set(this.#key, { text, options: this.options?.read(), id: text === before?.text ? before.id : undefined });
    if (before?.to) this.#say("");
  }

  #show() {
    const { text = "", options } = typed.get(this.#key) ?? {};
    this.box.value = text;
    this.options?.show(options);
  }

  #say(words) {
    this.outcome.replaceChildren(...prose(words));
    this.form.ariaBusy = `${this.#sending.has(this.#key)}`;
  }

  async #submit() {
    const [key, text] = [this.#key, this.box.value];
    if (this.#sending.has(key) || !text.trim()) return;
    const refusal = tooLong(text, this.limit);
    if (refusal) return this.#say(refusal);
    this.save();
    const { options, id = this.newId() } = typed.get(key);
    typed.set(key, { text, options, id, to: this.addressOf(id) });
    const failure = await this.#deliver(key);
    // Only a person's Send brings back what was withdrawn, and never a retry.
    if (failure instanceof Withdrawn && key === this.#key && text === this.box.value) await this.#submit();
  }

  #sendTheUnanswered() {
    for (const key of typed.keys()) {
      if (key.startsWith(`${this.form.id}.`) && typed.get(key).to && !this.#sending.has(key)) this.#deliver(key);
    }
  }

  /** Gives the error, if it fails. */
  async #deliver(key) {
    const { text, id, to } = typed.get(key);
    const isUnchanged = () => typed.get(key)?.id === id;
    this.#sending.add(key);
    if (key === this.#key) this.form.ariaBusy = "true";
    let words, failure;
    try {
      words = await this.send(text, id, to);
      this.#pause = FIRST_RETRY_MS;
      if (isUnchanged()) typed.forget(key);
      if (key === this.#key && !typed.get(key)) this.#show();
    } catch (error) {
      failure = error;
      // A proxy answers 502 for a hub that is down.
      if (error.status < 500) {
        // An earlier try may have arrived, so the id stays.
        if (isUnchanged()) typed.set(key, { ...typed.get(key), id: error instanceof Withdrawn ? undefined : id, to: undefined });
        words = error.message;
      } else if (typed.get(key)?.to) {
        words = `${error.status ? error.message : "No answer from the hub."} The page keeps trying, and it counts once.`;
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.#sendTheUnanswered(), this.#pause);
        this.#pause = Math.min(this.#pause * 1.5, SLOWEST_RETRY_MS);
      }
    }
    this.#sending.delete(key);
    if (key === this.#key) this.#say(words ?? "");
    return failure;
  }
}
