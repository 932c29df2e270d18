// Where the person is in the page. It is kept in the address's fragment, so that Back closes a
// panel, a reload keeps it, and a link can lead to it.

import { unsettleAll } from "./aim.js";
import { byId } from "./dom.js";

const listeners = [];

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const onMove = (listener) => listeners.push(listener);

const tell = () => listeners.forEach((listener) => listener());

const address = (to) => `${location.pathname}${location.search}#${new URLSearchParams(to)}`;

/** There is at most one step of history above the list, however many panels were visited. */
export function go(to) {
  history[history.state?.aboveList ? "replaceState" : "pushState"]({ aboveList: true }, "", address(to));
  tell();
}

export function backToList() {
  const stepsBack = history.state?.aboveList;
  // At once, since `back` takes its time, and a second call must not leave the page.
  history.replaceState(null, "", location.pathname + location.search);
  if (stepsBack) history.back();
  tell();
}

/** Take the fragment of a link that was followed, and put the list under it in the history. */
export function arrive() {
  const { code, request, ...rest } = place();
  if (history.state?.aboveList) return {};
  history.replaceState(null, "", location.pathname + location.search);
  if (Object.keys(rest).length) go(rest);
  return { code, request };
}

/** A dialog is open while the place calls for it. Closing it in any way goes back to the list. */
export function sheet(dialog, isWanted) {
  let isOpen = false;
  // Esc, or a phone's Back gesture.
  dialog.addEventListener("close", () => isOpen && !dialog.open && backToList());
  // A press on the backdrop counts as one on the dialog itself.
  dialog.addEventListener("click", ({ target }) => target === dialog && backToList());
  dialog.querySelector(".close").addEventListener("click", backToList);
  return function show() {
    if (isOpen === isWanted()) return isOpen;
    isOpen = !isOpen;
    if (isOpen) dialog.showModal();
    else dialog.close();
    unsettleAll();
    // Only what is inside an open dialog can be seen and pressed.
    (document.querySelector("dialog[open]") ?? document.body).append(byId("toasts"));
    return isOpen;
  };
}

// The list never moves under a panel, so there is nothing to restore.
history.scrollRestoration = "manual";
addEventListener("popstate", tell);
