// The list of agents, grouped by how much each needs a person.

import { KeyedList, byId, h, redraw, setText } from "./dom.js";
import { STATES, holdsMail, inState, model, project, subjectOf } from "./model.js";
import { openPanel } from "./panel.js";
import { age } from "./time.js";
import { axis, showTimeline } from "./timeline.js";
import { usageMeters } from "./usage.js";

const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

const section = byId("agents");
const list = new KeyedList(section);

export function showAgents() {
  const unread = new Set(model.unread.map(subjectOf));
  const groups = Object.keys(STATES)
    .map((state) => [state, inState(state)])
    .filter(([, agents]) => agents.length);
  section.hidden = !groups.length;
  byId("empty").hidden = groups.length > 0 || model.link !== "live";
  list.show(
    groups.flatMap(([state, agents]) => [
      groupHeading(state, agents.length),
      ...agents.map((agent) => row(agent, unread.has(agent.key))),
    ]),
  );
}

const groupHeading = (state, count) => ({
  key: state,
  create: () =>
    h(
      "div.group",
      { "data-state": state },
      h("h2", {}, `${STATES[state]} `, h("span.count")),
      axis(),
    ),
  update: (element) => setText(element.querySelector(".count"), `${count}`),
});

const row = (agent, unread) => ({
  key: agent.key,
  create: () =>
    h(
      "button.agent",
      { "aria-haspopup": "dialog", click: () => openPanel(agent.key) },
      h("span.cells"),
      h("span.timeline"),
    ),
  update(element) {
    element.dataset.state = agent.state;
    element.classList.toggle("unread", unread);
    redraw(element.firstChild, { ...agent, seen: null, expires: null }, () => cells(agent));
    showTimeline(element.lastChild, agent);
  },
});

function cells(agent) {
  const place = project(agent.workspace);
  const origin = [place, agent.source].filter((part) => part && part !== agent.name);
  return [
    h("span.glyph", { role: "img", "aria-label": STATES[agent.state] }),
    h(
      "span.who",
      {},
      h("span.name", {}, h("bdi", {}, agent.name), ...tags(agent)),
      h("span.origin", { title: agent.workspace }, [...origin, agent.host].join(" · ")),
    ),
    h("span.doing", { title: agent.message }, agent.message || agent.tool),
    h("span.usage", {}, ...usageMeters(agent.usage)),
    h("span.since", {}, age(agent.since)),
  ];
}

function tags({ key, mail }) {
  return [
    /^(fleet:[^/]*\/)?task:/.test(key) && h("span.tag", {}, "task"),
    holdsMail(mail?.status) && h("span.tag", {}, mail.status),
    mail?.unread > 0 && h("span.tag", { title: mail.held }, `${mail.unread} mail`),
  ];
}

addEventListener("keydown", (event) => {
  const rows = [...section.querySelectorAll(".agent")];
  const at = rows.indexOf(document.activeElement);
  const plain = !(event.ctrlKey || event.metaKey || event.altKey || byId("panel").open);
  // Outside the list, the arrows go on scrolling the page.
  if (!plain || !Object.hasOwn(STEPS, event.key) || (at < 0 && event.key.length > 1)) return;
  rows[at < 0 ? 0 : at + STEPS[event.key]]?.focus();
  event.preventDefault();
});
