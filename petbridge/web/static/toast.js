// A passing message at the foot of the window.

import { explain } from "./api.js";
import { byId, h, prose } from "./dom.js";

const SHOWN_MS = 8_000;

const element = byId("toast");
let timer;

/** With `undo`, it has a button that calls it. */
export function toast(text, undo) {
  const click = () => {
    element.hidden = true;
    undo();
  };
  element.hidden = false;
  element.replaceChildren(h("span", {}, ...prose(text)), undo ? h("button", { click }, "Undo") : "");
  clearTimeout(timer);
  timer = setTimeout(() => (element.hidden = true), SHOWN_MS);
}

export const toastError = (error) => toast(explain(error));
