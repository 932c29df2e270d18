// The answer to "who needs me?": in the headline, the tab's title and its icon.

import { byId, h, redraw, setText } from "./dom.js";
import { STATES, inState, model, needing } from "./model.js";

const LINK_WORDS = { live: "Live", lost: "Offline", locked: "Signed out" };
const ICON_COLOURS = { waiting: "#d97f06", error: "#d9443a", done: "#22935a", idle: "#7d7a8c" };

let badge;

export function showMasthead() {
  const { count, state } = need();
  const live = model.link === "live";
  setText(byId("headline"), headline(count));
  setText(byId("link"), LINK_WORDS[model.link] ?? "");
  const mark = live ? count && `(${count})` : model.link === "lost" && "(offline)";
  document.title = mark ? `${mark} petbridge` : "petbridge";
  // The home screen's icon counts what is unread, as a push does while the page is closed.
  if (live && model.unread.size !== badge) navigator.setAppBadge?.((badge = model.unread.size)).catch(() => {});
  showIcon(live ? count : 0, live ? state : "idle", live);

  const tally = Object.keys(STATES)
    .filter((each) => each !== "stopped")
    .map((each) => [each, inState(each).length])
    .filter(([, number]) => number);
  redraw(byId("tally"), tally, () =>
    tally.map(([each, number]) =>
      h("span", { "data-state": each }, h("b", {}, `${number}`), ` ${STATES[each].toLowerCase()}`),
    ),
  );
}

/** How many agents need the person, and the most pressing of their states. */
function need() {
  const keys = needing();
  const states = new Set([...keys].map((key) => model.agents.get(key).state));
  if (model.requests.size) states.add("waiting");
  // Only the operator is told whose a request is.
  const count = Math.max(keys.size, model.operator ? 0 : model.requests.size);
  return { count, state: Object.keys(ICON_COLOURS).find((state) => states.has(state)) ?? "idle" };
}

function headline(count) {
  if (model.link === "connecting") return "Connecting…";
  if (model.link === "locked") return "Who's there?";
  if (model.link === "lost") return "The hub is not answering";
  if (count) return count === 1 ? "1 agent needs you" : `${count} agents need you`;
  if (model.unread.size) return `${model.unread.size} unread`;
  if (!model.agents.size && model.stopped.size) return `${model.stopped.size} stopped`;
  return model.agents.size ? "Nobody needs you" : "No agents yet";
}

let shownIcon;

function showIcon(count, state, live) {
  const label = count > 99 ? "99" : `${count || ""}`;
  if (shownIcon === (shownIcon = `${label} ${state} ${live}`)) return;
  const canvas = h("canvas", { width: 64, height: 64 });
  const pen = canvas.getContext("2d");
  pen.fillStyle = pen.strokeStyle = ICON_COLOURS[state];
  pen.lineWidth = 8;
  pen.arc(32, 32, count ? 32 : 18, 0, 2 * Math.PI);
  if (live) pen.fill();
  else pen.stroke();
  pen.fillStyle = "#fff";
  pen.font = `bold ${count > 9 ? 38 : 46}px system-ui, sans-serif`;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  pen.fillText(label, 32, 35);
  byId("icon").href = canvas.toDataURL();
}
