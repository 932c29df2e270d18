// One agent up close, and the operator's ways to reach its session.

import { explain, get, post } from "./api.js";
import { byId, h, prose, redraw, setText } from "./dom.js";
import { STATES, holdsMail, model } from "./model.js";
import { age } from "./time.js";
import { axis, showTimeline } from "./timeline.js";
import { USAGE, known } from "./usage.js";

const SCREEN_MS = 1000;

const [panel, screen, busy, letter, outcome] = ["panel", "screen", "busy", "letter-body", "outcome"].map(byId);
const strip = h("span.timeline");
byId("panel-timeline").append(strip, axis());

// By agent key, so that closing the panel loses no half-written message.
const drafts = new Map();
// As last heard of: the panel outlives an agent that leaves.
let agent;
let shownStatus;
let screenTimer;

const sessionPath = (part) => `sessions/${encodeURIComponent(agent.session)}/${part}`;

export function openPanel(key) {
  agent = model.agents.get(key);
  if (!agent) return;
  letter.value = drafts.get(key) ?? "";
  screen.textContent = outcome.textContent = "";
  shownStatus = null;
  panel.showModal();
  showPanel();
  watchScreen();
}

export function showPanel() {
  if (!panel.open) return;
  if (model.link === "locked") return panel.close();
  const left = !model.agents.has(agent.key);
  agent = model.agents.get(agent.key) ?? agent;
  panel.dataset.state = left ? "unreachable" : agent.state;
  setText(byId("panel-name"), agent.name);
  redraw(byId("panel-state"), [left, agent.state, agent.since], () =>
    left ? ["It has left."] : [`${STATES[agent.state]} for `, age(agent.since)],
  );
  showTimeline(strip, agent);
  const rows = facts(agent).filter(([, value]) => value);
  redraw(byId("panel-facts"), rows, () =>
    rows.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
  redraw(byId("panel-note"), obstacle(), () => prose(obstacle()));
  byId("panel-tools").hidden = Boolean(obstacle());
  // Only on a change, or the switch would spring back until the hub has caught up with it.
  if (shownStatus !== (shownStatus = agent.mail?.status)) {
    busy.checked = holdsMail(shownStatus);
  }
}

const facts = ({ message, tool, workspace, source, host, session, usage, mail }) => [
  ["Says", message],
  ["Tool", tool],
  ["Project", workspace],
  ["Program", source],
  ["Host", host],
  ["Session", session],
  ["Usage", known(usage).map((kind) => `${USAGE[kind][1]} ${Math.round(usage[kind])}%`).join(" · ")],
  ["Inbox", mail && `${mail.inbox} · ${mail.status} · ${mail.unread} unread`],
  ["Mail is held", mail?.held],
  ["Unconfirmed", mail?.unconfirmed && `${mail.unconfirmed} announced, with no sign that it heard`],
];

function obstacle() {
  if (agent.key.startsWith("fleet:")) return `To reach it, open the dashboard of ${agent.host}.`;
  if (agent.key.startsWith("task:")) return "This is a delegated task. See `petbridge task`.";
  if (!agent.session) return "To see its screen and write to it, start it with `petbridge pty run`.";
  return model.operator ? "" : "To see its screen and write to it, sign in with `petbridge open`.";
}

async function watchScreen() {
  const { key } = agent;
  if (!document.hidden && !obstacle()) {
    const text = await get(sessionPath("screen")).then((reply) => reply.text, explain);
    const atEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 4;
    if (agent.key === key) setText(screen, text.trimEnd());
    if (atEnd) screen.scrollTop = screen.scrollHeight;
  }
  clearTimeout(screenTimer);
  if (panel.open) screenTimer = setTimeout(watchScreen, SCREEN_MS);
}

busy.addEventListener("change", async () => {
  const wanted = busy.checked;
  try {
    await post(sessionPath("status"), { status: wanted ? "busy" : "available" });
  } catch (error) {
    busy.checked = !wanted;
    outcome.textContent = explain(error);
  }
});

byId("letter").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [{ key }, body, send] = [agent, letter.value, byId("send")];
  if (send.ariaDisabled === "true") return;
  send.ariaDisabled = "true";
  try {
    const { note } = await post(sessionPath("messages"), { body });
    if (drafts.get(key) === body) drafts.delete(key);
    letter.value = drafts.get(agent.key) ?? "";
    outcome.textContent = note || "Sent.";
  } catch (error) {
    outcome.textContent = explain(error);
  }
  send.ariaDisabled = "false";
});

letter.addEventListener("input", () => drafts.set(agent.key, letter.value));
letter.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("letter").requestSubmit();
});
byId("panel-close").addEventListener("click", () => panel.close());
// A press on the backdrop counts as one on the dialog itself.
panel.addEventListener("mousedown", (event) => event.target === panel && panel.close());
