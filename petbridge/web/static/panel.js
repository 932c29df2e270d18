// One agent up close. Each tab is a module with `fits(agent)`, and perhaps `enter`, `show` and `leave`.

import { changesTab } from "./changes.js";
import { chatTab } from "./chat.js";
import { showControls } from "./controls.js";
import { detailsTab } from "./details.js";
import { byId, redraw, setText } from "./dom.js";
import { STATES, isReachable, model } from "./model.js";
import { backToList, go, place, sheet } from "./place.js";
import { screenTab } from "./screen.js";
import { age } from "./time.js";
import { toast } from "./toast.js";

const TABS = { chat: chatTab, screen: screenTab, changes: changesTab, details: detailsTab };

const panel = byId("panel");
// As last heard of: the panel outlives an agent that leaves.
let agent = null;
let current = null;

const showSheet = sheet(panel, () => agent !== null);

export function showPanel() {
  const { agent: key, tab } = place();
  const before = agent;
  const stays = key && before?.key === key && model.link !== "locked";
  agent = model.agents.get(key) ?? model.stopped.get(key) ?? model.found.get(key) ?? (stays ? { ...before, left: true } : null);
  // Those that have stopped are read a moment after the stream has opened.
  if (key && !agent && model.link === "live" && !key.startsWith("stopped:")) {
    toast("That agent has left.");
    return backToList();
  }
  if (!showSheet()) return enter(null);
  // A session's key passes to the next agent of its name.
  if (agent.key !== before?.key || (before.id && agent.id !== before.id)) enter(null);
  const offered = Object.keys(TABS).filter(isOffered);
  const name = offered.includes(tab) ? tab : offered[0];
  for (const each of Object.keys(TABS)) {
    const button = byId(`${each}-tab`);
    button.hidden = !offered.includes(each);
    button.ariaSelected = `${each === name}`;
    byId(`${each}-view`).hidden = each !== name;
  }
  showHeader();
  enter(TABS[name]);
  current.show?.(agent);
}

const isOffered = (name) => name === "details" || (isReachable(agent) && TABS[name].fits(agent));

function enter(tab) {
  if (tab === current) return;
  current?.leave?.();
  current = tab;
  tab?.enter?.(agent);
}

function showHeader() {
  const state = agent.left ? "stopped" : agent.state;
  panel.dataset.state = state;
  setText(byId("panel-name"), agent.name);
  redraw(byId("panel-state"), [state, agent.since], () =>
    agent.left ? ["It has ended"] : [`${STATES[state]} for `, age(agent.since)],
  );
  showControls(agent);
}

for (const tab of Object.keys(TABS)) {
  byId(`${tab}-tab`).addEventListener("click", () => go({ agent: agent.key, tab }));
}
