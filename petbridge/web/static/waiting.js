// The page's own list of requests, and the ways to it: a link, and a button while it is out of sight.

import { unsettleAll } from "./aim.js";
import { byId, setText } from "./dom.js";
import { model } from "./model.js";
import { backToList, place } from "./place.js";
import { RequestList } from "./requests.js";
import { toast } from "./toast.js";

const list = new RequestList(byId("requests"));
const pointer = byId("to-requests");
let sought = null;
let inView = true;

/** Bring a request into view, as soon as the hub has said which are open. */
export const seekRequest = (id) => (sought = id);

export function showRequests() {
  if (model.link === "locked") list.clear();
  list.show([...model.requests.values()]);
  showPointer();
  if (!sought || model.link !== "live") return;
  if (!list.reveal(sought)) toast("That request is no longer waiting.");
  sought = null;
}

function showPointer() {
  // An agent's panel covers the list, and shows that agent's own requests.
  const { agent } = place();
  const others = [...model.requests.values()].filter((request) => !agent || request.agent !== agent);
  const inPanel = byId("panel-requests");
  pointer.hidden = !others.length || inView || Boolean(agent);
  inPanel.hidden = !others.length;
  setText(pointer, `${others.length} to answer`);
  setText(inPanel, `${others.length}`);
  inPanel.title = inPanel.ariaLabel = `${others.length} more to answer`;
}

new IntersectionObserver((sightings) => {
  inView = sightings.at(-1).isIntersecting;
  showPointer();
}).observe(list.element);

for (const button of [pointer, byId("panel-requests")]) {
  button.addEventListener("click", () => {
    backToList();
    scrollTo(0, 0);
    unsettleAll();
  });
}
