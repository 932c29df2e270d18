// The list of agents, grouped by how much each needs a person.

import { KeyedList, byId, h, redraw, setText } from "./dom.js";
import { STATES, amount, farHost, holdsMail, inState, isTask, matches, model, needing, project, saying } from "./model.js";
import { go } from "./place.js";
import { age } from "./time.js";
import { axis, showTimeline } from "./timeline.js";
import { usageMeters } from "./usage.js";

// The newest. A search finds the others.
const STOPPED_SHOWN = 8;
const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

const section = byId("agents");
const list = new KeyedList(section);
const search = byId("search");

function isFound({ key, name, source, host, workspace, state, message }) {
  const { title, action } = model.activity.get(key) ?? {};
  return matches(search.value, [name, source, host, workspace, STATES[state], message, title, action]);
}

export function showAgents() {
  const needy = needing();
  const groups = Object.keys(STATES)
    .map((state) => [state, inState(state).filter(isFound).sort((a, b) => needy.has(b.key) - needy.has(a.key))])
    .filter(([, agents]) => agents.length)
    .sort(([, one], [, other]) => needy.has(other[0].key) - needy.has(one[0].key));
  section.hidden = !groups.length;
  search.hidden = !(model.operator || model.agents.size || model.stopped.size || model.unread.size || search.value);
  byId("no-match").hidden = groups.length > 0 || !model.agents.size;
  byId("empty").hidden = model.agents.size + model.stopped.size > 0 || model.link !== "live";
  list.show(
    groups.flatMap(([state, agents]) => [
      groupHeading(state, agents.length),
      ...agents.slice(0, state === "stopped" && !search.value ? STOPPED_SHOWN : Infinity).map((agent) => row(agent, needy.has(agent.key))),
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

const row = (agent, needsYou) => ({
  key: agent.key,
  create: () =>
    h(
      "button.agent",
      { "aria-haspopup": "dialog", click: () => go({ agent: agent.key }) },
      h("span.cells"),
      h("span.timeline"),
    ),
  update(element) {
    element.dataset.state = agent.state;
    element.classList.toggle("needs-you", needsYou);
    const activity = model.activity.get(agent.key) ?? {};
    const shown = [{ ...agent, seen: null, expires: null }, activity, farHost(agent)];
    redraw(element.firstChild, shown, () => cells(agent, activity));
    if (!agent.left) showTimeline(element.lastChild, agent);
  },
});

function cells(agent, activity) {
  const place = project(agent.project || agent.workspace);
  const origin = [place, agent.source, farHost(agent)].filter((part) => part && part !== agent.name);
  return [
    h("span.glyph", { role: "img", "aria-label": STATES[agent.state] }),
    h(
      "span.who",
      {},
      h("span.name", {}, h("bdi", {}, agent.name), ...tags(agent)),
      h("span.origin", { title: agent.workspace }, origin.join(" · ")),
    ),
    h("span.doing", {}, ...doing(agent, activity).map((line) => h("span", { title: line }, line))),
    h("span.usage", {}, ...usageMeters(agent.usage)),
    h("span.since", {}, age(agent.since)),
  ];
}

/** Up to two lines. After a failure they are its cause and the last action. */
function doing(agent, { title, action }) {
  const [said, last] = [saying(agent), action || agent.tool];
  const lines = {
    error: [said, last && `Last: ${last}`],
    waiting: [title, said || last],
    working: [title, action || said || last],
  };
  const [conflict] = agent.conflicts ?? [];
  const warning = (agent.held && `Held: ${agent.held}`) || (conflict && `Conflicts with ${conflict.name}: ${conflict.files.join(", ")}`);
  const [first, second] = lines[agent.state] ?? [title, said || (last && `Last: ${last}`)];
  return [first, (agent.state !== "waiting" && warning) || second].filter(Boolean);
}

function tags(agent) {
  const { mail } = agent;
  return [
    isTask(agent) && h("span.tag", {}, "task"),
    amount(agent.changes) && h("span.tag", { title: amount(agent.changes) }, `+${agent.changes.added} −${agent.changes.removed}`),
    agent.pullRequest && h("span.tag", {}, `PR ${agent.pullRequest.state === "open" ? agent.pullRequest.checks || "open" : agent.pullRequest.state}`),
    holdsMail(mail?.status) && h("span.tag", {}, mail.status),
    mail?.unread > 0 && h("span.tag", { title: mail.held }, `${mail.unread} mail`),
  ];
}

addEventListener("keydown", (event) => {
  const rows = [...section.querySelectorAll(".agent")];
  const at = rows.indexOf(document.activeElement);
  const typing = event.target.matches("input, textarea") || document.querySelector("dialog[open]");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  }
  // Outside the list, the arrows go on scrolling the page.
  if (!Object.hasOwn(STEPS, event.key) || (at < 0 && event.key.length > 1)) return;
  rows[at < 0 ? 0 : at + STEPS[event.key]]?.focus();
  event.preventDefault();
});
